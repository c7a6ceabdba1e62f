//! What the promises take on SQLite.

use crate::place::{Place, numbers};

const LOAD: &str = r#"
[components.in]
kind = "text-source"
path = "in.csv"
columns = { n = "integer" }

[components.load]
kind = "db-sink"
input = "in"
connection = "sqlite:test.db"
table = "kept"
mode = "replace"
"#;
const BAD: &str = "[components.bad]\nkind = 'text-sink'\ninput = 'load.rejects'\npath = 'bad.csv'\n";
const ROWS: &str = "SELECT group_concat(n) FROM kept";

fn place(project: &str, rows: &str, setup: &str) -> Place {
    let place = Place::with(&[("p.toml", project), ("in.csv", rows)]);
    place.database("test.db").execute_batch(setup).unwrap();
    place
}

#[test]
fn a_replace_that_fails_halfway_keeps_the_old_rows_and_no_reader_sees_none() {
    let place = place(
        LOAD,
        &(numbers(50_000) + "x,y\n"),
        "CREATE TABLE kept (n INTEGER, t TEXT); INSERT INTO kept VALUES (7, '')",
    );
    let mut child = place.command(&["run", "p.toml"]).stderr(std::process::Stdio::null()).spawn().unwrap();
    while child.try_wait().unwrap().is_none() {
        assert_eq!(place.ask("test.db", ROWS), "7");
    }
    assert_eq!((child.wait().unwrap().code(), place.ask("test.db", ROWS)), (Some(1), "7".into()));
}

#[test]
fn a_replace_with_no_rows_needs_consent() {
    let place = place(LOAD, "n,t\n", "CREATE TABLE kept (n INTEGER, t TEXT); INSERT INTO kept VALUES (7, '')");
    place.rowstep(&["run", "p.toml"]).is(1, "allow_empty");
    assert_eq!(place.ask("test.db", ROWS), "7");
    place.write("p.toml", &format!("{LOAD}allow_empty = true"));
    place.rowstep(&["run", "p.toml"]).is(0, "Wrote");
    assert_eq!(place.ask("test.db", ROWS), "");
}

#[test]
fn a_replace_never_cascades_and_leaves_no_orphan() {
    let setup = "CREATE TABLE kept (n INTEGER PRIMARY KEY, t TEXT); INSERT INTO kept VALUES (2, '');
                 CREATE TABLE child (parent REFERENCES kept ON DELETE CASCADE); INSERT INTO child VALUES (2)";
    let place = place(LOAD, &numbers(1), setup);
    place.rowstep(&["run", "p.toml"]).is(1, "a foreign key would break: the row with rowid 1 of child");
    place.write("in.csv", &numbers(2));
    place.rowstep(&["run", "p.toml"]).is(0, "Wrote");
    assert_eq!(place.ask("test.db", "SELECT count(*) FROM child"), "1");
}

#[test]
fn what_a_constraint_or_trigger_refuses_is_a_reject_and_leaves_no_trace() {
    let setup = "CREATE TABLE kept (n INTEGER UNIQUE ON CONFLICT REPLACE CHECK (n < 5), t TEXT); CREATE TABLE log (n);
                 CREATE TRIGGER guard BEFORE INSERT ON kept BEGIN
                     INSERT INTO log VALUES (new.n); SELECT RAISE(IGNORE) WHERE new.n = 2; SELECT RAISE(FAIL, 'not three') WHERE new.n = 3;
                 END";
    let place = place(&format!("{LOAD}{BAD}"), &(numbers(5) + "1,again\n"), setup);
    place.rowstep(&["run", "p.toml"]).is(3, "with 4 rejects");
    assert_eq!([place.ask("test.db", ROWS), place.ask("test.db", "SELECT group_concat(n) FROM log")], ["1,4", "1,4"]);
    assert!(place.read("bad.csv").contains("load,in.csv,4,,,not three,\"3,row 3\""));
}

#[test]
fn a_failed_run_leaves_no_new_database_or_table() {
    let place = Place::with(&[("p.toml", &format!("{LOAD}create = true")), ("in.csv", &(numbers(9000) + "x,y\n"))]);
    let before = place.files();
    place.rowstep(&["run", "p.toml"]).is(1, "No target was changed");
    assert!(place.files() == before);
}

#[test]
fn a_source_cannot_write_and_a_parameter_cannot_become_sql() {
    let source = |query: &str| {
        format!(
            "components.in = {{ kind = 'db-source', connection = 'sqlite:test.db', query = '''{query} ''' }}\n\
                 components.out = {{ kind = 'text-sink', input = 'in', path = '-' }}"
        )
    };
    let place = place("", "", "CREATE TABLE kept (n INTEGER, t TEXT); INSERT INTO kept VALUES (7, 'a')");
    for query in [
        "DELETE FROM kept RETURNING n",
        "SELECT 1; DELETE FROM kept",
        "ATTACH 'b.db' AS b",
        "VACUUM INTO 'b.db'",
        "PRAGMA journal_mode = WAL",
    ] {
        place.write("p.toml", &source(query));
        let before = place.files();
        assert_ne!(place.rowstep(&["run", "p.toml"]).code, 0, "{query}");
        assert!(place.files() == before, "{query}");
    }
    place.write("p.toml", &source("SELECT n FROM [uIdentifier(REF.table)] WHERE t = '[REF.t]' OR t = [REF.t]"));
    for (value, rows) in [("t=a", "n\n7\n"), ("t=' OR ''='", "n\n"), ("t=t", "n\n")] {
        assert_eq!(place.rowstep(&["run", "p.toml", "--param", "table=kept", "--param", value]).out, rows);
    }
}

#[test]
fn two_sources_on_one_database_do_not_wait_for_each_other() {
    let project = "[components]
        a = { kind = 'db-source', connection = 'sqlite:test.db', query = 'SELECT n FROM kept', block_size = 10 }
        b = { kind = 'db-source', connection = 'sqlite:test.db', query = 'SELECT n, t FROM kept', block_size = 10 }
        first = { kind = 'text-sink', input = 'a', path = 'first.csv' }
        joined = { kind = 'lookup', input = 'a', table = 'b', on = { n = 'n' } }
        out = { kind = 'text-sink', input = 'joined', path = 'out.csv' }";
    let setup = "CREATE TABLE kept (n INTEGER, t TEXT);
                 WITH RECURSIVE up(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up LIMIT 2000) INSERT INTO kept SELECT n, 'row ' || n FROM up";
    let place = place(project, "", setup);
    place.rowstep(&["run", "p.toml"]).is(0, "Wrote");
    assert!(place.read("out.csv") == numbers(2000));
}
