//! Says why a record cannot be read, and in which line of the file.

use jiter::{JiterError, JiterErrorType};

/// How many characters from the place of a syntax error are quoted.
const EXCERPT_CHARACTERS: usize = 20;

/// What Python and JavaScript write for the floats that JSON lacks.
const NON_FINITE_WORDS: [&str; 5] = ["NaN", "nan", "Infinity", "inf", "Inf"];

pub(super) struct RecordError<'a> {
    pub message: String,
    /// The part of the record that starts where the error is.
    place: Option<&'a str>,
}

impl From<String> for RecordError<'_> {
    fn from(message: String) -> Self {
        RecordError {
            message,
            place: None,
        }
    }
}

impl<'a> RecordError<'a> {
    /// `json` is the part of a record in which the tokenizer has found `error`.
    #[cold]
    pub fn of_token(json: &'a str, error: &JiterError) -> RecordError<'a> {
        let reason = match &error.error_type {
            JiterErrorType::JsonError(reason) => reason.to_string(),
            JiterErrorType::WrongType { .. } => "expected value".to_owned(),
        };
        RecordError::syntax(json, &reason, json.floor_char_boundary(error.index))
    }

    /// `json` starts with the value that has the `error`.
    pub fn of_value(json: &'a str, error: &serde_json::Error) -> RecordError<'a> {
        // The library's own position is within `json`, and would be taken for one in the file.
        let full_message = error.to_string();
        let reason = full_message.split(" at line ").next().unwrap_or_default();

        let offset = if error.is_eof() {
            json.len()
        } else {
            error_offset(json, error)
        };
        RecordError::syntax(json, reason, offset)
    }

    fn syntax(json: &'a str, reason: &str, offset: usize) -> RecordError<'a> {
        if offset == json.len() {
            return format!("this is not JSON: {reason}").into();
        }

        let place = &json[start_of_word(json, offset)..];
        let word = place
            .split(|c| !is_word_character(c))
            .next()
            .unwrap_or_default();

        let message = if NON_FINITE_WORDS.contains(&word.trim_start_matches(['-', '+'])) {
            format!("this is not JSON, which has no `{word}`; write null, or put it in quotes")
        } else {
            let rest_of_line = place.lines().next().unwrap_or_default();
            let excerpt: String = rest_of_line.chars().take(EXCERPT_CHARACTERS).collect();
            format!("this is not JSON: {reason} at `{}`", excerpt.trim_end())
        };
        RecordError {
            message,
            place: Some(place),
        }
    }

    /// How many lines of `record` come before the error.
    pub fn lines_before(&self, record: &str) -> u64 {
        let offset = match self.place {
            Some(place) => place.as_ptr().addr() - record.as_ptr().addr(),
            None => 0,
        };
        record[..offset].matches('\n').count() as u64
    }
}

/// The library counts lines, and bytes within a line, from 1.
fn error_offset(json: &str, error: &serde_json::Error) -> usize {
    let lines_before = json
        .split_inclusive('\n')
        .take(error.line().saturating_sub(1));
    let line_start: usize = lines_before.map(str::len).sum();
    json.floor_char_boundary(line_start + error.column().saturating_sub(1))
}

fn start_of_word(json: &str, offset: usize) -> usize {
    json[..offset].trim_end_matches(is_word_character).len()
}

fn is_word_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '-' | '+' | '.')
}
