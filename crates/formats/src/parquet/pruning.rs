//! Chooses the parts of a Parquet file to decode: the fields that hold the wanted columns, and the
//! row groups whose statistics allow a wanted row.
//!
//! A *field* is a top-level entry of the file's schema. It holds one or more of Parquet's leaves,
//! and is flattened to one or more of Rowstep's columns.

use std::{collections::VecDeque, ops::Range};

use parquet::{
    arrow::arrow_reader::statistics::StatisticsConverter, file::metadata::RowGroupMetaData,
};
use rowstep_core::{ColumnType, ValueTest};

use super::{
    leaf::{Annotation, Leaf},
    metadata::Footer,
    nested::column_count,
};

/// The fields to decode, and what their batches then hold.
pub(super) struct Projection {
    pub fields: Vec<usize>,
    /// One for each leaf of those fields.
    pub annotations: Vec<Annotation>,
    /// For each wanted column, its index among the columns of those fields. The columns that the
    /// file does not store come after them.
    pub positions: Vec<usize>,
}

impl Projection {
    pub fn new(footer: &Footer, wanted_columns: &[usize]) -> Projection {
        let field_of_column = fields_of_columns(footer);
        let mut fields: Vec<usize> = wanted_columns
            .iter()
            .filter_map(|&column| field_of_column.get(column).copied())
            .collect();
        fields.sort_unstable();
        fields.dedup();

        let is_read = |field: usize| fields.binary_search(&field).is_ok();
        let skipped_columns: Vec<usize> = (0..field_of_column.len())
            .filter(|&column| !is_read(field_of_column[column]))
            .collect();
        let positions = wanted_columns
            .iter()
            .map(|&column| column - skipped_columns.partition_point(|&skipped| skipped < column))
            .collect();

        let leaves = footer.metadata.parquet_schema();
        let annotations = (0..leaves.num_columns())
            .filter(|&leaf| is_read(leaves.get_column_root_idx(leaf)))
            .map(|leaf| footer.annotations[leaf])
            .collect();

        Projection {
            fields,
            annotations,
            positions,
        }
    }
}

/// For each column that the file stores, the index of its field.
fn fields_of_columns(footer: &Footer) -> Vec<usize> {
    let mut fields = Vec::new();
    for (index, field) in footer.metadata.schema().fields().iter().enumerate() {
        fields.resize(fields.len() + column_count(field.data_type()), index);
    }
    fields
}

/// For each row group, whether its statistics prove that no value of a stored column passes a test.
/// `None` if the column has no statistics that can be trusted.
pub(super) fn excluded_groups(
    footer: &Footer,
    column: usize,
    test: &ValueTest,
) -> Option<Vec<bool>> {
    let field_index = *fields_of_columns(footer).get(column)?;
    let field = footer.metadata.schema().field(field_index);
    let leaves = footer.metadata.parquet_schema();
    let leaf =
        (0..leaves.num_columns()).find(|&leaf| leaves.get_column_root_idx(leaf) == field_index)?;

    // Writers do not agree on the order of INT96 values. An annotated leaf is converted to a text
    // that has another order than its bytes.
    let is_int96 = leaves.column(leaf).physical_type() == parquet::basic::Type::INT96;
    if field.data_type().is_nested() || is_int96 || footer.annotations[leaf] != Annotation::None {
        return None;
    }

    let groups = footer.metadata.metadata().row_groups();
    let converter = StatisticsConverter::from_column_index(leaf, field, leaves).ok()?;
    let mins = Leaf::new(&converter.row_group_mins(groups).ok()?, Annotation::None).ok()?;
    let maxes = Leaf::new(&converter.row_group_maxes(groups).ok()?, Annotation::None).ok()?;
    if !mins.is_exact() || !maxes.is_exact() || mins.column.ty == ColumnType::Float {
        return None;
    }

    let mut excluded = Vec::new();
    for (index, group) in groups.iter().enumerate() {
        // The statistics of old writers compare all bytes as signed.
        let statistics = group.column(leaf).statistics();
        let is_trusted = statistics.is_some_and(|statistics| !statistics.is_min_max_deprecated());
        excluded.push(is_trusted && test.excludes_range(&mins.get(index), &maxes.get(index)));
    }
    Some(excluded)
}

/// Consecutive row groups that are read.
pub(super) struct GroupRun {
    pub groups: Range<usize>,
    /// The positions of their rows in the file, counting from 0.
    pub rows: Range<u64>,
}

impl GroupRun {
    /// A run for each of its groups that has rows.
    pub fn single_groups(&self, groups: &[RowGroupMetaData]) -> Vec<GroupRun> {
        let mut runs = Vec::new();
        let mut start = self.rows.start;

        for index in self
            .groups
            .clone()
            .filter(|&index| groups[index].num_rows() > 0)
        {
            let end = start.saturating_add(groups[index].num_rows() as u64);
            runs.push(GroupRun {
                groups: index..index + 1,
                rows: start..end,
            });
            start = end;
        }
        runs
    }
}

/// The runs of groups that are not skipped. Each run has at least one row.
pub(super) fn group_runs(groups: &[RowGroupMetaData], is_skipped: &[bool]) -> VecDeque<GroupRun> {
    let mut runs: VecDeque<GroupRun> = VecDeque::new();
    let mut start: u64 = 0;

    for (index, group) in groups.iter().enumerate() {
        let end = start.saturating_add(group.num_rows() as u64);
        match runs.back_mut() {
            _ if is_skipped[index] => {}
            Some(run) if run.groups.end == index => {
                run.groups.end += 1;
                run.rows.end = end;
            }
            _ => runs.push_back(GroupRun {
                groups: index..index + 1,
                rows: start..end,
            }),
        }
        start = end;
    }

    runs.retain(|run| !run.rows.is_empty());
    runs
}
