//! Translates rules to a plan for the fast path, which `eval::columnar` runs a column at a time.
//!
//! The translation follows the rules from their first statement to their last. Whatever is not a
//! value of a column is worked out on the way: tables of constants, functions and modules. A call of
//! a Lua function is replaced by that function's body. So a plan has only values, which it keeps in
//! numbered *slots*.
//!
//! If the rules have a construct that cannot be translated, such as a loop, the result is a
//! [`FallbackReason`], and all rows run in the VM.
//!
//! # Invariants
//!
//! - The VM defines what rules mean. A plan gives the same values, or leaves the row to the VM.
//! - A table or a function is given to a variable, and a table is changed, only in the *region*
//!   that has made that variable or table. A region is the rules, a branch or a function's body.
//!   Every row that reaches a statement has therefore seen the same tables and functions.

mod calls;
mod expr;
mod statements;
mod tables;
mod variables;

use std::sync::Arc;

use rowstep_core::{TextPosition, Value};
pub(crate) use tables::ConstantTable;

use self::{tables::Table, variables::Variables};
use super::{
    FallbackReason,
    ast::{Chunk, Closure, VarId},
};
use crate::{
    eval::operators::{BinaryOp, UnaryOp},
    functions::Function,
    lookup::LookupColumn,
    lua_library::LibraryFunction,
};

/// How deeply a plan may nest, with the bodies of its functions. Running it recurses as deeply.
const MAX_DEPTH: usize = 250;

pub(crate) struct ColumnarPlan {
    pub steps: Vec<Step>,
    /// For each slot, the input column that it starts as. The others start as nil.
    pub initial_columns: Vec<Option<usize>>,
    /// The slot of each output.
    pub results: Vec<SlotId>,
    /// Whether a row that fails runs again in the VM, which knows where Lua would report the error.
    pub leaves_errors_to_vm: bool,
    /// Whether values travel in ways that the statements do not show: through functions or modules,
    /// or past a `return`.
    pub has_indirect_flow: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SlotId(pub usize);

pub(crate) enum Step {
    /// Evaluates all values, and then assigns them from right to left. A value without a slot is
    /// only evaluated.
    Assign(Vec<(Option<SlotId>, Term)>),
    If {
        branches: Vec<(Term, Vec<Step>)>,
        otherwise: Vec<Step>,
    },
    /// Assigns each result of a call to a slot. Surplus slots get nil.
    AssignResults {
        call: LibraryCall,
        slots: Vec<SlotId>,
    },
    /// Ends the innermost [`TermKind::After`], or else the rules.
    Return,
    LeaveToVm,
}

pub(crate) struct Term {
    pub kind: TermKind,
    pub line: u32,
}

pub(crate) enum TermKind {
    Constant(Value<'static>),
    Input(usize),
    Slot(SlotId),
    Binary(BinaryOp, Box<Term>, Box<Term>),
    Unary(UnaryOp, Box<Term>),
    And(Box<Term>, Box<Term>),
    Or(Box<Term>, Box<Term>),
    Function(&'static Function, Vec<Term>),
    Lookup(Arc<LookupColumn>, Vec<Term>),
    /// The first result of a call.
    Library(LibraryCall),
    /// `table[first][second]`, and so on for each key.
    Entry(Arc<ConstantTable>, Vec<Term>),
    /// The value that a slot has after some steps.
    After(Vec<Step>, SlotId),
}

pub(crate) struct LibraryCall {
    pub function: &'static LibraryFunction,
    pub args: Vec<Term>,
    /// Whether the first argument is the receiver of a method, which must be text or a date.
    pub is_method: bool,
    /// Set where the number of results matters. A row with another number is left to the VM.
    pub result_count: Option<usize>,
}

impl Term {
    fn new(kind: TermKind, position: TextPosition) -> Term {
        Term {
            kind,
            line: position.line,
        }
    }

    fn constant(value: Value<'static>) -> Term {
        Term::new(TermKind::Constant(value), TextPosition::default())
    }

    pub fn as_constant(&self) -> Option<&Value<'static>> {
        match &self.kind {
            TermKind::Constant(value) => Some(value),
            _ => None,
        }
    }
}

/// What an expression stands for.
enum Meaning<'a> {
    Value(Term),
    Object(Object<'a>),
}

impl Meaning<'_> {
    fn nil() -> Self {
        Meaning::Value(Term::constant(Value::Null))
    }
}

/// Something that no column can hold, and that is the same for all rows.
#[derive(Clone, Copy)]
enum Object<'a> {
    /// An index into [`Translator::tables`].
    Table(usize),
    Closure {
        closure: &'a Closure,
        /// The frame that has defined the function.
        frame: variables::FrameId,
    },
    /// One of Lua's globals, such as `string` or `error`.
    Global(&'static str),
    Library(&'static LibraryFunction),
    Function(&'static Function),
}

type Translation<T> = Result<T, FallbackReason>;

struct Translator<'a> {
    variables: Variables<'a>,
    tables: Vec<Table<'a>>,
    /// What each module has returned, by its file name.
    modules: Vec<(&'a str, Option<Object<'a>>)>,
    /// The functions whose bodies are being translated, outermost first.
    calls: Vec<calls::ActiveCall<'a>>,
    inlined_calls: usize,
    depth: usize,
    leaves_errors_to_vm: bool,
    has_indirect_flow: bool,
}

/// `results` has the variable of each output.
pub(crate) fn translate(chunk: &Chunk, results: &[VarId]) -> Translation<ColumnarPlan> {
    let mut translator = Translator {
        variables: Variables::new(chunk),
        tables: Vec::new(),
        modules: Vec::new(),
        calls: Vec::new(),
        inlined_calls: 0,
        depth: 0,
        leaves_errors_to_vm: false,
        has_indirect_flow: false,
    };

    let mut steps = Vec::new();
    translator.statements(&chunk.body, &mut steps)?;

    Ok(ColumnarPlan {
        steps,
        results: results
            .iter()
            .map(|&var| Variables::slot_of_main(var))
            .collect(),
        initial_columns: translator.variables.into_initial_columns(),
        leaves_errors_to_vm: translator.leaves_errors_to_vm,
        has_indirect_flow: translator.has_indirect_flow,
    })
}

impl Translator<'_> {
    /// Translates something one level deeper in the plan.
    fn nested<T>(
        &mut self,
        position: TextPosition,
        translate: impl FnOnce(&mut Self) -> Translation<T>,
    ) -> Translation<T> {
        if self.depth == MAX_DEPTH {
            return FallbackReason::at(position, "nesting this deep");
        }

        self.depth += 1;
        let result = translate(self);
        self.depth -= 1;
        result
    }

    /// Translates something that only some of the rows may reach.
    fn in_new_region<T>(&mut self, translate: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.variables.enter_region();
        let result = translate(self);
        self.variables.region = outer;
        result
    }
}
