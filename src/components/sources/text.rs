//! `text-source`: the rows of files that are delimited or of fixed width.

use std::{path::Path, sync::Arc};

use super::files::{self, DECIMAL_MARK, ENCODING, FOOTER_ROWS, Files, Format, LEADING_ZEROS, PATH};
use crate::{
    components::{
        Family, Kind, Settings,
        delimiting::{ESCAPE, NULL, QUOTE},
        settings::Placing,
    },
    flow::{self, Block, Cancel, Emit, Error, Run},
    formats::{
        InputFile, Reader,
        text::{Dialect, Fixed, Layout, Parser, RecordType, Rows, Scanner, Syntax},
    },
    model::{Column, Columns, Declared, Entry, Problem, Problems, Property, Shape, Slot, Type, spelling::Habits},
};

const MAX_WHOLE: usize = 4 << 20;

pub const KIND: Kind = Kind {
    name: "text-source",
    classic: &["Text Data Provider"],
    family: Family::Source,
    summary: "Reads a CSV or fixed-width file.",
    own_properties: &[
        PATH,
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
        ENCODING,
        DECIMAL_MARK,
        LEADING_ZEROS,
        Property::optional(
            "empty_rows",
            Shape::Choice(&["skip", "keep"]),
            "skip",
            "What becomes of a row of nothing but separators.",
        ),
        FOOTER_ROWS,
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
        Property::optional(
            "records",
            Shape::Records,
            "one layout",
            "With fixed, a port for each type of record: its `code`, the position that is `at`, and its `columns`.",
        ),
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
    ],
    can_reject: true,
    prepare: |settings, _| files::prepare(settings, Text::new),
};

struct Text {
    dialect: Dialect,
    habits: Habits,
    keeps_empty: bool,
    for_nul: Option<String>,
    /// The first file's.
    layout: Option<Layout>,
    columns: Vec<Declared>,
}

fn record_type(Entry { key, value }: &Entry, syntax: &Syntax) -> Result<RecordType, Problems> {
    let mut columns =
        syntax.fitting(Placing::Position.columns_of(value)).map_err(|problems| problems.under(key).under("records"))?;
    let whole = Slot { start: 1, end: usize::MAX, is_implied: false };
    columns
        .extend(columns.is_empty().then(|| Declared { slot: Some(whole), ..Column::new("text", Type::Text).into() }));
    Ok(RecordType::of(value, columns))
}

/// Without its columns.
fn dialect(settings: &Settings) -> Result<Dialect, Problems> {
    Ok(Dialect {
        delimiter: settings.delimiter()?,
        syntax: settings.syntax(&["delimiter", "quote", "escape"], &["line_length", "by_bytes", "records"])?,
        encoding: settings.encoding()?,
        skip_rows: settings.count("skip_rows"),
        footer_rows: settings.count("footer_rows").unwrap_or(0),
        has_header: settings.flag("header"),
        ..Dialect::default()
    })
}

fn open(file: &InputFile, dialect: &Dialect) -> flow::Result<(Scanner, Layout)> {
    let mut scanner = Scanner::open(file, dialect.encoding)?;
    dialect.read_layout(&mut scanner).map(|layout| (scanner, layout))
}

fn declared(layout: &Layout) -> Vec<Declared> {
    layout.columns.iter().map(|(_, declared)| declared.clone()).collect()
}

/// These columns of a small file that a component takes its settings from, as text. Any reject is an error.
pub fn read_whole(name: &str, base: &Path, names: &[&str]) -> flow::Result<Vec<Block>> {
    let columns: Columns = names.iter().map(|name| Column::new(*name, Type::Text)).collect();
    let listed = columns.iter().cloned().map(Declared::from).collect();
    let (dialect, mut blocks, mut size) = (Dialect { listed, ..Dialect::default() }, Vec::new(), 0);
    for file in InputFile::all(name, base)? {
        let (mut scanner, layout) = open(&file, &dialect)?;
        let (syntax, parser) =
            (layout.syntax, Parser::new(&file.name, layout, &dialect, &Habits::default(), false, None));
        while !scanner.is_finished() {
            let records = scanner.records(Run::RUN_BLOCK, &syntax, false)?;
            let emit = parser.parse(&records)?;
            size += records.size();
            if let Some(reject) = emit.rejects.first() {
                return Err(Error::at(&reject.origin, &reject.misfit));
            } else if size > MAX_WHOLE {
                return Err(Error::at(name, format!("such a file is at most {} MiB", MAX_WHOLE >> 20)));
            }
            for block in emit.outputs.iter().map(|(_, output)| &output.block) {
                let places: Vec<usize> =
                    names.iter().filter_map(|name| block.columns().position_in_any_case(name)).collect();
                blocks.push(block.pick(&columns, &places)?);
            }
        }
    }
    Ok(blocks)
}

/// Rows that stand in a project's text, with commas and a header. A column has the type that follows a colon in its
/// heading, or else that of the `known` column of its name.
pub fn read_inline(name: &str, text: &str, known: &[Declared], habits: &Habits) -> flow::Result<(Columns, Vec<Emit>)> {
    let kept = tempfile::NamedTempFile::new().and_then(|kept| std::fs::write(&kept, text).map(|()| kept));
    let kept = kept.map_err(|error| Error::io(name, &error))?;
    let file = InputFile::at(name.to_owned(), kept.path().to_owned())?;
    let mut dialect = Dialect {
        delimiter: Some(Syntax::default().delimiter),
        skip_rows: Some(0),
        has_header: Some(true),
        ..Dialect::default()
    };
    let mut columns = Vec::new();
    for Declared { column: heading, .. } in declared(&open(&file, &dialect)?.1) {
        let typed = heading
            .name
            .rsplit_once(':')
            .and_then(|(name, ty)| Some(Declared::from(Column::new(name, ty.parse().ok()?))));
        let known = || known.iter().find(|own| own.column.name.eq_ignore_ascii_case(&heading.name)).cloned();
        let Declared { column, format, .. } = typed.or_else(known).unwrap_or(heading.clone().into());
        dialect.listed.push(Declared { format, ..Column::new(heading.name, column.ty).into() });
        columns.push(column);
    }
    let ((mut scanner, layout), columns) = (open(&file, &dialect)?, columns.into_iter().collect::<Columns>());
    let (syntax, mut emits) = (layout.syntax, Vec::new());
    let parser = Parser::new(name, layout, &dialect, habits, true, None);
    while !scanner.is_finished() {
        let mut emit = parser.parse(&scanner.records(Run::RUN_BLOCK, &syntax, columns.len() == 1)?)?;
        for (_, output) in &mut emit.outputs {
            output.block = output.block.with(columns.clone(), output.block.arrays().to_vec())?;
        }
        emits.push(emit);
    }
    Ok((columns, emits))
}

/// The first rows of a source of fixed width as they stand in its file, and how positions count in them.
pub fn ruled_lines(settings: &Settings) -> Result<(Vec<String>, Fixed), Problems> {
    let dialect = dialect(settings)?;
    let fixed = dialect.syntax.fixed.ok_or_else(|| Problem::of("layout", "a ruler is for `layout = \"fixed\"`"))?;
    let lines =
        Files::new(settings)?.first(&[], |file| open(file, &dialect)?.0.records(2000, &dialect.syntax, false))?;
    Ok((lines.unwrap_or_default().texts(), fixed))
}

impl Text {
    fn new(settings: &Settings, files: &Files) -> Result<Text, Problems> {
        let mut dialect = dialect(settings)?;
        dialect.listed = settings.text_columns(&dialect.syntax)?;
        dialect.records = settings
            .entries("records")
            .iter()
            .map(|own| record_type(own, &dialect.syntax))
            .collect::<Result<_, _>>()?;
        if dialect.syntax.fixed.is_some() && dialect.listed.is_empty() == dialect.records.is_empty() {
            let cause = if dialect.listed.is_empty() {
                "a fixed layout needs them, each with its `start` and `end`"
            } else {
                "with `records`, each of those has its own"
            };
            return Err(Problem::of("columns", cause).into());
        }
        let for_nul = settings.text("nul_byte")?.filter(|text| text != "none").unwrap_or_default();
        let stated = dialect.records.first().map_or(&dialect.listed, |first| &first.columns);
        let layout = files.first(stated, |file| open(file, &dialect).map(|(_, layout)| layout))?;
        Ok(Text {
            habits: settings.habits(),
            keeps_empty: settings.raw("empty_rows") == Some("keep"),
            for_nul: settings.has("nul_byte").then_some(for_nul),
            columns: layout.as_ref().map_or(dialect.listed.clone(), declared),
            layout,
            dialect,
        })
    }
}

impl Format for Text {
    fn outputs(&self) -> Vec<Columns> {
        let layouts = self
            .dialect
            .records
            .iter()
            .map(|own| &own.columns)
            .chain(Some(&self.columns).filter(|own| !own.is_empty()));
        layouts.map(|own| own.iter().map(|own| own.column.clone()).collect()).collect()
    }

    fn described(&self) -> String {
        let Some(Layout { header_line, syntax, .. }) = &self.layout else { return String::new() };
        let header = header_line.map_or("no header".into(), |line| format!("header on line {line}"));
        let parting = syntax.fixed.map_or(format!("separated by {}", syntax.delimiter), |_| "fixed width".into());
        format!("{}, {parting}, {header}", self.dialect.encoding.unwrap_or(encoding_rs::UTF_8).name())
    }

    fn start(&self, file: &InputFile, _: &Cancel) -> flow::Result<Box<dyn Reader>> {
        let (scanner, layout) = files::with_columns(file, [&self.dialect.listed, &self.columns], |listed| {
            open(file, &Dialect { listed: listed.to_vec(), ..self.dialect.clone() }).map(|own| (declared(&own.1), own))
        })?;
        let parser =
            Parser::new(&file.name, layout, &self.dialect, &self.habits, self.keeps_empty, self.for_nul.clone());
        Ok(Box::new(Rows(scanner, Arc::new(parser))))
    }
}
