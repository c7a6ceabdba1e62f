//! Finding a file's separator and header: the ones under which the listed columns stand.

use std::cmp::Reverse;

use encoding_rs::Encoding;

use super::{
    RecordType, Scanner,
    fields::{Extent, Mark, Syntax},
    read::misfit_bytes,
};
use crate::{
    flow::{Error, Result},
    formats::{
        MAX_COLUMNS,
        header::{HEAD_ROWS, Heading},
    },
    model::Declared,
};

const DELIMITERS: [u8; 4] = *b",;\t|";
pub(super) const HEAD_BYTES: usize = 1 << 20;

/// What a project says about a file. What it leaves open is found in the file.
#[derive(Clone, Debug, Default)]
pub struct Dialect {
    pub delimiter: Option<Mark>,
    /// Its delimiter counts only for the rows to skip.
    pub syntax: Syntax,
    pub encoding: Option<&'static Encoding>,
    pub skip_rows: Option<usize>,
    pub footer_rows: usize,
    pub has_header: Option<bool>,
    pub listed: Vec<Declared>,
    /// In a file of fixed width, these may stand in the place of `listed`.
    pub records: Vec<RecordType>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    pub syntax: Syntax,
    pub header_line: Option<u64>,
    /// The columns in the order of output, each with the number of its field.
    pub columns: Vec<(usize, Declared)>,
    /// How many empty fields may follow, when the header has as many.
    pub spare: usize,
    /// Whether a listed column of numbers has a decimal comma in the first rows.
    pub has_commas: bool,
}

struct Row {
    start: usize,
    end: usize,
    fields: Heading,
}

impl AsRef<Heading> for Row {
    fn as_ref(&self) -> &Heading {
        &self.fields
    }
}

/// The first rows that hold anything, as one separator would part them.
fn rows(head: &[u8], mut start: usize, separator: Syntax, is_all: bool) -> Vec<Row> {
    let mut rows = Vec::new();
    while rows.len() < HEAD_ROWS && start < head.len() {
        let Extent::Whole { length, taken, .. } = separator.extent(&head[start..], is_all) else { break };
        let (text, mut fields) = (String::from_utf8_lossy(&head[start..start + length]), Vec::new());
        if separator.split(&text, &mut fields).is_err() {
            fields = vec![Some(text.clone())];
        }
        let fields =
            Heading(fields.iter().map(|field| field.as_deref().unwrap_or_default().trim().to_owned()).collect());
        rows.extend(Some(Row { start, end: start + taken, fields }).filter(|row| row.fields.filled() > 0));
        start += taken;
    }
    rows
}

/// A space is part of the separator when it follows every one that has anything after it, in the header too. Below the
/// first row of several fields, a quote may stand in its place.
fn reading(head: &[u8], start: usize, tight: Syntax, is_all: bool) -> (Syntax, Vec<Row>) {
    let (spaced, byte, quote) = (Syntax { is_spaced: true, ..tight }, tight.delimiter[0], tight.quote.unwrap_or(b'"'));
    let found = rows(head, start, spaced, is_all);
    let is_spaced = |row: &Row, may_follow: u8| {
        let outside_quotes =
            head[row.start..row.end].split(|byte| *byte == quote).step_by(2).collect::<Vec<_>>().join(&quote);
        outside_quotes
            .windows(2)
            .all(|pair| pair[0] != byte || [b' ', byte, b'\r', b'\n', may_follow].contains(&pair[1]))
    };
    let may_be = tight.delimiter.len() == 1 && byte != b' ';
    let first = found.iter().find(|row| row.fields.filled() > 1);
    match may_be && first.is_some_and(|row| is_spaced(row, b' ')) && found.iter().all(|row| is_spaced(row, quote)) {
        true => (spaced, found),
        false => (tight, rows(head, start, tight, is_all)),
    }
}

impl Dialect {
    /// Reads the top of a file, and leaves the scanner at its first row of data.
    pub fn read_layout(&self, scanner: &mut Scanner) -> Result<Layout> {
        scanner.skip_rows(self.skip_rows.unwrap_or(0), &self.syntax)?;
        let layout = match self.syntax.fixed {
            Some(fixed) => fixed.read_layout(self, scanner),
            None => self.read_delimited(scanner),
        };
        scanner.footer_rows = self.footer_rows;
        layout
    }

    fn lacks_header(&self) -> bool {
        self.has_header == Some(false)
    }

    fn read_delimited(&self, scanner: &mut Scanner) -> Result<Layout> {
        let (name, with) = (scanner.name.clone(), |delimiter| Syntax { delimiter, ..self.syntax });
        let (head, is_all) = scanner.peek(HEAD_BYTES)?;
        let (stated, start) = match head {
            [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', stated @ ..0x80, b'\r' | b'\n', ..] => {
                (Some(Mark::of(*stated)), 5)
            }
            _ => (None, 0),
        };
        let delimiters = self.delimiter.or(stated).map_or(DELIMITERS.map(Mark::of).to_vec(), |only| vec![only]);
        let readings: Vec<_> = delimiters.into_iter().map(|mark| reading(head, start, with(mark), is_all)).collect();
        let Some((separator, rows, at)) = self.header(&readings) else {
            let cause = match is_all && head.iter().all(|byte| byte.is_ascii_whitespace() || DELIMITERS.contains(byte))
            {
                true => "the file is empty: it has not even a header".into(),
                false => format!("no header ends in the first {} MiB; is a quote left open?", HEAD_BYTES >> 20),
            };
            return Err(Error::at(name, cause));
        };
        let header = &rows[at];
        let skipped = self.skip_rows.unwrap_or(0) as u64 + separator.line_ends(&head[..header.start]);
        let refuse = |cause: String| Error::at(format!("{name} line {}", skipped + 1), cause);
        let line = &head[header.start..header.end];
        if line.contains(&0) || line.starts_with(b"PK\x03\x04") {
            return Err(refuse(
                "this is not text; is it a workbook, an archive, or UTF-16 that needs `encoding`?".into(),
            ));
        } else if std::str::from_utf8(line).is_err() {
            return Err(refuse(misfit_bytes(self.encoding)));
        } else if header.fields.0.len() > MAX_COLUMNS {
            return Err(refuse(format!("a file has at most {MAX_COLUMNS} columns")));
        } else if self.listed.is_empty()
            && self.skip_rows.is_none()
            && readings.iter().any(|(_, rows)| header.fields.is_title(rows))
        {
            let mend = "list the `columns`, or set `skip_rows` to the number of lines above the header";
            return Err(refuse(format!("this looks like a title rather than a header; {mend}")));
        }
        let is_table = |rows: &[Row]| {
            rows.len() > 1
                && rows.iter().all(|row| row.fields.0.len() > 1 && row.fields.0.len() == rows[0].fields.0.len())
        };
        let rival = readings.iter().find(|(other, rows)| {
            *other != separator && is_table(rows) && (self.listed.is_empty() || self.lacks_header())
        });
        if let Some((other, _)) = rival {
            let [a, b] = [separator, *other].map(|syntax| syntax.delimiter);
            return Err(refuse(format!("both {a} and {b} could part these fields; set `delimiter`")));
        }
        let is_unused =
            |field: &usize| rows[at..].iter().all(|row| row.fields.0.get(*field).is_none_or(String::is_empty));
        let spare =
            if self.lacks_header() { 0 } else { (0..header.fields.0.len()).rev().take_while(is_unused).count() };
        let columns =
            header.fields.columns(&self.listed, !self.lacks_header(), header.fields.0.len() - spare).map_err(refuse)?;
        let has_comma =
            |text: &String| text.rsplit_once(',').is_some_and(|(_, rest)| rest.len() != 3 && !rest.contains('.'));
        let mut numbers = columns.iter().filter(|(_, declared)| declared.column.ty.is_number());
        let has_commas =
            numbers.any(|(field, _)| rows[at + 1..].iter().any(|row| row.fields.0.get(*field).is_some_and(has_comma)));
        scanner.skip(if self.lacks_header() { header.start } else { header.end }, &separator);
        let header_line = (!self.lacks_header()).then_some(skipped + 1);
        Ok(Layout { syntax: separator, header_line, columns, spare, has_commas })
    }

    /// The reading that finds most listed columns; then the earliest; then the one whose rows are most alike in length.
    fn header<'a>(&self, readings: &'a [(Syntax, Vec<Row>)]) -> Option<(Syntax, &'a [Row], usize)> {
        let is_sought = !self.listed.is_empty() && !self.lacks_header() && self.skip_rows.is_none();
        let places = readings.iter().flat_map(|(separator, rows)| {
            (0..rows.len()).take(if is_sought { HEAD_ROWS } else { 1 }).map(|at| (*separator, &rows[..], at))
        });
        places.min_by_key(|(_, rows, at)| {
            let header = &rows[*at];
            let width = header.fields.0.len();
            let alike = rows[*at..].iter().filter(|row| width > 1 && row.fields.0.len() == width).count();
            (Reverse(header.fields.merit(&self.listed, &rows[..*at])), header.start, Reverse((alike, width)))
        })
    }
}
