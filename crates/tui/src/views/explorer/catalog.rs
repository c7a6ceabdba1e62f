//! The tables of a connection, a folder or the simulation.
//!
//! Listing the tables is cheap. A table's columns, keys and indexes are read only when needed.

use std::{
    collections::HashSet,
    sync::{Arc, OnceLock},
};

use rowstep_components::{Editor, XmlOutline, keys};
use rowstep_core::{CancellationToken, Schema};
use rowstep_db::{Database, Dialect, TableDetails, TableEntry, TableName};
use rowstep_planner::{AdHocQuery, CheckedComponent, QueryFile};

use super::ad_hoc_query;
use crate::{UiResult, app::Context, tasks::TaskKind, widgets::editor::Vocabulary};

/// The most tables whose columns one background task reads for completion.
const MAX_TABLES_PER_LOAD: usize = 20;

/// The functions that every database has, whether or not it lists them.
const STANDARD_FUNCTIONS: [&str; 12] = [
    "abs", "avg", "coalesce", "count", "lower", "max", "min", "nullif", "replace", "round", "sum",
    "upper",
];

pub(crate) struct CatalogEntry {
    pub table: TableEntry,
    /// The name as a query writes it.
    pub sql_name: String,
    /// The file, if the table is one.
    pub file: Option<QueryFile>,
    details: OnceLock<TableDetails>,
}

impl CatalogEntry {
    /// A table that only the local query engine knows.
    fn local(name: &str) -> CatalogEntry {
        CatalogEntry {
            table: TableEntry::new(
                TableName {
                    schema: None,
                    name: name.to_owned(),
                },
                true,
                false,
            ),
            sql_name: Dialect::LOCAL.quote_if_needed(name),
            file: None,
            details: OnceLock::new(),
        }
    }

    pub(super) fn with_schema(name: &str, schema: Schema) -> CatalogEntry {
        let mut entry = CatalogEntry::local(name);
        entry.details = TableDetails::from_schema(&entry.table, schema).into();
        entry
    }

    pub(super) fn for_file(file: QueryFile) -> CatalogEntry {
        let mut entry = CatalogEntry::local(&file.table);
        entry.file = Some(file);
        entry
    }

    /// The columns, keys and indexes, once they have been read.
    pub fn details(&self) -> Option<&TableDetails> {
        self.details.get()
    }
}

/// A handle to a list of tables. Its clones share the details that any of them reads.
#[derive(Clone)]
pub(crate) struct Catalog {
    /// `None` if queries run in the local query engine.
    pub database: Option<Database>,
    pub entries: Arc<[CatalogEntry]>,
    /// Each entry's `sql_name`, for completion.
    sql_names: Arc<[String]>,
    /// For completion. `None` for the local query engine.
    functions: Option<Arc<[String]>>,
    query: AdHocQuery,
}

impl Catalog {
    pub(super) fn local(entries: Vec<CatalogEntry>, query: AdHocQuery) -> Catalog {
        Catalog {
            database: None,
            functions: None,
            sql_names: entries.iter().map(|entry| entry.sql_name.clone()).collect(),
            entries: entries.into(),
            query,
        }
    }

    /// Lists a database's tables, after the `entries` that a query on it sees besides those.
    pub(super) fn of_database(
        database: Database,
        mut entries: Vec<CatalogEntry>,
        query: AdHocQuery,
    ) -> UiResult<Catalog> {
        for table in database.tables()? {
            entries.push(CatalogEntry {
                sql_name: table.short_name().readable_sql(database.dialect),
                table,
                file: None,
                details: OnceLock::new(),
            });
        }

        // A user may lack the right to list the functions.
        let mut functions = database.function_names().unwrap_or_default();
        functions.extend(STANDARD_FUNCTIONS.map(str::to_owned));
        functions.sort();
        functions.dedup();

        Ok(Catalog {
            functions: Some(functions.into()),
            database: Some(database),
            ..Catalog::local(entries, query)
        })
    }

    pub fn dialect(&self) -> Dialect {
        self.database
            .as_ref()
            .map_or(Dialect::LOCAL, |database| database.dialect)
    }

    pub fn find(&self, name: &TableName) -> Option<usize> {
        self.entries
            .iter()
            .position(|entry| entry.table.name == *name)
    }

    /// The table that a query means by a name, which may differ in its letter case.
    pub fn resolve(&self, name: &TableName) -> Option<usize> {
        let tables: Vec<TableEntry> = self
            .entries
            .iter()
            .map(|entry| entry.table.clone())
            .collect();
        self.find(&name.find(&tables)?.name)
    }

    pub fn has_schema(&self, name: &str) -> bool {
        let mut schemas = self
            .entries
            .iter()
            .filter_map(|entry| entry.table.name.schema.as_ref());
        schemas.any(|schema| schema.eq_ignore_ascii_case(name))
    }

    /// Reads a table's details from its file or server. This blocks.
    fn read_details(&self, index: usize, cancel: &CancellationToken) -> UiResult {
        let entry = &self.entries[index];
        if entry.details().is_some() {
            return Ok(());
        }

        let details = if let Some(file) = &entry.file {
            let (schema, rows) = self.query.describe_file(file)?;
            let estimated_rows = Some(rows as u64);
            Some(TableDetails {
                estimated_rows,
                ..TableDetails::from_schema(&entry.table, schema)
            })
        } else if let Some(database) = &self.database {
            database
                .with_cancel(cancel)
                .table_details(std::slice::from_ref(&entry.table))?
                .pop()
        } else {
            None
        };

        if let Some(details) = details {
            // Another task may have read them meanwhile.
            _ = entry.details.set(details);
        }
        Ok(())
    }

    /// Calls `then` once a table's details have been read.
    pub fn with_details(
        &self,
        cx: &mut Context,
        index: usize,
        then: impl FnOnce(&mut Context) -> UiResult + Send + 'static,
    ) -> UiResult {
        self.with_all_details(cx, vec![index], then)
    }

    pub fn with_all_details(
        &self,
        cx: &mut Context,
        indexes: Vec<usize>,
        then: impl FnOnce(&mut Context) -> UiResult + Send + 'static,
    ) -> UiResult {
        if indexes
            .iter()
            .all(|&index| self.entries[index].details().is_some())
        {
            return then(cx);
        }

        let catalog = self.clone();
        cx.tasks.spawn(
            "reading the catalog",
            move |task| {
                let mut indexes = indexes.into_iter();
                indexes.try_for_each(|index| catalog.read_details(index, &task.cancel))
            },
            |cx, result| {
                result?;
                then(cx)
            },
        );
        Ok(())
    }

    /// The tables whose names occur in some SQL. The SQL is not parsed, so it may be unfinished.
    pub fn mentioned_in(&self, sql: &str) -> Vec<usize> {
        let sql = sql.to_lowercase();
        let names = NameSearch::new(&sql);

        (0..self.entries.len())
            .filter(|&index| names.mentions(&self.entries[index].table))
            .collect()
    }

    /// Reads the details of the tables that some SQL mentions, so that their columns complete.
    pub fn load_mentioned_tables(&self, cx: &mut Context, sql: &str) {
        let mut missing = self.mentioned_in(sql);
        missing.retain(|&index| self.entries[index].details().is_none());
        missing.truncate(MAX_TABLES_PER_LOAD);
        if missing.is_empty() || cx.tasks.is_running(TaskKind::Completion) {
            return;
        }

        let catalog = self.clone();
        cx.tasks.spawn_as(
            TaskKind::Completion,
            "reading columns",
            move |task| {
                for index in missing {
                    // A table that cannot be read simply has no completions.
                    _ = catalog.read_details(index, &task.cancel);
                }
            },
            |_, ()| Ok(()),
        );
    }

    /// The tables and columns that the editor can complete in some SQL.
    pub fn vocabulary(&self, sql: &str) -> Vocabulary {
        let mut query_tables = Vec::new();
        for index in self.mentioned_in(sql) {
            let entry = &self.entries[index];
            if let Some(details) = entry.details() {
                query_tables.push((entry.table.name.name.clone(), details.columns.clone()));
            }
        }

        Vocabulary {
            tables: self.sql_names.clone(),
            query_tables,
            query: sql.to_owned(),
            dialect: Some(self.dialect()),
            functions: self.functions.clone(),
            ..Vocabulary::default()
        }
    }
}

/// Finds table names in SQL that is in lower case.
struct NameSearch<'a> {
    sql: &'a str,
    words: HashSet<&'a str>,
}

fn ends_word(character: char) -> bool {
    !character.is_alphanumeric() && character != '_'
}

impl<'a> NameSearch<'a> {
    fn new(sql: &'a str) -> NameSearch<'a> {
        NameSearch {
            sql,
            words: sql.split(ends_word).collect(),
        }
    }

    fn contains(&self, name: &str) -> bool {
        let name = name.to_lowercase();
        if name.contains(ends_word) {
            self.sql.contains(&name)
        } else {
            self.words.contains(name.as_str())
        }
    }

    /// A table outside the search path counts only if its schema is named too.
    fn mentions(&self, table: &TableEntry) -> bool {
        let TableName { schema, name } = &table.name;

        self.contains(name)
            && (table.is_in_search_path
                || schema.as_ref().is_none_or(|schema| self.contains(schema)))
    }
}

/// The tables that a component's SQL can read. The slot is filled once they have been listed.
pub(crate) fn component_catalog(cx: &mut Context, name: &str) -> Arc<OnceLock<Catalog>> {
    let slot = Arc::new(OnceLock::new());
    let query = ad_hoc_query(cx);
    let Some(component) = cx
        .session
        .as_ref()
        .and_then(|session| session.component(name))
    else {
        return slot;
    };
    let filled = slot.clone();

    if component
        .kind
        .is_some_and(|kind| kind.editor == Editor::XmlQueries)
    {
        let name = name.to_owned();
        cx.tasks.spawn(
            "reading the document",
            move |_| _ = filled.set(xml_catalog(&name, query)),
            |_, ()| Ok(()),
        );
        return slot;
    }

    let inputs = input_tables(component);
    let Some(database) = component.database.clone() else {
        _ = slot.set(Catalog::local(inputs, query));
        return slot;
    };

    cx.tasks.spawn(
        "reading the catalog",
        move |task| {
            // If the database cannot be read, the check reports why, and the slot stays empty.
            if let Ok(catalog) =
                Catalog::of_database(database.with_cancel(&task.cancel), inputs, query)
            {
                _ = filled.set(catalog);
            }
        },
        |cx, ()| {
            cx.refresh_dialogs();
            Ok(())
        },
    );
    slot
}

/// The inputs that a component's query reads as tables.
fn input_tables(component: &CheckedComponent) -> Vec<CatalogEntry> {
    let mut tables = Vec::new();

    for input in &component.inputs {
        if input.property == keys::NAMED_INPUTS.name()
            && let Some(schema) = &input.schema
        {
            tables.push(CatalogEntry::with_schema(
                input.link.table_name(),
                schema.clone(),
            ));
        }
    }
    tables
}

/// The tables that an XML source makes of its document. This reads the document.
fn xml_catalog(component: &str, query: AdHocQuery) -> Catalog {
    let outline = rowstep_planner::with_settings(
        &query.project.root,
        component,
        &query.options,
        XmlOutline::of,
    );
    let tables = outline
        .iter()
        .flat_map(|outline| outline.model.tables_and_view());
    let entries = tables
        .map(|(name, schema)| CatalogEntry::with_schema(&name, schema))
        .collect();

    Catalog::local(entries, query)
}
