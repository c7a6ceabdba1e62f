//! The general way to run rules: a row at a time, in a sandboxed Lua VM.
//!
//! The VM never runs the user's text. [`codegen`] writes the compiled tree out as new Lua, line for
//! line, with each operator replaced by a call of the same Rust code that the fast path uses.
//!
//! | Part | Job |
//! |---|---|
//! | [`host`] | Builds the `host` table: the Rust functions that the Lua files below call |
//! | `lua/prelude.lua` | Starts the rules' environment: errors, and the helpers of the other files |
//! | `lua/operators.lua` | Adds the operators, keys and loops that generated code calls |
//! | `lua/string.lua`, `math.lua`, `table.lua` | Add Lua's libraries, adapted to decimals and NULL |
//! | `lua/records.lua` | Adds `IN`, `OUT` and `REF`, and runs a calculator's row |
//! | `lua/script.lua` | Adds what a script has. [`script_runner`] is its Rust side |
//! | `lua/hierarchy.lua` | Adds a script's `hierarchy()` |
//! | `lua/debug.lua` | Adds stepping. [`debugger`] is its Rust side |
//! | [`limits`] | Counts steps and time, and stops the VM |
//!
//! # Invariants
//!
//! - Generated code keeps the line numbers of the rules, so Lua's errors name the right line.
//! - Rules reach only their environment, which is read-only. Nothing that a calculator's rules do
//!   in one row is visible in the next.
//! - Once the VM is halted, `pcall` passes the error on, so rules cannot escape a limit.
//! - A VM stays on the thread that created it.

mod codegen;
mod convert;
mod database;
pub mod debugger;
mod host;
mod limits;
mod lua_program;
mod packed;
mod patterns;
mod script_output;
mod script_runner;

use std::{
    cell::{Cell, RefCell},
    mem::swap,
    ops::Range,
    rc::Rc,
    sync::Arc,
};

use convert::not_utf8;
pub(crate) use convert::{fit_to_column, from_lua, to_lua};
pub use database::{QueryRows, ScriptDatabase};
pub use limits::VmLimits;
use limits::{Limiter, MODULE_CHUNK_PREFIX, PRELUDE_CHUNK};
pub(crate) use lua_program::LuaProgram;
use mlua::{Function, HookTriggers, Lua, LuaOptions, MultiValue, StdLib, Table, VmState};
use rowstep_core::{Block, ColumnView, Error, EvalContext, Result, Value};
pub use script_runner::ScriptRunner;

use crate::{
    RowState,
    compile::parse::CHUNK_NAME,
    error::{EvalError, RuleError},
    eval::RowResult,
    row_state::BlockState,
};

/// How many Lua instructions run between two checks of the limits.
const INSTRUCTIONS_PER_CHECK: u32 = 1000;

/// The state that the VM shares with the Rust functions that Lua calls.
pub(crate) struct Shared {
    limiter: Limiter,
    program: Arc<LuaProgram>,
    eval: EvalContext,
    /// The number of the current row among all rows of the component.
    row_number: Cell<u64>,
    row_state: RefCell<RowState>,
    is_counting_steps: Cell<bool>,
}

/// Adds functions to the `host` table before the Lua files run.
pub(crate) trait HostExtension {
    fn register(&self, lua: &Lua, host: &Table, shared: &Rc<Shared>) -> mlua::Result<()>;
}

/// The values that an entry point returned, or the error that ended it.
type CallResult = std::result::Result<MultiValue, RuleError>;

pub(crate) struct Vm {
    /// The Lua functions that run the rules. Like `pcall`, each returns true and its results, or
    /// false and an error.
    entry_points: Table,
    /// `entry_points.row`, which is called too often to look it up each time.
    row_entry_point: Function,
    shared: Rc<Shared>,
    lua: Lua,
}

impl Vm {
    pub fn new(
        program: &Arc<LuaProgram>,
        eval: &EvalContext,
        limits: VmLimits,
        extensions: &[&dyn HostExtension],
    ) -> Result<Vm> {
        let shared = Rc::new(Shared {
            limiter: Limiter::new(&eval.cancel, limits),
            program: program.clone(),
            eval: eval.clone(),
            row_number: Cell::new(0),
            row_state: RefCell::default(),
            is_counting_steps: Cell::new(false),
        });
        Vm::start(shared, extensions).map_err(|error| Error::at("starting Lua", error))
    }

    fn start(shared: Rc<Shared>, extensions: &[&dyn HostExtension]) -> mlua::Result<Vm> {
        let libraries = StdLib::STRING | StdLib::TABLE | StdLib::MATH | StdLib::UTF8;
        let lua = Lua::new_with(libraries, LuaOptions::new())?;
        lua.set_memory_limit(shared.limiter.limits.memory_bytes())?;

        let host = host::create(&lua, &shared)?;
        for extension in extensions {
            extension.register(&lua, &host, &shared)?;
        }

        let entry_points = load_program(&lua, &host, &shared.program)?;
        let vm = Vm {
            row_entry_point: entry_points.get("row")?,
            entry_points,
            shared,
            lua,
        };
        vm.count_steps(true)?;
        Ok(vm)
    }

    /// Installs or removes the hook that enforces the limits. Lua is nearly twice as fast without
    /// it.
    fn count_steps(&self, enable: bool) -> mlua::Result<()> {
        if self.shared.is_counting_steps.replace(enable) == enable {
            return Ok(());
        }
        if !enable {
            self.lua.remove_hook();
            return Ok(());
        }

        let shared = self.shared.clone();
        let triggers = HookTriggers::new().every_nth_instruction(INSTRUCTIONS_PER_CHECK);
        self.lua.set_global_hook(triggers, move |lua, _| {
            let limiter = &shared.limiter;
            let within_limits = limiter
                .spend_time()
                .and_then(|()| limiter.spend_steps(INSTRUCTIONS_PER_CHECK.into()));
            limiter.record_location(lua);
            within_limits.map(|()| VmState::Continue)
        })
    }

    /// Interprets what an entry point returned.
    fn call_result(&self, returned: mlua::Result<(bool, MultiValue)>) -> CallResult {
        let limiter = &self.shared.limiter;
        match returned {
            Ok((true, values)) => Ok(values),
            Ok((false, values)) => Err(limiter.rule_error(values.front().unwrap_or(&mlua::Nil))),
            Err(error) => Err(limiter.rule_error(&mlua::Value::Error(error.into()))),
        }
    }

    /// Runs a calculator's rules or an expression for some rows, and passes each result on.
    pub fn run_rows(
        &self,
        block: &Block,
        rows: Range<usize>,
        state: &mut BlockState,
        on_row: &mut dyn FnMut(RowResult),
    ) -> Result<()> {
        let shared = &*self.shared;
        let columns = block.column_views_at(&shared.program.passed_columns);

        for row in rows {
            let result = if shared.program.needs_call_context {
                // The host functions use the shared state, so the row's state is moved there.
                let context = state.call_context(row);
                shared.row_number.set(context.row_number);
                swap(context.state, &mut shared.row_state.borrow_mut());
                let result = self.run_row(block, &columns, row);
                swap(context.state, &mut shared.row_state.borrow_mut());
                result
            } else {
                self.run_row(block, &columns, row)
            };

            match result?.and_then(|values| to_results(&shared.program, &values)) {
                Ok(mut values) => on_row(Ok(&mut values)),
                Err(error) => on_row(Err(error)),
            }
        }
        Ok(())
    }

    fn run_row(&self, block: &Block, columns: &[ColumnView], row: usize) -> Result<CallResult> {
        let limiter = &self.shared.limiter;
        limiter.reset(0);

        let args: mlua::Result<MultiValue> = columns
            .iter()
            .map(|column| to_lua(&self.lua, &column.get(row)))
            .collect();
        let result = self.call_result(args.and_then(|args| self.row_entry_point.call(args)));

        limiter.check_halted(|line| format!("rule on line {line}, for {}", block.origin(row)))?;
        Ok(result)
    }
}

/// Runs the Lua files that build the environment, loads the rules into it, and returns the entry
/// points.
fn load_program(lua: &Lua, host: &Table, program: &LuaProgram) -> mlua::Result<Table> {
    let prelude_name = format!("={PRELUDE_CHUNK}");
    let prelude = lua
        .load(include_str!("lua/prelude.lua"))
        .set_name(&prelude_name);
    let (environment, runtime): (Table, Table) = prelude.call(host)?;

    let mut additions = vec![
        include_str!("lua/operators.lua"),
        include_str!("lua/string.lua"),
        include_str!("lua/math.lua"),
        include_str!("lua/table.lua"),
        include_str!("lua/records.lua"),
    ];
    if program.is_script {
        additions.extend([
            include_str!("lua/script.lua"),
            include_str!("lua/hierarchy.lua"),
        ]);
    }
    if program.is_debugged {
        additions.push(include_str!("lua/debug.lua"));
    }
    for text in additions {
        lua.load(text)
            .set_name(&prelude_name)
            .call::<()>((host, &environment, &runtime))?;
    }

    let mut modules = Vec::new();
    for module in &program.references.modules {
        let name = format!("{MODULE_CHUNK_PREFIX}{}", module.file_name);
        modules.push(load_sandboxed(lua, &name, &module.text, &environment)?);
    }
    host.set("modules", modules)?;

    let rules = load_sandboxed(lua, CHUNK_NAME, &program.text, &environment)?;
    runtime.get::<Function>("start")?.call(rules)
}

/// Compiles generated code so that `environment` holds its only globals.
fn load_sandboxed(
    lua: &Lua,
    name: &str,
    text: &str,
    environment: &Table,
) -> mlua::Result<Function> {
    lua.load(text)
        .set_name(format!("={name}"))
        .set_environment(environment.clone())
        .into_function()
}

fn to_results(
    program: &LuaProgram,
    values: &MultiValue,
) -> std::result::Result<Vec<Value<'static>>, RuleError> {
    let mut results = Vec::with_capacity(values.len());
    for value in values {
        let result = from_lua(value)
            .map_err(|found| EvalError::from(format!("a column cannot hold {found}")).on_line(1))?;

        // A column decides by its type whether it takes such bytes, and an expression has none.
        if let Value::Binary(bytes) = &result
            && value.is_string()
            && program.is_expression
        {
            return Err(not_utf8(bytes).on_line(1));
        }
        results.push(result);
    }
    Ok(results)
}
