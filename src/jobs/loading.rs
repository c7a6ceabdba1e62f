//! A project as the step of a job. However often it is tried or resumed, each of its targets gets its rows once.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::{bundle::Unit, paths::Ending, performing::Performing};
use crate::{
    engine::{self, Intent, Options, Plan, Surroundings},
    flow::{Ledger, Rename, Result, Store},
    formats::finish_rename,
    model::Variables,
    repository::{Rows, Status},
};

/// What a try was about to commit.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Attempt {
    intent: Intent,
    rows: Rows,
    /// Whether it lived to fail, and so has cleared away the files that it did not land.
    has_failed: bool,
}

/// Whether a file is in its place, after putting it there if it still waits.
fn lands((rename, written): &(Rename, SystemTime), has_failed: bool) -> bool {
    let target = || rename.to.metadata().and_then(|own| own.modified()).ok();
    match rename.from.exists() {
        true => target() <= Some(*written) && finish_rename(rename).is_ok(),
        false => target() == Some(*written) || !has_failed && target() > Some(*written),
    }
}

impl Performing<'_> {
    /// The targets that an earlier try has written, and its rows if that leaves nothing to do.
    fn landed(&self, plan: &Plan, receipt: &str, idle_limit: Option<Duration>) -> Result<(Vec<Store>, Option<Rows>)> {
        self.repository.settle_killed_runs()?;
        let Some(attempt) = self.desk.attempt()? else {
            return Ok(Default::default());
        };
        let (mut landed, mut databases) = (Vec::new(), Vec::new());
        for (store, destination) in plan
            .destinations()
            .map(|(_, own)| (own.store(), own))
            .filter(|(store, _)| matches!(store, Store::Database(_)))
        {
            if !landed.contains(&store) && destination.has_receipt(receipt, idle_limit, self.cancel)? {
                landed.push(store.clone());
            }
            databases.push(store);
        }
        // The files come after all the databases.
        if !databases.iter().all(|store| landed.contains(store)) {
            return Ok((landed, None));
        }
        let files: Vec<_> = attempt.intent.renames.iter().filter(|own| lands(own, attempt.has_failed)).collect();
        landed.extend(files.iter().map(|(rename, _)| Store::File(rename.to.clone())));
        if landed.is_empty() || files.len() < attempt.intent.renames.len() {
            return Ok((landed, None));
        }
        attempt.intent.marks.iter().try_for_each(|(key, mark)| self.repository.site.set_mark(key, Some(mark)))?;
        Ok((landed, Some(attempt.rows)))
    }

    pub(super) fn load(
        &self,
        Unit { document, project, .. }: &Unit,
        inherited: Variables,
        bears_rejects: bool,
    ) -> Result<Ending> {
        let surroundings = Surroundings {
            inherited,
            cancel: self.cancel.clone(),
            ..document.surroundings(&[], &self.repository.site)
        };
        let told =
            |problem: &crate::model::Problem| format!("{}:{}: {problem}", document.label(), problem.line.unwrap_or(1));
        let plan = engine::check(project.clone(), &surroundings).plan();
        let mut plan = plan.map_err(|problems| problems.0.iter().map(told).collect::<Vec<_>>().join("\n"));
        plan.iter_mut()
            .flat_map(|plan| &mut plan.nodes)
            .for_each(|node| node.bears_rejects = bears_rejects && node.checked.destination().is_some());
        self.cancel.check()?;
        let mut options = Options { cancel: self.cancel.clone(), receipt: self.receipt(), ..Options::default() };
        options.idle_limit = plan.as_ref().map_or(Ok(None), |plan| self.desk.admit(plan))?;
        if let (Ok(plan), Some(receipt)) = (&plan, &options.receipt) {
            let (landed, rows) =
                self.landed(plan, receipt, options.idle_limit).map_err(|error| plan.secrets.hide_in(error))?;
            if let Some(rows) = rows {
                return Ok(Ending {
                    rows,
                    ..Ending::of(
                        if rows.rejected > 0 { Status::Rejects } else { Status::Done },
                        "An earlier try had landed.",
                    )
                });
            }
            options.landed = landed;
        }
        let mut last = None;
        let mut intend = |intent: &Intent, outcome: crate::repository::Outcome| {
            let attempt = last.insert(Attempt { intent: intent.clone(), rows: outcome.rows, has_failed: false });
            self.desk.keep(attempt)
        };
        let start = self.desk.start();
        let intend = options.receipt.is_some().then_some(&mut intend as _);
        let (record, _) = self.repository.run(
            (document, &start),
            plan.as_ref().map_err(String::clone),
            &options,
            &mut |progress| self.desk.progress(progress.rows_read),
            intend,
        )?;
        if let Some(attempt) = last.filter(|_| !record.status.is_good()) {
            self.desk.keep(&Attempt { has_failed: true, ..attempt })?;
        }
        let message = record.outcome.error.clone().unwrap_or_else(|| record.verdict());
        Ok(Ending { rows: record.outcome.rows, run: self.desk.ran(&record), ..Ending::of(record.status, message) })
    }
}
