//! Asking for a property's value in the way that its shape calls for, so that a new component needs no form of its own.

use std::rc::Rc;

use super::{Place, connections::ask_connection, links::ask_port};
use crate::{
    components::SCRIPT,
    model::{Declared, Setting, Shape, Type, Value, spelling},
    ui::{
        App, Outcome,
        dialogs::{self, Menu, Prompt, complete_path},
    },
};

/// What to do once a value is accepted.
pub type Then = Rc<dyn Fn(&mut App) -> Outcome>;

pub fn ask(app: &mut App, place: &Place) -> Outcome {
    ask_then(app, place, Rc::new(|_| Ok(())))
}

/// Asks for each required property that a component lacks, one after the other.
pub fn ask_missing(app: &mut App, name: String) -> Outcome {
    app.afterwards(move |app| {
        let kind = app.session()?.part_named(&name).and_then(|part| part.kind).filter(|_| app.dialogs.is_empty());
        let required = kind
            .into_iter()
            .flat_map(|kind| kind.properties())
            .filter(|property| property.required || property.shape == Shape::Replacements);
        let mut places = required.map(|property| Place::of(&name, property));
        match places.find(|place| place.get(app).is_none() || place.property.shape == Shape::Ports) {
            Some(place) => ask_then(app, &place, Rc::new(move |app| ask_missing(app, name.clone()))),
            None => Ok(()),
        }
    });
    Ok(())
}

/// What a component lacks, or else its code, or else what names its file or table.
pub fn edit_main(app: &mut App) -> Outcome {
    let part = app.selected()?;
    let kind = part.kind.ok_or("This component's kind is unknown. Edit the project as text.")?;
    if kind.properties().any(|property| property.required && Place::of(&part.name, property).get(app).is_none()) {
        return ask_missing(app, part.name);
    }
    let shapes = [
        Shape::Project,
        Shape::Projects,
        Shape::Arguments,
        if kind.reads_files() { Shape::Path } else { Shape::Lua },
        Shape::Sql,
        Shape::Ports,
        Shape::Replacements,
        Shape::Path,
        Shape::Table,
        if kind.with_shape(Shape::ColumnsOf(0)).is_some() { Shape::ColumnsOf(0) } else { Shape::ColumnPairs },
        Shape::Inputs,
        Shape::Text,
        Shape::After,
    ];
    shapes
        .into_iter()
        .filter(|shape| *shape != Shape::Text || kind.step().is_some())
        .find_map(|shape| kind.with_shape(shape))
        .map_or(Ok(()), |property| ask(app, &Place::of(&part.name, property)))
}

fn ask_then(app: &mut App, place: &Place, then: Then) -> Outcome {
    let (place, current) = (place.clone(), place.get(app));
    match place.property.shape {
        _ if current.as_ref().is_some_and(super::is_encrypted) => super::encrypt(app, place.path()),
        Shape::Input => ask_port(app, &place, move |app| then(app)),
        Shape::Lua if current.is_none() && place.property.name == SCRIPT.name => super::starters::choose(app, place),
        Shape::Lua | Shape::Sql if current.as_ref().is_none_or(|value| value.secret().is_none()) => {
            dialogs::edit_code(app, place.path(), None)
        }
        Shape::Ports => dialogs::splitter(app, place.owner.as_deref().unwrap_or_default()),
        Shape::Queries => dialogs::document(app, place.owner.as_deref().unwrap_or_default()),
        Shape::Records => dialogs::ruler(app, place.owner.as_deref().unwrap_or_default()),
        Shape::Flag => {
            let is_on = current.unwrap_or_else(|| Setting::typed(place.property.default)).scalar()
                == Some(&Value::Boolean(true));
            place.set(app, Some(Setting::of(Value::Boolean(!is_on))))
        }
        Shape::Choice(choices) => {
            let items = choices.iter().map(|choice| (choice.to_string(), String::new(), *choice));
            let (title, help, now) = (place.title(), place.property.help, current.as_ref().and_then(Setting::text));
            app.show(
                Menu::new(&title, items, move |app, choice| place.set(app, Some(Setting::of_text(choice))))
                    .about(help)
                    .starting_at(now.unwrap_or_default()),
            )
        }
        Shape::Connection => ask_connection(app, place, then),
        Shape::Text
        | Shape::Value
        | Shape::Column
        | Shape::Names
        | Shape::Project
        | Shape::Projects
        | Shape::Arguments
        | Shape::Note
        | Shape::Path
        | Shape::Table
        | Shape::Count(_)
        | Shape::Lua
        | Shape::Sql => ask_text(app, place, then),
        _ => dialogs::entries(app, place, then),
    }
}

/// What typed text means for a property. Nothing when it is empty.
fn read(shape: Shape, text: &str) -> Option<Setting> {
    match shape {
        _ if text.is_empty() => return None,
        Shape::Names | Shape::Projects => {
            return Some(Setting::list(text.split(',').map(|name| Setting::of_text(name.trim()))));
        }
        Shape::Arguments if let Some(words) = shlex::split(text).filter(|_| !text.starts_with("[\"")) => {
            return Some(Setting::list(words.iter().map(|word| Setting::of_text(word))));
        }
        Shape::Arguments => return Some(Setting::typed(text)),
        _ => {}
    }
    let is_typed = |typed: &Setting| {
        matches!(shape, Shape::Count(_) | Shape::Value) || shape.is_evaluated() && typed.secret().is_some()
    };
    Some(Some(Setting::typed(text)).filter(is_typed).unwrap_or_else(|| Setting::of_text(text)))
}

fn ask_text(app: &mut App, place: Place, then: Then) -> Outcome {
    let (property, current) = (place.property, place.get(app));
    let shown = |value: &Setting| value.text().map_or_else(|| value.to_string(), str::to_owned);
    let listed = |value: &Setting| match property.shape {
        Shape::Names | Shape::Projects => value.items().iter().map(shown).collect::<Vec<_>>().join(", "),
        Shape::Arguments => {
            let words: Option<Vec<&str>> = value.items().iter().map(Setting::text).collect();
            words.and_then(|words| shlex::try_join(words).ok()).unwrap_or_else(|| shown(value))
        }
        _ => shown(value),
    };
    let current = current.as_ref().map(listed).unwrap_or_default();
    let help = if property.required {
        property.help.to_owned()
    } else {
        format!("{} When empty: {}.", property.help, property.default)
    };
    let is_source = place
        .owner
        .as_ref()
        .and_then(|name| app.session.as_ref()?.part_named(name)?.kind)
        .is_some_and(|kind| kind.reads_files() && property.required);
    let own = place.clone();
    let prompt = Prompt::new(&place.title(), &current, &help, move |app, text| {
        let value = read(property.shape, text);
        value.as_ref().map(|value| property.validate(value)).transpose()?;
        own.set(app, value)?;
        if property.shape == Shape::Path && is_source && !text.is_empty() {
            dialogs::propose(app, &own)
        } else {
            then(app)
        }
    });
    let prompt = prompt.checked(place.clone(), move |text| read(property.shape, text));
    let prompt = match property.shape {
        Shape::Path => prompt.completing(|app, typed| {
            app.session.iter().flat_map(|session| complete_path(&session.document.folder, typed)).collect()
        }),
        Shape::Project | Shape::Projects => prompt.completing(move |app, typed| {
            let parted = typed.rfind(',').filter(|_| property.shape == Shape::Projects).map_or(0, |at| at + 1);
            let (before, last) =
                (&typed[..typed.len() - typed[parted..].trim_start().len()], typed[parted..].trim_start());
            let stored = app.navigator.published_names().filter(|name| name.starts_with(last));
            let files = app.session.iter().flat_map(|session| complete_path(&session.document.folder, last));
            let files = files.filter(|path| path.ends_with(".toml") || path.ends_with('/'));
            stored.chain(files).map(|name| format!("{before}{name}")).collect()
        }),
        Shape::Column => prompt.choosing(move |app| {
            let part = place.owner.as_ref().and_then(|name| app.session.as_ref()?.part_named(name));
            let columns = part.and_then(|part| part.main_columns());
            columns.iter().flat_map(|columns| columns.names()).map(str::to_owned).collect()
        }),
        Shape::Table => {
            let catalog = crate::ui::explorer::catalog_of(app, place.owner.as_deref().unwrap_or_default());
            prompt.choosing(move |_| {
                catalog
                    .get()
                    .iter()
                    .flat_map(|catalog| catalog.entries.iter())
                    .map(|entry| entry.listed.to_string())
                    .collect()
            })
        }
        _ => prompt,
    };
    app.show(prompt)
}

/// Asks for a type, which may be followed by positions and by a date's format.
pub fn ask_type(app: &mut App, current: &Declared, then: impl Fn(&mut App, Declared) -> Outcome + 'static) -> Outcome {
    let (name, help) =
        (current.column.name.clone(), "A place and a format may follow: text at 5-12, text from a.b, date %d/%m/%Y.");
    let prompt = Prompt::new(&format!("Type of {name}"), &current.spelt(), help, move |app, text| {
        let declared = Declared::typed(&name, text)?;
        Setting::table([(&name, Setting::from(&declared))]).columns()?;
        then(app, declared)
    });
    let formats = || spelling::DATE_FORMATS.iter().map(|format| format!("date {format}"));
    app.show(prompt.choosing(move |_| Type::spellings().into_iter().map(String::from).chain(formats()).collect()))
}

pub fn switch_evaluation(app: &mut App, place: &Place) -> Outcome {
    let literal = place
        .owner
        .as_ref()
        .and_then(|name| app.session.as_ref()?.part_named(name)?.kind?.with_shape(Shape::Properties));
    let literal = literal
        .filter(|_| place.property.shape.is_evaluated())
        .ok_or("Brackets are not evaluated in this property.")?;
    let was_literal = place.is_literal(app);
    Place { property: literal, ..place.clone() }.toggle(app, place.property.name)?;
    app.say(format!(
        "Brackets in {} are {}.",
        place.title(),
        if was_literal { "evaluated" } else { "taken as they are" }
    ))
}

impl Place {
    /// Adds a name to the list that is the property's value, or takes it out.
    pub fn toggle(&self, app: &mut App, name: &str) -> Outcome {
        let mut names: Vec<Setting> = self.get(app).map(|list| list.items().to_vec()).unwrap_or_default();
        match names.iter().position(|own| own.text() == Some(name)) {
            Some(at) => _ = names.remove(at),
            None => names.push(Setting::of_text(name)),
        }
        self.set(app, Some(Setting::list(names)))
    }
}
