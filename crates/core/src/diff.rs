//! Compares two sets of rows, whatever their order. `diff`, `test` and dry runs use this.
//!
//! Equal rows cancel each other out. Of the rest, an old row and a new row with the same key count
//! as one changed row, and the others count as removed or added. The comparison reads each set
//! at most twice and keeps only hashes in memory, so the sets can be larger than the memory.

use std::{collections::VecDeque, fmt, io::Write, sync::Arc};

use hashbrown::HashMap;
use serde::{Serialize, Serializer};
use siphasher::sip128::SipHasher13;

use crate::{
    Block, CancellationToken, ColumnView, DiffRows, Result, Schema, Spool, Value,
    diff_rows::RowPosition, format_count, plural,
};

/// How many examples a diff keeps of each kind of change.
pub const MAX_DIFF_EXAMPLES: usize = 5;

/// One side of a comparison. A block may have more columns than the set, and in any order.
#[derive(Default)]
pub struct RowSet {
    pub schema: Schema,
    pub blocks: Spool,
}

impl RowSet {
    pub fn new(schema: Schema) -> RowSet {
        RowSet {
            schema,
            blocks: Spool::default(),
        }
    }

    pub fn add(&mut self, block: Block) -> Result<()> {
        self.blocks.push(block)?;
        Ok(())
    }
}

/// What makes an old row and a new row the same row, although their values differ.
pub enum Pairing<'a> {
    /// They come from the same line of the same source.
    Origin,
    /// They agree in these columns. If the sets do not share them, the first shared column is used.
    Key(&'a [String]),
}

/// The field names here and in the types below are part of the `--json` output.
#[derive(Clone, Debug, Default, Serialize)]
pub struct RowDiff {
    pub added: u64,
    pub changed: u64,
    pub removed: u64,
    pub same: u64,
    /// A sentence for each column that is new, gone or of another type. Rows are compared only in
    /// the columns that both sets have.
    pub columns: Vec<String>,
    pub examples: Vec<DiffExample>,
    /// All rows that differ, with one entry for each table that was compared. They are not redacted.
    #[serde(skip)]
    pub rows: Vec<Arc<DiffRows>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RowChange {
    Added,
    Changed,
    Removed,
}

#[derive(Clone, Debug, Serialize)]
pub struct DiffExample {
    pub change: RowChange,
    /// The row's key or origin.
    pub row: String,
    pub cells: Vec<CellChange>,
}

#[derive(Clone, Debug, Serialize)]
pub struct CellChange {
    pub column: String,
    #[serde(serialize_with = "serialize_as_text")]
    pub before: Value<'static>,
    #[serde(serialize_with = "serialize_as_text")]
    pub after: Value<'static>,
}

fn serialize_as_text<S: Serializer>(
    value: &Value,
    serializer: S,
) -> std::result::Result<S::Ok, S::Error> {
    match value {
        Value::Null => serializer.serialize_none(),
        _ => serializer.serialize_some(&value.to_string()),
    }
}

/// Appends a value's key. Unlike in a lookup, NULL equals NULL here, and NaN equals NaN.
fn write_comparable(value: &Value, bytes: &mut Vec<u8>) {
    const NULL_TAG: u8 = u8::MAX - 1;
    const NAN_TAG: u8 = u8::MAX;

    if !value.write_key(bytes) {
        bytes.push(if value.is_null() { NULL_TAG } else { NAN_TAG });
    }
}

/// Whether a diff takes two values for equal. Numbers are compared by value, whatever their scale.
pub fn values_equal(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Text(left), Value::Text(right)) => return left == right,
        (Value::Integer(left), Value::Integer(right)) => return left == right,
        _ => {}
    }

    let mut left_bytes = Vec::new();
    let mut right_bytes = Vec::new();

    write_comparable(left, &mut left_bytes);
    write_comparable(right, &mut right_bytes);
    left_bytes == right_bytes
}

/// Formats a row as `id = 1, name = "x"`.
pub fn format_row<'a>(cells: impl IntoIterator<Item = (&'a str, Value<'a>)>) -> String {
    let cells: Vec<String> = cells
        .into_iter()
        .map(|(name, value)| format!("{name} = {}", value.quoted()))
        .collect();
    cells.join(", ")
}

impl DiffExample {
    /// An example with all the values of a row, as new values if the row was added and otherwise
    /// as old values.
    pub fn of(change: RowChange, name: String, block: &Block, row: usize) -> DiffExample {
        let mut cells = Vec::new();

        for (column, value) in block.schema().names().zip(block.row(row)) {
            let column = column.to_owned();
            let value = value.into_owned();
            cells.push(match change {
                RowChange::Added => CellChange {
                    column,
                    before: Value::Null,
                    after: value,
                },
                _ => CellChange {
                    column,
                    before: value,
                    after: Value::Null,
                },
            });
        }
        DiffExample {
            change,
            row: name,
            cells,
        }
    }

    /// Fills in the new values of a changed row, and drops the cells that have not changed.
    fn set_new_values(&mut self, block: &Block, row: usize) {
        self.cells.retain_mut(|cell| {
            let Some(index) = block.schema().position_ignoring_case(&cell.column) else {
                return false;
            };
            cell.after = block.column(index).get(row).into_owned();
            !values_equal(&cell.before, &cell.after)
        });
    }
}

type Fingerprint = u128;

/// A row whose fingerprints are worked out only when they are asked for.
struct ScannedRow<'a> {
    block: &'a Block,
    row: usize,
    position: RowPosition,
    key_columns: &'a [ColumnView<'a>],
    shared_columns: &'a [ColumnView<'a>],
    bytes: &'a mut Vec<u8>,
}

impl ScannedRow<'_> {
    fn key(&mut self) -> Fingerprint {
        self.fingerprint(&[])
    }

    /// Covers the key and all shared columns.
    fn whole_row(&mut self) -> Fingerprint {
        self.fingerprint(self.shared_columns)
    }

    fn fingerprint(&mut self, more_columns: &[ColumnView]) -> Fingerprint {
        self.bytes.clear();
        if self.key_columns.is_empty() {
            _ = write!(self.bytes, "{}", self.block.origin(self.row));
        }
        for column in self.key_columns.iter().chain(more_columns) {
            write_comparable(&column.get(self.row), self.bytes);
        }
        SipHasher13::new().hash(self.bytes).as_u128()
    }
}

/// A multiset of fingerprints.
#[derive(Default)]
struct FingerprintCounts(HashMap<Fingerprint, u64>);

impl FingerprintCounts {
    fn add(&mut self, fingerprint: Fingerprint) {
        *self.0.entry(fingerprint).or_default() += 1;
    }

    /// Removes one occurrence, and returns whether there was one.
    fn take(&mut self, fingerprint: &Fingerprint) -> bool {
        match self.0.get_mut(fingerprint) {
            Some(count) if *count > 0 => {
                *count -= 1;
                true
            }
            _ => false,
        }
    }
}

/// Reads a set of rows in terms of the columns that are being compared.
struct RowScanner<'a> {
    shared_columns: Vec<&'a str>,
    /// Empty if rows are paired by their origin.
    key_columns: Vec<&'a str>,
    cancel: &'a CancellationToken,
}

impl<'a> RowScanner<'a> {
    fn new(
        before: &Schema,
        after: &'a Schema,
        pairing: Pairing<'a>,
        cancel: &'a CancellationToken,
    ) -> RowScanner<'a> {
        let shared_columns: Vec<&str> = after
            .names()
            .filter(|name| before.position_ignoring_case(name).is_some())
            .collect();

        let key_columns = match pairing {
            Pairing::Origin => Vec::new(),
            Pairing::Key(names) => {
                let are_all_shared = names.iter().all(|name| {
                    shared_columns
                        .iter()
                        .any(|shared| shared.eq_ignore_ascii_case(name))
                });

                if are_all_shared && !names.is_empty() {
                    names.iter().map(String::as_str).collect()
                } else {
                    shared_columns.iter().copied().take(1).collect()
                }
            }
        };
        RowScanner {
            shared_columns,
            key_columns,
            cancel,
        }
    }

    fn scan(&self, set: &RowSet, mut visit: impl FnMut(ScannedRow)) -> Result<()> {
        let mut bytes = Vec::new();

        for number in 0..set.blocks.len() {
            self.cancel.check()?;
            let block = set.blocks.get(number)?;
            let key_columns = columns_named(&block, &self.key_columns);
            let shared_columns = columns_named(&block, &self.shared_columns);

            for row in 0..block.len() {
                visit(ScannedRow {
                    block: &block,
                    row,
                    position: RowPosition {
                        block: number as u32,
                        row: row as u32,
                    },
                    key_columns: &key_columns,
                    shared_columns: &shared_columns,
                    bytes: &mut bytes,
                });
            }
        }
        Ok(())
    }

    fn example(&self, change: RowChange, scanned: &ScannedRow) -> DiffExample {
        let ScannedRow { block, row, .. } = *scanned;
        let name = if self.key_columns.is_empty() {
            block.origin(row).to_string()
        } else {
            format_row(self.key_columns.iter().filter_map(|&name| {
                let index = block.schema().position_ignoring_case(name)?;
                Some((name, block.column(index).get(row)))
            }))
        };
        DiffExample::of(change, name, block, row)
    }
}

fn columns_named<'a>(block: &'a Block, names: &[&str]) -> Vec<ColumnView<'a>> {
    names
        .iter()
        .filter_map(|name| block.schema().position_ignoring_case(name))
        .map(|index| block.column(index))
        .collect()
}

fn schema_changes(before: &Schema, after: &Schema) -> Vec<String> {
    let mut changes = Vec::new();
    if before.is_empty() || after.is_empty() {
        return changes;
    }

    for name in before.names() {
        if after.position_ignoring_case(name).is_none() {
            changes.push(format!("the column {name} is gone"));
        }
    }

    for column in after.iter() {
        match before.position_ignoring_case(&column.name) {
            None => changes.push(format!("the column {} is new", column.name)),
            Some(index) if before[index].ty != column.ty => changes.push(format!(
                "the column {} was {} and is {}",
                column.name, before[index].ty, column.ty
            )),
            Some(_) => {}
        }
    }

    if !after
        .names()
        .filter_map(|name| before.position_ignoring_case(name))
        .is_sorted()
    {
        changes.push("the columns stand in another order".into());
    }
    changes
}

impl RowDiff {
    pub fn between(
        before: &RowSet,
        after: &RowSet,
        pairing: Pairing,
        cancel: &CancellationToken,
    ) -> Result<RowDiff> {
        let scanner = RowScanner::new(&before.schema, &after.schema, pairing, cancel);
        let can_match = !scanner.shared_columns.is_empty();
        let mut diff = RowDiff {
            columns: schema_changes(&before.schema, &after.schema),
            ..RowDiff::default()
        };

        // First, let equal rows cancel out.
        let mut unmatched_old_rows = FingerprintCounts::default();
        let mut old_row_count = 0;
        scanner.scan(before, |mut scanned| {
            unmatched_old_rows.add(scanned.whole_row());
            old_row_count += 1;
        })?;

        let mut unmatched_new_keys = FingerprintCounts::default();
        let mut is_new_row_unmatched = Vec::new();
        scanner.scan(after, |mut scanned| {
            let is_same = can_match && unmatched_old_rows.take(&scanned.whole_row());
            if is_same {
                diff.same += 1;
            } else {
                unmatched_new_keys.add(scanned.key());
            }
            is_new_row_unmatched.push(!is_same);
        })?;

        // An old row that is left has been changed if a new row has its key, and otherwise removed.
        let mut changed_from = Vec::new();
        let mut removed = Vec::new();
        let mut changed_by_key: HashMap<Fingerprint, VecDeque<usize>> = HashMap::new();
        let mut changed_examples = Vec::new();
        scanner.scan(before, |mut scanned| {
            let are_all_found = diff.same + diff.changed + diff.removed == old_row_count;
            if are_all_found || !unmatched_old_rows.take(&scanned.whole_row()) {
                return;
            }

            let key = scanned.key();
            if can_match && unmatched_new_keys.take(&key) {
                diff.changed += 1;
                let numbers = changed_by_key.entry(key).or_default();
                numbers.push_back(changed_from.len());
                changed_from.push(scanned.position);

                if changed_examples.len() < MAX_DIFF_EXAMPLES {
                    changed_examples.push(scanner.example(RowChange::Changed, &scanned));
                }
            } else {
                diff.removed += 1;
                removed.push(scanned.position);

                if diff.removed <= MAX_DIFF_EXAMPLES as u64 {
                    diff.examples
                        .push(scanner.example(RowChange::Removed, &scanned));
                }
            }
        })?;

        // A new row that is left is the other half of a change, or has been added.
        let mut changed_to = Vec::new();
        let mut counterparts = Vec::new();
        let mut added = Vec::new();
        let mut is_new_row_unmatched = is_new_row_unmatched.into_iter();
        scanner.scan(after, |mut scanned| {
            if is_new_row_unmatched.next() != Some(true) {
                return;
            }

            let old_rows = changed_by_key.get_mut(&scanned.key());
            let Some(counterpart) = old_rows.and_then(VecDeque::pop_front) else {
                diff.added += 1;
                added.push(scanned.position);
                if diff.added <= MAX_DIFF_EXAMPLES as u64 {
                    diff.examples
                        .push(scanner.example(RowChange::Added, &scanned));
                }
                return;
            };

            changed_to.push(scanned.position);
            counterparts.push(counterpart);
            if let Some(example) = changed_examples.get_mut(counterpart) {
                example.set_new_values(scanned.block, scanned.row);
            }
        })?;

        diff.rows.push(Arc::new(DiffRows {
            added: after.pick(&added)?,
            removed: before.pick(&removed)?,
            changed_from: before.pick(&changed_from)?,
            changed_to: after.pick(&changed_to)?,
            counterparts,
        }));
        diff.examples.extend(changed_examples);
        diff.examples.sort_by_key(|example| example.change);
        Ok(diff)
    }

    pub fn is_empty(&self) -> bool {
        self.added + self.changed + self.removed == 0 && self.columns.is_empty()
    }

    /// The counts, as in `2 rows added, 1 changed, 0 removed`.
    pub fn summary(&self) -> String {
        format!(
            "{} added, {} changed, {} removed",
            plural(self.added, "row"),
            format_count(self.changed),
            format_count(self.removed)
        )
    }

    /// An indented line for each change of the schema and, if they are wanted, for each example.
    pub fn details(&self, with_examples: bool) -> impl Iterator<Item = String> {
        let columns = self.columns.iter().map(|change| format!("  ~ {change}"));
        let examples = self.examples.iter().filter(move |_| with_examples);
        columns.chain(examples.map(|example| format!("  {example}")))
    }
}

impl fmt::Display for DiffExample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cells = self.cells.iter();

        match self.change {
            RowChange::Added => {
                let values = cells.map(|cell| (cell.column.as_str(), cell.after.borrowed()));
                write!(f, "+ {}", format_row(values))
            }
            RowChange::Removed => {
                let values = cells.map(|cell| (cell.column.as_str(), cell.before.borrowed()));
                write!(f, "- {}", format_row(values))
            }
            RowChange::Changed => {
                let changes: Vec<String> = cells.map(CellChange::to_string).collect();
                write!(f, "~ {}: {}", self.row, changes.join(", "))
            }
        }
    }
}

impl fmt::Display for CellChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const CONTEXT_CHARACTERS: usize = 20;

        let mut before = self.before.quoted();
        let mut after = self.after.quoted();

        // Long texts that start alike are shown from shortly before their first difference.
        if before == after {
            let old_text = self.before.to_string();
            let new_text = self.after.to_string();
            let common = old_text
                .chars()
                .zip(new_text.chars())
                .take_while(|(old, new)| old == new);
            let skipped = common.count().saturating_sub(CONTEXT_CHARACTERS);

            before = quoted_tail(&old_text, skipped);
            after = quoted_tail(&new_text, skipped);
        }
        write!(f, "{} {before} → {after}", self.column)
    }
}

fn quoted_tail(text: &str, skipped_characters: usize) -> String {
    let tail: String = text.chars().skip(skipped_characters).collect();
    format!("…{}", Value::text(tail).quoted())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Column, ColumnType, OriginSource, Origins};

    /// Each word is a row, and each of its two letters is a cell. `_` is NULL.
    fn row_set(words: &str) -> RowSet {
        let columns = ["k", "v"].map(|name| Column::new(name, ColumnType::Text));
        let mut set = RowSet::new(columns.into_iter().collect());

        for (word, line) in words.split_whitespace().zip(1..) {
            let mut builders = Block::builders(&set.schema, 1);
            for (builder, letter) in builders.iter_mut().zip(word.chars()) {
                match letter {
                    '_' => builder.push(&Value::Null),
                    _ => builder.push(&Value::text(letter.to_string())),
                }
            }

            let source = OriginSource::File("f".into()).into();
            let origins = Origins {
                source,
                numbers: vec![line].into(),
            };
            set.add(Block::build(set.schema.clone(), builders, origins).unwrap())
                .unwrap();
        }
        set
    }

    fn diff(before: &str, after: &str, pairing: Pairing) -> RowDiff {
        let cancel = CancellationToken::default();
        RowDiff::between(&row_set(before), &row_set(after), pairing, &cancel).unwrap()
    }

    #[test]
    fn equal_rows_cancel_out_one_for_one_and_the_rest_pair_by_key() {
        let diff = diff("a1 b2 b2 c3 d4", "e5 c_ b2 a1 a1", Pairing::Key(&[]));

        assert_eq!(
            [diff.added, diff.changed, diff.removed, diff.same],
            [2, 1, 2, 2]
        );
        assert_eq!(diff.examples[2].to_string(), "~ k = \"c\": v \"3\" → NULL");
    }

    #[test]
    fn rows_that_swap_their_values_have_both_changed() {
        let diff = diff("a1 b2", "b2 a1", Pairing::Origin);

        assert_eq!(diff.changed, 2);
        assert_eq!(diff.examples[1].row, "f line 2");
    }
}
