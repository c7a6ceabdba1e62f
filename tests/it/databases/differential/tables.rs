//! The same random tables in PostgreSQL and in Rowstep, and each one's answer to a query.

use std::sync::Arc;

use rowstep_core::{
    Block, CancellationToken, Column, ColumnType, OriginSource, Origins, Schema, TableSource,
    Value, parse::parse_canonical,
};
use rowstep_sql::{BoundSql, Query};

use super::expressions::Type;

/// The tables that have rows. There is also an empty one, `nothing`.
pub const TABLES: [&str; 3] = ["a", "b", "c"];
pub const COLUMNS: [(&str, Type); 8] = [
    ("k", Type::Integer),
    ("n", Type::Integer),
    ("amount", Type::Decimal),
    ("ratio", Type::Float),
    ("label", Type::Text),
    ("due", Type::Date),
    ("stamp", Type::Timestamp),
    ("paid", Type::Boolean),
];
const ROW_COUNT: usize = 7;

/// The values of a row as text. NULL is `None`.
pub type Row = Vec<Option<String>>;

pub struct Tables {
    schemas: Vec<(String, Schema)>,
    sources: Vec<Arc<dyn TableSource>>,
    /// Creates the same tables in PostgreSQL.
    pub script: String,
}

/// Rowstep's result, with the types by which its values are compared.
pub struct Answer {
    pub types: Vec<ColumnType>,
    pub rows: Vec<Row>,
}

impl Tables {
    pub fn random(seed: u64) -> Tables {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut tables = Tables {
            schemas: Vec::new(),
            sources: Vec::new(),
            script: String::new(),
        };

        for name in TABLES {
            let rows: Vec<Row> = (0..ROW_COUNT).map(|_| random_row(&mut rng)).collect();
            tables.add(name, &rows);
        }
        tables.add("nothing", &[]);
        tables
    }

    fn add(&mut self, name: &str, rows: &[Row]) {
        let definitions = COLUMNS.map(|(name, ty)| format!("{name} {}", ty.sql_name()));
        self.script += &format!(
            "CREATE TEMPORARY TABLE {name} ({});",
            definitions.join(", ")
        );
        for row in rows {
            let values: Vec<String> = row.iter().map(sql_literal).collect();
            self.script += &format!("INSERT INTO {name} VALUES ({});", values.join(", "));
        }
        self.script += &format!("ANALYZE {name};");

        let columns = COLUMNS.iter();
        let schema: Schema = columns
            .map(|&(name, ty)| Column::new(name, column_type(ty)))
            .collect();
        let blocks: Vec<Block> = rows.chunks(4).map(|rows| block(&schema, rows)).collect();
        self.schemas.push((name.to_owned(), schema));
        self.sources.push(Arc::new(blocks));
    }

    pub fn query(&self, sql: &str) -> Result<Answer, String> {
        let query = Query::prepare(&BoundSql::new(sql.to_owned(), []), &self.schemas, 256 << 20)
            .map_err(|error| format!("refused: {error}"))?;

        let mut rows = Vec::new();
        let mut collect = |block: Block| {
            for index in 0..block.len() {
                let values = block.row(index).into_iter();
                rows.push(
                    values
                        .map(|v| (!v.is_null()).then(|| v.to_string()))
                        .collect(),
                );
            }
            Ok(true)
        };
        query
            .stream(&self.sources, &CancellationToken::default(), &mut collect)
            .map_err(|error| format!("failed: {error}"))?;

        let types = query.columns.iter().map(|column| column.ty).collect();
        Ok(Answer { types, rows })
    }
}

fn random_row(rng: &mut fastrand::Rng) -> Row {
    let mut row = Vec::new();
    for (_, ty) in COLUMNS {
        let value = rng.choice(ty.values()).filter(|_| rng.usize(..5) > 0);
        row.push(value.map(|value| value.to_string()));
    }
    row
}

fn sql_literal(value: &Option<String>) -> String {
    match value {
        Some(text) => format!("'{text}'"),
        None => "NULL".to_owned(),
    }
}

fn column_type(ty: Type) -> ColumnType {
    match ty {
        Type::Integer => ColumnType::Integer,
        Type::Float => ColumnType::Float,
        _ => ty.sql_name().parse().unwrap(),
    }
}

fn block(schema: &Schema, rows: &[Row]) -> Block {
    let mut builders = Block::builders(schema, rows.len());
    for row in rows {
        for (builder, text) in builders.iter_mut().zip(row) {
            let value = text
                .as_ref()
                .map(|text| parse_canonical(text, builder.ty()).unwrap());
            builder.push(&value.unwrap_or(Value::Null));
        }
    }

    let origins = Origins {
        source: Arc::new(OriginSource::Query("test".into())),
        numbers: (1..=rows.len() as u64).collect(),
    };
    Block::build(schema.clone(), builders, origins).unwrap()
}

impl Answer {
    /// Rows of either side in one spelling and one order. Decimals lose their last zeros, and floats
    /// their last digits.
    pub fn comparable(&self, rows: &[Row]) -> Vec<String> {
        let mut lines = Vec::new();
        for row in rows {
            let values = row.iter().zip(&self.types).map(|(value, &ty)| match value {
                Some(text) => comparable_value(text, ty),
                None => "NULL".to_owned(),
            });
            lines.push(values.collect::<Vec<_>>().join("|"));
        }
        lines.sort();
        lines
    }
}

fn comparable_value(text: &str, ty: ColumnType) -> String {
    match ty {
        ColumnType::Boolean => text[..1].to_owned(),
        ColumnType::Float => format!("{:.12e}", text.parse::<f64>().unwrap() + 0.0),
        ColumnType::Timestamptz => text.trim_end_matches(":00").to_owned(),
        _ if ty.is_number() && text.contains('.') => {
            text.trim_end_matches('0').trim_end_matches('.').to_owned()
        }
        _ => text.to_owned(),
    }
}
