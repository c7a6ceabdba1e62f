//! Does work on several threads outside a run, where there is no runner with its pool.

use std::{
    collections::VecDeque,
    sync::{Mutex, mpsc},
    thread,
};

use crate::{Deferred, Error, ResourceLimits, Result, locked};

/// Runs the tasks in parallel, and passes their results to `consume` in the order of the tasks. It
/// stops at the first error. Only a few tasks are taken ahead, so memory stays bounded.
pub fn run_in_order<T: Send>(
    tasks: impl Iterator<Item = Deferred<T>>,
    mut consume: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    let threads = ResourceLimits::threads();
    let (sender, receiver) = mpsc::channel::<(Deferred<T>, mpsc::Sender<Result<T>>)>();
    let receiver = Mutex::new(receiver);
    let next_job = || locked(&receiver).recv().ok();

    thread::scope(|scope| {
        // The threads end when this is dropped.
        let sender = sender;
        let mut pending: VecDeque<mpsc::Receiver<Result<T>>> = VecDeque::new();
        let mut finish =
            |result: mpsc::Receiver<_>| consume(result.recv().map_err(|_| Error::internal())??);

        for (index, task) in tasks.enumerate() {
            if index < threads {
                scope.spawn(|| {
                    while let Some((task, result)) = next_job() {
                        _ = result.send(task());
                    }
                });
            }

            let (result_sender, result) = mpsc::channel();
            _ = sender.send((task, result_sender));
            pending.push_back(result);

            if pending.len() > 2 * threads
                && let Some(oldest) = pending.pop_front()
            {
                finish(oldest)?;
            }
        }
        pending.into_iter().try_for_each(finish)
    })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn results_come_in_order_up_to_the_first_error() {
        let tasks = (0..100).map(|number| -> Deferred<u64> {
            Box::new(move || {
                thread::sleep(Duration::from_millis(number % 3));
                match number {
                    20 | 21 => Err(Error::at(number, "it fails")),
                    _ => Ok(number),
                }
            })
        });

        let mut results = Vec::new();
        let outcome = run_in_order(tasks, |number| {
            results.push(number);
            Ok(())
        });

        assert_eq!(results, Vec::from_iter(0..20));
        assert_eq!(outcome.unwrap_err().location(), "20");
    }
}
