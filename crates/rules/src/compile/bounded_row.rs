//! Decides whether a script's `row()` is certain to end soon, so that its steps need not be counted.
//! That is a script's fast path.
//!
//! Such a `row()` has no loop, and runs no other Lua code of the user's. It also calls no function
//! that needs its row's number.

use std::slice;

use super::{
    FallbackReason,
    ast::{Chunk, Expr, ExprKind, Statement, StatementKind, TableField},
    builtins::BuiltinKind,
    read_write_sets::ReadWriteSets,
};
use crate::{eval::operators::BinaryOp, lua_library};

type Check = Result<(), FallbackReason>;

pub(crate) fn check(chunk: &Chunk, has_modules: bool) -> Check {
    let Some(row_function) = chunk.find_global("row") else {
        return Ok(());
    };
    let assignments: Vec<&Statement> = chunk
        .body
        .iter()
        .filter(|statement| {
            ReadWriteSets::of(slice::from_ref(statement))
                .writes
                .contains(&row_function)
        })
        .collect();
    let Some(first) = assignments.first() else {
        return Ok(());
    };

    match first.as_function_definition() {
        Some((var, body)) if var == row_function && assignments.len() == 1 => {
            // A module shares the globals, so it could replace `row`.
            if has_modules {
                return FallbackReason::at(first.position, "a module");
            }
            if ReadWriteSets::of(body).writes.contains(&row_function) {
                return FallbackReason::at(first.position, "an assignment to `row`");
            }
            check_block(body)
        }
        _ => FallbackReason::at(
            first.position,
            "a `row` that is not one plain function definition",
        ),
    }
}

fn check_block(body: &[Statement]) -> Check {
    body.iter().try_for_each(check_statement)
}

fn check_statement(statement: &Statement) -> Check {
    let position = statement.position;
    match &statement.kind {
        StatementKind::Local { values, .. } | StatementKind::Return(values) => check_exprs(values),
        StatementKind::Assign { targets, values } => check_exprs(targets.iter().chain(values)),
        StatementKind::If {
            branches,
            otherwise,
        } => {
            for branch in branches {
                check_expr(&branch.condition)?;
                check_block(&branch.body)?;
            }
            check_block(otherwise)
        }
        StatementKind::Do(body) => check_block(body),
        StatementKind::Call(call) => check_expr(call),
        StatementKind::Goto(_) | StatementKind::Label(_) => FallbackReason::at(position, "`goto`"),
        StatementKind::While { .. }
        | StatementKind::Repeat { .. }
        | StatementKind::NumericFor { .. }
        | StatementKind::GenericFor { .. }
        | StatementKind::Break => FallbackReason::at(position, "a loop"),
    }
}

fn check_exprs<'e>(exprs: impl IntoIterator<Item = &'e Expr>) -> Check {
    exprs.into_iter().try_for_each(check_expr)
}

fn check_expr(expr: &Expr) -> Check {
    let position = expr.position;
    match &expr.kind {
        ExprKind::Binary(_, left, right)
        | ExprKind::And(left, right)
        | ExprKind::Or(left, right)
        | ExprKind::Index {
            table: left,
            key: right,
        } => check_exprs([&**left, right]),
        ExprKind::Unary(_, inner) | ExprKind::FirstResult(inner) => check_expr(inner),
        ExprKind::FunctionCall(function, _) if function.needs_vm() || function.needs_context() => {
            FallbackReason::at(position, function.name())
        }
        ExprKind::FunctionCall(_, args) | ExprKind::Lookup(_, args) => check_exprs(args),
        ExprKind::Table(fields) => check_exprs(fields.iter().flat_map(TableField::exprs)),
        ExprKind::Call { callee, args } => {
            check_callee(callee, args)?;
            check_exprs(args)
        }
        ExprKind::MethodCall {
            receiver,
            method,
            args,
        } => {
            if !is_never_a_table(receiver) || !is_bounded("string", method, args.get(1)) {
                return FallbackReason::at(position, format!("the method `{method}`"));
            }
            check_exprs(args.iter().chain([&**receiver]))
        }
        // A function that is never called does no harm.
        _ => Ok(()),
    }
}

fn check_callee(callee: &Expr, args: &[Expr]) -> Check {
    let position = callee.position;
    if let Some((library, name)) = callee.as_library_member() {
        if is_bounded(library, name, args.get(2)) {
            return Ok(());
        }
        return FallbackReason::at(position, format!("`{library}.{name}`"));
    }

    match callee.kind {
        ExprKind::LuaGlobal("assert" | "error" | "type") => Ok(()),
        ExprKind::LuaGlobal(name) => FallbackReason::at(position, format!("Lua's `{name}`")),
        ExprKind::Builtin(builtin) => match builtin.kind {
            BuiltinKind::Write | BuiltinKind::Halt => Ok(()),
            _ => FallbackReason::at(position, format!("`{}`", builtin.name)),
        },
        _ => FallbackReason::at(position, "a call of a Lua function"),
    }
}

/// Whether a member of a library runs no code of the user's. `gsub` would call its `replacement`.
fn is_bounded(library: &str, name: &str, replacement: Option<&Expr>) -> bool {
    lua_library::find_function(library, name).is_some()
        && (name != "gsub" || replacement.is_some_and(is_never_a_table))
}

/// Whether an expression is certainly neither a table, which could have methods of its own, nor a
/// function. This goes for expressions that have passed [`check_expr`].
fn is_never_a_table(expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::Literal(_)
        | ExprKind::Param(_)
        | ExprKind::Input(_)
        | ExprKind::Binary(BinaryOp::Concat, ..)
        | ExprKind::FunctionCall(..)
        | ExprKind::MethodCall { .. } => true,
        ExprKind::Call { callee, .. } => callee.as_library_member().is_some(),
        ExprKind::FirstResult(inner) => is_never_a_table(inner),
        ExprKind::Or(left, right) => is_never_a_table(left) && is_never_a_table(right),
        _ => false,
    }
}
