//! Translates expressions, apart from calls of Lua functions.

use rowstep_core::TextPosition;

use super::{Meaning, Object, Term, TermKind, Translation, Translator, calls::Wanted};
use crate::{
    compile::{
        FallbackReason,
        ast::{Expr, ExprKind},
    },
    eval::operators::{BinaryOp, UnaryOp},
    functions::Function,
};

impl<'a> Meaning<'a> {
    pub(super) fn into_term(self, position: TextPosition) -> Translation<Term> {
        match self {
            Meaning::Value(term) => Ok(term),
            Meaning::Object(Object::Table(_)) => FallbackReason::at(position, "a table as a value"),
            Meaning::Object(Object::Global(name)) => {
                FallbackReason::at(position, format!("Lua's `{name}`"))
            }
            Meaning::Object(_) => FallbackReason::at(position, "a function as a value"),
        }
    }
}

impl<'a> Translator<'a> {
    /// Translates an expression that must be a value.
    pub(super) fn term(&mut self, expr: &'a Expr) -> Translation<Term> {
        self.expr(expr)?.into_term(expr.position)
    }

    /// Of a call with several results, this gives the first.
    pub(super) fn expr(&mut self, expr: &'a Expr) -> Translation<Meaning<'a>> {
        self.nested(expr.position, |this| this.expr_by_kind(expr))
    }

    fn expr_by_kind(&mut self, expr: &'a Expr) -> Translation<Meaning<'a>> {
        let position = expr.position;
        let object = match &expr.kind {
            ExprKind::Var(var) => return Ok(self.variables.read(*var, position)),
            ExprKind::FirstResult(call) => return self.expr(call),
            ExprKind::Index { table, key } => return self.index(table, key),
            ExprKind::Call { .. } | ExprKind::MethodCall { .. } => {
                return Ok(self.call(expr, Wanted::AtLeast(1))?.swap_remove(0));
            }
            ExprKind::Module(module) => {
                let mut steps = Vec::new();
                let result = self.load_module(module, position, &mut steps)?;
                if !steps.is_empty() {
                    return FallbackReason::at(position, "a `require` inside an expression");
                }
                return Ok(result.map_or_else(Meaning::nil, Meaning::Object));
            }
            ExprKind::Table(fields) => self.table(fields)?,
            ExprKind::LuaGlobal(name) => Object::Global(name),
            ExprKind::Function(function) => Object::Function(function),
            ExprKind::Closure(closure) => Object::Closure {
                closure,
                frame: self.variables.frame,
            },
            _ => return Ok(Meaning::Value(Term::new(self.value(expr)?, position))),
        };
        Ok(Meaning::Object(object))
    }

    /// Translates the kinds of expression that cannot be an object.
    fn value(&mut self, expr: &'a Expr) -> Translation<TermKind> {
        let position = expr.position;
        Ok(match &expr.kind {
            ExprKind::Literal(value) | ExprKind::Param(value) => TermKind::Constant(value.clone()),
            ExprKind::Input(column) => TermKind::Input(*column),
            ExprKind::Binary(op, left, right) => binary(*op, self.term(left)?, self.term(right)?),
            ExprKind::Unary(op, operand) => unary(*op, self.term(operand)?),
            ExprKind::And(left, right) | ExprKind::Or(left, right) => {
                let left = Box::new(self.term(left)?);
                let right = Box::new(self.in_new_region(|this| this.term(right))?);
                match expr.kind {
                    ExprKind::And(..) => TermKind::And(left, right),
                    _ => TermKind::Or(left, right),
                }
            }
            ExprKind::FunctionCall(function, args) => {
                let args = self.arguments(args, position)?;
                function_call(function, args, position)?
            }
            ExprKind::Lookup(column, args) => {
                TermKind::Lookup(column.clone(), self.arguments(args, position)?)
            }
            ExprKind::Record(record) => {
                return FallbackReason::at(position, format!("{} as a table", record.name()));
            }
            ExprKind::Bytes(_) => {
                return FallbackReason::at(position, "a string that is not UTF-8");
            }
            _ => return FallbackReason::at(position, "`...`"),
        })
    }
}

pub(super) fn function_call(
    function: &'static Function,
    args: Vec<Term>,
    position: TextPosition,
) -> Translation<TermKind> {
    if function.needs_vm() || function.check_arity(args.len()).is_err() {
        return FallbackReason::at(position, function.name());
    }
    Ok(TermKind::Function(function, args))
}

/// An operation on constants becomes a constant, so that a table may hold `-0.5` or `24 * 60`.
/// Texts are not joined here, because they could double in size with each statement.
fn binary(op: BinaryOp, left: Term, right: Term) -> TermKind {
    if op != BinaryOp::Concat
        && let (Some(left), Some(right)) = (left.as_constant(), right.as_constant())
        && let Ok(result) = op.apply(left.clone(), right.clone())
    {
        return TermKind::Constant(result);
    }
    TermKind::Binary(op, Box::new(left), Box::new(right))
}

fn unary(op: UnaryOp, operand: Term) -> TermKind {
    match operand.as_constant().map(|value| op.apply(value.clone())) {
        Some(Ok(result)) => TermKind::Constant(result),
        _ => TermKind::Unary(op, Box::new(operand)),
    }
}
