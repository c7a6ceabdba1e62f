//! A spool as a table that DataFusion scans, as often as it likes and knowing its size.

use std::{fmt, sync::Arc};

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::{Field, Schema, SchemaRef};
use datafusion::{
    catalog::{Session, TableProvider},
    common::{Statistics, exec_datafusion_err, stats::Precision, tree_node::TreeNodeRecursion},
    datasource::source::{DataSource, DataSourceExec},
    error::Result,
    execution::{SendableRecordBatchStream, TaskContext},
    logical_expr::{Expr, TableType},
    physical_expr::{EquivalenceProperties, Partitioning, PhysicalExpr, projection::ProjectionExprs},
    physical_plan::{DisplayFormatType, ExecutionPlan, stream::RecordBatchStreamAdapter},
};

use super::types::inward;
use crate::{
    flow::{Spool, data_type},
    model::Columns,
};

#[derive(Default)]
pub struct Rows {
    pub spool: Spool,
    pub count: usize,
    pub bytes: usize,
}

#[derive(Clone)]
pub struct Table {
    schema: SchemaRef,
    /// For each of the schema's columns, where the spool has it. It has only those that the query reads.
    places: Vec<Option<usize>>,
    rows: Arc<Rows>,
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} rows", self.rows.count)
    }
}

impl Table {
    pub fn new(columns: &Columns, kept: &[usize], rows: Arc<Rows>) -> Table {
        let fields: Vec<_> = columns
            .iter()
            .map(|column| Field::new(column.name.to_lowercase(), data_type(inward(column.ty)), true))
            .collect();
        let places = (0..columns.len()).map(|column| kept.iter().position(|at| *at == column)).collect();
        Table { schema: Arc::new(Schema::new(fields)), places, rows }
    }

    fn batch(&self, number: usize) -> Result<RecordBatch> {
        let block = self.rows.spool.get(number).map_err(|error| exec_datafusion_err!("{error}"))?;
        let array = |place: &Option<usize>| {
            place.map(|at| block.arrays()[at].clone()).ok_or_else(|| exec_datafusion_err!("a column was not kept"))
        };
        let options = RecordBatchOptions::new().with_row_count(Some(block.len()));
        Ok(RecordBatch::try_new_with_options(
            self.schema.clone(),
            self.places.iter().map(array).collect::<Result<_>>()?,
            &options,
        )?)
    }
}

#[async_trait::async_trait]
impl TableProvider for Table {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&[usize]>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let chosen = projection.map_or_else(|| (0..self.places.len()).collect(), <[usize]>::to_vec);
        let (schema, places) =
            (Arc::new(self.schema.project(&chosen)?), chosen.iter().map(|at| self.places[*at]).collect());
        Ok(DataSourceExec::from_data_source(Table { schema, places, rows: self.rows.clone() }))
    }
}

impl DataSource for Table {
    fn open(&self, _: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let table = self.clone();
        let batches = futures::stream::iter((0..self.rows.spool.len()).map(move |number| table.batch(number)));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches)))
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

    fn partition_statistics(&self, _: Option<usize>) -> Result<Arc<Statistics>> {
        let (num_rows, total_byte_size) = (Precision::Inexact(self.rows.count), Precision::Inexact(self.rows.bytes));
        Ok(Arc::new(Statistics { num_rows, total_byte_size, ..Statistics::new_unknown(&self.schema) }))
    }

    fn with_fetch(&self, _: Option<usize>) -> Option<Arc<dyn DataSource>> {
        None
    }

    fn fetch(&self) -> Option<usize> {
        None
    }

    fn try_swapping_with_projection(&self, _: &ProjectionExprs) -> Result<Option<Arc<dyn DataSource>>> {
        Ok(None)
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }
}
