//! `lookup`: adds columns from a table that is read whole before the first row passes.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, UInt32Array};
use hashbrown::{HashMap, hash_map::Entry};
use smallvec::SmallVec;

use crate::{
    components::{Component, Family, INPUT, Kind, Settings, prepare},
    flow::{self, Block, Builder, Cells, Checked, Emit, Error, Input, Misfit, Next, Run, Step, Work},
    model::{Columns, Problem, Problems, Property, Shape, Value},
};

const TABLE: usize = 1;

/// A short key stands in the hash table itself, which saves a trip to memory for each row.
type Key = SmallVec<[u8; 16]>;

pub const KIND: Kind = Kind {
    name: "lookup",
    classic: &["DB Lookup", "Join"],
    family: Family::Transform,
    summary: "Adds columns from a second input, found by key.",
    own_properties: &[
        INPUT,
        Property::required("table", Shape::Input, "Where the table to look in comes from. It is held in memory."),
        Property::required("on", Shape::ColumnPairs, "Each key column of the input, with its column in the table."),
        Property::optional("take", Shape::ColumnsOf(TABLE), "all but the keys", "The table's columns to add."),
        Property::optional(
            "on_miss",
            Shape::Choice(&["null", "default", "reject"]),
            "null, or default with `defaults`",
            "What a row gets when its key is not found. A NULL key is never found.",
        ),
        Property::optional("defaults", Shape::ColumnValues(TABLE), "none", "The values for a miss, by column."),
        Property::optional(
            "duplicates",
            Shape::Choice(&["error", "first", "last"]),
            "error",
            "Which row wins when a key stands twice in the table with different values.",
        ),
    ],
    can_reject: true,
    prepare: prepare::<Lookup>,
};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Duplicates {
    Error,
    First,
    Last,
}

struct Lookup {
    on: Vec<(String, String)>,
    take: Option<Vec<String>>,
    rejects_misses: bool,
    defaults: Vec<(String, Value<'static>)>,
    duplicates: Duplicates,
}

impl Component for Lookup {
    type Facts = ();

    fn read(settings: &Settings) -> Result<Lookup, Problems> {
        let pairs = settings
            .entries("on")
            .iter()
            .map(|pair| (pair.key.clone(), pair.value.text().unwrap_or_default().to_owned()));
        let (on, defaults): (Vec<_>, _) = (pairs.collect(), settings.values("defaults")?);
        if on.is_empty() {
            return Err(Problem::of("on", "needs at least one key").into());
        } else if settings.raw("on_miss").is_some_and(|choice| (choice == "default") == defaults.is_empty()) {
            return Err(Problem::of("on_miss", "`defaults` and the choice \"default\" go together").into());
        }
        let duplicates = match settings.raw("duplicates") {
            Some("first") => Duplicates::First,
            Some("last") => Duplicates::Last,
            _ => Duplicates::Error,
        };
        Ok(Lookup {
            on,
            take: settings.names("take"),
            rejects_misses: settings.raw("on_miss") == Some("reject"),
            defaults,
            duplicates,
        })
    }

    fn describe(&self) -> Result<(), Problem> {
        Ok(())
    }

    fn check(self, inputs: &[Columns], (): ()) -> Result<Arc<dyn Checked>, Problems> {
        let (input, table, mut problems) = (&inputs[0], &inputs[TABLE], Problems::default());
        let pair = |(own, theirs): &(String, String)| {
            let (a, b) = (input.require(own, "the input")?, table.require(theirs, "the table")?);
            let differ = || {
                format!("`{own}` is {} and the table's `{theirs}` is {}; give them one type", input[a].ty, table[b].ty)
            };
            input[a].ty.join(table[b].ty).map(|_| (a, b)).ok_or_else(differ)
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
        let added: Columns = taken.iter().map(|at| table[*at].clone()).collect();
        let columns: Columns = input.iter().chain(added.iter()).cloned().collect();
        if let Some(name) = columns.repeated_name() {
            problems.push(Problem::of(
                "take",
                format!("`{name}` would stand twice; leave it out, or rename it on the table's link"),
            ));
        }
        let mut on_miss = vec![Value::Null; added.len()];
        for (name, value) in self.defaults {
            let set = added
                .require(&name, "`take`")
                .and_then(|at| value.convert(added[at].ty).map(|value| on_miss[at] = value));
            problems.keep(set.map_err(|reason| Problem::of(&name, reason).under("defaults")));
        }
        let (rejects_misses, duplicates) = (self.rejects_misses, self.duplicates);
        problems.or(Arc::new(Keys { keys, table_keys, taken, added, columns, on_miss, rejects_misses, duplicates }))
    }
}

struct Keys {
    keys: Vec<usize>,
    table_keys: Vec<usize>,
    taken: Vec<usize>,
    added: Columns,
    columns: Columns,
    on_miss: Vec<Value<'static>>,
    rejects_misses: bool,
    duplicates: Duplicates,
}

impl Checked for Keys {
    fn outputs(&self) -> Vec<Columns> {
        vec![self.columns.clone()]
    }

    fn is_reference(&self, input: usize) -> bool {
        input == TABLE
    }

    fn open(self: Arc<Self>, _: &Run) -> flow::Result<Box<dyn Step>> {
        Ok(Box::new(Looking { keys: self, blocks: Vec::new(), rows: HashMap::new(), table: None }))
    }
}

fn cells<'a>(block: &'a Block, columns: &[usize]) -> Vec<Cells<'a>> {
    columns.iter().map(|column| block.cells(*column)).collect()
}

/// Makes `key` the bytes that stand for a row's key, unless part of it is NULL.
#[inline]
fn key_of(cells: &[Cells], row: usize, key: &mut Vec<u8>) -> bool {
    key.clear();
    cells.iter().all(|cells| cells.get(row).write_key(key))
}

fn described_key(cells: &[Cells], row: usize) -> String {
    cells.iter().map(|cells| cells.get(row).quoted()).collect::<Vec<_>>().join(", ")
}

struct Looking {
    keys: Arc<Keys>,
    /// The table while it is read, each block with the number of its first row.
    blocks: Vec<(u32, Block)>,
    rows: HashMap<Key, u32>,
    table: Option<Arc<Table>>,
}

/// The taken columns, with the values for a miss as their last row.
struct Table {
    rows: HashMap<Key, u32>,
    arrays: Vec<ArrayRef>,
    miss: u32,
}

impl Looking {
    fn count(&self) -> u32 {
        self.blocks.last().map_or(0, |(first, block)| first + block.len() as u32)
    }

    fn load(&mut self, whole: &Block) -> flow::Result<()> {
        let (keys, first) = (&self.keys, self.count());
        let block =
            whole.with(keys.added.clone(), keys.taken.iter().map(|at| whole.arrays()[*at].clone()).collect())?;
        self.blocks.push((first, block.clone()));
        let (cells, mut key) = (cells(whole, &keys.table_keys), Vec::new());
        for row in 0..block.len() {
            if !key_of(&cells, row, &mut key) {
                continue;
            }
            match (self.rows.entry(Key::from_slice(&key)), keys.duplicates) {
                (Entry::Occupied(_), Duplicates::First) => {}
                (Entry::Occupied(earlier), Duplicates::Error) => {
                    let (start, other) =
                        &self.blocks[self.blocks.partition_point(|(start, _)| start <= earlier.get()) - 1];
                    let other_row = (earlier.get() - start) as usize;
                    if other.row(other_row) != block.row(row) {
                        let (key, before) = (described_key(&cells, row), other.origin(other_row));
                        let cause =
                            format!("the key {key} has other values at {before}; `duplicates` can say which wins");
                        return Err(Error::at(block.origin(row), cause));
                    }
                }
                (entry, _) => _ = entry.insert(first + row as u32),
            }
        }
        Ok(())
    }

    fn finish(&mut self) -> flow::Result<Table> {
        let (miss, blocks) = (self.count(), std::mem::take(&mut self.blocks));
        let column = |(at, on_miss): (usize, &Value)| {
            let mut last = Builder::new(self.keys.added[at].ty, 1);
            last.push(on_miss);
            let last = last.finish()?;
            let parts: Vec<&dyn Array> = blocks.iter().map(|(_, block)| &*block.arrays()[at]).chain([&*last]).collect();
            Ok(arrow_select::concat::concat(&parts)?)
        };
        let arrays = self.keys.on_miss.iter().enumerate().map(column).collect::<flow::Result<_>>()?;
        Ok(Table { rows: std::mem::take(&mut self.rows), arrays, miss })
    }
}

impl Table {
    fn look(&self, keys: &Keys, block: &Block) -> flow::Result<Emit> {
        let (cells, mut key, mut misfits) = (cells(block, &keys.keys), Vec::new(), Vec::new());
        // The keys are made first, so that the processor can fetch several rows of the table at once.
        let wanted: Vec<_> =
            (0..block.len()).map(|row| key_of(&cells, row, &mut key).then(|| Key::from_slice(&key))).collect();
        let find = |key: &Option<Key>| key.as_ref().and_then(|key| self.rows.get(key)).copied().unwrap_or(self.miss);
        let found: Vec<u32> = wanted.iter().map(find).collect();
        for row in (0..block.len()).filter(|row| keys.rejects_misses && found[*row] == self.miss) {
            let reason = format!("the key {} is not in the table", described_key(&cells, row));
            misfits
                .push((row as u32, Misfit::of_cell(&block.columns()[keys.keys[0]].name, &cells[0].get(row), reason)));
        }
        let added = arrow_select::take::take_arrays(&self.arrays, &UInt32Array::from(found), None)?;
        Emit::sifted(block, &block.with(keys.columns.clone(), [block.arrays(), &added].concat())?, misfits)
    }
}

impl Step for Looking {
    fn step(&mut self, input: Input, out: &mut Vec<Work>) -> flow::Result<Next> {
        match (input, self.table.clone()) {
            (Input::Block(_, block), Some(table)) => {
                let keys = self.keys.clone();
                out.push(Work::later(move || table.look(&keys, &block)));
            }
            (Input::Block(_, block), None) => self.load(&block)?,
            (Input::End(TABLE), _) => self.table = Some(Arc::new(self.finish()?)),
            (Input::End(_), _) => return Ok(Next::Done),
            (Input::None, _) => {}
        }
        Ok(Next::Read(if self.table.is_some() { 0 } else { TABLE }))
    }
}
