//! The end of a load, which applies the rows that have waited and guards against emptying a table.

use rowstep_core::{ErrorKind, RowSet};

use super::TableWriter;
use crate::{
    error::{DbError, DbResult},
    write::dry_run::Snapshots,
};

const EMPTY_REPLACE: &str = "a replace would leave nothing in place of the old ones";

impl TableWriter {
    /// Returns how many rows were accepted but changed nothing.
    pub(super) fn finish_load(&mut self) -> DbResult<u64> {
        let load = self.load.clone();

        // If the delete cannot be rolled back, this check has to come before it.
        if load.is_replace() && !load.table.can_roll_back {
            self.require_accepted_rows(EMPTY_REPLACE)?;
        }
        self.transaction.lock().start_sink(self.id)?;

        if load.needs_all_rows() && self.rejects_left.is_some() {
            self.apply_at_end()?;
        }

        let deleted = self.transaction.lock().sink(self.id).deleted.count;
        if deleted > 0 {
            self.require_accepted_rows(EMPTY_REPLACE)?;
        }

        if let Some(history) = load.history()
            && history.closes_missing
            && !self.retains_all_keys
        {
            let now = self.transaction.now;
            if self.with_batch(|batch| batch.close_missing(history, now))? > 0 {
                self.require_accepted_rows("`close_missing` would close every key")?;
            }
        }

        self.build_new_key()?;
        self.transaction.lock().finish_sink(self.id)?;
        Ok(self.results.unchanged)
    }

    fn apply_at_end(&mut self) -> DbResult<()> {
        let refused_before = self.results.refused.len();
        let before = self.snapshot_staged_keys()?;

        self.apply_staged(false)?;

        if let Some(after) = self.snapshot_staged_keys()? {
            self.transaction.lock().sink(self.id).snapshots = Snapshots {
                before,
                after: Some(after),
            };
        }
        self.count_refusals_since(refused_before);
        Ok(())
    }

    /// For a dry run. Without a staging table no row has arrived, so none changes.
    fn snapshot_staged_keys(&self) -> DbResult<Option<RowSet>> {
        let Some(staging) = &self.staging else {
            return Ok(None);
        };
        self.transaction
            .lock()
            .snapshot_staged_keys(self.id, staging, &self.transaction.cancel)
    }

    /// For a load that removes rows: fails if no row was accepted, which is far more often an
    /// accident than intended. `harm` says what the load would do.
    fn require_accepted_rows(&self, harm: &str) -> DbResult<()> {
        let refused = self.results.refused.len() as u64 + self.refusals_reported;
        let has_accepted_rows = self.rows_received != refused;
        // With too many rejects the run fails anyway, and for a more useful reason.
        if has_accepted_rows || self.load.options.allows_empty || self.rejects_left.is_none() {
            return Ok(());
        }

        let message = if self.rows_received > 0 {
            format!("every row was rejected, so {harm}")
        } else {
            format!("no rows arrived, so {harm}; `allow_empty = true` allows that")
        };
        Err(DbError::failed(ErrorKind::Data, message))
    }
}
