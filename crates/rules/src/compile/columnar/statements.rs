//! Translates statements, and the modules that they load.

use rowstep_core::TextPosition;

use super::{Meaning, Object, Step, Translation, Translator, calls::Wanted};
use crate::compile::{
    FallbackReason,
    ast::{Branch, Expr, ExprKind, Module, Statement, StatementKind, VarId},
};

const VARYING_OBJECT: &str = "a table or a function that may differ from row to row";

impl<'a> Translator<'a> {
    pub(super) fn statements(
        &mut self,
        body: &'a [Statement],
        steps: &mut Vec<Step>,
    ) -> Translation<()> {
        for statement in body {
            self.nested(statement.position, |this| this.statement(statement, steps))?;
        }
        Ok(())
    }

    fn statement(&mut self, statement: &'a Statement, steps: &mut Vec<Step>) -> Translation<()> {
        let position = statement.position;
        match &statement.kind {
            StatementKind::Local { vars, values } => {
                let meanings = self.assigned_values(values, vars.len(), steps)?;
                self.declare(vars, meanings, steps);
            }
            StatementKind::Assign { targets, values } => {
                let meanings = self.assigned_values(values, targets.len(), steps)?;
                self.assign(targets, meanings, steps)?;
            }
            StatementKind::Call(call) => {
                let meanings = self.assigned_values(std::slice::from_ref(call), 0, steps)?;
                self.declare(&[], meanings, steps);
            }
            StatementKind::If {
                branches,
                otherwise,
            } => {
                steps.push(self.if_statement(branches, otherwise)?);
            }
            StatementKind::Do(body) => self.statements(body, steps)?,
            StatementKind::Return(values) => self.return_statement(values, position, steps)?,
            StatementKind::Goto(_) | StatementKind::Label(_) => {
                return FallbackReason::at(position, "`goto`");
            }
            StatementKind::While { .. }
            | StatementKind::Repeat { .. }
            | StatementKind::NumericFor { .. }
            | StatementKind::GenericFor { .. }
            | StatementKind::Break => return FallbackReason::at(position, "a loop"),
        }
        Ok(())
    }

    /// The values of a statement, of which there are at least `count`.
    fn assigned_values(
        &mut self,
        values: &'a [Expr],
        count: usize,
        steps: &mut Vec<Step>,
    ) -> Translation<Vec<Meaning<'a>>> {
        // Nothing comes before this module in its statement, so its own steps can go first.
        if let [only] = values
            && let ExprKind::Module(module) = &only.kind
        {
            self.load_module(module, only.position, steps)?;
        }
        self.expr_list(values, Wanted::AtLeast(count))
    }

    /// Declares locals or parameters. Surplus values are only evaluated.
    pub(super) fn declare(
        &mut self,
        vars: &[VarId],
        meanings: Vec<Meaning<'a>>,
        steps: &mut Vec<Step>,
    ) {
        let mut assignments = Vec::new();
        for (index, meaning) in meanings.into_iter().enumerate() {
            match (vars.get(index), meaning) {
                (Some(&var), meaning) => assignments.extend(self.variables.declare(var, meaning)),
                (None, Meaning::Value(term)) => assignments.push((None, term)),
                (None, Meaning::Object(_)) => {}
            }
        }

        if !assignments.is_empty() {
            steps.push(Step::Assign(assignments));
        }
    }

    fn assign(
        &mut self,
        targets: &'a [Expr],
        mut meanings: Vec<Meaning<'a>>,
        steps: &mut Vec<Step>,
    ) -> Translation<()> {
        if let ([target], 1) = (targets, meanings.len()) {
            match (&target.kind, &meanings[0]) {
                (ExprKind::Index { table, key }, _) => {
                    return self.store(table, key, meanings.remove(0));
                }
                (ExprKind::Var(var), Meaning::Object(object))
                    if self.variables.assign_object(*var, *object) =>
                {
                    return Ok(());
                }
                _ => {}
            }
        }

        let mut assignments = Vec::new();
        for (index, meaning) in meanings.into_iter().enumerate() {
            let target = targets.get(index);
            let slot = target
                .and_then(Expr::as_var)
                .and_then(|var| self.variables.slot(var));

            match meaning {
                Meaning::Value(term) if slot.is_some() || target.is_none() => {
                    assignments.push((slot, term));
                }
                _ => return FallbackReason::at(targets[0].position, VARYING_OBJECT),
            }
        }
        steps.push(Step::Assign(assignments));
        Ok(())
    }

    fn if_statement(
        &mut self,
        branches: &'a [Branch],
        otherwise: &'a [Statement],
    ) -> Translation<Step> {
        self.in_new_region(|this| {
            let mut translated = Vec::new();
            for branch in branches {
                translated.push((this.term(&branch.condition)?, this.branch(&branch.body)?));
            }

            Ok(Step::If {
                branches: translated,
                otherwise: this.branch(otherwise)?,
            })
        })
    }

    fn branch(&mut self, body: &'a [Statement]) -> Translation<Vec<Step>> {
        let mut steps = Vec::new();
        self.in_new_region(|this| this.statements(body, &mut steps))?;
        Ok(steps)
    }

    /// Translates a module the first time that it is loaded. Returns the object that it returns.
    pub(super) fn load_module(
        &mut self,
        module: &'a Module,
        position: TextPosition,
        steps: &mut Vec<Step>,
    ) -> Translation<Option<Object<'a>>> {
        let name = module.file_name.as_str();
        if let Some((_, result)) = self.modules.iter().find(|(known, _)| *known == name) {
            return Ok(*result);
        }
        if !self.variables.is_in_outermost_region() {
            return FallbackReason::at(position, "a `require` inside a branch or a function");
        }

        self.leaves_errors_to_vm = true;
        self.has_indirect_flow = true;
        let caller = self.variables.enter_chunk(&module.chunk);
        let result = self.module_body(&module.chunk.body, steps);
        self.variables.frame = caller;

        // A position in the module would be taken for one in the rules.
        let result = result.map_err(|reason| FallbackReason {
            position,
            construct: format!("{} in {name}", reason.construct),
        })?;
        self.modules.push((name, result));
        Ok(result)
    }

    fn module_body(
        &mut self,
        mut body: &'a [Statement],
        steps: &mut Vec<Step>,
    ) -> Translation<Option<Object<'a>>> {
        let mut returned: &[Expr] = &[];
        if let Some((last, before)) = body.split_last()
            && let StatementKind::Return(values) = &last.kind
        {
            returned = values;
            body = before;
        }
        self.statements(body, steps)?;

        match returned {
            [] => Ok(None),
            [only] if let Meaning::Object(object) = self.expr(only)? => Ok(Some(object)),
            [first, ..] => {
                FallbackReason::at(first.position, "a result that is no table or function")
            }
        }
    }
}
