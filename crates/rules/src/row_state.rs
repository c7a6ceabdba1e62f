//! The state that functions read and change while the rules run for one row.

use std::collections::BTreeMap;

use pure_rust_locales::Locale;
use rowstep_core::{Effect, EvalContext};
use sha2::{Digest, Sha256};

use crate::{Params, error::EvalResult};

/// The most bytes of effects, such as file writes and mails, that one row can request.
const MAX_EFFECT_BYTES: usize = 256 << 20;

/// Lasts for one row of a calculator, for one whole script, or for the `[...]` expressions in one
/// property.
#[derive(Default)]
pub struct RowState {
    /// Set by `uSetLocale`.
    pub(crate) locale: Option<Locale>,
    /// Set by `uSetEnv`.
    pub(crate) env_overrides: BTreeMap<String, String>,
    /// Set by `uTracelevel`.
    pub(crate) trace_level: i64,
    /// The message of the last error that `pcall` caught, for `uErrortext`.
    pub(crate) last_error: String,
    random_draws: u64,
    effects: Vec<Effect>,
    effect_bytes: usize,
}

impl RowState {
    pub(crate) fn request_effect(&mut self, effect: Effect) -> EvalResult<()> {
        self.effect_bytes += effect.approximate_size();
        if self.effect_bytes > MAX_EFFECT_BYTES {
            let limit = MAX_EFFECT_BYTES >> 20;
            return Err(format!("one row can write, send and log at most {limit} MiB").into());
        }

        match (self.effects.last_mut(), effect) {
            // An append to the file that was written last is merged into that write.
            (
                Some(Effect::Write {
                    path: last_path,
                    bytes: last_bytes,
                    ..
                }),
                Effect::Write {
                    path,
                    bytes,
                    appends: true,
                    ..
                },
            ) if *last_path == path => {
                // A merged write adds only its bytes, and no new `Effect`.
                self.effect_bytes -= size_of::<Effect>();
                last_bytes.extend(bytes);
            }
            (_, effect) => self.effects.push(effect),
        }
        Ok(())
    }

    pub(crate) fn has_effects(&self) -> bool {
        !self.effects.is_empty()
    }

    pub fn take_effects(&mut self) -> Vec<Effect> {
        self.effect_bytes = 0;
        std::mem::take(&mut self.effects)
    }
}

/// Everything that a function can use besides its arguments.
pub(crate) struct CallContext<'a> {
    pub params: &'a Params,
    pub eval: &'a EvalContext,
    /// The row's number among all rows of the component, from 1.
    pub row_number: u64,
    pub state: &'a mut RowState,
}

impl CallContext<'_> {
    /// The next random bytes. They depend only on the seed and on where they are drawn, so the
    /// block size, the threads and stepping back in the simulator do not change them.
    pub fn random_bytes(&mut self) -> [u8; 16] {
        self.state.random_draws += 1;

        let Params {
            component, part, ..
        } = self.params;
        let position = format!(
            "{} {} {component} {part}",
            self.row_number, self.state.random_draws
        );
        let hash = Sha256::new_with_prefix(self.eval.seed)
            .chain_update(position)
            .finalize();
        hash.first_chunk().copied().unwrap_or_default()
    }
}

/// The state of each row of a block.
pub(crate) struct BlockState<'a> {
    pub params: &'a Params,
    pub eval: &'a EvalContext,
    /// Grows only when a function needs a row's state, so most rules leave it empty.
    pub rows: Vec<RowState>,
}

impl<'a> BlockState<'a> {
    pub fn new(params: &'a Params, eval: &'a EvalContext) -> BlockState<'a> {
        BlockState {
            params,
            eval,
            rows: Vec::new(),
        }
    }

    pub fn call_context(&mut self, row: usize) -> CallContext<'_> {
        if row >= self.rows.len() {
            self.rows.resize_with(row + 1, RowState::default);
        }
        CallContext {
            params: self.params,
            eval: self.eval,
            row_number: self.eval.rows_before + row as u64 + 1,
            state: &mut self.rows[row],
        }
    }

    /// The requested effects, each with the index of its row.
    pub fn take_effects(&mut self) -> Vec<(u32, Effect)> {
        let mut effects = Vec::new();
        for (row, state) in (0..).zip(&mut self.rows) {
            effects.extend(state.take_effects().into_iter().map(|effect| (row, effect)));
        }
        effects
    }
}
