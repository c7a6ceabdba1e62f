//! The one transaction in which a run writes to a database. All of the run's sinks on that
//! database share it.
//!
//! # Phases
//!
//! 1. **Collecting.** Each sink is added as it is opened. Nothing has been sent yet.
//! 2. **Begun.** The transaction has taken its advisory locks, created the missing tables and
//!    locked those that need it. The tables' rows are untouched, so sources can still take their
//!    snapshots.
//! 3. **Writing.** The first row of any sink runs the `pre_sql` of all sinks. The first row of each
//!    sink deletes the rows that it replaces.
//! 4. **Prepared.** `post_sql` has run, the receipt is complete, and deferred constraints have been
//!    checked. Only a crash or a lost connection can still make the commit fail.
//! 5. **Committed.**
//!
//! # What must stay true
//!
//! - Every run takes its locks in the same order, so that two runs cannot deadlock on them.
//! - Where DDL would commit, every table is created before the transaction begins. Dropping the
//!   state rolls back, and then drops those tables again unless they were committed.
//! - A commit whose answer is lost is reported as in doubt, and never as failed.
//! - A dry run never commits.

mod begin;
mod receipt;
mod snapshots;

use std::{
    sync::{Arc, Mutex, MutexGuard, OnceLock},
    time::Duration,
};

use rowstep_core::{
    CancellationToken, Error, ErrorKind, Receipt, Result, RowDiff, RunContext, SinkOptions, Ticker,
    failpoint, locked,
};

use super::{
    LoadMode, LoadOptions, LoadSpec,
    dry_run::Snapshots,
    replace::{self, DeletedRows},
    simulated::without_schemas,
    staging_table::StagingTable,
};
use crate::{
    Database, Dialect, Statement, TableName,
    connection::{Access, Connection},
    error::DbResult,
};

/// The state of a load's receipt once all of its rows are written. It is a stored value.
const RECEIPT_COMPLETE: &str = "landed";

pub(crate) struct Transaction {
    /// Tells the server that the run is alive. This field is dropped first, so that the heartbeat
    /// has stopped when the state rolls back.
    heartbeat: OnceLock<Ticker>,
    state: Arc<Mutex<TransactionState>>,
    pub(super) cancel: CancellationToken,
    /// When the run began, in microseconds since 1970.
    pub(super) now: i64,
    /// In a simulation, the tables that are hidden by temporary copies.
    copied_tables: Vec<TableName>,
}

pub(super) struct TransactionState {
    pub connection: Box<dyn Connection>,
    dialect: Dialect,
    phase: Phase,
    sinks: Vec<SinkState>,
    /// Tables that were created outside the transaction. They are dropped unless it commits.
    created_tables: Vec<String>,
    /// Staging tables that are not temporary. They are dropped in any case.
    scratch_tables: Vec<String>,
    /// `None` if no target needs a receipt, or if the user may not write one.
    receipt: Option<Receipt>,
    /// The run's own idle timeout, which counts if it is shorter than those of the sinks.
    run_idle_timeout: Option<Duration>,
    /// Whether a rollback would leave some of the work behind.
    pub is_partial: bool,
    pub is_dry_run: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    Collecting,
    Begun,
    Writing,
    Prepared,
    Committed,
}

/// The index of a sink among those of its transaction.
#[derive(Clone, Copy)]
pub(super) struct SinkId(usize);

/// One sink's part in the transaction.
pub(super) struct SinkState {
    load: Arc<LoadSpec>,
    pub options: SinkOptions,
    progress: Progress,
    has_created_table: bool,
    pub deleted: DeletedRows,
    /// Without temporary tables, the staging table is created before the transaction begins.
    pub precreated_staging: Option<StagingTable>,
    /// The SQL that rebuilds the indexes which were dropped for the load.
    dropped_indexes: Vec<String>,
    pub snapshots: Snapshots,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    NotStarted,
    Started,
    Finished,
}

impl Transaction {
    pub(super) fn open(database: &Database, run: &RunContext) -> Result<Transaction> {
        let connection = database.connect(Access::Write, &run.cancel)?;
        Ok(Transaction::new(connection, run))
    }

    /// For loading temporary copies of these tables. It takes no locks, and the caller begins it.
    pub(super) fn for_copies(
        connection: Box<dyn Connection>,
        run: &RunContext,
        copied_tables: Vec<TableName>,
    ) -> Transaction {
        let transaction = Transaction {
            copied_tables,
            ..Transaction::new(connection, run)
        };
        transaction.lock().phase = Phase::Begun;
        transaction
    }

    fn new(connection: Box<dyn Connection>, run: &RunContext) -> Transaction {
        let state = TransactionState {
            dialect: connection.dialect(),
            connection,
            phase: Phase::Collecting,
            sinks: Vec::new(),
            created_tables: Vec::new(),
            scratch_tables: Vec::new(),
            receipt: None,
            run_idle_timeout: run.idle_timeout,
            is_partial: false,
            is_dry_run: run.is_dry_run,
        };

        Transaction {
            heartbeat: OnceLock::new(),
            state: Arc::new(Mutex::new(state)),
            cancel: run.cancel.clone(),
            now: run.eval_context.now,
            copied_tables: Vec::new(),
        }
    }

    /// A user's query in the form in which it sees what this transaction has written.
    pub(crate) fn redirect(&self, query: &Statement) -> Statement {
        if self.copied_tables.is_empty() {
            return query.clone();
        }
        without_schemas(query, &self.copied_tables, self.lock().dialect)
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, TransactionState> {
        locked(&self.state)
    }

    pub(crate) fn has_load(&self, load: &Arc<LoadSpec>) -> bool {
        self.lock().find_sink(load).is_some()
    }

    pub(crate) fn with_connection<T>(
        &self,
        work: impl FnOnce(&mut dyn Connection) -> DbResult<T>,
    ) -> DbResult<T> {
        work(&mut *self.lock().connection)
    }

    /// Every sink calls this once all sinks are open. Only the first call does anything.
    pub(super) fn begin(&self) -> DbResult<()> {
        let mut state = self.lock();
        if state.phase > Phase::Collecting {
            return Ok(());
        }
        state.phase = Phase::Begun;

        state.begin()?;
        let idle_timeout = state.idle_timeout();
        if state.dialect.sql().set_idle_timeout(idle_timeout).is_some() {
            self.start_heartbeat(idle_timeout / 4);
        }

        for id in state.sink_ids() {
            let before = state.snapshot_without_keys(id, &self.cancel)?;
            state.sink(id).snapshots.before = before;
        }
        Ok(())
    }

    /// Keeps the idle timeout from ending a run that only waits for a slow source.
    fn start_heartbeat(&self, interval: Duration) {
        let state = self.state.clone();
        self.heartbeat.get_or_init(|| {
            Ticker::start(interval, move || {
                // If the state is locked, the connection is busy and needs no heartbeat.
                if let Ok(mut state) = state.try_lock() {
                    _ = state.connection.run("SELECT 1");
                }
            })
        });
    }

    /// What a prepared dry run has changed in a sink's table.
    pub(super) fn diff(&self, id: SinkId) -> DbResult<Option<RowDiff>> {
        let mut state = self.lock();
        let after = state.snapshot_without_keys(id, &self.cancel)?;

        let sink = state.sink(id);
        if after.is_some() {
            sink.snapshots.after = after;
        }
        sink.snapshots.diff(&sink.load, &self.cancel)
    }
}

/// The sinks.
impl TransactionState {
    pub(super) fn add_sink(&mut self, load: &Arc<LoadSpec>, options: &SinkOptions) -> SinkId {
        if options.receipt.is_some() {
            self.receipt.clone_from(&options.receipt);
        }

        self.sinks.push(SinkState {
            load: load.clone(),
            options: options.clone(),
            progress: Progress::NotStarted,
            has_created_table: false,
            deleted: DeletedRows::default(),
            precreated_staging: None,
            dropped_indexes: Vec::new(),
            snapshots: Snapshots::default(),
        });
        SinkId(self.sinks.len() - 1)
    }

    pub(super) fn find_sink(&self, load: &Arc<LoadSpec>) -> Option<SinkId> {
        self.sinks
            .iter()
            .position(|sink| Arc::ptr_eq(&sink.load, load))
            .map(SinkId)
    }

    pub(super) fn sink(&mut self, SinkId(index): SinkId) -> &mut SinkState {
        &mut self.sinks[index]
    }

    fn sink_ids(&self) -> impl Iterator<Item = SinkId> + use<> {
        (0..self.sinks.len()).map(SinkId)
    }

    fn options(&self) -> impl Iterator<Item = &LoadOptions> {
        self.sinks.iter().map(|sink| &sink.load.options)
    }

    /// The names in SQL of the tables that may still get rows.
    pub(super) fn unfinished_tables(&self) -> Vec<String> {
        let unfinished = self
            .sinks
            .iter()
            .filter(|sink| sink.progress != Progress::Finished);
        unfinished.map(|sink| sink.load.table.sql.clone()).collect()
    }

    pub(super) fn has_post_sql(&self) -> bool {
        self.options().any(|options| !options.post_sql.is_empty())
    }

    fn idle_timeout(&self) -> Duration {
        let timeouts = self.options().map(|options| options.idle_timeout);
        timeouts
            .chain(self.run_idle_timeout)
            .min()
            .unwrap_or_default()
    }

    fn has_transactional_ddl(&self) -> bool {
        self.dialect.capabilities().has_transactional_ddl
    }
}

/// Writing.
impl TransactionState {
    /// Comes before a sink's first row. Later calls do nothing.
    pub(super) fn start_sink(&mut self, id: SinkId) -> DbResult<()> {
        if self.phase < Phase::Writing {
            self.phase = Phase::Writing;
            self.run_user_sql("pre_sql", |options| &options.pre_sql)?;
        }

        let sink = self.sink(id);
        if sink.progress != Progress::NotStarted {
            return Ok(());
        }
        sink.progress = Progress::Started;

        let load = sink.load.clone();
        self.is_partial |= !load.table.can_roll_back;
        if let LoadMode::Replace(slice) = &load.mode {
            self.start_dependent_replaces(&load)?;
            self.sink(id).deleted =
                replace::delete_old_rows(&mut *self.connection, &load, slice.as_ref())?;
        }
        if load.options.defers_indexes && !self.is_dry_run {
            self.sink(id).dropped_indexes = self.drop_indexes(&load)?;
        }
        Ok(())
    }

    /// Children have to be emptied before their parent. Other slices of the same table have to be
    /// deleted before it gets any new row, which they might otherwise delete.
    fn start_dependent_replaces(&mut self, load: &LoadSpec) -> DbResult<()> {
        let dialect = self.dialect;

        for id in self.sink_ids() {
            let other = &self.sink(id).load;
            let is_child = other
                .table
                .outgoing_keys(dialect)
                .any(|key| key.parent.sql(dialect) == load.table.sql);
            if other.is_replace() && (is_child || other.table.sql == load.table.sql) {
                self.start_sink(id)?;
            }
        }
        Ok(())
    }

    /// Whether a sink is alone in a table that it has created, and any duplicate key fails the run.
    pub(super) fn may_build_key_later(&self, SinkId(index): SinkId) -> bool {
        let sink = &self.sinks[index];
        let same_table = self
            .sinks
            .iter()
            .filter(|other| other.load.table.sql == sink.load.table.sql);

        sink.has_created_table
            && sink.options.may_check_late
            && sink.options.max_rejects == 0
            && same_table.count() == 1
    }

    /// Returns the SQL that rebuilds the indexes.
    fn drop_indexes(&mut self, load: &LoadSpec) -> DbResult<Vec<String>> {
        let mut definitions = Vec::new();
        for index in self
            .dialect
            .sql()
            .droppable_indexes(&mut *self.connection, &load.table)?
        {
            self.connection.run(&format!("DROP INDEX {}", index.name))?;
            definitions.push(index.create_sql);
        }
        Ok(definitions)
    }

    /// Comes after a sink's last row.
    pub(super) fn finish_sink(&mut self, id: SinkId) -> DbResult<()> {
        let sink = self.sink(id);
        sink.progress = Progress::Finished;

        for sql in std::mem::take(&mut sink.dropped_indexes) {
            self.connection.run(&sql)?;
        }
        Ok(())
    }

    /// Where DDL commits, so may a user's statement. A dry run therefore leaves such SQL out.
    pub(super) fn skips_user_sql(&self) -> bool {
        self.is_dry_run && !self.has_transactional_ddl()
    }

    fn run_user_sql(
        &mut self,
        property: &str,
        statements: fn(&LoadOptions) -> &[Statement],
    ) -> DbResult<()> {
        if self.skips_user_sql() {
            return Ok(());
        }

        for SinkState { load, .. } in &self.sinks {
            for (number, statement) in (1..).zip(statements(&load.options)) {
                self.connection.execute(statement).map_err(|error| {
                    error.within(format!(
                        "statement {number} of `{property}` for {}",
                        load.table.name
                    ))
                })?;
            }
        }
        Ok(())
    }
}

/// Committing.
impl TransactionState {
    /// Commits the rows so far, and goes on in a new transaction with the same locks.
    pub(super) fn commit_early(&mut self) -> DbResult<()> {
        self.check_deferred_constraints()?;
        self.connection
            .commit_and_begin()
            .map_err(|error| error.not_retryable())?;
        tracing::debug!("committed a part of the load");
        self.is_partial = true;
        self.created_tables.clear();

        self.set_idle_timeout()?;
        self.take_advisory_locks()?;
        self.take_cluster_locks()?;
        self.lock_tables()
    }

    /// Every sink calls this once all sinks have finished. Only the first call does anything.
    pub(super) fn prepare(&mut self) -> DbResult<()> {
        if self.phase >= Phase::Prepared {
            return Ok(());
        }
        self.phase = Phase::Prepared;

        for sink in &mut self.sinks {
            sink.deleted.after_loads(&mut *self.connection)?;
        }
        self.run_user_sql("post_sql", |options| &options.post_sql)?;
        self.complete_receipt()?;
        self.check_deferred_constraints()
    }

    fn check_deferred_constraints(&mut self) -> DbResult<()> {
        for sink in &self.sinks {
            sink.deleted.before_commit(&mut *self.connection)?;
        }
        self.connection.prepare()
    }

    /// Every sink calls this, and only the first call commits. `database` is the name for messages.
    pub(super) fn commit(&mut self, database: &str) -> Result<()> {
        if self.phase == Phase::Committed {
            return Ok(());
        }
        if self.is_dry_run {
            return Err(Error::new(
                ErrorKind::Internal,
                database,
                "a dry run commits nothing",
            ));
        }
        self.connection.disable_cancel();

        failpoint::reach("database.before-commit")?;
        failpoint::reach("database.commit-lost").map_err(|error| in_doubt(database, error))?;
        match self.connection.commit() {
            Ok(()) => tracing::info!(database, "committed"),
            Err(error) if error.is_interruption() => return Err(in_doubt(database, error.message)),
            Err(error) => return Err(error.at(database)),
        }

        self.phase = Phase::Committed;
        self.created_tables.clear();
        failpoint::reach("database.answer-lost").map_err(|error| in_doubt(database, error))
    }
}

fn in_doubt(database: &str, cause: impl std::fmt::Display) -> Error {
    tracing::warn!(database, "the answer to COMMIT was lost");
    Error::new(ErrorKind::InDoubt, database, cause)
}

impl Drop for TransactionState {
    fn drop(&mut self) {
        self.connection.disable_cancel();
        if !matches!(self.phase, Phase::Collecting | Phase::Committed) {
            tracing::debug!("rolling back");
            _ = self.connection.rollback();
        }

        // Without advisory locks, another run may have filled a table that this run created.
        self.created_tables.retain(|table| {
            let count = Statement::plain(&format!("SELECT count(*) FROM {table}"));
            matches!(self.connection.query_count(&count), Ok(0))
        });
        for table in self.created_tables.iter().rev().chain(&self.scratch_tables) {
            _ = self.connection.run(&format!("DROP TABLE {table}"));
        }
    }
}
