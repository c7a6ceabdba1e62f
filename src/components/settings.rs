//! A component's settings as it reads them: brackets evaluated, secrets fetched, paths resolved.

use std::{
    cell::RefCell,
    path::{Path, PathBuf},
};

use crate::{
    db::{self, Database},
    flow::Env,
    model::{
        Declared, Entry, Piece, Problem, Problems, Project, Property, Secret, Setting, Shape, Template, Value,
        spelling::Habits, suggestion,
    },
    rules::{Dialect, Refs, evaluate_brackets},
};

/// What all components of a project share.
pub struct Context<'a> {
    pub project: &'a Project,
    pub base: &'a Path,
    pub env: &'a dyn Env,
    /// Every secret that was fetched, so that messages can be cleared of them.
    pub secrets: RefCell<Vec<String>>,
}

impl Context<'_> {
    fn secret(&self, secret: Secret) -> Result<String, Problem> {
        let value = match secret {
            Secret::Env(name) => std::env::var(name).map_err(|_| format!("the environment variable {name} is not set")),
            Secret::Stored(name) => self.env.secret(name),
        };
        let value = value.map_err(|reason| Problem::new(reason).outside())?;
        self.secrets.borrow_mut().push(value.clone());
        Ok(value)
    }

    fn template(&self, setting: &Setting, dialect: Option<Dialect>, refs: &Refs) -> Result<Template, Problems> {
        match (setting.secret(), setting.text(), dialect) {
            (Some(secret), ..) => Ok(Template::written(&self.secret(secret)?)),
            (_, Some(text), Some(dialect)) => evaluate_brackets(text, dialect, refs),
            (_, Some(text), None) => Ok(Template::written(text)),
            _ => Ok(Template(setting.scalar().cloned().map(Piece::Value).into_iter().collect())),
        }
    }

    /// The value of a parameter or variable. One that is a single bracket keeps that bracket's type.
    pub fn value(&self, setting: &Setting, refs: &Refs) -> Result<Value<'static>, Problems> {
        let mut template = self.template(setting, Some(Dialect::Plain), refs)?;
        template.0.retain(|piece| *piece != Piece::Written(String::new()));
        Ok(if let [Piece::Value(value)] = &template.0[..] { value.clone() } else { Value::text(template.joined()) })
    }
}

/// Its getters take the shapes for granted, since `Kind::validate` has passed.
pub struct Settings<'a> {
    pub name: &'a str,
    pub refs: Refs,
    table: &'a Setting,
    params: &'a Refs,
    context: &'a Context<'a>,
}

impl<'a> Settings<'a> {
    pub fn new(
        name: &'a str,
        table: &'a Setting,
        params: &'a Refs,
        context: &'a Context<'a>,
    ) -> Result<Settings<'a>, Problems> {
        let mut settings = Settings { name, refs: params.clone(), table, params, context };
        for Entry { key, value } in settings.entries("variables") {
            let value =
                context.value(value, &settings.refs).map_err(|problems| problems.under(key).under("variables"))?;
            settings.refs.insert(key.clone(), value);
        }
        Ok(settings)
    }

    pub fn entries(&self, key: &str) -> &'a [Entry] {
        self.table.get(key).map_or(&[], Setting::entries)
    }

    /// The text as it is written.
    pub fn raw(&self, key: &str) -> Option<&'a str> {
        self.table.get(key).and_then(Setting::text)
    }

    pub fn names(&self, key: &str) -> Option<Vec<String>> {
        Some(self.table.get(key)?.items().iter().filter_map(Setting::text).map(str::to_owned).collect())
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        self.table.get(key).map(|flag| flag.scalar() == Some(&Value::Boolean(true)))
    }

    pub fn count(&self, key: &str) -> Option<usize> {
        if let Value::Integer(count) = self.table.get(key)?.scalar()? { usize::try_from(*count).ok() } else { None }
    }

    pub fn columns(&self) -> Vec<Declared> {
        self.table.get("columns").and_then(|columns| columns.columns().ok()).unwrap_or_default()
    }

    pub fn habits(&self) -> Habits {
        let decimal_mark = self.raw("decimal_mark").and_then(|mark| mark.chars().next());
        Habits { decimal_mark, time_zone: self.context.project.time_zone, ..Habits::default() }
    }

    pub fn template(&self, key: &str, dialect: Dialect) -> Result<Template, Problems> {
        let Some(setting) = self.table.get(key) else { return Ok(Template::default()) };
        let is_literal = self.names("literal").is_some_and(|names| names.iter().any(|name| name == key));
        self.context
            .template(setting, (!is_literal).then_some(dialect), &self.refs)
            .map_err(|problems| problems.under(key))
    }

    pub fn text(&self, key: &str) -> Result<Option<String>, Problems> {
        Ok(Some(self.template(key, Dialect::Plain)?.joined()).filter(|text| !text.is_empty()))
    }

    /// What a property comes to, where its brackets make that differ from what is written.
    pub fn resolved(&self, property: &Property) -> Option<String> {
        let written = self.raw(property.name).filter(|_| property.shape.is_evaluated())?;
        let dialect = if property.shape == Shape::Sql { Dialect::Sql } else { Dialect::Plain };
        Some(self.template(property.name, dialect).ok()?.joined()).filter(|resolved| resolved != written)
    }

    pub fn required(&self, key: &str) -> Result<String, Problems> {
        Ok(self.text(key)?.ok_or_else(|| Problem::of(key, "is empty"))?)
    }

    pub fn values(&self, key: &str) -> Result<Vec<(String, Value<'static>)>, Problems> {
        let value = |entry: &Entry| match self.context.value(&entry.value, &self.refs) {
            Ok(value) => Ok((entry.key.clone(), value)),
            Err(problems) => Err(problems.under(&entry.key).under(key)),
        };
        self.entries(key).iter().map(value).collect()
    }

    /// The `path` as the project names it, and where that is.
    pub fn path(&self) -> Result<(String, PathBuf), Problems> {
        self.required("path").map(|name| (name.clone(), self.context.base.join(name)))
    }

    pub fn delimiter(&self) -> Result<Option<u8>, Problems> {
        Ok(match self.text("delimiter")?.as_deref().map(str::as_bytes) {
            None => None,
            Some(b"tab" | b"\\t") => Some(b'\t'),
            Some([one]) if !b"\"\r\n".contains(one) => Some(*one),
            Some(_) => {
                return Err(
                    Problem::of("delimiter", "must be one ASCII character other than a quote, or \"tab\"").into()
                );
            }
        })
    }

    pub fn database(&self) -> Result<Database, Problems> {
        let (name, connections) = (self.required("connection")?, self.context.project.connections());
        let url = match connections.iter().find(|connection| connection.key == name) {
            Some(connection) => {
                self.context.value(&connection.value, self.params).map_err(|found| found.under("connection"))?
            }
            None if name.contains(':') => Value::text(name),
            None => {
                let near = suggestion(&name, connections.iter().map(|connection| connection.key.as_str()));
                return Err(Problem::of("connection", format!("there is no connection `{name}`{near}")).into());
            }
        };
        Ok(db::connect(&url.into_text(), self.context.base).map_err(|reason| Problem::of("connection", reason))?)
    }
}
