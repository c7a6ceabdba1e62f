//! The threads that do the steps' heavy work.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    thread::Scope,
    time::{Duration, Instant},
};

use crossbeam_channel::{Receiver, Sender};

use crate::flow::{Emit, Error, Later, Result};

/// Whose work it is: a node, and the work's number among that node's.
pub type Ticket = (usize, u64);

/// Dropping it lets the threads end.
pub struct Pool {
    jobs: Sender<(Ticket, Later)>,
    results: Receiver<(Ticket, Result<Emit>, Duration)>,
}

impl Pool {
    pub fn start<'scope>(scope: &'scope Scope<'scope, '_>, threads: usize) -> Pool {
        let (jobs, waiting) = crossbeam_channel::unbounded::<(Ticket, Later)>();
        let (done, results) = crossbeam_channel::unbounded();
        for _ in 0..threads {
            let (waiting, done) = (waiting.clone(), done.clone());
            scope.spawn(move || {
                waiting.iter().try_for_each(|(ticket, job)| {
                    let (began, result) = (Instant::now(), catch_unwind(AssertUnwindSafe(job)));
                    done.send((
                        ticket,
                        result.unwrap_or_else(|_| Err(Error::at("Rowstep", "a fault of its own"))),
                        began.elapsed(),
                    ))
                    .ok()
                })
            });
        }
        Pool { jobs, results }
    }

    pub fn give(&self, ticket: Ticket, job: Later) {
        _ = self.jobs.send((ticket, job));
    }

    /// What has been finished, after waiting at most `patience` for the first.
    pub fn finished(&self, patience: Duration) -> impl Iterator<Item = (Ticket, Result<Emit>, Duration)> {
        let first = if patience.is_zero() { None } else { self.results.recv_timeout(patience).ok() };
        first.into_iter().chain(self.results.try_iter())
    }
}
