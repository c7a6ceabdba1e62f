//! Components that write rows. They only ask: the engine opens their targets.

pub mod database;
pub mod text;
