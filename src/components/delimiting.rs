//! The properties that say how text is laid out and spelt, which its source and its sink share.

use encoding_rs::Encoding;

use super::{Settings, settings::Placing};
use crate::{
    formats::text::{Fixed, Mark, Syntax},
    model::{Declared, Problem, Problems, Property, Shape},
};

pub const QUOTE: Property =
    Property::optional("quote", Shape::Text, "\"", "The character around a field, or \"none\".");
pub const ESCAPE: Property = Property::optional(
    "escape",
    Shape::Text,
    "none",
    "A character, such as \\, that makes the quote, delimiter or line end after it an ordinary one.",
);
pub const NULL: Property = Property::optional(
    "null",
    Shape::Text,
    "an empty field",
    "What stands for NULL, such as \\N. An empty field is then the empty string.",
);

/// Text with the usual names and backslash codes of its control characters read.
fn spelt(text: &str) -> String {
    let names = [("tab", "\t"), ("lf", "\n"), ("crlf", "\r\n"), ("cr", "\r")];
    match names.iter().find(|(name, _)| text.eq_ignore_ascii_case(name)) {
        Some((_, meant)) => (*meant).to_owned(),
        None => text.replace("\\t", "\t").replace("\\n", "\n").replace("\\r", "\r"),
    }
}

impl Syntax {
    /// These columns, if they all end within a row.
    pub(super) fn fitting(&self, columns: Result<Vec<Declared>, Problems>) -> Result<Vec<Declared>, Problems> {
        let (columns, length) = (columns?, self.fixed.and_then(|fixed| fixed.line_length).unwrap_or(usize::MAX));
        let beyond = columns.iter().filter(|own| own.slot.is_some_and(|slot| slot.end > length));
        Problems(beyond.map(|own| Problem::of(&own.column.name, "ends after `line_length`").under("columns")).collect())
            .or(columns)
    }
}

impl Settings<'_> {
    fn mark(&self, key: &str, read: fn(&str) -> String) -> Result<Option<Mark>, Problems> {
        let mark = |text: String| {
            Mark::new(&read(&text)).ok_or_else(|| Problem::of(key, format!("is at most {} bytes long", Mark::LONGEST)))
        };
        Ok(self.text(key)?.map(mark).transpose()?)
    }

    fn character(&self, key: &str, default: Option<u8>) -> Result<Option<u8>, Problems> {
        match self.text(key)?.as_deref().map(str::as_bytes) {
            None if !self.has(key) => Ok(default),
            None | Some(b"none") => Ok(None),
            Some([one]) if one.is_ascii_punctuation() => Ok(Some(*one)),
            Some(_) => Err(Problem::of(key, "must be one ASCII sign, or \"none\"").into()),
        }
    }

    pub(super) fn delimiter(&self) -> Result<Option<Mark>, Problems> {
        self.mark("delimiter", spelt)
    }

    /// As it is stated. It may be a usual one.
    pub(super) fn line_end(&self) -> Result<Option<Mark>, Problems> {
        self.mark("line_end", |text| if text == "none" { String::new() } else { spelt(text) })
    }

    /// Of either layout. The lists name the properties that only the one has.
    pub(super) fn syntax(&self, delimited: &[&str], fixed: &[&str]) -> Result<Syntax, Problems> {
        let (syntax, line_length) = (self.delimited()?, self.count("line_length"));
        if self.raw("layout") != Some("fixed") {
            return self.without(fixed, "needs `layout = \"fixed\"`").or(syntax);
        }
        let mut problems = self.without(delimited, "has no meaning with `layout = \"fixed\"`");
        if line_length.is_some() && syntax.line_end.is_some() {
            problems.push(Problem::of("line_end", "cannot go with `line_length`; count it as part of the row"));
        }
        let bytes_of = self.is_on("by_bytes").then_some(self.encoding()?.unwrap_or(encoding_rs::UTF_8));
        problems.or(Syntax { quote: None, fixed: Some(Fixed { line_length, bytes_of }), ..syntax })
    }

    pub(super) fn text_columns(&self, syntax: &Syntax) -> Result<Vec<Declared>, Problems> {
        syntax.fitting(self.columns(syntax.fixed.map_or(Placing::Name, |_| Placing::Position)))
    }

    /// With a comma where no delimiter is stated.
    fn delimited(&self) -> Result<Syntax, Problems> {
        let (usual, quote) = (Syntax::default(), self.character("quote", Syntax::default().quote)?);
        let syntax = Syntax {
            delimiter: self.delimiter()?.unwrap_or(usual.delimiter),
            is_spaced: false,
            quote,
            // A quote that escapes itself is what there is anyway.
            escape: self.character("escape", None)?.filter(|escape| Some(*escape) != quote),
            line_end: self.line_end()?.filter(|end| !["", "\n", "\r\n", "\r"].contains(&end.text())),
            null: self.mark("null", str::to_owned)?.unwrap_or_default(),
            fixed: None,
        };
        let is_taken = |byte: &u8| [syntax.quote, syntax.escape].contains(&Some(*byte));
        let is_in_line_end = |byte: &u8| b"\r\n".contains(byte) || syntax.line_end.is_some_and(|end| end[0] == *byte);
        let is_in_null = |mark: &Mark| syntax.null.text().contains(mark.text());
        let clash = if is_in_line_end(&syntax.delimiter[0])
            || syntax.delimiter.iter().any(|byte| is_taken(byte) || b"\r\n".contains(byte))
        {
            "delimiter"
        } else if syntax.line_end.is_some_and(|end| end.iter().any(is_taken)) {
            "line_end"
        } else if syntax.null.iter().any(|byte| Some(*byte) == quote || is_in_line_end(byte))
            || is_in_null(&syntax.delimiter)
        {
            "null"
        } else {
            return Ok(syntax);
        };
        Err(Problem::of(clash, "the delimiter, quote, escape, line end and NULL cannot be told apart").into())
    }

    pub(super) fn encoding(&self) -> Result<Option<&'static Encoding>, Problems> {
        let known = |label: String| {
            let unknown =
                || Problem::of("encoding", format!("`{label}` is not an encoding such as utf-8 or windows-1252"));
            Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(unknown)
        };
        Ok(self.text("encoding")?.map(known).transpose()?)
    }
}
