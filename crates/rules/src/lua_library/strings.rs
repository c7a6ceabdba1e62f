//! The `string` and `utf8` libraries on the fast path. As in Lua, positions count bytes from 1.

use std::{borrow::Cow, cell::Cell, mem::take, ops::Range};

use rowstep_core::Value;

use super::{
    LibraryFunction, format, function,
    patterns::{self, Captured, Match},
    whole_number,
};
use crate::{error::check_text_length, eval::operators::is_truthy};

/// A search that takes more steps is left to the VM, which has the limits for a row.
const MAX_PATTERN_STEPS: u64 = 100_000;

pub(super) const STRING_FUNCTIONS: &[LibraryFunction] = &[
    function("byte", byte),
    function("find", find),
    function("format", |args, results| {
        results.push(format::format(args)?);
        Some(())
    }),
    function("gsub", gsub),
    function("len", |args, results| {
        results.push(Value::Integer(take_text(args, 0)?.len() as i64));
        Some(())
    }),
    function("lower", |args, results| {
        change_case(args, results, str::to_lowercase)
    }),
    function("match", first_match),
    function("rep", repeat),
    function("reverse", |args, results| {
        let text = take_text(args, 0).filter(|text| text.is_ascii())?;
        results.push(Value::text(text.chars().rev().collect::<String>()));
        Some(())
    }),
    function("sub", sub),
    function("upper", |args, results| {
        change_case(args, results, str::to_uppercase)
    }),
];

pub(super) const UTF8_FUNCTIONS: &[LibraryFunction] = &[function("len", |args, results| {
    let text = take_text(args, 0).filter(|_| args.len() == 1)?;
    results.push(Value::Integer(text.chars().count() as i64));
    Some(())
})];

fn take_text<'a>(args: &mut [Value<'a>], index: usize) -> Option<Cow<'a, str>> {
    match take(args.get_mut(index)?) {
        Value::Null | Value::Binary(_) => None,
        value => Some(value.into_text()),
    }
}

fn integer_or(args: &[Value], index: usize, default: i64) -> Option<i64> {
    match args.get(index) {
        None | Some(Value::Null) => Some(default),
        Some(value) => whole_number(value),
    }
}

/// The offset of the byte at a position. A negative position counts from the end.
fn start_offset(position: i64, length: usize) -> usize {
    if position < 0 {
        length.saturating_sub(position.unsigned_abs() as usize)
    } else {
        (position as usize).saturating_sub(1)
    }
}

/// The offsets of the bytes from the position `first` to the position `last`.
fn byte_range(first: i64, last: i64, length: usize) -> Range<usize> {
    let end = if last < 0 {
        (length + 1).saturating_sub(last.unsigned_abs() as usize)
    } else {
        length.min(last as usize)
    };

    let start = start_offset(first, length);
    if start < end { start..end } else { 0..0 }
}

/// `None` if the part would cut a character in two. A part of borrowed text is not copied.
fn part_of<'a>(text: &Cow<'a, str>, range: Range<usize>) -> Option<Value<'a>> {
    Some(match text {
        Cow::Borrowed(text) => Value::text(text.get(range)?),
        Cow::Owned(text) => Value::text(text.get(range)?.to_owned()),
    })
}

fn sub<'a>(args: &mut [Value<'a>], results: &mut Vec<Value<'a>>) -> Option<()> {
    let text = take_text(args, 0)?;
    let first = whole_number(args.get(1)?)?;
    let last = integer_or(args, 2, -1)?;

    results.push(part_of(&text, byte_range(first, last, text.len()))?);
    Some(())
}

fn byte(args: &mut [Value], results: &mut Vec<Value>) -> Option<()> {
    let text = take_text(args, 0)?;
    let first = integer_or(args, 1, 1)?;
    let last = integer_or(args, 2, first)?;

    // Lua refuses to return very many values.
    let bytes = &text.as_bytes()[byte_range(first, last, text.len())];
    if bytes.len() > usize::from(u8::MAX) {
        return None;
    }
    results.extend(bytes.iter().map(|&byte| Value::Integer(byte.into())));
    Some(())
}

fn change_case(
    args: &mut [Value],
    results: &mut Vec<Value>,
    change: fn(&str) -> String,
) -> Option<()> {
    if args.first().is_none_or(Value::is_null) {
        results.push(Value::Null);
        return Some(());
    }

    let changed = change(&take_text(args, 0)?);
    check_text_length(changed.len()).ok()?;
    results.push(Value::text(changed));
    Some(())
}

fn repeat(args: &mut [Value], results: &mut Vec<Value>) -> Option<()> {
    let text = take_text(args, 0).filter(|_| args.len() == 2)?;
    let count = usize::try_from(whole_number(&args[1])?).unwrap_or(0);

    check_text_length(text.len().checked_mul(count)?).ok()?;
    results.push(Value::text(text.repeat(count)));
    Some(())
}

/// A meter for the searches of one call.
fn step_meter() -> impl Fn(u64) -> bool {
    let total = Cell::new(0);
    move |steps| {
        total.set(total.get() + steps);
        total.get() <= MAX_PATTERN_STEPS
    }
}

#[expect(
    clippy::ptr_arg,
    reason = "the variant decides whether the part can be borrowed"
)]
fn push_captures<'a>(
    text: &Cow<'a, str>,
    found: Match,
    results: &mut Vec<Value<'a>>,
) -> Option<()> {
    for capture in found.captures {
        results.push(match capture {
            Captured::Text(range) => part_of(text, range)?,
            Captured::Position(position) => Value::Integer(position as i64),
        });
    }
    Some(())
}

fn find<'a>(args: &mut [Value<'a>], results: &mut Vec<Value<'a>>) -> Option<()> {
    let text = take_text(args, 0)?;
    let pattern = take_text(args, 1)?;
    let start = start_offset(integer_or(args, 2, 1)?, text.len());
    let is_plain = args.get(3).is_some_and(is_truthy);

    let meter = step_meter();
    let found =
        patterns::find_like_lua(text.as_bytes(), pattern.as_bytes(), start, is_plain, &meter);
    let Some(found) = found.ok()? else {
        results.push(Value::Null);
        return Some(());
    };

    results.push(Value::Integer(found.range.start as i64 + 1));
    results.push(Value::Integer(found.range.end as i64));
    push_captures(&text, found, results)
}

fn first_match<'a>(args: &mut [Value<'a>], results: &mut Vec<Value<'a>>) -> Option<()> {
    let text = take_text(args, 0)?;
    let pattern = take_text(args, 1)?;
    let start = start_offset(integer_or(args, 2, 1)?, text.len());

    match patterns::find(text.as_bytes(), pattern.as_bytes(), start, &step_meter()).ok()? {
        None => results.push(Value::Null),
        Some(found) if found.captures.is_empty() => results.push(part_of(&text, found.range)?),
        Some(found) => push_captures(&text, found, results)?,
    }
    Some(())
}

fn gsub(args: &mut [Value], results: &mut Vec<Value>) -> Option<()> {
    let text = take_text(args, 0)?;
    let pattern = take_text(args, 1)?;
    let replacement = take_text(args, 2)?;
    let max_count = integer_or(args, 3, i64::MAX)?;

    let (replaced, count) = patterns::replace(
        text.as_bytes(),
        pattern.as_bytes(),
        replacement.as_bytes(),
        max_count,
        &step_meter(),
    )
    .ok()?;
    results.push(Value::text(String::from_utf8(replaced).ok()?));
    results.push(Value::Integer(count));
    Some(())
}
