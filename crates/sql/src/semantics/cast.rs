//! The names of types, and the casts between them.
//!
//! Arrow's casts would cut a fraction off, read a number as days since 1970, and write timestamps
//! and intervals in their own way. `coercion.rs` decides where these casts take their place.

use std::{ops::Range, sync::Arc};

use arrow_array::{Array, ArrayRef, IntervalMonthDayNanoArray};
use arrow_schema::{DataType, FieldRef};
use datafusion::{
    arrow::compute::cast as arrow_cast,
    common::{ScalarValue, datatype::DataTypeExt, exec_err, plan_err},
    error::Result,
    logical_expr::{Cast, Expr, lit, planner::TypePlanner},
    sql::sqlparser::ast::{self, ExactNumberInfo, TimezoneInfo},
};
use rowstep_core::{
    ColumnType, Decimal, Rounding, Value,
    calendar::{self, MICROS_PER_DAY},
    data_type,
    parse::{parse_canonical, parse_iso},
};

use super::{Interval, Kernel, SqlType, TypedArray, build_array, temporal::intervals};
use crate::{
    functions::to_json_text,
    types::{execution_error, from_query_type, storage_type, to_query_type},
};

/// Makes SQL's type names mean Rowstep's types. For example, `integer` has 64 bits and not 32.
#[derive(Debug)]
pub(super) struct TypeNames;

impl TypePlanner for TypeNames {
    fn plan_type_field(&self, sql_type: &ast::DataType) -> Result<Option<FieldRef>> {
        use ast::DataType::*;
        let ty = match sql_type {
            Int(_) | Integer(_) | Int64 | Signed | SignedInteger => ColumnType::Integer,
            Float(_) | Float4 | Float64 | Real => ColumnType::Float,
            Numeric(digits) | Decimal(digits) | Dec(digits) => decimal_type(digits)?,
            HugeInt => ColumnType::decimal(38, 0),
            Character(_) | Clob(_) | Uuid => ColumnType::Text,
            Time(_, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => ColumnType::Time,
            Datetime(_) | Timestamp(_, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => {
                ColumnType::Timestamp
            }
            Timestamp(..) => ColumnType::Timestamptz,
            _ => return Ok(None),
        };
        Ok(Some(data_type(ty).into_nullable_field_ref()))
    }
}

fn decimal_type(digits: &ExactNumberInfo) -> Result<ColumnType> {
    let (precision, scale) = match *digits {
        ExactNumberInfo::None => return Ok(to_query_type(ColumnType::Numeric)),
        ExactNumberInfo::Precision(precision) => (precision, 0),
        ExactNumberInfo::PrecisionAndScale(precision, scale) => (precision, scale),
    };

    match (u8::try_from(precision), u8::try_from(scale)) {
        (Ok(precision @ 1..=Decimal::MAX_DIGITS), Ok(scale)) if scale <= precision => {
            Ok(ColumnType::Decimal { precision, scale })
        }
        _ => plan_err!(
            "a decimal has 1 to {} digits, and at most all of them after the point",
            Decimal::MAX_DIGITS
        ),
    }
}

/// What a cast does with a value that the new type does not hold exactly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum CastMode {
    /// `CAST` rounds, and fails for a value that does not fit.
    Round,
    /// `TRY_CAST` rounds, and gives NULL for a value that does not fit.
    Try,
    /// A cast that the user has not asked for never rounds a float to a decimal.
    Implicit,
}

/// Casts an expression whose type is `from`. A constant text is converted at once, so that a check
/// finds its mistakes.
pub(super) fn cast_expr(
    expr: Expr,
    from: &DataType,
    to: &DataType,
    mode: CastMode,
) -> Result<Expr> {
    if from == to {
        return Ok(expr);
    }
    if is_safe_in_arrow(from, to, mode) {
        return Ok(Expr::Cast(Cast::new(Box::new(expr), to.clone())));
    }
    check_castable(SqlType::of(from), SqlType::of(to))?;

    let cast = CheckedCast {
        to: to.clone(),
        mode,
    };
    match &expr {
        Expr::Literal(constant, _) if from.is_string() => {
            let converted = cast.evaluate(&[constant.to_array()?], to)?;
            Ok(lit(ScalarValue::try_from_array(&converted, 0)?))
        }
        _ => Ok(cast.call(vec![expr])),
    }
}

/// Casts an array as `CAST` does, or as `TRY_CAST` does with `is_try`.
pub(crate) fn cast_array(array: &ArrayRef, to: &DataType, is_try: bool) -> Result<ArrayRef> {
    let mode = if is_try {
        CastMode::Try
    } else {
        CastMode::Round
    };
    if is_safe_in_arrow(array.data_type(), to, mode) {
        return Ok(arrow_cast(array, to)?);
    }

    check_castable(SqlType::of(array.data_type()), SqlType::of(to))?;
    let cast = CheckedCast {
        to: to.clone(),
        mode,
    };
    cast.evaluate(std::slice::from_ref(array), to)
}

/// Whether Arrow's own cast, which is faster, cannot fail and has the right result.
pub(super) fn is_safe_in_arrow(from: &DataType, to: &DataType, mode: CastMode) -> bool {
    use ColumnType::{Decimal, Float, Integer, Text};

    let (from_type, to_type) = match (SqlType::of(from), SqlType::of(to)) {
        (SqlType::Nested, SqlType::TEXT) => return false,
        (SqlType::Null | SqlType::Nested, _) | (_, SqlType::Null | SqlType::Nested) => return true,
        (SqlType::Interval, SqlType::Interval) => return true,
        (SqlType::Column(from), SqlType::Column(to)) => (from, to),
        _ => return false,
    };

    match (from_type, to_type) {
        (Integer, Integer) => *to == DataType::Int64 || mode == CastMode::Implicit,
        (Integer, Float | Text) => true,
        // Arrow divides the digits by a power of ten, and a float must hold both exactly.
        (Decimal { precision, .. }, Float) => u32::from(precision) <= f64::DIGITS,
        (Integer | Decimal { .. }, Decimal { .. }) => {
            let digits = from_type.digits().zip(to_type.digits());
            mode == CastMode::Implicit
                || digits.is_some_and(|(from, to)| from.whole <= to.whole && from.scale <= to.scale)
        }
        _ => from_type == to_type,
    }
}

fn check_castable(from: SqlType, to: SqlType) -> Result<()> {
    use ColumnType::{Boolean, Date, Text, Time, Timestamp, Timestamptz};
    use SqlType::{Column, Interval};

    let is_number = |ty: SqlType| ty.is_number() || ty == Column(Boolean);
    let advice = match (from, to) {
        (Column(Text), _)
        | (_, Column(Text))
        | (Column(Date | Timestamp | Timestamptz), Column(Date | Timestamp | Timestamptz))
        | (Column(Timestamp | Timestamptz) | Interval, Column(Time))
        | (Column(Time), Interval) => return Ok(()),
        _ if is_number(from) && is_number(to) => return Ok(()),

        (_, Column(Date)) if from.is_number() => {
            "; for a number such as 20260131, write CAST(CAST(x AS text) AS date)"
        }
        (_, Column(Timestamp | Timestamptz)) if from.is_number() => {
            "; for seconds since 1970, write to_timestamp(x)"
        }
        (_, Interval) if from.is_number() => "; write x * INTERVAL '1 day', or another unit",
        (Column(Date | Time | Timestamp | Timestamptz) | Interval, _) if to.is_number() => {
            "; write extract(epoch FROM x) for seconds, or extract another part"
        }
        _ => "",
    };
    plan_err!("{from} cannot be cast to {to}{advice}")
}

/// Converts numbers to the nearest floats.
pub(super) fn to_floats(numbers: &ArrayRef) -> Result<ArrayRef> {
    let to = DataType::Float64;
    let mode = CastMode::Round;
    if is_safe_in_arrow(numbers.data_type(), &to, mode) {
        return Ok(arrow_cast(numbers, &to)?);
    }
    CheckedCast { to, mode }.convert_values(numbers)
}

/// Writes intervals as text.
pub(crate) fn intervals_to_text(array: &ArrayRef) -> Result<ArrayRef> {
    let values = intervals(array)?;
    build_array(ColumnType::Text, values.len(), |row| {
        if values.is_null(row) {
            return Ok(Value::Null);
        }
        Ok(Value::text(Interval::from(values.value(row)).to_string()))
    })
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct CheckedCast {
    to: DataType,
    mode: CastMode,
}

impl Kernel for CheckedCast {
    fn name(&self) -> &str {
        "cast"
    }

    fn result_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.to.clone())
    }

    /// `day < DATE '2026-01-01' + INTERVAL '1' MONTH` compares a date with a midnight. As a
    /// comparison of dates it is much faster, and a source can use it to skip rows.
    fn preimage(&self, from: &DataType, constant: &ScalarValue) -> Option<Range<ScalarValue>> {
        let (DataType::Date32, ScalarValue::TimestampMicrosecond(Some(micros), _)) =
            (from, constant)
        else {
            return None;
        };
        if micros % MICROS_PER_DAY != 0 {
            return None;
        }

        let day = (micros / MICROS_PER_DAY) as i32;
        Some(ScalarValue::Date32(Some(day))..ScalarValue::Date32(Some(day + 1)))
    }

    fn evaluate(&self, arguments: &[ArrayRef], _: &DataType) -> Result<ArrayRef> {
        let operand = &arguments[0];
        let converted = match (SqlType::of(operand.data_type()), SqlType::of(&self.to)) {
            (SqlType::Nested, _) => to_json_text(operand)?,
            (SqlType::Interval, SqlType::TEXT) => intervals_to_text(operand)?,
            (SqlType::Interval, _) => {
                let values = intervals(operand)?;
                build_array(ColumnType::Time, values.len(), |row| {
                    let micros = Interval::from(values.value(row)).micros;
                    let time = Value::Time(micros.rem_euclid(MICROS_PER_DAY));
                    Ok(if values.is_null(row) {
                        Value::Null
                    } else {
                        time
                    })
                })?
            }
            (SqlType::TEXT, SqlType::Interval) => self.parse_intervals(operand)?,
            (_, SqlType::Interval) => Arc::new(intervals(operand)?),
            _ => self.convert_values(operand)?,
        };

        // This makes a value NULL if a narrower type, such as `smallint`, does not hold it.
        let narrowed = arrow_cast(&converted, &self.to)?;
        if self.mode != CastMode::Try && narrowed.null_count() > converted.null_count() {
            let lost =
                (0..narrowed.len()).find(|&row| narrowed.is_valid(row) != converted.is_valid(row));
            let values = TypedArray::new(&converted, storage_type(&self.to))?;
            let value = values.values().get(lost.unwrap_or(0));
            return exec_err!("{} is out of range for its type", value.quoted());
        }
        Ok(narrowed)
    }
}

impl CheckedCast {
    fn or_null<T: Default>(&self, result: Converted<T>) -> Converted<T> {
        match result {
            Err(_) if self.mode == CastMode::Try => Ok(T::default()),
            other => other,
        }
    }

    fn parse_intervals(&self, texts: &ArrayRef) -> Result<ArrayRef> {
        let texts = TypedArray::new(texts, ColumnType::Text)?;
        let values = texts.values();

        let parsed = (0..texts.array.len()).map(|row| match values.get(row) {
            Value::Text(text) => self.or_null(Interval::parse(&text).map(Interval::to_arrow)),
            _ => Ok(None),
        });
        let parsed: IntervalMonthDayNanoArray =
            parsed.collect::<Converted<_>>().map_err(execution_error)?;
        Ok(Arc::new(parsed))
    }

    fn convert_values(&self, operand: &ArrayRef) -> Result<ArrayRef> {
        let is_numeric = from_query_type(operand.data_type(), true) == ColumnType::Numeric;
        let operand = TypedArray::new(operand, storage_type(operand.data_type()))?;
        let values = operand.values();

        let to = storage_type(&self.to);
        build_array(to, operand.array.len(), |row| {
            let value = match values.get(row) {
                Value::Null => return Ok(Value::Null),
                // A `numeric` loses the zeros that it is padded with.
                Value::Decimal(number) if is_numeric => Value::Decimal(number.normalized()),
                other => other,
            };
            self.or_null(self.convert(value, to))
        })
    }

    fn convert<'a>(&self, value: Value<'a>, to: ColumnType) -> Converted<Value<'a>> {
        use ColumnType::{Binary, Boolean, Float, Text};

        match (&value, to) {
            (_, Text) => value.convert(Text),
            (Value::Text(text), Binary) if !text.starts_with("\\x") => {
                Ok(Value::Binary(text.as_bytes().to_vec().into()))
            }
            (Value::Text(text), _) => parse_text(text.trim(), to)
                .ok_or_else(|| format!("{} is not {}", value.quoted(), expected_text(to))),
            (Value::Boolean(truth), _) => Value::Integer((*truth).into()).convert(to),
            (_, Boolean) => Ok(Value::Boolean(value.to_float() != Some(0.0))),
            (Value::Decimal(number), Float) => Ok(Value::Float(number.normalized().to_float())),
            (Value::Float(_), _) if self.mode == CastMode::Implicit => value
                .clone()
                .convert(to)
                .map_err(|reason| format!("{value}: {reason}; CAST it")),
            _ if to.is_temporal() => {
                convert_time(&value, to).ok_or_else(|| does_not_fit(&value, to))
            }
            _ => round(&value, to).ok_or_else(|| does_not_fit(&value, to)),
        }
    }
}

/// An error is the message for the user.
type Converted<T> = std::result::Result<T, String>;

fn does_not_fit(value: &Value, ty: ColumnType) -> String {
    format!("{value} does not fit {ty}")
}

fn expected_text(ty: ColumnType) -> String {
    match ty {
        ColumnType::Boolean => "true or false".to_owned(),
        ColumnType::Date => "a date, such as 2026-01-31".to_owned(),
        ColumnType::Time => "a time, such as 09:30:00".to_owned(),
        _ if ty.is_temporal() => "a timestamp, such as 2026-01-31 09:30:00".to_owned(),
        ColumnType::Decimal { .. } if ty != to_query_type(ColumnType::Numeric) => {
            format!("a number that fits {ty}")
        }
        ColumnType::Binary => "binary, such as \\x00ff".to_owned(),
        ColumnType::Integer => "an integer".to_owned(),
        _ => "a number".to_owned(),
    }
}

/// Rounds a number to an integer or a decimal. As in PostgreSQL, a half rounds away from zero,
/// except that a float rounds to the even integer.
fn round(value: &Value, ty: ColumnType) -> Option<Value<'static>> {
    let number = match (value, ty) {
        (Value::Float(number), ColumnType::Integer) => {
            let rounded = number.round_ties_even();
            let is_in_range = (i64::MIN as f64..i64::MAX as f64).contains(&rounded);
            return is_in_range.then_some(Value::Integer(rounded as i64));
        }
        _ if let Some(number) = value.to_decimal() => number,
        // A float that is too small for any decimal.
        (Value::Float(number), _) if number.abs() < 1.0 => 0.into(),
        _ => return None,
    };

    let scale = ty.digits()?.scale;
    Value::Decimal(number.round(scale as i32, Rounding::HalfAway)?)
        .convert(ty)
        .ok()
}

/// Converts between dates, times and timestamps. The time zone is UTC.
fn convert_time(value: &Value, to: ColumnType) -> Option<Value<'static>> {
    let micros = match (value, to) {
        (Value::Time(micros), ColumnType::Time) => return Some(Value::Time(*micros)),
        (Value::Date(days), ColumnType::Date) => return Some(Value::Date(*days)),
        (Value::Date(_), ColumnType::Time) => return None,
        (Value::Date(days), _) => calendar::midnight(*days),
        (Value::Timestamp(micros) | Value::Timestamptz(micros), _) => *micros,
        _ => return None,
    };

    Some(match (to, micros) {
        (ColumnType::Date, i64::MIN) => Value::Date(i32::MIN),
        (ColumnType::Date, i64::MAX) => Value::Date(i32::MAX),
        (ColumnType::Date, _) => Value::Date(micros.div_euclid(MICROS_PER_DAY) as i32),
        (ColumnType::Time, _) => Value::Time(micros.rem_euclid(MICROS_PER_DAY)),
        (ColumnType::Timestamp, _) => Value::Timestamp(micros),
        _ => Value::Timestamptz(micros),
    })
}

fn parse_text(text: &str, to: ColumnType) -> Option<Value<'static>> {
    match to {
        ColumnType::Integer if let Ok(number) = text.parse() => Some(Value::Integer(number)),
        ColumnType::Decimal { .. } => round(&Value::Decimal(Decimal::parse(text)?), to),
        ColumnType::Boolean if text.eq_ignore_ascii_case("on") => Some(Value::Boolean(true)),
        ColumnType::Boolean if text.eq_ignore_ascii_case("off") => Some(Value::Boolean(false)),
        ColumnType::Timestamptz => convert_time(&parse_time(text)?, to),
        _ if to.is_temporal() => convert_time(&parse_local_time(text)?, to),
        _ => parse_canonical(text, to).ok(),
    }
}

/// Reads the date and the time as they are written, and drops any offset from UTC.
fn parse_local_time(text: &str) -> Option<Value<'static>> {
    match parse_time(text)? {
        Value::Timestamptz(_)
            if let Some((local, _)) = text.rsplit_once(['+', '-'])
                && local.contains(':') =>
        {
            parse_time(local.trim_end())
        }
        other => Some(other),
    }
}

/// Reads ISO 8601. The date may also be `20260131`, `2026-1-31` or `2026/01/31`.
pub(crate) fn parse_time(text: &str) -> Option<Value<'static>> {
    if let Some(value) = parse_iso(text) {
        return Some(value);
    }

    let (date, time) = text.split_at(text.find([' ', 'T']).unwrap_or(text.len()));
    let parts: Vec<&str> = if date.len() == 8 && date.bytes().all(|byte| byte.is_ascii_digit()) {
        vec![&date[..4], &date[4..6], &date[6..]]
    } else {
        date.split(['-', '/']).collect()
    };
    match parts[..] {
        [year, month, day] if year.len() == 4 => {
            parse_iso(&format!("{year}-{month:0>2}-{day:0>2}{time}"))
        }
        _ => None,
    }
}
