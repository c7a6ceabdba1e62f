//! Reads the rows that schema inference goes by, and collects what each column's values show.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use rowstep_core::{
    Block, CancellationToken, Column, ColumnType, Deferred, OperatorPlan, Origin, PortIndex,
    Reject, Result, SourceReader, Work,
    parse::{Doubt, Spellings, TypeInference},
    run_in_order,
};

use super::SampleSize;

/// The number of rows in [`SampleSize::FirstRows`], and in each block of a larger sample.
const SAMPLE_ROWS: usize = 10_000;
/// A row of totals is looked for among this many rows at the end of a file.
const LAST_ROWS: usize = 5;

/// One of the rows at the end of a file.
pub(super) struct LastRow {
    pub origin: Origin,
    /// The text of each value. A row that the source rejects has none.
    pub cells: Vec<String>,
}

impl LastRow {
    /// The last rows of a block.
    pub fn of_block(block: &Block) -> Vec<LastRow> {
        let mut rows = Vec::new();
        for index in block.len().saturating_sub(LAST_ROWS)..block.len() {
            let values = block.row(index).into_iter();
            rows.push(LastRow {
                origin: block.origin(index),
                cells: values.map(|value| value.into_text().into_owned()).collect(),
            });
        }
        rows
    }
}

/// What some consecutive rows of a source show. The samples of two blocks merge into one.
#[derive(Default)]
pub(super) struct Sample {
    /// The first block that has rows or, failing that, an empty block.
    pub first_block: Option<Block>,
    /// For each file, its last rows.
    pub file_ends: Vec<Vec<LastRow>>,
    /// One for each column, or none if there are no rows.
    pub inferences: Vec<TypeInference>,
    pub rows: u64,
    /// The rows that the source rejects even as text, such as those with too many fields.
    pub rejected_rows: u64,
    /// Whether the sample is the whole input.
    pub is_complete: bool,
}

impl Sample {
    pub fn read(
        source: &Arc<dyn OperatorPlan>,
        size: SampleSize,
        cancel: &CancellationToken,
    ) -> Result<Sample> {
        let reader = SourceReader::open(source.clone(), cancel, Some(SAMPLE_ROWS))?;
        match size {
            SampleSize::FirstRows | SampleSize::Tentative => Sample::of_first_rows(reader, cancel),
            SampleSize::AllRows => Sample::of_all_rows(reader, cancel),
        }
    }

    fn of_first_rows(reader: SourceReader, cancel: &CancellationToken) -> Result<Sample> {
        let mut sample = Sample::default();

        for work in reader {
            cancel.check()?;
            let next = Sample::of_block(work)?;
            if sample.rows > 0 && next.rows > 0 {
                return Ok(sample);
            }
            sample.merge(next);
        }
        sample.is_complete = true;
        Ok(sample)
    }

    /// Parses the blocks on several threads, and merges their samples in the order of the file.
    fn of_all_rows(reader: SourceReader, cancel: &CancellationToken) -> Result<Sample> {
        let mut sample = Sample::default();
        let tasks = reader.map(|work| -> Deferred<Sample> { Box::new(|| Sample::of_block(work)) });
        run_in_order(tasks, |next| {
            sample.merge(next);
            cancel.check()
        })?;

        sample.is_complete = true;
        Ok(sample)
    }

    fn of_block(work: Work) -> Result<Sample> {
        let (block, rejects) = run(work)?;
        let mut sample = Sample {
            rejected_rows: rejects.len() as u64,
            ..Sample::default()
        };

        let mut last_rows = Vec::new();
        if let Some(block) = &block
            && !block.is_empty()
        {
            sample.rows = block.len() as u64;
            sample.inferences = infer_columns(block);
            last_rows = LastRow::of_block(block);
        }
        for reject in rejects.into_iter().rev().take(LAST_ROWS) {
            last_rows.push(LastRow {
                origin: reject.origin,
                cells: Vec::new(),
            });
        }
        last_rows.sort_by_key(|row| row.origin.number);

        sample.add_last_rows(last_rows);
        sample.first_block = block;
        Ok(sample)
    }

    fn merge(&mut self, later: Sample) {
        if self.rows == 0 {
            self.first_block = later.first_block.or(self.first_block.take());
            self.inferences = later.inferences;
        } else {
            for (inference, more) in self.inferences.iter_mut().zip(later.inferences) {
                inference.merge(more);
            }
        }

        for rows in later.file_ends {
            self.add_last_rows(rows);
        }
        self.rows += later.rows;
        self.rejected_rows += later.rejected_rows;
    }

    /// Takes some later rows of one file for its last rows so far.
    fn add_last_rows(&mut self, later: Vec<LastRow>) {
        let Some(file) = later.first().map(|row| &row.origin.source) else {
            return;
        };

        let same_file = self.file_ends.pop_if(|rows| rows[0].origin.source == *file);
        let mut rows = same_file.unwrap_or_default();
        rows.extend(later);
        rows.drain(..rows.len().saturating_sub(LAST_ROWS));
        self.file_ends.push(rows);
    }

    /// Reads the sampled rows again, to find two values in each of these columns that would become
    /// one as numbers. Each column comes with its decimal mark.
    pub fn find_merging_values(
        &self,
        source: &Arc<dyn OperatorPlan>,
        columns: &[(usize, char)],
        cancel: &CancellationToken,
    ) -> Result<Vec<Option<Doubt>>> {
        let mut all_spellings: Vec<_> = columns.iter().map(|_| Spellings::default()).collect();
        let mut rows = 0;

        for work in SourceReader::open(source.clone(), cancel, Some(SAMPLE_ROWS))? {
            cancel.check()?;
            let (Some(block), _) = run(work)? else {
                continue;
            };

            for (&(index, mark), spellings) in columns.iter().zip(&mut all_spellings) {
                let values = block.column(index);
                for row in 0..block.len() {
                    spellings.add(&values.get(row).into_text(), mark);
                }
            }

            rows += block.len() as u64;
            if rows >= self.rows {
                break;
            }
        }
        Ok(Vec::from_iter(
            all_spellings.into_iter().map(Spellings::into_doubt),
        ))
    }
}

/// The rows on the main port, and the rejects.
fn run(work: Work) -> Result<(Option<Block>, Vec<Reject>)> {
    let step = work.run()?;

    let mut outputs = step.outputs.into_iter();
    let main = outputs.find(|(port, _)| *port == PortIndex::MAIN);
    Ok((main.map(|(_, output)| output.block), step.rejects))
}

/// Whether a column's file leaves its type open, or at least its scale.
pub(super) fn needs_inference(column: &Column) -> bool {
    matches!(column.ty, ColumnType::Text | ColumnType::Numeric)
}

fn infer_columns(block: &Block) -> Vec<TypeInference> {
    let mut inferences = vec![TypeInference::default(); block.schema().len()];

    for (index, inference) in inferences.iter_mut().enumerate() {
        if !needs_inference(&block.schema()[index]) {
            continue;
        }

        // A `numeric` column is stored as text too.
        for value in block.arrays()[index].as_string::<i64>().iter().flatten() {
            inference.add(value);
            if inference.is_text() {
                break;
            }
        }
    }
    inferences
}
