//! Days and microseconds as dates and times, over the whole range that databases hold.

use std::fmt::Write;

use chrono::{Datelike, NaiveDate};

pub const MICROS_PER_DAY: i64 = 86_400_000_000;
/// The calendar repeats every 400 years, which carries chrono's dates to the years beyond its range.
const DAYS_PER_CYCLE: i32 = 146_097;

/// The timestamp at which a day starts. A day beyond the range of timestamps gives an infinity.
pub fn midnight(days: i32) -> i64 {
    i64::from(days).saturating_mul(MICROS_PER_DAY)
}

/// The year, month and day. The year before 1 is 0.
#[inline]
pub fn civil(days: i32) -> (i32, u32, u32) {
    let date = NaiveDate::from_epoch_days(days % DAYS_PER_CYCLE).unwrap_or_default();
    (date.year() + days / DAYS_PER_CYCLE * 400, date.month(), date.day())
}

pub fn days(year: i32, month: u32, day: u32) -> Option<i32> {
    let within = NaiveDate::from_ymd_opt(year % 400 + 2000, month, day)?.to_epoch_days();
    (year / 400 - 5).checked_mul(DAYS_PER_CYCLE)?.checked_add(within)
}

#[inline]
fn write_pair(number: u32, out: &mut String) {
    out.push(char::from(b'0' + (number / 10 % 10) as u8));
    out.push(char::from(b'0' + (number % 10) as u8));
}

pub(super) fn write_date(days: i32, out: &mut String) {
    let (year, month, day) = civil(days);
    match (days, u32::try_from(year)) {
        (i32::MAX, _) => return out.push_str("infinity"),
        (i32::MIN, _) => return out.push_str("-infinity"),
        (_, Ok(year @ ..=9999)) => [year / 100, year].into_iter().for_each(|pair| write_pair(pair, out)),
        _ => _ = write!(out, "{year:+05}"),
    }
    for part in [month, day] {
        out.push('-');
        write_pair(part, out);
    }
}

pub(super) fn write_time(micros: i64, out: &mut String) {
    let (seconds, fraction) = ((micros.unsigned_abs() / 1_000_000) as u32, micros.unsigned_abs() % 1_000_000);
    out.push_str(if micros < 0 { "-" } else { "" });
    if seconds >= 360_000 {
        _ = write!(out, "{}", seconds / 360_000);
    }
    write_pair(seconds / 3600, out);
    for part in [seconds / 60 % 60, seconds % 60] {
        out.push(':');
        write_pair(part, out);
    }
    if fraction != 0 {
        out.push_str(format!(".{fraction:06}").trim_end_matches('0'));
    }
}

pub(super) fn write_moment(micros: i64, zone: &str, out: &mut String) {
    if micros == i64::MAX || micros == i64::MIN {
        return write_date((micros >> 32) as i32, out);
    }
    write_date(micros.div_euclid(MICROS_PER_DAY) as i32, out);
    out.push(' ');
    write_time(micros.rem_euclid(MICROS_PER_DAY), out);
    out.push_str(zone);
}

#[cfg(test)]
mod tests {
    use crate::model::{Type, spelling::plain};

    #[test]
    fn the_far_ends_read_back_as_they_are_written() {
        for (text, ty) in [
            ("+5874897-12-31", Type::Date),
            ("-4712-01-01", Type::Date),
            ("0001-01-01", Type::Date),
            ("-infinity", Type::Date),
            ("infinity", Type::Timestamptz),
            ("+200000-02-29 23:59:59.999999", Type::Timestamp),
            ("24:00:00", Type::Time),
        ] {
            assert_eq!(plain(text, ty).unwrap().to_string(), text);
        }
        assert!(
            plain("+5874897-12-31", Type::Timestamp).is_err() && plain("+294276-12-31 00:00", Type::Timestamp).is_err()
        );
    }
}
