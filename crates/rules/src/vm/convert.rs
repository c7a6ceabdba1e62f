//! Conversions between column values and Lua values.

use mlua::{
    LightUserData, Lua, LuaString, MetaMethod, MultiValue, Table, UserDataMethods,
    Value as LuaValue,
};
use rowstep_core::{Column, ColumnType, RowError, Value};

use super::packed;
use crate::error::{EvalError, EvalResult};

/// A value that Lua has no type for, and that cannot be packed: binary data, or a very large decimal
/// or timestamp.
struct Opaque(Value<'static>);

impl mlua::UserData for Opaque {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_meta_method(MetaMethod::Index, |lua, Opaque(value), key| {
            index(lua, value, key)
        });
    }
}

/// Lets packed values behave as the other opaque values do.
pub(super) fn prepare_packed_values(lua: &Lua) -> mlua::Result<()> {
    let index = lua.create_function(|lua, (value, key)| index(lua, &packed::unpack(value), key))?;
    lua.set_type_metatable::<LightUserData>(Some(lua.create_table_from([("__index", index)])?));
    Ok(())
}

/// A date has the methods of its text, as in `IN.day:sub(1, 7)`.
fn index(lua: &Lua, value: &Value, key: LuaValue) -> mlua::Result<LuaValue> {
    match lua.type_metatable::<LuaString>() {
        Some(strings) if value.to_float().is_none() => strings.get::<Table>("__index")?.get(key),
        _ => Err(EvalError::from("attempt to index a number value").into()),
    }
}

/// A Lua value that no column can hold, such as a table. It is displayed as "a table".
#[derive(Debug, thiserror::Error)]
#[error("a {type_name}")]
pub(crate) struct NotAColumnValue {
    type_name: &'static str,
}

#[inline]
pub(crate) fn to_lua(lua: &Lua, value: &Value) -> mlua::Result<LuaValue> {
    Ok(match value {
        Value::Null => LuaValue::Nil,
        Value::Boolean(truth) => LuaValue::Boolean(*truth),
        Value::Integer(number) => LuaValue::Integer(*number),
        Value::Float(number) => LuaValue::Number(*number),
        Value::Text(text) => LuaValue::String(lua.create_string(text.as_bytes())?),
        other if let Some(packed) = packed::pack(other) => LuaValue::LightUserData(packed),
        other => LuaValue::UserData(lua.create_userdata(Opaque(other.clone().into_owned()))?),
    })
}

/// A Lua list of `values`, in which each NULL leaves a hole.
pub(super) fn to_lua_list(lua: &Lua, values: &[Value]) -> mlua::Result<Table> {
    let list = lua.create_table_with_capacity(values.len(), 0)?;
    for (index, value) in (1i64..).zip(values) {
        list.raw_set(index, to_lua(lua, value)?)?;
    }
    Ok(list)
}

/// Converts the values that refer to nothing in Lua's memory.
#[inline(always)]
pub(super) fn from_immediate(value: &LuaValue) -> Option<Value<'static>> {
    Some(match value {
        LuaValue::Nil => Value::Null,
        LuaValue::Boolean(truth) => Value::Boolean(*truth),
        LuaValue::Integer(number) => Value::Integer(*number),
        LuaValue::Number(number) => Value::Float(*number),
        LuaValue::LightUserData(data) => packed::unpack(*data),
        _ => return None,
    })
}

/// A Lua string that is not UTF-8 becomes binary.
#[inline]
pub(crate) fn from_lua(value: &LuaValue) -> Result<Value<'static>, NotAColumnValue> {
    Ok(match value {
        _ if let Some(immediate) = from_immediate(value) => immediate,
        LuaValue::String(string) => match String::from_utf8(string.as_bytes().to_vec()) {
            Ok(text) => Value::text(text),
            Err(error) => Value::Binary(error.into_bytes().into()),
        },
        LuaValue::UserData(data) if let Ok(opaque) = data.borrow::<Opaque>() => opaque.0.clone(),
        other => {
            return Err(NotAColumnValue {
                type_name: other.type_name(),
            });
        }
    })
}

/// Converts an operand of an operator, or an argument of a function. A string must be UTF-8.
pub(super) fn to_operand(value: &LuaValue) -> EvalResult<Value<'static>> {
    match from_lua(value) {
        Ok(Value::Binary(bytes)) if value.is_string() => Err(not_utf8(&bytes)),
        Ok(value) => Ok(value),
        Err(found) => Err(format!("{found} cannot be used as a value here").into()),
    }
}

/// Converts a result to the type of its column.
#[inline]
pub(crate) fn fit_to_column<'a>(value: &Value<'a>, column: &Column) -> Result<Value<'a>, RowError> {
    value.clone().convert(column.ty).map_err(|reason| {
        let reason = match (value, column.ty) {
            (Value::Binary(bytes), ColumnType::Text) => not_utf8(bytes).message,
            _ => reason,
        };
        RowError::for_cell(&column.name, value, reason)
    })
}

#[cold]
pub(super) fn not_utf8(bytes: &[u8]) -> EvalError {
    let shown = Value::text(String::from_utf8_lossy(bytes)).quoted();
    format!(
        "{shown} is not UTF-8 text; Lua's string functions can cut a character in two, \
         and u-functions such as uLeft do not"
    )
    .into()
}

pub(super) fn to_operands(values: &MultiValue) -> EvalResult<Vec<Value<'static>>> {
    values.iter().map(to_operand).collect()
}
