//! The history, and saved queries.

use super::{Focus, go_to, sources, tabs};
use crate::{
    repository::{Shelf, ShelvedQuery},
    ui::{
        App, Outcome,
        commands::Action,
        dialogs::{Menu, Prompt},
    },
};

fn choose(app: &mut App, shelf: Shelf, title: &str, lack: &str) -> Outcome {
    let item = |query: ShelvedQuery| {
        let text = query.text.split_whitespace().collect::<Vec<_>>().join(" ");
        match shelf {
            Shelf::Saved => (query.name.clone(), format!("{}: {text}", query.source), query),
            _ => (query.source.clone(), text, query),
        }
    };
    let items: Vec<_> = app.repository.queries(shelf)?.into_iter().map(item).collect();
    if items.is_empty() {
        return Err(lack.into());
    }
    app.show(Menu::new(title, items, |app, query: &ShelvedQuery| {
        tabs::put(app, query.clone());
        go_to(app, Focus::Query);
        sources::with_catalog(app, &query.source, |app, _| tabs::text_changed(app))
    }))
}

fn save(app: &mut App, name: &str) -> Outcome {
    app.explorer.tab_mut().name = name.to_owned();
    app.repository.shelve(Shelf::Saved, &app.explorer.tab().shelved())?;
    app.say(format!("Saved {name}. {} opens saved queries.", app.key_for(Action::SavedQueries)))
}

pub fn act(app: &mut App, action: Action) -> Outcome {
    match action {
        Action::History => choose(app, Shelf::History, "History", "No query has been run yet."),
        Action::SavedQueries => choose(
            app,
            Shelf::Saved,
            "Saved queries",
            &format!("None yet. {} saves one.", app.key_for(Action::SaveQuery)),
        ),
        _ => {
            let old = app.explorer.tab().name.clone();
            app.show(Prompt::new(
                "Save the query as",
                &old.clone(),
                "For all who use this repository. An empty name deletes the saved query.",
                move |app, name| {
                    let name = name.trim().to_owned();
                    if name.is_empty() {
                        app.explorer.tab_mut().name.clear();
                        return Ok(app.repository.unsave(&old)?);
                    } else if name == old
                        || app.repository.queries(Shelf::Saved)?.iter().all(|saved| saved.name != name)
                    {
                        return save(app, &name);
                    }
                    app.show(Menu::confirm(
                        "The name is taken",
                        &format!("There is a saved query {name}."),
                        "Replace it",
                        move |app| save(app, &name),
                    ))
                },
            ))
        }
    }
}
