//! Tests of Rowstep as a whole: one binary, since each would link the program again.
#![allow(clippy::unwrap_used, clippy::panic)]

mod cases;
mod command_line;
mod layers;
mod place;
mod reference;
mod simulating;
mod sqlite;
mod stopping;
mod workbench;
