//! The bridge between values and Arrow arrays: reading a column's cells, and building a column.

use std::{borrow::Cow, sync::Arc};

use arrow_array::{cast::AsArray, types::*, *};
use arrow_buffer::{NullBuffer, NullBufferBuilder, OffsetBuffer, i256};
use arrow_schema::{DataType, TimeUnit};

use super::Result;
use crate::model::{Decimal, Type, Value};

const NARROW_DIGITS: u8 = 38;

/// Text has 64-bit offsets, so that no block size can overflow them.
pub fn data_type(ty: Type) -> DataType {
    match ty {
        Type::Boolean => DataType::Boolean,
        Type::Integer => DataType::Int64,
        Type::Decimal { precision: precision @ ..=NARROW_DIGITS, scale } => {
            DataType::Decimal128(precision, scale as i8)
        }
        Type::Decimal { precision, scale } => DataType::Decimal256(precision, scale as i8),
        Type::Float => DataType::Float64,
        Type::Text | Type::Numeric => DataType::LargeUtf8,
        Type::Binary => DataType::LargeBinary,
        Type::Date => DataType::Date32,
        Type::Time => DataType::Time64(TimeUnit::Microsecond),
        Type::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
        Type::Timestamptz => DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into())),
    }
}

/// A typed view of one column.
#[derive(Clone, Copy)]
pub struct Cells<'a> {
    nulls: Option<&'a NullBuffer>,
    data: Data<'a>,
}

#[derive(Clone, Copy)]
enum Data<'a> {
    Boolean(&'a BooleanArray),
    Integer(&'a [i64]),
    Narrow(&'a [i128], u8),
    Wide(&'a [i256], u8),
    Numeric(&'a LargeStringArray),
    Float(&'a [f64]),
    Text(&'a LargeStringArray),
    Binary(&'a LargeBinaryArray),
    Date(&'a [i32]),
    Time(&'a [i64]),
    Timestamp(&'a [i64]),
    Timestamptz(&'a [i64]),
}

impl<'a> Cells<'a> {
    /// `array` has the Arrow type of `ty`, as `Block::new` checks for a block's.
    pub fn new(array: &'a dyn Array, ty: Type) -> Cells<'a> {
        let data = match ty {
            Type::Boolean => Data::Boolean(array.as_boolean()),
            Type::Integer => Data::Integer(array.as_primitive::<Int64Type>().values()),
            Type::Decimal { precision: ..=NARROW_DIGITS, scale } => {
                Data::Narrow(array.as_primitive::<Decimal128Type>().values(), scale)
            }
            Type::Decimal { scale, .. } => Data::Wide(array.as_primitive::<Decimal256Type>().values(), scale),
            Type::Numeric => Data::Numeric(array.as_string()),
            Type::Float => Data::Float(array.as_primitive::<Float64Type>().values()),
            Type::Text => Data::Text(array.as_string()),
            Type::Binary => Data::Binary(array.as_binary()),
            Type::Date => Data::Date(array.as_primitive::<Date32Type>().values()),
            Type::Time => Data::Time(array.as_primitive::<Time64MicrosecondType>().values()),
            Type::Timestamp => Data::Timestamp(array.as_primitive::<TimestampMicrosecondType>().values()),
            Type::Timestamptz => Data::Timestamptz(array.as_primitive::<TimestampMicrosecondType>().values()),
        };
        Cells { nulls: array.nulls(), data }
    }

    /// These rows' exact numbers as words, with their scale unless they are integers. Nothing if one does not fit.
    pub fn units(&self, rows: impl Iterator<Item = usize> + Clone) -> Option<(Vec<i64>, Option<u8>)> {
        match self.data {
            Data::Integer(numbers) => Some((rows.map(|row| numbers[row]).collect(), None)),
            Data::Narrow(units, scale) if rows.clone().all(|row| i64::try_from(units[row]).is_ok()) => {
                Some((rows.map(|row| units[row] as i64).collect(), Some(scale)))
            }
            _ => None,
        }
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> Value<'a> {
        if self.nulls.is_some_and(|nulls| nulls.is_null(row)) {
            return Value::Null;
        }
        match self.data {
            Data::Boolean(array) => Value::Boolean(array.value(row)),
            Data::Integer(numbers) => Value::Integer(numbers[row]),
            Data::Narrow(units, scale) => Value::Decimal(Decimal { units: i256::from_i128(units[row]), scale }),
            Data::Wide(units, scale) => Value::Decimal(Decimal { units: units[row], scale }),
            Data::Numeric(array) => {
                Decimal::parse(array.value(row)).map_or(Value::text(array.value(row)), Value::Decimal)
            }
            Data::Float(numbers) => Value::Float(numbers[row]),
            Data::Text(array) => Value::text(array.value(row)),
            Data::Binary(array) => Value::Binary(Cow::Borrowed(array.value(row))),
            Data::Date(days) => Value::Date(days[row]),
            Data::Time(micros) => Value::Time(micros[row]),
            Data::Timestamp(micros) => Value::Timestamp(micros[row]),
            Data::Timestamptz(micros) => Value::Timestamptz(micros[row]),
        }
    }
}

/// Builds one column from values that already have its type (see `Value::convert`).
pub struct Builder {
    ty: Type,
    nulls: NullBufferBuilder,
    store: Stored,
}

enum Stored {
    Boolean(Vec<bool>),
    Days(Vec<i32>),
    Word(Vec<i64>),
    Narrow(Vec<i128>),
    Wide(Vec<i256>),
    Float(Vec<f64>),
    Text(Vec<i64>, String),
    Binary(Vec<i64>, Vec<u8>),
}

impl Builder {
    pub fn new(ty: Type, rows: usize) -> Builder {
        let offsets = || {
            let mut offsets = Vec::with_capacity(rows + 1);
            offsets.push(0);
            offsets
        };
        let store = match ty {
            Type::Boolean => Stored::Boolean(Vec::with_capacity(rows)),
            Type::Date => Stored::Days(Vec::with_capacity(rows)),
            Type::Integer | Type::Time | Type::Timestamp | Type::Timestamptz => Stored::Word(Vec::with_capacity(rows)),
            Type::Decimal { precision: ..=NARROW_DIGITS, .. } => Stored::Narrow(Vec::with_capacity(rows)),
            Type::Decimal { .. } => Stored::Wide(Vec::with_capacity(rows)),
            Type::Float => Stored::Float(Vec::with_capacity(rows)),
            Type::Text | Type::Numeric => Stored::Text(offsets(), String::with_capacity(rows * 8)),
            Type::Binary => Stored::Binary(offsets(), Vec::new()),
        };
        Builder { ty, nulls: NullBufferBuilder::new(rows), store }
    }

    pub fn ty(&self) -> Type {
        self.ty
    }

    #[inline(always)]
    pub fn push(&mut self, value: &Value) {
        debug_assert!(value.borrowed().convert(self.ty).is_ok(), "{value:?} in a column of {}", self.ty);
        self.nulls.append(!value.is_null());
        let units = || if let Value::Decimal(number) = value { number.units } else { i256::ZERO };
        match &mut self.store {
            Stored::Boolean(cells) => cells.push(matches!(value, Value::Boolean(true))),
            Stored::Days(cells) => cells.push(if let Value::Date(days) = value { *days } else { 0 }),
            Stored::Word(cells) => cells.push(match value {
                Value::Integer(word) | Value::Time(word) | Value::Timestamp(word) | Value::Timestamptz(word) => *word,
                _ => 0,
            }),
            Stored::Narrow(cells) => cells.push(units().as_i128()),
            Stored::Wide(cells) => cells.push(units()),
            Stored::Float(cells) => cells.push(if let Value::Float(number) = value { *number } else { 0.0 }),
            Stored::Text(offsets, text) => {
                value.write_to(text);
                offsets.push(text.len() as i64);
            }
            Stored::Binary(offsets, bytes) => {
                if let Value::Binary(more) = value {
                    bytes.extend_from_slice(more);
                }
                offsets.push(bytes.len() as i64);
            }
        }
    }

    /// Adds integers, days or the units of decimals, which fit its type.
    #[inline]
    pub fn extend(&mut self, numbers: &[i64]) {
        self.nulls.append_n_non_nulls(numbers.len());
        match &mut self.store {
            Stored::Word(cells) => cells.extend(numbers),
            Stored::Days(cells) => cells.extend(numbers.iter().map(|days| *days as i32)),
            Stored::Narrow(cells) => cells.extend(numbers.iter().copied().map(i128::from)),
            Stored::Wide(cells) => cells.extend(numbers.iter().copied().map(i256::from)),
            _ => debug_assert!(numbers.is_empty(), "numbers in a column of {}", self.ty),
        }
    }

    /// Adds NULLs, or takes back its last values, until it has so many.
    pub fn resize(&mut self, rows: usize) {
        self.nulls.truncate(rows);
        if rows > self.nulls.len() {
            self.nulls.append_n_nulls(rows - self.nulls.len());
        }
        match &mut self.store {
            Stored::Boolean(cells) => cells.resize(rows, false),
            Stored::Days(cells) => cells.resize(rows, 0),
            Stored::Word(cells) => cells.resize(rows, 0),
            Stored::Narrow(cells) => cells.resize(rows, 0),
            Stored::Wide(cells) => cells.resize(rows, i256::ZERO),
            Stored::Float(cells) => cells.resize(rows, 0.0),
            Stored::Text(offsets, text) => {
                offsets.resize(rows + 1, text.len() as i64);
                text.truncate(offsets[rows] as usize);
            }
            Stored::Binary(offsets, bytes) => {
                offsets.resize(rows + 1, bytes.len() as i64);
                bytes.truncate(offsets[rows] as usize);
            }
        }
    }

    /// A column of text from its bytes, and from where each value starts and the last one ends.
    pub fn texts(offsets: Vec<i64>, bytes: Vec<u8>, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        Ok(Arc::new(LargeStringArray::try_new(OffsetBuffer::new(offsets.into()), bytes.into(), nulls)?))
    }

    pub fn finish(mut self) -> Result<ArrayRef> {
        fn primitive<T: ArrowPrimitiveType>(cells: Vec<T::Native>, nulls: Option<NullBuffer>, ty: Type) -> ArrayRef {
            Arc::new(PrimitiveArray::<T>::new(cells.into(), nulls).with_data_type(data_type(ty)))
        }
        let (nulls, ty) = (self.nulls.finish(), self.ty);
        Ok(match self.store {
            Stored::Boolean(cells) => Arc::new(BooleanArray::new(cells.into(), nulls)),
            Stored::Days(cells) => primitive::<Date32Type>(cells, nulls, ty),
            Stored::Word(cells) if ty == Type::Integer => primitive::<Int64Type>(cells, nulls, ty),
            Stored::Word(cells) if ty == Type::Time => primitive::<Time64MicrosecondType>(cells, nulls, ty),
            Stored::Word(cells) => primitive::<TimestampMicrosecondType>(cells, nulls, ty),
            Stored::Narrow(cells) => primitive::<Decimal128Type>(cells, nulls, ty),
            Stored::Wide(cells) => primitive::<Decimal256Type>(cells, nulls, ty),
            Stored::Float(cells) => primitive::<Float64Type>(cells, nulls, ty),
            Stored::Text(offsets, text) => Builder::texts(offsets, text.into_bytes(), nulls)?,
            Stored::Binary(offsets, bytes) => {
                Arc::new(LargeBinaryArray::try_new(OffsetBuffer::new(offsets.into()), bytes.into(), nulls)?)
            }
        })
    }

    /// A column of NULLs.
    pub fn nulls(ty: Type, rows: usize) -> ArrayRef {
        new_null_array(&data_type(ty), rows)
    }
}
