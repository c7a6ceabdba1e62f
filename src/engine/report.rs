//! What a run is told, and what it tells: while it goes, and at its end.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use super::{Intent, Tally, rehearsing::Rehearsed, wreck::Remains};
use crate::flow::{Cancel, Mark, MarkKey, Reject, Rename, Result, Store};

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub cancel: Cancel,
    /// Overrides the sources' own.
    pub block_size: Option<usize>,
    pub threads: Option<usize>,
    /// The run's number on record.
    pub number: i64,
    pub receipt: Option<String>,
    /// The targets that an earlier try with that receipt has written, which are left as they are.
    pub landed: Vec<Store>,
    pub idle_limit: Option<Duration>,
    /// Makes it a dry run, which writes its files in this folder.
    pub scratch: Option<PathBuf>,
}

#[derive(Clone, Debug, Default)]
pub struct Progress {
    /// By node.
    pub tallies: Vec<Tally>,
    /// By node, the time that all threads have worked for it.
    pub busy: Vec<Duration>,
    /// The bytes read and the bytes there are, when every source knows.
    pub bytes: Option<(u64, u64)>,
    pub rows_read: u64,
    pub elapsed: Duration,
}

pub trait Watcher {
    fn progress(&mut self, progress: &Progress);

    /// As `Target::lock_marks`, for a source that only files are fed by.
    fn lock_marks(&mut self, key: &MarkKey, cancel: &Cancel) -> Result<Vec<(String, Mark)>>;

    /// All targets are ready, and none has committed.
    fn intend(&mut self, _intent: &Intent, _report: &Report) -> Result<()> {
        Ok(())
    }

    /// The databases have committed. Should the process die now, these renames are owed, and with them these marks.
    fn owe(&mut self, renames: &[Rename], marks: &[(MarkKey, Mark)]) -> Result<()>;
}

#[derive(Clone, Debug)]
pub struct Report {
    pub result: Result<()>,
    pub progress: Progress,
    /// The first rejects, each with its node.
    pub rejects: Vec<(usize, Reject)>,
    /// The sinks whose targets were committed.
    pub landed: Vec<usize>,
    /// The sinks that did not land, but have left some of their work.
    pub partial: Vec<usize>,
    /// The files that rules wrote, and that have landed.
    pub files: Vec<String>,
    /// What rules logged and targets remarked, each after its node.
    pub messages: Vec<(usize, String)>,
    /// The rows that it failed on.
    pub remains: Option<Remains>,
    /// What its random values came of.
    pub seed: [u8; 16],
    /// In a dry run, by the node of each target.
    pub rehearsed: BTreeMap<usize, Rehearsed>,
}
