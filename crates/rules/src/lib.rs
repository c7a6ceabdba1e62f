//! The rule language: Lua 5.4 with exact decimals and NULL, and its built-in u-functions.
//!
//! Calculators, splitter conditions, scripts and the `[...]` brackets in properties all use it.
//! Their text is compiled once into a [`Program`], which is then run over blocks of rows.
//!
//! | Module | Job |
//! |---|---|
//! | `compile` | Parses the text, resolves its names and infers its types. Start reading here |
//! | `eval` | Defines the operators, and runs a program a column at a time where it can |
//! | `lua_library` | Has the patterns of Lua's library, and its common functions for `eval` |
//! | `vm` | Runs everything else a row at a time in a Lua VM, and hosts scripts and the debugger |
//! | [`functions`] | Declares each u-function once, with its type, its help and its examples |
//!
//! # Invariants
//!
//! - Columnar evaluation and the VM give the same values, errors and effects. Both call the same
//!   operators and functions, and the seeded tests in `src/tests/equivalence.rs` compare them.
//! - Rules never perform a side effect. A function *requests* an effect, the request travels with
//!   the rows, and only the runner performs it. A simulation therefore cannot write.
//! - An error in a rule rejects one row. Only a resource limit, `halt` or a cancellation stops the
//!   run.
//! - The crate knows no database and no mail server. The caller supplies a [`ScriptDatabase`] and
//!   a [`MailCheck`].

mod brackets;
mod compile;
mod context;
mod error;
mod eval;
pub mod functions;
mod lookup;
pub mod lua;
mod lua_library;
mod program;
mod row_state;
mod trace;
mod vm;

#[cfg(test)]
mod tests;

pub use brackets::{BracketSyntax, DeferredBrackets, bracket_ranges, evaluate_brackets};
pub use compile::builtins::{LUA_GLOBALS, SCRIPT_BUILTINS, ScriptBuiltin};
pub use compile::modules::find_modules;
pub use context::{MailCheck, Params, ProjectContext};
pub use error::{TextTooLong, check_text_length};
pub use eval::RuleOutput;
pub use lookup::LookupInput;
pub use program::{Program, evaluate};
pub use row_state::RowState;
pub use trace::{RuleResult, rule_spans};
pub use vm::{QueryRows, ScriptDatabase, ScriptRunner, VmLimits, debugger};
