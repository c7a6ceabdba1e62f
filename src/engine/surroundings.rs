//! What a project is checked in: its folder, its parameters, and the connections that it can reach.

use std::{path::PathBuf, sync::Arc};

use super::Secrets;
use crate::{
    components::{Context, Settings},
    db::{Database, Probes},
    flow::{Cancel, Env, Mode, Occasion},
    model::{Entry, Problem, Problems, Project, Setting, Type, Value, spelling, suggestion},
    rules::{Refs, World},
};

/// What a project's text does not say.
#[derive(Clone)]
pub struct Surroundings {
    /// What the project is called where it does not say.
    pub name: String,
    /// Where relative paths start.
    pub base: PathBuf,
    /// From `--param`.
    pub params: Vec<(String, String)>,
    pub env: Arc<dyn Env>,
    pub cancel: Cancel,
}

impl Surroundings {
    /// Does some work with a project's parameters and connections. Gives the secrets that were fetched for it too.
    pub(super) fn enter<T>(
        &self,
        project: &Project,
        problems: &mut Problems,
        work: impl FnOnce(&Context, &Refs) -> T,
    ) -> (T, Secrets) {
        let environments = &problems.keep(self.env.environments().map_err(Problem::new)).unwrap_or_default();
        let context = Context {
            project,
            name: project.name.as_ref().unwrap_or(&self.name),
            base: &self.base.join(environments[0].base().unwrap_or_default()),
            env: &*self.env,
            environments,
            probes: Probes::new(&self.cancel),
            written: Default::default(),
            secrets: Default::default(),
        };
        let world = World {
            project: context.name.to_owned(),
            time_zone: project.time_zone,
            base: context.base.to_owned(),
            repository: self.env.repository(),
            occasion: Occasion { run: None, ..Occasion::new(Mode::Simulation, &self.cancel) },
            asked: Default::default(),
        };
        let done = work(&context, &params(&context, &self.params, world, problems));
        (done, Secrets::new(context.secrets.into_inner()))
    }
}

/// The name that a setting is, where it is not a connection itself.
pub fn connection_name(connection: &Setting) -> Option<&str> {
    connection.text().filter(|text| crate::model::check_name(text).is_ok())
}

/// Connects to what a connection's setting says or names, as a component of this project would.
pub fn reach(connection: &Setting, project: &Project, surroundings: &Surroundings) -> Result<Database, String> {
    with_database(connection, project, surroundings, Ok)
}

/// Tests a connection, and says what is there.
pub fn greet(connection: &Setting, project: &Project, surroundings: &Surroundings) -> Result<String, String> {
    with_database(connection, project, surroundings, |database| database.greeting())
}

fn with_database<T>(
    connection: &Setting,
    project: &Project,
    surroundings: &Surroundings,
    work: impl FnOnce(Database) -> crate::flow::Result<T>,
) -> Result<T, String> {
    let work = |context: &Context, params: &Refs| {
        let reached = connection_name(connection)
            .map_or_else(|| context.reach(connection, params), |name| context.reach_named(name, params));
        Ok(work(reached?).map_err(Problem::new)?)
    };
    let (done, secrets) = surroundings.enter(project, &mut Problems::default(), work);
    done.map_err(|problems: Problems| secrets.hide(&problems.to_string()))
}

/// The project's parameters, with the environment's and then the given ones in their place. Such a one has the type of
/// the one that it replaces.
fn params(context: &Context, given: &[(String, String)], world: World, problems: &mut Problems) -> Refs {
    let mut refs = Refs::new(world, given);
    for Entry { key, value } in
        context.environments[0].params().iter().filter(|param| given.iter().all(|(name, _)| *name != param.key))
    {
        let value =
            problems.keep(context.value(value, &refs).map_err(|found| found.under(key).under("the environment")));
        refs.insert(key.clone(), value.unwrap_or_default());
    }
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

/// Does something with one component's settings, though the component may not pass its check.
pub fn with_settings<T>(
    root: &Setting,
    name: &str,
    surroundings: &Surroundings,
    work: impl FnOnce(&Settings) -> Result<T, Problems>,
) -> Result<T, String> {
    let (project, own) =
        (Project::of(root.clone()).map_err(|problem| problem.to_string())?, root.at(&["components", name]).cloned());
    let (done, secrets) = surroundings.enter(&project, &mut Problems::default(), |context, params| {
        work(&Settings::new(name, &own.unwrap_or_default(), params, context)?)
    });
    done.map_err(|problems| {
        secrets.hide(&problems.0.iter().map(|problem| &*problem.message).collect::<Vec<_>>().join("\n"))
    })
}
