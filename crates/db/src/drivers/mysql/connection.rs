//! A connection to MySQL or MariaDB.
//!
//! In an ordinary transaction, a statement such as `TRUNCATE` commits implicitly, which would break
//! the promise that a run commits whole or not at all. In an XA transaction such a statement is an
//! error, so transactions are XA transactions where the server and the user may have them.
//! Otherwise a transaction accepts only the statements that are known not to commit.
//!
//! After a deadlock, or a conflict with another node of a Galera cluster, the server rolls the
//! transaction back, and would commit each later statement by itself. A cluster reports that to
//! whichever statement comes next, which may be a heartbeat whose result nobody reads. So the
//! connection keeps that error, and returns it from every call until the rollback.

use std::time::Duration;

use mysql::{Params, prelude::Queryable};
use rowstep_core::{Block, CancellationToken, Schema, Value};
use sha2::{Digest, Sha256};

use super::{
    bit_expressions, catalog, client::Client, dialect::Flavor, error, implicit_commit, load_data,
    session::Session, types,
};
use crate::{
    Dialect, Statement, Table, TableColumn, TableEntry,
    connection::{Access, Connection, LOCK_TIMEOUT, RowBuffer, RowConsumer},
    error::{DbError, DbErrorKind, DbResult},
    multi_row_insert::{MAX_INSERT_BYTES, MultiRowInsert},
};

/// This allows hash joins, for a key that the table has no index on.
const MARIADB_JOIN_SETTINGS: &str =
    "SET join_cache_level = 4, join_buffer_size = 16777216, join_buffer_space_limit = 33554432";

const VALUES_PER_INSERT: usize = 16_384;

/// A value of 8 bytes in a block, such as a timestamp, can take this many times as much in a packet.
const MAX_PACKET_GROWTH: usize = 16;
/// Beyond this size the driver sends each value of a statement in packets of its own.
const MAX_SINGLE_PACKET_BYTES: usize = 16 << 20;
/// At most this many bytes are sent with each value for its type and its length.
const VALUE_OVERHEAD_BYTES: usize = 12;

pub(super) struct MySqlConnection {
    client: Client,
    session: Session,
    transaction: TransactionState,
    cancel: CancellationToken,
}

enum TransactionState {
    None,
    Open,
    /// The server has ended the transaction with this error.
    Lost(DbError),
}

impl MySqlConnection {
    pub(super) fn new(mut client: Client, cancel: CancellationToken) -> DbResult<MySqlConnection> {
        Ok(MySqlConnection {
            session: Session::start(&mut client)?,
            client,
            transaction: TransactionState::None,
            cancel,
        })
    }

    /// Does some work unless the transaction has been lost, and notes if the work loses it.
    fn unless_lost<T>(&mut self, work: impl FnOnce(&mut Client) -> DbResult<T>) -> DbResult<T> {
        if let TransactionState::Lost(error) = &self.transaction {
            return Err(error.clone());
        }

        let result = work(&mut self.client);
        if let (TransactionState::Open, Err(error)) = (&self.transaction, &result)
            && matches!(
                error.kind,
                DbErrorKind::RolledBack | DbErrorKind::ConnectionLost
            )
        {
            self.transaction = TransactionState::Lost(error.clone());
        }
        result
    }

    fn refuse_implicit_commit(&self, statement: &Statement) -> DbResult<()> {
        match self.transaction {
            TransactionState::Open if !self.session.has_xa => implicit_commit::refuse(statement),
            _ => Ok(()),
        }
    }

    /// The server would close the connection on a packet that is too large.
    fn require_fits_packet(&self, values: &[&Value]) -> DbResult<()> {
        let sizes = values
            .iter()
            .map(|value| value.approximate_size() + VALUE_OVERHEAD_BYTES);
        let mut bytes: usize = sizes.clone().sum();
        if bytes > MAX_SINGLE_PACKET_BYTES {
            bytes = sizes.max().unwrap_or(0);
        }

        let max_bytes = self.session.max_packet_bytes;
        if bytes <= max_bytes {
            return Ok(());
        }
        let message = format!("it is larger than the server's max_allowed_packet of {max_bytes}");
        Err(DbError::new(DbErrorKind::Data, message))
    }

    /// The id of this connection's XA transaction, in SQL.
    fn xid(&self) -> String {
        format!("'rowstep-{}'", self.client.connection_id())
    }

    /// Fails if the last statement left a warning with one of these numbers.
    fn refuse_warnings(&mut self, codes: &[u16]) -> DbResult<()> {
        let warnings: Vec<(String, u16, String)> = self.unless_lost(|client| {
            client.call(|conn| {
                if conn.warnings() > 0 {
                    conn.query("SHOW WARNINGS")
                } else {
                    Ok(Vec::new())
                }
            })
        })?;

        for (_level, code, message) in warnings {
            if codes.contains(&code) {
                return Err(error::row_error(DbErrorKind::Data, &message));
            }
        }
        Ok(())
    }
}

fn parameters(values: &[&Value]) -> Params {
    let values: Vec<mysql::Value> = values.iter().map(|value| types::to_sql(value)).collect();
    values.into()
}

fn fetch(
    client: &mut Client,
    flavor: Flavor,
    sql: &str,
    parameters: Params,
    consume: &mut RowConsumer,
) -> DbResult<()> {
    client.call_stoppable(|conn, watchdog| {
        let prepared = bit_expressions::prepare(conn, sql, flavor)?;
        let mut rows = conn.exec_iter(prepared, parameters)?;
        let columns = rows.columns().as_ref().to_vec();

        for row in rows.by_ref() {
            let row = row?;
            let mut values: RowBuffer = columns
                .iter()
                .enumerate()
                .map(|(index, column)| {
                    row.as_ref(index)
                        .map_or(Value::Null, |raw| types::from_sql(raw, column))
                })
                .collect();

            if !consume(&mut values) {
                // Dropping `rows` reads the rest of the result, unless the query is ended.
                watchdog.stop_call();
                break;
            }
        }
        Ok(())
    })
}

impl Connection for MySqlConnection {
    fn dialect(&self) -> Dialect {
        self.session.flavor.dialect()
    }

    fn identity(&mut self) -> DbResult<String> {
        self.session.identity(&mut self.client)
    }

    fn execute(&mut self, statement: &Statement) -> DbResult<u64> {
        self.refuse_implicit_commit(statement)?;

        let rendered = statement.render(self.dialect());
        self.require_fits_packet(&rendered.values)?;
        let matched = self.unless_lost(|client| {
            client.call(|conn| {
                if rendered.values.is_empty() {
                    conn.query_drop(rendered.sql)?;
                } else {
                    conn.exec_drop(rendered.sql, parameters(&rendered.values))?;
                }
                Ok(conn.affected_rows())
            })
        })?;

        // Even in strict mode, some changes to a value give only a warning.
        if matches!(statement.verb().as_str(), "INSERT" | "UPDATE") {
            self.refuse_warnings(&[
                error::OUT_OF_RANGE,
                error::DATA_TRUNCATED,
                error::INCORRECT_VALUE,
            ])?;
        }
        Ok(matched)
    }

    fn describe(&mut self, statement: &Statement) -> DbResult<Schema> {
        let rendered = statement.render(self.dialect());
        let prepared = self.unless_lost(|client| client.call(|conn| conn.prep(rendered.sql)))?;
        let schema = prepared
            .columns()
            .iter()
            .map(types::result_column)
            .collect();
        let parameter_count = usize::from(prepared.num_params());

        // The driver would otherwise cache the description, even after the table has changed.
        self.client.call(|conn| conn.close(prepared))?;

        if parameter_count != rendered.values.len() {
            return Err(DbError::stray_parameter());
        }
        Ok(schema)
    }

    fn query(&mut self, statement: &Statement, consume: &mut RowConsumer) -> DbResult<()> {
        self.refuse_implicit_commit(statement)?;

        let rendered = statement.render(self.dialect());
        let parameters = parameters(&rendered.values);
        let flavor = self.session.flavor;
        self.unless_lost(|client| fetch(client, flavor, &rendered.sql, parameters, consume))
    }

    fn check_truncation(&mut self) -> DbResult<()> {
        self.refuse_warnings(&[error::TRUNCATED_WRONG_VALUE])
    }

    fn insert(&mut self, table: &Table, columns: &[TableColumn], rows: &Block) -> DbResult<u64> {
        let dialect = self.dialect();
        let max_packet_content = self.session.max_packet_bytes / MAX_PACKET_GROWTH;
        if self.session.allows_load_data
            && matches!(self.transaction, TransactionState::Open)
            && load_data::is_suitable(table, columns, rows)
            && load_data::has_only_small_rows(rows, max_packet_content)
            && self.unless_lost(|client| {
                load_data::try_insert(client, dialect, table, columns, rows)
            })?
        {
            return Ok(rows.len() as u64);
        }

        let insert = MultiRowInsert {
            dialect,
            table,
            columns,
            max_values: VALUES_PER_INSERT,
            max_bytes: MAX_INSERT_BYTES.min(max_packet_content),
        };
        insert.run(rows, |statement| self.execute(statement))
    }

    fn tables(&mut self) -> DbResult<Vec<TableEntry>> {
        catalog::tables(self)
    }

    fn table(&mut self, entry: &TableEntry) -> DbResult<Table> {
        let flavor = self.session.flavor;
        catalog::table(self, entry, flavor)
    }

    fn begin(&mut self, access: Access) -> DbResult<()> {
        let mode = match access {
            Access::Read => "READ ONLY",
            Access::Write => "READ WRITE",
        };
        self.client.run(&format!(
            "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, {mode}"
        ))?;

        if access == Access::Read {
            self.client.run(&format!(
                "SET lock_wait_timeout = {}",
                LOCK_TIMEOUT.as_secs()
            ))?;
        } else if self.session.flavor == Flavor::MariaDb {
            self.client.run(MARIADB_JOIN_SETTINGS)?;
        }

        if self.session.has_xa {
            self.client.run(&format!("XA START {}", self.xid()))?;
        } else {
            self.client.run("START TRANSACTION")?;
        }
        self.transaction = TransactionState::Open;
        Ok(())
    }

    /// A transaction cannot become read-only midway, so its changes are rolled back instead.
    fn set_read_only(&mut self, is_read_only: bool) -> DbResult<()> {
        let sql = if is_read_only {
            "SAVEPOINT rowstep_guard"
        } else {
            "ROLLBACK TO SAVEPOINT rowstep_guard"
        };
        self.unless_lost(|client| client.run(sql))
    }

    /// The lock lasts as long as the connection, which ends with the run.
    fn advisory_lock(&mut self, name: &str, _idle_timeout: Duration) -> DbResult<()> {
        let hash = hex::encode(Sha256::digest(name));
        let wait_one_second = format!("SELECT get_lock('rowstep-{}', 1)", &hash[..40]);

        loop {
            match self.unless_lost(|client| client.call(|conn| conn.query_first(&wait_one_second)))
            {
                Ok(Some(Some(1))) => return Ok(()),
                Ok(_) => self.cancel.check()?,
                // Some clusters refuse these locks, because they hold on one node only.
                Err(error)
                    if self.session.is_cluster_node
                        && matches!(error.kind, DbErrorKind::Other(_)) =>
                {
                    return Ok(());
                }
                Err(error) => return Err(error),
            }
        }
    }

    fn is_cluster_node(&self) -> bool {
        self.session.is_cluster_node
    }

    /// Finds out whether the transaction has been lost while the run prepared its other targets.
    fn prepare(&mut self) -> DbResult<()> {
        self.unless_lost(|client| client.run("DO 0"))
    }

    fn commit(&mut self) -> DbResult<()> {
        if self.session.has_xa {
            let xid = self.xid();
            self.unless_lost(|client| {
                client.run(&format!("XA END {xid}"))?;
                client.run(&format!("XA COMMIT {xid} ONE PHASE"))
            })?;
        } else {
            self.unless_lost(|client| client.run("COMMIT"))?;
        }
        self.transaction = TransactionState::None;
        Ok(())
    }

    fn rollback(&mut self) -> DbResult<()> {
        self.transaction = TransactionState::None;
        if !self.session.has_xa {
            return self.client.run("ROLLBACK");
        }

        // After a deadlock, the transaction has ended already.
        let xid = self.xid();
        _ = self.client.run(&format!("XA END {xid}"));
        self.client.run(&format!("XA ROLLBACK {xid}"))
    }

    fn disable_cancel(&mut self) {
        self.client.disable_interrupts();
    }
}
