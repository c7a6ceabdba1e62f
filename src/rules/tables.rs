//! The tables on a calculator's lookup ports, as `uLookup` sees them.

use std::sync::Arc;

use super::operators::Answer;
use crate::{
    flow::{Block, Keyed, Keying, Loading, Result},
    model::{Columns, Type, Value},
};

/// Its first column is its key.
#[derive(Clone, Debug)]
pub struct Table {
    pub name: String,
    pub columns: Columns,
    /// Nothing before the run, when every key is a miss.
    rows: Option<Arc<Keyed>>,
}

impl Table {
    pub fn new(name: &str, columns: &Columns) -> Table {
        Table { name: name.to_owned(), columns: columns.clone(), rows: None }
    }

    pub fn loading(&self) -> Loading {
        Loading::new(
            &self.columns,
            &Keying { keys: vec![0], taken: (0..self.columns.len()).collect(), ..Keying::default() },
        )
    }

    pub fn loaded(&self, rows: Loading) -> Result<Table> {
        Ok(Table { rows: Some(Arc::new(rows.finish(&[])?)), ..self.clone() })
    }

    pub fn with_rows(&self, blocks: &[Block]) -> Result<Table> {
        let mut loading = self.loading();
        blocks.iter().try_for_each(|block| loading.add(block))?;
        self.loaded(loading)
    }
}

/// One column of a table.
#[derive(Clone, Debug)]
pub struct Finder {
    pub table: Table,
    pub column: usize,
}

impl Finder {
    /// Fails for a key that could find nothing, whatever its value.
    pub fn check_key(&self, ty: Type) -> std::result::Result<(), String> {
        let key = &self.table.columns[0];
        let differ = || format!("uLookup: the key is {ty}, and `{}` of {} is {}", key.name, self.table.name, key.ty);
        ty.join(key.ty).map(drop).ok_or_else(differ)
    }

    /// The arguments are the key, and perhaps a value for a miss.
    pub fn find<'a>(&'a self, arguments: &mut [Value<'a>]) -> Answer<'a> {
        let key = arguments.first_mut().map(std::mem::take).unwrap_or_default();
        key.ty().map(|ty| self.check_key(ty)).transpose()?;
        let found = self.table.rows.as_ref().and_then(|rows| rows.find(key, self.column));
        Ok(found.or_else(|| arguments.get_mut(1).map(std::mem::take)).unwrap_or_default())
    }
}
