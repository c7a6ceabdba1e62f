//! Rowstep: an ETL workbench for the terminal. A module imports only from those listed before it in `docs/architecture.md`.

pub mod flow;
pub mod model;
pub mod rules;
