//! Checks that block the commit.

use super::{out, project};

#[test]
fn each_broken_condition_leaves_every_target_as_it_was() {
    for (settings, said) in [
        ("not_null = ['n']", "in.csv line 4, column n: it is NULL"),
        ("unique = ['t']", "line 3, column t, value \"a\": in.csv line 2 has the key \"a\" too"),
        ("min = { n = 1.01 }", "line 2, column n, value \"1.00\": it is below the `min` of 1.01"),
        ("max = { n = '2.499' }", "line 3, column n, value \"2.50\": it is above the `max`"),
        ("pattern = { t = 'a|b' }", "line 4, column t, value \"ab\": it does not match"),
        ("min_rows = 4", "3 rows passed, and it needs 4"),
        ("max_rows = 2", "more than 2 rows"),
        ("against = 'few.own', same_rows = true", "3 rows passed, and own gave 1"),
        ("against = 'few.own', totals = { n = 'n' }", "n adds up to 3.50, and n of own to 1.00: 2.50 apart"),
    ] {
        let few = "few = { kind = 'splitter', input = 'in', ports = { own = 'IN.id == 1' } }";
        let place = project(
            "1,1,a;2,2.5,a;3,,ab",
            &format!("{few}\nheld = {{ kind = 'check', input = 'in', {settings} }}{}", out("in")),
        );
        place.write("out.csv", "old");
        for size in ["1", "100"] {
            place.rowstep(&["run", "p.toml", "--block-size", size]).is(1, said);
            assert_eq!(place.read("out.csv"), "old");
        }
    }
}

#[test]
fn rows_on_the_bounds_and_nulls_pass_and_linked_rejects_go_their_way() {
    let held = "held = { kind = 'check', input = 'in', unique = ['id', 't'], min = { n = 1 }, max = { n = 2.5 }, min_rows = 4, max_rows = 4 }
                bad = { kind = 'text-sink', input = 'held.rejects', path = 'bad.csv' }";
    let place = project("1,0,a;1,1,a;1,2.5,b;2,,;2,,;1,2,a", &format!("{held}{}", out("held")));
    place.rowstep(&["run", "p.toml"]).is(3, "2 rejects");
    assert_eq!(place.read("out.csv"), "id,n,t\n1,1.00,a\n1,2.50,b\n2,,\n2,,\n");
}

#[test]
fn a_condition_that_cannot_hold_is_found_before_the_run() {
    for (settings, said) in [
        ("min = { t = 1 }", "the column is text"),
        ("max = { nn = 1 }", "did you mean `n`"),
        ("pattern = { t = 'a)(b' }", "unopened group"),
        ("totals = { n = 'n' }", "against: is missing"),
        ("against = 'in', totals = { n = 't' }", "an exact sum needs"),
    ] {
        project("1,1,a", &format!("held = {{ kind = 'check', input = 'in', {settings} }}"))
            .rowstep(&["check", "p.toml"])
            .is(2, said);
    }
}
