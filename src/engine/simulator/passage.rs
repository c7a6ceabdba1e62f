//! A simulation that nobody steps: all rows pass at once, and each move is shown and then forgotten.

use super::{Machine, Move, Tapes};
use crate::{
    engine::Plan,
    flow::{Cancel, Occasion, Result, Run},
};

pub struct Passage(Tapes);

impl Passage {
    /// With `is_repeated`, what the sources give is kept, so that each plan that passes has the same rows.
    pub fn new(plan: &Plan, is_repeated: bool, cancel: &Cancel) -> Passage {
        let mut tapes = Tapes::new(plan, Some(Run::RUN_BLOCK), cancel.clone());
        (tapes.run.is_unbroken, tapes.plays_once) = (true, !is_repeated);
        Passage(tapes)
    }

    pub fn occasion(&self) -> &Occasion {
        &self.0.run.occasion
    }

    /// `see` says whether it wants more than the rows in hand.
    pub fn pass(&mut self, plan: &Plan, mut see: impl FnMut(&Machine, &Move) -> Result<bool>) -> Result<()> {
        self.0.keep_for(plan, None);
        let (mut machine, mut seen, mut wants_more) = (Machine::new(plan.clone()), 0, true);
        let mut advanced = machine.start(&mut self.0).map(|()| true);
        loop {
            for made in &machine.moves[seen..] {
                wants_more = see(&machine, made).map_err(|error| plan.secrets.hide_in(error))?;
            }
            machine.forget(std::mem::replace(&mut seen, machine.moves.len()));
            if !advanced.map_err(|error| plan.secrets.hide_in(error))? || !wants_more && machine.is_drained() {
                return Ok(());
            }
            advanced = machine.advance(None, &mut self.0);
        }
    }
}
