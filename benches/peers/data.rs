//! The input files, which DuckDB generates.

/// The number of rows in the largest input.
pub const ROWS: u64 = 5_000_000;

/// A column of the sales files.
pub struct SalesColumn {
    pub name: &'static str,
    pub rowstep_type: &'static str,
    pub sql_type: &'static str,
}

const fn column(
    name: &'static str,
    rowstep_type: &'static str,
    sql_type: &'static str,
) -> SalesColumn {
    SalesColumn {
        name,
        rowstep_type,
        sql_type,
    }
}

pub const SALES: [SalesColumn; 9] = [
    column("id", "integer", "bigint"),
    column("client", "integer", "bigint"),
    column("sold", "date", "date"),
    column("item", "text", "text"),
    column("qty", "integer", "bigint"),
    column("price", "decimal(10,2)", "numeric(10,2)"),
    column("rebate", "decimal(4,2)", "numeric(4,2)"),
    column("state", "text", "text"),
    column("memo", "text", "text"),
];

const WIDE_COLUMN_COUNT: usize = 200;

/// The wide file repeats these columns. Each is a type and the SQL for its values, in which `@`
/// stands for the column's index.
const WIDE_PATTERN: [(&str, &str); 4] = [
    ("integer", "draw(i, @, 100000)"),
    ("decimal(9,2)", "(draw(i, @, 99999) * 0.01)::decimal(9,2)"),
    ("text", "'word ' || draw(i, @, 500)"),
    ("date", "DATE '2021-03-01' + draw(i, @, 900)::int"),
];

/// A repeatable pseudo-random number below `n` for row `i`. Each column uses its own `salt`.
const DRAW_MACRO: &str = "CREATE MACRO draw(i, salt, n) AS (hash(i * 256 + salt) % n)::bigint;";

/// Formats each item, and joins the results.
pub fn join<T>(
    items: impl IntoIterator<Item = T>,
    separator: &str,
    format: impl Fn(T) -> String,
) -> String {
    items
        .into_iter()
        .map(format)
        .collect::<Vec<_>>()
        .join(separator)
}

/// Formats each column of the wide file from its name and type, with commas between them.
pub fn wide_columns(format: impl Fn(String, &str) -> String) -> String {
    join(0..WIDE_COLUMN_COUNT, ", ", |index| {
        let (column_type, _) = WIDE_PATTERN[index % WIDE_PATTERN.len()];
        format(format!("c{index}"), column_type)
    })
}

fn wide_query(rows: u64) -> String {
    let columns = join(0..WIDE_COLUMN_COUNT, ", ", |index| {
        let (_, value) = WIDE_PATTERN[index % WIDE_PATTERN.len()];
        format!("{} AS c{index}", value.replace('@', &index.to_string()))
    });
    format!("SELECT {columns} FROM range({rows}) t(i)")
}

fn sales_query(rows: u64, id_offset: u64) -> String {
    format!(
        "SELECT i + {id_offset} AS id,
             1 + draw(i, 1, 102000) AS client,
             DATE '2021-03-01' + draw(i, 2, 1900)::int AS sold,
             [' rope', 'nail, flat', 'crème jug ', 'lamp', '3\" hook', 'saw', 'ladder',
                 'clamp'][1 + draw(i, 3, 8)] || ' ' || draw(i, 4, 1000) AS item,
             1 + draw(i, 5, 20) AS qty,
             (0.01 + draw(i, 6, 99999) * 0.01)::decimal(10,2) AS price,
             (draw(i, 7, 30) * 0.01)::decimal(4,2) AS rebate,
             ['paid', 'ordered', 'sent', 'paid', 'withdrawn'][1 + draw(i, 8, 5)] AS state,
             if(draw(i, 9, 4) = 0, 'see ' || draw(i, 10, 1000000), NULL) AS memo
         FROM range(1, {rows} + 1) t(i)"
    )
}

const CLIENTS_QUERY: &str = "SELECT i AS id, 'Client ' || i AS name,
        ['coast', 'hills', 'plain', 'city', 'isles'][1 + draw(i, 0, 5)] AS area
    FROM range(1, 100001) t(i)";

fn keys_query(rows: u64) -> String {
    format!(
        "SELECT i AS id, 'K' || draw(i, 0, 99999) AS code
         FROM range(1, {rows} + 1) t(i) ORDER BY hash(i)"
    )
}

fn letters_query(rows: u64) -> String {
    let line = "He said \"no\", and then a long line went on about nothing at all";
    format!(
        "SELECT i AS id, repeat('{line}' || chr(10), 1 + draw(i, 0, 30)) AS body
         FROM range({rows}) t(i)"
    )
}

/// Sales whose client is a nested object.
fn json_query(rows: u64) -> String {
    format!(
        "SELECT * EXCLUDE (client, state), {{id: client, state: state}} AS client FROM ({})",
        sales_query(rows, 0)
    )
}

/// One row for each line of the XML document.
fn xml_query(rows: u64) -> String {
    let record = r#"<sale id="{}"><sold>{}</sold><item>{}</item><price>{}</price></sale>"#;
    let sales = sales_query(rows, 0);
    format!(
        "SELECT '<sales>'
         UNION ALL SELECT format('{record}', id, sold, trim(item), price::text) FROM ({sales})
         UNION ALL SELECT '</sales>'"
    )
}

/// The DuckDB script that generates `file`. Sizes are relative to `rows`, the size of `sales.csv`.
pub fn generator_sql(file: &str, rows: u64) -> String {
    let query = match file {
        "sales.csv" | "sales.parquet" => sales_query(rows, 0),
        "sales.jsonl" => json_query(rows * 2 / 5),
        "million.csv" | "million.csv.gz" => sales_query(rows / 5, 0),
        // Half of its ids are also in `million.csv`.
        "changes.csv" => sales_query(rows / 5, rows / 10),
        "hundred.csv" => sales_query(100, 0),
        "clients.csv" => CLIENTS_QUERY.to_owned(),
        "keys.csv" => keys_query(rows),
        "wide.csv" => wide_query(rows / 25),
        "letters.csv" => letters_query(rows / 20),
        "sales.xml" => xml_query(rows / 5),
        _ => panic!("there is no generator for {file}"),
    };

    let options = if file.ends_with(".xml") {
        "(FORMAT csv, HEADER false, QUOTE '', DELIMITER '|')"
    } else {
        ""
    };
    format!("{DRAW_MACRO} COPY ({query}) TO '{file}' {options};")
}
