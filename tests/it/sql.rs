//! The `sql` component.

use crate::place::{Place, Ran, numbers};

const ROWS: &str =
    "Id,Price,Big,Day,Free\n1,0.10,9223372036854775807,2026-01-31,9.5\n2,0.20,1,2026-02-01,10.25\n3,,,,\n";
const TYPES: &str = "{ Id = 'integer', Price = 'decimal(8,2)', Big = 'integer', Day = 'date', Free = 'numeric' }";

fn ask_of(rows: &str, types: &str, query: &str, more: &str) -> Ran {
    let project = format!(
        "params = {{ text = \"'; --\", n = -2, day = 2026-02-01 }}\n[components]
        Rows = {{ kind = 'text-source', path = 'in.csv', columns = {types} }}
        asked = {{ kind = 'sql', inputs = ['Rows'], query = \"\"\"{query} \"\"\", {more} }}
        out = {{ kind = 'text-sink', input = 'asked', path = '-' }}"
    );
    Place::with(&[("in.csv", rows), ("p.toml", &project)]).rowstep(&["run", "p.toml"])
}

fn ask(query: &str) -> Ran {
    ask_of(ROWS, TYPES, query, "")
}

#[test]
fn numbers_mean_what_they_do_in_rules() {
    for (query, wanted) in [
        (
            "SELECT sum(price) = 0.3 AS Same, sum(price * 1.19) AS taxed, sum(ID) n FROM rows",
            "Same,taxed,n true,0.3570,6",
        ),
        (
            "SELECT price / 3 AS a, id / 2 AS b, -price AS c, id * 1.5e0 AS d FROM rows WHERE id = 2",
            "a,b,c,d 0.06666666666667,1.0,-0.20,3.0",
        ),
        (
            "SELECT avg(price) AS a, avg(big) AS b, count(*) FROM rows",
            "a,b,count(*) 0.15000000000000,4611686018427387904.000000000000,3",
        ),
        (
            "SELECT free, sum(free) OVER (ORDER BY free) AS so_far FROM rows WHERE free > 9 ORDER BY free DESC",
            "Free,so_far 10.25,19.75 9.5,9.5",
        ),
        (
            "SELECT id % 2 AS odd, sum(id) AS n FROM rows GROUP BY id % 2 HAVING sum(id) + 1 > 3 ORDER BY sum(id)",
            "odd,n 1,4",
        ),
        ("SELECT id + 1 AS next FROM rows GROUP BY id + 1 ORDER BY next * -1 LIMIT 1", "next 4"),
        ("SELECT day + INTERVAL '1 day' AS later FROM rows WHERE day < [REF.day]", "later 2026-02-01"),
        ("SELECT 'a[REF.text]' AS t, 1 -[REF.n] AS n FROM rows WHERE id = 1", "t,n a'; --,3"),
        ("SELECT * FROM rows WHERE id IN (SELECT max(id) FROM rows)", "Id,Price,Big,Day,Free 3,,,,"),
    ] {
        let ran = ask(query);
        assert_eq!(ran.out.trim_end().replace('\n', " "), wanted, "{query}: {}", ran.err);
    }
}

#[test]
fn values_of_two_types_meet_unchanged() {
    let rows = "id,amt,f,d,n\n1,1.10,1e-20,2020-01-31,1.5\n2,2.25,1e300,9999-12-31,0.1\n";
    let ask = |query: &str| {
        ask_of(rows, "{ id = 'integer', amt = 'decimal(10,2)', f = 'float', d = 'date', n = 'numeric' }", query, "")
    };
    for (values, wanted) in [
        ("median(amt), median(id), percentile_cont(0.25) WITHIN GROUP (ORDER BY id)", "1.675,1.5,1.25"),
        (
            "amt::float, n::float, (amt + 0.4)::integer, 3000000000::integer",
            "1.1,1.5,2,3000000000 2.25,0.1,3,3000000000",
        ),
        (
            "f > 0.0, f BETWEEN 0.0 AND 0.5, f IN (0.0, 1.5), sign(-amt)::integer",
            "true,true,false,-1 true,false,false,-1",
        ),
        ("coalesce(f, 0.0) = f, CASE WHEN id > 0 THEN f ELSE 0.5 END = f", "true,true true,true"),
        ("amt = '1.104', amt = '1.1', id = '1.4'", "false,true,false false,false,false"),
        ("d = '2020-01-31 10:00:00', d >= TIMESTAMP '2021-01-01 00:00:00'", "false,false false,true"),
        ("d - INTERVAL '1 second'", "2020-01-30 23:59:59 9999-12-30 23:59:59"),
        (
            "date_trunc('quarter', d), date_trunc('week', d::timestamp)::date",
            "2020-01-01 00:00:00,2020-01-27 9999-10-01 00:00:00,9999-12-27",
        ),
        ("0.1234567890123::numeric, n::text, 'n' || n", "0.1234567890123,1.5,n1.5 0.1234567890123,0.1,n0.1"),
        ("lag(id, 1, 0.5) OVER (ORDER BY id), lag(amt, 1, 0.125) OVER (ORDER BY id)", "0.5,0.125 1.0,1.100"),
        ("1.005e0::decimal(5,2), 1e-300::integer", "1.01,0 1.01,0"),
    ] {
        let ran = ask(&format!("SELECT {values} FROM rows"));
        assert_eq!(ran.out.lines().skip(1).collect::<Vec<_>>().join(" "), wanted, "{values}: {}", ran.err);
    }
    let ran = ask("SELECT count(*) FROM (SELECT f FROM rows WHERE id = 1 UNION ALL SELECT amt FROM rows) WHERE f = 0");
    assert!(ran.code != 0 || ran.out.ends_with("\n0\n"), "{}", ran.out);
    ask("SELECT id FROM rows EXCEPT ALL SELECT 1").is(2, "take no ALL");
    ask("SELECT to_char(d, 'YYYY-MM') FROM rows").is(2, "such as '%Y");
}

#[test]
fn nothing_overflows_in_silence() {
    for value in [
        "sum(big)",
        "big + id",
        "big * 2",
        "-big - 2",
        "sum(big) OVER ()",
        "CAST(big AS SMALLINT)",
        "1e300 * 1e300",
        "1e300 / 1e-300",
        "CAST(1e300 AS integer)",
        "price / 0",
        "9223372036854775807 + 1",
    ] {
        let ran = ask(&format!("SELECT {value} AS x FROM rows"));
        assert!(ran.code != 0 && ran.out.lines().count() < 2, "{value}: {}{}", ran.out, ran.err);
    }
    let nines = "9".repeat(38);
    let ran = ask_of(&format!("n\n{nines}\n{nines}\n"), "{ n = 'decimal(38,0)' }", "SELECT sum(n) AS n FROM rows", "");
    assert_eq!(ran.out, format!("n\n1{}8\n", "9".repeat(37)));
}

#[test]
fn a_mistake_is_found_by_the_check_and_a_query_only_reads() {
    ask("SELECT prize FROM rows").is(2, "there is no column `prize`; did you mean `price`?");
    ask("SELECT 1 FROM row").is(2, "there is no table `row`; did you mean `rows`?");
    ask("SELECT sum(day) FROM rows").is(2, "needs numbers");
    ask("SELECT * FROM rows a, rows b").is(2, "rename one with AS");
    for query in
        ["COPY rows TO 'stolen.csv'", "SELECT * FROM 'in.csv'", "SELECT * INTO other FROM rows", "SELECT 1; SELECT 2"]
    {
        ask(query).is(2, "query");
    }
    ask(&format!("SELECT {} FROM rows", vec!["id"; 50_000].join(" + "))).is(2, "query");
}

#[test]
fn inputs_may_be_larger_than_its_memory() {
    let rows = numbers(100_000).replace("row", &"x".repeat(500));
    let query = "SELECT a.n, length(b.t) AS size FROM rows a JOIN rows b ON a.t = b.t ORDER BY b.t DESC, a.n";
    let ran = ask_of(&rows, "{ n = 'integer' }", query, "memory = 64");
    assert_eq!((ran.out.lines().count(), ran.out.lines().nth(1)), (100_001, Some("99999,506")), "{}", ran.err);
}

#[test]
fn the_type_of_a_cast_does_not_rename_a_column() {
    let place = crate::place::Place::with(&[("in.csv", "date\n2026-01-31\n")]);
    assert_eq!(
        place.rowstep(&["query", "in.csv", "SELECT date FROM data WHERE CAST(date AS DATE) = date"]).out,
        "date\n2026-01-31\n"
    );
}
