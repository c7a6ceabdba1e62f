//! One run of a plan.
//!
//! A run has up to three phases:
//!
//! 1. **Recovery** finishes what earlier runs have left half committed, as far as it can.
//! 2. **Catch-up passes** give each lagging target the rows that the other targets of its
//!    incremental source already have.
//! 3. **The main pass** reads the new rows for all targets.
//!
//! A *pass* opens some targets, lets the rows flow, and commits. Nearly every run is only its main
//! pass. A dry run is a main pass that skips recovery and ends with a comparison and a rollback.
//!
//! The main pass may leave columns unread (`pushdown`), and may build the key of a new table last.
//! If it fails where that hides the row at fault, it is rolled back and repeated without those
//! shortcuts.

mod catch_up;
mod digest;
mod effects;
mod open;
mod options;
mod pass;
mod prepare;
mod pushdown;
mod report;
mod runner;
mod sink_driver;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Instant,
};

use rowstep_core::{CommitIntent, CommitJournal, Error, NodeId, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::{
    Plan, Route, RoutePosition,
    commit::{self, Completion, Recovered, TargetProfile},
    watermarks::TargetContents,
};
use open::OpenTargets;
pub use options::{EngineOptions, ReceiptPolicy};
use pass::Pass;
pub use report::{DryRunTarget, Progress, RunReport};

/// Runs a plan. Without a journal nothing is recovered or recorded, which suits a dry run.
pub fn run(
    plan: &Plan,
    options: &EngineOptions,
    journal: Option<&dyn CommitJournal>,
    on_progress: &mut dyn FnMut(&Progress),
) -> RunReport {
    let started = Instant::now();
    raise_open_file_limit();

    let routes = plan.routes();
    let mut execution = Execution {
        plan,
        options,
        journal,
        on_progress,
        profiles: TargetProfile::of_all_sinks(plan, &routes, options.receipts),
        routes,
        earlier: None,
        can_repeat_pass: can_repeat_pass(plan),
        report: RunReport::new(plan),
    };
    let result = if options.is_dry_run() {
        execution.dry_run()
    } else {
        execution.run()
    };

    let mut report = execution.report;
    report.result = match result {
        Ok(()) => Ok(()),
        // A cancellation explains a failure only if the run has changed nothing.
        Err(_) if options.cancel.is_cancelled() && !report.may_have_committed() => {
            Err(Error::cancelled())
        }
        Err(error) => Err(plan.redactor.redact_error(error)),
    };
    report
        .partial
        .retain(|sink| !report.committed.contains(sink));
    report.progress.elapsed = started.elapsed();
    report.rejects.sort_by_key(|(node, _)| *node);
    report
}

/// Whether a pass that fails before its commit leaves nothing in any target.
fn can_repeat_pass(plan: &Plan) -> bool {
    plan.sinks().all(|(_, sink)| {
        let commits_early = sink
            .table_usage()
            .iter()
            .any(|table| table.commits_early_by.is_some());
        sink.behavior().can_roll_back && !commits_early
    })
}

/// Every file that a run writes stays open until the commit.
fn raise_open_file_limit() {
    let limit = getrlimit(Resource::Nofile);

    // If this is refused, the usual limit may still be enough.
    _ = setrlimit(
        Resource::Nofile,
        Rlimit {
            current: limit.maximum,
            ..limit
        },
    );
}

/// The state that the passes of one run share.
struct Execution<'a> {
    plan: &'a Plan,
    options: &'a EngineOptions,
    journal: Option<&'a dyn CommitJournal>,
    on_progress: &'a mut dyn FnMut(&Progress),
    routes: Vec<Route>,
    /// One for each node that has a target.
    profiles: BTreeMap<NodeId, TargetProfile>,
    /// The unfinished commit that the main pass completes and replaces.
    earlier: Option<CommitIntent>,
    /// Whether a pass may take the shortcuts that hide the row at fault. If it then fails, it is
    /// repeated once without them.
    can_repeat_pass: bool,
    report: RunReport,
}

impl Execution<'_> {
    fn run(&mut self) -> Result<()> {
        let recovered = self.recover()?;
        self.earlier = recovered.intent;

        let mut completion = Completion::default();
        if let Some(earlier) = &self.earlier {
            if self.is_finished_job_step(earlier) {
                self.report.earlier_rows = earlier.rows;
                self.report.committed = self.sinks().collect();
                return Ok(());
            }
            completion = Completion::of(self.plan, earlier)?;
            self.report.inherit_counts(earlier, !self.routes.is_empty());
        }
        self.run_passes(completion, recovered.reads_nothing_new)
    }

    fn recover(&mut self) -> Result<Recovered> {
        let Some(journal) = self.journal else {
            return Ok(Recovered::default());
        };
        commit::recover(
            self.plan,
            &self.routes,
            self.options,
            journal,
            &mut self.report.notes,
        )
    }

    /// A job's step that has committed everything does not read its input again, because later
    /// steps may have changed that input.
    fn is_finished_job_step(&self, earlier: &CommitIntent) -> bool {
        let has_every_sink = self
            .sinks()
            .all(|sink| earlier.has_committed_sink(&self.plan.nodes[sink].name));

        // Mail is sent and a drop folder is archived after the commit, so those may be left to do.
        let has_work_left = !self.routes.is_empty() || self.plan.has_rule_effects();

        self.options.job_step.is_some() && earlier.is_complete() && has_every_sink && !has_work_left
    }

    /// Runs catch-up passes until no target lags, and then the main pass.
    fn run_passes(&mut self, completion: Completion, mut reads_nothing_new: bool) -> Result<()> {
        let sinks = self
            .sinks()
            .filter(|sink| !completion.skipped.contains(sink))
            .collect();
        let mut caught_up = BTreeSet::new();

        loop {
            // The watermarks are read under the targets' locks, so no other run can move them.
            let mut open = self.open_targets(&sinks)?;
            let contents = self.read_target_contents(&mut open)?;
            let positions = self.plan.match_watermarks(self.routes.clone(), &contents)?;
            open.context.start_positions = self.plan.start_positions(&positions)?;
            self.store_inferred_watermarks(&positions)?;

            let lagging = self.next_lagging_sinks(&positions);
            if lagging.is_empty() && !reads_nothing_new {
                let result = self.run_pass(Pass::main(open, positions, completion.clone()));
                if self.repeats_without_shortcuts() {
                    continue;
                }
                return result;
            }

            // The sinks that do not lag must end their transactions, or their SQL would be
            // committed with the catch-up pass.
            drop(open);
            if lagging.is_empty() {
                return self.finish_without_new_rows(&positions);
            }
            if !lagging.is_disjoint(&caught_up) {
                let message = "another run keeps changing them; run this again";
                return Err(Error::at("the watermarks", message));
            }

            if self.try_catch_up(&lagging, &contents, positions)? {
                reads_nothing_new |= lagging
                    .iter()
                    .any(|sink| self.profiles[sink].takes_one_pass());
                caught_up.extend(lagging);
            }
        }
    }

    fn dry_run(&mut self) -> Result<()> {
        // The watermarks are read first, because the dry run's own locks would block that.
        let positions = self.plan.positions()?;
        let start_positions = self.plan.start_positions(&positions)?;

        for position in &positions {
            if self.plan.lags(&positions, position) {
                let note = "it has missed rows that the other targets have, and a run would first \
                            give it those";
                self.report
                    .messages
                    .push((position.route.sink, note.into()));
            }
        }

        let mut open = self.open_targets(&self.sinks().collect())?;
        open.context.start_positions = start_positions;
        let result = self.run_pass(Pass::main(open, positions, Completion::default()));
        if self.repeats_without_shortcuts() {
            return self.dry_run();
        }
        result
    }

    /// After a pass that has to be repeated, prepares for that and returns true.
    fn repeats_without_shortcuts(&mut self) -> bool {
        if !self.report.needs_repeat {
            return false;
        }

        tracing::info!("repeating the failed pass, to find the row at fault");
        self.can_repeat_pass = false;
        self.report.forget_failed_pass(self.plan);
        true
    }

    fn sinks(&self) -> impl Iterator<Item = NodeId> {
        self.profiles.keys().copied()
    }

    fn read_target_contents(&self, open: &mut OpenTargets) -> Result<Vec<TargetContents>> {
        self.routes
            .iter()
            .map(|route| open.lock_contents(self.plan, route))
            .collect()
    }

    /// Stores each file's watermark that was inferred from another watermark, because this run is
    /// about to move that other one.
    fn store_inferred_watermarks(&self, positions: &[RoutePosition]) -> Result<()> {
        for position in positions {
            if !position.route.is_table && position.mark().is_some() && position.is_inferred() {
                let store = self.plan.watermark_store(&position.route)?;
                store.save(&position.watermark)?;
            }
        }
        Ok(())
    }
}
