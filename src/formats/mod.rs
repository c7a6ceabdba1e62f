//! Bytes to and from blocks, and files that land whole.

mod file_target;
mod input;
pub mod mail;
mod packing;
pub mod text;

pub use file_target::{Landing, finish_rename};
pub use input::InputFile;
pub use packing::Packing;
