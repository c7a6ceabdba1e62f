//! Where rows land.

pub mod database;
pub mod excel;
mod file;
pub mod json;
pub mod parquet;
pub mod text;
pub mod xml;
