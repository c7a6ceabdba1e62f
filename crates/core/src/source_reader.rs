//! Reads one source by itself, outside any flow.

use std::{collections::VecDeque, sync::Arc};

use crate::{
    CancellationToken, Demand, Input, Mode, Operator, OperatorPlan, Result, RunContext, Work,
};

/// Iterates over a source's work. An error comes last, as work that fails.
pub struct SourceReader {
    /// `None` once the source has ended or failed.
    operator: Option<Box<dyn Operator>>,
    ready: VecDeque<Work>,
}

impl SourceReader {
    pub fn open(
        source: Arc<dyn OperatorPlan>,
        cancel: &CancellationToken,
        block_size: Option<usize>,
    ) -> Result<SourceReader> {
        let context = RunContext::new(Mode::Run, cancel.clone(), block_size, Vec::new());
        Ok(SourceReader {
            operator: Some(source.open(&context)?),
            ready: VecDeque::new(),
        })
    }
}

impl Iterator for SourceReader {
    type Item = Work;

    fn next(&mut self) -> Option<Work> {
        while self.ready.is_empty() {
            let mut work = Vec::new();
            let demand = self.operator.as_mut()?.step(Input::None, &mut work);
            self.ready.extend(work);

            if demand != Ok(Demand::Again) {
                self.operator = None;
            }
            if let Err(error) = demand {
                self.ready.push_back(Work::deferred(|| Err(error)));
            }
        }
        self.ready.pop_front()
    }
}
