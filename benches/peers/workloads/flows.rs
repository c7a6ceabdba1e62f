//! Flows of components over CSV files.

use super::{Workload, contenders::*};

pub fn all() -> Vec<Workload> {
    vec![
        transform(),
        summary(),
        large_lookup(),
        join(),
        sort(),
        latest(),
        many_groups(),
        distinct(),
        small(),
    ]
}

const POLARS_TRANSFORM: &str = "import polars as pl
c = pl.col
sales = pl.scan_csv('sales.csv', schema_overrides=dict(sold=pl.Date, price=pl.Decimal(10, 2), rebate=pl.Decimal(4, 2)))
net = (c.qty * c.price.cast(pl.Decimal(18, 4)) * (1 - c.rebate)).round(2, mode='half_away_from_zero').cast(pl.Decimal(14, 2))
kept = sales.filter(c.state != 'withdrawn').with_columns(c.item.str.strip_chars().str.to_uppercase(), net=net)
areas = pl.scan_csv('clients.csv').select(client='id', area='area')
kept.join(areas, on='client', how='left', maintain_order='left').sink_csv('out.csv')";

fn transform() -> Workload {
    let rules = "OUT.item = uUpper(uTrim(IN.item)); \
                 OUT.net = uRound(IN.qty * IN.price * (1 - IN.rebate), 2)";
    let filter = "kept = { kind = 'splitter', input = 'rules', \
                  ports.live = 'IN.state ~= \"withdrawn\"' }";
    let lookup = "placed = { kind = 'lookup', input = 'kept.live', table = 'clients', \
                  on.client = 'id', take = ['area'] }";
    let query = "SELECT s.* REPLACE (upper(trim(item)) AS item),
            round(qty * price * (1 - rebate), 2) AS net, area
        FROM sales('sales.csv') s LEFT JOIN 'clients.csv' c ON c.id = client
        WHERE state <> 'withdrawn'";

    Workload {
        name: "transform",
        description: "Two rules, a filter and a lookup",
        goal: "0.6, in 120 MB",
        inputs: &["sales.csv", "clients.csv"],
        contenders: vec![
            rowstep(&[
                &sales_source("sales.csv"),
                CLIENTS_SOURCE,
                &calculator(rules),
                filter,
                lookup,
            ]),
            python("Polars", POLARS_TRANSFORM),
            duckdb(query).unordered(),
        ],
        is_scaled: true,
        ..Workload::default()
    }
}

fn summary_query(sales: &str, clients: &str) -> String {
    format!(
        "SELECT area, state, count(*) AS n, sum(qty * price) AS gross \
         FROM {sales} s JOIN {clients} c ON c.id = client GROUP BY 1, 2 ORDER BY 1, 2"
    )
}

fn summary() -> Workload {
    let query = summary_query("sales", "clients");
    let totals =
        format!("totals = {{ kind = 'sql', inputs = ['sales', 'clients'], query = '{query}' }}");

    Workload {
        name: "summary",
        description: "A join and a grouping",
        goal: "0.6",
        inputs: &["sales.csv", "clients.csv"],
        contenders: vec![
            rowstep(&[&sales_source("sales.csv"), CLIENTS_SOURCE, &totals]),
            duckdb(&summary_query("sales('sales.csv')", "'clients.csv'")),
        ],
        is_scaled: true,
        ..Workload::default()
    }
}

fn large_lookup() -> Workload {
    let keys = "keys = { kind = 'text-source', path = 'keys.csv', columns = { id = 'integer' } }";
    let lookup = "coded = { kind = 'lookup', input = 'sales', table = 'keys', on.id = 'id' }";
    let query = "SELECT s.*, code FROM sales('sales.csv') s LEFT JOIN 'keys.csv' USING (id)";

    Workload {
        name: "lookup",
        description: "A lookup among 5 million keys",
        inputs: &["sales.csv", "keys.csv"],
        contenders: vec![
            rowstep(&[&sales_source("sales.csv"), keys, lookup]),
            duckdb(query).unordered(),
        ],
        ..Workload::default()
    }
}

fn join() -> Workload {
    let join = "joined = { kind = 'join', left = 'sales', right = 'clients', on.client = 'id' }";
    let query = "SELECT s.*, c.id AS id_right, name, area FROM sales('sales.csv') s \
                 LEFT JOIN 'clients.csv' c ON c.id = client";

    Workload {
        name: "join",
        description: "A join with 100,000 rows",
        inputs: &["sales.csv", "clients.csv"],
        contenders: vec![
            rowstep(&[&sales_source("sales.csv"), CLIENTS_SOURCE, join]),
            duckdb(query).unordered(),
        ],
        ..Workload::default()
    }
}

fn sort() -> Workload {
    let sort = "sorted = { kind = 'sort', input = 'sales', by = ['price', 'id'] }";

    Workload {
        name: "sort",
        description: "A sort by two columns",
        contenders: vec![
            rowstep(&[&sales_source("sales.csv"), sort]),
            duckdb("FROM sales('sales.csv') ORDER BY price, id"),
        ],
        ..Workload::default()
    }
}

fn latest() -> Workload {
    let latest = "latest = { kind = 'distinct', input = 'sales', key = ['client'], \
                  order = ['sold desc', 'id desc'] }";
    let query = "FROM sales('sales.csv') \
                 QUALIFY row_number() OVER (PARTITION BY client ORDER BY sold DESC, id DESC) = 1";

    Workload {
        name: "latest",
        description: "The latest row of each of 102,000 keys",
        contenders: vec![
            rowstep(&[&sales_source("sales.csv"), latest]),
            duckdb(query).unordered(),
        ],
        ..Workload::default()
    }
}

fn many_groups() -> Workload {
    let totals = "totals = { kind = 'aggregate', input = 'sales', by = ['client', 'qty'], \
                  values = { n = 'count(*)', total = 'sum(price)' } }";
    let query = "SELECT client, qty, count(*) AS n, sum(price) AS total \
                 FROM sales('sales.csv') GROUP BY 1, 2";

    Workload {
        name: "groups",
        description: "Totals of nearly two million groups",
        contenders: vec![
            rowstep(&[&sales_source("sales.csv"), totals]),
            duckdb(query).unordered(),
        ],
        ..Workload::default()
    }
}

fn distinct() -> Workload {
    let first = "first = { kind = 'distinct', input = 'sales', key = ['item', 'state'] }";
    let query = "SELECT DISTINCT ON (item, state) * FROM sales('sales.csv') \
                 ORDER BY item, state, id";

    Workload {
        name: "distinct",
        description: "The first row of each of 32,000 keys of text",
        contenders: vec![
            rowstep(&[&sales_source("sales.csv"), first]),
            duckdb(query).unordered(),
        ],
        ..Workload::default()
    }
}

fn small() -> Workload {
    Workload {
        name: "small",
        description: "100 rows, start to exit",
        goal: "30 ms",
        inputs: &["hundred.csv"],
        contenders: vec![
            rowstep(&[
                &sales_source("hundred.csv"),
                &calculator("OUT.gross = IN.qty * IN.price"),
            ]),
            duckdb("SELECT *, qty * price AS gross FROM sales('hundred.csv')"),
        ],
        rounds: 21,
        ..Workload::default()
    }
}
