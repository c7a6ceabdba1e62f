//! The table writer: it takes one sink's blocks, and reports what became of each row.
//!
//! # Algorithm
//!
//! Rows are numbered from 0 as they arrive. Each block then takes one of three paths:
//!
//! 1. **Direct.** A plain insert goes straight into the table with the driver's bulk load, inside a
//!    savepoint. If the database refuses the block, the writer looks for the refused rows: by the
//!    second path if a key is the likely cause, and otherwise by bisection.
//! 2. **Staged.** An insert that needs SQL, such as expressions or generated keys, is copied into a
//!    staging table and applied from there at once. Duplicate keys and missing parents are found
//!    with one query each (`precheck`), and any other refusal by bisection.
//! 3. **Staged until the end.** In the other modes, a row's result depends on later rows, because
//!    the last row of a key wins. All rows are staged, and applied in `finish`. The rows of a table
//!    that refers to itself wait in a spool, because they are staged parents first.
//!
//! On the first two paths `write` returns each block's result. On the third it returns `None`, and
//! the runner keeps the blocks and asks for `deferred_result` after `finish`.
//!
//! # What must stay true
//!
//! - Every row is loaded, refused with a reason, or counted as changing nothing, exactly once.
//! - A refused row leaves no trace, because every attempt runs in a savepoint.
//! - The result does not depend on the block size. Early commits fall on exact row numbers.
//! - Results are reported in row order.
//! - Once more rows are refused than the run allows, the writer stops loading and commits nothing
//!   more. The runner fails the run when it sees those rejects.
//! - A load in which no row was accepted removes nothing, unless it has `allow_empty`.

mod direct;
mod finish;
mod new_key;
mod report;
mod staged;

use std::sync::Arc;

use rowstep_core::{
    Block, Error, ErrorKind, Result, RowDiff, SinkWriter, StagedFile, Watermark, WatermarkQuery,
    WriteResult,
};

use self::{new_key::NewKey, staged::UnorderedRows};
use super::{
    LoadSpec, Transaction, batch::RowResults, staging_table::StagingTable, transaction::SinkId,
    watermarks::TableWatermarks,
};
use crate::error::{DbError, DbResult, DbResultExt};

pub(crate) struct TableWriter {
    transaction: Arc<Transaction>,
    id: SinkId,
    load: Arc<LoadSpec>,
    /// `None` in a dry run, whatever the sink says.
    commit_every: Option<usize>,
    staging: Option<StagingTable>,
    /// The rows of a table that refers to itself, which are staged once their order is known.
    unordered: Option<UnorderedRows>,
    new_key: NewKey,
    /// The results that have not been reported yet.
    results: RowResults,
    /// How many more refusals the run allows. `None` once there have been too many.
    rejects_left: Option<u64>,

    rows_received: u64,
    rows_reported: u64,
    refusals_reported: u64,
    /// The generated values of the rows before this one have been fetched.
    generated_fetched_until: u64,
    /// How many keys have been staged only to keep `close_missing` from closing them.
    retained_keys: u64,
    /// Whether `close_missing` must close no key at all, because rows were rejected upstream.
    retains_all_keys: bool,
}

impl TableWriter {
    /// The load must have been added to the transaction.
    pub(crate) fn new(transaction: &Arc<Transaction>, load: &Arc<LoadSpec>) -> Result<TableWriter> {
        let mut state = transaction.lock();
        let Some(id) = state.find_sink(load) else {
            return Err(Error::new(
                ErrorKind::Internal,
                load.label(),
                "it is not part of the run's transaction",
            ));
        };

        Ok(TableWriter {
            transaction: transaction.clone(),
            id,
            load: load.clone(),
            commit_every: load.options.commit_every.filter(|_| !state.is_dry_run),
            staging: None,
            unordered: None,
            new_key: NewKey::Undecided,
            results: RowResults::default(),
            rejects_left: Some(state.sink(id).options.max_rejects),
            rows_received: 0,
            rows_reported: 0,
            refusals_reported: 0,
            generated_fetched_until: 0,
            retained_keys: 0,
            retains_all_keys: false,
        })
    }

    fn error(&self, error: DbError) -> Error {
        error.at(self.load.label())
    }

    fn write_block(&mut self, rows: &Block) -> DbResult<Option<WriteResult>> {
        if !rows.is_empty() {
            self.transaction.lock().start_sink(self.id)?;
        }

        // The block is split where an early commit is due.
        let interval = self.commit_every.unwrap_or(usize::MAX);
        let mut start = 0;
        while start < rows.len() {
            let until_commit = interval - (self.rows_received % interval as u64) as usize;
            let end = rows.len().min(start.saturating_add(until_commit));
            self.write_rows(&rows.slice(start..end))?;
            start = end;
        }

        if self.load.needs_all_rows() {
            return Ok(None);
        }
        self.report(rows.len()).map(Some)
    }

    /// Takes rows among which no early commit falls, except after the last.
    fn write_rows(&mut self, rows: &Block) -> DbResult<()> {
        let first_row = self.rows_received;
        self.rows_received += rows.len() as u64;
        if self.rejects_left.is_none() {
            return Ok(());
        }

        let refused_before = self.results.refused.len();
        if self.load.table.refers_to_itself() {
            self.hold_back(rows)?;
        } else if self.load.is_direct() {
            self.drop_new_key_if_large()?;
            self.insert_directly(rows, first_row)?;
        } else {
            self.stage(rows, first_row, None)?;
            if !self.load.needs_all_rows() {
                self.apply_staged(false)?;
            }
        }

        let is_commit_due = self
            .commit_every
            .is_some_and(|interval| self.rows_received.is_multiple_of(interval as u64));
        if is_commit_due && self.load.needs_all_rows() {
            self.apply_staged(false)?;
        }
        self.count_refusals_since(refused_before);

        if is_commit_due && self.rejects_left.is_some() {
            self.transaction.lock().commit_early()?;
        }
        Ok(())
    }

    fn count_refusals_since(&mut self, refused_before: usize) {
        let new_refusals = (self.results.refused.len() - refused_before) as u64;
        self.rejects_left = self
            .rejects_left
            .and_then(|left| left.checked_sub(new_refusals));
    }
}

impl SinkWriter for TableWriter {
    fn begin(&mut self) -> Result<()> {
        self.transaction.begin().map_err(|error| self.error(error))
    }

    fn lock_watermarks(&mut self, query: &WatermarkQuery) -> Result<Vec<Watermark>> {
        let watermarks = TableWatermarks::for_load(&self.load);
        self.transaction
            .with_connection(|connection| watermarks.lock_and_read(connection, query))
            .at(self.load.label())
    }

    fn has_rows(&mut self) -> Result<bool> {
        let has_rows = self
            .transaction
            .with_connection(|connection| {
                connection.if_permitted(|connection| self.load.table_has_rows(connection))
            })
            .at(self.load.label())?;
        Ok(has_rows == Some(true))
    }

    fn writes_receipt(&self) -> bool {
        self.transaction.lock().writes_receipt()
    }

    fn write(&mut self, rows: &Block) -> Result<Option<WriteResult>> {
        self.write_block(rows).map_err(|error| self.error(error))
    }

    fn retain_keys(&mut self, keys: &Block) -> Result<()> {
        self.stage_retained_keys(keys)
            .map_err(|error| self.error(error))
    }

    fn retain_all_keys(&mut self) {
        self.retains_all_keys = self.load.closes_missing_keys();
    }

    fn finish(&mut self) -> Result<u64> {
        self.finish_load().map_err(|error| self.error(error))
    }

    fn deferred_result(&mut self, rows: usize) -> Result<WriteResult> {
        self.report(rows).map_err(|error| self.error(error))
    }

    fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        if self.load.options.has_user_sql() && self.transaction.lock().skips_user_sql() {
            notes.push(
                "`pre_sql` and `post_sql` were left out, since this database may commit them"
                    .into(),
            );
        }
        if self.retains_all_keys {
            notes.push(
                "`close_missing` closed no key, because rows were rejected upstream \
                 and any missing key may be theirs"
                    .into(),
            );
        }
        notes
    }

    fn is_partial(&self) -> bool {
        self.transaction.lock().is_partial
    }

    fn has_failed_on_late_check(&self) -> bool {
        matches!(self.new_key, NewKey::Violated)
    }

    fn prepare(&mut self) -> Result<Option<StagedFile>> {
        // This prepares every table of the transaction, so an error names only the database.
        self.transaction
            .lock()
            .prepare()
            .at(self.load.database.name())?;
        Ok(None)
    }

    fn save_watermark(&mut self, watermark: &Watermark) -> Result<()> {
        let watermarks = TableWatermarks::for_load(&self.load);
        self.transaction
            .with_connection(|connection| watermarks.write(connection, watermark))
            .at(self.load.label())
    }

    fn diff(&mut self) -> Result<Option<RowDiff>> {
        self.transaction.diff(self.id).at(self.load.label())
    }

    fn commit(self: Box<Self>) -> Result<()> {
        self.transaction.lock().commit(self.load.database.name())
    }
}
