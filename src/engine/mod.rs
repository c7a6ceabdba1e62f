//! Checks a project into a plan, and runs or simulates the plan. It reports through a watcher and returns results.

mod asking;
mod check;
mod commit;
mod design;
mod effects;
mod marks;
mod opening;
mod ordering;
mod plan;
mod pool;
mod proposal;
mod runner;
mod simulator;
mod surroundings;
mod tally;
mod writing;

pub use asking::{Asking, File, Subject, is_for_want_of_writing};
pub use check::{check, flaws};
pub use commit::Intent;
pub use design::{Design, Inlet, Part, PortId, Secrets};
pub use marks::{Keeper, Kept};
pub use plan::{Node, Plan};
pub use proposal::{Proposal, Reach, propose};
pub use runner::{Options, Progress, Report, Watcher, run};
pub use simulator::{Move, Simulator, Stride};
pub use surroundings::{Entered, Surroundings, connection_name, enter, greet, reach, with_settings};
pub use tally::Tally;
