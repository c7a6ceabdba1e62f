//! The staged paths, on which rows are copied into a staging table and applied from there.

use rowstep_core::{Block, RowError, Spool};

use super::TableWriter;
use crate::{
    error::DbResult,
    write::{
        LoadMode,
        batch::Batch,
        self_reference::Hierarchy,
        staging_table::{RowId, RowState, StagingTable},
    },
};

pub(super) struct UnorderedRows {
    blocks: Spool,
    hierarchy: Hierarchy,
}

impl TableWriter {
    /// Does some work on the staging table, which is created when it is first needed.
    pub(super) fn with_batch<T>(
        &mut self,
        work: impl FnOnce(&mut Batch) -> DbResult<T>,
    ) -> DbResult<T> {
        let mut state = self.transaction.lock();
        let staging = match self
            .staging
            .take()
            .or_else(|| state.sink(self.id).precreated_staging.take())
        {
            Some(staging) => staging,
            None => StagingTable::create_for_load(&mut *state.connection, &self.load)?,
        };

        let unfinished_tables = state.unfinished_tables();
        let has_post_sql = state.has_post_sql();
        work(&mut Batch {
            connection: &mut *state.connection,
            load: &self.load,
            staging: self.staging.insert(staging),
            results: &mut self.results,
            cancel: &self.transaction.cancel,
            rejects_left: self.rejects_left.unwrap_or(0),
            unfinished_tables,
            has_post_sql,
        })
    }

    /// Copies rows into the staging table. `depths` has each row's depth in a self-referencing
    /// table.
    pub(super) fn stage(
        &mut self,
        rows: &Block,
        first_row: u64,
        depths: Option<&[u64]>,
    ) -> DbResult<()> {
        let ids: Vec<RowId> = (0..rows.len())
            .map(|index| {
                RowId::new(
                    first_row + index as u64,
                    depths.map_or(0, |depths| depths[index]),
                )
            })
            .collect();
        let all_columns: Vec<usize> = (0..self.load.staged.len()).collect();
        let refusals = self.with_batch(|batch| {
            if let Some(keys) = &mut batch.staging.keys_for_one_statement {
                keys.add(rows, &batch.load.key);
            }
            batch.stage(rows, &all_columns, &ids, RowState::Pending)
        })?;

        // These rows have a value that even the staging table refuses, such as a malformed uuid.
        for refusal in refusals {
            let index = refusal.index;
            self.results
                .refused
                .insert(first_row + index as u64, RowError::for_row(refusal.reason));

            let key_schema = self
                .load
                .key
                .iter()
                .map(|&column| rows.schema()[column].clone())
                .collect();
            self.stage_retained_keys(
                &rows
                    .slice(index..index + 1)
                    .project(&key_schema, &self.load.key)?,
            )?;
        }
        Ok(())
    }

    /// Stages the keys of rejected rows, so that `close_missing` counts them as present.
    pub(super) fn stage_retained_keys(&mut self, keys: &Block) -> DbResult<()> {
        if !self.load.closes_missing_keys() {
            return Ok(());
        }

        let ids: Vec<RowId> = (self.retained_keys..)
            .take(keys.len())
            .map(RowId::for_retained_key)
            .collect();
        self.retained_keys += keys.len() as u64;
        self.with_batch(|batch| batch.stage(keys, &batch.load.key, &ids, RowState::Refused))?;
        Ok(())
    }

    pub(super) fn hold_back(&mut self, rows: &Block) -> DbResult<()> {
        let unordered = self.unordered.get_or_insert_with(|| UnorderedRows {
            blocks: Spool::default(),
            hierarchy: Hierarchy::new(&self.load),
        });

        unordered.hierarchy.add(rows);
        unordered.blocks.push(rows.clone())?;
        Ok(())
    }

    fn stage_held_back_rows(&mut self) -> DbResult<()> {
        let Some(UnorderedRows {
            mut blocks,
            hierarchy,
        }) = self.unordered.take()
        else {
            return Ok(());
        };

        let depths = hierarchy.depths();
        let first_row = self.rows_received - depths.len() as u64;
        let mut offset = 0;
        while let Some(rows) = blocks.pop()? {
            self.stage(&rows, first_row + offset as u64, Some(&depths[offset..]))?;
            offset += rows.len();
        }
        Ok(())
    }

    /// Applies every row that has been received and not yet applied. `has_refused_row` says that
    /// the database is already known to refuse one of them.
    pub(super) fn apply_staged(&mut self, has_refused_row: bool) -> DbResult<()> {
        self.stage_held_back_rows()?;

        let now = self.transaction.now;
        let rows_received = self.rows_received;
        self.with_batch(|batch| {
            let load = batch.load;
            if batch.try_upsert_in_one_statement()? {
                batch.staging.first_unapplied_row = rows_received;
                return Ok(());
            }
            if load.needs_all_rows() {
                batch.analyze()?;
            }

            batch.with_immediate_constraints(|batch| match &load.mode {
                LoadMode::Insert | LoadMode::Replace(_) => batch.insert(has_refused_row),
                LoadMode::Update | LoadMode::Upsert | LoadMode::Delete => batch.merge(),
                LoadMode::History(history) => batch.add_history(history, now),
            })?;

            // The other modes still need their rows, for generated values and `close_missing`.
            if load.only_inserts() {
                batch.clear()?;
            }
            batch.staging.first_unapplied_row = rows_received;
            Ok(())
        })
    }
}
