//! Asking a database one small query after another, as a dynamic lookup does.

use std::sync::Arc;

use super::Query;
use crate::{
    db::{
        Statement,
        connection::{Access, Answer, Blame, Connection, Fault},
        write::Transaction,
    },
    flow::{Cancel, Misfit, Mode, Result, Run},
    model::Value,
};

/// The rows that one query gave, or why the row that asked for them cannot go on.
pub type Reply = std::result::Result<Vec<Vec<Value<'static>>>, Misfit>;

pub struct Asker {
    query: Arc<Query>,
    /// The run's own transaction, where it writes this database.
    transaction: Option<Arc<Transaction>>,
    /// Between two blocks of a run. It is in no transaction then.
    idle: Option<Box<dyn Connection>>,
    mode: Mode,
    cancel: Cancel,
}

impl Asker {
    pub fn new(query: &Arc<Query>, run: &Run) -> Asker {
        let transaction = run.found(&query.database.store);
        Asker { query: query.clone(), transaction, idle: None, mode: run.mode, cancel: run.cancel.clone() }
    }

    /// Of each statement's rows it keeps the first, the first that differs from it, and the last.
    pub fn ask(&mut self, statements: &[Statement]) -> Result<Vec<Reply>> {
        let (query, cancel) = (&self.query, &self.cancel);
        let ask_all = |connection: &mut dyn Connection| {
            let ask = |statement| cancel.check().map_err(Fault::from).and_then(|()| ask(connection, query, statement));
            statements.iter().map(ask).collect::<Answer<Vec<Reply>>>()
        };
        let failed = |fault: Fault| fault.at(query.database.name());
        if let Some(transaction) = &self.transaction {
            return transaction.with(|connection| connection.guarded(ask_all)).map_err(failed);
        }
        let mut connection = match self.idle.take() {
            Some(mut idle) => idle.begin(Access::Read).map(|()| idle).map_err(failed)?,
            None => query.database.reader(if self.mode == Mode::Run { &[] } else { &query.stand_ins }, cancel)?,
        };
        let replies = connection.guarded(ask_all).map_err(failed)?;
        connection.rollback().map_err(failed)?;
        self.idle = Some(connection).filter(|_| self.mode == Mode::Run);
        Ok(replies)
    }
}

fn ask(connection: &mut dyn Connection, query: &Query, statement: &Statement) -> Answer<Reply> {
    let mut reply: Reply = Ok(Vec::new());
    let asked = connection.query(statement, &mut |raw| {
        let typed =
            raw.iter().enumerate().map(|(at, raw)| query.typing.value(at, raw).map(Value::into_owned)).collect();
        match (typed, &mut reply) {
            (Err(misfit), Ok(_)) => reply = Err(misfit),
            (Ok(row), Ok(rows)) if rows.last() != Some(&row) => {
                rows.truncate(2);
                rows.push(row);
            }
            _ => {}
        }
        true
    });
    match asked.and_then(|()| connection.check_last()) {
        // A key that is no value of its column, such as `x` for a number, spoils nothing but its own row.
        Err(fault) if fault.blame == Blame::Row => {
            connection.guard(false).and_then(|()| connection.guard(true))?;
            Ok(Err(Misfit::of_row(fault.message)))
        }
        asked => asked.map(|()| reply),
    }
}
