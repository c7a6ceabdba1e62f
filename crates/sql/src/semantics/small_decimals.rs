//! A shortcut for `+`, `-` and `*` on decimals whose digits fit 64 bits, as nearly all amounts do.
//!
//! The result of two such numbers always fits 128 bits, and the type that `arithmetic` gives it. So
//! the loops need no test for an overflow, and no operand has to be cast first.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, Decimal128Array, Decimal256Array,
    cast::AsArray,
    types::{Decimal128Type, Decimal256Type, Int64Type},
};
use arrow_schema::DataType;
use datafusion::arrow::{buffer::NullBuffer, datatypes::i256};
use rowstep_core::{ColumnType, data_type};

use super::arithmetic::Operation;

/// With more places than this, the type of a result may have too few digits before its point.
const MAX_SCALE: u8 = 18;

struct Operand {
    units: Vec<i64>,
    scale: u32,
}

impl Operand {
    fn of(array: &ArrayRef) -> Option<Operand> {
        let (units, scale) = match *array.data_type() {
            DataType::Int64 => (array.as_primitive::<Int64Type>().values().to_vec(), 0),
            DataType::Decimal128(_, scale) => {
                let wide = array.as_primitive::<Decimal128Type>().values();
                (narrow(wide, |units| units as i64, i128::from)?, scale)
            }
            DataType::Decimal256(_, scale) => {
                let wide = array.as_primitive::<Decimal256Type>().values();
                (
                    narrow(wide, |units| units.as_i128() as i64, i256::from)?,
                    scale,
                )
            }
            _ => return None,
        };
        Some(Operand {
            units,
            scale: u32::try_from(scale).ok()?,
        })
    }
}

/// `None` if a value does not fit. The loop has no early exit, so that it can be vectorized.
fn narrow<T: Copy + PartialEq>(
    wide: &[T],
    truncate: impl Fn(T) -> i64,
    widen: impl Fn(i64) -> T,
) -> Option<Vec<i64>> {
    let mut all_fit = true;
    let narrowed = wide.iter().map(|&units| {
        let truncated = truncate(units);
        all_fit &= widen(truncated) == units;
        truncated
    });

    let narrowed = narrowed.collect();
    all_fit.then_some(narrowed)
}

/// `None` if the shortcut does not apply.
pub(super) fn evaluate(
    operation: Operation,
    left: &ArrayRef,
    right: &ArrayRef,
    result_type: ColumnType,
) -> Option<ArrayRef> {
    let ColumnType::Decimal {
        scale: scale @ ..=MAX_SCALE,
        ..
    } = result_type
    else {
        return None;
    };
    let sign = match operation {
        Operation::Add | Operation::Multiply => 1,
        Operation::Subtract => -1,
        Operation::Divide | Operation::Remainder => return None,
    };

    let nulls = NullBuffer::union(left.nulls(), right.nulls());
    let left = Operand::of(left)?;
    let right = Operand::of(right)?;
    let pairs = left
        .units
        .iter()
        .zip(&right.units)
        .map(|(&a, &b)| (i128::from(a), i128::from(b)));

    if operation == Operation::Multiply {
        return Some(to_array(pairs.map(|(a, b)| a * b), nulls, result_type));
    }

    let left_factor = 10i64.pow(u32::from(scale).checked_sub(left.scale)?);
    let right_factor = sign * 10i64.pow(u32::from(scale).checked_sub(right.scale)?);
    let sums = pairs.map(|(a, b)| a * i128::from(left_factor) + b * i128::from(right_factor));
    Some(to_array(sums, nulls, result_type))
}

fn to_array(
    units: impl Iterator<Item = i128>,
    nulls: Option<NullBuffer>,
    ty: ColumnType,
) -> ArrayRef {
    match data_type(ty) {
        ty @ DataType::Decimal128(..) => {
            Arc::new(Decimal128Array::new(units.collect(), nulls).with_data_type(ty))
        }
        ty => Arc::new(
            Decimal256Array::new(units.map(i256::from_i128).collect(), nulls).with_data_type(ty),
        ),
    }
}
