//! What a run reports while it goes, and at its end.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    time::Duration,
};

use rowstep_core::{
    ByteProgress, CommitIntent, CommitState, DiffExample, DiffRows, IntendedTarget, NodeId,
    NodeMap, Reject, Result, RowCounts, RowDiff,
};

use crate::{FailureState, NodeCounts, Plan};

#[derive(Clone, Debug, Default)]
pub struct Progress {
    pub counts: NodeMap<NodeCounts>,
    /// The time that all threads together have spent on each node.
    pub busy: NodeMap<Duration>,
    /// How far the sources have read, if every source knows its size.
    pub bytes: Option<ByteProgress>,
    pub rows_read: u64,
    pub elapsed: Duration,
}

impl Progress {
    fn new(plan: &Plan) -> Progress {
        Progress {
            counts: plan.nodes.map(NodeCounts::new),
            busy: plan.nodes.map(|_| Duration::ZERO),
            ..Progress::default()
        }
    }

    /// The rejects of all nodes.
    pub fn rows_rejected(&self) -> u64 {
        self.counts.iter().map(|counts| counts.rows.rejected).sum()
    }

    /// The totals so far, counting the output of these sinks as written.
    pub(crate) fn totals<'a>(&self, sinks: impl IntoIterator<Item = &'a NodeId>) -> RowCounts {
        RowCounts {
            read: self.rows_read,
            written: sinks
                .into_iter()
                .map(|sink| self.counts[*sink].rows.output)
                .sum(),
            rejected: self.rows_rejected(),
        }
    }
}

#[derive(Debug)]
pub struct RunReport {
    pub result: Result<()>,
    pub progress: Progress,
    /// What recovery and the catch-up passes did before the main pass.
    pub notes: Vec<String>,
    /// The rows that were delivered before the main pass, by this run or by the run that it
    /// finishes.
    pub earlier_rows: RowCounts,
    /// The first rejects, each with its node.
    pub rejects: Vec<(NodeId, Reject)>,
    /// The sinks whose targets have their rows.
    pub committed: Vec<NodeId>,
    /// The sinks whose commit may or may not have happened.
    pub in_doubt: Vec<NodeId>,
    /// The sinks that did not commit, but have left some of their rows in the target.
    pub partial: Vec<NodeId>,
    /// The committed files that rules have written.
    pub files: Vec<String>,
    /// The log messages of rules and the notes of targets, each with its node.
    pub messages: Vec<(NodeId, String)>,
    /// The rows that the run failed on, for [`capture_failure`](crate::capture_failure).
    pub failure_state: Option<FailureState>,
    /// Whether the latest pass has failed after a shortcut, and so cannot show the row at fault.
    pub(super) needs_repeat: bool,
    /// The seed of the run's random values.
    pub seed: [u8; 16],
    /// In a dry run, what was found out about the target of each sink.
    pub dry_run_targets: BTreeMap<NodeId, DryRunTarget>,
}

/// What a dry run has found out about one target.
#[derive(Debug, Default)]
pub struct DryRunTarget {
    /// Why the target was left out.
    pub skipped: Option<&'static str>,
    /// A temporary file with the content that would replace an existing file.
    pub replacement: Option<PathBuf>,
    /// What the commit would change in a table. `None` if it would only add the written rows.
    pub diff: Option<RowDiff>,
    /// The first rows that the sink has accepted.
    pub first_rows: Vec<DiffExample>,
    /// With `keeps_accepted_rows`, all rows that the sink has accepted, as added rows.
    pub accepted: DiffRows,
}

impl RunReport {
    pub(super) fn forget_failed_pass(&mut self, plan: &Plan) {
        *self = RunReport {
            notes: std::mem::take(&mut self.notes),
            earlier_rows: self.earlier_rows,
            ..RunReport::new(plan)
        };
    }

    pub(super) fn new(plan: &Plan) -> RunReport {
        RunReport {
            result: Ok(()),
            progress: Progress::new(plan),
            notes: Vec::new(),
            earlier_rows: RowCounts::default(),
            rejects: Vec::new(),
            committed: Vec::new(),
            in_doubt: Vec::new(),
            partial: Vec::new(),
            files: Vec::new(),
            messages: Vec::new(),
            failure_state: None,
            needs_repeat: false,
            seed: [0; 16],
            dry_run_targets: BTreeMap::new(),
        }
    }

    pub(super) fn may_have_committed(&self) -> bool {
        !self.committed.is_empty() || !self.files.is_empty() || !self.in_doubt.is_empty()
    }

    pub(super) fn add_messages(&mut self, node: NodeId, messages: Vec<String>) {
        for message in messages {
            self.messages.push((node, message));
        }
    }

    pub(super) fn add_commit_outcome(&mut self, plan: &Plan, targets: &[IntendedTarget]) {
        for target in targets {
            let sink = target.sink.as_ref().and_then(|name| plan.node_named(name));

            match (target.state, sink) {
                (CommitState::Committed, Some(sink)) => self.committed.push(sink),
                (CommitState::Committed, None) => self.files.push(target.label.clone()),
                (CommitState::Committing, Some(sink)) if !self.partial.contains(&sink) => {
                    self.in_doubt.push(sink);
                }
                _ => {}
            }
        }
    }

    /// Takes over the counts of the run that this one finishes. A source that is not incremental
    /// gives its rows again, so those would be counted twice.
    pub(super) fn inherit_counts(&mut self, earlier: &CommitIntent, is_incremental: bool) {
        self.earlier_rows = if is_incremental {
            earlier.rows
        } else {
            RowCounts {
                rejected: earlier.rows.rejected,
                ..RowCounts::default()
            }
        };
    }

    /// Moves the counts of a catch-up pass to `earlier_rows`, so that the next pass starts at zero.
    pub(super) fn end_catch_up_pass(&mut self, plan: &Plan, sinks: &BTreeSet<NodeId>) {
        let totals = self.progress.totals(sinks);
        self.progress = Progress::new(plan);
        self.committed.clear();

        // The run that this one finishes has counted the same rows.
        let earlier = &mut self.earlier_rows;
        earlier.read = earlier.read.max(totals.read);
        earlier.written = earlier.written.max(totals.written);
        earlier.rejected = earlier.rejected.max(totals.rejected);
    }
}
