//! Database servers on loopback, with default settings.

use std::{net::TcpListener, os::unix::process::CommandExt, process::Command};

const NOBODY: u32 = 65534;

/// A server's files, and the commands that are run among them.
struct ServerFolder {
    folder: tempfile::TempDir,
}

impl ServerFolder {
    fn new() -> ServerFolder {
        ServerFolder {
            folder: tempfile::tempdir().unwrap(),
        }
    }

    fn shell(&self, line: &str) {
        let mut command = Command::new("sh");
        // The servers refuse to run as root.
        if rustix::process::getuid().is_root() {
            std::os::unix::fs::chown(self.folder.path(), Some(NOBODY), Some(NOBODY)).unwrap();
            command.uid(NOBODY).gid(NOBODY);
        }

        // Debian keeps the servers' programs off the path.
        let line = format!(
            "for bin in /usr/sbin /usr/lib/postgresql/*/bin; do PATH=$PATH:$bin; done; {line}"
        );
        let output = command
            .args(["-c", &line])
            .current_dir(self.folder.path())
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
    }
}

fn free_port() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap().port()
}

pub struct Postgres {
    pub url: String,
    folder: ServerFolder,
}

impl Postgres {
    pub fn start() -> Postgres {
        let port = free_port();
        let folder = ServerFolder::new();
        folder.shell("initdb -D data -U bench -E UTF8 --no-locale");
        folder.shell(&format!(
            "pg_ctl -D data -l log -o '-h 127.0.0.1 -p {port} -k .' start"
        ));

        Postgres {
            url: format!("postgres://bench@127.0.0.1:{port}/postgres"),
            folder,
        }
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.folder.shell("pg_ctl -D data -m immediate stop");
    }
}

pub struct MariaDb {
    pub url: String,
    /// The command that starts the server's own client.
    pub client: String,
    folder: ServerFolder,
}

impl MariaDb {
    pub fn start() -> MariaDb {
        let port = free_port();
        let client = format!(
            "mariadb --no-defaults -h 127.0.0.1 -P {port} -u root --local-infile \
             --default-character-set=utf8mb4"
        );

        let folder = ServerFolder::new();
        folder.shell(
            "mariadb-install-db --no-defaults --datadir=$PWD/data --skip-test-db \
             --auth-root-authentication-method=normal",
        );
        folder.shell(&format!(
            "mariadbd --no-defaults --datadir=$PWD/data --socket=$PWD/socket --pid-file=$PWD/pid \
                 --bind-address=127.0.0.1 --port={port} > log 2>&1 &
             for attempt in $(seq 100); do
                 {client} -e 'CREATE DATABASE bench CHARACTER SET utf8mb4' && exit
                 sleep 0.2
             done
             exit 1"
        ));

        MariaDb {
            url: format!("mysql://root@127.0.0.1:{port}/bench"),
            client: format!("{client} bench"),
            folder,
        }
    }
}

impl Drop for MariaDb {
    fn drop(&mut self) {
        self.folder.shell("kill -9 $(cat pid)");
    }
}
