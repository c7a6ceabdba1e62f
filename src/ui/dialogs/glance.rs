//! What a window has learnt of its component's file, read again only when a property that bears on it changes.

use std::{cell::RefCell, rc::Rc};

use crate::{
    components::Settings,
    engine::{Surroundings, with_settings},
    model::{Problems, Setting},
    ui::{App, worker::Pace},
};

type Found<T> = Result<Rc<T>, String>;

pub struct Glance<T> {
    found: Rc<RefCell<Option<Found<T>>>>,
    settings: Option<Setting>,
}

impl<T: Send + 'static> Glance<T> {
    pub fn new() -> Glance<T> {
        Glance { found: Rc::default(), settings: None }
    }

    /// `own` are the properties that the window itself edits.
    pub fn refresh(&mut self, app: &mut App, name: &str, own: &[&str], look: fn(&Settings) -> Result<T, Problems>) {
        let Some((session, Ok(root))) = app.session.as_ref().map(|session| (session, session.root.clone())) else {
            return;
        };
        let mut settings = root.at(&["components", name]).cloned().unwrap_or_default();
        own.iter().for_each(|key| settings.put(&[key], None));
        if self.settings.replace(settings.clone()) == Some(settings) {
            return;
        }
        let (surroundings, name, found) =
            (session.document.surroundings(&[], &app.repository.site), name.to_owned(), self.found.clone());
        let work = move |bench: &mut crate::ui::worker::Bench| {
            with_settings(&root, &name, &Surroundings { cancel: bench.cancel.clone(), ..surroundings }, look)
        };
        app.worker.give(Pace::Awaited, work, move |_, seen| {
            found.replace(Some(seen.map(Rc::new)));
            Ok(())
        });
    }

    /// Or else what to say in its place.
    pub fn get(&self) -> Found<T> {
        self.found.borrow().clone().unwrap_or(Err("Reading…".into()))
    }
}
