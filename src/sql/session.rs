//! Checking a query against the structures of its inputs, and running it over their rows.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use datafusion::{
    common::{SchemaError, TableReference, tree_node::TreeNodeRecursion},
    error::DataFusionError,
    execution::{SessionStateBuilder, memory_pool::FairSpillPool, runtime_env::RuntimeEnvBuilder},
    logical_expr::LogicalPlan,
    prelude::{SQLOptions, SessionConfig, SessionContext},
    sql::{parser, sqlparser::ast},
};
use futures::{FutureExt, StreamExt};

use super::{
    arithmetic::{Planner, functions},
    reading::{Reading, read},
    tables::{Rows, Table},
    types::{array_in, array_out, inward, outward},
};
use crate::{
    db::Statement,
    flow::{Block, Cancel, Error, Origins, Result, Source, Spool},
    model::{Column, Columns, Problem, Type, suggestion},
};

/// Small blocks are joined up to this many rows, since each costs about as much as a large one.
const BATCH: usize = 8192;

/// How a query is run. A hash join cannot spill, and a sort holds a batch of each run that it merges. So where one way
/// outgrows the memory, the query starts again in the next.
#[derive(Clone, Copy)]
struct Way {
    joins_by_hash: bool,
    batch: usize,
}

const WAYS: [Way; 3] = [
    Way { joins_by_hash: true, batch: BATCH },
    Way { joins_by_hash: false, batch: 1024 },
    Way { joins_by_hash: false, batch: 64 },
];

struct Input {
    name: String,
    columns: Columns,
    /// The columns that the query reads.
    kept: Vec<usize>,
}

pub struct Query {
    tree: ast::Statement,
    inputs: Vec<Input>,
    /// The most bytes that joins, sorts and groups hold before they spill to disk.
    memory: usize,
    pub columns: Columns,
}

/// One input's rows so far.
#[derive(Default)]
pub struct Gathering {
    rows: Rows,
    small: Vec<Block>,
}

impl Query {
    pub fn new(
        statement: &Statement,
        inputs: &[(String, Columns)],
        memory: usize,
    ) -> std::result::Result<Query, Problem> {
        let Reading { tree, aliases } = read(statement)?;
        let input = |(name, columns): &(String, Columns)| Input {
            name: name.to_lowercase(),
            columns: columns.clone(),
            kept: Vec::new(),
        };
        let mut query = Query { tree, inputs: inputs.iter().map(input).collect(), memory, columns: Columns::default() };
        let empty: Vec<_> = inputs.iter().map(|_| Arc::default()).collect();
        let planned = query.plan(&empty, WAYS[0]).and_then(|(context, plan)| context.state().optimize(&plan));
        let plan = planned.map_err(|error| Problem::new(query.explain(&error)))?;
        let mut kept = vec![BTreeSet::new(); inputs.len()];
        _ = plan.apply_with_subqueries(|node| {
            let scan = if let LogicalPlan::TableScan(scan) = node { Some(scan) } else { None };
            if let Some((scan, at)) = scan.and_then(|scan| {
                Some((scan, query.inputs.iter().position(|input| input.name == scan.table_name.table())?))
            }) {
                kept[at].extend(scan.projection.clone().unwrap_or_else(|| (0..inputs[at].1.len()).collect()));
            }
            Ok(TreeNodeRecursion::Continue)
        });
        query.inputs.iter_mut().zip(kept).for_each(|(input, kept)| input.kept = kept.into_iter().collect());
        let read = || query.inputs.iter().flat_map(|input| input.kept.iter().map(|at| &input.columns[*at]));
        let has_numeric = read().any(|column| column.ty == Type::Numeric);
        let columns = plan.schema().fields().iter().map(|field| {
            let (ty, own) = (
                outward(field.data_type(), has_numeric),
                read().find(|column| column.name.to_lowercase() == *field.name()),
            );
            match (aliases.get(field.name()), own) {
                (None, Some(own)) if own.ty == ty => own.clone(),
                (alias, own) => Column::new(alias.or(own.map(|own| &own.name)).unwrap_or(field.name()), ty),
            }
        });
        query.columns = columns.collect();
        Ok(query)
    }

    fn plan(&self, rows: &[Arc<Rows>], way: Way) -> datafusion::error::Result<(SessionContext, LogicalPlan)> {
        // With one partition there would be no join that can spill.
        let partitions =
            std::thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, (self.memory >> 25).max(2)));
        let mut config = SessionConfig::new().with_target_partitions(partitions).with_batch_size(way.batch);
        let options = config.options_mut();
        (options.sql_parser.parse_float_as_decimal, options.sql_parser.map_string_types_to_utf8view) = (true, false);
        (options.optimizer.prefer_hash_join, options.execution.sort_spill_reservation_bytes) =
            (way.joins_by_hash, self.memory / 16 / partitions);
        let runtime = RuntimeEnvBuilder::new()
            .with_memory_pool(Arc::new(FairSpillPool::new(self.memory)))
            .with_max_temp_directory_size(u64::MAX);
        let mut builder = SessionStateBuilder::new()
            .with_config(config)
            .with_runtime_env(runtime.build_arc()?)
            .with_default_features();
        builder.expr_planners().get_or_insert_default().insert(0, Arc::new(Planner));
        builder.scalar_functions().get_or_insert_default().extend(functions());
        let context = SessionContext::new_with_state(builder.build());
        for (input, rows) in self.inputs.iter().zip(rows) {
            context.register_table(
                TableReference::bare(&*input.name),
                Arc::new(Table::new(&input.columns, &input.kept, rows.clone())),
            )?;
        }
        // All its tables are at hand, so planning has nothing to wait for.
        let plan =
            context.state().statement_to_plan(parser::Statement::Statement(Box::new(self.tree.clone()))).now_or_never();
        let plan = plan.unwrap_or_else(|| datafusion::common::plan_err!("a query can only read its inputs"))?;
        SQLOptions::new()
            .with_allow_ddl(false)
            .with_allow_dml(false)
            .with_allow_statements(false)
            .verify_plan(&plan)?;
        Ok((context, plan))
    }

    fn explain(&self, error: &DataFusionError) -> String {
        let message = match error.find_root() {
            DataFusionError::SchemaError(error, _)
                if let SchemaError::FieldNotFound { field, valid_fields } = &**error =>
            {
                format!(
                    "there is no column `{}`{}",
                    field.flat_name(),
                    suggestion(field.name(), valid_fields.iter().map(|field| field.name()))
                )
            }
            DataFusionError::Plan(message)
                if let Some(name) = message
                    .strip_prefix("table 'datafusion.public.")
                    .and_then(|rest| rest.strip_suffix("' not found")) =>
            {
                format!("no input is called `{name}`{}", suggestion(name, self.inputs.iter().map(|input| &*input.name)))
            }
            DataFusionError::ResourcesExhausted(_) => {
                format!("it needs more than {} MB at once; raise `memory`", self.memory >> 20)
            }
            DataFusionError::ArrowError(error, _) => error.to_string(),
            other => other.message().into_owned(),
        };
        message.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    pub fn gather(&self, input: usize, block: &Block, gathering: &mut Gathering) -> Result<()> {
        let Input { columns, kept, .. } = &self.inputs[input];
        let columns = kept.iter().map(|at| Column::new(&columns[*at].name, inward(columns[*at].ty))).collect();
        let block = block.with(columns, kept.iter().map(|at| array_in(block, *at)).collect::<Result<_>>()?)?;
        gathering.small.push(block);
        if gathering.small.iter().map(Block::len).sum::<usize>() >= BATCH / 2 { gathering.flush() } else { Ok(()) }
    }

    /// The whole result, in blocks of at most `block_size` rows.
    pub fn run(&self, component: &str, inputs: Vec<Gathering>, block_size: usize, cancel: &Cancel) -> Result<Spool> {
        let whole = |mut gathering: Gathering| gathering.flush().map(|()| Arc::new(gathering.rows));
        let (rows, source) =
            (inputs.into_iter().map(whole).collect::<Result<Vec<_>>>()?, Arc::new(Source::Query(component.to_owned())));
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .enable_time()
            .build()
            .map_err(|error| Error::io("starting threads", &error))?;
        let attempt = |way| runtime.block_on(self.execute(&rows, way, &source, block_size, cancel));
        let result = WAYS[1..].iter().fold(attempt(WAYS[0]), |result, way| match result {
            Err(error) if matches!(error.find_root(), DataFusionError::ResourcesExhausted(_)) => attempt(*way),
            result => result,
        });
        runtime.shutdown_background();
        result.map_err(|error| Error::at("query", self.explain(&error)))?
    }

    async fn execute(
        &self,
        rows: &[Arc<Rows>],
        way: Way,
        source: &Arc<Source>,
        block_size: usize,
        cancel: &Cancel,
    ) -> datafusion::error::Result<Result<Spool>> {
        let (context, plan) = self.plan(rows, way)?;
        let (mut batches, mut spool, mut count) =
            (context.execute_logical_plan(plan).await?.execute_stream().await?, Spool::default(), 0);
        while !cancel.is_requested() {
            let Ok(next) = tokio::time::timeout(Duration::from_millis(50), batches.next()).await else { continue };
            let Some(batch) = next.transpose()? else { return Ok(Ok(spool)) };
            let array = |(array, column): (_, &Column)| {
                array_out(array, column.ty).map_err(|error| error.within(format!("column {}", column.name)))
            };
            let origins = Origins { source: source.clone(), numbers: (count + 1..).take(batch.num_rows()).collect() };
            let arrays = batch.columns().iter().zip(self.columns.iter()).map(array).collect::<Result<_>>();
            let kept = arrays.and_then(|arrays| Block::new(self.columns.clone(), arrays, origins)).and_then(|block| {
                let mut parts = (0..block.len())
                    .step_by(block_size)
                    .map(|first| (first as u32..block.len().min(first + block_size) as u32).collect::<Vec<_>>());
                parts.try_for_each(|rows| {
                    spool.push(if rows.len() == block.len() { block.clone() } else { block.take(&rows)? }).map(drop)
                })
            });
            if let Err(error) = kept {
                return Ok(Err(error));
            }
            count += batch.num_rows() as u64;
        }
        Ok(Err(Error::Cancelled))
    }
}

impl Gathering {
    fn flush(&mut self) -> Result<()> {
        let small = std::mem::take(&mut self.small);
        let Some(first) = small.first() else { return Ok(()) };
        let joined = arrow_select::concat::concat_batches(first.data().schema_ref(), small.iter().map(Block::data))?;
        let numbers = small.iter().flat_map(|block| block.origins().numbers.iter().copied()).collect();
        let origins = Origins { source: first.origins().source.clone(), numbers };
        self.rows.count += origins.numbers.len();
        self.rows.bytes += joined.get_array_memory_size();
        self.rows.spool.push(Block::new(first.columns().clone(), joined.columns().to_vec(), origins)?).map(drop)
    }
}
