//! An upsert in one statement, for the tables where that means the same as an update and an insert.
//!
//! `merge` looks for repeated keys, updates the rows that exist, and inserts the others. One
//! `INSERT ... ON CONFLICT` takes a third less time, but it builds a whole new row even for a key that
//! exists. That would fire insert triggers and use up the numbers of sequences, so it is used only
//! for tables that have neither. If it fails for any reason, nothing of it remains, and `merge` does
//! the work.

use std::hash::BuildHasher;

use rowstep_core::Block;

use super::{AssignedValue, LoadMode, LoadSpec, batch::Batch, merge::MergeSql};
use crate::{connection::Connection, error::DbResult};

/// With more rows than this, the database looks for repeated keys.
const MAX_HASHED_KEYS: usize = 4 << 20;

/// The hashes of the staged keys. The statement would fail for a key that comes twice, and possibly
/// only at its last row.
#[derive(Default)]
pub(super) struct StagedKeys {
    hashes: Vec<u64>,
    hasher: std::hash::RandomState,
}

impl StagedKeys {
    pub fn add(&mut self, rows: &Block, key: &[usize]) {
        if self.hashes.len() > MAX_HASHED_KEYS {
            return;
        }

        let columns = rows.column_views_at(key);
        let mut bytes = Vec::new();
        for row in 0..rows.len() {
            bytes.clear();
            for column in &columns {
                column.get(row).write_key(&mut bytes);
            }
            self.hashes.push(self.hasher.hash_one(&bytes));
        }
    }

    fn seem_distinct(mut self) -> bool {
        self.hashes.sort_unstable();
        self.hashes.len() <= MAX_HASHED_KEYS
            && self.hashes.windows(2).all(|pair| pair[0] != pair[1])
    }
}

impl LoadSpec {
    pub(super) fn can_upsert_in_one_statement(
        &self,
        connection: &mut dyn Connection,
    ) -> DbResult<bool> {
        let table = &self.table;
        let has_plain_values = self.generated.is_empty()
            && self
                .assignments
                .iter()
                .all(|assignment| matches!(assignment.value, AssignedValue::Staged(_)));
        let is_plain_table = !table.has_triggers
            && !table.has_deferred_constraints
            && !table.has_child_tables
            && !table.refers_to_itself();

        let is_candidate = matches!(self.mode, LoadMode::Upsert)
            && self.options.commit_every.is_none()
            && self.key.iter().all(|&index| self.staged[index].is_required)
            && self.updated_assignments().next().is_some()
            && has_plain_values
            && is_plain_table;
        if !is_candidate {
            return Ok(false);
        }
        self.database
            .dialect
            .driver()
            .supports_on_conflict(connection, self)
    }
}

impl Batch<'_> {
    /// Returns whether it has applied all rows. If not, the staging table is ready for `merge`.
    pub(super) fn try_upsert_in_one_statement(&mut self) -> DbResult<bool> {
        let Some(keys) = self.staging.keys_for_one_statement.take() else {
            return Ok(false);
        };

        if keys.seem_distinct() {
            let statement = self.staging.statement(self.upsert_sql());
            if self
                .connection
                .try_optional(|connection| connection.execute(&statement))?
                .is_some()
            {
                return Ok(true);
            }
        }

        let staging = &*self.staging;
        self.execute(format!(
            "ALTER TABLE {} ADD PRIMARY KEY ({})",
            staging.table.sql, staging.id
        ))?;
        Ok(false)
    }

    fn upsert_sql(&self) -> String {
        let load = self.load;
        let dialect = load.database.dialect;
        let filter = &self.staging.is_pending();
        let insert = MergeSql {
            load,
            staging: self.staging,
            filter,
        }
        .insert_select(&[]);

        let mut updates = Vec::new();
        for (_, assignment) in load.updated_assignments() {
            let column = dialect.quote(&assignment.column.name);
            updates.push(format!("{column} = excluded.{column}"));
        }
        format!(
            "{insert} FROM {} WHERE {filter} ON CONFLICT ({}) DO UPDATE SET {}",
            self.staging.table.sql,
            dialect.quote_columns(load.key.iter().map(|&index| &load.staged[index])),
            updates.join(", ")
        )
    }
}
