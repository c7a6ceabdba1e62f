//! Loading and unloading databases, beside each database's own client.

use super::{Workload, contenders::*};
use crate::{
    data::{SALES, join},
    server::{MariaDb, Postgres},
};

pub fn all(postgres: &Postgres, mariadb: &MariaDb) -> Vec<Workload> {
    let url = &postgres.url;
    vec![
        postgres_load(url),
        postgres_unload(url),
        postgres_upsert(url),
        postgres_copy(url),
        mariadb_load(mariadb),
        mariadb_unload(mariadb),
        sqlite_load(),
    ]
}

const COPY_IN: &str = "\\copy sales from sales.csv csv header";
const COPY_OUT: &str = "\\copy sales to out.csv csv header";

fn create_sales_table() -> String {
    let columns = join(SALES, ", ", |column| {
        format!("{} {}", column.name, column.sql_type)
    });
    format!("DROP TABLE IF EXISTS sales; CREATE TABLE sales ({columns})")
}

/// The shell command that runs these statements.
fn psql_command(url: &str, statements: &[&str]) -> String {
    let options = join(statements, " ", |statement| format!("-c '{statement}'"));
    format!("psql -v ON_ERROR_STOP=1 {url} {options}")
}

fn psql(url: &str, script: &str) -> Contender {
    Contender::new(
        "psql",
        &format!("psql -v ON_ERROR_STOP=1 -1 -f script {url}"),
        script,
    )
}

/// Loads a file into the table `sales`. `properties` is empty, or starts with a comma.
fn rowstep_load(url: &str, file: &str, properties: &str) -> Contender {
    let sink = format!(
        "out = {{ kind = 'db-sink', input = 'sales', connection = '{url}', \
         table = 'sales'{properties} }}"
    );
    rowstep(&[&sales_source(file), &sink])
}

fn postgres_load(url: &str) -> Workload {
    Workload {
        name: "load",
        description: "CSV into PostgreSQL",
        goal: "0.8",
        before_each: psql_command(url, &[&create_sales_table(), "CHECKPOINT"]),
        export: psql_command(url, &[COPY_OUT]),
        contenders: vec![
            rowstep_load(url, "sales.csv", ""),
            psql(url, COPY_IN).unordered(),
        ],
        ..Workload::default()
    }
}

fn fill_sales_table(url: &str) -> String {
    let statements = [
        &create_sales_table(),
        COPY_IN,
        "VACUUM FREEZE ANALYZE sales",
        "CHECKPOINT",
    ];
    psql_command(url, &statements)
}

fn postgres_unload(url: &str) -> Workload {
    let source = format!(
        "sales = {{ kind = 'db-source', connection = '{url}', query = 'SELECT * FROM sales' }}"
    );

    Workload {
        name: "unload",
        description: "PostgreSQL to CSV",
        goal: "0.85",
        setup: fill_sales_table(url),
        contenders: vec![rowstep(&[&source]), psql(url, COPY_OUT)],
        ..Workload::default()
    }
}

fn postgres_upsert(url: &str) -> Workload {
    let assignments = join(&SALES[1..], ", ", |column| {
        format!("{0} = excluded.{0}", column.name)
    });
    let script = format!(
        "CREATE TEMP TABLE changes (LIKE sales);\n\\copy changes from changes.csv csv header
         INSERT INTO sales TABLE changes ON CONFLICT (id) DO UPDATE SET {assignments};"
    );
    let before_each = psql_command(
        url,
        &[
            &create_sales_table(),
            "\\copy sales from million.csv csv header",
            "ALTER TABLE sales ADD PRIMARY KEY (id)",
            "VACUUM ANALYZE sales",
            "CHECKPOINT",
        ],
    );

    Workload {
        name: "upsert",
        description: "A million rows into PostgreSQL, half of them new",
        inputs: &["million.csv", "changes.csv"],
        before_each,
        export: psql_command(url, &[COPY_OUT]),
        contenders: vec![
            rowstep_load(url, "changes.csv", ", mode = 'upsert', key = ['id']"),
            psql(url, &script).unordered(),
        ],
        ..Workload::default()
    }
}

/// Copies a table into a new table of another database. The peer adds the key after the rows.
fn postgres_copy(url: &str) -> Workload {
    let target = format!("{}/template1", url.trim_end_matches("/postgres"));
    let setup = [
        fill_sales_table(url),
        psql_command(url, &["ALTER TABLE sales ADD PRIMARY KEY (id)"]),
    ];
    let pipe = [
        psql_command(&target, &[&create_sales_table()]),
        format!(
            "{} | {}",
            psql_command(url, &["COPY sales TO STDOUT (FORMAT binary)"]),
            psql_command(
                &target,
                &[
                    "COPY sales FROM STDIN (FORMAT binary)",
                    "ALTER TABLE sales ADD PRIMARY KEY (id)"
                ]
            )
        ),
    ];

    Workload {
        name: "postgres-copy",
        description: "`copy` of a table with a primary key, from PostgreSQL to PostgreSQL",
        setup: setup.join(" && "),
        before_each: psql_command(&target, &["DROP TABLE IF EXISTS sales", "CHECKPOINT"]),
        export: psql_command(&target, &[COPY_OUT]),
        contenders: vec![
            rowstep_command(&format!("copy {url} {target} --table sales")),
            Contender::new("psql", "sh -e script", &pipe.join("\n")).unordered(),
        ],
        rounds: 3,
        ..Workload::default()
    }
}

const LOAD_DATA: &str = r#"LOAD DATA LOCAL INFILE "million.csv" INTO TABLE sales
    CHARACTER SET utf8mb4 FIELDS TERMINATED BY "," OPTIONALLY ENCLOSED BY "\"" IGNORE 1 LINES
    (id, client, sold, item, qty, price, rebate, state, @memo) SET memo = nullif(@memo, "")"#;

fn mariadb_load(server: &MariaDb) -> Workload {
    let client = &server.client;

    Workload {
        name: "mariadb-load",
        description: "A million rows from CSV into MariaDB",
        inputs: &["million.csv"],
        before_each: format!("{client} -e '{}'", create_sales_table()),
        export: format!("{client} -e 'SELECT * FROM sales' > out.csv"),
        contenders: vec![
            rowstep_load(&server.url, "million.csv", ""),
            Contender::new("mariadb", &format!("{client} < script"), LOAD_DATA),
        ],
        ..Workload::default()
    }
}

fn mariadb_unload(server: &MariaDb) -> Workload {
    let MariaDb { client, url, .. } = server;
    let source = format!(
        "sales = {{ kind = 'db-source', connection = '{url}', query = 'SELECT * FROM sales' }}"
    );
    // This is the form in which the client prints rows.
    let sink = "out = { kind = 'text-sink', input = 'sales', path = 'out.csv', \
                delimiter = 'tab', quote = 'none', null = 'NULL' }";

    Workload {
        name: "mariadb-unload",
        description: "A million rows from MariaDB to a text file",
        inputs: &["million.csv"],
        setup: format!("{client} -e '{}; {LOAD_DATA}'", create_sales_table()),
        contenders: vec![
            rowstep(&[&source, sink]),
            Contender::new(
                "mariadb",
                &format!("{client} --quick < script > out.csv"),
                "SELECT * FROM sales",
            ),
        ],
        ..Workload::default()
    }
}

fn sqlite_load() -> Workload {
    // The sqlite3 shell imports an empty field as '', where Rowstep stores NULL.
    let query = "SELECT id, client, sold, item, qty, price, rebate, state, nullif(memo, '') \
                 FROM sales";
    let import = ".import --csv --skip 1 sales.csv sales";

    Workload {
        name: "sqlite",
        description: "CSV into SQLite",
        goal: "0.4",
        before_each: format!("sqlite3 out.db '{}'", create_sales_table()),
        export: format!("sqlite3 -csv out.db \"{query}\" > out.csv"),
        contenders: vec![
            rowstep_load("sqlite:out.db", "sales.csv", ""),
            Contender::new("sqlite3", "sqlite3 -bail out.db < script", import),
        ],
        ..Workload::default()
    }
}
