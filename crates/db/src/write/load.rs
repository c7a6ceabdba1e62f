//! What a sink is to do to its table.

use std::time::Duration;

use rowstep_core::Diagnostic;

use super::HistorySpec;
use crate::{
    Database, Statement, Table, TableColumn, connection::Connection, error::DbResult,
    statement::Parameters,
};

/// How long a server waits for a writer that has frozen, unless its sink says otherwise.
pub(super) const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(Clone)]
pub struct LoadSpec {
    pub database: Database,
    pub table: Table,
    /// Whether the table did not exist when the project was checked.
    pub creates_table: bool,
    pub mode: LoadMode,
    /// The columns of the blocks that the writer is given.
    pub staged: Vec<TableColumn>,
    pub assignments: Vec<ColumnAssignment>,
    /// The indexes of the staged columns by which rows are matched.
    pub key: Vec<usize>,
    /// The table's columns whose values are returned for each loaded row.
    pub generated: Vec<TableColumn>,
    pub options: LoadOptions,
}

#[derive(Clone)]
pub enum LoadMode {
    Insert,
    /// A condition limits the replace to one slice of the table.
    Replace(Option<Statement>),
    Update,
    Upsert,
    Delete,
    History(Box<HistorySpec>),
}

/// How one column of the table gets its value.
#[derive(Clone)]
pub struct ColumnAssignment {
    pub column: TableColumn,
    pub value: AssignedValue,
    /// Whether an update leaves the column as it is.
    pub is_insert_only: bool,
}

#[derive(Clone, PartialEq)]
pub enum AssignedValue {
    /// The staged column with this index.
    Staged(usize),
    /// An expression, which names staged columns by
    /// [`staged_column_name`](super::staged_column_name).
    Sql(Statement),
}

/// The options that every mode has.
#[derive(Clone)]
pub struct LoadOptions {
    pub allows_empty: bool,
    /// The number of rows after which the load commits early, and goes on in a new transaction.
    pub commit_every: Option<usize>,
    /// Whether other runs may load the table at the same time.
    pub is_parallel: bool,
    /// Whether indexes that enforce nothing are dropped for the load, and rebuilt after it.
    pub defers_indexes: bool,
    pub pre_sql: Vec<Statement>,
    pub post_sql: Vec<Statement>,
    /// The schema of the tables for watermarks and receipts, if it is not that of the table.
    pub marks_schema: Option<String>,
    /// How long the server waits for a writer that has frozen.
    pub idle_timeout: Duration,
}

impl LoadOptions {
    pub(super) fn has_user_sql(&self) -> bool {
        !self.pre_sql.is_empty() || !self.post_sql.is_empty()
    }
}

impl Default for LoadOptions {
    fn default() -> LoadOptions {
        LoadOptions {
            allows_empty: false,
            commit_every: None,
            is_parallel: false,
            defers_indexes: false,
            pre_sql: Vec::new(),
            post_sql: Vec::new(),
            marks_schema: None,
            idle_timeout: DEFAULT_IDLE_TIMEOUT,
        }
    }
}

impl LoadSpec {
    /// A plain insert of rows that have these of the table's columns.
    pub fn insert_into(
        database: Database,
        table: Table,
        creates_table: bool,
        staged: Vec<TableColumn>,
    ) -> LoadSpec {
        let mut assignments = Vec::new();
        for (index, column) in staged.iter().enumerate() {
            assignments.push(ColumnAssignment {
                column: column.clone(),
                value: AssignedValue::Staged(index),
                is_insert_only: false,
            });
        }

        LoadSpec {
            database,
            table,
            creates_table,
            mode: LoadMode::Insert,
            staged,
            assignments,
            key: Vec::new(),
            generated: Vec::new(),
            options: LoadOptions::default(),
        }
    }

    pub fn label(&self) -> String {
        format!("table {} in {}", self.table.name, self.database.name())
    }

    /// Has the database parse the user's pieces of SQL, so that a mistake is found before the run.
    ///
    /// A diagnostic has no position, because that would be in the query around the user's text.
    pub fn check_sql(&self) -> Result<(), Diagnostic> {
        if let LoadMode::Replace(Some(slice)) = &self.mode {
            self.check_slice(slice)
                .map_err(|diagnostic| without_position(diagnostic).under("where"))?;
        }

        for ColumnAssignment { column, value, .. } in &self.assignments {
            let AssignedValue::Sql(expression) = value else {
                continue;
            };
            let mut parameters = Parameters::default();
            let sql = format!("SELECT {}", parameters.embed(expression));
            self.database
                .check_binding(&parameters.statement(sql))
                .map_err(|diagnostic| {
                    without_position(diagnostic)
                        .under(&column.name)
                        .under("values")
                })?;
        }
        Ok(())
    }

    fn check_slice(&self, slice: &Statement) -> Result<(), Diagnostic> {
        let dialect = self.database.dialect;
        let mut table = self.table.sql.clone();
        let mut temporary_tables = Vec::new();

        // A table that does not exist yet needs a temporary stand-in.
        if self.creates_table {
            let Some(sql) = self.table.temporary_table_sql(dialect) else {
                return Ok(());
            };
            temporary_tables.push(sql);
            table = dialect.quote(&self.table.name.name);
        }

        let mut parameters = Parameters::default();
        let sql = format!("SELECT 1 FROM {table} WHERE {}", parameters.embed(slice));
        self.database
            .describe(&parameters.statement(sql), &temporary_tables)?;
        Ok(())
    }

    pub(crate) fn history(&self) -> Option<&HistorySpec> {
        match &self.mode {
            LoadMode::History(history) => Some(history),
            _ => None,
        }
    }

    pub(super) fn closes_missing_keys(&self) -> bool {
        self.history().is_some_and(|history| history.closes_missing)
    }

    pub(super) fn is_replace(&self) -> bool {
        matches!(self.mode, LoadMode::Replace(_))
    }

    /// Whether every row is inserted, without being matched with the table's rows.
    pub(crate) fn only_inserts(&self) -> bool {
        matches!(self.mode, LoadMode::Insert | LoadMode::Replace(_))
    }

    /// Whether a row's result can depend on later rows, so that none is known before the last.
    pub(super) fn needs_all_rows(&self) -> bool {
        !self.only_inserts() || self.table.refers_to_itself()
    }

    /// Whether blocks can go into the table as they are, without a staging table.
    pub(super) fn is_direct(&self) -> bool {
        let stores_staged_columns = self.assignments.len() == self.staged.len()
            && self
                .assignments
                .iter()
                .enumerate()
                .all(|(index, assignment)| assignment.value == AssignedValue::Staged(index));

        matches!(self.mode, LoadMode::Insert | LoadMode::Replace(None))
            && stores_staged_columns
            && self.generated.is_empty()
            && !self.needs_all_rows()
            && !self.table.needs_statements
            && !self.table.has_deferred_constraints
    }

    /// The assignments that an update makes, each with its index.
    pub(super) fn updated_assignments(&self) -> impl Iterator<Item = (usize, &ColumnAssignment)> {
        self.assignments.iter().enumerate().filter(|(_, assignment)| {
            let is_key = matches!(assignment.value, AssignedValue::Staged(index) if self.key.contains(&index));
            !is_key && !assignment.is_insert_only
        })
    }

    /// Whether the load gives this column of the table a value.
    pub(crate) fn assigns(&self, column: &TableColumn) -> bool {
        self.assignments
            .iter()
            .any(|assignment| assignment.column.name == column.name)
    }

    /// The index of the staged column whose value the table's column gets in every loaded row.
    pub(super) fn staged_index_of(&self, column_name: &str) -> Option<usize> {
        let column = self.table.column(column_name)?;
        let assignment = self
            .assignments
            .iter()
            .find(|assignment| assignment.column == *column)?;

        match assignment.value {
            AssignedValue::Staged(index) if !assignment.is_insert_only || self.only_inserts() => {
                Some(index)
            }
            _ => None,
        }
    }

    /// Whether the table has a unique index whose columns are all part of the load's key.
    pub(crate) fn has_unique_index_within_key(&self) -> bool {
        self.table.unique_keys.iter().any(|columns| {
            columns.iter().all(|name| {
                self.staged_index_of(name)
                    .is_some_and(|index| self.key.contains(&index))
            })
        })
    }

    /// A table that cannot roll back would keep half of a failed statement, so it gets single rows.
    pub(super) fn max_rows_per_statement(&self) -> usize {
        if self.table.can_roll_back {
            usize::MAX
        } else {
            1
        }
    }

    /// A column of the table in SQL, qualified by the table's name.
    pub(super) fn qualified(&self, column: &TableColumn) -> String {
        format!(
            "{}.{}",
            self.table.sql,
            self.database.dialect.quote(&column.name)
        )
    }

    /// The query has one row at most and is read to its end, so that the connection stays usable.
    pub(super) fn table_has_rows(&self, connection: &mut dyn Connection) -> DbResult<bool> {
        let table = &self.table.sql;
        let sql = if self.database.dialect.capabilities().has_limit_clause {
            format!("SELECT 1 FROM {table} LIMIT 1")
        } else {
            format!("SELECT count(*) FROM {table}")
        };
        Ok(connection.query_count(&Statement::plain(&sql))? > 0)
    }
}

fn without_position(diagnostic: Diagnostic) -> Diagnostic {
    Diagnostic {
        position: None,
        ..diagnostic
    }
}
