//! The migration wizard: it asks for a template's answers in turn, and then shows them all with what can be done.

use std::sync::{Arc, Mutex};

use super::{
    App, Outcome,
    canvas::{Line, line},
    dialogs::{Menu, Pager, Prompt, Ticks},
    editor::{Language, coloured},
    edits::shown_connection,
    errands::Courier,
    explorer,
    theme::Role,
};
use crate::{
    db::Address,
    flow::{self, locked},
    jobs::{Task, Template},
    model::{Setting, check_name, plural, unused_name},
    repository::Repository,
};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    Source,
    Tables,
    Destination,
    Name,
    Mode,
    Spelling,
    Model,
    Perform(&'static [Task]),
    Copy,
    Delete,
}

const EVERYTHING: Step = Step::Perform(&[Task::Build, Task::Run, Task::Verify]);

pub fn create(app: &mut App) -> Outcome {
    let folder = app.session.as_ref().map_or(&app.folder, |session| &session.document.folder).clone();
    ask(app, Template { folder, ..Template::default() }, Step::Source)
}

pub fn open(app: &mut App, name: &str) -> Outcome {
    show(app, Template::load(name, &app.repository)?, EVERYTHING)
}

/// Goes on to the next question of a new template. Once it has a name, each answer is saved as it is given.
fn answered(app: &mut App, mut template: Template, step: Step) -> Outcome {
    match step {
        Step::Source => ask(app, template, Step::Tables),
        Step::Tables if template.name.is_empty() => ask(app, template, Step::Destination),
        Step::Destination if template.name.is_empty() => ask(app, template, Step::Name),
        _ => {
            template.save(&app.repository)?;
            app.navigator.reload(&app.repository)?;
            show(app, template, if matches!(step, Step::Mode | Step::Spelling) { step } else { EVERYTHING })
        }
    }
}

fn show(app: &mut App, template: Template, at: Step) -> Outcome {
    let tables = template
        .tables
        .as_ref()
        .map_or("all".into(), |tables| format!("{}: {}", plural(tables.len() as u64, "table"), tables.join(", ")));
    let rows = [
        ("Name", template.name.clone(), Step::Name),
        ("Source", shown_connection(&template.source), Step::Source),
        ("Tables", tables, Step::Tables),
        ("Destination", shown_connection(&template.destination), Step::Destination),
        (
            "Rows are",
            if template.only_inserts {
                "only inserted, which is quicker"
            } else {
                "upserted, so that it can run again"
            }
            .into(),
            Step::Mode,
        ),
        (
            "Names are",
            if template.is_lowercase { "in small letters" } else { "as in the source" }.into(),
            Step::Spelling,
        ),
        ("Show the model", "its SQL, and what cannot carry over".into(), Step::Model),
        ("Build", "create the tables, and a project for each".into(), Step::Perform(&[Task::Build])),
        ("Build and run", "in foreign-key order, and verify".into(), EVERYTHING),
        ("Verify", "compare row counts and checksums".into(), Step::Perform(&[Task::Verify])),
        ("Copy", "under another name".into(), Step::Copy),
        ("Delete", "its projects stay".into(), Step::Delete),
    ];
    let start = rows.iter().find(|row| row.2 == at).map_or("", |row| row.0);
    let items = rows.map(|(name, about, step)| (name.to_owned(), about, step));
    app.show(
        Menu::new("Migration template", items, move |app, step| ask(app, template.clone(), *step))
            .about("These answers are saved.")
            .fixed()
            .starting_at(start),
    )
}

fn ask_connection(app: &mut App, template: Template, step: Step) -> Outcome {
    let with = move |app: &mut App, connection: Setting| {
        // A project's own connection is copied, since the template must work without that project.
        let own = connection.text().and_then(|name| app.session.as_ref()?.setting(&["connections", name])).cloned();
        let params = app
            .session
            .as_ref()
            .and_then(|session| session.setting(&["params"]))
            .filter(|_| own.iter().any(|own| own.mentions("REF")))
            .cloned();
        let mut template = Template { params: params.or(template.params.clone()), ..template.clone() };
        *(if step == Step::Source { &mut template.source } else { &mut template.destination }) =
            own.unwrap_or(connection);
        answered(app, template, step)
    };
    let known =
        explorer::connections(app)?.into_iter().map(|(name, connection, about)| (name, about, Some(connection)));
    let title = if step == Step::Source { "Migrate from" } else { "Migrate to" };
    app.show(Menu::new(title, known.chain([("a URL…".to_owned(), "any other database".to_owned(), None)]), move |app, connection| match (connection, with.clone()) {
        (Some(connection), with) => with(app, connection.clone()),
        (None, with) => app.show(Prompt::new(title, "", "postgres://user@host/name, mysql://user@host/name or sqlite:file.db. A password in it is stored encrypted.", move |app, url| {
            Address::parse(url, None, "".as_ref())?;
            with(app, Setting::of_text(url.trim()))
        })),
    }))
}

fn ask_tables(app: &mut App, template: Template) -> Outcome {
    let (site, own) = (app.repository.site.clone(), template.clone());
    let list = move |courier: &Courier| own.reach(&own.source, &Repository::open(&site)?, &courier.cancel)?.choose(&[]);
    app.errand("reading the catalog", list, |app, tables| {
        let names: Vec<String> = tables?.1.iter().map(ToString::to_string).collect();
        let (ticked, count) = (template.tables.clone().unwrap_or(names.clone()), names.len());
        app.show(Ticks::new("Tables to move", names, &ticked, move |app, chosen| {
            answered(
                app,
                Template { tables: Some(chosen).filter(|chosen| chosen.len() < count), ..template.clone() },
                Step::Tables,
            )
        }))
    });
    Ok(())
}

fn ask_name(app: &mut App, template: Template, step: Step) -> Outcome {
    let known = app.repository.template_names()?;
    let stem = if template.name.is_empty() { "migration" } else { &template.name };
    let proposed = unused_name(stem, |name| {
        known.iter().any(|known| known == name) && (step == Step::Copy || name != template.name)
    });
    app.show(Prompt::new("Name of the template", &proposed, "Its projects are called NAME-TABLE.", move |app, name| {
        check_name(name)?;
        let is_renamed = step == Step::Name && !template.name.is_empty();
        if known.iter().any(|known| known == name) && !(is_renamed && name == template.name) {
            return Err(format!("There is a template {name}.").into());
        }
        is_renamed.then(|| app.repository.remove_template(&template.name)).transpose()?;
        answered(app, Template { name: name.to_owned(), ..template.clone() }, Step::Name)
    }))
}

/// Does the tasks, or with none only works out the model, and shows what came of it.
fn perform(app: &mut App, template: Template, tasks: &'static [Task]) -> Outcome {
    let (site, title, told) =
        (app.repository.site.clone(), template.name.clone(), Arc::new(Mutex::new(Vec::<Line>::new())));
    let lines = told.clone();
    let work = move |courier: &Courier| -> flow::Result<()> {
        let repository = Repository::open(&site)?;
        let migration = template.open(&repository, &courier.cancel)?;
        locked(&lines)
            .extend(tasks.is_empty().then(|| coloured(&migration.script(), Language::Sql)).into_iter().flatten());
        migration.perform(tasks, &mut |text| {
            locked(&lines).push(line(
                &text,
                if text.contains("DIFFERS") {
                    Role::Error
                } else if text.starts_with("Not carried") {
                    Role::Warning
                } else {
                    Role::Text
                },
            ));
            courier.tell(|app| app.say(text));
        })
    };
    app.errand("migrating", work, move |app, done| {
        let mut lines = std::mem::take(&mut *locked(&told));
        let verdict = done.map_or_else(
            |error| Some((error.to_string(), Role::Error)),
            |()| lines.last().filter(|_| !tasks.is_empty()).map(|last| (last[0].0.clone(), Role::Good)),
        );
        lines.splice(
            0..0,
            verdict.iter().flat_map(|(text, role)| text.lines().map(|text| line(text, *role)).chain([Vec::new()])),
        );
        app.notice = None;
        app.navigator.reload(&app.repository)?;
        app.show(Pager::new(&title, lines))
    });
    Ok(())
}

fn ask(app: &mut App, template: Template, step: Step) -> Outcome {
    match step {
        Step::Source | Step::Destination => ask_connection(app, template, step),
        Step::Tables => ask_tables(app, template),
        Step::Name | Step::Copy => ask_name(app, template, step),
        Step::Mode => answered(app, Template { only_inserts: !template.only_inserts, ..template }, step),
        Step::Spelling => answered(app, Template { is_lowercase: !template.is_lowercase, ..template }, step),
        Step::Model => show(app, template.clone(), step).and_then(|()| perform(app, template, &[])),
        Step::Perform(_) if app.errands.iter().any(|errand| errand.label == "migrating") => {
            Err("A migration is under way.".into())
        }
        Step::Perform(tasks) => show(app, template.clone(), step).and_then(|()| perform(app, template, tasks)),
        Step::Delete => app.show(Menu::confirm(
            "Delete the template",
            "Its projects and the destination's tables stay.",
            "Delete",
            move |app| {
                app.repository.remove_template(&template.name)?;
                Ok(app.navigator.reload(&app.repository)?)
            },
        )),
    }
}
