//! What a run or a simulation gives its components.

use std::{
    any::Any,
    collections::HashMap,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
};

use super::{Error, Result, Store};

/// What the layers above know and a project does not.
pub trait Env: Send + Sync {
    /// The secret with this name, or why it cannot be had.
    fn secret(&self, name: &str) -> std::result::Result<String, String>;
}

/// A request to stop, shared by all who work for one run.
#[derive(Clone, Debug, Default)]
pub struct Cancel(pub Arc<AtomicBool>);

impl Cancel {
    pub fn request(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn withdraw(&self) {
        self.0.store(false, Ordering::Relaxed);
    }

    pub fn is_requested(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    pub fn check(&self) -> Result<()> {
        if self.is_requested() { Err(Error::Cancelled) } else { Ok(()) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Run,
    /// A step may be followed by a long wait for a key, so no lock may outlast it.
    Simulation,
}

type Shared = HashMap<(std::any::TypeId, Store), Arc<dyn Any + Send + Sync>>;

pub struct Run {
    pub mode: Mode,
    pub cancel: Cancel,
    /// A block size that overrides the sources' own.
    pub block_size: Option<usize>,
    /// Everything that this run writes.
    pub written: Vec<Store>,
    shared: Mutex<Shared>,
}

impl Run {
    pub const RUN_BLOCK: usize = 4096;
    pub const SIMULATION_BLOCK: usize = 100;

    pub fn new(mode: Mode, cancel: Cancel, block_size: Option<usize>, written: Vec<Store>) -> Run {
        Run { mode, cancel, block_size, written, shared: Mutex::default() }
    }

    /// Rows per block for a source whose `block_size` is `own`.
    pub fn rows_per_block(&self, own: Option<usize>) -> usize {
        self.block_size.or(own).unwrap_or(match self.mode {
            Mode::Run => Self::RUN_BLOCK,
            Mode::Simulation => Self::SIMULATION_BLOCK,
        })
    }

    /// The one `T` (a snapshot, a transaction) that all who open `store` in this run share. The engine drops the `Run`
    /// once everything is open, so a `T` lives only as long as its users.
    pub fn shared<T: Any + Send + Sync>(&self, store: &Store, make: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        let mut shared = locked(&self.shared);
        let key = (std::any::TypeId::of::<T>(), store.clone());
        if let Some(found) = shared.get(&key).and_then(|found| found.clone().downcast().ok()) {
            return Ok(found);
        }
        let made = Arc::new(make()?);
        shared.insert(key, made.clone());
        Ok(made)
    }
}

/// A panic on another thread already fails the run, so a poisoned lock has nothing to add.
pub fn locked<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}
