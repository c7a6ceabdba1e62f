//! Runs a program over a block of rows.
//!
//! The block is cut into batches. Each batch is evaluated a column at a time if the program allows
//! it ([`columnar`]), and otherwise a row at a time in the VM. Either way, the results go to a
//! [`ResultSink`] in row order.

mod columnar;
mod fixed_point;
pub(crate) mod numerals;
pub(crate) mod operators;

use std::ops::Range;

use arrow_array::{ArrayRef, cast::AsArray};
use arrow_buffer::BooleanBuffer;
use rowstep_core::{
    Block, ColumnBuilder, ColumnType, Effect, Error, ErrorKind, EvalContext, ResourceLimits,
    Result, RowError, Value,
};

use crate::{
    Program, VmLimits,
    error::RuleError,
    row_state::BlockState,
    vm::{Vm, fit_to_column},
};

/// How many bytes the rules may produce from one block, on top of four times the block's size.
const MAX_OUTPUT_BYTES: usize = 1 << 30;
/// How many rows the VM runs between two checks of that limit.
const ROWS_PER_SIZE_CHECK: usize = 8;

/// The result of running a program over a block.
pub struct RuleOutput {
    /// One array for each of the program's columns, with one value for each input row. A row that
    /// failed holds NULLs.
    pub arrays: Vec<ArrayRef>,
    /// The rows that failed, by index, in row order.
    pub errors: Vec<(u32, RowError)>,
    /// The requested effects, each with the index of its row.
    pub effects: Vec<(u32, Effect)>,
}

impl RuleOutput {
    /// For a condition: which rows meet it.
    pub fn matches(&self) -> BooleanBuffer {
        self.arrays[0].as_boolean().values().clone()
    }
}

/// The value of each output column for one row, or why the rules failed for it.
pub(crate) type RowResult<'row, 'text> = std::result::Result<&'row mut [Value<'text>], RuleError>;

/// The value of an expression for one row, or why it failed.
pub(crate) type ValueResult = std::result::Result<Value<'static>, RuleError>;

/// Receives the results of a program, in row order.
pub(crate) trait ResultSink {
    fn push_row(&mut self, row: RowResult);

    /// Offers a whole batch in which no row failed. If this returns false, the rows are passed to
    /// `push_row` instead.
    fn try_push_columns(&mut self, _columns: &mut [Vec<Value>], _row_count: usize) -> bool {
        false
    }
}

impl Program {
    pub fn run(&self, block: &Block, eval: &EvalContext) -> Result<RuleOutput> {
        let mut state = BlockState::new(self.params(), eval);
        let mut sink = ArraySink {
            program: self,
            builders: Block::builders(self.columns(), block.len()),
            errors: Vec::new(),
            row_count: 0,
        };
        self.run_into(block, &mut state, &mut sink)?;

        Ok(RuleOutput {
            arrays: sink
                .builders
                .into_iter()
                .map(ColumnBuilder::finish)
                .collect::<Result<_>>()?,
            errors: sink.errors,
            effects: state.take_effects(),
        })
    }

    /// The value of an expression for each row, not converted to any column type.
    pub(crate) fn values(&self, block: &Block, state: &mut BlockState) -> Result<Vec<ValueResult>> {
        let mut values = Vec::new();
        self.run_into(block, state, &mut values)?;
        Ok(values)
    }

    /// The value of an expression for a block of one row.
    pub(crate) fn value(&self, row: &Block, state: &mut BlockState) -> Result<ValueResult> {
        Ok(self.values(row, state)?.pop().unwrap_or(Ok(Value::Null)))
    }

    fn run_into<S: ResultSink>(
        &self,
        block: &Block,
        state: &mut BlockState,
        sink: &mut S,
    ) -> Result<()> {
        // Starting a VM is expensive, so one serves the whole block.
        let mut vm: Option<BlockVm> = None;
        let mut run_in_vm = |rows, state: &mut BlockState, sink: &mut S| {
            let vm = match &mut vm {
                Some(vm) => vm,
                None => vm.insert(BlockVm::start(self, block, state.eval)?),
            };
            vm.run(block, rows, state, sink)
        };

        for start in (0..block.len()).step_by(columnar::BATCH_ROWS) {
            state.eval.cancel.check()?;
            let rows = start..block.len().min(start + columnar::BATCH_ROWS);

            match &self.columnar {
                Some(plan) => columnar::run(plan, block, rows, state)
                    .send_to(sink, |row, sink| {
                        run_in_vm(start + row..start + row + 1, state, sink)
                    })?,
                None => run_in_vm(rows, state, sink)?,
            }
        }
        Ok(())
    }

    /// Converts a row's values to the types of their columns.
    #[inline]
    pub(crate) fn convert_row(&self, values: &mut [Value]) -> std::result::Result<(), RowError> {
        for (value, column) in values.iter_mut().zip(self.columns().iter()) {
            let needs_no_conversion = matches!(
                (&*value, column.ty),
                (Value::Text(_), ColumnType::Text) | (Value::Boolean(_), ColumnType::Boolean)
            );
            if !needs_no_conversion {
                *value = fit_to_column(value, column)?;
            }
        }
        Ok(())
    }
}

/// The VM for one block, with a limit on the size of its output. Columnar evaluation needs no such
/// limit, because it hands a batch that makes much text over to the VM.
struct BlockVm {
    vm: Vm,
    output_bytes: usize,
    max_output_bytes: usize,
}

impl BlockVm {
    fn start(program: &Program, block: &Block, eval: &EvalContext) -> Result<BlockVm> {
        let input_bytes = block.data().get_array_memory_size();
        Ok(BlockVm {
            vm: Vm::new(&program.lua, eval, VmLimits::default(), &[])?,
            output_bytes: 0,
            max_output_bytes: ResourceLimits::memory_budget(MAX_OUTPUT_BYTES, 4) + 4 * input_bytes,
        })
    }

    fn run(
        &mut self,
        block: &Block,
        rows: Range<usize>,
        state: &mut BlockState,
        sink: &mut impl ResultSink,
    ) -> Result<()> {
        for start in rows.clone().step_by(ROWS_PER_SIZE_CHECK) {
            let end = rows.end.min(start + ROWS_PER_SIZE_CHECK);
            self.vm.run_rows(block, start..end, state, &mut |row| {
                if let Ok(values) = &row {
                    self.output_bytes += values.iter().map(Value::approximate_size).sum::<usize>();
                }
                sink.push_row(row);
            })?;

            if self.output_bytes > self.max_output_bytes {
                let limit = self.max_output_bytes >> 20;
                let message = format!(
                    "the rules make more than {limit} MiB from one block of rows; \
                     lower the source's `block_size`"
                );
                return Err(Error::new(ErrorKind::Limit, block.origin(start), message));
            }
        }
        Ok(())
    }
}

/// Collects the value of the first output.
impl ResultSink for Vec<ValueResult> {
    fn push_row(&mut self, row: RowResult) {
        self.push(row.map(|values| values[0].clone().into_owned()));
    }
}

/// Builds the arrays of a [`RuleOutput`].
struct ArraySink<'a> {
    program: &'a Program,
    builders: Vec<ColumnBuilder>,
    errors: Vec<(u32, RowError)>,
    row_count: u32,
}

impl ArraySink<'_> {
    #[inline]
    fn push_values(&mut self, row: RowResult) -> std::result::Result<(), RowError> {
        let values = row.map_err(|error| {
            let place = self.program.params().describe_line(error.line);
            RowError::for_row(format!("rule {place}: {}", error.message))
        })?;
        self.program.convert_row(values)?;

        for (builder, value) in self.builders.iter_mut().zip(values) {
            builder.push(value);
        }
        Ok(())
    }
}

impl ResultSink for ArraySink<'_> {
    fn push_row(&mut self, row: RowResult) {
        if let Err(error) = self.push_values(row) {
            for builder in &mut self.builders {
                builder.push(&Value::Null);
            }
            self.errors.push((self.row_count, error));
        }
        self.row_count += 1;
    }

    fn try_push_columns(&mut self, columns: &mut [Vec<Value>], row_count: usize) -> bool {
        for (column, values) in self.program.columns().iter().zip(columns.iter_mut()) {
            for value in values
                .iter_mut()
                .filter(|value| !value.has_exact_type(column.ty))
            {
                // `push_row` converts this value again, and rejects its row.
                let Ok(converted) = fit_to_column(value, column) else {
                    return false;
                };
                *value = converted;
            }
        }

        for (builder, values) in self.builders.iter_mut().zip(columns) {
            for value in values.iter() {
                builder.push(value);
            }
        }
        self.row_count += row_count as u32;
        true
    }
}
