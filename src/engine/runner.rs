//! The runner: steps components in turn on one thread, gives their heavy work to a pool, and keeps its order.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use super::{
    Keeper, Options, Plan, Progress, Report, Tally, Watcher,
    commit::{commit, forgo},
    effects::Effects,
    opening::{Opened, open},
    pool::Pool,
    wreck::{Remains, WRECK_BYTES},
    writing::Writing,
};
use crate::flow::{
    Block, Cancel, Change, EXAMPLES, Effect, Emit, Error, Example, Input, Mark, MarkKey, Means, Next, Reject, Result,
    Run, Spool, Step, Work,
};

/// How many rejects a report keeps.
const KEPT_REJECTS: usize = 1000;
/// About the most memory that a piece of work takes.
const PIECE_BYTES: usize = 12 << 20;
const REPORT_EVERY: Duration = Duration::from_millis(100);

struct Live {
    step: Box<dyn Step>,
    next: Next,
    inboxes: Vec<Spool>,
    /// Work in its order, each piece empty until the pool has done it. `delivered` pieces came before the first.
    pending: VecDeque<Option<Result<Emit>>>,
    /// For each piece, the block that it is made of, after its inlet. Then that of the piece which is being delivered.
    taken: VecDeque<Option<(usize, Block)>>,
    delivering: Option<(usize, Block)>,
    /// The tables that it looks in, with their bytes, for as long as they are few enough to keep with a failure.
    tables: (Vec<(usize, Block)>, usize),
    delivered: u64,
    is_finished: bool,
    has_failed: bool,
    has_started: bool,
    /// Rows that changed nothing in the target, which are yet to be taken off the count of those that went out.
    passed: u64,
    writing: Option<Writing>,
}

struct Runner<'a> {
    plan: &'a Plan,
    cancel: &'a Cancel,
    nodes: Vec<Live>,
    report: &'a mut Report,
    /// The most pieces of work in hand at once, which bounds memory.
    room: usize,
    /// Each failure, after the row number and node that order it among the others.
    failures: Vec<(u64, usize, Error, Remains)>,
    is_dry: bool,
    effects: Effects,
}

pub fn run(plan: &Plan, options: &Options, watcher: &mut dyn Watcher) -> Report {
    let (started, tallies) = (Instant::now(), plan.nodes.iter().map(Tally::new).collect());
    let progress = Progress { tallies, busy: vec![Duration::ZERO; plan.nodes.len()], ..Progress::default() };
    let (rejects, landed, partial, files, messages, rehearsed) = Default::default();
    let mut report = Report {
        result: Ok(()),
        progress,
        rejects,
        landed,
        partial,
        files,
        messages,
        remains: None,
        seed: [0; 16],
        rehearsed,
    };
    let threads = options.threads.unwrap_or_else(Means::threads);
    let mut keepers = plan.keepers();
    keepers.retain(|keeper| {
        keeper
            .sink
            .and_then(|at| plan.nodes[at].checked.destination())
            .is_none_or(|own| !options.landed.contains(&own.store()))
    });
    let result = open(plan, &keepers, options, watcher, &mut report).and_then(|opened| {
        let nodes = plan.nodes.iter().zip(opened).map(|(node, Opened { step, target })| Live {
            step,
            next: Next::Again,
            inboxes: node.inlets.iter().map(|_| Spool::default()).collect(),
            pending: VecDeque::new(),
            taken: VecDeque::new(),
            delivering: None,
            tables: Default::default(),
            delivered: 0,
            is_finished: false,
            has_failed: false,
            has_started: false,
            passed: 0,
            writing: target.map(Writing::new),
        });
        let (cancel, room) = (&options.cancel, Means::share((threads * 2 + 2) * PIECE_BYTES, 2) / PIECE_BYTES);
        let mut runner = Runner {
            plan,
            cancel,
            nodes: nodes.collect(),
            report: &mut report,
            room,
            failures: Vec::new(),
            is_dry: options.scratch.is_some(),
            effects: Effects::default(),
        };
        let flowed = std::thread::scope(|scope| runner.flow(&Pool::start(scope, threads), started, watcher));
        let is_partial =
            |at: &usize| runner.nodes[*at].writing.as_ref().is_some_and(|writing| writing.target.is_partial());
        runner.report.partial = (0..plan.nodes.len()).filter(is_partial).collect();
        runner.report.messages = runner.effects.messages();
        let marks = flowed.and_then(|()| runner.save_marks(if runner.is_dry { &[] } else { &keepers }))?;
        let target = |(at, live): (usize, &mut Live)| Some((at, live.writing.take()?.target));
        let targets = runner.nodes.iter_mut().enumerate().filter_map(target).collect();
        if runner.is_dry {
            return forgo(plan, targets, runner.report);
        }
        commit(plan, targets, &marks, cancel, watcher, runner.effects, runner.report)?;
        for at in keepers.chunk_by(|a, b| a.source == b.source).map(|own| own[0].source) {
            let remarks = runner.nodes[at].step.landed().map_err(|error| error.within(&plan.nodes[at].name))?;
            runner.report.messages.extend(remarks.into_iter().map(|remark| (at, remark)));
        }
        Ok(())
    });
    report.partial.retain(|at| !report.landed.contains(at));
    let is_cancelled = options.cancel.is_requested() && report.landed.is_empty() && report.files.is_empty();
    report.result = result.map_err(|error| if is_cancelled { Error::Cancelled } else { plan.secrets.hide_in(error) });
    report.progress.elapsed = started.elapsed();
    report.rejects.sort_by_key(|(at, _)| *at);
    report
}

impl Runner<'_> {
    /// After a failure the sources stop, but the rows in hand go on. So the failure that is reported is the first in
    /// row order, whatever the block size and the timing.
    fn flow(&mut self, pool: &Pool, started: Instant, watcher: &mut dyn Watcher) -> Result<()> {
        let (mut reported, mut is_busy) = (started, true);
        self.plan.effects.iter().try_for_each(|(at, effect)| self.ask(*at, effect.clone()))?;
        while is_busy || self.in_hand() > 0 {
            self.cancel.check().and_then(|()| Means::check())?;
            for ((at, number), result, busy) in pool.finished(if is_busy { Duration::ZERO } else { REPORT_EVERY }) {
                self.report.progress.busy[at] += busy;
                let live = &mut self.nodes[at];
                live.pending[(number - live.delivered) as usize] = Some(result);
            }
            is_busy = false;
            (0..self.nodes.len()).for_each(|at| is_busy |= self.timed(at, |own| own.deliver(at, pool)));
            is_busy |= self.step_all(pool, |_| true);
            if reported.elapsed() >= REPORT_EVERY {
                reported = Instant::now();
                self.measure(started);
                watcher.progress(&self.report.progress);
            }
        }
        self.measure(started);
        let stalled = self.nodes.iter().position(|live| !live.is_finished);
        match (self.failures.iter().min_by_key(|(row, at, ..)| (*row, *at)), stalled) {
            (Some((.., error, remains)), _) => {
                self.report.remains = Some(remains.clone());
                Err(error.clone())
            }
            (None, Some(at)) => {
                Err(Error::at(&self.plan.nodes[at].name, "the flow stalled before this had all its rows"))
            }
            (None, None) => Ok(()),
        }
    }

    /// Steps these nodes as far as they can go, a source by one block, and says whether any did.
    fn step_all(&mut self, pool: &Pool, is_meant: impl Fn(usize) -> bool) -> bool {
        let (wanted, mut is_busy) = (self.plan.wanted(|at| self.plan.is_last(at), |at| self.needs(at)), false);
        for at in (0..self.nodes.len()).rev().filter(|at| is_meant(*at)) {
            let makes_rows = |live: &Live| live.next == Next::Again && (live.has_started || live.inboxes.is_empty());
            while self.awaited(at).is_none() && self.in_hand() < self.room {
                let is_making = makes_rows(&self.nodes[at]);
                let has_stepped =
                    (!is_making || wanted[at] && self.failures.is_empty()) && self.timed(at, |own| own.step(at, pool));
                is_busy |= has_stepped;
                if is_making || !has_stepped {
                    break;
                }
            }
        }
        is_busy
    }

    /// Does work for a node, which says whether there was any.
    fn timed(&mut self, at: usize, work: impl FnOnce(&mut Self) -> bool) -> bool {
        let (began, has_worked) = (Instant::now(), work(self));
        self.report.progress.busy[at] += if has_worked { began.elapsed() } else { Duration::ZERO };
        has_worked
    }

    fn awaited(&self, at: usize) -> Option<usize> {
        self.plan.nodes[at].after.iter().copied().find(|other| !self.nodes[*other].is_finished)
    }

    fn needs(&self, at: usize) -> Option<usize> {
        let feeder =
            if let Next::Read(inlet) = self.nodes[at].next { Some(self.plan.nodes[at].inlets[inlet].1) } else { None };
        self.awaited(at).or(feeder)
    }

    /// Gives each target its marks, and gives back those that no target can keep.
    fn save_marks(&mut self, keepers: &[Keeper]) -> Result<Vec<(MarkKey, Mark)>> {
        let mut others = Vec::new();
        for Keeper { source, sink, key, .. } in keepers {
            let Some(mark) = self.nodes[*source].step.mark() else { continue };
            match sink.and_then(|at| self.nodes[at].writing.as_mut()) {
                Some(writing) => writing.target.save_mark(key, &mark)?,
                None => others.push((key.clone(), mark)),
            }
        }
        Ok(others)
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
        let (node, mut taken) = (&self.plan.nodes[at], None);
        let input = match self.nodes[at].next {
            _ if self.nodes[at].has_failed => return false,
            Next::Done => return false,
            Next::Again => Ok(Input::None),
            Next::Read(inlet) => match self.nodes[at].inboxes[inlet].pop().transpose() {
                Some(block) => block
                    .and_then(|block| node.inlets[inlet].0.receive(taken.insert((inlet, block)).1.clone()))
                    .map(|block| {
                        self.report.progress.tallies[at].receive(node, inlet, block.len());
                        Input::Block(inlet, block)
                    }),
                None if self.nodes[node.inlets[inlet].1].is_finished => Ok(Input::End(inlet)),
                None => return false,
            },
        };
        let (live, mut work) = (&mut self.nodes[at], Vec::new());
        live.has_started = true;
        if let Some(table) = taken.take_if(|(inlet, _)| node.checked.is_reference(*inlet)) {
            live.tables.1 += table.1.data().get_array_memory_size();
            live.tables.0.push(table);
            live.tables.0.retain(|_| live.tables.1 <= WRECK_BYTES);
        }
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
        live.taken.resize(live.pending.len(), taken);
        true
    }

    /// Passes on the finished work at the front of a node's queue.
    fn deliver(&mut self, at: usize, pool: &Pool) -> bool {
        let mut has_moved = false;
        while let Some(Some(result)) = self.nodes[at].pending.pop_front_if(|piece| piece.is_some()) {
            let live = &mut self.nodes[at];
            (live.delivered, live.delivering) = (live.delivered + 1, live.taken.pop_front().flatten());
            has_moved = true;
            if !self.nodes[at].has_failed
                && let Err(error) = result.and_then(|emit| self.write(at, emit, pool))
            {
                self.fail(at, None, error.within(&self.plan.nodes[at].name));
            }
            self.nodes[at].delivering = None;
            // A write may take long, and the pool is to have fresh work meanwhile.
            if self.nodes[at].writing.is_some() {
                break;
            }
        }
        let live = &self.nodes[at];
        if live.next == Next::Done && live.pending.is_empty() && !live.is_finished && !live.has_failed {
            has_moved = true;
            if let Err(error) = self.wind_up(at) {
                self.fail(at, None, error.within(&self.plan.nodes[at].name));
            }
        }
        has_moved
    }

    /// Passes on one block whose fate had to wait for the last row or, when there is none, finishes the node.
    fn wind_up(&mut self, at: usize) -> Result<()> {
        let (passed, emit) = self.nodes[at].writing.as_mut().map_or(Ok((0, None)), Writing::drain)?;
        let tally = &mut self.report.progress.tallies[at];
        (tally.filtered, self.nodes[at].passed) = (tally.filtered + passed, self.nodes[at].passed + passed);
        let (is_last, live) = (emit.is_none(), &mut self.nodes[at]);
        let drained = live.writing.as_mut().and_then(|writing| writing.drained.take());
        live.delivering =
            drained.map(|block| self.plan.nodes[at].inlets[0].0.sent(&block).map(|block| (0, block))).transpose()?;
        emit.map_or(Ok(()), |emit| self.pass_on(at, emit))?;
        let tally = &mut self.report.progress.tallies[at];
        let moved = self.nodes[at].passed.min(tally.output);
        (tally.output, self.nodes[at].passed, self.nodes[at].is_finished) =
            (tally.output - moved, self.nodes[at].passed - moved, is_last);
        if is_last { tally.check_balance() } else { Ok(()) }
    }

    fn ask(&mut self, at: usize, effect: Effect) -> Result<()> {
        let effect = match effect {
            Effect::Write { .. } | Effect::Mail(_) | Effect::Sleep(_) if self.is_dry => Effect::Log(effect.to_string()),
            effect => effect,
        };
        let target = self.nodes[at].writing.as_mut().map(|writing| &mut writing.target);
        self.effects.take(self.plan, at, effect, target, self.cancel)
    }

    /// `fatal` is the reject that is to blame, with the step that it came of.
    fn fail(&mut self, at: usize, fatal: Option<(&Reject, &Emit)>, error: Error) {
        let (live, origin) = (&mut self.nodes[at], fatal.map(|(reject, _)| reject.origin.clone()));
        let mut remains = Remains { node: at, origin, ..Remains::default() };
        if let Some((_, emit)) = fatal.filter(|_| self.plan.nodes[at].is_source()) {
            remains.blocks = emit.outputs.iter().map(|(port, output)| (*port, output.block.clone())).collect();
            remains.rejects.clone_from(&emit.rejects);
        } else if let Some(block) = live.delivering.take() {
            let later = live.taken.iter().flatten().chain([&block]).map(|(_, block)| block.len() as u64).sum();
            remains.rows_before = self.report.progress.tallies[at].input.saturating_sub(later);
            remains.blocks = std::iter::once(block).chain(live.tables.0.drain(..)).collect();
        }
        live.has_failed = true;
        self.failures.push((fatal.map_or(u64::MAX, |(reject, _)| reject.origin.number), at, error, remains));
    }

    fn write(&mut self, at: usize, mut emit: Emit, pool: &Pool) -> Result<()> {
        std::mem::take(&mut emit.effects).into_iter().try_for_each(|effect| self.ask(at, effect))?;
        let Some(mut writing) = self.nodes[at].writing.take() else { return self.pass_on(at, emit) };
        let rejected = self.report.progress.tallies[at].rejected;
        let until = self.failures.iter().map(|(row, ..)| *row).min().unwrap_or(u64::MAX);
        let (plan, rows) = (self.plan, emit.write.as_ref().map_or(0, |rows| rows.block.len()));
        let is_database = plan.nodes[at].checked.destination().is_some_and(|own| !own.shares().is_empty());
        let write = || writing.write(emit, plan.nodes[at].tolerance().saturating_sub(rejected), until);
        // A database is the slowest part of a flow, so it is not left idle while the sources read.
        let written = match is_database && rows >= Run::RUN_BLOCK / 2 && pool.has_threads() {
            true => std::thread::scope(|scope| {
                let written = scope.spawn(write);
                self.step_all(pool, |at| plan.nodes[at].is_source());
                written.join().unwrap_or_else(|_| Err(Error::own_fault()))
            }),
            false => write(),
        };
        self.nodes[at].writing = Some(writing);
        self.pass_on(at, written?)
    }

    fn pass_on(&mut self, at: usize, mut emit: Emit) -> Result<()> {
        let node = &self.plan.nodes[at];
        if let Some((reject, error)) = self.report.progress.tallies[at].count(node, &mut emit)? {
            self.fail(at, Some((&reject, &emit)), error);
        }
        if let Some((own, (0, output))) =
            self.report.rehearsed.get_mut(&at).zip(emit.outputs.first()).filter(|_| node.is_sink)
        {
            let rows = (0..output.block.len()).take(EXAMPLES - own.first.len());
            own.first.extend(
                rows.map(|row| Example::of(Change::Added, output.block.origin(row).to_string(), &output.block, row)),
            );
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
