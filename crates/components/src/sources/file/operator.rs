//! Reads a source's files one after the other, a block in each step.

use std::{collections::VecDeque, sync::Arc};

use arrow_array::ArrayRef;
use rowstep_core::{
    Block, ByteProgress, CancellationToken, ColumnBuilder, ColumnType, Demand, Error, Input, Mode,
    Operator, RunContext, StepOutput, Value, WatermarkPosition, Work,
};
use rowstep_formats::FormatReader;
use rowstep_io::InputFile;

use super::{
    FileSourceFormat, FileSourcePlan, catch_panic,
    change_watch::{ChangeWatch, FileVersion},
    drop_folder::{self, FileBatch},
};

struct PendingFile {
    file: InputFile,
    /// The version that the file had when the source was opened. Standard input has none.
    version: Option<FileVersion>,
}

struct OpenFile {
    file: InputFile,
    reader: Box<dyn FormatReader>,
    watch: Option<ChangeWatch>,
}

pub(super) struct FileSourceOperator<F> {
    plan: Arc<FileSourcePlan<F>>,
    pending: VecDeque<PendingFile>,
    current: Option<OpenFile>,
    /// What this run does with the files of a drop folder.
    batch: Option<FileBatch>,
    block_size: usize,
    cancel: CancellationToken,
    /// The size of the files that have been read to their end.
    finished_bytes: u64,
    total_bytes: u64,
}

impl<F: FileSourceFormat> FileSourceOperator<F> {
    pub fn open(plan: Arc<FileSourcePlan<F>>, run: &RunContext) -> Result<Self, Error> {
        let ready = &plan.listing.ready;
        let batch = match &plan.drop_folder {
            Some(folder) => Some(folder.select_batch(ready, &plan.component, run)?),
            None => None,
        };
        let files = batch.as_ref().map_or(ready, |batch| &batch.new_files);

        let mut pending = VecDeque::new();
        for file in files {
            let version = FileVersion::current(file)?;

            // The check has read the file too, so it must not have changed since. A simulation may
            // start long after its check, and writes nothing.
            if let Some(version) = &version
                && run.mode == Mode::Run
            {
                version.check_listed(file)?;
            }
            pending.push_back(PendingFile {
                file: file.clone(),
                version,
            });
        }

        let mut operator = FileSourceOperator {
            total_bytes: files.iter().map(|file| file.size).sum(),
            block_size: run.rows_per_block(plan.block_size),
            plan,
            pending,
            current: None,
            batch,
            cancel: run.cancel.clone(),
            finished_bytes: 0,
        };
        operator.open_next_file()?;
        Ok(operator)
    }

    fn open_next_file(&mut self) -> Result<(), Error> {
        let Some(PendingFile { file, version }) = self.pending.pop_front() else {
            return Ok(());
        };
        tracing::debug!(component = %self.plan.component, bytes = file.size, "opening a file");

        let reader = catch_panic(&file, || self.plan.format.open(&file, &self.cancel));

        // A change is reported first, because it would explain any error of the reader.
        let watch = version
            .map(|version| ChangeWatch::start(&file, version))
            .transpose()?;
        self.current = Some(OpenFile {
            file,
            reader: reader?,
            watch,
        });
        Ok(())
    }
}

impl<F: FileSourceFormat> Operator for FileSourceOperator<F> {
    fn step(&mut self, _input: Input, out: &mut Vec<Work>) -> Result<Demand, Error> {
        if self.current.is_none() {
            self.open_next_file()?;
        }
        let Some(OpenFile {
            file,
            reader,
            watch,
        }) = &mut self.current
        else {
            return Ok(Demand::Done);
        };

        // The file is checked before each block goes out, because a sink may commit early.
        let parse_block = catch_panic(file, || reader.next_block(self.block_size));
        if let Some(watch) = watch {
            watch.check()?;
        }

        let parse_block = parse_block?;
        let plan = self.plan.clone();
        let parsed_file = file.clone();
        out.push(Work::deferred(move || {
            add_origin_columns(
                &plan,
                catch_panic(&parsed_file, parse_block)?,
                &parsed_file.name,
            )
        }));

        if reader.is_finished() {
            if self.batch.is_some() {
                drop_folder::check_unchanged(file)?;
            }
            self.finished_bytes += file.size;
            self.current = None;

            if self.pending.is_empty() {
                return Ok(Demand::Done);
            }
        }
        Ok(Demand::Again)
    }

    fn progress(&self) -> Option<ByteProgress> {
        let current_bytes = self
            .current
            .as_ref()
            .map_or(0, |open| open.reader.bytes_read());
        let read_bytes = self.total_bytes.min(self.finished_bytes + current_bytes);
        Some(ByteProgress {
            read: read_bytes,
            total: self.total_bytes,
        })
    }

    fn watermark_position(&self) -> Option<WatermarkPosition> {
        self.batch.as_ref()?.watermark_position()
    }

    fn after_commit(&mut self) -> Result<Vec<String>, Error> {
        match (&self.plan.drop_folder, &self.batch) {
            (Some(folder), Some(batch)) => folder.archive_batch(batch),
            _ => Ok(Vec::new()),
        }
    }
}

/// Adds the columns that `file_column` and `line_column` ask for.
fn add_origin_columns<F>(
    plan: &FileSourcePlan<F>,
    mut output: StepOutput,
    file_name: &str,
) -> Result<StepOutput, Error> {
    if !plan.adds_file_column && !plan.adds_line_column {
        return Ok(output);
    }

    for (port, rows) in &mut output.outputs {
        let block = &rows.block;
        let mut arrays = block.arrays().to_vec();
        if plan.adds_file_column {
            arrays.push(repeated_text(file_name, block.len())?);
        }
        if plan.adds_line_column {
            arrays.push(line_numbers(block)?);
        }
        rows.block = block.with_columns(plan.outputs[usize::from(*port)].clone(), arrays)?;
    }
    Ok(output)
}

fn repeated_text(text: &str, rows: usize) -> Result<ArrayRef, Error> {
    let value = Value::text(text);
    let mut builder = ColumnBuilder::new(ColumnType::Text, rows);
    for _ in 0..rows {
        builder.push(&value);
    }
    builder.finish()
}

fn line_numbers(block: &Block) -> Result<ArrayRef, Error> {
    let mut builder = ColumnBuilder::new(ColumnType::Integer, block.len());
    for &number in block.origins().numbers.iter() {
        builder.push(&Value::Integer(number as i64));
    }
    builder.finish()
}
