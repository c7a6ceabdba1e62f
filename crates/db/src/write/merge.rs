//! Applies staged rows to their table, for the modes insert, replace, update, upsert and delete.
//!
//! Each mode first tries all rows in one statement, which nearly always succeeds. Only if the
//! database refuses that does it look for the rows at fault.

use std::ops::Range;

use rowstep_core::{ColumnType, Value};

use super::{
    LoadMode, LoadSpec,
    batch::Batch,
    staging_table::{RowId, RowState, StagingTable},
};
use crate::{
    TableColumn,
    connection::{Connection, OwnedRow},
    dialect::{Assignment, GeneratedValues, JoinedDelete, JoinedUpdate},
    error::{DbError, DbErrorKind, DbResult},
};

/// Rows with the same unique key are inserted in rounds, one of them in each. After this many
/// rounds, the remaining ones are left to bisection.
const MAX_ROUNDS: usize = 32;

pub(super) fn silently_dropped() -> DbError {
    DbError::new(
        DbErrorKind::Constraint,
        "the database silently dropped the row, because of a trigger, rule or policy",
    )
}

/// The steps of each mode.
impl Batch<'_> {
    /// `has_refused_row` says that the database is already known to refuse some row.
    pub(super) fn insert(&mut self, has_refused_row: bool) -> DbResult<()> {
        let load = self.load;
        let apply = &|connection: &mut dyn Connection, staging: &StagingTable, filter: &str| {
            MergeSql {
                load,
                staging,
                filter,
            }
            .run_insert(connection)
        };

        self.refuse_rows_outside_slice()?;

        // A deferred constraint would refuse nothing now, and fail the commit instead.
        let may_succeed_at_once =
            !has_refused_row && !load.table.has_deferred_constraints && load.generated.is_empty();
        if may_succeed_at_once && self.try_apply_all(apply)? {
            return Ok(());
        }

        // Generated values are matched with their rows by order.
        let returns_in_order = load.database.dialect.capabilities().generated_values
            == GeneratedValues::Returning { keeps_order: true };
        let max_rows = if load.generated.is_empty() || returns_in_order {
            usize::MAX
        } else {
            1
        };

        for round in 1.. {
            self.refuse_orphans()?;
            self.refuse_duplicate_keys()?;
            let has_waiting_rows = round < MAX_ROUNDS && self.hold_back_repeated_keys()?;
            self.apply_by_bisection(max_rows, apply)?;
            if !has_waiting_rows {
                break;
            }

            self.change_state(RowState::Pending, RowState::Done)?;
            self.change_state(RowState::Waiting, RowState::Pending)?;
        }
        Ok(())
    }

    /// Updates, upserts or deletes.
    pub(super) fn merge(&mut self) -> DbResult<()> {
        let load = self.load;
        let apply = &|connection: &mut dyn Connection, staging: &StagingTable, filter: &str| {
            MergeSql {
                load,
                staging,
                filter,
            }
            .run_merge(connection)?;
            Ok(Vec::new())
        };

        self.skip_rows_without_effect()?;
        if !load.table.has_deferred_constraints && self.try_apply_all(apply)? {
            return Ok(());
        }

        match load.mode {
            LoadMode::Delete if load.table.refers_to_itself() => {
                return self.delete_from_tree(apply);
            }
            LoadMode::Delete => {}
            _ => self.refuse_orphans()?,
        }
        self.apply_by_bisection(usize::MAX, apply)?;
        Ok(())
    }

    fn skip_rows_without_effect(&mut self) -> DbResult<()> {
        let load = self.load;

        // The last row of each key wins.
        let superseded =
            self.select_repeats(&load.key, &format!("{} DESC", self.staging.row_number))?;
        self.skip(&superseded)?;

        let is_pending = self.staging.is_pending();
        let sql = MergeSql {
            load,
            staging: self.staging,
            filter: &is_pending,
        };
        let from_clause = if !matches!(load.mode, LoadMode::Upsert) {
            sql.unmatched_rows()
        } else if sql.update().is_none() {
            // The upsert has no column to update, so it does nothing for a key that exists.
            format!("{} WHERE {is_pending}", self.staging.join_by_key(load))
        } else {
            return Ok(());
        };

        let ids = self.select_ids(&from_clause)?;
        self.skip(&ids)
    }

    fn skip(&mut self, ids: &[RowId]) -> DbResult<()> {
        self.results.unchanged += ids.len() as u64;
        self.set_state(ids, RowState::Unchanged)
    }

    /// A row that cannot be deleted before its children can be deleted after them. So the refused
    /// rows are tried again for as long as their number falls.
    fn delete_from_tree(&mut self, apply: &super::batch::ApplyRows) -> DbResult<()> {
        let mut previous_count = usize::MAX;
        loop {
            // A refusal is not final yet, so it must not end the search.
            self.rejects_left = u64::MAX;
            let refused = self.apply_by_bisection(usize::MAX, apply)?;
            if refused.is_empty() || refused.len() == previous_count {
                return Ok(());
            }
            previous_count = refused.len();

            for id in &refused {
                self.results.refused.remove(&id.row_number());
            }
            self.change_state(RowState::Pending, RowState::Done)?;
            self.set_state(&refused, RowState::Pending)?;
        }
    }

    /// Looks up the generated values of the rows with these numbers, by their keys.
    pub(super) fn fetch_generated(&mut self, rows: Range<u64>) -> DbResult<()> {
        let load = self.load;
        let staging = &*self.staging;

        // In a history, a row gets the values of the newest version that is valid at its time.
        let mut from_clause = staging.join_by_key(load);
        let mut order = String::new();
        if let Some(history) = load.history() {
            let sql = history.sql(load, staging);
            from_clause += &format!(" AND {}", sql.is_valid_at_effective_time());
            order = format!(" ORDER BY {}", sql.oldest_first());
        }

        let row_number = &staging.row_number;
        let query = format!(
            "SELECT {row_number}, {} FROM {from_clause} \
             WHERE {row_number} >= {} AND {row_number} < {}{order}",
            generated_list(load),
            rows.start,
            rows.end,
        );
        for mut values in self.connection.query_rows(&staging.statement(query))? {
            if let Ok(Value::Integer(row)) = values.remove(0).convert(ColumnType::Integer) {
                self.results.generated.insert(row as u64, values);
            }
        }
        Ok(())
    }
}

/// The statements that apply the staged rows which meet `filter`.
pub(super) struct MergeSql<'a> {
    pub load: &'a LoadSpec,
    pub staging: &'a StagingTable,
    pub filter: &'a str,
}

impl MergeSql<'_> {
    /// Returns the generated values of the inserted rows.
    fn run_insert(&self, connection: &mut dyn Connection) -> DbResult<Vec<OwnedRow>> {
        let MergeSql {
            load,
            staging,
            filter,
        } = *self;
        let sql = format!(
            "{} FROM {} WHERE {filter}{}",
            self.insert_select(&[]),
            staging.table.sql,
            self.insert_order(&staging.id)
        );

        if load.generated.is_empty() {
            let inserted = connection.execute(&staging.statement(sql))?;
            self.check_affected_rows(connection, inserted)?;
            return Ok(Vec::new());
        }

        let columns = generated_list(load);
        let query = match (
            load.database.dialect.capabilities().generated_values,
            load.table.identity_column(),
        ) {
            (GeneratedValues::LastInsertId { function }, Some(identity)) => {
                connection.execute(&staging.statement(sql))?;
                format!(
                    "SELECT {columns} FROM {} WHERE {} = {function}",
                    load.table.sql,
                    load.qualified(identity)
                )
            }
            _ => format!("{sql} RETURNING {columns}"),
        };

        let generated = connection.query_rows(&staging.statement(query))?;
        self.check_affected_rows(connection, generated.len() as u64)?;
        Ok(generated)
    }

    fn run_merge(&self, connection: &mut dyn Connection) -> DbResult<()> {
        let is_tree = self.load.table.refers_to_itself();
        let statements = match self.load.mode {
            LoadMode::Delete => [Some(self.delete()), None],
            // An updated row may come to refer to an inserted one.
            LoadMode::Upsert if is_tree => [Some(self.insert_unmatched()), self.update()],
            LoadMode::Upsert => [self.update(), Some(self.insert_unmatched())],
            _ => [self.update(), None],
        };

        let mut affected = 0;
        for sql in statements.into_iter().flatten() {
            affected += connection.execute(&self.staging.statement(sql))?;
        }

        // In a tree, a cascade or the second statement makes the count meaningless.
        if is_tree {
            return Ok(());
        }
        self.check_affected_rows(connection, affected)
    }

    /// Fails if a trigger, rule or policy has silently kept some of the rows from having an effect.
    pub(super) fn check_affected_rows(
        &self,
        connection: &mut dyn Connection,
        affected: u64,
    ) -> DbResult<()> {
        let may_drop_rows = self.load.table.has_triggers
            && self
                .load
                .database
                .dialect
                .capabilities()
                .triggers_can_drop_rows;
        if !may_drop_rows {
            return Ok(());
        }

        let query = format!(
            "SELECT count(*) FROM {} WHERE {}",
            self.staging.table.sql, self.filter
        );
        if affected < connection.query_count(&self.staging.statement(query))? {
            return Err(silently_dropped());
        }
        Ok(())
    }

    /// `INSERT INTO ... SELECT ...` without its `FROM`, for the load's assignments and for `extra`
    /// columns with their values.
    pub(super) fn insert_select(&self, extra: &[(&TableColumn, String)]) -> String {
        let LoadSpec {
            database,
            table,
            assignments,
            ..
        } = self.load;

        let mut columns: Vec<&TableColumn> = assignments
            .iter()
            .map(|assignment| &assignment.column)
            .collect();
        let mut values = self.staging.assigned_values.clone();
        for (column, value) in extra {
            columns.push(column);
            values.push(value.clone());
        }

        let sets_identity = columns.iter().any(|column| column.is_identity);
        let overriding = if sets_identity {
            database.dialect.driver().identity_override()
        } else {
            ""
        };
        format!(
            "{} INTO {} ({}){overriding} SELECT {}",
            table.insert_verb(),
            table.sql,
            database.dialect.quote_columns(columns),
            values.join(", ")
        )
    }

    pub(super) fn insert_order(&self, columns: &str) -> String {
        self.load.database.dialect.sql().insert_order(columns)
    }

    /// What follows `FROM` to select the rows whose key the table does not have.
    pub(super) fn unmatched_rows(&self) -> String {
        let MergeSql {
            load,
            staging,
            filter,
        } = *self;
        let key_column = load.qualified(&load.staged[load.key[0]]);
        format!(
            "{} LEFT JOIN {} ON {} WHERE {filter} AND {key_column} IS NULL",
            staging.table.sql,
            load.table.sql,
            staging.key_matches(load)
        )
    }

    fn insert_unmatched(&self) -> String {
        format!(
            "{} FROM {}{}",
            self.insert_select(&[]),
            self.unmatched_rows(),
            self.insert_order(&self.staging.id)
        )
    }

    /// `None` if the load has no column to update.
    fn update(&self) -> Option<String> {
        let MergeSql {
            load,
            staging,
            filter,
        } = *self;

        let mut assignments = Vec::new();
        for (index, assignment) in load.updated_assignments() {
            assignments.push(Assignment::new(
                &assignment.column,
                &staging.assigned_values[index],
            ));
        }
        if assignments.is_empty() {
            return None;
        }

        let update = JoinedUpdate {
            dialect: load.database.dialect,
            table: &load.table,
            assignments: &assignments,
            source: &staging.table.sql,
            on: &format!("{} AND {filter}", staging.key_matches(load)),
        };
        Some(update.sql())
    }

    fn delete(&self) -> String {
        let MergeSql {
            load,
            staging,
            filter,
        } = *self;
        let dialect = load.database.dialect;

        dialect.sql().delete_joined(&JoinedDelete {
            table: &load.table.sql,
            source: &staging.table.sql,
            on: &staging.key_matches(load),
            filter,
            table_key: &dialect.quote_columns(load.key.iter().map(|&index| &load.staged[index])),
            source_key: &staging.column_list(&load.key),
        })
    }
}

/// The select list for the load's generated columns.
fn generated_list(load: &LoadSpec) -> String {
    let driver = load.database.dialect.driver();
    let items: Vec<String> = load
        .generated
        .iter()
        .map(|column| driver.generated_value(column, load.qualified(column)))
        .collect();
    items.join(", ")
}
