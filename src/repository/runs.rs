//! Running a plan on the record, and clearing up after a run that was killed.

use std::os::unix::ffi::OsStrExt;

use serde::{Deserialize, Serialize};

use super::{Document, Home, Lock, Repository, path_from};
use crate::{
    db::write::IN_DOUBT,
    engine::{self, Options, Plan, Progress, Report, Watcher},
    flow::{Cancel, Error, Mark, MarkKey, Mode, Rejects, Rename, Result},
    formats::finish_rename,
    model::{LOADED_PORT, REJECTS_PORT, Value, plural},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Running,
    Done,
    /// Done, with rejects.
    Rejects,
    Failed,
    Cancelled,
    Killed,
}

impl Status {
    pub fn word(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct RunRecord {
    pub id: i64,
    pub project: String,
    pub revision: Option<u32>,
    pub started_at: String,
    pub status: Status,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Outcome {
    pub seconds: f64,
    pub error: Option<String>,
    pub components: Vec<Counted>,
    /// The files that rules wrote.
    pub files: Vec<String>,
    /// The first rejects, with the columns of a rejects port.
    pub rejects: Vec<serde_json::Map<String, serde_json::Value>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Counted {
    pub name: String,
    pub kind: String,
    #[serde(rename = "in")]
    pub input: u64,
    pub made: u64,
    pub out: u64,
    pub filtered: u64,
    pub rejected: u64,
    /// Ports that gave rows which nothing reads.
    pub unlinked: Vec<String>,
    pub target: Option<String>,
    pub landed: bool,
    /// Whether some of its work has stayed, though it did not land.
    pub partial: bool,
    pub notes: Vec<String>,
}

impl Counted {
    /// In, made, out, filtered and rejected.
    pub fn counts(&self) -> [u64; 5] {
        [self.input, self.made, self.out, self.filtered, self.rejected]
    }
}

impl Outcome {
    fn of(plan: &Plan, report: &Report) -> Outcome {
        let counted = plan.nodes.iter().zip(&report.progress.tallies).enumerate().map(|(at, (node, tally))| {
            let unread =
                node.ports.iter().zip(&tally.ports).filter(|(port, rows)| port.readers.is_empty() && **rows > 0);
            Counted {
                name: node.name.clone(),
                kind: node.kind.to_owned(),
                input: tally.input,
                made: tally.made,
                out: tally.output,
                filtered: tally.filtered,
                rejected: tally.rejected,
                unlinked: unread
                    .map(|(port, _)| port.name.clone())
                    .filter(|name| ![REJECTS_PORT, LOADED_PORT].contains(&&**name))
                    .collect(),
                target: node.checked.destination().map(|destination| plan.secrets.hide(&destination.label())),
                landed: report.landed.contains(&at),
                partial: report.partial.contains(&at),
                notes: (node.checked.notes(Mode::Run).iter())
                    .chain(report.messages.iter().filter(|(own, _)| *own == at).map(|(_, text)| text))
                    .map(|note| plan.secrets.hide(note))
                    .collect(),
            }
        });
        let json = |value: Value| match value {
            Value::Null => serde_json::Value::Null,
            Value::Integer(number) => number.into(),
            other => other.to_string().into(),
        };
        let rejects = report.rejects.iter().map(|(at, reject)| {
            let mut values = Rejects::values(&plan.nodes[*at].name, reject);
            values[1] = Value::text(plan.secrets.hide(&values[1].to_string()));
            Rejects::columns().names().map(str::to_owned).zip(values.map(json)).collect()
        });
        Outcome {
            seconds: report.progress.elapsed.as_millis() as f64 / 1000.0,
            error: report.result.as_ref().err().filter(|error| **error != Error::Cancelled).map(Error::to_string),
            components: counted.collect(),
            files: report.files.clone(),
            rejects: rejects.collect(),
        }
    }

    pub fn rejected(&self) -> u64 {
        self.components.iter().map(|counted| counted.rejected).sum()
    }
}

impl RunRecord {
    /// How it ended and what that means for the targets, in a sentence or two.
    pub fn verdict(&self) -> String {
        let targets = |landed: bool| {
            let named = self.outcome.components.iter().filter(|counted| counted.landed == landed);
            let files = self.outcome.files.iter().filter(|_| landed).map(String::as_str);
            named.filter_map(|counted| counted.target.as_deref()).chain(files).collect::<Vec<_>>().join(", ")
        };
        let (landed, seconds) = (targets(true), self.outcome.seconds);
        let effect = match self.status {
            Status::Running => return "Running.".into(),
            Status::Killed => return "Killed. Each target is as it was, or complete.".into(),
            Status::Done | Status::Rejects if landed.is_empty() => {
                "The project has no sink, so nothing was written.".into()
            }
            Status::Done | Status::Rejects => format!("Wrote {landed}."),
            _ if let Some(Counted { target: Some(target), .. }) =
                self.outcome.components.iter().find(|counted| counted.partial) =>
            {
                format!("Part of the load has stayed in {target}.")
            }
            _ if self.outcome.error.as_ref().is_some_and(|error| error.contains(IN_DOUBT)) => {
                "Each target is as it was, or complete.".into()
            }
            _ if landed.is_empty() => "No target was changed.".into(),
            _ if targets(false).is_empty() => format!("These landed: {landed}."),
            _ => format!("These landed: {landed}. These did not: {}.", targets(false)),
        };
        match self.status {
            Status::Done => format!("Done in {seconds:.2} s. {effect}"),
            Status::Rejects => {
                format!("Done in {seconds:.2} s, with {}. {effect}", plural(self.outcome.rejected(), "reject"))
            }
            other => format!("{other:?}. {effect}"),
        }
    }
}

struct Recorder<'a> {
    repository: &'a Repository,
    run: i64,
    progress: &'a mut dyn FnMut(&Progress),
    locks: Vec<Lock>,
}

impl Watcher for Recorder<'_> {
    fn progress(&mut self, progress: &Progress) {
        (self.progress)(progress);
    }

    fn lock_marks(&mut self, key: &MarkKey, cancel: &Cancel) -> Result<Vec<(String, Mark)>> {
        self.locks.push(self.repository.lock_mark(key, cancel)?);
        self.repository.marks(key)
    }

    /// A repository that cannot be written is no reason to leave the run half landed, unless a mark would be lost.
    fn owe(&mut self, renames: &[Rename], marks: &[(MarkKey, Mark)]) -> Result<()> {
        let owed = self.repository.atomically(|| {
            marks.iter().try_for_each(|(key, mark)| self.repository.add_mark(key, mark, Some(self.run)))?;
            renames.iter().try_for_each(|Rename { from, to }| {
                let values = (self.run, from.as_os_str().as_bytes(), to.as_os_str().as_bytes());
                self.repository.execute("INSERT INTO owed_renames VALUES (?1, ?2, ?3)", values).map(drop)
            })
        });
        if marks.is_empty() { Ok(()) } else { owed }
    }
}

impl Repository {
    /// Runs a plan and records it. A plan that could not be made, for want of a file or database, is a failed run too.
    /// The second result says whether the end could be recorded.
    pub fn run(
        &self,
        document: &Document,
        plan: std::result::Result<&Plan, String>,
        options: &Options,
        progress: &mut dyn FnMut(&Progress),
    ) -> Result<(RunRecord, Result<()>)> {
        let (project, revision) = match document.home {
            Home::Stored { project, revision } => (Some(project.0), Some(revision)),
            Home::File(_) => (None, None),
        };
        let (run, _lock) = self.atomically(|| {
            self.execute(
                "INSERT INTO runs (name, project, revision) VALUES (?1, ?2, ?3)",
                (&document.name, project, revision),
            )?;
            let run = self.connection.last_insert_rowid();
            Ok((self.run_record(run)?, self.lock(&format!("run-{run}"), true)?))
        })?;
        let mut recorder = Recorder { repository: self, run: run.id, progress, locks: Vec::new() };
        let (status, outcome) = match plan {
            Err(error) => (Status::Failed, Outcome { error: Some(error), ..Outcome::default() }),
            Ok(plan) => {
                let report = engine::run(plan, &Options { number: run.id, ..options.clone() }, &mut recorder);
                let outcome = Outcome::of(plan, &report);
                let status = match report.result {
                    Ok(()) if outcome.rejected() > 0 => Status::Rejects,
                    Ok(()) => Status::Done,
                    Err(Error::Cancelled) => Status::Cancelled,
                    Err(_) => Status::Failed,
                };
                (status, outcome)
            }
        };
        // What follows the commit, such as a mail, may fail too, and the marks then count all the same.
        let has_landed = outcome.components.iter().all(|counted| counted.landed || counted.target.is_none());
        let recorded = self.end_run(run.id, status, has_landed, serde_json::to_string(&outcome).ok());
        Ok((RunRecord { status, outcome, ..run }, recorded))
    }

    fn end_run(&self, run: i64, status: Status, has_landed: bool, outcome: Option<String>) -> Result<()> {
        self.atomically(|| {
            let sql = "UPDATE runs SET status = ?2, outcome = ?3 WHERE id = ?1 AND status = 'running'";
            self.execute(sql, (run, status.word(), outcome))?;
            self.settle_marks(run, has_landed)?;
            self.execute("DELETE FROM owed_renames WHERE run = ?1", [run]).map(drop)
        })
    }

    /// Marks the runs whose process has died, and does the renames that they owed.
    pub fn settle_killed_runs(&self) -> Result<()> {
        for run in self.rows("SELECT id FROM runs WHERE status = 'running'", [], |row| row.get::<_, i64>(0))? {
            let Ok(_lock) = self.lock(&format!("run-{run}"), false)? else { continue };
            let rename = |row: &rusqlite::Row| Ok(Rename { from: path_from(row.get(0)?), to: path_from(row.get(1)?) });
            let owed = self.rows("SELECT source, target FROM owed_renames WHERE run = ?1", [run], rename)?;
            // One that this user may not do stays owed, for a user who may.
            if owed.iter().filter(|rename| finish_rename(rename).is_err()).count() == 0 {
                self.end_run(run, Status::Killed, true, None)?;
            }
        }
        Ok(())
    }

    fn read_runs(&self, filter: &str, params: impl rusqlite::Params) -> Result<Vec<RunRecord>> {
        self.rows(
            &format!("SELECT id, name, revision, started_at, status, outcome FROM runs WHERE {filter}"),
            params,
            |row| {
                let (id, project, revision, started_at, status, outcome): (_, _, _, _, String, Option<String>) =
                    row.try_into()?;
                let status = match serde_json::from_value(status.into()).unwrap_or(Status::Failed) {
                    Status::Running if self.holder(&format!("run-{id}")).is_none() => Status::Killed,
                    status => status,
                };
                let outcome = outcome.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default();
                Ok(RunRecord { id, project, revision, started_at, status, outcome })
            },
        )
    }

    /// The latest runs, of one project or of all, newest first.
    pub fn runs(&self, project: Option<&str>, most: u32) -> Result<Vec<RunRecord>> {
        self.read_runs("name = coalesce(?1, name) ORDER BY id DESC LIMIT ?2", (project, most))
    }

    pub fn run_record(&self, id: i64) -> Result<RunRecord> {
        self.read_runs("id = ?1", [id])?.pop().ok_or_else(|| self.refusal(format!("it has no run {id}")))
    }
}
