//! The repository: one SQLite file with projects, their revisions, the record of runs, environments and secrets.

mod document;
mod environments;
mod locks;
mod marks;
mod projects;
mod queries;
mod runs;
mod samples;
mod secrets;
mod site;
mod templates;

use std::{
    ffi::OsString,
    os::unix::{ffi::OsStringExt, fs::DirBuilderExt},
    path::{Path, PathBuf},
    time::Duration,
};

pub use document::{Document, Home};
pub use locks::Lock;
pub use projects::{Listed, ProjectId, Revision, Which};
pub use queries::{Shelf, ShelvedQuery};
pub use runs::{Counted, Outcome, RunRecord, Status};
use rusqlite::{Connection, Transaction, TransactionBehavior};
pub use site::Site;

use crate::flow::{Error, Result};

/// "ROWS", so that another program's database is never taken for a repository.
const APPLICATION_ID: i32 = 0x524f_5753;
/// Each takes a repository from the format version that is its index to the next.
const MIGRATIONS: &[&str] =
    &[include_str!("migrations/1.sql"), include_str!("migrations/2.sql"), include_str!("migrations/3.sql")];

pub struct Repository {
    connection: Connection,
    /// The file, with links followed.
    path: PathBuf,
    pub site: Site,
}

fn make_private_folder(path: &Path) -> Result<()> {
    std::fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
        .map_err(|error| Error::io(path.display(), &error))
}

fn path_from(bytes: Vec<u8>) -> PathBuf {
    OsString::from_vec(bytes).into()
}

fn user_name() -> String {
    std::env::var("USER")
        .or_else(|_| std::env::var("LOGNAME"))
        .unwrap_or_else(|_| format!("user {}", rustix::process::getuid().as_raw()))
}

impl Repository {
    /// Creates or upgrades the repository as needed.
    pub fn open(site: &Site) -> Result<Repository> {
        Repository::open_with(site, MIGRATIONS)
    }

    fn open_with(site: &Site, migrations: &[&str]) -> Result<Repository> {
        let path = site.repository.clone();
        make_private_folder(path.parent().unwrap_or(&path))?;
        let path = crate::flow::Store::real_path(&path);
        let connection = Connection::open(&path).map_err(|error| Error::at(path.display(), error))?;
        let repository = Repository { connection, path, site: site.clone() };
        repository.with(|connection| connection.busy_timeout(Duration::from_secs(30)))?;
        // A value that is encrypted later must not linger in free pages.
        repository.with(|connection| connection.pragma_update(None, "secure_delete", true))?;
        if repository.version(migrations.len())? < migrations.len() {
            let transaction = repository.with(begin)?;
            for migration in &migrations[repository.version(migrations.len())?..] {
                repository.with(|connection| connection.execute_batch(migration))?;
            }
            let stamp = format!("PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {}", migrations.len());
            repository.with(|connection| connection.execute_batch(&stamp).and_then(|()| transaction.commit()))?;
        }
        Ok(repository)
    }

    fn version(&self, latest: usize) -> Result<usize> {
        let ask = "SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version";
        match self.with(|connection| connection.query_row(ask, [], |row| <(i32, u32, u32)>::try_from(row)))? {
            (0, 0, 0) => Ok(0),
            (APPLICATION_ID, version, _) if version as usize <= latest => Ok(version as usize),
            (APPLICATION_ID, version, _) => Err(self.refusal(format!(
                "it has format {version} and this Rowstep reads up to {latest}; use a later Rowstep"
            ))),
            _ => Err(self.refusal("this database is not a Rowstep repository")),
        }
    }

    fn refusal(&self, cause: impl std::fmt::Display) -> Error {
        Error::at(format_args!("the repository {}", self.path.display()), cause)
    }

    fn with<'a, T>(&'a self, work: impl FnOnce(&'a Connection) -> rusqlite::Result<T>) -> Result<T> {
        work(&self.connection).map_err(|error| self.refusal(error))
    }

    fn atomically<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if !self.connection.is_autocommit() {
            return work();
        }
        let transaction = self.with(begin)?;
        let done = work()?;
        self.with(|_| transaction.commit()).map(|()| done)
    }

    fn execute(&self, sql: &str, params: impl rusqlite::Params) -> Result<usize> {
        self.with(|connection| connection.execute(sql, params))
    }

    fn rows<T>(
        &self,
        sql: &str,
        params: impl rusqlite::Params,
        read: impl FnMut(&rusqlite::Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        self.with(|connection| connection.prepare(sql)?.query_map(params, read)?.collect())
    }
}

fn begin(connection: &Connection) -> rusqlite::Result<Transaction<'_>> {
    Transaction::new_unchecked(connection, TransactionBehavior::Immediate)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn site(path: &Path) -> Site {
        Site { repository: path.to_owned(), config: path.with_extension("config"), environment: None }
    }

    #[test]
    fn an_upgrade_keeps_the_projects_and_a_failed_one_changes_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("repository.db");
        let open = |later: &[&str]| Repository::open_with(&site(&path), &[MIGRATIONS, later].concat());
        Repository::open_with(&site(&path), &MIGRATIONS[..1])
            .unwrap()
            .create("sales", folder.path(), "name = \"sales\"", "made")
            .unwrap();
        assert!(open(&["DELETE FROM revisions; no such statement"]).is_err());
        let upgraded = open(&["ALTER TABLE projects ADD COLUMN owner TEXT"]).unwrap();
        assert_eq!(
            upgraded.document(upgraded.find("sales").unwrap().id, Which::Latest).unwrap().text,
            "name = \"sales\""
        );
        assert!(upgraded.environment_names().unwrap().is_empty());
        assert!(open(&[]).err().unwrap().to_string().contains("use a later Rowstep"));
    }

    #[test]
    fn another_programs_database_is_left_alone() {
        let file = tempfile::NamedTempFile::new().unwrap();
        Connection::open(file.path()).unwrap().execute_batch("CREATE TABLE ledger (n)").unwrap();
        assert!(Repository::open(&site(file.path())).err().unwrap().to_string().contains("not a Rowstep repository"));
    }
}
