//! A batch of records, each flattened to a list of paths and values.

use std::ops::Range;

use hashbrown::HashMap;

use super::too_many_fields_message;
use crate::limits::MAX_COLUMNS;

/// A record may have more fields than columns, because an XML element that only has children is a
/// field too.
const MAX_FIELDS_PER_RECORD: usize = 2 * MAX_COLUMNS;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FieldKind {
    /// A field that has no value of its own, and only contains other fields.
    Absent,
    Null,
    /// An empty element or object. In other records, the same path may contain fields.
    Empty,
    Text,
    Number,
    Boolean,
    /// A list or an object, as JSON text.
    Json,
}

/// An index into the paths of a [`FlatRecords`].
pub(crate) type PathId = usize;

/// Records of one file. All values share one string, and each path is stored once, so that a field
/// needs no allocation.
///
/// A reader adds the fields of a record, and then ends the record.
#[derive(Default)]
pub struct FlatRecords {
    text: String,
    paths: Vec<StoredPath>,
    path_ids: HashMap<String, PathId>,
    latest_path: PathId,
    /// The total length of the paths that have been asked for.
    path_bytes: usize,
    fields: Vec<StoredField>,
    records: Vec<StoredRecord>,
}

struct StoredPath {
    text: String,
    /// The path that came after this one last time. Records mostly have their fields in one order,
    /// so a comparison with that path saves a search.
    successor: PathId,
}

struct StoredField {
    path: PathId,
    kind: FieldKind,
    value: Range<usize>,
}

struct StoredRecord {
    line: u64,
    /// Indexes into [`FlatRecords::fields`].
    fields: Range<usize>,
    raw: Option<Range<usize>>,
    error: Option<String>,
}

pub(super) struct Record<'a> {
    pub line: u64,
    /// The record as the file has it, if the reader has kept that.
    pub raw: Option<&'a str>,
    /// Why the record could not be read completely.
    pub error: Option<&'a str>,
    text: &'a str,
    paths: &'a [StoredPath],
    fields: &'a [StoredField],
}

#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    pub path_id: PathId,
    pub path: &'a str,
    pub kind: FieldKind,
    pub value: &'a str,
}

impl<'a> Record<'a> {
    /// Leaves out absent fields.
    pub fn fields(&self) -> impl Iterator<Item = Field<'a>> + use<'a> {
        let Record { text, paths, .. } = *self;
        self.fields
            .iter()
            .filter(|field| field.kind != FieldKind::Absent)
            .map(move |field| Field {
                path_id: field.path,
                path: &paths[field.path].text,
                kind: field.kind,
                value: &text[field.value.clone()],
            })
    }
}

impl FlatRecords {
    /// With room for some records that have this many bytes in all.
    pub(crate) fn with_capacity(records: usize, bytes: usize) -> FlatRecords {
        const USUAL_FIELD_BYTES: usize = 12;

        FlatRecords {
            text: String::with_capacity(2 * bytes),
            fields: Vec::with_capacity(bytes / USUAL_FIELD_BYTES),
            records: Vec::with_capacity(records),
            ..FlatRecords::default()
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.records.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    pub(crate) fn byte_len(&self) -> usize {
        self.text.len() + self.path_bytes
    }

    #[inline]
    fn store(&mut self, text: &str) -> Range<usize> {
        let start = self.text.len();
        self.text.push_str(text);
        start..self.text.len()
    }

    fn current_record_start(&self) -> usize {
        self.records.last().map_or(0, |record| record.fields.end)
    }

    /// The number of a path. Paths are numbered from 0, in the order in which they are first seen.
    #[inline]
    pub(crate) fn path_id(&mut self, path: &str) -> PathId {
        self.path_bytes += path.len();
        let expected = self
            .paths
            .get(self.latest_path)
            .map(|latest| latest.successor);

        self.latest_path = match expected {
            Some(id) if self.paths[id].text == path => id,
            _ => self.search_path(path),
        };
        self.latest_path
    }

    fn search_path(&mut self, path: &str) -> PathId {
        let id = *self.path_ids.entry_ref(path).or_insert(self.paths.len());
        if id == self.paths.len() {
            self.paths.push(StoredPath {
                text: path.to_owned(),
                successor: 0,
            });
        }
        self.paths[self.latest_path].successor = id;
        id
    }

    /// In the order of their numbers. Some may belong to no field.
    pub(super) fn paths(&self) -> impl ExactSizeIterator<Item = &str> {
        self.paths.iter().map(|path| path.text.as_str())
    }

    /// Adds a field to the current record, and returns an index for [`FlatRecords::set_value`].
    pub(crate) fn push_field(&mut self, path: &str, kind: FieldKind, value: &str) -> usize {
        let path = self.path_id(path);
        self.push_field_at(path, kind, value)
    }

    #[inline]
    pub(crate) fn push_field_at(&mut self, path: PathId, kind: FieldKind, value: &str) -> usize {
        let value = self.store(value);
        self.fields.push(StoredField { path, kind, value });
        self.fields.len() - 1
    }

    pub(crate) fn set_value(&mut self, field_index: usize, kind: FieldKind, value: &str) {
        self.fields[field_index].value = self.store(value);
        self.fields[field_index].kind = kind;
    }

    /// Fails if the current record has too many fields.
    #[inline]
    pub(crate) fn check_field_count(&self) -> Result<(), String> {
        if self.fields.len() - self.current_record_start() > MAX_FIELDS_PER_RECORD {
            return Err(too_many_fields_message());
        }
        Ok(())
    }

    /// A record with an `error` will be rejected. `raw` is the text to keep in a reject.
    pub(crate) fn end_record(&mut self, line: u64, raw: Option<&str>, error: Option<String>) {
        let record = StoredRecord {
            line,
            fields: self.current_record_start()..self.fields.len(),
            raw: raw.map(|raw| self.store(raw)),
            error,
        };
        self.records.push(record);
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Record<'_>> {
        self.records.iter().map(|record| Record {
            line: record.line,
            raw: record.raw.clone().map(|range| &self.text[range]),
            error: record.error.as_deref(),
            text: &self.text,
            paths: &self.paths,
            fields: &self.fields[record.fields.clone()],
        })
    }
}
