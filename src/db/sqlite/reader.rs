//! The two ways to step through a query: ahead of the flow on a thread, or in stretches with no lock between them.

use std::sync::{
    Arc, Condvar, Mutex, PoisonError,
    atomic::{AtomicUsize, Ordering},
};

use rusqlite::Connection;

use super::{PAUSE, Query, RUN_WAIT};
use crate::flow::{Cancel, Input, Mode, Next, Result, Run, Spool, Step, Work, locked};

/// How many blocks a query is read ahead, while no other needs its connection.
const AHEAD: usize = 4;
const FIRST_STRETCH: u64 = 10_000;

/// One read transaction for all of a run's sources on one database.
struct Snapshot {
    connection: Mutex<Connection>,
    waiting: AtomicUsize,
}

impl Query {
    pub fn open(self: Arc<Self>, run: &Run, block_size: usize) -> Result<Box<dyn Step>> {
        let (cancel, spool) = (run.cancel.clone(), Spool::default());
        let mut stretches = Stretches { query: self.clone(), cancel, block_size, spool, read: 0, is_all: false };
        if run.mode == Mode::Simulation {
            return Ok(Box::new(stretches));
        }
        let store = self.database.store();
        let snapshot = run.shared(&store, || {
            Ok(Snapshot { connection: self.database.open_reader(&run.cancel, RUN_WAIT)?.into(), waiting: 0.into() })
        })?;
        // A reader would block this run's own commit, so it reads everything first.
        if run.written.contains(&store) {
            stretches.read(&locked(&snapshot.connection), u64::MAX)?;
            return Ok(Box::new(stretches));
        }
        Ok(Box::new(Ahead {
            query: self,
            cancel: run.cancel.clone(),
            block_size,
            snapshot: Some(snapshot),
            queue: Arc::default(),
        }))
    }
}

struct Stretches {
    query: Arc<Query>,
    cancel: Cancel,
    block_size: usize,
    spool: Spool,
    read: u64,
    is_all: bool,
}

impl Stretches {
    fn read(&mut self, connection: &Connection, until: u64) -> Result<()> {
        self.is_all = self.query.fetch(connection, self.read, self.block_size, &mut |block| {
            self.read += block.len() as u64;
            self.spool.push(block).map(|_| self.read < until)
        })?;
        Ok(())
    }
}

impl Step for Stretches {
    fn step(&mut self, _: Input, out: &mut Vec<Work>) -> Result<Next> {
        if self.spool.is_empty() && !self.is_all {
            self.read(&self.query.database.open_reader(&self.cancel, RUN_WAIT)?, FIRST_STRETCH.max(self.read * 4))?;
        }
        if let Some(block) = self.spool.pop()? {
            out.push(Work::Ready(self.query.emit(&block)?));
        }
        Ok(if self.spool.is_empty() && self.is_all { Next::Done } else { Next::Again })
    }
}

#[derive(Default)]
struct Queue {
    spool: Spool,
    /// Set by the thread when it stops, or by the step when it wants no more.
    end: Option<Result<()>>,
}

struct Ahead {
    query: Arc<Query>,
    cancel: Cancel,
    block_size: usize,
    /// It goes to the thread at the first step.
    snapshot: Option<Arc<Snapshot>>,
    queue: Arc<(Mutex<Queue>, Condvar)>,
}

impl Ahead {
    fn start(&self, snapshot: Arc<Snapshot>) {
        let (query, shared, block_size) = (self.query.clone(), self.queue.clone(), self.block_size);
        std::thread::spawn(move || {
            let (queue, changed) = &*shared;
            snapshot.waiting.fetch_add(1, Ordering::Relaxed);
            let connection = locked(&snapshot.connection);
            snapshot.waiting.fetch_sub(1, Ordering::Relaxed);
            let fetched = query.fetch(&connection, 0, block_size, &mut |block| {
                let mut queue = locked(queue);
                queue.spool.push(block)?;
                changed.notify_all();
                while queue.end.is_none() && queue.spool.len() >= AHEAD && snapshot.waiting.load(Ordering::Relaxed) == 0
                {
                    queue = changed.wait_timeout(queue, PAUSE).unwrap_or_else(PoisonError::into_inner).0;
                }
                Ok(queue.end.is_none())
            });
            drop(connection);
            drop(snapshot);
            locked(queue).end = Some(fetched.map(drop));
            changed.notify_all();
        });
    }
}

impl Step for Ahead {
    fn step(&mut self, _: Input, out: &mut Vec<Work>) -> Result<Next> {
        if let Some(snapshot) = self.snapshot.take() {
            self.start(snapshot);
        }
        self.cancel.check()?;
        let (queue, changed) = &*self.queue;
        let waited =
            changed.wait_timeout_while(locked(queue), PAUSE, |queue| queue.spool.is_empty() && queue.end.is_none());
        let mut queue = waited.unwrap_or_else(PoisonError::into_inner).0;
        let Some(block) = queue.spool.pop()? else {
            return queue.end.clone().map_or(Ok(Next::Again), |end| end.map(|()| Next::Done));
        };
        changed.notify_all();
        out.push(Work::Ready(self.query.emit(&block)?));
        Ok(Next::Again)
    }
}

impl Drop for Ahead {
    fn drop(&mut self) {
        locked(&self.queue.0).end.get_or_insert(Ok(()));
    }
}
