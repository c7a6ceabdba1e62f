//! MySQL and MariaDB, through the `mysql` crate.

mod bit_expressions;
mod catalog;
mod client;
mod connection;
mod dialect;
mod error;
mod implicit_commit;
mod keys;
mod load_data;
mod replace;
mod server;
mod session;
mod side_effects;
mod tunnel;
mod types;

#[cfg(feature = "odbc")]
pub(super) use dialect::{CAPABILITIES, Flavor};
#[cfg(any(test, feature = "odbc"))]
pub(crate) use dialect::{MARIADB, MYSQL};
pub(super) use server::parse_url;
#[cfg(feature = "odbc")]
pub(super) use session::{NO_SNAPSHOT_ISOLATION, SESSION_SETTINGS};
