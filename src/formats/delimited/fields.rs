//! Where a record ends, and where its fields do. A quote counts only at the start of a field.

use std::borrow::Cow;

use memchr::{memchr, memchr2_iter, memchr3};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Separator {
    pub byte: u8,
    /// Whether a space after it belongs to it, as in a file typed `a, b, c`.
    pub is_spaced: bool,
}

impl Separator {
    pub fn tight(byte: u8) -> Separator {
        Separator { byte, is_spaced: false }
    }

    #[inline]
    fn ends(self, bytes: &[u8]) -> bool {
        bytes.ends_with(&[self.byte]) || self.is_spaced && bytes.ends_with(&[self.byte, b' '])
    }
}

pub enum Extent {
    Whole {
        /// Without and with the line end.
        length: usize,
        taken: usize,
        lines: u64,
    },
    /// The bytes ran out first.
    Partial { in_quotes: bool },
}

/// Measures the record that `bytes` start with. `is_all` says that no more bytes follow.
#[inline]
pub fn extent(bytes: &[u8], separator: Separator, is_all: bool) -> Extent {
    let (mut at, mut lines) = (0, 1);
    while let Some(found) = memchr3(b'"', b'\n', b'\r', &bytes[at..]).map(|found| at + found) {
        match (bytes[found], bytes.get(found + 1)) {
            (b'"', _) if found == 0 || separator.ends(&bytes[..found]) => {
                let Some(length) = quoted_length(&bytes[found..]) else { return Extent::Partial { in_quotes: true } };
                at = found + length;
                lines += line_ends(&bytes[found..at]);
            }
            (b'"', _) => at = found + 1,
            (b'\r', None) if !is_all => return Extent::Partial { in_quotes: false },
            (b'\r', Some(b'\n')) => return Extent::Whole { length: found, taken: found + 2, lines },
            _ => return Extent::Whole { length: found, taken: found + 1, lines },
        }
    }
    match is_all {
        true => Extent::Whole { length: bytes.len(), taken: bytes.len(), lines },
        false => Extent::Partial { in_quotes: false },
    }
}

pub fn line_ends(bytes: &[u8]) -> u64 {
    memchr2_iter(b'\n', b'\r', bytes).filter(|at| !bytes[*at..].starts_with(b"\r\n")).count() as u64
}

/// The length of the quoted part that `bytes` start with, both quotes included.
#[inline]
fn quoted_length(bytes: &[u8]) -> Option<usize> {
    let mut at = 1;
    loop {
        at += memchr(b'"', &bytes[at..])? + 1;
        if bytes.get(at) != Some(&b'"') {
            return Some(at);
        }
        at += 1;
    }
}

/// Appends a record's fields, with nothing for NULL. Fails with the number of a field that goes on after its quotes.
#[inline]
pub fn split<'a>(
    mut record: &'a str,
    separator: Separator,
    fields: &mut Vec<Option<Cow<'a, str>>>,
) -> Result<(), usize> {
    loop {
        let bytes = record.as_bytes();
        let quoted = if bytes.first() == Some(&b'"') { quoted_length(bytes).ok_or(fields.len() + 1)? } else { 0 };
        let end = bytes[quoted..].iter().position(|byte| *byte == separator.byte).map_or(bytes.len(), |at| quoted + at);
        fields.push(match quoted {
            0 => (end > 0).then(|| record[..end].into()),
            _ if !bytes[quoted..end].trim_ascii().is_empty() => return Err(fields.len() + 1),
            _ => Some(match &record[1..quoted - 1] {
                inner if inner.contains('"') => inner.replace("\"\"", "\"").into(),
                inner => inner.into(),
            }),
        });
        match record.get(end + 1..) {
            Some(rest) if separator.is_spaced => record = rest.strip_prefix(' ').unwrap_or(rest),
            Some(rest) => record = rest,
            None => return Ok(()),
        }
    }
}
