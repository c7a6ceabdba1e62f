//! Translates calls of Lua's library, and of the functions that rules and modules define.
//!
//! A call may have several results. The term for the first does the work and leaves the others in
//! slots, so the terms of one call must be evaluated in their order.

use rowstep_core::{TextPosition, Value};

use super::{
    LibraryCall, Meaning, Object, SlotId, Step, Term, TermKind, Translation, Translator,
    expr::function_call, variables::FrameId,
};
use crate::{
    compile::{
        FallbackReason,
        ast::{Closure, Expr, ExprKind},
        library::capture_types,
    },
    eval::operators::UnaryOp,
    lua_library::{self, LibraryFunction},
};

/// Each call gets a copy of its function's body, so functions that call each other multiply.
const MAX_INLINED_CALLS: usize = 1000;

/// How many values the place of an expression or a list takes.
#[derive(Clone, Copy)]
pub(super) enum Wanted {
    /// Missing values are nil.
    AtLeast(usize),
    /// As many as there are, because the receiver can tell a missing value from nil.
    All,
}

/// A function whose body is being translated.
pub(super) struct ActiveCall<'a> {
    closure: &'a Closure,
    wanted: Wanted,
    results: Vec<SlotId>,
}

impl<'a> Translator<'a> {
    /// As in Lua, only the last expression of a list can give more than one value.
    pub(super) fn expr_list(
        &mut self,
        exprs: &'a [Expr],
        wanted: Wanted,
    ) -> Translation<Vec<Meaning<'a>>> {
        let mut meanings = Vec::new();
        for (index, expr) in exprs.iter().enumerate() {
            if index + 1 < exprs.len() || !expr.is_multi_value() {
                meanings.push(self.expr(expr)?);
                continue;
            }

            let still_wanted = match wanted {
                Wanted::AtLeast(count) => Wanted::AtLeast(count.saturating_sub(index).max(1)),
                Wanted::All => Wanted::All,
            };
            meanings.extend(self.nested(expr.position, |this| this.call(expr, still_wanted))?);
        }

        if let Wanted::AtLeast(count) = wanted {
            meanings.resize_with(count.max(meanings.len()), Meaning::nil);
        }
        Ok(meanings)
    }

    /// The arguments of a function that is written in Rust.
    pub(super) fn arguments(
        &mut self,
        args: &'a [Expr],
        position: TextPosition,
    ) -> Translation<Vec<Term>> {
        let meanings = self.expr_list(args, Wanted::All)?.into_iter();
        meanings
            .map(|meaning| meaning.into_term(position))
            .collect()
    }

    /// The results of a call, of which there is at least one.
    pub(super) fn call(&mut self, call: &'a Expr, wanted: Wanted) -> Translation<Vec<Meaning<'a>>> {
        self.leaves_errors_to_vm = true;
        let position = call.position;

        let (callee, receiver, args) = match &call.kind {
            ExprKind::Call { callee, args } => (self.expr(callee)?, None, args),
            ExprKind::MethodCall {
                receiver,
                method,
                args,
            } => {
                let receiver = self.expr(receiver)?;
                let owner = match receiver {
                    Meaning::Object(object) => object,
                    Meaning::Value(_) => Object::Global("string"),
                };
                (
                    self.member(owner, &Value::text(method), position)?,
                    Some(receiver),
                    args,
                )
            }
            _ => return FallbackReason::at(position, "`...`"),
        };

        let terms = match callee {
            Meaning::Object(Object::Closure { closure, frame }) => {
                let missing = closure
                    .parameters
                    .len()
                    .saturating_sub(receiver.iter().len());
                let mut meanings = Vec::from_iter(receiver);
                meanings.extend(self.expr_list(args, Wanted::AtLeast(missing))?);
                self.inline(closure, frame, meanings, wanted, position)?
            }
            Meaning::Object(Object::Library(function)) => {
                let receiver = receiver
                    .map(|receiver| receiver.into_term(position))
                    .transpose()?;
                self.library_call(function, receiver, args, wanted, position)?
            }
            Meaning::Object(Object::Function(function)) if receiver.is_none() => {
                let kind = function_call(function, self.arguments(args, position)?, position)?;
                vec![Term::new(kind, position)]
            }
            Meaning::Object(Object::Global(name)) if receiver.is_none() => {
                self.global_call(name, args, wanted, position)?
            }
            _ => return FallbackReason::at(position, "a function that may differ from row to row"),
        };
        Ok(terms.into_iter().map(Meaning::Value).collect())
    }

    fn global_call(
        &mut self,
        name: &str,
        args: &'a [Expr],
        wanted: Wanted,
        position: TextPosition,
    ) -> Translation<Vec<Term>> {
        match name {
            "type" => self.library_call(&lua_library::TYPE, None, args, wanted, position),
            // The VM evaluates the message, for the few rows that get here.
            "error" => Ok(results_after(
                vec![Step::LeaveToVm],
                &[self.variables.new_slot()],
                position,
            )),
            "assert" if !args.is_empty() => {
                let values = self.arguments(args, position)?;
                let slots = self.new_slots(values.len());

                let first = Term::new(TermKind::Slot(slots[0]), position);
                let is_false = Term::new(TermKind::Unary(UnaryOp::Not, Box::new(first)), position);
                let steps = vec![
                    Step::Assign(slots.iter().copied().map(Some).zip(values).collect()),
                    Step::If {
                        branches: vec![(is_false, vec![Step::LeaveToVm])],
                        otherwise: Vec::new(),
                    },
                ];
                Ok(results_after(steps, &slots, position))
            }
            _ => FallbackReason::at(position, format!("Lua's `{name}`")),
        }
    }

    fn library_call(
        &mut self,
        function: &'static LibraryFunction,
        receiver: Option<Term>,
        args: &'a [Expr],
        wanted: Wanted,
        position: TextPosition,
    ) -> Translation<Vec<Term>> {
        let mut call = LibraryCall {
            function,
            is_method: receiver.is_some(),
            args: Vec::from_iter(receiver),
            result_count: None,
        };
        call.args.extend(self.arguments(args, position)?);

        let count = match wanted {
            Wanted::AtLeast(count) => count,
            Wanted::All => *call.result_count.insert(usual_result_count(&call)),
        };
        if count <= 1 {
            return Ok(vec![Term::new(TermKind::Library(call), position)]);
        }

        let slots = self.new_slots(count);
        let step = Step::AssignResults {
            call,
            slots: slots.clone(),
        };
        Ok(results_after(vec![step], &slots, position))
    }

    fn new_slots(&mut self, count: usize) -> Vec<SlotId> {
        (0..count).map(|_| self.variables.new_slot()).collect()
    }

    /// Translates the body of a function for one call.
    fn inline(
        &mut self,
        closure: &'a Closure,
        defining_frame: FrameId,
        args: Vec<Meaning<'a>>,
        wanted: Wanted,
        position: TextPosition,
    ) -> Translation<Vec<Term>> {
        if self
            .calls
            .iter()
            .any(|call| std::ptr::eq(call.closure, closure))
        {
            return FallbackReason::at(position, "a function that calls itself");
        }
        self.inlined_calls += 1;
        if self.inlined_calls > MAX_INLINED_CALLS {
            return FallbackReason::at(position, "a very large number of calls");
        }
        self.has_indirect_flow = true;

        let results = match wanted {
            Wanted::AtLeast(count) => self.new_slots(count),
            Wanted::All => self.new_slots(1),
        };
        self.calls.push(ActiveCall {
            closure,
            wanted,
            results: results.clone(),
        });
        let caller = self.variables.enter_function(defining_frame);
        let is_in_module = self.variables.is_in_module();

        let mut steps = Vec::new();
        let translated = self.in_new_region(|this| {
            this.declare(&closure.parameters, args, &mut steps);
            this.statements(&closure.body, &mut steps)
        });
        self.variables.frame = caller;
        self.calls.pop();

        if let Err(reason) = translated {
            let position = if is_in_module {
                position
            } else {
                reason.position
            };
            return Err(FallbackReason { position, ..reason });
        }

        // A row that gets here has no result, and not one that is nil.
        if matches!(wanted, Wanted::All) {
            steps.push(Step::LeaveToVm);
        }
        Ok(results_after(steps, &results, position))
    }

    pub(super) fn return_statement(
        &mut self,
        values: &'a [Expr],
        position: TextPosition,
        steps: &mut Vec<Step>,
    ) -> Translation<()> {
        self.has_indirect_flow = true;
        let (wanted, results) = match self.calls.last() {
            Some(call) => (call.wanted, call.results.clone()),
            None if self.variables.is_in_module() => {
                return FallbackReason::at(position, "a `return` before the end");
            }
            None => (Wanted::AtLeast(0), Vec::new()),
        };

        let meanings = self.expr_list(values, wanted)?;
        if matches!(wanted, Wanted::All) && meanings.len() != results.len() {
            return FallbackReason::at(
                position,
                "passing on several results, or none, as arguments",
            );
        }

        let mut assignments = Vec::new();
        for (index, meaning) in meanings.into_iter().enumerate() {
            assignments.push((results.get(index).copied(), meaning.into_term(position)?));
        }
        steps.extend([Step::Assign(assignments), Step::Return]);
        Ok(())
    }
}

/// The values that some steps leave in these slots.
fn results_after(steps: Vec<Step>, slots: &[SlotId], position: TextPosition) -> Vec<Term> {
    let mut terms = vec![Term::new(TermKind::After(steps, slots[0]), position)];
    for &slot in &slots[1..] {
        terms.push(Term::new(TermKind::Slot(slot), position));
    }
    terms
}

/// How many results a call has if it finds what it looks for.
fn usual_result_count(call: &LibraryCall) -> usize {
    let pattern = call.args.get(1).and_then(Term::as_constant);
    match (call.function.name, pattern) {
        ("gsub" | "find", _) => 2,
        ("match", Some(Value::Text(pattern))) => capture_types(pattern).len(),
        _ => 1,
    }
}
