//! Streams the elements of one name as flat records.
//!
//! Within a record, the child `<to><city>` has the path `to.city`, its attribute `zip` has the path
//! `to.city.@zip`, and a second `<tag>` has the path `tag[2]`.

use std::{collections::BTreeSet, fmt::Write};

use hashbrown::HashMap;
use rowstep_core::{CancellationToken, Deferred, Error, Result, suggestion};
use rowstep_io::InputFile;

use super::{
    Trim, XmlNames, XmlOptions,
    document::{Document, XmlEvent},
    element::Element,
};
use crate::{
    FormatReader,
    error::ReadError,
    flatten::{FieldKind, FlatRecords, SchemaInference},
    limits::{BLOCK_BYTES, MAX_RECORD_BYTES, MAX_RECORD_MEBIBYTES, MAX_SUGGESTION_CANDIDATES},
};

/// Which elements of a document are its records.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RecordOptions {
    pub document: XmlOptions,
    /// A name such as `order`, or a path such as `orders/order`.
    pub record: String,
    /// The paths of the listed columns. Their prefixes decide how names are spelt.
    pub listed_paths: Vec<String>,
    /// Whether a document without records is empty. Otherwise it is an error, unless its root
    /// element is empty.
    pub allows_missing_records: bool,
}

impl RecordOptions {
    /// The names to open a file with, if there is no schema inference.
    pub fn listed_names(&self) -> XmlNames {
        let paths = self.listed_paths.iter().chain([&self.record]);
        XmlNames::preferring(paths.map(String::as_str))
    }

    /// Finds the fields of all files. The files must then be opened with the returned names.
    pub fn infer(
        &self,
        files: &[InputFile],
        cancel: &CancellationToken,
    ) -> Result<(SchemaInference, XmlNames)> {
        let mut names = self.listed_names();

        loop {
            let respelling_count = names.respelling_count;
            let mut inference = SchemaInference::default();
            for file in files {
                let mut reader = XmlReader::open(file, self, names)?;
                inference.scan_file(&file.name, &mut reader, usize::MAX, cancel)?;
                names = reader.document.into_names();
            }

            // A listed prefix that is declared late leaves earlier fields in another spelling.
            if names.respelling_count == respelling_count {
                return Ok((inference, names));
            }
        }
    }
}

pub struct XmlReader {
    document: Document,
    trim: Trim,
    /// The name of the record element, after the names of any of its closest ancestors.
    record_path: Vec<String>,
    /// The names seen so far, as long as a record is required and none has been found.
    other_names: Option<BTreeSet<String>>,
    is_finished: bool,
    /// An error that is reported once the records before it have been returned.
    pending_error: Option<Error>,
}

impl XmlReader {
    pub fn open(file: &InputFile, options: &RecordOptions, names: XmlNames) -> Result<XmlReader> {
        let record_path = options.record.split('/').filter(|name| !name.is_empty());

        Ok(XmlReader {
            document: Document::with_names(file, options.document, names)?,
            trim: options.document.trim,
            record_path: record_path.map(str::to_owned).collect(),
            other_names: (!options.allows_missing_records).then(BTreeSet::new),
            is_finished: false,
            pending_error: None,
        })
    }

    fn read_records(&mut self, max_records: usize, records: &mut FlatRecords) -> Result<()> {
        while !self.is_finished && records.len() < max_records && records.byte_len() < BLOCK_BYTES {
            if self.seek_record()? {
                self.read_record(records)?;
            } else {
                self.check_record_was_found()?;
                self.is_finished = true;
            }
        }
        Ok(())
    }

    /// Moves past the start tag of the next record, and returns whether there is one.
    fn seek_record(&mut self) -> Result<bool> {
        while let Some(event) = self.document.next_event()? {
            if matches!(event, XmlEvent::Opened) && self.is_at_record() {
                self.other_names = None;
                return Ok(true);
            }
            self.note_other_name(&event);
        }
        Ok(false)
    }

    fn is_at_record(&self) -> bool {
        let open_elements = &self.document.open_elements;
        let Some(start) = open_elements.len().checked_sub(self.record_path.len()) else {
            return false;
        };

        open_elements[start..]
            .iter()
            .zip(&self.record_path)
            .rev()
            .all(|(element, name)| element.is_named(name))
    }

    /// Notes the content that shows that the document is not just an empty list of records.
    fn note_other_name(&mut self, event: &XmlEvent) {
        let Some(other_names) = &mut self.other_names else {
            return;
        };

        match (event, &self.document.open_elements[..]) {
            (XmlEvent::Opened, [_root, .., element])
                if other_names.len() < MAX_SUGGESTION_CANDIDATES =>
            {
                other_names.insert(element.local_name().to_owned());
            }
            // A root with only text, such as an error message.
            (XmlEvent::Closed(root), [])
                if root
                    .text(self.trim)
                    .is_some_and(|text| !text.trim().is_empty()) =>
            {
                other_names.insert(root.local_name().to_owned());
            }
            _ => {}
        }
    }

    fn check_record_was_found(&mut self) -> Result<()> {
        let other_names = self.other_names.take().unwrap_or_default();
        if other_names.is_empty() {
            return Ok(());
        }

        let record = self.record_path.join("/");
        let hint = suggestion(&record, other_names.iter().map(String::as_str));
        let error = ReadError::data(format!("it has no element `{record}`{hint}"));
        Err(error.in_file(&self.document.file_name))
    }

    /// Reads the record whose start tag has just been read.
    fn read_record(&mut self, records: &mut FlatRecords) -> Result<()> {
        let mut flattener = RecordFlattener::new(records);
        let mut next_event = Some(XmlEvent::Opened);

        while let Some(event) = next_event {
            if let XmlEvent::Closed(element) = event {
                flattener.close(&element, self.trim);
                if flattener.is_complete() {
                    break;
                }
            } else if let Some(element) = self.document.current() {
                flattener
                    .open(element)
                    .map_err(|error| error.at_line(&self.document.file_name, element.line))?;
            }
            next_event = self.document.next_event()?;
        }
        Ok(())
    }
}

/// Adds the fields of one record to a batch.
struct RecordFlattener<'a> {
    records: &'a mut FlatRecords,
    /// The size of the batch before this record.
    start_bytes: usize,
    /// The open elements, from the record element down.
    levels: Vec<Level>,
    path: String,
}

struct Level {
    /// The field that gets the element's text when the element closes.
    field_index: usize,
    path_length: usize,
    /// How many children of each name the element has had so far.
    child_counts: HashMap<String, usize>,
}

impl RecordFlattener<'_> {
    fn new(records: &mut FlatRecords) -> RecordFlattener<'_> {
        RecordFlattener {
            start_bytes: records.byte_len(),
            records,
            levels: Vec::new(),
            path: String::new(),
        }
    }

    fn is_complete(&self) -> bool {
        self.levels.is_empty()
    }

    fn open(&mut self, element: &Element) -> std::result::Result<(), ReadError> {
        let is_record = self.levels.is_empty();
        self.extend_path(&element.name);

        // The field is added now, so that it comes before the fields of its children. The record
        // element has no path, so its own text goes by its name.
        let field_path = if is_record { &element.name } else { &self.path };
        self.levels.push(Level {
            field_index: self.records.push_field(field_path, FieldKind::Absent, ""),
            path_length: self.path.len(),
            child_counts: HashMap::new(),
        });

        let separator = if is_record { "@" } else { ".@" };
        for attribute in &element.attributes {
            if !attribute.is_namespace_declaration() {
                let element_length = self.path.len();
                self.path.extend([separator, &attribute.name]);
                self.records
                    .push_field(&self.path, FieldKind::Text, &attribute.value);
                self.path.truncate(element_length);
            }
        }

        self.check_limits()
    }

    /// Sets `path` to that of the next child of the innermost open element.
    fn extend_path(&mut self, name: &str) {
        let Some(parent) = self.levels.last_mut() else {
            return;
        };
        let count = parent.child_counts.entry_ref(name).or_insert(0);
        *count += 1;

        self.path.truncate(parent.path_length);
        if !self.path.is_empty() {
            self.path.push('.');
        }
        self.path.push_str(name);
        if *count > 1 {
            _ = write!(self.path, "[{count}]");
        }
    }

    fn check_limits(&self) -> std::result::Result<(), ReadError> {
        self.records.check_field_count().map_err(ReadError::limit)?;

        if self.records.byte_len() - self.start_bytes > MAX_RECORD_BYTES {
            return Err(ReadError::limit(format!(
                "a record is at most {MAX_RECORD_MEBIBYTES} MiB long; \
                 set `record` to the part that repeats"
            )));
        }
        Ok(())
    }

    fn close(&mut self, element: &Element, trim: Trim) {
        let Some(Level { field_index, .. }) = self.levels.pop() else {
            return;
        };
        let is_record = self.levels.is_empty();

        match element.text(trim) {
            // The record element is a field only if it has text.
            Some("") | None if is_record => {}
            Some("") => self.records.set_value(field_index, FieldKind::Empty, ""),
            Some(text) => self.records.set_value(field_index, FieldKind::Text, text),
            None if element.is_nil => self.records.set_value(field_index, FieldKind::Null, ""),
            None => {}
        }

        if is_record {
            self.records.end_record(element.line, None, None);
        }
    }
}

impl FormatReader<FlatRecords> for XmlReader {
    /// XML is parsed and flattened here, so no work is deferred.
    fn next_block(&mut self, max_rows: usize) -> Result<Deferred<FlatRecords>> {
        let mut records = FlatRecords::default();
        if self.pending_error.is_none() {
            self.pending_error = self.read_records(max_rows, &mut records).err();
        }
        if let Some(error) = &self.pending_error
            && records.is_empty()
        {
            return Err(error.clone());
        }

        Ok(Box::new(move || Ok(records)))
    }

    fn is_finished(&self) -> bool {
        self.is_finished
    }

    fn bytes_read(&self) -> u64 {
        self.document.bytes_read.get()
    }
}
