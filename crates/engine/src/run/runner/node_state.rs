//! The state of one node while the rows flow.

use rowstep_core::{Block, Demand, InputIndex, InputMap, Operator, SinkWriter, Spool, TargetId};

use super::work_queue::WorkQueue;
use crate::{Node, failure_snapshot::MAX_SNAPSHOT_BYTES, run::sink_driver::SinkDriver};

pub(super) struct NodeState {
    pub operator: Box<dyn Operator>,
    /// What the operator asked for in its last step.
    pub demand: Demand,
    /// The blocks that wait at each input.
    pub inboxes: InputMap<Spool>,
    pub queue: WorkQueue,
    pub sink: Option<SinkDriver>,
    pub writes_database: bool,
    /// The input block of the result that is being delivered, for a failure snapshot.
    pub current_input: Option<InputBlock>,
    /// The node's reference data, for a failure snapshot. It is dropped once it is too large.
    pub reference_blocks: Vec<InputBlock>,
    reference_bytes: usize,
    /// Rows that changed nothing in the target, and still have to be taken off the node's output
    /// count.
    pub unchanged_rows: u64,
    pub has_started: bool,
    pub has_failed: bool,
    /// Whether the operator is done and all its results have been delivered.
    pub is_finished: bool,
}

/// A block as it left the feeder's port, before the link's mapping.
#[derive(Clone)]
pub(super) struct InputBlock {
    /// The number of the input.
    pub input: InputIndex,
    pub block: Block,
}

impl NodeState {
    pub fn new(
        node: &Node,
        operator: Box<dyn Operator>,
        writer: Option<Box<dyn SinkWriter>>,
        is_active: bool,
    ) -> NodeState {
        let target = node.operator.sink().map(|sink| sink.target_id());

        NodeState {
            operator,
            demand: if is_active {
                Demand::Again
            } else {
                Demand::Done
            },
            inboxes: node.incoming.map(|_| Spool::default()),
            queue: WorkQueue::default(),
            sink: writer.map(SinkDriver::new),
            writes_database: matches!(target, Some(TargetId::Database(_))),
            current_input: None,
            reference_blocks: Vec::new(),
            reference_bytes: 0,
            unchanged_rows: 0,
            has_started: false,
            has_failed: false,
            is_finished: !is_active,
        }
    }

    /// Whether the next step makes rows without reading any. A source does that, and so does a
    /// query once it has all its input. The first step of any other node only states a demand.
    pub fn produces_new_rows(&self) -> bool {
        self.demand == Demand::Again && (self.has_started || self.inboxes.is_empty())
    }

    /// Whether the operator is done and has no undelivered results, so that the node can finish.
    pub fn is_ready_to_finish(&self) -> bool {
        self.demand == Demand::Done
            && self.queue.is_empty()
            && !self.is_finished
            && !self.has_failed
    }

    pub fn has_something_to_deliver(&self) -> bool {
        !self.queue.is_empty() || self.is_ready_to_finish()
    }

    pub fn keep_reference_block(&mut self, reference: InputBlock) {
        self.reference_bytes += reference.block.data().get_array_memory_size();

        if self.reference_bytes <= MAX_SNAPSHOT_BYTES {
            self.reference_blocks.push(reference);
        } else {
            self.reference_blocks.clear();
        }
    }
}
