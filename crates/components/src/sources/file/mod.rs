//! What every file source does, whatever its format: it finds the files that `path` means, and
//! reads them one after the other.
//!
//! A format implements [`FileSourceFormat`], and uses [`prepare`] in its kind. The schema comes
//! from the files that exist at the check, and every file of the run must then fit that schema.

mod change_watch;
mod drop_folder;
mod listing;
mod operator;

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use rowstep_core::{
    CancellationToken, Column, ColumnSpec, ColumnType, Diagnostic, Diagnostics, Error, ErrorKind,
    IncrementalSource, Mode, Operator, OperatorPlan, RunContext, ScanRequest, Schema, TargetId,
    plural,
};
use rowstep_formats::FormatReader;
use rowstep_io::InputFile;
use rowstep_project::{Key, Property, choices, marker};

use self::drop_folder::DropFolder;
pub(crate) use self::drop_folder::ONCE;
use self::listing::Listing;
pub(crate) use self::listing::SourceFiles;
use self::operator::FileSourceOperator;
use crate::{
    Settings,
    kind::Prepared,
    shared::{
        columns,
        properties::{self, BLOCK_SIZE},
        text_options,
    },
};

pub(crate) const PATH: Key<marker::Text> = properties::PATH.with_help(
    "A file, a pattern such as in/*.csv, or - for standard input. It may be compressed with gzip \
     or zstd.",
);

pub(crate) const ENCODING: Key<marker::Text> = text_options::ENCODING.with_help(
    "The character encoding, such as windows-1252 or utf-16le. A byte order mark overrides it.",
);

/// The `columns` of a file that has a header and rows.
pub(crate) const TABLE_COLUMNS: Key<marker::ColumnSpecs> = columns::COLUMNS
    .with_help("Types by column name. A column that is not listed is read as text.")
    .when_unset("all text");

pub(crate) const UNITS_ROWS: Key<usize> = Key::count(
    "units_rows",
    0,
    "How many rows right below the header are not data, such as a row of units.",
)
.default(0);

pub(crate) const FOOTER_ROWS: Key<usize> = Key::count(
    "footer_rows",
    0,
    "How many rows at the end are not data. Blank rows do not count.",
)
.default(0);

choices! {
    pub(crate) enum EmptyRows {
        Skip = "skip",
        Keep = "keep",
    }
}

pub(crate) const EMPTY_ROWS: Key<EmptyRows> =
    Key::choice("empty_rows", "What happens to a row that has no values.").default_choice("skip");

const FILE_COLUMN: Key<marker::Text> = Key::text(
    "file_column",
    "The name of a column to add, which holds the name of each row's file.",
);

const LINE_COLUMN: Key<marker::Text> = Key::text(
    "line_column",
    "The name of a column to add, which holds each row's line or number in its file.",
);

/// The properties that every file source has, in addition to those of its format.
pub const COMMON_PROPERTIES: &[Property] = &[
    FILE_COLUMN.property,
    LINE_COLUMN.property,
    ONCE.property,
    drop_folder::ARCHIVE.property,
    drop_folder::QUIET_SECONDS.property,
    BLOCK_SIZE.property,
];

/// The config of a file source: its format's settings, and the schema that its files have.
pub(crate) trait FileSourceFormat: Sized + Send + Sync + 'static {
    /// Decodes the settings, and looks at the files to find the schema.
    fn read(settings: &Settings, files: &SourceFiles) -> Result<Self, Diagnostics>;

    /// The schema of each output port.
    fn outputs(&self) -> Vec<Schema>;

    /// How the first file is read, in a few words.
    fn describe(&self) -> String;

    /// What a user should know about how the files are read.
    fn notes(&self) -> Vec<String> {
        Vec::new()
    }

    /// The same format, reading only what a request needs. See [`OperatorPlan::narrowed`].
    fn narrowed(&self, _request: &ScanRequest) -> Option<Self> {
        None
    }

    /// The number of rows in a file, if a query may scan it. See [`OperatorPlan::scannable_rows`].
    fn scannable_rows(&self, _file: &InputFile) -> Option<u64> {
        None
    }

    /// Opens one file. It fails if the file does not fit the schema.
    fn open(
        &self,
        file: &InputFile,
        cancel: &CancellationToken,
    ) -> Result<Box<dyn FormatReader>, Error>;
}

/// The `prepare` of a file source. A source has no inputs to wait for, so it always has a plan.
pub(crate) fn prepare<F: FileSourceFormat>(
    settings: &Settings,
    _inputs: Option<&[Schema]>,
) -> Prepared {
    let files = SourceFiles::new(settings)?;
    let format = F::read(settings, &files)?;

    let mut outputs = format.outputs();
    let adds_file_column = add_column(settings, FILE_COLUMN, ColumnType::Text, &mut outputs)?;
    let adds_line_column = add_column(settings, LINE_COLUMN, ColumnType::Integer, &mut outputs)?;

    Ok(Some(Arc::new(FileSourcePlan {
        component: settings.name.to_owned(),
        listing: files.listing()?.clone(),
        path: files.path,
        drop_folder: files.drop_folder,
        format,
        outputs,
        adds_file_column,
        adds_line_column,
        block_size: settings.get(BLOCK_SIZE),
    })))
}

/// Appends the column that `key` names to every output. Returns whether it names one.
fn add_column(
    settings: &Settings,
    key: Key<marker::Text>,
    ty: ColumnType,
    outputs: &mut [Schema],
) -> Result<bool, Diagnostics> {
    let Some(name) = settings.eval_optional_text(key)? else {
        return Ok(false);
    };

    for schema in outputs {
        if schema.position_ignoring_case(&name).is_some() {
            return Err(key
                .error(format!("the file has a column `{name}` of its own"))
                .into());
        }
        *schema = schema
            .iter()
            .cloned()
            .chain([Column::new(&name, ty)])
            .collect();
    }
    Ok(true)
}

struct FileSourcePlan<F> {
    component: String,
    /// The `path`, with its brackets evaluated.
    path: String,
    listing: Listing,
    drop_folder: Option<DropFolder>,
    format: F,
    /// With the added columns.
    outputs: Vec<Schema>,
    adds_file_column: bool,
    adds_line_column: bool,
    block_size: Option<usize>,
}

impl<F> FileSourcePlan<F> {
    /// Refuses a pattern or a drop folder that matches a file which this run writes, because the
    /// next run would read its own output. A file that is named exactly may be read and replaced.
    fn check_reads_no_target(&self, run: &RunContext) -> Result<(), Error> {
        for file in &self.listing.ready {
            let is_named_exactly = file.name == self.path && self.drop_folder.is_none();
            if !is_named_exactly
                && let Some(path) = &file.path
                && run
                    .written_targets
                    .contains(&TargetId::File(TargetId::real_path(path)))
            {
                let message = format!("it matches {}, which this run writes", file.name);
                return Err(Error::new(ErrorKind::Config, &self.path, message));
            }
        }
        Ok(())
    }
}

impl<F: FileSourceFormat> OperatorPlan for FileSourcePlan<F> {
    fn outputs(&self) -> Vec<Schema> {
        self.outputs.clone()
    }

    fn open(self: Arc<Self>, run: &RunContext) -> Result<Box<dyn Operator>, Error> {
        self.check_reads_no_target(run)?;
        Ok(Box::new(FileSourceOperator::open(self, run)?))
    }

    fn describe(&self) -> String {
        let format = self.format.describe();
        match self.listing.samples.as_slice() {
            [] => format!("{}: no file yet", self.path),
            [only] => format!("{}: {format}", only.name),
            [first, others @ ..] => format!("{} and {} more: {format}", first.name, others.len()),
        }
    }

    fn incremental(&self) -> Option<&IncrementalSource> {
        self.drop_folder.as_ref().map(|folder| &folder.incremental)
    }

    fn narrowed(&self, request: &ScanRequest) -> Option<Arc<dyn OperatorPlan>> {
        if self.drop_folder.is_some() {
            return None;
        }
        let format = self.format.narrowed(request)?;

        let added_count = usize::from(self.adds_file_column) + usize::from(self.adds_line_column);
        let mut outputs = format.outputs();
        for (schema, whole) in outputs.iter_mut().zip(&self.outputs) {
            let added = whole.iter().skip(whole.len() - added_count);
            *schema = schema.iter().chain(added).cloned().collect();
        }

        Some(Arc::new(FileSourcePlan {
            component: self.component.clone(),
            path: self.path.clone(),
            listing: self.listing.clone(),
            drop_folder: None,
            format,
            outputs,
            adds_file_column: self.adds_file_column,
            adds_line_column: self.adds_line_column,
            block_size: self.block_size,
        }))
    }

    fn scannable_rows(&self) -> Option<u64> {
        if self.drop_folder.is_some() {
            return None;
        }

        // A file that cannot be opened is reported when it is read in the usual way.
        let rows_of = |file| catch_panic(file, || Ok(self.format.scannable_rows(file))).ok()?;
        self.listing.ready.iter().map(rows_of).sum()
    }

    fn may_read(&self, target: &TargetId, _table: &str) -> bool {
        let TargetId::File(target) = target else {
            return false;
        };

        // Resolving a path is slow, so do it only where it can lead to the target.
        let paths = self
            .listing
            .ready
            .iter()
            .filter_map(|file| file.path.as_ref());
        paths
            .filter(|path| path.file_name() == target.file_name() || path.is_symlink())
            .any(|path| TargetId::real_path(path) == *target)
    }

    fn notes(&self, _mode: Mode) -> Vec<String> {
        let mut notes = Vec::new();
        for file in &self.listing.arriving {
            notes.push(format!(
                "{} is still arriving, and waits for a later run.",
                file.name
            ));
        }
        notes.extend(self.format.notes());
        notes
    }
}

/// The note that a source has found its header below this many rows of text.
pub(crate) fn skipped_rows_note(count: usize) -> Option<String> {
    let rows = plural(count as u64, "row");
    (count > 0).then(|| format!("It skips {rows} of text above the header."))
}

/// A problem with a source's files, and not with the project's text.
pub(crate) fn unreadable(error: Error) -> Diagnostic {
    PATH.error(error).external()
}

/// Turns a panic into an error. The libraries for Parquet and workbooks trust some of the numbers
/// in a file, and can panic if the file is damaged.
pub(crate) fn catch_panic<T>(
    file: &InputFile,
    read: impl FnOnce() -> Result<T, Error>,
) -> Result<T, Error> {
    catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(|_| {
        Err(Error::new(
            ErrorKind::Data,
            &file.name,
            "the file is damaged",
        ))
    })
}

/// Opens a file that has a header, so that it gives the `expected` columns in their order. Each
/// file has its own header, which may have those columns in any order but must have no others.
///
/// `open` takes the columns to list, and returns the columns that the file then has. It is first
/// called with the columns that the project has `declared`, which is all that most files need.
pub(crate) fn open_with_columns<T>(
    file: &InputFile,
    declared: &[ColumnSpec],
    expected: &[ColumnSpec],
    open: impl Fn(&[ColumnSpec]) -> Result<(Vec<ColumnSpec>, T), Error>,
) -> Result<T, Error> {
    let (found, reader) = open(declared)?;
    if found == expected {
        return Ok(reader);
    }
    drop(reader);

    let (found, reader) = open(expected)?;
    match found.iter().find(|spec| !expected.contains(spec)) {
        Some(extra) => Err(unexpected_column(file, &extra.column.name)),
        None => Ok(reader),
    }
}

pub(crate) fn unexpected_column(file: &InputFile, column: &str) -> Error {
    let message =
        format!("it has a column `{column}`, which the first file did not have at the check");
    Error::new(ErrorKind::Data, &file.name, message)
}

#[cfg(test)]
mod tests {
    use crate::testing::TestFolder;

    const SOURCE: &str = "kind = 'text-source'\npath = '*.csv'";

    #[test]
    fn files_are_read_in_order_and_may_order_their_columns_differently() {
        let folder = TestFolder::new()
            .with_file("a.csv", "x,y\n1,2\n")
            .with_file("b.csv", "y,x\n4,3\n");

        let result = folder.run(
            &format!("{SOURCE}\nfile_column = 'file'\nline_column = 'line'"),
            &[],
        );

        assert_eq!(result.ports, ["x,y,file,line\n1,2,a.csv,2\n3,4,b.csv,2\n"]);
    }

    #[test]
    fn a_later_file_with_another_column_fails_the_run() {
        let folder = TestFolder::new()
            .with_file("a.csv", "x,y\n1,2\n")
            .with_file("b.csv", "x,y,z\n3,4,5\n");

        let error = folder.run(SOURCE, &[]).error.unwrap();

        assert!(error.starts_with("b.csv: it has a column `z`"), "{error}");
    }
}
