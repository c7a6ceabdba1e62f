//! The vocabulary that every other crate of Rowstep shares.
//!
//! # Data
//!
//! A [`Value`] is one cell, and a [`Schema`] lists the names and types of some columns. Rows travel
//! in a [`Block`]: an Arrow batch in which each row also carries its [`Origin`], the file and line
//! that it came from. A value is converted exactly or not at all. A row that cannot go on becomes a
//! [`Reject`], which keeps the whole row.
//!
//! # Interfaces
//!
//! Components implement [`OperatorPlan`] and [`Operator`], and the engine drives them. An operator
//! never writes anything. A sink component only returns the rows to write, and the runner hands
//! them to a [`SinkWriter`], which it opens from a [`Sink`]. That is why a simulation cannot change
//! a target.
//!
//! # Failures
//!
//! A [`Diagnostic`] is a mistake that a check finds before any row flows. An [`Error`] stops a run.
//! Code decides by their kinds, and never by the text of a message.

mod arrow;
mod block;
pub mod calendar;
mod cancel;
mod column;
mod column_parser;
mod column_spec;
mod commit;
pub mod connection_url;
mod context;
mod convert;
mod decimal;
mod diagnostic;
mod diff;
mod diff_rows;
mod effect;
mod error;
mod eval_context;
pub mod failpoint;
mod failure_snapshot;
mod ids;
mod includes;
mod interpolation;
mod limits;
mod link;
mod lookup_table;
mod operator;
mod origin;
mod parallel;
pub mod parse;
mod passwords;
mod redactor;
mod reject;
mod row_counts;
mod run_inputs;
mod scan;
mod schema;
mod sink;
mod source_reader;
mod spool;
pub mod sql;
mod step_output;
mod text;
mod ticker;
mod value;
mod variable;
mod watermark;

pub use arrow::{cast, column_type, data_type};
pub use block::Block;
pub use cancel::CancellationToken;
pub use column::{ColumnBuilder, ColumnView};
pub use column_parser::ColumnParser;
pub use column_spec::{ColumnSpec, FixedPosition};
pub use commit::{
    CommitIntent, CommitJournal, CommitProof, CommitState, IntendedTarget, RECEIPT_DAYS,
    RepeatEffect, random_id,
};
pub use context::{Host, Mode, RunContext, locked};
pub use decimal::{Decimal, Rounding};
pub use diagnostic::{Diagnostic, DiagnosticCause, Diagnostics, TextPosition};
pub use diff::{
    CellChange, DiffExample, MAX_DIFF_EXAMPLES, Pairing, RowChange, RowDiff, RowSet, format_row,
    values_equal,
};
pub use diff_rows::DiffRows;
pub use effect::{Deletion, Effect, Mail};
pub use error::{Error, ErrorKind, Result, describe_io};
pub use eval_context::EvalContext;
pub use failure_snapshot::{
    CapturedBlock, CapturedReject, CapturedRows, FailureSnapshot, RandomState,
};
pub use ids::{IdMap, InputIndex, InputMap, NodeId, NodeMap, PortIndex, PortMap};
pub use includes::{FLOW_SEPARATOR, IncludedFlow, Includes};
pub use interpolation::{Interpolated, Segment};
pub use limits::ResourceLimits;
pub use link::{ColumnSource, LOADED_PORT, Link, MAIN_PORT, MappedColumn, REJECTS_PORT};
pub use lookup_table::{
    Duplicates, LookupSpec, LookupTable, LookupTableBuilder, ValidityColumns, format_key,
};
pub use operator::{
    ByteProgress, ColumnLineage, Deferred, Demand, Input, InputColumn, KeyLink, Operator,
    OperatorPlan, RowFlow, TraceEntry, Work, each_block,
};
pub use origin::{Origin, OriginSource, Origins};
pub use parallel::run_in_order;
pub use passwords::{
    MASK, is_password_name, mask_passwords, password_parameters, password_spans, replace_brackets,
};
pub use redactor::{KnownSecrets, Redactor};
pub use reject::{Reject, Rejects, RowError};
pub use row_counts::{BalanceColumn, Counters, RowBalance, RowCounts, format_counters};
pub use run_inputs::{DefinedIn, RunInputs, UsedConnection, UsedParam};
pub use scan::{
    ColumnCondition, ColumnNames, ScanPurpose, ScanRequest, ScanTask, TableSource, ValueTest,
};
pub use schema::{Column, ColumnDeclaration, ColumnType, Digits, Schema};
pub use sink::{
    AppendFormat, DryRunWriter, Receipt, SimulatedWrite, Sink, SinkBehavior, SinkOptions,
    SinkWriter, StagedFile, TableUsage, TargetId, WriteKind, WriteResult,
};
pub use source_reader::SourceReader;
pub use spool::Spool;
pub use step_output::{Output, RowMapping, StepOutput};
pub use text::{
    escape_control, format_count, format_table, nearest_name, plural, shortened, suggestion,
    to_identifier, unused_name,
};
pub use ticker::Ticker;
pub use value::Value;
pub use variable::{SecretRef, Variable, Variables};
pub use watermark::{
    Aliases, Checkpoint, Delivery, Evidence, IncrementalSource, LastCommit, LoadedFile,
    OpenTransaction, ProjectIdentity, ReleasedKey, SampleRow, SourceIdentity, TargetIdentity,
    Tracking, Watermark, WatermarkPosition, WatermarkQuery, WatermarkStore, fingerprint,
};

/// The SQLite application id of a repository's file, which is "ROWS" in ASCII.
pub const REPOSITORY_ID: i32 = 0x524f_5753;
