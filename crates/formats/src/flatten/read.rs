//! Converts flat records to typed rows. A flat record is a JSON or XML record as a list of paths
//! and values.

use std::{mem::replace, sync::Arc};

use rowstep_core::{
    Block, ColumnType, Deferred, OriginSource, Reject, Result, RowError, StepOutput, Value,
    parse::parse_canonical,
};

use super::{
    FieldKind, FieldMapping, FlatRecords,
    infer::FieldType,
    mapping::ListedPath,
    paths::{Repetition, without_numbers},
    records::{Field, Record},
};
use crate::{FormatReader, block_builder::BlockBuilder};

const REPEATED_FIELD: &str = "the record has this field twice";

type RowResult<T> = std::result::Result<T, RowError>;

struct RowReader {
    mapping: Arc<FieldMapping>,
    source: Arc<OriginSource>,
    records: Box<dyn FormatReader<FlatRecords>>,
}

impl FormatReader for RowReader {
    fn next_block(&mut self, max_rows: usize) -> Result<Deferred> {
        // A few short records can make a very wide table, so the number of cells is limited too.
        let max_rows = Block::capacity(max_rows, self.mapping.parser.schema.len());
        let flatten_records = self.records.next_block(max_rows)?;

        let mapping = self.mapping.clone();
        let source = self.source.clone();
        Ok(Box::new(move || {
            mapping.convert_records(&flatten_records()?, &source)
        }))
    }

    fn is_finished(&self) -> bool {
        self.records.is_finished()
    }

    fn bytes_read(&self) -> u64 {
        self.records.bytes_read()
    }
}

/// The row that is being filled. It is reused for each record.
struct Row<'a> {
    values: Vec<Value<'a>>,
    is_set: Vec<bool>,
    /// How many records have been started.
    record_count: usize,
    /// For each path whose column is unread, the count at the last record that had it.
    last_seen: Vec<usize>,
}

/// Where the fields of one path go. It is worked out once for each batch.
struct Destination<'m> {
    /// The error is that of a record which has such a field.
    columns: RowResult<&'m [usize]>,
    /// Whether the columns have exactly this path.
    is_exact: bool,
    is_unread: bool,
    tentative_type: Option<FieldType>,
}

impl FieldMapping {
    pub fn into_reader(
        self: Arc<Self>,
        file_name: &str,
        records: Box<dyn FormatReader<FlatRecords>>,
    ) -> Box<dyn FormatReader> {
        Box::new(RowReader {
            mapping: self,
            source: Arc::new(OriginSource::File(file_name.to_owned())),
            records,
        })
    }

    fn convert_records(
        &self,
        records: &FlatRecords,
        source: &Arc<OriginSource>,
    ) -> Result<StepOutput> {
        let schema = &self.parser.schema;
        let mut builder = BlockBuilder::new(source, [schema], records.len());
        let mut row = Row {
            values: vec![Value::Null; schema.len()],
            is_set: vec![false; schema.len()],
            record_count: 0,
            last_seen: vec![0; records.paths().len()],
        };

        let destinations: Vec<_> = records.paths().map(|path| self.destination(path)).collect();

        for record in records.iter() {
            match self.fill_row(&record, &destinations, &mut row) {
                Ok(()) => builder.push_row(0, record.line, &row.values),
                Err(error) => builder.reject(record.line, error, reject_text(&record)),
            }
        }
        builder.finish()
    }

    fn destination(&self, path: &str) -> Destination<'_> {
        let exact = self.by_path.get(path);
        Destination {
            columns: exact.map_or_else(|| self.inexact_columns(path), |columns| Ok(columns)),
            is_exact: exact.is_some(),
            is_unread: self.unread_paths.contains(path),
            tentative_type: self
                .tentative_types
                .as_ref()
                .and_then(|types| types.get(path).copied()),
        }
    }

    fn fill_row<'a>(
        &self,
        record: &Record<'a>,
        destinations: &[Destination],
        row: &mut Row<'a>,
    ) -> RowResult<()> {
        if let Some(error) = record.error {
            return Err(RowError::for_row(error));
        }
        row.values.fill(Value::Null);
        row.is_set.fill(false);
        row.record_count += 1;

        for field in record.fields() {
            let destination = &destinations[field.path_id];
            if destination.is_unread {
                if replace(&mut row.last_seen[field.path_id], row.record_count) == row.record_count
                {
                    let value = Value::text(field.value);
                    return Err(RowError::for_cell(field.path, &value, REPEATED_FIELD));
                }
                continue;
            }

            let columns = *destination.columns.as_ref().map_err(RowError::clone)?;
            if let Some(known) = destination.tentative_type {
                self.check_tentative_type(known, columns, field)?;
            }

            if destination.is_exact {
                for column_index in columns {
                    self.set_value(row, *column_index, field)?;
                }
                continue;
            }

            if columns.is_empty() {
                self.check_is_no_repetition(record, field)?;
            }
            for column_index in columns {
                if !self.has_exact_field(record, *column_index) {
                    self.set_value(row, *column_index, field)?;
                }
            }
        }
        Ok(())
    }

    /// Fails if inference from all records might give the field's columns another type.
    fn check_tentative_type(
        &self,
        known: FieldType,
        columns: &[usize],
        field: Field,
    ) -> RowResult<()> {
        let mut fits = known.with(field) == known;

        if field.kind == FieldKind::Number {
            let places = field
                .value
                .bytes()
                .rev()
                .position(|byte| byte == b'.')
                .unwrap_or(0);
            let has_exponent = field.value.bytes().any(|byte| matches!(byte, b'e' | b'E'));
            for &column in columns {
                // Among strings, two spellings of one number would make the column text.
                fits &= self.parser.schema[column].ty.digits().is_none_or(|digits| {
                    known.ty != Some(ColumnType::Text)
                        && !has_exponent
                        && places <= digits.scale as usize
                });
            }
        }

        if fits {
            return Ok(());
        }
        Err(RowError::for_row(format!(
            "the field `{}` changes its type",
            field.path
        )))
    }

    /// Fails if a field without a column is one more value of a listed path. It would be lost.
    fn check_is_no_repetition(&self, record: &Record, field: Field) -> RowResult<()> {
        if self.by_unnumbered_path.is_empty() || !field.path.contains('[') {
            return Ok(());
        }
        let key = without_numbers(&self.syntax.simplify(field.path)).to_lowercase();
        let listed_paths = self.by_unnumbered_path.get(&key);

        for ListedPath { column_index, path } in listed_paths.into_iter().flatten() {
            if let Some(repetition) = Repetition::find(field.path, path)
                && self.goes_into(record, &repetition.first_field, *column_index)?
            {
                let reason = format!(
                    "the element repeats; list `{}` too, or read only the first with the path `{}`",
                    field.path, repetition.numbered_path
                );
                let name = &self.parser.schema[*column_index].name;
                return Err(RowError::for_cell(name, &Value::text(field.value), reason));
            }
        }
        Ok(())
    }

    /// Whether a field of the record with this path would go into the column.
    fn goes_into(&self, record: &Record, path: &str, column_index: usize) -> RowResult<bool> {
        if let Some(columns) = self.by_path.get(path) {
            return Ok(columns.contains(&column_index));
        }
        let is_inexact_match = self.inexact_columns(path)?.contains(&column_index);
        Ok(is_inexact_match && !self.has_exact_field(record, column_index))
    }

    /// The columns for a path that has no exact match.
    fn inexact_columns(&self, path: &str) -> RowResult<&[usize]> {
        // An inferred schema has no such map, because it must know every field.
        let Some(by_lowercase_path) = &self.by_lowercase_path else {
            return Err(RowError::for_row(format!(
                "the field `{path}` was not in the file when its schema was inferred"
            )));
        };

        let columns = by_lowercase_path.get(&self.syntax.simplify(path).to_lowercase());
        Ok(columns.map_or(&[], Vec::as_slice))
    }

    /// Whether the record has a field with exactly the path of this column.
    fn has_exact_field(&self, record: &Record, column_index: usize) -> bool {
        record.fields().any(|field| {
            self.by_path
                .get(field.path)
                .is_some_and(|columns| columns.contains(&column_index))
        })
    }

    #[inline]
    fn set_value<'a>(
        &self,
        row: &mut Row<'a>,
        column_index: usize,
        field: Field<'a>,
    ) -> RowResult<()> {
        let column = &self.parser.schema[column_index];
        let raw = Value::text(field.value);

        if row.is_set[column_index] {
            return Err(RowError::for_cell(&column.name, &raw, REPEATED_FIELD));
        }
        row.is_set[column_index] = true;

        row.values[column_index] = match field.kind {
            FieldKind::Absent | FieldKind::Null => Value::Null,
            // A JSON number always has a decimal point, whatever `decimal_mark` says about strings.
            FieldKind::Number if column.ty.is_number() => {
                parse_canonical(field.value, column.ty)
                    .map_err(|reason| RowError::for_cell(&column.name, &raw, reason))?
            }
            _ => self.parser.parse(column_index, &field.value.into())?,
        };
        Ok(())
    }
}

/// The record as the file has it, or else as a list of `path=value`.
fn reject_text(record: &Record) -> String {
    if let Some(raw) = record.raw {
        return raw.to_owned();
    }

    let pairs: Vec<Value> = record
        .fields()
        .map(|field| Value::text(format!("{}={}", field.path, field.value)))
        .collect();
    Reject::format_record(&pairs)
}
