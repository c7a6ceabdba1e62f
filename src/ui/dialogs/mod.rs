//! Dialogs are layers on a stack, and the top one gets the keys.

mod calculator;
mod code;
mod debugger;
mod document;
mod entries;
mod glance;
mod help;
mod mapping;
mod menu;
mod pager;
mod pairing;
mod preferences;
mod preview;
mod prompt;
mod proposal;
mod record;
mod revisions;
mod ruler;
mod splitter;
mod structure;
mod ticks;
mod trial;

pub use calculator::calculator;
pub use code::{edit_code, edit_condition, reopen_draft};
pub use debugger::debug;
use debugger::debugger;
pub use document::document;
pub use entries::entries;
pub use help::{help, palette, problems};
pub use mapping::mapping;
pub use menu::Menu;
pub use pager::Pager;
pub use preferences::PreferenceList;
pub use preview::{Tab, preview};
pub use prompt::{Prompt, ask_to_write, complete_path};
pub use proposal::propose;
pub use revisions::{publish, revisions};
pub use ruler::ruler;
pub use splitter::splitter;
pub use structure::structure;
pub use ticks::Ticks;

use super::{
    App, Key, Outcome,
    canvas::Canvas,
    commands::{Action, Scope},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    Stay,
    Close,
}

pub enum Typed {
    Key(Key),
    Paste(String),
    /// All of the text, from the user's own editor or the Query Designer.
    Whole(String),
}

pub trait Dialog {
    /// The scopes whose keys work in it, beside those for moving about.
    fn scopes(&self) -> &'static [Scope] {
        &[]
    }

    /// Whether it takes this key as typing, though it may be a command's.
    fn types(&self, _key: Key, _action: Option<Action>) -> bool {
        false
    }

    fn input(&mut self, _typed: Typed, _app: &mut App) -> Outcome {
        Ok(())
    }

    fn act(&mut self, action: Action, app: &mut App) -> Outcome<Flow>;

    /// Called when it opens, and whenever the project or the simulation has changed.
    fn refresh(&mut self, _app: &mut App) {}

    /// Whether it shows what other processes change, and so is refreshed after each key and by the clock too.
    fn is_live(&self) -> bool {
        false
    }

    fn keep_draft(&mut self, _app: &mut App) -> Outcome {
        Ok(())
    }

    /// The commands for the footer, each with a word that replaces its usual one, if not empty.
    fn hints(&self, app: &App) -> Vec<(Action, &'static str)>;

    fn draw(&self, app: &App, canvas: &mut Canvas);
}

/// For a dialog with a line to type in: all keys but those that choose, accept and leave.
fn types_a_line(key: Key) -> bool {
    use crossterm::event::KeyCode::*;
    !matches!(key.code, Up | Down | PageUp | PageDown | Enter | Esc | Tab | BackTab)
}

pub fn stay(done: Outcome) -> Outcome<Flow> {
    done.map(|()| Flow::Stay)
}

/// The place that an item goes to when it is moved up or down a list.
fn moved(at: usize, action: Action, length: usize) -> Option<usize> {
    if action == Action::MoveUp { at.checked_sub(1) } else { Some(at + 1) }.filter(|to| *to < length && at < length)
}
