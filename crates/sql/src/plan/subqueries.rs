//! Turns subqueries and lateral joins into plain joins.
//!
//! This module finds the subqueries in each kind of node, and `outer_rows` makes their joins.
//!
//! Only a subquery for one value that reads no outer column is left to DataFusion. Inner subqueries
//! are rewritten first.

use std::sync::Arc;

use datafusion::{
    common::{
        DFSchema, plan_err,
        tree_node::{Transformed, TreeNode, TreeNodeRecursion},
    },
    error::Result,
    logical_expr::{
        Distinct, Expr, Filter, Join, JoinType, LogicalPlan, utils::split_conjunction_owned,
    },
};

use super::{
    Names, column_exprs,
    correlation::{Domain, Outer, outer_columns},
    filter, named,
    outer_rows::{OuterRows, reads_only_outer_columns},
    project, rewrite_exprs, with_columns_of, with_input,
};

pub(super) fn rewrite(node: LogicalPlan, names: &Names) -> Result<LogicalPlan> {
    // DataFusion wraps a lateral subquery in a node of its own.
    let node = node.map_children(|input| match input {
        LogicalPlan::Subquery(lateral) => Ok(Transformed::yes((*lateral.subquery).clone())),
        other => Ok(Transformed::no(other)),
    })?;
    let node = node.data;
    if let LogicalPlan::Aggregate(aggregate) = &node
        && aggregate.aggr_expr.iter().any(reads_only_outer_columns)
    {
        return plan_err!(
            "an aggregate in a subquery must read a column of the subquery; \
             move it into the outer query"
        );
    }
    if let LogicalPlan::Join(join) = node {
        return rewrite_join(join, names);
    }
    if !node.expressions().iter().any(has_subquery) {
        return Ok(node);
    }

    let schema = node.schema().clone();
    let rewritten = match node {
        LogicalPlan::Filter(filter) => rewrite_filter(filter, names)?,
        _ if node.inputs().len() != 1 || matches!(node, LogicalPlan::Limit(_)) => {
            return plan_err!("a subquery is not supported here; move it into a WITH query");
        }
        _ => {
            let mut rows = OuterRows::new(node.inputs()[0].clone(), names);
            let node = rewrite_exprs(node, |expr| rows.replace_subqueries(expr))?;
            rows.finish(|input| with_input(node, input))?
        }
    };
    with_columns_of(rewritten, &schema)
}

pub(super) fn subquery_of(expr: &Expr) -> Option<&LogicalPlan> {
    let subquery = match expr {
        Expr::ScalarSubquery(subquery) => subquery,
        Expr::Exists(exists) => &exists.subquery,
        Expr::InSubquery(test) => &test.subquery,
        Expr::SetComparison(test) => &test.subquery,
        _ => return None,
    };
    Some(&subquery.subquery)
}

/// Whether an expression is a subquery that must become a join.
pub(super) fn is_subquery(expr: &Expr) -> bool {
    match expr {
        Expr::Exists(_) | Expr::InSubquery(_) | Expr::SetComparison(_) => true,
        Expr::ScalarSubquery(scalar) => !outer_columns(&scalar.subquery).is_empty(),
        _ => false,
    }
}

fn has_subquery(expr: &Expr) -> bool {
    expr.exists(|part| Ok(is_subquery(part))).unwrap_or(false)
}

fn rewrite_filter(node: Filter, names: &Names) -> Result<LogicalPlan> {
    let (with_subqueries, plain) = split_conjunction_owned(node.predicate)
        .into_iter()
        .partition::<Vec<_>, _>(has_subquery);
    let input = filter(Arc::unwrap_or_clone(node.input), plain)?;

    let mut rows = OuterRows::new(input, names);
    for condition in with_subqueries {
        rows.keep_where(condition)?;
    }
    rows.finish(Ok)
}

fn rewrite_join(mut node: Join, names: &Names) -> Result<LogicalPlan> {
    let schema = node.schema.clone();
    let Some(condition) = node.filter.take_if(|condition| has_subquery(condition)) else {
        return rewrite_lateral(node, names);
    };

    if node.join_type == JoinType::Inner {
        let pairs = Arc::new(rewrite_lateral(node, names)?);
        let filtered = rewrite_filter(Filter::try_new(condition, pairs)?, names)?;
        return with_columns_of(filtered, &schema);
    }

    // An outer join must know the value before it pairs the rows, so one side has to compute it.
    let mut left = OuterRows::new((*node.left).clone(), names);
    let mut right = OuterRows::new((*node.right).clone(), names);
    let condition = condition.transform_down(|part| {
        if !is_subquery(&part) {
            return Ok(Transformed::no(part));
        }
        let value = if !reads_any_of(&part, node.right.schema())? {
            left.replace_subqueries(part)?
        } else if !reads_any_of(&part, node.left.schema())? {
            right.replace_subqueries(part)?
        } else {
            return plan_err!(
                "a subquery in the ON of an outer join can read only one side of the join; \
                 use LEFT JOIN LATERAL, with the condition in its WHERE"
            );
        };
        Ok(Transformed::new(value, true, TreeNodeRecursion::Jump))
    })?;

    node.filter = Some(condition.data);
    node.left = Arc::new(left.finish(Ok)?);
    node.right = Arc::new(right.finish(Ok)?);
    let LogicalPlan::Join(node) = LogicalPlan::Join(node).recompute_schema()? else {
        return plan_err!("this join cannot be planned");
    };
    with_columns_of(rewrite_lateral(node, names)?, &schema)
}

/// Whether an expression, or a subquery in it, reads any column of this schema.
fn reads_any_of(expr: &Expr, schema: &DFSchema) -> Result<bool> {
    expr.exists(|part| {
        if let Expr::Column(column) = part {
            return Ok(schema.has_column(column));
        }
        let Some(subquery) = subquery_of(part) else {
            return Ok(false);
        };
        let columns = outer_columns(subquery);
        Ok(columns.iter().any(|column| schema.has_column(column)))
    })
}

/// Rewrites a join if its right side reads the columns of its left side.
fn rewrite_lateral(node: Join, names: &Names) -> Result<LogicalPlan> {
    let mut rows = OuterRows::new((*node.left).clone(), names);
    if rows.outer().columns_read_by(&node.right).is_empty() {
        return Ok(LogicalPlan::Join(node));
    }
    if !matches!(
        node.join_type,
        JoinType::Inner | JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti
    ) {
        return plan_err!("the right side of a RIGHT or FULL JOIN cannot read the left side");
    }
    if node.join_type == JoinType::Inner && expands_one_row(&node.right) {
        return expand_each_row(node, names);
    }

    let mut right = rows.by_domain(Arc::unwrap_or_clone(node.right))?;
    right.conditions.extend(node.filter);
    rows.join(right, node.join_type)?;
    with_columns_of(rows.finish(Ok)?, &node.schema)
}

/// Whether a plan reads no table and keeps no state, as `unnest(tags)` does.
fn expands_one_row(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::EmptyRelation(_) => true,
        LogicalPlan::Projection(_)
        | LogicalPlan::Filter(_)
        | LogicalPlan::SubqueryAlias(_)
        | LogicalPlan::Unnest(_) => expands_one_row(plan.inputs()[0]),
        _ => false,
    }
}

/// Feeds the left side's rows through the right side. That needs no join, and keeps their order.
fn expand_each_row(node: Join, names: &Names) -> Result<LogicalPlan> {
    let left_columns = node.left.schema().columns();
    let right_columns = column_exprs(node.right.schema());
    let outer = Outer {
        schema: node.left.schema().clone(),
        names,
    };
    let domain = Domain {
        outer: &outer,
        rows: Arc::unwrap_or_clone(node.left),
        columns: left_columns.clone(),
        is_distinct: false,
    };
    let expanded = domain.evaluate(Arc::unwrap_or_clone(node.right))?;

    let pairs = expanded.columns.into_iter().zip(&left_columns);
    let exprs = pairs.map(|(value, name)| named(Expr::Column(value), name));
    let pairs = project(expanded.plan, exprs.chain(right_columns).collect())?;
    filter(pairs, node.filter.into_iter().collect())
}

/// Whether a plan gives the same rows each time it runs.
pub(super) fn is_repeatable(plan: &LogicalPlan) -> Result<bool> {
    let may_differ = plan.exists(|node| {
        Ok(match node {
            // These can depend on the order in which their rows arrive.
            LogicalPlan::Limit(_)
            | LogicalPlan::Window(_)
            | LogicalPlan::Aggregate(_)
            | LogicalPlan::Distinct(Distinct::On(_)) => true,
            _ => node.expressions().iter().any(Expr::is_volatile),
        })
    })?;
    Ok(!may_differ)
}
