//! What an argument names: a delimited file, or a database by its file, its URL or the name of its connection.

use std::path::Path;

use super::Stop;
use crate::{flow::Env, formats::Packing, model::Setting, repository::Site};

const UNKNOWN_ENDINGS: [&str; 8] = ["parquet", "xlsx", "xls", "ods", "json", "jsonl", "ndjson", "xml"];

pub enum End {
    File(String),
    /// A URL, or the name of a connection in the repository.
    Database(String),
}

pub fn has_ending(path: &str, endings: &[&str]) -> bool {
    Path::new(Packing::of_name(path).1)
        .extension()
        .is_some_and(|own| endings.iter().any(|ending| own.eq_ignore_ascii_case(ending)))
}

pub fn is_connection(name: &str, site: &Site) -> Result<bool, Stop> {
    Ok(site
        .environments()
        .map_err(Stop::invalid)?
        .iter()
        .any(|environment| environment.root.at(&["connections", name]).is_some()))
}

impl End {
    /// `path` gives the form in which a path is to be kept.
    pub fn of(given: &str, site: &Site, path: impl Fn(&str) -> String) -> Result<End, Stop> {
        // Taken for a file's name, a password in one of these would be printed and stored.
        let small = given.to_lowercase();
        let is_foreign =
            small.starts_with("jdbc:") || ["password=", "pwd=", "dbname="].iter().any(|key| small.contains(key));
        let is_url = given
            .split_once(':')
            .is_some_and(|(scheme, rest)| rest.starts_with("//") || ["sqlite", "odbc"].contains(&scheme));
        Ok(
            match given
                .strip_prefix("sqlite:")
                .or(Some(given).filter(|_| !is_url && has_ending(given, &crate::db::SQLITE_ENDINGS)))
            {
                Some(file) => End::Database(format!("sqlite:{}", path(file.strip_prefix("//").unwrap_or(file)))),
                None if is_url || !Path::new(given).exists() && is_connection(given, site)? => {
                    End::Database(given.to_owned())
                }
                None if is_foreign => {
                    return Err(Stop::invalid(
                        "a connection is written as a URL, such as postgres://user@host/database, or as odbc:DSN=name",
                    ));
                }
                None if has_ending(given, &UNKNOWN_ENDINGS) => {
                    return Err(Stop::invalid(format!(
                        "{given}: the files that can be read and written are delimited text and SQLite"
                    )));
                }
                None => End::File(given.to_owned()),
            },
        )
    }

    pub fn database(given: &str, site: &Site) -> Result<Setting, Stop> {
        match End::of(given, site, str::to_owned)? {
            End::Database(connection) => Ok(Setting::of_text(&connection)),
            End::File(_) => Err(Stop::invalid(format!(
                "{given} is no database: give a URL, a SQLite file, or a name from `rowstep connection list`"
            ))),
        }
    }
}
