//! `check`: follows structures from the sources down, and finds every problem at once. It only reads.

use std::sync::Arc;

use super::{Design, Inlet, Part, PortId, StandIns, Surroundings, stand_ins::Passing};
use crate::{
    components::{self, Context, Kind, Settings},
    flow::{Checked, Rejects, Share},
    model::{ComponentDef, LOADED_PORT, MAIN_PORT, Problem, Problems, Project, Setting, Shape, check_name, suggestion},
    rules::Refs,
};

const MAX_COMPONENTS: usize = 2000;

/// The problems that a project's text has whatever it is given and whatever it finds.
pub fn flaws(project: &Project) -> Problems {
    let (mut checking, _) = Checking::linked(project, &StandIns::default());
    for (at, component) in project.components.iter().enumerate() {
        let valid = checking.kind(at, project).and_then(|kind| kind.validate(&component.settings));
        checking.blame(at, valid);
    }
    Problems(
        project.problems.0.iter().cloned().chain(checking.problems.0).map(|problem| project.locate(problem)).collect(),
    )
}

pub fn check(mut project: Project, surroundings: &Surroundings) -> Design {
    let mut problems = project.problems.clone();
    if project.components.len() > MAX_COMPONENTS {
        problems.push(Problem::of("components", format!("a project has at most {MAX_COMPONENTS}")));
        project.components.clear();
    }
    let borne = surroundings.stand_ins.narrow(&mut project);
    let (mut checking, order) = Checking::linked(&project, &surroundings.stand_ins);
    checking.parts.iter_mut().for_each(|part| part.bears_rejects = borne.contains(&part.name));
    let on_cycles: Vec<usize> = (0..checking.parts.len()).filter(|at| !order.contains(at)).collect();
    let ((connections, params), secrets) = surroundings.enter(&project, &mut problems, |context, params| {
        for at in order.iter().chain(&on_cycles) {
            let prepared = checking.prepare(*at, params, context);
            checking.blame(*at, prepared);
        }
        (
            context.connections().map(|connection| connection.key.clone()).collect::<std::collections::BTreeSet<_>>(),
            params.clone(),
        )
    });
    checking.check_targets();
    let (env, connections) = (Some(surroundings.env.clone()), connections.into_iter().collect());
    let mut design = Design {
        parts: checking.parts,
        order,
        problems: checking.problems,
        secrets: secrets.clone(),
        project: project.clone(),
        connections,
        params,
        luck: surroundings.stand_ins.luck,
        env,
    };
    problems.0.extend(check_marks(&design).into_iter().chain(design.problems.0));
    let finish = |problem: Problem| project.locate(Problem { message: secrets.hide(&problem.message), ..problem });
    let mut problems: Vec<Problem> = problems.0.into_iter().map(finish).collect();
    problems.sort_by_key(|problem| problem.line);
    design.problems = Problems(problems);
    design
}

/// An incremental source gives only some of the rows, and its mark commits with all of them.
fn check_marks(design: &Design) -> Vec<Problem> {
    let plan = design.ready_part();
    let problem = |keeper: super::Keeper| {
        let (sink, source) = (&plan.nodes[keeper.sink?], &plan.nodes[keeper.source].name);
        let (key, harm) = sink.checked.destination()?.shares().into_iter().find_map(|share| match share {
            Share { commits_early: true, .. } => {
                Some(("commit_every", "a failed run would keep rows that the next loads again"))
            }
            Share { needs_whole_source: true, .. } => {
                Some(("close_missing", "every key that has not changed would be closed"))
            }
            Share { expects_all_rows: true, .. } => Some((
                "mode",
                "a replace would keep only the last run's rows; use upsert, or `allow_empty = true` if that is meant",
            )),
            _ => None,
        })?;
        Some(Problem {
            component: Some(sink.name.clone()),
            ..Problem::of(key, format!("{source} is incremental, so {harm}"))
        })
    };
    plan.keepers().into_iter().filter_map(problem).collect()
}

fn outline(project: &Project, component: &ComponentDef) -> Part {
    let kind = components::find_in(&project.root, &component.settings);
    let linking = kind.iter().flat_map(|kind| kind.properties()).filter(|property| property.shape.is_link());
    let inlets = linking.flat_map(|property| {
        component.links(property.name).into_iter().map(|link| Inlet {
            property: property.name,
            link,
            from: None,
            columns: None,
        })
    });
    // The paths of a job carry no rows, so nothing about them waits for a check.
    let ports = kind.iter().flat_map(|kind| kind.ports(&component.settings));
    let ports = ports.map(|port| (port, project.is_job().then(Default::default))).collect();
    let name = component.name.clone();
    Part {
        name,
        kind,
        inlets: inlets.collect(),
        after: Vec::new(),
        ports,
        refs: Refs::default(),
        resolved: Vec::new(),
        database: None,
        checked: None,
        max_rejects: None,
        bears_rejects: false,
    }
}

type Prepared = Option<Arc<dyn Checked>>;

impl Part {
    fn adopt(&mut self, checked: Prepared) {
        let structures = checked.iter().flat_map(|checked| checked.outputs().into_iter().chain([Rejects::columns()]));
        self.ports.iter_mut().zip(structures).for_each(|(port, columns)| port.1 = Some(columns));
        self.checked = checked;
    }
}

struct Checking {
    parts: Vec<Part>,
    problems: Problems,
    is_job: bool,
    stand_ins: StandIns,
}

impl Checking {
    /// With the order of flow.
    fn linked(project: &Project, stand_ins: &StandIns) -> (Checking, Vec<usize>) {
        let parts = project.components.iter().map(|component| outline(project, component)).collect();
        let mut checking =
            Checking { parts, problems: Problems::default(), is_job: project.is_job(), stand_ins: stand_ins.clone() };
        (0..checking.parts.len()).for_each(|at| checking.connect(at, &project.components[at]));
        let order = checking.order();
        (checking, order)
    }

    fn kind(&mut self, at: usize, project: &Project) -> Result<&'static Kind, Problems> {
        let component = &project.components[at];
        self.blame(at, check_name(&component.name).map_err(Problem::new));
        component.settings.require_table()?;
        Ok(self.parts[at].kind.ok_or_else(|| {
            let near = suggestion(component.kind(), components::kinds(&project.root).iter().map(|kind| kind.name));
            let wrong = if component.kind().is_empty() {
                "is missing".into()
            } else {
                format!("`{}` is not a kind", component.kind())
            };
            Problem::of("kind", wrong + &near)
        })?)
    }

    fn blame(&mut self, at: usize, result: Result<(), impl Into<Problems>>) {
        for problem in result.err().map(Into::into).unwrap_or_default().0 {
            self.problems.push(Problem { component: Some(self.parts[at].name.clone()), ..problem });
        }
    }

    fn connect(&mut self, at: usize, component: &ComponentDef) {
        if self.stand_ins.given.contains_key(&component.name) {
            return self.parts[at].inlets.clear();
        }
        let waiting = self.parts[at].kind.and_then(|kind| kind.with_shape(Shape::Sinks));
        let waiting = waiting.filter(|_| self.stand_ins.goals.is_empty());
        for (property, name) in waiting.iter().flat_map(|property| {
            component
                .settings
                .get(property.name)
                .into_iter()
                .flat_map(Setting::items)
                .filter_map(|item| Some((property.name, item.text()?)))
        }) {
            let sinks =
                self.parts.iter().filter(|part| part.kind.is_some_and(|kind| kind.family == components::Family::Sink));
            let near = suggestion(name, sinks.clone().map(|part| part.name.as_str()));
            let sink = self
                .parts
                .iter()
                .position(|part| part.name == name)
                .filter(|_| sinks.clone().any(|part| part.name == name));
            self.parts[at].after.extend(sink);
            self.blame(
                at,
                sink.map(drop).ok_or_else(|| Problem::of(property, format!("there is no sink `{name}`{near}"))),
            );
        }
        for inlet in 0..self.parts[at].inlets.len() {
            let Inlet { link, property, .. } = &self.parts[at].inlets[inlet];
            let found = self.find_port(&link.component, &link.port).map_err(|reason| Problem::of(property, reason));
            let found = found.map(|port| self.parts[at].inlets[inlet].from = port);
            self.blame(at, found);
        }
    }

    /// Nothing, and no problem, when the component is of an unknown kind: that is its own problem.
    fn find_port(&self, component: &str, port: &str) -> Result<Option<PortId>, String> {
        let names = self.parts.iter().map(|part| part.name.as_str());
        let part = names.clone().position(|name| name == component);
        let part = part.ok_or_else(|| {
            format!(
                "there is no {} `{component}`{}",
                if self.is_job { "step" } else { "component" },
                suggestion(component, names)
            )
        })?;
        let port = if self.is_job && port == "success" { MAIN_PORT } else { port };
        let ports = self.parts[part].ports.iter().map(|(name, _)| name.as_str());
        match (ports.clone().position(|name| name == port), self.parts[part].kind) {
            (Some(port), _) => Ok(Some(PortId { part, port })),
            (_, None) => Ok(None),
            (_, Some(kind)) if kind.family == components::Family::Sink && port == MAIN_PORT => {
                let way =
                    if kind.can_reject { format!(", except by {component}.{LOADED_PORT}") } else { String::new() };
                Err(format!("{component} is a sink, so no rows come out of it{way}"))
            }
            _ if self.is_job && self.parts[part].ports.is_empty() => {
                Err(format!("{component} ends its path, so nothing follows it"))
            }
            _ if port == MAIN_PORT => {
                Err(format!("name one of the ports of {component}, as in {component}.port{}", suggestion("", ports)))
            }
            _ => Err(format!("{component} has no port `{port}`{}", suggestion(port, ports))),
        }
    }

    fn order(&mut self) -> Vec<usize> {
        let (mut order, mut is_placed) = (Vec::new(), vec![false; self.parts.len()]);
        let waits_for = |parts: &[Part], at: usize, is_placed: &[bool]| {
            parts[at]
                .inlets
                .iter()
                .filter_map(|inlet| Some((inlet.property, inlet.from?.part)))
                .chain(parts[at].after.iter().map(|sink| ("after", *sink)))
                .find(|(_, from)| !is_placed[*from])
        };
        while let Some(at) =
            (0..self.parts.len()).find(|at| !is_placed[*at] && waits_for(&self.parts, *at, &is_placed).is_none())
        {
            is_placed[at] = true;
            order.push(at);
        }
        for at in (0..self.parts.len()).filter(|at| !is_placed[*at]) {
            let upstream = |at: &usize| waits_for(&self.parts, *at, &is_placed).map(|(_, from)| from);
            let trail: Vec<usize> = std::iter::successors(upstream(&at), upstream).take(self.parts.len()).collect();
            let cycle = trail.iter().position(|met| *met == at).map(|last| &trail[..=last]);
            // Each cycle is told once, at the first of its components.
            if let (Some(cycle), Some((property, _))) =
                (cycle.filter(|cycle| cycle.iter().all(|other| *other >= at)), waits_for(&self.parts, at, &is_placed))
            {
                let names: Vec<&str> =
                    cycle.iter().rev().chain([&at]).map(|at| self.parts[*at].name.as_str()).collect();
                self.blame(
                    at,
                    Err(Problem::of(
                        property,
                        format!(
                            "{} would go round in a cycle: {}",
                            if self.is_job { "the job" } else { "rows" },
                            names.join(" -> ")
                        ),
                    )),
                );
            }
        }
        order
    }

    fn prepare(&mut self, at: usize, params: &Refs, context: &Context) -> Result<(), Problems> {
        let (kind, component) = (self.kind(at, context.project)?, &context.project.components[at]);
        for number in 0..self.parts[at].inlets.len() {
            let inlet = &self.parts[at].inlets[number];
            let port = inlet.from.and_then(|from| self.parts[from.part].ports[from.port].1.as_ref());
            let mapped = port.map(|port| inlet.mapped_columns(port)).transpose();
            let mapped = mapped.map(|columns| self.parts[at].inlets[number].columns = columns);
            self.blame(at, mapped);
        }
        if let Some(stand_in) = self.stand_in(at, kind, component).transpose() {
            let part = &mut self.parts[at];
            (part.refs, part.max_rejects) =
                (params.clone(), component.settings.count_of("max_rejects").map(|most| most as u64));
            return stand_in.map(|checked| part.adopt(checked)).map_err(Into::into);
        }
        let is_awaiting = self.parts[at].after.iter().any(|sink| self.parts[*sink].checked.is_none());
        let settings = Settings::new(&component.name, &component.settings, params, context);
        let part = &mut self.parts[at];
        part.refs = settings.as_ref().map_or(params, |settings| &settings.refs).clone();
        if let Ok(settings) = &settings {
            part.database = settings.database().ok();
            part.resolved =
                kind.properties().filter_map(|property| Some((property.name, settings.resolved(property)?))).collect();
        }
        kind.validate(&component.settings)?;
        let settings = settings?;
        let inputs: Option<Vec<_>> =
            part.inlets.iter().map(|inlet| inlet.columns.clone().filter(|_| !is_awaiting)).collect();
        part.max_rejects = settings.count("max_rejects").map(|most| most as u64);
        part.adopt((kind.prepare)(&settings, inputs.as_deref())?);
        let destination = part.checked.as_ref().and_then(|checked| checked.destination());
        context
            .written
            .borrow_mut()
            .extend(destination.map(|destination| (part.name.clone(), (destination.store(), destination.shares()))));
        Ok(())
    }

    /// What takes a component's place, if something is to. That is nothing yet for a sink whose input is unknown.
    fn stand_in(&self, at: usize, kind: &'static Kind, component: &ComponentDef) -> Result<Option<Prepared>, Problem> {
        let connection = kind.with_shape(Shape::Connection).filter(|own| component.settings.get(own.name).is_some());
        match self.stand_ins.given.get(&component.name) {
            Some(canned) => Ok(Some(Some(canned.clone()))),
            None if !self.stand_ins.is_offline => Ok(None),
            None if kind.family == components::Family::Sink => {
                let input = self.parts[at].inlets.first().and_then(|inlet| inlet.columns.clone());
                Ok(Some(input.map(|columns| Arc::new(Passing(columns)) as _)))
            }
            None => connection.map_or(Ok(None), |own| {
                Err(Problem::of(
                    own.name,
                    format!("a test reaches no database; give its rows as given.{}", component.name),
                ))
            }),
        }
    }

    /// Two sinks on one file would lose the first's rows, and so would two on a table that one of them empties.
    fn check_targets(&mut self) {
        let destination = |(at, part): (usize, &Part)| {
            let destination = part.checked.as_ref()?.destination()?;
            Some((at, destination.store(), destination.shares(), destination.label()))
        };
        let sinks: Vec<_> = self.parts.iter().enumerate().filter_map(destination).collect();
        for (number, (at, store, shares, label)) in sinks.iter().enumerate() {
            let clash =
                sinks[..number].iter().filter(|(_, theirs, ..)| theirs == store).find_map(|(other, _, others, _)| {
                    let (other, mut pairs) = (
                        &self.parts[*other].name,
                        shares.iter().flat_map(|own| others.iter().map(move |theirs| (own, theirs))),
                    );
                    if shares.iter().chain(others).any(|share| share.commits_early) {
                        return Some(format!(
                            "{other} writes this database too, so `commit_every` would commit half of its work"
                        ));
                    }
                    let is_shared = shares.is_empty()
                        || pairs.any(|(own, theirs)| {
                            own.table.to_lowercase() == theirs.table.to_lowercase() && (own.is_sole || theirs.is_sole)
                        });
                    is_shared.then(|| format!("{other} also writes {label}; put a union before one sink"))
                });
            self.blame(*at, clash.map_or(Ok(()), |message| Err(Problem::new(message))));
        }
    }
}
