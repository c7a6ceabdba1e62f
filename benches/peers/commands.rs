//! Measures the same flow through each command that reads all its rows, beside a plain run.

use std::fs;

use crate::{
    data::{ROWS, join},
    runner::Runner,
    workloads::{Contender, Workload},
};

/// A name for the table, and a shell command. `script` is the project.
const COMMANDS: [(&str, &str); 6] = [
    ("`run`", "$ROWSTEP run ./script"),
    ("`run` of a job with that one step", "$ROWSTEP run job.toml"),
    ("`run --dry-run`", "$ROWSTEP run ./script --dry-run"),
    (
        "`why`, for row 77",
        "$ROWSTEP why ./script --from sales --line 78",
    ),
    (
        "`why --where`, for one id",
        "$ROWSTEP why ./script --from sales --where 'IN.id == 77'",
    ),
    (
        "`diff`, after an edit that changes no row",
        "$ROWSTEP diff ./script edited.toml",
    ),
];

const JOB: &str = "steps.only = { kind = 'project', project = './script' }";

pub fn measure(runner: &Runner, transform: &Workload) {
    let files = ["hundred.csv", "sales.csv"];
    for file in files.iter().chain(transform.inputs) {
        runner.generate_if_missing(file, ROWS);
    }
    fs::write(runner.folder.join("job.toml"), JOB).unwrap();

    println!("\n| Command | 100 rows | 5 million rows |");
    println!("|---|---|---|");
    for (name, command) in COMMANDS {
        let results = join(files, " | ", |file| {
            let project = transform.contenders[0].script.replace("sales.csv", file);
            let edited = project.replace("IN.qty * IN.price", "IN.price * IN.qty");
            fs::write(runner.folder.join("edited.toml"), edited).unwrap();

            let rowstep = Contender::new("Rowstep", command, &project);
            runner.measure(transform, &rowstep).to_string()
        });
        println!("| {name} | {results} |");
    }
}
