//! How two sets of rows differ, whatever their order.

use std::{collections::HashMap, fmt};

use md5::{Digest, Md5};
use serde::{Serialize, Serializer};

use super::{Block, Cancel, Result, Spool};
use crate::model::{Columns, Value, plural, thousands};

/// How many examples there are of each kind of change.
pub const EXAMPLES: usize = 5;

/// Rows to compare. A block may have more columns than the set, and in any order.
#[derive(Default)]
pub struct RowSet {
    pub columns: Columns,
    pub blocks: Spool,
}

/// What makes a row of one set the same row as one of the other, though its cells differ.
pub enum Pairing<'a> {
    Origin,
    /// These columns, or the first where the sets do not share them.
    Key(&'a [String]),
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Difference {
    pub added: u64,
    pub changed: u64,
    pub removed: u64,
    pub same: u64,
    /// The columns that are new, gone or of another type, in words. Only those that both have are compared.
    pub columns: Vec<String>,
    pub examples: Vec<Example>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    Added,
    Changed,
    Removed,
}

#[derive(Clone, Debug, Serialize)]
pub struct Example {
    pub change: Change,
    /// Its key or origin.
    pub row: String,
    pub cells: Vec<Cell>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Cell {
    pub column: String,
    #[serde(serialize_with = "as_text")]
    pub before: Value<'static>,
    #[serde(serialize_with = "as_text")]
    pub after: Value<'static>,
}

fn as_text<S: Serializer>(value: &Value, serializer: S) -> std::result::Result<S::Ok, S::Error> {
    (!value.is_null()).then(|| value.to_string()).serialize(serializer)
}

type Print = [u8; 16];

/// Equal numbers have equal bytes, whatever their scale.
fn put(value: &Value, bytes: &mut Vec<u8>) {
    if !value.write_key(bytes) {
        bytes.push(u8::MAX - u8::from(value.is_null()));
    }
}

pub fn are_equal(a: &Value, b: &Value) -> bool {
    let (mut own, mut other) = Default::default();
    put(a, &mut own);
    put(b, &mut other);
    own == other
}

/// A row as `id = 1, name = "x"`.
pub fn spelt_row<'a>(cells: impl IntoIterator<Item = (&'a str, Value<'a>)>) -> String {
    cells.into_iter().map(|(name, value)| format!("{name} = {}", value.quoted())).collect::<Vec<_>>().join(", ")
}

impl RowSet {
    pub fn new(columns: Columns) -> RowSet {
        RowSet { columns, blocks: Spool::default() }
    }

    pub fn add(&mut self, block: Block) -> Result<()> {
        self.blocks.push(block).map(drop)
    }
}

impl Example {
    pub fn of(change: Change, name: String, block: &Block, row: usize) -> Example {
        let cell = |(column, value): (&str, Value)| {
            let (column, value) = (column.to_owned(), value.into_owned());
            match change {
                Change::Added => Cell { column, before: Value::Null, after: value },
                _ => Cell { column, before: value, after: Value::Null },
            }
        };
        Example { change, row: name, cells: block.columns().names().zip(block.row(row)).map(cell).collect() }
    }

    fn complete(&mut self, block: &Block, row: usize) {
        self.cells.retain_mut(|cell| {
            let Some(at) = block.columns().position_in_any_case(&cell.column) else { return false };
            cell.after = block.cells(at).get(row).into_owned();
            !are_equal(&cell.before, &cell.after)
        });
    }
}

struct Comparing<'a> {
    shared: Vec<&'a str>,
    /// Empty where rows go by their origin.
    key: Vec<&'a str>,
    cancel: &'a Cancel,
}

impl Comparing<'_> {
    /// Visits each row with the prints of its key and of all that it has.
    fn each(&self, set: &RowSet, mut visit: impl FnMut(&Block, usize, [Print; 2])) -> Result<()> {
        let mut bytes = Vec::new();
        for number in 0..set.blocks.len() {
            self.cancel.check()?;
            let block = set.blocks.get(number)?;
            let [key, all] = [&self.key, &self.shared].map(|names| {
                let places = names.iter().filter_map(|name| block.columns().position_in_any_case(name));
                block.some_cells(&places.collect::<Vec<_>>())
            });
            for row in 0..block.len() {
                bytes.clear();
                match &key[..] {
                    [] => bytes.extend(block.origin(row).to_string().bytes()),
                    key => key.iter().for_each(|cells| put(&cells.get(row), &mut bytes)),
                }
                let own = Md5::digest(&bytes).into();
                all.iter().for_each(|cells| put(&cells.get(row), &mut bytes));
                visit(&block, row, [own, Md5::digest(&bytes).into()]);
            }
        }
        Ok(())
    }

    fn example(&self, change: Change, block: &Block, row: usize) -> Example {
        let cell = |name| Some((name, block.cells(block.columns().position_in_any_case(name)?).get(row)));
        let name = match self.key.is_empty() {
            true => block.origin(row).to_string(),
            false => spelt_row(self.key.iter().copied().filter_map(cell)),
        };
        Example::of(change, name, block, row)
    }
}

/// Takes one from a count, if there is one to take.
fn take(counts: &mut HashMap<Print, u64>, print: &Print) -> bool {
    counts.get_mut(print).filter(|count| **count > 0).map(|count| *count -= 1).is_some()
}

fn column_changes(before: &Columns, after: &Columns) -> Vec<String> {
    let gone = before.names().filter(|name| after.position_in_any_case(name).is_none());
    let others = after.iter().filter_map(|column| match before.position_in_any_case(&column.name) {
        None => Some(format!("the column {} is new", column.name)),
        Some(at) => (before[at].ty != column.ty)
            .then(|| format!("the column {} was {} and is {}", column.name, before[at].ty, column.ty)),
    });
    let is_moved = !after.names().filter_map(|name| before.position_in_any_case(name)).is_sorted();
    let moved = is_moved.then(|| "the columns stand in another order".into());
    gone.map(|name| format!("the column {name} is gone")).chain(others).chain(moved).collect()
}

impl Difference {
    /// Equal rows cancel out, and the rest are paired. It holds a count for each row in memory, and no cells.
    pub fn between(before: &RowSet, after: &RowSet, pairing: Pairing, cancel: &Cancel) -> Result<Difference> {
        let shared: Vec<&str> =
            after.columns.names().filter(|name| before.columns.position_in_any_case(name).is_some()).collect();
        let is_shared = |name: &String| shared.iter().any(|own| own.eq_ignore_ascii_case(name));
        let key = match pairing {
            Pairing::Origin => Vec::new(),
            Pairing::Key(names) if !names.is_empty() && names.iter().all(is_shared) => {
                names.iter().map(String::as_str).collect()
            }
            Pairing::Key(_) => shared.first().copied().into_iter().collect(),
        };
        let has_structures = !before.columns.is_empty() && !after.columns.is_empty();
        let columns = if has_structures { column_changes(&before.columns, &after.columns) } else { Vec::new() };
        let (is_comparable, own) = (!shared.is_empty(), Comparing { shared, key, cancel });
        let (mut found, mut old, mut new) =
            (Difference { columns, ..Default::default() }, HashMap::new(), HashMap::new());
        own.each(before, |_, _, [_, whole]| *old.entry(whole).or_default() += 1)?;
        let mut are_new = Vec::new();
        own.each(after, |_, _, [key, whole]| {
            are_new.push(!(is_comparable && take(&mut old, &whole)));
            match are_new.last() {
                Some(true) => *new.entry(key).or_default() += 1,
                _ => found.same += 1,
            }
        })?;
        let mut halves: Vec<(Print, Example)> = Vec::new();
        own.each(before, |block, row, [key, whole]| match take(&mut old, &whole) {
            true if is_comparable && take(&mut new, &key) => {
                found.changed += 1;
                halves.extend((halves.len() < EXAMPLES).then(|| (key, own.example(Change::Changed, block, row))));
            }
            true => {
                found.removed += 1;
                found
                    .examples
                    .extend((found.removed <= EXAMPLES as u64).then(|| own.example(Change::Removed, block, row)));
            }
            false => {}
        })?;
        let mut are_new = are_new.into_iter();
        own.each(after, |block, row, [key, _]| {
            if are_new.next() != Some(true) {
            } else if let Some(at) = halves.iter().position(|(own, _)| *own == key) {
                let (_, mut example) = halves.remove(at);
                example.complete(block, row);
                found.examples.push(example);
            } else if take(&mut new, &key) {
                found.added += 1;
                found.examples.extend((found.added <= EXAMPLES as u64).then(|| own.example(Change::Added, block, row)));
            }
        })?;
        found.examples.sort_by_key(|example| example.change);
        Ok(found)
    }

    pub fn is_empty(&self) -> bool {
        self.added + self.changed + self.removed == 0 && self.columns.is_empty()
    }

    pub fn counts(&self) -> String {
        let [changed, removed] = [self.changed, self.removed].map(thousands);
        format!("{} added, {changed} changed, {removed} removed", plural(self.added, "row"))
    }

    /// The changes of columns, and the examples, as lines under a heading.
    pub fn details(&self) -> impl Iterator<Item = String> {
        let columns = self.columns.iter().map(|change| format!("  ~ {change}"));
        columns.chain(self.examples.iter().map(|example| format!("  {example}")))
    }
}

impl fmt::Display for Example {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cells = self.cells.iter();
        match self.change {
            Change::Added => write!(f, "+ {}", spelt_row(cells.map(|own| (&*own.column, own.after.borrowed())))),
            Change::Removed => write!(f, "- {}", spelt_row(cells.map(|own| (&*own.column, own.before.borrowed())))),
            Change::Changed => {
                write!(f, "~ {}: {}", self.row, cells.map(Cell::to_string).collect::<Vec<_>>().join(", "))
            }
        }
    }
}

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [before, after] = match [&self.before, &self.after].map(Value::quoted) {
            // Long texts that begin alike are shown from a little before where they part.
            [before, after] if before == after => {
                let texts = [&self.before, &self.after].map(Value::to_string);
                let alike = texts[0].chars().zip(texts[1].chars()).take_while(|(a, b)| a == b).count();
                texts.map(|text| {
                    format!(
                        "…{}",
                        Value::text(text.chars().skip(alike.saturating_sub(20)).collect::<String>()).quoted()
                    )
                })
            }
            told => told,
        };
        write!(f, "{} {before} → {after}", self.column)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        flow::{Origins, Source},
        model::{Column, Type},
    };

    /// Each word is a row, and each of its two letters a cell. `_` is NULL.
    fn set(words: &str) -> RowSet {
        let mut set = RowSet::new(["k", "v"].into_iter().map(|name| Column::new(name, Type::Text)).collect());
        for (word, number) in words.split_whitespace().zip(1..) {
            let mut builders = Block::builders(&set.columns, 1);
            for (builder, letter) in builders.iter_mut().zip(word.chars()) {
                builder.push(&if letter == '_' { Value::Null } else { Value::text(letter.to_string()) });
            }
            let origins = Origins { source: Source::File("f".into()).into(), numbers: vec![number].into() };
            set.add(Block::build(set.columns.clone(), builders, origins).unwrap()).unwrap();
        }
        set
    }

    #[test]
    fn equal_rows_cancel_out_as_often_as_they_stand_and_the_rest_pair_by_key() {
        let found =
            Difference::between(&set("a1 b2 b2 c3 d4"), &set("e5 c_ b2 a1 a1"), Pairing::Key(&[]), &Cancel::default());
        let found = found.unwrap();
        assert_eq!((found.added, found.changed, found.removed, found.same), (2, 1, 2, 2));
        assert_eq!(found.examples[2].to_string(), "~ k = \"c\": v \"3\" → NULL");
    }

    #[test]
    fn rows_that_swap_their_values_have_both_changed() {
        let found = Difference::between(&set("a1 b2"), &set("b2 a1"), Pairing::Origin, &Cancel::default()).unwrap();
        assert_eq!((found.changed, &*found.examples[1].row), (2, "f line 2"));
    }
}
