//! Tests that compile and run rules, and the helpers that they share.

mod brackets;
mod dates;
mod debugger;
mod equivalence;
mod fast_path;
mod functions;
mod idioms;
mod language;
mod limits;
mod real_lua;
mod scripts;

use std::sync::Arc;

use rowstep_core::{
    Block, CancellationToken, Column, EvalContext, Mode, OriginSource, Origins, Schema, Value,
    parse::parse_canonical,
};

use crate::{Params, Program, RowState, evaluate};

/// The parameters `limit = "10"` and `year = "2026"`.
fn params() -> Params {
    let mut params = Params::default();
    params.insert("limit".into(), Value::text("10"));
    params.insert("year".into(), Value::text("2026"));
    params
}

/// The printed value of an expression, or `!` and its error.
fn eval(expression: &str) -> String {
    match evaluate(expression, &params(), &mut RowState::default()) {
        Ok(value) => value.to_string(),
        Err(diagnostics) => format!("! {diagnostics}"),
    }
}

/// A context with a fixed time and seed.
fn eval_context() -> EvalContext {
    EvalContext {
        now: 1_769_853_600_000_000,
        seed: [7; 16],
        ..EvalContext::new(Mode::Simulation, &CancellationToken::default())
    }
}

/// The origins of `row_count` rows that follow the header of `in.csv`.
fn origins(row_count: u64) -> Origins {
    Origins {
        source: Arc::new(OriginSource::File("in.csv".into())),
        numbers: (2..2 + row_count).collect(),
    }
}

/// Five rows with columns of the common types. An empty text stands for NULL.
fn sample_block() -> Block {
    let columns = [
        ("n", "integer", ["3", "", "0", "-7", "9223372036854775807"]),
        (
            "price",
            "decimal(10,2)",
            ["12.50", "0.00", "", "-0.05", "99999999.99"],
        ),
        ("f", "float", ["0.5", "-2", "0", "", "1e308"]),
        ("t", "text", [" café ", "12", "", "2026-01-31", "-0.50"]),
        (
            "day",
            "date",
            ["2026-01-31", "", "1999-12-31", "2026-01-31", "2024-02-29"],
        ),
        ("ok", "boolean", ["true", "false", "", "true", "false"]),
    ];
    let schema: Schema = columns
        .iter()
        .map(|(name, ty, _)| Column::new(*name, ty.parse().unwrap()))
        .collect();

    let mut builders = Block::builders(&schema, 5);
    for (builder, (_, _, texts)) in builders.iter_mut().zip(columns) {
        for text in texts {
            let value = if text.is_empty() {
                Value::Null
            } else {
                parse_canonical(text, builder.ty()).unwrap()
            };
            builder.push(&value);
        }
    }
    Block::build(schema, builders, origins(5)).unwrap()
}

/// Compiles rules for the sample block. The error has a line `LINE: message` for each mistake.
fn compile(rules: &str) -> Result<Program, String> {
    Program::rules(rules, sample_block().schema(), &[], &Params::default(), &[]).map_err(
        |diagnostics| {
            let lines = diagnostics
                .iter()
                .map(|error| format!("{}: {error}\n", error.position.unwrap_or_default().line));
            lines.collect()
        },
    )
}

/// For each row of the sample block: its results joined by `|`, or `!` and its error.
fn run(program: &Program) -> Vec<String> {
    let input = sample_block();
    let output = program.run(&input, &eval_context()).unwrap();
    let block = input
        .with_columns(program.columns().clone(), output.arrays)
        .unwrap();

    let mut rows = Vec::new();
    for row in 0..block.len() {
        let values: Vec<String> = block.row(row).iter().map(Value::to_string).collect();
        rows.push(values.join("|"));
    }
    for (row, error) in output.errors {
        rows[row as usize] = format!("! {error}");
    }
    rows
}
