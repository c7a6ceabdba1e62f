//! Writes blocks as the row groups of a Parquet file.

use std::{io, sync::Arc};

use arrow_schema::Field;
use parquet::{
    arrow::{ArrowWriter, arrow_writer::ArrowWriterOptions},
    basic::Compression,
    errors::ParquetError,
    file::{metadata::KeyValue, properties::WriterProperties},
};
use rowstep_core::{
    Block, ColumnType, Error, Result, RowError, Schema, SinkWriter, StagedFile, Value, WriteResult,
    calendar::MICROS_PER_DAY, data_type,
};
use rowstep_io::{AtomicFile, Encoder};

use super::{NUMERIC_COLUMNS_KEY, numeric::NumericSpool};
use crate::{EncodedBlock, FormatWriter};

/// A row group is held in memory until it has this many rows or bytes.
const ROW_GROUP_ROWS: usize = 120 << 10;
const ROW_GROUP_BYTES: usize = 32 << 20;

/// A column with more different values than fit this size gains little from a dictionary, and
/// building one is the slowest part of writing.
const MAX_DICTIONARY_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub struct ParquetWriter {
    pub schema: Schema,
    /// The codec for pages: `snappy`, `zstd`, `gzip` or `none`.
    pub compression: String,
}

impl ParquetWriter {
    fn codec(&self) -> Compression {
        match self.compression.as_str() {
            "zstd" => Compression::ZSTD(Default::default()),
            "gzip" => Compression::GZIP(Default::default()),
            "none" => Compression::UNCOMPRESSED,
            _ => Compression::SNAPPY,
        }
    }

    fn options(&self) -> ArrowWriterOptions {
        let numeric_columns: serde_json::Value = self
            .schema
            .iter()
            .filter(|column| column.ty == ColumnType::Numeric)
            .map(|column| column.name.as_str())
            .collect();
        let metadata = KeyValue::new(NUMERIC_COLUMNS_KEY.into(), numeric_columns.to_string());

        let properties = WriterProperties::builder()
            .set_compression(self.codec())
            .set_max_row_group_row_count(Some(ROW_GROUP_ROWS))
            .set_max_row_group_bytes(Some(ROW_GROUP_BYTES))
            .set_dictionary_page_size_limit(MAX_DICTIONARY_BYTES)
            .set_key_value_metadata(Some(vec![metadata]))
            .build();
        ArrowWriterOptions::new()
            .with_properties(properties)
            .with_skip_arrow_metadata(true)
    }

    /// `stored_schema` has a decimal type for each `numeric` column.
    fn start(&self, file: &AtomicFile, stored_schema: &Schema) -> Result<ArrowWriter<Encoder>> {
        let fields: Vec<Field> = stored_schema
            .iter()
            .map(|column| Field::new(&column.name, data_type(column.ty), true))
            .collect();
        let schema = Arc::new(arrow_schema::Schema::new(fields));

        let encoder = file.encoder().map_err(|error| file.write_error(error))?;
        ArrowWriter::try_new_with_options(encoder, schema, self.options())
            .map_err(|error| write_error(file, error))
    }
}

/// Why Parquet cannot hold a value of a temporal or `numeric` column.
fn unsupported_reason(value: &Value) -> Option<&'static str> {
    match value {
        // A `numeric` column carries as text what no decimal can hold.
        Value::Text(_) => Some(
            "a decimal in Parquet is finite and has at most 76 digits; \
             convert the column to float or text",
        ),
        Value::Date(i32::MIN | i32::MAX)
        | Value::Timestamp(i64::MIN | i64::MAX)
        | Value::Timestamptz(i64::MIN | i64::MAX) => Some("Parquet has no infinite dates"),
        Value::Time(micros) if !(0..=MICROS_PER_DAY).contains(micros) => {
            Some("a time in Parquet must be within one day")
        }
        _ => None,
    }
}

impl FormatWriter for ParquetWriter {
    /// The arrays are not converted here, so this only looks for values to reject.
    fn encode(&self, block: &Block) -> Result<EncodedBlock> {
        let mut checked_columns = Vec::new();
        for (index, column) in self.schema.iter().enumerate() {
            if column.ty.is_temporal() || column.ty == ColumnType::Numeric {
                checked_columns.push((&column.name, block.column(index)));
            }
        }

        let mut errors = Vec::new();
        for row in 0..block.len() {
            for (name, column) in &checked_columns {
                let value = column.get(row);
                if let Some(reason) = unsupported_reason(&value) {
                    errors.push((row as u32, RowError::for_cell(name, &value, reason)));
                    break;
                }
            }
        }
        Ok((block.clone(), errors))
    }

    fn open(&self, file: AtomicFile) -> Result<Box<dyn SinkWriter>> {
        if let Some(rows) = NumericSpool::new(file.name(), &self.schema) {
            let format = self.clone();
            return Ok(Box::new(SpoolingWriter { file, format, rows }));
        }

        let writer = self.start(&file, &self.schema)?;
        Ok(Box::new(StreamingWriter { file, writer }))
    }
}

fn write_error(file: &AtomicFile, error: ParquetError) -> Error {
    match error {
        // This wraps an I/O error, whose own message is all that the user needs.
        ParquetError::External(source) => file.write_error(io::Error::other(source)),
        other => file.write_error(other),
    }
}

/// Writes the last row group and the footer.
fn finish_file(
    file: &mut AtomicFile,
    writer: &mut ArrowWriter<Encoder>,
) -> Result<Option<StagedFile>> {
    writer.finish().map_err(|error| write_error(file, error))?;
    writer
        .inner_mut()
        .finish()
        .map_err(|error| file.write_error(error))?;
    file.prepare().map_err(|error| file.write_error(error))
}

/// Writes each row group as soon as it is full.
struct StreamingWriter {
    file: AtomicFile,
    writer: ArrowWriter<Encoder>,
}

impl SinkWriter for StreamingWriter {
    fn write(&mut self, rows: &Block) -> Result<Option<WriteResult>> {
        self.writer
            .write(rows.data())
            .map_err(|error| write_error(&self.file, error))?;
        Ok(Some(WriteResult::default()))
    }

    fn prepare(&mut self) -> Result<Option<StagedFile>> {
        finish_file(&mut self.file, &mut self.writer)
    }

    fn commit(self: Box<Self>) -> Result<()> {
        self.file.commit_sink()
    }
}

/// Writes a table with `numeric` columns, once all their values have been seen.
struct SpoolingWriter {
    file: AtomicFile,
    format: ParquetWriter,
    rows: NumericSpool,
}

impl SinkWriter for SpoolingWriter {
    fn write(&mut self, rows: &Block) -> Result<Option<WriteResult>> {
        self.rows.push(rows)?;
        Ok(Some(WriteResult::default()))
    }

    fn notes(&self) -> Vec<String> {
        self.rows.notes()
    }

    fn prepare(&mut self) -> Result<Option<StagedFile>> {
        let schema = self.rows.decimal_schema()?;
        let mut writer = self.format.start(&self.file, &schema)?;

        while let Some(block) = self.rows.pop(&schema)? {
            self.file.cancel().check()?;
            writer
                .write(block.data())
                .map_err(|error| write_error(&self.file, error))?;
        }
        finish_file(&mut self.file, &mut writer)
    }

    fn commit(self: Box<Self>) -> Result<()> {
        self.file.commit_sink()
    }
}
