//! Tests of Rowstep as a whole: one binary, since each would link the program again.
#![allow(clippy::unwrap_used, clippy::panic)]

mod cases;
mod command_line;
mod databases;
mod files;
mod jobs;
mod layers;
mod mailbox;
mod place;
mod reference;
mod scripting;
mod simulating;
mod sql;
mod sqlite;
mod stopping;
mod workbench;
