//! Adding, renaming and removing a component's ports.

use super::{Place, links::ask_port, redirecting::redirect};
use crate::{
    engine::Part,
    model::{Link, MAIN_PORT, REJECTS_PORT, Setting, Shape, check_name},
    ui::{
        App, Outcome,
        commands::Action,
        dialogs::{self, Menu, Prompt},
    },
};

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

pub fn ask_port_name(app: &mut App, place: Place, port: String) -> Outcome {
    app.show(Prompt::new("Rename the port", &port.clone(), "Its links follow.", move |app, new| {
        rename_port(app, &place, &port, new)
    }))
}

fn rename_port(app: &mut App, place: &Place, old: &str, new: &str) -> Outcome {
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
