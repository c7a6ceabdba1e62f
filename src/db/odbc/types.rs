//! Our types as ODBC describes, gives and takes them.

use odbc_api::{
    Bit, CursorRow, DataType, IntoParameter, Nullable,
    parameter::{InputParameter, VarCharBox, VarWCharBox, WithDataType},
};

use super::Product;
use crate::{
    db::{
        connection::Answer,
        limits::{Limit, decimal, widened},
    },
    model::{Type, Value},
};

/// What every column of a type asks, since drivers carry no more than this.
pub fn common_limits(ty: Type) -> Option<Limit> {
    match ty {
        Type::Float => Some(Limit::Finite),
        Type::Text => Some(Limit::NoNul),
        Type::Time => Some(Limit::DAY),
        Type::Date | Type::Timestamp | Type::Timestamptz => Some(Limit::years(1, 9999)),
        _ => None,
    }
}

/// The type of a column, and what it asks of a value.
pub fn of(described: DataType) -> (Type, Option<Limit>) {
    let length = |length: Option<std::num::NonZeroUsize>| length.map(|length| length.get() as u64);
    match described {
        DataType::Bit => (Type::Boolean, None),
        DataType::TinyInt | DataType::SmallInt | DataType::Integer | DataType::BigInt => (Type::Integer, None),
        DataType::Numeric { precision, scale } | DataType::Decimal { precision, scale } => {
            (decimal(precision as i32, scale.into()), None)
        }
        DataType::Real => (Type::Float, Some(Limit::Single)),
        DataType::Float { .. } | DataType::Double => (Type::Float, None),
        DataType::Date => (Type::Date, None),
        DataType::Time { precision } => (Type::Time, Some(Limit::Places(precision.into()))),
        DataType::Timestamp { precision } => (Type::Timestamp, Some(Limit::Places(precision.into()))),
        DataType::Binary { length: all } => (Type::Binary, length(all).map(Limit::Bytes)),
        DataType::Varbinary { .. } | DataType::LongVarbinary { .. } => (Type::Binary, None),
        DataType::Char { length: most }
        | DataType::WChar { length: most }
        | DataType::Varchar { length: most }
        | DataType::WVarchar { length: most } => (Type::Text, length(most).map(Limit::Characters)),
        _ => (Type::Text, None),
    }
}

/// Exact numbers and times are fetched as their text, which is converted later like any other.
pub fn fetch(row: &mut CursorRow, number: u16, described: DataType, product: Product) -> Answer<Value<'static>> {
    let mut bytes = Vec::new();
    Ok(match (described, of(described).0) {
        (_, Type::Binary) => row.get_binary(number, &mut bytes)?.then(|| Value::Binary(bytes.into())),
        (DataType::Real, _) => {
            let mut float = Nullable::<f32>::null();
            row.get_data(number, &mut float)?;
            float.into_opt().map(|float| Value::Float(widened(float)))
        }
        (_, Type::Float) => {
            let mut float = Nullable::<f64>::null();
            row.get_data(number, &mut float)?;
            float.into_opt().map(Value::Float)
        }
        // These drivers' own text is UTF-8, whatever the locale.
        (_, ty) if ty != Type::Text || product.native().is_some() => {
            row.get_text(number, &mut bytes)?.then(|| match String::from_utf8(bytes) {
                Ok(text) => Value::text(text),
                Err(error) => Value::Binary(error.into_bytes().into()),
            })
        }
        _ => {
            let mut wide = Vec::new();
            row.get_wide_text(number, &mut wide)?.then(|| match String::from_utf16(&wide) {
                Ok(text) => Value::text(text),
                Err(_) => Value::Binary(wide.iter().flat_map(|unit| unit.to_le_bytes()).collect::<Vec<_>>().into()),
            })
        }
    }
    .unwrap_or_default())
}

pub fn parameter(value: &Value, product: Product) -> Box<dyn InputParameter> {
    let typed = |data_type| Box::new(WithDataType::new(VarCharBox::from_string(value.to_string()), data_type));
    match value {
        Value::Null => Box::new(VarCharBox::null()),
        Value::Boolean(truth) => Box::new(Bit::from_bool(*truth)),
        Value::Integer(number) => Box::new(*number),
        Value::Float(number) => Box::new(*number),
        Value::Binary(bytes) => Box::new(bytes.to_vec().into_parameter()),
        Value::Timestamptz(micros) if product != Product::SqlServer => parameter(&Value::Timestamp(*micros), product),
        // These read a literal by the type of its place, while their drivers drop digits of a typed one.
        _ if product.native().is_some() => Box::new(VarCharBox::from_string(value.to_string())),
        Value::Decimal(number) => typed(DataType::Decimal { precision: 38, scale: number.scale.into() }),
        Value::Date(_) => typed(DataType::Date),
        Value::Timestamp(_) => typed(DataType::Timestamp { precision: 6 }),
        other => Box::new(VarWCharBox::from_str_slice(&other.to_string())),
    }
}
