//! A run or a query that leaves columns and rows unread gives what it would give with all of them.

use crate::test_dir::{CommandOutput, TestDir};

const SALES: &str = "id,qty,memo,town\n1,2,first,Oslo\n2,0,second,Rome\n3,5,third,Oslo\n";
const TEXT_SOURCE: &str = "kind = 'text-source', path = 'sales.csv', columns.qty = 'integer'";

/// The same rows as CSV, JSON Lines and Parquet.
fn sales() -> TestDir {
    let dir = TestDir::with_files(&[("sales.csv", SALES)]);
    for file in ["sales.jsonl", "sales.parquet"] {
        dir.rowstep(&["copy", "sales.csv", file, "--types"])
            .assert_exit(0, "");
    }
    dir
}

/// Runs the source `sales` and some components, and prints the rows of the component `result`.
fn run(dir: &TestDir, source: &str, components: &str) -> CommandOutput {
    let project = format!(
        "[components]
         sales = {{ {source} }}
         {components}
         out = {{ kind = 'text-sink', input = 'result', path = '-' }}"
    );
    dir.write("p.toml", &project);
    dir.rowstep(&["run", "p.toml"])
}

#[test]
fn each_component_gets_the_columns_that_it_reads() {
    let dir = sales();
    let cases = [
        ("kind = 'filter', where = 'IN.town == \"Oslo\"'", "1 3"),
        ("kind = 'filter', where = 'IN.qty > 4'", "3"),
        ("kind = 'sort', by = ['qty']", "2 1 3"),
        ("kind = 'distinct', key = ['town']", "1 2"),
        ("kind = 'distinct'", "1 2 3"),
        (
            "kind = 'calculator', rules = 'OUT.id = IN.memo'",
            "first second third",
        ),
        (
            "kind = 'calculator', rules = 'for _, name in ipairs({\"town\"}) do OUT.id = IN[name] end'",
            "Oslo Rome Oslo",
        ),
        (
            "kind = 'sql', query = 'SELECT max(memo) AS id FROM sales'",
            "third",
        ),
    ];

    for source in [
        TEXT_SOURCE,
        "kind = 'json-source', path = 'sales.jsonl'",
        "kind = 'parquet-source', path = 'sales.parquet'",
    ] {
        for (settings, expected) in cases {
            let input = if settings.contains("'sql'") {
                "inputs = ['sales']"
            } else {
                "input = 'sales'"
            };
            let declared = if settings.contains("calculator") {
                ", columns.id = 'text'"
            } else {
                ""
            };
            let components = format!(
                "middle = {{ {input}, {settings}{declared} }}
                 result = {{ kind = 'select', input = 'middle', keep = ['id'] }}"
            );

            let output = run(&dir, source, &components);

            output.assert_exit(0, "Done");
            let ids: Vec<&str> = output.stdout.lines().skip(1).collect();
            assert_eq!(ids.join(" "), expected, "{source}: {settings}");
        }
    }
}

#[test]
fn a_column_that_nothing_reads_is_checked_against_its_stated_type() {
    let dir = TestDir::with_files(&[
        ("sales.csv", &SALES.replace(",5,", ",five,")),
        (
            "sales.jsonl",
            "{\"id\":1,\"qty\":2}\n{\"id\":2,\"qty\":\"five\"}\n",
        ),
    ]);
    let only_id = "result = { kind = 'select', input = 'sales', keep = ['id'] }";

    for source in [
        TEXT_SOURCE,
        "kind = 'json-source', path = 'sales.jsonl', columns.qty = 'integer'",
    ] {
        run(&dir, source, only_id).assert_exit(1, "five");
    }
}

#[test]
fn a_repeated_json_key_fails_even_if_nothing_reads_it() {
    let dir = TestDir::with_files(&[("sales.jsonl", r#"{"id":1,"qty":1,"qty":2}"#)]);
    let only_id = "result = { kind = 'select', input = 'sales', keep = ['id'] }";

    run(&dir, "kind = 'json-source', path = 'sales.jsonl'", only_id).assert_exit(1, "twice");
    dir.rowstep(&["query", "sales.jsonl", "SELECT count(*) FROM data"])
        .assert_exit(1, "twice");
}

#[test]
fn a_reject_has_the_columns_that_no_other_target_reads() {
    let dir = sales();
    let components = "
        priced = { kind = 'calculator', input = 'sales', rules = 'OUT.share = 10 // IN.qty' }
        bad = { kind = 'text-sink', input = 'priced.rejects', path = 'bad.csv' }
        result = { kind = 'select', input = 'priced', keep = ['share'] }";

    run(&dir, TEXT_SOURCE, components).assert_exit(3, "1 reject");

    let rejects = dir.read("bad.csv");
    assert!(rejects.contains("second,Rome"), "{rejects}");
}

#[test]
fn a_failure_keeps_the_columns_that_no_target_reads() {
    let dir = TestDir::with_files(&[("sales.csv", SALES)]);
    dir.write(
        "p.toml",
        &format!(
            "[components]
             sales = {{ {TEXT_SOURCE} }}
             priced = {{ kind = 'calculator', input = 'sales', rules = 'OUT.share = 10 // IN.qty' }}
             result = {{ kind = 'select', input = 'priced', keep = ['share'] }}
             out = {{ kind = 'text-sink', input = 'result', path = 'out.csv' }}"
        ),
    );

    dir.rowstep(&["run", "p.toml"]).assert_exit(1, "line 3");

    let failure = dir.rowstep(&["reopen", "1"]);
    assert!(
        failure.stdout.contains("second"),
        "{}{}",
        failure.stdout,
        failure.stderr
    );
}

#[test]
fn a_query_of_json_sees_a_field_or_a_type_that_comes_late() {
    let early = "{\"n\":1,\"price\":1.5}\n".repeat(60_000);

    let huge_number = format!("{{\"n\":{}}}", "9".repeat(5000));

    for (last_record, query, expected) in [
        (
            huge_number.as_str(),
            "SELECT max(length(n)) AS x FROM data",
            "x\n5000\n",
        ),
        (
            r#"{"n":0.25}"#,
            "SELECT sum(n) AS x FROM data",
            "x\n60000.25\n",
        ),
        (
            r#"{"price":0.125}"#,
            "SELECT min(price) AS x FROM data",
            "x\n0.125\n",
        ),
        (
            r#"{"n":"many"}"#,
            "SELECT max(n) AS x FROM data",
            "x\nmany\n",
        ),
        (r#"{"late":7}"#, "SELECT max(late) AS x FROM data", "x\n7\n"),
        (
            r#"{"late":7}"#,
            "SELECT * FROM data WHERE n IS NULL",
            "n,price,late\n,,7\n",
        ),
    ] {
        let dir = TestDir::with_files(&[("a.jsonl", &format!("{early}{last_record}\n"))]);

        let output = dir.rowstep(&["query", "a.jsonl", query]);

        assert_eq!(output.stdout, expected, "{query}: {}", output.stderr);
    }
}
