//! XML, as a row for each record or as a table for each element. Nothing that a document refers to is fetched.

mod document;
mod entities;
mod flat;
mod model;
mod records;
mod tables;
mod write;
mod xsd;

pub use document::{Dialect, Trim};
pub use model::{Model, VIEW};
pub use records::{Elements, likely_record, plain};
pub use tables::{Loaded, load};
pub use write::{Rows, is_name};
pub use xsd::Xsd;
