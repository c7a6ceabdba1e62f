//! Carrying a change of a component or port to the links, queries, rules and tests that name it.

use super::links::{all_links, relink_all};
use crate::{
    components,
    model::{Entry, Link, Setting, Shape},
    sql::rename_table,
    ui::Outcome,
};

/// Puts the name of each component or port that a project's tests mention through `change`.
pub fn retest(root: &mut Setting, change: impl Fn(Link) -> Option<Link>) {
    let tests = root.at_mut(&["tests"]).and_then(Setting::entries_mut).into_iter().flatten();
    let sides = tests.filter_map(|test| test.value.entries_mut()).flatten().filter(|side| side.key != "params");
    for side in sides.filter_map(|side| side.value.entries_mut()) {
        let flat = |entry: Entry| match entry.value.entries() {
            [] => vec![entry],
            ports => {
                ports.iter().map(|port| Entry { key: format!("{}.{}", entry.key, port.key), ..port.clone() }).collect()
            }
        };
        *side = side.drain(..).flat_map(flat).collect();
        let renamed = |entry: &Entry| change(Link::named(&entry.key)).map(|link| link.source());
        side.retain_mut(|entry| renamed(entry).map(|key| entry.key = key).is_some());
    }
}

/// An input that a component knows as a table gets another name in its query, its `tables` and its `uLookup` calls.
pub fn retable(component: &mut Setting, old: &str, new: &str) -> Outcome {
    let kind = components::find(component);
    // The query knows an input that stays by its table's name, which does not change.
    if let Some(tables) = component.at_mut(&["tables"]).filter(|tables| tables.get(old).is_some()) {
        return Ok(tables.rename(old, new)?);
    }
    for property in kind.iter().flat_map(|kind| kind.properties()) {
        let Some(setting) = component.at_mut(&[property.name]) else { continue };
        let call = |name: &str, quote: char| format!("uLookup({quote}{name}{quote}");
        let in_lua = |lua: String, quote: char| lua.replace(&call(old, quote), &call(new, quote));
        *setting = match (property.shape, setting.text()) {
            (Shape::Sql, Some(query)) => Setting::of_text(&rename_table(query, old, new)),
            (Shape::Lua, Some(lua)) => Setting::of_text(&['"', '\''].into_iter().fold(lua.to_owned(), in_lua)),
            _ => continue,
        };
    }
    Ok(())
}

/// Puts every link through `change`, and has each reader call its input by the new name.
pub fn rewire(root: &mut Setting, change: impl Fn(Link) -> Option<Link>) -> Outcome {
    for (place, _, old) in all_links(root).into_iter().filter(|(place, ..)| place.property.shape == Shape::Inputs) {
        let new = change(old.clone()).filter(|new| new.name() != old.name());
        if let Some((new, reader)) = new.zip(place.owner.and_then(|owner| root.at_mut(&["components", &owner]))) {
            retable(reader, old.name(), new.name())?;
        }
    }
    relink_all(root, change)
}

/// The same for the tests too.
pub fn redirect(root: &mut Setting, change: impl Fn(Link) -> Option<Link>) -> Outcome {
    retest(root, &change);
    rewire(root, change)
}
