//! A client whose every call is watched, so that no call waits for ever on a frozen server.

use std::{
    net::Shutdown,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use filedescriptor::FileDescriptor;
use mysql::{Conn, LocalInfileHandler, prelude::Queryable};
use rowstep_core::{CancellationToken, ErrorKind};
use socket2::SockRef;

use super::server::Connector;
use crate::{
    drivers::{
        timeout::with_timeout,
        watchdog::{INTERRUPT_TIMEOUT, Interrupter, Watchdog},
    },
    error::{DbError, DbResult},
};

pub(super) struct Client {
    conn: Conn,
    watchdog: Watchdog,
    /// Set if the server asks for a local file, as it does for a user's own `LOAD DATA LOCAL`. It
    /// gets an empty file, and would report success.
    has_refused_file: Arc<AtomicBool>,
}

impl Client {
    pub(super) fn connect(connector: Connector, cancel: &CancellationToken) -> DbResult<Client> {
        let conn = connector.connect()?;
        let socket = FileDescriptor::dup(&conn).map_err(DbError::other)?;

        let interrupter = KillQuery {
            connection_id: conn.connection_id(),
            connector,
            socket,
        };
        let mut client = Client {
            conn,
            watchdog: Watchdog::start(interrupter, cancel),
            has_refused_file: Arc::default(),
        };
        client.refuse_local_files();
        Ok(client)
    }

    fn refuse_local_files(&mut self) {
        let has_refused_file = self.has_refused_file.clone();
        let handler = LocalInfileHandler::new(move |_name, _out| {
            has_refused_file.store(true, Ordering::Relaxed);
            Ok(())
        });
        self.conn.set_local_infile_handler(Some(handler));
    }

    /// Like `call`, but `file` answers any request of the server for a local file.
    pub(super) fn call_with_file<T>(
        &mut self,
        file: LocalInfileHandler,
        call: impl FnOnce(&mut Conn) -> mysql::Result<T>,
    ) -> DbResult<T> {
        self.conn.set_local_infile_handler(Some(file));
        let result = self.call(call);
        self.refuse_local_files();
        result
    }

    /// The server's number for this connection.
    pub(super) fn connection_id(&self) -> u32 {
        self.conn.connection_id()
    }

    pub(super) fn call<T>(
        &mut self,
        call: impl FnOnce(&mut Conn) -> mysql::Result<T>,
    ) -> DbResult<T> {
        self.call_stoppable(|conn, _| call(conn))
    }

    /// Like `call`, for a call that may want the watchdog to end its statement early.
    pub(super) fn call_stoppable<T>(
        &mut self,
        call: impl FnOnce(&mut Conn, &Watchdog) -> mysql::Result<T>,
    ) -> DbResult<T> {
        let result = self
            .watchdog
            .watch(|| Ok(call(&mut self.conn, &self.watchdog)?));

        if self.has_refused_file.swap(false, Ordering::Relaxed) {
            let message = "Rowstep sends the server no local files; instead of LOAD DATA LOCAL, \
                           read the file with a text-source";
            return Err(DbError::failed(ErrorKind::Config, message));
        }
        result
    }

    /// Runs a statement that has no bound values.
    pub(super) fn run(&mut self, sql: &str) -> DbResult<()> {
        self.call(|conn| conn.query_drop(sql))
    }

    pub(super) fn disable_interrupts(&self) {
        self.watchdog.disable_interrupts();
    }
}

/// Ends a statement over a second connection.
struct KillQuery {
    connection_id: u32,
    connector: Connector,
    /// A second handle on the connection's socket. Shutting it down wakes the thread that is
    /// blocked in the driver.
    socket: FileDescriptor,
}

impl Interrupter for KillQuery {
    fn interrupt(&self) {
        let connector = self.connector.clone();
        let sql = format!("KILL QUERY {}", self.connection_id);
        _ = with_timeout(
            INTERRUPT_TIMEOUT,
            &CancellationToken::default(),
            move || Ok(connector.connect()?.query_drop(sql)?),
        );
    }

    fn close(&self) {
        _ = SockRef::from(&self.socket).shutdown(Shutdown::Both);
    }
}
