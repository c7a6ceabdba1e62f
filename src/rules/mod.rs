//! Lua rules and the u-functions. Rules are parsed and typed once, then run a column at a time or in the VM.

mod brackets;
mod columnar;
pub mod functions;
mod infer;
mod kind;
mod lower;
mod operators;
mod parse;
mod program;
mod scope;
mod syntax;
mod tables;
mod trace;
mod vm;

#[cfg(test)]
mod tests;

pub use brackets::{Dialect, Late, evaluate_brackets};
pub use program::{Outcome, Program, Refs, evaluate};
pub use scope::LIBRARY;
pub use tables::Table;
pub use trace::{RuleResult, rule_spans};
