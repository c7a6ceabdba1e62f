//! Arranges the joins of an optimized plan so that they hold and look up few rows.
//!
//! DataFusion joins the tables in the order in which the query names them. Two changes to that
//! order pay off even if the estimates are rough:
//!
//! 1. A join with a small, filtered input moves down to the one table that it matches, so that the
//!    joins after it get fewer rows.
//! 2. The smaller input of each join becomes its left one, which a hash join holds in memory.

use std::{collections::HashSet, sync::Arc};

use datafusion::{
    common::{Column, tree_node::Transformed},
    error::Result,
    logical_expr::{Expr, Join, JoinType, LogicalPlan, Projection},
};

use super::{column_exprs, estimate::Estimate, filter, project, with_columns_of};

pub(crate) fn arrange_joins(plan: LogicalPlan) -> Result<LogicalPlan> {
    let plan = plan.transform_down_with_subqueries(|node| replace_join(node, moved_down))?;
    let plan = plan
        .data
        .transform_up_with_subqueries(|node| replace_join(node, with_smaller_input_first))?;
    Ok(plan.data)
}

fn replace_join(
    node: LogicalPlan,
    rewrite: fn(&Join) -> Option<LogicalPlan>,
) -> Result<Transformed<LogicalPlan>> {
    if let LogicalPlan::Join(join) = &node
        && !join.null_aware
        && let Some(replacement) = rewrite(join)
        // This fails if two columns that used to be apart have the same name.
        && let Ok(replacement) = with_columns_of(replacement, &join.schema)
    {
        return Ok(Transformed::yes(replacement));
    }
    Ok(Transformed::no(node))
}

fn with_smaller_input_first(join: &Join) -> Option<LogicalPlan> {
    let is_left_larger = Estimate::of(&join.left).rows() > Estimate::of(&join.right).rows();
    if !is_left_larger || !join.join_type.supports_swap() {
        return None;
    }

    rebuild(Join {
        left: join.right.clone(),
        right: join.left.clone(),
        on: join
            .on
            .iter()
            .map(|(a, b)| (b.clone(), a.clone()))
            .collect(),
        join_type: join.join_type.swap(),
        ..join.clone()
    })
}

fn moved_down(join: &Join) -> Option<LogicalPlan> {
    let can_move = match join.join_type {
        JoinType::Inner => true,
        JoinType::LeftSemi => join.filter.is_none(),
        _ => false,
    };
    let lookup = Estimate::of(&join.right);
    if !can_move || join.on.is_empty() || !lookup.is_filtered() {
        return None;
    }

    let mover = JoinMover {
        join,
        key_columns: join
            .on
            .iter()
            .flat_map(|(key, _)| key.column_refs())
            .collect(),
        min_rows: lookup.rows(),
        max_rows: Estimate::of(&join.left).rows(),
    };
    let moved = mover.attach_below(&join.left, false)?;

    // The rest of the join's condition may read any of the tables, so it stays where it was.
    filter(moved, join.filter.iter().cloned().collect()).ok()
}

/// Looks for the part of a join's left input that has all its keys.
struct JoinMover<'a> {
    join: &'a Join,
    key_columns: HashSet<&'a Column>,
    /// The part must be larger than what it is joined to.
    min_rows: f64,
    /// The join must not look up more rows than it did before.
    max_rows: f64,
}

impl JoinMover<'_> {
    /// `plan` with the join attached to a part of it, or `None` if that would not help.
    fn attach_below(&self, plan: &LogicalPlan, has_passed_a_join: bool) -> Option<LogicalPlan> {
        match plan {
            LogicalPlan::Projection(projection) if only_selects_columns(projection) => {
                let input = self.attach_below(&projection.input, has_passed_a_join)?;
                let mut columns = projection.expr.clone();
                if self.join.join_type == JoinType::Inner {
                    columns.extend(column_exprs(self.join.right.schema()));
                }
                project(input, columns).ok()
            }
            LogicalPlan::Join(inner) if inner.join_type == JoinType::Inner => {
                let mut inner = inner.clone();
                if self.has_keys(&inner.left) {
                    inner.left = Arc::new(self.attach_below(&inner.left, true)?);
                } else if self.has_keys(&inner.right) {
                    inner.right = Arc::new(self.attach_below(&inner.right, true)?);
                } else {
                    return None;
                }
                rebuild(inner)
            }
            _ => {
                let rows = Estimate::of(plan).rows();
                if !has_passed_a_join || !(self.min_rows..=self.max_rows).contains(&rows) {
                    return None;
                }
                rebuild(Join {
                    left: Arc::new(plan.clone()),
                    filter: None,
                    ..self.join.clone()
                })
            }
        }
    }

    fn has_keys(&self, plan: &LogicalPlan) -> bool {
        let schema = plan.schema();
        self.key_columns.iter().all(|key| schema.has_column(key))
    }
}

fn only_selects_columns(projection: &Projection) -> bool {
    let is_column = |expr| matches!(expr, &Expr::Column(_));
    projection.expr.iter().all(is_column)
}

/// Gives a join the schema of its new inputs. `None` if two of its columns would have one name.
fn rebuild(join: Join) -> Option<LogicalPlan> {
    LogicalPlan::Join(join).recompute_schema().ok()
}
