//! Work that spans several projects.

mod template;

pub use template::{Migration, Task, Template};
