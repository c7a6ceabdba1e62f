//! `parquet-source`: the rows of Parquet files, in their own types.

use super::files::{self, Files, Format, PATH};
use crate::{
    components::{Family, Kind, Settings, settings::Placing},
    flow::{self, Cancel, Error},
    formats::{InputFile, Reader, Typing, parquet::Table},
    model::{Columns, Declared, Problems, Property, Shape, plural},
};

pub const KIND: Kind = Kind {
    name: "parquet-source",
    classic: &["Parquet Input"],
    family: Family::Source,
    summary: "Reads Parquet.",
    own_properties: &[
        PATH,
        Property::optional("columns", Shape::Columns, "as the file says", "Other types for some columns, by name."),
    ],
    can_reject: true,
    prepare: |settings, _| files::prepare(settings, Parquet::new),
};

struct Parquet {
    typing: Typing,
    /// Of the first file.
    rows: u64,
}

fn place(table: &Table, name: &str, file: &InputFile) -> flow::Result<usize> {
    table.columns.require_in_any_case(name, "it").map_err(|cause| Error::at(&file.name, cause))
}

impl Parquet {
    fn new(settings: &Settings, files: &Files) -> Result<Parquet, Problems> {
        let listed = settings.columns(Placing::Name)?;
        let found = files.first(&listed, |file| {
            let table = Table::open(file)?;
            if let Some(name) = table.columns.repeated_name() {
                return Err(Error::at(&file.name, format!("it has the column `{name}` twice, letter case aside")));
            }
            let mut columns: Vec<Declared> = table.columns.iter().cloned().map(Declared::from).collect();
            listed
                .iter()
                .try_for_each(|own| place(&table, &own.column.name, file).map(|at| columns[at] = own.clone()))?;
            Ok((if columns.len() == listed.len() { listed.clone() } else { columns }, table.rows))
        })?;
        let (columns, rows) = found.unwrap_or((listed, 0));
        Ok(Parquet { typing: Typing::new(columns.iter(), &settings.habits()), rows })
    }
}

impl Format for Parquet {
    fn outputs(&self) -> Vec<Columns> {
        vec![self.typing.columns.clone()]
    }

    fn described(&self) -> String {
        format!("Parquet, {}", plural(self.rows, "row"))
    }

    fn start(&self, file: &InputFile, _: &Cancel) -> flow::Result<Box<dyn Reader>> {
        let table = Table::open(file)?;
        let places: Vec<usize> =
            self.typing.columns.names().map(|name| place(&table, name, file)).collect::<flow::Result<_>>()?;
        match (0..table.columns.len()).filter(|_| table.columns.len() > places.len()).find(|at| !places.contains(at)) {
            Some(extra) => Err(files::unexpected(file, &table.columns[extra].name)),
            None => Ok(Box::new(table.read(self.typing.clone(), places))),
        }
    }
}
