//! Choosing some of many names.

use super::{Dialog, Flow, Typed, prompt::Field, types_a_line};
use crate::ui::{
    App, Key, Outcome,
    canvas::{Canvas, split_top},
    commands::{Action, Scope},
    cursor::Cursor,
    theme::Role,
};

type Then = Box<dyn Fn(&mut App, Vec<String>) -> Outcome>;

pub struct Ticks {
    title: String,
    names: Vec<(String, bool)>,
    search: Field,
    cursor: Cursor,
    then: Then,
}

impl Ticks {
    pub fn new(
        title: &str,
        names: Vec<String>,
        ticked: &[String],
        then: impl Fn(&mut App, Vec<String>) -> Outcome + 'static,
    ) -> Ticks {
        let ticked: std::collections::HashSet<&String> = ticked.iter().collect();
        let names = names.into_iter().map(|name| (name.clone(), ticked.contains(&name))).collect();
        Ticks {
            title: title.to_owned(),
            names,
            search: Field::new(""),
            cursor: Cursor::default(),
            then: Box::new(then),
        }
    }

    fn matching(&self) -> Vec<usize> {
        let typed = self.search.text().to_lowercase();
        (0..self.names.len()).filter(|at| self.names[*at].0.to_lowercase().contains(&typed)).collect()
    }
}

impl Dialog for Ticks {
    fn scopes(&self) -> &'static [Scope] {
        &[Scope::Ticks]
    }

    fn types(&self, key: Key, action: Option<Action>) -> bool {
        types_a_line(key) && action.is_none_or(|action| action.command().scope != Scope::Ticks)
    }

    fn input(&mut self, typed: Typed, _: &mut App) -> Outcome {
        self.search.input(typed);
        self.cursor.at = 0;
        Ok(())
    }

    fn act(&mut self, action: Action, app: &mut App) -> Outcome<Flow> {
        let found = self.matching();
        match action {
            Action::Back => return Ok(Flow::Close),
            Action::Open => {
                let chosen: Vec<String> =
                    self.names.iter().filter(|(_, is_on)| *is_on).map(|(name, _)| name.clone()).collect();
                return if chosen.is_empty() {
                    Err("Tick at least one.".into())
                } else {
                    (self.then)(app, chosen).map(|()| Flow::Close)
                };
            }
            Action::Tick => self.cursor.pick(&found).into_iter().for_each(|at| self.names[*at].1 ^= true),
            Action::TickAll => {
                let is_on = !found.iter().all(|at| self.names[*at].1);
                found.iter().for_each(|at| self.names[*at].1 = is_on);
            }
            _ => _ = self.cursor.go(action, found.len()),
        }
        Ok(Flow::Stay)
    }

    fn hints(&self, _: &App) -> Vec<(Action, &'static str)> {
        vec![(Action::Open, "go on"), (Action::Tick, ""), (Action::TickAll, ""), (Action::Back, "cancel")]
    }

    fn draw(&self, _: &App, canvas: &mut Canvas) {
        let (found, count) = (self.matching(), self.names.iter().filter(|(_, is_on)| *is_on).count());
        let area = canvas.dialog(
            &format!("{} · {count} of {}", self.title, self.names.len()),
            50,
            self.names.len().min(16) + 1,
        );
        let (typed, listed) = split_top(area, 1);
        canvas.list(listed, &self.cursor, found.len(), true, |at| {
            let (name, is_on) = &self.names[found[at]];
            vec![(if *is_on { " ✓ " } else { "   " }.into(), Role::Good), (name.clone(), Role::Text)]
        });
        self.search.draw(canvas, typed, false);
    }
}
