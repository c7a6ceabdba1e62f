//! How quickly the workbench answers: `cargo bench --bench workbench`. It drives the real binary in a pseudo-terminal
//! of 120x36 on data that it makes itself, and times each key until the screen shows its result.
#![allow(clippy::unwrap_used)]

#[path = "../tests/it/workbench/pty.rs"]
mod pty;

use std::{
    fs::File,
    io::{BufWriter, Write},
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

use pty::Terminal;

fn start(folder: &Path, project: Option<&str>) -> Terminal {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rowstep"));
    Terminal::start(command.args(project).current_dir(folder).env("HOME", folder), 120, 36)
}

fn timed(work: impl FnOnce()) -> Duration {
    let started = Instant::now();
    work();
    started.elapsed()
}

fn report(what: &str, goal: u32, mut times: Vec<Duration>) {
    times.sort();
    let [median, worst] = [times[times.len() / 2], times[times.len() - 1]].map(|time| time.as_secs_f64() * 1e3);
    println!("{what:<52} median {median:>6.1} ms, worst {worst:>6.1} ms of {:>3} (goal {goal} ms)", times.len());
}

/// Writes a file whose cells are `r<row>c<column>`, and a project that reads it.
fn make(folder: &Path, name: &str, rows: usize, columns: usize) {
    let mut file = BufWriter::new(File::create(folder.join(format!("{name}.csv"))).unwrap());
    for row in 0..=rows {
        let cells: Vec<String> = (0..columns).map(|column| format!("r{row}c{column}")).collect();
        writeln!(file, "{}", cells.join(",")).unwrap();
    }
    file.into_inner().unwrap().sync_all().unwrap();
    let project = format!("components.rows = {{ kind = 'text-source', path = '{name}.csv' }}");
    std::fs::write(folder.join(format!("{name}.toml")), project).unwrap();
}

fn main() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    make(folder, "wide", 100_000, 200);
    make(folder, "long", 2_900_000, 10);
    println!("long.csv has {} MB", folder.join("long.csv").metadata().unwrap().len() / 1_000_000);

    let first_frame = |home: &Path| {
        let mut kept = None;
        timed(|| _ = kept.insert(start(home, None)).sees("Welcome"))
    };
    report(
        "First frame, creating the repository",
        50,
        (0..9).map(|_| first_frame(tempfile::tempdir().unwrap().path())).collect(),
    );
    start(folder, None).sees("Welcome");
    report("First frame", 50, (0..21).map(|_| first_frame(folder)).collect());

    let first_block = |_| {
        let mut kept = None;
        timed(|| _ = kept.insert(start(folder, Some("long.toml"))).sees("✓ rows").send("s").sees("r1c0"))
    };
    report("Start, to the first block of long.csv on screen", 100, (0..21).map(first_block).collect());

    let mut terminal = start(folder, Some("wide.toml"));
    terminal
        .sees("✓ rows")
        .send("p")
        .sees("Preview")
        .send("\r")
        .sees("100 rows so far")
        .send("A")
        .sees("100,000 rows so far");
    let keys = [("G", "r100000c0"), ("$", "r100000c199"), ("g", "r1c199"), ("0", "r1c1 ")];
    // Each of these keys changes every cell in view.
    let times = keys.iter().cycle().take(300).map(|(key, shown)| timed(|| _ = terminal.send(key).sees(shown)));
    report("A key in a table of 100,000 rows by 200 columns", 16, times.collect());

    std::thread::sleep(Duration::from_millis(200));
    let sent = terminal.sent().len();
    std::thread::sleep(Duration::from_secs(5));
    println!("Bytes sent in 5 idle seconds: {}", terminal.sent().len() - sent);
}
