//! `lookup`: adds columns from a table that is read whole before the first row passes.

use std::sync::Arc;

use super::misses::{DUPLICATES, Joining, Misses, ON_MISS, check_pair, duplicates};
use crate::{
    components::{Component, Family, INPUT, Kind, Settings, prepare},
    flow::{
        self, Block, Checked, Derivation, Duplicates, Input, Keyed, Keying, Loading, Next, Occasion, Run, Step, Touch,
        Work,
    },
    model::{Columns, Problem, Problems, Property, Shape},
};

const TABLE: usize = 1;

pub const KIND: Kind = Kind {
    name: "lookup",
    classic: &["Join"],
    family: Family::Transform,
    summary: "Adds columns from a second input, found by key.",
    own_properties: &[
        INPUT,
        Property::required("table", Shape::Input, "Where the table to look in comes from. It is held in memory."),
        Property::required(
            "on",
            Shape::ColumnPairs,
            "Each key column of the input, with its column in the table. A NULL key is never found.",
        ),
        Property::optional("take", Shape::ColumnsOf(TABLE), "all but the keys", "The table's columns to add."),
        ON_MISS,
        Property::optional("defaults", Shape::ColumnValues(TABLE), "none", "The values for a miss, by column."),
        DUPLICATES,
    ],
    can_reject: true,
    prepare: prepare::<Lookup>,
};

struct Lookup {
    on: Vec<(String, String)>,
    take: Option<Vec<String>>,
    misses: Misses,
    duplicates: Duplicates,
}

impl Component for Lookup {
    type Facts = ();

    fn read(settings: &Settings) -> Result<Lookup, Problems> {
        let pairs = settings
            .entries("on")
            .iter()
            .map(|pair| (pair.key.clone(), pair.value.text().unwrap_or_default().to_owned()));
        let on: Vec<_> = pairs.collect();
        if on.is_empty() {
            return Err(Problem::of("on", "needs at least one key").into());
        }
        Ok(Lookup {
            on,
            take: settings.names("take"),
            misses: Misses::read(settings)?,
            duplicates: duplicates(settings),
        })
    }

    fn describe(&self) -> Result<(), Problem> {
        Ok(())
    }

    fn check(self, inputs: &[Columns], (): ()) -> Result<Arc<dyn Checked>, Problems> {
        let (input, table, mut problems) = (&inputs[0], &inputs[TABLE], Problems::default());
        let pair = |(own, theirs): &(String, String)| {
            let (a, b) = (input.require(own, "the input")?, table.require(theirs, "the table")?);
            check_pair(&input[a], &table[b]).map(|()| (a, b))
        };
        let keys = self
            .on
            .iter()
            .filter_map(|on| problems.keep(pair(on).map_err(|reason| Problem::of(&on.0, reason).under("on"))));
        let (keys, table_keys): (Vec<_>, Vec<_>) = keys.unzip();
        let others =
            || table.names().filter(|name| self.on.iter().all(|on| on.1 != *name)).map(str::to_owned).collect();
        let names: Vec<String> = self.take.clone().unwrap_or_else(others);
        let found =
            names.iter().map(|name| table.require(name, "the table").map_err(|reason| Problem::of("take", reason)));
        let taken: Vec<usize> = found.filter_map(|at| problems.keep(at)).collect();
        problems.or(())?;
        let joining = self.misses.join(input, keys, taken.iter().map(|at| table[*at].clone()).collect(), &[])?;
        if let Some(name) = joining.columns.repeated_name() {
            return Err(Problem::of(
                "take",
                format!("`{name}` would stand twice; leave it out, or rename it on the table's link"),
            )
            .into());
        }
        let keying = Keying { keys: table_keys, taken, duplicates: self.duplicates, ..Keying::default() };
        Ok(Arc::new(Keys { table: table.clone(), keying, joining }))
    }
}

struct Keys {
    table: Columns,
    keying: Keying,
    joining: Joining,
}

impl Checked for Keys {
    fn outputs(&self) -> Vec<Columns> {
        vec![self.joining.columns.clone()]
    }

    fn is_reference(&self, input: usize) -> bool {
        input == TABLE
    }

    fn derivation(&self, column: &str) -> Derivation {
        self.joining.derivation(column, Some(TABLE))
    }

    fn open(self: Arc<Self>, _: &Run) -> flow::Result<Box<dyn Step>> {
        Ok(Box::new(Looking { loading: Some(Loading::new(&self.table, &self.keying)), keys: self, table: None }))
    }
}

struct Looking {
    keys: Arc<Keys>,
    loading: Option<Loading>,
    table: Option<Arc<Keyed>>,
}

impl Step for Looking {
    fn explain(&self, row: &Block, _: &Occasion) -> flow::Result<Vec<Touch>> {
        let joining = &self.keys.joining;
        let is_miss = self.table.as_ref().is_none_or(|table| table.find_all(row, &joining.keys, None) == [table.miss]);
        Ok(joining.touch(row, if is_miss { "is not in the table" } else { "is in the table" }))
    }

    fn step(&mut self, input: Input, out: &mut Vec<Work>) -> flow::Result<Next> {
        match (input, self.table.clone()) {
            (Input::Block(_, block), Some(table)) => {
                let keys = self.keys.clone();
                out.push(Work::later(move || {
                    let found = table.find_all(&block, &keys.joining.keys, None);
                    keys.joining.emit(&block, table.take(found.clone())?, |row| found[row] == table.miss, Vec::new())
                }));
            }
            (Input::Block(_, block), None) => self.loading.iter_mut().try_for_each(|loading| loading.add(&block))?,
            (Input::End(TABLE), _) => {
                self.table = self
                    .loading
                    .take()
                    .map(|loading| loading.finish(&self.keys.joining.on_miss))
                    .transpose()?
                    .map(Arc::new);
            }
            (Input::End(_), _) => return Ok(Next::Done),
            (Input::None, _) => {}
        }
        Ok(Next::Read(if self.table.is_some() { 0 } else { TABLE }))
    }
}
