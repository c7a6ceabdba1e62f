//! The interface between the runner and the targets that it writes.
//!
//! A *target* is a table, a file, standard output or a service. A [`Sink`] describes one, and opens
//! it as a [`SinkWriter`]. A writer that can roll back commits all of its rows, or none.

use std::{
    any::Any,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Duration,
};

use arrow_array::ArrayRef;
use serde::{Deserialize, Serialize};

use crate::{
    Block, CancellationToken, Deletion, Diagnostic, Error, ErrorKind, OperatorPlan, Result,
    RowDiff, RowError, RunContext, Spool, TargetIdentity, Watermark, WatermarkQuery,
    WatermarkStore,
};

/// The database or file that holds some rows, whichever names a project uses for it.
///
/// Targets are committed in the order of these ids, so the order of the variants matters.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum TargetId {
    /// Identified by what the server says about itself, or by the real path of a SQLite file.
    Database(String),
    File(PathBuf),
    Stdout,
    /// Identified by its URL and the kind of object that is written there.
    Service(String),
}

impl TargetId {
    /// The path of a file with all symbolic links resolved. The file does not have to exist.
    pub fn real_path(path: &Path) -> PathBuf {
        /// Linux gives up on a loop of links after this many, too.
        const MAX_LINKS: usize = 40;

        // A link to a file that does not exist yet still says where to write.
        let mut path = path.to_owned();
        for _ in 0..MAX_LINKS {
            if let Ok(real) = path.canonicalize() {
                return real;
            }
            let Ok(link_target) = path.read_link() else {
                break;
            };
            path = path.with_file_name("").join(link_target);
        }

        if let Some(name) = path.file_name()
            && let Some(Ok(folder)) = path.parent().map(Path::canonicalize)
        {
            return folder.join(name);
        }
        path
    }
}

/// How one sink uses a table, in a database that other sinks of the run may write too.
#[derive(Clone, Debug, Default)]
pub struct TableUsage {
    /// The shortest name that means this table.
    pub table: String,
    /// The table's name in lower case, without its schema.
    pub name: String,
    /// The tables that its foreign keys refer to, in the same form as `name`.
    pub parents: Vec<String>,
    pub deletes: bool,
    /// Whether the sink creates or empties the table, so that no other sink can write the table.
    pub is_exclusive: bool,
    /// The property that makes the sink commit before the run ends, if one is set. No other sink
    /// can then write the database.
    pub commits_early_by: Option<&'static str>,
    /// Whether the sink deletes the table's rows, or some of them, and loads new rows instead.
    pub replaces: bool,
    /// For a table that does not exist yet: SQL that creates an empty temporary table like it.
    pub temporary_table_sql: Option<String>,
}

/// What the rest of the flow means for a sink.
#[derive(Clone, Debug, Default)]
pub struct SinkOptions {
    /// The run fails with more refused rows than this, so the writer need not look for the rest.
    pub max_rejects: u64,
    /// One query for each incremental source that feeds the target.
    pub watermarks: Vec<WatermarkQuery>,
    /// What a database has to commit together with the rows, as proof of the commit.
    pub receipt: Option<Receipt>,
    /// Whether a file has to keep its old rows, although its sink does not say `append`.
    pub appends: bool,
    /// Whether the writer may put off a check until its last row, because the pass can be repeated.
    pub may_check_late: bool,
}

#[derive(Clone, Debug)]
pub struct Receipt {
    pub id: String,
    /// Whether the run fails if the database user may not write receipts. Otherwise it goes on
    /// without one.
    pub is_required: bool,
}

/// What a run does to the rows that a target already has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteKind {
    /// It keeps them and adds its own, so writing the same rows twice makes duplicates.
    Add,
    /// It adds and changes rows by key, so writing the same rows twice changes nothing.
    Merge,
    /// It only updates or deletes rows by key.
    Change,
    Replace,
    /// The target is standard output, a pipe or a device, where each run starts a new stream.
    Print,
}

/// What the commit protocol needs to know about a target.
#[derive(Clone, Copy, Debug)]
pub struct SinkBehavior {
    pub kind: WriteKind,
    /// Whether the user's own SQL runs with the load. Nothing is known about running that twice.
    pub runs_sql: bool,
    /// Whether the sink says `allow_empty`.
    pub allows_empty: bool,
    /// False if rows take effect as they are written.
    pub can_roll_back: bool,
    /// Whether the rows that the component passes on depend on the target, as generated keys do.
    pub generates_values: bool,
    /// Whether a file's path has brackets, and so can differ from run to run.
    pub has_variable_path: bool,
    /// Whether a file's format lets rows be added to it.
    pub can_append: bool,
}

impl SinkBehavior {
    pub fn new(kind: WriteKind) -> SinkBehavior {
        SinkBehavior {
            kind,
            runs_sql: false,
            allows_empty: false,
            can_roll_back: true,
            generates_values: false,
            has_variable_path: false,
            can_append: false,
        }
    }
}

/// A target that has not been opened yet.
pub trait Sink: Any + Send + Sync {
    fn target_id(&self) -> TargetId;

    /// The facts by which a later run recognizes this target's watermarks.
    fn identity(&self) -> TargetIdentity;

    fn behavior(&self) -> SinkBehavior;

    /// The target's name for the user, such as `large.csv` or `table small in warehouse.db`.
    fn label(&self) -> String;

    /// What a run does to the target, such as `replaces` or `adds rows to`.
    fn describe_effect(&self) -> &'static str;

    fn open(&self, run: &RunContext, options: SinkOptions) -> Result<Box<dyn SinkWriter>>;

    /// Opens the target for a dry run. `folder` is an empty folder for temporary files.
    fn open_dry_run(
        &self,
        _run: &RunContext,
        _options: SinkOptions,
        _folder: &Path,
    ) -> Result<DryRunWriter> {
        Ok(DryRunWriter::Skipped("it cannot be rolled back"))
    }

    /// Whether the target has rows now. `None` if it cannot be read, as by a user who may only
    /// insert.
    fn has_rows(&self) -> Result<Option<bool>> {
        Ok(None)
    }

    /// The SQL with which the next run creates the target, if that is a missing table.
    fn create_statements(&self) -> Vec<String> {
        Vec::new()
    }

    /// The tables that a database sink writes.
    fn table_usage(&self) -> Vec<TableUsage> {
        Vec::new()
    }

    /// Refuses settings that would lose or repeat rows if the sink were fed by the incremental
    /// source named `source`, which delivers only the rows that are new. `appends` is what the
    /// runner will pass as [`SinkOptions::appends`].
    fn check_incremental_input(
        &self,
        _source: &str,
        _appends: bool,
    ) -> std::result::Result<(), Diagnostic> {
        Ok(())
    }

    /// The preferred block size, in rows.
    fn preferred_block_size(&self) -> usize {
        RunContext::DEFAULT_BLOCK_SIZE
    }

    /// Where the target stores its watermarks, if it can commit them together with its rows.
    fn watermark_store(&self) -> Option<&dyn WatermarkStore> {
        None
    }

    /// Whether the run with this receipt has committed here. `None` means that it has committed
    /// only some of its rows, or that the target cannot tell. This waits for a commit in flight.
    fn has_receipt(
        &self,
        _receipt: &str,
        _idle_timeout: Option<Duration>,
        _cancel: &CancellationToken,
    ) -> Result<Option<bool>> {
        Ok(None)
    }
}

/// All the rows that a sink of a simulation would have written.
#[derive(Clone)]
pub struct SimulatedWrite {
    pub sink: Arc<dyn OperatorPlan>,
    /// The blocks as the sink's writer would get them.
    pub rows: Arc<Mutex<Spool>>,
}

/// How a dry run writes to a target.
pub enum DryRunWriter {
    /// The target is left out, for this reason.
    Skipped(&'static str),
    /// The real target is written, and never committed.
    RolledBack(Box<dyn SinkWriter>),
    /// A temporary file is written in the target's place. Its path is given unless the run would
    /// only append the rows.
    Copied(Box<dyn SinkWriter>, Option<PathBuf>),
}

/// A finished file that waits to be renamed over its target. The `io` crate's staging module
/// explains the folder. The field names are a stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StagedFile {
    pub folder: PathBuf,
    pub target: PathBuf,
    /// Present if the new rows go after those that the target has.
    pub append: Option<AppendFormat>,
}

/// What it takes to append finished rows to a text file, whatever that file holds by then. The
/// field names are a stored format.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AppendFormat {
    /// The file as the project names it. Its extension says how it is compressed.
    pub name: String,
    pub encoding: String,
    /// The text that a new file starts with.
    pub preamble: String,
    /// The header that an existing file must have.
    pub header: Option<String>,
    /// Whether lines may stand above that header.
    pub has_title: bool,
    pub line_end: String,
}

/// What a target did with some rows.
#[derive(Debug, Default)]
pub struct WriteResult {
    /// The rows that the target refused, in row order.
    pub refused: Vec<(u32, RowError)>,
    /// The columns that the database generated for the rows, such as an auto-increment key.
    pub generated: Vec<ArrayRef>,
}

/// An open target. Dropping it rolls back. The methods are listed in the order of their use.
pub trait SinkWriter: Send {
    /// Takes the target's locks. This is called once all of the run's targets are open.
    fn begin(&mut self) -> Result<()> {
        Ok(())
    }

    /// Like `WatermarkStore::find`, but no other run can change the watermarks until this one ends.
    fn lock_watermarks(&mut self, _query: &WatermarkQuery) -> Result<Vec<Watermark>> {
        Ok(Vec::new())
    }

    /// Whether a table has rows that this run's transaction can read.
    fn has_rows(&mut self) -> Result<bool> {
        Ok(false)
    }

    /// Whether a database will commit the receipt that it was asked for.
    fn writes_receipt(&self) -> bool {
        false
    }

    /// Writes a block. Returns `None` if the result is known only after `finish`.
    fn write(&mut self, rows: &Block) -> Result<Option<WriteResult>>;

    /// Takes the keys of rows that were rejected upstream, so that they are not treated as deleted.
    fn retain_keys(&mut self, _keys: &Block) -> Result<()> {
        Ok(())
    }

    /// Says that rows with unknown keys were rejected upstream, so that no key may be treated as
    /// deleted.
    fn retain_all_keys(&mut self) {}

    /// Takes a script's `delete`, which `finish` then performs.
    fn delete(&mut self, deletion: Deletion) -> Result<()> {
        Err(Error::new(
            ErrorKind::Config,
            deletion.table,
            "this target deletes nothing",
        ))
    }

    /// Called after the last block. Returns how many rows were accepted but changed nothing.
    fn finish(&mut self) -> Result<u64> {
        Ok(0)
    }

    /// The result for the next `rows` rows of those for which `write` returned `None`.
    fn deferred_result(&mut self, _rows: usize) -> Result<WriteResult> {
        Ok(WriteResult::default())
    }

    /// Notes for the report, about work that the row counts do not show.
    fn notes(&self) -> Vec<String> {
        Vec::new()
    }

    /// Whether some of the work would stay if the writer were dropped now.
    fn is_partial(&self) -> bool {
        false
    }

    /// Whether a check that was put off has failed. The pass is then repeated without
    /// [`SinkOptions::may_check_late`], to find the row.
    fn has_failed_on_late_check(&self) -> bool {
        false
    }

    /// Does everything that can still fail before the commit: it flushes, syncs and checks
    /// constraints. A file is then staged.
    fn prepare(&mut self) -> Result<Option<StagedFile>>;

    /// Adds a watermark to a table's transaction.
    fn save_watermark(&mut self, _watermark: &Watermark) -> Result<()> {
        Err(Error::new(
            ErrorKind::Internal,
            "a watermark",
            "this target cannot store one",
        ))
    }

    /// In a dry run, what the commit would change. `None` if it would only add the written rows.
    fn diff(&mut self) -> Result<Option<RowDiff>> {
        Ok(None)
    }

    /// Fails with `ErrorKind::InDoubt` if the writer cannot tell whether the commit happened.
    fn commit(self: Box<Self>) -> Result<()>;
}
