//! Completes a commit that an earlier run of the same command has left unfinished.
//!
//! The run reads its input again, leaves out the targets that have their rows, and writes the
//! others. That is right only if the input is the same as before. If it is not, the run stops
//! before it commits anything.

use std::collections::BTreeSet;

use rowstep_core::{
    Aliases, CommitIntent, CommitProof, CommitState, Error, IntendedTarget, NodeId, RepeatEffect,
    Result, Sink, WriteKind,
};

use super::find_sink;
use crate::Plan;

/// The targets that a run leaves as an earlier run has committed them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Completion {
    /// The sinks of those targets.
    pub skipped: BTreeSet<NodeId>,
    /// The records of those targets, and of the files that rules have written.
    pub carried: Vec<IntendedTarget>,
}

impl Completion {
    pub fn of(plan: &Plan, earlier: &CommitIntent) -> Result<Completion> {
        check_replayable(plan, earlier)?;

        // If no target would get duplicates, writing all of them again is simpler, and it is right
        // for any input.
        let mut completion = Completion::default();
        if earlier.would_duplicate().is_none() {
            return Ok(completion);
        }

        for target in earlier.committed() {
            // A target with a watermark continues from there, and needs nothing here.
            if matches!(
                target.repeat,
                RepeatEffect::Continues | RepeatEffect::OncePerRun
            ) {
                continue;
            }

            if let Some((id, sink)) = find_sink(plan, target) {
                // Whoever read the earlier run's output has seen that run fail, and expects all
                // rows from this one.
                if sink.behavior().kind == WriteKind::Print && target.upstream.is_empty() {
                    continue;
                }

                let is_emptied = target.leaves_rows && !still_has_rows(sink, target)?;
                if is_emptied && !earlier.accepts_changes {
                    return Err(needs_decision(
                        earlier,
                        &format!("{} is empty now", target.label),
                    ));
                }
                completion.skipped.insert(id);
            }
            completion.carried.push(target.clone());
        }
        Ok(completion)
    }

    /// Whether the earlier run has committed a file that a rule writes.
    pub fn has_rule_file(&self, names: &Aliases) -> bool {
        self.carried
            .iter()
            .any(|target| target.sink.is_none() && target.names.overlaps(names))
    }

    /// Fails if the targets that are left out got other rows than this run has read.
    pub fn check_input(&self, earlier: &CommitIntent, input_digest: Option<u64>) -> Result<()> {
        let has_changed = earlier.input.is_some() && input_digest != earlier.input;

        if has_changed && !self.carried.is_empty() && !earlier.accepts_changes {
            return Err(needs_decision(earlier, "the input has changed since"));
        }
        Ok(())
    }
}

/// A file is looked for under the name that it had when it was committed.
fn still_has_rows(sink: &dyn Sink, target: &IntendedTarget) -> Result<bool> {
    match &target.proof {
        CommitProof::File(staged) => Ok(staged.target.metadata().is_ok_and(|file| file.len() > 0)),
        _ => Ok(sink.has_rows()? != Some(false)),
    }
}

/// Fails if a target lacks rows that only a committed table could give it, such as that table's
/// rejects or generated keys.
fn check_replayable(plan: &Plan, earlier: &CommitIntent) -> Result<()> {
    if earlier.accepts_changes {
        return Ok(());
    }

    for lacking in earlier
        .targets
        .iter()
        .filter(|target| target.state == CommitState::Void)
    {
        let lost_table = earlier
            .committed()
            .find(|table| feeds(table, lacking) && is_output_lost(earlier, table));

        if let Some(table) = lost_table
            && find_sink(plan, lacking).is_some()
        {
            let reason = format!(
                "what {} gave or refused for {} cannot be had again",
                table.label, lacking.label
            );
            return Err(needs_decision(earlier, &reason));
        }
    }
    Ok(())
}

fn feeds(table: &IntendedTarget, target: &IntendedTarget) -> bool {
    table
        .sink
        .as_ref()
        .is_some_and(|sink| target.upstream.contains(sink))
}

/// Whether a committed table's output depended on the table, which will not be written again.
fn is_output_lost(earlier: &CommitIntent, table: &IntendedTarget) -> bool {
    let is_written_again =
        table.repeat == RepeatEffect::Harmless && earlier.would_duplicate().is_none();
    !table.is_replayable && !is_written_again
}

/// The error that stops a run until the user has decided with `rowstep recover`.
fn needs_decision(earlier: &CommitIntent, reason: &str) -> Error {
    let CommitIntent { id, run, .. } = earlier;
    let committed: Vec<&str> = earlier
        .committed()
        .map(|target| target.label.as_str())
        .collect();

    let message = format!(
        "it committed {} without reporting success, and {reason}.\n\
         After `rowstep recover {id} --finish`, the next run leaves that as it is and writes only \
         the other targets.\n\
         After `rowstep recover {id} --forget`, the next run writes all its rows to every target.",
        committed.join(", ")
    );
    Error::at(format!("run {run}"), message)
}
