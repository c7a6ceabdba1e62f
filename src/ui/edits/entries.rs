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
        Node::List(items) => items.iter_mut().for_each(|item| reword(item, change)),
        Node::Scalar(_) => tree.text().map(change).into_iter().for_each(|text| *tree = Setting::of_text(&text)),
    }
}

pub fn rename_entry(app: &mut App, place: &Place, old: &str, new: &str) -> Outcome {
    if new.is_empty() {
        return Err("Give it a name.".into());
    }
    app.edit(&format!("rename {old} to {new}"), |root| {
        root.at_mut(&place.path()).map(|table| table.rename(old, new)).transpose()?;
        // What a step is given is named by the project that it runs.
        if !place.property.is_of_step {
            carry(root, place.property.name, place.owner.as_deref(), old, new);
        }
        Ok(())
    })
}

/// Changes what uses an entry of the property `list`, which is the project's or an owner's.
pub fn carry(root: &mut Setting, list: &str, owner: Option<&str>, old: &str, new: &str) {
    let in_lua = |text: &str| rename_field(text, &["REF"], old, new);
    // In brackets, a name is Lua from the [ on, whatever quotes stand before it.
    let in_brackets = |text: &str| {
        text.split_inclusive('[')
            .map(|part| if text.starts_with(part) { part.to_owned() } else { in_lua(part) })
            .collect()
    };
    let (holds_values, kinds) = (["params", "variables"].contains(&list), components::kinds(root));
    for key in ["params", "variables", "connections"].iter().filter(|_| holds_values && owner.is_none()) {
        root.at_mut(&[key]).into_iter().for_each(|table| reword(table, &in_brackets));
    }
    for part in root.at_mut(&[root.parts_key()]).and_then(Setting::entries_mut).into_iter().flatten() {
        let is_shadowed = part.value.at(&["variables", old]).is_some();
        let reads_it = holds_values && owner.map_or(!is_shadowed, |owner| owner == part.key);
        let kind = kinds.iter().find(|kind| part.value.get("kind").and_then(Setting::text) == Some(kind.name));
        for property in kind.iter().flat_map(|kind| kind.properties()) {
            let Some(value) = part.value.at_mut(&[property.name]) else { continue };
            match property.shape {
                Shape::Connection if list == "connections" && value.text() == Some(old) => {
                    *value = Setting::of_text(new)
                }
                _ if !reads_it => {}
                Shape::Lua | Shape::Ports => reword(value, &in_lua),
                Shape::Values | Shape::ColumnValues(_) | Shape::Clauses | Shape::Queries | Shape::Arguments => {
                    reword(value, &in_brackets)
                }
                shape if shape.is_evaluated() => reword(value, &in_brackets),
                _ => {}
            }
        }
    }
}
