//! The workbench: through a pseudo-terminal where the terminal matters, and in this process where it does not.

mod debugging;
mod editing;
mod exploring;
mod files;
mod inspecting;
mod jobs;
mod manual;
pub mod pty;
mod random;
mod screens;
mod terminal;

use rowstep::{
    repository::{Document, Repository, Which},
    ui::{App, Key},
};

use crate::place::Place;

/// A script is key names with spaces between them, and text to type between backticks.
pub fn keys(script: &str) -> Vec<Key> {
    let part = |(at, part): (usize, &str)| -> Vec<Key> {
        let typed = |c: char| if c == ' ' { "space".into() } else { c.to_string() };
        let names: Vec<String> = if at % 2 == 1 {
            part.chars().map(typed).collect()
        } else {
            part.split_whitespace().map(String::from).collect()
        };
        names.iter().map(|name| name.parse().unwrap()).collect()
    };
    script.split('`').enumerate().flat_map(part).collect()
}

pub struct Seat {
    pub app: App,
}

impl Seat {
    pub fn at(place: &Place, file: Option<&str>) -> Seat {
        let document = file.map(|name| Document::read(&place.path(name)).unwrap());
        let mut app = App::new(Repository::open(&place.site()).unwrap(), place.path(""), document).unwrap();
        app.settle();
        Seat { app }
    }

    pub fn press(&mut self, script: &str) -> &mut Seat {
        for key in keys(script) {
            self.app.press(key);
            self.app.settle();
        }
        self
    }

    #[track_caller]
    pub fn shows(&mut self, text: &str) -> &mut Seat {
        let screen = self.app.picture(120, 36);
        assert!(screen.contains(text), "{text:?} is not on the screen:\n{screen}");
        self
    }
}

pub fn stored(place: &Place, name: &str) -> String {
    let repository = Repository::open(&place.site()).unwrap();
    repository.document(repository.find(name).unwrap().id, Which::Latest).unwrap().text
}
