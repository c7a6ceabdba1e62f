//! Delimited text. An empty field is NULL and `""` is the empty string, in and out.

mod fields;
mod layout;
mod read;
mod scan;
mod write;

pub use fields::{Mark, Syntax};
pub use layout::{Dialect, Layout};
pub use read::Parser;
pub use scan::{Records, Scanner};
pub use write::{Lines, Style, as_csv};
