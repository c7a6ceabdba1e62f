//! The fast path: each operator and function processes a whole column before the next one starts.
//!
//! Every statement and expression is evaluated for a *selection*, an ascending list of rows of the
//! batch. `if`, `and` and `or` narrow the selection, so a row never evaluates a branch that it
//! would skip in Lua. Below, `row` counts within the batch, and `index` within a selection.
//!
//! A row that fails is not removed from the selection. Its first error is recorded, it continues
//! with nil, and it calls no further function that could request an effect.
//!
//! A row that the plan cannot finish, as when it calls `error`, is treated in the same way. It then
//! runs again in the VM, which alone decides its result.

use std::{borrow::Cow, cell::RefCell, mem::take, ops::Range};

use arrow_array::{Array, cast::AsArray};
use rowstep_core::{Block, ColumnType, ColumnView, Result, Value};

use super::{
    ResultSink,
    fixed_point::{self, FixedPointColumn},
    operators::{BinaryOp, UnaryOp, is_truthy},
};
use crate::{
    compile::columnar::{ColumnarPlan, LibraryCall, SlotId, Step, Term, TermKind},
    error::{EvalResult, RuleError},
    functions::Function,
    row_state::{BlockState, RowState},
};

/// Few enough rows that the columns in use stay in the processor's cache.
pub(super) const BATCH_ROWS: usize = 512;

/// The most text that one batch may allocate.
const MAX_TEXT_BYTES: usize = 2 * Value::MAX_TEXT;

/// Why a row has no result.
#[derive(Clone)]
enum Failure {
    Error(RuleError),
    NeedsVm,
}

pub(super) struct BatchResult<'a> {
    /// The values of each output.
    columns: Vec<Vec<Value<'a>>>,
    /// The first failure of each row.
    failures: Vec<Option<Failure>>,
}

impl BatchResult<'_> {
    /// `run_in_vm` is called for each row of the batch that needs the VM, in its turn.
    pub fn send_to<S: ResultSink>(
        mut self,
        sink: &mut S,
        mut run_in_vm: impl FnMut(usize, &mut S) -> Result<()>,
    ) -> Result<()> {
        let has_failures = self.failures.iter().any(Option::is_some);
        if !has_failures && sink.try_push_columns(&mut self.columns, self.failures.len()) {
            return Ok(());
        }

        let mut values = vec![Value::Null; self.columns.len()];
        for (row, failure) in self.failures.into_iter().enumerate() {
            for (value, column) in values.iter_mut().zip(&mut self.columns) {
                *value = take(&mut column[row]);
            }
            match failure {
                Some(Failure::Error(error)) => sink.push_row(Err(error)),
                Some(Failure::NeedsVm) => run_in_vm(row, sink)?,
                None => sink.push_row(Ok(&mut values)),
            }
        }
        Ok(())
    }
}

/// Runs the rules for one batch of a block's rows. The rows that need the VM get their state reset.
pub(super) fn run<'a>(
    plan: &'a ColumnarPlan,
    block: &'a Block,
    rows: Range<usize>,
    state: &mut BlockState,
) -> BatchResult<'a> {
    let mut batch = Batch {
        plan,
        block,
        first_row: rows.start,
        slots: vec![None; plan.initial_columns.len()],
        state: RefCell::new(state),
        failures: vec![None; rows.len()],
        has_returned: vec![false; rows.len()],
        return_count: 0,
        text_bytes: 0,
    };

    let all_rows: Vec<usize> = (0..rows.len()).collect();
    batch.steps(&plan.steps, &all_rows);

    // The VM holds the text of only one row at a time.
    if batch.has_too_much_text() {
        batch.failures.fill(Some(Failure::NeedsVm));
    }
    let columns = plan
        .results
        .iter()
        .map(|&slot| take(batch.slot_values(slot)))
        .collect();

    let failures = batch.failures;
    for (row_state, failure) in state.rows.iter_mut().skip(rows.start).zip(&failures) {
        if matches!(failure, Some(Failure::NeedsVm)) {
            *row_state = RowState::default();
        }
    }
    BatchResult { columns, failures }
}

/// The values of an expression for a selection. Each value can be read only once.
enum Operand<'a> {
    Constant(&'a Value<'static>),
    /// An input column. Unlike the others, it is indexed by the row of the block.
    Column(ColumnView<'a>),
    FixedPoint(FixedPointColumn),
    Booleans(Vec<bool>),
    Values(Vec<Value<'a>>),
}

struct Batch<'a, 'borrow, 'state> {
    plan: &'a ColumnarPlan,
    block: &'a Block,
    /// The row of the block at which the batch starts.
    first_row: usize,
    /// The value of each slot in each row. `None` while a slot has its initial values.
    slots: Vec<Option<Vec<Value<'a>>>>,
    state: RefCell<&'borrow mut BlockState<'state>>,
    failures: Vec<Option<Failure>>,
    /// Whether each row has left the innermost function, or the rules.
    has_returned: Vec<bool>,
    /// How many `return` steps have run. While it stays the same, no row has returned.
    return_count: usize,
    /// How much text has been allocated so far.
    text_bytes: usize,
}

impl<'a> Batch<'a, '_, '_> {
    fn has_too_much_text(&self) -> bool {
        self.text_bytes > MAX_TEXT_BYTES
    }

    #[inline(always)]
    fn read(&self, operand: &mut Operand<'a>, index: usize, row: usize) -> Value<'a> {
        match operand {
            Operand::Constant(value) => value.borrowed(),
            Operand::Column(column) => column.get(self.first_row + row),
            Operand::FixedPoint(column) => column.get(index),
            Operand::Booleans(booleans) => Value::Boolean(booleans[index]),
            Operand::Values(values) => take(&mut values[index]),
        }
    }

    fn initial_operand(&self, slot: SlotId) -> Operand<'a> {
        match self.plan.initial_columns[slot.0] {
            Some(column) => Operand::Column(self.block.column(column)),
            None => Operand::Constant(&Value::Null),
        }
    }

    fn slot_values(&mut self, slot: SlotId) -> &mut Vec<Value<'a>> {
        let values = self.slots[slot.0].take().unwrap_or_else(|| {
            let mut initial = self.initial_operand(slot);
            (0..self.failures.len())
                .map(|row| self.read(&mut initial, row, row))
                .collect()
        });
        self.slots[slot.0].insert(values)
    }

    fn leave_to_vm(&mut self, row: usize) {
        self.failures[row].get_or_insert(Failure::NeedsVm);
    }

    #[cold]
    fn record_error(&mut self, row: usize, error: RuleError) {
        if self.plan.leaves_errors_to_vm {
            self.leave_to_vm(row);
        }
        self.failures[row].get_or_insert(Failure::Error(error));
    }

    #[inline(always)]
    fn count_text(&mut self, value: &Value) {
        if let Value::Text(Cow::Owned(text)) = value {
            self.text_bytes += text.len();
        }
    }

    /// Calls `compute(batch, index, row)` for each selected row, and records errors under `line`.
    #[inline(always)]
    fn map_rows(
        &mut self,
        rows: &[usize],
        line: u32,
        mut compute: impl FnMut(&Self, usize, usize) -> EvalResult<Value<'a>>,
    ) -> Operand<'a> {
        let mut values = Vec::with_capacity(rows.len());

        for (index, &row) in rows.iter().enumerate() {
            let result = if self.has_too_much_text() {
                Ok(Value::Null)
            } else {
                compute(self, index, row)
            };
            let value = result.unwrap_or_else(|error| {
                self.record_error(row, error.on_line(line));
                Value::Null
            });

            self.count_text(&value);
            values.push(value);
        }
        Operand::Values(values)
    }

    /// Evaluates `args`, and calls `call(batch, row, args)` for each selected row.
    fn map_arguments(
        &mut self,
        args: &'a [Term],
        rows: &[usize],
        line: u32,
        call: impl Fn(&Self, usize, &mut [Value<'a>]) -> EvalResult<Value<'a>>,
    ) -> Operand<'a> {
        let mut operands: Vec<_> = args.iter().map(|arg| self.expr(arg, rows)).collect();
        let mut values = vec![Value::Null; operands.len()];

        self.map_rows(rows, line, |batch, index, row| {
            for (value, operand) in values.iter_mut().zip(&mut operands) {
                *value = batch.read(operand, index, row);
            }
            call(batch, row, &mut values)
        })
    }

    /// A row that returns skips the remaining steps.
    fn steps(&mut self, steps: &'a [Step], rows: &[usize]) {
        let mut rows = Cow::Borrowed(rows);

        for step in steps {
            if rows.is_empty() {
                return;
            }

            let returns_before = self.return_count;
            self.step(step, &rows);
            if self.return_count != returns_before {
                rows.to_mut().retain(|&row| !self.has_returned[row]);
            }
        }
    }

    fn step(&mut self, step: &'a Step, rows: &[usize]) {
        match step {
            Step::Assign(assignments) => {
                let operands: Vec<_> = assignments
                    .iter()
                    .map(|(_, value)| self.expr(value, rows))
                    .collect();
                for ((slot, _), operand) in assignments.iter().zip(operands).rev() {
                    if let Some(slot) = slot {
                        self.assign(*slot, operand, rows);
                    }
                }
            }
            Step::If {
                branches,
                otherwise,
            } => self.if_step(branches, otherwise, rows),
            Step::AssignResults { call, slots } => {
                let columns = self.library_call(call, slots.len(), rows);
                for (&slot, values) in slots.iter().zip(columns) {
                    self.assign(slot, Operand::Values(values), rows);
                }
            }
            Step::Return => {
                self.return_count += 1;
                for &row in rows {
                    self.has_returned[row] = true;
                }
            }
            Step::LeaveToVm => {
                for &row in rows {
                    self.leave_to_vm(row);
                }
            }
        }
    }

    fn if_step(
        &mut self,
        branches: &'a [(Term, Vec<Step>)],
        otherwise: &'a [Step],
        rows: &[usize],
    ) {
        let mut remaining = rows.to_vec();

        for (condition, body) in branches {
            let mut condition = self.expr(condition, &remaining);
            let mut matching = Vec::with_capacity(remaining.len());
            let mut others = Vec::with_capacity(remaining.len());
            for (index, row) in remaining.into_iter().enumerate() {
                if is_truthy(&self.read(&mut condition, index, row)) {
                    matching.push(row);
                } else {
                    others.push(row);
                }
            }

            self.steps(body, &matching);
            remaining = others;
        }

        self.steps(otherwise, &remaining);
    }

    fn assign(&mut self, slot: SlotId, mut operand: Operand<'a>, rows: &[usize]) {
        let selects_all_rows = rows.len() == self.failures.len();
        let values = match operand {
            Operand::Values(values) if selects_all_rows => values,
            _ if selects_all_rows => rows
                .iter()
                .map(|&row| self.read(&mut operand, row, row))
                .collect(),
            _ => {
                let mut values = take(self.slot_values(slot));
                for (index, &row) in rows.iter().enumerate() {
                    values[row] = self.read(&mut operand, index, row);
                }
                values
            }
        };
        self.slots[slot.0] = Some(values);
    }

    fn expr(&mut self, term: &'a Term, rows: &[usize]) -> Operand<'a> {
        if let Some(operand) = self.shortcut(term, rows) {
            return operand;
        }

        let line = term.line;
        match &term.kind {
            TermKind::Constant(value) => Operand::Constant(value),
            TermKind::Input(column) => Operand::Column(self.block.column(*column)),
            TermKind::Slot(slot) => self.read_slot(*slot, rows),
            TermKind::Binary(op, left, right) => {
                let mut left = self.expr(left, rows);
                let mut right = self.expr(right, rows);
                self.map_rows(rows, line, |batch, index, row| {
                    op.apply(
                        batch.read(&mut left, index, row),
                        batch.read(&mut right, index, row),
                    )
                })
            }
            TermKind::Unary(op, operand) => {
                let mut operand = self.expr(operand, rows);
                if *op == UnaryOp::Condition && matches!(operand, Operand::Booleans(_)) {
                    return operand;
                }
                self.map_rows(rows, line, |batch, index, row| {
                    op.apply(batch.read(&mut operand, index, row))
                })
            }
            TermKind::And(left, right) => self.short_circuit(left, right, rows, is_truthy),
            TermKind::Or(left, right) => {
                self.short_circuit(left, right, rows, |value| !is_truthy(value))
            }
            TermKind::Function(function, args) => self.function_call(function, args, rows, line),
            TermKind::Lookup(column, args) => {
                self.map_arguments(args, rows, line, |_, _, args| column.find(args))
            }
            TermKind::Library(call) => Operand::Values(self.library_call(call, 1, rows).remove(0)),
            // A plan with a table leaves its errors to the VM, so nobody reads this message.
            TermKind::Entry(table, keys) => self.map_arguments(keys, rows, line, |_, _, keys| {
                table.get(keys).ok_or_else(|| "the table is nil".into())
            }),
            TermKind::After(steps, slot) => {
                self.steps(steps, rows);
                for &row in rows {
                    self.has_returned[row] = false;
                }
                self.take_slot(*slot, rows)
            }
        }
    }

    fn read_slot(&mut self, slot: SlotId, rows: &[usize]) -> Operand<'a> {
        let Some(values) = self.slots[slot.0].take() else {
            return self.initial_operand(slot);
        };
        let copies = self.map_rows(rows, 0, |_, _, row| Ok(values[row].clone()));
        self.slots[slot.0] = Some(values);
        copies
    }

    /// Reads a slot for the last time.
    fn take_slot(&mut self, slot: SlotId, rows: &[usize]) -> Operand<'a> {
        match self.slots[slot.0].take() {
            Some(values) if values.len() == rows.len() => Operand::Values(values),
            Some(mut values) => {
                Operand::Values(rows.iter().map(|&row| take(&mut values[row])).collect())
            }
            None => self.initial_operand(slot),
        }
    }

    /// Returns the values of the call's first `count` results.
    fn library_call(
        &mut self,
        call: &'a LibraryCall,
        count: usize,
        rows: &[usize],
    ) -> Vec<Vec<Value<'a>>> {
        let mut operands: Vec<_> = call.args.iter().map(|arg| self.expr(arg, rows)).collect();
        let mut args = vec![Value::Null; operands.len()];
        let mut results = Vec::new();
        let mut columns: Vec<_> = (0..count).map(|_| Vec::with_capacity(rows.len())).collect();

        for (index, &row) in rows.iter().enumerate() {
            for (arg, operand) in args.iter_mut().zip(&mut operands) {
                *arg = self.read(operand, index, row);
            }

            results.clear();
            let has_results = !self.has_too_much_text()
                && (!call.is_method || has_methods(&args[0]))
                && (call.function.call)(&mut args, &mut results).is_some()
                && call.result_count.is_none_or(|count| count == results.len());
            if !has_results {
                self.leave_to_vm(row);
            }

            for (position, column) in columns.iter_mut().enumerate() {
                let value = results.get_mut(position).map(take).unwrap_or_default();
                self.count_text(&value);
                column.push(value);
            }
        }
        columns
    }

    /// Evaluates the common expressions that need no `Value` for each row.
    fn shortcut(&self, expr: &Term, rows: &[usize]) -> Option<Operand<'a>> {
        match &expr.kind {
            TermKind::Binary(op @ (BinaryOp::Equal | BinaryOp::NotEqual), left, right) => self
                .compare_with_text(*op, left, right, rows)
                .map(Operand::Booleans),
            TermKind::Binary(..) | TermKind::Function(..)
                if fixed_point::supports(expr, self.block) =>
            {
                FixedPointColumn::evaluate(expr, self.block, self.first_row, rows)
                    .map(Operand::FixedPoint)
            }
            _ => None,
        }
    }

    /// Evaluates `IN.text == "literal"` or its negation.
    fn compare_with_text(
        &self,
        op: BinaryOp,
        left: &Term,
        right: &Term,
        rows: &[usize],
    ) -> Option<Vec<bool>> {
        let (TermKind::Input(column), TermKind::Constant(Value::Text(literal))) =
            (&left.kind, &right.kind)
        else {
            return None;
        };
        if self.block.schema()[*column].ty != ColumnType::Text {
            return None;
        }

        let texts = self.block.arrays()[*column].as_string::<i64>();
        let wants_equal = op == BinaryOp::Equal;
        let results = rows.iter().map(|row| {
            let row = self.first_row + row;
            (texts.is_valid(row) && texts.value(row) == literal) == wants_equal
        });
        Some(results.collect())
    }

    fn function_call(
        &mut self,
        function: &Function,
        args: &'a [Term],
        rows: &[usize],
        line: u32,
    ) -> Operand<'a> {
        if !function.needs_context() {
            return self.map_arguments(args, rows, line, |_, _, args| function.call(None, args));
        }

        self.map_arguments(args, rows, line, |batch, row, args| {
            if batch.failures[row].is_some() {
                return Ok(Value::Null);
            }
            let mut state = batch.state.borrow_mut();
            function.call(Some(&mut state.call_context(batch.first_row + row)), args)
        })
    }

    /// Evaluates `left`, and replaces it by `right` in the rows where `needs_right` holds for it.
    fn short_circuit(
        &mut self,
        left: &'a Term,
        right: &'a Term,
        rows: &[usize],
        needs_right: impl Fn(&Value) -> bool,
    ) -> Operand<'a> {
        let mut left = self.expr(left, rows);
        let mut values: Vec<_> = rows
            .iter()
            .enumerate()
            .map(|(index, &row)| self.read(&mut left, index, row))
            .collect();

        let right_indexes: Vec<usize> = (0..rows.len())
            .filter(|&index| needs_right(&values[index]))
            .collect();
        let right_rows: Vec<usize> = right_indexes.iter().map(|&index| rows[index]).collect();
        let mut right = self.expr(right, &right_rows);
        for (right_index, index) in right_indexes.into_iter().enumerate() {
            values[index] = self.read(&mut right, right_index, rows[index]);
        }

        Operand::Values(values)
    }
}

/// A date has the methods of its text, as in `IN.day:sub(1, 7)`.
fn has_methods(value: &Value) -> bool {
    matches!(value, Value::Text(_)) || value.ty().is_some_and(ColumnType::is_temporal)
}
