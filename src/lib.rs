//! Rowstep: an ETL workbench for the terminal. A module imports only from those listed before it in `docs/architecture.md`.

pub mod cli;
pub mod components;
pub mod db;
pub mod engine;
pub mod flow;
pub mod formats;
pub mod jobs;
pub mod model;
pub mod repository;
pub mod rules;
pub mod sql;
pub mod ui;
