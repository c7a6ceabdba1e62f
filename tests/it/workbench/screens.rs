//! A snapshot of every pane and dialog, at both sizes. `INSTA_UPDATE=always cargo test screens` takes them anew.

use super::Seat;
use crate::place::Place;

const FIRST: &str = "enter";
const SPLITTING: &str = "j enter";
const LOOKUPS: &str = "j j enter";
const BAD_ROWS: &str = "j j j enter";
const DATABASES: &str = "j j j j enter";
const PARAMETERS: &str = "/ `parameters` enter";

const SCREENS: &[(&str, &str, &str)] = &[
    ("welcome", "", ""),
    ("explorer", DATABASES, "x j l enter"),
    ("explorer-mistake", DATABASES, "x e `SELECT nme FROM products` ctrl-s"),
    ("designer", LOOKUPS, "x c `files` enter D `orders` enter j j F `sum` enter > a `customers` enter j j space"),
    ("template", DATABASES, "M `shop` enter enter `reports` enter enter"),
    ("connection-form", DATABASES, "x C `sqlite:shop.db` enter enter"),
    ("navigator", FIRST, "esc j d enter G enter"),
    ("new-project", "a", "`sales` enter"),
    ("stepped", FIRST, "s s"),
    ("rejects", BAD_ROWS, "s s S"),
    ("lookup", LOOKUPS, "s s"),
    ("not-ready", SPLITTING, "l A enter `look` enter esc"),
    ("properties", PARAMETERS, "l l tab j"),
    ("components", FIRST, "tab tab j j"),
    ("zoomed-rows", SPLITTING, "s s shift-tab shift-tab z l l l >"),
    ("help", FIRST, "?"),
    ("palette", FIRST, ": `step`"),
    ("add", FIRST, "a `data`"),
    ("connect", BAD_ROWS, "c"),
    ("path-prompt", FIRST, "e ctrl-u `o`"),
    ("checked-prompt", PARAMETERS, "l l e ctrl-u `[uUpper(REF.status)].csv`"),
    ("choice", DATABASES, "l l tab j j j enter"),
    ("proposal", FIRST, "e ctrl-u `customers.csv` enter"),
    ("columns", BAD_ROWS, "tab j enter"),
    ("ticks", LOOKUPS, "l tab j j j enter"),
    ("rules-editor", FIRST, "s s e `OUT.x = IN.prise + IN.`"),
    ("sql-editor", DATABASES, "e `, in`"),
    ("toml-editor", FIRST, "E"),
    ("calculator", FIRST, "l enter l tab j j enter ctrl-u `10` enter"),
    ("calculator-graph", FIRST, "l enter v"),
    ("debugger", "/ `running` enter", "l enter j j j j j b c w `before * 2` enter"),
    ("script-wizard", FIRST, "a `script` enter"),
    ("unpivoted", "/ `unpivot` enter", "s s"),
    ("mapper", FIRST, "a `mapper` enter `<233>` enter `e` enter"),
    ("splitter", SPLITTING, "l enter l l l l"),
    ("mapping", FIRST, "l l t m d j j n `s` enter"),
    ("structure", FIRST, "s s v"),
    ("preview", BAD_ROWS, "p `all` enter tab"),
    ("row", FIRST, "s s shift-tab shift-tab j enter"),
    ("histogram", FIRST, "s s shift-tab shift-tab $ F"),
    ("commonest", FIRST, "s shift-tab shift-tab l F"),
    ("problems", FIRST, "l C enter !"),
    ("revisions", FIRST, "l n `2` enter H"),
    ("encrypt", DATABASES, "= j j j enter *"),
    ("run", BAD_ROWS, "R"),
    ("ran", BAD_ROWS, "R enter"),
    ("preferences", FIRST, ","),
    ("job", "/ `nightly` enter", "l"),
    ("run-job", "/ `nightly` enter", "R"),
    ("schedule", "/ `nightly` enter", "K a enter `startup` enter"),
    ("ascii", SPLITTING, ", enter `ascii` enter esc s s"),
];

/// Hides what differs from run to run, without moving anything.
pub fn steady(screen: &str, place: &Place) -> String {
    let mut text: Vec<char> = screen.chars().collect();
    let folders = [place.home.path().to_owned(), place.path("")]
        .map(|path| path.file_name().unwrap().to_str().unwrap().to_owned());
    let author = "2026-01-31 10:00:00 tester    ";
    for (pattern, shown) in [
        (&folders[0][..], "users-home"),
        (&folders[1], "sales-data"),
        ("20##-##-## ##:##:## ??????????", author),
        ("#.## s", "0.01 s"),
        ("     #.## ┃", "     0.00 ┃"),
    ] {
        let fits =
            |(own, wanted): (&char, char)| *own == wanted || wanted == '?' || wanted == '#' && own.is_ascii_digit();
        let length = pattern.chars().count();
        for at in 0..text.len().saturating_sub(length) {
            if text[at..].iter().zip(pattern.chars()).all(fits) {
                text.splice(at..at + length, shown.chars());
            }
        }
    }
    text.into_iter().collect()
}

#[test]
fn every_pane_and_dialog_looks_as_it_did() {
    for (name, project, script) in SCREENS {
        let place = Place::with(&[]);
        let mut seat = Seat::at(&place, None);
        let app = &seat.press(project).press(script).app;
        insta::assert_snapshot!(*name, steady(&(app.picture(80, 24) + "\n" + &app.picture(120, 36)), &place), script);
    }
}

#[test]
fn forty_components_with_branches_and_joins_stay_readable() {
    let mut project = "[components]\nin = { kind = 'text-source', path = 'in.csv' }\n".to_owned();
    project += "route = { kind = 'splitter', input = 'in', ports = { a = 'true', b = 'true', c = 'true', d = 'true', e = 'true', f = '' } }\n";
    for port in ["a", "b", "c", "d", "e", "f"] {
        project += &format!(
            "{port}1 = {{ kind = 'calculator', input = 'route.{port}', rules = '' }}
             {port}_keys = {{ kind = 'text-source', path = 'in.csv' }}
             {port}2 = {{ kind = 'lookup', input = '{port}1', table = '{port}_keys', on = {{ n = 'n' }} }}
             {port}3 = {{ kind = 'calculator', input = '{port}2', rules = '' }}
             {port}_bad = {{ kind = 'text-sink', input = '{port}3.rejects', path = '{port}.csv' }}
             {port}4 = {{ kind = 'calculator', input = '{port}3', rules = '' }}\n"
        );
    }
    project += "all = { kind = 'union', inputs = ['a4', 'b4', 'c4', 'd4', 'e4', 'f4'] }\nout = { kind = 'text-sink', input = 'all', path = 'out.csv' }";
    let place = Place::with(&[("p.toml", &project), ("in.csv", "n\n1\n")]);
    let mut seat = Seat::at(&place, Some("p.toml"));
    let small = seat.press("/ `d3` enter").app.picture(80, 24);
    insta::assert_snapshot!("forty", steady(&(small + "\n" + &seat.press("z").app.picture(120, 36)), &place));
}
