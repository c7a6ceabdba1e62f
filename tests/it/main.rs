//! Tests of Rowstep as a whole: one binary, since each would link the program again.
#![allow(clippy::unwrap_used, clippy::panic)]

mod analyst;
mod cases;
mod command_line;
#[macro_use]
mod databases;
mod delivery;
mod files;
#[cfg(feature = "grid")]
mod grid;
mod inspecting;
mod jobs;
mod join_order;
mod large_queries;
mod mailbox;
mod manual;
mod pushdown;
mod reference;
mod released;
mod reuse;
mod scripting;
mod secrets;
mod simulating;
mod sql;
mod sql_u_functions;
mod sqlite;
mod stopping;
mod test_dir;
mod transforms;
mod workbench;
