//! The parallel stage of reading JSON: flattens the text of one record to fields with paths.
//!
//! By default, an object is replaced by its members, and a list is one field of JSON text. A listed
//! path changes that: it can keep an object whole, or reach into a list.

use std::{collections::BTreeSet, fmt::Write};

use jiter::{Jiter, JiterError, Peek};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{compact::compact, record_error::RecordError, too_deep_message};
use crate::{
    flatten::{FieldKind, FlatRecords, PathId},
    limits::MAX_DEPTH,
};

/// The path of a record that is not an object.
const SCALAR_RECORD_PATH: &str = "value";

#[derive(Debug, Default, PartialEq, Eq)]
pub struct JsonFlattener {
    /// In lowercase.
    listed_paths: BTreeSet<String>,
}

impl JsonFlattener {
    pub fn new<'a>(listed_paths: impl Iterator<Item = &'a str>) -> JsonFlattener {
        JsonFlattener {
            listed_paths: listed_paths.map(str::to_lowercase).collect(),
        }
    }

    /// Starts on some records, which are added to `records`.
    pub(super) fn walker<'a>(&'a self, records: &'a mut FlatRecords) -> Walker<'a> {
        Walker {
            flattener: self,
            path: String::new(),
            listings: Vec::new(),
            records,
        }
    }

    /// Whether the listed paths change nothing for records that have only these fields.
    pub fn is_default_for<'p>(&self, mut field_paths: impl Iterator<Item = &'p str>) -> bool {
        let has_listed_parent = |path: &str| {
            let mut parents = path.match_indices('.').map(|(offset, _)| &path[..offset]);
            parents.any(|parent| self.is_listed(parent))
        };
        !self.listed_paths.iter().any(|path| path.contains('['))
            && !field_paths.any(has_listed_parent)
    }

    fn listing_of(&self, path: &str) -> Listing {
        Listing {
            is_listed: self.is_listed(path),
            has_listed_member: self.has_listed_path_below(path, '.'),
            has_listed_item: self.has_listed_path_below(path, '['),
        }
    }

    fn is_listed(&self, path: &str) -> bool {
        !self.listed_paths.is_empty() && self.listed_paths.contains(&path.to_lowercase())
    }

    /// Whether some listed path continues this path with `separator`, which is `.` or `[`.
    fn has_listed_path_below(&self, path: &str, separator: char) -> bool {
        let prefix = format!("{}{separator}", path.to_lowercase());
        let next_in_order = self.listed_paths.range(prefix.clone()..).next();
        next_in_order.is_some_and(|listed| listed.starts_with(&prefix))
    }
}

/// Where a value is in its record.
#[derive(Clone, Copy, Default)]
struct Nesting {
    depth: usize,
    /// Whether the value is part of another field. It is then a field itself only if it is listed.
    is_inside_field: bool,
}

/// What the listed paths say about one path.
#[derive(Clone, Copy)]
struct Listing {
    is_listed: bool,
    has_listed_member: bool,
    has_listed_item: bool,
}

type WalkResult<'j, T = ()> = Result<T, RecordError<'j>>;

/// A position in the text of a record.
struct Parser<'j> {
    /// The end of the record that `tokens` reads.
    json: &'j str,
    tokens: Jiter<'j>,
}

impl<'j> Parser<'j> {
    fn new(json: &'j str) -> Parser<'j> {
        Parser {
            json,
            tokens: Jiter::new(json.as_bytes()),
        }
    }

    /// Takes one step, and gives any error its place in the record.
    #[inline]
    fn read<'p, T>(
        &'p mut self,
        step: impl FnOnce(&'p mut Jiter<'j>) -> Result<T, JiterError>,
    ) -> WalkResult<'j, T> {
        let json = self.json;
        step(&mut self.tokens).map_err(|error| RecordError::of_token(json, &error))
    }

    fn rest(&self) -> &'j str {
        &self.json[self.tokens.current_index()..]
    }

    #[inline]
    fn read_number(&mut self, token: Peek) -> WalkResult<'j, &'j str> {
        let rest = self.rest();
        if let Ok(digits) = self.tokens.known_number_bytes(token) {
            return Ok(&rest[..digits.len()]);
        }

        // The tokenizer also refuses valid numbers of thousands of digits.
        *self = Parser::new(rest);
        self.read_whole()
    }

    /// Reads a value as its text. Its strings are not decoded, so they may have any `\u` escape.
    fn read_whole(&mut self) -> WalkResult<'j, &'j str> {
        let rest = self.rest();
        let value = <&RawValue>::deserialize(&mut serde_json::Deserializer::from_str(rest))
            .map_err(|error| RecordError::of_value(rest, &error))?;

        *self = Parser::new(&rest[value.get().len()..]);
        Ok(value.get())
    }
}

pub(super) struct Walker<'a> {
    flattener: &'a JsonFlattener,
    /// The path of the current value.
    path: String,
    /// For each path of `records`.
    listings: Vec<Listing>,
    records: &'a mut FlatRecords,
}

impl Walker<'_> {
    /// Adds one record. If `json` is invalid, the record carries the error and has its line.
    pub fn add_record(&mut self, json: &str, line: u64) {
        self.path.clear();

        match self.walk_record(&mut Parser::new(json)) {
            Ok(()) => self.records.end_record(line, Some(json), None),
            Err(error) => {
                let error_line = line + error.lines_before(json);
                self.records
                    .end_record(error_line, Some(json), Some(error.message));
            }
        }
    }

    fn walk_record<'j>(&mut self, parser: &mut Parser<'j>) -> WalkResult<'j> {
        if parser.read(Jiter::peek)? == Peek::Object {
            self.walk_members(parser, Nesting::default())?;
        } else {
            self.path.push_str(SCALAR_RECORD_PATH);
            self.walk_value(parser, Nesting::default())?;
        }
        parser.read(Jiter::finish)
    }

    #[inline]
    fn walk_value<'j>(&mut self, parser: &mut Parser<'j>, nesting: Nesting) -> WalkResult<'j> {
        if nesting.depth > MAX_DEPTH {
            return Err(too_deep_message().into());
        }
        self.records.check_field_count()?;

        let path = self.records.path_id(&self.path);
        if path == self.listings.len() {
            self.listings.push(self.flattener.listing_of(&self.path));
        }

        let token = parser.read(Jiter::peek)?;
        let (kind, value) = match token {
            Peek::Object | Peek::Array => return self.walk_container(parser, path, nesting),
            Peek::String => (FieldKind::Text, parser.read(Jiter::known_str)?),
            Peek::Null => (
                FieldKind::Null,
                parser.read(Jiter::known_null).map(|()| "")?,
            ),
            Peek::True | Peek::False => {
                let is_true = parser.read(|tokens| tokens.known_bool(token))?;
                (FieldKind::Boolean, if is_true { "true" } else { "false" })
            }
            _ => (FieldKind::Number, parser.read_number(token)?),
        };

        if !nesting.is_inside_field || self.listings[path].is_listed {
            self.records.push_field_at(path, kind, value);
        }
        Ok(())
    }

    /// Walks a list or an object.
    fn walk_container<'j>(
        &mut self,
        parser: &mut Parser<'j>,
        path: PathId,
        nesting: Nesting,
    ) -> WalkResult<'j> {
        let listing = self.listings[path];
        let has_members = parser
            .rest()
            .strip_prefix('{')
            .is_some_and(|rest| !rest.trim_start().starts_with('}'));
        let is_field = (!nesting.is_inside_field && !has_members) || listing.is_listed;
        let inner_nesting = Nesting {
            // A depth of 0 would stand for the record itself, whose members have no prefix.
            depth: nesting.depth.max(1),
            is_inside_field: nesting.is_inside_field || is_field,
        };
        if !inner_nesting.is_inside_field {
            return self.walk_members(parser, inner_nesting);
        }

        let json = parser.read_whole()?;
        let is_list = json.starts_with('[');
        if is_field && (is_list || has_members) {
            let compacted = compact(json);
            if nesting.depth + compacted.depth > MAX_DEPTH {
                return Err(too_deep_message().into());
            }
            self.records
                .push_field_at(path, FieldKind::Json, &compacted.text);
        } else if is_field {
            self.records.push_field_at(path, FieldKind::Empty, "{}");
        }

        if has_members && listing.has_listed_member {
            self.walk_members(&mut Parser::new(json), inner_nesting)?;
        } else if is_list && listing.has_listed_item {
            self.walk_items(&mut Parser::new(json), nesting.depth)?;
        }
        Ok(())
    }

    fn walk_members<'j>(&mut self, parser: &mut Parser<'j>, nesting: Nesting) -> WalkResult<'j> {
        let parent_length = self.path.len();
        let member_nesting = Nesting {
            depth: nesting.depth + 1,
            ..nesting
        };

        let mut next_key = parser.read(Jiter::next_object)?;
        while let Some(key) = next_key {
            self.path.truncate(parent_length);
            if nesting.depth > 0 {
                self.path.push('.');
            }
            self.path.push_str(key);

            self.walk_value(parser, member_nesting)?;
            next_key = parser.read(Jiter::next_key)?;
        }
        Ok(())
    }

    fn walk_items<'j>(&mut self, parser: &mut Parser<'j>, depth: usize) -> WalkResult<'j> {
        let parent_length = self.path.len();
        let item_nesting = Nesting {
            depth: depth + 1,
            is_inside_field: true,
        };

        let mut index = 0;
        let mut next_item = parser.read(Jiter::next_array)?;
        while next_item.is_some() {
            self.path.truncate(parent_length);
            _ = write!(self.path, "[{index}]");

            self.walk_value(parser, item_nesting)?;
            next_item = parser.read(Jiter::array_step)?;
            index += 1;
        }
        Ok(())
    }
}
