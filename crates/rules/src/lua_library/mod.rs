//! The parts of Lua's library that are written in Rust.
//!
//! The files in `vm/lua/` define what each member of `string`, `math` and `utf8` means. A
//! [`LibraryFunction`] computes the same results for ordinary arguments, so that rules which call it
//! stay on the fast path. It never fails: for any other arguments it gives up, and that row runs in
//! the VM. The VM itself uses [`patterns`] and [`format`].

pub(crate) mod format;
mod math;
pub(crate) mod patterns;
mod strings;

use rowstep_core::Value;

/// Appends a function's results. It returns `None` to give up, and may move its arguments.
type Call = for<'a> fn(&mut [Value<'a>], &mut Vec<Value<'a>>) -> Option<()>;

#[derive(Debug)]
pub(crate) struct LibraryFunction {
    pub name: &'static str,
    pub call: Call,
}

const fn function(name: &'static str, call: Call) -> LibraryFunction {
    LibraryFunction { name, call }
}

/// Lua's global `type`.
pub(crate) const TYPE: LibraryFunction = function("type", |args, results| {
    results.push(type_name(args.first()?));
    Some(())
});

pub(crate) fn functions_of(library: &str) -> &'static [LibraryFunction] {
    match library {
        "string" => strings::STRING_FUNCTIONS,
        "utf8" => strings::UTF8_FUNCTIONS,
        "math" => math::FUNCTIONS,
        _ => &[],
    }
}

pub(crate) fn find_function(library: &str, name: &str) -> Option<&'static LibraryFunction> {
    functions_of(library)
        .iter()
        .find(|function| function.name == name)
}

pub(crate) fn find_constant(library: &str, name: &str) -> Option<Value<'static>> {
    match (library, name) {
        ("math", "pi") => Some(Value::Float(std::f64::consts::PI)),
        ("math", "huge") => Some(Value::Float(f64::INFINITY)),
        ("math", "maxinteger") => Some(Value::Integer(i64::MAX)),
        ("math", "mininteger") => Some(Value::Integer(i64::MIN)),
        _ => None,
    }
}

/// What `type()` returns. A decimal is a "number".
pub(crate) fn type_name(value: &Value) -> Value<'static> {
    match (value, value.ty()) {
        (_, None) => Value::text("nil"),
        (Value::Text(_), _) => Value::text("string"),
        (_, Some(ty)) if ty.is_number() => Value::text("number"),
        (_, Some(ty)) => Value::text(ty.to_string()),
    }
}

/// An integer, or a decimal that is a whole number.
fn whole_number(value: &Value) -> Option<i64> {
    match value {
        Value::Integer(number) => Some(*number),
        Value::Decimal(number) => number.to_integer(),
        _ => None,
    }
}
