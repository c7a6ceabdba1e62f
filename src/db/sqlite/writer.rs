//! Loading tables. All of a run's sinks on one database share one transaction.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
};

use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::{Database, RUN_WAIT, Table, TableColumn, types::to_sql};
use crate::{
    db::quote_name,
    flow::{Block, Destination, Error, Misfit, Rename, Result, Run, Store, Target, locked},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replace {
    No,
    /// Only when there are new rows.
    UnlessEmpty,
    Always,
}

/// What one sink does to one table.
#[derive(Clone, Debug)]
pub struct Load {
    pub database: Database,
    pub table: Table,
    /// The table's columns that the rows fill, in the rows' order.
    pub filled: Vec<TableColumn>,
    pub creates: bool,
    pub replace: Replace,
}

/// A row whose foreign key finds no parent: its table, its rowid and the parent table.
type Orphan = (String, Option<i64>, String);

struct Transaction {
    connection: Connection,
    database: Database,
    is_new_file: bool,
    loads: Vec<Load>,
    /// The orphans that were there before. Nothing until the first write, which comes after the sources have opened.
    orphans: Option<HashSet<Orphan>>,
    /// The tables that lost rows to a replace.
    emptied: Vec<String>,
    is_prepared: bool,
}

impl Transaction {
    /// Foreign keys are checked once, at the end. So the order of the sinks does not matter, and no delete cascades.
    fn begin(database: &Database, run: &Run) -> Result<Transaction> {
        let is_new_file = !database.path.exists();
        let connection = database.open(OpenFlags::SQLITE_OPEN_CREATE, &run.cancel, RUN_WAIT)?;
        let start = "PRAGMA foreign_keys = OFF; PRAGMA synchronous = FULL; PRAGMA cache_size = -32000; BEGIN IMMEDIATE";
        connection.execute_batch(start).map_err(|error| database.failed(error))?;
        Ok(Transaction {
            connection,
            database: database.clone(),
            is_new_file,
            loads: Vec::new(),
            orphans: None,
            emptied: Vec::new(),
            is_prepared: false,
        })
    }

    fn start_writing(&mut self) -> rusqlite::Result<()> {
        if self.orphans.is_some() {
            return Ok(());
        }
        let is_replaced =
            |table: &str| self.loads.iter().any(|load| load.replace != Replace::No && load.table.name == table);
        self.orphans = Some(self.find_orphans()?.into_iter().filter(|(table, ..)| !is_replaced(table)).collect());
        for load in &self.loads {
            if Table::read(&self.connection, &load.table.name)?.is_none() {
                self.connection.execute_batch(&load.table.definition())?;
            } else if load.replace != Replace::No {
                let deleted = self.connection.execute(&format!("DELETE FROM {}", quote_name(&load.table.name)), [])?;
                self.emptied.extend((deleted > 0).then(|| load.table.name.clone()));
            }
        }
        Ok(())
    }

    /// The orphans in the tables that are loaded, and in those that refer to a replaced one.
    fn find_orphans(&self) -> rusqlite::Result<Vec<Orphan>> {
        let mut find = self.connection.prepare(
            "SELECT c.\"table\", c.rowid, c.parent FROM (
                 SELECT DISTINCT t.name FROM sqlite_schema t, pragma_foreign_key_list(t.name) k
                 WHERE t.type = 'table' AND (t.name = ?1 OR ?2 AND k.\"table\" = ?1 COLLATE NOCASE)
             ) t, pragma_foreign_key_check(t.name) c",
        )?;
        let mut orphans = Vec::new();
        for load in &self.loads {
            let found = find.query_map((&load.table.name, load.replace != Replace::No), |row| row.try_into())?;
            orphans.extend(found.collect::<rusqlite::Result<Vec<Orphan>>>()?);
        }
        Ok(orphans)
    }

    fn prepare(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.is_prepared, true) {
            return Ok(());
        }
        let orphans =
            self.start_writing().and_then(|()| self.find_orphans()).map_err(|error| self.database.failed(error))?;
        let is_new = |orphan: &&Orphan| self.orphans.as_ref().is_none_or(|before| !before.contains(orphan));
        if let Some((table, row, parent)) = orphans.iter().find(is_new) {
            let row = row.map_or("a row".into(), |id| format!("the row with rowid {id}"));
            let cause =
                format!("a foreign key would break: {row} of {table} refers to a row that {parent} would not have");
            return Err(Error::at(&self.database.name, cause));
        }
        // This takes the last lock and the disk space now, while all targets can still be left as they were.
        self.connection.cache_flush().map_err(|error| self.database.failed(error))
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        _ = self.connection.progress_handler(0, None::<fn() -> bool>);
        _ = self.connection.execute_batch("ROLLBACK");
        if self.is_new_file && self.database.path.metadata().is_ok_and(|file| file.len() == 0) {
            _ = std::fs::remove_file(&self.database.path);
        }
    }
}

struct Inserts {
    load: Load,
    transaction: Arc<Mutex<Transaction>>,
    sql: String,
    has_triggers: bool,
    rows: u64,
}

impl Destination for Load {
    fn store(&self) -> Store {
        self.database.store()
    }

    fn table(&self) -> Option<&str> {
        Some(&self.table.name)
    }

    fn label(&self) -> String {
        format!("table {} in {}", self.table.name, self.database.name)
    }

    fn effect(&self) -> &'static str {
        if self.replace == Replace::No { "adds rows to" } else { "replaces the rows of" }
    }

    fn open(&self, run: &Run) -> Result<Box<dyn Target>> {
        let failed = |error| self.database.failed(error);
        let transaction = run.shared(&self.store(), || Transaction::begin(&self.database, run).map(Mutex::new))?;
        let mut open = locked(&transaction);
        if Table::read(&open.connection, &self.table.name)
            .map_err(failed)?
            .map_or(!self.creates, |now| now != self.table)
        {
            return Err(Error::at(self.label(), "the table changed after the check"));
        }
        let triggers = "SELECT count(*) > 0 FROM sqlite_schema WHERE type = 'trigger' AND tbl_name = ?1 COLLATE NOCASE";
        let has_triggers = open.connection.query_row(triggers, [&self.table.name], |row| row.get(0)).map_err(failed)?;
        open.loads.push(self.clone());
        let names: Vec<_> = self.filled.iter().map(|column| quote_name(&column.name)).collect();
        // OR ABORT overrides a table's own ON CONFLICT IGNORE or REPLACE, which would drop rows unseen.
        let (table, marks) = (quote_name(&self.table.name), vec!["?"; names.len()].join(", "));
        let sql = format!("INSERT OR ABORT INTO {table} ({}) VALUES ({marks})", names.join(", "));
        Ok(Box::new(Inserts { load: self.clone(), transaction: transaction.clone(), sql, has_triggers, rows: 0 }))
    }
}

impl Inserts {
    fn insert(&self, connection: &Connection, rows: &Block) -> rusqlite::Result<Vec<(u32, Misfit)>> {
        let (mut insert, cells, mut refused) = (connection.prepare_cached(&self.sql)?, rows.all_cells(), Vec::new());
        // A trigger's RAISE(FAIL) or RAISE(IGNORE) keeps what was done before it, which a reject must not.
        let mark = |sql| if self.has_triggers { connection.execute_batch(sql) } else { Ok(()) };
        for row in 0..rows.len() {
            for (at, (cells, column)) in cells.iter().zip(&self.load.filled).enumerate() {
                insert.raw_bind_parameter(at + 1, to_sql(&cells.get(row), column.keeps_text()))?;
            }
            mark("SAVEPOINT one")?;
            let reason = match insert.raw_execute() {
                Ok(0) => Some("a trigger of the table ignored the row".into()),
                Ok(_) => None,
                Err(error) => match error.sqlite_error_code() {
                    Some(ErrorCode::ConstraintViolation | ErrorCode::TypeMismatch) if !connection.is_autocommit() => {
                        Some(error.to_string())
                    }
                    _ => return Err(error),
                },
            };
            mark(if reason.is_some() { "ROLLBACK TO one; RELEASE one" } else { "RELEASE one" })?;
            refused.extend(reason.map(|reason| (row as u32, Misfit::of_row(reason))));
        }
        Ok(refused)
    }

    fn check_open(&self, transaction: &Transaction) -> Result<()> {
        match transaction.connection.is_autocommit() {
            true => Err(Error::at(self.load.label(), "the database has rolled the run's transaction back")),
            false => Ok(()),
        }
    }
}

impl Target for Inserts {
    fn write(&mut self, rows: &Block) -> Result<Vec<(u32, Misfit)>> {
        let mut transaction = locked(&self.transaction);
        self.check_open(&transaction)?;
        let refused = transaction.start_writing().and_then(|()| self.insert(&transaction.connection, rows));
        let refused = refused.map_err(|error| self.load.database.failed(error))?;
        self.rows += (rows.len() - refused.len()) as u64;
        Ok(refused)
    }

    fn prepare(&mut self) -> Result<Option<Rename>> {
        let mut transaction = locked(&self.transaction);
        self.check_open(&transaction)?;
        transaction.prepare()?;
        // Replacing nothing with nothing loses nothing.
        if self.load.replace == Replace::UnlessEmpty
            && self.rows == 0
            && transaction.emptied.contains(&self.load.table.name)
        {
            return Err(Error::at(
                self.load.label(),
                "no rows arrived, so it would be emptied; `allow_empty = true` allows that",
            ));
        }
        Ok(None)
    }

    fn commit(self: Box<Self>) -> Result<()> {
        let connection = &mut locked(&self.transaction).connection;
        if connection.is_autocommit() {
            return Ok(());
        }
        let committed =
            connection.progress_handler(0, None::<fn() -> bool>).and_then(|()| connection.busy_timeout(RUN_WAIT));
        committed.and_then(|()| connection.execute_batch("COMMIT")).map_err(|error| self.load.database.failed(error))
    }
}
