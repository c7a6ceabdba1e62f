//! Executes a query, and turns its result into blocks.
//!
//! A query first runs with the fastest strategy. If it runs out of memory, it starts again from its
//! first row with a strategy that needs less. That is only possible while its consumer can take
//! back the rows that it has already received.

use std::{sync::Arc, time::Duration};

use arrow_array::RecordBatch;
use datafusion::{error::DataFusionError, physical_plan::execute_stream};
use futures::StreamExt;
use rowstep_core::{
    Block, CancellationToken, Error, ErrorKind, OriginSource, Origins, ResourceLimits, Result,
    Spool,
};

use crate::{
    Query, TableSource, limits, plan::arrange_joins, session::ExecutionStrategy,
    types::from_query_array,
};

const CANCEL_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Receives the result of a query.
trait Consumer {
    /// Returns false if it wants no more rows.
    fn push(&mut self, block: Block) -> Result<bool>;

    /// Discards the rows so far. Returns false if it cannot.
    fn try_restart(&mut self) -> bool;
}

/// Collects the whole result, in blocks of at most `block_size` rows.
struct Collector {
    spool: Spool,
    block_size: usize,
}

impl Consumer for Collector {
    fn push(&mut self, block: Block) -> Result<bool> {
        for start in (0..block.len()).step_by(self.block_size) {
            let end = block.len().min(start.saturating_add(self.block_size));
            if end - start == block.len() {
                self.spool.push(block.clone())?;
            } else {
                // A slice would keep the whole block in memory, and count as that large.
                let rows: Vec<u32> = (start as u32..end as u32).collect();
                self.spool.push(block.take(&rows)?)?;
            }
        }
        Ok(true)
    }

    fn try_restart(&mut self) -> bool {
        self.spool = Spool::default();
        true
    }
}

/// Passes each block on at once.
struct Forwarder<'a> {
    on_block: &'a mut dyn FnMut(Block) -> Result<bool>,
    has_sent_rows: bool,
}

impl Consumer for Forwarder<'_> {
    fn push(&mut self, block: Block) -> Result<bool> {
        self.has_sent_rows |= !block.is_empty();
        (self.on_block)(block)
    }

    fn try_restart(&mut self) -> bool {
        !self.has_sent_rows
    }
}

/// Why an attempt failed.
#[derive(Debug)]
enum AttemptError {
    Query(DataFusionError),
    /// A cancellation, or an error in converting or consuming the result.
    Other(Error),
}

impl AttemptError {
    fn is_out_of_memory(&self) -> bool {
        let AttemptError::Query(error) = self else {
            return false;
        };
        matches!(error.find_root(), DataFusionError::ResourcesExhausted(_))
    }
}

impl From<DataFusionError> for AttemptError {
    fn from(error: DataFusionError) -> AttemptError {
        AttemptError::Query(error)
    }
}

impl From<Error> for AttemptError {
    fn from(error: Error) -> AttemptError {
        AttemptError::Other(error)
    }
}

impl Query {
    /// Returns the whole result, in blocks of at most `block_size` rows. `tables` has the rows of
    /// each input, and `component` is the name that the result's rows get as their origin.
    pub fn run(
        &self,
        component: &str,
        tables: &[Arc<dyn TableSource>],
        block_size: usize,
        cancel: &CancellationToken,
    ) -> Result<Spool> {
        let mut collector = Collector {
            spool: Spool::default(),
            block_size,
        };
        Execution::new(self, component, tables, cancel).run(&mut collector)?;
        Ok(collector.spool)
    }

    /// Passes the rows to `on_block` as they are produced, until it returns false. It is called at
    /// least once, with an empty block if the result has no rows.
    pub fn stream(
        &self,
        tables: &[Arc<dyn TableSource>],
        cancel: &CancellationToken,
        on_block: &mut dyn FnMut(Block) -> Result<bool>,
    ) -> Result<()> {
        Execution::new(self, "the query", tables, cancel).run(&mut Forwarder {
            on_block,
            has_sent_rows: false,
        })
    }
}

struct Execution<'a> {
    query: &'a Query,
    tables: &'a [Arc<dyn TableSource>],
    cancel: &'a CancellationToken,
    origin: Arc<OriginSource>,
}

impl<'a> Execution<'a> {
    fn new(
        query: &'a Query,
        name: &str,
        tables: &'a [Arc<dyn TableSource>],
        cancel: &'a CancellationToken,
    ) -> Execution<'a> {
        Execution {
            query,
            tables,
            cancel,
            origin: Arc::new(OriginSource::Query(name.to_owned())),
        }
    }

    fn run(&self, consumer: &mut dyn Consumer) -> Result<()> {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(ResourceLimits::threads())
            .thread_stack_size(limits::WORKER_STACK)
            .enable_time()
            .build()
            .map_err(|error| Error::io("starting threads", &error))?;

        // Each attempt plans the query again, on this thread.
        let result = stacker::grow(limits::PLANNER_STACK, || {
            runtime.block_on(self.attempt_until_it_fits(consumer))
        });
        // Scans that are still running hold only shared inputs, so nothing has to wait for them.
        runtime.shutdown_background();

        result.map_err(|error| {
            let kind = if error.is_out_of_memory() {
                ErrorKind::Limit
            } else {
                ErrorKind::Data
            };
            match error {
                AttemptError::Query(error) => {
                    Error::new(kind, "query", self.query.describe_error(&error))
                }
                AttemptError::Other(error) => error,
            }
        })
    }

    async fn attempt_until_it_fits(
        &self,
        consumer: &mut dyn Consumer,
    ) -> std::result::Result<(), AttemptError> {
        let mut result = self.attempt(ExecutionStrategy::FASTEST, consumer).await;

        for strategy in ExecutionStrategy::FALLBACKS {
            if !result.as_ref().is_err_and(AttemptError::is_out_of_memory)
                || !consumer.try_restart()
            {
                break;
            }
            tracing::info!(?strategy, "the query ran out of memory, and starts again");
            result = self.attempt(strategy, consumer).await;
        }
        result
    }

    async fn attempt(
        &self,
        strategy: ExecutionStrategy,
        consumer: &mut dyn Consumer,
    ) -> std::result::Result<(), AttemptError> {
        let session = self.query.session(self.tables, strategy)?;
        let state = session.state();
        let plan = arrange_joins(state.optimize(&self.query.logical_plan(&session)?)?)?;
        let plan = state
            .query_planner()
            .create_physical_plan(&plan, &state)
            .await?;
        let mut batches = execute_stream(plan, session.task_ctx())?;

        let mut row_count = 0;
        loop {
            self.cancel.check()?;
            let Ok(next) = tokio::time::timeout(CANCEL_POLL_INTERVAL, batches.next()).await else {
                continue;
            };
            let Some(batch) = next.transpose()? else {
                break;
            };
            if batch.num_rows() == 0 {
                continue;
            }

            if !consumer.push(self.to_block(&batch, row_count)?)? {
                return Ok(());
            }
            row_count += batch.num_rows() as u64;
        }

        if row_count == 0 {
            consumer.push(self.to_block(&RecordBatch::new_empty(batches.schema()), 0)?)?;
        }
        Ok(())
    }

    fn to_block(&self, batch: &RecordBatch, rows_before: u64) -> Result<Block> {
        let schema = &self.query.columns;

        let mut arrays = Vec::new();
        for (array, column) in batch.columns().iter().zip(schema.iter()) {
            let converted = from_query_array(array, column.ty);
            arrays
                .push(converted.map_err(|error| error.within(format!("column {}", column.name)))?);
        }

        let numbers = (rows_before + 1..).take(batch.num_rows()).collect();
        Block::new(
            schema.clone(),
            arrays,
            Origins {
                source: self.origin.clone(),
                numbers,
            },
        )
    }
}
