//! `text-sink`: writes rows as a delimited file.

use std::sync::Arc;

use crate::{
    components::{
        Component, Family, INPUT, Kind, Settings,
        delimiting::{ESCAPE, NULL, QUOTE},
        prepare,
    },
    flow::{self, Checked, Destination, Emit, Output, Parents, Run, Step, Store, Target, describe_io, each_block},
    formats::{
        Packing,
        text::{Lines, Style},
    },
    model::{Columns, Problem, Problems, Property, Shape},
};

pub const KIND: Kind = Kind {
    name: "text-sink",
    classic: &["Text Data Sink"],
    family: Family::Sink,
    summary: "Writes a delimited file, whole or not at all.",
    own_properties: &[
        INPUT,
        Property::required(
            "path",
            Shape::Path,
            "The file to write, packed if it ends in .gz or .zst, or - for standard output.",
        ),
        Property::optional("delimiter", Shape::Text, ",", "What stands between fields, or \"tab\"."),
        Property::optional("header", Shape::Flag, "true", "Whether a line names the columns."),
        Property::optional(
            "append",
            Shape::Flag,
            "false",
            "Whether rows are added to the file, which must then have the same header.",
        ),
        Property::optional("title", Shape::Text, "none", "Lines of your own above the header."),
        Property::optional("encoding", Shape::Text, "utf-8", "Such as windows-1252 or utf-16le."),
        Property::optional(
            "bom",
            Shape::Flag,
            "false",
            "Whether UTF-8 starts with a byte order mark, as Excel wants. UTF-16 always does.",
        ),
        Property::optional("line_end", Shape::Text, "lf", "What ends a row: lf, crlf, cr or other text."),
        QUOTE,
        Property::optional(
            "quote_all",
            Shape::Flag,
            "false",
            "Whether every value but NULL is quoted, and not only where needed.",
        ),
        ESCAPE,
        NULL,
    ],
    can_reject: false,
    prepare: prepare::<TextSink>,
};

struct TextSink {
    name: String,
    store: Store,
    style: Style,
}

impl Component for TextSink {
    type Facts = ();

    fn read(settings: &Settings) -> Result<TextSink, Problems> {
        let (name, store) = match settings.path()? {
            (name, _) if name == "-" || name == "/dev/stdout" => ("standard output".to_owned(), Store::Stdout),
            (name, path) => (name, Store::File(Store::real_path(&path))),
        };
        let (is_on, usual) = (|key| settings.flag(key) == Some(true), Style::default());
        let style = Style {
            syntax: settings.syntax()?,
            quotes_all: is_on("quote_all"),
            line_end: settings.line_end()?.map_or(usual.line_end, |end| end.text().to_owned()),
            encoding: settings.encoding()?.unwrap_or(usual.encoding),
            has_bom: is_on("bom"),
            title: settings.text("title")?,
            has_header: settings.flag("header") != Some(false),
            packing: Packing::of_name(&name).0,
            appends: is_on("append"),
        };
        let own = [
            ("title", style.title.as_deref().unwrap_or_default()),
            ("bom", if style.has_bom { "\u{feff}" } else { "" }),
        ];
        let marks = [("delimiter", style.syntax.delimiter.text()), ("line_end", &style.line_end)];
        let unfit = own.into_iter().chain(marks).find_map(|(key, text)| style.encode(text).is_none().then_some(key));
        match unfit {
            Some(key) => Err(Problem::of(key, format!("cannot be written in {}", style.encoding.name())).into()),
            None => Ok(TextSink { name, store, style }),
        }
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
        Ok(Arc::new(Writable { lines: self.style.line_columns(&inputs[0]).map_err(Problem::new)?, sink: self }))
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
            let block = self.sink.style.lines(block, &self.lines)?;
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
        match (&self.sink.store, self.sink.style.appends) {
            (Store::Stdout, _) => "prints to",
            (_, true) => "adds rows to",
            (_, false) => "replaces",
        }
    }

    fn open(&self, _: &Run, _: flow::Terms) -> flow::Result<Box<dyn Target>> {
        Ok(Box::new(Lines::open(&self.sink.store, self.label(), &self.sink.style, &self.lines[0].name)?))
    }
}
