//! Parquet, beside DuckDB.

use super::{
    peer,
    round_trip::{table, write},
    through,
};
use crate::{
    databases::{Db, sink, source},
    place::Place,
};

fn duckdb(place: &Place, sql: &str) -> Option<String> {
    peer(place, "duckdb", &["-csv", "-noheader", "-c", &format!("SET TimeZone = 'UTC'; {sql}")])
}

#[test]
fn duckdb_reads_our_values_and_we_read_them_back_from_it() {
    let types = [
        "boolean",
        "integer",
        "decimal(10,2)",
        "decimal(38,18)",
        "float",
        "text",
        "date",
        "time",
        "timestamp",
        "timestamptz",
        "binary",
    ];
    let (place, _, rows) = table(20_270_103, &types, |_| true, |_| String::new());
    write(&place, ["parquet", "path = 'ours.parquet'"]);
    place.write("rows.csv", &rows);
    let named = [
        "BOOLEAN",
        "BIGINT",
        "DECIMAL(10,2)",
        "DECIMAL(38,18)",
        "DOUBLE",
        "VARCHAR",
        "DATE",
        "TIME",
        "TIMESTAMP",
        "TIMESTAMPTZ",
        "VARCHAR",
    ];
    let named = named.iter().enumerate().map(|(at, ty)| format!("c{at}: '{ty}'")).collect::<Vec<_>>().join(", ");
    let sql = format!(
        "CREATE TABLE t AS SELECT * REPLACE (unhex(c10[3:]) AS c10) FROM read_csv('rows.csv', columns = {{{named}}}, header = true, \
         auto_detect = false, quote = '\"', escape = '\"', new_line = '\\n', allow_quoted_nulls = false); COPY t TO 'theirs.parquet'; \
         SELECT count(*), (SELECT count(*) FROM (FROM 'ours.parquet' EXCEPT ALL FROM t)), \
         (SELECT list(column_type) FROM (DESCRIBE t)) = (SELECT list(column_type) FROM (DESCRIBE FROM 'ours.parquet')) FROM 'ours.parquet'"
    );
    let Some(said) = duckdb(&place, &sql) else { return };
    assert_eq!(said, "400,0,true\n");
    through(&place, ["parquet", "path = 'theirs.parquet'"], ["text", "path = '-'"]).gives(&rows);
}

#[test]
fn types_that_we_lack_arrive_whole() {
    let (place, sql) = (
        Place::with(&[]),
        "COPY (SELECT 18446744073709551615::UBIGINT AS u, 0.1::FLOAT AS f, 'ffffffff-0000-4fff-8fff-ffffffffffff'::UUID AS id, \
         INTERVAL '14 months 2 days 1.5 seconds' AS i, {a: 1, b: {c: 'x'}} AS s, [{p: 1.50}, NULL] AS l, MAP {'k': [DATE '2026-01-31']} AS m, \
         '-infinity'::DATE AS d, '1969-12-31 23:59:59.123456789'::TIMESTAMP_NS AS ns UNION ALL BY NAME SELECT 1::UBIGINT AS u) TO 'f.parquet'",
    );
    let Some(_) = duckdb(&place, sql) else { return };
    through(&place, ["parquet", "path = 'f.parquet'"], ["text", "path = '-'"])
        .is(1, "f.parquet row 1, column ns, value \"1969-12-31 23:59:59.123456789\"");
    let ran =
        through(&place, ["parquet", "path = 'f.parquet', columns.ns = 'text'"], ["json", "path = '-', lines = true"]);
    ran.gives(concat!(
        r#"{"u":18446744073709551615,"f":0.1,"id":"ffffffff-0000-4fff-8fff-ffffffffffff","i":"P14M2DT1.500S","s.a":1,"s.b.c":"x","#,
        r#""l":[{"p":1.50},null],"m":{"k":["2026-01-31"]},"d":"-infinity","ns":"1969-12-31 23:59:59.123456789"}"#,
        "\n",
        r#"{"u":1,"f":null,"id":null,"i":null,"s.a":null,"s.b.c":null,"l":null,"m":null,"d":null,"ns":null}"#,
        "\n"
    ));
    through(&place, ["parquet", "path = 'f.parquet'"], ["parquet", "path = 'g'"]).is(1, "row 1");
    place.write("f.parquet", "a,b\n1,2\n3,4\n");
    place.rowstep(&["copy", "f.parquet", "-"]).is(1, "f.parquet: this is not a whole Parquet file");
}

#[test]
fn a_wide_decimal_keeps_its_digits_from_postgres_to_sqlite_to_parquet_and_back() {
    let (Some(db), digits) = (Db::open("postgres"), "12345678901234567890.123456789012345678") else { return };
    db.ask(&format!("CREATE TABLE t AS SELECT {digits}::numeric(38,18) AS n, {digits}0::numeric AS open"));
    db.place.rowstep(&["copy", &db.url, "t.db"]).is(0, "Wrote");
    db.place.rowstep(&["copy", "t.db", "t.parquet"]).is(0, "Wrote");
    db.run(&format!(
        "in = {{ kind = 'parquet-source', path = 't.parquet' }}\n{}",
        sink("out", "in", "back", "create = true")
    ))
    .is(0, "Wrote");
    assert_eq!(
        db.ask("SELECT n, open, pg_typeof(n), pg_typeof(open) FROM back"),
        format!("{digits}|{digits}0|numeric|numeric")
    );
    let endless = source("in", "SELECT 'infinity'::timestamp AS t", "");
    db.run(&format!("{endless}\nout = {{ kind = 'parquet-sink', input = 'in', path = 'f' }}"))
        .is(1, "Parquet has no infinite dates");
}
