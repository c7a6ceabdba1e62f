//! Lua rules and the u-functions. Rules are parsed and typed once, then run a column at a time or in the VM.

mod amounts;
mod brackets;
mod columnar;
mod detour;
pub mod functions;
mod infer;
mod kind;
mod lower;
mod modules;
mod operators;
mod parse;
mod program;
mod scope;
mod scripts;
mod syntax;
mod tables;
mod touched;
mod trace;
mod vm;
mod words;
mod world;

#[cfg(test)]
mod tests;

pub use brackets::{Dialect, Late, evaluate_brackets};
pub use operators::room;
pub use program::{Outcome, Program, evaluate};
pub use scope::LIBRARY;
pub use tables::Table;
pub use trace::{RuleResult, rule_spans};
pub use vm::{Allowance, Scripting, debugger};
pub use words::WORDS;
pub use world::{Refs, Scratch, World};
