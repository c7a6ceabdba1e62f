//! Buffers the rows of an input, so that a query can scan them.

use std::sync::Arc;

use arrow_select::concat::concat_batches;
use rowstep_core::{Block, Origins, Result, ScanRequest, ScanTask, Spool, TableSource};

/// Smaller blocks are concatenated, because a block costs about the same whatever its size.
const MIN_BLOCK_ROWS: usize = 4096;

/// Collects the rows of one input as they arrive, in memory and then on disk.
#[derive(Default)]
pub struct BufferedInput {
    spool: Spool,
    rows: usize,
    /// The blocks that wait to be concatenated. They all have the same source.
    pending: Vec<Block>,
}

impl BufferedInput {
    pub fn add(&mut self, block: Block) -> Result<()> {
        // A block has one source, and an error must name the file that its row really came from.
        if self
            .pending
            .last()
            .is_some_and(|last| last.origins().source != block.origins().source)
        {
            self.flush()?;
        }

        self.pending.push(block);
        if self.pending.iter().map(Block::len).sum::<usize>() >= MIN_BLOCK_ROWS {
            self.flush()?;
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        let blocks = std::mem::take(&mut self.pending);
        let Some(first) = blocks.first() else {
            return Ok(());
        };

        let batch = concat_batches(first.data().schema_ref(), blocks.iter().map(Block::data))?;
        let numbers = blocks
            .iter()
            .flat_map(|block| block.origins().numbers.iter().copied())
            .collect();
        let origins = Origins {
            source: first.origins().source.clone(),
            numbers,
        };
        let block = Block::new(first.schema().clone(), batch.columns().to_vec(), origins)?;

        self.rows += block.len();
        self.spool.push(block)?;
        Ok(())
    }

    pub fn finish(mut self) -> Result<Arc<dyn TableSource>> {
        self.flush()?;
        Ok(Arc::new(SpooledTable {
            spool: Arc::new(self.spool),
            rows: self.rows,
        }))
    }
}

struct SpooledTable {
    spool: Arc<Spool>,
    rows: usize,
}

impl TableSource for SpooledTable {
    fn scan(&self, _request: &ScanRequest) -> Result<Box<dyn Iterator<Item = ScanTask> + Send>> {
        let spool = self.spool.clone();
        let tasks = (0..spool.len()).map(move |index| {
            let spool = spool.clone();
            Box::new(move || Ok(vec![spool.get(index)?])) as ScanTask
        });
        Ok(Box::new(tasks))
    }

    fn estimated_rows(&self) -> usize {
        self.rows
    }
}
