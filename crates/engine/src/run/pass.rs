//! One pass of a run: the rows flow to the open targets, which are then prepared and committed.

use std::collections::{BTreeMap, BTreeSet};

use rowstep_core::{IntendedTarget, NodeId, Operator, RepeatEffect, Result, failpoint};

use super::{
    Execution,
    digest::InputDigest,
    open::{NoopWriter, OpenTargets},
    prepare::PassFacts,
    pushdown::{Pushdown, PushdownLevel},
    runner::{self, FinishedFlow, OpenFlow},
    sink_driver::SinkDriver,
};
use crate::{
    RoutePosition,
    commit::{Commit, Completion},
};

pub(super) struct Pass {
    open: OpenTargets,
    positions: Vec<RoutePosition>,
    completion: Completion,
    /// Whether the pass only gives lagging targets the rows that the other targets have.
    is_catch_up: bool,
}

impl Pass {
    pub fn main(open: OpenTargets, positions: Vec<RoutePosition>, completion: Completion) -> Pass {
        Pass {
            open,
            positions,
            completion,
            is_catch_up: false,
        }
    }

    pub fn catch_up(open: OpenTargets, positions: Vec<RoutePosition>) -> Pass {
        Pass {
            open,
            positions,
            completion: Completion::default(),
            is_catch_up: true,
        }
    }
}

impl Execution<'_> {
    pub(super) fn run_pass(&mut self, pass: Pass) -> Result<()> {
        let Pass {
            mut open,
            positions,
            completion,
            is_catch_up,
        } = pass;
        let is_dry_run = self.options.is_dry_run();
        let protected = open.protect_earlier_files(&self.profiles, &positions);

        let earlier = self.earlier.as_ref().filter(|_| !is_catch_up);
        let carried = completion.carried.clone();
        let mut commit = Commit::new(self.plan, self.options, self.journal, earlier, carried)?;
        commit.record_early_writers(self.early_writers(&open)?)?;

        // Let the rows flow.
        let has_digest = !is_dry_run && !is_catch_up && self.needs_digest();
        let digest = has_digest.then(InputDigest::default);
        let receipts = std::mem::take(&mut open.receipts);
        let flow = self.run_flow(open, is_catch_up, digest.clone());
        let FinishedFlow {
            sinks,
            mut incremental_sources,
            mut effects,
        } = self.abandon_on_error(flow, &mut commit)?;
        if is_dry_run {
            return self.finish_dry_run(sinks, &protected);
        }

        // Prepare every target.
        let facts = PassFacts {
            positions: &positions,
            receipts: &receipts,
            protected: &protected,
            completion: &completion,
            input_digest: digest.map(|digest| digest.value()),
            is_catch_up,
        };
        let prepared = self.prepare_all(sinks, &incremental_sources, &mut effects, &facts);
        let prepared = self.abandon_on_error(prepared, &mut commit)?;

        // Commit. The report gets the outcome of each target even if the commit fails halfway.
        commit.set_input(
            facts.input_digest,
            self.report.progress.totals(self.profiles.keys()),
        );
        let committed = commit.run(prepared, !self.report.partial.is_empty());
        self.report.add_commit_outcome(self.plan, commit.targets());
        self.report_skipped_sinks(&completion);
        committed?;
        if is_catch_up {
            return Ok(());
        }

        // Archiving and mail cannot be taken back, so they wait until every target has its rows.
        failpoint::reach("run.committed")?;
        self.archive_sources(&mut incremental_sources)?;
        effects.send_mail(self.plan)?;
        failpoint::reach("run.finished")
    }

    /// Lets every row flow. The result holds only the sinks whose targets were open.
    fn run_flow(
        &mut self,
        open: OpenTargets,
        is_catch_up: bool,
        digest: Option<InputDigest>,
    ) -> Result<FinishedFlow> {
        let open_sinks: BTreeSet<NodeId> = open.writers.keys().copied().collect();
        let is_active = if is_catch_up {
            self.plan.upstream_of(open_sinks.iter().copied())
        } else {
            self.plan.nodes.map(|_| true)
        };
        // A digest and a catch-up pass stand for the rows of another run, so they need all of them.
        let level = if is_catch_up || digest.is_some() {
            PushdownLevel::None
        } else if self.can_repeat_pass {
            PushdownLevel::Full
        } else {
            PushdownLevel::ScansOnly
        };
        let pushdown = Pushdown::plan(self.plan, level);
        let mut operators = open.open_operators(self.plan, &is_active, &pushdown)?;
        pushdown.connect_scans(
            self.plan,
            &mut operators,
            &mut self.report.progress,
            &self.options.cancel,
        );

        // The objects that operators share through the context must not outlive the operators.
        let OpenTargets {
            context,
            mut writers,
            ..
        } = open;
        drop(context);

        // A sink whose target has its rows already may still have to pass rows on.
        for sink in self.sinks().filter(|sink| is_active[*sink]) {
            writers.entry(sink).or_insert_with(|| Box::new(NoopWriter));
        }

        let flow = OpenFlow {
            operators,
            writers,
            is_active,
            performs_effects: !is_catch_up,
            digest,
        };
        let finished = runner::run_flow(
            self.plan,
            self.options,
            flow,
            &mut self.report,
            self.on_progress,
        );
        self.report.needs_repeat |= self
            .report
            .failure_state
            .as_ref()
            .is_some_and(|state| state.has_rows() && pushdown.sees_placeholders(state.node));

        let mut finished = finished?;
        finished.sinks.retain(|sink, _| open_sinks.contains(sink));
        Ok(finished)
    }

    /// A failure before the commit leaves no record, unless a target has taken rows already.
    fn abandon_on_error<T>(&self, result: Result<T>, commit: &mut Commit) -> Result<T> {
        if result.is_err() && self.report.partial.is_empty() {
            // If this fails too, the next run's recovery checks the proofs and finds the same.
            _ = commit.abandon();
        }
        result
    }

    /// Whether a later run may have to leave out a target. It must then know that it reads the same
    /// input as this run.
    fn needs_digest(&self) -> bool {
        let would_duplicate = self
            .profiles
            .values()
            .any(|profile| profile.repeat == RepeatEffect::Duplicates);

        self.journal.is_some() && (would_duplicate || self.plan.has_rule_effects())
    }

    /// The records of the open targets that take rows before the commit.
    fn early_writers(&self, open: &OpenTargets) -> Result<Vec<IntendedTarget>> {
        let mut records = Vec::new();

        for (&sink, writer) in &open.writers {
            let profile = &self.profiles[&sink];
            if profile.writes_early {
                let mut record = profile.intended_target(self.plan, sink)?;
                record.proof = self.receipt_proof(sink, writer.as_ref(), &open.receipts);
                records.push(record);
            }
        }
        Ok(records)
    }

    fn report_skipped_sinks(&mut self, completion: &Completion) {
        let run = self.earlier.as_ref().map_or(0, |earlier| earlier.run);

        for &sink in &completion.skipped {
            let message = format!("run {run} had committed its rows, so it was left as it is");
            self.report.committed.push(sink);
            self.report.messages.push((sink, message));
        }
    }

    /// Lets each incremental source that feeds a target archive the files that were delivered.
    fn archive_sources(&mut self, sources: &mut BTreeMap<NodeId, Box<dyn Operator>>) -> Result<()> {
        for (&id, source) in sources {
            if self.routes.iter().any(|route| route.source == id) {
                let name = &self.plan.nodes[id].name;
                let notes = source.after_commit().map_err(|error| error.within(name))?;
                self.report.add_messages(id, notes);
            }
        }
        Ok(())
    }

    /// Prepares every target and asks what it would change. Only the temporary files are committed,
    /// and the tables are rolled back.
    fn finish_dry_run(
        &mut self,
        mut sinks: BTreeMap<NodeId, SinkDriver>,
        protected: &BTreeSet<NodeId>,
    ) -> Result<()> {
        let nodes = &self.plan.nodes;
        self.report
            .dry_run_targets
            .retain(|sink, _| !protected.contains(sink));

        for (&sink, driver) in &mut sinks {
            driver
                .prepare()
                .map_err(|error| error.within(&nodes[sink].name))?;
        }
        for (sink, driver) in sinks {
            self.compare_target(sink, driver)
                .map_err(|error| error.within(&nodes[sink].name))?;
        }
        Ok(())
    }

    fn compare_target(&mut self, sink: NodeId, mut driver: SinkDriver) -> Result<()> {
        let findings = self.report.dry_run_targets.entry(sink).or_default();
        findings.diff = driver.writer.diff()?;
        let has_replacement = findings.replacement.is_some();
        self.report.add_messages(sink, driver.writer.notes());

        if has_replacement {
            driver.writer.commit()?;
        }
        Ok(())
    }
}
