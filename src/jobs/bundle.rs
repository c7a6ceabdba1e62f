//! A job together with all that it runs, as those were when it began.

use serde::{Deserialize, Serialize};

use super::{parts, paths::Step};
use crate::{
    components::{self, steps::StepKind},
    engine::{self, Design, Surroundings},
    flow::{Error, Result},
    model::{ComponentDef, Problem, Problems, Project, Setting, Shape, Variables},
    repository::{Document, Repository, Site, Which},
};

const USUAL_LOST_SECONDS: usize = 30;
const MAX_DEPTH: usize = 32;

/// A project or a job.
#[derive(Clone, Serialize, Deserialize)]
pub struct Unit {
    pub document: Document,
    /// It does not travel: a workflow needs only the steps, and a worker parses the text.
    #[serde(skip)]
    pub project: Project,
    /// Each after those that it follows.
    pub(super) steps: Vec<Step>,
}

impl Unit {
    /// For doing one order, which needs no steps.
    pub fn alone(document: Document) -> Result<Unit> {
        let project = Project::parse(&document.text).map_err(|problem| Error::at(document.label(), problem))?;
        Ok(Unit { document, project, steps: Vec::new() })
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Bundle {
    /// The job itself is the first.
    pub units: Vec<Unit>,
    pub(super) parallel: Option<usize>,
    pub(super) labels: Vec<String>,
    pub(super) lost_seconds: u64,
    pub(super) limit_seconds: Option<u64>,
}

/// Each name of a project or job in a step, after its property.
fn named(job: &Project, step: &ComponentDef) -> Vec<(&'static str, String)> {
    let properties = components::find_in(&job.root, &step.settings).into_iter().flat_map(|kind| kind.properties());
    let naming = properties.filter(|property| matches!(property.shape, Shape::Project | Shape::Projects));
    let items = naming.flat_map(|property| {
        step.settings.get(property.name).into_iter().flat_map(Setting::items).map(|item| (property.name, item))
    });
    items.filter_map(|(property, item)| Some((property, item.text()?.to_owned()))).collect()
}

struct Gathering<'a> {
    repository: &'a Repository,
    units: Vec<Unit>,
    /// The jobs that lead to the one in hand.
    within: Vec<usize>,
}

impl Gathering<'_> {
    fn add(&mut self, document: Document) -> std::result::Result<usize, Problems> {
        let (project, at) = (Project::parse(&document.text)?, self.units.len());
        let mut problems = engine::flaws(&project);
        self.units.push(Unit { document, project: project.clone(), steps: Vec::new() });
        self.within.push(at);
        let (mut open, mut steps): (Vec<_>, Vec<Step>) =
            (project.components.iter().filter(|_| project.is_job()).collect(), Vec::new());
        while !open.is_empty() {
            let is_next = |own: &&ComponentDef| {
                own.links("after").iter().all(|link| steps.iter().any(|step| step.name == link.component))
            };
            let own = open.remove(open.iter().position(is_next).unwrap_or(0));
            let Some(kind) =
                components::find_in(&project.root, &own.settings).and_then(|kind| Some((kind.step()?, kind.name)))
            else {
                continue;
            };
            let mut step = Step::new(&own.name, kind, &own.settings, &own.links("after"), &steps);
            for (property, name) in named(&project, own) {
                let blame = |cause| {
                    project.locate(Problem { component: Some(own.name.clone()), ..Problem::of(property, cause) })
                };
                let found = self.find(at, &name, kind.0).and_then(|unit| {
                    let is_parted = kind.0 == StepKind::Partitioned;
                    let flaw = is_parted.then(|| parts::flaw(&own.settings, &self.units[unit].project)).flatten();
                    flaw.map_or(Ok(unit), |flaw| Err(format!("{name}: {flaw}")))
                });
                let found = problems.keep(found.map_err(blame));
                step.targets.extend(
                    found.filter(|_| step.targets.iter().all(|(known, _)| *known != name)).map(|unit| (name, unit)),
                );
            }
            steps.push(step);
        }
        self.within.pop();
        self.units[at].steps = steps;
        problems.or(at)
    }

    fn find(&mut self, job: usize, name: &str, kind: StepKind) -> std::result::Result<usize, String> {
        let document = self
            .repository
            .load(name, &self.units[job].document.folder, Which::Published)
            .map_err(|error| error.to_string())?;
        let at = match self.units.iter().position(|unit| unit.document.identity() == document.identity()) {
            Some(at) if self.within.contains(&at) => return Err(format!("{name} would run itself")),
            Some(at) => at,
            None if self.within.len() == MAX_DEPTH => return Err(format!("jobs nest at most {MAX_DEPTH} deep")),
            None => self.add(document).map_err(|problems| {
                problems
                    .0
                    .iter()
                    .map(|problem| format!("{name}:{}: {problem}", problem.line.unwrap_or(1)))
                    .collect::<Vec<_>>()
                    .join("\n")
            })?,
        };
        match (kind, self.units[at].project.is_job()) {
            (StepKind::Job, false) => Err(format!("{name} is a project, and needs a step of that kind")),
            (StepKind::Project | StepKind::MultiProject | StepKind::Partitioned, true) => {
                Err(format!("{name} is a job, and needs a step of that kind"))
            }
            _ => Ok(at),
        }
    }
}

impl Bundle {
    pub fn gather(job: &Document, repository: &Repository) -> std::result::Result<Bundle, Problems> {
        let mut gathering = Gathering { repository, units: Vec::new(), within: Vec::new() };
        gathering.add(job.clone())?;
        let root = &gathering.units[0].project.root;
        Ok(Bundle {
            parallel: root.count_of("parallel"),
            labels: root.texts_of("labels"),
            lost_seconds: root.count_of("lost_seconds").unwrap_or(USUAL_LOST_SECONDS).min(86_400) as u64,
            limit_seconds: root.count_of("limit_seconds").map(|limit| limit as u64),
            units: gathering.units,
        })
    }
}

/// Checks a project, or a job with the texts of all that it runs.
pub fn check(document: &Document, surroundings: &Surroundings, site: &Site) -> std::result::Result<Design, Problem> {
    let mut design = engine::check(Project::parse(&document.text)?, surroundings);
    if design.project.is_job() {
        let gathered = Repository::open(site)
            .map_err(|error| Problem::new(error).outside().into())
            .and_then(|own| Bundle::gather(document, &own));
        let is_known = |name: &str| {
            gathered.as_ref().map_or(true, |bundle| bundle.units.iter().any(|unit| unit.project.root.has_use_for(name)))
        };
        let is_used = |name: &str| is_known(name) && design.project.root.at(&["variables", name]).is_none();
        let unused = surroundings.params.iter().filter(|(name, _)| !is_used(name));
        let unused: Vec<_> = unused
            .map(|(name, _)| Problem::of("params", format!("the job has no use for a parameter `{name}`")))
            .collect();
        gathered
            .err()
            .unwrap_or_default()
            .0
            .into_iter()
            .chain(unused)
            .for_each(|problem| design.problems.push(problem));
    }
    Ok(design)
}

/// What the projects of a sound job would fail with if they began now. The steps before them may yet mend that.
pub fn doubts(job: &Document, design: &Design, site: &Site) -> Result<Vec<(Document, Problems)>> {
    let Ok(bundle) = Bundle::gather(job, &Repository::open(site)?) else { return Ok(Vec::new()) };
    let mut inherited: Variables = design
        .parts
        .iter()
        .take(1)
        .flat_map(|part| part.refs.iter())
        .map(|(name, value)| (name.clone(), value.into()))
        .collect();
    inherited.retain(|_, value| *value != crate::model::Variable::Null);
    let given = |at: usize| {
        let callers = bundle.units.iter().flat_map(|unit| unit.steps.iter().map(move |step| (unit, step)));
        callers.filter(move |(_, step)| step.targets.iter().any(|(_, unit)| *unit == at)).any(|(unit, step)| {
            matches!(step.kind, StepKind::Loop | StepKind::Partitioned)
                || unit.project.root.at(&["steps", &step.name, "params"]).is_some()
        })
    };
    let projects = bundle.units.iter().enumerate().filter(|(at, unit)| !unit.project.is_job() && !given(*at));
    let doubt = |(_, Unit { document, project, .. }): (usize, &Unit)| {
        let found = engine::check(
            project.clone(),
            &Surroundings { inherited: inherited.clone(), ..document.surroundings(&[], site) },
        )
        .problems;
        let hidden =
            found.0.into_iter().map(|problem| Problem { message: design.secrets.hide(&problem.message), ..problem });
        Some((document.clone(), Problems(hidden.collect()))).filter(|(_, found)| !found.0.is_empty())
    };
    Ok(projects.filter_map(doubt).collect())
}
