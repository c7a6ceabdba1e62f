//! The runner, which moves the rows of one pass from the sources to the targets.
//!
//! # Algorithm
//!
//! One thread steps all operators in turn. A step is quick, and returns its heavy work as closures,
//! which go to a thread pool. Each round of the main loop has three parts:
//!
//! 1. **Collect** the results that the pool has finished, into each node's work queue.
//! 2. **Deliver** the finished results at the front of each queue. The rows are written to the
//!    node's target, counted, and put into the inboxes of the nodes that read them.
//! 3. **Step** the nodes from the last to the first, so that the rows in flight move on before new
//!    rows are read. A source gets at most one step, and only if a node is waiting for it.
//!
//! # What must stay true
//!
//! - A node's results are delivered in the order of its steps, whichever thread finishes first.
//! - Memory is bounded. At most two pieces of work per thread, plus two, are in flight. An inbox is
//!   a spool, which spills to disk, so a flow that splits and rejoins cannot stall.
//! - After a failure the sources stop, but the rows in flight go on. The failure that is reported
//!   is therefore the first in row order, whatever the block size and the timing.
//! - The runner commits nothing. It returns the writers, still open, to the pass.

mod deliver;
mod failures;
mod node_state;
mod pool;
mod step;
mod work_queue;

use std::{
    collections::BTreeMap,
    thread,
    time::{Duration, Instant},
};

use rowstep_core::{
    ByteProgress, Error, ErrorKind, NodeId, NodeMap, Operator, ResourceLimits, Result, SinkWriter,
    failpoint,
};

use super::{
    EngineOptions, Progress, RunReport, digest::InputDigest, effects::PendingEffects,
    sink_driver::SinkDriver,
};
use crate::Plan;
use failures::Failures;
use node_state::NodeState;
use pool::Pool;

/// Roughly the most memory that one piece of work takes.
const BYTES_PER_WORK: usize = 12 << 20;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

/// The open operators and targets of one pass.
pub(super) struct OpenFlow {
    pub operators: NodeMap<Box<dyn Operator>>,
    pub writers: BTreeMap<NodeId, Box<dyn SinkWriter>>,
    /// Whether each node takes part in the pass.
    pub is_active: NodeMap<bool>,
    /// Whether rules write their files and send their mail. They do not for rows that an earlier
    /// run has read.
    pub performs_effects: bool,
    /// Takes the rows of the sources that are not incremental.
    pub digest: Option<InputDigest>,
}

/// What is left once every row has flowed.
pub(super) struct FinishedFlow {
    pub sinks: BTreeMap<NodeId, SinkDriver>,
    pub incremental_sources: BTreeMap<NodeId, Box<dyn Operator>>,
    pub effects: PendingEffects,
}

struct Runner<'a> {
    plan: &'a Plan,
    options: &'a EngineOptions,
    report: &'a mut RunReport,
    nodes: NodeMap<NodeState>,
    is_active: NodeMap<bool>,
    /// How many pieces of work have been created and not yet delivered.
    in_flight: usize,
    /// The most pieces of work that may be in flight at once.
    max_in_flight: usize,
    failures: Failures,
    performs_effects: bool,
    effects: PendingEffects,
    digest: Option<InputDigest>,
    /// The size of the records in `report.rejects` that this pass has added.
    reported_reject_bytes: usize,
}

/// Lets every row flow from the sources to the targets.
pub(super) fn run_flow(
    plan: &Plan,
    options: &EngineOptions,
    mut flow: OpenFlow,
    report: &mut RunReport,
    on_progress: &mut dyn FnMut(&Progress),
) -> Result<FinishedFlow> {
    let threads = options.threads.unwrap_or_else(ResourceLimits::threads);
    let memory = ResourceLimits::memory_budget((threads * 2 + 2) * BYTES_PER_WORK, 2);

    let mut nodes = NodeMap::default();
    for ((id, node), operator) in plan.nodes.entries().zip(flow.operators) {
        let writer = flow.writers.remove(&id);
        nodes.push(NodeState::new(node, operator, writer, flow.is_active[id]));
    }

    let mut runner = Runner {
        plan,
        options,
        report,
        nodes,
        is_active: flow.is_active,
        in_flight: 0,
        max_in_flight: memory / BYTES_PER_WORK,
        failures: Failures::default(),
        performs_effects: flow.performs_effects,
        effects: PendingEffects::default(),
        digest: flow.digest,
        reported_reject_bytes: 0,
    };
    tracing::debug!(
        threads,
        max_in_flight = runner.max_in_flight,
        "starting the flow"
    );
    let result = thread::scope(|scope| runner.run(&Pool::start(scope, threads), on_progress));

    // The report needs the log messages and the partly written targets after a failure, too.
    let finished = runner.finish();
    result?;
    failpoint::reach("run.rows-written")?;
    Ok(finished)
}

impl Runner<'_> {
    fn run(&mut self, pool: &Pool, on_progress: &mut dyn FnMut(&Progress)) -> Result<()> {
        let started = Instant::now();
        for (node, effect) in &self.plan.effects {
            self.perform_effect(*node, effect.clone())?;
        }

        let mut last_report = started;
        let mut is_busy = true;
        while is_busy || self.in_flight > 0 {
            self.options.cancel.check()?;
            ResourceLimits::check_memory()?;

            // With nothing else to do, this thread waits for the pool or helps it.
            self.collect_results(
                pool,
                if is_busy {
                    Duration::ZERO
                } else {
                    PROGRESS_INTERVAL
                },
            );

            is_busy = false;
            for id in self.nodes.ids() {
                if self.nodes[id].has_something_to_deliver() {
                    is_busy |= self.timed(id, |runner| runner.deliver(id, pool));
                }
            }
            is_busy |= self.step_nodes(pool, |_| true);

            if last_report.elapsed() >= PROGRESS_INTERVAL {
                last_report = Instant::now();
                self.update_progress(started);
                on_progress(&self.report.progress);
            }
        }

        self.update_progress(started);
        self.outcome()
    }

    fn collect_results(&mut self, pool: &Pool, timeout: Duration) {
        for done in pool.finished(timeout) {
            let node = done.id.node;
            self.report.progress.busy[node] += done.duration;
            self.nodes[node]
                .queue
                .complete(done.id.sequence, done.result);
        }
    }

    /// The result of the flow, once no node can move any more.
    fn outcome(&mut self) -> Result<()> {
        if let Some(failure) = self.failures.first() {
            self.report.failure_state = Some(failure.state.clone());
            return Err(failure.error.clone());
        }

        if let Some(stalled) = self.nodes.find_id(|state| !state.is_finished) {
            let message = "the flow stalled before this component had all its rows";
            return Err(Error::new(
                ErrorKind::Internal,
                &self.plan.nodes[stalled].name,
                message,
            ));
        }
        Ok(())
    }

    fn finish(mut self) -> FinishedFlow {
        self.report.messages.extend(self.effects.take_messages());

        let mut sinks = BTreeMap::new();
        let mut incremental_sources = BTreeMap::new();
        for ((id, node), state) in self.plan.nodes.entries().zip(self.nodes) {
            if let Some(driver) = state.sink {
                if driver.writer.is_partial() {
                    self.report.partial.push(id);
                }
                self.report.needs_repeat |= driver.writer.has_failed_on_late_check();
                sinks.insert(id, driver);
            }
            if node.is_incremental() {
                incremental_sources.insert(id, state.operator);
            }
        }
        FinishedFlow {
            sinks,
            incremental_sources,
            effects: self.effects,
        }
    }

    /// Calls `work`, and charges its time to the node.
    fn timed<T>(&mut self, node: NodeId, work: impl FnOnce(&mut Self) -> T) -> T {
        let started = Instant::now();
        let result = work(self);
        self.report.progress.busy[node] += started.elapsed();
        result
    }

    fn update_progress(&mut self, started: Instant) {
        let progress = &mut self.report.progress;
        progress.elapsed = started.elapsed();
        progress.rows_read = 0;
        progress.bytes = Some(ByteProgress::default());

        for (id, _) in self
            .plan
            .nodes
            .entries()
            .filter(|(_, node)| node.is_source())
        {
            progress.rows_read += progress.counts[id].rows.made;
            progress.bytes = match (progress.bytes, self.nodes[id].operator.progress()) {
                (Some(sum), Some(source)) => Some(ByteProgress {
                    read: sum.read + source.read,
                    total: sum.total + source.total,
                }),
                _ => None,
            };
        }
    }
}
