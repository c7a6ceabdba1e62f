//! Parquet, read and written a row group at a time.
//!
//! The `parquet` crate decodes a file to Arrow arrays, which are then converted to Rowstep's types.
//! A column that already has the right type becomes part of a block without being copied.

mod convert;
mod leaf;
mod metadata;
mod nested;
mod numeric;
mod partitions;
mod pruning;
mod read;
mod shared_file;
#[cfg(test)]
mod tests;
mod write;

pub use partitions::{PartitionFolder, partition_columns};
pub use read::{ParquetFile, ParquetReader};
pub use write::ParquetWriter;

/// This key of a file's metadata has a JSON list of the columns that were `numeric`. They are
/// stored as decimals or, by version 0.1, as text. Rowstep reads them as `numeric` again, so files
/// that differ in their scales can be read together.
const NUMERIC_COLUMNS_KEY: &str = "rowstep.numeric";
