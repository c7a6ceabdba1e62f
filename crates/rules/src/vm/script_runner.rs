//! Runs a script: its top-level statements once, `row()` for each row, and `complete()` at the end.
//!
//! One VM lasts for the whole run. Rows are passed to Lua in *batches*. Lua stops a batch at the
//! first row that fails. That row is rejected, what it wrote is discarded, and the next batch starts
//! after it.
//!
//! Unless a script is on its fast path (see `compile::bounded_row`), its steps are counted. Lua then
//! calls `start_row` between two rows, which renews the limits, and ends the batch after a row that
//! has requested effects or written much.

use std::{cell::RefCell, rc::Rc, sync::Arc};

use mlua::{Function, Lua, MultiValue, Table};
use rowstep_core::{
    Block, ColumnView, Deletion, Effect, Error, ErrorKind, EvalContext, Origins, Output, PortIndex,
    Reject, Result, RowError, RowMapping, Spool, StepOutput,
};

use super::{
    HostExtension, LuaProgram, ScriptDatabase, Shared, Vm, VmLimits,
    convert::{to_lua, to_lua_list, to_operands},
    limits::Halt,
    script_output::{Phase, ScriptOutput},
};
use crate::{
    Params, Program,
    error::{EvalError, EvalErrorKind, RuleError},
};

/// The extra steps that `complete()` gets for each input row, and that any function gets for each
/// row that a query returns to it.
pub(super) const STEPS_PER_ROW: u64 = 2000;
/// Once this many rows are written, the rest of the input block waits for the next call.
const MAX_OUTPUT_ROWS: usize = 65_536;
const MAX_BATCH_ROWS: usize = 256;
/// A batch ends with the row that reaches this size.
const MAX_BATCH_BYTES: usize = 32 << 10;

/// A running script. It must stay on the thread that started it.
pub struct ScriptRunner {
    vm: Vm,
    lua_program: Arc<LuaProgram>,
    output: Rc<RefCell<ScriptOutput>>,
    is_on_fast_path: bool,
}

/// The outcome of one batch.
struct BatchResult {
    /// How many rows succeeded.
    succeeded: usize,
    /// The error of the row after those, if it failed.
    error: Option<RuleError>,
}

impl ScriptRunner {
    /// Starts the VM, but runs nothing yet. `database` answers the script's queries.
    pub fn start(
        program: &Program,
        eval: &EvalContext,
        limits: VmLimits,
        database: Option<Box<dyn ScriptDatabase>>,
    ) -> Result<ScriptRunner> {
        ScriptRunner::start_with(program, &program.lua, eval, limits, database, None)
    }

    /// Starts with other generated code than the program's own, and with more host functions.
    pub(super) fn start_with(
        program: &Program,
        lua_program: &Arc<LuaProgram>,
        eval: &EvalContext,
        limits: VmLimits,
        database: Option<Box<dyn ScriptDatabase>>,
        extension: Option<&dyn HostExtension>,
    ) -> Result<ScriptRunner> {
        let component = &program.params().component;
        let is_on_fast_path = !lua_program.is_debugged && program.fallback.is_none();
        tracing::debug!(component, is_on_fast_path, "starting a script");

        let builtins = Builtins {
            output: Rc::new(RefCell::new(ScriptOutput::new(
                program.columns(),
                component,
            ))),
            database: database.map(|database| Rc::new(RefCell::new(database))),
        };
        let mut extensions: Vec<&dyn HostExtension> = vec![&builtins];
        extensions.extend(extension.map(|extension| extension as &dyn HostExtension));

        let vm = Vm::new(lua_program, eval, limits, &extensions)?;
        Ok(ScriptRunner {
            vm,
            lua_program: lua_program.clone(),
            output: builtins.output,
            is_on_fast_path,
        })
    }

    /// Runs the script's top-level statements, and returns the effects that they request.
    pub fn begin(&self) -> Result<Vec<Effect>> {
        let effects = self.call_outside_rows("begin", "before the first row")?;
        self.output.borrow_mut().phase = Phase::Rows;
        Ok(effects)
    }

    /// Calls `complete()`, and returns the rows that it wrote and the effects that it requests.
    pub fn complete(&self) -> Result<(Spool, Vec<Effect>)> {
        self.output.borrow_mut().phase = Phase::Complete;
        let effects = self.call_outside_rows("complete", "after the last row")?;
        Ok((self.output.borrow_mut().take_completed()?, effects))
    }

    /// Calls an entry point that has no row to reject, so that any error fails the run.
    fn call_outside_rows(&self, entry_point: &str, when: &str) -> Result<Vec<Effect>> {
        let shared = &*self.vm.shared;
        shared
            .limiter
            .reset(shared.row_number.get().saturating_mul(STEPS_PER_ROW));

        let returned = self
            .vm
            .count_steps(true)
            .and_then(|()| self.vm.entry_points.get::<Function>(entry_point)?.call(()));
        let result = self.vm.call_result(returned);

        shared
            .limiter
            .check_halted(|line| script_location(line, when))?;
        if let Err(error) = result {
            return Err(Error::at(script_location(error.line, when), error.message));
        }
        Ok(shared.row_state.borrow_mut().take_effects())
    }

    /// Calls `row()` for the rows of a block, and returns the output and how many rows it took. It
    /// stops early if the script writes very many rows.
    pub fn process_block(&self, block: &Block) -> Result<(StepOutput, usize)> {
        let shared = &*self.vm.shared;
        let schema = self.output.borrow().schema().clone();
        let columns = block.column_views_at(&shared.program.passed_columns);

        let mut step = StepOutput::default();
        let mut builders = Block::builders(&schema, block.len());
        // The input row of each output row.
        let mut input_rows: Vec<u32> = Vec::new();
        let mut effects = Vec::new();

        let mut next_row = 0;
        let max_batch_size = if self.lua_program.is_debugged {
            1
        } else {
            MAX_BATCH_ROWS
        };
        let mut batch_size = max_batch_size;
        while next_row < block.len() && input_rows.len() < MAX_OUTPUT_ROWS {
            let batch = self.run_batch(
                block,
                &columns,
                next_row,
                batch_size.min(block.len() - next_row),
            )?;
            let first_row = next_row as u32;
            next_row += batch.succeeded;

            let mut output = self.output.borrow_mut();
            let written = output.written_by_first(batch.succeeded);
            let written_count = written.len();
            let rows_that_wrote = written.chunk_by(u32::eq).count();
            step.made += (written_count - rows_that_wrote) as u64;
            step.filtered += (batch.succeeded - rows_that_wrote) as u64;
            input_rows.extend(written.iter().map(|row| first_row + row));
            output.drain_into(written_count, &mut builders);

            // Only the last row that the batch has started can have requested effects.
            let last_started = next_row as u32 - u32::from(batch.error.is_none());
            let requested = shared.row_state.borrow_mut().take_effects();
            effects.extend(requested.into_iter().map(|effect| (last_started, effect)));

            if let Some(error) = batch.error {
                let error = row_error(&self.lua_program.params, error, output.last_error.take());
                step.rejects
                    .push(Reject::from_row(block, next_row as u32, error));
                next_row += 1;
            }

            // The rows after a failure are converted again, so batches shrink while rows fail.
            batch_size = (2 * batch.succeeded).clamp(1, max_batch_size);
        }

        let output_block = Block::build(schema, builders, origins_of(block, &input_rows))?;
        step.outputs.push((
            PortIndex::MAIN,
            Output {
                block: output_block,
                row_mapping: RowMapping::Rows(input_rows.into()),
            },
        ));
        Ok((step.with_effects(effects), next_row))
    }

    /// Calls `row()` for up to `max_rows` rows, from `first_row` on.
    fn run_batch(
        &self,
        block: &Block,
        columns: &[ColumnView],
        first_row: usize,
        max_rows: usize,
    ) -> Result<BatchResult> {
        let Shared {
            limiter,
            row_number,
            ..
        } = &*self.vm.shared;
        let first_number = row_number.get() + 1;
        row_number.set(first_number);

        // Only a VM that counts steps knows the line at which its memory runs out.
        let may_run_out_of_memory = self.vm.lua.used_memory() > limiter.limits.memory_bytes() / 4;
        let is_counted = !self.is_on_fast_path || may_run_out_of_memory;
        let further_rows = if is_counted { 0 } else { max_rows as u64 - 1 };
        limiter.reset(limiter.limits.steps.saturating_mul(further_rows));

        let mut has_started = false;
        let returned = self
            .batch_arguments(columns, first_row, max_rows, is_counted)
            .and_then(|args| {
                has_started = true;
                self.vm.row_entry_point.call(args)
            });

        // The index in the batch of the last row that was started.
        let (last_index, error) = match self.vm.call_result(returned) {
            Ok(values) => (
                values.front().and_then(mlua::Value::as_usize).unwrap_or(1) - 1,
                None,
            ),
            Err(error) if is_counted => ((row_number.get() - first_number) as usize, Some(error)),
            Err(error) if has_started => (self.current_row_index().min(max_rows - 1), Some(error)),
            Err(error) => (0, Some(error)),
        };
        row_number.set(first_number + last_index as u64);

        let origin = || format!("for {}", block.origin(first_row + last_index));
        limiter.check_halted(|line| script_location(line, &origin()))?;

        let succeeded = if error.is_some() {
            last_index
        } else {
            last_index + 1
        };
        Ok(BatchResult { succeeded, error })
    }

    /// Prepares the VM for a batch, and returns the arguments of the entry point: the number of
    /// rows, whether their steps are counted, and then their values.
    fn batch_arguments(
        &self,
        columns: &[ColumnView],
        first_row: usize,
        max_rows: usize,
        is_counted: bool,
    ) -> mlua::Result<MultiValue> {
        let lua = &self.vm.lua;
        self.vm.count_steps(is_counted)?;

        let mut args = MultiValue::with_capacity(max_rows * columns.len().min(16) + 2);
        let mut row_count = 0;
        let mut bytes = 0;
        while row_count < max_rows && bytes < MAX_BATCH_BYTES {
            for column in columns {
                let value = column.get(first_row + row_count);
                bytes += 8 + value.approximate_size();
                args.push_back(to_lua(lua, &value)?);
            }
            row_count += 1;
        }

        args.push_front(mlua::Value::Boolean(is_counted));
        args.push_front(mlua::Value::Integer(row_count as i64));
        Ok(args)
    }

    /// Asks Lua which row of the batch it was working on.
    fn current_row_index(&self) -> usize {
        let entry_point = self.vm.entry_points.get::<Function>("current_row");
        entry_point
            .and_then(|function| function.call(()))
            .unwrap_or(0)
    }
}

/// The error of a rejected row. If a `write` caused it, it names the column and the value.
fn row_error(params: &Params, error: RuleError, last_write_error: Option<RowError>) -> RowError {
    let mut row_error = match last_write_error {
        Some(write_error) if error.kind == EvalErrorKind::Write => write_error,
        _ => RowError::for_row(error.message),
    };
    row_error.reason = format!(
        "script {}: {}",
        params.describe_line(error.line),
        row_error.reason
    );
    row_error
}

fn script_location(line: u32, when: &str) -> String {
    format!("script on line {line}, {when}")
}

fn origins_of(block: &Block, rows: &[u32]) -> Origins {
    let Origins { source, numbers } = block.origins();
    Origins {
        source: source.clone(),
        numbers: rows.iter().map(|&row| numbers[row as usize]).collect(),
    }
}

/// The Rust side of the script builtins. `lua/script.lua` wraps these.
struct Builtins {
    output: Rc<RefCell<ScriptOutput>>,
    database: Option<Rc<RefCell<Box<dyn ScriptDatabase>>>>,
}

impl HostExtension for Builtins {
    fn register(&self, lua: &Lua, host: &Table, shared: &Rc<Shared>) -> mlua::Result<()> {
        let write = lua.create_function({
            let shared = shared.clone();
            let output = self.output.clone();
            move |_, (input_row, values)| {
                output
                    .borrow_mut()
                    .write(&shared.limiter, input_row, &values)
            }
        })?;
        host.set("write", write)?;

        let start_row = lua.create_function({
            let shared = shared.clone();
            let output = self.output.clone();
            move |_, ()| {
                if shared.row_state.borrow().has_effects() || output.borrow().is_large() {
                    return Ok(false);
                }
                shared.limiter.check_running()?;
                shared.limiter.reset(0);
                shared.row_number.set(shared.row_number.get() + 1);
                Ok(true)
            }
        })?;
        host.set("start_row", start_row)?;

        let halt = lua.create_function({
            let shared = shared.clone();
            move |_, message| {
                Err::<(), _>(shared.limiter.halt(Halt::Failed {
                    kind: ErrorKind::Other,
                    message,
                }))
            }
        })?;
        host.set("halt", halt)?;

        let delete = lua.create_function({
            let shared = shared.clone();
            move |_, (table, condition, values)| request_delete(&shared, table, condition, &values)
        })?;
        host.set("delete", delete)?;

        let query = lua.create_function({
            let shared = shared.clone();
            let database = self.database.clone();
            move |lua, (sql, values): (String, MultiValue)| match &database {
                Some(database) => {
                    run_query(lua, &shared, &mut **database.borrow_mut(), &sql, &values)
                }
                None => Err(EvalError::from("the script has no `connection`").into()),
            }
        })?;
        host.set("query", query)
    }
}

fn request_delete(
    shared: &Shared,
    table: String,
    condition: String,
    values: &MultiValue,
) -> mlua::Result<()> {
    if condition.trim().is_empty() {
        return Err(EvalError::from("delete needs a condition").into());
    }

    let deletion = Deletion {
        table,
        condition,
        values: to_operands(values)?,
    };
    Ok(shared
        .row_state
        .borrow_mut()
        .request_effect(Effect::Delete(deletion))?)
}

/// Returns the names of the result's columns, and a list with a list of values for each row.
fn run_query(
    lua: &Lua,
    shared: &Shared,
    database: &mut dyn ScriptDatabase,
    sql: &str,
    values: &MultiValue,
) -> mlua::Result<(Vec<String>, Table)> {
    let limiter = &shared.limiter;
    let answer = database.query(sql, &to_operands(values)?, limiter.limits.memory_bytes());
    limiter.exclude_waiting_time();
    limiter.check_running()?;

    let result = match answer {
        Ok(Ok(result)) => result,
        Ok(Err(row_error)) => return Err(EvalError::from(row_error.to_string()).into()),
        Err(error) => return Err(limiter.halt(error.into())),
    };

    // The first row earns no steps, so that an endless loop of one-row queries is still stopped.
    limiter.grant_steps(result.rows.len().saturating_sub(1) as u64 * STEPS_PER_ROW);

    let rows = lua.create_table()?;
    for row in result.rows {
        rows.raw_push(to_lua_list(lua, &row)?)?;
    }
    Ok((result.column_names, rows))
}
