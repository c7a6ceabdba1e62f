//! Components that read rows.

pub mod database;
pub mod text;
