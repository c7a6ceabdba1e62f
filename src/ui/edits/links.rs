//! Making and removing links.

use super::Place;
use crate::{
    components,
    engine::{Design, Part},
    model::{Link, Property, Setting, Shape},
    ui::{App, Outcome, dialogs::Menu},
};

fn linking(root: &Setting, name: &str) -> impl Iterator<Item = &'static Property> + use<> {
    let kind = root.at(&[root.parts_key(), name]).and_then(|part| components::find_in(root, part));
    kind.into_iter().flat_map(|kind| kind.properties()).filter(|property| property.shape.is_link())
}

pub fn links_of(root: &Setting, place: &Place) -> Vec<Link> {
    root.at(&place.path()).iter().flat_map(|links| links.items()).filter_map(|link| Link::read(link).ok()).collect()
}

pub fn set_links(root: &mut Setting, place: &Place, links: &[Link]) -> Outcome {
    let value = match place.property.shape {
        Shape::Inputs | Shape::After if links.len() > usize::from(place.property.is_of_step) => {
            Some(Setting::list(links.iter().map(Setting::from)))
        }
        _ => links.last().map(Setting::from),
    };
    if links_of(root, place) == links { Ok(()) } else { root.put_within(&place.path(), value) }
}

/// A link, after the property that holds it and its number there.
type Held = (Place, usize, Link);

pub fn all_links(root: &Setting) -> Vec<Held> {
    let components = root.get(root.parts_key()).map_or(&[][..], Setting::entries);
    let places =
        components.iter().flat_map(|entry| linking(root, &entry.key).map(|property| Place::of(&entry.key, property)));
    places
        .flat_map(|place| {
            links_of(root, &place).into_iter().enumerate().map(move |(at, link)| (place.clone(), at, link))
        })
        .collect()
}

/// Changes one link, or removes it.
pub fn relink(root: &mut Setting, place: &Place, at: usize, link: Option<Link>) -> Outcome {
    let mut links = links_of(root, place);
    links.splice(at.min(links.len())..(at + 1).min(links.len()), link);
    set_links(root, place, &links)
}

/// Puts every link through `change`, which may also remove it.
pub fn relink_all(root: &mut Setting, change: impl Fn(Link) -> Option<Link>) -> Outcome {
    all_links(root).into_iter().rev().try_for_each(|(place, at, link)| relink(root, &place, at, change(link)))
}

pub fn label(place: &Place, link: &Link) -> String {
    let target = if place.property.is_main_link() { place.owner.clone().unwrap_or_default() } else { place.title() };
    format!("{} → {target}", link.source())
}

/// Whether rows flow from one component to the other, or they are the same.
fn feeds(design: &Design, from: &str, to: &str) -> bool {
    let mut reached = vec![to];
    for part in design.order.iter().rev().map(|at| &design.parts[*at]) {
        if reached.contains(&part.name.as_str()) {
            reached.extend(part.inlets.iter().map(|inlet| inlet.link.component.as_str()));
        }
    }
    reached.contains(&from)
}

fn ports(part: &Part) -> impl Iterator<Item = Link> {
    part.ports.iter().map(|(port, _)| Link::new(&part.name, port))
}

/// A single input keeps its mapping when it is linked to another port.
fn link_to(app: &mut App, place: &Place, link: &Link) -> Outcome {
    app.edit(&format!("link {}", label(place, link)), |root| {
        let mut links = links_of(root, place);
        let map = links.pop_if(|_| place.property.shape == Shape::Input).and_then(|before| before.map);
        links.push(Link { map, ..link.clone() });
        set_links(root, place, &links)
    })
}

/// Asks which port is to feed a property. Those that would make a cycle are not offered.
pub fn ask_port(app: &mut App, place: &Place, then: impl Fn(&mut App) -> Outcome + 'static) -> Outcome {
    let (design, place) = (app.session()?.design.clone(), place.clone());
    let others =
        design.parts.iter().filter(|other| !feeds(&design, place.owner.as_deref().unwrap_or_default(), &other.name));
    let item = |part: &Part, link: Link| (link.source(), part.kind.map_or("", |kind| kind.name).to_owned(), link);
    let items: Vec<_> = others.flat_map(|part| ports(part).map(move |link| item(part, link))).collect();

    let fresh = ("a new source…".to_owned(), String::new(), None);
    let mut items: Vec<_> = items.into_iter().map(|(name, about, link)| (name, about, Some(link))).collect();
    // What feeds the component already is seldom what its other input wants.
    let is_feeding = |link: &Link| {
        design.parts.iter().any(|own| {
            Some(&own.name) == place.owner.as_ref()
                && own.inlets.iter().any(|inlet| {
                    inlet.property != place.property.name && feeds(&design, &link.component, &inlet.link.component)
                })
        })
    };
    items.extend((!place.property.is_of_step).then_some(fresh));
    items.sort_by_key(|(.., link)| {
        link.as_ref().is_some_and(|link| is_feeding(link) || link.port == crate::model::REJECTS_PORT)
    });
    let title = format!("{} {}", if place.property.is_of_step { "Path to" } else { "Rows for" }, place.title());
    app.show(Menu::new(&title, items, move |app, link| match link {
        Some(link) => link_to(app, &place, link).and_then(|()| then(app)),
        None => super::components::add_feeder(app, place.clone()),
    }))
}

/// Offers every link that the selected component could have, those to free inputs first.
pub fn connect(app: &mut App) -> Outcome {
    let (part, session) = (app.selected()?, app.session()?);
    let (root, design, mut items) = (session.root.clone()?, &session.design, Vec::new());
    for (from, to) in design
        .parts
        .iter()
        .flat_map(|other| [(&part, other), (other, &part)])
        .filter(|(from, to)| !feeds(design, &to.name, &from.name))
    {
        for place in linking(&root, &to.name).map(|property| Place::of(&to.name, property)) {
            let present = links_of(&root, &place);
            let replaced = present
                .first()
                .filter(|_| place.property.shape == Shape::Input)
                .map(|link| format!("in place of {}", link.source()));
            let fresh = ports(from).filter(|link| present.iter().all(|own| own.source() != link.source()));
            items.extend(
                fresh.map(|link| (label(&place, &link), replaced.clone().unwrap_or_default(), (place.clone(), link))),
            );
        }
    }
    items.sort_by_key(|(_, replaced, (_, link))| (!replaced.is_empty(), link.port == crate::model::REJECTS_PORT));
    if items.is_empty() {
        return Err(format!("There is nothing that {} could be linked to.", part.name).into());
    }
    app.show(Menu::new("Connect", items, |app, (place, link)| link_to(app, place, link)))
}

/// The links for a menu: those out of a component, those into it, and then the others.
pub fn link_items(app: &App, name: &str, keeps_others: bool) -> Outcome<Vec<(String, String, Held)>> {
    let nearness = |(place, _, link): &Held| {
        [Some(&link.component), place.owner.as_ref()].iter().position(|end| end.is_some_and(|end| end == name))
    };
    let mut links = all_links(&app.session()?.root.clone()?);
    links.retain(|link| keeps_others || nearness(link).is_some());
    links.sort_by_key(|link| nearness(link).unwrap_or(2));
    if links.is_empty() {
        return Err(format!("{name} has no links.").into());
    }
    Ok(links.into_iter().map(|link| (label(&link.0, &link.2), String::new(), link)).collect())
}

pub fn disconnect(app: &mut App) -> Outcome {
    app.show(Menu::new("Disconnect", link_items(app, &app.selected()?.name, false)?, |app, (place, at, link)| {
        app.edit(&format!("unlink {}", label(place, link)), |root| relink(root, place, *at, None))
    }))
}
