//! What all components of a project share: its secrets, its parameters' values and its connections.

use std::{cell::RefCell, collections::HashMap, path::Path};

use crate::{
    db::{Address, Database, Probes, split_password},
    flow::{Env, Share, Store},
    model::{Entry, Environment, Piece, Problem, Problems, Project, Secret, Setting, Template, Value, suggestion},
    rules::{Dialect, Refs, evaluate_brackets},
};

pub struct Context<'a> {
    pub project: &'a Project,
    /// The project's name, which a file may leave to its own.
    pub name: &'a str,
    pub base: &'a Path,
    pub env: &'a dyn Env,
    /// The chosen one, and the one that all projects share.
    pub environments: &'a [Environment; 2],
    pub probes: Probes,
    /// What each sink that is checked so far writes.
    pub written: RefCell<HashMap<String, (Store, Vec<Share>)>>,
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

    pub(super) fn template(
        &self,
        setting: &Setting,
        dialect: Option<Dialect>,
        refs: &Refs,
        late: &[&str],
    ) -> Result<Template, Problems> {
        match (setting.secret(), setting.text(), dialect) {
            (Some(secret), ..) => Ok(Template::written(&self.secret(secret)?)),
            (_, Some(text), Some(dialect)) => evaluate_brackets(text, dialect, refs, late),
            (_, Some(text), None) => Ok(Template::written(text)),
            _ => Ok(Template(setting.scalar().cloned().map(Piece::Value).into_iter().collect())),
        }
    }

    /// The value of a parameter or variable. One that is a single bracket keeps that bracket's type.
    pub fn value(&self, setting: &Setting, refs: &Refs) -> Result<Value<'static>, Problems> {
        let mut template = self.template(setting, Some(Dialect::Plain), refs, &[])?;
        template.0.retain(|piece| *piece != Piece::Written(String::new()));
        Ok(if let [Piece::Value(value)] = &template.0[..] { value.clone() } else { Value::text(template.joined()) })
    }

    /// The connections by name: the chosen environment's, then the project's, then the shared ones.
    pub fn connections(&self) -> impl Iterator<Item = &Entry> + Clone {
        let [chosen, shared] = self.environments;
        chosen.connections().iter().chain(self.project.connections()).chain(shared.connections())
    }

    /// Connects to what a URL, or a `url` and a `password`, says.
    pub fn reach(&self, connection: &Setting, refs: &Refs) -> Result<Database, Problems> {
        let url = self.value(connection.get("url").unwrap_or(connection), refs)?.to_string();
        let password =
            connection.get("password").map(|password| self.template(password, None, refs, &[])).transpose()?;
        self.reach_url(&url, password.map(|password| password.joined()))
    }

    /// Connects by a name or a URL.
    pub fn reach_named(&self, name: &str, refs: &Refs) -> Result<Database, Problems> {
        let names = self.connections().map(|connection| connection.key.as_str());
        match self.connections().find(|connection| connection.key == name) {
            Some(connection) => self.reach(&connection.value, refs),
            None if name.contains(':') => self.reach_url(name, None),
            None => Err(Problem::new(format!("there is no connection `{name}`{}", suggestion(name, names))).into()),
        }
    }

    fn reach_url(&self, url: &str, password: Option<String>) -> Result<Database, Problems> {
        // A driver's messages do not repeat a password, and a short one would blot out much else.
        let stated = split_password(url).map(|(_, password)| password).into_iter().chain(password.clone());
        self.secrets
            .borrow_mut()
            .extend(stated.filter(|password| password.len() > 5 && url.matches(password.as_str()).count() <= 1));
        let address = Address::parse(url, password.as_deref(), self.base).map_err(Problem::new)?;
        Ok(self.probes.reach(format!("{url} {password:?}"), address).map_err(|error| Problem::new(error).outside())?)
    }
}
