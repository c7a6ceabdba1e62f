//! SQLite as a source and a target.

mod catalog;
mod query;
mod reader;
mod types;
mod writer;

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

pub use catalog::{Table, TableColumn};
pub use query::Query;
use rusqlite::{Connection, ErrorCode, OpenFlags, config::DbConfig};
pub use writer::{Load, Replace};

use crate::flow::{Cancel, Error, Result, Store};

/// How long a run waits for another program's lock, and how long a check does.
const RUN_WAIT: Duration = Duration::from_secs(30);
const CHECK_WAIT: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_millis(20);

#[derive(Clone, Debug)]
pub struct Database {
    path: PathBuf,
    /// The file as the project names it.
    pub name: String,
}

impl Database {
    pub fn new(path: &Path, name: &str) -> Database {
        Database { path: Store::real_path(path), name: name.to_owned() }
    }

    pub fn store(&self) -> Store {
        Store::Database(self.path.clone())
    }

    fn failed(&self, error: rusqlite::Error) -> Error {
        match error.sqlite_error_code() {
            Some(ErrorCode::OperationInterrupted) => Error::Cancelled,
            Some(ErrorCode::DatabaseBusy) => Error::at(&self.name, "another program keeps the database locked"),
            _ => Error::at(&self.name, error),
        }
    }

    fn open(&self, flags: OpenFlags, cancel: &Cancel, wait: Duration) -> Result<Connection> {
        let open = || {
            let flags = flags | OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
            let mut connection = Connection::open_with_flags(&self.path, flags)?;
            // Otherwise a misspelt "column" is taken for text.
            connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
            let (waiting, working) = (cancel.clone(), cancel.clone());
            connection.busy_handler(Some(move |tries: i32| {
                std::thread::sleep(PAUSE);
                PAUSE * tries.unsigned_abs() < wait && !waiting.is_requested()
            }))?;
            connection.progress_handler(10_000, Some(move || working.is_requested()))?;
            Ok(connection)
        };
        open().map_err(|error| self.failed(error))
    }

    /// A connection that can change no table. It is not opened read-only, because it could then neither roll back what
    /// a killed writer left nor clear away its own WAL files.
    fn open_reader(&self, cancel: &Cancel, wait: Duration) -> Result<Connection> {
        self.path.metadata().map_err(|error| Error::io(self.path.display(), &error))?;
        let connection = self.open(OpenFlags::empty(), cancel, wait)?;
        let guard = || {
            connection.set_limit(rusqlite::limits::Limit::SQLITE_LIMIT_ATTACHED, 0)?;
            connection.execute_batch("PRAGMA query_only = ON; BEGIN; SELECT count(*) FROM sqlite_schema")
        };
        guard().map_err(|error| self.failed(error))?;
        Ok(connection)
    }
}
