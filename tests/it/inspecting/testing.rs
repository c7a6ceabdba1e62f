//! A project's own tests.

use crate::place::Place;

/// Nothing listens on port 1.
const FLOW: &str = "params = { rate = 2, password = { env = 'NOT_SET' } }
connections.db = 'postgres://127.0.0.1:1/none'
[components]
in = { kind = 'db-source', connection = 'db', query = 'SELECT id, n FROM t' }
calc = { kind = 'calculator', input = 'in', rules = 'OUT.m = 10 // IN.n * REF.rate OUT.year = uYear(uNow())' }
some = { kind = 'splitter', input = 'calc', ports = { odd = 'IN.id % 2 == 1', rest = '' } }
out = { kind = 'db-sink', input = 'some.odd', connection = 'db', table = 'u' }
[tests.t]
";
const GIVEN: &str = "given.in = \"id:integer,n:integer\\n1,5\\n2,1\\n3,2\\n\"\n";

fn test(table: &str) -> crate::place::Ran {
    Place::with(&[("p.toml", &format!("{FLOW}{table}"))]).rowstep(&["test", "p.toml"])
}

#[test]
fn a_test_needs_no_database_and_shows_what_differs() {
    let expect = |rows: &str| test(&format!("{GIVEN}expect.out = \"{}\\n\"", rows.replace(';', "\\n")));
    expect("m,id;4,1;10,3").tells(0, &["✓ t"]);
    expect("id,m;1,5;7,0")
        .tells(1, &["✗ t", "1 row added, 1 changed, 1 removed", "+ id = 3", "~ id = 1: m 5 → 4", "- id = 7"]);
    expect("id;3;1").tells(1, &["another order"]);
    expect("idd;1").tells(1, &["did you mean `id`"]);
    expect("id;one").tells(1, &["expect.out line 2"]);
    test(&format!("{GIVEN}params.rate = 3\nnow = 2001-02-03T04:05:06Z\nexpect.some.rest = \"m,year\\n30,2001\""))
        .tells(0, &["✓ t"]);
}

#[test]
fn a_test_that_holds_nothing_or_would_reach_a_database_fails() {
    test(GIVEN).tells(1, &["holds nothing"]);
    test("expect.out = 'id'").tells(1, &["give its rows as given.in"]);
    test("expect.otu = 'id'").is(2, "did you mean `out`");
}

#[test]
fn a_reject_fails_a_test_unless_that_is_expected() {
    let zero = "given.in = \"id:integer,n:integer\\n1,0\\n\"\n";
    test(&format!("{zero}expect.out = 'id'")).tells(1, &["the run fails", "given.in line 2"]);
    test(&format!("{zero}fails = 'zero'")).tells(0, &["✓"]);
    test(&format!("{zero}expect.calc.rejects = \"line\\n2\"")).tells(0, &["✓"]);
    test(&format!("{GIVEN}fails = 'zero'")).tells(1, &["and does not"]);
}

#[test]
fn a_row_of_nulls_is_a_row() {
    let nulls = "given.some.odd = \"id:integer,n:integer\\n1,1\\n,\\n\"\n";
    test(&format!("{nulls}expect.out = \"id,n\\n1,1\\n,\"")).tells(0, &["✓"]);
    test(&format!("{nulls}expect.out = \"id,n\\n1,1\"")).tells(1, &["+ id = NULL"]);
}
