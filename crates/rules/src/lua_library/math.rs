//! The `math` library on the fast path.

use std::sync::LazyLock;

use rowstep_core::{Decimal, Rounding, Value};

use super::{LibraryFunction, function, whole_number};
use crate::functions::{self, Function};

pub(super) const FUNCTIONS: &[LibraryFunction] = &[
    function("abs", |args, results| exact(ABS.as_ref()?, args, results)),
    function("fmod", |args, results| exact(MOD.as_ref()?, args, results)),
    function("max", |args, results| exact(MAX.as_ref()?, args, results)),
    function("min", |args, results| exact(MIN.as_ref()?, args, results)),
    function("ceil", |args, results| {
        round(args, results, Rounding::Ceiling, f64::ceil)
    }),
    function("floor", |args, results| {
        round(args, results, Rounding::Floor, f64::floor)
    }),
    function("acos", |args, results| on_float(args, results, f64::acos)),
    function("asin", |args, results| on_float(args, results, f64::asin)),
    function("cos", |args, results| on_float(args, results, f64::cos)),
    function("exp", |args, results| on_float(args, results, f64::exp)),
    function("sin", |args, results| on_float(args, results, f64::sin)),
    function("sqrt", |args, results| on_float(args, results, f64::sqrt)),
    function("tan", |args, results| on_float(args, results, f64::tan)),
    function("rad", |args, results| {
        on_float(args, results, f64::to_radians)
    }),
    function("atan", atan),
    function("log", log),
    function("tointeger", |args, results| {
        results.push(Value::Integer(whole_number(args.first()?)?));
        Some(())
    }),
];

type FoundFunction = LazyLock<Option<&'static Function>>;
static ABS: FoundFunction = LazyLock::new(|| functions::find("uAbs"));
static MOD: FoundFunction = LazyLock::new(|| functions::find("uMod"));
static MAX: FoundFunction = LazyLock::new(|| functions::find("uMax"));
static MIN: FoundFunction = LazyLock::new(|| functions::find("uMin"));

/// Calls a u-function, which keeps decimals exact.
fn exact<'a>(
    function: &Function,
    args: &mut [Value<'a>],
    results: &mut Vec<Value<'a>>,
) -> Option<()> {
    if args.iter().any(Value::is_null) {
        results.push(Value::Null);
        return Some(());
    }

    function.check_arity(args.len()).ok()?;
    results.push(function.call(None, args).ok()?);
    Some(())
}

fn round(
    args: &[Value],
    results: &mut Vec<Value>,
    rounding: Rounding,
    round_float: fn(f64) -> f64,
) -> Option<()> {
    // Every whole float of a smaller size is exactly an integer.
    const MAX_EXACT: f64 = (1u64 << 53) as f64;

    results.push(match args.first()? {
        Value::Null => Value::Null,
        Value::Float(number) if number.abs() < MAX_EXACT => {
            Value::Integer(round_float(*number) as i64)
        }
        exact => {
            let rounded = exact.as_decimal()?.round(0, rounding);
            Value::Integer(rounded.and_then(Decimal::to_integer)?)
        }
    });
    Some(())
}

fn on_float(args: &[Value], results: &mut Vec<Value>, compute: impl Fn(f64) -> f64) -> Option<()> {
    results.push(match args {
        [Value::Null] => Value::Null,
        [number] => Value::Float(compute(number.to_float()?)),
        _ => return None,
    });
    Some(())
}

fn atan(args: &mut [Value], results: &mut Vec<Value>) -> Option<()> {
    let x = match args {
        [_] => 1.0,
        [_, x] => x.to_float()?,
        _ => return None,
    };
    on_float(&args[..1], results, |y| y.atan2(x))
}

fn log(args: &mut [Value], results: &mut Vec<Value>) -> Option<()> {
    let [_, base] = args else {
        return on_float(args, results, f64::ln);
    };

    let base = base.to_float()?;
    on_float(&args[..1], results, |number| match base {
        2.0 => number.log2(),
        10.0 => number.log10(),
        _ => number.ln() / base.ln(),
    })
}
