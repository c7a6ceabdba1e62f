//! The inputs, which DuckDB makes.

/// Each column of a sale, with its type here and in a database.
pub const SALES: [(&str, &str, &str); 9] = [
    ("id", "integer", "bigint"),
    ("client", "integer", "bigint"),
    ("sold", "date", "date"),
    ("item", "text", "text"),
    ("qty", "integer", "bigint"),
    ("price", "decimal(10,2)", "numeric(10,2)"),
    ("rebate", "decimal(4,2)", "numeric(4,2)"),
    ("state", "text", "text"),
    ("memo", "text", "text"),
];

/// The wide file has these 50 times over: a type, and how a value is drawn for the column `@`.
const WIDE: [(&str, &str); 4] = [
    ("integer", "draw(i, @, 100000)"),
    ("decimal(9,2)", "(draw(i, @, 99999) * 0.01)::decimal(9,2)"),
    ("text", "'word ' || draw(i, @, 500)"),
    ("date", "DATE '2021-03-01' + draw(i, @, 900)::int"),
];

pub fn listed<T>(items: impl IntoIterator<Item = T>, between: &str, spell: impl Fn(T) -> String) -> String {
    items.into_iter().map(spell).collect::<Vec<_>>().join(between)
}

/// Something for each column of the wide file, from its name and type.
pub fn wide_columns(spell: impl Fn(String, &str) -> String) -> String {
    listed(0..200, ", ", |at: usize| spell(format!("c{at}"), WIDE[at % 4].0))
}

fn sales(rows: u64, after: u64) -> String {
    format!(
        "SELECT i + {after} AS id, 1 + draw(i, 1, 102000) AS client, DATE '2021-03-01' + draw(i, 2, 1900)::int AS sold,
             [' rope', 'nail, flat', 'crème jug ', 'lamp', '3\" hook', 'saw', 'ladder', 'clamp'][1 + draw(i, 3, 8)]
                 || ' ' || draw(i, 4, 1000) AS item,
             1 + draw(i, 5, 20) AS qty, (0.01 + draw(i, 6, 99999) * 0.01)::decimal(10,2) AS price,
             (draw(i, 7, 30) * 0.01)::decimal(4,2) AS rebate,
             ['paid', 'ordered', 'sent', 'paid', 'withdrawn'][1 + draw(i, 8, 5)] AS state,
             if(draw(i, 9, 4) = 0, 'see ' || draw(i, 10, 1000000), NULL) AS memo
         FROM range(1, {rows} + 1) t(i)"
    )
}

/// The SQL that makes a file, where the largest has so many rows.
pub fn maker(file: &str, rows: u64) -> String {
    let wide = |at: usize| format!("{} AS c{at}", WIDE[at % 4].1.replace('@', &at.to_string()));
    let query = match file {
        "sales.csv" | "sales.parquet" => sales(rows, 0),
        "million.csv" => sales(rows / 5, 0),
        "changes.csv" => sales(rows / 5, rows / 10),
        "hundred.csv" => sales(100, 0),
        "clients.csv" => "SELECT i AS id, 'Client ' || i AS name,
            ['coast', 'hills', 'plain', 'city', 'isles'][1 + draw(i, 0, 5)] AS area FROM range(1, 100001) t(i)"
            .into(),
        "keys.csv" => {
            format!("SELECT i AS id, 'K' || draw(i, 0, 99999) AS code FROM range(1, {rows} + 1) t(i) ORDER BY hash(i)")
        }
        "wide.csv" => format!("SELECT {} FROM range({rows} // 25) t(i)", listed(0..200, ", ", wide)),
        "letters.csv" => format!(
            "SELECT i AS id, repeat('He said \"no\", and then a long line went on about nothing at all' || chr(10),
                 1 + draw(i, 0, 30)) AS body FROM range({rows} // 20) t(i)"
        ),
        _ => format!(
            "SELECT '<sales>' UNION ALL
             SELECT format('<sale id=\"{{}}\"><sold>{{}}</sold><item>{{}}</item><price>{{}}</price></sale>',
                 id, sold, trim(item), price::text) FROM ({}) UNION ALL SELECT '</sales>'",
            sales(rows / 5, 0)
        ),
    };
    let options = if file.ends_with(".xml") { "(FORMAT csv, HEADER false, QUOTE '', DELIMITER '|')" } else { "" };
    format!(
        "CREATE MACRO draw(i, salt, n) AS (hash(i * 256 + salt) % n)::bigint; COPY ({query}) TO '{file}' {options};"
    )
}
