//! The Engine Manager: the workers of the grid, with their state and load.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use ratatui::layout::Margin;

use crate::{
    flow::{Result, locked},
    jobs::grid::{self, Engine, EngineState},
    model::table,
    ui::{
        App, Outcome,
        canvas::{Canvas, line, split_top},
        commands::Action,
        cursor::Cursor,
        dialogs::{Dialog, Flow},
        theme::Role,
    },
};

struct Manager {
    found: Arc<Mutex<Option<Result<Vec<Engine>>>>>,
    cursor: Cursor,
}

pub fn open(app: &mut App) -> Outcome {
    let found = Arc::new(Mutex::new(None));
    let shown = Arc::downgrade(&found);
    std::thread::spawn(move || {
        while shown
            .upgrade()
            .map(|shown| (grid::engines(), shown))
            .map(|(all, shown)| *locked(&shown) = Some(all))
            .is_some()
        {
            std::thread::sleep(Duration::from_secs(2));
        }
    });
    app.show(Manager { found, cursor: Cursor::default() })
}

impl Dialog for Manager {
    fn is_live(&self) -> bool {
        true
    }

    fn act(&mut self, action: Action, _: &mut App) -> Outcome<Flow> {
        self.cursor.go(action, locked(&self.found).iter().flatten().flatten().count());
        Ok(if action == Action::Back { Flow::Close } else { Flow::Stay })
    }

    fn hints(&self, _: &App) -> Vec<(Action, &'static str)> {
        vec![(Action::Back, "")]
    }

    fn draw(&self, _: &App, canvas: &mut Canvas) {
        let stage = canvas.window();
        let mut area = canvas.pane(stage, "Engine Manager", true);
        let all = match locked(&self.found).clone() {
            None => return canvas.advice(area, "Asking the server…"),
            Some(Err(error)) => return canvas.advice(area, &error.to_string()),
            Some(Ok(all)) if all.is_empty() => {
                return canvas.advice(area, "There is no engine. `rowstep worker` starts one.");
            }
            Some(Ok(all)) => all,
        };
        if let Some(Engine { profile, .. }) = self.cursor.pick(&all) {
            area.height = canvas.footnote(area.inner(Margin::new(1, 0)), &profile.description, Role::Quiet, 2).height;
        }
        let text = table(&Engine::HEADINGS, all.iter().map(Engine::cells));
        let lines: Vec<&str> = text.lines().collect();
        canvas.line(area.inner(Margin::new(1, 0)), 0, &line(lines[0], Role::Quiet));
        canvas.list(split_top(area, 1).1, &self.cursor, all.len(), true, |at| {
            let role = match all[at].state {
                EngineState::Online => Role::Text,
                EngineState::Stopping => Role::Warning,
                EngineState::Offline => Role::Error,
            };
            line(lines[at + 1], role)
        });
    }
}
