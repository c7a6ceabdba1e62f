//! The reference pages are made from the declarations. `UPDATE_DOCS=1 cargo test page` writes them anew.

use std::fmt::Write;

use rowstep::{
    components::{FILE_PROPERTIES, Family, KINDS, Kind, steps::STEP_KINDS},
    model::{Project, Property, Shape},
    rules::{WORDS, functions::FAMILIES},
    ui::{commands::COMMANDS, preferences::PREFERENCES},
};

use crate::place::in_checkout;

pub fn hold(name: &str, made: &str) {
    let path = in_checkout(name);
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, made).unwrap();
    }
    assert!(
        std::fs::read_to_string(&path).unwrap() == made,
        "{name} is out of date: run UPDATE_DOCS=1 cargo test page"
    );
}

fn row(page: &mut String, cells: &[&str]) {
    writeln!(page, "| {} |", cells.iter().map(|cell| cell.replace('|', "\\|")).collect::<Vec<_>>().join(" | "))
        .unwrap();
}

fn properties<'a>(page: &mut String, heading: &str, all: impl Iterator<Item = &'a Property>) {
    writeln!(page, "\n## {heading}\n\n| Property | Default | Meaning |\n|---|---|---|").unwrap();
    for property in all {
        let choices = match property.shape {
            Shape::Choice(choices) => format!(" One of `{}`.", choices.join("`, `")),
            _ => String::new(),
        };
        let default = if property.required { "**required**" } else { property.default };
        row(page, &[&format!("`{}`", property.name), default, &format!("{}{choices}", property.help)]);
    }
}

/// Each kind, without the properties that `is_told` of it already.
fn kinds(page: &mut String, kinds: &[&'static Kind], is_told: impl Fn(&Kind, &str) -> bool) {
    for kind in kinds {
        let ports = match (kind.can_reject, kind.family) {
            (true, Family::Sink) => " It has the ports `loaded` and `rejects`.",
            (true, _) => " It has a `rejects` port.",
            _ => "",
        };
        let heading = format!("{}\n\n{}{ports} Also known as: {}.", kind.name, kind.summary, kind.classic.join(", "));
        match kind.properties().filter(|own| !is_told(kind, own.name)).collect::<Vec<_>>() {
            own if own.is_empty() => writeln!(page, "\n## {heading}").unwrap(),
            own => properties(page, &heading, own.into_iter()),
        }
    }
}

#[test]
fn the_component_page_has_every_property() {
    let mut page =
        "# Components\n\nA component is a `[components.NAME]` table with a `kind` and these properties.\n".to_owned();
    let is_shared = |name: &str| KINDS.iter().all(|kind| kind.property(name).is_some());
    properties(&mut page, "Every kind", KINDS[0].properties().filter(|property| is_shared(property.name)));
    properties(&mut page, "Every source of files", FILE_PROPERTIES.iter());
    let is_of_files = |name: &str| FILE_PROPERTIES.iter().any(|property| property.name == name);
    kinds(&mut page, KINDS, |kind, name| is_shared(name) || kind.reads_files() && is_of_files(name));
    hold("docs/components.md", &page);
}

#[test]
fn the_step_page_has_every_property() {
    let mut page =
        "# Steps\n\nA step of a [job](jobs.md) is a `[steps.NAME]` table with a `kind` and these properties.\n"
            .to_owned();
    let job = Project::parse("[steps]").unwrap().root;
    properties(&mut page, "At the top of a job", Project::properties(&job));
    let common: Vec<_> = STEP_KINDS[0].properties().filter(|own| !own.required).collect();
    properties(&mut page, "Of several kinds", common.iter().copied());
    for kind in STEP_KINDS {
        kinds(&mut page, &[kind], |_, name| common.iter().any(|own| own.name == name));
        let shared: Vec<_> = common.iter().map(|own| own.name).filter(|name| kind.property(name).is_some()).collect();
        writeln!(page, "\nIt also has `{}`.", shared.join("`, `")).unwrap();
    }
    hold("docs/steps.md", &page);
}

#[test]
fn the_function_page_has_every_function() {
    let mut page = "# Functions\n\nThese work in [rules](rules.md) and in brackets. Names of u-functions ignore letter case. \
                    A NULL argument gives NULL,\nunless the entry speaks of NULL. Text positions count characters from 1. A value that a function cannot read\nrejects its row, and the `uIs` tests let a rule look first.\n"
        .to_owned();
    for (family, functions) in FAMILIES {
        writeln!(page, "\n## {family}\n\n| Function | Gives | Examples |\n|---|---|---|").unwrap();
        for function in functions {
            let aliases: String = function.names[1..].iter().map(|alias| format!(", `{alias}`")).collect();
            let examples: Vec<_> =
                function.examples.iter().map(|(call, value)| format!("`{call}` is `{value}`")).collect();
            row(&mut page, &[&format!("`{}`{aliases}", function.signature()), function.help, &examples.join("; ")]);
        }
    }
    page += "\n## Only in a [script](scripts.md)\n\n| Function | Does |\n|---|---|\n";
    WORDS.iter().for_each(|word| row(&mut page, &[&format!("`{}({})`", word.name, word.parameters), word.help]));
    hold("docs/functions.md", &page);
}

#[test]
fn the_key_page_has_every_command() {
    let mut page =
        "# Keys and preferences\n\n`?` lists the keys that work where you are, and `:` finds any command by name. \
                    Where two tables give one key,\nthe pane or dialog that has the keys wins.\n"
            .to_owned();
    for commands in COMMANDS.chunk_by(|a, b| a.scope == b.scope) {
        writeln!(page, "\n## {}\n\n| Keys | Command | Does |\n|---|---|---|", commands[0].scope.title()).unwrap();
        for command in commands {
            row(&mut page, &[&format!("`{}`", command.keys.replace(' ', "` `")), command.name, command.help]);
        }
    }
    page += "\n## Preferences\n\n`,` changes them. They are kept in `~/.config/rowstep/preferences.toml`, where a `[keys]` table \
             gives commands other keys,\nas in `step = \"x f5\"`.\n\n| Preference | Default | Meaning |\n|---|---|---|\n";
    PREFERENCES.iter().for_each(|own| row(&mut page, &[&format!("`{}`", own.name), own.default, own.help]));
    hold("docs/keys.md", &page);
}
