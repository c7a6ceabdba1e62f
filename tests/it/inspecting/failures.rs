//! The rows that a failed run keeps.

use std::os::unix::fs::MetadataExt;

use super::{out, project};
use crate::place::{Place, finish};

fn kept(place: &Place) -> std::path::PathBuf {
    place.site().repository.with_extension(format!("failures-{}", rustix::process::getuid().as_raw())).join("1")
}

#[test]
fn a_failure_opens_with_its_text_parameters_and_tables_after_all_have_changed() {
    let calc = "names = { kind = 'text-source', path = 'names.csv' }
        calc = { kind = 'calculator', input = 'in', lookups = ['names'], rules = \"OUT.name = uLookup('names', IN.t, 'name') OUT.q = IN.n / (IN.id - REF.bad)\" }";
    let place =
        project("1,1,a;2,2,b;3,3,c", &format!("{calc}{}[params]\nbad = 0\nword = {{ env = 'WORD' }}", out("calc")));
    place.write("names.csv", "t,name\nb,Bea\n");
    let with_word = |words: &[&str]| finish(place.command(words).env("WORD", "open sesame"));
    with_word(&["run", "p.toml", "--param", "bad=2"]).is(1, "`rowstep reopen 1`");
    assert_eq!(kept(&place).metadata().unwrap().mode() & 0o777, 0o600);
    assert!(!std::fs::read_to_string(kept(&place)).unwrap().contains("sesame"));
    ["in.csv", "names.csv"].iter().for_each(|name| std::fs::remove_file(place.path(name)).unwrap());
    place.write("p.toml", &place.read("p.toml").replace("IN.id - REF.bad", "IN.id + REF.bad"));
    with_word(&["reopen", "1"]).tells(0, &["in.csv line 3", "n = 2.00", "name = \"Bea\"", "✗ rejected", "zero"]);
    with_word(&["reopen", "1", "--latest"]).tells(0, &["in.csv line 3", "q = 0.5"]);
}

#[test]
fn a_row_that_a_source_or_an_upsert_refused_is_kept_too() {
    let place = project("1,1,a;2,two,b", &out("in"));
    place.rowstep(&["run", "p.toml"]).is(1, "reopen");
    place.rowstep(&["reopen", "1"]).tells(0, &["in.csv line 3", "n = \"two\""]);
    let load = "load = { kind = 'db-sink', input = { from = 'in', map = { k = 'id' } }, connection = 'sqlite:t.db', table = 't', mode = 'upsert', key = ['k'] }";
    let place = project("1,1,a;2,2,b", load);
    place.database("t.db").execute_batch("CREATE TABLE t (k INTEGER PRIMARY KEY CHECK (k < 2))").unwrap();
    place.rowstep(&["run", "p.toml"]).is(1, "reopen");
    place.rowstep(&["reopen", "1"]).tells(0, &["in.csv line 3", "id = 2", "id arrives as k"]);
}

#[test]
fn a_large_block_is_cut_down_around_its_failing_row() {
    let calc =
        "wide = { kind = 'calculator', input = 'in', rules = 'OUT.t = string.rep(IN.t, 400000)' , columns.t = 'text' }
                calc = { kind = 'calculator', input = 'wide', rules = 'OUT.q = 1 // (IN.id - 90)' }";
    let place = project(&(1..=100).map(|id| format!("{id},1,x")).collect::<Vec<_>>().join(";"), calc);
    place.rowstep(&["run", "p.toml"]).is(1, "reopen");
    assert!(kept(&place).metadata().unwrap().len() < 12 << 20);
    place.rowstep(&["reopen", "1"]).tells(0, &["in.csv line 91"]);
}

#[test]
fn a_reopened_row_has_its_number_and_its_luck_and_no_secret() {
    let flow = "keyed = { kind = 'calculator', input = 'in', rules = 'OUT.key = REF.word' }
        calc = { kind = 'calculator', input = 'keyed', rules = 'OUT.at = uRowNumber() OUT.n = uGuid()', columns.n = 'integer' }
        [params]\nword = { env = 'WORD' }";
    let rows: Vec<String> = (1..=9).map(|id| format!("{id},1,x")).collect();
    let place = project(&rows.join(";"), &flow.replace("OUT.n = uGuid()", "OUT.n = IN.id == 6 and uGuid() or \"1\""));
    let ran = finish(place.command(&["run", "p.toml", "--block-size", "2"]).env("WORD", "open sesame"));
    let guid = ran.err.split('"').nth(1).unwrap_or_else(|| panic!("{}", ran.err));
    finish(place.command(&["reopen", "1"]).env("WORD", "another")).tells(0, &["key = \"******\"", "at = 6", guid]);
}
