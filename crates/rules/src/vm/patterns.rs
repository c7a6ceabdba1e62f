//! The host functions behind `string.find`, `match`, `gmatch` and `gsub`. Their searches count
//! towards the limits of the VM.

use std::{cell::Cell, rc::Rc};

use mlua::{IntoLua, Lua, LuaString, MultiValue, Table};

use super::{Shared, limits::Halt};
use crate::lua_library::patterns::{self, Captured, Match, PatternError, StepMeter};

/// In these functions, `start` is a position that counts from 1.
pub(super) fn register(lua: &Lua, host: &Table, shared: &Rc<Shared>) -> mlua::Result<()> {
    let find = lua.create_function({
        let shared = shared.clone();
        move |lua, (text, pattern, start, is_plain): (LuaString, LuaString, usize, bool)| {
            let text = text.as_bytes();
            let found = metered(&shared, |meter| {
                patterns::find_like_lua(&text, &pattern.as_bytes(), start - 1, is_plain, meter)
            })?;
            to_results(lua, &text, found)
        }
    })?;
    host.set("find", find)?;

    let find_pattern = lua.create_function({
        let shared = shared.clone();
        move |lua, (text, pattern, start): (LuaString, LuaString, usize)| {
            let text = text.as_bytes();
            let found = metered(&shared, |meter| {
                patterns::find(&text, &pattern.as_bytes(), start - 1, meter)
            })?;
            to_results(lua, &text, found)
        }
    })?;
    host.set("find_pattern", find_pattern)?;

    let shared = shared.clone();
    let replace =
        lua.create_function(
            move |lua,
                  (text, pattern, replacement, max_count): (
                LuaString,
                LuaString,
                LuaString,
                i64,
            )| {
                let (replaced, count) = metered(&shared, |meter| {
                    patterns::replace(
                        &text.as_bytes(),
                        &pattern.as_bytes(),
                        &replacement.as_bytes(),
                        max_count,
                        meter,
                    )
                })?;
                Ok((lua.create_string(replaced)?, count))
            },
        )?;
    host.set("replace", replace)
}

fn metered<T>(
    shared: &Shared,
    search: impl FnOnce(StepMeter) -> Result<T, PatternError>,
) -> mlua::Result<T> {
    let limiter = &shared.limiter;
    // Rows whose steps are not counted share one budget, of which one search must not take all.
    let max_steps = if shared.is_counting_steps.get() {
        u64::MAX
    } else {
        limiter.limits.steps
    };

    let total = Cell::new(0);
    let meter = |steps| {
        total.set(total.get() + steps);
        limiter.spend_steps(steps).is_ok() && total.get() <= max_steps
    };
    search(&meter).map_err(|error| match error {
        PatternError::Invalid(error) => error.into(),
        PatternError::Stopped => limiter.halt(Halt::OutOfSteps),
    })
}

/// Like `string.find`, this gives the match's first and last position, and then its captures.
/// Without a match it gives one nil.
fn to_results(lua: &Lua, text: &[u8], found: Option<Match>) -> mlua::Result<MultiValue> {
    let Some(found) = found else {
        return Ok(MultiValue::from_vec(vec![mlua::Nil]));
    };

    let mut results = MultiValue::with_capacity(2 + found.captures.len());
    results.push_back((found.range.start + 1).into_lua(lua)?);
    results.push_back(found.range.end.into_lua(lua)?);
    for capture in found.captures {
        results.push_back(match capture {
            Captured::Text(range) => lua.create_string(&text[range])?.into_lua(lua)?,
            Captured::Position(position) => position.into_lua(lua)?,
        });
    }
    Ok(results)
}
