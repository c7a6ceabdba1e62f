//! `db-sink`: loads rows into a table.

use std::sync::Arc;

use crate::{
    components::{CONNECTION, Component, Family, INPUT, Kind, Settings, prepare},
    db::{
        Database,
        sqlite::{Load, Replace, Table},
    },
    flow::{self, Checked, Destination, Emit, Run, Step, each_block},
    model::{Column, Columns, Problem, Problems, Property, Shape, suggestion},
};

pub const KIND: Kind = Kind {
    name: "db-sink",
    classic: &["DB Data Sink Insert", "DB Bulk Load"],
    family: Family::Sink,
    summary: "Loads a table, in the run's one transaction.",
    own_properties: &[
        INPUT,
        CONNECTION,
        Property::required("table", Shape::Table, "The table. Columns are matched by name, in any letter case."),
        Property::optional(
            "mode",
            Shape::Choice(&["insert", "replace"]),
            "insert",
            "Whether rows are added, or take the place of all old ones.",
        ),
        Property::optional("create", Shape::Flag, "false", "Whether a missing table, and its database file, is made."),
        Property::optional(
            "allow_empty",
            Shape::Flag,
            "false",
            "Whether a replace may empty the table when no rows arrive.",
        ),
    ],
    can_reject: true,
    prepare: prepare::<DbSink>,
};

struct DbSink {
    database: Database,
    table: String,
    replace: Replace,
    creates: bool,
}

impl Component for DbSink {
    type Facts = Option<Table>;

    fn read(settings: &Settings) -> Result<DbSink, Problems> {
        let replace = match (settings.raw("mode"), settings.flag("allow_empty")) {
            (Some("replace"), Some(true)) => Replace::Always,
            (Some("replace"), _) => Replace::UnlessEmpty,
            _ => Replace::No,
        };
        let creates = settings.flag("create") == Some(true);
        Ok(DbSink { database: settings.database()?, table: settings.required("table")?, replace, creates })
    }

    fn describe(&self) -> Result<Option<Table>, Problem> {
        match self.database.table(&self.table).map_err(|error| Problem::of("connection", error).outside())? {
            (names, None) if !self.creates => {
                let near = suggestion(&self.table, names.iter().map(String::as_str));
                let message =
                    format!("{} has no table `{}`, and `create` is off{near}", self.database.name, self.table);
                Err(Problem::of("table", message).outside())
            }
            (_, table) => Ok(table),
        }
    }

    fn check(self, inputs: &[Columns], found: Option<Table>) -> Result<Arc<dyn Checked>, Problems> {
        let (input, creates, mut problems) = (&inputs[0], found.is_none(), Problems::default());
        let table = found.unwrap_or_else(|| Table::for_columns(&self.table, input));
        let (mut filled, mut columns) = (Vec::new(), Vec::new());
        for Column { name, ty } in input.iter() {
            let Some(column) = table.columns.iter().find(|column| column.name.eq_ignore_ascii_case(name)) else {
                let near = suggestion(name, table.columns.iter().map(|column| column.name.as_str()));
                problems.push(Problem::of("table", format!("{} has no column `{name}`{near}", table.name)));
                continue;
            };
            let wanted = column.ty.unwrap_or(*ty);
            if !ty.may_become(wanted) {
                problems.push(Problem::of("table", format!("`{name}` is {ty} here and {wanted} in {}", table.name)));
            }
            columns.push(Column::new(&column.name, wanted));
            filled.push(column.clone());
        }
        for missing in table.columns.iter().filter(|column| column.needs_value() && !filled.contains(column)) {
            problems.push(Problem::of(
                "table",
                format!("{} needs a value for `{}`, which the input lacks", table.name, missing.name),
            ));
        }
        let load =
            Load { database: self.database, table, filled, creates: creates && self.creates, replace: self.replace };
        problems.or(Arc::new(Loadable { load, columns: columns.into_iter().collect() }))
    }
}

struct Loadable {
    load: Load,
    /// The input's columns, with the table's names and types.
    columns: Columns,
}

impl Checked for Loadable {
    fn outputs(&self) -> Vec<Columns> {
        Vec::new()
    }

    fn destination(&self) -> Option<&dyn Destination> {
        Some(&self.load)
    }

    fn open(self: Arc<Self>, run: &Run) -> flow::Result<Box<dyn Step>> {
        let places: Vec<usize> = (0..self.columns.len()).collect();
        Ok(each_block(run, move |block, _| {
            let fitted = Emit::fitted(block, &self.columns, &places, |at, value| {
                self.load.filled[at].admit(value, self.columns[at].ty)
            });
            fitted.map(Emit::written)
        }))
    }
}
