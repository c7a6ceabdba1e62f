//! Keeps the best row so far of each key, so that the rows which it beats need not be sorted.

use rowstep_core::{Block, Result, Schema};

use crate::shared::keys::{KeyEncoder, KeySet, Keys};

/// Beaten rows are dropped once there are this many more of them than there are leaders.
const MIN_BEATEN_ROWS: usize = 100_000;

pub(super) struct Leaders {
    schema: Schema,
    key: KeyEncoder,
    /// Of two rows of one key, the better has the lesser rank. In a tie the earlier stays.
    rank: KeyEncoder,
    keys: KeySet,
    /// For each key, the index of its leader's block and the row in that block.
    positions: Vec<(usize, usize)>,
    blocks: Vec<Block>,
    /// For each block.
    ranks: Vec<Keys>,
    held_rows: usize,
    held_bytes: usize,
    /// How many rows have been added.
    pub row_count: usize,
}

impl Leaders {
    pub fn new(schema: &Schema, key: KeyEncoder, rank: KeyEncoder) -> Leaders {
        Leaders {
            schema: schema.clone(),
            key,
            rank,
            keys: KeySet::default(),
            positions: Vec::new(),
            blocks: Vec::new(),
            ranks: Vec::new(),
            held_rows: 0,
            held_bytes: 0,
            row_count: 0,
        }
    }

    pub fn add(&mut self, block: Block) -> Result<()> {
        let keys = self.key.encode(&block)?;
        let row_count = block.len();
        let index = self.hold(block)?;

        for row in 0..row_count {
            let number = self.keys.insert(keys.get(row)) as usize;
            match self.positions.get_mut(number) {
                None => self.positions.push((index, row)),
                Some(leader) if self.ranks[index].get(row) < self.ranks[leader.0].get(leader.1) => {
                    *leader = (index, row);
                }
                Some(_) => {}
            }
        }
        self.row_count += row_count;

        if self.held_rows > 2 * self.positions.len() + MIN_BEATEN_ROWS {
            self.drop_beaten_rows()?;
        }
        Ok(())
    }

    /// Returns the index of the block.
    fn hold(&mut self, block: Block) -> Result<usize> {
        self.held_rows += block.len();
        self.held_bytes += block.memory_size();
        self.ranks.push(self.rank.encode(&block)?);
        self.blocks.push(block);
        Ok(self.blocks.len() - 1)
    }

    fn drop_beaten_rows(&mut self) -> Result<()> {
        let leaders = self.to_block()?;
        self.blocks.clear();
        self.ranks.clear();
        self.held_rows = 0;
        self.held_bytes = 0;

        self.positions = (0..leaders.len()).map(|row| (0, row)).collect();
        self.hold(leaders).map(drop)
    }

    pub fn memory_size(&self) -> usize {
        self.held_bytes + self.keys.memory_size() + size_of_val(&*self.positions)
    }

    /// The leader of each key.
    pub fn to_block(&self) -> Result<Block> {
        if self.positions.is_empty() {
            return Block::concat(&self.schema, &[]);
        }
        Block::interleave(&self.schema, &self.blocks, &self.positions)
    }
}
