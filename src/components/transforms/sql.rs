//! `sql`: joins, sorts and groups its inputs by a query, without a database.

use std::sync::Arc;

use crate::{
    components::{BLOCK_SIZE, Component, Family, Kind, NAMED_INPUTS, Settings, prepare, querying::declared},
    db::{Dialect, Statement},
    flow::{self, Cancel, Checked, Emit, Input, Next, Run, Spool, Step, Work},
    model::{Columns, Problem, Problems, Property, Shape},
    sql::{Gathering, Query, USUAL_MEGABYTES},
};

pub const KIND: Kind = Kind {
    name: "sql",
    classic: &["Join", "Sort", "Aggregate", "Group By"],
    family: Family::Transform,
    summary: "Joins, sorts and groups its inputs by a SQL query.",
    own_properties: &[
        NAMED_INPUTS,
        Property::required(
            "query",
            Shape::Sql,
            "One SELECT. Names are in any letter case, and the rows have an order only with ORDER BY.",
        ),
        Property::optional(
            "memory",
            Shape::Count(32),
            "512",
            "The megabytes that it holds before it spills to the temporary folder.",
        ),
        BLOCK_SIZE,
    ],
    can_reject: false,
    prepare: prepare::<Sql>,
};

struct Sql {
    name: String,
    inputs: Vec<String>,
    statement: Statement,
    megabytes: usize,
    block_size: Option<usize>,
}

impl Component for Sql {
    type Facts = ();

    fn read(settings: &Settings) -> Result<Sql, Problems> {
        Ok(Sql {
            name: settings.name.to_owned(),
            inputs: settings.input_names("inputs")?,
            statement: Statement::bind(&settings.sql("query", &[])?, Dialect::Postgres)
                .map_err(|reason| Problem::of("query", reason))?,
            megabytes: settings.count("memory").unwrap_or(USUAL_MEGABYTES).min(1 << 30),
            block_size: settings.count("block_size"),
        })
    }

    fn describe(&self) -> Result<(), Problem> {
        Ok(())
    }

    fn check(self, inputs: &[Columns], (): ()) -> Result<Arc<dyn Checked>, Problems> {
        if inputs.is_empty() {
            return Err(Problem::of("inputs", "needs at least one link").into());
        }
        let tables: Vec<_> = self.inputs.iter().cloned().zip(inputs.iter().cloned()).collect();
        let query =
            Query::new(&self.statement, &tables, self.megabytes << 20).map_err(|problem| problem.under("query"))?;
        declared(&query.columns, Vec::new())?;
        Ok(Arc::new(Planned { sql: self, query }))
    }
}

struct Planned {
    sql: Sql,
    query: Query,
}

impl Checked for Planned {
    fn outputs(&self) -> Vec<Columns> {
        vec![self.query.columns.clone()]
    }

    fn derivation(&self, _: &str) -> flow::Derivation {
        flow::Derivation::Queried
    }

    fn open(self: Arc<Self>, run: &Run) -> flow::Result<Box<dyn Step>> {
        let (block_size, cancel) = (run.rows_per_block(self.sql.block_size), run.cancel.clone());
        Ok(Box::new(Working { planned: self, inputs: vec![Gathering::default()], result: None, block_size, cancel }))
    }
}

struct Working {
    planned: Arc<Planned>,
    /// The last is the one that is being read.
    inputs: Vec<Gathering>,
    result: Option<Spool>,
    block_size: usize,
    cancel: Cancel,
}

impl Step for Working {
    fn step(&mut self, input: Input, out: &mut Vec<Work>) -> flow::Result<Next> {
        let Planned { sql, query } = &*self.planned;
        match (input, &mut self.result) {
            (_, Some(result)) => {
                out.extend(result.pop()?.map(|block| Work::Ready(Emit::made(0, block))));
                return Ok(if result.is_empty() { Next::Done } else { Next::Again });
            }
            (Input::Block(at, block), _) => {
                self.inputs[at].add(query.needed(at, &block)?)?;
                out.push(Work::Ready(Emit { filtered: block.len() as u64, ..Emit::default() }));
            }
            (Input::End(at), _) if at + 1 < sql.inputs.len() => self.inputs.push(Gathering::default()),
            (Input::End(_), _) => {
                let tables = self.inputs.drain(..).map(Gathering::finish).collect::<flow::Result<Vec<_>>>()?;
                self.result = Some(query.run(&sql.name, &tables, self.block_size, &self.cancel)?);
                return Ok(Next::Again);
            }
            (Input::None, _) => {}
        }
        Ok(Next::Read(self.inputs.len() - 1))
    }
}
