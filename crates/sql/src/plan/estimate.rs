//! Guesses how many rows a plan gives, from the sizes of its tables and the shapes of its filters.
//!
//! A join is taken to follow a foreign key. Without filters it then has as many rows as its larger
//! input, and a filter on either input removes its share of those rows.

use datafusion::{
    datasource::source_as_provider,
    logical_expr::{BinaryExpr, Expr, Join, JoinType, LogicalPlan, Operator, TableScan},
};

use crate::table_provider::InputTable;

/// For a list of values, a table function or a stored WITH query.
const UNKNOWN_TABLE_ROWS: f64 = 1000.0;
const ROWS_PER_GROUP: f64 = 10.0;

/// The shares of the rows that are taken to pass a test.
const EQUALITY_SHARE: f64 = 0.1;
const OTHER_TEST_SHARE: f64 = 0.4;

#[derive(Clone, Copy)]
pub(super) struct Estimate {
    /// How many rows there would be without any filter.
    unfiltered_rows: f64,
    /// The share of those rows that the filters keep.
    share: f64,
}

impl Estimate {
    pub fn of(plan: &LogicalPlan) -> Estimate {
        match plan {
            LogicalPlan::TableScan(scan) => Estimate::unfiltered(table_rows(scan)),
            LogicalPlan::Filter(filter) => {
                Estimate::of(&filter.input).filtered(passing_share(&filter.predicate))
            }
            LogicalPlan::Join(join) => Estimate::of_join(join),
            LogicalPlan::Aggregate(all) if all.group_expr.is_empty() => Estimate::unfiltered(1.0),
            LogicalPlan::Aggregate(groups) => {
                Estimate::unfiltered(Estimate::of(&groups.input).rows() / ROWS_PER_GROUP)
            }
            _ => match plan.inputs()[..] {
                [] => Estimate::unfiltered(UNKNOWN_TABLE_ROWS),
                [input] => Estimate::of(input),
                ref inputs => {
                    let rows = inputs.iter().map(|input| Estimate::of(input).rows());
                    Estimate::unfiltered(rows.sum())
                }
            },
        }
    }

    fn of_join(join: &Join) -> Estimate {
        let left = Estimate::of(&join.left);
        let right = Estimate::of(&join.right);

        match join.join_type {
            JoinType::Inner if join.on.is_empty() => {
                Estimate::unfiltered(left.rows() * right.rows())
            }
            JoinType::Inner => Estimate {
                unfiltered_rows: left.unfiltered_rows.max(right.unfiltered_rows),
                share: left.share * right.share,
            },
            JoinType::LeftSemi => left.filtered(right.share),
            JoinType::RightSemi => right.filtered(left.share),
            JoinType::LeftAnti | JoinType::LeftMark => left,
            JoinType::RightAnti | JoinType::RightMark => right,
            JoinType::Left | JoinType::Right | JoinType::Full => {
                Estimate::unfiltered(left.rows().max(right.rows()))
            }
        }
    }

    fn unfiltered(rows: f64) -> Estimate {
        Estimate {
            unfiltered_rows: rows,
            share: 1.0,
        }
    }

    fn filtered(self, share: f64) -> Estimate {
        Estimate {
            share: self.share * share,
            ..self
        }
    }

    pub fn rows(self) -> f64 {
        self.unfiltered_rows * self.share
    }

    pub fn is_filtered(self) -> bool {
        self.share < 1.0
    }
}

fn table_rows(scan: &TableScan) -> f64 {
    if let Ok(provider) = source_as_provider(&scan.source)
        && let Some(table) = provider.downcast_ref::<InputTable>()
    {
        return table.estimated_rows() as f64;
    }
    UNKNOWN_TABLE_ROWS
}

fn passing_share(condition: &Expr) -> f64 {
    match condition {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
            Operator::And => passing_share(left) * passing_share(right),
            Operator::Or => (passing_share(left) + passing_share(right)).min(1.0),
            Operator::Eq => EQUALITY_SHARE,
            Operator::NotEq => 1.0 - EQUALITY_SHARE,
            _ => OTHER_TEST_SHARE,
        },
        Expr::Like(like) if like.negated => 1.0 - EQUALITY_SHARE,
        Expr::Like(_) => EQUALITY_SHARE,
        Expr::IsNotNull(_) => 1.0,
        _ => OTHER_TEST_SHARE,
    }
}
