//! Bytes to and from blocks, and files that land whole.

pub mod delimited;
mod file_target;
pub mod mail;

pub use file_target::{Landing, finish_rename};
