//! Opening a run. Targets come first, so that a run which waits for another's lock reads its sources only after that.

use super::{Keeper, Node, Options, Plan, Watcher};
use crate::flow::{Block, Deletion, Fate, Mode, Rename, Result, Run, Step, Target, Terms};

pub struct Opened {
    pub step: Box<dyn Step>,
    pub target: Option<Box<dyn Target>>,
}

/// Stands for a target that has these rows already.
struct Landed;

impl Target for Landed {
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

pub fn open(plan: &Plan, keepers: &[Keeper], options: &Options, watcher: &mut dyn Watcher) -> Result<Vec<Opened>> {
    let mut destinations: Vec<_> = plan.destinations().collect();
    destinations.sort_by_key(|(_, destination)| destination.store());
    let written = destinations.iter().map(|(_, destination)| destination.store()).collect();
    let mut run = Run::new(Mode::Run, options.cancel.clone(), options.block_size, written);
    (run.occasion.now, run.occasion.run) = (plan.now, Some(options.number));
    (run.receipt, run.idle_limit) = (options.receipt.clone(), options.idle_limit);
    if let Some(lost) = plan.keepers().iter().find(|own| keepers.iter().all(|kept| kept.source != own.source)) {
        let cause =
            format!("{} has its new rows and its mark, so they cannot be read again for the other targets", lost.label);
        return Err(crate::flow::Error::at(&plan.nodes[lost.source].name, cause));
    }
    let within = |at: usize| move |error: crate::flow::Error| error.within(&plan.nodes[at].name);
    let mut targets: Vec<Option<Box<dyn Target>>> = plan.nodes.iter().map(|_| None).collect();
    for (at, destination) in &destinations {
        let marks = keepers.iter().filter(|keeper| keeper.sink == Some(*at)).map(|keeper| keeper.key.clone()).collect();
        targets[*at] = Some(match options.landed.contains(&destination.store()) {
            true => Box::new(Landed),
            false => {
                destination.open(&run, Terms { tolerance: plan.nodes[*at].tolerance(), marks }).map_err(within(*at))?
            }
        });
    }
    for (at, _) in &destinations {
        targets[*at].iter_mut().try_for_each(|target| target.begin()).map_err(within(*at))?;
    }
    for own in keepers.chunk_by(|a, b| a.source == b.source) {
        let mut kept = Vec::new();
        for keeper in own {
            let marks = match keeper.sink.and_then(|at| targets[at].as_mut()) {
                Some(target) => target.lock_marks(&keeper.key),
                None => watcher.lock_marks(&keeper.key, &options.cancel),
            };
            kept.push((keeper, keeper.sort_out(marks.map_err(within(keeper.source))?)));
        }
        run.marks.extend(plan.agreed(&kept)?.map(|mark| (plan.nodes[own[0].source].name.clone(), mark)));
    }
    let open = |(node, target): (&Node, _)| {
        Ok(Opened { step: node.checked.clone().open(&run).map_err(|error| error.within(&node.name))?, target })
    };
    plan.nodes.iter().zip(targets).map(open).collect()
}
