//! Where rows land: all of them at the commit, or none.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use arrow_array::ArrayRef;

use super::{Block, Cancel, Deletion, Difference, Error, Ledger, Mark, MarkKey, Misfit, Result, Run};

/// The actual thing that holds rows, whatever names a project has for it. The order is the order of commit.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Store {
    /// By what the server says of itself, or by a SQLite file's real path.
    Database(String),
    File(PathBuf),
    Stdout,
    /// By its URL and what is written there.
    Service(String),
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

/// One sink's table in a database that other sinks may write too.
#[derive(Clone, Debug, Default)]
pub struct Share {
    /// By the shortest name that means it.
    pub table: String,
    /// Its bare name in small letters, and those of the tables that its foreign keys refer to.
    pub name: String,
    pub parents: Vec<String>,
    pub deletes: bool,
    /// Whether it makes or empties the table, so that no other sink can write that.
    pub is_sole: bool,
    /// Whether it commits before the end of the run, so that no other sink can write the database.
    pub commits_early: bool,
    /// Whether it takes a key that does not arrive for gone, so that no incremental source can feed it.
    pub needs_whole_source: bool,
    /// Whether it takes away the rows of earlier runs, and is not meant for a run without rows, as a table of changes is.
    pub expects_all_rows: bool,
    /// For a table that is yet to be made: SQL that makes an empty temporary one in its likeness.
    pub stand_in: Option<String>,
}

/// What the flow around a sink means for its target.
#[derive(Clone, Debug, Default)]
pub struct Terms {
    /// With more refused rows than this the run fails, so there is no use in looking for the rest.
    pub tolerance: u64,
    /// The load marks that it is to keep.
    pub marks: Vec<MarkKey>,
}

/// A target before it is opened.
pub trait Destination: Send + Sync {
    fn store(&self) -> Store;

    fn shares(&self) -> Vec<Share> {
        Vec::new()
    }

    /// How many rows it likes in a block.
    fn appetite(&self) -> usize {
        Run::RUN_BLOCK
    }

    /// Where it keeps load marks, if it can commit them with its rows.
    fn ledger(&self) -> Option<&dyn Ledger> {
        None
    }

    /// Whether a run with this receipt has committed here. It waits for a commit that is in flight.
    fn has_receipt(&self, _receipt: &str, _idle_limit: Option<Duration>, _cancel: &Cancel) -> Result<bool> {
        Ok(false)
    }

    /// What a user calls it: `large.csv`, `table small in warehouse.db`.
    fn label(&self) -> String;

    /// What a run does to it: `replaces`, `adds rows to`.
    fn effect(&self) -> &'static str;

    fn open(&self, run: &Run, terms: Terms) -> Result<Box<dyn Target>>;

    /// Opens it for a dry run, which has an empty folder for it.
    fn rehearse(&self, _run: &Run, _terms: Terms, _folder: &Path) -> Result<Rehearsal> {
        Ok(Rehearsal::Skipped("it cannot be rolled back"))
    }
}

pub enum Rehearsal {
    /// With the reason.
    Skipped(&'static str),
    /// The real target, which is never committed.
    Undone(Box<dyn Target>),
    /// A file in the folder, with its path unless its rows are only added to the old ones.
    Copied(Box<dyn Target>, Option<PathBuf>),
}

/// A finished file that waits beside its target.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Rename {
    pub from: PathBuf,
    pub to: PathBuf,
}

/// What became of some written rows.
#[derive(Debug, Default)]
pub struct Fate {
    /// Ascending.
    pub refused: Vec<(u32, Misfit)>,
    /// What the database gave each row, such as its key.
    pub generated: Vec<ArrayRef>,
}

/// An open target. Dropping it aborts. The methods stand in the order of their use.
pub trait Target: Send {
    /// Takes its locks, once all of the run's targets are open.
    fn begin(&mut self) -> Result<()> {
        Ok(())
    }

    /// As `Ledger::marks`, and no other run can change them until this one ends.
    fn lock_marks(&mut self, _key: &MarkKey) -> Result<Vec<(String, Mark)>> {
        Ok(Vec::new())
    }

    /// Gives nothing when the rows' fate is known only after `finish`.
    fn write(&mut self, rows: &Block) -> Result<Option<Fate>>;

    /// Takes the keys of rows that were rejected on their way here, so that they are not taken for gone.
    fn spare(&mut self, _keys: &Block) -> Result<()> {
        Ok(())
    }

    /// Takes a script's `delete`, to do it at the `finish`.
    fn delete(&mut self, deletion: Deletion) -> Result<()> {
        Err(Error::at(deletion.table, "this target deletes nothing"))
    }

    /// Comes after the last row. Gives how many rows changed nothing, though they were not refused.
    fn finish(&mut self) -> Result<u64> {
        Ok(0)
    }

    /// The fate of the next so many rows of those that `write` gave none for.
    fn fate(&mut self, _rows: usize) -> Result<Fate> {
        Ok(Fate::default())
    }

    fn save_mark(&mut self, _key: &MarkKey, _mark: &Mark) -> Result<()> {
        Ok(())
    }

    /// What it has done that no count of rows tells.
    fn remarks(&self) -> Vec<String> {
        Vec::new()
    }

    /// Whether some of its work would stay if it were dropped now.
    fn is_partial(&self) -> bool {
        false
    }

    /// Does all that can still fail: flushes, syncs, checks constraints. Gives the rename that `commit` will do.
    fn prepare(&mut self) -> Result<Option<Rename>>;

    /// In a dry run: what the commit would change. Nothing where it only adds the rows that it took.
    fn difference(&mut self) -> Result<Option<Difference>> {
        Ok(None)
    }

    fn commit(self: Box<Self>) -> Result<()>;
}
