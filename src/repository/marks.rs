//! The load marks of file targets, which have nowhere to keep them themselves.

use super::{Lock, Repository, Site};
use crate::flow::{Cancel, Ledger, Mark, MarkKey, Result};

impl Repository {
    /// Waits until no other run has this mark.
    pub(super) fn lock_mark(&self, key: &MarkKey, cancel: &Cancel) -> Result<Lock> {
        loop {
            if let Ok(lock) = self.lock(&format!("mark-{}", key.id), false)? {
                return self.settle_killed_runs().map(|()| lock);
            }
            cancel.check()?;
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
    }

    pub(super) fn marks(&self, key: &MarkKey) -> Result<Vec<(String, Mark)>> {
        let sql = "SELECT id, state FROM marks WHERE (id = ?1 OR family = ?2) AND run IS NULL AND client = ?3";
        let read = |(id, state): (String, String)| {
            Ok((
                id,
                serde_json::from_str(&state)
                    .map_err(|error| self.refusal(format!("a load mark is damaged: {error}")))?,
            ))
        };
        self.rows(sql, (&key.id, &key.family, self.client()), |row| row.try_into())?.into_iter().map(read).collect()
    }

    /// With a run, the mark is only owed.
    pub(super) fn add_mark(&self, key: &MarkKey, mark: &Mark, run: Option<i64>) -> Result<()> {
        let state = serde_json::to_string(mark).map_err(|error| self.refusal(error))?;
        self.execute("INSERT INTO marks VALUES (?1, ?2, ?3, ?4, ?5)", (&key.id, &key.family, state, run, self.client()))
            .map(drop)
    }

    /// Has the marks that a run owes count, or drops them.
    pub(super) fn settle_marks(&self, run: i64, has_landed: bool) -> Result<()> {
        if has_landed {
            let is_replaced = "EXISTS (SELECT 1 FROM marks n WHERE n.run = ?1 AND n.client = marks.client AND (n.id = marks.id OR n.family = marks.family))";
            self.execute(&format!("DELETE FROM marks WHERE run IS NULL AND {is_replaced}"), [run])?;
            self.execute("UPDATE marks SET run = NULL WHERE run = ?1", [run])?;
        }
        self.execute("DELETE FROM marks WHERE run = ?1", [run]).map(drop)
    }
}

impl Ledger for Site {
    fn marks(&self, key: &MarkKey) -> Result<Vec<(String, Mark)>> {
        if self.repository.exists() { Repository::open(self)?.marks(key) } else { Ok(Vec::new()) }
    }

    fn set_mark(&self, key: &MarkKey, mark: Option<&Mark>) -> Result<()> {
        let repository = Repository::open(self)?;
        let _lock = repository.lock_mark(key, &Cancel::default())?;
        repository.atomically(|| {
            repository.execute(
                "DELETE FROM marks WHERE (id = ?1 OR family = ?2) AND client = ?3",
                (&key.id, &key.family, repository.client()),
            )?;
            mark.map_or(Ok(()), |mark| repository.add_mark(key, mark, None))
        })
    }
}
