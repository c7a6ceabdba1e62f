//! Landing a run: every target is ready before the first commits.

use super::{Plan, Report, Watcher, effects::Effects};
use crate::flow::{Cancel, Error, Mark, MarkKey, Rename, Result, Store, Target};

/// What a run with a receipt is about to land beside its databases. It is on record before the first of those commits.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Intent {
    /// Each with when its file was written.
    pub renames: Vec<(Rename, std::time::SystemTime)>,
    pub marks: Vec<(MarkKey, Mark)>,
}

/// Commits the databases, then the files. The report gets each target that is complete.
pub fn commit(
    plan: &Plan,
    targets: Vec<(usize, Box<dyn Target>)>,
    marks: &[(MarkKey, Mark)],
    cancel: &Cancel,
    watcher: &mut dyn Watcher,
    mut effects: Effects,
    report: &mut Report,
) -> Result<()> {
    let (mut ready, mut renames) = (Vec::new(), Vec::new());
    for ((at, mut target), (_, destination)) in targets.into_iter().zip(plan.destinations()) {
        renames.extend(target.prepare().map_err(|error| error.within(&plan.nodes[at].name))?);
        ready.push((destination.store(), at, target));
    }
    renames.extend(effects.prepare()?);
    ready.sort_by(|a, b| a.0.cmp(&b.0));
    let written = |rename: &Rename| Some((rename.clone(), rename.from.metadata().ok()?.modified().ok()?));
    watcher.intend(&Intent { renames: renames.iter().filter_map(written).collect(), marks: marks.to_vec() }, report)?;
    cancel.check()?;
    let mut owed = Some(renames).filter(|renames| !renames.is_empty() || !marks.is_empty());
    for (store, at, target) in ready {
        if let Some(renames) = owed.take_if(|_| !matches!(store, Store::Database(_))) {
            watcher.owe(&renames, marks)?;
        }
        let remarks = target.remarks();
        // From the first commit on, a request to stop would only leave the run half landed.
        match target.commit() {
            Ok(()) => {
                report.landed.push(at);
                report.messages.extend(remarks.into_iter().map(|remark| (at, remark)));
            }
            Err(Error::Cancelled) => return Err(Error::at(&plan.nodes[at].name, "the commit was interrupted")),
            Err(error) => return Err(error.within(&plan.nodes[at].name)),
        }
    }
    owed.map(|renames| watcher.owe(&renames, marks)).transpose()?;
    effects.commit(plan, report)
}

/// The end of a dry run: every target gets ready, and only the scratch files land.
pub fn forgo(plan: &Plan, mut targets: Vec<(usize, Box<dyn Target>)>, report: &mut Report) -> Result<()> {
    for (at, target) in &mut targets {
        target.prepare().map_err(|error| error.within(&plan.nodes[*at].name))?;
    }
    for (at, mut target) in targets {
        let (own, within) =
            (report.rehearsed.entry(at).or_default(), |error: Error| error.within(&plan.nodes[at].name));
        own.difference = target.difference().map_err(within)?;
        report.messages.extend(target.remarks().into_iter().map(|remark| (at, remark)));
        own.copy.as_ref().map(|_| target.commit()).transpose().map_err(within)?;
    }
    Ok(())
}
