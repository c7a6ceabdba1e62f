//! Parquet. DuckDB reads the files that Rowstep writes, and writes those that it reads.

use super::{CSV_TO_STDOUT, random_table::RandomTable, run_flow, run_program};
use crate::{
    databases::{Db, sink, source},
    test_dir::TestDir,
};

fn duckdb(dir: &TestDir, sql: &str) -> Option<String> {
    let sql = format!("SET TimeZone = 'UTC'; {sql}");
    run_program(dir, "duckdb", &["-csv", "-noheader", "-c", &sql])
}

#[test]
fn duckdb_reads_our_files_and_we_read_its_files() {
    // Each of our types, and the type that DuckDB reads its CSV text as.
    let types = [
        ("boolean", "BOOLEAN"),
        ("integer", "BIGINT"),
        ("decimal(10,2)", "DECIMAL(10,2)"),
        ("decimal(38,18)", "DECIMAL(38,18)"),
        ("float", "DOUBLE"),
        ("text", "VARCHAR"),
        ("date", "DATE"),
        ("time", "TIME"),
        ("timestamp", "TIMESTAMP"),
        ("timestamptz", "TIMESTAMPTZ"),
        ("binary", "VARCHAR"),
    ];
    let table = RandomTable::new(20_270_103, &types.map(|(ours, _)| ours), |_| true);
    table.write(["parquet", "path = 'ours.parquet'"]);
    table.dir.write("rows.csv", &table.csv);

    let mut columns = Vec::new();
    for (index, (_, theirs)) in types.iter().enumerate() {
        columns.push(format!("c{index}: '{theirs}'"));
    }
    let columns = columns.join(", ");
    let sql = format!(
        "CREATE TABLE t AS SELECT * REPLACE (unhex(c10[3:]) AS c10)
         FROM read_csv('rows.csv', columns = {{{columns}}}, header = true, auto_detect = false,
                       quote = '\"', escape = '\"', new_line = '\\n', allow_quoted_nulls = false);
         COPY t TO 'theirs.parquet';
         SELECT count(*),
                (SELECT count(*) FROM (FROM 'ours.parquet' EXCEPT ALL FROM t)),
                (SELECT list(column_type) FROM (DESCRIBE t))
                    = (SELECT list(column_type) FROM (DESCRIBE FROM 'ours.parquet'))
         FROM 'ours.parquet'"
    );

    let Some(comparison) = duckdb(&table.dir, &sql) else {
        return;
    };
    assert_eq!(
        comparison, "400,0,true\n",
        "rows, differing rows, and whether the types are equal"
    );
    table.assert_read_by(["parquet", "path = 'theirs.parquet'"]);
}

#[test]
fn types_without_an_equivalent_are_read_without_loss() {
    let dir = TestDir::with_files(&[]);
    let sql = "COPY (SELECT 18446744073709551615::UBIGINT AS u,
                            0.1::FLOAT AS f,
                            'ffffffff-0000-4fff-8fff-ffffffffffff'::UUID AS id,
                            INTERVAL '14 months 2 days 1.5 seconds' AS i,
                            {a: 1, b: {c: 'x'}} AS s,
                            [{p: 1.50}, NULL] AS l,
                            MAP {'k': [DATE '2026-01-31']} AS m,
                            '-infinity'::DATE AS d,
                            '1969-12-31 23:59:59.123456789'::TIMESTAMP_NS AS ns
                     UNION ALL BY NAME SELECT 1::UBIGINT AS u) TO 'f.parquet'";
    let Some(_) = duckdb(&dir, sql) else { return };

    // Nanoseconds do not fit a timestamp, whatever the sink is.
    let unlisted = ["parquet", "path = 'f.parquet'"];
    run_flow(&dir, unlisted, CSV_TO_STDOUT).assert_exit(
        1,
        "f.parquet row 1, column ns, value \"1969-12-31 23:59:59.123456789\"",
    );
    run_flow(&dir, unlisted, ["parquet", "path = 'g'"]).assert_exit(1, "row 1");

    let as_text = ["parquet", "path = 'f.parquet', columns.ns = 'text'"];
    run_flow(&dir, as_text, ["json", "path = '-', lines = true"]).assert_prints(concat!(
        r#"{"u":18446744073709551615,"f":0.1,"id":"ffffffff-0000-4fff-8fff-ffffffffffff","#,
        r#""i":"P14M2DT1.500S","s.a":1,"s.b.c":"x","l":[{"p":1.50},null],"#,
        r#""m":{"k":["2026-01-31"]},"d":"-infinity","ns":"1969-12-31 23:59:59.123456789"}"#,
        "\n",
        r#"{"u":1,"f":null,"id":null,"i":null,"s.a":null,"s.b.c":null,"l":null,"#,
        r#""m":null,"d":null,"ns":null}"#,
        "\n"
    ));
}

#[test]
fn a_file_that_is_not_parquet_is_an_error() {
    let dir = TestDir::with_files(&[("f.parquet", "a,b\n1,2\n3,4\n")]);
    dir.rowstep(&["copy", "f.parquet", "-"])
        .assert_exit(1, "f.parquet: this is not a valid Parquet file");
}

#[test]
fn a_wide_decimal_keeps_its_digits_from_postgres_to_sqlite_to_parquet_and_back() {
    let Some(db) = Db::open("postgres") else {
        return;
    };
    let digits = "12345678901234567890.123456789012345678";
    db.sql(&format!(
        "CREATE TABLE t AS SELECT {digits}::numeric(38,18) AS n, {digits}::numeric AS open"
    ));

    db.dir
        .rowstep(&["copy", &db.url, "t.db"])
        .assert_exit(0, "Wrote");
    db.dir
        .rowstep(&["copy", "t.db", "t.parquet"])
        .assert_exit(0, "Wrote");
    let parquet_source = "in = { kind = 'parquet-source', path = 't.parquet' }";
    db.run(&format!(
        "{parquet_source}\n{}",
        sink("out", "in", "back", "create = true")
    ))
    .assert_exit(0, "Wrote");

    assert_eq!(
        db.sql("SELECT n, open, pg_typeof(n), pg_typeof(open) FROM back"),
        format!("{digits}|{digits}|numeric|numeric")
    );
}

#[test]
fn an_infinite_timestamp_is_rejected() {
    let Some(db) = Db::open("postgres") else {
        return;
    };
    let infinite = source("in", "SELECT 'infinity'::timestamp AS t", "");

    db.run(&format!(
        "{infinite}\nout = {{ kind = 'parquet-sink', input = 'in', path = 'f' }}"
    ))
    .assert_exit(1, "Parquet has no infinite dates");
}

#[test]
fn duckdb_reads_a_numeric_of_any_scales_as_exact_numbers() {
    // The finest and the largest value come in a later block than the first.
    let mut csv = "n\n".to_owned() + &"9\n25.5\n".repeat(20_000);
    csv += "-0.000000000000000001\n10000000000000000000\n";
    let dir = TestDir::with_files(&[("f.csv", &csv)]);
    let copy = ["copy", "f.csv", "f.parquet", "--read", "columns.n=numeric"];
    dir.rowstep(&copy).assert_exit(0, "Wrote");

    let sql = "SELECT any_value(typeof(n)), min(n), max(n), sum(n) FROM 'f.parquet'";
    let Some(result) = duckdb(&dir, sql) else {
        return;
    };

    assert_eq!(
        result,
        "\"DECIMAL(38,18)\",-0.000000000000000001,10000000000000000000.000000000000000000,\
         10000000000000689999.999999999999999999\n"
    );
}

#[test]
fn files_of_numerics_with_different_scales_are_read_together() {
    let dir = TestDir::with_files(&[("a.csv", "n\n1\n"), ("b.csv", "n\n0.125\n")]);
    for [csv, parquet] in [["a.csv", "a.parquet"], ["b.csv", "b.parquet"]] {
        dir.rowstep(&["copy", csv, parquet, "--read", "columns.n=numeric"])
            .assert_exit(0, "Wrote");
    }

    dir.rowstep(&["copy", "*.parquet", "-"])
        .assert_prints("n\n1\n0.125\n");
}

#[test]
fn partition_folders_give_their_columns() {
    let dir = TestDir::with_files(&[]);
    let sql = "COPY (FROM (VALUES (1, 'a/b é', 2025, '01'), (2, NULL, 2026, '12'))
                          AS t(id, region, year, month))
               TO 'sales' (FORMAT parquet, PARTITION_BY (year, month, region))";
    let Some(_) = duckdb(&dir, sql) else { return };
    let read = |properties: &str| {
        let source = format!("path = 'sales/**/*.parquet', {properties}");
        run_flow(
            &dir,
            ["parquet", &source],
            ["json", "path = '-', lines = true"],
        )
    };

    read("").assert_prints(concat!(
        r#"{"id":1,"year":2025,"month":"01","region":"a/b é"}"#,
        "\n",
        r#"{"id":2,"year":2026,"month":"12","region":null}"#,
        "\n"
    ));
    read("partitions = false").assert_prints("{\"id\":1}\n{\"id\":2}\n");
    let typed = read("columns.month = 'integer'").stdout;
    assert!(typed.contains(r#""month":1,"#), "{typed}");
}

#[test]
fn an_emptied_drop_folder_keeps_the_partition_column_that_its_path_names() {
    let dir = TestDir::with_files(&[("f.csv", "id\n1\n")]);
    std::fs::create_dir_all(dir.path("in/day=7")).unwrap();
    dir.rowstep(&["copy", "f.csv", "in/day=7/f.parquet"])
        .assert_exit(0, "Wrote");
    let source = "path = 'in/day=*/*.parquet', once = true, archive = 'done', quiet_seconds = 0";

    run_flow(&dir, ["parquet", source], CSV_TO_STDOUT).assert_prints("id,day\n1,7\n");
    run_flow(&dir, ["parquet", source], CSV_TO_STDOUT).assert_prints("id,day\n");
}

/// A file of ten row groups, which is sorted by all columns but `odd`.
const SORTED_GROUPS: &str = "
    COPY (SELECT {'a': i % 3, 'b': [i]} AS nested, i AS id, i::UBIGINT * 900000000000000 AS big,
                 DATE '2000-01-01' + i::INT AS day, (i / 4 - 1000)::DECIMAL(20,2) AS amount,
                 chr((60 + i // 100)::INT) || i AS name, nullif(i % 7, 0) AS odd,
                 TIMESTAMP '2026-01-01' + to_seconds(i) AS seen
          FROM range(20480) t (i)) TO 'f.parquet' (ROW_GROUP_SIZE 2048)";

#[test]
fn a_query_that_skips_columns_and_row_groups_has_duckdbs_answer() {
    let dir = TestDir::with_files(&[]);
    if duckdb(&dir, SORTED_GROUPS).is_none() {
        return;
    }

    for condition in [
        "true",
        "id = 2048",
        "id IN (1, 9000, 20479, 99999)",
        "id = 1 OR id = 20000",
        "id = 1 OR odd = 1",
        "id < 2048",
        "id <= 2048",
        "4095 < id AND id <> 5000",
        "id >= 4095 AND odd = 3",
        "id NOT IN (1, 2, 3, 4)",
        "id > 99999",
        "big > 17000000000000000000",
        "day BETWEEN '2010-01-01' AND '2012-12-31'",
        "day <= DATE '2005-01-01' + INTERVAL '1' YEAR",
        "day > DATE '2005-01-01' + INTERVAL '1' YEAR",
        "day <> TIMESTAMP '2005-01-01 00:00:00'",
        "day >= TIMESTAMP '2005-01-01 00:00:01'",
        "amount <= -488.00",
        "name >= 'é'",
        "name = 'P2047'",
        "seen > '2026-01-01 05:00:00'",
    ] {
        for select in ["count(*)", "count(*), min(name), max(id), sum(odd)"] {
            let query = format!("SELECT {select} FROM data WHERE {condition}");
            let expected = duckdb(
                &dir,
                &format!("CREATE VIEW data AS FROM 'f.parquet'; {query}"),
            );

            let output = dir.rowstep(&["query", "f.parquet", &query]);
            let (_header, row) = output.stdout.split_once('\n').expect(&output.stderr);
            assert_eq!(
                row.trim(),
                expected
                    .unwrap()
                    .replace("NULL", "")
                    .replace('"', "")
                    .trim(),
                "{query}"
            );
        }
    }
}

#[test]
fn a_query_does_not_read_what_its_columns_and_conditions_rule_out() {
    let dir = TestDir::with_files(&[]);
    // The last row of the second group has a time that Rowstep rejects.
    let write = "
        COPY (SELECT i AS id, i // 2048 AS part, make_timestamp_ns(if(i = 4095, 1, 0)) AS seen FROM range(8192) t (i))
        TO 'f.parquet' (ROW_GROUP_SIZE 2048);
        COPY (FROM 'f.parquet') TO 'parts' (FORMAT parquet, PARTITION_BY part)";
    if duckdb(&dir, write).is_none() {
        return;
    }
    let query = |path, sql| dir.rowstep(&["query", path, sql]);

    query("f.parquet", "SELECT max(id) AS n FROM data").assert_prints("n\n8191\n");
    query(
        "f.parquet",
        "SELECT count(seen) AS n FROM data WHERE id IN (0, 4096)",
    )
    .assert_prints("n\n2\n");
    query(
        "parts/*/*.parquet",
        "SELECT count(seen) AS n FROM data WHERE part > 1",
    )
    .assert_prints("n\n4096\n");
    query("f.parquet", "SELECT seen FROM data WHERE id >= 2048").assert_exit(1, "row 4096");

    // A row that is left out is missing from every query.
    dir.rowstep(&[
        "query",
        "f.parquet",
        "SELECT count(*) AS n FROM data",
        "--read",
        "max_rejects=1",
    ])
    .assert_prints("n\n8191\n");
}
