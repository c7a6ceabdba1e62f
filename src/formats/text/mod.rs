//! Delimited text, where an empty field is NULL and `""` is the empty string, and text of fixed width.

mod fields;
mod fixed;
mod layout;
mod read;
mod scan;
mod write;

pub use fields::{Mark, Syntax};
pub use fixed::Fixed;
pub use layout::{Dialect, Layout};
pub use read::Parser;
pub use scan::{Records, Scanner};
pub use write::{Lines, Style, as_csv};
