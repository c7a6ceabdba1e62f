//! Measures how Rowstep's time grows with the rows, the columns, the tables and the components.

use std::fs;

use crate::{
    data::{self, ROWS, join},
    runner::Runner,
    workloads::{Contender, Workload, rowstep},
};

/// Measures Rowstep alone at several input sizes, and with limits on threads and memory.
pub fn rows(runner: &Runner, workloads: &[Workload]) {
    let workloads: Vec<_> = workloads
        .iter()
        .filter(|workload| workload.is_scaled)
        .collect();
    let names = data::join(&workloads, " | ", |workload| format!("`{}`", workload.name));
    println!("\n| Rows | {names} |");
    println!("|---|{}", "---|".repeat(workloads.len()));

    runner.generate_if_missing("clients.csv", ROWS);
    // The usual size comes last, so that a kept folder is left with the usual `sales.csv`.
    let cases = [
        (ROWS / 10, ""),
        (ROWS * 10, ""),
        (ROWS, ""),
        (ROWS, " --threads 1"),
        (ROWS, " --memory 64"),
    ];
    for (rows, options) in cases {
        if options.is_empty() {
            runner.shell("rm -f sales.csv");
        }
        runner.generate_if_missing("sales.csv", rows);

        let results = data::join(&workloads, " | ", |workload| {
            let mut rowstep = workload.contenders[0].clone();
            rowstep.command += options;
            runner.measure(workload, &rowstep).to_string()
        });
        let rows = rowstep_core::format_count(rows);
        println!("| {rows}{options} | {results} |");
    }
}

/// Measures work of some size, and of ten times that size.
pub fn shapes(runner: &Runner) {
    type Prepare = fn(&Runner, usize) -> Contender;
    let shapes: [(&str, usize, Prepare); 3] = [
        ("typed columns of 1,000 rows", 120, many_columns),
        ("SQLite tables, copied", 50, many_tables),
        ("components in a chain, over 100 rows", 199, many_components),
    ];

    println!("\n| What grows | Time | With ten times as many | Factor |");
    println!("|---|---|---|---|");
    for (description, count, prepare) in shapes {
        let [small, large] = [count, 10 * count]
            .map(|count| runner.measure(&Workload::default(), &prepare(runner, count)));
        let factor = large.seconds / small.seconds;
        println!("| {count} {description} | {small} | {large} | {factor:.1} |");
    }
}

fn many_columns(runner: &Runner, count: usize) -> Contender {
    let header = join(0..count, ",", |column| format!("c{column}"));
    let rows = join(0..1000, "\n", |row| {
        join(0..count, ",", |column| (row * column).to_string())
    });
    fs::write(
        runner.folder.join("columns.csv"),
        format!("{header}\n{rows}\n"),
    )
    .unwrap();

    let types = join(0..count, ", ", |column| format!("c{column} = 'integer'"));
    rowstep(&[&format!(
        "wide = {{ kind = 'text-source', path = 'columns.csv', columns = {{ {types} }} }}"
    )])
}

fn many_tables(runner: &Runner, count: usize) -> Contender {
    let tables = join(0..count, "\n", |table| {
        format!(
            "CREATE TABLE t{table} (id integer PRIMARY KEY, name text); \
             INSERT INTO t{table} VALUES (1, 'one'), (2, 'two');"
        )
    });
    fs::write(
        runner.folder.join("script"),
        format!("BEGIN; {tables} COMMIT;"),
    )
    .unwrap();
    runner.shell("rm -f tables.db && sqlite3 tables.db < script");

    Contender::new("Rowstep", "$ROWSTEP copy tables.db out.db", "")
}

fn many_components(runner: &Runner, count: usize) -> Contender {
    runner.generate_if_missing("hundred.csv", ROWS);

    let mut components = vec![
        "c0 = { kind = 'text-source', path = 'hundred.csv', columns.qty = 'integer' }".to_owned(),
    ];
    for index in 1..=count {
        components.push(format!(
            "c{index} = {{ kind = 'calculator', input = 'c{}', rules = 'OUT.qty = IN.qty + 1' }}",
            index - 1
        ));
    }
    rowstep(&Vec::from_iter(components.iter().map(String::as_str)))
}
