//! Keeps one node's results in the order of its steps, although the pool finishes them in any
//! order.

use std::collections::VecDeque;

use rowstep_core::{Result, StepOutput};

use super::node_state::InputBlock;

/// Each piece of work has a sequence number, which counts from 0 over the whole pass.
#[derive(Default)]
pub(super) struct WorkQueue {
    slots: VecDeque<Slot>,
    /// The sequence number of the first slot.
    first_sequence: u64,
}

struct Slot {
    /// `None` until the pool has finished the work.
    result: Option<Result<StepOutput>>,
    input: Option<InputBlock>,
}

pub(super) struct QueuedResult {
    pub result: Result<StepOutput>,
    /// The block that the work was made from.
    pub input: Option<InputBlock>,
}

impl WorkQueue {
    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    pub fn push_result(&mut self, result: Result<StepOutput>, input: Option<InputBlock>) {
        self.slots.push_back(Slot {
            result: Some(result),
            input,
        });
    }

    /// Reserves the next slot for work that goes to the pool, and returns its sequence number.
    pub fn reserve(&mut self, input: Option<InputBlock>) -> u64 {
        let sequence = self.first_sequence + self.slots.len() as u64;
        self.slots.push_back(Slot {
            result: None,
            input,
        });
        sequence
    }

    pub fn complete(&mut self, sequence: u64, result: Result<StepOutput>) {
        self.slots[(sequence - self.first_sequence) as usize].result = Some(result);
    }

    /// Takes the oldest result. Returns `None` while that one is unfinished, even if later ones are
    /// finished.
    pub fn pop_finished(&mut self) -> Option<QueuedResult> {
        let slot = self.slots.pop_front_if(|slot| slot.result.is_some())?;
        self.first_sequence += 1;
        Some(QueuedResult {
            result: slot.result?,
            input: slot.input,
        })
    }

    /// The number of input rows behind the work in the queue.
    pub fn input_rows(&self) -> u64 {
        let inputs = self.slots.iter().filter_map(|slot| slot.input.as_ref());
        inputs.map(|input| input.block.len() as u64).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A result that is recognizable by its count.
    fn made(rows: u64) -> Result<StepOutput> {
        Ok(StepOutput {
            made: rows,
            ..StepOutput::default()
        })
    }

    fn pop_all(queue: &mut WorkQueue) -> Vec<u64> {
        std::iter::from_fn(|| queue.pop_finished())
            .map(|finished| finished.result.unwrap().made)
            .collect()
    }

    #[test]
    fn a_finished_result_waits_for_the_unfinished_work_before_it() {
        let mut queue = WorkQueue::default();
        let first = queue.reserve(None);
        queue.push_result(made(2), None);
        let third = queue.reserve(None);

        queue.complete(third, made(3));
        assert!(queue.pop_finished().is_none());

        queue.complete(first, made(1));
        assert_eq!(pop_all(&mut queue), [1, 2, 3]);
    }

    #[test]
    fn a_sequence_number_stays_valid_after_earlier_results_have_left() {
        let mut queue = WorkQueue::default();
        queue.push_result(made(1), None);
        let second = queue.reserve(None);
        assert_eq!(pop_all(&mut queue), [1]);

        let third = queue.reserve(None);
        queue.complete(third, made(3));
        queue.complete(second, made(2));

        assert_eq!(pop_all(&mut queue), [2, 3]);
        assert!(queue.is_empty());
    }
}
