//! An environment: connections, parameters and a base folder that take the place of a project's own.

use super::{Entry, Setting};

#[derive(Clone, Debug, Default)]
pub struct Environment {
    pub name: String,
    /// A tree with `base`, `params` and `connections`, the last two as a project has them.
    pub root: Setting,
}

impl Environment {
    pub fn base(&self) -> Option<&str> {
        self.root.get("base").and_then(Setting::text)
    }

    pub fn params(&self) -> &[Entry] {
        self.root.get("params").map_or(&[], Setting::entries)
    }

    pub fn connections(&self) -> &[Entry] {
        self.root.get("connections").map_or(&[], Setting::entries)
    }
}
