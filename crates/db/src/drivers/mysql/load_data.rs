//! Inserts a block with `LOAD DATA LOCAL`, which is the server's fastest way.
//!
//! That statement turns errors into warnings: it skips a row with a duplicate key, and cuts a value
//! that does not fit. So its work counts only if it has loaded every row without any warning.
//! Otherwise it is rolled back, and `INSERT` finds out what is wrong.
//!
//! The server asks the client for a file by name. The client never opens a file: for the time of the
//! one statement, it answers every request with the rows of the block.

use std::io::Write;

use mysql::{LocalInfileHandler, prelude::Queryable};
use rowstep_core::{Block, ColumnType, Value};

use super::client::Client;
use crate::{Dialect, Table, TableColumn, error::DbResult};

/// For fewer rows, the savepoint costs more than the statement saves.
const MIN_ROWS: usize = 200;
const CHUNK_BYTES: usize = 64 << 10;

/// Whether the text of each value means to `LOAD DATA` what the value means to `INSERT`.
pub(super) fn is_suitable(table: &Table, columns: &[TableColumn], rows: &Block) -> bool {
    let is_plain = |column: &TableColumn| {
        column.ty != Some(ColumnType::Binary)
            && !["bit", "year", "enum", "set", "vector"]
                .iter()
                .any(|name| column.sql_type.starts_with(name))
    };

    rows.len() >= MIN_ROWS
        && table.can_roll_back
        && !table.has_triggers
        && columns.iter().all(is_plain)
        && rows
            .schema()
            .iter()
            .all(|column| column.ty != ColumnType::Binary)
}

/// Whether no row is larger than `max_bytes`. `LOAD DATA` would store a row that is too large for the
/// server's packets, and no client could read it.
pub(super) fn has_only_small_rows(rows: &Block, max_bytes: usize) -> bool {
    let columns = rows.column_views();
    let row_bytes = |row| -> usize {
        let values = columns.iter().map(|column| column.get(row));
        values.map(|value| value.approximate_size()).sum()
    };
    rows.memory_size() <= max_bytes || (0..rows.len()).all(|row| row_bytes(row) <= max_bytes)
}

/// Returns whether it has inserted all rows. If not, it has inserted none.
pub(super) fn try_insert(
    client: &mut Client,
    dialect: Dialect,
    table: &Table,
    columns: &[TableColumn],
    rows: &Block,
) -> DbResult<bool> {
    let sql = format!(
        "LOAD DATA LOCAL INFILE 'rowstep' INTO TABLE {} CHARACTER SET utf8mb4 ({})",
        table.sql,
        dialect.quote_columns(columns)
    );
    let block = rows.clone();
    let handler = LocalInfileHandler::new(move |_name, out| write_rows(&block, out));

    client.run("SAVEPOINT rowstep_load")?;
    let result = client.call_with_file(handler, |conn| {
        conn.query_drop(sql)?;
        Ok(conn.warnings() == 0 && conn.affected_rows() == rows.len() as u64)
    });

    match result {
        Ok(true) => Ok(true),
        // If the transaction is lost, so is the savepoint, and the first error says why.
        Err(error) if client.run("ROLLBACK TO SAVEPOINT rowstep_load").is_err() => Err(error),
        Err(_) => Ok(false),
        Ok(false) => client
            .run("ROLLBACK TO SAVEPOINT rowstep_load")
            .map(|()| false),
    }
}

/// Writes the statement's default format: tabs, line feeds, and backslashes as escapes.
fn write_rows(rows: &Block, out: &mut impl Write) -> std::io::Result<()> {
    let columns = rows.column_views();
    let mut chunk = String::with_capacity(2 * CHUNK_BYTES);

    for row in 0..rows.len() {
        for column in &columns {
            write_value(column.get(row), &mut chunk);
            chunk.push('\t');
        }
        chunk.pop();
        chunk.push('\n');

        if chunk.len() >= CHUNK_BYTES {
            out.write_all(chunk.as_bytes())?;
            chunk.clear();
        }
    }
    out.write_all(chunk.as_bytes())
}

fn write_value(value: Value, out: &mut String) {
    match value {
        Value::Null => out.push_str("\\N"),
        Value::Boolean(flag) => out.push(if flag { '1' } else { '0' }),
        // The session's time zone is UTC.
        Value::Timestamptz(micros) => Value::Timestamp(micros).write_to(out),
        Value::Text(text)
            if text
                .bytes()
                .any(|byte| matches!(byte, b'\\' | b'\t' | b'\n')) =>
        {
            for character in text.chars() {
                if matches!(character, '\\' | '\t' | '\n') {
                    out.push('\\');
                }
                out.push(character);
            }
        }
        other => other.write_to(out),
    }
}
