//! Sets up DataFusion for one attempt at a query, and plans the query.

use std::sync::Arc;

use datafusion::{
    common::{TableReference, plan_err},
    error::Result,
    execution::{SessionStateBuilder, memory_pool::FairSpillPool, runtime_env::RuntimeEnvBuilder},
    logical_expr::LogicalPlan,
    prelude::{SQLOptions, SessionConfig, SessionContext},
    sql::{parser::Statement, sqlparser::ast},
};
use futures::FutureExt;
use rowstep_core::ResourceLimits;

use crate::{Query, TableSource, functions, semantics, table_provider::InputTable};

/// The memory that one partition needs in order to be worth having.
const BYTES_PER_PARTITION: usize = 32 << 20;

/// A trade between speed and memory. A hash join cannot spill, and a sort holds one batch of each
/// run that it merges.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ExecutionStrategy {
    prefers_hash_join: bool,
    batch_rows: usize,
}

impl ExecutionStrategy {
    pub const FASTEST: ExecutionStrategy = ExecutionStrategy {
        prefers_hash_join: true,
        batch_rows: 8192,
    };

    /// The strategies to start again with, in order, when a query runs out of memory.
    pub const FALLBACKS: [ExecutionStrategy; 2] = [
        ExecutionStrategy {
            prefers_hash_join: false,
            batch_rows: 1024,
        },
        ExecutionStrategy {
            prefers_hash_join: false,
            batch_rows: 64,
        },
    ];
}

impl Query {
    /// A session in which each input is a table over the matching item of `tables`.
    pub(crate) fn session(
        &self,
        tables: &[Arc<dyn TableSource>],
        strategy: ExecutionStrategy,
    ) -> Result<SessionContext> {
        let runtime = RuntimeEnvBuilder::new()
            .with_memory_pool(Arc::new(FairSpillPool::new(self.memory)))
            .with_max_temp_directory_size(u64::MAX)
            .build_arc()?;
        let builder = SessionStateBuilder::new()
            .with_config(config(self.memory, strategy))
            .with_runtime_env(runtime)
            .with_default_features();
        let builder = functions::install(semantics::install(builder), self.memory, &self.externals);
        let session = SessionContext::new_with_state(builder.build());

        for (input, source) in self.inputs.iter().zip(tables) {
            let table = InputTable::new(&input.schema, source.clone());
            session.register_table(TableReference::bare(&*input.name), Arc::new(table))?;
        }
        Ok(session)
    }

    pub(crate) fn logical_plan(&self, session: &SessionContext) -> Result<LogicalPlan> {
        // Every table is registered, so planning has nothing to wait for.
        let statement = Statement::Statement(Box::new(ast::Statement::Query(self.syntax.clone())));
        let Some(plan) = session.state().statement_to_plan(statement).now_or_never() else {
            return plan_err!("a query can only read its inputs");
        };
        let plan = plan?;

        // Even a SELECT can write, with INTO.
        let read_only = SQLOptions::new()
            .with_allow_ddl(false)
            .with_allow_dml(false)
            .with_allow_statements(false);
        read_only.verify_plan(&plan)?;
        Ok(plan)
    }
}

fn config(memory: usize, strategy: ExecutionStrategy) -> SessionConfig {
    // With only one partition, DataFusion would never choose a join that can spill.
    let max_partitions = (memory / BYTES_PER_PARTITION).max(2);
    let partitions = ResourceLimits::threads().clamp(2, max_partitions);
    let mut config = SessionConfig::new()
        .with_target_partitions(partitions)
        .with_batch_size(strategy.batch_rows);

    let options = config.options_mut();
    options.sql_parser.parse_float_as_decimal = true;
    options.sql_parser.map_string_types_to_utf8view = false;
    // `plan::order` decides which of these sorts are needed.
    options.sql_parser.enable_subquery_sort_elimination = false;
    options.execution.sort_spill_reservation_bytes = memory / 16 / partitions;
    options.optimizer.prefer_hash_join = strategy.prefers_hash_join;
    // `plan::join_order` chooses the input that a join holds in memory.
    options.optimizer.join_reordering = false;
    // A scan already uses several threads. Without this, a query that only filters keeps the order
    // of its rows.
    options.optimizer.enable_round_robin_repartition = false;
    config
}
