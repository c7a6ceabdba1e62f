//! Proposing a source's layout and types from its first rows. This happens at design time only, and is then saved.

use super::{Simulator, Stride, Surroundings, check};
use crate::{
    flow::{Block, Cancel},
    model::{Column, Declared, Project, Setting, Type, Value, plural, spelling, spelling::Habits},
};

const ROWS: usize = 10_000;
/// How many title lines are looked past.
const TITLES: i64 = 10;

#[derive(Clone)]
pub struct Proposal {
    /// What the source reads, in words.
    pub origin: String,
    /// The first rows, all as text.
    pub rows: Block,
    pub columns: Vec<Declared>,
    layout: Vec<(&'static str, Setting)>,
    decimal_mark: Option<char>,
    /// Whether a column is taken for numbers though some of its rows were not seen.
    guesses_numbers: bool,
}

fn texts(rows: &Block, column: usize) -> Vec<std::borrow::Cow<'_, str>> {
    (0..rows.len()).map(|row| rows.cells(column).get(row).into_text()).collect()
}

fn types(rows: &Block, decimal_mark: Option<char>) -> Vec<Declared> {
    let declared = |(at, name): (usize, &str)| {
        let (ty, format) =
            spelling::propose(&texts(rows, at).iter().map(|text| &**text).collect::<Vec<_>>(), decimal_mark);
        Declared { column: Column::new(name, ty), format, slot: None }
    };
    rows.columns().names().enumerate().map(declared).collect()
}

/// `root` is the project, and `name` one of its text sources. What the source already states is kept.
pub fn propose(root: &Setting, name: &str, surroundings: &Surroundings, cancel: &Cancel) -> Result<Proposal, String> {
    let stated = |key: &str| root.at(&["components", name, key]);
    let read = |layout: &[(&'static str, Setting)]| {
        let mut own = root.at(&["components", name]).cloned().unwrap_or_default();
        ["columns", "file_column"].into_iter().for_each(|key| own.put(&[key], None));
        layout.iter().for_each(|(key, value)| own.put(&[key], Some(value.clone())));
        let mut root = root.clone();
        root.put(&["components"], Some(Setting::table([(name, own)])));
        let design = check(Project::of(root).map_err(|problem| problem.to_string())?, surroundings);
        let (Some(checked), Some(columns)) = (&design.parts[0].checked, &design.parts[0].ports[0].1) else {
            return Err(design.problems_of(name).map(|problem| problem.message.clone()).collect::<Vec<_>>().join("\n"));
        };
        let mut simulator = Simulator::new(design.ready_part(), Some(ROWS), cancel.clone());
        simulator.step(Stride::One).map_err(|error| error.to_string())?;
        let made = simulator
            .last_move(0)
            .ok_or(format!("{} has no rows to go by.", columns.names().collect::<Vec<_>>().join(", ")))?;
        let rows = simulator.block(made.outputs[0].1).map_err(|error| error.to_string())?;
        // Blocks of long rows are shorter, and rejects are not among the rows, so only a next step can tell.
        let has_more = simulator.step(Stride::One) != Ok(None);
        let origin = design.secrets.hide(&checked.origin());
        Ok::<_, String>(Proposal {
            origin,
            columns: types(&rows, None),
            rows,
            layout: layout.to_vec(),
            decimal_mark: None,
            guesses_numbers: has_more,
        })
    };
    if stated("layout").and_then(Setting::text) == Some("fixed") {
        return Err(
            "Nothing is proposed for a fixed layout: give each column its positions, as in text at 5-12.".into()
        );
    }
    // Where the file cannot be read as it is, the reading that gives the most cells is taken.
    let mut proposal = read(&[]).or_else(|reason| {
        let western = [("encoding", Setting::of_text("windows-1252"))];
        let encodings = [&[][..], &western].into_iter().take(if stated("encoding").is_some() { 1 } else { 2 });
        let skips = || {
            (1..=TITLES)
                .filter(|_| stated("skip_rows").is_none())
                .map(|lines| ("skip_rows", Setting::of(Value::Integer(lines))))
        };
        let best = |encoding: &[(&'static str, Setting)]| {
            let readings = skips().filter_map(|skip| read(&[encoding, &[skip]].concat()).ok());
            read(encoding).ok().or_else(|| {
                readings.min_by_key(|found| {
                    std::cmp::Reverse((found.rows.len() * found.columns.len(), found.columns.len()))
                })
            })
        };
        encodings.into_iter().find_map(best).ok_or(reason)
    })?;
    let is_value =
        |declared: &Declared| spelling::typed(&declared.column.name, declared.column.ty, &Habits::default()).is_ok();
    let typed: Vec<_> = proposal.columns.iter().filter(|declared| declared.column.ty != Type::Text).collect();
    if stated("header").is_none() && !typed.is_empty() && typed.into_iter().all(is_value) {
        proposal = read(&[&proposal.layout[..], &[("header", Setting::of(Value::Boolean(false)))]].concat())?;
    }
    let numbers =
        |mark| types(&proposal.rows, Some(mark)).iter().filter(|declared| declared.column.ty.is_number()).count();
    let stated_mark = stated("decimal_mark").and_then(Setting::text).and_then(|mark| mark.chars().next());
    proposal.decimal_mark = stated_mark.or((numbers(',') > numbers('.')).then_some(','));
    proposal.columns = types(&proposal.rows, proposal.decimal_mark);
    proposal.guesses_numbers &=
        stated("leading_zeros").is_none() && proposal.columns.iter().any(|declared| declared.column.ty.is_number());
    for before in stated("columns").and_then(|columns| columns.columns().ok()).unwrap_or_default() {
        proposal
            .rows
            .columns()
            .position_in_any_case(&before.column.name)
            .into_iter()
            .for_each(|at| proposal.columns[at] = before.clone());
    }
    Ok(proposal)
}

impl Proposal {
    /// The properties to save. Title lines need none once there is a header, since that is found by its columns.
    pub fn settings(&self) -> Vec<(&'static str, Option<Setting>)> {
        let has_header = self.layout.iter().all(|(key, _)| *key != "header");
        let layout = self.layout.iter().filter(|(key, _)| *key != "skip_rows" || !has_header).cloned();
        let mark = self.decimal_mark.map(|mark| ("decimal_mark", Setting::of_text(&mark.to_string())));
        let columns =
            Setting::table(self.columns.iter().map(|declared| (&declared.column.name, Setting::from(declared))));
        let zeros = self.guesses_numbers.then(|| ("leading_zeros", Setting::of_text("reject")));
        layout.chain(mark).chain(zeros).chain([("columns", columns)]).map(|(key, value)| (key, Some(value))).collect()
    }

    /// How many of the first rows a column's type would reject, and why the first of them.
    pub fn misfits(&self, column: usize) -> Option<String> {
        let Declared { column: own, format, .. } = &self.columns[column];
        let (habits, texts) = (
            Habits { format: format.clone(), decimal_mark: self.decimal_mark, ..Habits::default() },
            texts(&self.rows, column),
        );
        let mut refused = texts.iter().filter_map(|text| Some((text, spelling::typed(text, own.ty, &habits).err()?)));
        let (text, reason) = refused.next()?;
        Some(format!(
            "{}, such as {}: {reason}",
            plural(refused.count() as u64 + 1, "row"),
            Value::text(&**text).quoted()
        ))
    }
}
