//! Proposing a type for a column of text, at design time. A type that would change any value is never proposed.

use super::{Habits, has_leading_zero, typed};
use crate::model::{Type, Value};

/// Formats that settle which of day and month comes first.
pub const DATE_FORMATS: [&str; 4] = ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y"];
/// Decimals get at least this many digits, so that later rows have room, and SQLite still stores them as numbers.
const ROOMY: u32 = 15;

/// The type, and the format if one is needed, under which all these values can be read.
pub fn propose(values: &[&str], decimal_mark: Option<char>) -> (Type, Option<String>) {
    let values: Vec<&str> = values.iter().map(|value| value.trim()).filter(|value| !value.is_empty()).collect();
    let read = |ty, format: Option<String>| -> Option<Vec<Value>> {
        let habits = Habits { format, decimal_mark, ..Habits::default() };
        values.iter().map(|value| typed(value, ty, &habits).ok()).collect()
    };
    let is_code = |value: &&str| has_leading_zero(value) || value.starts_with('+') || value.contains([' ', 'e', 'E']);
    let is_word = |value: &&str| ["true", "false"].contains(&value.to_lowercase().as_str());
    if values.is_empty() {
        return (Type::Text, None);
    } else if values.iter().all(is_word) {
        return (Type::Boolean, None);
    } else if let Some(numbers) = read(Type::Numeric, None) {
        let numbers = || numbers.iter().filter_map(Value::exact);
        let whole = numbers().map(|number| number.whole_digits()).max().unwrap_or(0);
        let scale = numbers().map(|number| u32::from(number.scale)).max().unwrap_or(0);
        let ty = match (whole, scale) {
            _ if values.iter().any(is_code) || whole + scale > 70 => Type::Text,
            (..=18, 0) => Type::Integer,
            _ => Type::decimal((whole + 2).max(ROOMY.saturating_sub(scale)), scale),
        };
        return (ty, None);
    }
    for (ty, clock) in [
        (Type::Date, ""),
        (Type::Timestamp, " %H:%M:%S"),
        (Type::Timestamp, " %H:%M"),
        (Type::Timestamptz, " %z"),
        (Type::Time, " %z"),
    ] {
        if values.iter().any(|value| value.contains(':')) == (ty == Type::Date) {
            continue;
        }
        let is_iso = values.iter().all(|value| super::iso(value).is_some());
        let formats = DATE_FORMATS.iter().map(|format| Some(format!("{format}{clock}"))).filter(|_| !is_iso);
        match &formats.filter(|format| read(ty, format.clone()).is_some()).collect::<Vec<_>>()[..] {
            [only] => return (ty, only.clone()),
            _ if read(ty, None).is_some() => return (ty, None),
            _ => {}
        }
    }
    (Type::Text, None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_proposed_keeps_every_value() {
        for (values, proposed) in [
            (&["1", "", "-20"][..], "integer"),
            (&["00501", "10001"], "text"),
            (&["12345678901234567890123"], "decimal(25,0)"),
            (&["1.5", "20.25"], "decimal(15,2)"),
            (&["2026-01-31"], "date"),
            (&["03/04/2026", "31/01/2026"], "date %d/%m/%Y"),
            (&["03/04/2026"], "text"),
            (&["2026-01-31 10:00:00"], "timestamp"),
            (&["TRUE", "false"], "boolean"),
            (&["12E3", "1"], "text"),
        ] {
            let (ty, format) = propose(values, None);
            assert_eq!(format!("{ty} {}", format.unwrap_or_default()).trim(), proposed, "{values:?}");
        }
    }
}
