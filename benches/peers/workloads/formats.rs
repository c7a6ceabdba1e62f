//! Reading and writing each format.

use super::{Workload, contenders::*};
use crate::data::wide_columns;

const PARQUET_TO_CSV: &str = "duckdb -c \"COPY (FROM 'out.parquet') TO 'out.csv'\"";

pub fn all() -> Vec<Workload> {
    vec![
        wide(),
        quoted(),
        gzip(),
        to_parquet(),
        copy_with_types(),
        from_parquet(),
        json_to_parquet(),
        to_json(),
        xml(),
    ]
}

fn wide() -> Workload {
    let columns = wide_columns(|name, column_type| format!("{name} = '{column_type}'"));
    let source =
        format!("sales = {{ kind = 'text-source', path = 'wide.csv', columns = {{ {columns} }} }}");
    let types = wide_columns(|name, column_type| {
        format!("{name}: '{}'", column_type.replace("integer", "bigint"))
    });
    let query = format!("SELECT *, c0 + c1 AS sum FROM read_csv('wide.csv', types = {{{types}}})");

    Workload {
        name: "wide",
        description: "200,000 rows of 200 columns",
        inputs: &["wide.csv"],
        contenders: vec![
            rowstep(&[&source, &calculator("OUT.sum = IN.c0 + IN.c1")]),
            duckdb(&query),
        ],
        ..Workload::default()
    }
}

fn quoted() -> Workload {
    let source = "sales = { kind = 'text-source', path = 'letters.csv' }";

    Workload {
        name: "quoted",
        description: "250,000 texts of 1 kB, with quotes and line breaks",
        inputs: &["letters.csv"],
        contenders: vec![
            rowstep(&[source, &calculator("OUT.size = uLength(IN.body)")]),
            duckdb("SELECT *, length(body) AS size FROM 'letters.csv'"),
        ],
        ..Workload::default()
    }
}

fn gzip() -> Workload {
    Workload {
        name: "gzip",
        description: "A million rows from a file that is compressed with gzip",
        inputs: &["million.csv.gz"],
        contenders: vec![
            rowstep(&[&sales_source("million.csv.gz")]),
            duckdb("FROM sales('million.csv.gz')"),
        ],
        ..Workload::default()
    }
}

fn to_parquet() -> Workload {
    let sink = "out = { kind = 'parquet-sink', input = 'sales', path = 'out.parquet' }";

    Workload {
        name: "to-parquet",
        description: "CSV to Parquet",
        export: PARQUET_TO_CSV.to_owned(),
        contenders: vec![
            rowstep(&[&sales_source("sales.csv"), sink]),
            duckdb_to("FROM sales('sales.csv')", "out.parquet"),
        ],
        ..Workload::default()
    }
}

fn copy_with_types() -> Workload {
    Workload {
        name: "copy-types",
        description: "`copy --types` from CSV to Parquet",
        export: PARQUET_TO_CSV.to_owned(),
        contenders: vec![
            rowstep_command("copy sales.csv out.parquet --types"),
            duckdb_to("FROM sales('sales.csv')", "out.parquet"),
        ],
        ..Workload::default()
    }
}

fn from_parquet() -> Workload {
    let source = "sales = { kind = 'parquet-source', path = 'sales.parquet' }";

    Workload {
        name: "from-parquet",
        description: "Parquet to CSV",
        inputs: &["sales.parquet"],
        contenders: vec![rowstep(&[source]), duckdb("FROM 'sales.parquet'")],
        ..Workload::default()
    }
}

fn json_to_parquet() -> Workload {
    // Rowstep makes a column of each member of an object, and DuckDB keeps the object.
    let query = "SELECT * EXCLUDE (client), client.id AS \"client.id\", \
                 client.state AS \"client.state\" FROM 'sales.jsonl'";

    Workload {
        name: "json-to-parquet",
        description: "`copy` of two million JSON records to Parquet",
        inputs: &["sales.jsonl"],
        export: "duckdb -c \"COPY (SELECT * REPLACE (price::decimal(10,2) AS price, \
                 rebate::decimal(4,2) AS rebate) FROM 'out.parquet') TO 'out.csv'\""
            .to_owned(),
        contenders: vec![
            rowstep_command("copy sales.jsonl out.parquet"),
            duckdb_to(query, "out.parquet"),
        ],
        ..Workload::default()
    }
}

fn to_json() -> Workload {
    let sink = "out = { kind = 'json-sink', input = 'sales', path = 'out.jsonl' }";

    Workload {
        name: "to-json",
        description: "A million rows from CSV to JSON Lines",
        inputs: &["million.csv"],
        export: "duckdb -c \"COPY (FROM 'out.jsonl') TO 'out.csv'\"".to_owned(),
        contenders: vec![
            rowstep(&[&sales_source("million.csv"), sink]),
            duckdb_to("FROM sales('million.csv')", "out.jsonl"),
        ],
        ..Workload::default()
    }
}

const PYTHON_XML: &str = "import csv, xml.etree.ElementTree as tree
out = csv.writer(open('out.csv', 'w'), lineterminator='\\n')
out.writerow(['id', 'sold', 'item', 'price'])
for _, sale in tree.iterparse('sales.xml'):
    if sale.tag == 'sale':
        out.writerow([sale.get('id')] + [field.text for field in sale])
        sale.clear()";

fn xml() -> Workload {
    let source = "sales = { kind = 'xml-source', path = 'sales.xml', record = 'sale', columns = {
        id = { type = 'integer', path = '@id' }, sold = 'date', item = 'text', \
        price = 'decimal(10,2)' } }";

    Workload {
        name: "xml",
        description: "A million XML records to CSV",
        inputs: &["sales.xml"],
        contenders: vec![rowstep(&[source]), python("Python", PYTHON_XML)],
        ..Workload::default()
    }
}
