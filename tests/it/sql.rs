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
fn nothing_overflows_in_silence() {
    for value in [
        "sum(big)",
        "big + id",
        "big * 2",
        "-big - 2",
        "sum(big) OVER ()",
        "CAST(big AS INT)",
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
