//! Reading a document into the tables of its model.

use std::{rc::Rc, sync::Arc};

use hashbrown::HashMap;

use super::{
    document::{Dialect, Document, Element, Step},
    flat,
    model::{Model, Part, ROW_ID},
};
use crate::{
    flow::{Block, Cancel, Emit, Misfit, Reject, Result, Run, Source},
    formats::{Filling, InputFile, Typing},
    model::{Declared, Value, spelling::Habits},
};

/// Where the rows go.
pub trait Loaded {
    /// Whether the table with this number in `Model::all` is needed.
    fn wants(&self, table: usize) -> bool;

    fn take(&mut self, table: usize, rows: Block) -> Result<()>;
}

struct Table {
    typing: Typing,
    filling: Filling,
    waiting: usize,
    count: i64,
}

struct Open {
    /// Its table and its number there.
    row: Option<(usize, i64)>,
    children: Vec<(usize, Vec<flat::Row>)>,
}

struct Loading<'a> {
    model: &'a Model,
    dialect: Dialect,
    source: Arc<Source>,
    tables: Vec<Table>,
    out: &'a mut dyn Loaded,
    rejects: Vec<Reject>,
}

impl Loading<'_> {
    fn flush(&mut self, at: usize) -> Result<()> {
        let table = &mut self.tables[at];
        table.waiting = 0;
        let fresh = Filling::new(&self.source, [&table.typing.columns], 0);
        let Emit { outputs, rejects, .. } = std::mem::replace(&mut table.filling, fresh).finish()?;
        self.rejects.extend(rejects);
        outputs.into_iter().try_for_each(|(_, output)| self.out.take(at, output.block))
    }

    fn add(&mut self, at: usize, line: u64, values: &[Value]) -> Result<()> {
        self.tables[at].filling.row(0, line, values);
        self.tables[at].waiting += 1;
        if self.tables[at].waiting == Run::RUN_BLOCK { self.flush(at) } else { Ok(()) }
    }

    fn values<'a>(
        &self,
        element: &'a Element,
        (table, id): (usize, i64),
        parent: Option<(usize, i64)>,
    ) -> std::result::Result<Vec<Value<'a>>, Misfit> {
        let typing = &self.tables[table].typing;
        let mut values = vec![Value::Null; typing.columns.len()];
        let parent = parent.and_then(|(parent, id)| Some((self.model.column(table, &Part::Parent(parent))?, id)));
        for (at, id) in typing.columns.position_in_any_case(ROW_ID).map(|at| (at, id)).into_iter().chain(parent) {
            values[at] = Value::Integer(id);
        }
        let attributes = element.attributes.iter().map(|(name, value)| (Part::Attribute(name.clone()), &**value));
        for (part, text) in attributes.chain(element.text(self.dialect.trim).map(|text| (Part::Text, text))) {
            if let Some(at) = self.model.column(table, &part) {
                values[at] = typing.read(at, &text.into())?;
            }
        }
        Ok(values)
    }
}

/// Gives the elements that were left out, since a value did not fit the type that the model pins.
pub fn load(
    file: &InputFile,
    dialect: Dialect,
    model: &Model,
    habits: &Habits,
    cancel: &Cancel,
    out: &mut dyn Loaded,
) -> Result<Vec<Reject>> {
    let (source, view) = (Arc::new(Source::File(file.name.clone())), model.tables.len());
    let table = |(_, columns): (String, crate::model::Columns)| {
        let typing = Typing::new(columns.iter().cloned().map(Declared::from).collect::<Vec<_>>().iter(), habits);
        Table { filling: Filling::new(&source, [&columns], 0), typing, waiting: 0, count: 0 }
    };
    let (tables, flattens) = (model.all().into_iter().map(table).collect(), out.wants(view));
    let flat: HashMap<(usize, usize), usize> = model.flat().into_iter().map(|(from, _)| from).zip(0..).collect();
    let mut loading = Loading { model, dialect, source: source.clone(), tables, out, rejects: Vec::new() };
    let (mut document, mut open, mut known) =
        (Document::open(file, dialect)?, Vec::<Open>::new(), HashMap::<String, _>::new());
    while let Some(step) = document.step()? {
        cancel.check()?;
        let Step::Closed(element) = step else {
            let name = document.open.last().map_or("", |element| &element.name);
            let table = *known.entry_ref(name).or_insert_with(|| model.table(name));
            table.into_iter().for_each(|table| loading.tables[table].count += 1);
            open.push(Open { row: table.map(|table| (table, loading.tables[table].count)), children: Vec::new() });
            continue;
        };
        let Some(Open { row, children }) = open.pop() else { continue };
        let mut own = flat::Row::new();
        if let Some(row @ (table, _)) = row.filter(|(table, _)| flattens || loading.out.wants(*table)) {
            match loading.values(&element, row, open.last().and_then(|parent| parent.row)) {
                Ok(values) => {
                    loading.out.wants(table).then(|| loading.add(table, element.line, &values)).transpose()?;
                    let values = values.into_iter().enumerate().filter(|(_, value)| flattens && !value.is_null());
                    own.extend(
                        values.filter_map(|(at, value)| Some((*flat.get(&(table, at))?, Rc::new(value.into_owned())))),
                    );
                }
                Err(misfit) => {
                    let attributes: String =
                        element.attributes.iter().map(|(name, value)| format!(" {name}={value:?}")).collect();
                    let record =
                        format!("<{}{attributes}>{}", element.name, element.text(dialect.trim).unwrap_or_default());
                    loading.tables[table].filling.reject(element.line, misfit, record);
                }
            }
        }
        match (flattens && (row.is_some() || !children.is_empty()))
            .then(|| flat::rows(own, children))
            .zip(Some(open.last_mut()))
        {
            Some((rows, Some(parent))) => parent.children.push((row.map_or(view, |(table, _)| table), rows)),
            Some((rows, None)) => {
                for row in &rows {
                    let mut values = vec![Value::Null; flat.len()];
                    row.iter().for_each(|(at, value)| values[*at] = value.borrowed());
                    loading.add(view, element.line, &values)?;
                }
            }
            None => {}
        }
    }
    (0..=view).try_for_each(|table| loading.flush(table))?;
    loading.rejects.sort_by_key(|reject| reject.origin.number);
    Ok(loading.rejects)
}
