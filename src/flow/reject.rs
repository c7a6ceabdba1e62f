//! Rows that a component refuses, and their form as data on a `rejects` port.

use std::{fmt, sync::LazyLock};

use super::{Block, Origin, Origins, Result, Source};
use crate::model::{Column, Columns, Type, Value};

/// Why a row cannot go on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Misfit {
    pub column: Option<String>,
    /// The raw value.
    pub value: Option<String>,
    pub reason: String,
}

impl Misfit {
    pub fn of_row(reason: impl fmt::Display) -> Misfit {
        Misfit { column: None, value: None, reason: reason.to_string() }
    }

    pub fn of_cell(column: &str, value: &Value, reason: impl fmt::Display) -> Misfit {
        let value = match value {
            Value::Null => None,
            value => Some(value.to_string()),
        };
        Misfit { column: Some(column.to_owned()), value, reason: reason.to_string() }
    }
}

impl fmt::Display for Misfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let column = self.column.iter().map(|column| format!("column {column}"));
        let value = self.value.iter().map(|value| format!("value {}", Value::text(value).quoted()));
        let cell: Vec<String> = column.chain(value).collect();
        if cell.is_empty() { f.write_str(&self.reason) } else { write!(f, "{}: {}", cell.join(", "), self.reason) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reject {
    /// The row of the step's input. A source has none.
    pub parent: Option<u32>,
    pub origin: Origin,
    pub misfit: Misfit,
    /// The whole row as delimited text, so that nothing is lost.
    pub record: String,
}

impl Reject {
    pub fn of(block: &Block, row: u32, misfit: Misfit) -> Reject {
        let record = Reject::record(&block.row(row as usize));
        Reject { parent: Some(row), origin: block.origin(row as usize), misfit, record }
    }

    pub fn record(values: &[Value]) -> String {
        let mut record = String::new();
        for (at, value) in values.iter().enumerate() {
            record.push_str(if at > 0 { "," } else { "" });
            value.write_field(',', &mut record);
        }
        record
    }
}

impl fmt::Display for Reject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let has_cell = self.misfit.column.is_some() || self.misfit.value.is_some();
        write!(f, "{}{} {}", self.origin, if has_cell { "," } else { ":" }, self.misfit)
    }
}

/// The structure of every `rejects` port.
pub struct Rejects;

impl Rejects {
    pub fn columns() -> Columns {
        static COLUMNS: LazyLock<Columns> = LazyLock::new(|| {
            let names = ["component", "file", "line", "column", "value", "reason", "record"];
            let column = |name| Column::new(name, if name == "line" { Type::Integer } else { Type::Text });
            names.into_iter().map(column).collect()
        });
        COLUMNS.clone()
    }

    pub fn values<'a>(component: &'a str, reject: &'a Reject) -> [Value<'a>; 7] {
        let optional = |text: &'a Option<String>| text.as_deref().map_or(Value::Null, Value::text);
        let file = match &*reject.origin.source {
            Source::File(path) | Source::Table(path) => Value::text(path),
            Source::Query(component) => Value::text(format!("query of {component}")),
        };
        [
            Value::text(component),
            file,
            Value::Integer(reject.origin.number as i64),
            optional(&reject.misfit.column),
            optional(&reject.misfit.value),
            Value::text(&reject.misfit.reason),
            Value::text(&reject.record),
        ]
    }

    /// The rejects of one step as rows; nothing when there are none.
    pub fn block(component: &str, rejects: &[Reject]) -> Result<Option<Block>> {
        let Some(first) = rejects.first() else { return Ok(None) };
        let mut builders = Block::builders(&Self::columns(), rejects.len());
        for reject in rejects {
            builders.iter_mut().zip(Self::values(component, reject)).for_each(|(builder, value)| builder.push(&value));
        }
        let numbers = rejects.iter().map(|reject| reject.origin.number).collect();
        Block::build(Self::columns(), builders, Origins { source: first.origin.source.clone(), numbers }).map(Some)
    }
}
