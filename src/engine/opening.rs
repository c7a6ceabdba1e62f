//! Opening a run. Targets come first, so that a run which waits for another's lock reads its sources only after that.

use super::{Keeper, Kept, Node, Options, Plan, Report, Watcher};
use crate::flow::{Block, Deletion, Error, Fate, Means, Mode, Rehearsal, Rename, Result, Run, Step, Target, Terms};

pub struct Opened {
    pub step: Box<dyn Step>,
    pub target: Option<Box<dyn Target>>,
}

/// Stands for a target that has these rows already, or that a dry run leaves alone.
struct Absent;

impl Target for Absent {
    fn write(&mut self, _: &Block) -> Result<Option<Fate>> {
        Ok(Some(Fate::default()))
    }

    fn delete(&mut self, _: Deletion) -> Result<()> {
        Ok(())
    }

    fn prepare(&mut self) -> Result<Option<Rename>> {
        Ok(None)
    }

    fn commit(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}

pub fn open(
    plan: &Plan,
    keepers: &[Keeper],
    options: &Options,
    watcher: &mut dyn Watcher,
    report: &mut Report,
) -> Result<Vec<Opened>> {
    let mut destinations: Vec<_> = plan.destinations().collect();
    destinations.sort_by_key(|(_, destination)| destination.store());
    let written = destinations.iter().map(|(_, destination)| destination.store()).collect();
    let mut run = Run::new(Mode::Run, options.cancel.clone(), options.block_size, written);
    (run.occasion.now, run.occasion.run) = (plan.now, Some(options.number));
    (run.receipt, run.idle_limit) = (options.receipt.clone(), options.idle_limit);
    let appetite = destinations.iter().map(|(_, own)| own.appetite()).max();
    run.usual_block = appetite.filter(|_| Means::stated().megabytes.is_none()).unwrap_or(run.usual_block);
    (run.is_dry, report.seed) = (options.scratch.is_some(), run.occasion.seed);
    if let Some(lost) = plan.keepers().iter().find(|own| keepers.iter().all(|kept| kept.source != own.source)) {
        let cause =
            format!("{} has its new rows and its mark, so they cannot be read again for the other targets", lost.label);
        return Err(Error::at(&plan.nodes[lost.source].name, cause));
    }
    let within = |at: usize| move |error: Error| error.within(&plan.nodes[at].name);
    // A dry run looks at the marks before its own locks would be in the way.
    let mut unlocked =
        keepers.iter().filter(|_| run.is_dry).map(|keeper| plan.kept(keeper)).collect::<Vec<_>>().into_iter();
    let mut targets: Vec<Option<Box<dyn Target>>> = plan.nodes.iter().map(|_| None).collect();
    for (at, destination) in &destinations {
        let marks = keepers
            .iter()
            .filter(|keeper| keeper.sink == Some(*at) && !run.is_dry)
            .map(|keeper| keeper.key.clone())
            .collect();
        let terms = Terms { tolerance: plan.nodes[*at].tolerance(), marks };
        targets[*at] = Some(match &options.scratch {
            _ if options.landed.contains(&destination.store()) => Box::new(Absent),
            None => destination.open(&run, terms).map_err(within(*at))?,
            Some(scratch) => {
                let (folder, own) = (scratch.join(at.to_string()), report.rehearsed.entry(*at).or_default());
                std::fs::create_dir(&folder).map_err(|error| Error::io(folder.display(), &error))?;
                let target: Box<dyn Target>;
                (target, own.copy, own.skipped) =
                    match destination.rehearse(&run, terms, &folder).map_err(within(*at))? {
                        Rehearsal::Skipped(why) => (Box::new(Absent) as _, None, Some(why)),
                        Rehearsal::Undone(target) => (target, None, None),
                        Rehearsal::Copied(target, copy) => (target, copy, None),
                    };
                target
            }
        });
    }
    for (at, _) in &destinations {
        targets[*at].iter_mut().try_for_each(|target| target.begin()).map_err(within(*at))?;
    }
    for own in keepers.chunk_by(|a, b| a.source == b.source) {
        let mut kept = Vec::new();
        for keeper in own {
            let found = match keeper.sink.and_then(|at| targets[at].as_mut()) {
                _ if run.is_dry => unlocked.next().unwrap_or(Ok(Kept::Nothing)),
                Some(target) => target.lock_marks(&keeper.key).map(|marks| keeper.sort_out(marks)),
                None => watcher.lock_marks(&keeper.key, &options.cancel).map(|marks| keeper.sort_out(marks)),
            };
            kept.push((keeper, found.map_err(within(keeper.source))?));
        }
        run.marks.extend(plan.agreed(&kept)?.map(|mark| (plan.nodes[own[0].source].name.clone(), mark)));
    }
    let open = |(node, target): (&Node, _)| {
        Ok(Opened { step: node.checked.clone().open(&run).map_err(|error| error.within(&node.name))?, target })
    };
    plan.nodes.iter().zip(targets).map(open).collect()
}
