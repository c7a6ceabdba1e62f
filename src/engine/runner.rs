//! The runner: steps components in turn on one thread, gives their heavy work to a pool, and keeps its order.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use super::{Plan, Tally, commit::commit, pool::Pool};
use crate::flow::{Cancel, Emit, Error, Input, Mode, Next, Reject, Rename, Result, Run, Spool, Step, Target, Work};

/// How many rejects a report keeps.
const KEPT_REJECTS: usize = 1000;
const REPORT_EVERY: Duration = Duration::from_millis(100);

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub cancel: Cancel,
    /// Overrides the sources' own.
    pub block_size: Option<usize>,
    pub threads: Option<usize>,
}

#[derive(Clone, Debug, Default)]
pub struct Progress {
    /// By node.
    pub tallies: Vec<Tally>,
    /// The bytes read and the bytes there are, when every source knows.
    pub bytes: Option<(u64, u64)>,
    pub rows_read: u64,
    pub elapsed: Duration,
}

pub trait Watcher {
    fn progress(&mut self, progress: &Progress);

    /// The databases have committed. Should the process die now, these renames are owed.
    fn owe(&mut self, renames: &[Rename]);
}

#[derive(Clone, Debug)]
pub struct Report {
    pub result: Result<()>,
    pub progress: Progress,
    /// The first rejects, each with its node.
    pub rejects: Vec<(usize, Reject)>,
    /// The sinks whose targets were committed.
    pub landed: Vec<usize>,
}

struct Live {
    step: Box<dyn Step>,
    next: Next,
    inboxes: Vec<Spool>,
    /// Work in its order, each piece empty until the pool has done it. `delivered` pieces came before the first.
    pending: VecDeque<Option<Result<Emit>>>,
    delivered: u64,
    is_finished: bool,
    has_failed: bool,
    target: Option<Box<dyn Target>>,
}

struct Runner<'a> {
    plan: &'a Plan,
    cancel: &'a Cancel,
    nodes: Vec<Live>,
    report: &'a mut Report,
    /// The most pieces of work in hand at once, which bounds memory.
    room: usize,
    /// Each failure, after the row number and node that order it among the others.
    failures: Vec<(u64, usize, Error)>,
}

pub fn run(plan: &Plan, options: &Options, watcher: &mut dyn Watcher) -> Report {
    let (started, tallies) = (Instant::now(), plan.nodes.iter().map(Tally::new).collect());
    let progress = Progress { tallies, ..Progress::default() };
    let mut report = Report { result: Ok(()), progress, rejects: Vec::new(), landed: Vec::new() };
    let threads = options.threads.or(std::thread::available_parallelism().ok().map(usize::from)).unwrap_or(1);
    let result = open(plan, options).and_then(|nodes| {
        let (cancel, room) = (&options.cancel, threads * 2 + 2);
        let mut runner = Runner { plan, cancel, nodes, report: &mut report, room, failures: Vec::new() };
        std::thread::scope(|scope| runner.flow(&Pool::start(scope, threads), started, watcher))?;
        let targets = runner.nodes.into_iter().enumerate().filter_map(|(at, live)| Some((at, live.target?))).collect();
        commit(plan, targets, cancel, watcher, &mut report.landed)
    });
    let is_cancelled = options.cancel.is_requested() && report.landed.is_empty();
    report.result = result.map_err(|error| if is_cancelled { Error::Cancelled } else { plan.secrets.hide_in(error) });
    report.progress.elapsed = started.elapsed();
    report.rejects.sort_by_key(|(at, _)| *at);
    report
}

/// Targets come first, so that a run which waits for another's lock reads its sources only after that.
fn open(plan: &Plan, options: &Options) -> Result<Vec<Live>> {
    let mut destinations: Vec<_> = plan.destinations().collect();
    destinations.sort_by_key(|(_, destination)| destination.store());
    let written = destinations.iter().map(|(_, destination)| destination.store()).collect();
    let run = Run::new(Mode::Run, options.cancel.clone(), options.block_size, written);
    let mut targets: Vec<_> = plan.nodes.iter().map(|_| None).collect();
    for (at, destination) in destinations {
        targets[at] = Some(destination.open(&run).map_err(|error| error.within(&plan.nodes[at].name))?);
    }
    let live = plan.nodes.iter().zip(targets).map(|(node, target)| {
        Ok(Live {
            step: node.checked.clone().open(&run).map_err(|error| error.within(&node.name))?,
            next: Next::Again,
            inboxes: node.inlets.iter().map(|_| Spool::default()).collect(),
            pending: VecDeque::new(),
            delivered: 0,
            is_finished: false,
            has_failed: false,
            target,
        })
    });
    live.collect()
}

impl Runner<'_> {
    /// After a failure the sources stop, but the rows in hand go on. So the failure that is reported is the first in
    /// row order, whatever the block size and the timing.
    fn flow(&mut self, pool: &Pool, started: Instant, watcher: &mut dyn Watcher) -> Result<()> {
        let (mut reported, mut is_busy) = (started, true);
        while is_busy || self.in_hand() > 0 {
            self.cancel.check()?;
            for ((at, number), result) in pool.finished(if is_busy { Duration::ZERO } else { REPORT_EVERY }) {
                let live = &mut self.nodes[at];
                live.pending[(number - live.delivered) as usize] = Some(result);
            }
            is_busy = false;
            (0..self.nodes.len()).for_each(|at| is_busy |= self.deliver(at));
            let wanted = self.plan.wanted(|at| self.plan.is_last(at), |at| self.nodes[at].next);
            for at in (0..self.nodes.len()).rev() {
                let may_step = !self.plan.nodes[at].is_source() || wanted[at] && self.failures.is_empty();
                while may_step && self.in_hand() < self.room && self.step(at, pool) {
                    is_busy = true;
                    if self.plan.nodes[at].is_source() {
                        break;
                    }
                }
            }
            if reported.elapsed() >= REPORT_EVERY {
                reported = Instant::now();
                self.measure(started);
                watcher.progress(&self.report.progress);
            }
        }
        self.measure(started);
        let stalled = self.nodes.iter().position(|live| !live.is_finished);
        match (self.failures.iter().min_by_key(|(row, at, _)| (*row, *at)), stalled) {
            (Some((.., error)), _) => Err(error.clone()),
            (None, Some(at)) => {
                Err(Error::at(&self.plan.nodes[at].name, "the flow stalled before this had all its rows"))
            }
            (None, None) => Ok(()),
        }
    }

    fn in_hand(&self) -> usize {
        self.nodes.iter().map(|live| live.pending.len()).sum()
    }

    fn measure(&mut self, started: Instant) {
        let sources = || (0..self.nodes.len()).filter(|at| self.plan.nodes[*at].is_source());
        let progress = &mut self.report.progress;
        let mut known = sources().map(|at| self.nodes[at].step.progress());
        progress.bytes = known.try_fold((0, 0), |sum, own| own.map(|(done, all)| (sum.0 + done, sum.1 + all)));
        progress.rows_read = sources().map(|at| progress.tallies[at].made).sum();
        progress.elapsed = started.elapsed();
    }

    /// Steps a node if it has what it asked for.
    fn step(&mut self, at: usize, pool: &Pool) -> bool {
        let node = &self.plan.nodes[at];
        let input = match self.nodes[at].next {
            _ if self.nodes[at].has_failed => return false,
            Next::Done => return false,
            Next::Again => Ok(Input::None),
            Next::Read(inlet) => match self.nodes[at].inboxes[inlet].pop().transpose() {
                Some(block) => block.and_then(|block| node.inlets[inlet].0.receive(block)).map(|block| {
                    self.report.progress.tallies[at].receive(node, inlet, block.len());
                    Input::Block(inlet, block)
                }),
                None if self.nodes[node.inlets[inlet].1].is_finished => Ok(Input::End(inlet)),
                None => return false,
            },
        };
        let (live, mut work) = (&mut self.nodes[at], Vec::new());
        let stepped = input.and_then(|input| live.step.step(input, &mut work));
        for piece in work {
            let ticket = (at, live.delivered + live.pending.len() as u64);
            live.pending.push_back(match piece {
                Work::Ready(emit) => Some(Ok(emit)),
                Work::Later(job) => {
                    pool.give(ticket, job);
                    None
                }
            });
        }
        // An error takes its turn behind the work that came before it.
        live.next = stepped.unwrap_or_else(|error| {
            live.pending.push_back(Some(Err(error)));
            Next::Done
        });
        true
    }

    /// Passes on the finished work at the front of a node's queue.
    fn deliver(&mut self, at: usize) -> bool {
        let mut has_moved = false;
        while let Some(Some(result)) = self.nodes[at].pending.pop_front_if(|piece| piece.is_some()) {
            self.nodes[at].delivered += 1;
            has_moved = true;
            if !self.nodes[at].has_failed
                && let Err(error) = result.and_then(|emit| self.pass_on(at, emit))
            {
                self.fail(at, u64::MAX, error.within(&self.plan.nodes[at].name));
            }
        }
        let live = &mut self.nodes[at];
        if live.next == Next::Done && live.pending.is_empty() && !live.is_finished && !live.has_failed {
            (live.is_finished, has_moved) = (true, true);
            if let Err(error) = self.report.progress.tallies[at].check_balance() {
                self.fail(at, u64::MAX, error.within(&self.plan.nodes[at].name));
            }
        }
        has_moved
    }

    fn fail(&mut self, at: usize, row: u64, error: Error) {
        self.nodes[at].has_failed = true;
        self.failures.push((row, at, error));
    }

    fn pass_on(&mut self, at: usize, mut emit: Emit) -> Result<()> {
        let (node, mut refused) = (&self.plan.nodes[at], 0);
        if let (Some(rows), Some(target)) = (&emit.write, &mut self.nodes[at].target) {
            for (row, misfit) in target.write(&rows.block)? {
                emit.rejects
                    .push(Reject { parent: rows.parents.of(row as usize), ..Reject::of(&rows.block, row, misfit) });
                refused += 1;
            }
            emit.rejects.sort_by_key(|reject| reject.parent);
        }
        if let Some((reject, error)) = self.report.progress.tallies[at].count(node, &mut emit, refused)? {
            self.fail(at, reject.origin.number, error);
        }
        let room = KEPT_REJECTS.saturating_sub(self.report.rejects.len()).max(self.nodes[at].has_failed.into());
        self.report.rejects.extend(emit.rejects.into_iter().take(room).map(|reject| (at, reject)));
        for (port, output) in emit.outputs.into_iter().filter(|(_, output)| !output.block.is_empty()) {
            for (reader, inlet) in &node.ports[port].readers {
                self.nodes[*reader].inboxes[*inlet].push(output.block.clone())?;
            }
        }
        Ok(())
    }
}
