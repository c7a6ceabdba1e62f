//! The steps of a job's run, and what a resume needs to know of them.

use serde::{Serialize, de::DeserializeOwned};

use super::{Document, OpenRun, Repository, Rows, RunRecord, Start, Status, StepRecord, fresh_name};
use crate::{
    db::write::RECEIPT_DAYS,
    flow::{Cancel, Error, Result},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Resume {
    #[default]
    No,
    /// After a run that succeeded there is nothing to do.
    Yes,
    /// After a run that succeeded the job starts afresh.
    IfNeeded,
}

impl Repository {
    /// Gives the run, its lineage, and the run that it resumes; or the last run, where that leaves nothing to do.
    pub fn begin_job(
        &self,
        (job, start): (&Document, &Start),
        resume: Resume,
        cancel: &Cancel,
    ) -> Result<std::result::Result<(OpenRun, String, Option<i64>), RunRecord>> {
        self.atomically(|| {
            let last = (resume != Resume::No).then(|| self.last_run(job)).transpose()?.flatten();
            let resumed = match last {
                Some(last) if last.status == Status::Running => return Err(Error::at(&job.name, format!("run {} is still going", last.id))),
                Some(last) if last.status.is_good() && resume == Resume::Yes => return Ok(Err(last)),
                last => last.filter(|last| !last.status.is_good()).map(|last| last.id),
            };
            let sql = "SELECT lineage, (SELECT min(started_at) FROM runs first WHERE first.identity = runs.identity AND first.lineage = runs.lineage)
                       > datetime('now', ?2) FROM runs WHERE id = ?1 AND lineage IS NOT NULL";
            let lineage = match self.rows(sql, (resumed, format!("-{RECEIPT_DAYS} days")), |row| row.try_into())?.pop() {
                Some((lineage, true)) => lineage,
                Some(_) => return Err(Error::at(&job.name, format!("a run can be resumed for {RECEIPT_DAYS} days; run it afresh"))),
                None => fresh_name()?,
            };
            Ok(Ok((self.begin_run(job, start, Some(&lineage), cancel)?, lineage, resumed)))
        })
    }

    /// Its times are set here, as it starts and ends.
    pub fn note_step(&self, run: i64, step: &StepRecord) -> Result<()> {
        let sql = "INSERT INTO steps VALUES (?1, ?2, ?3, ?4, iif(?4 = 'running', strftime('%F %H:%M:%f'), NULL), NULL, ?5, ?6, ?7, ?8, ?9, ?10, ?11)
                   ON CONFLICT DO UPDATE SET status = ?4, started_at = coalesce(started_at, excluded.started_at),
                       ended_at = iif(?4 IN ('running', 'waiting') OR started_at IS NULL, NULL, strftime('%F %H:%M:%f')),
                       engine = coalesce(?5, engine), tries = max(?6, tries), message = ?7, rows_read = ?8, rows_written = ?9,
                       rows_rejected = ?10, child = coalesce(?11, child)";
        let StepRecord { path, kind, status, engine, tries, message, rows, .. } = step;
        let [read, written, rejected] = [rows.read, rows.written, rows.rejected].map(|count| count as i64);
        self.execute(sql, (run, path, kind, status.word(), engine, tries, message, read, written, rejected, step.run))
            .map(drop)
    }

    /// In the order of the job, each before those inside it.
    pub(super) fn with_steps(&self, run: Option<RunRecord>) -> Result<Option<RunRecord>> {
        let Some(mut run) = run.clone().filter(|run| run.is_job) else { return Ok(run) };
        let sql = "SELECT path, kind, steps.status, steps.started_at, steps.ended_at, steps.engine, tries, message,
                       iif(steps.status = 'running', coalesce(outcome ->> 'read', 0), rows_read), rows_written, rows_rejected, child
                   FROM steps LEFT JOIN runs ON id = child WHERE run = ?1 ORDER BY steps.rowid";
        run.steps = self.rows(sql, [run.id], |row| {
            let (path, kind, status, started_at, ended_at, engine, tries, message, read, written, rejected, child) =
                row.try_into()?;
            let [read, written, rejected] = [read, written, rejected].map(|count: i64| count as u64);
            let status = Some(Status::of_word(status)).filter(|own| *own != Status::Running).unwrap_or(run.status);
            Ok(StepRecord {
                path,
                kind,
                status,
                started_at,
                ended_at,
                engine,
                tries,
                message,
                rows: Rows { read, written, rejected },
                run: child,
            })
        })?;
        let places: std::collections::HashMap<String, usize> =
            run.steps.iter().map(|step| step.path.clone()).zip(0..).collect();
        let place = |path: &str| {
            path.match_indices('/')
                .map(|(at, _)| &path[..at])
                .chain([path])
                .filter_map(|own| places.get(own))
                .collect::<Vec<_>>()
        };
        run.steps.sort_by_cached_key(|step| place(&step.path));
        Ok(Some(run))
    }

    pub fn remember(&self, lineage: &str, path: &str, subject: &str, memory: &impl Serialize) -> Result<()> {
        let text = serde_json::to_string(memory).map_err(|error| self.refusal(error))?;
        self.execute("INSERT OR REPLACE INTO memories VALUES (?1, ?2, ?3, ?4)", (lineage, path, subject, text))
            .map(drop)
    }

    pub fn recall<T: DeserializeOwned>(&self, lineage: &str, path: &str, subject: &str) -> Result<Option<T>> {
        let sql = "SELECT text FROM memories WHERE lineage = ?1 AND path = ?2 AND subject = ?3";
        let text: Option<String> = self.rows(sql, (lineage, path, subject), |row| row.get(0))?.pop();
        text.map(|text| serde_json::from_str(&text))
            .transpose()
            .map_err(|error| self.refusal(format!("what it has of {path} is damaged: {error}")))
    }

    pub fn forget(&self, lineage: &str) -> Result<()> {
        self.execute("DELETE FROM memories WHERE lineage = ?1", [lineage]).map(drop)
    }
}
