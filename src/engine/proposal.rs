//! Proposing a source's layout and types from its rows. This happens at design time only, and is then saved.

use std::sync::Arc;

use super::{Surroundings, asking::pieces, check};
use crate::{
    components::{self, FILE_PROPERTIES, settle_source},
    flow::{Block, Cancel},
    model::{
        Column, Declared, Project, Setting, Type, Value, plural, spelling,
        spelling::{Habits, Weighing},
    },
};

/// How many rows a layout is found by.
const ROWS: usize = 10_000;
/// How many title lines are looked past.
const TITLES: i64 = 10;

/// Which rows the types are from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    FirstRows,
    AllRows,
}

type Layout = Vec<(&'static str, Setting)>;

#[derive(Clone)]
pub struct Proposal {
    /// What the source reads, in words.
    pub origin: String,
    /// The first rows, as they are before any type is listed.
    pub rows: Block,
    pub columns: Vec<Declared>,
    /// How many rows were weighed, and whether those are all.
    pub weighed: u64,
    pub is_whole: bool,
    weighings: Arc<[Weighing]>,
    layout: Layout,
    decimal_mark: Option<char>,
    /// Whether a column is taken for numbers though some of its rows were not seen.
    guesses_numbers: bool,
}

struct Proposing<'a> {
    root: &'a Setting,
    name: &'a str,
    surroundings: &'a Surroundings,
    cancel: &'a Cancel,
    /// The source with nothing that adds, drops or types columns.
    bare: Setting,
}

impl Proposing<'_> {
    /// Whether the source has such a property, and leaves it open.
    fn leaves(&self, key: &str) -> bool {
        let kind = components::find(&self.bare);
        kind.is_some_and(|kind| kind.property(key).is_some()) && self.bare.get(key).is_none()
    }

    fn design(&self, layout: &[(&'static str, Setting)]) -> Result<super::Design, String> {
        let (mut own, mut root) = (self.bare.clone(), self.root.clone());
        layout.iter().for_each(|(key, value)| own.put(&[key], Some(value.clone())));
        root.put(&["components"], Some(Setting::table([(self.name, own)])));
        let surroundings = Surroundings { cancel: self.cancel.clone(), ..self.surroundings.clone() };
        Ok(check(Project::of(root).map_err(|problem| problem.to_string())?, &surroundings))
    }

    fn read(&self, layout: &[(&'static str, Setting)], reach: Reach) -> Result<Proposal, String> {
        let design = self.design(layout)?;
        let (Some(checked), Some(columns)) = (&design.parts[0].checked, &design.parts[0].ports[0].1) else {
            return Err(design
                .problems_of(self.name)
                .map(|problem| problem.message.clone())
                .collect::<Vec<_>>()
                .join("\n"));
        };
        let (mut first, mut weighings, mut weighed, mut is_whole) =
            (None, vec![Weighing::default(); columns.len()], 0, true);
        let hidden = |error| design.secrets.hide_in(error).to_string();
        for piece in pieces(checked.clone(), self.cancel, Some(ROWS)).map_err(hidden)? {
            let emit = self.cancel.check().and_then(|()| piece.done()).map_err(hidden)?;
            let Some((_, output)) =
                emit.outputs.into_iter().find(|(port, output)| *port == 0 && !output.block.is_empty())
            else {
                continue;
            };
            if first.is_some() && reach == Reach::FirstRows {
                is_whole = false;
                break;
            }
            for (cells, weighing) in
                output.block.all_cells().iter().zip(&mut weighings).filter(|(_, own)| !own.is_text())
            {
                (0..output.block.len()).for_each(|row| weighing.add(&cells.get(row).into_text()));
            }
            weighed += output.block.len() as u64;
            first.get_or_insert(output.block);
        }
        let rows = first.ok_or(format!("{} has no rows to go by.", columns.names().collect::<Vec<_>>().join(", ")))?;
        let (origin, layout, weighings) = (design.secrets.hide(&checked.origin()), layout.to_vec(), weighings.into());
        let proposal = Proposal {
            origin,
            rows,
            columns: Vec::new(),
            weighed,
            is_whole,
            weighings,
            layout,
            decimal_mark: None,
            guesses_numbers: false,
        };
        Ok(Proposal { columns: proposal.types(None), ..proposal })
    }

    /// Where the file cannot be read as it is, the reading that gives the most cells is taken.
    fn find(&self, layout: Layout, reach: Reach) -> Result<Proposal, String> {
        let with = |layout: &Layout, key, value| [&layout[..], &[(key, value)]].concat();
        let first = |layout: &Layout| self.read(layout, Reach::FirstRows);
        let mut proposal = first(&layout).or_else(|reason| {
            let skips = (1..=TITLES).filter(|_| self.leaves("skip_rows"));
            let readings =
                skips.filter_map(|lines| first(&with(&layout, "skip_rows", Setting::of(Value::Integer(lines)))).ok());
            readings
                .min_by_key(|found| std::cmp::Reverse((found.rows.len() * found.columns.len(), found.columns.len())))
                .ok_or(reason)
        })?;
        let is_value = |own: &Declared| spelling::typed(&own.column.name, own.column.ty, &Habits::default()).is_ok();
        let typed: Vec<_> = proposal.columns.iter().filter(|declared| declared.column.ty != Type::Text).collect();
        if self.leaves("header") && !typed.is_empty() && typed.into_iter().all(is_value) {
            proposal = first(&with(&proposal.layout, "header", Setting::of(Value::Boolean(false))))?;
        }
        if proposal.is_whole || reach == Reach::FirstRows { Ok(proposal) } else { self.read(&proposal.layout, reach) }
    }
}

/// `root` is the project, and `name` one of its sources of files. What the source already states is kept.
pub fn propose(
    root: &Setting,
    name: &str,
    surroundings: &Surroundings,
    cancel: &Cancel,
    reach: Reach,
) -> Result<Proposal, String> {
    let own = root.at(&["components", name]).cloned().unwrap_or_default();
    let listed = own.get("columns").and_then(|columns| columns.columns().ok()).unwrap_or_default();
    let (mut bare, is_fixed) = (own.clone(), own.get("layout").and_then(Setting::text) == Some("fixed"));
    FILE_PROPERTIES
        .iter()
        .map(|property| property.name)
        .chain(["columns", "fields"])
        .for_each(|key| bare.put(&[key], None));
    for Declared { column, slot, .. } in listed.iter().filter(|_| is_fixed) {
        let slot = slot.map(|slot| crate::model::Slot { is_implied: false, ..slot });
        bare.put(&["columns", &column.name], Some((&Declared { slot, ..Column::new("", Type::Text).into() }).into()));
    }
    let proposing = Proposing { root, name, surroundings, cancel, bare };
    let path = super::with_settings(root, name, surroundings, |settings| {
        Ok((settings.required("path")?, settings.base().to_owned()))
    })?;
    let layout = settle_source(&own, &path.0, &path.1).map_err(|error| error.to_string())?;
    let mut proposal = proposing.find(layout.clone(), reach).or_else(|reason| {
        let western = [layout, vec![("encoding", Setting::of_text("windows-1252"))]].concat();
        proposing.leaves("encoding").then(|| proposing.find(western, reach).ok()).flatten().ok_or(reason)
    })?;
    let numbers = |mark| proposal.types(mark).iter().filter(|declared| declared.column.ty.is_number()).count();
    let ([unsaid, point, comma], stated) =
        ([None, Some('.'), Some(',')].map(numbers), own.get("decimal_mark").and_then(Setting::text));
    let found = if comma > point { Some(',') } else { (point > comma.max(unsaid)).then_some('.') };
    proposal.decimal_mark =
        stated.and_then(|mark| mark.chars().next()).or(found.filter(|_| proposing.leaves("decimal_mark")));
    proposal.columns = proposal.types(proposal.decimal_mark);
    proposal.guesses_numbers = !proposal.is_whole
        && proposing.leaves("leading_zeros")
        && proposal.columns.iter().any(|own| own.column.ty.is_number());
    for before in listed {
        let at = proposal.rows.columns().position_in_any_case(crate::formats::nested::path_of(&before));
        match at.map(|at| &mut proposal.columns[at]) {
            // Marking a column with the ruler makes it text, which says nothing of its values.
            Some(proposed) if is_fixed && before.column.ty == Type::Text => proposed.slot = before.slot,
            Some(proposed) => *proposed = before,
            None => proposal.columns.extend(before.path.is_some().then_some(before)),
        }
    }
    Ok(proposal)
}

impl Proposal {
    /// A column that has a type in its file keeps it, except that all of a `numeric` can give it a scale.
    fn types(&self, decimal_mark: Option<char>) -> Vec<Declared> {
        let declared = |(column, weighing): (&Column, &Weighing)| match (
            column.ty,
            weighing.proposal(decimal_mark),
            weighing.proposal(Some('.')).0,
        ) {
            (Type::Text, (ty, format), _) => Declared { format, ..Column::new(&column.name, ty).into() },
            (Type::Numeric, _, ty @ Type::Decimal { .. }) if self.is_whole => Column::new(&column.name, ty).into(),
            _ => column.clone().into(),
        };
        self.rows.columns().iter().zip(self.weighings.iter()).map(declared).collect()
    }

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
        let (declared, rows) =
            (self.columns.get(column).filter(|own| own.slot.is_none_or(|slot| !slot.is_implied))?, &self.rows);
        let typing = crate::formats::Typing::new(
            [declared].into_iter(),
            &Habits { decimal_mark: self.decimal_mark, ..Habits::default() },
        );
        let cells = (column < rows.columns().len()).then(|| rows.cells(column))?;
        let mut refused =
            (0..rows.len()).filter_map(|row| Some((cells.get(row), typing.fit(0, cells.get(row)).err()?)));
        let (value, misfit) = refused.next()?;
        Some(format!("{}, such as {}: {}", plural(refused.count() as u64 + 1, "row"), value.quoted(), misfit.reason))
    }
}
