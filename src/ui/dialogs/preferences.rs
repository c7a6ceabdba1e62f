//! The dialog of preferences and key bindings.

use super::{Dialog, Flow, Menu, Prompt, stay};
use crate::{
    model::{Setting, Shape, Value},
    ui::{
        App, Outcome,
        canvas::{Canvas, padded},
        commands::{Action, COMMANDS},
        cursor::Cursor,
        preferences::PREFERENCES,
        theme::{Role, Theme},
    },
};

const ROWS: usize = PREFERENCES.len() + COMMANDS.len();

#[derive(Default)]
pub struct PreferenceList(Cursor);

fn set(app: &mut App, path: &[&str], value: Option<Setting>) -> Outcome {
    app.preferences.set(path, value, &app.repository.site.config)
}

fn ask(app: &mut App, row: usize) -> Outcome {
    let Some(property) = PREFERENCES.get(row) else {
        let command = &COMMANDS[row - PREFERENCES.len()];
        let help = format!(
            "{}. Keys such as x, ctrl-x, f5 or enter, with spaces between. Empty restores {}.",
            command.help, command.keys
        );
        return app.show(Prompt::new(
            &format!("Keys for {}", command.name),
            &app.preferences.keymap.all(command.action),
            &help,
            |app, keys| {
                let has_one = |other: &&crate::ui::commands::Command| {
                    other.name != command.name
                        && app
                            .preferences
                            .keymap
                            .all(other.action)
                            .split(' ')
                            .any(|key| keys.split(' ').any(|own| own == key))
                };
                let rivals: Vec<&str> = COMMANDS.iter().filter(has_one).map(|other| other.name).collect();
                set(app, &["keys", command.name], (!keys.trim().is_empty()).then(|| Setting::of_text(keys.trim())))?;
                if rivals.is_empty() {
                    Ok(())
                } else {
                    app.say(format!("The key was also that of {}; ? shows which has it where.", rivals.join(", ")))
                }
            },
        ));
    };
    match property.shape {
        Shape::Flag => {
            set(app, &[property.name], Some(Setting::of(Value::Boolean(!app.preferences.flag(property.name)))))
        }
        Shape::Count(_) => app.show(Prompt::new(
            property.name,
            &app.preferences.value(property.name).as_typed(),
            property.help,
            |app, text| set(app, &[property.name], (!text.is_empty()).then(|| Setting::typed(text))),
        )),
        _ => {
            let themes =
                Theme::names(&app.repository.site.config).into_iter().map(|name| (name.clone(), String::new(), name));
            app.show(Menu::new("Theme", themes, |app, name: &String| {
                set(app, &[property.name], Some(Setting::of_text(name)))
            }))
        }
    }
}

/// A row's name and help.
fn about(row: usize) -> (&'static str, &'static str) {
    match PREFERENCES.get(row) {
        Some(property) => (property.name, property.help),
        None => (COMMANDS[row - PREFERENCES.len()].name, COMMANDS[row - PREFERENCES.len()].help),
    }
}

impl Dialog for PreferenceList {
    fn act(&mut self, action: Action, app: &mut App) -> Outcome<Flow> {
        stay(match action {
            Action::Back => return Ok(Flow::Close),
            Action::Open => ask(app, self.0.at),
            Action::Search => app.show(Menu::new(
                "Change",
                (0..ROWS).map(|row| (about(row).0.to_owned(), about(row).1.to_owned(), row)),
                |app, row| ask(app, *row),
            )),
            _ => {
                self.0.go(action, ROWS);
                Ok(())
            }
        })
    }

    fn hints(&self, _: &App) -> Vec<(Action, &'static str)> {
        vec![(Action::Back, "done"), (Action::Open, "change"), (Action::Search, "")]
    }

    fn draw(&self, app: &App, canvas: &mut Canvas) {
        let area = canvas.dialog("Preferences and keys", 104, ROWS);
        let area = canvas.footnote(
            area,
            &format!("Kept in {}", app.repository.site.config.join("preferences.toml").display()),
            Role::Quiet,
            1,
        );
        canvas.list(area, &self.0, ROWS, true, |row| {
            let value = match row.checked_sub(PREFERENCES.len()) {
                Some(command) => app.preferences.keymap.all(COMMANDS[command].action),
                None => app.preferences.value(about(row).0).as_typed(),
            };
            vec![
                (format!(" {}", padded(about(row).0, 19)), Role::Text),
                (padded(&value, 14), Role::Key),
                (about(row).1.to_owned(), Role::Quiet),
            ]
        });
    }
}
