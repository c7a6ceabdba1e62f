//! Decides which nodes may step, and steps them.

use rowstep_core::{Demand, Input, NodeId, Result, Work};

use super::{
    Runner,
    node_state::InputBlock,
    pool::{Pool, WorkId},
};
use crate::Node;

/// The input for a node's next step.
struct NextInput {
    /// An error if the block could not be read from its spool, or could not be mapped.
    input: Result<Input>,
    /// The same block before the link's mapping.
    unmapped: Option<InputBlock>,
}

impl NextInput {
    fn without_block(input: Result<Input>) -> NextInput {
        NextInput {
            input,
            unmapped: None,
        }
    }
}

impl Runner<'_> {
    /// Steps each selected node as far as its inboxes allow, or once if it produces new rows.
    /// Returns whether any node has stepped.
    pub(super) fn step_nodes(&mut self, pool: &Pool, is_selected: impl Fn(&Node) -> bool) -> bool {
        let plan = self.plan;
        let is_demanded =
            plan.demanded_nodes(|id| self.is_end_of_flow(id), |id| self.waits_for(id));
        let mut has_stepped = false;

        for (id, _) in plan
            .nodes
            .entries()
            .rev()
            .filter(|(_, node)| is_selected(node))
        {
            while self.has_input(id)
                && self.unfinished_dependency(id).is_none()
                && self.in_flight < self.max_in_flight
            {
                let produces_new_rows = self.nodes[id].produces_new_rows();
                if produces_new_rows && (!is_demanded[id] || !self.failures.is_empty()) {
                    break;
                }
                self.timed(id, |runner| runner.step(id, pool));

                has_stepped = true;
                if produces_new_rows {
                    break;
                }
            }
        }
        has_stepped
    }

    /// Whether no active node reads this one.
    fn is_end_of_flow(&self, id: NodeId) -> bool {
        self.plan.nodes[id]
            .readers()
            .all(|reader| !self.is_active[reader.node])
    }

    /// A node that must finish before this one may start.
    fn unfinished_dependency(&self, id: NodeId) -> Option<NodeId> {
        let mut dependencies = self.plan.nodes[id].after.iter().copied();
        dependencies.find(|other| !self.nodes[*other].is_finished)
    }

    /// The node that has to move before this one can.
    fn waits_for(&self, id: NodeId) -> Option<NodeId> {
        let feeder = match self.nodes[id].demand {
            Demand::Read(input) => Some(self.plan.nodes[id].incoming[input].feeder),
            Demand::Again | Demand::Done => None,
        };
        self.unfinished_dependency(id).or(feeder)
    }

    /// Whether the input that a node has demanded is there.
    fn has_input(&self, id: NodeId) -> bool {
        let state = &self.nodes[id];
        match state.demand {
            _ if state.has_failed => false,
            Demand::Done => false,
            Demand::Again => true,
            Demand::Read(input) => {
                let feeder = self.plan.nodes[id].incoming[input].feeder;
                !state.inboxes[input].is_empty() || self.nodes[feeder].is_finished
            }
        }
    }

    /// Steps a node once. It must have its input.
    fn step(&mut self, id: NodeId, pool: &Pool) {
        let NextInput {
            input,
            mut unmapped,
        } = self.next_input(id);
        let node = &self.plan.nodes[id];

        if !self.nodes[id].has_started
            && node.is_irreversible()
            && let Err(error) = self.prepare_finished_targets()
        {
            self.fail(id, error);
            return;
        }

        let state = &mut self.nodes[id];
        state.has_started = true;
        if let Some(reference) = unmapped.take_if(|block| node.is_reference(block.input)) {
            state.keep_reference_block(reference);
        }

        let mut all_work = Vec::new();
        let demand = input.and_then(|input| state.operator.step(input, &mut all_work));

        self.in_flight += all_work.len() + usize::from(demand.is_err());

        let digest = self
            .digest
            .as_ref()
            .filter(|_| node.is_source() && !node.is_incremental());
        for mut work in all_work {
            if let Some(digest) = digest {
                work = digest.wrap(work);
            }
            match work {
                Work::Ready(output) => state.queue.push_result(Ok(output), unmapped.clone()),
                Work::Deferred(work) => {
                    let sequence = state.queue.reserve(unmapped.clone());
                    pool.submit(WorkId { node: id, sequence }, work);
                }
            }
        }

        match demand {
            Ok(demand) => state.demand = demand,
            Err(error) => {
                // The error takes its turn behind the work that came before it.
                state.queue.push_result(Err(error), unmapped);
                state.demand = Demand::Done;
            }
        }
    }

    /// Takes the input that a node has demanded.
    fn next_input(&mut self, id: NodeId) -> NextInput {
        let node = &self.plan.nodes[id];
        let state = &mut self.nodes[id];
        let Demand::Read(input) = state.demand else {
            return NextInput::without_block(Ok(Input::None));
        };
        let link = &node.incoming[input];

        let block = match state.inboxes[input].pop() {
            Ok(Some(block)) => block,
            Ok(None) => return NextInput::without_block(Ok(Input::End(input))),
            Err(error) => return NextInput::without_block(Err(error)),
        };

        let mapped = link.apply_mapping(block.clone());
        if let Ok(mapped) = &mapped {
            self.report.progress.counts[id].count_input(node, input, mapped.len());
        }
        NextInput {
            input: mapped.map(|mapped| Input::Block(input, mapped)),
            unmapped: Some(InputBlock { input, block }),
        }
    }

    /// Prepares the targets that have all their rows. This comes before the first write to a target
    /// that cannot roll back, so that none of them can fail after that write.
    fn prepare_finished_targets(&mut self) -> Result<()> {
        let unfinished_targets: Vec<_> = self
            .plan
            .sinks()
            .filter(|(id, _)| !self.nodes[*id].is_finished)
            .map(|(_, sink)| sink.target_id())
            .collect();

        for (id, sink) in self.plan.sinks() {
            if let Some(driver) = &mut self.nodes[id].sink
                && !unfinished_targets.contains(&sink.target_id())
            {
                driver
                    .prepare()
                    .map_err(|error| error.within(&self.plan.nodes[id].name))?;
            }
        }
        Ok(())
    }
}
