//! A file's first rows, with a layout and types proposed from them, to accept or change.

use std::{
    cell::RefCell,
    rc::Rc,
    sync::{Arc, Mutex},
};

use super::{Dialog, Flow, Menu, stay};
use crate::{
    engine::{Proposal, Reach, propose as weigh},
    flow::{Cancel, locked},
    model::{Declared, Setting, Shape, plural},
    ui::{
        App, Outcome,
        canvas::{Canvas, split_left, split_top, wrapped},
        commands::{Action, Scope},
        edits::{self, Place},
        errands::Courier,
        table::{Sheet, Table},
        theme::Role,
        worker::Pace,
    },
};

const LAYOUT: [&str; 9] =
    ["delimiter", "record", "sheet", "range", "header", "skip_rows", "footer_rows", "encoding", "decimal_mark"];

type Found = Result<(Proposal, Table), String>;

struct Proposing {
    path: Place,
    /// The settings that the proposal is for, so that it is made again only when they change.
    settings: Option<Setting>,
    found: Rc<RefCell<Option<Found>>>,
    /// The proposal from all rows, which takes the place of that from the first when it comes.
    whole: Arc<Mutex<Option<Result<Proposal, String>>>>,
    weighing: Rc<RefCell<Cancel>>,
    /// The columns whose types the user has chosen.
    chosen: Rc<RefCell<Vec<Declared>>>,
}

impl Drop for Proposing {
    fn drop(&mut self) {
        self.weighing.borrow().request();
    }
}

pub fn propose(app: &mut App, path: &Place) -> Outcome {
    app.show(Proposing {
        path: path.clone(),
        settings: None,
        found: Rc::default(),
        whole: Arc::default(),
        weighing: Rc::default(),
        chosen: Rc::default(),
    })
}

/// The rows as they are in the file, under the proposed types.
fn shown(mut proposal: Proposal, chosen: &[Declared], app: &App, before: Option<&Table>) -> (Proposal, Table) {
    for own in &mut proposal.columns {
        chosen
            .iter()
            .rfind(|chosen| chosen.column.name == own.column.name)
            .into_iter()
            .for_each(|chosen| own.clone_from(chosen));
    }
    let mut sheet = Sheet::new(
        "",
        Default::default(),
        &app.session.as_ref().map(|session| session.design.secrets.clone()).unwrap_or_default(),
    );
    sheet.append(proposal.rows.clone());
    sheet.columns =
        proposal.columns.iter().take(proposal.rows.columns().len()).map(|declared| declared.column.clone()).collect();
    (proposal, Table::new(Arc::new(sheet)).placed_as(before))
}

impl Proposing {
    fn accept(&self, app: &mut App, proposal: &Proposal) -> Outcome {
        app.edit(&format!("take the types of {}", self.path.title()), |root| {
            proposal
                .settings()
                .into_iter()
                .try_for_each(|(name, value)| root.put_within(&self.path.beside(name), value))
        })
    }
}

impl Dialog for Proposing {
    fn scopes(&self) -> &'static [Scope] {
        &[Scope::Proposal, Scope::Table]
    }

    fn refresh(&mut self, app: &mut App) {
        if let Some(whole) = locked(&self.whole).take() {
            let before = self.found.take().and_then(Result::ok).map(|(_, table)| table);
            self.found
                .replace(Some(whole.map(|proposal| shown(proposal, &self.chosen.borrow(), app, before.as_ref()))));
        }
        let (Some(session), Some(name)) = (&app.session, self.path.owner.clone()) else { return };
        let settings = session.setting(&["components", &name]).cloned();
        if std::mem::replace(&mut self.settings, settings.clone()) == settings {
            return;
        }
        self.weighing.borrow().request();
        self.whole = Arc::default();
        let (project, surroundings) = (session.root.clone(), session.document.surroundings(&[], &app.repository.site));
        let weigh = move |cancel: &Cancel, reach| {
            weigh(project.as_ref().map_err(|problem| problem.to_string())?, &name, &surroundings, cancel, reach)
        };
        let (first, found, whole, weighing) =
            (weigh.clone(), self.found.clone(), self.whole.clone(), Rc::downgrade(&self.weighing));
        let chosen = self.chosen.clone();
        let work = move |bench: &mut crate::ui::worker::Bench| first(&bench.cancel, Reach::FirstRows);
        app.worker.give(Pace::Awaited, work, move |app, proposal: Result<Proposal, String>| {
            if let Some(weighing) = weighing.upgrade().filter(|_| proposal.as_ref().is_ok_and(|first| !first.is_whole))
            {
                let work = move |courier: &Courier| {
                    let proposal = weigh(&courier.cancel, Reach::AllRows);
                    *locked(&whole) = Some(proposal).filter(|_| !courier.cancel.is_requested());
                };
                weighing.replace(app.errand("weighing all rows", work, |app, ()| {
                    app.refresh_dialogs();
                    Ok(())
                }));
            }
            found.replace(Some(proposal.map(|proposal| shown(proposal, &chosen.borrow(), app, None))));
            Ok(())
        });
    }

    fn act(&mut self, action: Action, app: &mut App) -> Outcome<Flow> {
        let found = self.found.borrow().clone().and_then(Result::ok);
        stay(match (action, found) {
            (Action::Back, _) | (Action::Open, None) => return Ok(Flow::Close),
            (Action::Open, Some((proposal, _))) => return self.accept(app, &proposal).map(|()| Flow::Close),
            (Action::ChangeLayout, _) => {
                let kind = app.selected()?.kind;
                let places = LAYOUT
                    .iter()
                    .filter_map(|name| Some(Place { property: kind?.property(name)?, ..self.path.clone() }));
                let item = |place: Place| (place.property.name.to_owned(), place.property.help.to_owned(), place);
                app.show(Menu::new("Change the layout", places.map(item), edits::ask))
            }
            (Action::OpenRuler, _) => {
                return super::ruler(app, self.path.owner.as_deref().unwrap_or_default()).map(|()| Flow::Close);
            }
            (Action::ChangeType, Some((proposal, table))) => {
                let (found, chosen) = (self.found.clone(), self.chosen.clone());
                edits::ask_type(app, &proposal.columns[table.column()], move |app, declared| {
                    chosen.borrow_mut().push(declared);
                    let latest = found
                        .take()
                        .map(|own| own.map(|(proposal, table)| shown(proposal, &chosen.borrow(), app, Some(&table))));
                    found.replace(latest);
                    Ok(())
                })
            }
            (Action::Filter, _) | (_, None) => Ok(()),
            (_, Some((_, table))) => table.act(action, app),
        })
    }

    fn hints(&self, app: &App) -> Vec<(Action, &'static str)> {
        let kind = app.session.as_ref().and_then(|session| session.part_named(self.path.owner.as_ref()?)?.kind);
        let ruler = kind.and_then(|kind| kind.with_shape(Shape::Records)).map(|_| (Action::OpenRuler, "fixed width"));
        [
            (Action::Open, "accept"),
            (Action::ChangeType, ""),
            (Action::ChangeLayout, ""),
            (Action::Back, "keep as it was"),
        ]
        .into_iter()
        .chain(ruler)
        .chain([(Action::Right, "column")])
        .collect()
    }

    fn draw(&self, app: &App, canvas: &mut Canvas) {
        let stage = canvas.window();
        let area =
            canvas.pane(stage, &format!("Proposed for {}", self.path.owner.as_deref().unwrap_or_default()), true);
        let (proposal, table) = match &*self.found.borrow() {
            None => return canvas.advice(area, "Reading…"),
            Some(Err(reason)) => {
                return canvas
                    .advice(area, &format!("{reason}\n\n{} changes the layout.", app.key_for(Action::ChangeLayout)));
            }
            Some(Ok(found)) => found.clone(),
        };
        let room = area.width.saturating_sub(2);
        let (own, misfits) = (&proposal.columns[table.column()], proposal.misfits(table.column()));
        let mut lines = wrapped(
            &format!(
                "{}. Types are from {} {}.",
                proposal.origin,
                if proposal.is_whole { "all its" } else { "its first" },
                plural(proposal.weighed, "row")
            ),
            room,
            Role::Text,
        );
        let (fit, role) = misfits
            .map_or((String::new(), Role::Strong), |misfit| (format!(", which would reject {misfit}"), Role::Error));
        lines.extend(wrapped(&format!("{} is {}{fit}", own.column.name, own.spelt()), room, role));
        let (said, rows) = split_top(area, lines.len() as u16 + 1);
        canvas.lines(split_left(said, 1).1, &lines);
        table.draw(canvas, rows, true);
    }
}
