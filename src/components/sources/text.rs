//! `text-source`: the rows of a delimited file.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use encoding_rs::Encoding;

use crate::{
    components::{BLOCK_SIZE, Component, Family, Kind, Settings, prepare},
    flow::{self, Block, Checked, Error, Input, Next, Run, Step, Work},
    formats::delimited::{Dialect, Layout, Parser, Scanner},
    model::{Column, Columns, Declared, Problem, Problems, Property, Shape, Type, spelling::Habits},
};

const MAX_WHOLE: u64 = 4 << 20;

pub const KIND: Kind = Kind {
    name: "text-source",
    classic: &["Text Data Provider"],
    family: Family::Source,
    summary: "Reads a delimited file, such as CSV.",
    own_properties: &[
        Property::required("path", Shape::Path, "The file to read."),
        Property::optional(
            "columns",
            Shape::Columns,
            "all text",
            "Types by column name. Columns that are not listed pass as text.",
        ),
        Property::optional(
            "delimiter",
            Shape::Text,
            "found: , ; tab or |",
            "The character between fields, or \"tab\".",
        ),
        Property::optional(
            "header",
            Shape::Flag,
            "true",
            "Whether a row names the columns. Without one, `columns` are in file order.",
        ),
        Property::optional("skip_rows", Shape::Count(0), "found", "How many lines stand above the header."),
        Property::optional(
            "encoding",
            Shape::Text,
            "utf-8",
            "Such as windows-1252 or utf-16le. A byte order mark overrides it.",
        ),
        Property::optional("decimal_mark", Shape::Choice(&[".", ","]), "either", "Settles numbers such as 1,234."),
        Property::optional(
            "leading_zeros",
            Shape::Choice(&["drop", "reject"]),
            "drop",
            "What becomes of 007 in a column of numbers. Proposed types come with reject, as later rows may hold codes.",
        ),
        Property::optional(
            "empty_rows",
            Shape::Choice(&["skip", "keep"]),
            "skip",
            "What becomes of a row of nothing but separators.",
        ),
        BLOCK_SIZE,
    ],
    can_reject: true,
    prepare: prepare::<TextSource>,
};

struct TextSource {
    name: String,
    path: PathBuf,
    dialect: Dialect,
    habits: Habits,
    keeps_empty: bool,
    block_size: Option<usize>,
}

impl TextSource {
    fn open(&self) -> flow::Result<(Scanner, Layout)> {
        let mut scanner = Scanner::open(&self.path, &self.name, self.dialect.encoding)?;
        self.dialect.read_layout(&mut scanner).map(|layout| (scanner, layout))
    }
}

/// These columns of a small file that a component takes its settings from, as text. Any reject is an error.
pub fn read_whole(name: &str, path: &Path, names: &[&str]) -> flow::Result<Vec<Block>> {
    if path.metadata().is_ok_and(|found| found.len() > MAX_WHOLE) {
        return Err(Error::at(name, format!("such a file is at most {} MiB", MAX_WHOLE >> 20)));
    }
    let columns: Columns = names.iter().map(|name| Column::new(*name, Type::Text)).collect();
    let listed = columns.iter().map(|column| Declared { column: column.clone(), format: None }).collect();
    let dialect = Dialect { delimiter: None, encoding: None, skip_rows: None, lacks_header: false, listed };
    let mut scanner = Scanner::open(path, name, None)?;
    let parser = Parser::new(name, dialect.read_layout(&mut scanner)?, &Habits::default(), None, false);
    let places: Vec<usize> = names.iter().filter_map(|name| parser.columns.position_in_any_case(name)).collect();
    let mut blocks = Vec::new();
    while !scanner.is_finished() {
        let emit = parser.parse(&scanner.records(Run::RUN_BLOCK, parser.layout.separator, false)?)?;
        if let Some(reject) = emit.rejects.first() {
            return Err(Error::at(&reject.origin, &reject.misfit));
        }
        blocks.extend(emit.outputs.iter().map(|(_, output)| output.block.pick(&columns, &places)));
    }
    blocks.into_iter().collect()
}

impl Component for TextSource {
    type Facts = Layout;

    fn read(settings: &Settings) -> Result<TextSource, Problems> {
        let (name, path) = settings.path("path")?;
        let encoding = settings.text("encoding")?.map(|label| {
            Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
                Problem::of("encoding", format!("`{label}` is not an encoding such as utf-8 or windows-1252"))
            })
        });
        let dialect = Dialect {
            delimiter: settings.delimiter()?,
            encoding: encoding.transpose()?,
            skip_rows: settings.count("skip_rows"),
            lacks_header: settings.flag("header") == Some(false),
            listed: settings.columns(),
        };
        let (keeps_empty, block_size) = (settings.raw("empty_rows") == Some("keep"), settings.count("block_size"));
        Ok(TextSource { name, path, dialect, habits: settings.habits(), keeps_empty, block_size })
    }

    fn describe(&self) -> Result<Layout, Problem> {
        self.open().map(|(_, layout)| layout).map_err(|error| Problem::of("path", error).outside())
    }

    fn check(self, _: &[Columns], layout: Layout) -> Result<Arc<dyn Checked>, Problems> {
        let parser = Arc::new(Parser::new(&self.name, layout, &self.habits, self.dialect.encoding, self.keeps_empty));
        Ok(Arc::new(Readable { source: self, parser }))
    }
}

struct Readable {
    source: TextSource,
    parser: Arc<Parser>,
}

impl Checked for Readable {
    fn outputs(&self) -> Vec<Columns> {
        vec![self.parser.columns.clone()]
    }

    fn origin(&self) -> String {
        let layout = &self.parser.layout;
        let delimiter = if layout.separator.byte == b'\t' {
            "tabs".into()
        } else {
            format!("\"{}\"", char::from(layout.separator.byte))
        };
        let header = if self.source.dialect.lacks_header {
            "no header".into()
        } else {
            format!("header on line {}", layout.skipped + 1)
        };
        let encoding = self.source.dialect.encoding.unwrap_or(encoding_rs::UTF_8).name();
        format!("{}: {encoding}, separated by {delimiter}, {header}", self.source.name)
    }

    fn open(self: Arc<Self>, run: &Run) -> flow::Result<Box<dyn Step>> {
        let (scanner, layout) = self.source.open()?;
        if layout != self.parser.layout {
            return Err(Error::at(&self.source.name, "the header changed after the check"));
        }
        Ok(Box::new(Reading {
            scanner,
            parser: self.parser.clone(),
            block_size: run.rows_per_block(self.source.block_size),
        }))
    }
}

struct Reading {
    scanner: Scanner,
    parser: Arc<Parser>,
    block_size: usize,
}

impl Step for Reading {
    fn step(&mut self, _: Input, out: &mut Vec<Work>) -> flow::Result<Next> {
        let parser = self.parser.clone();
        let records = self.scanner.records(self.block_size, parser.layout.separator, parser.columns.len() == 1)?;
        out.push(Work::later(move || parser.parse(&records)));
        Ok(if self.scanner.is_finished() { Next::Done } else { Next::Again })
    }

    fn progress(&self) -> Option<(u64, u64)> {
        Some(self.scanner.progress())
    }
}
