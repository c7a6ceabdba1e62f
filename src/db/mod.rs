//! Databases: one module for each, behind the URL that names it, and the reading and writing that they all share.

mod address;
mod catalog;
mod connection;
mod database;
mod dialect;
mod lexer;
mod limits;
mod mysql;
#[cfg(feature = "odbc")]
mod odbc;
mod postgres;
pub mod read;
mod sqlite;
mod statement;
mod tls;
pub mod write;

pub use address::{Address, shown_url, split_password};
pub use catalog::{Listed, Table, TableColumn, TableName};
pub use database::{Database, Probes};
pub use dialect::{Dialect, quote_name};
pub use lexer::LOAD_INDEX;
pub use statement::Statement;
