//! The layers of Rowstep that its readers need.

#[path = "../../src/flow/mod.rs"]
pub mod flow;
#[path = "../../src/formats/mod.rs"]
pub mod formats;
#[path = "../../src/model/mod.rs"]
pub mod model;
