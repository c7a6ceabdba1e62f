//! `db-lookup`: adds columns from a database, by one query for all rows or by one for each key.

use std::{collections::HashMap, sync::Arc};

use super::misses::{DUPLICATES, Joining, Misses, ON_MISS, check_pair, duplicates};
use crate::{
    components::{
        CONNECTION, Component, Family, INPUT, Kind, Settings, prepare,
        querying::{COLUMNS, Querying, ZERO_DATES},
    },
    db::{
        Statement,
        read::{Asker, Query, Rows},
    },
    flow::{
        self, Block, Builder, Checked, Duplicates, Emit, Error, Input, Keyed, Keying, Loading, Misfit, Mode, Next,
        Reject, Run, Step, Store, Work, described_key,
    },
    model::{Column, Columns, Problem, Problems, Property, Shape, Template, Type, Value},
    rules::{Late, Refs},
};

const LOOKUP: &str = "LOOKUP";

pub const KIND: Kind = Kind {
    name: "db-lookup",
    classic: &["DB Lookup", "DB Lookup Dynamic"],
    family: Family::Transform,
    summary: "Adds columns from a database, found by key.",
    own_properties: &[
        INPUT,
        CONNECTION,
        Property::required("key", Shape::ColumnsOf(0), "The input's columns to look up."),
        Property::required(
            "query",
            Shape::Sql,
            "Gives a column for each key and then the columns to add, and is read once. With [LOOKUP] ([LOOKUP2] for a second key) it is asked for each key, and gives only the columns to add.",
        ),
        ON_MISS,
        Property::optional("defaults", Shape::Values, "none", "The values for a miss, by column."),
        Property::optional(
            "overwrite",
            Shape::ColumnsOf(0),
            "none",
            "The input's columns that found ones of the same name replace.",
        ),
        Property::optional(
            "empty_keys",
            Shape::Flag,
            "false",
            "Whether NULL and empty keys are looked up. Otherwise they are misses.",
        ),
        DUPLICATES,
        Property::optional(
            "as_of",
            Shape::Column,
            "none",
            "The input's date or timestamp at which the found version must hold.",
        ),
        Property::optional(
            "valid_from",
            Shape::Text,
            "valid_from",
            "With `as_of`: the query's column for when a version starts.",
        ),
        Property::optional(
            "valid_to",
            Shape::Text,
            "valid_to, or the next start",
            "With `as_of`: the query's column for when it no longer holds.",
        ),
        Property::optional(
            "after",
            Shape::Sinks,
            "none",
            "The sinks that it waits for, so that it sees their rows of this run.",
        ),
        COLUMNS,
        ZERO_DATES,
    ],
    can_reject: true,
    prepare: prepare::<DbLookup>,
};

struct DbLookup {
    querying: Querying,
    template: Template,
    key: Vec<String>,
    misses: Misses,
    overwrite: Vec<String>,
    keying: Keying,
    as_of: Option<String>,
    validity: [Option<String>; 2],
    after: Vec<String>,
    refs: Refs,
}

impl Component for DbLookup {
    type Facts = ();

    fn read(settings: &Settings) -> Result<DbLookup, Problems> {
        let (mut querying, after) = (Querying::read(settings)?, settings.names("after").unwrap_or_default());
        querying.stand_ins = settings.stand_ins(&after, &querying.database.store);
        let finds_null = settings.is_on("empty_keys");
        Ok(DbLookup {
            querying,
            template: settings.sql("query", &[LOOKUP])?,
            key: settings.names("key").unwrap_or_default(),
            misses: Misses::read(settings)?,
            overwrite: settings.names("overwrite").unwrap_or_default(),
            keying: Keying { duplicates: duplicates(settings), finds_null, ..Keying::default() },
            as_of: settings.raw("as_of").map(str::to_owned),
            validity: [settings.text("valid_from")?, settings.text("valid_to")?],
            after,
            refs: settings.refs.clone(),
        })
    }

    /// What a dynamic query gives can depend on the types of its keys, so it is described in `check`.
    fn describe(&self) -> Result<(), Problem> {
        Ok(())
    }

    fn check(mut self, inputs: &[Columns], (): ()) -> Result<Arc<dyn Checked>, Problems> {
        let input = &inputs[0];
        let keys = input.require_all(&self.key, "the input").map_err(|reason| Problem::of("key", reason))?;
        input.require_all(&self.overwrite, "the input").map_err(|reason| Problem::of("overwrite", reason))?;
        if keys.is_empty() {
            return Err(Problem::of("key", "needs at least one column").into());
        }
        let named = |(at, key): (usize, &usize)| {
            Column::new(if at == 0 { LOOKUP.into() } else { format!("{LOOKUP}{}", at + 1) }, input[*key].ty)
        };
        let key_columns: Columns = keys.iter().enumerate().map(named).collect();
        let late = Late::new(&self.template, &key_columns, &self.refs).map_err(|problems| problems.under("query"))?;
        let samples = late.values_for(&key_columns.iter().map(|column| Value::sample(column.ty)).collect::<Vec<_>>());
        let statement =
            Statement::bind_late(&self.template, self.querying.database.dialect, &samples.unwrap_or_default());
        let statement = statement.map_err(|reason| Problem::of("query", reason))?;
        let found = self.querying.describe(&statement)?;
        let query = Arc::new(self.querying.query(found)?);
        let (table, is_dynamic) = (query.columns(), self.template.is_late());
        let width = if is_dynamic { 0 } else { keys.len() };
        if table.len() < width {
            return Err(Problem::of(
                "query",
                format!("must give {width} columns for the keys, and then the columns to add"),
            )
            .into());
        }
        (0..width)
            .try_for_each(|at| check_pair(&input[keys[at]], &table[at]))
            .map_err(|reason| Problem::of("key", reason))?;
        let as_of = self
            .as_of
            .as_deref()
            .map(|name| input.require(name, "the input"))
            .transpose()
            .map_err(|reason| Problem::of("as_of", reason))?;
        self.keying.validity = as_of.map(|at| validity(&input[at], table, &self.validity, is_dynamic)).transpose()?;
        let is_taken = |at: &usize| self.keying.validity.is_none_or(|(from, to)| *at != from && Some(*at) != to);
        (self.keying.keys, self.keying.taken) = ((0..width).collect(), (width..table.len()).filter(is_taken).collect());
        let added = self.keying.taken.iter().map(|at| table[*at].clone()).collect();
        let joining = self.misses.join(input, keys, added, &self.overwrite)?;
        if let Some(name) = joining.columns.repeated_name() {
            return Err(Problem::of(
                "query",
                format!("`{name}` would stand twice; rename it with AS, or name it in `overwrite`"),
            )
            .into());
        }
        let way =
            if is_dynamic { Way::Dynamic(self.template, late, key_columns) } else { Way::Cached(statement, as_of) };
        Ok(Arc::new(Finding { query, way, keying: self.keying, joining, after: self.after }))
    }
}

/// The query's columns that say when a version holds.
fn validity(
    as_of: &Column,
    table: &Columns,
    [from, to]: &[Option<String>; 2],
    is_dynamic: bool,
) -> Result<(usize, Option<usize>), Problem> {
    if is_dynamic {
        return Err(Problem::of(
            "as_of",
            "a query with [LOOKUP] compares the date itself: make it a second key, and use [LOOKUP2]",
        ));
    } else if !matches!(as_of.ty, Type::Date | Type::Timestamp | Type::Timestamptz) {
        return Err(Problem::of("as_of", format!("`{}` is {}, and not a date or timestamp", as_of.name, as_of.ty)));
    }
    let find = |key: &str, name: &Option<String>| {
        let name = name.as_deref().unwrap_or(key);
        let at = table.require_in_any_case(name, "the query");
        at.and_then(|at| check_pair(as_of, &table[at]).map(|()| at)).map_err(|reason| Problem::of(key, reason))
    };
    let has_end = to.is_some() || table.position_in_any_case("valid_to").is_some();
    Ok((find("valid_from", from)?, has_end.then(|| find("valid_to", to)).transpose()?))
}

enum Way {
    /// With the input's column for `as_of`.
    Cached(Statement, Option<usize>),
    /// With the keys under the names that the brackets have for them.
    Dynamic(Template, Late, Columns),
}

struct Finding {
    query: Arc<Query>,
    way: Way,
    keying: Keying,
    joining: Joining,
    after: Vec<String>,
}

impl Checked for Finding {
    fn outputs(&self) -> Vec<Columns> {
        vec![self.joining.columns.clone()]
    }

    fn derivation(&self, column: &str) -> flow::Derivation {
        self.joining.derivation(column, None)
    }

    fn consults(&self) -> Option<Store> {
        (matches!(self.way, Way::Dynamic(..)) || !self.after.is_empty()).then(|| self.query.database.store.clone())
    }

    fn notes(&self, mode: Mode) -> Vec<String> {
        let note =
            || format!("A simulation writes nothing, so the rows of {} are missing here.", self.after.join(" and "));
        (mode == Mode::Simulation && !self.after.is_empty()).then(note).into_iter().collect()
    }

    fn open(self: Arc<Self>, run: &Run) -> flow::Result<Box<dyn Step>> {
        let source = match &self.way {
            Way::Cached(statement, _) if self.after.is_empty() => {
                Source::Unread(self.query.open(statement.clone(), None, run, Run::RUN_BLOCK)?.into())
            }
            Way::Cached(statement, _) => Source::Unread(self.query.open_late(statement.clone(), run)?.into()),
            Way::Dynamic(..) => Source::Asked(Asker::new(&self.query.database, &self.query.stand_ins, run)),
        };
        Ok(Box::new(Looking { finding: self, source }))
    }
}

impl Finding {
    fn is_passed_over(&self, key: &Value) -> bool {
        !self.keying.finds_null && (key.is_null() || *key == Value::text(""))
    }

    fn load(&self, rows: &mut Rows) -> flow::Result<Keyed> {
        let mut loading = Loading::new(self.query.columns(), &self.keying);
        loop {
            let (emit, next) = rows.take()?;
            let Emit { outputs, rejects, .. } = emit.unwrap_or_default();
            if let Some(Reject { origin, misfit, .. }) = rejects.first() {
                return Err(Error::at(origin, misfit));
            }
            outputs.iter().try_for_each(|(_, output)| loading.add(&output.block))?;
            if next == Next::Done {
                return loading.finish(&self.joining.on_miss);
            }
        }
    }

    fn look(&self, table: &Keyed, block: &Block) -> flow::Result<Emit> {
        let as_of = if let Way::Cached(_, as_of) = self.way { as_of } else { None };
        let (mut found, cells) =
            (table.find_all(block, &self.joining.keys, as_of), block.some_cells(&self.joining.keys));
        for (row, found) in found.iter_mut().enumerate() {
            if cells.iter().any(|cells| self.is_passed_over(&cells.get(row))) {
                *found = table.miss;
            }
        }
        self.joining.emit(block, table.take(found.clone())?, |row| found[row] == table.miss, Vec::new())
    }

    /// Asks once for each different key of the block.
    fn ask(&self, asker: &mut Asker, block: &Block) -> flow::Result<Emit> {
        let Way::Dynamic(template, late, key_columns) = &self.way else { return Ok(Emit::default()) };
        let keys = block.pick(key_columns, &self.joining.keys)?;
        let (mut known, mut statements, mut asked) = (HashMap::new(), Vec::new(), Vec::new());
        for (row, values) in late.values(&keys)?.into_iter().enumerate() {
            let key = keys.row(row);
            let bound =
                || values.and_then(|values| Statement::bind_late(template, self.query.database.dialect, &values));
            asked.push((!key.iter().any(|key| self.is_passed_over(key))).then(|| {
                let number = || {
                    statements.push(bound()?);
                    Ok::<_, String>(statements.len() - 1)
                };
                known.entry(Reject::record(&key)).or_insert_with(number).clone()
            }));
        }
        let replies = asker.ask(&self.query, &statements)?;
        let (mut builders, mut misfits, mut misses) =
            (Block::builders(&self.joining.added, block.len()), Vec::new(), Vec::new());
        for (row, asked) in asked.into_iter().enumerate() {
            let reply = asked.map(|number| {
                number.map_err(Misfit::of_row).and_then(|number| replies[number].as_ref().map_err(Misfit::clone))
            });
            misses.push(reply.as_ref().is_none_or(|reply| reply.as_ref().is_ok_and(|rows| rows.is_empty())));
            let rows = reply
                .and_then(|reply| reply.map_err(|misfit| misfits.push((row as u32, misfit))).ok())
                .map_or(&[][..], |rows| rows);
            let found = match self.keying.duplicates {
                Duplicates::Error if rows.len() > 1 => {
                    let key = described_key(&keys.all_cells(), row);
                    return Err(Error::at(
                        block.origin(row),
                        format!("the key {key} finds rows with different values; `duplicates` can say which wins"),
                    ));
                }
                Duplicates::Last => rows.last(),
                _ => rows.first(),
            };
            builders
                .iter_mut()
                .zip(found.unwrap_or(&self.joining.on_miss))
                .for_each(|(builder, value)| builder.push(value));
        }
        self.joining.emit(
            block,
            builders.into_iter().map(Builder::finish).collect::<flow::Result<_>>()?,
            |row| misses[row],
            misfits,
        )
    }
}

enum Source {
    Unread(Box<Rows>),
    Read(Arc<Keyed>),
    Asked(Asker),
}

struct Looking {
    finding: Arc<Finding>,
    source: Source,
}

impl Step for Looking {
    fn explain(&self, row: &Block, _: &flow::Occasion) -> flow::Result<Vec<flow::Touch>> {
        Ok(self.finding.joining.touch(row, &format!("is looked up in {}", self.finding.query.database.name())))
    }

    fn step(&mut self, input: Input, out: &mut Vec<Work>) -> flow::Result<Next> {
        match (input, &mut self.source) {
            (Input::End(_), _) => return Ok(Next::Done),
            (Input::Block(_, block), Source::Read(table)) => {
                let (finding, table) = (self.finding.clone(), table.clone());
                out.push(Work::later(move || finding.look(&table, &block)));
            }
            (Input::Block(_, block), Source::Asked(asker)) => out.push(Work::Ready(self.finding.ask(asker, &block)?)),
            (_, Source::Unread(rows)) => self.source = Source::Read(Arc::new(self.finding.load(rows)?)),
            (Input::None, _) => {}
        }
        Ok(Next::Read(0))
    }
}
