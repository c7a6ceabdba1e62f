//! What a dialog learns from the worker while it is open: how the project would check.

use std::{
    cell::RefCell,
    rc::Rc,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use crate::{
    engine::Design,
    model::{Problem, Setting},
    repository::Document,
    ui::{App, Outcome, worker::Pace},
};

/// Checks the project as it would be with what is typed so far.
#[derive(Default)]
pub struct Trial {
    pub result: Rc<RefCell<Option<Result<Design, Problem>>>>,
    latest: Arc<AtomicU64>,
}

impl Trial {
    /// Tries a value at a path. At the empty path, the value is the whole text.
    pub fn start(&self, app: &mut App, path: &[String], value: Option<Setting>) -> Outcome {
        let (document, site) = (app.session()?.document.clone(), app.repository.site.clone());
        let text = value.as_ref().and_then(Setting::text).filter(|_| path.is_empty()).map(str::to_owned);
        let root = if text.is_some() { Setting::default() } else { app.changed(|root| root.put_within(path, value))? };
        let (number, latest, result) =
            (self.latest.fetch_add(1, Ordering::Relaxed) + 1, self.latest.clone(), self.result.clone());
        let work = move |_: &mut _| {
            // Fast typing overtakes its own checks.
            (latest.load(Ordering::Relaxed) == number).then(|| {
                let text = text.map_or_else(|| root.write_over(&document.text), Ok)?;
                let surroundings = document.surroundings(&[], &site);
                crate::jobs::check(&Document { text, ..document }, &surroundings, &site)
            })
        };
        app.worker.give(Pace::Background, work, move |_, checked| {
            checked.map(|checked| result.replace(Some(checked)));
            Ok(())
        });
        Ok(())
    }
}
