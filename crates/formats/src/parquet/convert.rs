//! Converts the decoded batches of a Parquet file to blocks of the source's types.

use std::sync::Arc;

use arrow_array::RecordBatch;
use rowstep_core::{
    Block, Column, ColumnParser, OriginSource, Origins, PortIndex, Reject, Result, RowError,
    StepOutput, Value,
};

use super::{leaf::Leaf, nested::flatten_batch, pruning::Projection};
use crate::block_builder::BlockBuilder;

/// What a folder in the file's path says about all rows of the file.
#[derive(Clone)]
pub(super) struct PartitionValue {
    pub column: Column,
    pub value: Value<'static>,
}

pub(super) struct BatchConverter {
    pub parser: ColumnParser,
    pub projection: Projection,
    pub partition_values: Vec<PartitionValue>,
    pub source: Arc<OriginSource>,
}

impl BatchConverter {
    /// `first_row` is the number in the file of the batch's first row, counting from 1.
    pub fn convert(&self, batch: &RecordBatch, first_row: u64) -> Result<StepOutput> {
        let schema = &self.parser.schema;
        let mut all_leaves = flatten_batch(batch, &self.projection.annotations)?;
        for PartitionValue { column, value } in &self.partition_values {
            all_leaves.push(Leaf::constant(column, value, batch.num_rows())?);
        }

        let leaves: Vec<&Leaf> = self
            .projection
            .positions
            .iter()
            .map(|index| &all_leaves[*index])
            .collect();
        let row_numbers = first_row..first_row + batch.num_rows() as u64;

        let has_final_types = leaves
            .iter()
            .zip(schema.iter())
            .all(|(leaf, column)| leaf.is_exact() && leaf.column.ty == column.ty);
        if has_final_types {
            let arrays = leaves.iter().map(|leaf| leaf.array.clone()).collect();
            let origins = Origins {
                source: self.source.clone(),
                numbers: row_numbers.collect(),
            };
            return Ok(StepOutput::created(
                PortIndex::MAIN,
                Block::new(schema.clone(), arrays, origins)?,
            ));
        }

        let mut builder = BlockBuilder::new(&self.source, [schema], batch.num_rows());
        let mut values = Vec::new();
        for (row, number) in row_numbers.enumerate() {
            match self.convert_row(&leaves, row, &mut values) {
                Ok(()) => builder.push_row(0, number, &values),
                Err(error) => {
                    let raw: Vec<Value> = leaves.iter().map(|leaf| leaf.get(row)).collect();
                    builder.reject(number, error, Reject::format_record(&raw));
                }
            }
        }
        builder.finish()
    }

    fn convert_row<'a>(
        &self,
        leaves: &[&'a Leaf],
        row: usize,
        values: &mut Vec<Value<'a>>,
    ) -> std::result::Result<(), RowError> {
        values.clear();
        for (index, leaf) in leaves.iter().enumerate() {
            match self.parser.convert(index, leaf.get(row)) {
                Ok(value) => values.push(value),
                Err(_) if leaf.has_nanoseconds(row) => {
                    let name = &self.parser.schema[index].name;
                    let reason = "it is finer than a microsecond; to keep all its digits, list \
                                  the column as text in `columns`";
                    return Err(RowError::for_cell(name, &leaf.get(row), reason));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
