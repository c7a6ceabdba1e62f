//! The general way to run rules: a row at a time in a Lua VM, with limits on its time and memory.

mod bridge;
mod patterns;
mod rewrite;

use std::{cell::Cell, ops::Range, rc::Rc};

pub use bridge::from_lua;
use bridge::to_lua;
use mlua::{HookTriggers, Lua, LuaOptions, MultiValue, StdLib, VmState};
pub use rewrite::Script;

use super::{
    parse::split_line,
    syntax::{Fault, Take},
};
use crate::flow::{Block, Cancel, Error, Result};

const MEMORY: usize = 512 << 20;
/// What one row may spend: Lua instructions, and steps of pattern matching.
const BUDGET: i64 = 20_000_000;
const HOOK_EVERY: u32 = 1000;

/// Why the VM must stop. No `pcall` can catch it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Halt {
    Cancelled,
    Runaway,
    Memory,
}

struct Limits {
    cancel: Cancel,
    budget: Cell<i64>,
    halt: Cell<Option<Halt>>,
    /// The line at which the rules were last seen.
    line: Cell<u32>,
}

impl Limits {
    fn spend(&self, steps: i64) -> mlua::Result<()> {
        self.budget.set(self.budget.get() - steps);
        if self.cancel.is_requested() {
            self.halt.set(Some(Halt::Cancelled));
        } else if self.budget.get() < 0 {
            self.halt.set(self.halt.get().or(Some(Halt::Runaway)));
        }
        if self.halt.get().is_some() { Err(mlua::Error::runtime("stopped")) } else { Ok(()) }
    }

    fn locate(&self, lua: &Lua) {
        let in_rules = |level| {
            lua.inspect_stack(level, |frame| {
                frame.current_line().filter(|_| frame.source().short_src.as_deref() == Some("rules"))
            })
        };
        if let Some(line) = (0..200).map_while(in_rules).flatten().next() {
            self.line.set(line as u32);
        }
    }

    /// The fault that a caught Lua error stands for.
    fn fault(&self, error: &mlua::Value) -> Fault {
        let message = match error {
            mlua::Value::Error(error) => match root_cause(error) {
                cause if let Some(fault) = cause.downcast_ref::<Fault>() => return fault.clone(),
                mlua::Error::RuntimeError(message) | mlua::Error::MemoryError(message) => message.clone(),
                cause => cause.to_string(),
            },
            other => from_lua(other).map_or_else(|_| "an error that is not text".into(), |value| value.to_string()),
        };
        if message == "not enough memory" {
            self.halt.set(self.halt.get().or(Some(Halt::Memory)));
        }
        let message =
            message.strip_prefix("prelude:").and_then(|rest| rest.split_once(": ")).map_or(&*message, |parts| parts.1);
        let (line, reason) = split_line(message);
        Fault { line: line.unwrap_or(self.line.get()), reason: reason.to_owned() }
    }
}

fn root_cause(error: &mlua::Error) -> &mlua::Error {
    if let mlua::Error::CallbackError { cause, .. } = error { root_cause(cause) } else { error }
}

pub struct Vm {
    /// Takes a row's inputs, and gives true and its results, or false and an error.
    row: mlua::Function,
    limits: Rc<Limits>,
    lua: Lua,
}

impl Vm {
    pub fn new(script: &Script, cancel: &Cancel) -> Result<Vm> {
        let limits = Limits { cancel: cancel.clone(), budget: BUDGET.into(), halt: None.into(), line: 1.into() };
        Vm::start(script, Rc::new(limits)).map_err(|error| Error::at("starting Lua", error))
    }

    fn start(script: &Script, limits: Rc<Limits>) -> mlua::Result<Vm> {
        let lua = Lua::new_with(StdLib::STRING | StdLib::TABLE | StdLib::MATH | StdLib::UTF8, LuaOptions::new())?;
        lua.set_memory_limit(MEMORY)?;
        let host = bridge::host(&lua, script)?;
        let shared = limits.clone();
        host.set(
            "match",
            lua.create_function(move |lua, arguments| patterns::find(lua, arguments, &|steps| shared.spend(steps)))?,
        )?;
        let shared = limits.clone();
        let locate = move |lua: &Lua, error: mlua::Value| {
            shared.locate(lua);
            Ok(error)
        };
        host.set("locate", lua.create_function(locate)?)?;
        let shared = limits.clone();
        let caught = move |lua: &Lua, error: mlua::Value| {
            let fault = shared.fault(&error);
            shared.spend(0)?;
            if error.is_table() { Ok(error) } else { lua.pack(fault.reason) }
        };
        host.set("caught", lua.create_function(caught)?)?;
        let (environment, start): (mlua::Table, mlua::Function) =
            lua.load(include_str!("prelude.lua")).set_name("=prelude").call(host)?;
        let rules = lua.load(&script.text).set_name("=rules").set_environment(environment).into_function()?;
        let row = start.call(rules)?;
        let shared = limits.clone();
        lua.set_global_hook(HookTriggers::new().every_nth_instruction(HOOK_EVERY), move |lua, _| {
            shared.locate(lua);
            shared.spend(HOOK_EVERY.into()).map(|()| VmState::Continue)
        })?;
        Ok(Vm { row, limits, lua })
    }

    pub fn run(&self, inputs: &[usize], block: &Block, rows: Range<usize>, take: &mut Take) -> Result<()> {
        let cells: Vec<_> = inputs.iter().map(|column| block.cells(*column)).collect();
        for row in rows {
            self.limits.budget.set(BUDGET);
            let called =
                cells.iter().map(|cells| to_lua(&self.lua, &cells.get(row))).collect::<mlua::Result<MultiValue>>();
            let called = called.and_then(|arguments| self.row.call::<(bool, MultiValue)>(arguments));
            let mut results = match called
                .unwrap_or_else(|error| (false, [mlua::Value::Error(error.into())].into_iter().collect()))
            {
                (true, values) => values
                    .iter()
                    .map(from_lua)
                    .collect::<std::result::Result<Vec<_>, _>>()
                    .map_err(|what| Fault { line: 1, reason: format!("a column cannot hold {what}") }),
                (false, error) => Err(self.limits.fault(error.front().unwrap_or(&mlua::Nil))),
            };
            let cause = match self.limits.halt.get() {
                None => {
                    take(results.as_mut().map(|values| &mut values[..]).map_err(|fault| fault.clone()));
                    continue;
                }
                Some(Halt::Cancelled) => return Err(Error::Cancelled),
                Some(Halt::Runaway) => {
                    format!("stopped after {} million steps; does a loop never end?", BUDGET / 1_000_000)
                }
                Some(Halt::Memory) => {
                    format!("stopped at {} MiB of memory; does something grow without end?", MEMORY >> 20)
                }
            };
            return Err(Error::at(
                format!("rule on line {}, for {}", self.limits.line.get(), block.origin(row)),
                cause,
            ));
        }
        Ok(())
    }
}
