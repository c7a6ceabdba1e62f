//! `text-source`: the rows of files that are delimited or of fixed width.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use crate::{
    components::{
        BLOCK_SIZE, Component, Family, Kind, Settings,
        delimiting::{ESCAPE, NULL, QUOTE},
        prepare,
    },
    flow::{self, Block, Builder, Checked, Emit, Error, Input, Next, Run, Step, Store, Work},
    formats::{
        InputFile,
        text::{Dialect, Fixed, Layout, Parser, Records, Scanner, Syntax},
    },
    model::{Column, Columns, Declared, Problem, Problems, Property, Shape, Type, Value, spelling::Habits},
};

const MAX_WHOLE: usize = 4 << 20;

pub const KIND: Kind = Kind {
    name: "text-source",
    classic: &["Text Data Provider"],
    family: Family::Source,
    summary: "Reads a CSV or fixed-width file.",
    own_properties: &[
        Property::required(
            "path",
            Shape::Path,
            "A file, a pattern such as in/*.csv, or - for standard input. It may be gzip or zstd.",
        ),
        Property::optional(
            "columns",
            Shape::Columns,
            "all text",
            "Types by column name. Columns that are not listed pass as text.",
        ),
        Property::optional("delimiter", Shape::Text, "found: , ; tab or |", "What stands between fields, or \"tab\"."),
        Property::optional(
            "header",
            Shape::Flag,
            "true",
            "Whether a row names the columns. Without one, `columns` are in file order. A fixed layout looks for one.",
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
        Property::optional(
            "footer_rows",
            Shape::Count(0),
            "0",
            "How many rows at the end are no data, blank ones aside.",
        ),
        Property::optional(
            "credit",
            Shape::Choice(&["positive", "negative"]),
            "not set",
            "The sign of 12.50 CR. DR and DB have the other.",
        ),
        Property::optional(
            "layout",
            Shape::Choice(&["delimited", "fixed"]),
            "delimited",
            "With fixed, each of `columns` has its `start` and `end`.",
        ),
        Property::optional(
            "line_length",
            Shape::Count(1),
            "any",
            "The length of every row of fixed width. The file then needs no line ends.",
        ),
        Property::optional(
            "by_bytes",
            Shape::Flag,
            "false",
            "Whether positions count the bytes of `encoding`, and not characters.",
        ),
        Property::optional("file_column", Shape::Text, "none", "A column to add, with the name of each row's file."),
        Property::optional("line_end", Shape::Text, "any of lf, crlf and cr", "Other text that ends a row."),
        QUOTE,
        ESCAPE,
        NULL,
        Property::optional(
            "nul_byte",
            Shape::Text,
            "kept",
            "What takes the place of each NUL byte in text. \"none\" drops them.",
        ),
        BLOCK_SIZE,
    ],
    can_reject: true,
    prepare: prepare::<TextSource>,
};

struct TextSource {
    name: String,
    base: PathBuf,
    dialect: Dialect,
    habits: Habits,
    keeps_empty: bool,
    file_column: Option<String>,
    for_nul: Option<String>,
    block_size: Option<usize>,
}

fn syntax(settings: &Settings) -> Result<Syntax, Problems> {
    let (is_fixed, line_length) = (settings.raw("layout") == Some("fixed"), settings.count("line_length"));
    let (foreign, cause): (&[&str], _) = match is_fixed {
        true => (&["delimiter", "quote", "escape"], "has no meaning with `layout = \"fixed\"`"),
        false => (&["line_length", "by_bytes"], "needs `layout = \"fixed\"`"),
    };
    let mut problems =
        Problems(foreign.iter().filter(|key| settings.has(key)).map(|key| Problem::of(key, cause)).collect());
    let (syntax, columns) = (settings.syntax()?, settings.columns());
    for Declared { column, slot, .. } in &columns {
        let wrong = match slot {
            Some(_) if !is_fixed => cause,
            Some(slot) if line_length.is_some_and(|length| slot.end > length) => "ends after `line_length`",
            None if is_fixed => "needs its `start` and `end`",
            _ => continue,
        };
        problems.push(Problem::of(&column.name, wrong).under("columns"));
    }
    if !is_fixed {
        return problems.or(syntax);
    } else if columns.is_empty() {
        problems.push(Problem::of("columns", "a fixed layout needs them, each with its `start` and `end`"));
    } else if line_length.is_some() && syntax.line_end.is_some() {
        problems.push(Problem::of("line_end", "cannot go with `line_length`; count it as part of the row"));
    }
    let encoding = settings.encoding()?.unwrap_or(encoding_rs::UTF_8);
    let bytes_of = (settings.flag("by_bytes") == Some(true)).then_some(encoding);
    problems.or(Syntax { quote: None, fixed: Some(Fixed { line_length, bytes_of }), ..syntax })
}

fn open(file: &InputFile, dialect: &Dialect) -> flow::Result<(Scanner, Layout)> {
    let mut scanner = Scanner::open(file, dialect.encoding)?;
    dialect.read_layout(&mut scanner).map(|layout| (scanner, layout))
}

/// These columns of a small file that a component takes its settings from, as text. Any reject is an error.
pub fn read_whole(name: &str, base: &Path, names: &[&str]) -> flow::Result<Vec<Block>> {
    let columns: Columns = names.iter().map(|name| Column::new(*name, Type::Text)).collect();
    let listed = columns.iter().cloned().map(Declared::from).collect();
    let (dialect, mut blocks, mut size) = (Dialect { listed, ..Dialect::default() }, Vec::new(), 0);
    for file in InputFile::all(name, base)? {
        let (mut scanner, layout) = open(&file, &dialect)?;
        let parser = Parser::new(&file.name, layout, &Habits::default(), None, false);
        let places: Vec<usize> = names.iter().filter_map(|name| parser.columns.position_in_any_case(name)).collect();
        while !scanner.is_finished() {
            let records = scanner.records(Run::RUN_BLOCK, &parser.layout.syntax, false)?;
            let emit = parser.parse(&records)?;
            size += records.size();
            if let Some(reject) = emit.rejects.first() {
                return Err(Error::at(&reject.origin, &reject.misfit));
            } else if size > MAX_WHOLE {
                return Err(Error::at(name, format!("such a file is at most {} MiB", MAX_WHOLE >> 20)));
            }
            blocks.extend(emit.outputs.iter().map(|(_, output)| output.block.pick(&columns, &places)));
        }
    }
    blocks.into_iter().collect()
}

impl Component for TextSource {
    /// The layout is the first file's.
    type Facts = (Vec<InputFile>, Layout);

    fn read(settings: &Settings) -> Result<TextSource, Problems> {
        let dialect = Dialect {
            delimiter: settings.delimiter()?,
            syntax: syntax(settings)?,
            encoding: settings.encoding()?,
            skip_rows: settings.count("skip_rows"),
            footer_rows: settings.count("footer_rows").unwrap_or(0),
            has_header: settings.flag("header"),
            listed: settings.columns(),
        };
        let for_nul = settings.text("nul_byte")?.filter(|text| text != "none").unwrap_or_default();
        Ok(TextSource {
            name: settings.required("path")?,
            base: settings.base().to_owned(),
            dialect,
            habits: settings.habits(),
            keeps_empty: settings.raw("empty_rows") == Some("keep"),
            file_column: settings.text("file_column")?,
            for_nul: settings.has("nul_byte").then_some(for_nul),
            block_size: settings.count("block_size"),
        })
    }

    fn describe(&self) -> Result<Self::Facts, Problem> {
        let described = InputFile::all(&self.name, &self.base)
            .and_then(|files| open(&files[0], &self.dialect).map(|(_, layout)| (files, layout)));
        described.map_err(|error| Problem::of("path", error).outside())
    }

    fn check(self, _: &[Columns], (files, layout): Self::Facts) -> Result<Arc<dyn Checked>, Problems> {
        let added = self.file_column.iter().map(|name| Column::new(name, Type::Text));
        let columns: Columns =
            layout.columns.iter().map(|(_, declared)| declared.column.clone()).chain(added).collect();
        match columns.repeated_name() {
            Some(name) => Err(Problem::of("file_column", format!("the file has a column `{name}` of its own")).into()),
            None => Ok(Arc::new(Readable { source: self, files, layout, columns })),
        }
    }
}

struct Readable {
    source: TextSource,
    files: Vec<InputFile>,
    layout: Layout,
    columns: Columns,
}

impl Readable {
    /// Each file has its own header, in which the columns that the check found may stand in any order.
    fn start(&self, file: &InputFile) -> flow::Result<(Scanner, Arc<Parser>)> {
        let TextSource { dialect, habits, keeps_empty, .. } = &self.source;
        let listed: Vec<Declared> = self.layout.columns.iter().map(|(_, declared)| declared.clone()).collect();
        let (mut scanner, mut layout) = open(file, dialect)?;
        if !layout.columns.iter().map(|(_, declared)| declared).eq(&listed) {
            (scanner, layout) = open(file, &Dialect { listed: listed.clone(), ..dialect.clone() })?;
        }
        match layout.columns.iter().find(|(_, declared)| !listed.contains(declared)) {
            Some((_, extra)) => {
                let cause = format!(
                    "it has a column `{}`, which {} did not have at the check",
                    extra.column.name, self.files[0].name
                );
                Err(Error::at(&file.name, cause))
            }
            None => Ok((scanner, Arc::new(Parser::new(&file.name, layout, habits, dialect.encoding, *keeps_empty)))),
        }
    }

    fn parse(&self, parser: &Parser, records: &Records, file: &str) -> flow::Result<Emit> {
        let mut emit = parser.parse(records)?;
        for (_, output) in &mut emit.outputs {
            let (block, mut arrays) = (&output.block, output.block.arrays().to_vec());
            let texts = |text: &dyn Fn(usize) -> Option<String>| {
                let mut builder = Builder::new(Type::Text, block.len());
                (0..block.len()).for_each(|row| builder.push(&text(row).map_or(Value::Null, Value::text)));
                builder.finish()
            };
            for (at, array) in arrays.iter_mut().enumerate().filter(|(at, _)| self.columns[*at].ty == Type::Text) {
                let Some(instead) = &self.source.for_nul else { break };
                let cells = block.cells(at);
                *array = texts(&|row| {
                    Some(cells.get(row))
                        .filter(|value| !value.is_null())
                        .map(|text| text.into_text().replace('\0', instead))
                })?;
            }
            arrays.extend(self.source.file_column.as_ref().map(|_| texts(&|_| Some(file.to_owned()))).transpose()?);
            output.block = block.with(self.columns.clone(), arrays)?;
        }
        Ok(emit)
    }
}

impl Checked for Readable {
    fn outputs(&self) -> Vec<Columns> {
        vec![self.columns.clone()]
    }

    fn origin(&self) -> String {
        let Layout { header_line, syntax, .. } = &self.layout;
        let header = header_line.map_or("no header".into(), |line| format!("header on line {line}"));
        let parting = syntax.fixed.map_or(format!("separated by {}", syntax.delimiter), |_| "fixed width".into());
        let more = if self.files.len() > 1 { format!(" and {} more", self.files.len() - 1) } else { String::new() };
        let encoding = self.source.dialect.encoding.unwrap_or(encoding_rs::UTF_8).name();
        format!("{}{more}: {encoding}, {parting}, {header}", self.files[0].name)
    }

    fn open(self: Arc<Self>, run: &Run) -> flow::Result<Box<dyn Step>> {
        let is_written = |file: &&InputFile| {
            file.path.as_ref().is_some_and(|path| run.written.contains(&Store::File(Store::real_path(path))))
        };
        if let Some(file) = self.files.iter().filter(|file| file.name != self.source.name).find(is_written) {
            return Err(Error::at(&self.source.name, format!("it matches {}, which this run writes", file.name)));
        }
        let (current, block_size) = (self.start(&self.files[0])?, run.rows_per_block(self.source.block_size));
        let size = self.files.iter().map(|file| file.size).sum();
        Ok(Box::new(Reading { readable: self, at: 0, current, block_size, done: 0, size }))
    }
}

struct Reading {
    readable: Arc<Readable>,
    /// The number of the file in hand.
    at: usize,
    current: (Scanner, Arc<Parser>),
    block_size: usize,
    /// The bytes of the files before it, and of all.
    done: u64,
    size: u64,
}

impl Step for Reading {
    fn step(&mut self, _: Input, out: &mut Vec<Work>) -> flow::Result<Next> {
        let (readable, count) = (self.readable.clone(), self.readable.files.len());
        if self.current.0.is_finished() && self.at + 1 < count {
            (self.done, self.at) = (self.done + readable.files[self.at].size, self.at + 1);
            self.current = readable.start(&readable.files[self.at])?;
        }
        let (scanner, parser, at) = (&mut self.current.0, self.current.1.clone(), self.at);
        let records = scanner.records(self.block_size, &parser.layout.syntax, parser.columns.len() == 1)?;
        out.push(Work::later(move || readable.parse(&parser, &records, &readable.files[at].name)));
        Ok(if scanner.is_finished() && at + 1 == count { Next::Done } else { Next::Again })
    }

    fn progress(&self) -> Option<(u64, u64)> {
        Some((self.size.min(self.done + self.current.0.progress()), self.size))
    }
}
