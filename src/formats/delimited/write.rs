//! Rows as lines of delimited text, and the target that those lines go to.

use std::io::Write;

use crate::{
    flow::{Block, Builder, Error, Fate, Rename, Result, Store, Target},
    formats::Landing,
    model::{Column, Columns, Type, Value},
};

#[inline]
fn join<'a>(values: impl Iterator<Item = Value<'a>>, delimiter: char, line: &mut String) {
    line.clear();
    for value in values {
        value.write_field(delimiter, line);
        line.push(delimiter);
    }
    line.pop();
}

/// The structure of lines: one text column, whose name is the header.
pub fn line_columns(columns: &Columns, delimiter: char) -> Columns {
    let mut header = String::new();
    join(columns.names().map(Value::text), delimiter, &mut header);
    [Column::new(header, Type::Text)].into_iter().collect()
}

pub fn lines(block: &Block, line_columns: &Columns, delimiter: char) -> Result<Block> {
    let (cells, mut lines, mut line) = (block.all_cells(), Builder::new(Type::Text, block.len()), String::new());
    for row in 0..block.len() {
        join(cells.iter().map(|cells| cells.get(row)), delimiter, &mut line);
        lines.push(&Value::text(&line));
    }
    block.with(line_columns.clone(), vec![lines.finish()?])
}

pub struct Lines {
    landing: Landing,
    label: String,
}

impl Lines {
    pub fn open(store: &Store, label: String, header: Option<&str>) -> Result<Lines> {
        let failed = |error| Error::io(&label, &error);
        let mut landing = Landing::open(store).map_err(failed)?;
        header.map_or(Ok(()), |header| writeln!(landing.writer(), "{header}")).map_err(failed)?;
        Ok(Lines { landing, label })
    }
}

impl Target for Lines {
    fn write(&mut self, lines: &Block) -> Result<Option<Fate>> {
        let (cells, file) = (lines.cells(0), self.landing.writer());
        let written = (0..lines.len()).try_for_each(|row| {
            file.write_all(cells.get(row).into_text().as_bytes()).and_then(|()| file.write_all(b"\n"))
        });
        written.map(|()| Some(Fate::default())).map_err(|error| Error::io(&self.label, &error))
    }

    fn prepare(&mut self) -> Result<Option<Rename>> {
        self.landing.prepare().map_err(|error| Error::io(&self.label, &error))
    }

    fn commit(self: Box<Self>) -> Result<()> {
        self.landing.commit().map_err(|error| Error::io(&self.label, &error))
    }
}

/// A block's rows as lines with commas.
pub fn as_csv(block: &Block, has_header: bool) -> String {
    let header = has_header.then(|| line_columns(block.columns(), ',')[0].name.clone() + "\n");
    let (cells, mut text) = (block.all_cells(), header.unwrap_or_default());
    for row in 0..block.len() {
        for (at, cells) in cells.iter().enumerate() {
            text.push_str(if at > 0 { "," } else { "" });
            cells.get(row).write_field(',', &mut text);
        }
        text.push('\n');
    }
    text
}
