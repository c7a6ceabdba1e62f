//! The workloads, each written for Rowstep and for its peers. Every result ends up in `out.csv`.

mod contenders;
pub mod databases;
mod flows;
mod formats;
mod queries;
mod rules;

pub use contenders::{Contender, duckdb, rowstep};

pub struct Workload {
    pub name: &'static str,
    pub description: &'static str,
    pub goal: &'static str,
    pub inputs: &'static [&'static str],
    /// An untimed command that runs once, before the first round.
    pub setup: String,
    /// An untimed command that runs before each contender.
    pub before_each: String,
    /// An untimed command that converts a contender's result to `out.csv`.
    pub export: String,
    /// Rowstep is the first.
    pub contenders: Vec<Contender>,
    pub rounds: usize,
    pub comparison: Comparison,
    /// Whether it is also measured at other input sizes.
    pub is_scaled: bool,
}

/// How the outputs of two contenders are compared.
#[derive(Clone, Copy, PartialEq)]
pub enum Comparison {
    Lines,
    /// Field by field, with numbers rounded. Tools differ in how many digits an average has.
    RoundedNumbers,
}

impl Default for Workload {
    fn default() -> Workload {
        Workload {
            name: "",
            description: "",
            goal: "",
            inputs: &["sales.csv"],
            setup: String::new(),
            before_each: String::new(),
            export: String::new(),
            contenders: Vec::new(),
            rounds: 5,
            comparison: Comparison::Lines,
            is_scaled: false,
        }
    }
}

/// The workloads that read and write only files.
pub fn on_files() -> Vec<Workload> {
    let groups = [flows::all(), rules::all(), formats::all(), queries::all()];
    groups.into_iter().flatten().collect()
}
