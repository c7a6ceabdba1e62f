//! The `host` table: the Rust functions and the data that the files in `lua/` build on.
//!
//! Generated code passes each operator and u-function the line of its call. Calls from a module,
//! from evaluated text or from the prelude pass nil, and the limiter then finds the line on the
//! stack.

use std::{cmp::Ordering, rc::Rc};

use mlua::{Function as LuaFunction, Lua, LuaString, MultiValue, Table, Value as LuaValue};
use rowstep_core::{Decimal, Value};

use super::{
    LuaProgram, Shared,
    codegen::{UNARY_OP_NAMES, binary_op_name, lookup_name},
    convert::{
        from_immediate, from_lua, prepare_packed_values, to_lua, to_lua_list, to_operand,
        to_operands,
    },
    limits::EXPRESSION_CHUNK,
    load_sandboxed, patterns,
};
use crate::{
    error::{EvalError, EvalErrorKind, EvalResult, check_text_length},
    eval::operators::{BinaryOp, canonical_key},
    functions::{self, Function},
    lua_library,
    row_state::CallContext,
};

/// A function's result costs one step for each of this many bytes.
const BYTES_PER_STEP: u64 = 1024;

pub(super) fn create(lua: &Lua, shared: &Rc<Shared>) -> mlua::Result<Table> {
    prepare_packed_values(lua)?;

    let host = lua.create_table()?;
    host.set("operators", operators(lua)?)?;
    host.set("functions", u_functions(lua, shared)?)?;

    add_program_data(lua, &host, &shared.program)?;
    add_value_helpers(lua, &host)?;
    add_text_helpers(lua, &host, shared)?;
    add_error_handling(lua, &host, shared)?;
    add_compiler(lua, &host, shared)?;
    Ok(host)
}

/// Returns a result to Lua, or raises its error there.
fn return_to_lua(
    lua: &Lua,
    result: EvalResult<Value>,
    line: Option<u32>,
) -> mlua::Result<LuaValue> {
    match (result, line) {
        (Ok(value), _) => to_lua(lua, &value),
        (Err(error), Some(line)) => Err(mlua::Error::external(error.on_line(line))),
        (Err(error), None) => Err(error.into()),
    }
}

impl From<EvalError> for mlua::Error {
    fn from(error: EvalError) -> mlua::Error {
        mlua::Error::external(error)
    }
}

fn operators(lua: &Lua) -> mlua::Result<Table> {
    let table = lua.create_table()?;

    // The fourth argument is the scale of a decimal division, or true for a guarded operator.
    type BinaryArgs = (LuaValue, LuaValue, Option<u32>, LuaValue);
    for (_, op) in BinaryOp::SYMBOLS {
        let guarded = op.guarded().unwrap_or(op);
        let function = lua.create_function(move |lua, (left, right, line, form): BinaryArgs| {
            let op = match form {
                LuaValue::Integer(scale) => BinaryOp::DivideDecimal {
                    dividend_scale: scale as u8,
                },
                // Only floats need the guard, and the plain operators have a shortcut.
                LuaValue::Boolean(true) if left.is_number() || right.is_number() => guarded,
                _ => op,
            };
            return_to_lua(lua, apply_binary(op, &left, &right), line)
        })?;
        table.set(binary_op_name(op), function)?;
    }

    for (op, name) in UNARY_OP_NAMES {
        let function =
            lua.create_function(move |lua, (value, line): (LuaValue, Option<u32>)| {
                let result = to_operand(&value).and_then(|value| op.apply(value));
                return_to_lua(lua, result, line)
            })?;
        table.set(name, function)?;
    }
    Ok(table)
}

#[inline]
fn apply_binary(op: BinaryOp, left: &LuaValue, right: &LuaValue) -> EvalResult<Value<'static>> {
    if let (Some(left), Some(right)) = (from_immediate(left), from_immediate(right)) {
        return op.apply(left, right);
    }

    // Strings are ordered by their bytes, which need not be UTF-8.
    if op.is_comparison()
        && let (LuaValue::String(left), LuaValue::String(right)) = (left, right)
    {
        let order = left.as_bytes().as_ref().cmp(right.as_bytes().as_ref());
        return op.apply(
            Value::Integer(order as i64),
            Value::Integer(Ordering::Equal as i64),
        );
    }

    match (to_operand(left), to_operand(right)) {
        (Ok(left), Ok(right)) => op.apply(left, right),
        // Tables and functions are compared by identity.
        _ if op == BinaryOp::Equal => Ok(Value::Boolean(left == right)),
        _ if op == BinaryOp::NotEqual => Ok(Value::Boolean(left != right)),
        (Err(_), Ok(Value::Null)) | (Ok(Value::Null), Err(_)) => op.apply(Value::Null, Value::Null),
        (Err(error), _) | (_, Err(error)) => Err(error),
    }
}

/// The table of u-functions, and of the lookups of this program.
fn u_functions(lua: &Lua, shared: &Rc<Shared>) -> mlua::Result<Table> {
    let table = lua.create_table()?;

    for (index, column) in shared
        .program
        .references
        .lookups
        .iter()
        .cloned()
        .enumerate()
    {
        let function =
            lua.create_function(move |lua, (line, args): (Option<u32>, MultiValue)| {
                let result = to_operands(&args).and_then(|mut args| column.find(&mut args));
                return_to_lua(lua, result, line)
            })?;
        table.set(lookup_name(index), function)?;
    }

    // A calculator starts a VM for each block, so a function is only wrapped when it is first used.
    let shared = shared.clone();
    let wrap_on_first_use = lua.create_function(move |lua, (table, name): (Table, String)| {
        let Some(function) = functions::find(&name) else {
            return Ok(None);
        };
        let wrapper = wrap_function(lua, shared.clone(), function)?;
        table.raw_set(name, &wrapper)?;
        Ok(Some(wrapper))
    })?;
    table.set_metatable(Some(
        lua.create_table_from([("__index", wrap_on_first_use)])?,
    ))?;
    Ok(table)
}

fn wrap_function(
    lua: &Lua,
    shared: Rc<Shared>,
    function: &'static Function,
) -> mlua::Result<LuaFunction> {
    lua.create_function(move |lua, (line, args): (Option<u32>, MultiValue)| {
        let result = call_function(&shared, function, &args);

        if function.may_wait() {
            shared.limiter.exclude_waiting_time();
        }
        let result_bytes = result.as_ref().map_or(0, Value::approximate_size);
        shared
            .limiter
            .spend_steps(result_bytes as u64 / BYTES_PER_STEP)?;

        return_to_lua(lua, result, line)
    })
}

fn call_function(
    shared: &Shared,
    function: &Function,
    args: &MultiValue,
) -> EvalResult<Value<'static>> {
    function.check_arity(args.len())?;
    let mut args = (args.iter().enumerate())
        .map(|(index, arg)| to_argument(function, index, arg))
        .collect::<EvalResult<Vec<_>>>()?;

    let mut context = CallContext {
        params: &shared.program.params,
        eval: &shared.eval,
        row_number: shared.row_number.get(),
        state: &mut shared.row_state.borrow_mut(),
    };
    function.call(Some(&mut context), &mut args)
}

fn to_argument(function: &Function, index: usize, arg: &LuaValue) -> EvalResult<Value<'static>> {
    to_operand(arg).or_else(|error| match from_lua(arg) {
        Ok(bytes) if function.takes_bytes(index) => Ok(bytes),
        _ => Err(error.in_function(function.name())),
    })
}

fn add_program_data(lua: &Lua, host: &Table, program: &LuaProgram) -> mlua::Result<()> {
    let params = lua.create_table()?;
    for (name, value) in program.params.iter() {
        params.raw_set(name.as_str(), to_lua(lua, value)?)?;
    }
    host.set("params", params)?;

    let input_names: Vec<&str> = program
        .passed_columns
        .iter()
        .map(|&column| &*program.input[column].name)
        .collect();
    host.set("input_names", input_names)?;
    host.set("uses_tmp", program.uses_tmp)?;
    host.set("out_names", program.out_names.clone())?;
    host.set("copied_names", program.copied_names.clone())?;
    host.set("result_names", program.result_names.clone())?;
    host.set(
        "constants",
        to_lua_list(lua, &program.references.constants)?,
    )
}

/// Adds the functions with which Lua code inspects the values that are opaque to it.
fn add_value_helpers(lua: &Lua, host: &Table) -> mlua::Result<()> {
    type Helper = fn(Value<'static>) -> Value<'static>;
    let helpers: [(&str, Helper); 3] = [
        ("to_float", |value| {
            value.to_float().map_or(value, Value::Float)
        }),
        ("to_integer", |value| {
            value
                .as_decimal()
                .and_then(Decimal::to_integer)
                .map_or(Value::Null, Value::Integer)
        }),
        ("type_name", |value| lua_library::type_name(&value)),
    ];
    for (name, helper) in helpers {
        let function = lua.create_function(move |lua, value: LuaValue| {
            to_lua(lua, &helper(to_operand(&value)?))
        })?;
        host.set(name, function)?;
    }

    let quoted = lua.create_function(|_, value: LuaValue| match from_lua(&value) {
        Ok(value) => Ok(value.quoted()),
        Err(found) => Ok(found.to_string()),
    })?;
    host.set("quoted", quoted)?;

    // The second result says whether Lua compares the key by identity.
    let key = lua.create_function(|lua, value: LuaValue| {
        let key = to_lua(lua, &canonical_key(to_operand(&value)?))?;
        let is_boxed = key.is_userdata();
        Ok((key, is_boxed))
    })?;
    host.set("canonical_key", key)?;

    // The first result says whether there is a second.
    let format = lua.create_function(|lua, args: MultiValue| {
        match to_operands(&args)
            .ok()
            .and_then(|args| lua_library::format::format(&args))
        {
            Some(text) => Ok((true, to_lua(lua, &text)?)),
            None => Ok((false, LuaValue::Nil)),
        }
    })?;
    host.set("format", format)
}

fn add_text_helpers(lua: &Lua, host: &Table, shared: &Rc<Shared>) -> mlua::Result<()> {
    let check_length = lua.create_function(|_, bytes: f64| {
        check_text_length(bytes as usize).map_err(|error| EvalError::from(error).into())
    })?;
    host.set("check_text_length", check_length)?;

    let split = lua.create_function(|lua, (text, delimiter): (LuaValue, LuaValue)| {
        let text = to_operand(&text)?.into_text();
        let delimiter = to_operand(&delimiter)?.into_text();
        lua.create_sequence_from(functions::split_pieces(&text, &delimiter)?)
    })?;
    host.set("split", split)?;

    let upper = lua.create_function(|lua, text| change_case(lua, &text, str::to_uppercase))?;
    host.set("upper", upper)?;
    let lower = lua.create_function(|lua, text| change_case(lua, &text, str::to_lowercase))?;
    host.set("lower", lower)?;

    patterns::register(lua, host, shared)
}

/// Changes the case of every whole character, and keeps the other bytes as they are.
fn change_case(lua: &Lua, text: &LuaString, change: fn(&str) -> String) -> mlua::Result<LuaString> {
    let mut changed = Vec::new();
    for chunk in text.as_bytes().utf8_chunks() {
        changed.extend(change(chunk.valid()).into_bytes());
        changed.extend(chunk.invalid());
    }

    check_text_length(changed.len()).map_err(EvalError::from)?;
    lua.create_string(changed)
}

fn add_error_handling(lua: &Lua, host: &Table, shared: &Rc<Shared>) -> mlua::Result<()> {
    let record_location = lua.create_function({
        let shared = shared.clone();
        move |lua, ()| {
            shared.limiter.record_location(lua);
            Ok(())
        }
    })?;
    host.set("record_location", record_location)?;

    let wrap_message = lua.create_function({
        let shared = shared.clone();
        move |_, (message, is_stack_full): (LuaString, bool)| {
            if is_stack_full {
                shared.limiter.halt_at_full_stack();
            }
            let error = shared.limiter.locate_message(&message.to_string_lossy());
            Ok(LuaValue::Error(mlua::Error::external(error).into()))
        }
    })?;
    host.set("wrap_message", wrap_message)?;

    let shared = shared.clone();
    let catch = lua.create_function(move |lua, error| catch(lua, &shared, error))?;
    host.set("catch", catch)
}

/// Handles an error that the rules' `pcall` has caught. Returns what the rules get to see, or
/// raises the error again if it is a limit.
fn catch(lua: &Lua, shared: &Shared, lua_error: LuaValue) -> mlua::Result<LuaValue> {
    let error = shared.limiter.rule_error(&lua_error);
    shared.limiter.check_running()?;
    if error.kind == EvalErrorKind::TextTooLong {
        return Err(mlua::Error::external(error));
    }

    shared
        .row_state
        .borrow_mut()
        .last_error
        .clone_from(&error.message);
    let value = match lua_error {
        LuaValue::Table(raised) => raised.raw_get(1)?,
        _ => lua.pack(error.message.as_str())?,
    };
    shared.limiter.note_caught(&value, error);
    Ok(value)
}

/// Adds `compile`, with which `uEvaluate` and the debugger turn an expression into a function.
fn add_compiler(lua: &Lua, host: &Table, shared: &Rc<Shared>) -> mlua::Result<()> {
    let program = shared.program.clone();
    let compile = lua.create_function(
        move |lua, (text, locals, environment): (String, Vec<String>, Table)| {
            let expression = program
                .compile_expression(&text, &locals)
                .map_err(|mistakes| EvalError::from(mistakes.to_string()))?;
            let function = load_sandboxed(lua, EXPRESSION_CHUNK, &expression.text, &environment)?;
            Ok((function, to_lua_list(lua, &expression.constants)?))
        },
    )?;
    host.set("compile", compile)
}
