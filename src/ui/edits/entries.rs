//! Renaming a parameter, variable or connection, and carrying the new name through to what uses it.

use super::Place;
use crate::{
    components,
    model::{Node, Setting, Shape},
    ui::{App, Outcome, editor::rename_field},
};

/// Puts every text in a tree through `change`.
fn reword(tree: &mut Setting, change: &dyn Fn(&str) -> String) {
    match &mut tree.node {
        Node::Table(entries) => entries.iter_mut().for_each(|entry| reword(&mut entry.value, change)),
        _ => tree.text().map(change).into_iter().for_each(|text| *tree = Setting::of_text(&text)),
    }
}

pub fn rename_entry(app: &mut App, place: &Place, old: &str, new: &str) -> Outcome {
    if new.is_empty() {
        return Err("Give it a name.".into());
    }
    let in_lua = |text: &str| rename_field(text, &["REF"], old, new);
    // In brackets, a name is Lua from the [ on, whatever quotes stand before it.
    let in_brackets = |text: &str| {
        text.split_inclusive('[')
            .map(|part| if text.starts_with(part) { part.to_owned() } else { in_lua(part) })
            .collect()
    };
    app.edit(&format!("rename {old} to {new}"), |root| {
        root.at_mut(&place.path()).map(|table| table.rename(old, new)).transpose()?;
        let (name, is_variable) = (place.property.name, place.owner.is_some());
        if name == "params" {
            ["params", "connections"]
                .iter()
                .for_each(|key| root.at_mut(&[key]).into_iter().for_each(|table| reword(table, &in_brackets)));
        }
        for component in root.at_mut(&["components"]).and_then(Setting::entries_mut).into_iter().flatten() {
            let is_shadowed = component.value.at(&["variables", old]).is_some();
            let reads_it = place.property.shape == Shape::Values
                && ["params", "variables"].contains(&name)
                && if is_variable { place.owner.as_ref() == Some(&component.key) } else { !is_shadowed };
            let kind = component.value.get("kind").and_then(Setting::text).and_then(components::find);
            for property in kind.iter().flat_map(|kind| kind.properties()) {
                let Some(value) = component.value.at_mut(&[property.name]) else { continue };
                match property.shape {
                    Shape::Connection if name == "connections" && value.text() == Some(old) => {
                        *value = Setting::of_text(new)
                    }
                    Shape::Lua | Shape::Ports if reads_it => reword(value, &in_lua),
                    Shape::Values | Shape::ColumnValues(_) | Shape::Clauses | Shape::Queries if reads_it => {
                        reword(value, &in_brackets)
                    }
                    shape if reads_it && shape.is_evaluated() => reword(value, &in_brackets),
                    _ => {}
                }
            }
        }
        Ok(())
    })
}
