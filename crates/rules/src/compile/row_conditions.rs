//! Finds the comparisons at the start of a condition by which a source can skip rows.

use rowstep_core::{ColumnCondition, ColumnType, Schema, Value, ValueTest};

use super::ast::{Chunk, Expr, ExprKind, StatementKind};
use crate::eval::operators::{BinaryOp, UnaryOp};

/// A row that fails one of these makes the condition false, before anything could fail or have an
/// effect. For `IN.year == 2026 and f(IN.a) and IN.b > 0`, that is only the first comparison.
pub(crate) fn find(condition: &Chunk, input: &Schema) -> Vec<ColumnCondition> {
    let mut found = Vec::new();

    // A function may use the number of its row, which a skipped row would change.
    if !condition.needs_call_context()
        && let [statement] = &condition.body[..]
        && let StatementKind::Assign { values, .. } = &statement.kind
    {
        collect(&values[0], input, &mut found);
    }
    found
}

/// Returns false at the first part that is no such comparison.
fn collect(expr: &Expr, input: &Schema, found: &mut Vec<ColumnCondition>) -> bool {
    match &expr.kind {
        ExprKind::Unary(UnaryOp::Condition, inner) => collect(inner, input, found),
        ExprKind::And(left, right) => collect(left, input, found) && collect(right, input, found),
        _ => comparison(expr, input)
            .map(|condition| found.push(condition))
            .is_some(),
    }
}

fn comparison(expr: &Expr, input: &Schema) -> Option<ColumnCondition> {
    let ExprKind::Binary(op, left, right) = &expr.kind else {
        return None;
    };
    let ExprKind::Input(index) = left.kind else {
        return None;
    };
    let column = &input[index];
    let value = right.as_constant()?.clone();

    let is_exact = !matches!(column.ty, ColumnType::Float | ColumnType::Numeric)
        && !matches!(value, Value::Float(_));
    if !is_exact || !matches!(Value::sample(column.ty).compare(&value), Ok(Some(_))) {
        return None;
    }

    let test = match op {
        BinaryOp::Equal => ValueTest::OneOf(vec![value]),
        BinaryOp::Less => ValueTest::Below(value),
        BinaryOp::LessOrEqual => ValueTest::AtMost(value),
        BinaryOp::Greater => ValueTest::Above(value),
        BinaryOp::GreaterOrEqual => ValueTest::AtLeast(value),
        _ => return None,
    };
    Some(ColumnCondition {
        column: column.name.clone(),
        test,
    })
}
