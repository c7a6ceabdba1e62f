//! Presents a [`TableSource`] to DataFusion.

use std::{fmt, sync::Arc};

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::{Field, SchemaRef};
use datafusion::{
    catalog::{Session, TableProvider},
    common::{Statistics, stats::Precision, tree_node::TreeNodeRecursion},
    datasource::source::{DataSource, DataSourceExec},
    error::Result,
    execution::{SendableRecordBatchStream, TaskContext},
    logical_expr::{Expr, TableProviderFilterPushDown, TableType},
    physical_expr::{
        EquivalenceProperties, Partitioning, PhysicalExpr, projection::ProjectionExprs,
    },
    physical_plan::{DisplayFormatType, ExecutionPlan, stream::RecordBatchStreamAdapter},
};
use futures::{StreamExt, stream};
use rowstep_core::{
    Block, ColumnCondition, ResourceLimits, ScanPurpose, ScanRequest, Schema, data_type,
};

use crate::{
    ScanTask, TableSource,
    pushdown::column_test,
    scan_thread::scan_on_thread,
    types::{execution_error, to_query_array, to_query_type},
};

/// How many tasks of one scan may run at once.
const MAX_CONCURRENT_TASKS: usize = 4;

/// The size that the planner assumes for a value of text.
const ASSUMED_TEXT_BYTES: usize = 32;

/// A whole table for the planner, or some of its columns for one scan.
#[derive(Clone)]
pub(crate) struct InputTable {
    /// The columns as DataFusion sees them, with their names in lower case.
    schema: SchemaRef,
    /// The names that the same columns have in the blocks.
    column_names: Vec<String>,
    /// The filters of one scan that the source may use.
    conditions: Vec<ColumnCondition>,
    source: Arc<dyn TableSource>,
}

impl InputTable {
    pub fn new(schema: &Schema, source: Arc<dyn TableSource>) -> InputTable {
        let fields: Vec<Field> = schema
            .iter()
            .map(|column| {
                Field::new(
                    column.name.to_lowercase(),
                    data_type(to_query_type(column.ty)),
                    true,
                )
            })
            .collect();

        InputTable {
            schema: Arc::new(arrow_schema::Schema::new(fields)),
            column_names: schema.names().map(str::to_owned).collect(),
            conditions: Vec::new(),
            source,
        }
    }

    pub fn estimated_rows(&self) -> usize {
        self.source.estimated_rows()
    }

    fn run_task(&self, task: ScanTask) -> Vec<Result<RecordBatch>> {
        match task() {
            Ok(blocks) => blocks.iter().map(|block| self.to_batch(block)).collect(),
            Err(error) => vec![Err(execution_error(error))],
        }
    }

    fn to_batch(&self, block: &Block) -> Result<RecordBatch> {
        // The block may lack the columns that the query does not read, so they are found by name.
        let mut arrays = Vec::new();
        for name in &self.column_names {
            let column = block
                .schema()
                .require(name, "a table")
                .map_err(execution_error)?;
            arrays.push(to_query_array(block, column).map_err(execution_error)?);
        }

        // `count(*)` reads no column, so the row count must be stated.
        let options = RecordBatchOptions::new().with_row_count(Some(block.len()));
        Ok(RecordBatch::try_new_with_options(
            self.schema.clone(),
            arrays,
            &options,
        )?)
    }
}

impl fmt::Debug for InputTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} rows", self.estimated_rows())
    }
}

#[async_trait::async_trait]
impl TableProvider for InputTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    /// A source only skips whole runs of rows, so DataFusion still applies every filter.
    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        let support = filters
            .iter()
            .map(|filter| match column_test(filter, &self.schema) {
                Some(_) => TableProviderFilterPushDown::Inexact,
                None => TableProviderFilterPushDown::Unsupported,
            });
        Ok(support.collect())
    }

    async fn scan(
        &self,
        _session: &dyn Session,
        projection: Option<&[usize]>,
        filters: &[Expr],
        _limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let mut table = self.clone();
        for (column, test) in filters
            .iter()
            .filter_map(|filter| column_test(filter, &self.schema))
        {
            let column = self.column_names[column].clone();
            table.conditions.push(ColumnCondition { column, test });
        }
        if let Some(columns) = projection {
            table.schema = Arc::new(self.schema.project(columns)?);
            table.column_names = columns
                .iter()
                .map(|&column| self.column_names[column].clone())
                .collect();
        }
        Ok(DataSourceExec::from_data_source(table))
    }
}

impl DataSource for InputTable {
    fn open(
        &self,
        _partition: usize,
        _context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let table = Arc::new(self.clone());
        let request = ScanRequest {
            columns: self.column_names.iter().cloned().collect(),
            conditions: self.conditions.clone(),
            purpose: ScanPurpose::Query,
        };
        let tasks = scan_on_thread(self.source.clone(), request)?;
        let concurrency = MAX_CONCURRENT_TASKS.min(2 * ResourceLimits::threads() - 1);

        // `buffered` runs the tasks in parallel, and yields their results in order.
        let batches = tasks
            .map(move |task| {
                let table = table.clone();
                tokio::task::spawn_blocking(move || table.run_task(task))
            })
            .buffered(concurrency)
            .flat_map(|joined| {
                stream::iter(joined.unwrap_or_else(|error| vec![Err(execution_error(error))]))
            });
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema.clone(),
            batches,
        )))
    }

    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{self:?}")
    }

    fn output_partitioning(&self) -> Partitioning {
        Partitioning::UnknownPartitioning(1)
    }

    fn eq_properties(&self) -> EquivalenceProperties {
        EquivalenceProperties::new(self.schema.clone())
    }

    fn partition_statistics(&self, _partition: Option<usize>) -> Result<Arc<Statistics>> {
        let rows = self.estimated_rows();
        let fields = self.schema.fields().iter();
        let row_bytes: usize = fields
            .map(|field| {
                field
                    .data_type()
                    .primitive_width()
                    .unwrap_or(ASSUMED_TEXT_BYTES)
            })
            .sum();

        Ok(Arc::new(Statistics {
            num_rows: Precision::Inexact(rows),
            total_byte_size: Precision::Inexact(rows.saturating_mul(row_bytes)),
            ..Statistics::new_unknown(&self.schema)
        }))
    }

    fn with_fetch(&self, _limit: Option<usize>) -> Option<Arc<dyn DataSource>> {
        None
    }

    fn fetch(&self) -> Option<usize> {
        None
    }

    fn try_swapping_with_projection(
        &self,
        _: &ProjectionExprs,
    ) -> Result<Option<Arc<dyn DataSource>>> {
        Ok(None)
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }
}
