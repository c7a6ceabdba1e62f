//! The parallel part of reading: records to typed columns, or to rejects.

use std::{borrow::Cow, sync::Arc};

use encoding_rs::{Encoding, UTF_8};

use super::{Layout, Records};
use crate::{
    flow::{Block, Emit, Error, Misfit, Origin, Origins, Output, Parents, Reject, Result, Source},
    model::{
        Columns, Value, plural,
        spelling::{self, Habits},
    },
};

pub struct Parser {
    pub layout: Layout,
    pub columns: Columns,
    source: Arc<Source>,
    habits: Vec<Habits>,
    encoding: Option<&'static Encoding>,
    /// Whether a row of nothing but separators is a row of NULLs.
    keeps_empty: bool,
}

pub(super) fn misfit_bytes(encoding: Option<&'static Encoding>) -> String {
    format!(
        "these bytes are not {} text; set `encoding`, for example to \"windows-1252\"",
        encoding.unwrap_or(UTF_8).name()
    )
}

impl Parser {
    pub fn new(
        name: &str,
        layout: Layout,
        habits: &Habits,
        encoding: Option<&'static Encoding>,
        keeps_empty: bool,
    ) -> Parser {
        let declared = || layout.columns.iter().map(|(_, declared)| declared);
        Parser {
            columns: declared().map(|declared| declared.column.clone()).collect(),
            habits: declared()
                .map(|declared| Habits {
                    format: declared.format.clone(),
                    has_commas: layout.has_commas,
                    decimal_mark: declared
                        .slot
                        .filter(|slot| slot.is_implied)
                        .map_or(habits.decimal_mark, |_| Some('.')),
                    ..habits.clone()
                })
                .collect(),
            source: Arc::new(Source::File(name.to_owned())),
            keeps_empty: keeps_empty || layout.columns.len() == 1,
            encoding,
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
        let mut emit = Emit { made: records.spans.len() as u64, ..Emit::default() };
        let mut builders = Block::builders(&self.columns, records.spans.len());
        let mut lines = Vec::with_capacity(records.spans.len());
        let (mut fields, mut values) = (Vec::new(), Vec::new());
        for (span, line) in &records.spans {
            let record = &text[span.clone()];
            match self.row(record, &mut fields, &mut values) {
                Ok(true) => {
                    builders.iter_mut().zip(&values).for_each(|(builder, value)| builder.push(value));
                    lines.push(*line);
                }
                Ok(false) => emit.filtered += 1,
                Err(misfit) => {
                    let origin = Origin { source: self.source.clone(), number: *line };
                    emit.rejects.push(Reject { parent: None, origin, misfit, record: record.to_owned() });
                }
            }
        }
        let origins = Origins { source: self.source.clone(), numbers: lines.into() };
        let block = Block::build(self.columns.clone(), builders, origins)?;
        emit.outputs.push((0, Output { block, parents: Parents::Unknown }));
        Ok(emit)
    }

    /// Fills `fields` from delimited text, and says whether the record is a row at all.
    #[inline]
    fn split<'a>(&self, record: &'a str, fields: &mut Vec<Option<Cow<'a, str>>>) -> std::result::Result<bool, Misfit> {
        self.layout.syntax.split(record, fields).map_err(|field| {
            Misfit::of_row(format!(
                "field {field} goes on after its closing quote; a quote inside quotes is written twice"
            ))
        })?;
        let width = self.columns.len();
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

    /// Fills `values`, and says whether the record is a row at all.
    #[inline]
    fn row<'a>(
        &self,
        record: &'a str,
        fields: &mut Vec<Option<Cow<'a, str>>>,
        values: &mut Vec<Value<'a>>,
    ) -> std::result::Result<bool, Misfit> {
        fields.clear();
        values.clear();
        let is_row = match &self.layout.syntax.fixed {
            Some(_) if !self.keeps_empty && !self.layout.syntax.is_filled(record.as_bytes()) => false,
            Some(fixed) => fixed.split(record, &self.layout, fields).map(|()| true)?,
            None => self.split(record, fields)?,
        };
        if !is_row {
            return Ok(false);
        }
        for ((field, declared), habits) in self.layout.columns.iter().zip(&self.habits) {
            let column = &declared.column;
            let misfit = |text: &str, reason| Misfit::of_cell(&column.name, &Value::text(text), reason);
            values.push(match &fields[*field] {
                None => Value::Null,
                Some(Cow::Borrowed(text)) => {
                    spelling::typed(text, column.ty, habits).map_err(|reason| misfit(text, reason))?
                }
                Some(text) => {
                    spelling::typed(text, column.ty, habits).map_err(|reason| misfit(text, reason))?.into_owned()
                }
            });
        }
        Ok(true)
    }
}
