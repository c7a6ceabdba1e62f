//! Which columns and variables some statements read and write, as far as their text shows.

use std::collections::BTreeSet;

use super::ast::{Expr, ExprKind, Statement, StatementKind, TableField, VarId};

#[derive(Default)]
pub(crate) struct ReadWriteSets {
    pub input_columns: BTreeSet<usize>,
    pub reads: BTreeSet<VarId>,
    pub writes: BTreeSet<VarId>,
    /// The variables that are written by an assignment, and not only by their declaration.
    pub reassigned: BTreeSet<VarId>,
    /// A Lua function can read and write more than these sets show.
    pub calls_lua_function: bool,
}

impl ReadWriteSets {
    pub fn of(body: &[Statement]) -> ReadWriteSets {
        let mut sets = ReadWriteSets::default();
        sets.block(body);
        sets
    }

    fn block(&mut self, body: &[Statement]) {
        for statement in body {
            self.statement(&statement.kind);
        }
    }

    fn statement(&mut self, statement: &StatementKind) {
        match statement {
            StatementKind::Local { vars, values } => {
                self.writes.extend(vars);
                self.exprs(values);
            }
            StatementKind::Assign { targets, values } => {
                for target in targets {
                    match target.as_var() {
                        Some(var) => {
                            self.writes.insert(var);
                            self.reassigned.insert(var);
                        }
                        None => self.expr(target),
                    }
                }
                self.exprs(values);
            }
            StatementKind::If {
                branches,
                otherwise,
            } => {
                for branch in branches {
                    self.expr(&branch.condition);
                    self.block(&branch.body);
                }
                self.block(otherwise);
            }
            StatementKind::Do(body) => self.block(body),
            StatementKind::Call(call) => self.expr(call),
            StatementKind::While { condition, body }
            | StatementKind::Repeat {
                body,
                until: condition,
            } => {
                self.expr(condition);
                self.block(body);
            }
            StatementKind::NumericFor {
                bounds: values,
                body,
                ..
            }
            | StatementKind::GenericFor { values, body, .. } => {
                self.exprs(values);
                self.block(body);
            }
            StatementKind::Return(values) => self.exprs(values),
            StatementKind::Break | StatementKind::Goto(_) | StatementKind::Label(_) => {}
        }
    }

    fn exprs<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) {
        for expr in exprs {
            self.expr(expr);
        }
    }

    fn expr(&mut self, expr: &Expr) {
        match &expr.kind {
            ExprKind::Input(column) => _ = self.input_columns.insert(*column),
            ExprKind::Var(var) => _ = self.reads.insert(*var),
            ExprKind::Binary(_, left, right)
            | ExprKind::And(left, right)
            | ExprKind::Or(left, right)
            | ExprKind::Index {
                table: left,
                key: right,
            } => {
                self.expr(left);
                self.expr(right);
            }
            ExprKind::Unary(_, inner) | ExprKind::FirstResult(inner) => self.expr(inner),
            ExprKind::FunctionCall(_, args) | ExprKind::Lookup(_, args) => self.exprs(args),
            ExprKind::Call { callee, args }
            | ExprKind::MethodCall {
                receiver: callee,
                args,
                ..
            } => {
                self.calls_lua_function = true;
                self.expr(callee);
                self.exprs(args);
            }
            ExprKind::Closure(closure) => self.block(&closure.body),
            ExprKind::Table(fields) => self.exprs(fields.iter().flat_map(TableField::exprs)),
            ExprKind::Literal(_)
            | ExprKind::Bytes(_)
            | ExprKind::Param(_)
            | ExprKind::Module(_)
            | ExprKind::Record(_)
            | ExprKind::LuaGlobal(_)
            | ExprKind::Builtin(_)
            | ExprKind::Function(_)
            | ExprKind::Varargs => {}
        }
    }
}
