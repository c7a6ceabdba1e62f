//! A scratch table in the target's database, from which rows are checked and applied as sets.
//!
//! The table has a [`RowId`], a [`RowState`] and the load's staged columns. Each step of a load
//! selects rows by their state, and moves them to another state.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering},
};

use rowstep_core::{Column, ColumnType};

use super::{AssignedValue, CheckableKeys, LoadSpec, upsert::StagedKeys};
use crate::{
    Dialect, Statement, Table, TableColumn, TableName, connection::Connection, error::DbResult,
    statement::Parameters,
};

/// How many low bits of a [`RowId`] hold the row's number.
const ROW_NUMBER_BITS: u32 = 40;
/// How many columns come before the staged ones: the id and the state.
const CONTROL_COLUMNS: usize = 2;

/// The name of a staged column. No target table has such a name, so SQL need not qualify it.
pub fn staged_column_name(index: usize) -> String {
    format!("rowstep_{index}")
}

/// The primary key of a staged row, which is also the order in which rows are applied.
///
/// The low bits are the row's number among all rows of its sink. The high bits are its depth in a
/// table that refers to itself, so that parents come before their children.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct RowId(pub u64);

impl RowId {
    pub(super) fn new(row_number: u64, depth: u64) -> RowId {
        RowId(depth << ROW_NUMBER_BITS | row_number)
    }

    /// The id of a key that is staged without its row. It is far above the number of any row.
    pub(super) fn for_retained_key(number: u64) -> RowId {
        RowId((1 << (ROW_NUMBER_BITS - 1)) + number)
    }

    pub(super) fn row_number(self) -> u64 {
        self.0 & ((1 << ROW_NUMBER_BITS) - 1)
    }

    pub(super) fn depth(self) -> u64 {
        self.0 >> ROW_NUMBER_BITS
    }
}

/// The number of each variant is what the staging table stores.
#[derive(Clone, Copy)]
pub(super) enum RowState {
    /// The row is to be applied in the current round.
    Pending,
    /// The row is held back for a later round.
    Waiting,
    /// The row was applied in an earlier round.
    Done,
    /// The row would change nothing.
    Unchanged,
    /// The row would change nothing, and is older than the current version of its key.
    Stale,
    /// The row was refused, here or upstream. Only its key still counts.
    Refused,
}

/// The text fields are pieces of SQL.
pub(super) struct StagingTable {
    pub table: Table,
    /// The column with the [`RowId`].
    pub id: String,
    /// The expression for the row's number.
    pub row_number: String,
    /// The column with the [`RowState`].
    pub state: String,
    /// The column for each of the load's staged columns.
    pub columns: Vec<String>,
    /// The expression for each of the load's assignments.
    pub assigned_values: Vec<String>,
    /// In a history, the `valid_from` of a key's first version.
    pub open_start: String,
    /// In a history, the `valid_to` of a current version.
    pub open_end: String,
    /// The values that the placeholders in these pieces stand for.
    pub parameters: Parameters,
    /// The rows with lower numbers have been applied, whatever their state says.
    pub first_unapplied_row: u64,
    /// The keys that staged rows can be checked against, once they have been looked up.
    pub checkable_keys: Option<Arc<CheckableKeys>>,
    /// Set while the rows are meant for an upsert in one statement. The table has no key until then.
    pub keys_for_one_statement: Option<StagedKeys>,
}

impl StagingTable {
    /// Creates a temporary table, or an ordinary one if the database has no temporary tables.
    pub(super) fn create(
        connection: &mut dyn Connection,
        load: &LoadSpec,
    ) -> DbResult<StagingTable> {
        let dialect = connection.dialect();
        let staging = StagingTable::new(load, dialect);

        let sql = if dialect.capabilities().has_temporary_tables {
            let mut constraints = vec![format!("PRIMARY KEY ({})", staging.id)];
            constraints.extend(dialect.sql().staging_index(load, &staging.columns));
            staging.table.create_temporary_sql(dialect, &constraints)
        } else {
            staging.table.create_sql(dialect, &[])
        };
        connection.run(&sql)?;
        Ok(staging)
    }

    /// Like `create`, but leaves out the table's key if the load may do without it.
    pub(super) fn create_for_load(
        connection: &mut dyn Connection,
        load: &LoadSpec,
    ) -> DbResult<StagingTable> {
        if !load.can_upsert_in_one_statement(connection)? {
            return StagingTable::create(connection, load);
        }

        let dialect = connection.dialect();
        let mut staging = StagingTable::new(load, dialect);
        staging.keys_for_one_statement = Some(StagedKeys::default());
        connection.run(&staging.table.create_temporary_sql(dialect, &[]))?;
        Ok(staging)
    }

    fn new(load: &LoadSpec, dialect: Dialect) -> StagingTable {
        let table = define_table(load, dialect);
        let id = dialect.quote(&table.columns[0].name);
        let state = dialect.quote(&table.columns[1].name);
        let columns: Vec<String> = table.columns[CONTROL_COLUMNS..]
            .iter()
            .map(|column| dialect.quote(&column.name))
            .collect();

        let modulus = 1u64 << ROW_NUMBER_BITS;
        let row_number = if !load.table.refers_to_itself() {
            id.clone()
        } else if dialect.capabilities().has_modulo_operator {
            format!("({id} % {modulus})")
        } else {
            format!("{{fn MOD({id}, {modulus})}}")
        };

        let mut parameters = Parameters::default();
        let mut assigned_values = Vec::new();
        for assignment in &load.assignments {
            assigned_values.push(match &assignment.value {
                AssignedValue::Staged(index) => columns[*index].clone(),
                AssignedValue::Sql(expression) => parameters.embed(expression),
            });
        }
        let open_start = match load.history() {
            Some(history) => parameters.bind(history.open_start.clone()),
            None => String::new(),
        };
        let open_end = match load.history() {
            Some(history) => parameters.bind(history.open_end.clone()),
            None => String::new(),
        };

        StagingTable {
            table,
            id,
            row_number,
            state,
            columns,
            assigned_values,
            open_start,
            open_end,
            parameters,
            first_unapplied_row: 0,
            checkable_keys: None,
            keys_for_one_statement: None,
        }
    }

    /// The columns for the id, the state and the staged columns with these indexes.
    pub(super) fn table_columns(&self, indexes: &[usize]) -> Vec<TableColumn> {
        let (control, staged) = self.table.columns.split_at(CONTROL_COLUMNS);
        control
            .iter()
            .chain(indexes.iter().map(|&index| &staged[index]))
            .cloned()
            .collect()
    }

    /// A statement of SQL that may contain any of the pieces.
    pub(super) fn statement(&self, sql: String) -> Statement {
        self.parameters.statement(sql)
    }

    /// The condition for the unapplied rows in any of these states.
    pub(super) fn in_state(&self, states: &[RowState]) -> String {
        let numbers: Vec<String> = states
            .iter()
            .map(|state| (*state as u8).to_string())
            .collect();
        format!(
            "{} IN ({}) AND {} >= {}",
            self.state,
            numbers.join(", "),
            self.row_number,
            self.first_unapplied_row
        )
    }

    pub(super) fn is_pending(&self) -> String {
        self.in_state(&[RowState::Pending])
    }

    /// The staged columns with these indexes, with commas between them.
    pub(super) fn column_list(&self, indexes: &[usize]) -> String {
        let columns: Vec<&str> = indexes
            .iter()
            .map(|&index| self.columns[index].as_str())
            .collect();
        columns.join(", ")
    }

    /// ` AND column IS NOT NULL` for each of these staged columns.
    pub(super) fn and_not_null(&self, indexes: &[usize]) -> String {
        indexes
            .iter()
            .map(|&index| format!(" AND {} IS NOT NULL", self.columns[index]))
            .collect()
    }

    /// The condition that a row of the load's table has the key of a staged row.
    pub(super) fn key_matches(&self, load: &LoadSpec) -> String {
        let mut conditions = Vec::new();
        for &index in &load.key {
            conditions.push(format!(
                "{} = {}",
                load.qualified(&load.staged[index]),
                self.columns[index]
            ));
        }
        conditions.join(" AND ")
    }

    /// The join of the staged rows with the rows of the load's table that have their keys.
    pub(super) fn join_by_key(&self, load: &LoadSpec) -> String {
        format!(
            "{} JOIN {} ON {}",
            self.table.sql,
            load.table.sql,
            self.key_matches(load)
        )
    }
}

fn define_table(load: &LoadSpec, dialect: Dialect) -> Table {
    static NEXT_NUMBER: AtomicU32 = AtomicU32::new(0);

    let mut id = dialect.column_for(&Column::new("rowstep_place", ColumnType::Integer), true);
    // A primary key must not be declared NULL, and an identity column never is.
    id.is_identity = dialect.capabilities().needs_explicit_null;
    let state = dialect.column_for(&Column::new("rowstep_state", ColumnType::Integer), false);

    // The staged columns keep their types and collations, so that they compare as the table's do.
    let mut columns = vec![id, state];
    for (index, column) in load.staged.iter().enumerate() {
        columns.push(TableColumn {
            name: staged_column_name(index),
            is_required: false,
            is_identity: false,
            ..column.clone()
        });
    }

    let name = format!(
        "rowstep_{:x}_{}",
        chrono::Utc::now().timestamp_micros(),
        NEXT_NUMBER.fetch_add(1, Ordering::Relaxed)
    );
    let mut table = Table::new(TableName::unqualified(&name), dialect, columns);
    table.primary_key = vec![table.columns[0].name.clone()];
    table
}
