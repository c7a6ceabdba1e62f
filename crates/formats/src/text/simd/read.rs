//! Parses runs of regular records, one column at a time.
//!
//! Each batch of records is first split into fields. Then a tight loop for each column parses that
//! column's field in every row, without looking at the column's type again.

use std::{borrow::Cow, ops::Range};

use rowstep_core::{ColumnBuilder, ColumnParser, ColumnType, Value, calendar};

use super::{bits::window, digits, fields::find_delimiters};
use crate::{
    block_builder::BlockBuilder,
    text::{TextLayout, scan::RecordSpan},
};

/// Few enough rows that their bytes stay in the L1 cache while each column is parsed.
const MAX_BATCH_ROWS: usize = 256;

pub struct FastParser<'a> {
    text: &'a str,
    delimiter: u8,
    layout: &'a TextLayout,
    parser: &'a ColumnParser,
    /// For each column of `parser`, the index of its field.
    field_indexes: &'a [usize],
    /// For each row of the batch, the offset just before each field, and then the end of the last
    /// field. The offset before the very first byte wraps around.
    boundaries: Vec<u32>,
    /// For each row of the batch, whether one of its fields has a doubled quote.
    has_doubled_quotes: Vec<bool>,
    /// How many rows to try next. It shrinks after an irregular row, so that little work is wasted.
    batch_rows: usize,
}

impl<'a> FastParser<'a> {
    /// Returns `None` if the text is not standard CSV, or is too long for 32-bit offsets.
    pub fn new(
        text: &'a str,
        layout: &'a TextLayout,
        parser: &'a ColumnParser,
        field_indexes: &'a [usize],
    ) -> Option<FastParser<'a>> {
        if text.len() > u32::MAX as usize {
            return None;
        }

        Some(FastParser {
            text,
            delimiter: layout.syntax.standard_delimiter()?,
            layout,
            parser,
            field_indexes,
            boundaries: Vec::new(),
            has_doubled_quotes: Vec::new(),
            batch_rows: MAX_BATCH_ROWS,
        })
    }

    /// Adds records to `builder` until one is irregular or has an invalid value. Returns how many
    /// it has added.
    pub(in crate::text) fn parse_prefix(
        &mut self,
        spans: &[RecordSpan],
        builder: &mut BlockBuilder,
    ) -> usize {
        let mut total = 0;

        while total < spans.len() {
            let batch = &spans[total..spans.len().min(total + self.batch_rows)];
            self.boundaries.clear();
            self.has_doubled_quotes.clear();

            let regular = batch
                .iter()
                .take_while(|span| self.split_record(&span.range))
                .count();
            let lines = batch[..regular].iter().map(|span| span.line);
            let added = builder.push_columns(lines, |index, rows, column| {
                self.fill_column(index, rows, column)
            });

            total += added;
            self.batch_rows = (2 * added).clamp(1, MAX_BATCH_ROWS);
            if added < batch.len() {
                break;
            }
        }
        total
    }

    /// Appends the record's boundaries, and returns whether the record is regular: it has a field
    /// for each column, and is not blank.
    #[inline(always)]
    fn split_record(&mut self, record: &Range<usize>) -> bool {
        let width = self.layout.field_indexes.len();
        let first = self.boundaries.len();

        self.boundaries.push((record.start as u32).wrapping_sub(1));
        let bytes = self.text.as_bytes();
        let Some(has_doubled_quote) =
            find_delimiters(bytes, record.clone(), self.delimiter, &mut self.boundaries)
        else {
            return false;
        };
        self.boundaries.push(record.end as u32);
        self.has_doubled_quotes.push(has_doubled_quote);

        // With too few fields this wraps around, and is then too large.
        let extra_fields = (self.boundaries.len() - first).wrapping_sub(width + 1);
        let is_regular = extra_fields <= self.layout.trailing_empty_fields
            // The extra fields are empty.
            && self.boundaries[first + width] as usize + extra_fields == record.end
            // The record is longer than its delimiters.
            && record.len() >= width + extra_fields;

        self.boundaries.truncate(first + width + 1);
        is_regular
    }

    /// Adds the column's values of the first `rows` rows, and returns how many were valid.
    fn fill_column(&self, index: usize, rows: usize, column: &mut ColumnBuilder) -> usize {
        let bytes = self.text.as_bytes();
        let options = self.parser.options(index);

        match column.ty() {
            ColumnType::Text => self.fill_texts(index, rows, column),
            ColumnType::Integer => {
                self.fill_numbers(index, rows, column, |field| parse_integer(bytes, field))
            }
            ColumnType::Decimal {
                precision,
                scale: scale @ 1..=16,
            } if options.uses_decimal_point() => {
                let decimal = DecimalParser::new(precision, scale);
                self.fill_numbers(index, rows, column, |field| decimal.parse(bytes, field))
            }
            ColumnType::Date if options.format.is_none() => {
                self.fill_numbers(index, rows, column, |field| parse_date(bytes, field))
            }
            _ => self.fill_numbers(index, rows, column, |_| None),
        }
    }

    /// The range of the column's field in each of the first `rows` rows.
    #[inline(always)]
    fn fields(&self, index: usize, rows: usize) -> impl Iterator<Item = Range<usize>> {
        let field = self.field_indexes[index];
        let width = self.layout.field_indexes.len();

        self.boundaries
            .chunks_exact(width + 1)
            .take(rows)
            .map(move |row| row[field].wrapping_add(1) as usize..row[field + 1] as usize)
    }

    #[inline(never)]
    fn fill_texts(&self, index: usize, rows: usize, column: &mut ColumnBuilder) -> usize {
        for (row, range) in self.fields(index, rows).enumerate() {
            let field = &self.text[range];

            if field.is_empty() {
                column.push(&Value::Null);
            } else if !field.starts_with('"') {
                column.push(&Value::text(field));
            } else if !self.push_general(index, field, self.has_doubled_quotes[row], column) {
                return row;
            }
        }
        rows
    }

    /// `parse_plain` parses a field in its most common form to the integer that the column stores.
    /// Any other field goes to the general parser.
    #[inline(never)]
    fn fill_numbers(
        &self,
        index: usize,
        rows: usize,
        column: &mut ColumnBuilder,
        parse_plain: impl Fn(Range<usize>) -> Option<i64>,
    ) -> usize {
        // Plain values are collected here, and added to the column together.
        let mut pending = [0; MAX_BATCH_ROWS];
        let mut pending_count = 0;

        for (row, range) in self.fields(index, rows).enumerate() {
            let is_empty = range.is_empty();
            if !is_empty && let Some(number) = parse_plain(range.clone()) {
                pending[pending_count] = number;
                pending_count += 1;
                continue;
            }

            column.extend_i64(&pending[..pending_count]);
            pending_count = 0;

            if is_empty {
                column.push(&Value::Null);
                continue;
            }
            let field = &self.text[range];
            if !self.push_general(index, field, self.has_doubled_quotes[row], column) {
                return row;
            }
        }

        column.extend_i64(&pending[..pending_count]);
        rows
    }

    /// Adds a field that may be quoted or in any form, and returns whether it was valid.
    #[inline(never)]
    fn push_general(
        &self,
        index: usize,
        field: &str,
        may_have_doubled_quote: bool,
        column: &mut ColumnBuilder,
    ) -> bool {
        let text = match field
            .strip_prefix('"')
            .and_then(|rest| rest.strip_suffix('"'))
        {
            Some(inner) if may_have_doubled_quote => self.layout.syntax.unescape(inner, true),
            Some(inner) => Cow::Borrowed(inner),
            None => Cow::Borrowed(field),
        };

        let Ok(value) = self.parser.parse(index, &Cow::Borrowed(&text)) else {
            return false;
        };
        column.push(&value);
        true
    }
}

/// Returns 1 or -1, and the offset of the first digit.
///
/// Returns `None` for a leading zero, because the options decide whether `007` is a number.
#[inline(always)]
fn parse_sign(bytes: &[u8], start: usize) -> Option<(i64, usize)> {
    match window(bytes, start) {
        [b'0', b'0'..=b'9', _] | [b'-', b'0', b'0'..=b'9'] => None,
        [b'-', ..] => Some((-1, start + 1)),
        _ => Some((1, start)),
    }
}

#[inline(always)]
fn parse_integer(bytes: &[u8], field: Range<usize>) -> Option<i64> {
    let (sign, start) = parse_sign(bytes, field.start)?;
    Some(sign * digits::parse(bytes, start, field.end)? as i64)
}

/// Parses `YYYY-MM-DD` to days since 1970.
#[inline(always)]
fn parse_date(bytes: &[u8], field: Range<usize>) -> Option<i64> {
    let [y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1] = *bytes[field].as_array()? else {
        return None;
    };

    let word = u64::from_le_bytes([y0, y1, y2, y3, m0, m1, d0, d1]);
    let yyyymmdd = digits::parse_word(word, 8)? as u32;
    let days = calendar::from_ymd(
        (yyyymmdd / 10_000) as i32,
        yyyymmdd / 100 % 100,
        yyyymmdd % 100,
    )?;
    Some(days.into())
}

/// Parses decimals that are written with exactly the places of their type.
struct DecimalParser {
    scale: usize,
    /// 10 to the power of the scale.
    units_per_one: u64,
    /// The first number of units that does not fit the type, or that has more than 18 digits.
    units_limit: u64,
}

impl DecimalParser {
    fn new(precision: u8, scale: u8) -> DecimalParser {
        DecimalParser {
            scale: scale.into(),
            units_per_one: 10u64.pow(scale.into()),
            units_limit: 10u64.pow(precision.min(18).into()),
        }
    }

    /// Returns the number in units of its last place.
    #[inline(always)]
    fn parse(&self, bytes: &[u8], field: Range<usize>) -> Option<i64> {
        let (sign, start) = parse_sign(bytes, field.start)?;
        let point = field.end.checked_sub(self.scale + 1)?;
        if point <= start || bytes[point] != b'.' {
            return None;
        }

        let integer_units = digits::parse(bytes, start, point)?.checked_mul(self.units_per_one)?;
        if integer_units >= self.units_limit {
            return None;
        }

        let fraction_units = digits::parse(bytes, point + 1, field.end)?;
        Some(sign * (integer_units + fraction_units) as i64)
    }
}
