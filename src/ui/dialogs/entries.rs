//! The editor of a property that is a list or a table: columns, values, key pairs, inputs, or names to tick.

use super::{Dialog, Flow, Menu, Prompt, moved, stay};
use crate::{
    components::PAIR_COLUMNS,
    flow::Reject,
    model::{Column, Columns, Declared, Link, Node, Setting, Shape, Type, Value},
    repository::Document,
    ui::{
        App, Outcome,
        canvas::{Canvas, line, padded, width, wrapped},
        commands::{Action, Scope},
        cursor::Cursor,
        edits::{self, Place},
        theme::Role,
    },
};

struct Entries {
    place: Place,
    cursor: Cursor,
    then: edits::Then,
    /// Whether rows have been stepped through the owner, to show what each change does to them.
    has_rows: bool,
}

/// `then` follows once it is closed with something in it.
pub fn entries(app: &mut App, place: Place, then: edits::Then) -> Outcome {
    let dialog = Entries { place: place.clone(), cursor: Cursor::default(), then, has_rows: false };
    let is_empty = dialog.rows(app).is_empty();
    app.show(dialog)?;
    if is_empty { add(app, &place) } else { Ok(()) }
}

/// The columns of one of the owner's inputs or, without a number, of its output.
fn columns(app: &App, place: &Place, inlet: Option<usize>) -> Columns {
    let part = place.owner.as_ref().and_then(|name| app.session.as_ref()?.part_named(name));
    let known = part.and_then(|part| {
        inlet.map_or_else(|| part.ports.first()?.1.clone(), |at| part.inlets.get(at)?.columns.clone())
    });
    known.unwrap_or_default()
}

fn put(app: &mut App, place: &Place, name: &str, value: Setting) -> Outcome {
    place.change(app, |table| table.put_within(&[name.to_owned()], Some(value)))
}

fn column_menu(
    title: &str,
    columns: &Columns,
    pick: impl Fn(&mut App, &String) -> Outcome + 'static,
) -> Outcome<Menu<String>> {
    if columns.is_empty() {
        return Err("The columns are not known until the component's inputs are linked and ready.".into());
    }
    Ok(Menu::new(
        title,
        columns.iter().map(|column| (column.name.clone(), column.ty.to_string(), column.name.clone())),
        pick,
    ))
}

fn ask_value(app: &mut App, place: &Place, name: &str) -> Outcome {
    let (place, name) = (place.clone(), name.to_owned());
    let current = app.session()?.setting(&place.inside(&name)).cloned();
    match place.property.shape {
        Shape::Connections => edits::edit_connection(app, Some(&name)),
        _ if current.as_ref().is_some_and(edits::is_encrypted) => edits::encrypt(app, place.inside(&name)),
        Shape::Columns => {
            let stated = current.and_then(|value| Setting::table([(&name, value)]).columns().ok()?.pop());
            let current = stated.unwrap_or(Declared::from(Column::new(&name, Type::Text)));
            edits::ask_type(app, &current, move |app, declared| put(app, &place, &name, Setting::from(&declared)))
        }
        Shape::ColumnPairs => {
            let (title, table) = (format!("The table's column for {name}"), columns(app, &place, Some(1)));
            app.show(column_menu(&title, &table, move |app, column| put(app, &place, &name, Setting::of_text(column)))?)
        }
        Shape::Replacements => {
            let (text, help) =
                (current.as_ref().and_then(Setting::text).unwrap_or_default(), "Empty deletes it. A space is <32>.");
            app.show(Prompt::new(&format!("Replace {name} by"), text, help, move |app, text| {
                put(app, &place, &name, Setting::of_text(text))
            }))
        }
        Shape::Clauses => {
            let text = current.as_ref().and_then(Setting::text).unwrap_or_default();
            app.show(Prompt::new(
                &name.clone(),
                text,
                "SQL, such as upper([IN.name]) or current_timestamp.",
                move |app, text| put(app, &place, &name, Setting::of_text(text)),
            ))
        }
        _ => {
            let help = "Text, a number, true or false, a date, or { env = \"NAME\" }. Quotes make a number text.";
            let text = current.as_ref().map(Setting::as_typed).unwrap_or_default();
            app.show(Prompt::new(&name.clone(), &text, help, move |app, text| {
                put(app, &place, &name, Setting::typed(text))
            }))
        }
    }
}

fn add(app: &mut App, place: &Place) -> Outcome {
    let own = place.clone();
    let next = move |app: &mut App, name: &str| {
        if name.is_empty() { Err("Give it a name.".into()) } else { ask_value(app, &own, name) }
    };
    match place.property.shape {
        Shape::Inputs | Shape::After => edits::ask_port(app, place, |_| Ok(())),
        Shape::ColumnPairs => {
            app.show(column_menu("The input's key column", &columns(app, place, Some(0)), move |app, name| {
                next(app, name)
            })?)
        }
        Shape::ColumnValues(inlet) => {
            app.show(column_menu("Column", &columns(app, place, Some(inlet)), move |app, name| next(app, name))?)
        }
        Shape::Connections => edits::edit_connection(app, None),
        Shape::Replacements => app.show(Prompt::new("Replace", "", place.property.help, next)),
        Shape::ColumnsOf(_) | Shape::Properties | Shape::Sinks => Ok(()),
        shape => {
            let names: Vec<String> =
                columns(app, place, None).names().filter(|_| shape == Shape::Columns).map(str::to_owned).collect();
            app.show(
                Prompt::new(&format!("New name in {}", place.title()), "", place.property.help, next)
                    .choosing(move |_| names.clone()),
            )
        }
    }
}

fn save_pairs(app: &mut App, place: &Place) -> Outcome {
    let pairs = place.get(app).unwrap_or_default();
    let record = |pair: [&str; 2]| Reject::record(&pair.map(Value::text)) + "\n";
    let lines = pairs.entries().iter().map(|entry| record([&entry.key, entry.value.text().unwrap_or_default()]));
    let text: String = [record(PAIR_COLUMNS)].into_iter().chain(lines).collect();
    super::ask_to_write(app, "Write the pairs as a mapping file", "mapping.csv", move |app, path| {
        Document::write(&text, &path)?;
        app.say(format!("Wrote {}.", path.display()))
    })
}

impl Entries {
    fn is_ticked(&self) -> bool {
        matches!(self.place.property.shape, Shape::ColumnsOf(_) | Shape::Properties | Shape::Sinks)
    }

    /// Each row's name, and its value or tick.
    fn rows(&self, app: &App) -> Vec<(String, String)> {
        let value = self.place.get(app);
        let listed: Vec<String> =
            value.iter().flat_map(Setting::items).filter_map(|item| Some(item.text()?.to_owned())).collect();
        let ticked = |mut names: Vec<String>| {
            names.extend(listed.iter().filter(|name| !names.contains(name)).cloned().collect::<Vec<_>>());
            names
                .into_iter()
                .map(|name| (name.clone(), if listed.contains(&name) { "✓" } else { "" }.to_owned()))
                .collect()
        };
        let kind = self.place.owner.as_ref().and_then(|name| app.session.as_ref()?.part_named(name)?.kind);
        let shown = |name: &str, value: &Setting| match self.place.property.shape {
            Shape::Columns if let Ok(declared) = Setting::table([(name, value.clone())]).columns() => {
                declared.iter().map(Declared::spelt).collect()
            }
            Shape::Connections => edits::shown_connection(value),
            _ => edits::shown_value(value),
        };
        match self.place.property.shape {
            Shape::ColumnsOf(inlet) => {
                ticked(columns(app, &self.place, Some(inlet)).names().map(str::to_owned).collect())
            }
            Shape::Properties => ticked(
                kind.iter()
                    .flat_map(|kind| kind.properties())
                    .filter(|own| own.shape.is_evaluated())
                    .map(|own| own.name.to_owned())
                    .collect(),
            ),
            Shape::Sinks => {
                let parts = app.session.iter().flat_map(|session| &session.design.parts);
                ticked(
                    parts
                        .filter(|part| part.kind.is_some_and(|kind| kind.with_shape(Shape::Table).is_some()))
                        .map(|part| part.name.clone())
                        .collect(),
                )
            }
            Shape::Inputs | Shape::After => value
                .iter()
                .flat_map(Setting::items)
                .map(|link| (Link::read(link).map_or(link.to_string(), |link| link.source()), String::new()))
                .collect(),
            _ => value
                .iter()
                .flat_map(Setting::entries)
                .map(|entry| (entry.key.clone(), shown(&entry.key, &entry.value)))
                .collect(),
        }
    }

    /// Moves the row at `at` to `to`, or removes it.
    fn shift(&mut self, app: &mut App, at: usize, to: Option<usize>) -> Outcome {
        fn shift<T>(items: &mut Vec<T>, at: usize, to: Option<usize>) {
            match to {
                Some(to) => items.swap(at, to),
                None => _ = items.remove(at),
            }
        }
        let mut value = self.place.get(app).unwrap_or_default();
        if self.place.property.shape.is_link() {
            value = Setting::list(value.items().to_vec());
        }
        match &mut value.node {
            Node::List(items) => shift(items, at, to),
            Node::Table(entries) => shift(entries, at, to),
            Node::Scalar(_) => {}
        }
        self.cursor.at = to.unwrap_or(at);
        self.place.set(app, Some(value))
    }
}

impl Dialog for Entries {
    fn scopes(&self) -> &'static [Scope] {
        match self.place.property.shape {
            Shape::Replacements => &[Scope::Replacements, Scope::List],
            _ if self.is_ticked() => &[Scope::Ticks, Scope::List],
            _ => &[Scope::List],
        }
    }

    fn refresh(&mut self, app: &mut App) {
        let is_ready = |name: &String| {
            app.session.as_ref().and_then(|session| session.part_named(name)?.checked.as_ref()).is_some()
        };
        let ready =
            self.place.owner.clone().filter(|name| self.place.property.shape == Shape::Replacements && is_ready(name));
        let had_rows = std::mem::replace(&mut self.has_rows, ready.is_some());
        app.attempt(|app| {
            ready.filter(|_| !had_rows).map_or(Ok(()), |name| crate::ui::stepping::bring_rows(app, name))
        });
    }

    fn act(&mut self, action: Action, app: &mut App) -> Outcome<Flow> {
        let (rows, place) = (self.rows(app), self.place.clone());
        let (at, is_link) = (self.cursor.within(rows.len()), place.property.shape.is_link());
        stay(match (action, rows.get(at).map(|(name, _)| name.clone())) {
            (Action::Back, _) => return place.get(app).map_or(Ok(()), |_| (self.then)(app)).map(|()| Flow::Close),
            (Action::SavePairs, _) => save_pairs(app, &place),
            (Action::LoadPairs, _) => {
                let file = app.selected()?.kind.and_then(|kind| kind.with_shape(Shape::Path));
                file.map_or(Ok(()), |property| edits::ask(app, &Place { property, ..place }))
            }
            (Action::TickAll, _) => {
                let lacking = rows.iter().any(|(_, tick)| tick.is_empty());
                place.set(app, lacking.then(|| Setting::list(rows.iter().map(|(name, _)| Setting::of_text(name)))))
            }
            (Action::Open | Action::Tick, Some(name)) if self.is_ticked() => place.toggle(app, &name),
            _ if self.cursor.go(action, rows.len()) || self.is_ticked() => Ok(()),
            (Action::AddItem, _) | (Action::Open, None) => {
                self.cursor.at = rows.len();
                add(app, &place)
            }
            (Action::DeleteItem, Some(_)) => self.shift(app, at, None),
            (Action::MoveUp | Action::MoveDown, _) => {
                moved(at, action, rows.len()).map_or(Ok(()), |to| self.shift(app, at, Some(to)))
            }
            (Action::Open, Some(name)) if !is_link => ask_value(app, &place, &name),
            (Action::EncryptItem, Some(name)) if matches!(place.property.shape, Shape::Values | Shape::Connections) => {
                edits::encrypt(app, place.inside(&name))
            }
            (Action::RenameItem, Some(name)) if !is_link => {
                app.show(Prompt::new("Rename", &name.clone(), place.property.help, move |app, new| {
                    edits::rename_entry(app, &place, &name, new)
                }))
            }
            _ => Ok(()),
        })
    }

    fn hints(&self, _: &App) -> Vec<(Action, &'static str)> {
        let (shape, add, rest) = (
            self.place.property.shape,
            (Action::AddItem, ""),
            [(Action::DeleteItem, ""), (Action::MoveUp, ""), (Action::MoveDown, "")],
        );
        let own: Vec<_> = match shape {
            _ if self.is_ticked() => vec![(Action::Open, "tick")],
            Shape::Inputs | Shape::After => [&[add][..], &rest].concat(),
            Shape::Replacements => vec![
                (Action::Open, "change"),
                add,
                rest[0],
                (Action::SavePairs, ""),
                (Action::LoadPairs, ""),
                rest[1],
                rest[2],
            ],
            Shape::Values | Shape::Connections => {
                vec![(Action::Open, "change"), add, rest[0], (Action::EncryptItem, ""), (Action::RenameItem, "")]
            }
            _ => [&[(Action::Open, "change"), add][..], &rest].concat(),
        };
        [vec![(Action::Back, "done")], own].concat()
    }

    fn draw(&self, app: &App, canvas: &mut Canvas) {
        let (rows, room) = (self.rows(app), canvas.dialog_width(70));
        let verdict =
            app.session.as_ref().and_then(|session| self.place.verdict(&session.design)).filter(|_| !rows.is_empty());
        let (text, role) = verdict.unwrap_or((self.place.property.help.to_owned(), Role::Quiet));
        let area = canvas.dialog(&self.place.title(), room, rows.len().max(2) + 1 + wrapped(&text, room, role).len());
        let (area, names) = (
            canvas.footnote(area, &text, role, 4),
            rows.iter().map(|(name, _)| width(name)).max().unwrap_or(0).min(30) + 2,
        );
        if rows.is_empty() {
            canvas.line(area, 0, &line(format!("None yet. {} adds one.", app.key_for(Action::AddItem)), Role::Quiet));
        }
        canvas.list(area, &self.cursor, rows.len(), true, |at| {
            vec![(format!(" {}", padded(&rows[at].0, names)), Role::Strong), (rows[at].1.clone(), Role::Text)]
        });
    }
}
