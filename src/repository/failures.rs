//! The rows that runs failed on, each in a file beside the repository that only its owner can read.

use std::{fs, io::Write, path::PathBuf};

use serde::{Deserialize, Serialize};

use super::{Document, Repository, RunRecord, Site, Status, make_private_folder};
use crate::{
    engine::{Surroundings, Wreck},
    flow::{Error, Result},
};

const KEPT_FAILURES: usize = 100;

#[derive(Serialize, Deserialize)]
pub struct Failure {
    pub run: i64,
    /// With the number, it tells the run from one of another repository that had this path.
    started_at: String,
    pub error: String,
    pub document: Document,
    environment: Option<String>,
    pub wreck: Wreck,
}

impl Failure {
    /// Those of the run, for any text of its project.
    pub fn surroundings(&self, site: &Site) -> Result<Surroundings> {
        let own = self.document.surroundings(&[], &Site { environment: self.environment.clone(), ..site.clone() });
        Ok(Surroundings { inherited: self.wreck.params.clone(), stand_ins: self.wreck.stand_ins()?, ..own })
    }
}

impl Repository {
    /// Those who share a repository have a folder each.
    fn failures(&self) -> PathBuf {
        self.path.with_extension(format!("failures-{}", rustix::process::getuid().as_raw()))
    }

    pub(super) fn keep_failure(&self, record: &RunRecord, document: &Document, wreck: Wreck) -> Result<()> {
        let (folder, error) = (self.failures(), record.outcome.error.clone().unwrap_or_default());
        let (started_at, environment) = (record.started_at.clone(), self.site.environment.clone());
        let failure = Failure { run: record.id, started_at, error, document: document.clone(), environment, wreck };
        make_private_folder(&folder)?;
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(&folder)?;
            file.write_all(&serde_json::to_vec(&failure)?)?;
            file.persist(folder.join(record.id.to_string())).map(drop).map_err(|failed| failed.error)
        };
        write().map_err(|error| Error::io(folder.display(), &error))
    }

    /// Keeps the latest, and none whose run has left the record.
    pub(super) fn prune_failures(&self) -> Result<()> {
        let files = fs::read_dir(self.failures()).into_iter().flatten().flatten();
        let mut runs: Vec<i64> = files.filter_map(|file| file.file_name().to_str()?.parse().ok()).collect();
        runs.sort_unstable();
        for (at, run) in runs.iter().rev().enumerate() {
            if at >= KEPT_FAILURES || self.rows("SELECT 1 FROM runs WHERE id = ?1", [run], |_| Ok(()))?.is_empty() {
                _ = fs::remove_file(self.failures().join(run.to_string()));
            }
        }
        Ok(())
    }

    /// What a failed run has kept or, for a job, the first of its steps that has kept anything.
    pub fn failure(&self, run: i64) -> Result<Failure> {
        let record = self.run_record(run)?;
        let mut failed = record.steps.iter().filter(|step| step.status == Status::Failed).filter_map(|step| step.run);
        let own = || serde_json::from_slice::<Failure>(&fs::read(self.failures().join(run.to_string())).ok()?).ok();
        let found = own()
            .filter(|own| own.started_at == record.started_at)
            .or_else(|| failed.find_map(|run| self.failure(run).ok()));
        found.ok_or_else(|| match record.status {
            Status::Failed => Error::at(
                format!("run {run}"),
                "it has kept no rows: none were to blame, or another user or machine has them",
            ),
            other => Error::at(format!("run {run}"), format!("it has not failed; it is {}", other.word())),
        })
    }
}
