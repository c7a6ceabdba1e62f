//! Adding, renaming, copying and deleting components and their ports.

use super::{
    Place,
    forms::ask_missing,
    links::{all_links, ask_port, label, link_items, relink, relink_all, set_links},
};
use crate::{
    components::{
        self, Family, Kind,
        steps::{ERROR_PORT, RESULTS, StepKind, result_name},
    },
    engine::Part,
    model::{Entry, Link, MAIN_PORT, Node, REJECTS_PORT, Setting, Shape, check_name, unused_name},
    sql::rename_table,
    ui::{
        App, Outcome,
        commands::Action,
        dialogs::{self, Menu, Prompt},
        panes::{Pane, kind_items},
    },
};

fn free_name(app: &App, stem: &str) -> Outcome<String> {
    let session = app.session()?;
    Ok(unused_name(stem, |name| session.part_setting(name).is_some()))
}

fn first_input(name: &str, kind: &'static Kind) -> Option<Place> {
    kind.properties().find(|property| property.shape.is_link()).map(|property| Place::of(name, property))
}

/// Puts a new component into the tree with what it needs to have ports, and gives its first port.
fn put_new(root: &mut Setting, name: &str, kind: &'static Kind, feed: Option<Link>) -> Outcome<Link> {
    root.put(&[root.parts_key(), name, "kind"], Some(Setting::of_text(kind.name)));
    first_input(name, kind).map(|place| set_links(root, &place, feed.as_slice())).transpose()?;
    let Some(ports) = kind.with_shape(Shape::Ports) else {
        return Ok(Link::new(name, kind.step().and_then(|step| step.ports().first()).unwrap_or(&MAIN_PORT)));
    };
    let conditions = [("chosen", "true"), ("rest", "")].map(|(port, condition)| (port, Setting::of_text(condition)));
    root.put(&["components", name, ports.name], Some(Setting::table(conditions)));
    Ok(Link::new(name, "chosen"))
}

/// The port that a component added after `part` reads: the first that nothing reads yet. After a sink it is such a port
/// of the component before it. Where a step has just shown a reject, it is the rejects port.
fn free_port(app: &App, part: &Part) -> Option<Link> {
    let session = app.session.as_ref()?;
    if session.scene.as_ref().is_some_and(|scene| scene.failure(&part.name).is_some()) {
        return Some(Link::new(&part.name, REJECTS_PORT));
    }
    let is_sink = part.kind.is_some_and(|kind| kind.family == Family::Sink);
    let from = if is_sink { session.part_named(&part.inlets.first()?.link.component)? } else { part };
    let taken = all_links(session.root.as_ref().ok()?);
    let mut ports =
        from.ports.iter().filter(|(port, _)| port != REJECTS_PORT).map(|(port, _)| Link::new(&from.name, port));
    if session.is_job() && ports.clone().any(|port| port.port == MAIN_PORT) {
        return ports.next();
    }
    ports.clone().find(|port| taken.iter().all(|(.., link)| link.source() != port.source())).or_else(|| ports.next())
}

fn introduce(app: &mut App, name: String) -> Outcome {
    app.select(&name)?;
    app.focus = Pane::Design;
    ask_missing(app, name)
}

pub fn add(app: &mut App, kind: &'static Kind) -> Outcome {
    let name = free_name(app, kind.name)?;
    let before = app.selected().ok().filter(|_| app.preferences.flag("auto_link"));
    let feed = before.and_then(|part| match part.ports.iter().any(|(port, _)| port == ERROR_PORT) {
        true if kind.step() == Some(StepKind::Error) => Some(Link::new(&part.name, ERROR_PORT)),
        _ => free_port(app, &part),
    });
    app.edit(&format!("add {name}"), |root| put_new(root, &name, kind, feed).map(drop))?;
    introduce(app, name)
}

/// Adds a source that is to feed a property of another component.
pub fn add_feeder(app: &mut App, place: Place) -> Outcome {
    app.show(Menu::new(
        "A new source",
        kind_items(app).filter(|(.., kind)| kind.family == Family::Source),
        move |app, kind| {
            let name = free_name(app, kind.name)?;
            app.edit(&format!("add {name}"), |root| {
                let port = put_new(root, &name, kind, None)?;
                set_links(root, &place, &[super::links_of(root, &place), vec![port]].concat())
            })?;
            introduce(app, name)
        },
    ))
}

pub fn choose_and_add(app: &mut App) -> Outcome {
    app.require_lock()?;
    let title = if app.session()?.is_job() { "Add a step" } else { "Add a component" };
    app.show(Menu::new(title, kind_items(app), |app, kind| add(app, kind)))
}

pub fn insert(app: &mut App) -> Outcome {
    app.require_lock()?;
    app.show(Menu::new(
        "Insert into which link",
        link_items(app, &app.selected()?.name, true)?,
        |app, (place, at, link)| {
            let (place, at, link) = (place.clone(), *at, link.clone());
            let leads_on = |kind: &Kind| kind.step().is_some_and(|step| step.ports().len() > 1);
            let transforms = kind_items(app).filter(|(.., kind)| kind.family == Family::Transform || leads_on(kind));
            app.show(Menu::new(&format!("Insert into {}", label(&place, &link)), transforms, move |app, kind| {
                let name = free_name(app, kind.name)?;
                app.edit(&format!("insert {name}"), |root| {
                    let port = put_new(root, &name, kind, Some(Link { map: None, ..link.clone() }))?;
                    relink(root, &place, at, Some(Link { map: link.map.clone(), ..port }))
                })?;
                introduce(app, name)
            }))
        },
    ))
}

/// Puts the name of each component or port that a project's tests mention through `change`.
fn retest(root: &mut Setting, change: impl Fn(Link) -> Option<Link>) {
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
fn retable(component: &mut Setting, old: &str, new: &str) -> Outcome {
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

fn redirect(root: &mut Setting, change: impl Fn(Link) -> Option<Link>) -> Outcome {
    for (place, _, old) in all_links(root).into_iter().filter(|(place, ..)| place.property.shape == Shape::Inputs) {
        let new = change(old.clone()).filter(|new| new.name() != old.name());
        if let Some((new, reader)) = new.zip(place.owner.and_then(|owner| root.at_mut(&["components", &owner]))) {
            retable(reader, old.name(), new.name())?;
        }
    }
    retest(root, &change);
    relink_all(root, change)
}

pub fn rename(app: &mut App) -> Outcome {
    let old = app.selected()?.name;
    app.show(Prompt::new(
        "Rename the component",
        &old.clone(),
        "Letters, digits, _ and -. Its links follow.",
        move |app, new| {
            check_name(new)?;
            app.edit(&format!("rename {old} to {new}"), |root| {
                root.at_mut(&[root.parts_key()]).map(|parts| parts.rename(&old, new)).transpose()?;
                for result in if root.is_job() { &RESULTS[..] } else { &[] } {
                    super::entries::carry(root, "params", None, &result_name(&old, result), &result_name(new, result));
                }
                for component in root.at_mut(&["components"]).and_then(Setting::entries_mut).into_iter().flatten() {
                    if let Some(Node::List(sinks)) = component.value.at_mut(&["after"]).map(|after| &mut after.node) {
                        sinks
                            .iter_mut()
                            .filter(|sink| sink.text() == Some(&old))
                            .for_each(|sink| *sink = Setting::of_text(new));
                    }
                }
                redirect(root, |link| {
                    Some(if link.component == old { Link { component: new.to_owned(), ..link } } else { link })
                })
            })?;
            app.select(new)
        },
    ))
}

pub fn replicate(app: &mut App) -> Outcome {
    let old = app.selected()?.name;
    let new = free_name(
        app,
        old.rsplit_once('-').filter(|(_, number)| number.parse::<u32>().is_ok()).map_or(&old, |(stem, _)| stem),
    )?;
    app.edit(&format!("replicate {old}"), |root| {
        root.put(&[root.parts_key(), &new], root.at(&[root.parts_key(), &old]).cloned());
        Ok(())
    })?;
    app.select(&new)
}

/// What read a transform's only port now reads what the transform read.
pub fn delete(app: &mut App) -> Outcome {
    let part = app.selected()?;
    let feed = part.inlets.first().map(|inlet| inlet.link.clone());
    app.edit(&format!("delete {}", part.name), |root| {
        let parts = root.parts_key();
        root.put(&[parts, &part.name], None);
        // A job is known by its steps, even when it has none.
        if parts == "steps" && !root.is_job() {
            root.put(&[parts], Some(Setting::default()));
        }
        retest(root, |link| Some(link).filter(|link| link.component != part.name));
        let main = part.ports.first().filter(|(port, _)| port != REJECTS_PORT);
        relink_all(root, |link| match link.component == part.name {
            true => feed
                .clone()
                .filter(|_| main.is_some_and(|(port, _)| *port == link.port))
                .map(|feed| Link { map: link.map.or(feed.map), ..feed }),
            false => Some(link),
        })
    })?;
    feed.map(|feed| app.select(&feed.component)).transpose()?;
    app.say(format!("Deleted {}. {} brings it back.", part.name, app.key_for(Action::Undo)))
}

/// The property that lists a component's ports or inputs.
fn port_list(part: &Part) -> Outcome<Place> {
    let property = part.kind.and_then(|kind| kind.port_list().or(kind.with_shape(Shape::Inputs)));
    Ok(Place::of(&part.name, property.ok_or("This component has no list of ports or inputs.")?))
}

fn check_port(app: &App, place: &Place, name: &str) -> Outcome {
    check_name(name)?;
    if name == REJECTS_PORT || app.session()?.setting(&place.inside(name)).is_some() {
        Err(format!("The name {name} is taken.").into())
    } else {
        Ok(())
    }
}

pub fn add_port(app: &mut App, part: &Part) -> Outcome {
    let place = port_list(part)?;
    match place.property.shape {
        Shape::Inputs => ask_port(app, &place, |_| Ok(())),
        Shape::Records => dialogs::ruler(app, &part.name),
        _ => ask_new_port(app, place, "", Setting::of_text(""), |app, place, name| {
            dialogs::edit_condition(app, place, name)
        }),
    }
}

/// The first port that a source names takes over the links of the one that it had without a name.
pub fn ask_new_port(
    app: &mut App,
    place: Place,
    name: &str,
    value: Setting,
    then: fn(&mut App, &Place, &str) -> Outcome,
) -> Outcome {
    app.show(Prompt::new("Name of the new port", name, "Letters, digits, _ and -.", move |app, name| {
        check_port(app, &place, name)?;
        app.edit(&format!("add the port {name}"), |root| {
            root.put_within(&place.inside(name), Some(value.clone()))?;
            if let (Shape::Records, Some(columns)) = (place.property.shape, root.at(&place.beside("columns")).cloned())
            {
                root.put(&[place.inside(name), vec!["columns".into()]].concat(), Some(columns));
                root.put(&place.beside("columns"), None);
            }
            let is_unnamed = |link: &Link| Some(&link.component) == place.owner.as_ref() && link.port == MAIN_PORT;
            match root.at(&place.path()).map_or(0, |ports| ports.entries().len()) {
                1 => redirect(root, |link| {
                    Some(if is_unnamed(&link) { Link { port: name.to_owned(), ..link } } else { link })
                }),
                _ => Ok(()),
            }
        })?;
        then(app, &place, name)
    }))
}

pub fn rename_port(app: &mut App, place: &Place, old: &str, new: &str) -> Outcome {
    (old != new).then(|| check_port(app, place, new)).transpose()?;
    app.edit(&format!("rename the port {old} to {new}"), |root| {
        root.at_mut(&place.path()).map(|ports| ports.rename(old, new)).transpose()?;
        let is_own = |link: &Link| Some(&link.component) == place.owner.as_ref() && link.port == old;
        redirect(root, |link| Some(if is_own(&link) { Link { port: new.to_owned(), ..link } } else { link }))
    })
}

pub fn remove_port(app: &mut App, place: &Place, port: &str) -> Outcome {
    let is_last = place.get(app).is_none_or(|ports| ports.entries().len() < 2);
    if is_last && place.property.required {
        return Err("One port must remain.".into());
    }
    app.edit(&format!("remove the port {port}"), |root| {
        root.put(&if is_last { place.path() } else { place.inside(port) }, None);
        redirect(root, |link| {
            Some(link).filter(|link| Some(&link.component) != place.owner.as_ref() || link.port != port)
        })
    })
}

pub fn choose_and_remove_port(app: &mut App) -> Outcome {
    let place = port_list(&app.selected()?)?;
    if place.property.shape == Shape::Inputs {
        return app.perform(Action::Disconnect);
    }
    let ports = place.get(app).unwrap_or_default();
    let items = ports.entries().iter().map(|port| (port.key.clone(), port.value.as_typed(), port.key.clone()));
    app.show(Menu::new("Remove a port, and its links", items, move |app, port: &String| remove_port(app, &place, port)))
}
