//! A query: its columns, and its rows as blocks.

use std::sync::Arc;

use rusqlite::{
    Connection,
    hooks::{AuthAction, AuthContext, Authorization},
};

use super::{
    CHECK_WAIT, Database,
    types::{declared_type, from_sql, to_sql},
};
use crate::{
    db::Statement,
    flow::{Block, Cancel, Emit, Error, Misfit, Origins, Output, Parents, Reject, Result, Source},
    model::{
        Column, Columns, Declared, Problem, Spot, Type, Value,
        spelling::{self, Habits},
    },
};

/// The text columns that follow a query's own in a fetched block. A row that did not fit has them, and NULL for the
/// rest, so that rejects wait in a spool as rows do.
const MISFIT: [&str; 4] = ["column", "value", "reason", "record"];

pub struct Query {
    pub database: Database,
    statement: Statement,
    columns: Columns,
    fetched: Columns,
    habits: Vec<Habits>,
    source: Arc<Source>,
}

fn only_reading(context: AuthContext) -> Authorization {
    match context.action {
        AuthAction::Transaction { .. } | AuthAction::Savepoint { .. } | AuthAction::Attach { .. } => {
            Authorization::Deny
        }
        AuthAction::Pragma { pragma_name, .. } if pragma_name.eq_ignore_ascii_case("query_only") => Authorization::Deny,
        _ => Authorization::Allow,
    }
}

impl Database {
    /// The columns of a query. SQLite declares no type for an expression, so that is text unless the project says.
    pub fn describe(&self, statement: &Statement) -> std::result::Result<Columns, Problem> {
        let connection = self.open_reader(&Cancel::default(), CHECK_WAIT);
        let mut connection = connection.map_err(|error| Problem::of("connection", error).outside())?;
        let refuse = |message: &str| Problem::of("query", message);
        let reads_only = "a source can only read, with a query such as SELECT";
        let prepared = connection.authorizer(Some(only_reading)).and_then(|()| connection.prepare(&statement.sql));
        let prepared = prepared.map_err(|error| match error {
            rusqlite::Error::SqlInputError { msg, offset, .. } => {
                let hint =
                    if msg.starts_with("near \"?\"") { "; a name from brackets needs [uIdentifier(...)]" } else { "" };
                refuse(&format!("{msg}{hint}")).at(Spot::at_offset(&statement.sql, offset as usize))
            }
            rusqlite::Error::MultipleStatement => refuse("a query is one statement"),
            _ if error.sqlite_error_code() == Some(rusqlite::ErrorCode::AuthorizationForStatementDenied) => {
                refuse(reads_only)
            }
            error => Problem::of("query", self.failed(error)).outside(),
        })?;
        if prepared.column_count() == 0 || !prepared.readonly() {
            return Err(refuse(reads_only));
        } else if prepared.parameter_count() != statement.values.len() {
            return Err(refuse("a parameter is written [REF.name]"));
        }
        Ok(columns_of(&prepared))
    }
}

pub(super) fn columns_of(query: &rusqlite::Statement) -> Columns {
    let ty = |column: &rusqlite::Column| column.decl_type().and_then(declared_type).unwrap_or(Type::Text);
    query.columns().map(|column| Column::new(column.name(), ty(&column))).collect()
}

impl Query {
    pub fn new(
        component: &str,
        database: Database,
        statement: Statement,
        columns: &[Declared],
        habits: &Habits,
    ) -> Query {
        let own = || columns.iter().map(|declared| declared.column.clone());
        Query {
            database,
            statement,
            columns: own().collect(),
            fetched: own().chain(MISFIT.map(|name| Column::new(name, Type::Text))).collect(),
            habits: columns
                .iter()
                .map(|declared| Habits { format: declared.format.clone(), ..habits.clone() })
                .collect(),
            source: Arc::new(Source::Query(component.to_owned())),
        }
    }

    pub fn columns(&self) -> &Columns {
        &self.columns
    }

    /// Hands over the rows after the first `skip`, until `take` wants no more. Says whether the rows ran out.
    pub(super) fn fetch(
        &self,
        connection: &Connection,
        skip: u64,
        block_size: usize,
        take: &mut dyn FnMut(Block) -> Result<bool>,
    ) -> Result<bool> {
        let failed = |error| self.database.failed(error);
        let mut statement = connection.prepare(&self.statement.sql).map_err(failed)?;
        if !statement.column_names().eq(self.columns.names()) {
            return Err(Error::at(&self.database.name, "the query's columns changed after the check"));
        }
        let values = self.statement.values.iter().map(|value| to_sql(value, false));
        let mut rows = statement.query(rusqlite::params_from_iter(values)).map_err(failed)?;
        let mut number = 0;
        while number < skip && rows.next().map_err(failed)?.is_some() {
            number += 1;
        }
        loop {
            let (mut builders, first, mut bytes) =
                (Block::builders(&self.fetched, block_size.min(4096)), number + 1, 0);
            let mut is_last = false;
            while number + 1 - first < block_size as u64 && bytes < 4 << 20 {
                let Some(row) = rows.next().map_err(failed)? else {
                    is_last = true;
                    break;
                };
                number += 1;
                let raw = |at| row.get_ref(at).map_or(Value::Null, from_sql);
                let mut values = self.typed(&raw).unwrap_or_else(|Misfit { column, value, reason }| {
                    let record = Reject::record(&(0..self.columns.len()).map(raw).collect::<Vec<_>>());
                    let misfit =
                        [column, value, Some(reason), Some(record)].map(|text| text.map_or(Value::Null, Value::text));
                    self.columns.iter().map(|_| Value::Null).chain(misfit).collect()
                });
                values.resize(self.fetched.len(), Value::Null);
                for (builder, value) in builders.iter_mut().zip(&values) {
                    builder.push(value);
                    bytes += match value {
                        Value::Text(text) => text.len(),
                        Value::Binary(data) => data.len(),
                        _ => 0,
                    };
                }
            }
            let origins = Origins { source: self.source.clone(), numbers: (first..=number).collect() };
            if number >= first && !take(Block::build(self.fetched.clone(), builders, origins)?)? || is_last {
                return Ok(is_last);
            }
        }
    }

    fn typed<'a>(&self, raw: &impl Fn(usize) -> Value<'a>) -> std::result::Result<Vec<Value<'a>>, Misfit> {
        let mut values = Vec::with_capacity(self.fetched.len());
        for (at, (column, habits)) in self.columns.iter().zip(&self.habits).enumerate() {
            let value = match (raw(at), column.ty) {
                (Value::Text(text), Type::Binary) => Ok(Value::Binary(text.as_bytes().to_vec().into())),
                (value, ty) if habits.format.is_some() || ty == Type::Timestamptz && !value.is_null() => {
                    spelling::typed(&value.into_text(), ty, habits).map(Value::into_owned)
                }
                (value, ty) => value.convert(ty),
            };
            values.push(value.map_err(|reason| Misfit::of_cell(&column.name, &raw(at), reason))?);
        }
        Ok(values)
    }

    /// Parts a fetched block into its rows and its rejects.
    pub(super) fn emit(&self, fetched: &Block) -> Result<Emit> {
        let width = self.columns.len();
        let [column, value, reason, record] = [0, 1, 2, 3].map(|at| fetched.cells(width + at));
        let text = |value: Value| (!value.is_null()).then(|| value.to_string());
        let (mut kept, mut rejects) = (Vec::new(), Vec::new());
        for row in 0..fetched.len() {
            let Some(reason) = text(reason.get(row)) else {
                kept.push(row as u32);
                continue;
            };
            let misfit = Misfit { column: text(column.get(row)), value: text(value.get(row)), reason };
            rejects.push(Reject {
                parent: None,
                origin: fetched.origin(row),
                misfit,
                record: record.get(row).to_string(),
            });
        }
        let block = Output::rows(&fetched.with(self.columns.clone(), fetched.arrays()[..width].to_vec())?, kept)?.block;
        let outputs = vec![(0, Output { block, parents: Parents::Unknown })];
        Ok(Emit { outputs, rejects, made: fetched.len() as u64, ..Emit::default() })
    }
}
