//! A block: a batch of rows in Arrow arrays, in which each row knows where it came from.

use std::{ops::Range, sync::Arc};

use arrow_array::{
    Array, ArrayRef, RecordBatch, RecordBatchOptions, UInt32Array, UInt64Array, cast::AsArray,
    types::UInt64Type,
};
use arrow_ipc::{reader::StreamReader, writer::StreamWriter};
use arrow_schema::Field;

use crate::{
    ColumnBuilder, ColumnType, ColumnView, Error, ErrorKind, Origin, OriginSource, Origins, Result,
    Schema, Value, data_type,
};

/// Blocks are immutable, and cloning one does not copy its rows.
#[derive(Clone, Debug)]
pub struct Block {
    schema: Schema,
    data: RecordBatch,
    origins: Origins,
}

impl Block {
    /// Fails unless each array has its column's type and one value for each origin.
    pub fn new(schema: Schema, arrays: Vec<ArrayRef>, origins: Origins) -> Result<Block> {
        let fields: Vec<Field> = schema
            .iter()
            .map(|column| Field::new(&column.name, data_type(column.ty), true))
            .collect();
        let arrow_schema = Arc::new(arrow_schema::Schema::new(fields));

        // A block may have rows but no columns, so the row count has to be stated.
        let options = RecordBatchOptions::new().with_row_count(Some(origins.numbers.len()));
        let data = RecordBatch::try_new_with_options(arrow_schema, arrays, &options)?;
        Ok(Block {
            schema,
            data,
            origins,
        })
    }

    /// A builder for each column, with room for `rows` values.
    pub fn builders(schema: &Schema, rows: usize) -> Vec<ColumnBuilder> {
        schema
            .iter()
            .map(|column| ColumnBuilder::new(column.ty, rows))
            .collect()
    }

    pub fn build(schema: Schema, builders: Vec<ColumnBuilder>, origins: Origins) -> Result<Block> {
        let arrays = builders
            .into_iter()
            .map(ColumnBuilder::finish)
            .collect::<Result<_>>()?;
        Block::new(schema, arrays, origins)
    }

    /// How many of the wanted rows to put into a block with this many columns.
    ///
    /// A cell takes memory even when it is NULL. Without this limit, a format in which a short
    /// record can stand for a wide row could fill the memory from a small file.
    pub fn capacity(wanted_rows: usize, column_count: usize) -> usize {
        const MAX_CELLS: usize = 1 << 19;
        wanted_rows.min(MAX_CELLS / column_count.max(1)).max(1)
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.data.num_rows()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    pub fn data(&self) -> &RecordBatch {
        &self.data
    }

    #[inline]
    pub fn arrays(&self) -> &[ArrayRef] {
        self.data.columns()
    }

    pub fn column(&self, index: usize) -> ColumnView<'_> {
        ColumnView::new(self.data.column(index), self.schema[index].ty)
    }

    pub fn column_views(&self) -> Vec<ColumnView<'_>> {
        (0..self.schema.len())
            .map(|index| self.column(index))
            .collect()
    }

    pub fn column_views_at(&self, indexes: &[usize]) -> Vec<ColumnView<'_>> {
        indexes.iter().map(|&index| self.column(index)).collect()
    }

    /// The values of one row. A loop over many rows is faster with [`Block::column_views`].
    pub fn row(&self, row: usize) -> Vec<Value<'_>> {
        (0..self.schema.len())
            .map(|index| self.column(index).get(row))
            .collect()
    }

    #[inline]
    pub fn origins(&self) -> &Origins {
        &self.origins
    }

    pub fn origin(&self, row: usize) -> Origin {
        self.origins.get(row)
    }

    /// The indexes of the rows that have this origin.
    pub fn rows_from<'a>(&'a self, origin: &'a Origin) -> impl Iterator<Item = usize> + 'a {
        (0..self.len()).filter(|&row| {
            let (source, number) = self.origins.source_and_number(row);
            number == origin.number && *source == *origin.source
        })
    }

    /// Roughly how many bytes the block holds. A slice holds all that its parent does.
    pub fn memory_size(&self) -> usize {
        // In a tiny block, the bookkeeping of the columns takes more memory than the rows.
        const BYTES_PER_COLUMN: usize = 200;

        let origins = self.len() * size_of::<u64>();
        self.data.get_array_memory_size() + origins + self.schema.len() * BYTES_PER_COLUMN
    }

    /// A range of the rows, without copying them.
    pub fn slice(&self, rows: Range<usize>) -> Block {
        Block {
            schema: self.schema.clone(),
            data: self.data.slice(rows.start, rows.len()),
            origins: Origins {
                source: self.origins.source.clone(),
                numbers: self.origins.numbers.slice(rows.start, rows.len()),
            },
        }
    }

    /// A copy of the rows with these indexes, in that order.
    pub fn take(&self, rows: &[u32]) -> Result<Block> {
        let indexes = UInt32Array::from(rows.to_vec());
        let mut arrays = Vec::with_capacity(self.schema.len());
        for array in self.arrays() {
            // A column that a run does not read is all NULL, and needs no copy.
            arrays.push(
                if array.null_count() == array.len() && rows.len() <= array.len() {
                    array.slice(0, rows.len())
                } else {
                    arrow_select::take::take(array, &indexes, None)?
                },
            );
        }

        let origins = Origins {
            source: self.origins.source.clone(),
            numbers: rows
                .iter()
                .map(|&row| self.origins.numbers[row as usize])
                .collect(),
        };
        Block::new(self.schema.clone(), arrays, origins)
    }

    /// The rows of all the blocks, in order. Each block must have this schema.
    pub fn concat(schema: &Schema, blocks: &[Block]) -> Result<Block> {
        let origins =
            Origins::collect(blocks.iter().flat_map(|block| {
                (0..block.len()).map(|row| block.origins.source_and_number(row))
            }));
        if blocks.is_empty() {
            return Block::build(schema.clone(), Block::builders(schema, 0), origins);
        }

        let mut arrays = Vec::new();
        for index in 0..schema.len() {
            arrays.push(arrow_select::concat::concat(&arrays_at(blocks, index))?);
        }
        Block::new(schema.clone(), arrays, origins)
    }

    /// A copy of some rows of several blocks. Each row is given by the index of its block and its
    /// index in that block.
    pub fn interleave(schema: &Schema, blocks: &[Block], rows: &[(usize, usize)]) -> Result<Block> {
        let origins = Origins::collect(
            rows.iter()
                .map(|&(block, row)| blocks[block].origins.source_and_number(row)),
        );

        let mut arrays = Vec::new();
        for index in 0..schema.len() {
            let parts = arrays_at(blocks, index);
            arrays.push(arrow_select::interleave::interleave(&parts, rows)?);
        }
        Block::new(schema.clone(), arrays, origins)
    }

    /// A block with the same origins and other columns.
    pub fn with_columns(&self, schema: Schema, arrays: Vec<ArrayRef>) -> Result<Block> {
        Block::new(schema, arrays, self.origins.clone())
    }

    /// The columns with these indexes, under the names in `schema`.
    pub fn project(&self, schema: &Schema, indexes: &[usize]) -> Result<Block> {
        let arrays = indexes
            .iter()
            .map(|&index| self.arrays()[index].clone())
            .collect();
        self.with_columns(schema.clone(), arrays)
    }

    /// The same rows in a schema whose types are at least as wide as the block's.
    pub fn widen(&self, schema: &Schema) -> Result<Block> {
        let arrays = schema
            .iter()
            .enumerate()
            .map(|(index, column)| self.widened_array(index, column.ty));
        self.with_columns(schema.clone(), arrays.collect::<Result<_>>()?)
    }

    /// One column in a type that is at least as wide as its own.
    pub fn widened_array(&self, index: usize, ty: ColumnType) -> Result<ArrayRef> {
        if self.schema[index].ty == ty {
            return Ok(self.arrays()[index].clone());
        }

        let values = self.column(index);
        let mut builder = ColumnBuilder::new(ty, self.len());
        for row in 0..self.len() {
            builder.push(&values.get(row).widen(ty));
        }
        builder.finish()
    }

    /// Serializes the row numbers and the columns as Arrow IPC. This is a stored format.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let numbers: ArrayRef = Arc::new(UInt64Array::new(self.origins.numbers.clone(), None));
        let arrays = std::iter::once(numbers).chain(self.arrays().iter().cloned());
        let batch = RecordBatch::try_from_iter(arrays.map(|array| ("", array)))?;

        let mut writer = StreamWriter::try_new(Vec::new(), &batch.schema())?;
        writer.write(&batch)?;
        Ok(writer.into_inner()?)
    }

    /// Reads what [`Block::to_bytes`] has written.
    pub fn from_bytes(bytes: &[u8], schema: Schema, source: Arc<OriginSource>) -> Result<Block> {
        let batch = StreamReader::try_new(bytes, None)?
            .next()
            .ok_or_else(damaged_block)??;
        let (numbers, arrays) = batch.columns().split_first().ok_or_else(damaged_block)?;
        let numbers = numbers
            .as_primitive_opt::<UInt64Type>()
            .ok_or_else(damaged_block)?;

        let origins = Origins {
            source,
            numbers: numbers.values().clone(),
        };
        Block::new(schema, arrays.to_vec(), origins)
    }
}

/// The column with this index, from each of the blocks.
fn arrays_at(blocks: &[Block], index: usize) -> Vec<&dyn Array> {
    blocks.iter().map(|block| &*block.arrays()[index]).collect()
}

fn damaged_block() -> Error {
    Error::new(ErrorKind::Data, "a block of rows", "it is damaged")
}
