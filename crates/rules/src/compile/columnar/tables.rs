//! Tables whose keys and values are the same for all rows.

use std::sync::Arc;

use hashbrown::HashMap;
use rowstep_core::{TextPosition, Value};

use super::{Meaning, Object, Term, TermKind, Translation, Translator, variables::Region};
use crate::{
    compile::{
        FallbackReason,
        ast::{Expr, ExprKind, TableField},
    },
    eval::operators::canonical_key,
    lua_library,
};

/// A table that holds itself would otherwise be copied without end.
const MAX_NESTED_TABLES: usize = 20_000;

const NOT_CONSTANT: &str = "a table that is not constant";

/// A map in which equal values are the same key, as they are in a table of the VM.
pub(crate) struct KeyMap<T> {
    by_text: HashMap<String, T>,
    by_integer: HashMap<i64, T>,
    others: Vec<(Value<'static>, T)>,
}

impl<T> KeyMap<T> {
    fn new() -> KeyMap<T> {
        KeyMap {
            by_text: HashMap::new(),
            by_integer: HashMap::new(),
            others: Vec::new(),
        }
    }

    fn get(&self, key: Value) -> Option<&T> {
        match canonical_key(key) {
            Value::Text(text) => self.by_text.get(&*text),
            Value::Integer(number) => self.by_integer.get(&number),
            key => {
                let (_, item) = self.others.iter().rfind(|(known, _)| *known == key)?;
                Some(item)
            }
        }
    }

    fn insert(&mut self, key: Value<'static>, item: T) {
        match canonical_key(key) {
            Value::Text(text) => _ = self.by_text.insert(text.into_owned(), item),
            Value::Integer(number) => _ = self.by_integer.insert(number, item),
            key => self.others.push((key, item)),
        }
    }

    fn try_map<U>(&self, mut convert: impl FnMut(&T) -> Option<U>) -> Option<KeyMap<U>> {
        let mut map = KeyMap::new();
        for (key, item) in &self.by_text {
            map.by_text.insert(key.clone(), convert(item)?);
        }
        for (key, item) in &self.by_integer {
            map.by_integer.insert(*key, convert(item)?);
        }
        for (key, item) in &self.others {
            map.others.push((key.clone(), convert(item)?));
        }
        Some(map)
    }
}

/// A table during the translation.
pub(super) struct Table<'a> {
    fields: KeyMap<Field<'a>>,
    /// The region that has made the table.
    region: Region,
}

#[derive(Clone)]
enum Field<'a> {
    Constant(Value<'static>),
    Object(Object<'a>),
}

/// A table in a plan. It has values under its last key, and tables under any keys before that.
pub(crate) enum ConstantTable {
    Values(KeyMap<Value<'static>>),
    Tables(KeyMap<ConstantTable>),
}

impl ConstantTable {
    /// `None` if a key before the last leads to nil, which is an error in Lua.
    pub fn get<'a>(&'a self, keys: &[Value]) -> Option<Value<'a>> {
        let (key, further_keys) = keys.split_first()?;
        match self {
            ConstantTable::Values(values) => Some(
                values
                    .get(key.borrowed())
                    .map_or(Value::Null, Value::borrowed),
            ),
            ConstantTable::Tables(tables) => tables.get(key.borrowed())?.get(further_keys),
        }
    }
}

impl<'a> Translator<'a> {
    pub(super) fn table(&mut self, fields: &'a [TableField]) -> Translation<Object<'a>> {
        let mut map = KeyMap::new();
        let mut items = Vec::new();

        for field in fields {
            let position = field.value.position;
            let key = field
                .key
                .as_ref()
                .map(|key| self.constant_key(key))
                .transpose()?;
            let value = to_field(self.expr(&field.value)?, position)?;
            match key {
                Some(key) => map.insert(key, value),
                None => items.push((value, position)),
            }
        }

        for (index, (item, position)) in (1..).zip(items) {
            // Lua leaves open which of the two values such a key gets.
            if map.get(Value::Integer(index)).is_some() {
                return FallbackReason::at(position, "a table that sets a key twice");
            }
            map.insert(Value::Integer(index), item);
        }

        self.tables.push(Table {
            fields: map,
            region: self.variables.region,
        });
        Ok(Object::Table(self.tables.len() - 1))
    }

    fn constant_key(&mut self, key: &'a Expr) -> Translation<Value<'static>> {
        match self.term(key)?.kind {
            TermKind::Constant(Value::Null | Value::Float(_)) => {
                FallbackReason::at(key.position, NOT_CONSTANT)
            }
            TermKind::Constant(value) => Ok(value),
            _ => FallbackReason::at(key.position, NOT_CONSTANT),
        }
    }

    /// Translates `table[key] = value`.
    pub(super) fn store(
        &mut self,
        table: &'a Expr,
        key: &'a Expr,
        value: Meaning<'a>,
    ) -> Translation<()> {
        let position = table.position;
        let Meaning::Object(Object::Table(index)) = self.expr(table)? else {
            return FallbackReason::at(position, NOT_CONSTANT);
        };
        if self.tables[index].region != self.variables.region {
            return FallbackReason::at(position, NOT_CONSTANT);
        }

        let key = self.constant_key(key)?;
        self.tables[index]
            .fields
            .insert(key, to_field(value, position)?);
        Ok(())
    }

    /// Translates `table[key]`, where `table` may be such an expression too.
    pub(super) fn index(
        &mut self,
        mut table: &'a Expr,
        last_key: &'a Expr,
    ) -> Translation<Meaning<'a>> {
        let position = table.position;
        let mut keys = vec![last_key];
        while let ExprKind::Index { table: outer, key } = &table.kind {
            keys.push(key);
            table = outer;
        }

        let mut meaning = self.expr(table)?;
        while let Some(key) = keys.pop() {
            let key = self.term(key)?;
            meaning = match (meaning, key.as_constant()) {
                (Meaning::Object(object), Some(key)) => self.member(object, key, position)?,
                (Meaning::Object(Object::Table(index)), None) => {
                    let mut terms = vec![key];
                    for key in keys.into_iter().rev() {
                        terms.push(self.term(key)?);
                    }
                    return self.entry(index, terms, position);
                }
                _ => return FallbackReason::at(position, NOT_CONSTANT),
            };
        }
        Ok(meaning)
    }

    /// What an object has under a constant key.
    pub(super) fn member(
        &self,
        object: Object<'a>,
        key: &Value,
        position: TextPosition,
    ) -> Translation<Meaning<'a>> {
        match (object, key) {
            (Object::Table(index), _) => Ok(match self.tables[index].fields.get(key.borrowed()) {
                Some(Field::Constant(value)) => Meaning::Value(Term::constant(value.clone())),
                Some(Field::Object(object)) => Meaning::Object(*object),
                None => Meaning::nil(),
            }),
            (Object::Global(library), Value::Text(name)) => {
                if let Some(function) = lua_library::find_function(library, name) {
                    return Ok(Meaning::Object(Object::Library(function)));
                }
                match lua_library::find_constant(library, name) {
                    Some(value) => Ok(Meaning::Value(Term::constant(value))),
                    None => FallbackReason::at(position, format!("`{library}.{name}`")),
                }
            }
            _ => FallbackReason::at(position, NOT_CONSTANT),
        }
    }

    fn entry(
        &mut self,
        index: usize,
        keys: Vec<Term>,
        position: TextPosition,
    ) -> Translation<Meaning<'a>> {
        let mut tables_left = MAX_NESTED_TABLES;
        let Some(table) = self.constant_table(index, keys.len(), &mut tables_left) else {
            return FallbackReason::at(position, "a table or a function that is chosen by a key");
        };

        self.leaves_errors_to_vm = true;
        let kind = TermKind::Entry(Arc::new(table), keys);
        Ok(Meaning::Value(Term::new(kind, position)))
    }

    /// `None` unless the table has its values exactly `depth` keys deep.
    fn constant_table(
        &self,
        index: usize,
        depth: usize,
        tables_left: &mut usize,
    ) -> Option<ConstantTable> {
        *tables_left = tables_left.checked_sub(1)?;
        let fields = &self.tables[index].fields;

        if depth == 1 {
            let values = fields.try_map(|field| match field {
                Field::Constant(value) => Some(value.clone()),
                Field::Object(_) => None,
            })?;
            return Some(ConstantTable::Values(values));
        }

        let tables = fields.try_map(|field| match field {
            Field::Object(Object::Table(inner)) => {
                self.constant_table(*inner, depth - 1, tables_left)
            }
            _ => None,
        })?;
        Some(ConstantTable::Tables(tables))
    }
}

fn to_field(meaning: Meaning, position: TextPosition) -> Translation<Field> {
    match meaning {
        Meaning::Object(object) => Ok(Field::Object(object)),
        Meaning::Value(Term {
            kind: TermKind::Constant(value),
            ..
        }) => Ok(Field::Constant(value)),
        Meaning::Value(_) => FallbackReason::at(position, NOT_CONSTANT),
    }
}
