//! `excel-source`: reads the rows of one sheet of a workbook.

use rowstep_core::{CancellationToken, ColumnSpec, Diagnostics, Error, Schema};
use rowstep_formats::{
    FormatReader, Title,
    excel::{ExcelOptions, SheetReader},
};
use rowstep_io::InputFile;
use rowstep_project::{Key, PropertyType, marker};

use super::file::{
    self, EMPTY_ROWS, EmptyRows, FOOTER_ROWS, FileSourceFormat, PATH, SourceFiles, TABLE_COLUMNS,
    UNITS_ROWS, catch_panic, open_with_columns, skipped_rows_note, unreadable,
};
use super::probe::LayoutHints;
use crate::{
    Category, ComponentKind, FileFormat, Settings,
    shared::{
        columns::{ColumnsBy, schema_of},
        parse_options::{DECIMAL_MARK, LEADING_ZEROS},
    },
};

pub(crate) const SHEET: Key<marker::Text> = Key::text("sheet", "The name of the sheet.")
    .when_unset("the first, or the one with the listed columns");

pub(crate) const RANGE: Key<marker::Text> = Key::text(
    "range",
    "The cells of the table, including its header: B3:F200, B3:F, B:F or B3.",
)
.when_unset("detected");

const HEADER: Key<bool> = Key::flag(
    "header",
    "Whether a row names the columns. Without a header, list `columns` in the sheet's order.",
)
.default(true);

const SKIP_ROWS: Key<Option<usize>> =
    Key::count("skip_rows", 0, "How many rows come before the header.").when_unset("detected");

const NULL: Key<Vec<String>> = Key::names(
    "null",
    PropertyType::Names,
    "The errors or texts that are read as NULL, such as #N/A.",
)
.when_unset("only an empty cell");

pub(crate) const KIND: ComponentKind = ComponentKind {
    summary: "Reads a sheet of an xlsx, xlsb, xls or ods workbook.",
    classic_names: &["Excel Input", "Spreadsheet"],
    own_properties: &[
        PATH.property,
        SHEET.property,
        RANGE.property,
        TABLE_COLUMNS.property,
        HEADER.property,
        SKIP_ROWS.property,
        UNITS_ROWS.property,
        FOOTER_ROWS.property,
        EMPTY_ROWS.property,
        NULL.property,
        DECIMAL_MARK.property,
        LEADING_ZEROS.property,
    ],
    main_property: Some(PATH.name()),
    file_format: Some(FileFormat::Workbook),
    can_reject: true,
    keywords: "xlsx ods workbook spreadsheet sheet file read",
    ..ComponentKind::new(
        "excel-source",
        Category::Source,
        file::prepare::<ExcelSourceConfig>,
    )
};

/// What the source finds in one workbook.
#[derive(Clone, Default)]
struct SheetLayout {
    name: String,
    other_sheets: Vec<String>,
    header_row: Option<u32>,
    skipped_rows: usize,
    columns: Vec<ColumnSpec>,
    text_point_columns: Vec<usize>,
}

impl SheetLayout {
    /// Opening a workbook is slow, so the result is cached.
    fn of(settings: &Settings, file: &InputFile, options: &ExcelOptions) -> Result<Self, Error> {
        let cache = settings.context.inference_cache;
        cache.get_or_infer(options, std::slice::from_ref(file), || {
            SheetLayout::detect(file, options)
        })
    }

    fn detect(file: &InputFile, options: &ExcelOptions) -> Result<SheetLayout, Error> {
        let reader = catch_panic(file, || SheetReader::open(file, options))?;
        Ok(SheetLayout {
            name: reader.sheet_name().to_owned(),
            other_sheets: reader.other_sheet_names().to_vec(),
            header_row: reader.header_row,
            skipped_rows: reader.skipped_rows,
            text_point_columns: reader.text_point_columns(),
            columns: reader.columns,
        })
    }
}

struct ExcelSourceConfig {
    options: ExcelOptions,
    /// The layout of the first file.
    layout: SheetLayout,
}

fn read_options(settings: &Settings) -> Result<ExcelOptions, Diagnostics> {
    let sheet = settings.eval_optional_text(SHEET)?;
    let range = match settings.eval_optional_text(RANGE)? {
        Some(text) => Some(text.parse().map_err(|reason| RANGE.error(reason))?),
        None => None,
    };

    let parse_options = settings.parse_options();
    let is_inferring = settings.context.read_purpose.is_inferring();

    Ok(ExcelOptions {
        sheet,
        range,
        has_header: settings.get(HEADER),
        skip_rows: settings.get(SKIP_ROWS),
        units_rows: settings.get(UNITS_ROWS),
        footer_rows: settings.get(FOOTER_ROWS),
        keeps_empty_rows: settings.get(EMPTY_ROWS) == EmptyRows::Keep,
        null_texts: settings.get(NULL),
        columns: settings.columns(ColumnsBy::Name)?,
        shows_decimal_commas: is_inferring && parse_options.decimal_mark == Some(','),
        parse_options,
    })
}

pub(super) fn probe_layout(
    settings: &Settings,
    file: &InputFile,
) -> Result<LayoutHints, Diagnostics> {
    let layout = SheetLayout::of(settings, file, &read_options(settings)?);

    let mut hints = LayoutHints::default();
    match layout {
        Ok(layout) => hints.text_point_columns = layout.text_point_columns,
        Err(error) => hints.title = Title::behind(&error),
    }
    Ok(hints)
}

impl FileSourceFormat for ExcelSourceConfig {
    fn read(settings: &Settings, files: &SourceFiles) -> Result<Self, Diagnostics> {
        let options = read_options(settings)?;

        let layout = match files.samples(&options.columns)? {
            [] => SheetLayout {
                columns: options.columns.clone(),
                ..SheetLayout::default()
            },
            [first, ..] => SheetLayout::of(settings, first, &options).map_err(unreadable)?,
        };
        Ok(ExcelSourceConfig { options, layout })
    }

    fn outputs(&self) -> Vec<Schema> {
        vec![schema_of(&self.layout.columns)]
    }

    fn describe(&self) -> String {
        match self.layout.header_row {
            Some(row) => format!("sheet {}, header in row {row}", self.layout.name),
            None => format!("sheet {}, no header", self.layout.name),
        }
    }

    fn notes(&self) -> Vec<String> {
        let SheetLayout {
            name, other_sheets, ..
        } = &self.layout;
        let mut notes = Vec::from_iter(skipped_rows_note(self.layout.skipped_rows));

        if self.options.sheet.is_none() && !other_sheets.is_empty() {
            let others = other_sheets.join(", ");
            notes.push(format!(
                "It reads the sheet {name}, and not {others}; `sheet` chooses one."
            ));
        }
        notes
    }

    fn open(
        &self,
        file: &InputFile,
        _cancel: &CancellationToken,
    ) -> Result<Box<dyn FormatReader>, Error> {
        let reader = open_with_columns(
            file,
            &self.options.columns,
            &self.layout.columns,
            |columns| {
                let options = ExcelOptions {
                    columns: columns.to_vec(),
                    ..self.options.clone()
                };
                let reader = SheetReader::open(file, &options)?;
                Ok((reader.columns.clone(), reader))
            },
        )?;
        Ok(Box::new(reader))
    }
}
