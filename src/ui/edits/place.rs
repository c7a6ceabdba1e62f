//! Where a property stands: in a component, or at the top of the project.

use crate::{
    engine::Design,
    model::{Problem, Property, Setting},
    ui::{App, Outcome, theme::Role},
};

#[derive(Clone)]
pub struct Place {
    pub owner: Option<String>,
    pub property: &'static Property,
}

impl Place {
    pub fn of(owner: &str, property: &'static Property) -> Place {
        Place { owner: Some(owner.to_owned()), property }
    }

    /// The path of a property of the same owner.
    pub fn beside(&self, name: &str) -> Vec<String> {
        let parts = if self.property.is_of_step { "steps" } else { "components" };
        self.owner.iter().flat_map(|owner| [parts, owner]).chain([name]).map(str::to_owned).collect()
    }

    pub fn path(&self) -> Vec<String> {
        self.beside(self.property.name)
    }

    pub fn inside(&self, key: &str) -> Vec<String> {
        [self.path(), vec![key.to_owned()]].concat()
    }

    pub fn title(&self) -> String {
        self.owner.iter().map(String::as_str).chain([self.property.name]).collect::<Vec<_>>().join(".")
    }

    pub fn get(&self, app: &App) -> Option<Setting> {
        app.session.as_ref()?.setting(&self.path()).cloned()
    }

    /// An empty list or table goes away, so that the default holds again.
    pub fn set(&self, app: &mut App, value: Option<Setting>) -> Outcome {
        let value = value.filter(|value| *value != Setting::default() && !value.items().is_empty());
        let note = format!("{} {}", if value.is_some() { "set" } else { "reset" }, self.title());
        app.edit(&note, |root| root.put_within(&self.path(), value))
    }

    /// Changes the table that is the property's value.
    pub fn change(&self, app: &mut App, change: impl FnOnce(&mut Setting) -> Outcome) -> Outcome {
        let mut table = self.get(app).unwrap_or_default();
        change(&mut table)?;
        self.set(app, Some(table))
    }

    pub fn is_literal(&self, app: &App) -> bool {
        let listed = app.session.as_ref().and_then(|session| session.setting(&self.beside("literal")));
        listed.is_some_and(|listed| listed.items().iter().any(|name| name.text() == Some(self.property.name)))
    }

    pub fn problems<'a>(&'a self, design: &'a Design) -> impl Iterator<Item = &'a Problem> {
        design
            .problems
            .0
            .iter()
            .filter(|problem| problem.component == self.owner && problem.property() == Some(self.property.name))
    }

    pub fn problem<'a>(&'a self, design: &'a Design) -> Option<&'a Problem> {
        self.problems(design).next()
    }

    /// What a check says of the value: its problem, or else what its brackets come to.
    pub fn verdict(&self, design: &Design) -> Option<(String, Role)> {
        let problem = self
            .problem(design)
            .map(|problem| (Problem { component: None, ..problem.clone() }.to_string(), Role::Error));
        problem.or_else(|| {
            let part = &design.parts[design.position(self.owner.as_ref()?)?];
            let mut detours = part.checked.iter().flat_map(|checked| checked.detours());
            if let Some(detour) = detours.find(|detour| detour.property() == Some(self.property.name)) {
                return Some((detour.to_string(), Role::Warning));
            }
            let (_, resolved) = part.resolved.iter().find(|(name, _)| *name == self.property.name)?;
            Some((format!("= {}", design.secrets.hide(resolved)), Role::Good))
        })
    }
}

impl Setting {
    /// As `put`, but a component that is gone is not made again by a dialog that was still open on it.
    pub(in crate::ui) fn put_within(&mut self, path: &[String], value: Option<Setting>) -> Outcome {
        if let [first, name, _, ..] = path
            && first == self.parts_key()
            && self.at(&path[..2]).is_none()
        {
            return Err(format!("There is no longer a component {name}.").into());
        }
        self.put(path, value);
        Ok(())
    }
}
