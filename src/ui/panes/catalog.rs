//! The Component list.

use ratatui::layout::Rect;

use crate::{
    components::{KINDS, Kind},
    ui::{
        App, Outcome,
        canvas::{Canvas, padded},
        commands::Action,
        cursor::Cursor,
        edits,
        theme::Role,
    },
};

#[derive(Default)]
pub struct Catalog(Cursor);

/// The kinds for a menu, which finds them by their classic names too.
pub fn kind_items() -> impl Iterator<Item = (String, String, &'static Kind)> {
    KINDS.iter().map(|kind| (kind.name.to_owned(), format!("{} ({})", kind.summary, kind.classic.join(", ")), *kind))
}

pub fn act(app: &mut App, action: Action) -> Outcome {
    match (action, app.catalog.0.pick(KINDS)) {
        (Action::Open, Some(kind)) => edits::add(app, kind),
        (Action::Search, _) => app.perform(Action::Add),
        _ => {
            app.catalog.0.go(action, KINDS.len());
            Ok(())
        }
    }
}

pub fn draw(app: &App, canvas: &mut Canvas, mut area: Rect, is_focused: bool) {
    if let Some(kind) = app.catalog.0.pick(KINDS).filter(|_| is_focused) {
        area = canvas.footnote(area, kind.summary, Role::Quiet, 2);
    }
    canvas.list(area, &app.catalog.0, KINDS.len(), is_focused, |at| {
        vec![(padded(KINDS[at].name, 14), Role::Text), (format!("{:?}", KINDS[at].family).to_lowercase(), Role::Quiet)]
    });
}
