//! The columns of a join's result, and how its blocks are put together.

use arrow_array::UInt32Array;
use rowstep_core::{
    Block, ColumnBuilder, ColumnLineage, ColumnNames, ColumnType, InputColumn, InputIndex, Result,
    Schema,
};

use super::{JoinConfig, LEFT_INPUT, RIGHT_INPUT};

/// The indexes of one key column on the left and on the right, and the type that holds both.
#[derive(Clone, Copy)]
pub(super) struct KeyPair {
    pub left: usize,
    pub right: usize,
    pub ty: ColumnType,
}

/// The result has all the left's columns, and then some of the right's.
pub(super) struct JoinLayout {
    pub left: Schema,
    pub right: Schema,
    pub output: Schema,
    keys: Vec<KeyPair>,
    /// The keys that have the same name on both sides, and so appear once.
    shared_keys: Vec<KeyPair>,
    /// The indexes of the right's columns that are added.
    added: Vec<usize>,
}

impl JoinLayout {
    pub fn new(
        left: &Schema,
        right: &Schema,
        keys: &[KeyPair],
        taken: &[usize],
        config: &JoinConfig,
    ) -> JoinLayout {
        let mut shared_keys = keys.to_vec();
        shared_keys.retain(|key| {
            left[key.left].name.to_lowercase() == right[key.right].name.to_lowercase()
        });

        let mut columns = left.to_vec();
        if config.how.keeps_unmatched_right() {
            // A row that is only on the right puts its key into the left's column.
            for key in &shared_keys {
                columns[key.left].ty = key.ty;
            }
        }

        let mut added = taken.to_vec();
        added.retain(|&index| shared_keys.iter().all(|key| key.right != index));
        for &index in &added {
            let mut column = right[index].clone();
            if left.position_ignoring_case(&column.name).is_some() {
                column.name += &config.suffix;
            }
            columns.push(column);
        }

        JoinLayout {
            left: left.clone(),
            right: right.clone(),
            output: Schema::from_iter(columns),
            keys: keys.to_vec(),
            shared_keys,
            added,
        }
    }

    /// Adds a row of `right`, or NULLs, to each row of `left`.
    pub fn join(&self, left: &Block, right: &Block, right_rows: Vec<Option<u32>>) -> Result<Block> {
        let mut arrays = Vec::new();
        for index in 0..self.left.len() {
            arrays.push(left.widened_array(index, self.output[index].ty)?);
        }

        let right_rows = UInt32Array::from(right_rows);
        for &index in &self.added {
            arrays.push(arrow_select::take::take(
                &right.arrays()[index],
                &right_rows,
                None,
            )?);
        }
        left.with_columns(self.output.clone(), arrays)
    }

    /// The result for rows that are only on the right.
    pub fn right_only(&self, right: &Block) -> Result<Block> {
        let mut arrays = Vec::new();
        for index in 0..self.left.len() {
            let ty = self.output[index].ty;
            arrays.push(match self.shared_key(index) {
                Some(key) => right.widened_array(key.right, ty)?,
                None => ColumnBuilder::null_array(ty, right.len()),
            });
        }

        arrays.extend(
            self.added
                .iter()
                .map(|&index| right.arrays()[index].clone()),
        );
        right.with_columns(self.output.clone(), arrays)
    }

    fn shared_key(&self, left_index: usize) -> Option<&KeyPair> {
        self.shared_keys.iter().find(|key| key.left == left_index)
    }

    pub fn needed_columns(&self, input: InputIndex, wanted: &ColumnNames) -> ColumnNames {
        if input == LEFT_INPUT {
            return wanted | &self.left.names_at(self.keys.iter().map(|key| key.left));
        }

        let added = self.output.names().skip(self.left.len()).zip(&self.added);
        let wanted = added
            .filter(|(name, _)| wanted.contains(*name))
            .map(|(_, &index)| index);
        self.right
            .names_at(wanted.chain(self.keys.iter().map(|key| key.right)))
    }

    pub fn lineage(&self, column: &str) -> ColumnLineage {
        let Some(position) = self
            .output
            .position(column)
            .and_then(|index| index.checked_sub(self.left.len()))
        else {
            return ColumnLineage::Passed;
        };

        let mut sources = vec![InputColumn::new(
            RIGHT_INPUT,
            &self.right[self.added[position]].name,
        )];
        for key in &self.keys {
            sources.push(InputColumn::new(LEFT_INPUT, &self.left[key.left].name));
        }
        ColumnLineage::From(sources)
    }
}
