//! Components that change rows or their way.

pub mod calculator;
pub mod lookup;
pub mod splitter;
pub mod union;
