//! The serial stage of reading JSON: finds the records of a document while streaming it.
//!
//! The reader enters each object on the way to the records, and skips every member that is not on
//! the record path. It enters every list on that way too, so the records may be spread over several
//! pages of results.

use std::{ops::Range, sync::Arc};

use encoding_rs::Encoding;
use rowstep_core::{Deferred, Error, Result, suggestion};
use rowstep_io::{ByteCounter, Compression, InputFile};

use super::{JsonFlattener, scan::JsonScanner, too_deep_message};
use crate::{
    FormatReader,
    error::{ReadError, find_undecodable},
    flatten::FlatRecords,
    limits::{BLOCK_BYTES, MAX_DEPTH, MAX_SUGGESTION_CANDIDATES},
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct JsonOptions {
    /// The keys that lead to the records. They are matched ignoring case.
    pub record_path: Vec<String>,
    pub encoding: Option<&'static Encoding>,
    pub flattener: Arc<JsonFlattener>,
    /// Whether a document without the record path has no records. Otherwise it is an error.
    pub allows_missing_records: bool,
}

pub struct JsonReader {
    scanner: JsonScanner,
    options: JsonOptions,
    bytes_read: ByteCounter,
    /// Whether each line is a record. An invalid line then does not affect the other lines.
    is_line_delimited: bool,
    /// The lists and objects that the scanner is inside, outermost first.
    containers: Vec<Container>,
    /// The paths seen so far, as long as the record path is required and has not been found.
    other_paths: Option<Vec<String>>,
    is_finished: bool,
    /// An error that is reported once the records before it have been returned.
    pending_error: Option<Error>,
}

#[derive(Clone, Copy)]
struct Container {
    is_list: bool,
    /// How many keys of the record path have led here.
    matched_keys: usize,
    /// Whether it has had an entry, so that the next entry needs a comma.
    has_entries: bool,
}

impl Container {
    fn closing_bracket(self) -> u8 {
        if self.is_list { b']' } else { b'}' }
    }
}

/// Where the value at the scanner is in the document.
struct ValuePosition {
    matched_keys: usize,
    is_list_item: bool,
}

/// The text of some records, which has not been validated.
#[derive(Default)]
struct RawRecords {
    bytes: Vec<u8>,
    spans: Vec<RecordSpan>,
}

struct RecordSpan {
    range: Range<usize>,
    line: u64,
}

impl JsonReader {
    pub fn open(file: &InputFile, options: &JsonOptions) -> Result<JsonReader> {
        let input = file.text_reader(options.encoding)?;
        let bytes_read = input.counter();
        let mut scanner = JsonScanner::new(&file.name, input)?;

        let first_byte = scanner.peek()?;
        let is_named_json_lines = JsonReader::has_json_lines_extension(&file.name);
        if !is_named_json_lines {
            check_first_byte(first_byte, &scanner)?;
        }

        // A file that is named as JSON Lines may still be one list, or have no line feeds.
        let is_line_delimited = is_named_json_lines
            && options.record_path.is_empty()
            && first_byte != Some(b'[')
            && !scanner.has_only_carriage_returns;
        let requires_path = !options.record_path.is_empty() && !options.allows_missing_records;

        Ok(JsonReader {
            scanner,
            options: options.clone(),
            bytes_read,
            is_line_delimited,
            containers: Vec::new(),
            other_paths: requires_path.then(Vec::new),
            is_finished: false,
            pending_error: None,
        })
    }

    pub fn has_json_lines_extension(file_name: &str) -> bool {
        Compression::has_extension(file_name, &["jsonl", "ndjson"])
    }

    fn read_records(&mut self, max_records: usize, records: &mut RawRecords) -> Result<()> {
        while records.spans.len() < max_records && records.bytes.len() < BLOCK_BYTES {
            if !self.seek_record()? {
                self.is_finished = true;
                return self.check_path_was_found();
            }

            let start = records.bytes.len();
            let line = self.scanner.line;
            if self.is_line_delimited {
                self.scanner.read_line(&mut records.bytes)?;
            } else {
                self.scanner.read_value(&mut records.bytes)?;
            }

            let range = start..records.bytes.len();
            records.spans.push(RecordSpan { range, line });
        }
        Ok(())
    }

    /// Moves to the start of the next record, and returns whether there is one.
    fn seek_record(&mut self) -> Result<bool> {
        if self.is_line_delimited {
            return Ok(self.scanner.peek()?.is_some());
        }

        while let Some(ValuePosition {
            matched_keys,
            is_list_item,
        }) = self.seek_value()?
        {
            let is_at_path = matched_keys == self.options.record_path.len();

            match self.scanner.peek()? {
                // An item of the list of records is a record, even if it is a list itself.
                _ if is_at_path && is_list_item => return Ok(true),
                Some(b'[') => self.enter_container(true, matched_keys)?,
                Some(b'{') if !is_at_path => self.enter_container(false, matched_keys)?,
                // `"orders": null` means that there are no orders.
                Some(b'n') if matched_keys > 0 => self.scanner.skip_value()?,
                _ if is_at_path => return Ok(true),
                _ => self.scanner.skip_value()?,
            }
        }
        Ok(false)
    }

    /// Moves to the next value that is on the record path. Returns `None` at the end of the file.
    fn seek_value(&mut self) -> Result<Option<ValuePosition>> {
        loop {
            let next = self.scanner.peek()?;
            let Some(container) = self.containers.last_mut() else {
                return Ok(next.map(|_| ValuePosition {
                    matched_keys: 0,
                    is_list_item: false,
                }));
            };

            if next.is_none_or(|byte| byte == container.closing_bracket()) {
                self.scanner.expect(container.closing_bracket())?;
                self.containers.pop();
                continue;
            }
            if container.has_entries {
                self.scanner.expect(b',')?;
            }
            container.has_entries = true;

            let Container {
                is_list,
                matched_keys,
                ..
            } = *container;
            if is_list {
                return Ok(Some(ValuePosition {
                    matched_keys,
                    is_list_item: true,
                }));
            }
            if self.read_key_on_path(matched_keys)? {
                return Ok(Some(ValuePosition {
                    matched_keys: matched_keys + 1,
                    is_list_item: false,
                }));
            }
            self.scanner.skip_value()?;
        }
    }

    fn enter_container(&mut self, is_list: bool, matched_keys: usize) -> Result<()> {
        if self.containers.len() == MAX_DEPTH {
            return Err(self.scanner.locate(ReadError::limit(too_deep_message())));
        }

        self.scanner.advance();
        self.containers.push(Container {
            is_list,
            matched_keys,
            has_entries: false,
        });
        Ok(())
    }

    /// Reads a key, and returns whether it is the next key of the record path.
    fn read_key_on_path(&mut self, matched_keys: usize) -> Result<bool> {
        let key = self.scanner.read_key()?;
        let record_path = &self.options.record_path;
        let is_on_path = key.to_lowercase() == record_path[matched_keys].to_lowercase();

        if is_on_path && matched_keys + 1 == record_path.len() {
            self.other_paths = None;
        }
        if let Some(other_paths) = &mut self.other_paths
            && other_paths.len() < MAX_SUGGESTION_CANDIDATES
        {
            let mut keys = record_path[..matched_keys].to_vec();
            keys.push(key);
            other_paths.push(keys.join("."));
        }
        Ok(is_on_path)
    }

    fn check_path_was_found(&mut self) -> Result<()> {
        let Some(other_paths) = self.other_paths.take() else {
            return Ok(());
        };

        let path = self.options.record_path.join(".");
        let hint = suggestion(&path, other_paths.iter().map(String::as_str));
        Err(ReadError::data(format!("it has no `{path}`{hint}")).in_file(&self.scanner.file_name))
    }
}

fn check_first_byte(first_byte: Option<u8>, scanner: &JsonScanner) -> Result<()> {
    match first_byte {
        Some(b'{' | b'[') => Ok(()),
        Some(_) => Err(scanner.locate(ReadError::data(
            "this is not JSON, which starts with { or [",
        ))),
        None => Err(ReadError::data("the file is empty").in_file(&scanner.file_name)),
    }
}

impl RawRecords {
    fn flatten(
        &self,
        file_name: &str,
        encoding: Option<&'static Encoding>,
        flattener: &JsonFlattener,
    ) -> Result<FlatRecords> {
        let mut records = FlatRecords::with_capacity(self.spans.len(), self.bytes.len());
        let mut walker = flattener.walker(&mut records);

        for span in &self.spans {
            let bytes = &self.bytes[span.range.clone()];
            match simdutf8::basic::from_utf8(bytes) {
                Ok(json) if find_undecodable(json, encoding).is_none() => {
                    walker.add_record(json.trim_end(), span.line);
                }
                _ => {
                    let error = ReadError::invalid_encoding(encoding, bytes);
                    return Err(error.at_line(file_name, span.line));
                }
            }
        }
        Ok(records)
    }
}

impl FormatReader<FlatRecords> for JsonReader {
    fn next_block(&mut self, max_rows: usize) -> Result<Deferred<FlatRecords>> {
        let mut records = RawRecords::default();
        if self.pending_error.is_none() {
            self.pending_error = self.read_records(max_rows, &mut records).err();
        }
        if let Some(error) = &self.pending_error
            && records.spans.is_empty()
        {
            return Err(error.clone());
        }

        let file_name = self.scanner.file_name.clone();
        let encoding = self.options.encoding;
        let flattener = self.options.flattener.clone();
        Ok(Box::new(move || {
            records.flatten(&file_name, encoding, &flattener)
        }))
    }

    fn is_finished(&self) -> bool {
        self.is_finished && self.pending_error.is_none()
    }

    fn bytes_read(&self) -> u64 {
        self.bytes_read.get()
    }
}
