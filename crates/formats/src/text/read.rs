//! The parallel stage of reading text: turns records into typed rows or rejects.

use std::sync::Arc;

use encoding_rs::Encoding;
use rowstep_core::{
    ColumnParser, Deferred, OriginSource, Result, RowError, StepOutput, Value,
    parse::{Conventions, ParseOptions},
    plural,
};

use super::{
    FixedWidth, RawRecords, RecordType, TextLayout, TextOptions, TextScanner, scan::Head,
    simd::FastParser, split::Field,
};
use crate::{
    FormatReader,
    block_builder::BlockBuilder,
    error::{ReadError, find_undecodable},
};

type RowResult<T> = std::result::Result<T, RowError>;

/// A column's conventions are those of its values in this many rows at the start of a file.
const CONVENTION_ROWS: usize = 1000;

/// Reads the rows of a text file whose layout is known.
pub struct TextReader {
    scanner: TextScanner,
    parser: Arc<TextParser>,
}

impl TextReader {
    /// `scanner` must be where [`TextOptions::read_layout`] has left it.
    pub fn new(scanner: TextScanner, mut parser: TextParser) -> TextReader {
        parser.learn_conventions(scanner.buffered());

        // This comes second, because one column's conventions can bear on those of another.
        if let Some(columns) = parser.selected_columns.take() {
            parser.ports[0] = parser.ports[0].select(&columns);
            parser.field_indexes = columns
                .iter()
                .map(|&column| parser.field_indexes[column])
                .collect();
        }
        TextReader {
            scanner,
            parser: Arc::new(parser),
        }
    }
}

impl FormatReader for TextReader {
    fn next_block(&mut self, max_rows: usize) -> Result<Deferred> {
        let layout = &self.parser.layout;
        // In a file of one column, an empty line is a NULL.
        let keeps_empty_lines = layout.specs.len() == 1;
        let records = self
            .scanner
            .next_records(max_rows, &layout.syntax, keeps_empty_lines)?;

        let parser = self.parser.clone();
        Ok(Box::new(move || parser.parse(&records)))
    }

    fn is_finished(&self) -> bool {
        self.scanner.is_finished()
    }

    fn bytes_read(&self) -> u64 {
        self.scanner.bytes_read()
    }
}

pub struct TextParser {
    layout: TextLayout,
    record_types: Vec<RecordType>,
    /// One parser for each record type, or a single parser if the file has no record types.
    ports: Vec<ColumnParser>,
    /// For each column that is parsed, the index of its field in a record.
    field_indexes: Vec<usize>,
    selected_columns: Option<Vec<usize>>,
    file_name: String,
    source: Arc<OriginSource>,
    encoding: Option<&'static Encoding>,
    /// Whether a row that has only delimiters is a row of NULLs. Otherwise it is filtered.
    keeps_empty_rows: bool,
    /// Replaces each NUL byte in a field.
    nul_replacement: Option<String>,
}

impl TextParser {
    pub fn new(
        file_name: &str,
        layout: TextLayout,
        options: &TextOptions,
        parse_options: &ParseOptions,
        keeps_empty_rows: bool,
        nul_replacement: Option<String>,
    ) -> TextParser {
        let parse_options = &ParseOptions {
            null_text: Some(layout.syntax.null.as_str().to_owned()),
            ..parse_options.clone()
        };

        let mut ports = Vec::new();
        for record_type in &options.record_types {
            ports.push(ColumnParser::new(&record_type.columns, parse_options));
        }
        if ports.is_empty() {
            ports.push(ColumnParser::new(&layout.specs, parse_options));
        }

        TextParser {
            record_types: options.record_types.clone(),
            ports,
            field_indexes: layout.field_indexes.clone(),
            selected_columns: None,
            file_name: file_name.to_owned(),
            source: Arc::new(OriginSource::File(file_name.to_owned())),
            encoding: options.encoding,
            keeps_empty_rows: keeps_empty_rows || layout.specs.len() == 1,
            nul_replacement,
            layout,
        }
    }

    /// Parses only the columns with these indexes. The file must have no record types.
    pub fn select(&mut self, columns: Vec<usize>) {
        self.selected_columns = Some(columns);
    }

    /// Holds each column of numbers or dates to the conventions that its first values show.
    fn learn_conventions(&mut self, head: Head) {
        let mut shown: Vec<Vec<Conventions>> = Vec::new();
        let mut open_columns: Vec<Vec<usize>> = Vec::new();
        for port in &self.ports {
            let columns = 0..port.schema.len();
            shown.push(vec![Conventions::default(); columns.len()]);
            open_columns.push(
                columns
                    .filter(|index| port.needs_conventions(*index))
                    .collect(),
            );
        }
        if open_columns.iter().all(Vec::is_empty) {
            return;
        }

        let mut fields = Vec::new();
        for record in head.records(CONVENTION_ROWS, &self.layout.syntax) {
            let record = str::from_utf8(record).unwrap_or_default();
            let Ok(Some(port)) = self.split_record(record, &mut fields) else {
                continue;
            };

            for &index in &open_columns[port] {
                if let Some(text) = &fields[self.field_index(index)] {
                    shown[port][index].observe(text);
                }
            }
        }

        for (port, shown) in self.ports.iter_mut().zip(&shown) {
            port.set_conventions(shown, self.layout.syntax.expects_decimal_commas());
        }
    }

    pub fn parse(&self, records: &RawRecords) -> Result<StepOutput> {
        let text = self.validate_encoding(records)?;
        let schemas = self.ports.iter().map(|port| &port.schema);
        let mut builder = BlockBuilder::new(&self.source, schemas, records.spans.len());

        let mut fast_parser = match self.nul_replacement {
            None => FastParser::new(text, &self.layout, &self.ports[0], &self.field_indexes),
            Some(_) => None,
        };
        let mut fields = Vec::new();
        let mut values = Vec::new();
        let mut remaining = &records.spans[..];

        // The fast path takes as many records as it can, and the general code takes the next one.
        loop {
            if let Some(fast_parser) = &mut fast_parser {
                remaining = &remaining[fast_parser.parse_prefix(remaining, &mut builder)..];
            }
            let Some(span) = remaining.split_off_first() else {
                break;
            };

            let record = &text[span.range.clone()];
            match self.parse_record(record, &mut fields, &mut values) {
                Ok(Some(port)) => builder.push_row(port, span.line, &values),
                Ok(None) => builder.skip_blank_row(),
                Err(error) => builder.reject(span.line, error, record.to_owned()),
            }
        }
        builder.finish()
    }

    /// Fails with the line of the first byte that is invalid in the file's encoding.
    fn validate_encoding<'a>(&self, records: &'a RawRecords) -> Result<&'a str> {
        let invalid_offset = match simdutf8::compat::from_utf8(&records.bytes) {
            Ok(text) => match find_undecodable(text, self.encoding) {
                Some(offset) => offset,
                None => return Ok(text),
            },
            Err(error) => error.valid_up_to(),
        };

        let record = records
            .spans
            .iter()
            .rfind(|span| span.range.start <= invalid_offset);
        let line = record.map_or(1, |span| {
            let before = &records.bytes[span.range.start..invalid_offset];
            span.line + self.layout.syntax.count_line_ends(before)
        });
        let error = ReadError::invalid_encoding(self.encoding, &records.bytes);
        Err(error.at_line(&self.file_name, line))
    }

    /// Fills `values`, and returns the row's port, or `None` if the record is blank. `fields` is
    /// scratch space.
    #[inline]
    fn parse_record<'a>(
        &self,
        record: &'a str,
        fields: &mut Vec<Field<'a>>,
        values: &mut Vec<Value<'a>>,
    ) -> RowResult<Option<usize>> {
        values.clear();
        let Some(port) = self.split_record(record, fields)? else {
            return Ok(None);
        };

        let parser = &self.ports[port];
        for index in 0..parser.schema.len() {
            let value = match (&fields[self.field_index(index)], &self.nul_replacement) {
                (None, _) => Value::Null,
                (Some(text), None) => parser.parse(index, text)?,
                (Some(text), Some(replacement)) => {
                    parser.parse(index, &text.replace('\0', replacement).into())?
                }
            };
            values.push(value);
        }
        Ok(Some(port))
    }

    #[inline]
    fn field_index(&self, column_index: usize) -> usize {
        // The fields of a record type are already in the order of its columns.
        let index = self.field_indexes.get(column_index);
        index.copied().unwrap_or(column_index)
    }

    /// Fills `fields`, and returns the row's port, or `None` if the record is blank.
    #[inline]
    fn split_record<'a>(
        &self,
        record: &'a str,
        fields: &mut Vec<Field<'a>>,
    ) -> RowResult<Option<usize>> {
        fields.clear();
        match &self.layout.syntax.fixed_width {
            Some(fixed_width) => self.split_fixed_width(fixed_width, record, fields),
            None => self.split_delimited(record, fields),
        }
    }

    #[inline]
    fn split_delimited<'a>(
        &self,
        record: &'a str,
        fields: &mut Vec<Field<'a>>,
    ) -> RowResult<Option<usize>> {
        if let Err(malformed) = self.layout.syntax.split(record, fields) {
            return Err(RowError::for_row(format!(
                "field {} continues after its closing quote; \
                 a quote inside quotes is written twice, or set `quote` to \"none\"",
                malformed.position
            )));
        }
        if !self.keeps_empty_rows && self.is_blank_row(record, fields) {
            return Ok(None);
        }

        let width = self.layout.specs.len();
        let has_right_width = fields.get(width..).is_some_and(|extra| {
            extra.len() <= self.layout.trailing_empty_fields
                && extra.iter().flatten().all(|text| text.is_empty())
        });
        if !has_right_width {
            return Err(RowError::for_row(format!(
                "this row has {}, and the file has {}",
                plural(fields.len() as u64, "field"),
                plural(width as u64, "column")
            )));
        }
        Ok(Some(0))
    }

    #[inline]
    fn is_blank_row(&self, record: &str, fields: &[Field]) -> bool {
        // If NULL has its own text, a row of NULLs was written on purpose.
        let has_only_delimiters =
            fields.iter().all(Option::is_none) && self.layout.syntax.null.is_empty();
        has_only_delimiters || (fields.len() == 1 && record.trim().is_empty())
    }

    #[inline]
    fn split_fixed_width<'a>(
        &self,
        fixed_width: &FixedWidth,
        record: &'a str,
        fields: &mut Vec<Field<'a>>,
    ) -> RowResult<Option<usize>> {
        let syntax = &self.layout.syntax;
        if !self.keeps_empty_rows && syntax.is_blank(record.as_bytes()) {
            return Ok(None);
        }

        if self.record_types.is_empty() {
            fixed_width.split(record, &self.layout.specs, syntax.null.as_str(), fields)?;
            return Ok(Some(0));
        }

        let Some(port) = fixed_width.record_type_of(record, &self.record_types) else {
            return Err(RowError::for_row(
                "this row has the `code` of none of the `records`",
            ));
        };
        let columns = &self.record_types[port].columns;
        fixed_width.split(record, columns, syntax.null.as_str(), fields)?;
        Ok(Some(port))
    }
}
