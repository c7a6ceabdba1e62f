//! Collects the rows that a script writes.

use std::sync::Arc;

use mlua::{MultiValue, Value as LuaValue};
use rowstep_core::{
    Block, Column, ColumnBuilder, OriginSource, Origins, RowError, RunContext, Schema, Spool, Value,
};

use super::{
    from_lua,
    limits::{Halt, Limiter},
};
use crate::error::{EvalError, EvalErrorKind};

/// `complete()` spools its pending rows once they take this many bytes.
const MAX_PENDING_BYTES: usize = 16 << 20;

/// An input row that writes more than this ends its batch.
const LARGE_ROW_BYTES: usize = 64 << 10;

/// The part of the script that is running.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    /// The top-level statements.
    Begin,
    Rows,
    Complete,
}

pub(super) struct ScriptOutput {
    pub phase: Phase,
    schema: Schema,
    /// The values of the rows that are not in a block yet, one row after another.
    pending_values: Vec<Value<'static>>,
    /// For each pending row, the index of the input row in its batch. They ascend.
    pending_input_rows: Vec<u32>,
    /// The size of the pending rows that the latest input row, or `complete()`, has written.
    pending_bytes: usize,
    /// Why the last failed `write` failed.
    pub last_error: Option<RowError>,

    /// The rows of `complete()`. They come from no input row, so the script is their origin.
    completed: Spool,
    completed_count: u64,
    origin: Arc<OriginSource>,
}

impl ScriptOutput {
    pub fn new(schema: &Schema, component: &str) -> ScriptOutput {
        ScriptOutput {
            phase: Phase::Begin,
            schema: schema.clone(),
            pending_values: Vec::new(),
            pending_input_rows: Vec::new(),
            pending_bytes: 0,
            last_error: None,
            completed: Spool::default(),
            completed_count: 0,
            origin: Arc::new(OriginSource::Query(component.to_owned())),
        }
    }

    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// Implements the script's `write`.
    pub fn write(
        &mut self,
        limiter: &Limiter,
        input_row: u32,
        values: &MultiValue,
    ) -> mlua::Result<()> {
        if self.phase == Phase::Begin {
            return Err(EvalError::from("write() belongs in row() or complete()").into());
        }
        if self.pending_input_rows.last() != Some(&input_row) {
            self.pending_bytes = 0;
        }

        let row_start = self.pending_values.len();
        if let Err(error) = self.push_values(values) {
            self.pending_values.truncate(row_start);
            let message = error.to_string();
            self.last_error = Some(error);
            let kind = EvalErrorKind::Write;
            return Err(EvalError { kind, message }.into());
        }
        self.pending_input_rows.push(input_row);

        if self.pending_bytes >= limiter.limits.memory_bytes() {
            return Err(limiter.halt(Halt::OutOfMemory));
        }
        if self.phase == Phase::Complete && self.has_full_block() {
            self.spool_pending()
                .map_err(|error| limiter.halt(error.into()))?;
        }
        Ok(())
    }

    fn push_values(&mut self, values: &MultiValue) -> Result<(), RowError> {
        for (value, column) in values.iter().zip(self.schema.iter()) {
            let value = to_column_value(value, column)?;
            self.pending_bytes += value.approximate_size() + size_of::<Value>();
            self.pending_values.push(value);
        }
        Ok(())
    }

    /// Whether the pending rows should go into a block before the next input row adds to them.
    pub fn is_large(&self) -> bool {
        self.pending_input_rows.len() >= RunContext::DEFAULT_BLOCK_SIZE
            || self.pending_bytes > LARGE_ROW_BYTES
    }

    fn has_full_block(&self) -> bool {
        self.pending_input_rows.len() >= RunContext::DEFAULT_BLOCK_SIZE
            || self.pending_bytes > MAX_PENDING_BYTES
    }

    /// The input row of each pending row that the first `input_rows` rows of the batch wrote.
    pub fn written_by_first(&self, input_rows: usize) -> &[u32] {
        let count = self
            .pending_input_rows
            .partition_point(|&row| (row as usize) < input_rows);
        &self.pending_input_rows[..count]
    }

    /// Moves the first `row_count` pending rows into `builders`, and discards the others.
    pub fn drain_into(&mut self, row_count: usize, builders: &mut [ColumnBuilder]) {
        let width = builders.len().max(1);
        for row in self.pending_values.chunks(width).take(row_count) {
            for (builder, value) in builders.iter_mut().zip(row) {
                builder.push(value);
            }
        }

        self.pending_values.clear();
        self.pending_input_rows.clear();
        self.pending_bytes = 0;
    }

    fn spool_pending(&mut self) -> rowstep_core::Result<()> {
        let row_count = self.pending_input_rows.len();
        if row_count == 0 {
            return Ok(());
        }

        let mut builders = Block::builders(&self.schema, row_count);
        self.drain_into(row_count, &mut builders);

        let numbers = (self.completed_count + 1..).take(row_count).collect();
        self.completed_count += row_count as u64;
        let origins = Origins {
            source: self.origin.clone(),
            numbers,
        };
        self.completed
            .push(Block::build(self.schema.clone(), builders, origins)?)?;
        Ok(())
    }

    /// Returns all rows that `complete()` has written.
    pub fn take_completed(&mut self) -> rowstep_core::Result<Spool> {
        self.spool_pending()?;
        Ok(std::mem::take(&mut self.completed))
    }
}

#[inline]
fn to_column_value(value: &LuaValue, column: &Column) -> Result<Value<'static>, RowError> {
    let value = from_lua(value).map_err(|found| {
        RowError::for_cell(
            &column.name,
            &Value::Null,
            format!("a column cannot hold {found}"),
        )
    })?;

    if value.has_exact_type(column.ty) {
        return Ok(value);
    }
    super::fit_to_column(&value, column)
}
