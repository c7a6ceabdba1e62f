//! Compares Rowstep with the tools that people would use instead.
//!
//! `cargo bench --bench peers [NAME ...]` generates its own data, runs each contender in turn,
//! checks that their outputs are equal, and prints the tables of `docs/performance.md`. A `NAME` is
//! a workload, a query such as `tpch-6`, or a table: `files`, `databases`, `tpch`, `commands`,
//! `scale` or `shapes`.
//!
//! `ROWSTEP_BENCH_FOLDER` keeps the generated data for the next time, and `ROWSTEP_BENCH_ROUNDS`
//! sets how often each contender runs.
#![allow(clippy::unwrap_used, clippy::panic)]

mod commands;
mod data;
mod output;
mod runner;
mod scale;
mod server;
mod tpch;
mod workloads;

use std::{env, path::PathBuf};

use runner::Runner;
use workloads::Workload;

/// Prints a row for each workload, and then the geometric mean of their ratios.
fn compare_all<'a>(runner: &Runner, workloads: impl Iterator<Item = &'a Workload>) {
    let mut ratios = Vec::new();
    for workload in workloads {
        if ratios.is_empty() {
            println!("\n| Workload | What it does | Rowstep | Peers | Ratio | Goal |");
            println!("|---|---|---|---|---|---|");
        }
        ratios.push(compare(runner, workload));
    }

    if ratios.len() > 1 {
        let mean = ratios
            .iter()
            .product::<f64>()
            .powf(1.0 / ratios.len() as f64);
        println!(
            "| All {} | The geometric mean | | | {mean:.2} | |",
            ratios.len()
        );
    }
}

/// Prints one row, and returns Rowstep's time over that of the fastest peer.
fn compare(runner: &Runner, workload: &Workload) -> f64 {
    let results = runner.compare(workload);
    let rowstep = results[0];
    let fastest_peer = results[1..]
        .iter()
        .map(|result| result.seconds)
        .fold(f64::MAX, f64::min);
    let ratio = rowstep.seconds / fastest_peer;

    let peers = workload.contenders.iter().zip(&results).skip(1);
    let peers = data::join(peers, "; ", |(peer, result)| {
        format!("{} {result}", peer.name)
    });

    let Workload {
        name,
        description,
        goal,
        ..
    } = workload;
    println!("| `{name}` | {description} | {rowstep} | {peers} | {ratio:.2} | {goal} |");
    ratio
}

fn main() {
    let names: Vec<String> = env::args()
        .skip(1)
        .filter(|argument| !argument.starts_with('-'))
        .collect();
    let is_selected =
        |name: &str| names.is_empty() || names.iter().any(|selected| selected == name);

    let temporary = tempfile::tempdir().unwrap();
    let runner = Runner {
        folder: env::var_os("ROWSTEP_BENCH_FOLDER")
            .map_or_else(|| temporary.path().to_owned(), PathBuf::from),
        rounds: env::var("ROWSTEP_BENCH_ROUNDS")
            .ok()
            .map(|rounds| rounds.parse().unwrap()),
    };

    let on_files = workloads::on_files();
    compare_all(
        &runner,
        on_files
            .iter()
            .filter(|workload| is_selected("files") || is_selected(workload.name)),
    );

    // The servers take a few seconds to start.
    let is_known = |name: &String| {
        ["files", "commands", "scale", "shapes"].contains(&name.as_str())
            || name.starts_with("tpch")
            || on_files.iter().any(|workload| workload.name == name)
    };
    if names.is_empty() || !names.iter().all(is_known) {
        let postgres = server::Postgres::start();
        let mariadb = server::MariaDb::start();
        let on_databases = workloads::databases::all(&postgres, &mariadb);
        compare_all(
            &runner,
            on_databases
                .iter()
                .filter(|workload| is_selected("databases") || is_selected(workload.name)),
        );
    }

    if names.is_empty() || names.iter().any(|name| name.starts_with("tpch")) {
        tpch::compare(&runner, is_selected);
    }
    if is_selected("commands") {
        let transform = on_files
            .iter()
            .find(|workload| workload.name == "transform");
        commands::measure(&runner, transform.unwrap());
    }
    if is_selected("scale") {
        scale::rows(&runner, &on_files);
    }
    if is_selected("shapes") {
        scale::shapes(&runner);
    }
}
