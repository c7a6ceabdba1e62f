//! Text for the terminal: tables, problems and JSON. Control characters in users' text never reach it.

use std::io::{IsTerminal, Write};

use unicode_width::UnicodeWidthStr;

use super::{Exit, Stop};
use crate::{
    flow::Error,
    model::{Problem, visible},
    repository::{Document, Home},
};

fn harmless(text: &str) -> String {
    text.split('\n').map(visible).collect::<Vec<_>>().join("\n")
}

/// A line on standard error.
pub fn note(text: &str) {
    _ = writeln!(std::io::stderr(), "{}", harmless(text));
}

/// The last word of a command that has succeeded.
pub fn done(text: &str) -> Exit {
    note(text);
    Exit::Done
}

/// A command's result on standard output: as it is for a file or pipe, and made harmless for a terminal.
pub fn data(text: &str) -> Result<Exit, Stop> {
    Ok(rows(text).map(|_| Exit::Done)?)
}

/// A part of such a result. Says whether anyone still reads.
pub fn rows(text: &str) -> crate::flow::Result<bool> {
    let mut out = std::io::stdout();
    let text = if out.is_terminal() { harmless(text) } else { text.to_owned() };
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(Error::io("standard output", &error)),
        written => Ok(written.is_ok()),
    }
}

pub fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string_pretty(value).unwrap_or_default() + "\n"
}

/// A heading that starts with `>` has its column aligned right, and `<` says left, as is usual.
pub fn table(headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let titles =
        headings.iter().map(|heading| heading.strip_prefix(['>', '<']).unwrap_or(heading).to_owned()).collect();
    let rows: Vec<Vec<String>> = std::iter::once(titles)
        .chain(rows)
        .map(|row: Vec<String>| row.iter().map(|cell| visible(cell)).collect())
        .collect();
    let widths: Vec<usize> =
        (0..headings.len()).map(|at| rows.iter().map(|row| row[at].width()).max().unwrap_or(0)).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).zip(headings).map(|((cell, width), heading)| {
            let gap = " ".repeat(width - cell.width());
            if heading.starts_with('>') { gap + cell } else { format!("{cell}{gap}") }
        });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// Each problem as `file:line: place: cause`. A connection that fails does so once, however many use it.
pub fn problems(document: &Document, problems: &[Problem]) -> String {
    let is_repeated = |at: usize| {
        problems[at].property() == Some("connection")
            && problems[..at].iter().any(|earlier| earlier.message == problems[at].message)
    };
    let line = |problem: &Problem| match &document.home {
        // The project of a copy is in no file.
        Home::File(path) if !path.exists() => problem.to_string(),
        _ => format!("{}:{}: {problem}", document.label(), problem.line.unwrap_or(1)),
    };
    (0..problems.len()).filter(|at| !is_repeated(*at)).map(|at| line(&problems[at])).collect::<Vec<_>>().join("\n")
}
