//! JSON and JSON Lines. A number stays the digits that it is written in.

mod fields;
mod scan;
mod write;

pub use fields::Wanted;
pub use scan::{Dialect, Scanner};
pub use write::{Objects, write_text, write_value};
