//! Scans a source for an ad hoc query.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
};

use rowstep_core::{
    Block, CancellationToken, ColumnNames, Error, ErrorKind, OperatorPlan, Reject, Result,
    ScanRequest, ScanTask, SourceReader, StepOutput, TableSource,
};

use super::infer_schema::may_end_with_totals;

/// How much of a file is read to estimate its number of rows.
const SIZE_SAMPLE_BYTES: u64 = 1 << 20;

/// Estimates a file's number of rows from the length of its first lines.
pub(super) fn estimate_rows(path: &Path) -> io::Result<usize> {
    let file = File::open(path)?;
    let bytes = file.metadata()?.len() as usize;

    let mut sample = Vec::new();
    file.take(SIZE_SAMPLE_BYTES).read_to_end(&mut sample)?;
    let lines = memchr::memchr_iter(b'\n', &sample).count() * bytes / sample.len().max(1);

    // The first line is the header.
    Ok(lines.saturating_sub(1))
}

pub(super) struct FileTable {
    pub source: Arc<dyn OperatorPlan>,
    pub rows: usize,
    pub proof: Proof,
    /// Set once a scan has read all of the source.
    pub has_reached_end: Arc<AtomicBool>,
    pub rules: ScanRules,
    pub cancel: CancellationToken,
}

/// How a scan proves tentative types.
pub(super) enum Proof {
    NotNeeded,
    /// It reads every column of a text file.
    OfRows,
    /// It proves the columns that it reads, and fails for one that the first records have left open.
    OfRecords {
        open_columns: ColumnNames,
    },
}

/// Which rows a scan gives, and when it fails.
#[derive(Clone, Copy)]
pub(super) struct ScanRules {
    pub port: usize,
    pub max_rejects: u64,
    pub looks_for_totals: bool,
    pub advice: RejectAdvice,
}

/// What the user can do about a row that fails a scan.
#[derive(Clone, Copy)]
pub(super) enum RejectAdvice {
    LinkRejects,
    MaxRejects { has_footer_setting: bool },
    QueryTheDatabase,
}

/// Counts the tasks of one scan that have not succeeded yet.
struct Unfinished {
    count: AtomicU64,
    has_reached_end: Arc<AtomicBool>,
}

impl Unfinished {
    fn finish_one(&self) {
        if self.count.fetch_sub(1, Ordering::SeqCst) == 1 {
            self.has_reached_end.store(true, Ordering::SeqCst);
        }
    }
}

impl TableSource for FileTable {
    fn scan(&self, request: &ScanRequest) -> Result<Box<dyn Iterator<Item = ScanTask> + Send>> {
        let rules = self.rules;
        let reject_count = Arc::new(AtomicU64::new(0));

        if let Proof::OfRecords { open_columns } = &self.proof
            && let Some(column) = open_columns.intersection(&request.columns).next()
        {
            return Err(Error::new(
                ErrorKind::Data,
                column,
                "its type is not known yet",
            ));
        }

        // Where rejects are left out, any column can decide whether a row is in the table.
        let source = match rules.max_rejects {
            0 if !matches!(self.proof, Proof::OfRows) => self.source.narrowed(request),
            _ => None,
        };
        let source = source.unwrap_or_else(|| self.source.clone());
        let reader = SourceReader::open(source, &self.cancel, None)?;

        // The last task counts as unfinished from the start, so this reaches 0 only if all succeed.
        let unfinished = Arc::new(Unfinished {
            count: AtomicU64::new(1),
            has_reached_end: self.has_reached_end.clone(),
        });
        let last_task: ScanTask = Box::new({
            let unfinished = unfinished.clone();
            move || {
                unfinished.finish_one();
                Ok(Vec::new())
            }
        });

        let tasks = reader.map(move |work| -> ScanTask {
            let reject_count = reject_count.clone();
            let unfinished = unfinished.clone();
            unfinished.count.fetch_add(1, Ordering::SeqCst);

            Box::new(move || {
                let blocks = rules.rows_of(work.run()?, &reject_count)?;
                unfinished.finish_one();
                Ok(blocks)
            })
        });
        Ok(Box::new(tasks.chain([last_task])))
    }

    fn estimated_rows(&self) -> usize {
        self.rows
    }
}

impl ScanRules {
    fn rows_of(self, step: StepOutput, reject_count: &AtomicU64) -> Result<Vec<Block>> {
        let earlier = reject_count.fetch_add(step.rejects.len() as u64, Ordering::Relaxed);
        let allowed = usize::try_from(self.max_rejects.saturating_sub(earlier));
        if let Some(reject) = step.rejects.get(allowed.unwrap_or(usize::MAX)) {
            return Err(self.reject_error(reject));
        }

        let outputs = step
            .outputs
            .into_iter()
            .filter(|(port, _)| *port == self.port.into());
        let blocks: Vec<Block> = outputs.map(|(_, output)| output.block).collect();

        // Only inference from all rows can tell whether it is one, and report it.
        if self.looks_for_totals
            && let Some(block) = blocks.iter().find(|block| may_end_with_totals(block))
        {
            let origin = block.origin(block.len() - 1);
            return Err(Error::new(ErrorKind::Data, origin, "it may be a total"));
        }
        Ok(blocks)
    }

    fn reject_error(self, reject: &Reject) -> Error {
        let advice = match self.advice {
            RejectAdvice::LinkRejects => {
                "to leave out such rows, link the source's rejects to a sink"
            }
            RejectAdvice::MaxRejects {
                has_footer_setting: true,
            } if reject.error.column.is_none() => {
                "`max_rejects` says how many such rows may be left out, and `footer_rows` drops rows \
                 at the end"
            }
            RejectAdvice::MaxRejects { .. } => {
                "`max_rejects` says how many such rows may be left out"
            }
            RejectAdvice::QueryTheDatabase => "a query on that connection alone can read it",
        };
        let message = format!("{}; {advice}", reject.error);
        Error::new(ErrorKind::Data, &reject.origin, message)
    }
}
