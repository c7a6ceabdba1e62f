//! Checks a project into a plan, and runs or simulates the plan. It reports through a watcher and returns results.

mod check;
mod commit;
mod design;
mod plan;
mod pool;
mod proposal;
mod runner;
mod simulator;
mod tally;

pub use check::{Surroundings, check};
pub use design::{Design, Inlet, Part, PortId, Secrets};
pub use plan::{Node, Plan};
pub use proposal::{Proposal, propose};
pub use runner::{Options, Progress, Report, Watcher, run};
pub use simulator::{Move, Simulator, Stride};
pub use tally::Tally;
