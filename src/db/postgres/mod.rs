//! PostgreSQL.

mod catalog;
mod server;
mod types;
mod wire;

use std::{error::Error as _, io::Write, sync::Arc, time::Duration};

use postgres::{
    Client, SimpleQueryMessage,
    error::{ErrorPosition, SqlState},
    fallible_iterator::FallibleIterator,
};
pub use server::address;
use sha2::{Digest, Sha256};
use tokio_postgres_rustls::MakeRustlsConnect;
pub use types::{cast, column_for};
use wire::{Form, Parameter, Raw};

use super::{
    Dialect, Listed, Statement, Table, TableColumn,
    connection::{Access, Answer, Blame, Connection, EachRow, Fault, LOCK_WAIT, PAUSE, Row, Ticker, within},
};
use crate::{
    flow::{Block, Cancel, describe_io},
    model::{Columns, Value},
};

/// The classes of SQLSTATE that no single row is to blame for. A trigger may raise any other.
const NOT_OF_ROWS: [&str; 15] =
    ["08", "0A", "25", "26", "28", "2D", "3B", "3D", "3F", "40", "42", "53", "55", "57", "58"];
/// The first half of the key of each advisory lock: "ROWS".
const LOCK_CLASS: i32 = 0x524f_5753;

impl From<postgres::Error> for Fault {
    fn from(error: postgres::Error) -> Fault {
        let Some(said) = error.as_db_error() else {
            let io = error.source().and_then(|cause| cause.downcast_ref::<std::io::Error>());
            let cause = io.map(describe_io).or(error.source().map(ToString::to_string));
            return Fault::new(Blame::Lost, cause.map_or(error.to_string(), |cause| format!("{error}: {cause}")));
        };
        let (code, position) = (said.code(), said.position());
        let blame = match position {
            Some(ErrorPosition::Original(at)) if *code == SqlState::SYNTAX_ERROR => {
                Blame::Syntax(Some(*at as usize - 1))
            }
            _ if said.severity() != "ERROR" && code.code().starts_with("57") => Blame::Lost,
            // The input of some types has a syntax of its own.
            None if *code == SqlState::SYNTAX_ERROR => Blame::Row,
            _ if code.code().starts_with("XX") || NOT_OF_ROWS.iter().any(|class| code.code().starts_with(class)) => {
                Blame::Other
            }
            _ => Blame::Row,
        };
        // The failing row is in the reject already, and without the numbers that sequences gave it.
        let detail = said.detail().filter(|detail| !detail.starts_with("Failing row"));
        let hint =
            (*code == SqlState::INDETERMINATE_DATATYPE).then_some("Give the bracket a type, as in '[REF.x]'::text.");
        Fault::new(
            blame,
            detail.or(hint).map_or(said.message().to_owned(), |more| format!("{}. {more}", said.message())),
        )
    }
}

struct Postgres {
    client: Client,
    cancel: Cancel,
    interrupt: Arc<dyn Fn() + Send + Sync>,
    watcher: Option<Ticker>,
    /// The last query, since a dynamic lookup repeats it for each key.
    last: Option<(String, postgres::Statement)>,
}

impl Postgres {
    fn new(client: Client, tls: MakeRustlsConnect, cancel: &Cancel) -> Postgres {
        let token = client.cancel_token();
        let interrupt: Arc<dyn Fn() + Send + Sync> = Arc::new(move || {
            let (token, tls) = (token.clone(), tls.clone());
            _ = within(Duration::from_secs(2), &Cancel::default(), move || Ok(token.cancel_query(tls)?));
        });
        let watcher = Some(Ticker::watching(cancel, interrupt.clone()));
        Postgres { client, cancel: cancel.clone(), interrupt, watcher, last: None }
    }

    /// The driver takes only binary results, so the server is asked for the text of each type that is not decoded here.
    fn prepare_query(&mut self, sql: String) -> Answer<postgres::Statement> {
        if let Some((_, prepared)) = self.last.as_ref().filter(|(last, _)| *last == sql) {
            return Ok(prepared.clone());
        }
        let mut prepared = self.client.prepare(&sql)?;
        if prepared.columns().iter().any(|column| Form::of(column.type_()).is_none()) {
            let item = |(at, column): (usize, &postgres::Column)| match Form::of(column.type_()) {
                Some(_) => (format!("c{at}"), format!("c{at}")),
                None => (format!("c{at}"), format!("CASE WHEN num_nulls(c{at}) = 0 THEN format('%s', c{at}) END")),
            };
            let (names, items): (Vec<_>, Vec<_>) = prepared.columns().iter().enumerate().map(item).unzip();
            prepared =
                self.client.prepare(&format!("SELECT {} FROM ({sql}\n) q({})", items.join(", "), names.join(", ")))?;
        }
        self.last = Some((sql, prepared.clone()));
        Ok(prepared)
    }
}

impl Connection for Postgres {
    fn dialect(&self) -> Dialect {
        Dialect::Postgres
    }

    fn identity(&mut self) -> Answer<String> {
        let sql = "SELECT format('PostgreSQL %s %s %s', pg_postmaster_start_time(), current_setting('port'), current_database())";
        Ok(self.client.query_one(sql, &[])?.try_get(0)?)
    }

    fn execute(&mut self, statement: &Statement) -> Answer<u64> {
        let (sql, values) = statement.render(Dialect::Postgres);
        if values.is_empty() {
            let count = |message| if let SimpleQueryMessage::CommandComplete(rows) = message { rows } else { 0 };
            return Ok(self.client.simple_query(&sql)?.into_iter().map(count).sum());
        }
        let mut rows = self.client.query_raw(&sql, values.into_iter().map(Parameter))?;
        while rows.next()?.is_some() {}
        Ok(rows.rows_affected().unwrap_or(0))
    }

    fn describe(&mut self, statement: &Statement) -> Answer<Columns> {
        let (sql, values) = statement.render(Dialect::Postgres);
        let prepared = self.client.prepare(&sql).map_err(Fault::from).map_err(|fault| match fault.blame {
            // The server counts characters.
            Blame::Syntax(Some(at)) => {
                Fault { blame: Blame::Syntax(sql.char_indices().nth(at).map(|found| found.0)), ..fault }
            }
            _ => fault,
        })?;
        match prepared.params().len() == values.len() {
            true => Ok(prepared.columns().iter().map(types::result_column).collect()),
            false => Err(Fault::new(Blame::Syntax(None), "a parameter is written [REF.name]")),
        }
    }

    fn query(&mut self, statement: &Statement, each: &mut EachRow) -> Answer<()> {
        let (sql, values) = statement.render(Dialect::Postgres);
        let prepared = self.prepare_query(sql)?;
        let forms: Vec<Form> =
            prepared.columns().iter().map(|column| Form::of(column.type_()).unwrap_or(Form::Text)).collect();
        let mut rows = self.client.query_raw(&prepared, values.into_iter().map(Parameter))?;
        while let Some(row) = rows.next()? {
            let mut values = Row::new();
            for (at, form) in forms.iter().enumerate() {
                values.push(match row.try_get::<_, Option<Raw>>(at)? {
                    Some(Raw(bytes)) => {
                        form.decode(bytes).ok_or_else(|| Fault::other("the server sent a malformed value"))?
                    }
                    None => Value::Null,
                });
            }
            if !each(&mut values) {
                (self.interrupt)();
                while let Ok(Some(_)) = rows.next() {}
                break;
            }
        }
        Ok(())
    }

    fn insert(&mut self, table: &Table, columns: &[TableColumn], rows: &Block) -> Answer<u64> {
        let forms: Option<Vec<Form>> = columns.iter().map(types::form).collect();
        let names = Dialect::Postgres.list(columns.iter().map(|column| &column.name));
        let sql = format!(
            "COPY {} ({names}) FROM STDIN (FORMAT {})",
            table.sql,
            if forms.is_some() { "binary" } else { "text" }
        );
        let mut copy = self.client.copy_in(&sql)?;
        // When the server has stopped reading, `finish` gives its reason.
        _ = wire::encode(rows, forms.as_deref(), &mut |bytes| copy.write_all(bytes).and_then(|()| copy.flush()));
        Ok(copy.finish()?)
    }

    fn tables(&mut self) -> Answer<Vec<Listed>> {
        catalog::tables(self)
    }

    fn table(&mut self, listed: &Listed) -> Answer<Table> {
        catalog::table(self, listed)
    }

    fn begin(&mut self, access: Access) -> Answer<()> {
        let wait = LOCK_WAIT.as_millis();
        Ok(self.client.batch_execute(&match access {
            Access::Read => {
                format!("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL lock_timeout = {wait}; SELECT")
            }
            Access::Write => "BEGIN ISOLATION LEVEL READ COMMITTED".into(),
        })?)
    }

    fn guard(&mut self, is_on: bool) -> Answer<()> {
        Ok(self.client.batch_execute(match is_on {
            true => "SAVEPOINT rowstep_guard; SET LOCAL transaction_read_only = on",
            false => "ROLLBACK TO rowstep_guard; RELEASE rowstep_guard",
        })?)
    }

    /// The server ends a holder that has been idle too long, but not one that froze in the middle of a COPY. So that is
    /// left to whoever waits for it.
    fn hold(&mut self, name: &str, idle_limit: Duration) -> Answer<()> {
        let key = Sha256::digest(name).first_chunk().map_or(0, |bytes| i32::from_be_bytes(*bytes) & i32::MAX);
        let evict = format!(
            "SELECT pg_stat_clear_snapshot(); SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
             WHERE locktype = 'advisory' AND granted AND classid = {LOCK_CLASS} AND objid = {key} AND usename = session_user
                 AND datname = current_database() AND wait_event = 'ClientRead' AND query LIKE 'COPY %'
                 AND clock_timestamp() - query_start > interval '{} seconds'",
            idle_limit.as_secs()
        );
        while !self.client.query_one("SELECT pg_try_advisory_xact_lock($1, $2)", &[&LOCK_CLASS, &key])?.try_get(0)? {
            self.cancel.check()?;
            self.client.batch_execute(&evict)?;
            std::thread::sleep(PAUSE * 5);
        }
        Ok(())
    }

    fn prepare(&mut self) -> Answer<()> {
        Ok(self.client.batch_execute("SET CONSTRAINTS ALL IMMEDIATE")?)
    }

    fn commit(&mut self) -> Answer<()> {
        // In a transaction that has failed, COMMIT alone would roll back and report success.
        Ok(self.client.batch_execute("SELECT; COMMIT")?)
    }

    fn rollback(&mut self) -> Answer<()> {
        Ok(self.client.batch_execute("ROLLBACK")?)
    }

    fn insist(&mut self) {
        self.watcher = None;
    }
}
