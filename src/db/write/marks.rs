//! Load marks in the target's own `rowstep_marks` table, so that they commit with its rows.

use std::time::Duration;

use crate::{
    db::{
        Database, Statement, Table, TableName,
        connection::{Access, Answer, Connection, Fault},
    },
    flow::{Cancel, Ledger, Mark, MarkKey, Result},
    model::{Column, Type, Value},
};

/// A mark's JSON is stored in parts of this many characters, which any database takes.
const PART: usize = 2000;
const COLUMNS: [&str; 6] = ["id", "part", "family", "target", "mark", "state"];

/// The marks of one target table.
pub struct Marks {
    database: Database,
    table: Table,
    target: TableName,
}

impl Marks {
    pub fn new(database: &Database, schema: Option<String>, target: &TableName) -> Marks {
        let column = |name| Column::new(name, if name == "part" { Type::Integer } else { Type::Text });
        let name = TableName { schema: schema.or_else(|| target.schema.clone()), name: TableName::MARKS.into() };
        let table = Table::for_columns(
            name,
            database.dialect,
            &COLUMNS.into_iter().map(column).collect(),
            &["id".into(), "part".into()],
        );
        Marks { database: database.clone(), table, target: target.clone() }
    }

    fn sql(&self, sql: &str, values: &[&str]) -> Statement {
        self.table.own_sql(self.database.dialect, sql, values)
    }

    /// Where no name can be held, each mark gets a row that is only there to be locked.
    pub fn make_table(&self, connection: &mut dyn Connection, keys: &[MarkKey], idle_limit: Duration) -> Answer<()> {
        self.table.make_own(
            connection,
            idle_limit,
            "the table for load marks",
            "`marks_schema` can name another place",
        )?;
        for key in keys.iter().filter(|_| !self.database.dialect.is_native()) {
            // It is there already after the first run.
            _ = connection.execute(&self.sql("INSERT INTO {} ({id}, {part}) VALUES (?1, -1)", &[&key.id]));
        }
        Ok(())
    }

    pub fn forget_target(&self, connection: &mut dyn Connection) -> Answer<()> {
        if connection.has(&self.table.name)? {
            let sql = format!("DELETE FROM {{}} WHERE {} = ?1", self.database.dialect.bytewise("{target}"));
            connection.execute(&self.sql(&sql, &[&self.target.to_string()]))?;
        }
        Ok(())
    }

    pub fn lock(&self, connection: &mut dyn Connection, key: &MarkKey) -> Answer<Vec<(String, Mark)>> {
        if !connection.dialect().is_native() {
            connection.execute(&self.sql("UPDATE {} SET {mark} = NULL WHERE {id} = ?1 AND {part} = -1", &[&key.id]))?;
        }
        self.read(connection, key)
    }

    fn read(&self, connection: &mut dyn Connection, key: &MarkKey) -> Answer<Vec<(String, Mark)>> {
        let sql =
            "SELECT {id}, {state} FROM {} WHERE ({id} = ?1 OR {family} = ?2) AND {part} >= 0 ORDER BY {id}, {part}";
        let parts = connection.rows(&self.sql(sql, &[&key.id, &key.family]))?;
        let whole = |parts: &[Vec<Value>]| {
            let json: String = parts.iter().map(|part| part[1].to_string()).collect();
            let mark = serde_json::from_str(&json).map_err(|error| {
                Fault::other(format!("a load mark is damaged ({error}); `rowstep marks --reset` forgets it"))
            })?;
            Ok((parts[0][0].to_string(), mark))
        };
        parts.chunk_by(|a, b| a[0] == b[0]).map(whole).collect()
    }

    /// Rows are deleted by their ids, since a scan would lock the marks of other runs too.
    pub fn save(&self, connection: &mut dyn Connection, key: &MarkKey, mark: Option<&Mark>) -> Answer<()> {
        let own = self.sql(
            "SELECT {id}, {part} FROM {} WHERE ({id} = ?1 OR {family} = ?2) AND {part} >= 0",
            &[&key.id, &key.family],
        );
        for row in connection.rows(&own)? {
            connection.execute(&self.sql(
                &format!("DELETE FROM {{}} WHERE {{id}} = ?1 AND {{part}} = {}", row[1]),
                &[&row[0].to_string()],
            ))?;
        }
        let Some(mark) = mark else { return Ok(()) };
        let json: Vec<char> = serde_json::to_string(mark).map_err(Fault::other)?.chars().collect();
        let (target, shown) =
            (self.target.to_string(), mark.raw.iter().flat_map(|raw| raw.chars()).take(200).collect::<String>());
        for (number, part) in json.chunks(PART).enumerate() {
            let sql = format!(
                "INSERT INTO {{}} ({{id}}, {{part}}, {{family}}, {{target}}, {{mark}}, {{state}}) VALUES (?1, {number}, ?2, ?3, ?4, ?5)"
            );
            connection
                .execute(&self.sql(&sql, &[&key.id, &key.family, &target, &shown, &part.iter().collect::<String>()]))?;
        }
        Ok(())
    }

    fn are_there(&self, connection: &mut dyn Connection) -> Answer<bool> {
        Ok(connection.has(&self.table.name)? && connection.has(&self.target)?)
    }
}

impl Ledger for Marks {
    fn marks(&self, key: &MarkKey) -> Result<Vec<(String, Mark)>> {
        let read = |connection: &mut dyn Connection| {
            if self.are_there(connection)? { self.read(connection, key) } else { Ok(Vec::new()) }
        };
        self.database.look(&[], read).map_err(|fault| fault.at(self.database.name()))
    }

    fn set_mark(&self, key: &MarkKey, mark: Option<&Mark>) -> Result<()> {
        let set = |connection: &mut dyn Connection| {
            connection.begin(Access::Write)?;
            let (database, mut names) = (connection.identity()?, [&key.id, &key.family]);
            names.sort();
            names.iter().try_for_each(|name| {
                connection.hold(&format!("{database} mark {name}"), super::Manner::default().idle_limit)
            })?;
            if self.are_there(connection)? {
                self.save(connection, key, mark)?;
            }
            connection.commit()
        };
        set(&mut *self.database.connect(Access::Write, &Cancel::default())?)
            .map_err(|fault| fault.at(self.database.name()))
    }
}
