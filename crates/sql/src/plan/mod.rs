//! Rewrites the logical plan where DataFusion would give other rows than PostgreSQL, or none.
//!
//! | Module | Without it, DataFusion would |
//! |---|---|
//! | [`order`] | Drop the ORDER BY of a subquery |
//! | [`set_operations`] | Treat `EXCEPT ALL` and `INTERSECT ALL` like filters |
//! | [`subqueries`], [`correlation`] | Fail for most subqueries that read the outer query's columns |
//!
//! A rewritten node has the columns of the node that it replaces, by name and in order, so the
//! nodes above it need no change. The same holds for [`join_order`], which is only about speed.

mod correlation;
mod distinct_on;
mod estimate;
mod join_order;
mod order;
mod outer_rows;
mod set_operations;
mod subqueries;

use std::{cell::Cell, sync::Arc};

use datafusion::{
    common::{
        Column, DFSchema, NullEquality,
        tree_node::{Transformed, TreeNode},
    },
    config::ConfigOptions,
    error::Result,
    functions_window::row_number::row_number_udwf,
    logical_expr::{
        Expr, Filter, Join, JoinConstraint, JoinType, LogicalPlan, MaterializedCtePlan, Projection,
        SortExpr, Window, WindowFrame, expr::WindowFunction, expr_rewriter::NamePreserver,
        utils::conjunction,
    },
    optimizer::AnalyzerRule,
};

pub(crate) use self::join_order::arrange_joins;

/// The rule that applies all the rewrites. It runs before any types are coerced.
#[derive(Debug)]
pub(crate) struct Rewrites;

impl AnalyzerRule for Rewrites {
    fn name(&self) -> &str {
        "rowstep_rewrites"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let names = Names::default();

        let plan = rewrite_nodes(plan, &mut |node| distinct_on::separate_keys(node, &names))?;
        let plan = rewrite_nodes(plan, &mut |node| order::pass_to_reader(node, &names))?;
        let plan = order::sort_result(plan, &names)?;
        let plan = rewrite_nodes(plan, &mut |node| set_operations::rewrite(node, &names))?;
        let plan = rewrite_nodes(plan, &mut |node| subqueries::rewrite(node, &names))?;
        correlation::check_none_left(&plan)?;
        Ok(plan)
    }
}

/// Makes names for the columns that rewrites add.
#[derive(Default)]
struct Names {
    count: Cell<usize>,
}

impl Names {
    /// A column that no query can name, since the names in a query are in lower case.
    fn column(&self, purpose: &str) -> Column {
        self.count.set(self.count.get() + 1);
        Column::from_name(format!("{}_{}", purpose.to_uppercase(), self.count.get()))
    }
}

/// Rewrites each node of a plan and of its subqueries, after its inputs. The node's schema is up to
/// date when `rewrite` gets it.
pub(crate) fn rewrite_nodes(
    plan: LogicalPlan,
    rewrite: &mut dyn FnMut(LogicalPlan) -> Result<LogicalPlan>,
) -> Result<LogicalPlan> {
    // The scans of a stored WITH query have a copy of its schema.
    if let LogicalPlan::MaterializedCte(MaterializedCtePlan::Cte(mut stored)) = plan {
        stored.cte = Arc::new(rewrite_nodes(Arc::unwrap_or_clone(stored.cte), rewrite)?);

        let reader = Arc::unwrap_or_clone(stored.continuation);
        let reader = reader.transform_up_with_subqueries(|node| match node {
            LogicalPlan::MaterializedCte(MaterializedCtePlan::Scan(mut scan))
                if scan.id == stored.id =>
            {
                scan.schema = stored.cte.schema().clone();
                let node = LogicalPlan::MaterializedCte(MaterializedCtePlan::Scan(scan));
                Ok(Transformed::yes(node))
            }
            other => Ok(Transformed::no(other)),
        })?;
        stored.continuation = Arc::new(rewrite_nodes(reader.data, rewrite)?);
        return Ok(LogicalPlan::MaterializedCte(MaterializedCtePlan::Cte(
            stored,
        )));
    }

    let mut rewrite_part = |part| rewrite_nodes(part, rewrite).map(Transformed::yes);
    let plan = plan.map_subqueries(&mut rewrite_part)?.data;
    let plan = plan.map_children(&mut rewrite_part)?.data;
    rewrite(plan.recompute_schema()?)
}

/// Rewrites each expression of a node. The nodes above refer to an expression by its name, so that
/// is kept. The caller recomputes the node's schema, perhaps after it has changed the input.
pub(crate) fn rewrite_exprs(
    node: LogicalPlan,
    mut rewrite: impl FnMut(Expr) -> Result<Expr>,
) -> Result<LogicalPlan> {
    let has_named_exprs = matches!(
        node,
        LogicalPlan::Projection(_)
            | LogicalPlan::Aggregate(_)
            | LogicalPlan::Window(_)
            | LogicalPlan::Distinct(_)
    );
    let names = NamePreserver::new(&node);
    let mut rewrite_one = |expr: Expr| {
        if !has_named_exprs {
            return rewrite(expr).map(Transformed::yes);
        }
        let name = names.save(&expr);
        Ok(Transformed::yes(name.restore(rewrite(expr)?)))
    };

    let rewritten = node.map_expressions(|expr| {
        let expr = match expr {
            // A grouping set cannot have an alias, but each expression in it can.
            Expr::GroupingSet(_) => expr.map_children(&mut rewrite_one)?,
            _ => rewrite_one(expr)?,
        };
        // DataFusion would recompute the schema at once if it were told of a change.
        Ok(Transformed::no(expr.data))
    })?;
    Ok(rewritten.data)
}

/// Gives a node with one input another input.
fn with_input(node: LogicalPlan, input: LogicalPlan) -> Result<LogicalPlan> {
    let mut input = Some(input);
    let node = node.map_children(|old| Ok(Transformed::yes(input.take().unwrap_or(old))))?;
    node.data.recompute_schema()
}

pub(crate) fn column_exprs(schema: &DFSchema) -> Vec<Expr> {
    schema.columns().into_iter().map(Expr::Column).collect()
}

pub(crate) fn project(input: LogicalPlan, exprs: Vec<Expr>) -> Result<LogicalPlan> {
    Projection::try_new(exprs, Arc::new(input)).map(LogicalPlan::Projection)
}

/// Gives an expression the name of a column, with its table.
pub(crate) fn named(expr: Expr, column: &Column) -> Expr {
    match expr {
        Expr::Column(own) if own == *column => Expr::Column(own),
        other => other.alias_qualified(column.relation.clone(), &column.name),
    }
}

/// Leaves out the columns that a rewrite has added to a node with this schema.
fn with_columns_of(plan: LogicalPlan, schema: &DFSchema) -> Result<LogicalPlan> {
    project(plan, column_exprs(schema))
}

/// The column of a plan that has this unique name, with whatever table it now belongs to.
fn find_column(plan: &LogicalPlan, column: &Column) -> Result<Column> {
    let found = plan
        .schema()
        .qualified_field_with_unqualified_name(&column.name)?;
    Ok(Column::from(found))
}

fn filter(input: LogicalPlan, conditions: Vec<Expr>) -> Result<LogicalPlan> {
    match conjunction(conditions) {
        Some(condition) => Filter::try_new(condition, Arc::new(input)).map(LogicalPlan::Filter),
        None => Ok(input),
    }
}

fn join(
    left: LogicalPlan,
    right: LogicalPlan,
    join_type: JoinType,
    conditions: Vec<Expr>,
) -> Result<LogicalPlan> {
    let join = Join::try_new(
        Arc::new(left),
        Arc::new(right),
        Vec::new(),
        conjunction(conditions),
        join_type,
        JoinConstraint::On,
        NullEquality::NullEqualsNothing,
        false,
    );
    join.map(LogicalPlan::Join)
}

/// Adds a column that numbers the rows of each partition from 1.
fn number_rows(
    input: LogicalPlan,
    partition_by: Vec<Expr>,
    order_by: Vec<SortExpr>,
    column: &Column,
) -> Result<LogicalPlan> {
    let mut row_number = WindowFunction::new(row_number_udwf(), Vec::new());
    row_number.params.partition_by = partition_by;
    row_number.params.order_by = order_by;
    row_number.params.window_frame = WindowFrame::new(Some(true));

    let expr = named(Expr::from(row_number), column);
    Window::try_new(vec![expr], Arc::new(input)).map(LogicalPlan::Window)
}
