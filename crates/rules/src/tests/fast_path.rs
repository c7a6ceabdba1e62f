//! Which rules and scripts take the fast path. `equivalence.rs` tests that their results are right.

use std::sync::Arc;

use rowstep_core::Schema;

use super::{compile, run, sample_block};
use crate::{Params, Program, ProjectContext};

/// The construct that keeps a program off the fast path, with its line.
fn obstacle(program: &Program) -> Option<String> {
    let reason = program.fallback.as_ref()?;
    Some(format!("{}: {}", reason.position.line, reason.construct))
}

fn script(text: &str) -> Program {
    Program::script(text, sample_block().schema(), &[], &Params::default()).unwrap()
}

#[test]
fn idiomatic_rules_take_the_fast_path() {
    for rules in [
        "OUT.a = IN.t:match('^%s*(.-)%s*$'):upper()",
        "local y, m = IN.day:match('(%d+)-(%d+)') OUT.a = m .. '/' .. y",
        "local format = string.format OUT.a = '' .. format('%5.1f%%', math.max(IN.price, 0))",
        "local rates = { a = 0.19, b = -0.07 } OUT.a = tostring(rates[IN.t] or rates.a)",
        "local countries = { de = { name = 'Germany' } } OUT.a = tostring(countries[IN.t].name)",
        "function sign(n) if n < 0 then return '-' end return '+' end OUT.a = tostring(sign(IN.n))",
        "assert(IN.n > 0, 'not positive') if not IN.ok then error('no: ' .. IN.t) end OUT.a = 1",
        "OUT.a = 1 if IN.t == nil then return end OUT.a = 2",
    ] {
        assert_eq!(obstacle(&compile(rules).unwrap()), None, "{rules}");
    }
}

#[test]
fn the_first_construct_that_needs_the_vm_is_named() {
    for (rules, expected) in [
        ("local t = { IN.n }", "a table that is not constant"),
        (
            "local t = {} if IN.ok then t.a = 1 end",
            "a table that is not constant",
        ),
        (
            "local function f(n) return f(n) end f(1)",
            "a function that calls itself",
        ),
        (
            "local f if IN.ok then f = function() end end",
            "a table or a function that may differ from row to row",
        ),
        ("local words = IN.t:gmatch('%a+')", "`string.gmatch`"),
        ("local ok = pcall(error)", "Lua's `pcall`"),
    ] {
        let program = compile(&format!("OUT.a = 1\n{rules}")).unwrap();
        assert_eq!(obstacle(&program), Some(format!("2: {expected}")));
    }
}

#[test]
fn a_row_that_leaves_the_fast_path_gets_the_error_of_the_vm() {
    let rules =
        "OUT.a = 'ok'\nif IN.n == 0 then error('zero at ' .. IN.day) end\nOUT.b = IN.t:sub(1, 5)";

    let rows = run(&compile(rules).unwrap());

    assert!(rows[0].contains("is not UTF-8 text"), "{}", rows[0]);
    assert_eq!(
        rows[1..],
        [
            "ok|12",
            "! rule on line 2: zero at 1999-12-31",
            "ok|2026-",
            "ok|-0.50"
        ]
    );
}

#[test]
fn a_null_replacement_fails_only_a_text_that_has_a_match() {
    let result_for = |text: &str| {
        let rules = format!("OUT.a = ('{text}'):gsub('#', nil)");
        run(&compile(&rules).unwrap()).remove(0)
    };

    assert_eq!(result_for("abc"), "abc");
    assert!(result_for("a#c").contains("this is NULL"));
}

#[test]
fn functions_of_a_module_take_the_fast_path_and_errors_name_the_module() {
    let folder = tempfile::tempdir().unwrap();
    let module = "local M = { parts = 6 }\nfunction M.share(n)\nreturn M.parts // n end\nreturn M";
    std::fs::write(folder.path().join("shares.lua"), module).unwrap();
    let mut params = Params::default();
    params.project = Arc::new(ProjectContext {
        base_dir: folder.path().into(),
        ..ProjectContext::default()
    });

    let rules = "local shares = require('shares')\nOUT.a = tostring(shares.share(IN.n))";
    let input: Schema = sample_block().schema().clone();
    let program = Program::rules(rules, &input, &[], &params, &[]).unwrap();

    assert_eq!(obstacle(&program), None);
    assert_eq!(
        run(&program)[..4],
        [
            "2",
            "NULL",
            "! rule on line 2: shares.lua line 3: division by zero",
            "-1"
        ]
    );
}

#[test]
fn a_script_counts_its_steps_only_if_it_might_run_for_long() {
    let bounded = "function row() OUT.t = string.format('%s', IN.t:gsub('a', 'b')) write() end";
    assert_eq!(obstacle(&script(bounded)), None);

    for call in [
        "helper()",
        "object:upper()",
        "IN.t:gsub('a', helper)",
        "table.sort(object)",
    ] {
        let text = format!("local object, helper = {{}}, function() end function row() {call} end");
        assert!(obstacle(&script(&text)).is_some(), "{call}");
    }
}
