//! Each workload as Rowstep and as its peers do it. All leave their result in `out.csv`.

use super::data::{SALES, listed, wide_columns};

#[derive(Clone)]
pub struct Contender {
    pub name: &'static str,
    /// It is in the file `script` when the command runs.
    pub script: String,
    pub command: String,
    pub keeps_order: bool,
}

#[derive(Default)]
pub struct Workload {
    pub name: &'static str,
    pub about: &'static str,
    pub goal: &'static str,
    pub inputs: &'static [&'static str],
    /// Commands that are not timed: once at the start, before each run, and to turn a result into `out.csv`.
    pub setup: String,
    pub before: String,
    pub after: String,
    /// Rowstep is the first.
    pub contenders: Vec<Contender>,
    pub rounds: usize,
    pub scales: bool,
}

/// Each in Lua and in SQL.
const RULES: [(&str, &str); 20] = [
    ("IN.qty * IN.price", "qty * price"),
    ("uRound(IN.price * (1 - IN.rebate), 2)", "round(price * (1 - rebate), 2)"),
    ("IN.qty > 10 and 'bulk' or 'single'", "if(qty > 10, 'bulk', 'single')"),
    ("IN.price >= 500 and IN.state == 'paid'", "price >= 500 AND state = 'paid'"),
    ("uFirstNotNull(IN.memo, 'none')", "coalesce(memo, 'none')"),
    ("IN.client % 16", "client % 16"),
    ("uYear(IN.sold)", "year(sold)"),
    ("uQuarter(IN.sold)", "quarter(sold)"),
    ("uDate(IN.sold, '+30 days')", "sold + 30"),
    ("uDate(IN.sold, 'start of month')", "date_trunc('month', sold)::date"),
    ("uDaysBetween('2020-01-01', IN.sold)", "sold - DATE '2020-01-01'"),
    ("IN.sold >= '2024-07-01'", "sold >= DATE '2024-07-01'"),
    ("uFormatDate('%d.%m.%Y', IN.sold)", "strftime(sold, '%d.%m.%Y')"),
    (r"uRegexTest(IN.item, '^[a-m].* \\d{3}$')", r"regexp_matches(item, '^[a-m].* \d{3}$')"),
    (r"uRegexExtract(IN.item, '\\d+$')", r"regexp_extract(item, '\d+$')"),
    ("uRegexReplace(IN.item, '[aeiou]', '_')", "regexp_replace(item, '[aeiou]', '_', 'g')"),
    ("uUpper(uLeft(IN.state, 3))", "upper(left(state, 3))"),
    ("IN.state .. '-' .. IN.id", "state || '-' || id"),
    ("uLength(uTrim(IN.item))", "length(trim(item))"),
    ("uLStuff(IN.client, 8, '0')", "lpad(client::text, 8, '0')"),
];

const CLIENTS: &str = "clients = { kind = 'text-source', path = 'clients.csv', columns = { id = 'integer' } }";
const WITH_CLIENTS: &[&str] = &["sales.csv", "clients.csv"];

fn contender(name: &'static str, command: &str, script: impl Into<String>) -> Contender {
    Contender { name, command: command.into(), script: script.into(), keeps_order: true }
}

/// The components of a project, of which the last goes to `out.csv` unless it is a sink.
fn rowstep(components: &[&str]) -> Contender {
    let last = components.last().unwrap();
    let sink =
        format!("out = {{ kind = 'text-sink', input = '{}', path = 'out.csv' }}", last.split(' ').next().unwrap());
    let script =
        format!("[components]\n{}\n{}", components.join("\n"), if last.contains("-sink'") { "" } else { &sink });
    contender("Rowstep", "$ROWSTEP run ./script", script)
}

fn calculator(rules: &str) -> String {
    format!("rules = {{ kind = 'calculator', input = 'sales', rules = '''\n{rules}\n''' }}")
}

fn duckdb_to(query: &str, file: &str) -> Contender {
    let script = format!(
        "CREATE MACRO sales(file) AS TABLE FROM read_csv(file, types = {{price: 'decimal(10,2)', rebate: 'decimal(4,2)'}});
         COPY ({query}) TO '{file}';"
    );
    Contender { keeps_order: !query.contains("LEFT JOIN"), ..contender("DuckDB", "duckdb -bail -f script", script) }
}

fn duckdb(query: &str) -> Contender {
    duckdb_to(query, "out.csv")
}

fn workload<const N: usize>(
    (name, about): (&'static str, &'static str),
    inputs: &'static [&'static str],
    contenders: [Contender; N],
) -> Workload {
    Workload { name, about, inputs, contenders: contenders.into(), rounds: 5, ..Workload::default() }
}

fn sales(file: &str) -> String {
    let columns = listed(SALES, ", ", |(name, ty, _)| format!("{name} = '{ty}'"));
    format!("sales = {{ kind = 'text-source', path = '{file}', columns = {{ {columns} }} }}")
}

fn transform() -> Workload {
    let own = rowstep(&[
        &sales("sales.csv"),
        CLIENTS,
        &calculator("OUT.item = uUpper(uTrim(IN.item)); OUT.net = uRound(IN.qty * IN.price * (1 - IN.rebate), 2)"),
        "kept = { kind = 'splitter', input = 'rules', ports.live = 'IN.state ~= \"withdrawn\"' }",
        "placed = { kind = 'lookup', input = 'kept.live', table = 'clients', on.client = 'id', take = ['area'] }",
    ]);
    let query = "SELECT s.* REPLACE (upper(trim(item)) AS item), round(qty * price * (1 - rebate), 2) AS net, area
        FROM sales('sales.csv') s LEFT JOIN 'clients.csv' c ON c.id = client WHERE state <> 'withdrawn'";
    let polars = "import polars as pl
c = pl.col
sales = pl.scan_csv('sales.csv', schema_overrides=dict(sold=pl.Date, price=pl.Decimal(10, 2), rebate=pl.Decimal(4, 2)))
net = (c.qty * c.price.cast(pl.Decimal(18, 4)) * (1 - c.rebate)).round(2, mode='half_away_from_zero').cast(pl.Decimal(14, 2))
kept = sales.filter(c.state != 'withdrawn').with_columns(c.item.str.strip_chars().str.to_uppercase(), net=net)
areas = pl.scan_csv('clients.csv').select(client='id', area='area')
kept.join(areas, on='client', how='left', maintain_order='left').sink_csv('out.csv')";
    let all = [own, contender("Polars", "python3 script", polars), duckdb(query)];
    let own = workload(("transform", "Two rules, a filter and a lookup"), WITH_CLIENTS, all);
    Workload { goal: "0.8, in 120 MB", scales: true, ..own }
}

fn summary() -> Workload {
    let query = |sales: &str, clients: &str| {
        format!(
            "SELECT area, state, count(*) AS n, sum(qty * price) AS gross FROM {sales} s JOIN {clients} c ON c.id = client \
             GROUP BY 1, 2 ORDER BY 1, 2"
        )
    };
    let totals =
        format!("totals = {{ kind = 'sql', inputs = ['sales', 'clients'], query = '{}' }}", query("sales", "clients"));
    let all =
        [rowstep(&[&sales("sales.csv"), CLIENTS, &totals]), duckdb(&query("sales('sales.csv')", "'clients.csv'"))];
    Workload { goal: "1.0", scales: true, ..workload(("summary", "A join and a grouping"), WITH_CLIENTS, all) }
}

fn running() -> Workload {
    let script = "sums = { kind = 'script', input = 'sales', script = '''
        local sums = {}
        function row()
          sums[IN.client] = (sums[IN.client] or 0) + IN.qty
          OUT.id, OUT.client, OUT.so_far = IN.id, IN.client, sums[IN.client]
          write()
        end''', columns = { id = 'integer', client = 'integer', so_far = 'integer' } }";
    let miller = "@sums[$client] += $qty; $* = {\"id\": $id, \"client\": $client, \"so_far\": @sums[$client]}";
    let all = [
        rowstep(&[&sales("sales.csv"), script]),
        contender("Miller", "mlr --csv put -f script sales.csv > out.csv", miller),
    ];
    Workload { goal: "0.25", scales: true, ..workload(("running", "A script's running total"), &["sales.csv"], all) }
}

fn of_other_shapes() -> [Workload; 5] {
    let wide = wide_columns(|name, ty| format!("{name} = '{ty}'"));
    let wide = format!("sales = {{ kind = 'text-source', path = 'wide.csv', columns = {{ {wide} }} }}");
    let types = wide_columns(|name, ty| format!("{name}: '{}'", ty.replace("integer", "bigint")));
    let wide = [
        rowstep(&[&wide, &calculator("OUT.sum = IN.c0 + IN.c1")]),
        duckdb(&format!("SELECT *, c0 + c1 AS sum FROM read_csv('wide.csv', types = {{{types}}})")),
    ];
    let quoted = [
        rowstep(&[
            "sales = { kind = 'text-source', path = 'letters.csv' }",
            &calculator("OUT.size = uLength(IN.body)"),
        ]),
        duckdb("SELECT *, length(body) AS size FROM 'letters.csv'"),
    ];
    let rules = listed(RULES.iter().enumerate(), "\n", |(at, (lua, _))| format!("OUT.r{at} = {lua}"));
    let items = listed(RULES.iter().enumerate(), ", ", |(at, (_, sql))| format!("{sql} AS r{at}"));
    let rules = [
        rowstep(&[&sales("million.csv"), &calculator(&rules)]),
        duckdb(&format!("SELECT *, {items} FROM sales('million.csv')")),
    ];
    let keys = "keys = { kind = 'text-source', path = 'keys.csv', columns = { id = 'integer' } }";
    let lookup = [
        rowstep(&[
            &sales("sales.csv"),
            keys,
            "coded = { kind = 'lookup', input = 'sales', table = 'keys', on.id = 'id' }",
        ]),
        duckdb("SELECT s.*, code FROM sales('sales.csv') s LEFT JOIN 'keys.csv' USING (id)"),
    ];
    let small = [
        rowstep(&[&sales("hundred.csv"), &calculator("OUT.gross = IN.qty * IN.price")]),
        duckdb("SELECT *, qty * price AS gross FROM sales('hundred.csv')"),
    ];
    [
        workload(("wide", "200,000 rows of 200 columns"), &["wide.csv"], wide),
        workload(("quoted", "250,000 texts of 1 kB, with quotes and line breaks"), &["letters.csv"], quoted),
        workload(
            ("rules", "A million rows through 20 rules with conditions, dates and patterns"),
            &["million.csv"],
            rules,
        ),
        workload(("lookup", "A lookup among 5 million keys"), &["sales.csv", "keys.csv"], lookup),
        Workload {
            goal: "30 ms",
            rounds: 21,
            ..workload(("small", "100 rows, start to exit"), &["hundred.csv"], small)
        },
    ]
}

fn of_other_formats() -> [Workload; 3] {
    let writing = [
        rowstep(&[&sales("sales.csv"), "out = { kind = 'parquet-sink', input = 'sales', path = 'out.parquet' }"]),
        duckdb_to("FROM sales('sales.csv')", "out.parquet"),
    ];
    let reading =
        [rowstep(&["sales = { kind = 'parquet-source', path = 'sales.parquet' }"]), duckdb("FROM 'sales.parquet'")];
    let records = "sales = { kind = 'xml-source', path = 'sales.xml', record = 'sale', columns = {
        id = { type = 'integer', path = '@id' }, sold = 'date', item = 'text', price = 'decimal(10,2)' } }";
    let python = "import csv, xml.etree.ElementTree as tree
out = csv.writer(open('out.csv', 'w'), lineterminator='\\n')
out.writerow(['id', 'sold', 'item', 'price'])
for _, sale in tree.iterparse('sales.xml'):
    if sale.tag == 'sale':
        out.writerow([sale.get('id')] + [field.text for field in sale])
        sale.clear()";
    let xml = [rowstep(&[records]), contender("Python", "python3 script", python)];
    let after = "duckdb -c \"COPY (FROM 'out.parquet') TO 'out.csv'\"".into();
    [
        Workload { after, ..workload(("to-parquet", "CSV to Parquet"), &["sales.csv"], writing) },
        workload(("from-parquet", "Parquet to CSV"), &["sales.parquet"], reading),
        workload(("xml", "A million XML records to CSV"), &["sales.xml"], xml),
    ]
}

fn of_databases(url: &str) -> [Workload; 4] {
    let table = listed(SALES, ", ", |(name, _, ty)| format!("{name} {ty}"));
    let table = &format!("DROP TABLE IF EXISTS sales; CREATE TABLE sales ({table})");
    let sql = |all: &[&str]| format!("psql -v ON_ERROR_STOP=1 {url} {}", listed(all, " ", |sql| format!("-c '{sql}'")));
    let psql = |script: &str| contender("psql", &format!("psql -v ON_ERROR_STOP=1 -1 -f script {url}"), script);
    let into = |url: &str, file: &str, more: &str| {
        rowstep(&[
            &sales(file),
            &format!("out = {{ kind = 'db-sink', input = 'sales', connection = '{url}', table = 'sales'{more} }}"),
        ])
    };
    let (load, unload) = ("\\copy sales from sales.csv csv header", "\\copy sales to out.csv csv header");
    let upsert = format!(
        "CREATE TEMP TABLE changes (LIKE sales);\n\\copy changes from changes.csv csv header
         INSERT INTO sales TABLE changes ON CONFLICT (id) DO UPDATE SET {};",
        listed(&SALES[1..], ", ", |(name, ..)| format!("{name} = excluded.{name}"))
    );
    let source = format!("sales = {{ kind = 'db-source', connection = '{url}', query = 'SELECT * FROM sales' }}");
    // A table has no order.
    let loading = |script: &str| Contender { keeps_order: false, ..psql(script) };
    let keyed =
        ["\\copy sales from million.csv csv header", "ALTER TABLE sales ADD PRIMARY KEY (id)", "VACUUM ANALYZE sales"];
    let upserts = [into(url, "changes.csv", ", mode = 'upsert', key = ['id']"), loading(&upsert)];
    let imports = [
        into("sqlite:out.db", "sales.csv", ""),
        contender("sqlite3", "sqlite3 -bail out.db < script", ".import --csv --skip 1 sales.csv sales"),
    ];
    // The shell of SQLite has no NULL in CSV.
    let stored = "SELECT id, client, sold, item, qty, price, rebate, state, nullif(memo, '') FROM sales";
    [
        Workload {
            goal: "0.85",
            before: sql(&[table, "CHECKPOINT"]),
            after: sql(&[unload]),
            ..workload(("load", "CSV into PostgreSQL"), &["sales.csv"], [into(url, "sales.csv", ""), loading(load)])
        },
        Workload {
            goal: "1.0",
            setup: sql(&[table, load, "VACUUM FREEZE ANALYZE sales", "CHECKPOINT"]),
            ..workload(("unload", "PostgreSQL to CSV"), &["sales.csv"], [rowstep(&[&source]), psql(unload)])
        },
        Workload {
            before: sql(&[&[&**table], &keyed[..], &["CHECKPOINT"]].concat()),
            after: sql(&[unload]),
            ..workload(
                ("upsert", "A million rows into PostgreSQL, half of them new"),
                &["million.csv", "changes.csv"],
                upserts,
            )
        },
        Workload {
            goal: "0.5",
            before: format!("sqlite3 out.db '{table}'"),
            after: format!("sqlite3 -csv out.db \"{stored}\" > out.csv"),
            ..workload(("sqlite", "CSV into SQLite"), &["sales.csv"], imports)
        },
    ]
}

pub fn all(url: &str) -> Vec<Workload> {
    [transform(), summary(), running()]
        .into_iter()
        .chain(of_databases(url))
        .chain(of_other_shapes())
        .chain(of_other_formats())
        .collect()
}
