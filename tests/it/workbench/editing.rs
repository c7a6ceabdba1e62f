//! What the editing commands do to a project's text.

use std::os::unix::fs::PermissionsExt;

use super::{Seat, stored};
use crate::place::{Place, files_in};

const PROJECT: &str = r#"# Written by hand.
[params]
rate   = 2     # doubled

[components.in]
kind = 'text-source'
path = 'in.csv'
columns.n = 'integer'

# The sums.
[components.calc]
kind  = 'calculator'
input = 'in'
rules = '''
-- first
OUT.net = IN.n * REF.rate
OUT.t = uUpper(IN.t)
'''

[components.route]
kind = 'splitter'
input = 'calc'
ports = { big = 'IN.net > 2', rest = '' }

[components.out]
kind = 'text-sink'
input = 'route.big'   # only these
path = 'out.csv'
"#;

fn place() -> Place {
    Place::with(&[("p.toml", PROJECT), ("in.csv", "n,t\n1,a\n2,b\n")])
}

/// The lines that a script takes out of the file and puts in. Undoing must then restore the file.
#[track_caller]
fn changes(script: &str) -> String {
    let place = place();
    let mut seat = Seat::at(&place, Some("p.toml"));
    seat.press(script).press("esc esc");
    let (after, ran) = (place.read("p.toml"), place.rowstep(&["check", "p.toml"]));
    assert_eq!(ran.code, 0, "{}\n{after}", ran.err);
    seat.press("u u u u u u");
    assert_eq!(place.read("p.toml"), PROJECT);
    let diff = similar::TextDiff::from_lines(PROJECT, &after);
    diff.iter_all_changes()
        .filter(|change| change.tag() != similar::ChangeTag::Equal)
        .map(|change| format!("{}{}", change.tag(), change.value()))
        .collect()
}

#[test]
fn an_edit_changes_only_its_own_lines() {
    assert_eq!(changes("G e ctrl-u `b.csv` enter"), "-path = 'out.csv'\n+path = \"b.csv\"\n");
    assert_eq!(
        changes("l l n `s` enter"),
        "-[components.route]\n+[components.routes]\n-input = 'route.big'   # only these\n+input = \"routes.big\"   # only these\n"
    );
    assert_eq!(changes("l enter J"), "+OUT.t = uUpper(IN.t)\n-OUT.t = uUpper(IN.t)\n");
}

#[test]
fn deleting_and_inserting_keep_the_flow_linked() {
    assert!(changes("l l d").contains("-input = 'route.big'   # only these\n+input = \"calc\"   # only these\n"));
    let inserted = changes("A enter `calc` enter ctrl-s");
    assert!(
        inserted.contains("+input = \"calculator\"\n")
            && inserted.contains("+kind = \"calculator\"\n+input = \"in\"\n"),
        "{inserted}"
    );
}

#[test]
fn a_new_name_carries_through_to_what_uses_it() {
    let column = changes("l v j j n ctrl-u `sum` enter");
    assert!(column.contains("+OUT.sum = IN.n * REF.rate\n") && column.contains("big = \"IN.sum > 2\""), "{column}");
    let from_file = changes("v n ctrl-u `count` enter");
    assert!(
        from_file.contains("map = { count = \"n\", t = \"t\" }")
            && from_file.contains("+OUT.net = IN.count * REF.rate\n"),
        "{from_file}"
    );
    assert!(changes("l l enter n `ger` enter").contains("+input = \"route.bigger\""));
    assert!(changes("= j j enter n `s` enter").contains("+OUT.net = IN.n * REF.rates\n"));
}

#[test]
fn a_component_keeps_serving_as_a_table_under_its_new_name() {
    let project = r#"[components]
day = { kind = 'text-source', path = 'in.csv' }
q = { kind = 'sql', inputs = ['day'], query = 'select day.n, t as day from day order by n' }
s = { kind = 'db-staging', inputs = ['q', 'day'], connection = 'sqlite:test.db', tables = { day = 'day' }, query = 'select q.* from q, day where q.n = day.n order by 1' }
c = { kind = 'calculator', input = 's', lookups = ['day'], rules = 'OUT.t = uLookup("day", IN.n)' }
out = { kind = 'text-sink', input = 'c', path = '-' }
"#;
    let place = Place::with(&[("p.toml", project), ("in.csv", "n,t\n1,a\n2,b\n")]);
    place.database("test.db").execute_batch("CREATE TABLE day (n TEXT, t TEXT)").unwrap();
    Seat::at(&place, Some("p.toml")).press("n `-book` enter");
    let (after, ran) = (place.read("p.toml"), place.rowstep(&["run", "p.toml"]));
    assert!(after.contains("uLookup(\"day-book\""), "{after}");
    assert_eq!(ran.out, "n,day,t\n1,a,a\n2,b,b\n", "{}\n{after}", ran.err);
}

#[test]
fn a_table_is_mapped_by_name_by_order_and_by_hand() {
    let place = place();
    place.database("test.db").execute_batch("CREATE TABLE kept (label TEXT, N INTEGER)").unwrap();
    let mut seat = Seat::at(&place, Some("p.toml"));
    seat.press("a `db-sink` enter enter `te` tab enter `k` tab enter").shows("kept has no column `t`");
    seat.press("m").shows("its default").press("N");
    assert!(place.read("p.toml").contains("map = { N = \"n\" }"));
    seat.press("B");
    assert!(place.read("p.toml").contains("map = { label = \"n\", N = \"t\" }"));
    seat.press("X Y enter j enter `t` enter esc R enter").shows("Wrote out.csv, table kept in test.db");
    assert_eq!(place.ask("test.db", "SELECT group_concat(label || N) FROM kept"), "a1,b2");
}

#[test]
fn a_table_whose_names_have_a_prefix_is_mapped_by_likeness() {
    let place = place();
    place.database("test.db").execute_batch("CREATE TABLE kept (k_t TEXT, k_n INTEGER)").unwrap();
    let mut seat = Seat::at(&place, Some("p.toml"));
    seat.press("a `db-sink` enter enter `te` tab enter `k` tab enter m").shows("its default").press("L");
    assert!(place.read("p.toml").contains("map = { k_t = \"t\", k_n = \"n\" }"));
}

#[test]
fn an_untidy_file_gets_its_layout_and_types_proposed() {
    let place = place();
    std::fs::write(
        place.path("odd.csv"),
        b"Takings\nJanuary\nzip;day;sum;who\n00501;31.01.2026;1.234,50;Ren\xe9\n10001;03.02.2026;1,234;Al\n",
    )
    .unwrap();
    let mut seat = Seat::at(&place, None);
    seat.press("a `new` enter a `text-source` enter `odd.csv` enter")
        .shows("windows-1252, separated by \";\", header on line 3");
    seat.press("enter s").shows("00501 2026-01-31  1234.500 René").shows("10001 2026-02-03     1.234 Al");
}

#[test]
fn a_file_changed_outside_is_reloaded_and_never_overwritten() {
    let place = place();
    let mut seat = Seat::at(&place, Some("p.toml"));
    seat.press("G e ctrl-u `b.csv`");
    place.write("p.toml", &PROJECT.replace("rate   = 2", "rate   = 3"));
    seat.press("enter");
    assert_eq!(place.read("p.toml"), PROJECT.replace("rate   = 2", "rate   = 3").replace("'out.csv'", "\"b.csv\""));
    seat.press("g l e `-- mine`");
    place.write("p.toml", &PROJECT.replace("-- first", "-- theirs"));
    seat.press("ctrl-s").shows("Changed elsewhere").press("enter");
    assert!(place.read("p.toml").contains("-- theirs"));
    seat.press("e").shows("-- mine");
}

#[test]
fn an_encrypted_value_works_and_is_in_no_revision_or_file() {
    let place = Place::with(&[]);
    let mut seat = Seat::at(&place, None);
    seat.press("/ `parameters` enter = j j enter enter ctrl-u `hunter2` enter * enter")
        .shows("(encrypted)")
        .press("* enter")
        .shows("Type the value")
        .press("esc esc");
    assert!(stored(&place, "parameters").contains("status = { secret = \"parameters.status\" }"));
    let site = place.site();
    assert!(!std::fs::read(&site.repository).unwrap().windows(7).any(|window| window == b"hunter2"));
    assert_eq!(site.config.join("secret.key").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    seat.press("R enter").shows("Wrote out-******.csv");
    assert!(files_in(&site.repository.with_extension("samples")).contains_key("out-hunter2.csv"));
    seat.press("esc P");
    crate::place::finish(place.command(&["run", "parameters"]).env("ROWSTEP_KEY", "0".repeat(64)))
        .is(1, "encrypted with another key");
}

#[test]
fn projects_are_copied_renamed_deleted_recovered_restored_and_published() {
    let place = Place::with(&[]);
    let mut seat = Seat::at(&place, None);
    seat.press("Y ctrl-u `mine` enter esc n `2` enter").shows("mine2 (unpublished)");
    place.rowstep(&["run", "mine2"]).is(2, "no published revision");
    let whole = stored(&place, "mine2");
    seat.press("enter l d H j r").shows("Restored revision 2").press("esc P").shows("Published");
    assert_eq!(stored(&place, "mine2"), whole);
    seat.press("esc d enter");
    place.rowstep(&["run", "mine2"]).is(2, "no project of this name");
    seat.press("G enter G enter").shows("Recovered mine2").press("esc W enter");
    place.rowstep(&["run", "mine2"]).is(0, "Wrote out-priced.csv");
    assert_eq!(place.read("mine2.toml"), whole);
}

#[test]
fn the_second_to_open_a_project_can_only_read_it_until_they_unlock_it() {
    let place = Place::with(&[]);
    let (mut first, mut second) = (Seat::at(&place, None), Seat::at(&place, None));
    first.press("enter");
    second.press("enter").shows(&format!("(process {}) has it", std::process::id())).press("d").shows("read-only");
    second.press("s").shows("100 rows").press("L enter l d").shows("Deleted priced");
    first.press("d").shows("read-only");
    assert!(stored(&place, "first-steps").contains("[components.orders]"));
}

#[test]
fn keys_and_themes_come_from_the_preferences_file() {
    let place = Place::with(&[]);
    Seat::at(&place, None).press("enter , / `step` enter ctrl-u `x f5` enter esc x").shows("100 rows read");
    let config = place.site().config;
    assert_eq!(std::fs::read_to_string(config.join("preferences.toml")).unwrap(), "[keys]\nstep = \"x f5\"\n");
    std::fs::create_dir(config.join("themes")).unwrap();
    std::fs::write(config.join("themes/mine.toml"), "ascii = true\nstyles.good = 'bold #00ff00'").unwrap();
    assert!(
        Seat::at(&place, None)
            .press(", enter `mine` enter esc enter f5")
            .shows(" x step")
            .app
            .picture(80, 24)
            .replace('é', "")
            .is_ascii()
    );
    std::fs::write(config.join("preferences.toml"), "them = 'dark'").unwrap();
    Seat::at(&place, None).shows("did you mean `theme`?");
}

#[test]
fn a_table_is_searched_sorted_filtered_and_exported() {
    let place = place();
    place.write("in.csv", "n,t\n2,\u{1b}[31m\n10,NULL\n,x\n3,\"\"\n");
    let mut seat = Seat::at(&place, Some("p.toml"));
    seat.press("s shift-tab shift-tab")
        .shows("␛[31m")
        .shows("10 \"NULL\"")
        .press("/ `X` enter enter")
        .shows("From in.csv line 4");
    seat.press("esc 0 f `> 2` enter > W enter");
    assert_eq!(place.read("rows.csv"), "n,t\n10,NULL\n3,\"\"\n");
}

#[test]
fn a_union_shows_whichever_input_it_took_last_and_columns_are_added_and_removed() {
    let place = Place::with(&[]);
    let mut seat = Seat::at(&place, None);
    seat.press("/ `appending` enter l t t t t").shows("IN web · 30 rows").shows("OUT all · 30 rows");
    seat.press("v d").shows("id (left behind)").press("a `extra` enter ctrl-u `date` enter");
    assert!(
        stored(&place, "appending")
            .contains("map = { extra = { type = \"date\" }, product = \"product\", qty = \"qty\"")
    );
}

#[test]
fn a_query_follows_its_input_when_a_component_is_inserted_or_deleted() {
    let place = Place::copy_of(&crate::place::in_checkout("samples"));
    let mut seat = Seat::at(&place, Some("summing.toml"));
    seat.press("A enter `mapper` enter");
    assert!(place.read("summing.toml").contains("FROM \"character-mapper\" o"), "{}", place.read("summing.toml"));
    seat.press("esc esc d").shows("Deleted character-mapper");
    assert!(place.read("summing.toml").contains("FROM orders o"), "{}", place.read("summing.toml"));
}
