//! Our types as SQLite declares and stores them.

use rusqlite::types::{ToSqlOutput, ValueRef};

use crate::model::{Decimal, Type, Value};

/// How many digits of a decimal survive being stored as a REAL.
pub const REAL_DIGITS: u8 = 15;

/// The numbers in `VARCHAR(6)` or `NUMERIC(10,2)`.
pub fn sizes(declared: &str) -> Vec<u32> {
    declared.split(['(', ',', ')']).skip(1).filter_map(|size| size.trim().parse().ok()).collect()
}

/// The type that a declaration means, if it says.
pub fn declared_type(declared: &str) -> Option<Type> {
    let upper = declared.to_uppercase();
    let has = |parts: &[&str]| parts.iter().any(|part| upper.contains(part));
    Some(match upper.split('(').next().unwrap_or_default().trim() {
        "NUMERIC" | "DECIMAL" | "DECIMAL_TEXT" | "NUMBER" | "MONEY" => match sizes(declared)[..] {
            [precision @ 1..=76] => Type::decimal(precision, 0),
            [precision @ 1..=76, scale] if scale <= precision => Type::decimal(precision - scale, scale),
            _ => Type::Numeric,
        },
        "BOOLEAN" | "BOOL" => Type::Boolean,
        "DATE" => Type::Date,
        "TIME" => Type::Time,
        "DATETIME" | "TIMESTAMP" | "TIMESTAMP WITHOUT TIME ZONE" => Type::Timestamp,
        "TIMESTAMPTZ" | "TIMESTAMP WITH TIME ZONE" => Type::Timestamptz,
        "INTERVAL" | "POINT" => return None,
        _ if has(&["INT"]) => Type::Integer,
        _ if has(&["CHAR", "CLOB", "TEXT"]) => Type::Text,
        _ if has(&["BLOB"]) => Type::Binary,
        _ if has(&["REAL", "FLOA", "DOUB"]) => Type::Float,
        _ => return None,
    })
}

pub fn declaration(ty: Type) -> String {
    match ty {
        Type::Decimal { precision: precision @ ..=REAL_DIGITS, scale } => format!("NUMERIC({precision},{scale})"),
        Type::Decimal { precision, scale } => format!("DECIMAL_TEXT({precision},{scale})"),
        Type::Numeric => "DECIMAL_TEXT".into(),
        Type::Float => "REAL".into(),
        Type::Binary => "BLOB".into(),
        other => other.to_string().to_uppercase(),
    }
}

pub fn survives_as_number(number: Decimal) -> bool {
    number.fits(REAL_DIGITS) || number.normal().fits(REAL_DIGITS) || number.to_integer().is_some()
}

pub fn from_sql(value: ValueRef<'_>) -> Value<'_> {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => Value::Integer(number),
        ValueRef::Real(number) => Value::Float(number),
        ValueRef::Text(bytes) => std::str::from_utf8(bytes).map_or(Value::Binary(bytes.into()), Value::text),
        ValueRef::Blob(bytes) => Value::Binary(bytes.into()),
    }
}

/// A decimal goes as a number where that loses nothing, unless its column keeps text.
pub fn to_sql<'a>(value: &'a Value, keeps_text: bool) -> ToSqlOutput<'a> {
    ToSqlOutput::Borrowed(match value {
        Value::Null => ValueRef::Null,
        Value::Boolean(truth) => ValueRef::Integer((*truth).into()),
        Value::Integer(number) => ValueRef::Integer(*number),
        Value::Float(number) => ValueRef::Real(*number),
        Value::Text(text) => ValueRef::Text(text.as_bytes()),
        Value::Binary(bytes) => ValueRef::Blob(bytes),
        Value::Decimal(number) if !keeps_text && number.fits(REAL_DIGITS) && number.scale > 0 => {
            ValueRef::Real(number.to_float())
        }
        Value::Decimal(number) if !keeps_text && survives_as_number(*number) => {
            number.to_integer().map_or(ValueRef::Real(number.to_float()), ValueRef::Integer)
        }
        other => return other.to_string().into(),
    })
}
