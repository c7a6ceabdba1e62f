//! Our column types in DataFusion, and its types as ours.

use arrow_array::{
    Array, ArrayRef,
    cast::AsArray,
    types::{Decimal128Type, Decimal256Type},
};
use arrow_schema::{ArrowError, DataType};
use datafusion::arrow::compute::{CastOptions, cast_with_options};

use crate::{
    flow::{Block, Builder, Cells, Error, Result, data_type},
    model::{Type, Value},
};

/// What an unbounded `numeric` is in a query. It leaves room for the product of two.
const NUMERIC_SCALE: u8 = 24;
const NUMERIC: Type = Type::Decimal { precision: 66, scale: NUMERIC_SCALE };

pub fn inward(ty: Type) -> Type {
    if ty == Type::Numeric { NUMERIC } else { ty }
}

/// A block's column as a query has it.
pub fn array_in(block: &Block, column: usize) -> Result<ArrayRef> {
    if block.columns()[column].ty != Type::Numeric {
        return Ok(block.arrays()[column].clone());
    }
    let (cells, mut builder) = (block.cells(column), Builder::new(NUMERIC, block.len()));
    for row in 0..block.len() {
        let refuse = |reason| {
            Error::at(
                block.origin(row),
                format!("column {}, value {}: {reason}", block.columns()[column].name, cells.get(row)),
            )
        };
        builder.push(&cells.get(row).convert(NUMERIC).map_err(refuse)?);
    }
    builder.finish()
}

/// The type that holds a result's values. With `has_numeric`, what has the scale of an unbounded number is one again.
pub fn outward(found: &DataType, has_numeric: bool) -> Type {
    use DataType::*;
    match found {
        Decimal256(_, scale) if has_numeric && *scale >= NUMERIC_SCALE as i8 => Type::Numeric,
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale)
        | Decimal256(precision, scale) => {
            Type::decimal((i32::from(*precision) - i32::from(*scale)).max(0) as u32, (*scale).max(0) as u32)
        }
        Boolean => Type::Boolean,
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Type::Binary,
        Date32 | Date64 => Type::Date,
        Time32(_) | Time64(_) => Type::Time,
        Timestamp(_, None) => Type::Timestamp,
        Timestamp(_, Some(_)) => Type::Timestamptz,
        Dictionary(_, values) => outward(values, has_numeric),
        whole if whole.is_integer() => Type::Integer,
        float if float.is_floating() => Type::Float,
        _ => Type::Text,
    }
}

/// Fails for a value that does not fit, where Arrow would make it NULL or let it stand.
pub fn cast(array: &ArrayRef, to: Type) -> std::result::Result<ArrayRef, ArrowError> {
    let cast = cast_with_options(array, &data_type(to), &CastOptions { safe: false, ..CastOptions::default() })?;
    match cast.data_type() {
        DataType::Decimal128(precision, _) => {
            cast.as_primitive::<Decimal128Type>().validate_decimal_precision(*precision)?
        }
        DataType::Decimal256(precision, _) => {
            cast.as_primitive::<Decimal256Type>().validate_decimal_precision(*precision)?
        }
        _ => {}
    }
    Ok(cast)
}

pub fn array_out(array: &ArrayRef, to: Type) -> Result<ArrayRef> {
    if to != Type::Numeric {
        return Ok(cast(array, to)?);
    }
    let found = outward(array.data_type(), false);
    let (array, mut builder) = (cast(array, found)?, Builder::new(to, array.len()));
    let cells = Cells::new(&*array, found);
    (0..array.len()).for_each(|row| {
        builder.push(&cells.get(row).exact().map_or(Value::Null, |number| Value::Decimal(number.normal())))
    });
    builder.finish()
}
