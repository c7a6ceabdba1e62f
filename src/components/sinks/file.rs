//! What every sink of a file does, whatever its format.

use std::{path::Path, sync::Arc};

use crate::{
    components::Settings,
    flow::{self, Checked, Destination, Emit, Error, Rehearsal, Run, Step, Store, Target, describe_io, each_block},
    formats::{Landing, Writer},
    model::{Columns, Problem, Problems, Property, Shape},
};

pub const PATH: Property = Property::required(
    "path",
    Shape::Path,
    "The file to write, packed if it ends in .gz or .zst, or - for standard output.",
);
pub const ENCODING: Property =
    Property::optional("encoding", Shape::Text, "utf-8", "Such as windows-1252 or utf-16le.");

/// `read` takes the settings, and gives what makes the writer once the input's structure is known.
pub fn prepare<M: FnOnce(&Columns) -> Result<Box<dyn Writer>, Problems>>(
    settings: &Settings,
    inputs: Option<&[Columns]>,
    read: impl FnOnce(&Settings) -> Result<M, Problems>,
) -> Result<Option<Arc<dyn Checked>>, Problems> {
    let (name, store) = match settings.path()? {
        (name, _) if name == "-" || name == "/dev/stdout" => ("standard output".to_owned(), Store::Stdout),
        (name, path) => (name, Store::File(Store::real_path(&path))),
    };
    let make = read(settings)?;
    if let Store::File(path) = &store {
        let folder = path.parent().unwrap_or(path);
        let lack =
            folder.metadata().err().map(|error| format!("the folder {}: {}", folder.display(), describe_io(&error)));
        if let Some(message) = lack.or_else(|| path.is_dir().then(|| format!("{} is a folder", path.display()))) {
            return Err(Problem::of("path", message).outside().into());
        }
    }
    let Some([columns, ..]) = inputs else { return Ok(None) };
    Ok(Some(Arc::new(Writable {
        name,
        store,
        appends: settings.is_on("append"),
        writer: make(columns)?,
        columns: columns.clone(),
    })))
}

struct Writable {
    name: String,
    store: Store,
    appends: bool,
    writer: Box<dyn Writer>,
    columns: Columns,
}

impl Checked for Writable {
    fn outputs(&self) -> Vec<Columns> {
        vec![self.columns.clone()]
    }

    fn destination(&self) -> Option<&dyn Destination> {
        Some(self)
    }

    fn open(self: Arc<Self>, run: &Run) -> flow::Result<Box<dyn Step>> {
        Ok(each_block(run, move |block, _| Emit::stored(block, self.writer.stored(block)?)))
    }
}

impl Destination for Writable {
    fn store(&self) -> Store {
        self.store.clone()
    }

    fn label(&self) -> String {
        self.name.clone()
    }

    fn effect(&self) -> &'static str {
        match (&self.store, self.appends) {
            (Store::Stdout, _) => "prints to",
            (_, true) => "adds rows to",
            (_, false) => "replaces",
        }
    }

    fn open(&self, _: &Run, _: flow::Terms) -> flow::Result<Box<dyn Target>> {
        self.writer.open(Landing::for_sink(&self.name, &self.store)?)
    }

    fn rehearse(&self, _: &Run, _: flow::Terms, folder: &Path) -> flow::Result<Rehearsal> {
        let real = if let Store::File(path) = &self.store { Some(path) } else { None };
        let copy = folder.join(Path::new(&self.name).file_name().unwrap_or_default());
        if let Some(real) = real.filter(|real| real.is_file() || !real.exists()) {
            let access = if real.exists() { real } else { real.parent().unwrap_or(real) };
            rustix::fs::access(access, rustix::fs::Access::WRITE_OK)
                .map_err(Into::into)
                .and_then(|()| if self.appends && real.exists() { std::fs::copy(real, &copy) } else { Ok(0) })
                .map_err(|error| Error::io(&self.name, &error))?;
        }
        let target = self.writer.open(Landing::for_sink(&self.name, &Store::File(copy.clone()))?)?;
        Ok(Rehearsal::Copied(target, Some(copy).filter(|_| !self.appends && real.is_some_and(|real| real.is_file()))))
    }
}
