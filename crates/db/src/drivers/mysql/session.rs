//! Finds out what kind of server a connection has reached, and sets up its session.

use std::collections::HashMap;

use mysql::prelude::Queryable;

use super::{client::Client, dialect::Flavor};
use crate::error::DbResult;

/// These make the session strict, and independent of the server's defaults. The write timeout is
/// long because a source may wait long for the flow before it takes more rows.
pub(in crate::drivers) const SESSION_SETTINGS: &str = "\
    SET time_zone = '+00:00', autocommit = 1, completion_type = 'NO_CHAIN',
    foreign_key_checks = 1, unique_checks = 1,
    sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,ERROR_FOR_DIVISION_BY_ZERO,\
                NO_ENGINE_SUBSTITUTION',
    sql_select_limit = 18446744073709551615, sql_safe_updates = 0, sql_auto_is_null = 0,
    max_sort_length = 4096, lc_messages = 'en_US', net_write_timeout = 86400";

/// A load changes the newest version of a row. With snapshot isolation, which only newer MariaDB
/// servers have, it would fail for any row that another program has changed since the load began.
pub(in crate::drivers) const NO_SNAPSHOT_ISOLATION: &str = "SET innodb_snapshot_isolation = OFF";

/// The lowest bit of `wsrep_sync_wait` makes a transaction wait until this node has applied what the
/// others have committed. A transaction that is replicated in fragments cannot roll back to a
/// savepoint, which a load does for each refused row.
const CLUSTER_SETTINGS: [(&str, &str); 2] = [
    (
        "wsrep_sync_wait",
        "SET wsrep_sync_wait = @@wsrep_sync_wait | 1",
    ),
    ("wsrep_trx_fragment_size", "SET wsrep_trx_fragment_size = 0"),
];

/// MySQL's XA transactions have no temporary tables without this, and it needs a privilege.
const KEEP_XA_ATTACHED: &str = "/*!80029 SET xa_detach_on_prepare = OFF */";

/// A server leaves out the variables that it does not have.
const VARIABLES: &str = "SHOW VARIABLES WHERE variable_name IN ('version', 'max_allowed_packet',
    'local_infile', 'innodb_snapshot_isolation', 'wsrep_on',
    'wsrep_sync_wait', 'wsrep_trx_fragment_size')";

/// A transaction reaches every database of a server, but an unqualified name does not. So each
/// identity includes the current database.
const SERVER_IDENTITY: &str =
    "SELECT concat_ws(' ', 'MySQL', @@hostname, @@port, @@datadir, database())";

/// These are the same on every node. A cluster that was started from a copy of another one's disk
/// has that cluster's UUID, but other members.
const CLUSTER_STATUS: &str = "SHOW STATUS
    WHERE variable_name IN ('wsrep_cluster_state_uuid', 'wsrep_incoming_addresses')";

#[derive(Clone, Copy)]
pub(super) struct Session {
    pub flavor: Flavor,
    /// Whether the server is a node of a Galera cluster.
    pub is_cluster_node: bool,
    pub has_xa: bool,
    pub allows_load_data: bool,
    /// The server's `max_allowed_packet`.
    pub max_packet_bytes: usize,
}

impl Session {
    pub(super) fn start(client: &mut Client) -> DbResult<Session> {
        client.run(&format!("{SESSION_SETTINGS}, NAMES utf8mb4"))?;

        let rows: Vec<(String, String)> = client.call(|conn| conn.query(VARIABLES))?;
        let variables: HashMap<&str, &str> = rows
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()))
            .collect();

        if variables.get("innodb_snapshot_isolation") == Some(&"ON") {
            client.run(NO_SNAPSHOT_ISOLATION)?;
        }

        let is_cluster_node = variables.get("wsrep_on") == Some(&"ON");
        for (variable, sql) in CLUSTER_SETTINGS {
            if is_cluster_node && variables.contains_key(variable) {
                client.run(sql)?;
            }
        }

        let flavor = match variables.get("version") {
            Some(version) if version.contains("MariaDB") => Flavor::MariaDb,
            _ => Flavor::MySql,
        };
        let has_xa =
            !is_cluster_node && (flavor == Flavor::MariaDb || client.run(KEEP_XA_ATTACHED).is_ok());
        let max_packet_bytes = variables
            .get("max_allowed_packet")
            .and_then(|bytes| bytes.parse().ok())
            .unwrap_or(usize::MAX);

        Ok(Session {
            flavor,
            is_cluster_node,
            has_xa,
            // A cluster may commit in the middle of that statement.
            allows_load_data: variables.get("local_infile") == Some(&"ON") && !is_cluster_node,
            max_packet_bytes,
        })
    }

    /// Implements `Connection::identity`.
    pub(super) fn identity(&self, client: &mut Client) -> DbResult<String> {
        if !self.is_cluster_node {
            let identity = client.call(|conn| conn.query_first(SERVER_IDENTITY))?;
            return Ok(identity.unwrap_or_default());
        }

        let mut status: Vec<(String, String)> = client.call(|conn| conn.query(CLUSTER_STATUS))?;
        status.sort();
        let database: Option<String> = client.call(|conn| conn.query_first("SELECT database()"))?;

        let mut parts = vec!["Galera".to_owned()];
        parts.extend(status.into_iter().map(|(_, value)| value));
        parts.extend(database);
        Ok(parts.join(" "))
    }
}
