//! Writing: a run has one transaction on each database, in which each sink loads its table.
//!
//! A [`LoadSpec`] says what a sink does to its table, and a [`TableSink`] offers that to the
//! engine. Opening the sink joins the run's `Transaction` and gives a `TableWriter`.
//!
//! Start with `writer`, which has the algorithm of a load, and `transaction`, which has the order
//! of locks, user SQL, receipts and the commit. The other modules are their parts:
//!
//! | Module | Part |
//! |---|---|
//! | `staging_table`, `batch` | The scratch table from which rows are applied as sets |
//! | `merge`, `upsert`, `scd2`, `replace` | The SQL of the modes |
//! | `precheck`, `bisect`, `deferred` | Finding the rows that the database would refuse |
//! | `numbering` | Telling a sequence's faults from those of a row |
//! | `self_reference` | Ordering the rows of a table that refers to itself |
//! | `receipts`, `watermarks`, `internal_table` | Rowstep's own tables in a target database |
//! | `dry_run` | What a rolled-back load has changed |
//! | `simulated` | Loads of temporary copies, for a lookup in a simulation |
//! | `script`, `script_delete` | The SQL of a job's step, and the deletes of a Lua script |

mod batch;
mod bisect;
mod deferred;
mod dry_run;
mod internal_table;
mod load;
mod merge;
mod numbering;
mod precheck;
mod receipts;
mod replace;
mod row_edits;
mod scd2;
mod script;
mod script_delete;
mod self_reference;
mod simulated;
mod sink;
mod staging_table;
mod transaction;
mod upsert;
mod watermarks;
mod writer;

pub(crate) use deferred::DeferredConstraint;
pub use load::{AssignedValue, ColumnAssignment, LoadMode, LoadOptions, LoadSpec};
pub(crate) use precheck::CheckableKeys;
pub(crate) use replace::{ReplaceGuard, harms_children};
pub use row_edits::{ColumnValues, RowEdit, SeenRow};
pub use scd2::HistorySpec;
pub use script::ScriptTransaction;
pub use script_delete::DeleteSink;
pub use simulated::SimulatedLoads;
pub use sink::TableSink;
pub use staging_table::staged_column_name;
pub(crate) use transaction::Transaction;
pub(crate) use writer::TableWriter;
