//! The ways in which Rowstep and its peers are started.

use crate::data::{SALES, join};

/// One tool's way to do a workload.
#[derive(Clone)]
pub struct Contender {
    pub name: &'static str,
    /// Written to the file `script` before the command runs.
    pub script: String,
    pub command: String,
    /// Whether its rows must come in the same order as Rowstep's.
    pub keeps_order: bool,
}

impl Contender {
    pub fn new(name: &'static str, command: &str, script: &str) -> Contender {
        Contender {
            name,
            command: command.to_owned(),
            script: script.to_owned(),
            keeps_order: true,
        }
    }

    pub fn unordered(self) -> Contender {
        Contender {
            keeps_order: false,
            ..self
        }
    }
}

/// Runs a project of these components. Unless the last is a sink, its rows go to `out.csv`.
pub fn rowstep(components: &[&str]) -> Contender {
    let mut project = format!("[components]\n{}\n", components.join("\n"));

    let last = components.last().unwrap();
    if !last.contains("-sink'") {
        let (name, _) = last.split_once(' ').unwrap();
        project += &format!("out = {{ kind = 'text-sink', input = '{name}', path = 'out.csv' }}");
    }
    Contender::new("Rowstep", "$ROWSTEP run ./script", &project)
}

pub const CLIENTS_SOURCE: &str =
    "clients = { kind = 'text-source', path = 'clients.csv', columns = { id = 'integer' } }";

pub fn sales_source(file: &str) -> String {
    let columns = join(SALES, ", ", |column| {
        format!("{} = '{}'", column.name, column.rowstep_type)
    });
    format!("sales = {{ kind = 'text-source', path = '{file}', columns = {{ {columns} }} }}")
}

pub fn calculator(rules: &str) -> String {
    format!("rules = {{ kind = 'calculator', input = 'sales', rules = '''\n{rules}\n''' }}")
}

pub fn duckdb_to(query: &str, file: &str) -> Contender {
    let script = format!(
        "CREATE MACRO sales(file) AS TABLE
             FROM read_csv(file, types = {{price: 'decimal(10,2)', rebate: 'decimal(4,2)'}});
         COPY ({query}) TO '{file}';"
    );
    Contender::new("DuckDB", "duckdb -bail -f script", &script)
}

pub fn duckdb(query: &str) -> Contender {
    duckdb_to(query, "out.csv")
}

pub fn python(name: &'static str, script: &str) -> Contender {
    Contender::new(name, "python3 script", script)
}

/// Runs a command of Rowstep's other than `run`.
pub fn rowstep_command(arguments: &str) -> Contender {
    Contender::new("Rowstep", &format!("$ROWSTEP {arguments}"), "")
}
