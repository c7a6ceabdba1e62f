//! The declaration of a component's property. It drives validation, the Properties pane and the reference page.

use super::{Entry, Link, Node, Problem, Problems, Setting, Value, suggestion};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// One link from another component's port.
    Input,
    /// A list of links.
    Inputs,
    /// The paths of a job that lead to a step.
    After,
    /// A project or job, by its name or its file.
    Project,
    /// A list of those.
    Projects,
    /// A program and its arguments, in each of which brackets are evaluated.
    Arguments,
    Text,
    /// Text, a number or a date.
    Value,
    /// Text for people, taken as it is.
    Note,
    Path,
    /// The name of one of the project's connections.
    Connection,
    /// A table of the component's connection.
    Table,
    Sql,
    Lua,
    Flag,
    /// A whole number of at least this much.
    Count(u64),
    Choice(&'static [&'static str]),
    /// Names with types.
    Columns,
    /// A list of columns of the input with this number.
    ColumnsOf(usize),
    /// Columns of the first input, each with a column of the second.
    ColumnPairs,
    /// Output ports, each with a Lua condition.
    Ports,
    /// Output ports, each with a query.
    Queries,
    /// Output ports, each with the code and the columns of one type of record.
    Records,
    /// Names with values.
    Values,
    /// Columns of the input with this number, each with a value.
    ColumnValues(usize),
    /// Names, each with a URL or with a `url` and a `password`.
    Connections,
    /// Names, each with a piece of SQL.
    Clauses,
    /// Texts, each with the text that replaces it.
    Replacements,
    /// One column of the first input or, in a source, of its own.
    Column,
    /// A list of the project's sinks.
    Sinks,
    /// A list of names that no input has.
    Names,
    /// A list of the component's own properties.
    Properties,
}

impl Shape {
    /// Whether the value is text whose brackets are evaluated, and which may be a secret instead.
    pub fn is_evaluated(self) -> bool {
        matches!(self, Shape::Text | Shape::Value | Shape::Path | Shape::Table | Shape::Sql | Shape::Connection)
    }

    pub fn names_ports(self) -> bool {
        matches!(self, Shape::Ports | Shape::Queries | Shape::Records)
    }

    pub fn is_link(self) -> bool {
        matches!(self, Shape::Input | Shape::Inputs | Shape::After)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Property {
    pub name: &'static str,
    pub shape: Shape,
    pub required: bool,
    /// What holds when it is not set, in words.
    pub default: &'static str,
    pub help: &'static str,
    /// Whether it is a property of a job's step, and so stands under `steps`.
    pub is_of_step: bool,
}

impl Property {
    /// What each entry of `Shape::Records` has.
    pub const RECORD_TYPE: [Property; 3] = [
        Property::required("code", Shape::Note, "The text by which a row is known to be of this type."),
        Property::optional("at", Shape::Count(1), "1", "The position of that text."),
        Property::optional("columns", Shape::Columns, "the whole row", "Each with its `start` and `end`."),
    ];

    pub const fn required(name: &'static str, shape: Shape, help: &'static str) -> Property {
        Property { name, shape, required: true, default: "", help, is_of_step: false }
    }

    pub const fn optional(name: &'static str, shape: Shape, default: &'static str, help: &'static str) -> Property {
        Property { name, shape, required: false, default, help, is_of_step: false }
    }

    /// Whether a link into it needs no name, as the usual way into its component.
    pub fn is_main_link(&self) -> bool {
        self.name.starts_with("input") || self.shape == Shape::After
    }

    pub const fn of_step<const N: usize>(mut properties: [Property; N]) -> [Property; N] {
        let mut at = 0;
        while at < N {
            (properties[at].is_of_step, at) = (true, at + 1);
        }
        properties
    }

    /// Checks that a setting has this property's shape.
    pub fn validate(&self, setting: &Setting) -> Result<(), Problems> {
        self.validate_shape(setting).map_err(|problems| problems.under(self.name))
    }

    /// Checks this property in a table that may lack it.
    pub fn validate_in(&self, table: &Setting) -> Result<(), Problems> {
        match table.get(self.name) {
            Some(setting) => self.validate(setting),
            None if self.required => Err(Problem::of(self.name, format!("is missing. {}", self.help)).into()),
            None => Ok(()),
        }
    }

    fn validate_shape(&self, setting: &Setting) -> Result<(), Problems> {
        let refuse = |message: String| Err(Problem::new(message).into());
        let each = |check: fn(&Setting) -> Result<(), Problem>| {
            let wrong = |entry: &Entry| check(&entry.value).err().map(|problem| problem.under(&entry.key));
            Problems(setting.require_table()?.iter().filter_map(wrong).collect()).or(())
        };
        match (self.shape, setting.scalar()) {
            (shape, _) if shape.is_evaluated() && setting.secret().is_some() => Ok(()),
            (Shape::Value, Some(_)) => Ok(()),
            (Shape::Value, None) => refuse("must be one value".into()),
            (
                Shape::Text
                | Shape::Note
                | Shape::Project
                | Shape::Path
                | Shape::Table
                | Shape::Sql
                | Shape::Connection
                | Shape::Lua
                | Shape::Column,
                _,
            ) => Ok(setting.require_text().map(drop)?),
            (Shape::Input, _) => Link::read(setting).map(drop),
            (Shape::Arguments, _) => match (&setting.node, setting.items()) {
                (Node::List(_), all @ [_, ..])
                    if all.iter().all(|own| own.scalar().is_some() || own.secret().is_some()) =>
                {
                    Ok(())
                }
                _ => refuse(
                    "must be a program and its arguments, as in [\"gzip\", \"out.csv\"]; no shell reads them".into(),
                ),
            },
            (Shape::Inputs, _) => setting.items().iter().try_for_each(|item| Link::read(item).map(drop)),
            (Shape::Flag, Some(Value::Boolean(_))) => Ok(()),
            (Shape::Flag, _) => refuse("must be true or false, without quotes".into()),
            (Shape::Count(least), Some(Value::Integer(count))) if *count >= least as i64 => Ok(()),
            (Shape::Count(least), _) => refuse(format!("must be a whole number, {least} or more")),
            (Shape::Choice(choices), _) => match setting.require_text()? {
                chosen if choices.contains(&chosen) => Ok(()),
                other => refuse(format!("`{other}` is not a choice{}", suggestion(other, choices.iter().copied()))),
            },
            (Shape::Columns, _) => setting.columns().map(drop),
            (
                Shape::ColumnsOf(_) | Shape::Properties | Shape::Sinks | Shape::Names | Shape::After | Shape::Projects,
                _,
            ) => match setting.items().iter().all(|item| item.text().is_some()) {
                true => Ok(()),
                false => refuse("must be a list of names, as in [\"a\", \"b\"]".into()),
            },
            (Shape::ColumnPairs | Shape::Ports | Shape::Queries | Shape::Clauses | Shape::Replacements, _) => {
                each(|value| value.require_text().map(drop))
            }
            (Shape::Records, _) => setting.require_table()?.iter().try_for_each(|Entry { key, value }| {
                let own = || {
                    value.require_table()?;
                    value.unknown_keys(&Self::RECORD_TYPE.map(|property| property.name))?;
                    Self::RECORD_TYPE.iter().try_for_each(|property| property.validate_in(value))
                };
                own().map_err(|problems| problems.under(key))
            }),
            (Shape::Connections, _) => each(|value| {
                let is_text = |part: &Setting| part.text().is_some() || part.secret().is_some();
                let is_part = |entry: &Entry| ["url", "password"].contains(&&*entry.key) && is_text(&entry.value);
                match is_text(value) || value.get("url").is_some() && value.entries().iter().all(is_part) {
                    true => Ok(()),
                    false => Err(Problem::new("must be a URL, or { url = \"...\", password = { env = \"NAME\" } }")),
                }
            }),
            (Shape::Values | Shape::ColumnValues(_), _) => each(|value| match value.node {
                Node::Scalar(_) => Ok(()),
                _ if value.secret().is_some() => Ok(()),
                _ => Err(Problem::new("must be one value, { env = \"NAME\" } or { secret = \"name\" }")),
            }),
        }
    }
}
