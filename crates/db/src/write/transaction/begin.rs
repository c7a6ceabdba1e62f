//! Begins the transaction: takes its locks, and creates the missing tables.

use super::{SinkState, TransactionState};
use crate::write::{
    LoadMode, LoadSpec, receipts::Receipts, staging_table::StagingTable,
    watermarks::TableWatermarks,
};
use crate::{connection::Access, error::DbResult};

impl SinkState {
    /// The locks on the sink's table and on its watermarks.
    fn lock_names(&self) -> Vec<String> {
        let SinkState { load, options, .. } = self;
        let mut names = Vec::new();

        if !load.options.is_parallel || load.creates_table {
            names.push(format!(
                "table {}",
                load.table.name.to_string().to_lowercase()
            ));
        }
        for query in &options.watermarks {
            names.push(TableWatermarks::for_load(load).lock_name(query.lock_name()));
        }
        names
    }
}

impl TransactionState {
    pub(super) fn begin(&mut self) -> DbResult<()> {
        tracing::debug!(
            sinks = self.sinks.len(),
            dry_run = self.is_dry_run,
            "beginning a transaction"
        );
        if self.has_transactional_ddl() {
            self.connection.begin(Access::Write)?;
        }

        self.set_idle_timeout()?;
        self.take_advisory_locks()?;
        self.create_tables()?;
        if !self.postpones_receipt() {
            self.create_receipts_table()?;
        }
        self.create_cluster_lock_tables();

        if !self.has_transactional_ddl() {
            self.connection.begin(Access::Write)?;
        }
        self.take_cluster_locks()?;
        if !self.postpones_receipt() {
            self.add_receipt()?;
        }
        self.lock_tables()
    }

    pub(super) fn set_idle_timeout(&mut self) -> DbResult<()> {
        if let Some(sql) = self.dialect.sql().set_idle_timeout(self.idle_timeout()) {
            self.connection.run(&sql)?;
        }
        Ok(())
    }

    /// Keeps out other runs that load the same tables or use the same watermarks.
    pub(super) fn take_advisory_locks(&mut self) -> DbResult<()> {
        let mut names: Vec<String> = self.sinks.iter().flat_map(SinkState::lock_names).collect();
        names.sort();
        names.dedup();

        let database = self.connection.identity()?;
        let idle_timeout = self.idle_timeout();
        if let Some(receipt) = &self.receipt {
            Receipts::lock(&mut *self.connection, &receipt.id, idle_timeout)?;
        }
        for name in names {
            self.connection
                .advisory_lock(&format!("{database} {name}"), idle_timeout)?;
        }
        Ok(())
    }

    /// A dry run commits nothing, so it cannot spoil another run's result.
    fn needs_cluster_locks(&self) -> bool {
        self.connection.is_cluster_node() && !self.is_dry_run
    }

    fn create_cluster_lock_tables(&mut self) {
        if !self.needs_cluster_locks() {
            return;
        }

        let idle_timeout = self.idle_timeout();
        for sink in &self.sinks {
            // The user may not be allowed to. If the connection was lost, the next statement fails.
            _ = Receipts::for_load(&sink.load).create_table(&mut *self.connection, idle_timeout);
        }
    }

    /// Makes this run conflict with those on other nodes, which advisory locks do not reach.
    pub(super) fn take_cluster_locks(&mut self) -> DbResult<()> {
        if !self.needs_cluster_locks() {
            return Ok(());
        }

        for sink in &self.sinks {
            // Parallel loads take turns to create their table, which has happened by now.
            if sink.load.options.is_parallel && sink.options.watermarks.is_empty() {
                continue;
            }
            let receipts = Receipts::for_load(&sink.load);
            for name in sink.lock_names() {
                receipts.lock_in_cluster(&mut *self.connection, &name)?;
            }
        }
        Ok(())
    }

    /// Keeps out the writes of other programs, where they would spoil the result.
    pub(super) fn lock_tables(&mut self) -> DbResult<()> {
        let mut tables = Vec::new();
        for SinkState { load, .. } in &self.sinks {
            let depends_on_absent_rows = matches!(
                load.mode,
                LoadMode::Replace(_) | LoadMode::Upsert | LoadMode::History(_)
            );
            if depends_on_absent_rows && !load.options.is_parallel {
                tables.push(&load.table.sql);
            }
        }
        tables.sort();

        for table in tables {
            if let Some(sql) = self.dialect.sql().lock_table(table) {
                self.connection.run(&sql)?;
            }
        }
        Ok(())
    }

    fn create_tables(&mut self) -> DbResult<()> {
        let idle_timeout = self.idle_timeout();

        for id in self.sink_ids() {
            let load = self.sink(id).load.clone();
            if load.creates_table {
                self.sink(id).has_created_table = self.create_target_table(&load)?;
            }

            let queries = self.sink(id).options.watermarks.clone();
            if !queries.is_empty() {
                TableWatermarks::for_load(&load).create_table(
                    &mut *self.connection,
                    &queries,
                    idle_timeout,
                )?;
            }

            if !self.dialect.capabilities().has_temporary_tables && !load.is_direct() {
                let staging = StagingTable::create(&mut *self.connection, &load)?;
                self.scratch_tables.push(staging.table.sql.clone());
                self.sink(id).precreated_staging = Some(staging);
            }
        }
        Ok(())
    }

    /// Returns whether it has created the real table.
    fn create_target_table(&mut self, load: &LoadSpec) -> DbResult<bool> {
        // A dry run must leave nothing behind, even if it is killed.
        if self.is_dry_run && !self.has_transactional_ddl() {
            let sql = load.table.create_sql(self.dialect, &[]);
            self.connection
                .run(&sql.replacen("TABLE", "TEMPORARY TABLE", 1))?;
            return Ok(false);
        }
        if self.connection.has_table(&load.table.name)? {
            return Ok(false);
        }

        // Any rows that the watermarks count as delivered were dropped with an earlier table.
        TableWatermarks::for_load(load).delete_all(&mut *self.connection)?;

        tracing::info!(table = %load.table.name, "creating a table");
        let is_created = self.connection.create_table(&load.table)?;
        if is_created && !self.has_transactional_ddl() {
            self.created_tables.push(load.table.sql.clone());
        }
        Ok(is_created)
    }
}
