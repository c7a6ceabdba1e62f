//! The parallel part of reading: records to typed columns, or to rejects.

use std::{borrow::Cow, sync::Arc};

use encoding_rs::{Encoding, UTF_8};

use super::{Dialect, Layout, RecordType, Records, Scanner, usual::Stretches};
use crate::{
    flow::{Emit, Error, Later, Misfit, Origin, Result, Source},
    formats::{Filling, Reader, Typing},
    model::{Value, plural, spelling::Habits},
};

pub struct Parser {
    layout: Layout,
    records: Vec<RecordType>,
    /// For each type of record, or else for the layout.
    ports: Vec<Typing>,
    source: Arc<Source>,
    encoding: Option<&'static Encoding>,
    /// Whether a row of nothing but separators is a row of NULLs.
    keeps_empty: bool,
    /// What takes the place of each NUL byte in text.
    for_nul: Option<String>,
}

/// A file whose header has been read.
pub struct Rows(pub Scanner, pub Arc<Parser>);

impl Reader for Rows {
    fn next(&mut self, count: usize) -> Result<Later> {
        let parser = self.1.clone();
        let records = self.0.records(count, &parser.layout.syntax, parser.layout.columns.len() == 1)?;
        Ok(Box::new(move || parser.parse(&records)))
    }

    fn is_finished(&self) -> bool {
        self.0.is_finished()
    }

    fn progress(&self) -> u64 {
        self.0.progress()
    }
}

pub(in crate::formats) fn misfit_bytes(encoding: Option<&'static Encoding>) -> String {
    format!(
        "these bytes are not {} text; set `encoding`, for example to \"windows-1252\"",
        encoding.unwrap_or(UTF_8).name()
    )
}

impl Parser {
    pub fn new(
        name: &str,
        layout: Layout,
        dialect: &Dialect,
        habits: &Habits,
        keeps_empty: bool,
        for_nul: Option<String>,
    ) -> Parser {
        let habits = Habits { has_commas: layout.has_commas, ..habits.clone() };
        let ports = match &dialect.records[..] {
            [] => vec![Typing::new(layout.columns.iter().map(|(_, declared)| declared), &habits)],
            types => types.iter().map(|own| Typing::new(own.columns.iter(), &habits)).collect(),
        };
        Parser {
            records: dialect.records.clone(),
            ports,
            source: Arc::new(Source::File(name.to_owned())),
            keeps_empty: keeps_empty || layout.columns.len() == 1,
            for_nul,
            encoding: dialect.encoding,
            layout,
        }
    }

    fn text<'a>(&self, records: &'a Records) -> Result<&'a str> {
        let bad = match simdutf8::compat::from_utf8(&records.bytes) {
            // A decoder puts U+FFFD where bytes do not fit.
            Ok(text) => match self.encoding.filter(|stated| *stated != UTF_8).and_then(|_| text.find('\u{fffd}')) {
                Some(at) => at,
                None => return Ok(text),
            },
            Err(error) => error.valid_up_to(),
        };
        let within = records.spans.iter().rfind(|(span, _)| span.start <= bad);
        let number =
            within.map_or(1, |(span, line)| line + self.layout.syntax.line_ends(&records.bytes[span.start..bad]));
        Err(Error::at(Origin { source: self.source.clone(), number }, misfit_bytes(self.encoding)))
    }

    pub fn parse(&self, records: &Records) -> Result<Emit> {
        let text = self.text(records)?;
        let mut filling = Filling::new(&self.source, self.ports.iter().map(|port| &port.columns), records.spans.len());
        let (mut fields, mut values, mut spans) = (Vec::new(), Vec::new(), &records.spans[..]);
        let mut usual = Stretches::new(text, &self.layout, &self.ports[0]).filter(|_| self.for_nul.is_none());
        while let [(span, line), rest @ ..] =
            &spans[usual.as_mut().map_or(0, |usual| usual.take(spans, &mut filling))..]
        {
            spans = rest;
            let record = &text[span.clone()];
            match self.row(record, &mut fields, &mut values) {
                Ok(Some(port)) => filling.row(port, *line, &values),
                Ok(None) => filling.blank(),
                Err(misfit) => filling.reject(*line, misfit, record.to_owned()),
            }
        }
        filling.finish()
    }

    /// Fills `fields` from delimited text, and says whether the record is a row at all.
    #[inline]
    fn split<'a>(&self, record: &'a str, fields: &mut Vec<Option<Cow<'a, str>>>) -> std::result::Result<bool, Misfit> {
        self.layout.syntax.split(record, fields).map_err(|field| {
            Misfit::of_row(format!(
                "field {field} goes on after its closing quote; a quote inside quotes is written twice"
            ))
        })?;
        let width = self.layout.columns.len();
        let is_blank = || {
            fields.iter().all(Option::is_none) && self.layout.syntax.null.is_empty()
                || fields.len() == 1 && record.trim().is_empty()
        };
        if !self.keeps_empty && is_blank() {
            return Ok(false);
        }
        if fields.len() < width
            || fields.len() > width + self.layout.spare
            || fields[width..].iter().flatten().any(|spare| !spare.is_empty())
        {
            let found = plural(fields.len() as u64, "field");
            return Err(Misfit::of_row(format!(
                "this row has {found}, and the file has {}",
                plural(width as u64, "column")
            )));
        }
        Ok(true)
    }

    /// Fills `values`, and gives the row's port, if the record is a row at all.
    #[inline]
    fn row<'a>(
        &self,
        record: &'a str,
        fields: &mut Vec<Option<Cow<'a, str>>>,
        values: &mut Vec<Value<'a>>,
    ) -> std::result::Result<Option<usize>, Misfit> {
        fields.clear();
        values.clear();
        let Layout { syntax, columns, .. } = &self.layout;
        let port = match &syntax.fixed {
            Some(_) if !self.keeps_empty && !syntax.is_filled(record.as_bytes()) => return Ok(None),
            Some(fixed) if self.records.is_empty() => {
                fixed.split(record, columns.iter().map(|(_, own)| own), syntax.null.text(), fields).map(|()| 0)?
            }
            Some(fixed) => {
                let port = fixed.type_of(record, &self.records);
                let port = port.ok_or_else(|| Misfit::of_row("this row has the `code` of none of the `records`"))?;
                fixed.split(record, self.records[port].columns.iter(), syntax.null.text(), fields).map(|()| port)?
            }
            None if self.split(record, fields)? => 0,
            None => return Ok(None),
        };
        let typing = &self.ports[port];
        for at in 0..typing.columns.len() {
            values.push(match &fields[columns.get(at).map_or(at, |(field, _)| *field)] {
                None => Value::Null,
                Some(text) if let Some(instead) = &self.for_nul => {
                    typing.read(at, &text.replace('\0', instead).into())?
                }
                Some(text) => typing.read(at, text)?,
            });
        }
        Ok(Some(port))
    }
}
