//! Lua's pattern matching, reimplemented so that it counts steps.
//!
//! Lua's own matcher is C code that no hook can interrupt, and a pattern such as `.-.-.-.-b` can
//! backtrack for hours. This is the same backtracking algorithm over bytes.

use std::ops::Range;

use smallvec::SmallVec;

use crate::error::{EvalError, check_text_length};

const MAX_DEPTH: usize = 200;
const MAX_CAPTURES: usize = 32;
/// A search reports its steps to its meter once it has taken this many, and when it ends.
const STEPS_PER_REPORT: u64 = 1024;

/// Is told of the steps that a search has taken, and returns whether the search may go on.
pub(crate) type StepMeter<'a> = &'a dyn Fn(u64) -> bool;

#[derive(Debug)]
pub(crate) enum PatternError {
    Invalid(EvalError),
    /// The [`StepMeter`] has stopped the search.
    Stopped,
}

type PatternResult<T> = Result<T, PatternError>;

/// What a pair of parentheses in a pattern has captured.
pub(crate) enum Captured {
    Text(Range<usize>),
    /// The position of `()`, from 1.
    Position(usize),
}

/// The offsets of a match in its text, and its captures.
pub(crate) struct Match {
    pub range: Range<usize>,
    pub captures: SmallVec<[Captured; 4]>,
}

/// Finds the first match that starts at or after the offset `start`.
pub(crate) fn find(
    text: &[u8],
    pattern: &[u8],
    start: usize,
    meter: StepMeter,
) -> PatternResult<Option<Match>> {
    let mut matcher = Matcher {
        text,
        captures: SmallVec::new(),
        meter,
        unreported_steps: 0,
    };

    let found = matcher.search(pattern, start)?;
    matcher.report_steps()?;
    Ok(found)
}

/// Implements `string.gsub` for a replacement that is text. Returns the new text, and the number of
/// replacements.
pub(crate) fn replace(
    text: &[u8],
    pattern: &[u8],
    replacement: &[u8],
    max_count: i64,
    meter: StepMeter,
) -> PatternResult<(Vec<u8>, i64)> {
    let is_anchored = pattern.starts_with(b"^");
    let max_count = if is_anchored {
        max_count.min(1)
    } else {
        max_count
    };

    let mut result = Vec::with_capacity(text.len());
    let mut copied = 0;
    let mut count = 0;
    while count < max_count {
        let mut found = find(text, pattern, copied, meter)?;
        // As in Lua, an empty match cannot be where the previous match ended.
        if count > 0
            && found
                .as_ref()
                .is_some_and(|found| found.range.end == copied)
        {
            found = find(text, pattern, copied + 1, meter)?;
        }
        let Some(found) = found else {
            break;
        };

        result.extend_from_slice(&text[copied..found.range.start]);
        expand_replacement(replacement, text, &found, &mut result)?;
        copied = found.range.end;
        count += 1;
    }

    result.extend_from_slice(&text[copied..]);
    check_length(&result)?;
    Ok((result, count))
}

/// Appends a replacement, in which `%0` stands for the match and `%1` to `%9` for its captures.
fn expand_replacement(
    mut replacement: &[u8],
    text: &[u8],
    found: &Match,
    out: &mut Vec<u8>,
) -> PatternResult<()> {
    while let Some(percent) = replacement.iter().position(|&byte| byte == b'%') {
        out.extend_from_slice(&replacement[..percent]);
        let escaped = replacement.get(percent + 1).copied();
        let capture = escaped
            .filter(|byte| matches!(byte, b'1'..=b'9'))
            .and_then(|digit| found.captures.get(usize::from(digit - b'1')));

        match (escaped, capture) {
            (_, Some(Captured::Text(range))) => out.extend_from_slice(&text[range.clone()]),
            (_, Some(Captured::Position(position))) => out.extend(position.to_string().bytes()),
            (Some(b'%'), _) => out.push(b'%'),
            // A pattern without captures has the whole match as its first.
            (Some(b'0' | b'1'), None) => out.extend_from_slice(&text[found.range.clone()]),
            _ => {
                let name = String::from_utf8_lossy(escaped.as_slice());
                let message = format!("%{name} in the replacement names no capture");
                return Err(PatternError::Invalid(message.into()));
            }
        }
        check_length(out)?;
        replacement = &replacement[percent + 2..];
    }

    out.extend_from_slice(replacement);
    check_length(out)
}

fn check_length(text: &[u8]) -> PatternResult<()> {
    check_text_length(text.len()).map_err(|error| PatternError::Invalid(error.into()))
}

/// Implements the search of `string.find`, which takes a pattern without special characters as
/// plain text, even if it is a `)`. Unlike Lua's own plain search, this one takes linear time.
pub(crate) fn find_like_lua(
    text: &[u8],
    pattern: &[u8],
    start: usize,
    is_plain: bool,
    meter: StepMeter,
) -> PatternResult<Option<Match>> {
    if !is_plain && pattern.iter().any(|byte| b"^$*+?.([%-".contains(byte)) {
        return find(text, pattern, start, meter);
    }

    let offset = text
        .get(start..)
        .and_then(|rest| memchr::memmem::find(rest, pattern));
    Ok(offset.map(|offset| Match {
        range: start + offset..start + offset + pattern.len(),
        captures: SmallVec::new(),
    }))
}

#[derive(Clone, Copy)]
enum Capture {
    Open {
        start: usize,
    },
    Closed {
        start: usize,
        end: usize,
    },
    /// `()`, which captures a position.
    Position(usize),
}

/// The offset in the text at which the match ends, or `None` if there is no match.
type MatchResult = PatternResult<Option<usize>>;

struct Matcher<'a> {
    text: &'a [u8],
    captures: SmallVec<[Capture; 4]>,
    meter: StepMeter<'a>,
    unreported_steps: u64,
}

impl Matcher<'_> {
    fn search(&mut self, pattern: &[u8], mut start: usize) -> PatternResult<Option<Match>> {
        let after_anchor = pattern.strip_prefix(b"^");
        let first_item = required_first_item(pattern).filter(|_| after_anchor.is_none());

        while start <= self.text.len() {
            if let Some(item) = first_item {
                let rest = &self.text[start..];
                let skipped = rest
                    .iter()
                    .take_while(|&&byte| !item_matches(item, byte))
                    .count();
                self.spend_steps(skipped as u64)?;
                start += skipped;
            }

            if let Some(end) = self.match_from(start, after_anchor.unwrap_or(pattern), 0)? {
                return self.finish_match(start..end).map(Some);
            }
            if after_anchor.is_some() {
                break;
            }
            start += 1;
        }
        Ok(None)
    }

    fn finish_match(&self, range: Range<usize>) -> PatternResult<Match> {
        let mut captures = SmallVec::new();
        for capture in &self.captures {
            captures.push(match *capture {
                Capture::Closed { start, end } => Captured::Text(start..end),
                Capture::Position(offset) => Captured::Position(offset + 1),
                Capture::Open { .. } => return Err(malformed("a ( is not closed")),
            });
        }
        Ok(Match { range, captures })
    }

    #[inline]
    fn spend_steps(&mut self, steps: u64) -> PatternResult<()> {
        self.unreported_steps += steps;
        if self.unreported_steps < STEPS_PER_REPORT {
            return Ok(());
        }
        self.report_steps()
    }

    fn report_steps(&mut self) -> PatternResult<()> {
        if (self.meter)(std::mem::take(&mut self.unreported_steps)) {
            Ok(())
        } else {
            Err(PatternError::Stopped)
        }
    }

    /// Matches `pattern` against the text from `offset` on.
    fn match_from(&mut self, mut offset: usize, mut pattern: &[u8], depth: usize) -> MatchResult {
        if depth > MAX_DEPTH || self.captures.len() > MAX_CAPTURES {
            return Err(malformed("it is too complex"));
        }

        // Items that need no backtracking continue this loop. The others recurse.
        loop {
            self.spend_steps(1)?;

            let (matched_length, rest) = match pattern {
                [] => return Ok(Some(offset)),
                [b'$'] => return Ok((offset == self.text.len()).then_some(offset)),
                [b'(', b')', rest @ ..] => {
                    return self.start_capture(Capture::Position(offset), offset, rest, depth);
                }
                [b'(', rest @ ..] => {
                    return self.start_capture(
                        Capture::Open { start: offset },
                        offset,
                        rest,
                        depth,
                    );
                }
                [b')', rest @ ..] => return self.close_capture(offset, rest, depth),
                [b'%', b'b', open, close, rest @ ..] => {
                    (self.balanced_length(offset, *open, *close)?, rest)
                }
                [b'%', b'f', b'[', ..] => {
                    let (set, rest) = split_item(&pattern[2..])?;
                    (self.is_frontier(offset, set).then_some(0), rest)
                }
                [b'%', b'b' | b'f', ..] => {
                    return Err(malformed("%b takes two characters, and %f a set"));
                }
                [b'%', digit @ b'0'..=b'9', rest @ ..] => {
                    (self.back_reference_length(offset, *digit)?, rest)
                }
                _ => match split_item(pattern)? {
                    (item, [quantifier @ (b'*' | b'+' | b'?' | b'-'), rest @ ..]) => {
                        return self.match_repeated(item, *quantifier, offset, rest, depth);
                    }
                    (item, rest) => (self.matches_at(item, offset).then_some(1), rest),
                },
            };

            let Some(length) = matched_length else {
                return Ok(None);
            };
            offset += length;
            pattern = rest;
        }
    }

    fn matches_at(&self, item: &[u8], offset: usize) -> bool {
        self.text
            .get(offset)
            .is_some_and(|&byte| item_matches(item, byte))
    }

    /// Matches an item with its quantifier, and then `rest`.
    fn match_repeated(
        &mut self,
        item: &[u8],
        quantifier: u8,
        offset: usize,
        rest: &[u8],
        depth: usize,
    ) -> MatchResult {
        // `-` takes as few bytes as possible.
        if quantifier == b'-' {
            let mut next = offset;
            loop {
                let end = self.match_from(next, rest, depth + 1)?;
                if end.is_some() || !self.matches_at(item, next) {
                    return Ok(end);
                }
                next += 1;
            }
        }

        // The others take as many as possible.
        let fewest = if quantifier == b'+' { 1 } else { 0 };
        let limit = if quantifier == b'?' { 1 } else { usize::MAX };
        let most = self.text[offset..]
            .iter()
            .take(limit)
            .take_while(|&&byte| item_matches(item, byte))
            .count();
        for count in (fewest..=most).rev() {
            if let Some(end) = self.match_from(offset + count, rest, depth + 1)? {
                return Ok(Some(end));
            }
        }
        Ok(None)
    }

    fn start_capture(
        &mut self,
        capture: Capture,
        offset: usize,
        rest: &[u8],
        depth: usize,
    ) -> MatchResult {
        self.captures.push(capture);
        let end = self.match_from(offset, rest, depth + 1)?;
        if end.is_none() {
            self.captures.pop();
        }
        Ok(end)
    }

    /// Closes the innermost open capture.
    fn close_capture(&mut self, offset: usize, rest: &[u8], depth: usize) -> MatchResult {
        for index in (0..self.captures.len()).rev() {
            let Capture::Open { start } = self.captures[index] else {
                continue;
            };

            self.captures[index] = Capture::Closed { start, end: offset };
            let end = self.match_from(offset, rest, depth + 1)?;
            if end.is_none() {
                self.captures[index] = Capture::Open { start };
            }
            return Ok(end);
        }
        Err(malformed("a ) closes nothing"))
    }

    /// Matches `%1` to `%9`.
    fn back_reference_length(&self, offset: usize, digit: u8) -> PatternResult<Option<usize>> {
        let index = usize::from(digit.wrapping_sub(b'1'));
        let (start, end) = match self.captures.get(index) {
            Some(&Capture::Closed { start, end }) => (start, end),
            Some(Capture::Position(_)) => return Ok(None),
            _ => return Err(malformed("it refers to a capture that is not there")),
        };

        let captured = &self.text[start..end];
        Ok(self.text[offset..]
            .starts_with(captured)
            .then_some(captured.len()))
    }

    /// Matches `%f[set]`. Both ends of the text count as a NUL.
    fn is_frontier(&self, offset: usize, set: &[u8]) -> bool {
        let previous = if offset == 0 {
            0
        } else {
            self.text[offset - 1]
        };
        let next = self.text.get(offset).copied().unwrap_or(0);
        !item_matches(set, previous) && item_matches(set, next)
    }

    /// Matches `%bxy`: an `open`, and everything up to the `close` that balances it.
    fn balanced_length(
        &mut self,
        offset: usize,
        open: u8,
        close: u8,
    ) -> PatternResult<Option<usize>> {
        let Some(inside) = self.text[offset..].strip_prefix(&[open]) else {
            return Ok(None);
        };

        let mut depth = 1;
        for (index, &byte) in inside.iter().enumerate() {
            if byte == close {
                depth -= 1;
            } else if byte == open {
                depth += 1;
            }
            if depth == 0 {
                self.spend_steps(index as u64)?;
                return Ok(Some(index + 2));
            }
        }

        self.spend_steps(inside.len() as u64)?;
        Ok(None)
    }
}

#[cold]
fn malformed(reason: &str) -> PatternError {
    PatternError::Invalid(format!("malformed pattern: {reason}").into())
}

/// The item that the first byte of every match fits, if the pattern starts with such an item. A
/// search passes over the other bytes without trying the pattern.
fn required_first_item(pattern: &[u8]) -> Option<&[u8]> {
    match pattern {
        [] | [b'$'] | [b')', ..] | [b'%', b'b' | b'f' | b'0'..=b'9', ..] => None,
        [b'(', rest @ ..] if !rest.starts_with(b"(") => required_first_item(rest),
        [b'(', ..] => None,
        _ => match split_item(pattern).ok()? {
            (_, [b'*' | b'?' | b'-', ..]) => None,
            (item, _) => Some(item),
        },
    }
}

/// Splits off the first item of a pattern. An item matches one byte, as `a`, `%d` or `[^a-z]` does.
#[inline]
fn split_item(pattern: &[u8]) -> PatternResult<(&[u8], &[u8])> {
    let mut index = match pattern {
        [b'%'] => return Err(malformed("it ends with %")),
        [b'%', ..] => return Ok(pattern.split_at(2)),
        [b'[', b'^', ..] => 2,
        [b'[', ..] => 1,
        _ => return Ok(pattern.split_at(1)),
    };

    // The first member of a set is skipped without a test, because it may be a `]`.
    loop {
        index += if pattern.get(index) == Some(&b'%') {
            2
        } else {
            1
        };
        match pattern.get(index) {
            Some(b']') => return Ok(pattern.split_at(index + 1)),
            Some(_) => {}
            None => return Err(malformed("a [ is not closed")),
        }
    }
}

#[inline]
fn item_matches(item: &[u8], byte: u8) -> bool {
    match item {
        [b'[', b'^', members @ .., b']'] => !set_contains(members, byte),
        [b'[', members @ .., b']'] => set_contains(members, byte),
        [b'%', class] => class_contains(*class, byte),
        _ => item == b"." || item == [byte],
    }
}

fn set_contains(mut members: &[u8], byte: u8) -> bool {
    loop {
        let (is_member, rest) = match members {
            [] => return false,
            [b'%', class, rest @ ..] => (class_contains(*class, byte), rest),
            [low, b'-', high, rest @ ..] => ((*low..=*high).contains(&byte), rest),
            [member, rest @ ..] => (*member == byte, rest),
        };
        if is_member {
            return true;
        }
        members = rest;
    }
}

/// Tests a class such as `%d`. A capital letter negates its class, and any other character after
/// `%` stands for itself.
#[inline]
fn class_contains(class: u8, byte: u8) -> bool {
    const VERTICAL_TAB: u8 = 0x0b;

    let is_member = match class.to_ascii_lowercase() {
        b'a' => byte.is_ascii_alphabetic(),
        b'c' => byte.is_ascii_control(),
        b'd' => byte.is_ascii_digit(),
        b'g' => byte.is_ascii_graphic(),
        b'l' => byte.is_ascii_lowercase(),
        b'p' => byte.is_ascii_punctuation(),
        b's' => byte.is_ascii_whitespace() || byte == VERTICAL_TAB,
        b'u' => byte.is_ascii_uppercase(),
        b'w' => byte.is_ascii_alphanumeric(),
        b'x' => byte.is_ascii_hexdigit(),
        b'z' => byte == 0,
        _ => return byte == class,
    };
    is_member != class.is_ascii_uppercase()
}
