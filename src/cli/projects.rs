//! The commands that open, check, store and list projects.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::{Chosen, Exit, Params, Stop, print};
use crate::{
    engine::{Design, Plan},
    jobs,
    model::{Problem, Problems, Project, plural, table},
    repository::{Document, Home, Repository, Site, Which},
};

/// A file of this name if there is one, or if the name looks like a path. Otherwise a project in the repository.
pub fn load(name: &str, which: Which, site: &Site) -> Result<Document, Stop> {
    let folder = Path::new("");
    if Document::is_file(name, folder) {
        Document::read(Path::new(name))
    } else {
        Repository::open(site)?.load(name, folder, which)
    }
    .map_err(Stop::invalid)
}

fn design(document: &Document, params: &Params, site: &Site) -> Result<Design, Problem> {
    jobs::check(document, &document.surroundings(&params.given, site), site)
}

pub fn plan(document: &Document, params: &Params, site: &Site) -> Result<Plan, Problems> {
    design(document, params, site)?.plan()
}

pub fn workbench(project: Option<&str>, site: &Site) -> Result<Exit, Stop> {
    let document = project.map(|name| load(name, Which::Latest, site)).transpose()?;
    if !crate::ui::has_terminal() {
        return Err(Stop::invalid("the workbench needs a terminal; over ssh add -t, and from cron use `rowstep run`"));
    }
    crate::ui::open(Repository::open(site)?, document)?;
    Ok(Exit::Done)
}

pub fn check(chosen: &Chosen, site: &Site) -> Result<Exit, Stop> {
    let document = load(&chosen.project, Which::Latest, site)?;
    let checked = design(&document, &chosen.params, site)
        .map_err(Problems::from)
        .and_then(|design| design.problems.clone().or(design));
    match &checked {
        _ if chosen.json => {
            let detours: Vec<_> = checked.iter().flat_map(Design::detours).collect();
            print::data(&problems_json(&document, checked.as_ref().err().unwrap_or(&Problems::default()), &detours))?;
        }
        Ok(design) => {
            let is_job = design.project.is_job();
            design
                .detours()
                .for_each(|detour| print::note(&format!("slow: {}", print::problems(&document, &[detour]))));
            for (project, problems) in
                is_job.then(|| jobs::doubts(&document, design, site)).transpose()?.unwrap_or_default()
            {
                print::note(&format!(
                    "note: unless an earlier step mends it, {}",
                    print::problems(&project, &problems.0)
                ));
            }
            print::note(&format!(
                "{}: {}, no problems",
                document.label(),
                plural(design.parts.len() as u64, if is_job { "step" } else { "component" })
            ))
        }
        Err(found) => print::note(&format!(
            "{}\n{}",
            print::problems(&document, &found.0),
            plural(found.0.len() as u64, "problem")
        )),
    }
    Ok(if checked.is_ok() { Exit::Done } else { Exit::Invalid })
}

pub fn problems_json(document: &Document, problems: &Problems, detours: &[Problem]) -> String {
    let each = |problem: &Problem| {
        let property = Some(problem.keys.join(".")).filter(|keys| !keys.is_empty());
        json!({ "line": problem.line, "component": problem.component, "property": property, "message": problem.message })
    };
    let status = if problems.0.is_empty() { "valid" } else { "invalid" };
    let [problems, slow] = [&problems.0, detours].map(|list| list.iter().map(each).collect::<Vec<_>>());
    print::json(&json!({ "project": document.name, "status": status, "problems": problems, "slow": slow }))
}

pub fn revision(document: &Document) -> String {
    match document.home {
        Home::Stored { revision, .. } => format!("{}, revision {revision}", document.name),
        Home::File(_) => document.label(),
    }
}

pub fn import(files: &[PathBuf], params: &Params, repository: &Repository) -> Result<Exit, Stop> {
    let (mut read, mut are_sound) = (Vec::new(), true);
    for path in files {
        let file = Document::read(path).map_err(Stop::invalid)?;
        read.push((
            Project::parse(&file.text).map_err(|problem| Stop::invalid(print::problems(&file, &[problem])))?.is_job(),
            file,
        ));
    }
    // A job may name the projects that come with it.
    read.sort_by_key(|(is_job, _)| *is_job);
    for (_, file) in &read {
        let problems =
            &design(file, params, &repository.site).map_or_else(|problem| vec![problem], |design| design.problems.0);
        are_sound &= problems.is_empty();
        let before = repository.find(&file.name).and_then(|known| repository.document(known.id, Which::Latest)).ok();
        let stored = repository.import(file, problems.is_empty())?;
        if let Some(before) = before.filter(|before| before.folder != stored.folder) {
            print::note(&format!(
                "The paths of {} now start at {}, not at {}.",
                stored.name,
                stored.folder.display(),
                before.folder.display()
            ));
        }
        let stored = revision(&stored);
        match problems.is_empty() {
            true => print::note(&format!("Imported and published {stored}.")),
            false => {
                print::note(&format!("{}\nImported {stored}, but did not publish it.", print::problems(file, problems)))
            }
        }
    }
    Ok(if are_sound { Exit::Done } else { Exit::Invalid })
}

pub fn export(
    name: &str,
    file: Option<&Path>,
    number: Option<u32>,
    force: bool,
    repository: &Repository,
) -> Result<Exit, Stop> {
    let project = repository.find(name).map_err(Stop::invalid)?;
    let document =
        repository.document(project.id, number.map_or(Which::Latest, Which::Number)).map_err(Stop::invalid)?;
    let Some(file) = file.filter(|file| *file != Path::new("-")) else { return print::data(&document.text) };
    if !force && repository.would_lose(project.id, file)? {
        return Err(Stop::invalid(format!(
            "{} holds text that is no revision of {name}; --force replaces it",
            file.display()
        )));
    }
    Document::write(&document.text, file)?;
    print::note(&format!("Exported {} to {}.", revision(&document), file.display()));
    Ok(Exit::Done)
}

pub fn publish(name: &str, params: &Params, repository: &Repository) -> Result<Exit, Stop> {
    let document = repository.document(repository.find(name).map_err(Stop::invalid)?.id, Which::Latest)?;
    plan(&document, params, &repository.site).map_err(|found| Stop::invalid(print::problems(&document, &found.0)))?;
    repository.publish(&document)?;
    print::note(&format!("Published {}.", revision(&document)));
    Ok(Exit::Done)
}

pub fn list(json: bool, repository: &Repository) -> Result<Exit, Stop> {
    let mut projects = repository.projects()?;
    projects.retain(|project| !project.is_deleted);
    projects.sort_by(|a, b| a.name.cmp(&b.name));
    if json {
        return print::data(&print::json(&projects));
    } else if projects.is_empty() {
        print::note("There are no projects yet. `rowstep` opens the samples, and `rowstep import FILE` adds your own.");
        return Ok(Exit::Done);
    }
    let rows = projects.into_iter().map(|project| {
        let published = project.published.map_or("-".into(), |number| number.to_string());
        vec![
            project.name,
            if project.is_job { "job" } else { "project" }.into(),
            project.revision.to_string(),
            published,
            project.saved_at,
            project.description,
        ]
    });
    print::data(&table(&["name", "kind", ">revision", ">published", "saved (UTC)", "description"], rows))
}
