//! The rule compiler: from text to a typed tree in which every name is resolved.
//!
//! # How it works
//!
//! 1. [`parse`] lets Lua itself check the syntax, so the messages are Lua's. full_moon then builds
//!    a syntax tree.
//! 2. [`lower`] turns that tree into the smaller one of [`ast`]. On the way, [`scope`] resolves
//!    each name to a local, a column, a parameter or a function, and [`modules`] compiles the files
//!    that `require` names. [`name_check`] then reports the names that nothing defines.
//! 3. [`infer`] follows the type of each variable through the statements, and reports what would
//!    fail for every row. [`types`] has the typing rules of arithmetic, and [`library`] those of
//!    Lua's functions.
//! 4. [`outputs`] derives the output schema, with help from [`guess`] for a new column that has no
//!    type yet. [`script_check`] finds the mistakes that only a script can make.
//! 5. [`columnar`] translates rules to a plan for the fast path if it can, and [`bounded_row`]
//!    decides whether a script needs its steps counted. In either case `vm::codegen` also writes the
//!    tree out as Lua text, and guards the assignments that [`totals`] recognises.
//!
//! # Invariants
//!
//! - Names are resolved only here. Parameters, modules, lookup tables and the tables that a script
//!   deletes from are all known before the first row. Only the text given to `uEvaluate` or to the
//!   debugger is compiled later.
//! - An inferred type must hold every value that the expression can produce, because it becomes a
//!   column's type and a value that does not fit rejects its row. When in doubt, infer `Unknown`.
//! - A mistake does not stop the compiler. It records a diagnostic and continues with a
//!   placeholder, so that one check reports every mistake. A tree with a placeholder never runs.
//! - The depth of the tree is bounded, so later passes can recurse on an ordinary stack.

pub(crate) mod ast;
pub(crate) mod bounded_row;
pub(crate) mod builtins;
pub(crate) mod columnar;
mod guess;
mod infer;
pub(crate) mod library;
mod lower;
pub(crate) mod modules;
mod name_check;
pub(crate) mod outputs;
pub(crate) mod parse;
pub(crate) mod read_write_sets;
pub(crate) mod row_conditions;
mod scope;
pub(crate) mod script_check;
pub(crate) mod totals;
pub(crate) mod types;

pub(crate) use parse::SourceKind;
use rowstep_core::{Diagnostics, TextPosition};
pub(crate) use scope::Scope;

/// The first construct that keeps a program off its fast path.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct FallbackReason {
    pub position: TextPosition,
    /// The construct in words, such as "a loop".
    pub construct: String,
}

impl FallbackReason {
    fn at<T>(position: TextPosition, construct: impl Into<String>) -> Result<T, FallbackReason> {
        Err(FallbackReason {
            position,
            construct: construct.into(),
        })
    }
}

/// Parses `text`, resolves its names in `scope` and infers its types.
pub(crate) fn compile(
    text: &str,
    kind: SourceKind,
    scope: Scope,
) -> Result<ast::Chunk, Diagnostics> {
    let input = scope.input;
    let time_zone = scope.params.project.time_zone;
    let mut chunk = parse::with_syntax_tree(text, kind, |lua, block| {
        lower::lower(lua, block, kind, scope)
    })?;
    infer::infer(&mut chunk, input, time_zone)?;
    Ok(chunk)
}
