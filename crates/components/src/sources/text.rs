//! `text-source`: reads the rows of delimited and fixed-width files.

use rowstep_core::{
    CancellationToken, Column, ColumnSpec, ColumnType, Diagnostics, Error, FixedPosition,
    ScanRequest, Schema, parse::ParseOptions,
};
use rowstep_formats::{
    FormatReader, Title,
    text::{
        FixedWidth, RecordType, TextLayout, TextOptions, TextParser, TextReader, TextScanner,
        TextSyntax,
    },
};
use rowstep_io::InputFile;
use rowstep_project::{ConfigValue, Key, Property, PropertyType, marker};

use super::file::{
    self, EMPTY_ROWS, ENCODING, EmptyRows, FOOTER_ROWS, FileSourceFormat, PATH, SourceFiles,
    TABLE_COLUMNS, UNITS_ROWS, open_with_columns, skipped_rows_note,
};
use super::probe::LayoutHints;
use crate::{
    Category, ComponentKind, Editor, FileFormat, Settings,
    shared::{
        columns::{ColumnsBy, read_columns, schema_of},
        parse_options::{CREDIT, DECIMAL_MARK, LEADING_ZEROS},
        text_options::{
            self, BY_BYTES, ESCAPE, Layout, LayoutProperties, NONE, NULL, QUOTE, check_within_line,
            read_delimiter, read_encoding, read_syntax, read_text_columns,
        },
    },
};

const DELIMITER: Key<marker::Text> = text_options::DELIMITER
    .with_help("The text between fields, or \"tab\".")
    .when_unset("detected: , ; tab or |");

pub(crate) const HEADER: Key<bool> = Key::flag(
    "header",
    "Whether a row names the columns. Without a header, list `columns` in the file's order. In a \
     fixed layout, a header is detected unless this is set.",
)
.default(true);

pub(crate) const SKIP_ROWS: Key<Option<usize>> =
    Key::count("skip_rows", 0, "How many lines come before the header.").when_unset("detected");

const LAYOUT: Key<Layout> =
    text_options::LAYOUT.with_help("With fixed, each of `columns` needs its `start` and `end`.");

const LINE_LENGTH: Key<Option<usize>> = text_options::LINE_LENGTH
    .with_help("With fixed, the length of every row. The file then needs no line ends.")
    .when_unset("any");

pub(crate) const RECORDS: Key<marker::Entries> = Key::entries(
    "records",
    PropertyType::RecordTypes,
    "With fixed, a port for each type of record. Each has its `code`, the position that the code \
     is `at`, and its `columns`.",
)
.when_unset("one layout");

const LINE_END: Key<marker::Text> = text_options::LINE_END
    .with_help("Other text that ends a row.")
    .when_unset("any of lf, crlf and cr");

const NUL_BYTE: Key<marker::Text> = Key::text(
    "nul_byte",
    "The text that replaces each NUL byte in text. \"none\" removes them.",
)
.when_unset("kept");

pub(crate) const KIND: ComponentKind = ComponentKind {
    summary: "Reads a CSV or fixed-width file.",
    classic_names: &["Text Data Provider"],
    own_properties: &[
        PATH.property,
        TABLE_COLUMNS.property,
        DELIMITER.property,
        HEADER.property,
        SKIP_ROWS.property,
        ENCODING.property,
        DECIMAL_MARK.property,
        LEADING_ZEROS.property,
        EMPTY_ROWS
            .with_help("What happens to a row that has nothing but delimiters.")
            .property,
        UNITS_ROWS.property,
        FOOTER_ROWS.property,
        CREDIT.property,
        LAYOUT.property,
        LINE_LENGTH.property,
        BY_BYTES.property,
        RECORDS.property,
        LINE_END.property,
        QUOTE.property,
        ESCAPE.property,
        NULL.property,
        NUL_BYTE.property,
    ],
    main_property: Some(PATH.name()),
    editor: Editor::Ruler,
    file_format: Some(FileFormat::Text),
    can_reject: true,
    keywords: "csv tsv file read input fixed width",
    ..ComponentKind::new(
        "text-source",
        Category::Source,
        file::prepare::<TextSourceConfig>,
    )
};

const LAYOUT_PROPERTIES: LayoutProperties = LayoutProperties {
    delimited_only: &[DELIMITER.name(), QUOTE.name(), ESCAPE.name()],
    fixed_only: &[LINE_LENGTH.name(), BY_BYTES.name(), RECORDS.name()],
};

/// How many rows the workbench's ruler shows.
const SAMPLE_ROWS: usize = 2000;

#[derive(Clone)]
struct TextSourceConfig {
    options: TextOptions,
    parse_options: ParseOptions,
    keeps_empty_rows: bool,
    nul_replacement: Option<String>,
    /// The layout of the first file. An empty drop folder has none.
    first_layout: Option<TextLayout>,
    /// The columns of the output. There are none if the file has record types.
    columns: Vec<ColumnSpec>,
    /// The indexes of the columns that are read, unless all are.
    selected_columns: Option<Vec<usize>>,
}

/// Reads the options other than the columns and the record types.
fn read_options(settings: &Settings) -> Result<TextOptions, Diagnostics> {
    Ok(TextOptions {
        delimiter: read_delimiter(settings)?,
        syntax: read_syntax(settings, &LAYOUT_PROPERTIES)?,
        is_quote_stated: settings.is_set(QUOTE),
        encoding: read_encoding(settings)?,
        skip_rows: settings.get(SKIP_ROWS),
        units_rows: settings.get(UNITS_ROWS),
        footer_rows: settings.get(FOOTER_ROWS),
        has_header: settings.get_if_set(HEADER),
        ..TextOptions::default()
    })
}

/// The record type that one entry of `records` describes, with these columns.
pub fn record_type(entry: &ConfigValue, columns: Vec<ColumnSpec>) -> RecordType {
    RecordType {
        code: Property::RECORD_CODE.get(entry).unwrap_or_default(),
        code_position: Property::RECORD_CODE_POSITION.get(entry).max(1),
        columns,
    }
}

fn read_record_type(entry: &ConfigValue, syntax: &TextSyntax) -> Result<RecordType, Diagnostics> {
    let mut columns = read_columns(entry, ColumnsBy::Position)?;
    check_within_line(&columns, syntax)?;

    if columns.is_empty() {
        let whole_row = FixedPosition {
            start: 1,
            end: usize::MAX,
            has_implied_point: false,
        };
        let column = Column::new("text", ColumnType::Text);
        columns.push(ColumnSpec {
            position: Some(whole_row),
            ..column.into()
        });
    }
    Ok(record_type(entry, columns))
}

/// A fixed layout has either `columns` or `records`.
fn check_fixed_columns(options: &TextOptions) -> Result<(), Diagnostics> {
    let message = match (options.columns.is_empty(), options.record_types.is_empty()) {
        (true, true) => "a fixed layout needs them, each with its `start` and `end`",
        (false, false) => "with `records`, list the columns under each record type instead",
        _ => return Ok(()),
    };
    Err(TABLE_COLUMNS.error(message).into())
}

/// Opens a file, and reads it up to its first row of data.
pub(super) fn open_text(
    file: &InputFile,
    options: &TextOptions,
) -> Result<(TextScanner, TextLayout), Error> {
    let mut scanner = TextScanner::open(file, options.encoding)?;
    let layout = options.read_layout(&mut scanner)?;
    Ok((scanner, layout))
}

pub(super) fn probe_layout(
    settings: &Settings,
    file: &InputFile,
) -> Result<LayoutHints, Diagnostics> {
    let mut options = read_options(settings)?;
    options.columns = read_text_columns(settings, &options.syntax)?;

    let mut opened = open_text(file, &options);
    let title = opened.as_ref().err().and_then(Title::behind);
    if let Some(title) = title {
        options.skip_rows = Some(title.rows);
        opened = open_text(file, &options);
    }

    Ok(LayoutHints {
        title,
        expects_decimal_commas: opened
            .is_ok_and(|(_, layout)| layout.syntax.expects_decimal_commas()),
        null_text: Some(options.syntax.null.as_str().to_owned()),
        ..LayoutHints::default()
    })
}

/// The first rows of a fixed-width source as they are in its file, and how positions count in them.
pub fn fixed_width_sample(settings: &Settings) -> Result<(Vec<String>, FixedWidth), Diagnostics> {
    let options = read_options(settings)?;
    let Some(fixed_width) = options.syntax.fixed_width else {
        return Err(LAYOUT.error("a ruler is for `layout = \"fixed\"`").into());
    };

    let records = SourceFiles::new(settings)?.inspect_first(&[], |file| {
        let (mut scanner, _) = open_text(file, &options)?;
        scanner.next_records(SAMPLE_ROWS, &options.syntax, false)
    })?;
    Ok((records.unwrap_or_default().to_lossy_strings(), fixed_width))
}

impl FileSourceFormat for TextSourceConfig {
    fn read(settings: &Settings, files: &SourceFiles) -> Result<Self, Diagnostics> {
        let mut options = read_options(settings)?;
        options.columns = read_text_columns(settings, &options.syntax)?;
        for entry in settings.config.get_entries(RECORDS.name()) {
            let record_type = read_record_type(&entry.value, &options.syntax)
                .map_err(|error| error.under(&entry.key).under(RECORDS.name()))?;
            options.record_types.push(record_type);
        }
        if options.syntax.fixed_width.is_some() {
            check_fixed_columns(&options)?;
        }

        let mut nul_replacement = None;
        if settings.is_set(NUL_BYTE) {
            let text = settings.eval_optional_text(NUL_BYTE)?;
            nul_replacement = Some(text.filter(|text| text != NONE).unwrap_or_default());
        }

        let declared = options
            .record_types
            .first()
            .map_or(&options.columns, |first| &first.columns);
        let first_layout =
            files.inspect_first(declared, |file| Ok(open_text(file, &options)?.1))?;
        let columns = first_layout
            .as_ref()
            .map_or(&options.columns, |layout| &layout.specs)
            .clone();

        Ok(TextSourceConfig {
            options,
            parse_options: settings.parse_options(),
            keeps_empty_rows: settings.get(EMPTY_ROWS) == EmptyRows::Keep,
            nul_replacement,
            first_layout,
            columns,
            selected_columns: None,
        })
    }

    fn outputs(&self) -> Vec<Schema> {
        if let Some(selected) = &self.selected_columns {
            return vec![
                selected
                    .iter()
                    .map(|&index| self.columns[index].column.clone())
                    .collect(),
            ];
        }

        let record_types = self.options.record_types.iter();
        let mut schemas: Vec<Schema> = record_types
            .map(|record| schema_of(&record.columns))
            .collect();
        if !self.columns.is_empty() {
            schemas.push(schema_of(&self.columns));
        }
        schemas
    }

    fn describe(&self) -> String {
        let Some(layout) = &self.first_layout else {
            return String::new();
        };

        let encoding = self.options.encoding.unwrap_or(encoding_rs::UTF_8).name();
        let fields = match layout.syntax.fixed_width {
            Some(_) => "fixed width".to_owned(),
            None => format!("separated by {}", layout.syntax.delimiter),
        };
        match layout.header_line {
            Some(line) => format!("{encoding}, {fields}, header on line {line}"),
            None => format!("{encoding}, {fields}, no header"),
        }
    }

    fn notes(&self) -> Vec<String> {
        let layout = self.first_layout.as_ref();
        Vec::from_iter(layout.and_then(|layout| skipped_rows_note(layout.skipped_rows)))
    }

    fn narrowed(&self, request: &ScanRequest) -> Option<Self> {
        let has_type = |column: &Column| column.ty != ColumnType::Text;
        let selected = request.column_indexes(&schema_of(&self.columns), has_type);

        let saves_work =
            selected.len() < self.columns.len() && self.options.syntax.fixed_width.is_none();
        saves_work.then(|| TextSourceConfig {
            selected_columns: Some(selected),
            ..self.clone()
        })
    }

    fn open(
        &self,
        file: &InputFile,
        _cancel: &CancellationToken,
    ) -> Result<Box<dyn FormatReader>, Error> {
        let (scanner, layout) =
            open_with_columns(file, &self.options.columns, &self.columns, |columns| {
                let options = TextOptions {
                    columns: columns.to_vec(),
                    ..self.options.clone()
                };
                let (scanner, layout) = open_text(file, &options)?;
                Ok((layout.specs.clone(), (scanner, layout)))
            })?;

        let mut parser = TextParser::new(
            &file.name,
            layout,
            &self.options,
            &self.parse_options,
            self.keeps_empty_rows,
            self.nul_replacement.clone(),
        );
        if let Some(columns) = &self.selected_columns {
            parser.select(columns.clone());
        }
        Ok(Box::new(TextReader::new(scanner, parser)))
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::TestFolder;

    fn source(properties: &str) -> String {
        format!("kind = 'text-source'\npath = 'a.txt'\n{properties}")
    }

    #[test]
    fn the_delimiter_is_detected_and_a_value_of_the_wrong_type_is_rejected() {
        let folder = TestFolder::new().with_file("a.txt", "n;t\n1;a\nx;b\n");

        let result = folder.run(&source("columns = { n = 'integer' }"), &[]);

        assert_eq!(result.ports, ["n,t\n1,a\n"]);
        assert_eq!(result.rejects.len(), 1);
    }

    #[test]
    fn each_record_type_has_its_own_port() {
        let folder = TestFolder::new().with_file("a.txt", "Htitle\nD12\nD34\n");
        let properties = "layout = 'fixed'
            records.head = { code = 'H' }
            records.detail.code = 'D'
            records.detail.columns.n = { type = 'integer', start = 2, end = 3 }";

        let result = folder.run(&source(properties), &[]);

        assert_eq!(result.ports, ["text\nHtitle\n", "n\n12\n34\n"]);
    }

    #[test]
    fn a_property_of_the_other_layout_is_refused() {
        let error = TestFolder::new().check_error(&source("line_length = 8"), &[]);

        assert_eq!(error, "line_length: needs `layout = \"fixed\"`");
    }
}
