//! `string.format` for `%s`, `%d`, `%x` and `%f`. `vm/lua/string.lua` has the other conversions, and
//! the messages for wrong ones.

use std::{fmt::Write, iter::repeat_n};

use rowstep_core::{Rounding, Value};

use super::whole_number;
use crate::error::check_text_length;

const DEFAULT_PLACES: usize = 6;
const FLAGS: &str = "-+ #0";

/// A specifier such as `%-8.2f`.
struct Specifier<'a> {
    flags: &'a str,
    width: usize,
    precision: Option<usize>,
    conversion: u8,
}

/// The first argument is the template. As with `..`, the result is NULL if any value is. Returns
/// `None` for whatever this module leaves to Lua.
pub(crate) fn format(args: &[Value]) -> Option<Value<'static>> {
    let [Value::Text(template), values @ ..] = args else {
        return None;
    };
    let mut values = values.iter();
    let mut rest: &str = template;
    let mut text = String::with_capacity(template.len() + 16);
    let mut has_null = false;

    while let Some(percent) = rest.bytes().position(|byte| byte == b'%') {
        text.push_str(&rest[..percent]);
        rest = &rest[percent + 1..];
        if let Some(after) = rest.strip_prefix('%') {
            text.push('%');
            rest = after;
            continue;
        }

        let specifier = Specifier::parse(&mut rest)?;
        match values.next()? {
            Value::Null => has_null = true,
            value => specifier.write(value, &mut text)?,
        }
        check_text_length(text.len()).ok()?;
    }

    text.push_str(rest);
    Some(if has_null {
        Value::Null
    } else {
        Value::text(text)
    })
}

/// Takes a number of up to two digits off the start of `text`.
fn take_number(text: &mut &str) -> usize {
    let length = text.bytes().take(2).take_while(u8::is_ascii_digit).count();
    let (digits, rest) = text.split_at(length);
    *text = rest;
    digits.parse().unwrap_or(0)
}

impl<'a> Specifier<'a> {
    /// Takes a specifier, without its `%`, off the start of `text`.
    fn parse(text: &mut &'a str) -> Option<Specifier<'a>> {
        let flag_count = text
            .bytes()
            .take_while(|byte| FLAGS.as_bytes().contains(byte))
            .count();
        let (flags, mut rest) = text.split_at(flag_count);
        let width = take_number(&mut rest);
        let mut precision = None;
        if let Some(after_point) = rest.strip_prefix('.') {
            rest = after_point;
            precision = Some(take_number(&mut rest));
        }

        // Lua refuses a flag that means nothing for its conversion, and very many flags.
        let conversion = *rest.as_bytes().first()?;
        let allowed_flags = match conversion {
            b's' => "-",
            b'd' | b'i' if precision.is_none() => "-+ 0",
            b'x' | b'X' if precision.is_none() => "-0",
            b'f' => FLAGS,
            _ => return None,
        };
        if flag_count > FLAGS.len() || !flags.chars().all(|flag| allowed_flags.contains(flag)) {
            return None;
        }

        *text = &rest[1..];
        Some(Specifier {
            flags,
            width,
            precision,
            conversion,
        })
    }

    fn has_flag(&self, flag: u8) -> bool {
        self.flags.bytes().any(|own| own == flag)
    }

    fn write(&self, value: &Value, out: &mut String) -> Option<()> {
        let start = out.len();
        match self.conversion {
            b's' => self.write_text(value, out)?,
            b'f' => self.write_fixed(value, out)?,
            b'x' => write!(out, "{:x}", whole_number(value)?).ok()?,
            b'X' => write!(out, "{:X}", whole_number(value)?).ok()?,
            _ => Value::Integer(whole_number(value)?).write_to(out),
        }

        let is_negative = out[start..].starts_with('-');
        let plus_sign = [b'+', b' '].into_iter().find(|&sign| self.has_flag(sign));
        if !is_negative && let Some(sign) = plus_sign {
            out.insert(start, sign.into());
        }

        let padding = self.width.saturating_sub(out.len() - start);
        if self.has_flag(b'-') {
            out.extend(repeat_n(' ', padding));
        } else {
            let (fill, offset) = if self.has_flag(b'0') {
                ('0', start + usize::from(is_negative || plus_sign.is_some()))
            } else {
                (' ', start)
            };
            for _ in 0..padding {
                out.insert(offset, fill);
            }
        }
        Some(())
    }

    fn write_text(&self, value: &Value, out: &mut String) -> Option<()> {
        if matches!(value, Value::Binary(_)) {
            return None;
        }
        let start = out.len();
        value.write_to(out);

        let is_plain = self.flags.is_empty() && self.width == 0 && self.precision.is_none();
        if !is_plain && out[start..].contains('\0') {
            return None;
        }
        if let Some(max_bytes) = self.precision {
            let end = out.len().min(start + max_bytes);
            out.get(..end)?;
            out.truncate(end);
        }
        Some(())
    }

    /// An integer or a decimal does not go through a float.
    fn write_fixed(&self, value: &Value, out: &mut String) -> Option<()> {
        let places = self.precision.unwrap_or(DEFAULT_PLACES);
        match value {
            Value::Float(number) if number.is_finite() => write!(out, "{number:.places$}").ok()?,
            _ => {
                let rounded = value
                    .as_decimal()?
                    .round(places as i32, Rounding::HalfAway)?;
                Value::Decimal(rounded).write_to(out);
            }
        }

        if places == 0 && self.has_flag(b'#') {
            out.push('.');
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_supported_specifier_gives_what_lua_gives() {
        let lua = mlua::Lua::new();
        let lua_format: mlua::Function = lua.load("return string.format").eval().unwrap();
        let values = [
            Value::Integer(0),
            Value::Integer(-42),
            Value::Integer(123_456),
            Value::Float(-0.0),
            Value::Float(2.5),
            Value::Float(-0.125),
            Value::Float(1e20),
            Value::text("-né"),
        ];

        let mut compared = 0;
        for flags in ["", "-", "+", " ", "0", "#", "+0", "-0", "+ "] {
            for size in ["", "5", "12", ".0", ".2", "9.3", "."] {
                for conversion in ["s", "d", "i", "x", "X", "f"] {
                    let template = format!("<%{flags}{size}{conversion}>%%");

                    // Rules print a float in their own way.
                    let is_comparable =
                        |value: &&Value| conversion != "s" || !matches!(value, Value::Float(_));
                    for value in values.iter().filter(is_comparable) {
                        let Some(found) = format(&[Value::text(&template), value.clone()]) else {
                            continue;
                        };
                        let argument = crate::vm::to_lua(&lua, value).unwrap();
                        let expected: String = lua_format.call((&*template, argument)).unwrap();
                        assert_eq!(found, Value::text(expected), "{template} of {value:?}");
                        compared += 1;
                    }
                }
            }
        }
        assert!(compared > 700, "{compared}");
    }
}
