//! Delivers a node's results: performs their effects, writes their rows, and passes the rows on.

use std::{io::Write, thread};

use rowstep_core::{
    DiffExample, Effect, Error, ErrorKind, InputIndex, MAX_DIFF_EXAMPLES, NodeId, OriginSource,
    PortIndex, Reject, Result, RowChange, RunContext, StepOutput,
};

use super::{Runner, node_state::InputBlock, pool::Pool};
use crate::{Node, run::sink_driver::ReleasedBlock};

/// The report keeps at most this many rejects, and stops earlier once they take this many bytes.
const MAX_REPORTED_REJECTS: usize = 1000;
const MAX_REPORTED_REJECT_BYTES: usize = 16 << 20;

/// A smaller write to a database is not worth a thread of its own.
const MIN_ROWS_FOR_BACKGROUND_WRITE: usize = RunContext::DEFAULT_BLOCK_SIZE / 2;

impl Runner<'_> {
    /// Delivers the finished results at the front of a node's queue, and finishes the node after
    /// its last one. Returns whether there was anything to do.
    pub(super) fn deliver(&mut self, id: NodeId, pool: &Pool) -> bool {
        let name = &self.plan.nodes[id].name;
        let mut has_worked = false;

        while let Some(finished) = self.nodes[id].queue.pop_finished() {
            has_worked = true;
            self.in_flight -= 1;
            self.nodes[id].current_input = finished.input;
            if !self.nodes[id].has_failed
                && let Err(error) = finished
                    .result
                    .and_then(|step| self.deliver_step(id, step, pool))
            {
                self.fail(id, error.within(name));
            }
            self.nodes[id].current_input = None;

            // A write can take long, so the pool is given new work before the next one.
            if self.nodes[id].sink.is_some() {
                break;
            }
        }

        if self.nodes[id].is_ready_to_finish() {
            has_worked = true;
            if let Err(error) = self.continue_finishing(id) {
                self.fail(id, error.within(name));
            }
        }
        has_worked
    }

    fn deliver_step(&mut self, id: NodeId, mut step: StepOutput, pool: &Pool) -> Result<()> {
        for effect in std::mem::take(&mut step.effects) {
            self.perform_effect(id, effect)?;
        }
        let step = self.write_to_target(id, step, pool)?;
        self.pass_on(id, step)
    }

    pub(super) fn perform_effect(&mut self, id: NodeId, effect: Effect) -> Result<()> {
        match effect {
            Effect::Write { .. } | Effect::Mail(_) | Effect::Sleep(_)
                if self.options.is_dry_run() =>
            {
                self.effects.log(id, &effect.to_string());
            }
            Effect::Write { .. } | Effect::Mail(_) if !self.performs_effects => {}
            Effect::Write {
                name,
                path,
                bytes,
                appends,
            } => {
                let buffer = self
                    .effects
                    .file_buffer(self.plan, id, &name, path, appends)?;
                buffer
                    .write_all(&bytes)
                    .map_err(|error| Error::io(&name, &error))?;
            }
            Effect::Mail(mail) => self.effects.queue_mail(id, *mail)?,
            Effect::Sleep(duration) => self.options.cancel.sleep(duration)?,
            Effect::Log(message) => self.effects.log(id, &message),
            Effect::Delete(deletion) => {
                // The check gives a script a target only if it can see which tables it deletes
                // from.
                let Some(driver) = &mut self.nodes[id].sink else {
                    let message = "call it by its name, with the table in quotes";
                    return Err(Error::new(ErrorKind::Config, "delete", message));
                };
                driver.writer.delete(deletion)?;
            }
        }
        Ok(())
    }

    /// Writes a step's rows if the node has a target, and returns the step with the target's
    /// answer.
    fn write_to_target(&mut self, id: NodeId, step: StepOutput, pool: &Pool) -> Result<StepOutput> {
        let Some(mut driver) = self.nodes[id].sink.take() else {
            return Ok(step);
        };

        let rejects_left = self.report.progress.counts[id].rejects_left(&self.plan.nodes[id]);
        let rows = step.write.as_ref().map(|rows| &rows.block);
        let is_failing = !self.failures.is_empty() || step.rejects.len() as u64 > rejects_left;
        let failed_at = if is_failing && self.plan.gets_reordered_rows(id) {
            // After a sort, an origin does not tell whether its row comes before the failure.
            Some(0)
        } else {
            rows.and_then(|rows| self.failures.first_row_too_late(&rows.origins().source))
        };
        let is_large = rows.is_some_and(|rows| rows.len() >= MIN_ROWS_FOR_BACKGROUND_WRITE);

        // A database is the slowest part of a flow. The sources read ahead while it writes, so that
        // its next block is ready in time.
        let written = if self.nodes[id].writes_database && is_large && pool.has_workers() {
            thread::scope(|scope| {
                let writer = scope.spawn(|| driver.write(step, rejects_left, failed_at));
                self.step_nodes(pool, Node::is_source);
                writer.join().unwrap_or_else(|_| Err(Error::internal()))
            })
        } else {
            driver.write(step, rejects_left, failed_at)
        };

        self.nodes[id].sink = Some(driver);
        written
    }

    /// Counts a step's rows, and puts them into the inboxes of the nodes that read them.
    fn pass_on(&mut self, id: NodeId, mut step: StepOutput) -> Result<()> {
        let node = &self.plan.nodes[id];
        for (_, output) in &step.outputs {
            // Each of a mixed block's sources has been registered upstream.
            let source = &output.block.origins().source;
            if !matches!(**source, OriginSource::Mixed(_)) {
                self.failures.register_source(source);
            }
        }

        if let Some(fatal) = self.report.progress.counts[id].count_step(node, &mut step)? {
            self.fail_on_reject(id, fatal, &step);
        }
        if node.is_sink {
            self.keep_dry_run_rows(id, &step)?;
        }
        self.report_rejects(id, step.rejects);

        for (port, output) in step.outputs {
            if output.block.is_empty() {
                continue;
            }
            for reader in &node.ports[port].readers {
                if self.is_active[reader.node] {
                    self.nodes[reader.node].inboxes[reader.input].push(output.block.clone())?;
                }
            }
        }
        Ok(())
    }

    /// Keeps rows that a sink has accepted, which leave by its first port.
    fn keep_dry_run_rows(&mut self, id: NodeId, step: &StepOutput) -> Result<()> {
        let Some(findings) = self.report.dry_run_targets.get_mut(&id) else {
            return Ok(());
        };
        let Some((PortIndex::MAIN, accepted)) = step.outputs.first() else {
            return Ok(());
        };

        let block = &accepted.block;
        for row in (0..block.len()).take(MAX_DIFF_EXAMPLES - findings.first_rows.len()) {
            let origin = block.origin(row).to_string();
            findings
                .first_rows
                .push(DiffExample::of(RowChange::Added, origin, block, row));
        }
        if self.options.keeps_accepted_rows {
            findings.accepted.added.push(block.clone())?;
        }
        Ok(())
    }

    /// Keeps the first rejects for the report. The first reject of a step that has failed the run
    /// is kept even beyond the limits.
    fn report_rejects(&mut self, id: NodeId, rejects: Vec<Reject>) {
        for (index, reject) in rejects.into_iter().enumerate() {
            let has_room = self.report.rejects.len() < MAX_REPORTED_REJECTS
                && self.reported_reject_bytes < MAX_REPORTED_REJECT_BYTES;
            let explains_failure = index == 0 && self.nodes[id].has_failed;
            if !has_room && !explains_failure {
                break;
            }

            self.reported_reject_bytes += reject.record.len();
            self.report.rejects.push((id, reject));
        }
    }

    /// Passes on one block that the node's target has held back. If there is none left, the node is
    /// finished. Each call releases only one block, so that the nodes downstream can keep up.
    fn continue_finishing(&mut self, id: NodeId) -> Result<()> {
        let released = self.release_held_block(id)?;
        let is_finished = released.is_none();

        self.nodes[id].current_input = None;
        if let Some(ReleasedBlock { step, all_rows }) = released {
            if let Some(rows) = all_rows {
                let block = self.plan.nodes[id].incoming[InputIndex::MAIN].undo_mapping(&rows)?;
                self.nodes[id].current_input = Some(InputBlock {
                    input: InputIndex::MAIN,
                    block,
                });
            }
            self.pass_on(id, step)?;
        }

        // Unchanged rows count as filtered. They leave the output count once they have entered it.
        let state = &mut self.nodes[id];
        let counts = &mut self.report.progress.counts[id];
        let uncounted = state.unchanged_rows.min(counts.rows.output);
        counts.rows.output -= uncounted;
        state.unchanged_rows -= uncounted;

        if is_finished {
            state.is_finished = true;
            counts.rows.check()?;
            self.plan.check_replace(id, &self.report.progress.counts)?;
        }
        Ok(())
    }

    /// Finishes the node's writer if that is still to do, and takes the next block from its driver.
    fn release_held_block(&mut self, id: NodeId) -> Result<Option<ReleasedBlock>> {
        let state = &mut self.nodes[id];
        let Some(driver) = &mut state.sink else {
            return Ok(None);
        };

        let counts = &mut self.report.progress.counts;
        if self.plan.has_upstream_rejects(id, counts) {
            driver.writer.retain_all_keys();
        }

        let unchanged_rows = driver.finish()?;
        let released = driver.release_next()?;
        counts[id].rows.filtered += unchanged_rows;
        state.unchanged_rows += unchanged_rows;
        Ok(released)
    }
}
