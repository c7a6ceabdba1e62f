//! Packs a decimal, a date or a time into the bits of a pointer, so that Lua can hold it as a light
//! userdata. That needs no allocation and makes no garbage. The pointer is never followed.
//!
//! The lowest byte says what the value is, and the other bytes hold its signed number. On a 64-bit
//! machine that is enough for decimals of 16 digits, and for timestamps within 1,000 years of 1970.

use std::ptr;

use mlua::LightUserData;
use rowstep_core::{Decimal, Value};

const TAG_BITS: u32 = 8;

/// No tag is 0, so that no value is the null pointer.
const DATE: u8 = 1;
const TIME: u8 = 2;
const TIMESTAMP: u8 = 3;
const TIMESTAMPTZ: u8 = 4;
/// The tag of a decimal is this plus its scale.
const DECIMAL: u8 = 5;

/// `None` for a value of another type, or one that is too large.
#[inline]
pub(super) fn pack(value: &Value) -> Option<LightUserData> {
    let (tag, number) = match *value {
        Value::Decimal(number) => (DECIMAL.checked_add(number.scale)?, number.units_i64()?),
        Value::Date(days) => (DATE, days.into()),
        Value::Time(micros) => (TIME, micros),
        Value::Timestamp(micros) => (TIMESTAMP, micros),
        Value::Timestamptz(micros) => (TIMESTAMPTZ, micros),
        _ => return None,
    };

    let shifted = isize::try_from(number).ok()?.checked_mul(1 << TAG_BITS)?;
    Some(LightUserData(ptr::without_provenance_mut(
        shifted as usize | usize::from(tag),
    )))
}

#[inline]
pub(super) fn unpack(packed: LightUserData) -> Value<'static> {
    let bits = packed.0.addr();
    let number = (bits as isize >> TAG_BITS) as i64;

    match bits as u8 {
        DATE => Value::Date(number as i32),
        TIME => Value::Time(number),
        TIMESTAMP => Value::Timestamp(number),
        TIMESTAMPTZ => Value::Timestamptz(number),
        tag => Value::Decimal(Decimal {
            units: number.into(),
            scale: tag.saturating_sub(DECIMAL),
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decimal(text: &str) -> Value<'static> {
        Value::Decimal(Decimal::parse(text).unwrap())
    }

    #[test]
    fn a_value_comes_back_as_it_was() {
        for value in [
            decimal("0"),
            decimal("-0.050"),
            decimal("99999999999999.99"),
            Value::Date(i32::MIN),
            Value::Time(-1),
            Value::Timestamp(1_769_853_600_000_000),
            Value::Timestamptz(-1),
        ] {
            assert_eq!(unpack(pack(&value).unwrap()), value);
        }
    }

    #[test]
    fn a_value_that_would_lose_bits_is_not_packed() {
        assert!(pack(&decimal("360287970189639.68")).is_none());
        assert!(pack(&Value::Timestamp(i64::MAX)).is_none());
    }
}
