//! Runs the contenders of a workload in turn, and measures them.

use std::{fmt, fs, path::PathBuf, process::Command, time::Instant};

use crate::{
    data::{self, ROWS},
    output::{Digest, assert_same_output},
    workloads::{Contender, Workload},
};

/// The wall-clock time and peak resident memory of a process.
#[derive(Clone, Copy)]
pub struct Measurement {
    pub seconds: f64,
    pub megabytes: u64,
}

impl Measurement {
    /// The median time and the highest memory of several runs.
    fn summarize(mut runs: Vec<Measurement>) -> Measurement {
        runs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        Measurement {
            seconds: runs[runs.len() / 2].seconds,
            megabytes: runs.iter().map(|run| run.megabytes).max().unwrap(),
        }
    }
}

impl fmt::Display for Measurement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.seconds < 0.1 {
            write!(f, "{:.0} ms, {} MB", self.seconds * 1e3, self.megabytes)
        } else {
            write!(f, "{:.2} s, {} MB", self.seconds, self.megabytes)
        }
    }
}

/// Runs workloads in one folder, which holds their inputs and outputs.
pub struct Runner {
    pub folder: PathBuf,
    /// Replaces the number of rounds that each workload asks for.
    pub rounds: Option<usize>,
}

impl Runner {
    pub fn shell(&self, line: &str) {
        let output = Command::new("sh")
            .args(["-c", line])
            .current_dir(&self.folder)
            .env("ROWSTEP", env!("CARGO_BIN_EXE_rowstep"))
            .env("ROWSTEP_REPOSITORY", self.folder.join("repository.db"))
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{line}\n{}",
            String::from_utf8_lossy(&output.stderr)
        );
    }

    pub fn generate_if_missing(&self, file: &str, rows: u64) {
        if !self.folder.join(file).exists() {
            fs::write(self.folder.join("script"), data::generator_sql(file, rows)).unwrap();
            self.shell("duckdb -bail -f script");
        }
    }

    pub fn measure(&self, workload: &Workload, contender: &Contender) -> Measurement {
        fs::write(self.folder.join("script"), &contender.script).unwrap();
        // `sync` keeps the previous contender's unflushed writes from slowing this one.
        self.shell(&format!("rm -f out.*\n{}\nsync", workload.before_each));

        let start = Instant::now();
        self.shell(&format!(
            "exec /usr/bin/time -f %M -o memory {}",
            contender.command
        ));
        let seconds = start.elapsed().as_secs_f64();

        let memory = fs::read_to_string(self.folder.join("memory")).unwrap();
        let kilobytes: u64 = memory.trim().parse().unwrap();
        Measurement {
            seconds,
            megabytes: kilobytes / 1024,
        }
    }

    /// Measures each contender of a workload, and fails if their outputs differ.
    pub fn compare(&self, workload: &Workload) -> Vec<Measurement> {
        for file in workload.inputs {
            self.generate_if_missing(file, ROWS);
        }
        self.shell(&workload.setup);

        let mut runs = vec![Vec::new(); workload.contenders.len()];
        let mut digests = Vec::new();
        for round in 0..self.rounds.unwrap_or(workload.rounds) {
            for (index, contender) in workload.contenders.iter().enumerate() {
                runs[index].push(self.measure(workload, contender));
                if round == 0 {
                    self.shell(&workload.export);
                    digests.push(Digest::of_file(
                        &self.folder.join("out.csv"),
                        workload.comparison,
                    ));
                }
            }
        }

        assert_same_output(workload, &digests);
        runs.into_iter().map(Measurement::summarize).collect()
    }
}
