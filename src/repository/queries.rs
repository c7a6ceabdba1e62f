//! The Content Explorer's queries. Saved ones are shared, while history and open tabs are each user's own.

use super::{Repository, user_name};
use crate::flow::Result;

const HISTORY: u32 = 500;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shelf {
    History,
    Saved,
    Open,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ShelvedQuery {
    pub name: String,
    /// What the explorer calls the connection.
    pub source: String,
    pub text: String,
}

impl Shelf {
    fn key(self) -> (&'static str, String) {
        (["history", "saved", "open"][self as usize], if self == Shelf::Saved { String::new() } else { user_name() })
    }
}

impl Repository {
    /// The newest first.
    pub fn queries(&self, shelf: Shelf) -> Result<Vec<ShelvedQuery>> {
        let sql = "SELECT name, source, text FROM queries WHERE shelf = ?1 AND owner = ?2 ORDER BY id DESC";
        self.rows(sql, shelf.key(), |row| {
            Ok(ShelvedQuery { name: row.get(0)?, source: row.get(1)?, text: row.get(2)? })
        })
    }

    /// It takes the place of the saved query with its name, or of the same query in the history.
    pub fn shelve(&self, shelf: Shelf, ShelvedQuery { name, source, text }: &ShelvedQuery) -> Result<()> {
        let (word, owner) = shelf.key();
        self.atomically(|| {
            let same = "shelf = 'saved' AND name = ?3 OR shelf = 'history' AND source = ?4 AND text = ?5";
            self.execute(
                &format!("DELETE FROM queries WHERE shelf = ?1 AND owner = ?2 AND ({same})"),
                (word, &owner, name, source, text),
            )?;
            self.execute("INSERT INTO queries VALUES (NULL, ?2, ?1, ?3, ?4, ?5)", (word, &owner, name, source, text))?;
            let old =
                "SELECT id FROM queries WHERE shelf = 'history' AND owner = ?1 ORDER BY id DESC LIMIT -1 OFFSET ?2";
            self.execute(&format!("DELETE FROM queries WHERE id IN ({old})"), (&owner, HISTORY)).map(drop)
        })
    }

    pub fn unsave(&self, name: &str) -> Result<()> {
        self.execute("DELETE FROM queries WHERE shelf = 'saved' AND name = ?1", [name]).map(drop)
    }

    pub fn keep_tabs(&self, tabs: &[ShelvedQuery]) -> Result<()> {
        self.atomically(|| {
            self.execute("DELETE FROM queries WHERE shelf = ?1 AND owner = ?2", Shelf::Open.key())?;
            tabs.iter().rev().try_for_each(|tab| self.shelve(Shelf::Open, tab))
        })
    }
}
