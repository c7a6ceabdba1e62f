//! Opens a file as a table for an ad hoc query, through the same source that a project would use.

use std::sync::{Arc, atomic::AtomicBool};

use rowstep_components::{
    FileFormat, ReadPurpose, file_source_config, find_kind, keys, property_names,
};
use rowstep_core::{Diagnostic, OperatorPlan, REJECTS_PORT, Schema, TableSource};
use rowstep_io::InputFile;
use rowstep_project::{COMPONENTS_KEY, ConfigValue};

use super::{
    AdHocQuery, InferredSchema, SampleSize,
    file_table::{FileTable, Proof, RejectAdvice, ScanRules, estimate_rows},
    infer_schema,
    single_component::single_component_project,
};
use crate::{CheckOptions, check, refactor::all_links};

/// The name of the source in the project that is made for a file.
const SOURCE_NAME: &str = "file";

/// The rows that the planner of a join assumes for a source whose size nothing shows.
const UNKNOWN_ROWS: usize = 1 << 20;

#[derive(Clone, Default)]
pub struct QueryFile {
    /// The table's name in the query.
    pub table: String,
    pub path: String,
    /// The project's source for this file, whose settings then apply.
    pub component: Option<String>,
    /// The index of that source's port.
    pub port: usize,
    /// Properties to set on the source, such as a delimiter.
    pub extra_settings: ConfigValue,
    /// Whether every column is read as text, and not as the type that its values suggest.
    pub is_text: bool,
}

/// A file that is ready to be scanned.
pub(super) struct OpenFile {
    pub schema: Schema,
    pub table: Arc<dyn TableSource>,
    /// What schema inference has assumed about the file, in one line.
    pub summary: Option<String>,
    /// Whether the types come from the first rows only. A scan then fails at any row that could
    /// change what inference says, so a scan that succeeds has proved the types for its rows.
    pub is_tentative: bool,
    /// Whether the schema is known to lack no column. For nested records with tentative types, that
    /// is so once a scan has reached their end without failing.
    pub has_all_fields: Arc<AtomicBool>,
}

impl AdHocQuery {
    /// The settings of a source that reads a file. Unless a query has already read the whole file,
    /// the types are those of its first rows.
    pub fn source_settings(&self, file: &QueryFile) -> Result<ConfigValue, Diagnostic> {
        let inferred = self.infer(file, SampleSize::FirstRows)?;
        Ok(self.complete_settings(file, inferred.as_ref()))
    }

    /// The columns of a file as [`AdHocQuery::source_settings`] has them, and its estimated number of rows.
    pub fn describe_file(&self, file: &QueryFile) -> Result<(Schema, usize), Diagnostic> {
        let opened = self.open_file(file, SampleSize::FirstRows)?;
        Ok((opened.schema, opened.table.estimated_rows()))
    }

    fn project_source(&self, file: &QueryFile) -> Option<&ConfigValue> {
        let name = file.component.as_ref()?;
        self.project.root.get_path(&[COMPONENTS_KEY, name])
    }

    /// The settings that the project and the user state for a file.
    fn stated_settings(&self, file: &QueryFile) -> ConfigValue {
        let mut settings = match self.project_source(file) {
            Some(settings) => settings.clone(),
            None => ConfigValue::table(file_source_config(&file.path)),
        };
        for entry in file.extra_settings.entries() {
            settings.set_path(&[&entry.key], Some(entry.value.clone()));
        }
        settings
    }

    fn complete_settings(
        &self,
        file: &QueryFile,
        inferred: Option<&InferredSchema>,
    ) -> ConfigValue {
        let mut settings = self.stated_settings(file);
        for (key, value) in inferred.iter().flat_map(|inferred| inferred.settings()) {
            settings.set_path(&[key], value);
        }

        if file.is_text {
            make_columns_text(&mut settings);
        }
        settings
    }

    /// Infers the schema of a file, unless the project or the file itself states it. The result for
    /// all rows is cached, and is then also the answer for the first rows.
    fn infer(
        &self,
        file: &QueryFile,
        size: SampleSize,
    ) -> Result<Option<InferredSchema>, Diagnostic> {
        let settings = self.stated_settings(file);

        // Reading as text needs the list of columns too.
        let is_untyped = find_kind(&settings).is_some_and(|kind| kind.reads_untyped_files());
        let has_several_tables = [property_names::PORTS, property_names::RECORDS]
            .iter()
            .any(|key| settings.get(key).is_some());
        if self.project_source(file).is_some()
            || has_several_tables
            || !(is_untyped || file.is_text)
        {
            return Ok(None);
        }

        let options = &self.options;
        let project = single_component_project(&self.project.root, SOURCE_NAME, settings);
        let root = project.root();
        let infer = || infer_schema(root, SOURCE_NAME, options, &options.cancel, size);

        // A path that leads to no file is not cached, and inference says what is wrong with it.
        let files = InputFile::resolve(&file.path, &options.base, &options.standard_input);
        let cache = &options.inference_cache;
        let inferred = match (files, size) {
            (Ok(files), SampleSize::AllRows) => cache.get_or_infer(root, &files, infer),
            (Ok(files), _) => cache.get(root, &files).map_or_else(infer, Ok),
            (Err(_), _) => infer(),
        };
        inferred
            .map(Some)
            .map_err(|message| Diagnostic::new(message).external())
    }

    fn format_of(&self, file: &QueryFile) -> Option<FileFormat> {
        find_kind(&self.stated_settings(file))?.file_format
    }

    /// Whether a scan of the file can prove the types that its first rows have given.
    fn can_prove(&self, file: &QueryFile, inferred: &InferredSchema) -> bool {
        match self.format_of(file) {
            // A record may have been rejected only for a field that the first records lack.
            Some(FileFormat::Json) => inferred.rejected_rows == 0,
            _ if inferred.is_complete => true,
            Some(FileFormat::Text) => {
                inferred.rejected_rows == 0 && inferred.open_columns.is_empty()
            }
            _ => false,
        }
    }

    /// Opens a file for a query. Its types are tentative if `size` allows that and a scan can prove
    /// them. Otherwise they come from all its rows.
    pub(super) fn open_for_query(
        &self,
        file: &QueryFile,
        size: SampleSize,
    ) -> Result<OpenFile, Diagnostic> {
        if file.is_text {
            return self.open_file(file, SampleSize::FirstRows);
        }

        match self.infer(file, size) {
            // The first records may lack a field that the settings name.
            Err(_) if size == SampleSize::Tentative => self.open_file(file, SampleSize::AllRows),
            Ok(Some(inferred))
                if size == SampleSize::Tentative && !self.can_prove(file, &inferred) =>
            {
                self.open_file(file, SampleSize::AllRows)
            }
            inferred => self.open_inferred(file, inferred?),
        }
    }

    pub(super) fn open_file(
        &self,
        file: &QueryFile,
        size: SampleSize,
    ) -> Result<OpenFile, Diagnostic> {
        self.open_inferred(file, self.infer(file, size)?)
    }

    fn open_inferred(
        &self,
        file: &QueryFile,
        inferred: Option<InferredSchema>,
    ) -> Result<OpenFile, Diagnostic> {
        let settings = self.complete_settings(file, inferred.as_ref());
        let is_tentative =
            !file.is_text && inferred.as_ref().is_some_and(|schema| !schema.is_complete);

        let stated_limit = keys::MAX_REJECTS.get(&settings).map(|limit| limit as u64);
        let max_rejects = if self.has_linked_rejects(file) {
            u64::MAX
        } else if is_tentative || self.project_source(file).is_some() {
            0
        } else {
            stated_limit.unwrap_or(0)
        };

        let mut options = self.options.clone();
        if is_tentative {
            options.overrides.read_purpose = ReadPurpose::ProveTypes;
        }
        let has_footer_setting = find_kind(&settings)
            .is_some_and(|kind| kind.property(property_names::FOOTER_ROWS).is_some());
        let (source, schema) = self.check_source(settings, file.port, &options)?;

        let proof = match (&inferred, self.format_of(file)) {
            _ if !is_tentative => Proof::NotNeeded,
            (Some(inferred), Some(FileFormat::Json)) => Proof::OfRecords {
                open_columns: inferred.open_columns.clone(),
            },
            _ => Proof::OfRows,
        };
        let has_all_fields = Arc::new(AtomicBool::new(!matches!(proof, Proof::OfRecords { .. })));
        let estimate = || estimate_rows(&self.options.base.join(&file.path)).unwrap_or_default();

        let table = FileTable {
            rows: source
                .scannable_rows()
                .map_or_else(estimate, |rows| rows as usize),
            source,
            rules: ScanRules {
                port: file.port,
                max_rejects,
                looks_for_totals: matches!(proof, Proof::OfRows),
                advice: if self.project_source(file).is_some() {
                    RejectAdvice::LinkRejects
                } else {
                    RejectAdvice::MaxRejects { has_footer_setting }
                },
            },
            proof,
            has_reached_end: has_all_fields.clone(),
            cancel: self.options.cancel.clone(),
        };
        Ok(OpenFile {
            schema,
            table: Arc::new(table),
            has_all_fields,
            summary: inferred.map(|inferred| summarize(inferred, file.is_text)),
            is_tentative,
        })
    }

    /// Opens a source that states its own types, such as a `db-source`.
    pub(super) fn open_source(&self, settings: ConfigValue) -> Result<OpenFile, Diagnostic> {
        let (source, schema) = self.check_source(settings, 0, &self.options)?;

        let table = FileTable {
            source,
            rows: UNKNOWN_ROWS,
            proof: Proof::NotNeeded,
            has_reached_end: Arc::default(),
            rules: ScanRules {
                port: 0,
                max_rejects: 0,
                looks_for_totals: false,
                advice: RejectAdvice::QueryTheDatabase,
            },
            cancel: self.options.cancel.clone(),
        };
        Ok(OpenFile {
            schema,
            table: Arc::new(table),
            summary: None,
            has_all_fields: Arc::new(AtomicBool::new(true)),
            is_tentative: false,
        })
    }

    /// The plan of a source, and the schema of one of its ports.
    fn check_source(
        &self,
        settings: ConfigValue,
        port: usize,
        options: &CheckOptions,
    ) -> Result<(Arc<dyn OperatorPlan>, Schema), Diagnostic> {
        let project = single_component_project(&self.project.root, SOURCE_NAME, settings);
        let checked = check(project.build()?, options);

        let source = checked.components[0].plan.clone();
        let schema = source
            .as_ref()
            .and_then(|source| source.outputs().get(port).cloned());
        source
            .zip(schema)
            .ok_or_else(|| Diagnostic::new(checked.messages_of(SOURCE_NAME).join("; ")).external())
    }

    fn has_linked_rejects(&self, file: &QueryFile) -> bool {
        file.component.as_ref().is_some_and(|name| {
            all_links(&self.project.root)
                .iter()
                .any(|stored| stored.link.component == *name && stored.link.port == REJECTS_PORT)
        })
    }
}

fn summarize(mut inferred: InferredSchema, is_text: bool) -> String {
    if is_text {
        inferred.forget_types();
    }

    let mut sentences = vec![inferred.summary()];
    sentences.append(&mut inferred.source_notes);
    sentences.join(" ")
}

/// Changes the type of every listed column to text, and keeps its position or path.
fn make_columns_text(settings: &mut ConfigValue) {
    let Some(columns) = settings
        .get_path_mut(&[property_names::COLUMNS])
        .and_then(ConfigValue::entries_mut)
    else {
        return;
    };

    for column in columns {
        if let Some(options) = column.value.entries_mut() {
            options.retain(|option| !["format", "implied", "decimal_mark"].contains(&&*option.key));
        }
        match column.value.get_path_mut(&["type"]) {
            Some(ty) => *ty = "text".into(),
            None => column.value = "text".into(),
        }
    }
}
