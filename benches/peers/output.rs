//! Compares the outputs of two contenders.

use std::{
    fs::File,
    hash::{DefaultHasher, Hash, Hasher},
    io::{BufRead, BufReader},
    path::Path,
};

use crate::workloads::{Comparison, Workload};

/// Hashes of the lines of an output file.
#[derive(Default)]
pub struct Digest {
    /// Depends on the order of the lines.
    ordered: u64,
    /// Does not depend on the order of the lines.
    unordered: u64,
    lines: u64,
}

impl Digest {
    pub fn of_file(path: &Path, comparison: Comparison) -> Digest {
        let reader = BufReader::with_capacity(1 << 20, File::open(path).unwrap());

        let mut digest = Digest::default();
        for line in reader.lines() {
            let mut line = line.unwrap();
            if comparison == Comparison::RoundedNumbers {
                // A column without an alias is named differently too.
                line = if digest.lines == 0 {
                    String::new()
                } else {
                    round_numbers(&line)
                };
            }

            let mut hasher = DefaultHasher::new();
            line.hash(&mut hasher);
            let hash = hasher.finish();

            digest.ordered = digest.ordered.wrapping_mul(31) ^ hash;
            digest.unordered = digest.unordered.wrapping_add(hash);
            digest.lines += 1;
        }
        digest
    }
}

/// Rounds the numbers of a CSV line to six significant digits, and drops its quotes.
fn round_numbers(line: &str) -> String {
    let mut rounded = String::new();
    for field in line.replace('"', "").split(',') {
        match field.parse::<f64>() {
            Ok(number) if field.contains('.') => rounded += &format!("{number:.5e},"),
            _ => rounded += &format!("{field},"),
        }
    }
    rounded
}

/// Asserts that each contender wrote the same rows as Rowstep, which is the first.
pub fn assert_same_output(workload: &Workload, digests: &[Digest]) {
    let expected = &digests[0];
    for (contender, digest) in workload.contenders.iter().zip(digests) {
        let has_same_rows = digest.lines > 1 && digest.unordered == expected.unordered;
        let has_same_order = !contender.keeps_order || digest.ordered == expected.ordered;
        assert!(
            has_same_rows && has_same_order,
            "{}: the output of {} differs",
            workload.name,
            contender.name
        );
    }
}
