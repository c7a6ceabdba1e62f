//! `text-sink`: writes rows as a delimited file.

use std::sync::Arc;

use crate::{
    components::{Component, Family, INPUT, Kind, Settings, prepare},
    flow::{self, Checked, Destination, Emit, Output, Parents, Run, Step, Store, Target, describe_io, each_block},
    formats::delimited::{Lines, line_columns, lines},
    model::{Columns, Problem, Problems, Property, Shape},
};

pub const KIND: Kind = Kind {
    name: "text-sink",
    classic: &["Text Data Sink"],
    family: Family::Sink,
    summary: "Writes a delimited file, whole or not at all.",
    own_properties: &[
        INPUT,
        Property::required("path", Shape::Path, "The file to write, or - for standard output."),
        Property::optional("delimiter", Shape::Text, ",", "The character between fields, or \"tab\"."),
        Property::optional("header", Shape::Flag, "true", "Whether the first line names the columns."),
    ],
    can_reject: false,
    prepare: prepare::<TextSink>,
};

struct TextSink {
    name: String,
    store: Store,
    delimiter: char,
    has_header: bool,
}

impl Component for TextSink {
    type Facts = ();

    fn read(settings: &Settings) -> Result<TextSink, Problems> {
        let (name, store) = match settings.path("path")? {
            (name, _) if name == "-" || name == "/dev/stdout" => ("standard output".to_owned(), Store::Stdout),
            (name, path) => (name, Store::File(Store::real_path(&path))),
        };
        let delimiter = settings.delimiter()?.map_or(',', char::from);
        Ok(TextSink { name, store, delimiter, has_header: settings.flag("header") != Some(false) })
    }

    fn describe(&self) -> Result<(), Problem> {
        let Store::File(path) = &self.store else { return Ok(()) };
        let folder = path.parent().unwrap_or(path);
        let message = match folder.metadata() {
            Err(error) => format!("the folder {}: {}", folder.display(), describe_io(&error)),
            Ok(_) if path.is_dir() => format!("{} is a folder", path.display()),
            Ok(_) => return Ok(()),
        };
        Err(Problem::of("path", message).outside())
    }

    fn check(self, inputs: &[Columns], (): ()) -> Result<Arc<dyn Checked>, Problems> {
        Ok(Arc::new(Writable { lines: line_columns(&inputs[0], self.delimiter), sink: self }))
    }
}

struct Writable {
    sink: TextSink,
    lines: Columns,
}

impl Checked for Writable {
    fn outputs(&self) -> Vec<Columns> {
        Vec::new()
    }

    fn destination(&self) -> Option<&dyn Destination> {
        Some(self)
    }

    fn open(self: Arc<Self>, run: &Run) -> flow::Result<Box<dyn Step>> {
        Ok(each_block(run, move |block, _| {
            let block = lines(block, &self.lines, self.sink.delimiter)?;
            Ok(Emit { write: Some(Output { block, parents: Parents::Same }), ..Emit::default() })
        }))
    }
}

impl Destination for Writable {
    fn store(&self) -> Store {
        self.sink.store.clone()
    }

    fn label(&self) -> String {
        self.sink.name.clone()
    }

    fn effect(&self) -> &'static str {
        if self.sink.store == Store::Stdout { "prints to" } else { "replaces" }
    }

    fn open(&self, _: &Run, _: flow::Terms) -> flow::Result<Box<dyn Target>> {
        let header = self.sink.has_header.then_some(self.lines[0].name.as_str());
        Ok(Box::new(Lines::open(&self.sink.store, self.label(), header)?))
    }
}
