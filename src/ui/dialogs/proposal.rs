//! A file's first rows, with a layout and types proposed from them, to accept or change.

use std::{cell::RefCell, rc::Rc, sync::Arc};

use super::{Dialog, Flow, Menu, stay};
use crate::{
    engine::{Proposal, propose as weigh},
    model::{Setting, thousands},
    ui::{
        App, Outcome,
        canvas::{Canvas, split_left, split_top, wrapped},
        commands::{Action, Scope},
        edits::{self, Place},
        table::{Sheet, Table},
        theme::Role,
        worker::Pace,
    },
};

const LAYOUT: [&str; 5] = ["delimiter", "header", "skip_rows", "encoding", "decimal_mark"];

type Found = Result<(Proposal, Table), String>;

struct Proposing {
    path: Place,
    /// The settings that the proposal is for, so that it is made again only when they change.
    settings: Option<Setting>,
    found: Rc<RefCell<Option<Found>>>,
}

pub fn propose(app: &mut App, path: &Place) -> Outcome {
    app.show(Proposing { path: path.clone(), settings: None, found: Rc::default() })
}

/// The rows as they are in the file, under the proposed types.
fn table(proposal: &Proposal, app: &App, before: Option<&Table>) -> Table {
    let mut sheet = Sheet::new(
        "",
        Default::default(),
        &app.session.as_ref().map(|session| session.design.secrets.clone()).unwrap_or_default(),
    );
    sheet.append(proposal.rows.clone());
    sheet.columns = proposal.columns.iter().map(|declared| declared.column.clone()).collect();
    Table::new(Arc::new(sheet)).placed_as(before)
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
        let (Some(session), Some(name)) = (&app.session, self.path.owner.clone()) else { return };
        let settings = session.setting(&["components", &name]).cloned();
        if std::mem::replace(&mut self.settings, settings.clone()) == settings {
            return;
        }
        let (project, surroundings, found) =
            (session.root.clone(), session.document.surroundings(&[], &app.repository.site), self.found.clone());
        let work = move |bench: &mut crate::ui::worker::Bench| {
            weigh(&project.map_err(|problem| problem.to_string())?, &name, &surroundings, &bench.cancel)
        };
        app.worker.give(Pace::Awaited, work, move |app, proposal: Result<Proposal, String>| {
            found.replace(Some(proposal.map(|proposal| (proposal.clone(), table(&proposal, app, None)))));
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
            (Action::ChangeType, Some((proposal, shown))) => {
                let (at, found) = (shown.column(), self.found.clone());
                edits::ask_type(app, &proposal.columns[at].clone(), move |app, declared| {
                    let mut proposal = proposal.clone();
                    proposal.columns[at] = declared;
                    found.replace(Some(Ok((proposal.clone(), table(&proposal, app, Some(&shown))))));
                    Ok(())
                })
            }
            (Action::Filter, _) | (_, None) => Ok(()),
            (_, Some((_, table))) => table.act(action, app),
        })
    }

    fn hints(&self, _: &App) -> Vec<(Action, &'static str)> {
        vec![
            (Action::Open, "accept"),
            (Action::ChangeType, ""),
            (Action::ChangeLayout, ""),
            (Action::Back, "keep as it was"),
            (Action::Right, "column"),
        ]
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
            &format!("{}. Types are from its first {} rows.", proposal.origin, thousands(proposal.rows.len() as u64)),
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
