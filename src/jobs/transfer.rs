//! Copying a project, or a job with all that it runs, to another repository.

use super::Bundle;
use crate::{
    flow::{Error, Result},
    model::{Node, Secret, Setting},
    repository::{Home, Repository, Which},
};

fn secrets<'a>(setting: &'a Setting, found: &mut Vec<&'a str>) {
    match (setting.secret(), &setting.node) {
        (Some(Secret::Stored(name)), _) => found.push(name),
        (_, Node::List(items)) => items.iter().for_each(|item| secrets(item, found)),
        (_, Node::Table(entries)) => entries.iter().for_each(|entry| secrets(&entry.value, found)),
        _ => {}
    }
}

/// The published revisions go, and are published there. Says what was done, in a line for each.
pub fn transfer(name: &str, from: &Repository, to: &Repository) -> Result<Vec<String>> {
    if from.is_same(to) {
        return Err(Error::at(name, "it is in that repository already"));
    }
    let first = from.find(name).and_then(|_| from.load(name, "/".as_ref(), Which::Published))?;
    let bundle = Bundle::gather(&first, from).map_err(|problems| Error::at(name, problems))?;
    to.atomically(|| {
        let mut said = Vec::new();
        for unit in bundle.units.iter().rev() {
            let Home::Stored { revision, .. } = unit.document.home else {
                said.push(format!("{} is a file, and stays where it is.", unit.document.label()));
                continue;
            };
            let (name, mut named) = (&unit.document.name, Vec::new());
            to.import_from(
                &unit.document,
                &format!("revision {revision} of {}", from.site.repository.display()),
                true,
            )?;
            said.push(format!("Transferred and published {name}."));
            secrets(&unit.project.root, &mut named);
            for secret in named {
                said.push(format!(
                    "The secret {secret} {}.",
                    if from.lend_secret(secret, to)? { "went along" } else { "is the one that was there" }
                ));
            }
        }
        Ok(said)
    })
}
