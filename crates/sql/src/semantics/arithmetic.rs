//! `+`, `-`, `*`, `/` and `%` on arrays, with the types and results that they have in rules.
//!
//! `tests/it/sql.rs` compares the two on random expressions. Only `%` differs: as in PostgreSQL, its
//! result has the sign of the dividend. `temporal.rs` has the operators on dates and intervals.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef,
    cast::AsArray,
    types::{Decimal128Type, Decimal256Type, Float64Type},
};
use arrow_schema::{ArrowError, DataType};
use datafusion::{
    arrow::compute::{CastOptions, cast_with_options, kernels::numeric},
    common::{exec_datafusion_err, exec_err},
    error::Result,
};
use rowstep_core::{ColumnType, Decimal, Value, cast, data_type};

use super::{SqlType, TypedArray, build_array, cast::to_floats, small_decimals, temporal};
use crate::types::storage_type;

const FLOAT_OVERFLOW: &str = "the result is too large for a float";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Operation {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

/// The type of a numeric operand, or `None` for any other. A plain NULL counts as an integer.
pub(crate) fn number_type(ty: &DataType) -> Option<ColumnType> {
    if ty.is_null() {
        Some(ColumnType::Integer)
    } else if ty.is_numeric() {
        Some(storage_type(ty))
    } else {
        None
    }
}

impl Operation {
    pub fn symbol(self) -> &'static str {
        match self {
            Operation::Add => "+",
            Operation::Subtract => "-",
            Operation::Multiply => "*",
            Operation::Divide => "/",
            Operation::Remainder => "%",
        }
    }

    /// `None` if the operator does not apply to these types.
    pub fn result_type(self, left: &DataType, right: &DataType) -> Option<SqlType> {
        match number_type(left).zip(number_type(right)) {
            Some((left, right)) => Some(SqlType::Column(self.number_result_type(left, right))),
            None => temporal::result_type(self, SqlType::of(left), SqlType::of(right)),
        }
    }

    pub fn evaluate(self, left: &ArrayRef, right: &ArrayRef) -> Result<ArrayRef> {
        match number_type(left.data_type()).zip(number_type(right.data_type())) {
            Some((left_type, right_type)) => {
                self.on_numbers(left, right, self.number_result_type(left_type, right_type))
            }
            None => temporal::evaluate(self, left, right),
        }
    }

    fn number_result_type(self, left: ColumnType, right: ColumnType) -> ColumnType {
        if left == ColumnType::Integer && right == ColumnType::Integer {
            return if self == Operation::Divide {
                ColumnType::Float
            } else {
                ColumnType::Integer
            };
        }
        let (Some(left), Some(right)) = (left.digits(), right.digits()) else {
            return ColumnType::Float;
        };

        match self {
            Operation::Add | Operation::Subtract => {
                ColumnType::decimal(left.whole.max(right.whole) + 1, left.scale.max(right.scale))
            }
            Operation::Remainder => {
                ColumnType::decimal(left.whole.max(right.whole), left.scale.max(right.scale))
            }
            Operation::Multiply => {
                ColumnType::decimal(left.whole + right.whole, left.scale + right.scale)
            }
            Operation::Divide => ColumnType::decimal(
                left.whole + right.scale,
                left.scale + u32::from(Decimal::DIVISION_PLACES),
            ),
        }
    }

    fn on_numbers(
        self,
        left: &ArrayRef,
        right: &ArrayRef,
        result_type: ColumnType,
    ) -> Result<ArrayRef> {
        if let Some(result) = small_decimals::evaluate(self, left, right, result_type) {
            return Ok(result);
        }

        // These kernels of Arrow report the overflow of an integer or a decimal.
        let kernel = match self {
            Operation::Add => numeric::add,
            Operation::Subtract => numeric::sub,
            Operation::Multiply => numeric::mul,
            Operation::Remainder => numeric::rem,
            Operation::Divide => return divide(left, right, result_type),
        };

        let left = widen_operand(left, result_type)?;
        let right = widen_operand(right, result_type)?;
        let overflow =
            || exec_datafusion_err!("the result of `{}` overflows {result_type}", self.symbol());
        let result = kernel(&left, &right).map_err(|error| match error {
            ArrowError::ArithmeticOverflow(_) => overflow(),
            other => other.into(),
        })?;

        match data_type(result_type) {
            DataType::Float64 if has_float_overflow(&left, &right, &result) => {
                exec_err!("{FLOAT_OVERFLOW}")
            }
            DataType::Float64
                if self == Operation::Remainder && has_zero_divisor(&right, &result) =>
            {
                Err(ArrowError::DivideByZero.into())
            }
            DataType::Float64 => {
                let floats = result.as_primitive::<Float64Type>();
                Ok(Arc::new(floats.unary::<_, Float64Type>(with_positive_nan)))
            }
            ty @ DataType::Decimal128(..) => Ok(Arc::new(
                result
                    .as_primitive::<Decimal128Type>()
                    .clone()
                    .with_data_type(ty),
            )),
            ty @ DataType::Decimal256(..) => {
                // The precision is capped at 76 digits, so a value may exceed it. The cast checks.
                let result: ArrayRef = Arc::new(
                    result
                        .as_primitive::<Decimal256Type>()
                        .clone()
                        .with_data_type(ty),
                );
                cast(&result, result_type).map_err(|_| overflow())
            }
            _ => Ok(result),
        }
    }
}

/// Converts an operand to the representation of the result. A decimal keeps its own scale.
fn widen_operand(operand: &ArrayRef, result_type: ColumnType) -> Result<ArrayRef> {
    if result_type == ColumnType::Float {
        return to_floats(operand);
    }
    let digits = number_type(operand.data_type()).and_then(ColumnType::digits);
    let scale = digits.map_or(0, |digits| digits.scale as i8);

    let wide_type = match data_type(result_type) {
        DataType::Decimal128(..) => DataType::Decimal128(38, scale),
        DataType::Decimal256(..) => DataType::Decimal256(76, scale),
        other => other,
    };
    let fail_on_overflow = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    Ok(cast_with_options(operand, &wide_type, &fail_on_overflow)?)
}

/// The processor may give NaN a minus sign. Arrow would sort that below every number.
fn with_positive_nan(number: f64) -> f64 {
    if number.is_nan() { f64::NAN } else { number }
}

/// Whether finite operands gave an infinite result in any row.
fn has_float_overflow(left: &ArrayRef, right: &ArrayRef, result: &ArrayRef) -> bool {
    let left = left.as_primitive::<Float64Type>();
    let right = right.as_primitive::<Float64Type>();
    let result = result.as_primitive::<Float64Type>();

    (0..result.len()).any(|row| {
        result.value(row).is_infinite()
            && result.is_valid(row)
            && left.value(row).is_finite()
            && right.value(row).is_finite()
    })
}

fn has_zero_divisor(divisors: &ArrayRef, result: &ArrayRef) -> bool {
    let divisors = divisors.as_primitive::<Float64Type>();
    (0..result.len()).any(|row| result.is_valid(row) && divisors.value(row) == 0.0)
}

/// Divides row by row with Rowstep's own decimals, because Arrow's kernel truncates.
fn divide(dividends: &ArrayRef, divisors: &ArrayRef, result_type: ColumnType) -> Result<ArrayRef> {
    let row_count = dividends.len();
    let dividends = division_operand(dividends, result_type)?;
    let divisors = division_operand(divisors, result_type)?;

    let dividends = dividends.values();
    let divisors = divisors.values();
    build_array(result_type, row_count, |row| {
        quotient(dividends.get(row), divisors.get(row), result_type)
    })
}

fn division_operand(operand: &ArrayRef, result_type: ColumnType) -> Result<TypedArray> {
    if result_type == ColumnType::Float {
        return TypedArray::new(&to_floats(operand)?, result_type);
    }
    TypedArray::new(
        operand,
        number_type(operand.data_type()).unwrap_or(result_type),
    )
}

#[inline]
fn quotient(
    dividend: Value,
    divisor: Value,
    result_type: ColumnType,
) -> std::result::Result<Value<'static>, String> {
    if dividend.is_null() || divisor.is_null() {
        return Ok(Value::Null);
    }
    if divisor.to_float() == Some(0.0) {
        return Err("division by zero".into());
    }

    if let (Value::Float(dividend), Value::Float(divisor)) = (&dividend, &divisor) {
        let quotient = dividend / divisor;
        if dividend.is_finite() && quotient.is_infinite() {
            return Err(FLOAT_OVERFLOW.into());
        }
        return Ok(Value::Float(with_positive_nan(quotient)));
    }

    let operands = dividend.as_decimal().zip(divisor.as_decimal());
    let quotient = operands
        .and_then(|(dividend, divisor)| dividend.divided_by(divisor))
        .ok_or("a quotient overflows")?;
    Value::Decimal(quotient).convert(result_type)
}
