//! Where rows land: all of them at the commit, or none.

use std::path::{Path, PathBuf};

use super::{Block, Misfit, Result, Run};

/// The actual thing that holds rows, whatever names a project has for it. The order is the order of commit.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Store {
    Database(PathBuf),
    File(PathBuf),
    Stdout,
}

impl Store {
    /// The one name of a file that may not exist yet, with links followed.
    pub fn real_path(path: &Path) -> PathBuf {
        let mut path = path.to_owned();
        // A link to a file that does not exist yet still says where to write. The bound ends a loop of links.
        for _ in 0..40 {
            match (path.canonicalize(), path.read_link()) {
                (Ok(real), _) => return real,
                (_, Ok(linked)) => path = path.with_file_name("").join(linked),
                _ => break,
            }
        }
        match (path.parent().and_then(|folder| folder.canonicalize().ok()), path.file_name()) {
            (Some(folder), Some(name)) => folder.join(name),
            _ => path,
        }
    }
}

/// A target before it is opened.
pub trait Destination: Send + Sync {
    fn store(&self) -> Store;

    /// The part of the store that it writes, where a store has several.
    fn table(&self) -> Option<&str> {
        None
    }

    /// What a user calls it: `large.csv`, `table small in warehouse.db`.
    fn label(&self) -> String;

    /// What a run does to it: `replaces`, `adds rows to`.
    fn effect(&self) -> &'static str;

    fn open(&self, run: &Run) -> Result<Box<dyn Target>>;
}

/// A finished file that waits beside its target.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rename {
    pub from: PathBuf,
    pub to: PathBuf,
}

/// An open target. Dropping it aborts.
pub trait Target {
    /// Returns the rows that the target refused, ascending.
    fn write(&mut self, rows: &Block) -> Result<Vec<(u32, Misfit)>>;

    /// Does all that can still fail: flushes, syncs, checks constraints. Gives the rename that `commit` will do.
    fn prepare(&mut self) -> Result<Option<Rename>>;

    fn commit(self: Box<Self>) -> Result<()>;
}
