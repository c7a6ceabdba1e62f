//! Databases: one module for each, behind the URL that names it.

pub mod sqlite;
mod statement;

use std::path::Path;

pub use sqlite::Database;
pub use statement::Statement;

/// The database that a URL names. A relative path starts at `base`.
pub fn connect(url: &str, base: &Path) -> Result<Database, String> {
    match url.strip_prefix("sqlite:").map(|path| path.strip_prefix("//").unwrap_or(path)) {
        Some("" | ":memory:") => Err("a SQLite URL needs a file, as in sqlite:shop.db".into()),
        Some(path) => Ok(Database::new(&base.join(path), path)),
        // The URL is not repeated, since it may hold a password.
        None => Err("Rowstep connects to SQLite only, by a URL such as sqlite:shop.db".into()),
    }
}

pub fn quote_name(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
