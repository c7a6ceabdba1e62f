//! A real run from the workbench: named before it starts, counted while it goes, told when it ends.

use super::{
    App, Outcome,
    app::{Effect, News},
    canvas::line,
    commands::Action,
    dialogs::{self, Menu, Pager},
    stepping,
    theme::Role,
};
use crate::{
    engine::{Options, Plan, Progress},
    flow::{self, Cancel, Store},
    model::thousands,
    repository::{Repository, RunRecord, Status},
};

pub struct Running {
    pub plan: Plan,
    pub progress: Progress,
    pub cancel: Cancel,
    quits_after: bool,
}

impl Running {
    pub fn rate(&self, rows: u64) -> String {
        match rows as f64 / self.progress.elapsed.as_secs_f64().max(0.001) {
            rate @ 1e6.. => format!("{:.1}M/s", rate / 1e6),
            rate @ 1e3.. => format!("{:.0}k/s", rate / 1e3),
            rate => format!("{rate:.0}/s"),
        }
    }

    /// The rows that have left by a port.
    pub fn passed(&self, component: &str, port: usize) -> Option<u64> {
        self.progress.tallies.get(self.plan.position(component)?)?.ports.get(port).copied()
    }
}

pub fn confirm(app: &mut App) -> Outcome {
    if app.running.is_some() {
        return Err("A run is under way.".into());
    }
    app.watch()?;
    stepping::recheck(app, None)?;
    app.afterwards(|app| {
        let session = app.session()?;
        session.root.as_ref().map_err(Clone::clone)?;
        let Ok(plan) = session.design.plan() else { return dialogs::problems(app) };
        if plan.destinations().any(|(_, destination)| destination.store() == Store::Stdout) {
            return Err("This project prints its rows, so run it with `rowstep run`.".into());
        }
        let deeds = plan
            .nodes
            .iter()
            .flat_map(|node| node.checked.deeds().into_iter().map(|deed| format!("• lets {} {deed}", node.name)));
        let asked = plan
            .effects
            .iter()
            .filter(|(_, effect)| matches!(effect, flow::Effect::Write { .. } | flow::Effect::Mail(_)));
        let targets = plan.destinations().map(|(_, target)| format!("• {} {}", target.effect(), target.label()));
        let mut effects: Vec<_> = targets.chain(deeds).chain(asked.map(|(_, effect)| format!("• {effect}"))).collect();
        effects.dedup();
        let text = match effects.is_empty() {
            true => "The project has no sink, so this run reads everything and writes nothing.".to_owned(),
            false => format!("In {} this run\n{}", session.document.folder.display(), effects.join("\n")),
        };
        app.show(Menu::confirm("Run for real", &plan.secrets.hide(&text), "Run", move |app| start(app, plan.clone())))
    });
    Ok(())
}

fn start(app: &mut App, plan: Plan) -> Outcome {
    let (document, site, news, options) =
        (app.session()?.document.clone(), app.repository.site.clone(), app.news.0.clone(), Options::default());
    app.running = Some(Running {
        plan: plan.clone(),
        progress: Progress::default(),
        cancel: options.cancel.clone(),
        quits_after: false,
    });
    std::thread::spawn(move || {
        let ran = Repository::open(&site).and_then(|repository| {
            repository.settle_killed_runs()?;
            repository
                .run(&document, Ok(&plan), &options, &mut |progress| _ = news.send(News::Progress(progress.clone())))
        });
        _ = news.send(News::Ran(ran.map(|(record, _)| record)));
    });
    Ok(())
}

pub fn finish(app: &mut App, record: flow::Result<RunRecord>) -> Outcome {
    if app.running.take().is_some_and(|running| running.quits_after) {
        app.effects.push(Effect::Quit);
    }
    let record = record?;
    let row = |name: &str, cells: [String; 5]| {
        cells.iter().fold(super::canvas::padded(name, 16), |row, cell| format!("{row}{cell:>11}"))
    };
    let mut lines =
        vec![line(row("component", ["in", "made", "out", "filtered", "rejected"].map(String::from)), Role::Quiet)];
    lines.extend(
        record
            .outcome
            .components
            .iter()
            .map(|counted| line(row(&counted.name, counted.counts().map(thousands)), Role::Text)),
    );
    let notes = record
        .outcome
        .components
        .iter()
        .flat_map(|counted| counted.notes.iter().map(|note| format!("{}: {note}", counted.name)));
    lines.extend(notes.map(|note| line(note, Role::Quiet)));
    let role = match record.status {
        Status::Done => Role::Good,
        Status::Rejects | Status::Cancelled => Role::Warning,
        _ => Role::Error,
    };
    let told = record.outcome.error.iter().cloned().chain([record.verdict()]).map(|text| line(text, role));
    let pager = Pager::new(&format!("Run {}", record.id), told.chain([Vec::new()]).chain(lines).collect());
    // It must not take the keys from someone who is typing.
    match app.dialogs.is_empty() {
        true => app.show(pager),
        false => {
            app.dialogs.insert(0, Box::new(pager));
            app.say(record.verdict())
        }
    }
}

pub fn quit(app: &mut App) -> Outcome {
    if app.running.is_none() {
        app.effects.push(Effect::Quit);
        return Ok(());
    }
    app.show(Menu::confirm(
        "A run is under way",
        "Cancelling it leaves every target as it was.",
        "Cancel it and quit",
        |app| {
            let Some(running) = &mut app.running else { return app.perform(Action::Quit) };
            running.cancel.request();
            running.quits_after = true;
            Ok(())
        },
    ))
}
