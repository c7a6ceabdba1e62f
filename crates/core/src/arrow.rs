//! The mapping between Rowstep's column types and Arrow's data types.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef,
    cast::AsArray,
    types::{Decimal128Type, Decimal256Type, Int64Type},
};
use arrow_buffer::i256;
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{ArrowError, DataType, TimeUnit};

use crate::ColumnType;

/// A decimal column with more digits than this is stored in 256 bits.
pub(crate) const MAX_DECIMAL128_DIGITS: u8 = 38;

/// The Arrow type that a block stores a column in. Text and binary columns have 64-bit offsets, so
/// that no block size can overflow them.
pub fn data_type(ty: ColumnType) -> DataType {
    match ty {
        ColumnType::Boolean => DataType::Boolean,
        ColumnType::Integer => DataType::Int64,
        ColumnType::Decimal { precision, scale } if precision <= MAX_DECIMAL128_DIGITS => {
            DataType::Decimal128(precision, scale as i8)
        }
        ColumnType::Decimal { precision, scale } => DataType::Decimal256(precision, scale as i8),
        ColumnType::Float => DataType::Float64,
        ColumnType::Text | ColumnType::Numeric => DataType::LargeUtf8,
        ColumnType::Binary => DataType::LargeBinary,
        ColumnType::Date => DataType::Date32,
        ColumnType::Time => DataType::Time64(TimeUnit::Microsecond),
        ColumnType::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
        ColumnType::Timestamptz => {
            DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into()))
        }
    }
}

/// The column type that is nearest to the type of an array which a library has made.
pub fn column_type(data_type: &DataType) -> ColumnType {
    match data_type {
        DataType::Decimal32(precision, scale)
        | DataType::Decimal64(precision, scale)
        | DataType::Decimal128(precision, scale)
        | DataType::Decimal256(precision, scale) => {
            // Arrow allows a negative scale.
            let integer_digits = (i32::from(*precision) - i32::from(*scale)).max(0);
            ColumnType::decimal(integer_digits as u32, (*scale).max(0) as u32)
        }
        DataType::Boolean => ColumnType::Boolean,
        DataType::Binary
        | DataType::LargeBinary
        | DataType::BinaryView
        | DataType::FixedSizeBinary(_) => ColumnType::Binary,
        DataType::Date32 | DataType::Date64 => ColumnType::Date,
        DataType::Time32(_) | DataType::Time64(_) => ColumnType::Time,
        DataType::Timestamp(_, None) => ColumnType::Timestamp,
        DataType::Timestamp(_, Some(_)) => ColumnType::Timestamptz,
        _ if data_type.is_integer() => ColumnType::Integer,
        _ if data_type.is_floating() => ColumnType::Float,
        _ => ColumnType::Text,
    }
}

/// Casts an array to a column type. A value that does not fit is an error, where Arrow by default
/// would make it NULL or let a decimal exceed its precision.
pub fn cast(array: &ArrayRef, to: ColumnType) -> Result<ArrayRef, ArrowError> {
    if let Some(widened) = widen_exact_number(array, &data_type(to)) {
        return Ok(widened);
    }

    let options = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    let result = cast_with_options(array, &data_type(to), &options)?;

    match result.data_type() {
        DataType::Decimal128(precision, _) => {
            result
                .as_primitive::<Decimal128Type>()
                .validate_decimal_precision(*precision)?;
        }
        DataType::Decimal256(precision, _) => {
            result
                .as_primitive::<Decimal256Type>()
                .validate_decimal_precision(*precision)?;
        }
        _ => {}
    }
    Ok(result)
}

/// The casts to a decimal with more digits and the same scale. No value can fail them.
fn widen_exact_number(array: &ArrayRef, to: &DataType) -> Option<ArrayRef> {
    const INTEGER_DIGITS: u8 = 19;

    Some(match (array.data_type(), to) {
        (DataType::Int64, DataType::Decimal128(INTEGER_DIGITS.., 0)) => {
            let units = array
                .as_primitive::<Int64Type>()
                .unary::<_, Decimal128Type>(i128::from);
            Arc::new(units.with_data_type(to.clone()))
        }
        (DataType::Decimal128(_, scale), DataType::Decimal256(precision, new_scale))
            if scale == new_scale && *precision > MAX_DECIMAL128_DIGITS =>
        {
            let units = array
                .as_primitive::<Decimal128Type>()
                .unary::<_, Decimal256Type>(i256::from_i128);
            Arc::new(units.with_data_type(to.clone()))
        }
        _ => return None,
    })
}
