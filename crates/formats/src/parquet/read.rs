//! Opens a Parquet file, and reads its batches as blocks.

use std::{
    collections::{HashSet, VecDeque},
    fmt::Display,
    ops::Range,
    sync::Arc,
};

use arrow_array::RecordBatch;
use parquet::arrow::{
    ProjectionMask,
    arrow_reader::{ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder},
};
use rowstep_core::{
    Column, ColumnParser, ColumnType, Deferred, Error, ErrorKind, OriginSource, ResourceLimits,
    Result, Schema, StepOutput, Value, ValueTest,
};
use rowstep_io::InputFile;

use super::{
    convert::{BatchConverter, PartitionValue},
    leaf::Leaf,
    metadata::Footer,
    nested::flatten_batch,
    partitions::PartitionFolder,
    pruning::{GroupRun, Projection, excluded_groups, group_runs},
    shared_file::SharedFile,
};
use crate::{
    FormatReader,
    error::ReadError,
    limits::{BLOCK_BYTES, MAX_COLUMNS},
};

/// The most that one piece of work decodes, if row groups are decoded in parallel.
const MAX_TASK_BYTES: usize = 32 << 20;
const PARALLEL_BATCH_ROWS: usize = 8192;

/// An open file, of which only the footer has been read.
pub struct ParquetFile {
    pub schema: Schema,
    pub row_count: u64,
    name: String,
    file: SharedFile,
    size: u64,
    footer: Footer,
    /// The last columns of `schema`.
    partition_values: Vec<PartitionValue>,
    /// For each row group, whether it is left unread.
    skipped_groups: Vec<bool>,
}

impl ParquetFile {
    pub fn open(input: &InputFile) -> Result<ParquetFile> {
        let name = input.name.clone();
        let file = input.open_seekable()?;

        let footer = Footer::load(&file).map_err(|error| library_error(&name, error))?;
        if footer.annotations.len() > MAX_COLUMNS {
            let error = ReadError::limit(format!("a file has at most {MAX_COLUMNS} columns"));
            return Err(error.in_file(&name));
        }

        Ok(ParquetFile {
            schema: flat_schema(&footer).map_err(|error| error.within(&name))?,
            row_count: footer.row_count(),
            skipped_groups: vec![false; footer.metadata.metadata().num_row_groups()],
            name,
            file: SharedFile::new(file),
            size: input.size,
            footer,
            partition_values: Vec::new(),
        })
    }

    /// Appends those of `columns` that the file does not store. Each has the value of its folder
    /// in the file's path, or NULL if there is no such folder.
    pub fn add_partition_columns(&mut self, columns: &[Column]) -> Result<()> {
        let folders = PartitionFolder::all_in(&self.name);

        for column in columns {
            if self.schema.position_ignoring_case(&column.name).is_some() {
                continue;
            }

            let value = match folders.iter().find(|folder| folder.is_for(&column.name)) {
                Some(folder) => folder.value_as(column.ty),
                None => Some(Value::Null),
            };
            let Some(value) = value else {
                let message = format!("its folder for `{}` is not {}", column.name, column.ty);
                return Err(ReadError::data(message).in_file(&self.name));
            };

            self.schema = self.schema.iter().chain([column]).cloned().collect();
            self.partition_values.push(PartitionValue {
                column: column.clone(),
                value,
            });
        }
        Ok(())
    }

    /// Leaves out the row groups in which no value of a column can pass a test, as far as the
    /// statistics or the file's folders show that.
    pub fn skip_row_groups(&mut self, column: usize, test: &ValueTest) {
        let stored_columns = self.schema.len() - self.partition_values.len();

        if let Some(partition) = column.checked_sub(stored_columns) {
            let value = &self.partition_values[partition].value;
            if test.excludes_range(value, value) {
                self.skipped_groups.fill(true);
            }
        } else if let Some(excluded) = excluded_groups(&self.footer, column, test) {
            for (is_skipped, is_excluded) in self.skipped_groups.iter_mut().zip(excluded) {
                *is_skipped |= is_excluded;
            }
        }
    }

    /// `file_columns` has, for each column of `parser`, its index in this file's schema. Only the
    /// fields that hold those columns are decoded.
    pub fn into_reader(self, parser: ColumnParser, file_columns: Vec<usize>) -> ParquetReader {
        let groups = self.footer.metadata.metadata().row_groups();
        let runs = group_runs(groups, &self.skipped_groups);

        let decoder = Decoder {
            converter: BatchConverter {
                parser,
                projection: Projection::new(&self.footer, &file_columns),
                partition_values: self.partition_values.clone(),
                source: Arc::new(OriginSource::Table(self.name.clone())),
            },
            max_batch_rows: (BLOCK_BYTES / self.footer.max_row_bytes()).max(1),
            file: self,
        };
        ParquetReader {
            decoder: Arc::new(decoder),
            runs,
            batches: None,
            decodes_in_parallel: false,
        }
    }
}

/// Finds the columns by converting an empty batch, so that they always agree with the rows.
fn flat_schema(footer: &Footer) -> Result<Schema> {
    let empty = RecordBatch::new_empty(footer.metadata.schema().clone());
    let numeric_columns = footer.numeric_columns();

    let mut columns = Vec::new();
    let mut used_names = HashSet::new();
    for Leaf { mut column, .. } in flatten_batch(&empty, &footer.annotations)? {
        let may_be_numeric = matches!(column.ty, ColumnType::Decimal { .. } | ColumnType::Text);
        if may_be_numeric && numeric_columns.contains(&column.name) {
            column = Column::new(column.name, ColumnType::Numeric);
        }

        // A repeated name gets its position, as in the header of a CSV file.
        while !used_names.insert(column.name.to_lowercase()) {
            column.name = format!("{}_{}", column.name, columns.len() + 1);
        }
        columns.push(column);
    }
    Ok(columns.into_iter().collect())
}

fn invalid_file_error(location: &str, reason: impl Display) -> Error {
    Error::new(
        ErrorKind::Data,
        location,
        format!("this is not a valid Parquet file: {reason}"),
    )
}

fn library_error(location: &str, error: impl std::error::Error + Send + Sync + 'static) -> Error {
    // Each layer of the library adds a prefix such as "Parquet error: ".
    let message = error.to_string();
    let reason = message.rsplit("error: ").next().unwrap_or_default();
    invalid_file_error(location, reason).with_source(error)
}

/// All that decoding needs. Several threads can use it at once.
struct Decoder {
    file: ParquetFile,
    converter: BatchConverter,
    max_batch_rows: usize,
}

/// The rest of a run of row groups.
struct Batches {
    reader: ParquetRecordBatchReader,
    /// The positions in the file of the rows that are left.
    rows: Range<u64>,
}

/// Rows that have been decoded, and still have to be converted.
struct DecodedBatch {
    batch: RecordBatch,
    /// The number in the file of the first row, counting from 1.
    first_row: u64,
}

impl Decoder {
    fn start(&self, run: GroupRun, max_rows: usize) -> Result<Batches> {
        let metadata = self.file.footer.metadata.clone();
        let fields = self.converter.projection.fields.iter().copied();
        let mask = ProjectionMask::roots(metadata.parquet_schema(), fields);

        let reader =
            ParquetRecordBatchReaderBuilder::new_with_metadata(self.file.file.clone(), metadata)
                .with_row_groups(run.groups.collect())
                .with_projection(mask)
                .with_batch_size(max_rows.min(self.max_batch_rows))
                .build()
                .map_err(|error| library_error(&self.file.name, error))?;
        Ok(Batches {
            reader,
            rows: run.rows,
        })
    }

    fn location(&self, row: u64) -> String {
        format!("{} row {row}", self.file.name)
    }

    fn next_batch(&self, batches: &mut Batches) -> Result<DecodedBatch> {
        let first_row = batches.rows.start + 1;
        let invalid = |reason| invalid_file_error(&self.location(first_row), reason);

        let batch = match batches.reader.next() {
            Some(Ok(batch)) => batch,
            Some(Err(error)) => return Err(library_error(&self.location(first_row), error)),
            None => return Err(invalid("it has fewer rows than it says")),
        };

        let rows = &mut batches.rows;
        rows.start += batch.num_rows() as u64;
        if rows.start > rows.end
            || (rows.is_empty() && matches!(batches.reader.next(), Some(Ok(_))))
        {
            return Err(invalid("it has more rows than it says"));
        }
        Ok(DecodedBatch { batch, first_row })
    }

    fn convert(&self, DecodedBatch { batch, first_row }: DecodedBatch) -> Result<StepOutput> {
        let converted = self.converter.convert(&batch, first_row);
        converted.map_err(|error| error.within(self.location(first_row)))
    }

    /// Decodes and converts a whole run, as several blocks.
    fn read_all(&self, run: GroupRun) -> Result<StepOutput> {
        let mut batches = self.start(run, PARALLEL_BATCH_ROWS)?;
        let mut all = StepOutput::default();

        while !batches.rows.is_empty() {
            let step = self.convert(self.next_batch(&mut batches)?)?;
            all.made += step.made;
            all.outputs.extend(step.outputs);
            all.rejects.extend(step.rejects);
        }
        Ok(all)
    }

    /// Whether the decoded rows of a run are few enough to be held at once.
    fn fits_one_task(&self, run: &GroupRun) -> bool {
        let fields = &self.converter.projection.fields;
        let bytes: u64 = run
            .groups
            .clone()
            .map(|group| self.file.footer.decoded_bytes(group, fields))
            .sum();
        bytes <= ResourceLimits::memory_budget(MAX_TASK_BYTES, 16) as u64
    }
}

pub struct ParquetReader {
    decoder: Arc<Decoder>,
    /// The runs that have not been started.
    runs: VecDeque<GroupRun>,
    /// The run that is being read. Its first block has decided the batch size.
    batches: Option<Batches>,
    decodes_in_parallel: bool,
}

impl ParquetReader {
    /// Makes each piece of work decode a whole row group, unless that is very large. Such work gives
    /// several blocks, and takes more memory.
    pub fn by_row_groups(mut self) -> ParquetReader {
        let groups = self.decoder.file.footer.metadata.metadata().row_groups();
        self.runs = self
            .runs
            .iter()
            .flat_map(|run| run.single_groups(groups))
            .collect();
        self.decodes_in_parallel = true;
        self
    }
}

impl FormatReader for ParquetReader {
    fn next_block(&mut self, max_rows: usize) -> Result<Deferred> {
        let decoder = self.decoder.clone();

        let mut batches = match self.batches.take() {
            Some(batches) => batches,
            None => match self.runs.pop_front() {
                None => return Ok(Box::new(|| Ok(StepOutput::default()))),
                Some(run) if self.decodes_in_parallel && decoder.fits_one_task(&run) => {
                    return Ok(Box::new(move || decoder.read_all(run)));
                }
                Some(run) => decoder.start(run, max_rows)?,
            },
        };

        let batch = decoder.next_batch(&mut batches)?;
        if !batches.rows.is_empty() {
            self.batches = Some(batches);
        }
        Ok(Box::new(move || decoder.convert(batch)))
    }

    fn is_finished(&self) -> bool {
        self.runs.is_empty() && self.batches.is_none()
    }

    /// An estimate from the share of the rows that have been passed.
    fn bytes_read(&self) -> u64 {
        let ParquetFile {
            size, row_count, ..
        } = self.decoder.file;
        let passed_rows = match (&self.batches, self.runs.front()) {
            (Some(batches), _) => batches.rows.start,
            (None, Some(run)) => run.rows.start,
            (None, None) => row_count,
        };
        (size as f64 * passed_rows as f64 / row_count.max(1) as f64) as u64
    }
}
