//! The two forms of a source that is not read whole.

use std::sync::Arc;

use rowstep_core::{
    Block, ByteProgress, CancellationToken, ColumnBuilder, ColumnType, Demand, Error, ErrorKind,
    Input, Operator, OperatorPlan, Result, RunContext, ScanRequest, ScanTask, Schema, SourceReader,
    StepOutput, TableSource, Work,
};

/// Where the columns of a narrowed source go in its whole schema.
struct Layout {
    whole: Schema,
    /// For each column of `whole`, its index among those that are read.
    positions: Vec<Option<usize>>,
}

impl Layout {
    fn new(narrow: &Schema, whole: &Schema) -> Layout {
        Layout {
            whole: whole.clone(),
            positions: whole.names().map(|name| narrow.position(name)).collect(),
        }
    }

    fn fill_with_nulls(&self, block: &Block) -> Result<Block> {
        let mut arrays = Vec::with_capacity(self.whole.len());
        // The columns of one type share their NULLs. This has the index of the first.
        let mut first_unread: Vec<(ColumnType, usize)> = Vec::new();

        for (column, position) in self.whole.iter().zip(&self.positions) {
            let same_type = first_unread.iter().find(|(ty, _)| *ty == column.ty);
            let array = match (position, same_type) {
                (Some(position), _) => block.arrays()[*position].clone(),
                (None, Some(&(_, index))) => Clone::clone(&arrays[index]),
                (None, None) => {
                    first_unread.push((column.ty, arrays.len()));
                    ColumnBuilder::null_array(column.ty, block.len())
                }
            };
            arrays.push(array);
        }
        block.with_columns(self.whole.clone(), arrays)
    }
}

pub(super) struct NarrowedSource {
    source: Box<dyn Operator>,
    layout: Arc<Layout>,
}

impl NarrowedSource {
    pub fn open(
        narrow: &Arc<dyn OperatorPlan>,
        whole: &dyn OperatorPlan,
        context: &RunContext,
    ) -> Result<NarrowedSource> {
        Ok(NarrowedSource {
            source: narrow.clone().open(context)?,
            layout: Arc::new(Layout::new(&narrow.outputs()[0], &whole.outputs()[0])),
        })
    }
}

impl Operator for NarrowedSource {
    fn step(&mut self, input: Input, out: &mut Vec<Work>) -> Result<Demand> {
        let mut narrow_work = Vec::new();
        let demand = self.source.step(input, &mut narrow_work);

        for work in narrow_work {
            let layout = self.layout.clone();
            out.push(Work::deferred(move || {
                let mut step = work.run()?;
                for (_, output) in &mut step.outputs {
                    output.block = layout.fill_with_nulls(&output.block)?;
                }
                Ok(step)
            }));
        }
        demand
    }

    fn progress(&self) -> Option<ByteProgress> {
        self.source.progress()
    }
}

pub(super) struct ScannedSource {
    pub name: String,
    pub source: Arc<dyn OperatorPlan>,
    pub rows: u64,
    pub cancel: CancellationToken,
}

impl TableSource for ScannedSource {
    fn scan(&self, request: &ScanRequest) -> Result<Box<dyn Iterator<Item = ScanTask> + Send>> {
        let source = self
            .source
            .narrowed(request)
            .unwrap_or_else(|| self.source.clone());
        let name = self.name.clone();

        let tasks = SourceReader::open(source, &self.cancel, None)?.map(move |work| -> ScanTask {
            let name = name.clone();
            Box::new(move || {
                work.run()
                    .and_then(blocks_of)
                    .map_err(|error| error.within(name))
            })
        });
        Ok(Box::new(tasks))
    }

    fn estimated_rows(&self) -> usize {
        self.rows as usize
    }
}

fn blocks_of(step: StepOutput) -> Result<Vec<Block>> {
    if let Some(reject) = step.rejects.first() {
        return Err(Error::new(ErrorKind::Data, &reject.origin, &reject.error));
    }
    Ok(step
        .outputs
        .into_iter()
        .map(|(_, output)| output.block)
        .collect())
}
