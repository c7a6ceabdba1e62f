//! One suite for every database: `on_each!` runs a test on all of them, `on_native!` on those with
//! a native driver, and `on!` on the back ends that it names. `on_each_setup!` adds PgBouncer and
//! Galera to `on_each!`, for the tests that depend on sessions, transactions and locks.

/// Makes a `#[test]` for each back end from functions that take a `&Db`. The back ends after `and`
/// are tested only with the `odbc` feature.
macro_rules! on {
    ([$($native:ident),+] and [$($odbc:ident),+]: $($test:ident),+ $(,)?) => {
        #[cfg(feature = "odbc")]
        on!([$($native),+, $($odbc),+]: $($test),+);
        #[cfg(not(feature = "odbc"))]
        on!([$($native),+]: $($test),+);
    };
    ($back_ends:tt: $($test:ident),+ $(,)?) => { $(on!(@one $test $back_ends);)+ };
    (@one $test:ident [$($back_end:ident),+]) => {
        mod $test {
            $(
                #[test]
                fn $back_end() {
                    if let Some(db) = crate::databases::Db::open(stringify!($back_end)) {
                        super::$test(&db);
                    }
                }
            )+
        }
    };
}

macro_rules! on_native {
    ($($test:ident),+ $(,)?) => { on!([sqlite, postgres, mariadb]: $($test),+); };
}

macro_rules! on_each {
    ($($test:ident),+ $(,)?) => {
        on!([sqlite, postgres, mariadb] and [odbc_sqlite, odbc_postgres, odbc_mariadb]: $($test),+);
    };
}

macro_rules! on_each_setup {
    ($($test:ident),+ $(,)?) => {
        on!([sqlite, postgres, mariadb, pgbouncer, galera]
            and [odbc_sqlite, odbc_postgres, odbc_mariadb]: $($test),+);
    };
}

mod bits_and_durations;
mod browsing;
mod bulk_routes;
mod client;
mod connecting;
mod copying;
mod created_tables;
mod differential;
mod dry_run;
mod exploring;
mod frozen;
pub mod galera;
mod history;
mod incremental;
mod logins;
mod lookups;
mod loose_sqlite;
mod migrating;
mod modes;
mod mysql_settings;
#[cfg(feature = "odbc")]
mod odbc;
mod options;
mod pooler;
mod postgres;
pub mod proxy;
mod reading;
mod rejects;
mod scripts;
pub mod servers;
mod side_effects;
mod tls;
mod transactions;
mod types;
mod upstream_rejects;
mod verdicts;
mod warehouse_journey;

use std::{
    cell::RefCell,
    process::{Child, Stdio},
    sync::atomic::{AtomicU32, Ordering},
    time::{Duration, Instant},
};

pub use client::Client;
use pooler::Pooler;
pub use servers::skip_missing;
use servers::{ENCODED_PASSWORD, PASSWORD, Product, Server};

use crate::test_dir::{CommandOutput, TestDir};

/// An empty database, and a folder for projects that know it as the connection `db`.
pub struct Db<'s> {
    pub dir: TestDir,
    pub server: Option<&'s Server>,
    pub name: String,
    pub url: String,
    client: RefCell<Option<Client>>,
    /// Stands between `url` and the server. The test's own client connects directly.
    pooler: Option<Pooler>,
}

impl<'s> Db<'s> {
    /// Returns `None`, and reports a skip, if the back end's server or driver is not installed.
    pub fn open(back_end: &str) -> Option<Db<'s>> {
        let (server, odbc_driver) = match back_end.trim_start_matches("odbc_") {
            "postgres" | "pgbouncer" => (
                Some(Server::shared(Product::Postgres)?),
                "PostgreSQL Unicode",
            ),
            "mariadb" => (Some(Server::shared(Product::MariaDb)?), "MariaDB Unicode"),
            "galera" => (Some(galera::single_node()?), "MariaDB Unicode"),
            _ => (None, "SQLite3"),
        };

        let mut db = Db::on(server);
        if back_end.starts_with("odbc_") {
            db.url = db.odbc_url(odbc_driver)?;
        }
        if back_end == "pgbouncer" {
            let pooler = Pooler::start(&db)?;
            db.url = db.url.replace(
                &format!(":{}/", server?.port),
                &format!(":{}/", pooler.port),
            );
            db.pooler = Some(pooler);
        }
        Some(db)
    }

    fn odbc_url(&self, driver: &str) -> Option<String> {
        let installed = std::fs::read_to_string("/etc/odbcinst.ini").unwrap_or_default();
        if !installed.contains(&format!("[{driver}]")) {
            return servers::skip_missing(&format!("the ODBC driver {driver}"));
        }

        Some(match self.server {
            Some(server) => format!(
                "odbc:Driver={{{driver}}};Server=127.0.0.1;Port={};Database={};UID=tester;\
                 PWD={PASSWORD}",
                server.port, self.name
            ),
            None => format!(
                "odbc:Driver={driver};Database={};BigInt=1",
                self.dir.path("test.db").display()
            ),
        })
    }

    /// Creates a database on a server, or without a server names a SQLite file.
    pub fn on(server: Option<&'s Server>) -> Db<'s> {
        static NEXT_NUMBER: AtomicU32 = AtomicU32::new(0);
        let dir = TestDir::with_files(&[]);
        let name = format!("test{}", NEXT_NUMBER.fetch_add(1, Ordering::Relaxed));

        let url = match server {
            Some(server) => create_database(server, &name),
            None => format!("sqlite:{}", dir.path("test.db").display()),
        };
        Db {
            dir,
            server,
            name,
            url,
            client: RefCell::new(None),
            pooler: None,
        }
    }

    pub fn is(&self, product: Product) -> bool {
        self.server.is_some_and(|server| server.product == product)
    }

    pub fn is_odbc(&self) -> bool {
        self.url.starts_with("odbc:")
    }

    /// This database's variant among those for SQLite, PostgreSQL and MariaDB.
    pub fn variant<T: Copy>(&self, variants: [T; 3]) -> T {
        variants[self.server.map_or(0, |server| server.product as usize + 1)]
    }

    pub fn connect(&self) -> Client {
        match self.server {
            Some(server) => Client::connect(server, &self.name).unwrap(),
            None => Client::Sqlite(self.dir.database("test.db")),
        }
    }

    /// Runs SQL as [`Client::sql`] does. `SERIAL` stands for an auto-increment primary key, and
    /// `MOMENT` for a timestamp without a time zone.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        let serial = self.variant([
            "INTEGER PRIMARY KEY",
            "int GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
            "int AUTO_INCREMENT PRIMARY KEY",
        ]);
        let sql = sql.replace("SERIAL", serial).replace(
            "MOMENT",
            self.variant(["timestamp", "timestamp", "datetime"]),
        );
        self.client
            .borrow_mut()
            .get_or_insert_with(|| self.connect())
            .sql(&sql)
    }

    pub fn reconnect(&self) {
        self.client.take();
    }

    pub fn tables(&self) -> String {
        self.sql(self.variant([
            "SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY 1",
            "SELECT tablename FROM pg_tables WHERE schemaname = 'public' ORDER BY 1",
            "SELECT table_name FROM information_schema.tables WHERE table_schema = database() \
             ORDER BY 1",
        ]))
    }

    /// Writes `p.toml` with these components.
    pub fn project(&self, components: &str) {
        self.dir.write(
            "p.toml",
            &format!(
                "connections.db = '{}'\n[components]\n{components}",
                self.url
            ),
        );
    }

    pub fn rowstep(&self, command: &str, more: &[&str]) -> CommandOutput {
        self.dir.rowstep(&[&[command, "p.toml"], more].concat())
    }

    pub fn run(&self, components: &str) -> CommandOutput {
        self.project(components);
        self.rowstep("run", &[])
    }

    pub fn spawn(&self, project: &str) -> Child {
        self.dir
            .command(&["run", project])
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    }

    /// Starts several runs of `p.toml` at once, and checks that all succeed.
    pub fn run_concurrently(&self, count: usize) {
        let runs: Vec<Child> = (0..count).map(|_| self.spawn("p.toml")).collect();
        for run in runs {
            succeeds(run);
        }
    }

    /// Loads CSV lines, separated by `;`, into the table `t`. With `!` before the sink's settings,
    /// its rejects are written to `bad.csv`.
    pub fn load(&self, rows: &str, settings: &str) -> CommandOutput {
        self.dir.write("in.csv", &(rows.replace(';', "\n") + "\n"));
        let bad = if settings.starts_with('!') { BAD } else { "" };
        self.run(&format!(
            "{IN}\n{}\n{bad}",
            sink("load", "in", "t", settings.trim_start_matches('!'))
        ))
    }

    /// The line and the reason of each reject.
    pub fn rejects(&self) -> Vec<(u32, String)> {
        let mut rejects = Vec::new();
        for line in self.dir.read("bad.csv").lines().skip(1) {
            let fields: Vec<&str> = line.splitn(4, ',').collect();
            rejects.push((fields[2].parse().unwrap(), fields[3].to_owned()));
        }
        rejects.sort();
        rejects
    }

    pub fn rejected_lines(&self) -> Vec<u32> {
        self.rejects().into_iter().map(|(line, _)| line).collect()
    }

    /// The rows of a query as Rowstep reads them.
    pub fn read(&self, query: &str, settings: &str) -> CommandOutput {
        self.run(&format!(
            "{}\nout = {{ kind = 'text-sink', input = 'in', path = '-' }}",
            source("in", query, settings)
        ))
    }
}

/// Returns the URL of the new database.
fn create_database(server: &Server, name: &str) -> String {
    let (scheme, options) = match server.product {
        Product::Postgres => ("postgres", ""),
        Product::MariaDb => ("mysql", " CHARACTER SET utf8mb4"),
    };
    Client::connect(server, "")
        .unwrap()
        .sql(&format!("CREATE DATABASE {name}{options}"));
    format!(
        "{scheme}://tester:{ENCODED_PASSWORD}@127.0.0.1:{}/{name}",
        server.port
    )
}

pub const IN: &str = "in = { kind = 'text-source', path = 'in.csv' }";
pub const BAD: &str = "bad = { kind = 'text-sink', input = 'load.rejects', path = 'bad.csv' }";

pub fn source(name: &str, query: &str, settings: &str) -> String {
    format!(
        "{name} = {{ kind = 'db-source', connection = 'db', query = '''{query} ''', {settings} }}"
    )
}

pub fn sink(name: &str, input: &str, table: &str, settings: &str) -> String {
    format!(
        "{name} = {{ kind = 'db-sink', input = '{input}', connection = 'db', table = '{table}', \
         {settings} }}"
    )
}

#[track_caller]
pub fn wait_until(mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(
            began.elapsed().as_secs() < 120,
            "the condition was not met within two minutes"
        );
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn succeeds(child: Child) {
    let output = child.wait_with_output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}
