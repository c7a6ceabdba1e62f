//! Checking only a part of a project, with rows at hand in the place of some components.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    components,
    flow::{Block, Checked, Emit, Input, Next, Reject, Result, Run, Step, Work, each_block},
    model::{Columns, ComponentDef, Link, Project, REJECTS_PORT},
};

#[derive(Clone, Default)]
pub struct StandIns {
    pub given: BTreeMap<String, Arc<Canned>>,
    /// Only these components, and what feeds them, are kept. Without any, all are.
    pub goals: Vec<String>,
    /// Whether no database may be reached, so that sinks only pass on their rows.
    pub is_offline: bool,
    /// What rules take for the present, in microseconds since 1970.
    pub now: Option<i64>,
    pub luck: Option<Luck>,
}

/// What has a simulation give rows the numbers and the random values that they once had.
#[derive(Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
pub struct Luck {
    pub seed: [u8; 16],
    pub rows_before: u64,
}

/// A source that gives these blocks and rejects.
#[derive(Default)]
pub struct Canned {
    /// By port. One that is not given has no columns.
    pub structures: Vec<Columns>,
    pub blocks: Vec<(usize, Block)>,
    pub rejects: Vec<Reject>,
    pub about: String,
}

pub(super) fn links(component: &ComponentDef) -> Vec<Link> {
    let properties = components::find(&component.settings).into_iter().flat_map(|kind| kind.properties());
    properties.filter(|property| property.shape.is_link()).flat_map(|property| component.links(property.name)).collect()
}

impl StandIns {
    /// Drops what the goals do not need. Gives the components whose rejects went to something that is dropped.
    pub(super) fn narrow(&self, project: &mut Project) -> Vec<String> {
        if self.goals.is_empty() {
            return Vec::new();
        }
        let (mut needed, mut next) = (self.goals.clone(), 0);
        while let Some(name) = needed.get(next).cloned() {
            let own = project.component(&name).filter(|_| !self.given.contains_key(&name));
            for Link { component, .. } in own.into_iter().flat_map(links) {
                needed.extend((!needed.contains(&component)).then_some(component));
            }
            next += 1;
        }
        let borne = project.components.iter().flat_map(links).filter(|link| link.port == REJECTS_PORT);
        let borne = borne.map(|link| link.component).collect();
        project.components.retain(|component| needed.contains(&component.name));
        borne
    }
}

impl Canned {
    /// A component with so many ports beside `rejects`, which gives nothing yet.
    pub fn new(ports: usize, about: &str) -> Canned {
        Canned { structures: vec![Columns::default(); ports], about: about.to_owned(), ..Canned::default() }
    }

    /// Rows for the `rejects` port come after those of the others.
    pub fn add(&mut self, port: usize, block: Block) {
        self.structures.get_mut(port).into_iter().for_each(|own| *own = block.columns().clone());
        self.blocks.push((port, block));
    }
}

impl Checked for Canned {
    fn outputs(&self) -> Vec<Columns> {
        self.structures.clone()
    }

    fn origin(&self) -> String {
        self.about.clone()
    }

    fn open(self: Arc<Self>, _: &Run) -> Result<Box<dyn Step>> {
        Ok(Box::new(self))
    }
}

impl Step for Arc<Canned> {
    fn step(&mut self, _: Input, out: &mut Vec<Work>) -> Result<Next> {
        let mut emits: Vec<Emit> = self.blocks.iter().map(|(port, block)| Emit::made(*port, block.clone())).collect();
        emits.extend(emits.is_empty().then(Emit::default));
        emits[0].made += self.rejects.len() as u64;
        emits[0].rejects.clone_from(&self.rejects);
        out.extend(emits.into_iter().map(Work::Ready));
        Ok(Next::Done)
    }
}

/// A sink that takes every row, and has no target.
pub(super) struct Passing(pub Columns);

impl Checked for Passing {
    fn outputs(&self) -> Vec<Columns> {
        vec![self.0.clone()]
    }

    fn open(self: Arc<Self>, run: &Run) -> Result<Box<dyn Step>> {
        Ok(each_block(run, |block, _| Emit::sifted(block, block, Vec::new())))
    }
}
