//! A client whose connection does its work only while the calling thread waits for it.

use std::time::Duration;

use tokio::{
    runtime::{Builder, Runtime},
    task::JoinHandle,
};
use tokio_postgres::{Config, Error};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::db::connection::{Answer, Fault};

pub struct Client {
    /// It goes first, which tells the connection to take its leave.
    pub inner: tokio_postgres::Client,
    driver: Driver,
}

struct Driver {
    runtime: Runtime,
    connection: std::cell::RefCell<Option<JoinHandle<Result<(), Error>>>>,
}

pub fn runtime() -> Answer<Runtime> {
    Builder::new_current_thread().enable_all().build().map_err(Fault::other)
}

impl Client {
    pub fn connect(config: &Config, tls: MakeRustlsConnect) -> Answer<Client> {
        let runtime = runtime()?;
        let (inner, connection) = runtime.block_on(config.connect(tls))?;
        let connection = Some(runtime.spawn(connection)).into();
        Ok(Client { inner, driver: Driver { runtime, connection } })
    }

    /// Where the connection has ended, its own error says why.
    pub fn wait<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Answer<T> {
        let Driver { runtime, connection } = &self.driver;
        runtime.block_on(work).map_err(|error| {
            let ended = connection.borrow_mut().take_if(|own| error.is_closed() && own.is_finished());
            ended.and_then(|own| runtime.block_on(own).ok()?.err()).unwrap_or(error).into()
        })
    }

    pub fn run(&self, sql: &str) -> Answer<()> {
        self.wait(self.inner.batch_execute(sql))
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        if let Some(connection) = self.connection.take() {
            _ = self.runtime.block_on(async { tokio::time::timeout(Duration::from_millis(200), connection).await });
        }
    }
}
