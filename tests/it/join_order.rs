//! A query gives SQLite's rows in whatever order its joins are made.

use crate::test_dir::TestDir;

/// The name and the number of rows of each table. Each has the columns `id`, `parent` and `n`, and
/// `parent` refers to the next table.
const TABLES: [(&str, u32); 4] = [
    ("lines", 900),
    ("orders", 300),
    ("clients", 40),
    ("towns", 8),
];

const ALL_JOINED: &str = "lines l JOIN orders o ON o.id = l.parent \
                          JOIN clients c ON c.id = o.parent JOIN towns t ON t.id = c.parent";

/// Writes the tables as CSV files and into `all.db`. Ids repeat, and some keys are NULL.
fn write_tables(dir: &TestDir) {
    let mut rng = fastrand::Rng::with_seed(20_270_104);
    let database = dir.database("all.db");

    for (table, row_count) in TABLES {
        let mut csv = "id,parent,n\n".to_owned();
        let mut sql = format!("BEGIN; CREATE TABLE {table} (id int, parent int, n int);");
        for _ in 0..row_count {
            let id = rng.u32(..row_count);
            let parent = if rng.u8(..10) == 0 {
                String::new()
            } else {
                rng.u32(..row_count / 3).to_string()
            };
            let n = rng.u32(..4);
            csv += &format!("{id},{parent},{n}\n");
            sql += &format!("INSERT INTO {table} VALUES ({id}, nullif('{parent}', ''), {n});");
        }
        dir.write(&format!("{table}.csv"), &csv);
        database.execute_batch(&(sql + "COMMIT")).unwrap();
    }
}

#[test]
fn joins_that_are_moved_or_swapped_give_sqlites_rows() {
    let dir = TestDir::with_files(&[]);
    write_tables(&dir);

    let sources = [
        format!("{ALL_JOINED} WHERE t.n < 2"),
        format!("{ALL_JOINED} WHERE t.n < 3 AND c.n <> 1 AND l.n > o.n"),
        format!("{ALL_JOINED} WHERE (t.n = 1 AND l.n = 2) OR (t.n = 2 AND l.n = 1)"),
        format!(
            "{ALL_JOINED} WHERE o.id IN (SELECT parent FROM lines GROUP BY 1 HAVING sum(n) > 5)"
        ),
        format!("{ALL_JOINED} WHERE c.id NOT IN (SELECT id FROM towns WHERE n = 1)"),
        format!("{ALL_JOINED} WHERE NOT EXISTS (SELECT 1 FROM towns WHERE id = c.id AND n > l.n)"),
        format!("{ALL_JOINED} WHERE l.n = 0 OR EXISTS (SELECT 1 FROM towns WHERE id = c.id)"),
        "lines l LEFT JOIN orders o ON o.id = l.parent AND o.n > 1 \
         JOIN towns t ON t.id = o.n WHERE t.n < 3"
            .to_owned(),
        "lines l FULL JOIN orders o ON o.id = l.parent AND o.n > l.n".to_owned(),
        "orders o LEFT JOIN lines l ON o.id = l.parent WHERE l.n IS NULL OR l.n = 1".to_owned(),
    ];
    let queries = sources.map(|from| {
        format!(
            "SELECT count(*) || ' ' || sum(l.id) || ' ' || sum(o.id * o.n) AS totals FROM {from}"
        )
    });

    let mut project = "[components]\n".to_owned();
    for (table, _) in TABLES {
        project += &format!(
            "{table} = {{ kind = 'text-source', path = '{table}.csv', \
             columns = {{ id = 'integer', parent = 'integer', n = 'integer' }} }}\n"
        );
    }
    let inputs = TABLES.map(|(table, _)| table);
    for (number, query) in queries.iter().enumerate() {
        project += &format!(
            "q{number} = {{ kind = 'sql', inputs = {inputs:?}, query = \"{query}\" }}
             out{number} = {{ kind = 'text-sink', input = 'q{number}', path = 'out{number}.csv' }}\n"
        );
    }
    dir.write("p.toml", &project);

    dir.rowstep(&["run", "p.toml"]).assert_exit(0, "Done");

    for (number, query) in queries.iter().enumerate() {
        let expected = dir.query_value("all.db", query);
        assert_ne!(expected, "", "no rows for {query}");
        assert_eq!(
            dir.read(&format!("out{number}.csv")),
            format!("totals\n{expected}\n"),
            "{query}"
        );
    }
}
