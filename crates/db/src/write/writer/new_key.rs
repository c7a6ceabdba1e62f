//! Builds the primary key of a new table after a large load, which is much faster than keeping it
//! up to date for each row.
//!
//! A duplicate key then shows only at the end, when its row is no longer known. The engine therefore
//! has to allow this, and repeats the pass without it if the key cannot be built.

use super::TableWriter;
use crate::error::DbResult;

/// A smaller load keeps its key.
const MIN_ROWS: u64 = 50_000;

pub(super) enum NewKey {
    /// The load is not large yet.
    Undecided,
    InPlace,
    /// With the name of the constraint in SQL.
    Dropped(String),
    /// The rows have a duplicate key.
    Violated,
}

impl TableWriter {
    /// Comes before each direct insert.
    pub(super) fn drop_new_key_if_large(&mut self) -> DbResult<()> {
        if self.rows_received < MIN_ROWS || !matches!(self.new_key, NewKey::Undecided) {
            return Ok(());
        }
        self.new_key = NewKey::InPlace;

        let mut state = self.transaction.lock();
        if !state.may_build_key_later(self.id) {
            return Ok(());
        }

        let table = &self.load.table;
        let connection = &mut *state.connection;
        let driver = self.load.database.dialect.driver();
        let Some(name) = driver.droppable_primary_key(connection, table)? else {
            return Ok(());
        };

        // This is refused if `pre_sql` has made a foreign key that refers to the table.
        let sql = format!("ALTER TABLE {} DROP CONSTRAINT {name}", table.sql);
        if connection
            .try_optional(|connection| connection.run(&sql))?
            .is_some()
        {
            self.new_key = NewKey::Dropped(name);
        }
        Ok(())
    }

    pub(super) fn build_new_key(&mut self) -> DbResult<()> {
        let NewKey::Dropped(name) = &self.new_key else {
            return Ok(());
        };

        let table = &self.load.table;
        let columns = self.load.database.dialect.quote_list(&table.primary_key);
        let sql = format!(
            "ALTER TABLE {} ADD CONSTRAINT {name} PRIMARY KEY ({columns})",
            table.sql
        );
        let result = self
            .transaction
            .with_connection(|connection| connection.run(&sql));

        self.new_key = match &result {
            Err(error) if error.is_row_error() => NewKey::Violated,
            _ => NewKey::InPlace,
        };
        result.map(drop)
    }
}
