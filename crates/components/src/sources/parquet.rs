//! `parquet-source`: reads the rows of Parquet files, in the types that the files state.

use rowstep_core::{
    CancellationToken, Column, ColumnCondition, ColumnNames, ColumnParser, ColumnSpec, ColumnType,
    Diagnostics, Error, ErrorKind, ScanPurpose, ScanRequest, Schema, plural,
};
use rowstep_formats::{
    FormatReader,
    parquet::{ParquetFile, partition_columns},
};
use rowstep_io::InputFile;
use rowstep_project::{Key, marker};

use super::file::{self, FileSourceFormat, ONCE, PATH, SourceFiles, unexpected_column};
use crate::{
    Category, ComponentKind, FileFormat, Settings,
    shared::columns::{self, ColumnsBy},
};

const COLUMNS: Key<marker::ColumnSpecs> = columns::COLUMNS
    .with_help("Types by column name, for the columns that are to be converted to another type.")
    .when_unset("as the file says");

const PARTITIONS: Key<bool> = Key::flag(
    "partitions",
    "Whether a folder such as region=north in a file's path adds the column `region` to its rows.",
)
.default(true);

pub(crate) const KIND: ComponentKind = ComponentKind {
    summary: "Reads Parquet.",
    classic_names: &["Parquet Input"],
    own_properties: &[PATH.property, COLUMNS.property, PARTITIONS.property],
    main_property: Some(PATH.name()),
    file_format: Some(FileFormat::Parquet),
    can_reject: true,
    keywords: "file read",
    ..ComponentKind::new(
        "parquet-source",
        Category::Source,
        file::prepare::<ParquetSourceConfig>,
    )
};

#[derive(Clone)]
struct ParquetSourceConfig {
    /// The columns that each file must have.
    all_columns: Schema,
    /// The columns that are read.
    parser: ColumnParser,
    /// Row groups in which no row can meet these are not read.
    conditions: Vec<ColumnCondition>,
    purpose: ScanPurpose,
    /// The columns whose stated type is not that of the first file.
    converted_columns: ColumnNames,
    /// The columns that come from the names of folders, in the types that those names have.
    partition_columns: Vec<Column>,
    first_file_rows: u64,
}

fn read_partition_columns(
    settings: &Settings,
    files: &SourceFiles,
    declared: &[ColumnSpec],
) -> Result<Vec<Column>, Diagnostics> {
    if !settings.get(PARTITIONS) {
        return Ok(Vec::new());
    }

    let mut columns;
    if files.has_ready_files()? {
        let samples = files.samples(declared)?;
        columns = partition_columns(samples.iter().map(|file| file.name.as_str()));
    } else {
        // An archived file has lost its folders, so only the project can name their columns.
        columns = partition_columns([settings.eval_text(PATH)?.as_str()]);
        columns.extend(declared.iter().map(|spec| spec.column.clone()));
    }

    // The types of a drop folder must not depend on the files that happen to be in it.
    if settings.get(ONCE) {
        for column in &mut columns {
            column.ty = ColumnType::Text;
        }
    }
    Ok(columns)
}

fn column_index(parquet: &ParquetFile, name: &str, file: &InputFile) -> Result<usize, Error> {
    parquet
        .schema
        .require_ignoring_case(name, "it")
        .map_err(|reason| Error::new(ErrorKind::Data, &file.name, reason))
}

fn column_indexes(
    parquet: &ParquetFile,
    columns: &Schema,
    file: &InputFile,
) -> Result<Vec<usize>, Error> {
    columns
        .names()
        .map(|name| column_index(parquet, name, file))
        .collect()
}

/// The columns of a file with the declared types. If all are declared, they take that order too.
fn typed_columns(
    parquet: &ParquetFile,
    declared: &[ColumnSpec],
    file: &InputFile,
) -> Result<Vec<ColumnSpec>, Error> {
    let mut specs: Vec<ColumnSpec> = parquet
        .schema
        .iter()
        .cloned()
        .map(ColumnSpec::from)
        .collect();
    for spec in declared {
        specs[column_index(parquet, &spec.column.name, file)?] = spec.clone();
    }

    if specs.len() == declared.len() {
        Ok(declared.to_vec())
    } else {
        Ok(specs)
    }
}

impl FileSourceFormat for ParquetSourceConfig {
    fn read(settings: &Settings, files: &SourceFiles) -> Result<Self, Diagnostics> {
        let declared = settings.columns(ColumnsBy::Name)?;
        let partition_columns = read_partition_columns(settings, files, &declared)?;
        let first_file = files.inspect_first(&declared, |file| {
            let mut parquet = ParquetFile::open(file)?;
            parquet.add_partition_columns(&partition_columns)?;
            Ok((typed_columns(&parquet, &declared, file)?, parquet))
        })?;

        let (specs, first_file) = first_file.unzip();
        let mut converted_columns = ColumnNames::new();
        for ColumnSpec { column, .. } in &declared {
            let stored = first_file.as_ref().and_then(|parquet| {
                Some(parquet.schema[parquet.schema.position_ignoring_case(&column.name)?].ty)
            });
            if stored != Some(column.ty) {
                converted_columns.insert(column.name.clone());
            }
        }

        let specs = specs.unwrap_or(declared);
        let parser = ColumnParser::new(specs.iter(), &settings.parse_options());
        Ok(ParquetSourceConfig {
            all_columns: parser.schema.clone(),
            parser,
            conditions: Vec::new(),
            purpose: ScanPurpose::Run,
            converted_columns,
            partition_columns,
            first_file_rows: first_file.map_or(0, |parquet| parquet.row_count),
        })
    }

    fn outputs(&self) -> Vec<Schema> {
        vec![self.parser.schema.clone()]
    }

    fn describe(&self) -> String {
        format!("Parquet, {}", plural(self.first_file_rows, "row"))
    }

    fn narrowed(&self, request: &ScanRequest) -> Option<Self> {
        let is_converted = |column: &Column| self.converted_columns.contains(&column.name);
        let indexes = request.column_indexes(&self.parser.schema, is_converted);

        // A run checks a converted column in every row.
        let may_skip_rows =
            request.purpose == ScanPurpose::Query || self.converted_columns.is_empty();
        Some(ParquetSourceConfig {
            parser: self.parser.select(&indexes),
            conditions: if may_skip_rows {
                request.conditions.clone()
            } else {
                Vec::new()
            },
            purpose: request.purpose,
            ..self.clone()
        })
    }

    fn scannable_rows(&self, file: &InputFile) -> Option<u64> {
        if !self.converted_columns.is_empty() {
            return None;
        }
        Some(ParquetFile::open(file).ok()?.row_count)
    }

    fn open(
        &self,
        file: &InputFile,
        _cancel: &CancellationToken,
    ) -> Result<Box<dyn FormatReader>, Error> {
        let mut parquet = ParquetFile::open(file)?;
        parquet.add_partition_columns(&self.partition_columns)?;

        let indexes = column_indexes(&parquet, &self.all_columns, file)?;
        if parquet.schema.len() > indexes.len()
            && let Some(extra) = (0..parquet.schema.len()).find(|index| !indexes.contains(index))
        {
            return Err(unexpected_column(file, &parquet.schema[extra].name));
        }

        for condition in &self.conditions {
            // Statistics are about the stored values, so they say nothing of a converted column.
            if let Some(column) = self.all_columns.position(&condition.column)
                && self.all_columns[column].ty == parquet.schema[indexes[column]].ty
            {
                parquet.skip_row_groups(indexes[column], &condition.test);
            }
        }

        let read_indexes = column_indexes(&parquet, &self.parser.schema, file)?;
        let reader = parquet.into_reader(self.parser.clone(), read_indexes);
        Ok(Box::new(match self.purpose {
            ScanPurpose::Run => reader,
            ScanPurpose::Query => reader.by_row_groups(),
        }))
    }
}
