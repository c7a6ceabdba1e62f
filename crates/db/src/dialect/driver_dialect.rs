//! The SQL that depends on the driver as well as on the database product.

use rowstep_core::{Block, Column, ColumnType, Value};

use super::{Capabilities, Dialect, SqlDialect};
use crate::{Table, TableColumn, connection::Connection, error::DbResult, write::LoadSpec};

pub(crate) trait DriverDialect: Sync {
    /// The name in messages. No two native drivers have the same name.
    fn name(&self) -> &'static str;

    fn capabilities(&self) -> &Capabilities;

    fn sql(&self) -> &dyn SqlDialect;

    /// The marker for a bound value, whose `number` counts from 1. The marker must give the value
    /// the type that a literal would have.
    fn parameter_marker(&self, _number: usize, _value: &Value) -> String {
        "?".into()
    }

    // Types.

    /// The column that holds every value of `column` in a created table.
    fn column_for(&self, column: &Column, is_key: bool) -> TableColumn;

    /// For a migration: a type that is narrower than that of `column_for`, and is enough for a
    /// column of another database.
    fn narrow_type(&self, _source: &SourceColumn) -> Option<String> {
        None
    }

    /// Whether the column of `column_for` holds only some of the values of this type.
    fn loses_range(&self, _ty: ColumnType) -> bool {
        false
    }

    /// Whether a result column that is read as text may have a type that only its database has.
    fn may_have_user_defined_type(&self, _column: &Column) -> bool {
        false
    }

    // Loads.

    fn update_joined(&self, update: &JoinedUpdate) -> String {
        let JoinedUpdate {
            table, source, on, ..
        } = update;
        let assignments = update.set_list(|column, value| {
            format!("{column} = (SELECT {value} FROM {source} WHERE {on})")
        });
        format!(
            "UPDATE {} SET {assignments} WHERE EXISTS (SELECT 1 FROM {source} WHERE {on})",
            table.sql
        )
    }

    /// Whether `INSERT ... ON CONFLICT` finds rows by the load's key as `=` does, and whether nothing
    /// lasts of the defaults that it computes for a row which then is not inserted.
    fn supports_on_conflict(
        &self,
        _connection: &mut dyn Connection,
        _load: &LoadSpec,
    ) -> DbResult<bool> {
        Ok(false)
    }

    /// The name in SQL of a table's primary key, if building that key after a load is faster than
    /// keeping it up to date.
    fn droppable_primary_key(
        &self,
        _connection: &mut dyn Connection,
        _table: &Table,
    ) -> DbResult<Option<String>> {
        Ok(None)
    }

    /// What follows the column list of an `INSERT` that gives a value for an identity column.
    fn identity_override(&self) -> &'static str {
        ""
    }

    /// The expression that reads a generated column, whose SQL is `reference`.
    fn generated_value(&self, _column: &TableColumn, reference: String) -> String {
        reference
    }

    // Query plans.

    /// The words that make a query return its plan.
    fn explain_prefix(&self) -> Option<&'static str> {
        None
    }

    /// Turns the result of such a query into lines.
    fn format_plan(&self, result: &[Block]) -> Vec<String> {
        let mut lines = Vec::new();
        for block in result {
            lines.extend((0..block.len()).map(|row| format_plan_row(block, row)));
        }
        lines
    }
}

/// A row's only value, or its non-empty values with the names of their columns.
fn format_plan_row(block: &Block, row: usize) -> String {
    let values = block.row(row);
    if let [only] = &values[..] {
        return only.to_string();
    }

    let mut parts = Vec::new();
    for (name, value) in block.schema().names().zip(&values) {
        if !value.borrowed().into_text().is_empty() {
            parts.push(format!("{name}: {value}"));
        }
    }
    parts.join(", ")
}

/// What a migration knows about a column of the source database.
pub(crate) struct SourceColumn {
    pub ty: ColumnType,
    /// The length limit of text, in characters. It is never 0.
    pub max_length: Option<u64>,
    /// The width of the narrowest signed integer that holds every value, if that is 16 or 32.
    pub integer_bits: Option<u32>,
    /// Whether the column is part of a key or an index.
    pub is_key: bool,
}

impl SourceColumn {
    /// The standard type for text with a length limit.
    pub(crate) fn varchar(&self) -> Option<String> {
        let length = self.max_length.filter(|_| self.ty == ColumnType::Text)?;
        Some(format!("varchar({length})"))
    }

    /// The standard type for an integer of less than 64 bits.
    pub(crate) fn small_integer(&self) -> Option<String> {
        match (self.ty, self.integer_bits?) {
            (ColumnType::Integer, 16) => Some("smallint".into()),
            (ColumnType::Integer, _) => Some("integer".into()),
            _ => None,
        }
    }
}

/// A column's name, without quotes, and the SQL for its new value.
pub(crate) struct Assignment {
    pub column: String,
    pub value: String,
}

impl Assignment {
    pub(crate) fn new(column: &TableColumn, value: impl Into<String>) -> Assignment {
        Assignment {
            column: column.name.clone(),
            value: value.into(),
        }
    }
}

/// An update of `table` from the rows of `source` that meet `on`. Each row of the table must match
/// at most one row of the source.
pub(crate) struct JoinedUpdate<'a> {
    pub dialect: Dialect,
    pub table: &'a Table,
    pub assignments: &'a [Assignment],
    pub source: &'a str,
    pub on: &'a str,
}

impl JoinedUpdate<'_> {
    pub(crate) fn sql(&self) -> String {
        self.dialect.driver().update_joined(self)
    }

    /// What follows `SET`. `format` takes a quoted column and its value.
    pub(crate) fn set_list(&self, format: impl Fn(&str, &str) -> String) -> String {
        let mut items = Vec::new();
        for assignment in self.assignments {
            items.push(format(
                &self.dialect.quote(&assignment.column),
                &assignment.value,
            ));
        }
        items.join(", ")
    }

    /// The update as `UPDATE ... FROM`, which several databases have.
    pub(crate) fn with_from_clause(&self) -> String {
        let JoinedUpdate {
            table, source, on, ..
        } = self;
        let assignments = self.set_list(|column, value| format!("{column} = {value}"));
        format!(
            "{} {} SET {assignments} FROM {source} WHERE {on}",
            table.update_verb(),
            table.sql
        )
    }
}
