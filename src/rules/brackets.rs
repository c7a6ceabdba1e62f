//! Bracket notation: `[REF.x]` and `[uFunction(...)]` in a property. All other brackets are left alone.

use super::{Refs, evaluate};
use crate::{
    flow::Cancel,
    model::{Piece, Problem, Problems, Spot, Template},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Plain,
    /// Brackets in comments are left alone too.
    Sql,
}

pub fn evaluate_brackets(text: &str, dialect: Dialect, refs: &Refs) -> Result<Template, Problems> {
    let (mut pieces, mut problems) = (Vec::new(), Problems::default());
    let (mut written, mut at, mut quote) = (0, 0, None);
    while let Some(next) = text[at..].chars().next() {
        let rest = &text[at..];
        let until = |end: &str| rest.find(end).map_or(rest.len(), |found| found + end.len());
        at += match next {
            '[' if is_evaluated(&rest[1..]) => {
                let spot = Spot::at_offset(text, at);
                let Some(length) = closed_length(rest) else {
                    return Err(Problem::new("this [ has no ] to close it").at(spot).into());
                };
                let expression = &rest[1..length - 1];
                let value = evaluate(expression, refs, &Cancel::default())
                    .map_err(|found| Problems(found.0.into_iter().map(|problem| problem.at(spot)).collect()));
                pieces.push(Piece::Written(text[written..at].to_owned()));
                pieces.extend(problems.keep(value).map(|value| {
                    match expression.to_lowercase().starts_with("uidentifier") {
                        true => Piece::Identifier(value.into_text().into_owned()),
                        false => Piece::Value(value),
                    }
                }));
                written = at + length;
                length
            }
            '-' if dialect == Dialect::Sql && quote.is_none() && rest.starts_with("--") => until("\n"),
            '/' if dialect == Dialect::Sql && quote.is_none() && rest.starts_with("/*") => until("*/"),
            '\'' | '"' => {
                quote = if quote == Some(next) { None } else { quote.or(Some(next)) };
                1
            }
            _ => next.len_utf8(),
        };
    }
    pieces.push(Piece::Written(text[written..].to_owned()));
    problems.or(Template(pieces))
}

fn is_evaluated(inside: &str) -> bool {
    let (name, rest) = inside.split_at(inside.find(|c: char| !c.is_ascii_alphanumeric()).unwrap_or(inside.len()));
    let is_function = matches!(name.as_bytes(), [b'u', b'A'..=b'Z', ..]) || super::functions::find(name).is_some();
    name == "REF" && rest.starts_with(['.', '[']) || name.starts_with('u') && is_function && rest.starts_with('(')
}

/// The length of the bracket that `text` starts with. Brackets inside Lua strings do not count.
fn closed_length(text: &str) -> Option<usize> {
    let (mut depth, mut quote, mut chars) = (0, None, text.char_indices());
    while let Some((at, next)) = chars.next() {
        match (quote, next) {
            (Some(_), '\\') => _ = chars.next(),
            (Some(open), _) => quote = quote.filter(|_| next != open),
            (None, '"' | '\'') => quote = Some(next),
            (None, '[') => depth += 1,
            (None, ']') if depth == 1 => return Some(at + 1),
            (None, ']') => depth -= 1,
            _ => {}
        }
    }
    None
}
