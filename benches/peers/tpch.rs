//! The 22 queries of TPC-H at scale 1, over Parquet files. The `tpchgen` crate has the data and the
//! queries. Rowstep runs each as a project of `parquet-source` components and one `sql` component.

use std::{
    fmt::Display,
    fs::{self, File},
    io::{BufWriter, Write},
};

use tpchgen::{csv::*, generators::*, q_and_a::queries};

use crate::{
    data::join,
    runner::Runner,
    workloads::{Comparison, Workload, duckdb, rowstep},
};

const SCALE: f64 = 1.0;

const TABLES: [&str; 8] = [
    "nation", "region", "part", "supplier", "partsupp", "customer", "orders", "lineitem",
];

/// The columns that hold amounts. DuckDB would read them as floats or integers.
const AMOUNTS: &str = "acctbal|price|supplycost|quantity|discount|tax";

/// The values of `:1`, `:2` and so on with which the specification validates each query.
const PARAMETERS: [&str; 22] = [
    "90",
    "15|BRASS|EUROPE",
    "BUILDING|1995-03-15",
    "1993-07-01",
    "ASIA|1994-01-01",
    "1994-01-01|0.06|24",
    "FRANCE|GERMANY",
    "BRAZIL|AMERICA|ECONOMY ANODIZED STEEL",
    "green",
    "1993-10-01",
    "GERMANY|0.0001",
    "MAIL|SHIP|1994-01-01",
    "special|requests",
    "1995-09-01",
    "1996-01-01",
    "Brand#45|MEDIUM POLISHED|49|14|23|45|19|3|36|9",
    "Brand#23|MED BOX",
    "300",
    "Brand#12|Brand#23|Brand#34|1|10|20",
    "forest|1994-01-01|CANADA",
    "SAUDI ARABIA",
    "13|31|23|29|30|18|17",
];

/// Prints the time of each query, and of all.
pub fn compare(runner: &Runner, is_selected: impl Fn(&str) -> bool) {
    generate_if_missing(runner);

    println!("\n| TPC-H query | Rowstep | DuckDB | Ratio |");
    println!("|---|---|---|---|");
    let mut rowstep_seconds = 0.0;
    let mut duckdb_seconds = 0.0;

    for number in 1..=PARAMETERS.len() {
        if !is_selected("tpch") && !is_selected(&format!("tpch-{number}")) {
            continue;
        }
        let results = runner.compare(&workload(number));
        let ratio = results[0].seconds / results[1].seconds;
        println!(
            "| {number} | {} | {} | {ratio:.2} |",
            results[0], results[1]
        );

        rowstep_seconds += results[0].seconds;
        duckdb_seconds += results[1].seconds;
    }

    let ratio = rowstep_seconds / duckdb_seconds;
    println!("| All | {rowstep_seconds:.2} s | {duckdb_seconds:.2} s | {ratio:.2} |");
}

fn workload(number: usize) -> Workload {
    let query = query_text(number);
    let words: Vec<&str> = query
        .split(|c: char| c != '_' && !c.is_alphanumeric())
        .collect();
    let tables: Vec<&str> = TABLES
        .into_iter()
        .filter(|table| words.contains(table))
        .collect();

    let sources = join(&tables, "\n", |table| {
        format!("{table} = {{ kind = 'parquet-source', path = '{table}.parquet' }}")
    });
    let sql =
        format!("result = {{ kind = 'sql', inputs = {tables:?}, query = '''\n{query}\n''' }}");

    let mut peer = duckdb(&query).unordered();
    let views = join(&tables, "\n", |table| {
        format!("CREATE VIEW {table} AS FROM '{table}.parquet';")
    });
    peer.script.insert_str(0, &views);

    Workload {
        name: "tpch",
        inputs: &[],
        contenders: vec![rowstep(&[&sources, &sql]), peer],
        comparison: Comparison::RoundedNumbers,
        rounds: 3,
        ..Workload::default()
    }
}

/// One SELECT statement, with its parameters filled in.
fn query_text(number: usize) -> String {
    let mut query = queries::query(number as i32).unwrap().to_owned();

    // From the last, so that `:10` is not taken for `:1`.
    let parameters: Vec<&str> = PARAMETERS[number - 1].split('|').collect();
    for (index, value) in parameters.iter().enumerate().rev() {
        query = query.replace(&format!(":{}", index + 1), value);
    }
    query = query.replace("day (3)", "day").replace(":s", "");

    // One query creates a view, selects from it and drops it.
    let statements: Vec<&str> = query.split(';').collect();
    match statements[0].trim().strip_prefix("create view") {
        Some(view) => format!(
            "with {}) {}",
            view.replacen(" as", " as (", 1),
            statements[1]
        ),
        None => statements[0].to_owned(),
    }
}

fn generate_if_missing(runner: &Runner) {
    if runner.folder.join("lineitem.parquet").exists() {
        return;
    }

    macro_rules! write_table {
        ($name:literal, $generator:ident, $csv:ident) => {
            let generator = $generator::new(SCALE, 1, 1);
            write_parquet(
                runner,
                $name,
                $csv::header(),
                generator.iter().map($csv::new),
            );
        };
    }
    write_table!("nation", NationGenerator, NationCsv);
    write_table!("region", RegionGenerator, RegionCsv);
    write_table!("part", PartGenerator, PartCsv);
    write_table!("supplier", SupplierGenerator, SupplierCsv);
    write_table!("partsupp", PartSuppGenerator, PartSuppCsv);
    write_table!("customer", CustomerGenerator, CustomerCsv);
    write_table!("orders", OrderGenerator, OrderCsv);
    write_table!("lineitem", LineItemGenerator, LineItemCsv);
}

fn write_parquet(
    runner: &Runner,
    table: &str,
    header: &str,
    rows: impl Iterator<Item = impl Display>,
) {
    let path = runner.folder.join("table.csv");
    let mut file = BufWriter::new(File::create(&path).unwrap());
    writeln!(file, "{header}").unwrap();
    for row in rows {
        writeln!(file, "{row}").unwrap();
    }
    file.flush().unwrap();

    let columns = join(header.split(','), ", ", |column| {
        if AMOUNTS.split('|').any(|ending| column.ends_with(ending)) {
            format!("{column}::decimal(15,2) AS {column}")
        } else {
            column.to_owned()
        }
    });
    runner.shell(&format!(
        "duckdb -bail -c \"COPY (SELECT {columns} FROM 'table.csv') TO '{table}.parquet'\""
    ));
    fs::remove_file(path).unwrap();
}
