//! SQL queries over blocks of rows. This is the only crate that uses DataFusion.
//!
//! # How it works
//!
//! A query is corrected in three stages on its way to DataFusion's optimizer:
//!
//! 1. `parse` reads it and rewrites its syntax, [`functions`] checks and rewrites its calls, and
//!    `names` gives each name one meaning.
//! 2. DataFusion turns the syntax into a plan, and `plan` rewrites the subqueries and the orders.
//! 3. `semantics` gives the operators, comparisons and casts their types and their results.
//!
//! [`Query::prepare`] does all that against empty tables (`session`), and derives the output schema
//! and the input columns that are read. [`Query::run`] and [`Query::stream`] plan the query again
//! over real [`TableSource`]s and execute it (`execute`). Each execution has its own threads and its
//! own memory pool, and spills to disk beyond that.
//!
//! # Invariants
//!
//! - A query gives PostgreSQL's answer, or is refused by [`Query::prepare`]. No clause is ignored.
//!   `tests/it/databases/differential/` compares the two on generated queries.
//! - Arithmetic means what it means in rules: decimals are exact, and an overflow is an error.
//!   DataFusion would wrap around, truncate or round, so `semantics` replaces those parts of it.
//! - A query only reads, and only the tables that it is given. It cannot name a file.
//! - A bound value is inserted as a token, so it can never become SQL.
//! - No query can overflow the stack or plan for ever. `limits` refuses it first.
//! - Names are not case-sensitive. DataFusion sees them all in lower case.

mod bound_sql;
mod create_table;
mod errors;
mod execute;
pub mod functions;
mod input;
mod limits;
mod names;
mod parse;
mod plan;
mod pushdown;
mod query;
mod rename;
mod scan_thread;
mod semantics;
mod session;
mod table_provider;
mod types;

#[cfg(test)]
mod tests;

pub use bound_sql::BoundSql;
pub use create_table::parse_create_tables;
pub use functions::{ExternalArgument, ExternalFunction, FunctionLibrary};
pub use input::BufferedInput;
pub use query::{DEFAULT_MEMORY_MEGABYTES, Query};
pub use rename::rename_table;
use rowstep_core::{ScanTask, TableSource};
