//! What the components of a project share while it is checked: its secrets and its connections.

use std::{
    cell::RefCell,
    collections::{BTreeSet, HashMap},
    path::Path,
};

use rowstep_core::{
    DefinedIn, Diagnostic, Diagnostics, Interpolated, RunInputs, SecretRef, Segment, TableUsage,
    TargetId, Value,
};
use rowstep_db::{ConnectionCache, ServerTrust};
use rowstep_io::StandardInput;
use rowstep_project::{ConfigEntry, ConfigValue, Definition, Environment, ProjectHost};
use rowstep_rules::{BracketSyntax, Params, evaluate_brackets};

use crate::InferenceCache;

/// What the rows of file sources are read for.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum ReadPurpose {
    #[default]
    Deliver,
    /// Schema inference reads every value as text. A workbook's numbers are then written with the
    /// source's decimal mark, so that they mean the same when inference parses them.
    InferTypes,
    /// Like `InferTypes`, for types that will be proved. Only the first records decide the fields.
    InferTentativeTypes,
    /// A query tries the types of a file's first rows on the rest of the file. Every value that is
    /// not written as programs write its type is then rejected.
    ProveTypes,
}

impl ReadPurpose {
    pub(crate) fn is_inferring(self) -> bool {
        matches!(
            self,
            ReadPurpose::InferTypes | ReadPurpose::InferTentativeTypes
        )
    }

    pub(crate) fn is_tentative(self) -> bool {
        matches!(
            self,
            ReadPurpose::InferTentativeTypes | ReadPurpose::ProveTypes
        )
    }
}

/// The state of one check of a project or job. The `RefCell`s start empty, and collect what the
/// check learns as it goes from component to component.
pub struct CheckContext<'a> {
    pub project: &'a Definition,
    /// The project's `name` or, if it has none, the name of its file.
    pub project_name: &'a str,
    /// The folder at which relative paths start.
    pub base_dir: &'a Path,
    pub host: &'a dyn ProjectHost,
    /// The chosen environment, and then the environment that all projects share.
    pub environments: &'a [Environment; 2],
    pub connection_cache: ConnectionCache,
    pub inference_cache: &'a InferenceCache,
    pub standard_input: &'a StandardInput,
    pub read_purpose: ReadPurpose,
    pub server_trust: &'a dyn ServerTrust,
    /// Whether the user has agreed to connect to any server that the project names.
    pub may_connect: bool,
    /// The servers that were found to be trusted.
    pub admitted_servers: RefCell<BTreeSet<String>>,
    /// The servers that were skipped because they are not trusted.
    pub untrusted_servers: RefCell<BTreeSet<String>>,
    /// The parameters, and the connections that have been used so far.
    pub run_inputs: RefCell<RunInputs>,
    /// The tables of the sinks that have been checked so far, by the name of the sink or its flow.
    pub sink_tables: RefCell<HashMap<String, Vec<(TargetId, TableUsage)>>>,
    /// Every secret that has been fetched, so that it can be redacted from messages.
    pub secrets: RefCell<Vec<String>>,
}

impl CheckContext<'_> {
    /// Evaluates a parameter or a variable. A value that is a single bracket has that bracket's
    /// type, and any other text stays text.
    pub fn evaluate_value(
        &self,
        written: &ConfigValue,
        params: &Params,
    ) -> Result<Value<'static>, Diagnostics> {
        self.typed_value(written, Some(BracketSyntax::Plain), params)
    }

    /// Like `evaluate_value`. Without a `syntax`, text is taken as it is.
    pub(crate) fn typed_value(
        &self,
        written: &ConfigValue,
        syntax: Option<BracketSyntax>,
        params: &Params,
    ) -> Result<Value<'static>, Diagnostics> {
        let interpolated = self.interpolate(written, syntax, params, &[])?;

        let empty = Segment::Literal(String::new());
        let mut segments = interpolated
            .segments()
            .iter()
            .filter(|segment| **segment != empty);
        match (segments.next(), segments.next()) {
            (Some(Segment::Value(value)), None) => Ok(value.clone()),
            _ => Ok(Value::text(interpolated.to_text())),
        }
    }

    /// The named connections in order of precedence: those of the chosen environment, those of the
    /// project, and the shared ones.
    pub fn connections(&self) -> impl Iterator<Item = (DefinedIn, &ConfigEntry)> {
        let [chosen, shared] = self.environments;
        let lists = [
            (DefinedIn::Environment, chosen.connections()),
            (DefinedIn::Project, self.project.connections()),
            (DefinedIn::Shared, shared.connections()),
        ];
        lists
            .into_iter()
            .flat_map(|(defined_in, entries)| entries.iter().map(move |entry| (defined_in, entry)))
    }

    /// Fetches a secret, or evaluates the brackets of a text. Without a `syntax`, text is taken as
    /// it is. Brackets that read one of the `deferred` names are left for the run.
    pub(crate) fn interpolate(
        &self,
        written: &ConfigValue,
        syntax: Option<BracketSyntax>,
        params: &Params,
        deferred: &[&str],
    ) -> Result<Interpolated, Diagnostics> {
        if let Some(secret) = written.secret() {
            return Ok(Interpolated::literal(&self.fetch_secret(secret)?));
        }

        match (written.text(), syntax) {
            (Some(text), Some(syntax)) => evaluate_brackets(text, syntax, params, deferred),
            (Some(text), None) => Ok(Interpolated::literal(text)),
            (None, _) => Ok(written
                .scalar()
                .cloned()
                .map(Segment::Value)
                .into_iter()
                .collect()),
        }
    }

    /// SQL that creates temporary tables in place of the tables that these sinks have yet to create
    /// in `database`. A query that reads such a table can then be checked before the first run.
    pub(crate) fn temporary_tables_for(
        &self,
        sinks: &[String],
        database: &TargetId,
    ) -> Vec<String> {
        let sink_tables = self.sink_tables.borrow();
        let tables = sinks
            .iter()
            .filter_map(|sink| sink_tables.get(sink))
            .flatten();

        tables
            .filter(|(target, _)| target == database)
            .filter_map(|(_, table)| table.temporary_table_sql.clone())
            .collect()
    }

    /// Whether any sink that has been checked has yet to create its table in `database`.
    pub(crate) fn has_tables_to_create(&self, database: &TargetId) -> bool {
        let sink_tables = self.sink_tables.borrow();
        let mut tables = sink_tables.values().flatten();
        tables.any(|(target, table)| target == database && table.temporary_table_sql.is_some())
    }

    fn fetch_secret(&self, secret: SecretRef) -> Result<String, Diagnostic> {
        let fetched = match secret {
            SecretRef::Env(name) => std::env::var(name)
                .map_err(|_| format!("the environment variable {name} is not set")),
            SecretRef::Stored(name) => self.host.secret(name),
        };

        let value = fetched.map_err(|reason| Diagnostic::new(reason).external())?;
        self.secrets.borrow_mut().push(value.clone());
        Ok(value)
    }
}
