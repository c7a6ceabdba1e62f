//! Schema inference for nested records: finds every field of some files, and its type.

use std::iter::from_fn;

use hashbrown::HashMap;
use rowstep_core::{
    CancellationToken, Column, ColumnType, Decimal, Deferred, Result, RunContext, run_in_order,
};

use super::{FieldKind, FlatRecords, records::Field, too_many_fields_message};
use crate::{FormatReader, error::ReadError, limits::MAX_COLUMNS};

#[derive(Clone, Default)]
pub struct SchemaInference {
    /// In the order of their first appearance.
    pub(super) fields: Vec<InferredField>,
    /// The index in `fields` of each path.
    pub(super) indexes: HashMap<String, usize>,
    pub(super) has_valid_records: bool,
    /// Why the first invalid record could not be read, with its line.
    pub(super) first_error: Option<String>,
}

#[derive(Clone)]
pub(super) struct InferredField {
    pub path: String,
    pub values: FieldType,
    /// The line of the first record that has the field.
    first_line: u64,
}

/// What the values of a field have in common.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct FieldType {
    /// `None` as long as the field has only been null or empty.
    pub ty: Option<ColumnType>,
    /// Whether every value is a list or an object.
    pub is_json: bool,
}

/// What one batch of records shows about a field.
struct BatchField {
    field: InferredField,
    /// An empty value widens a type, but gives none. This is such a value that came before any type.
    leading_empty: Option<FieldType>,
}

#[derive(Default)]
struct BatchSummary {
    /// In the order of their first appearance.
    fields: Vec<BatchField>,
    has_valid_records: bool,
    first_error: Option<String>,
}

impl BatchSummary {
    fn of(records: &FlatRecords) -> BatchSummary {
        let mut summary = BatchSummary::default();
        let mut index_of_path = vec![None; records.paths().len()];

        for record in records.iter() {
            if let Some(error) = record.error {
                summary
                    .first_error
                    .get_or_insert_with(|| format!("line {}: {error}", record.line));
                continue;
            }

            summary.has_valid_records = true;
            for field in record.fields() {
                let index = *index_of_path[field.path_id].get_or_insert_with(|| {
                    let field = InferredField {
                        path: field.path.to_owned(),
                        values: FieldType::default(),
                        first_line: record.line,
                    };
                    summary.fields.push(BatchField {
                        field,
                        leading_empty: None,
                    });
                    summary.fields.len() - 1
                });

                let seen = &mut summary.fields[index];
                if field.kind == FieldKind::Empty && seen.field.values.ty.is_none() {
                    seen.leading_empty = Some(FieldType::of(field));
                }
                seen.field.values = seen.field.values.with(field);
            }
        }
        summary
    }
}

impl SchemaInference {
    /// Reads a file to its end, or until it has read `max_blocks` blocks of records. Invalid records
    /// are skipped here, and rejected when the rows are read.
    pub fn scan_file(
        &mut self,
        file_name: &str,
        reader: &mut dyn FormatReader<FlatRecords>,
        max_blocks: usize,
        cancel: &CancellationToken,
    ) -> Result<()> {
        let mut has_failed = false;
        let tasks = from_fn(|| -> Option<Deferred<BatchSummary>> {
            if has_failed || reader.is_finished() {
                return None;
            }
            let flatten = cancel
                .check()
                .and_then(|()| reader.next_block(RunContext::DEFAULT_BLOCK_SIZE));
            has_failed = flatten.is_err();
            Some(Box::new(|| Ok(BatchSummary::of(&flatten?()?))))
        });
        run_in_order(tasks.take(max_blocks), |summary| {
            self.merge(file_name, summary)
        })?;

        tracing::debug!(
            file = file_name,
            fields = self.fields.len(),
            "inferred a schema"
        );
        Ok(())
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().map(|field| field.path.as_str())
    }

    fn merge(&mut self, file_name: &str, later: BatchSummary) -> Result<()> {
        self.has_valid_records |= later.has_valid_records;
        self.first_error = self.first_error.take().or(later.first_error);

        for BatchField {
            field,
            leading_empty,
        } in later.fields
        {
            if let Some(&index) = self.indexes.get(&field.path) {
                let values = &mut self.fields[index].values;
                if let Some(empty) = leading_empty.filter(|_| values.ty.is_some()) {
                    *values = values.joined(empty);
                }
                *values = values.joined(field.values);
                continue;
            }

            if self.fields.len() == MAX_COLUMNS {
                let error = ReadError::limit(too_many_fields_message());
                return Err(error.at_line(file_name, field.first_line));
            }
            self.indexes.insert(field.path.clone(), self.fields.len());
            self.fields.push(field);
        }
        Ok(())
    }
}

impl FieldType {
    #[inline]
    fn of(field: Field) -> FieldType {
        let ty = match field.kind {
            FieldKind::Absent | FieldKind::Null => return FieldType::default(),
            FieldKind::Boolean => ColumnType::Boolean,
            FieldKind::Number => number_type(field.value),
            _ => ColumnType::Text,
        };
        // An empty JSON object has the value `{}`, and an empty XML element has none.
        let is_json = field.kind == FieldKind::Json
            || (field.kind == FieldKind::Empty && !field.value.is_empty());
        FieldType {
            ty: Some(ty),
            is_json,
        }
    }

    /// The type that also holds the value of `field`.
    #[inline]
    pub fn with(self, field: Field) -> FieldType {
        // It may turn out to be the parent of other fields, which needs no column.
        if field.kind == FieldKind::Empty && self.ty.is_none() {
            return self;
        }
        self.joined(FieldType::of(field))
    }

    #[inline]
    fn joined(self, other: FieldType) -> FieldType {
        match (self.ty, other.ty) {
            _ if self == other => self,
            (_, None) => self,
            (None, _) => other,
            (Some(own), Some(others)) => FieldType {
                ty: Some(own.common_type(others).unwrap_or(ColumnType::Text)),
                is_json: self.is_json && other.is_json,
            },
        }
    }
}

/// The type of a number in JSON.
#[inline]
fn number_type(text: &str) -> ColumnType {
    /// Any number of this length without an exponent is an integer or a decimal.
    const SHORT_NUMBER_BYTES: usize = 18;

    if text.len() <= SHORT_NUMBER_BYTES {
        match text
            .bytes()
            .rfind(|byte| matches!(byte, b'.' | b'e' | b'E'))
        {
            None => return ColumnType::Integer,
            Some(b'.') => return ColumnType::Numeric,
            Some(_) => {}
        }
    }

    if text.parse::<i64>().is_ok() {
        ColumnType::Integer
    } else if Decimal::parse(text).is_some() {
        ColumnType::Numeric
    } else {
        ColumnType::Text
    }
}

impl InferredField {
    pub fn to_column(&self, name: String) -> Column {
        Column {
            native_type: self.values.is_json.then(|| "json".into()),
            ..Column::new(name, self.values.ty.unwrap_or(ColumnType::Text))
        }
    }
}
