//! Seeded tests that columnar evaluation and the VM give the same values, errors and effects.

use std::sync::LazyLock;

use proptest::{prelude::*, test_runner::RngSeed};
use regex::Regex;
use rowstep_core::{Block, Column, Schema, Value, parse::parse_canonical};

use super::{compile, eval_context, origins, run};
use crate::{
    Params, Program,
    eval::operators::BinaryOp,
    functions::{self, Function},
    lua_library,
};

const SEED: u64 = 20_260_131;

/// Makes a program that would take the fast path run in the VM.
fn in_vm(mut program: Program) -> Program {
    assert_eq!(
        program.fallback, None,
        "these rules would not take the fast path"
    );
    program.columnar = None;
    program
}

/// The functions of the fast path that read no files and take at most three required arguments.
static TESTED_FUNCTIONS: LazyLock<Vec<&Function>> = LazyLock::new(|| {
    let excluded = ["uFileRead", "uFileInfo", "uSMTP"];
    functions::all()
        .filter(|function| !function.needs_vm() && !excluded.contains(&function.name()))
        .collect()
});

/// The numbers of arguments, up to three, that a function accepts.
fn arities(function: &Function) -> Vec<usize> {
    (0..=3)
        .filter(|&count| function.check_arity(count).is_ok())
        .collect()
}

const EDGE_ROWS: usize = 24;
const TEXT_COLUMNS: usize = 3;
const EDGE_TEXTS: &[&str] = &[
    "",
    " ",
    "é😀",
    "0",
    "-1",
    "12.50",
    "1e400",
    "9223372036854775807",
    "%",
    "[",
    "(a",
    "$9",
    "now",
    "9999-12-31",
    "1e18 days",
    "+1 month",
    "utc",
    "\0",
];

/// The type and the extreme values of each column.
const EDGE_COLUMNS: [(&str, &[&str]); 11] = [
    ("text", EDGE_TEXTS),
    ("text", EDGE_TEXTS),
    ("text", EDGE_TEXTS),
    (
        "integer",
        &[
            "0",
            "1",
            "2",
            "-7",
            "1114112",
            "9223372036854775807",
            "-9223372036854775808",
        ],
    ),
    (
        "decimal(76,10)",
        &[
            "0",
            "2",
            "-0.0000000001",
            "2461072.5",
            "999999999999999999999999999999999999999999999999999999999999999999",
        ],
    ),
    (
        "float",
        &["0", "-0.5", "3", "1e308", "5e-324", "NaN", "-inf"],
    ),
    (
        "date",
        &["2024-02-29", "-4712-01-01", "+5874897-12-31", "infinity"],
    ),
    ("time", &["00:00:00", "24:00:00"]),
    ("timestamptz", &["2026-03-29 01:30:00.5Z", "-infinity"]),
    ("boolean", &["true", "false"]),
    ("binary", &["\\x", "\\xff00"]),
];

/// The string and number literals in each of a function's examples.
fn example_arguments(function: &Function) -> Vec<Vec<&'static str>> {
    static LITERAL: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#""((?:[^"\\]|\\.)*)"|'([^']*)'|(-?\b[0-9.]+)"#).unwrap());

    let mut examples = Vec::new();
    for (call, _) in function.examples {
        let from_name = &call[call.find(function.name()).unwrap_or(0)..];
        let literals = LITERAL
            .captures_iter(from_name)
            .map(|captures| captures.extract::<1>().1[0]);
        examples.push(literals.collect());
    }
    examples
}

/// Columns `c0`, `c1` and so on, with NULLs and extreme values. The text columns also hold the
/// arguments of the function's examples, so that some calls succeed.
fn edge_case_block(function: &Function, rng: &mut fastrand::Rng) -> Block {
    let examples = example_arguments(function);
    let schema: Schema = EDGE_COLUMNS
        .iter()
        .enumerate()
        .map(|(index, (ty, _))| Column::new(format!("c{index}"), ty.parse().unwrap()))
        .collect();

    let mut builders = Block::builders(&schema, EDGE_ROWS);
    for row in 0..EDGE_ROWS {
        let example = examples.get(row % examples.len().max(1));
        for (index, builder) in builders.iter_mut().enumerate() {
            let (_, edge_values) = EDGE_COLUMNS[index];
            let text = match example.and_then(|arguments| arguments.get(index)) {
                Some(argument) if index < TEXT_COLUMNS && (row < 3 || rng.bool()) => Some(argument),
                // The index after the last value stands for NULL.
                _ => edge_values.get(rng.usize(..=edge_values.len())),
            };
            builder.push(&text.map_or(Value::Null, |text| {
                parse_canonical(text, builder.ty()).unwrap()
            }));
        }
    }
    Block::build(schema, builders, origins(EDGE_ROWS as u64)).unwrap()
}

/// Calls a function with these columns on both paths. Returns whether any row got a value.
fn compare_call(function: &Function, block: &Block, columns: &[usize]) -> bool {
    let args: Vec<String> = columns
        .iter()
        .map(|column| format!("IN.c{column}"))
        .collect();
    let rules = format!("OUT.a = tostring({}({}))", function.name(), args.join(", "));
    let program = Program::rules(&rules, block.schema(), &[], &Params::default(), &[]).unwrap();

    let by_column = program.run(block, &eval_context()).unwrap();
    let by_row = in_vm(program).run(block, &eval_context()).unwrap();
    assert_eq!(by_column.arrays, by_row.arrays, "{rules}");
    assert_eq!(by_column.errors, by_row.errors, "{rules}");
    assert_eq!(by_column.effects, by_row.effects, "{rules}");

    by_column.arrays[0].null_count() < block.len()
}

#[test]
fn every_function_agrees_on_extreme_values() {
    let mut rng = fastrand::Rng::with_seed(SEED);

    for function in TESTED_FUNCTIONS.iter() {
        let block = edge_case_block(function, &mut rng);
        let arities = arities(function);

        let mut has_value = false;
        for &arity in &arities {
            has_value |= compare_call(function, &block, &[0, 1, 2][..arity]);
        }
        for &arity in arities.iter().cycle().take(4) {
            let columns: Vec<usize> = (0..arity)
                .map(|index| {
                    if rng.u32(..3) == 0 {
                        index
                    } else {
                        rng.usize(..EDGE_COLUMNS.len())
                    }
                })
                .collect();
            has_value |= compare_call(function, &block, &columns);
        }
        assert!(
            has_value || function.always_fails(),
            "{} returned no value at all",
            function.name()
        );
    }
}

fn one_of(choices: &[&str]) -> impl Strategy<Value = String> + use<> {
    prop::sample::select(
        choices
            .iter()
            .map(|choice| choice.to_string())
            .collect::<Vec<_>>(),
    )
}

fn expression() -> impl Strategy<Value = String> {
    let numbers = one_of(&[
        "IN.n",
        "IN.price",
        "IN.f",
        "0",
        "2",
        "-3",
        "1.19",
        "0.005",
        "2e0",
        "x",
        "TMP.y",
        "OUT.price",
    ]);
    let others = one_of(&[
        "IN.t",
        "IN.day",
        "IN.ok",
        "nil",
        "'7'",
        "''",
        "'2026-01-31'",
        "true",
    ]);

    prop_oneof![3 => numbers, 1 => others].prop_recursive(4, 12, 3, |operand| {
        let mut symbols = BinaryOp::SYMBOLS.map(|(symbol, _)| symbol).to_vec();
        symbols.extend(["and", "or", "or"]);

        // A line break before the operator tests that both paths report the same line.
        let binary = (
            operand.clone(),
            one_of(&[" ", "\n"]),
            one_of(&symbols),
            operand.clone(),
        )
            .prop_map(|(left, space, symbol, right)| format!("({left}{space}{symbol} {right})"));
        let unary = (one_of(&["- ", "not ", "#", "~"]), operand.clone())
            .prop_map(|(symbol, operand)| format!("({symbol}{operand})"));
        let function = prop::sample::select(TESTED_FUNCTIONS.as_slice());
        let call = (function, prop::collection::vec(operand, 3)).prop_map(|(function, args)| {
            let arity = arities(function).pop().unwrap();
            format!("{}({})", function.name(), args[..arity].join(", "))
        });

        prop_oneof![4 => binary, 1 => unary, 2 => call]
    })
}

/// An expression that the fixed-point shortcut supports, unless it overflows.
fn fixed_point_expression() -> impl Strategy<Value = String> {
    let leaves = one_of(&[
        "IN.n",
        "IN.price",
        "0",
        "3",
        "1.19",
        "0.005",
        "0.5",
        "9223372036854775807",
        "0.000000001",
    ]);

    leaves.prop_recursive(3, 8, 2, |operand| {
        let binary = (operand.clone(), one_of(&["+", "-", "*"]), operand.clone())
            .prop_map(|(left, symbol, right)| format!("({left} {symbol} {right})"));
        let rounded = (operand, one_of(&["", ", 1", ", 2", ", 5", ", 30"]))
            .prop_map(|(number, places)| format!("uRound({number}{places})"));

        prop_oneof![3 => binary, 1 => rounded]
    })
}

fn statements() -> impl Strategy<Value = String> {
    let target = one_of(&[
        "x",
        "TMP.y",
        "OUT.a",
        "OUT.price",
        "OUT.t",
        "local x",
        "x, OUT.a",
    ]);
    let assignment =
        (target, expression()).prop_map(|(target, value)| format!("{target} = {value};\n"));

    let statement = assignment.prop_recursive(2, 4, 2, |body| {
        (
            expression(),
            one_of(&["== nil", "> 1", ""]),
            body.clone(),
            body,
        )
            .prop_map(|(value, test, yes, no)| {
                format!("if {value} {test} then {yes} else {no} end\n")
            })
    });
    prop::collection::vec(statement, 1..4)
        .prop_map(|all| format!("local x = 1 TMP.y = 2.5\n{}", all.concat()))
}

/// A call of Lua's library, with any arguments.
fn library_call() -> impl Strategy<Value = String> {
    let mut callees = vec!["type".to_owned(), "assert".to_owned()];
    for library in ["string", "math", "utf8"] {
        let functions = lua_library::functions_of(library).iter();
        callees.extend(functions.map(|function| format!("{library}.{}", function.name)));
    }
    for receiver in ["IN.t", "IN.day", "IN.t", "x"] {
        let methods = lua_library::functions_of("string").iter();
        callees.extend(methods.map(|method| format!("{receiver}:{}", method.name)));
    }

    let argument = one_of(&[
        "IN.t",
        "IN.t",
        "IN.price",
        "IN.f",
        "IN.day",
        "IN.ok",
        "nil",
        "0",
        "1",
        "2",
        "5",
        "-1",
        "-3",
        "2.00",
        "0.5",
        "'-'",
        "''",
        "'%d+'",
        "'(%d)(%d)'",
        "'()f'",
        "'^%s*(.-)%s*$'",
        "'%1%0'",
        "'%s|%5s'",
        "'%05.1f'",
        "'%d'",
        "'%e'",
        "'['",
    ]);
    argument.prop_recursive(2, 6, 4, move |argument| {
        (
            prop::sample::select(callees.clone()),
            prop::collection::vec(argument, 0..4),
        )
            .prop_map(|(callee, args)| format!("{callee}({})", args.join(", ")))
    })
}

/// Rules that define functions and tables, and use them in `uses`.
fn with_definitions(first: &str, second: &str, uses: &str) -> String {
    format!(
        "local x = IN.t
         local names = {{ 'one', 'two', [12.5] = 'price', ['12'] = 'text', [true] = -0.5,
           ['2026-01-31'] = 'day', [0] = false }}
         local nested = {{ [3] = {{ rate = 0.19 }}, [-7] = {{}} }}
         local function pair(a, b)
           if a == nil then return end
           if b then return {first}, b end
           x = a
           return a
         end
         local helpers = {{}}
         function helpers.checked(a)
           if not a then error('no value') end
           return {second}
         end
         {uses}"
    )
}

fn use_of_definitions() -> impl Strategy<Value = String> {
    let leaf = one_of(&[
        "IN.n", "IN.price", "IN.t", "IN.day", "IN.ok", "IN.f", "x", "nil", "2",
    ]);
    let value = leaf.prop_recursive(3, 6, 2, |value| {
        let form = one_of(&[
            "names[A]",
            "nested[A].rate",
            "pair(A, B)",
            "pair(A)",
            "helpers.checked(A)",
            "(A and B)",
            "(A or B)",
            "string.upper(A)",
            "uFirstNotNull(A, B)",
        ]);
        (form, value.clone(), value).prop_map(|(form, a, b)| {
            form.replace('A', "\u{1}")
                .replace('B', &b)
                .replace('\u{1}', &a)
        })
    });

    (value.clone(), value.clone(), value).prop_map(|(a, b, c)| {
        format!(
            "local p, q = {a}
             OUT.a = tostring(p) OUT.b = tostring(q)
             if {b} then return end
             OUT.c = tostring({c}) OUT.d = tostring(x)"
        )
    })
}

/// Rules that do not compile are discarded.
fn compare_rules(rules: &str) -> Result<(), TestCaseError> {
    let program = compile(rules).map_err(TestCaseError::reject)?;
    let by_column = run(&program);
    prop_assert_eq!(by_column, run(&in_vm(program)));
    Ok(())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        max_global_rejects: 20_000,
        rng_seed: RngSeed::Fixed(SEED),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_columnar_shortcuts_agree_with_the_vm(amount in fixed_point_expression()) {
        compare_rules(&format!("OUT.a = {amount} OUT.b = IN.t ~= '7'"))?;
    }

    #[test]
    fn library_calls_agree_on_all_their_results(call in library_call()) {
        // This fails for every row, and is left to the VM.
        prop_assume!(call != "assert()");
        compare_rules(&format!(
            "local x = IN.t .. IN.n
             local a, b, c = {call}
             OUT.a = tostring(a) .. type(a) OUT.b = tostring(b) OUT.c = tostring(c)"
        ))?;
    }

    #[test]
    fn tables_and_functions_agree(
        first in one_of(&["a", "a .. b", "names[b]", "a + 1"]),
        second in one_of(&["a", "(pair(a, x))", "#a"]),
        uses in use_of_definitions(),
    ) {
        let rules = with_definitions(&first, &second, &uses);
        // A function's several results can be the last arguments of a call only in the VM.
        let takes_fast_path = compile(&rules).is_ok_and(|program| program.fallback.is_none());
        prop_assume!(takes_fast_path);
        compare_rules(&rules)?;
    }

    #[test]
    fn random_rules_agree_on_values_and_errors(rules in statements()) {
        compare_rules(&rules)?;
    }
}
