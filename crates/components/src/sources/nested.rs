//! What the sources of JSON and XML records share: each field of a record becomes a column.
//!
//! Records may differ in their fields. So, unless the project lists all columns, schema inference
//! reads every file once before the run.

use std::sync::Arc;

use rowstep_core::{
    CancellationToken, Column, ColumnNames, ColumnSpec, ColumnType, Diagnostics, Error,
    ScanRequest, Schema,
};
use rowstep_formats::{
    FormatReader,
    flatten::{FieldMapping, FlatRecords, PathSyntax, SchemaInference},
    json::{JsonOptions, JsonReader},
    xml::{RecordOptions, XmlNames, XmlReader},
};
use rowstep_io::InputFile;
use rowstep_project::{Key, choices, marker};

use super::file::{ONCE, PATH, SourceFiles, unreadable};
use crate::{Settings, shared::columns};

/// A query first tries the fields of this many blocks of records.
const TENTATIVE_BLOCKS: usize = 3;

pub(super) const COLUMNS: Key<marker::ColumnSpecs> = columns::COLUMNS
    .with_help(
        "Types by field, as in \"address.city\". A column that has a `path` to its field can have \
         any name.",
    )
    .when_unset("a column for each field");

choices! {
    pub(crate) enum Fields {
        All = "all",
        Listed = "listed",
    }
}

pub(crate) const FIELDS: Key<Fields> = Key::choice(
    "fields",
    "With all, schema inference reads the files once before the run to find every field. With \
     listed, only `columns` are read, and a missing field is NULL.",
)
.default_choice("all");

/// Whether a document that has no records where they are expected is simply empty. In a drop folder
/// it is an error, because the file would otherwise be recorded as loaded and be archived.
pub(super) fn allows_missing_records(settings: &Settings) -> bool {
    settings.get(FIELDS) == Fields::Listed && !settings.get(ONCE)
}

/// Everything that decides which records and fields a file has.
#[derive(Clone, PartialEq)]
pub(super) enum RecordFormat {
    Json(JsonOptions),
    Xml(RecordOptions),
}

#[derive(Clone, Default)]
struct InferredFields {
    inference: SchemaInference,
    /// How the paths of the fields spell the names of XML.
    names: XmlNames,
}

impl RecordFormat {
    fn open(
        &self,
        file: &InputFile,
        names: &XmlNames,
    ) -> Result<Box<dyn FormatReader<FlatRecords>>, Error> {
        Ok(match self {
            RecordFormat::Json(options) => Box::new(JsonReader::open(file, options)?),
            RecordFormat::Xml(options) => Box::new(XmlReader::open(file, options, names.clone())?),
        })
    }

    fn path_syntax(&self) -> PathSyntax {
        match self {
            RecordFormat::Json(_) => PathSyntax::Json,
            RecordFormat::Xml(_) => PathSyntax::Xml,
        }
    }

    fn listed_names(&self) -> XmlNames {
        match self {
            RecordFormat::Json(_) => XmlNames::default(),
            RecordFormat::Xml(options) => options.listed_names(),
        }
    }

    /// Finds the fields of the files, or takes them from the cache.
    fn fields(&self, settings: &Settings, files: &[InputFile]) -> Result<InferredFields, Error> {
        let cache = &settings.context.inference_cache;
        let RecordFormat::Json(options) = self else {
            return cache.get_or_infer(self, files, || {
                self.infer(files, usize::MAX, &settings.cancel())
            });
        };
        if settings.context.read_purpose.is_tentative() {
            return self.infer(
                &files[..files.len().min(1)],
                TENTATIVE_BLOCKS,
                &settings.cancel(),
            );
        }

        // Inferring types lists the columns, which seldom changes the fields.
        let unlisted = RecordFormat::Json(JsonOptions {
            flattener: Arc::default(),
            ..options.clone()
        });
        match cache.get::<_, InferredFields>(&unlisted, files) {
            Some(fields) if options.flattener.is_default_for(fields.inference.paths()) => {
                Ok(fields)
            }
            _ => cache.get_or_infer(self, files, || {
                self.infer(files, usize::MAX, &settings.cancel())
            }),
        }
    }

    /// `max_blocks` limits how much of each JSON file is read.
    fn infer(
        &self,
        files: &[InputFile],
        max_blocks: usize,
        cancel: &CancellationToken,
    ) -> Result<InferredFields, Error> {
        match self {
            RecordFormat::Json(options) => {
                let mut fields = InferredFields::default();
                for file in files {
                    let mut reader = JsonReader::open(file, options)?;
                    fields
                        .inference
                        .scan_file(&file.name, &mut reader, max_blocks, cancel)?;
                }
                Ok(fields)
            }
            RecordFormat::Xml(options) => {
                let (inference, names) = options.infer(files, cancel)?;
                Ok(InferredFields { inference, names })
            }
        }
    }
}

/// Reads records as rows.
#[derive(Clone)]
pub(super) struct NestedRecords {
    format: RecordFormat,
    /// The columns that the project lists with a type other than text.
    typed_columns: ColumnNames,
    mapping: Arc<FieldMapping>,
    names: XmlNames,
}

impl NestedRecords {
    pub fn new(
        settings: &Settings,
        files: &SourceFiles,
        format: RecordFormat,
        declared: &[ColumnSpec],
    ) -> Result<NestedRecords, Diagnostics> {
        let parse_options = settings.parse_options();
        let syntax = format.path_syntax();
        let mut names = format.listed_names();

        let mapping = match settings.get(FIELDS) {
            Fields::Listed if declared.is_empty() => {
                return Err(FIELDS.error("no `columns` are listed").into());
            }
            Fields::Listed => {
                // No file is needed for the schema, but one that cannot be opened is reported now.
                files.inspect_first(declared, |file| format.open(file, &names))?;
                FieldMapping::from_listed(declared, syntax, &parse_options)
            }
            Fields::All => {
                let samples = files.samples(declared)?;
                let fields = format.fields(settings, samples).map_err(unreadable)?;
                names = fields.names;

                let first_name = samples.first().map_or("", |file| &file.name);
                FieldMapping::from_inferred(&fields.inference, declared, syntax, &parse_options)
                    .map_err(|reason| PATH.error(format!("{first_name}: {reason}")).external())?
            }
        };

        let typed = declared
            .iter()
            .filter(|spec| spec.column.ty != ColumnType::Text);
        Ok(NestedRecords {
            format,
            typed_columns: typed.map(|spec| spec.column.name.clone()).collect(),
            mapping: Arc::new(mapping),
            names,
        })
    }

    pub fn schema(&self) -> Schema {
        self.mapping.parser.schema.clone()
    }

    pub fn narrowed(&self, request: &ScanRequest) -> NestedRecords {
        let is_typed = |column: &Column| self.typed_columns.contains(&column.name);
        let columns = request.column_indexes(&self.mapping.parser.schema, is_typed);
        NestedRecords {
            mapping: Arc::new(self.mapping.select(&columns)),
            ..self.clone()
        }
    }

    pub fn open(&self, file: &InputFile) -> Result<Box<dyn FormatReader>, Error> {
        let records = self.format.open(file, &self.names)?;
        Ok(self.mapping.clone().into_reader(&file.name, records))
    }
}
