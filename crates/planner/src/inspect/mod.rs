//! The tools that answer a question about a project without changing any of its targets.
//!
//! The command line and the workbench call the same functions. Each report implements `Display`,
//! and its serialized form is the output of `--json`. The alternate format, `{:#}`, leaves out
//! example rows, because the workbench shows all rows in a table.

mod diff;
mod dry_run;
mod export;
mod file_diff;
mod file_table;
mod infer_schema;
mod project_tests;
mod query;
mod query_file;
mod row_trace;
mod single_component;

pub use diff::{DiffError, ProjectDiff, ProjectVersion, diff};
pub use dry_run::{ComponentCounts, DryRunReport, TargetChange};
pub use export::Export;
pub use infer_schema::{InferredSchema, SampleSize, infer_schema};
pub use project_tests::{
    RecordedInput, TestError, TestReport, TestResult, record_component_test, run_tests,
};
pub use query::{AdHocQuery, MemoryTable, QueryTable, QueryTarget};
pub use query_file::QueryFile;
pub use row_trace::{TraceReport, TraceRequest};

fn first_line(text: &str) -> &str {
    text.lines().next().unwrap_or_default()
}
