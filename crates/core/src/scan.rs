//! What a run or a query needs of a source, so that the source can leave the rest unread.

use std::{cmp::Ordering, collections::BTreeSet};

use crate::{Block, Column, Result, Schema, Value};

pub type ColumnNames = BTreeSet<String>;

/// A source may ignore any part of a request. Whoever asks still has to find the columns by name,
/// and to filter the rows.
#[derive(Clone, Debug)]
pub struct ScanRequest {
    /// The columns that are read. A name that the source does not have is ignored.
    pub columns: ColumnNames,
    /// A row is needed only if it meets all of these.
    pub conditions: Vec<ColumnCondition>,
    pub purpose: ScanPurpose,
}

impl ScanRequest {
    /// The indexes of the columns to read. `is_checked` says whether a run has to read a column in
    /// order to check its values.
    pub fn column_indexes(
        &self,
        schema: &Schema,
        is_checked: impl Fn(&Column) -> bool,
    ) -> Vec<usize> {
        let is_read = |column: &Column| {
            self.columns.contains(&column.name)
                || (self.purpose == ScanPurpose::Run && is_checked(column))
        };
        (0..schema.len())
            .filter(|&index| is_read(&schema[index]))
            .collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScanPurpose {
    /// A column that nothing reads is still checked against the type that the project states.
    Run,
    /// No other columns are checked, and one piece of work may give several blocks.
    Query,
}

/// The work that produces some rows of a table. Any thread may run it.
pub type ScanTask = Box<dyn FnOnce() -> Result<Vec<Block>> + Send>;

/// The rows of one table. A query may scan them several times.
pub trait TableSource: Send + Sync {
    /// The tasks that produce the rows, in order. They may give more than the request needs.
    fn scan(&self, request: &ScanRequest) -> Result<Box<dyn Iterator<Item = ScanTask> + Send>>;

    /// The planner uses this to choose the order of a join.
    fn estimated_rows(&self) -> usize;
}

impl TableSource for Vec<Block> {
    fn scan(&self, _request: &ScanRequest) -> Result<Box<dyn Iterator<Item = ScanTask> + Send>> {
        let tasks = self
            .clone()
            .into_iter()
            .map(|block| Box::new(|| Ok(vec![block])) as ScanTask);
        Ok(Box::new(tasks))
    }

    fn estimated_rows(&self) -> usize {
        self.iter().map(Block::len).sum()
    }
}

/// Compares a column with constants of the column's type. A NULL meets no condition.
#[derive(Clone, Debug)]
pub struct ColumnCondition {
    pub column: String,
    pub test: ValueTest,
}

#[derive(Clone, Debug)]
pub enum ValueTest {
    OneOf(Vec<Value<'static>>),
    Below(Value<'static>),
    AtMost(Value<'static>),
    Above(Value<'static>),
    AtLeast(Value<'static>),
}

impl ValueTest {
    /// Whether it is certain that no value from `min` to `max` passes. A bound that is NULL is
    /// unknown, and proves nothing.
    pub fn excludes_range(&self, min: &Value, max: &Value) -> bool {
        let min_is = |order: fn(Ordering) -> bool, value| has_order(min, order, value);
        let max_is = |order: fn(Ordering) -> bool, value| has_order(max, order, value);

        match self {
            ValueTest::OneOf(values) => values
                .iter()
                .all(|value| min_is(Ordering::is_gt, value) || max_is(Ordering::is_lt, value)),
            ValueTest::Below(value) => min_is(Ordering::is_ge, value),
            ValueTest::AtMost(value) => min_is(Ordering::is_gt, value),
            ValueTest::Above(value) => max_is(Ordering::is_le, value),
            ValueTest::AtLeast(value) => max_is(Ordering::is_lt, value),
        }
    }
}

fn has_order(left: &Value, is_expected: fn(Ordering) -> bool, right: &Value) -> bool {
    matches!(left.compare(right), Ok(Some(order)) if is_expected(order))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_is_excluded_exactly_if_none_of_its_values_passes() {
        for n in 0..8 {
            let value = || Value::Integer(n);
            let cases: [(ValueTest, &dyn Fn(i64) -> bool); 5] = [
                (ValueTest::OneOf(vec![value(), Value::Integer(9)]), &|x| {
                    x == n
                }),
                (ValueTest::Below(value()), &|x| x < n),
                (ValueTest::AtMost(value()), &|x| x <= n),
                (ValueTest::Above(value()), &|x| x > n),
                (ValueTest::AtLeast(value()), &|x| x >= n),
            ];

            for (test, passes) in cases {
                let is_excluded = test.excludes_range(&Value::Integer(2), &Value::Integer(5));
                assert_eq!(is_excluded, !(2..=5).any(passes), "{test:?}");
                assert!(!test.excludes_range(&Value::Null, &Value::Null));
            }
        }
    }
}
