//! A table as the catalog states it, and whether a value would arrive in it unchanged.

use rusqlite::{Connection, OptionalExtension};

use super::{
    CHECK_WAIT, Database,
    types::{REAL_DIGITS, declaration, declared_type, sizes, survives_as_number},
};
use crate::{
    db::quote_name,
    flow::{Cancel, Error, Result},
    model::{Columns, Type, Value, plural},
};

#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    pub name: String,
    pub columns: Vec<TableColumn>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TableColumn {
    pub name: String,
    declared: String,
    /// Nothing when the column takes any type.
    pub ty: Option<Type>,
    affinity: Affinity,
    max_characters: Option<u32>,
    is_required: bool,
    has_default: bool,
    /// SQLite puts the next number in place of a NULL here.
    is_row_id: bool,
}

/// What SQLite converts values to on their way in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Affinity {
    Text,
    Number,
    None,
}

impl Database {
    /// The names of the tables, and the one with this name. A file that does not exist has none.
    pub fn table(&self, name: &str) -> Result<(Vec<String>, Option<Table>)> {
        if !self.path.exists() {
            let folder = self.path.parent().unwrap_or(&self.path);
            return folder.metadata().map(|_| (Vec::new(), None)).map_err(|error| Error::io(folder.display(), &error));
        }
        let connection = self.open_reader(&Cancel::default(), CHECK_WAIT)?;
        let read = || Ok((names(&connection, "'table'")?, Table::read(&connection, name)?));
        read().map_err(|error| self.failed(error))
    }

    /// Every table and view with its columns, for completion. One that cannot be read is left out.
    pub fn catalog(&self) -> Result<Vec<(String, Columns)>> {
        let connection = self.open_reader(&Cancel::default(), CHECK_WAIT)?;
        let columns = |name: &str| {
            let query = connection.prepare(&format!("SELECT * FROM {}", quote_name(name))).ok()?;
            Some(super::query::columns_of(&query))
        };
        let names = names(&connection, "'table', 'view'").map_err(|error| self.failed(error))?;
        Ok(names.into_iter().filter_map(|name| columns(&name).map(|columns| (name, columns))).collect())
    }
}

fn names(connection: &Connection, kinds: &str) -> rusqlite::Result<Vec<String>> {
    let sql =
        format!("SELECT name FROM sqlite_schema WHERE type IN ({kinds}) AND name NOT GLOB 'sqlite_*' ORDER BY name");
    connection.prepare(&sql)?.query_map([], |row| row.get(0))?.collect()
}

impl Table {
    pub(super) fn read(connection: &Connection, name: &str) -> rusqlite::Result<Option<Table>> {
        let find =
            "SELECT name, wr FROM pragma_table_list WHERE type IN ('table', 'virtual') AND name = ?1 COLLATE NOCASE";
        let found = connection.query_row(find, [name], |row| Ok((row.get::<_, String>(0)?, row.get::<_, bool>(1)?)));
        let Some((name, lacks_row_id)) = found.optional()? else { return Ok(None) };
        let mut columns = connection.prepare(
            "SELECT name, type, \"notnull\" OR pk > 0, dflt_value IS NOT NULL, pk = 1 AND max(pk) OVER () = 1
             FROM pragma_table_info(?1) ORDER BY cid",
        )?;
        let column = |row: &rusqlite::Row| {
            let column = TableColumn::new(row.get(0)?, row.get(1)?);
            let is_row_id = row.get(4)? && !lacks_row_id && column.declared.eq_ignore_ascii_case("integer");
            Ok(TableColumn { is_required: row.get(2)?, has_default: row.get(3)?, is_row_id, ..column })
        };
        let columns = columns.query_map([&name], column)?.collect::<rusqlite::Result<_>>()?;
        Ok(Some(Table { name, columns }))
    }

    /// The table that `create` makes for these columns.
    pub fn for_columns(name: &str, columns: &Columns) -> Table {
        let columns = columns.iter().map(|column| TableColumn::new(column.name.clone(), declaration(column.ty)));
        Table { name: name.to_owned(), columns: columns.collect() }
    }

    pub(super) fn definition(&self) -> String {
        let columns: Vec<_> =
            self.columns.iter().map(|column| format!("{} {}", quote_name(&column.name), column.declared)).collect();
        format!("CREATE TABLE {} ({})", quote_name(&self.name), columns.join(", "))
    }
}

impl TableColumn {
    fn new(name: String, declared: String) -> TableColumn {
        let (upper, ty) = (declared.to_uppercase(), declared_type(&declared));
        let affinity = match () {
            () if upper.contains("INT") => Affinity::Number,
            () if ["CHAR", "CLOB", "TEXT"].iter().any(|part| upper.contains(part)) => Affinity::Text,
            () if upper.is_empty() || upper.contains("BLOB") => Affinity::None,
            () => Affinity::Number,
        };
        let max_characters = sizes(&declared).first().copied().filter(|_| ty == Some(Type::Text));
        TableColumn {
            name,
            declared,
            ty,
            affinity,
            max_characters,
            is_required: false,
            has_default: false,
            is_row_id: false,
        }
    }

    pub fn needs_value(&self) -> bool {
        self.is_required && !self.has_default && !self.is_row_id
    }

    pub(super) fn keeps_text(&self) -> bool {
        self.affinity == Affinity::Text
    }

    /// The value in type `ty`, if SQLite would store just that.
    #[inline]
    pub fn admit<'a>(&self, value: Value<'a>, ty: Type) -> std::result::Result<Value<'a>, String> {
        let (value, declared) = (value.convert(ty)?, &self.declared);
        Err(match &value {
            Value::Null if self.is_row_id => {
                "the key cannot be NULL; leave the column out to have rows numbered".into()
            }
            Value::Null if self.is_required => "the table does not allow NULL here".into(),
            Value::Float(number) if number.is_nan() => "SQLite would store NaN as NULL".into(),
            Value::Decimal(number) if self.affinity == Affinity::Number && !survives_as_number(*number) => {
                format!("SQLite keeps only {REAL_DIGITS} digits in a {declared} column; declare it DECIMAL_TEXT")
            }
            Value::Text(text) if self.max_characters.is_some_and(|most| text.chars().count() > most as usize) => {
                format!("it has {} and the column is {declared}", plural(text.chars().count() as u64, "character"))
            }
            Value::Text(text) if self.affinity == Affinity::Number && would_change(text) => {
                format!("SQLite would turn this text into a number in a {declared} column; declare it TEXT")
            }
            _ => return Ok(value),
        })
    }
}

fn would_change(text: &str) -> bool {
    let is_number = text.trim().parse::<f64>().is_ok() && text.contains(|c: char| c.is_ascii_digit());
    is_number && !text.parse::<i64>().is_ok_and(|number| number.to_string() == text)
}
