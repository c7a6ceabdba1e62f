//! `db-source`: the rows of a query.

use std::sync::Arc;

use crate::{
    components::{BLOCK_SIZE, CONNECTION, Component, Family, Kind, Settings, prepare},
    db::{Database, Statement, sqlite::Query},
    flow::{self, Checked, Run, Step},
    model::{Columns, Declared, Problem, Problems, Property, Shape, spelling::Habits},
    rules::Dialect,
};

pub const KIND: Kind = Kind {
    name: "db-source",
    classic: &["DB Data Provider Full Load"],
    family: Family::Source,
    summary: "Reads the rows of a SQL query.",
    own_properties: &[
        CONNECTION,
        Property::required("query", Shape::Sql, "One statement that only reads. Brackets in it are bound as values."),
        Property::optional(
            "columns",
            Shape::Columns,
            "as declared",
            "Types by column name. SQLite gives an expression none, so it is text.",
        ),
        BLOCK_SIZE,
    ],
    can_reject: true,
    prepare: prepare::<DbSource>,
};

struct DbSource {
    name: String,
    database: Database,
    statement: Statement,
    listed: Vec<Declared>,
    habits: Habits,
    block_size: Option<usize>,
}

impl Component for DbSource {
    type Facts = Columns;

    fn read(settings: &Settings) -> Result<DbSource, Problems> {
        let query = settings.template("query", Dialect::Sql)?;
        Ok(DbSource {
            name: settings.name.to_owned(),
            database: settings.database()?,
            statement: Statement::bind(&query).map_err(|reason| Problem::of("query", reason))?,
            listed: settings.columns(),
            habits: settings.habits(),
            block_size: settings.count("block_size"),
        })
    }

    fn describe(&self) -> Result<Columns, Problem> {
        self.database.describe(&self.statement)
    }

    fn check(self, _: &[Columns], found: Columns) -> Result<Arc<dyn Checked>, Problems> {
        let mut problems = Problems::default();
        if let Some(name) = found.repeated_name() {
            problems.push(Problem::of("query", format!("two columns are called `{name}`; rename one with AS")));
        }
        let mut columns: Vec<_> =
            found.iter().map(|column| Declared { column: column.clone(), format: None }).collect();
        for Declared { column, format } in self.listed {
            match found.position_in_any_case(&column.name) {
                Some(at) => (columns[at].column.ty, columns[at].format) = (column.ty, format),
                None => {
                    problems.push(Problem::of(&column.name, found.lacks(&column.name, "the query")).under("columns"))
                }
            }
        }
        let query = Arc::new(Query::new(&self.name, self.database, self.statement, &columns, &self.habits));
        problems.or(Arc::new(Readable { query, block_size: self.block_size }))
    }
}

struct Readable {
    query: Arc<Query>,
    block_size: Option<usize>,
}

impl Checked for Readable {
    fn outputs(&self) -> Vec<Columns> {
        vec![self.query.columns().clone()]
    }

    fn origin(&self) -> String {
        format!("a query on {}", self.query.database.name)
    }

    fn open(self: Arc<Self>, run: &Run) -> flow::Result<Box<dyn Step>> {
        self.query.clone().open(run, run.rows_per_block(self.block_size))
    }
}
