//! `check`: follows structures from the sources down, and finds every problem at once. It only reads.

use std::{path::PathBuf, sync::Arc};

use super::{Design, Inlet, Part, PortId, Secrets};
use crate::{
    components::{self, Context, Settings},
    flow::{Env, Rejects},
    model::{
        ComponentDef, Entry, MAIN_PORT, Problem, Problems, Project, Type, Value, check_name, spelling, suggestion,
    },
    rules::Refs,
};

const MAX_COMPONENTS: usize = 2000;

/// What a project's text does not say.
#[derive(Clone)]
pub struct Surroundings {
    /// Where relative paths start.
    pub base: PathBuf,
    /// From `--param`.
    pub params: Vec<(String, String)>,
    pub env: Arc<dyn Env>,
}

pub fn check(mut project: Project, surroundings: &Surroundings) -> Design {
    let mut problems = project.problems.clone();
    if project.components.len() > MAX_COMPONENTS {
        problems.push(Problem::of("components", format!("a project has at most {MAX_COMPONENTS}")));
        project.components.clear();
    }
    let context =
        Context { project: &project, base: &surroundings.base, env: &*surroundings.env, secrets: Default::default() };
    let params = params(&context, &surroundings.params, &mut problems);
    let mut checking = Checking { parts: project.components.iter().map(outline).collect(), problems };
    (0..checking.parts.len()).for_each(|at| checking.connect(at));
    let order = checking.order();
    let on_cycles: Vec<usize> = (0..checking.parts.len()).filter(|at| !order.contains(at)).collect();
    for at in order.iter().chain(&on_cycles) {
        let prepared = checking.prepare(*at, &project.components[*at], &params, &context);
        checking.blame(*at, prepared);
    }
    checking.check_targets();
    let secrets = Secrets::new(context.secrets.into_inner());
    let finish = |problem: Problem| project.locate(Problem { message: secrets.hide(&problem.message), ..problem });
    let mut problems: Vec<Problem> = checking.problems.0.into_iter().map(finish).collect();
    problems.sort_by_key(|problem| problem.line);
    Design { parts: checking.parts, order, problems: Problems(problems), secrets, project }
}

/// The project's parameters, with the given ones in their place. A given one has the type of the one that it replaces.
fn params(context: &Context, given: &[(String, String)], problems: &mut Problems) -> Refs {
    let mut refs: Refs = given.iter().map(|(name, text)| (name.clone(), Value::text(text.clone()))).collect();
    for Entry { key, value } in context.project.params() {
        let value = match (refs.get(key).map(Value::to_string), value.scalar().and_then(Value::ty)) {
            (Some(text), ty) => {
                context.secrets.borrow_mut().extend(value.secret().map(|_| text.clone()));
                let read = |ty| spelling::plain(&text, ty);
                let typed = match ty {
                    Some(Type::Integer) => read(Type::Integer).or_else(|_| read(Type::Numeric)),
                    Some(Type::Decimal { .. }) => read(Type::Numeric),
                    other => read(other.unwrap_or(Type::Text)),
                };
                typed.map_err(|reason| Problem::new(format!("it is given {text:?}: {reason}")).into())
            }
            (None, _) => context.value(value, &refs),
        };
        let value = problems.keep(value.map_err(|found: Problems| found.under(key).under("params")));
        refs.insert(key.clone(), value.unwrap_or_default());
    }
    let is_declared = |name: &str| context.project.params().iter().any(|param| param.key == name);
    for (name, _) in given.iter().filter(|(name, _)| !is_declared(name) && !context.project.root.mentions(name)) {
        let near = suggestion(name, context.project.params().iter().map(|param| param.key.as_str()));
        problems.push(Problem::of("params", format!("the project has no use for a parameter `{name}`{near}")));
    }
    refs
}

fn outline(component: &ComponentDef) -> Part {
    let kind = components::find(component.kind());
    let linking = kind.iter().flat_map(|kind| kind.properties()).filter(|property| property.shape.is_link());
    let inlets = linking.flat_map(|property| {
        component.links(property.name).into_iter().map(|link| Inlet {
            property: property.name,
            link,
            from: None,
            columns: None,
        })
    });
    let ports = kind.iter().flat_map(|kind| kind.ports(&component.settings)).map(|port| (port, None)).collect();
    let name = component.name.clone();
    Part {
        name,
        kind,
        inlets: inlets.collect(),
        ports,
        refs: Refs::new(),
        resolved: Vec::new(),
        database: None,
        checked: None,
        max_rejects: None,
    }
}

struct Checking {
    parts: Vec<Part>,
    problems: Problems,
}

impl Checking {
    fn blame(&mut self, at: usize, result: Result<(), impl Into<Problems>>) {
        for problem in result.err().map(Into::into).unwrap_or_default().0 {
            self.problems.push(Problem { component: Some(self.parts[at].name.clone()), ..problem });
        }
    }

    fn connect(&mut self, at: usize) {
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
        let part =
            part.ok_or_else(|| format!("there is no component `{component}`{}", suggestion(component, names)))?;
        let ports = self.parts[part].ports.iter().map(|(name, _)| name.as_str());
        match (ports.clone().position(|name| name == port), self.parts[part].kind) {
            (Some(port), _) => Ok(Some(PortId { part, port })),
            (_, None) => Ok(None),
            (_, Some(kind)) if kind.family == components::Family::Sink && port == MAIN_PORT => {
                Err(format!("{component} is a sink, so no rows come out of it"))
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
                    Err(Problem::of(property, format!("rows would go round in a cycle: {}", names.join(" -> ")))),
                );
            }
        }
        order
    }

    fn prepare(
        &mut self,
        at: usize,
        component: &ComponentDef,
        params: &Refs,
        context: &Context,
    ) -> Result<(), Problems> {
        self.blame(at, check_name(&component.name).map_err(Problem::new));
        component.settings.require_table()?;
        let kind = self.parts[at].kind.ok_or_else(|| {
            let near = suggestion(component.kind(), components::KINDS.iter().map(|kind| kind.name));
            let wrong = if component.kind().is_empty() {
                "is missing".into()
            } else {
                format!("`{}` is not a kind", component.kind())
            };
            Problem::of("kind", wrong + &near)
        })?;
        for number in 0..self.parts[at].inlets.len() {
            let inlet = &self.parts[at].inlets[number];
            let port = inlet.from.and_then(|from| self.parts[from.part].ports[from.port].1.as_ref());
            let mapped = port.map(|port| inlet.mapped_columns(port)).transpose();
            let mapped = mapped.map(|columns| self.parts[at].inlets[number].columns = columns);
            self.blame(at, mapped);
        }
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
        let inputs: Option<Vec<_>> = part.inlets.iter().map(|inlet| inlet.columns.clone()).collect();
        part.max_rejects = settings.count("max_rejects").map(|most| most as u64);
        part.checked = (kind.prepare)(&settings, inputs.as_deref())?;
        let structures =
            part.checked.iter().flat_map(|checked| checked.outputs().into_iter().chain([Rejects::columns()]));
        part.ports.iter_mut().zip(structures).for_each(|(port, columns)| port.1 = Some(columns));
        Ok(())
    }

    /// Two sinks on one file would lose the first's rows, and on one table their order would be chance.
    fn check_targets(&mut self) {
        let mut seen = std::collections::HashMap::new();
        for at in 0..self.parts.len() {
            let Some(destination) = self.parts[at].checked.as_ref().and_then(|checked| checked.destination()) else {
                continue;
            };
            let first = *seen.entry((destination.store(), destination.table().map(str::to_lowercase))).or_insert(at);
            if first != at {
                let message = format!(
                    "{} also writes {}; put a union before one sink",
                    self.parts[first].name,
                    destination.label()
                );
                self.blame(at, Err(Problem::new(message)));
            }
        }
    }
}
