//! `why` and `diff`.

use super::{out, project};
use crate::place::{Place, in_checkout};

#[test]
fn a_trail_names_the_line_each_rule_and_the_condition_that_dropped_the_row() {
    let place = Place::copy_of(&in_checkout("samples"));
    let before = place.files();
    let why = |more: &[&str]| place.rowstep(&[&["why", "why.toml"], more].concat());
    why(&["--where", "IN.id == 1"]).tells(
        0,
        &[
            "orders.csv line 2",
            "customer_id = 11 is in",
            "~ product \" anvil\" → \"anvil\"",
            "+ net = 37.50",
            "IN.net >= 50 is false",
            "dropped",
        ],
    );
    let north = why(&["--line", "5", "--column", "net"]);
    north.tells(
        0,
        &["+ region = \"north\"", "+ net = 48.00", "~ net 48.00 → 52.50", "→ large", "writes it to out-why.csv"],
    );
    assert!(!north.out.contains("product"));
    why(&["--columns"])
        .tells(0, &["result.net", "orders.customer_id, orders.price, orders.qty, customers.region", "located, priced"]);
    why(&["--where", "IN.id == 0"]).is(1, "no source row matches");
    why(&["--where", "IN.idd == 0"]).is(2, "did you mean");
    assert!(place.files() == before);
    place
        .rowstep(&["why", "bad-rows.toml", "--line", "4"])
        .tells(0, &["✗ rejected: amount = \"thirty\"", "out-rejects.csv"]);
    place.rowstep(&["why", "summing.toml", "--line", "2", "--from", "orders"]).tells(0, &["goes into the query"]);
}

#[test]
fn a_row_is_followed_from_a_late_block_through_a_mapping_a_script_and_a_union() {
    let rows: Vec<String> = (1..=10_000).map(|id| format!("{id},1,x")).collect();
    let flow = "twice = { kind = 'script', input = { from = 'in', map = { key = 'id' } }, script = 'function row() write() write() end' }
                both = { kind = 'union', inputs = ['twice', { from = 'in', map = { key = 'id' } }] }";
    let ran = project(&rows.join(";"), &format!("{flow}{}", out("both"))).rowstep(&[
        "why",
        "p.toml",
        "--where",
        "IN.id == 9000",
    ]);
    ran.tells(
        0,
        &[
            "in.csv line 9001",
            "id arrives as key",
            "writes key = 9000",
            "writes key = 9000",
            "out.csv",
            "both",
            "out.csv",
        ],
    );
}

#[test]
fn two_revisions_differ_in_the_rows_and_cells_that_the_edit_touched() {
    let flow = |rule: &str, kept: &str| {
        format!(
            "calc = {{ kind = 'calculator', input = 'in', rules = 'OUT.luck = uGuid() OUT.at = uNow() {rule}' }}
                 some = {{ kind = 'splitter', input = 'calc', ports = {{ kept = '{kept}' }} }}{}",
            out("some.kept")
        )
    };
    let place = project("1,1,a;2,2,b;3,3,c;4,4,d", &flow("", "IN.id ~= 1"));
    place.rowstep(&["import", "p.toml"]).is(0, "");
    place.rowstep(&["diff", "p"]).is(2, "no earlier revision");
    place.rowstep(&["diff", "p", "p.toml"]).tells(0, &["out: no change, 3 the same"]);
    place.write("p.toml", &project("", &flow("if IN.id == 3 then OUT.t = nil end", "IN.id ~= 4")).read("p.toml"));
    place.rowstep(&["import", "p.toml"]).is(0, "");
    let told = [
        "out: 1 row added, 1 changed, 1 removed, 1 the same",
        "+ id = 1",
        "~ in.csv line 4: t \"c\" → NULL\n",
        "- id = 4",
    ];
    place.rowstep(&["diff", "p"]).tells(1, &told);
    assert!(!place.path("out.csv").exists());
}

#[test]
fn a_trail_stops_at_a_return_follows_a_function_and_tells_of_another_row_that_fails() {
    let rules = "local function mark() OUT.t = 'seen' end mark() OUT.v = 1 // (IN.id - 1) if IN.id == 2 then return end OUT.v = 77";
    let place = project(
        "1,1,a;2,2,b",
        &format!("calc = {{ kind = 'calculator', input = 'in', rules = \"{rules}\" }}{}", out("calc")),
    );
    let ran = place.rowstep(&["why", "p.toml", "--line", "3"]);
    ran.tells(0, &["end\n", "mark()\n", "t \"b\" → \"seen\"", "v = 1\n", "return end", "writes nothing", "line 2"]);
    assert!(!ran.out.contains("77"), "{}", ran.out);
    let samples = Place::copy_of(&in_checkout("samples"));
    samples.rowstep(&["why", "star-schema.toml", "--from", "orders", "--line", "2"]).tells(0, &["are missing here"]);
    samples
        .rowstep(&["why", "summing.toml", "--from", "totals", "--line", "1"])
        .tells(0, &["its query gives", "out-totals.csv"]);
}
