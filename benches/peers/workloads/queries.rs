//! `rowstep query` on a file.

use super::{Comparison, Workload, contenders::*};

pub fn all() -> Vec<Workload> {
    vec![csv_query(), json_query(), parquet_column(), parquet_id()]
}

/// `rowstep query` and DuckDB, with the same query of the table `data`.
fn query_contenders(file: &str, query: &str) -> Vec<Contender> {
    let command = format!("$ROWSTEP query {file} - < script > out.csv");
    vec![
        Contender::new("Rowstep", &command, query),
        duckdb(&format!("WITH data AS (FROM '{file}') {query}")),
    ]
}

fn csv_query() -> Workload {
    let query = "SELECT state, count(*) AS n, sum(qty) AS qty FROM data GROUP BY 1 ORDER BY 1";

    Workload {
        name: "csv-query",
        description: "A query that groups a CSV file",
        contenders: query_contenders("sales.csv", query),
        ..Workload::default()
    }
}

fn json_query() -> Workload {
    let query = "SELECT qty, count(*) AS n, sum(price) AS total FROM data GROUP BY 1 ORDER BY 1";

    Workload {
        name: "json-query",
        description: "A query that groups two million JSON records",
        inputs: &["sales.jsonl"],
        contenders: query_contenders("sales.jsonl", query),
        // DuckDB adds these prices as floats.
        comparison: Comparison::RoundedNumbers,
        ..Workload::default()
    }
}

fn parquet_column() -> Workload {
    Workload {
        name: "parquet-column",
        description: "A query that sums one column of a Parquet file",
        inputs: &["sales.parquet"],
        contenders: query_contenders("sales.parquet", "SELECT sum(price) AS total FROM data"),
        ..Workload::default()
    }
}

fn parquet_id() -> Workload {
    Workload {
        name: "parquet-id",
        description: "A query for one id of a Parquet file",
        inputs: &["sales.parquet"],
        contenders: query_contenders("sales.parquet", "SELECT * FROM data WHERE id = 3456789"),
        ..Workload::default()
    }
}
