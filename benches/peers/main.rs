//! Rowstep beside the tools that people would pick instead: `cargo bench --bench peers [NAME ...]`. It makes its own data,
//! runs all contenders in turn, holds their outputs equal, and prints tables for `docs/performance.md`.
#![allow(clippy::unwrap_used, clippy::panic)]

mod data;
mod server;
mod workloads;

use std::{
    fs::{self, File},
    hash::{DefaultHasher, Hash, Hasher},
    io::{BufRead, BufReader},
    path::Path,
    process::Command,
    time::Instant,
};

use workloads::{Contender, Workload};

const ROWS: u64 = 5_000_000;

struct Bench<'a> {
    folder: &'a Path,
}

#[derive(Clone, Copy)]
struct Cost {
    seconds: f64,
    megabytes: u64,
}

impl std::fmt::Display for Cost {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.seconds {
            ..0.1 => write!(f, "{:.0} ms, {} MB", self.seconds * 1e3, self.megabytes),
            _ => write!(f, "{:.2} s, {} MB", self.seconds, self.megabytes),
        }
    }
}

/// The median time, and the most memory.
fn summed(mut costs: Vec<Cost>) -> Cost {
    costs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    Cost { megabytes: costs.iter().map(|cost| cost.megabytes).max().unwrap(), ..costs[costs.len() / 2] }
}

impl Bench<'_> {
    fn shell(&self, line: &str) {
        let mut command = Command::new("sh");
        command.args(["-c", line]).current_dir(self.folder).env("ROWSTEP", env!("CARGO_BIN_EXE_rowstep"));
        let ran = command.env("ROWSTEP_REPOSITORY", self.folder.join("repository.db")).output().unwrap();
        assert!(ran.status.success(), "{line}\n{}", String::from_utf8_lossy(&ran.stderr));
    }

    /// Of the lines of `out.csv`: a hash that heeds their order, one that does not, and their count.
    fn digest(&self) -> (u64, u64, u64) {
        let lines = BufReader::with_capacity(1 << 20, File::open(self.folder.join("out.csv")).unwrap()).split(b'\n');
        lines.fold((0, 0, 0), |(ordered, unordered, count): (u64, u64, u64), line| {
            let mut hasher = DefaultHasher::new();
            line.unwrap().hash(&mut hasher);
            (ordered.wrapping_mul(31) ^ hasher.finish(), unordered.wrapping_add(hasher.finish()), count + 1)
        })
    }

    /// What an earlier contender has left unwritten is not to slow this one.
    fn time(&self, workload: &Workload, contender: &Contender) -> Cost {
        fs::write(self.folder.join("script"), &contender.script).unwrap();
        self.shell(&format!("rm -f out.*\n{}\nsync", workload.before));
        let began = Instant::now();
        self.shell(&format!("exec /usr/bin/time -f %M -o memory {}", contender.command));
        let seconds = began.elapsed().as_secs_f64();
        let kilobytes: u64 = fs::read_to_string(self.folder.join("memory")).unwrap().trim().parse().unwrap();
        Cost { seconds, megabytes: kilobytes >> 10 }
    }

    fn make(&self, file: &str, rows: u64) {
        if !self.folder.join(file).exists() {
            fs::write(self.folder.join("script"), data::maker(file, rows)).unwrap();
            self.shell("duckdb -bail -f script");
        }
    }

    fn compare(&self, workload: &Workload) {
        workload.inputs.iter().for_each(|file| self.make(file, ROWS));
        self.shell(&workload.setup);
        let (mut costs, mut digests) = (vec![Vec::new(); workload.contenders.len()], Vec::new());
        for round in 0..workload.rounds {
            for (contender, costs) in workload.contenders.iter().zip(&mut costs) {
                costs.push(self.time(workload, contender));
                if round == 0 {
                    self.shell(&workload.after);
                    digests.push(self.digest());
                }
            }
        }
        for (contender, digest) in workload.contenders.iter().zip(&digests) {
            let is_equal = digest.1 == digests[0].1 && (digest.0 == digests[0].0 || !contender.keeps_order);
            assert!(is_equal && digest.2 > 1, "{}: the output of {} differs", workload.name, contender.name);
        }
        let costs: Vec<Cost> = costs.into_iter().map(summed).collect();
        let peers = workload.contenders.iter().zip(&costs).skip(1).map(|(peer, cost)| format!("{} {cost}", peer.name));
        let ratio = costs[0].seconds / costs[1..].iter().map(|cost| cost.seconds).fold(f64::MAX, f64::min);
        let Workload { name, about, goal, .. } = workload;
        println!(
            "| `{name}` | {about} | {} | {} | {ratio:.2} | {goal} |",
            costs[0],
            peers.collect::<Vec<_>>().join("; ")
        );
    }

    /// Rowstep alone, on ever more rows, and then within stated means.
    fn scale(&self, all: &[Workload]) {
        let scaled: Vec<_> = all.iter().filter(|own| own.scales).collect();
        println!("\n| Rows | {} |", scaled.iter().map(|own| format!("`{}`", own.name)).collect::<Vec<_>>().join(" | "));
        println!("|---|{}", "---|".repeat(scaled.len()));
        self.make("clients.csv", ROWS);
        for (rows, options) in
            [(ROWS / 10, ""), (ROWS * 10, ""), (ROWS, ""), (ROWS, " --threads 1"), (ROWS, " --memory 64")]
        {
            self.shell(if options.is_empty() { "rm -f sales.csv" } else { "" });
            self.make("sales.csv", rows);
            let cost = |own: &&Workload| {
                let contender =
                    Contender { command: own.contenders[0].command.clone() + options, ..own.contenders[0].clone() };
                self.time(own, &contender).to_string()
            };
            println!(
                "| {}{options} | {} |",
                rowstep::model::thousands(rows),
                scaled.iter().map(cost).collect::<Vec<_>>().join(" | ")
            );
        }
    }
}

fn main() {
    let names: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let is_wanted = |name: &str| names.is_empty() || names.iter().any(|own| own == name);
    let (scratch, server) = (tempfile::tempdir().unwrap(), server::Postgres::start());
    // A folder that is named keeps the data for the next time.
    let folder = std::env::var_os("ROWSTEP_BENCH_FOLDER").map_or(scratch.path().to_owned(), Into::into);
    let (bench, all) = (Bench { folder: &folder }, workloads::all(&server.url));
    println!("| Workload | What it does | Rowstep | Peers | Ratio | Goal |\n|---|---|---|---|---|---|");
    all.iter().filter(|own| is_wanted(own.name)).for_each(|own| bench.compare(own));
    if is_wanted("scale") {
        bench.scale(&all);
    }
}
