//! Where the marks of a plan's incremental sources are kept, and which one a run goes on from.

use super::Plan;
use crate::{
    flow::{Error, Ledger, Mark, MarkKey, Result, Store},
    model::{Decimal, REJECTS_PORT},
};

/// One place that keeps a source's mark.
#[derive(Clone, Debug)]
pub struct Keeper {
    pub source: usize,
    /// The sink that commits the mark with its rows. The repository keeps the mark of files.
    pub sink: Option<usize>,
    pub key: MarkKey,
    /// What a user calls the target.
    pub label: String,
}

/// What a keeper has.
pub enum Kept {
    Nothing,
    Own(Mark),
    /// The mark from before the source was edited.
    Earlier(Mark),
}

impl Keeper {
    pub fn sort_out(&self, mut marks: Vec<(String, Mark)>) -> Kept {
        match marks.iter().position(|(id, _)| *id == self.key.id) {
            Some(at) => Kept::Own(marks.swap_remove(at).1),
            None => marks.pop().map_or(Kept::Nothing, |(_, mark)| Kept::Earlier(mark)),
        }
    }
}

impl Kept {
    pub fn mark(&self) -> Option<&Mark> {
        if let Kept::Own(mark) | Kept::Earlier(mark) = self { Some(mark) } else { None }
    }
}

impl Plan {
    /// The keepers of each incremental source, source by source: the tables that its rows reach, or else its files.
    pub fn keepers(&self) -> Vec<Keeper> {
        let mut keepers = Vec::new();
        for (source, incremental) in
            self.nodes.iter().enumerate().filter_map(|(at, node)| Some((at, node.checked.incremental()?)))
        {
            let mut is_fed: Vec<bool> = (0..self.nodes.len()).map(|at| at == source).collect();
            for (at, node) in self.nodes.iter().enumerate() {
                let ports = node.ports.iter().filter(|port| port.name != REJECTS_PORT);
                ports.flat_map(|port| &port.readers).for_each(|(reader, _)| is_fed[*reader] |= is_fed[at]);
            }
            let fed = self.destinations().filter(|(at, _)| is_fed[*at]);
            let (tables, files): (Vec<_>, Vec<_>) = fed.partition(|(_, destination)| destination.ledger().is_some());
            for (at, destination) in &tables {
                let key = incremental.key(&destination.shares().iter().map(|share| &*share.table).collect::<Vec<_>>());
                keepers.push(Keeper { source, sink: Some(*at), key, label: destination.label() });
            }
            if tables.is_empty() && !files.is_empty() {
                // A file's name often has the day in it, and is the same delivery all the same.
                let names: Vec<&str> = files.iter().map(|(at, _)| &*self.nodes[*at].name).collect();
                let folder = |store| {
                    if let Store::File(path) = store {
                        path.with_file_name("").display().to_string()
                    } else {
                        String::new()
                    }
                };
                let folders: Vec<String> = files.iter().map(|(_, destination)| folder(destination.store())).collect();
                let key = incremental.key(&[names, folders.iter().map(String::as_str).collect()].concat());
                let label = files.iter().map(|(_, destination)| destination.label()).collect::<Vec<_>>().join(", ");
                keepers.push(Keeper { source, sink: None, key, label });
            }
        }
        keepers
    }

    fn ledger(&self, keeper: &Keeper) -> Result<&dyn Ledger> {
        let own = keeper.sink.and_then(|at| self.nodes[at].checked.destination()?.ledger());
        own.or(self.env.as_deref().map(|env| env as &dyn Ledger))
            .ok_or_else(|| Error::at(&keeper.label, "nothing keeps its load mark"))
    }

    /// Looks without taking a lock.
    pub fn kept(&self, keeper: &Keeper) -> Result<Kept> {
        Ok(keeper.sort_out(self.ledger(keeper)?.marks(&keeper.key)?))
    }

    /// Gives all of one source's keepers the earliest of their marks, or none.
    pub fn settle_marks(&self, keepers: &[Keeper], keeps: bool) -> Result<()> {
        let kept = keepers.iter().filter(|_| keeps).map(|keeper| self.kept(keeper)).collect::<Result<Vec<_>>>()?;
        let is_by_text =
            keepers.iter().filter_map(|own| self.nodes[own.source].checked.incremental()).any(|own| own.is_by_text);
        let mark = earliest(kept.iter().filter_map(Kept::mark), is_by_text);
        keepers.iter().try_for_each(|keeper| self.ledger(keeper)?.set_mark(&keeper.key, mark))
    }

    /// The mark that one source goes on from. Where that is in doubt, rows could be lost or repeated.
    pub(super) fn agreed(&self, kept: &[(&Keeper, Kept)]) -> Result<Option<Mark>> {
        let Some((first, mark)) = kept.first().map(|(keeper, kept)| (keeper, kept.mark())) else { return Ok(None) };
        let refuse = |doubt: String| {
            let ways = "`rowstep marks` with `--keep` goes on from there, and with `--reset` reads all rows again";
            Err(Error::at(&self.nodes[first.source].name, format!("{doubt}; {ways}")))
        };
        if let Some((keeper, kept)) = kept.iter().find(|(_, kept)| matches!(kept, Kept::Earlier(_))) {
            return refuse(format!(
                "its query, index or path was changed after {} got {}",
                keeper.label,
                Mark::reach(kept.mark())
            ));
        } else if let Some((other, kept)) = kept.iter().find(|(_, kept)| kept.mark() != mark) {
            return refuse(format!(
                "{} has {}, but {} has {}",
                first.label,
                Mark::reach(mark),
                other.label,
                Mark::reach(kept.mark())
            ));
        }
        Ok(mark.cloned())
    }
}

/// The mark that has come least far.
fn earliest<'a>(marks: impl Iterator<Item = &'a Mark>, is_by_text: bool) -> Option<&'a Mark> {
    let number = |mark: &Mark| Decimal::parse(mark.value.as_ref().filter(|_| !is_by_text)?);
    marks.min_by(|a, b| {
        number(a)
            .zip(number(b))
            .map_or(a.value.cmp(&b.value), |(a, b)| a.compare(b))
            .then(a.seen.len().cmp(&b.seen.len()))
    })
}
