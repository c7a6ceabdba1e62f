//! Work that repeats in the background.

use std::{
    sync::{Arc, mpsc},
    thread::JoinHandle,
    time::Duration,
};

use super::Cancel;

/// Does something again and again on a thread of its own, until it is dropped.
pub struct Ticker(Option<(mpsc::Sender<()>, JoinHandle<()>)>);

impl Ticker {
    pub fn start(every: Duration, tick: impl Fn() + Send + 'static) -> Ticker {
        let (stop, stopped) = mpsc::channel();
        let thread = std::thread::spawn(move || {
            while stopped.recv_timeout(every) == Err(mpsc::RecvTimeoutError::Timeout) {
                tick();
            }
        });
        Ticker(Some((stop, thread)))
    }

    /// Calls `interrupt` for as long as a stop is requested.
    pub fn watching(cancel: &Cancel, interrupt: Arc<dyn Fn() + Send + Sync>) -> Ticker {
        let cancel = cancel.clone();
        Ticker::start(Duration::from_millis(100), move || {
            if cancel.is_requested() {
                interrupt()
            }
        })
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            _ = thread.join();
        }
    }
}
