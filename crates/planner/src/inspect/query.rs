//! Ad hoc queries, which belong to no flow: on a database, or in the built-in engine over files,
//! rows in memory and the tables of any connections.
//!
//! A query over files has the types that all rows of each file give. Inferring those first would
//! read a large file twice, so the query is tried with the types of the first rows, and its result
//! is held back. The scan fails at any value or field that could change those types. Only then, or if the
//! result is too large to hold, are all rows read for their types and the query run again.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use rowstep_components::u_functions;
use rowstep_core::{
    Block, Diagnostic, Diagnostics, Error, ErrorKind, Schema, TableSource, TextPosition,
};
use rowstep_db::{
    Database, Dialect, Statement,
    read::{BlockConsumer, StatementError},
};
use rowstep_project::{ConfigValue, Definition};
use rowstep_rules::{BracketSyntax, Params, evaluate_brackets};
use rowstep_sql::{BoundSql, DEFAULT_MEMORY_MEGABYTES, Query};

use super::{QueryFile, SampleSize};
use crate::CheckOptions;

/// The largest result that is held back while tentative types are tried.
const MAX_HELD_BYTES: usize = 16 << 20;

#[derive(Clone)]
pub enum QueryTarget {
    Database(Database),
    /// The built-in SQL engine, over tables of any kind.
    Local(Vec<QueryTable>),
}

impl QueryTarget {
    pub fn files(files: impl IntoIterator<Item = QueryFile>) -> QueryTarget {
        QueryTarget::Local(files.into_iter().map(QueryTable::File).collect())
    }

    pub fn dialect(&self) -> Dialect {
        match self {
            QueryTarget::Database(database) => database.dialect,
            QueryTarget::Local(_) => Dialect::LOCAL,
        }
    }
}

#[derive(Clone)]
pub enum QueryTable {
    File(QueryFile),
    Rows(MemoryTable),
    /// The rows of a source with these settings, such as a `db-source` for a table.
    Source {
        name: String,
        settings: ConfigValue,
    },
}

/// Rows in memory, such as those on a port of a simulation.
#[derive(Clone)]
pub struct MemoryTable {
    pub name: String,
    pub schema: Schema,
    pub blocks: Vec<Block>,
}

/// The context of a query. The project supplies parameters and sources, and may be empty.
#[derive(Clone)]
pub struct AdHocQuery {
    pub project: Definition,
    pub options: CheckOptions,
}

/// The tables of a query for the built-in SQL engine.
#[derive(Default)]
struct LocalTables {
    schemas: Vec<(String, Schema)>,
    sources: Vec<Arc<dyn TableSource>>,
    /// What schema inference has assumed, in one line for each file.
    summaries: Vec<String>,
    has_tentative_types: bool,
    /// For each file, whether its schema is known to lack no column.
    have_all_fields: Vec<Arc<AtomicBool>>,
}

impl LocalTables {
    fn add(&mut self, name: &str, schema: Schema, source: Arc<dyn TableSource>) {
        self.schemas.push((name.to_owned(), schema));
        self.sources.push(source);
    }

    fn prepare(&self, statement: &Statement, params: &Params) -> Result<Query, Diagnostic> {
        let (text, values) = statement.with_numbered_parameters();
        Query::prepare(
            &BoundSql::new(text, values).with_functions(u_functions(params)),
            &self.schemas,
            DEFAULT_MEMORY_MEGABYTES << 20,
        )
    }
}

impl AdHocQuery {
    /// Runs some SQL, and passes the blocks of its result to `consumer`. A result has at least one
    /// block. Before that, `on_inferred` gets one line for each file whose schema was inferred.
    ///
    /// With `may_write`, a database takes several statements. If they have no result, this returns
    /// how many rows they changed. Without it, SQL that would write fails with
    /// [`ErrorKind::ReadOnly`].
    pub fn run(
        &self,
        target: &QueryTarget,
        sql: &str,
        may_write: bool,
        on_inferred: &mut dyn FnMut(&str),
        consumer: &mut BlockConsumer,
    ) -> Result<Option<u64>, StatementError> {
        let result = match target {
            QueryTarget::Database(database) if may_write => self
                .bind_statements(sql, target)
                .and_then(|(statements, _)| {
                    database.run_statements(&statements, &self.options.cancel, consumer)
                })
                .map_err(other_error),
            _ => self
                .run_single_query(target, sql, on_inferred, consumer)
                .map(|()| None),
        };

        result.map_err(|mut error| {
            let diagnostic = &mut error.diagnostic;
            if diagnostic.position.is_none() {
                diagnostic.position = TextPosition::from_sql_message(sql, &diagnostic.message);
            }
            error
        })
    }

    /// The lines of a query's plan.
    pub fn explain(&self, target: &QueryTarget, sql: &str) -> Result<Vec<String>, Diagnostic> {
        let (statement, params) = self.bind_single_statement(sql, target)?;
        if let QueryTarget::Database(database) = target {
            return database.explain(&statement, &self.options.cancel);
        }

        let tables = self.open_tables(&statement, target, SampleSize::AllRows)?;
        Ok(tables
            .prepare(&statement, &params)?
            .plan
            .lines()
            .map(str::to_owned)
            .collect())
    }

    fn run_single_query(
        &self,
        target: &QueryTarget,
        sql: &str,
        on_inferred: &mut dyn FnMut(&str),
        consumer: &mut BlockConsumer,
    ) -> Result<(), StatementError> {
        let cancel = &self.options.cancel;
        let (statement, params) = self.bind_single_statement(sql, target)?;
        if let QueryTarget::Database(database) = target {
            return database.query_read_only(&statement, cancel, consumer);
        }

        let mut tables = self
            .open_tables(&statement, target, SampleSize::Tentative)
            .map_err(other_error)?;

        let mut held_result = None;
        if tables.has_tentative_types {
            held_result = self.try_tentative_types(&statement, &params, &tables);
            if held_result.is_none() {
                tracing::debug!("inferring types from all rows");
                tables = self
                    .open_tables(&statement, target, SampleSize::AllRows)
                    .map_err(other_error)?;
            }
        }
        for summary in &tables.summaries {
            on_inferred(summary);
        }

        let Some(blocks) = held_result else {
            let query = tables.prepare(&statement, &params).map_err(other_error)?;
            return query
                .stream(&tables.sources, cancel, consumer)
                .map_err(local_error);
        };
        for block in blocks {
            if !consumer(block)? {
                break;
            }
        }
        Ok(())
    }

    /// The whole result, or `None` if it is too large or anything fails. A failure may be due to
    /// the types, and otherwise the second run meets it again.
    fn try_tentative_types(
        &self,
        statement: &Statement,
        params: &Params,
        tables: &LocalTables,
    ) -> Option<Vec<Block>> {
        let query = tables.prepare(statement, params).ok()?;
        let mut blocks = Vec::new();
        let mut bytes = 0;

        let result = query.stream(&tables.sources, &self.options.cancel, &mut |block| {
            bytes += block.data().get_array_memory_size();
            blocks.push(block);
            Ok(bytes <= MAX_HELD_BYTES)
        });
        let have_all_fields = tables
            .have_all_fields
            .iter()
            .all(|flag| flag.load(Ordering::SeqCst));
        (result.is_ok() && bytes <= MAX_HELD_BYTES && have_all_fields).then_some(blocks)
    }

    /// Evaluates the brackets of one statement.
    pub fn bind(&self, sql: &str, target: &QueryTarget) -> Result<Statement, StatementError> {
        let (statement, _) = self.bind_single_statement(sql, target)?;
        Ok(statement)
    }

    /// Evaluates the brackets in some SQL, and splits it into statements. Also returns the
    /// project's parameters.
    fn bind_statements(
        &self,
        sql: &str,
        target: &QueryTarget,
    ) -> Result<(Vec<Statement>, Params), Diagnostic> {
        let dialect = target.dialect();
        let mut ignored = Diagnostics::default();
        let ((evaluated, params), _) =
            self.options
                .with_context(&self.project, &mut ignored, |_, params| {
                    let syntax = BracketSyntax::Sql(dialect.syntax());
                    (evaluate_brackets(sql, syntax, params, &[]), params.clone())
                });
        let evaluated = evaluated.map_err(|all| all.into_iter().next().unwrap_or_default())?;

        let statements = Statement::bind_all(&evaluated, dialect).map_err(Diagnostic::new)?;
        if statements.is_empty() {
            return Err(Diagnostic::new(
                "the query is empty; write a statement such as SELECT * FROM a_table",
            ));
        }
        Ok((statements, params))
    }

    fn bind_single_statement(
        &self,
        sql: &str,
        target: &QueryTarget,
    ) -> Result<(Statement, Params), StatementError> {
        let (mut statements, params) = self.bind_statements(sql, target).map_err(other_error)?;

        if statements.len() > 1 {
            return Err(StatementError {
                diagnostic: Diagnostic::new("a read-only query is one statement"),
                kind: ErrorKind::ReadOnly,
            });
        }
        Ok((statements.remove(0), params))
    }

    fn open_tables(
        &self,
        statement: &Statement,
        target: &QueryTarget,
        sample_size: SampleSize,
    ) -> Result<LocalTables, Diagnostic> {
        let mut tables = LocalTables::default();
        let QueryTarget::Local(wanted) = target else {
            return Ok(tables);
        };

        for table in wanted {
            match table {
                QueryTable::Rows(table) => {
                    let blocks = Arc::new(table.blocks.clone());
                    tables.add(&table.name, table.schema.clone(), blocks);
                }
                QueryTable::Source { name, settings } => {
                    let opened = self.open_source(settings.clone())?;
                    tables.add(name, opened.schema, opened.table);
                }
                // A file that the query does not name is not opened. It is still listed, so that
                // an error can suggest it for a misspelt name.
                QueryTable::File(file) if !statement.mentions(&file.table) => {
                    let no_rows = Arc::new(Vec::<Block>::new());
                    tables.add(&file.table, Schema::default(), no_rows);
                }
                QueryTable::File(file) => {
                    let opened = self.open_for_query(file, sample_size)?;
                    tables.add(&file.table, opened.schema, opened.table);
                    tables.summaries.extend(opened.summary);
                    tables.have_all_fields.push(opened.has_all_fields);
                    tables.has_tentative_types |= opened.is_tentative;
                }
            }
        }
        Ok(tables)
    }
}

fn other_error(diagnostic: Diagnostic) -> StatementError {
    StatementError {
        diagnostic,
        kind: ErrorKind::Other,
    }
}

/// The SQL engine locates its errors at `query`, which says nothing to a user who has only a query.
fn local_error(error: Error) -> StatementError {
    let text = error.to_string();
    StatementError {
        diagnostic: Diagnostic::new(text.trim_start_matches("query: ")).external(),
        kind: error.kind(),
    }
}
