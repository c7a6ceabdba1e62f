//! `run`, with its progress bar and closing table, and the record of runs.

use indicatif::{ProgressBar, ProgressStyle};

use super::{Chosen, Exit, Params, Stop, print, projects};
use crate::{
    engine::{Options, Progress},
    flow::Store,
    model::thousands,
    repository::{Counted, Document, Repository, RunRecord, Site, Status, Which},
};

pub fn run(chosen: &Chosen, block_size: Option<usize>, site: &Site) -> Result<Exit, Stop> {
    let document = projects::load(&chosen.project, Which::Published, site)?;
    run_document(&document, &chosen.params, chosen.json, block_size, site)
}

pub fn run_document(
    document: &Document,
    params: &Params,
    json: bool,
    block_size: Option<usize>,
    site: &Site,
) -> Result<Exit, Stop> {
    let repository = Repository::open(site)?;
    repository.settle_killed_runs()?;
    let plan = match projects::plan(document, params, site) {
        Err(problems) if !problems.are_outside() => {
            if json {
                print::data(&projects::problems_json(document, &problems))?;
            }
            return Err(Stop::invalid(print::problems(document, &problems.0)));
        }
        plan => plan.map_err(|problems| print::problems(document, &problems.0)),
    };
    let options = Options { block_size, cancel: super::stop_on_signals(Default::default())?, ..Options::default() };
    let bar = ProgressBar::no_length();
    let ran =
        repository.run(document, plan.as_ref().map_err(String::clone), &options, &mut |progress| draw(&bar, progress));
    bar.finish_and_clear();
    let (record, recorded) = ran?;
    let prints_rows =
        plan.is_ok_and(|plan| plan.destinations().any(|(_, destination)| destination.store() == Store::Stdout));
    match (json, prints_rows) {
        (true, false) => _ = print::data(&print::json(&record))?,
        (true, true) => print::note(print::json(&record).trim_end()),
        (false, _) => print::note(&summary(&record)),
    }
    if let Err(error) = recorded {
        print::note(&format!("warning: the end of this run is not on record: {error}"));
    }
    Ok(match record.status {
        Status::Done => Exit::Done,
        Status::Rejects => Exit::Rejects,
        Status::Cancelled => Exit::Cancelled,
        _ => Exit::Failed,
    })
}

/// indicatif draws only on a terminal.
fn draw(bar: &ProgressBar, progress: &Progress) {
    if bar.message().is_empty() {
        let layout = if progress.bytes.is_some() {
            "{wide_bar} {percent:>3}%  {msg}  {eta} left"
        } else {
            "{spinner} {msg}  {elapsed}"
        };
        ProgressStyle::with_template(layout).into_iter().for_each(|style| bar.set_style(style));
    }
    let (done, all) = progress.bytes.unwrap_or_default();
    let rate = progress.rows_read as f64 / progress.elapsed.as_secs_f64();
    bar.update(|state| {
        state.set_len(all);
        state.set_pos(done);
    });
    bar.set_message(format!("{} rows, {} a second", thousands(progress.rows_read), thousands(rate as u64)));
}

fn summary(record: &RunRecord) -> String {
    let row = |counted: &Counted| {
        let note = if counted.unlinked.is_empty() {
            String::new()
        } else {
            format!("nothing reads {}", counted.unlinked.join(", "))
        };
        [counted.name.clone()].into_iter().chain(counted.counts().map(thousands)).chain([note]).collect()
    };
    let mut text = String::new();
    if !record.outcome.components.is_empty() {
        text += &print::table(
            &["component", ">in", ">made", ">out", ">filtered", ">rejected", ""],
            record.outcome.components.iter().map(row),
        );
    }
    for counted in &record.outcome.components {
        text.extend(counted.notes.iter().map(|note| format!("note: {}: {note}\n", counted.name)));
    }
    if let Some(error) = &record.outcome.error {
        text += &format!("error: {error}\n");
    }
    text + &record.verdict()
}

pub fn show(id: i64, json: bool, repository: &Repository) -> Result<Exit, Stop> {
    let record = repository.run_record(id).map_err(Stop::invalid)?;
    if json {
        return print::data(&print::json(&record));
    }
    let mut text = format!("Run {id} of {}, started {} UTC\n{}\n", record.project, record.started_at, summary(&record));
    if let Some(first) = record.outcome.rejects.first() {
        let cell = |value: &serde_json::Value| {
            value
                .as_str()
                .map_or_else(|| value.as_i64().map(|line| line.to_string()).unwrap_or_default(), str::to_owned)
        };
        let rows = record.outcome.rejects.iter().map(|reject| reject.values().map(cell).collect());
        text += &format!("\n{}", print::table(&first.keys().map(String::as_str).collect::<Vec<_>>(), rows));
    }
    print::data(&text)
}

pub fn list(name: Option<&str>, last: u32, json: bool, repository: &Repository) -> Result<Exit, Stop> {
    let runs = repository.runs(name, last)?;
    if json {
        return print::data(&print::json(&runs));
    } else if runs.is_empty() {
        print::note(&format!(
            "There are no runs{} on record.",
            name.map(|name| format!(" of {name}")).unwrap_or_default()
        ));
        return Ok(Exit::Done);
    }
    let rows = runs.into_iter().map(|run| {
        let written = run.outcome.components.iter().filter(|counted| counted.landed).map(|counted| counted.out).sum();
        let (rejected, seconds) = (thousands(run.outcome.rejected()), format!("{:.2}", run.outcome.seconds));
        vec![run.id.to_string(), run.project, run.started_at, seconds, run.status.word(), thousands(written), rejected]
    });
    print::data(&print::table(
        &[">run", "project", "started (UTC)", ">seconds", "status", ">written", ">rejected"],
        rows,
    ))
}
