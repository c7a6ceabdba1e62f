//! What each operator means. Columnar evaluation and the VM both call this code.
//!
//! Unlike in plain Lua, integers and decimals are exact, an overflow is an error, and NULL
//! propagates through arithmetic and `..`.

use std::cmp::Ordering;

use rowstep_core::{ColumnType, Decimal, Rounding, Value};

use super::numerals::parse_lua_number;
pub(crate) use super::numerals::parse_number;
use crate::error::{EvalResult, check_text_length};

/// A float that has more significant digits than this is not taken for a decimal in disguise.
const MAX_INTENDED_DIGITS: u8 = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BinaryOp {
    Add,
    Subtract,
    Multiply,
    Divide,
    /// A division whose inferred type is a decimal. A row may hold an integer, or a decimal with
    /// fewer places, so the dividend is first brought to its inferred scale.
    DivideDecimal {
        dividend_scale: u8,
    },
    FloorDivide,
    Modulo,
    Power,
    Concat,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    BitAnd,
    BitOr,
    BitXor,
    ShiftLeft,
    ShiftRight,
    /// Arithmetic in which a float that nobody asked for may meet a decimal. The result is still a
    /// float, but is computed from the decimal that the float stands for, so that
    /// `410.50 * (29 / 100)` is 119.045 and not 119.04499999999999.
    Guarded(&'static BinaryOp),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum UnaryOp {
    Negate,
    Not,
    Length,
    BitNot,
    /// Whether a value is neither nil nor false. The compiler puts it around every condition.
    Condition,
    /// Turns a float into the decimal that it is printed as, and leaves other values alone.
    ToExact,
}

impl BinaryOp {
    /// Each operator that can be written in rules, with its symbol.
    pub const SYMBOLS: [(&str, BinaryOp); 19] = [
        ("+", BinaryOp::Add),
        ("-", BinaryOp::Subtract),
        ("*", BinaryOp::Multiply),
        ("/", BinaryOp::Divide),
        ("//", BinaryOp::FloorDivide),
        ("%", BinaryOp::Modulo),
        ("^", BinaryOp::Power),
        ("..", BinaryOp::Concat),
        ("==", BinaryOp::Equal),
        ("~=", BinaryOp::NotEqual),
        ("<", BinaryOp::Less),
        ("<=", BinaryOp::LessOrEqual),
        (">", BinaryOp::Greater),
        (">=", BinaryOp::GreaterOrEqual),
        ("&", BinaryOp::BitAnd),
        ("|", BinaryOp::BitOr),
        ("~", BinaryOp::BitXor),
        ("<<", BinaryOp::ShiftLeft),
        (">>", BinaryOp::ShiftRight),
    ];

    pub fn from_symbol(symbol: &str) -> Option<BinaryOp> {
        let (_, op) = BinaryOp::SYMBOLS
            .into_iter()
            .find(|(known, _)| *known == symbol)?;
        Some(op)
    }

    pub fn is_comparison(self) -> bool {
        use BinaryOp::*;
        matches!(
            self,
            Equal | NotEqual | Less | LessOrEqual | Greater | GreaterOrEqual
        )
    }

    pub fn is_bitwise(self) -> bool {
        use BinaryOp::*;
        matches!(self, BitAnd | BitOr | BitXor | ShiftLeft | ShiftRight)
    }

    /// The [`BinaryOp::Guarded`] form of this operator, if it can give an exact result.
    pub fn guarded(self) -> Option<BinaryOp> {
        use BinaryOp::*;
        let exact: &[BinaryOp] = &[Add, Subtract, Multiply, Divide, FloorDivide, Modulo];
        exact.iter().find(|&&op| op == self).map(Guarded)
    }

    fn is_division(self) -> bool {
        use BinaryOp::*;
        matches!(self, Divide | DivideDecimal { .. } | FloorDivide | Modulo)
    }

    #[inline(always)]
    pub fn apply<'a>(self, left: Value<'a>, right: Value<'a>) -> EvalResult<Value<'a>> {
        match self.apply_in_i64(&left, &right) {
            Some(result) => Ok(result),
            None => self.apply_to_any(left, right),
        }
    }

    /// The shortcut for `+`, `-` and `*` where the operands and the result fit 64 bits, as nearly
    /// all amounts do. Returns `None` in every other case.
    ///
    /// A Lua loop that only adds and multiplies amounts takes a tenth longer without it.
    #[inline(always)]
    fn apply_in_i64(self, left: &Value, right: &Value) -> Option<Value<'static>> {
        let a = SmallDecimal::of(left)?;
        let b = SmallDecimal::of(right)?;
        let common_scale = a.scale.max(b.scale);

        let (units, scale) = match self {
            BinaryOp::Add => (
                a.units_at(common_scale)?
                    .checked_add(b.units_at(common_scale)?)?,
                common_scale,
            ),
            BinaryOp::Subtract => (
                a.units_at(common_scale)?
                    .checked_sub(b.units_at(common_scale)?)?,
                common_scale,
            ),
            BinaryOp::Multiply if a.scale + b.scale <= Decimal::MAX_DIGITS => {
                (a.units.checked_mul(b.units)?, a.scale + b.scale)
            }
            _ => return None,
        };

        Some(if are_integers(left, right) {
            Value::Integer(units)
        } else {
            Value::Decimal(Decimal {
                units: units.into(),
                scale,
            })
        })
    }

    fn apply_to_any<'a>(self, left: Value<'a>, right: Value<'a>) -> EvalResult<Value<'a>> {
        match self {
            BinaryOp::Equal => Ok(Value::Boolean(are_equal(&left, &right)?)),
            BinaryOp::NotEqual => Ok(Value::Boolean(!are_equal(&left, &right)?)),
            BinaryOp::Less => has_order(&left, &right, Ordering::is_lt),
            BinaryOp::LessOrEqual => has_order(&left, &right, Ordering::is_le),
            BinaryOp::Greater => has_order(&left, &right, Ordering::is_gt),
            BinaryOp::GreaterOrEqual => has_order(&left, &right, Ordering::is_ge),
            _ if left.is_null() || right.is_null() => Ok(Value::Null),
            BinaryOp::Guarded(op) => op.apply_guarded(left, right),
            BinaryOp::Concat => {
                let mut text = left.into_text().into_owned();
                right.write_to(&mut text);
                check_text_length(text.len())?;
                Ok(Value::text(text))
            }
            _ if self.is_bitwise() => Ok(Value::Integer(
                self.bitwise(to_bits(left)?, to_bits(right)?),
            )),
            _ => self.arithmetic(coerce(left)?, coerce(right)?),
        }
    }

    fn apply_guarded<'a>(self, left: Value<'a>, right: Value<'a>) -> EvalResult<Value<'a>> {
        let decimals = match (&left, &right) {
            (Value::Float(a), Value::Decimal(b)) => intended_decimal(*a).map(|a| (a, *b)),
            (Value::Decimal(a), Value::Float(b)) => intended_decimal(*b).map(|b| (*a, b)),
            _ => None,
        };
        let Some((a, b)) = decimals else {
            return self.apply(left, right);
        };

        // A decimal quotient can have fewer digits than a float, so it counts only if it is exact.
        match self.arithmetic(Value::Decimal(a), Value::Decimal(b)) {
            Ok(Value::Decimal(result)) if self != BinaryOp::Divide || is_product(a, result, b) => {
                Ok(Value::Float(result.to_float()))
            }
            _ => self.apply(left, right),
        }
    }

    fn bitwise(self, left: i64, right: i64) -> i64 {
        match self {
            BinaryOp::BitAnd => left & right,
            BinaryOp::BitOr => left | right,
            BinaryOp::BitXor => left ^ right,
            BinaryOp::ShiftLeft => shift_left(left, right),
            _ => shift_left(left, right.saturating_neg()),
        }
    }

    /// Both operands are numbers.
    #[inline]
    fn arithmetic(self, left: Value, right: Value) -> EvalResult<Value<'static>> {
        if self.is_division() && right.to_float() == Some(0.0) {
            return Err(DIVISION_BY_ZERO.into());
        }

        let are_integers = are_integers(&left, &right);
        let gives_float = self == BinaryOp::Power || (self == BinaryOp::Divide && are_integers);
        let (a, b) = match (left.as_decimal(), right.as_decimal()) {
            (Some(a), Some(b)) if !gives_float => (a, b),
            _ => return self.float_arithmetic(float_of(&left), float_of(&right)),
        };

        let result = match self {
            BinaryOp::Add => a.plus(b),
            BinaryOp::Subtract => a.plus(b.negated()),
            BinaryOp::Multiply => a.times(b),
            BinaryOp::FloorDivide => a.integer_quotient(b, Rounding::Floor),
            BinaryOp::Modulo => a.remainder(b, Rounding::Floor),
            // `tonumber("7") / 2` is exact, and is written as in Lua: 3.5, without further zeros.
            BinaryOp::DivideDecimal { dividend_scale: 0 } if are_integers => {
                let quotient = check_overflow(a.divided_by(b))?.normalized();
                return decimal_result(quotient.rescale(quotient.scale.max(1)));
            }
            BinaryOp::DivideDecimal { dividend_scale } => {
                let dividend = a.rescale(dividend_scale.max(a.scale));
                return decimal_result(dividend.and_then(|dividend| dividend.divided_by(b)));
            }
            _ => a.divided_by(b),
        };
        if are_integers {
            integer_result(result)
        } else {
            decimal_result(result)
        }
    }

    fn float_arithmetic(self, a: f64, b: f64) -> EvalResult<Value<'static>> {
        let result = match self {
            BinaryOp::Add => a + b,
            BinaryOp::Subtract => a - b,
            BinaryOp::Multiply => a * b,
            BinaryOp::Power => a.powf(b),
            BinaryOp::FloorDivide => (a / b).floor(),
            // As in Lua, a remainder has the sign of the divisor.
            BinaryOp::Modulo if a % b != 0.0 && (a < 0.0) != (b < 0.0) => a % b + b,
            BinaryOp::Modulo => a % b,
            _ => a / b,
        };

        // An infinity or a NaN that was already in the data is not an overflow.
        if a.is_finite() && b.is_finite() {
            float_result(result)
        } else {
            Ok(Value::Float(result))
        }
    }
}

impl UnaryOp {
    #[inline]
    pub fn apply(self, value: Value) -> EvalResult<Value<'static>> {
        match (self, value) {
            (UnaryOp::Condition, value) => Ok(Value::Boolean(is_truthy(&value))),
            (UnaryOp::Not, value) => Ok(Value::Boolean(!is_truthy(&value))),
            (_, Value::Null) => Ok(Value::Null),
            (UnaryOp::ToExact, Value::Float(number)) => {
                Ok(Decimal::from_float(number).map_or(Value::Float(number), Value::Decimal))
            }
            (UnaryOp::ToExact, value) => Ok(value.into_owned()),
            (UnaryOp::Negate, Value::Float(number)) => Ok(Value::Float(-number)),
            (UnaryOp::Negate, value) => {
                BinaryOp::Subtract.arithmetic(Value::Integer(0), coerce(value)?)
            }
            (UnaryOp::BitNot, value) => Ok(Value::Integer(!to_bits(value)?)),
            (UnaryOp::Length, Value::Text(text)) => Ok(Value::Integer(text.len() as i64)),
            (UnaryOp::Length, Value::Binary(bytes)) => Ok(Value::Integer(bytes.len() as i64)),
            (UnaryOp::Length, other) => Err(format!("{} has no length", other.describe()).into()),
        }
    }
}

/// An integer or a decimal whose digits fit 64 bits. Its value is `units / 10^scale`.
#[derive(Clone, Copy)]
struct SmallDecimal {
    units: i64,
    scale: u8,
}

impl SmallDecimal {
    #[inline(always)]
    fn of(value: &Value) -> Option<SmallDecimal> {
        match value {
            Value::Integer(number) => Some(SmallDecimal {
                units: *number,
                scale: 0,
            }),
            Value::Decimal(number) => Some(SmallDecimal {
                units: number.units_i64()?,
                scale: number.scale,
            }),
            _ => None,
        }
    }

    /// The units at a scale that is at least this number's.
    #[inline(always)]
    fn units_at(self, scale: u8) -> Option<i64> {
        self.units
            .checked_mul(10i64.checked_pow((scale - self.scale).into())?)
    }
}

pub(crate) const DIVISION_BY_ZERO: &str = "division by zero";

/// As in Lua, a negative count shifts right, and both directions fill with zeros.
fn shift_left(bits: i64, count: i64) -> i64 {
    match count {
        0..64 => ((bits as u64) << count) as i64,
        -63..0 => ((bits as u64) >> -count) as i64,
        _ => 0,
    }
}

#[inline(always)]
pub(crate) fn are_integers(left: &Value, right: &Value) -> bool {
    matches!((left, right), (Value::Integer(_), Value::Integer(_)))
}

/// The short decimal that a float stands for, such as 0.93 for 0.9299999999999999. `None` if there
/// is none, as for a third.
fn intended_decimal(float: f64) -> Option<Decimal> {
    // A float has 15 reliable digits.
    let decimal = Decimal::parse(&format!("{float:.14e}"))?.normalized();
    decimal.fits(MAX_INTENDED_DIGITS).then_some(decimal)
}

fn is_product(product: Decimal, a: Decimal, b: Decimal) -> bool {
    a.times(b)
        .is_some_and(|found| found.compare(product).is_eq())
}

/// As in Lua, values of different kinds are not equal. It is an error, though, if the answer would
/// mislead, as for `"7" == 7`.
#[inline]
fn are_equal(left: &Value, right: &Value) -> EvalResult<bool> {
    if let (Value::Null | Value::Boolean(_), _) | (_, Value::Null | Value::Boolean(_)) =
        (left, right)
    {
        return Ok(left == right);
    }

    match order(left, right) {
        Ok(order) => Ok(order.is_some_and(Ordering::is_eq)),
        Err(error) if may_mean_the_same(left, right) => Err(error.into()),
        Err(_) => Ok(false),
    }
}

/// For two values that cannot be compared: whether the user may take them for the same value.
#[cold]
fn may_mean_the_same(left: &Value, right: &Value) -> bool {
    let is_number = |value: &Value| value.ty().is_some_and(ColumnType::is_number);
    match (left, right) {
        (Value::Text(text), other) | (other, Value::Text(text)) => match other {
            Value::Binary(_) => !text.is_empty(),
            _ if is_number(other) => parse_number(text)
                .is_some_and(|number| number.compare(other) == Ok(Some(Ordering::Equal))),
            // The text may be a date or a time in another format.
            _ => text.contains(|character: char| character.is_ascii_digit()),
        },
        _ => !is_number(left) && !is_number(right),
    }
}

/// NULL and NaN have no order, so every test of theirs is false.
#[inline]
fn has_order(
    left: &Value,
    right: &Value,
    test: fn(Ordering) -> bool,
) -> EvalResult<Value<'static>> {
    Ok(Value::Boolean(order(left, right)?.is_some_and(test)))
}

/// As in Lua, an integer is not equal to a float that merely is the nearest one.
#[inline]
fn order(left: &Value, right: &Value) -> Result<Option<Ordering>, String> {
    Ok(match (left.compare(right)?, left, right) {
        (Some(Ordering::Equal), Value::Integer(a), Value::Float(b)) => {
            Some(i128::from(*a).cmp(&(*b as i128)))
        }
        (Some(Ordering::Equal), Value::Float(a), Value::Integer(b)) => {
            Some((*a as i128).cmp(&i128::from(*b)))
        }
        (order, ..) => order,
    })
}

/// Whether a condition, `and` and `or` take the value as true.
#[inline]
pub(crate) fn is_truthy(value: &Value) -> bool {
    !matches!(value, Value::Null | Value::Boolean(false))
}

/// Returns a number as it is, and converts text to the exact number that it reads as.
#[inline]
pub(crate) fn to_number(value: Value) -> EvalResult<Value<'static>> {
    match value {
        Value::Integer(number) => Ok(Value::Integer(number)),
        Value::Decimal(number) => Ok(Value::Decimal(number)),
        Value::Float(number) => Ok(Value::Float(number)),
        Value::Text(ref text) if let Some(number) = parse_number(text) => Ok(number),
        other => Err(format!("{} is not a number", other.describe()).into()),
    }
}

/// Like [`to_number`], but reads all of Lua's numerals, as its operators and `tonumber` do.
#[inline]
pub(crate) fn coerce(value: Value) -> EvalResult<Value<'static>> {
    match value {
        Value::Text(ref text) if let Some(number) = parse_lua_number(text) => Ok(number),
        other => to_number(other),
    }
}

#[inline]
fn to_bits(value: Value) -> EvalResult<i64> {
    to_integer(&coerce(value)?)
}

/// Converts a value to an integer without rounding.
#[inline]
pub(crate) fn to_integer(value: &Value) -> EvalResult<i64> {
    if let Value::Integer(number) = value {
        return Ok(*number);
    }
    match to_number(value.borrowed())?.convert(ColumnType::Integer) {
        Ok(Value::Integer(number)) => Ok(number),
        _ => Err(format!("{} is not a whole number", value.describe()).into()),
    }
}

/// The nearest float to a value that is known to be a number.
pub(crate) fn float_of(number: &Value) -> f64 {
    number.to_float().unwrap_or(f64::NAN)
}

/// Takes the result of a `Decimal` operation, which is `None` after an overflow.
#[inline]
pub(crate) fn check_overflow(result: Option<Decimal>) -> EvalResult<Decimal> {
    result.ok_or_else(|| {
        format!(
            "overflow: the result needs more than {} digits",
            Decimal::MAX_DIGITS
        )
        .into()
    })
}

#[inline]
pub(crate) fn decimal_result(result: Option<Decimal>) -> EvalResult<Value<'static>> {
    check_overflow(result).map(Value::Decimal)
}

#[inline]
pub(crate) fn integer_result(result: Option<Decimal>) -> EvalResult<Value<'static>> {
    let number = check_overflow(result)?;
    match number.to_integer() {
        Some(integer) => Ok(Value::Integer(integer)),
        None => Err(format!("overflow: {number} is too large for an integer").into()),
    }
}

/// Refuses a NaN or an infinity.
pub(crate) fn float_result(result: f64) -> EvalResult<Value<'static>> {
    if result.is_nan() {
        Err("the result is not a real number".into())
    } else if result.is_infinite() {
        Err("overflow: the result is too large for a float".into())
    } else {
        Ok(Value::Float(result))
    }
}

/// The one value that stands for all equal values as a key of a table. For example, 2.00 becomes
/// the integer 2, and a timestamp at midnight becomes the ISO text of its date.
pub(crate) fn canonical_key(value: Value) -> Value {
    if matches!(
        value,
        Value::Null | Value::Boolean(_) | Value::Integer(_) | Value::Text(_)
    ) {
        return value;
    }
    if let Some(number) = value.to_decimal() {
        return number
            .to_integer()
            .map_or(Value::Decimal(number.normalized()), Value::Integer);
    }
    if matches!(value, Value::Float(_)) {
        return value;
    }

    let value = value.clone().convert(ColumnType::Date).unwrap_or(value);
    Value::Text(value.into_text())
}
