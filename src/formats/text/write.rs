//! Rows as lines of delimited text, and the target that those lines go to.

use std::{
    fs::File,
    io::{self, Read, Seek},
};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::Syntax;
use crate::{
    flow::{Block, Builder, Error, Fate, Misfit, Rename, Result, Store, Target},
    formats::{InputFile, Landing, Packing, packing::Packer},
    model::{Column, Columns, Type, Value},
};

/// How a file is written.
#[derive(Clone)]
pub struct Style {
    pub syntax: Syntax,
    pub quotes_all: bool,
    /// What is written after each line.
    pub line_end: String,
    pub encoding: &'static Encoding,
    pub has_bom: bool,
    /// The lines above the header.
    pub title: Option<String>,
    pub has_header: bool,
    pub packing: Packing,
    pub appends: bool,
}

impl Default for Style {
    fn default() -> Style {
        Style {
            syntax: Syntax::default(),
            quotes_all: false,
            line_end: "\n".into(),
            encoding: UTF_8,
            has_bom: false,
            title: None,
            has_header: true,
            packing: Packing::None,
            appends: false,
        }
    }
}

impl Style {
    fn is_wide(&self) -> bool {
        [UTF_16LE, UTF_16BE].contains(&self.encoding)
    }

    /// Nothing if the encoding lacks one of its characters, or would read it back as another.
    pub fn encode(&self, text: &str) -> Option<Vec<u8>> {
        if self.is_wide() {
            let bytes = if self.encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
            return Some(text.encode_utf16().flat_map(bytes).collect());
        }
        let (bytes, _, is_lacking) = self.encoding.encode(text);
        (!is_lacking && self.encoding.decode_without_bom_handling(&bytes).0 == text).then(|| bytes.into_owned())
    }

    /// Fails with the number of a value that cannot be written, and why. `usual` is as `Syntax::as_usual` gives it.
    #[inline]
    fn join<'a>(
        &self,
        values: impl Iterator<Item = Value<'a>>,
        usual: Option<char>,
        line: &mut String,
    ) -> std::result::Result<(), (usize, String)> {
        line.clear();
        for (at, value) in values.enumerate() {
            let start = line.len();
            match usual {
                Some(delimiter) => value.write_field(delimiter, line),
                None => self.syntax.write(&value, self.quotes_all, line).map_err(|reason| (at, reason.to_owned()))?,
            }
            if self.encoding != UTF_8 && !line[start..].is_ascii() && self.encode(&line[start..]).is_none() {
                return Err((at, format!("{} lacks one of its characters", self.encoding.name())));
            }
            match usual {
                Some(delimiter) => line.push(delimiter),
                None => line.push_str(self.syntax.delimiter.text()),
            }
        }
        line.truncate(line.len().saturating_sub(self.syntax.delimiter.len()));
        Ok(())
    }

    fn usual(&self) -> Option<char> {
        self.syntax.as_usual().filter(|_| !self.quotes_all)
    }

    /// The structure of lines: one text column, whose name is the header.
    pub fn line_columns(&self, columns: &Columns) -> std::result::Result<Columns, String> {
        let mut header = String::new();
        let joined = self.join(columns.names().map(Value::text), self.usual(), &mut header);
        joined.or_else(|(at, reason)| {
            if self.has_header { Err(format!("the name `{}`: {reason}", columns[at].name)) } else { Ok(()) }
        })?;
        Ok([Column::new(header, Type::Text)].into_iter().collect())
    }

    pub fn lines(&self, block: &Block, line_columns: &Columns) -> Result<Block> {
        let (cells, mut lines, mut line, usual) =
            (block.all_cells(), Builder::new(Type::Text, block.len()), String::new(), self.usual());
        for row in 0..block.len() {
            self.join(cells.iter().map(|cells| cells.get(row)), usual, &mut line).map_err(|(at, reason)| {
                Error::at(block.origin(row), Misfit::of_cell(&block.columns()[at].name, &cells[at].get(row), reason))
            })?;
            lines.push(&Value::text(&line));
        }
        block.with(line_columns.clone(), vec![lines.finish()?])
    }

    fn write(&self, text: &str, packer: &mut Packer) -> io::Result<()> {
        match self.encoding == UTF_8 {
            true => packer.write(text.as_bytes()),
            false => {
                packer.write(&self.encode(text).ok_or_else(|| io::Error::other("the encoding lacks a character"))?)
            }
        }
    }

    /// All that stands above the first row.
    fn head(&self, header: &str) -> String {
        let lines = self.title.iter().flat_map(|title| title.lines()).chain(self.has_header.then_some(header));
        lines.fold(String::from(if self.has_bom || self.is_wide() { "\u{feff}" } else { "" }), |head, line| {
            head + line + &self.line_end
        })
    }
}

pub struct Lines {
    style: Style,
    header: String,
    store: Store,
    label: String,
    landing: Landing,
    packer: Packer,
    /// Rows that are to be appended wait here, since the file may grow until the run lands.
    waiting: Option<File>,
    text: String,
}

impl Lines {
    pub fn open(store: &Store, label: String, style: &Style, header: &str) -> Result<Lines> {
        let open = || {
            let (mut landing, waiting) = (Landing::open(store)?, style.appends.then(tempfile::tempfile).transpose()?);
            let mut packer = style.packing.start(waiting.as_ref().unwrap_or(landing.writer().get_ref()))?;
            (!style.appends).then(|| style.write(&style.head(header), &mut packer)).transpose()?;
            let (style, header, store, label) = (style.clone(), header.to_owned(), store.clone(), label.clone());
            Ok(Lines { style, header, store, label, landing, packer, waiting, text: String::new() })
        };
        open().map_err(|error| Error::io(&label, &error))
    }

    /// What must stand between the old file's bytes and the new rows. Fails if its header is another.
    fn joint(&self, path: &std::path::Path) -> io::Result<&str> {
        let (style, old) = (&self.style, InputFile { name: self.label.clone(), path: Some(path.to_owned()), size: 0 });
        let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new();
        decoder.encoding(Some(style.encoding).filter(|own| *own != UTF_8)).utf8_passthru(true).strip_bom(true);
        let (mut old, mut start) = (decoder.build(old.open().map_err(io::Error::other)?.0), Vec::new());
        (&mut old).take((self.header.len() + (1 << 20)) as u64).read_to_end(&mut start)?;
        let is_header = |at: usize| {
            let (before, after) = (&start[..at], &start[at + self.header.len()..]);
            (at == 0 || style.title.is_some() && before.ends_with(style.line_end.as_bytes()))
                && (after.is_empty()
                    || [&*style.line_end, "\n", "\r"].iter().any(|end| after.starts_with(end.as_bytes())))
        };
        if style.has_header && !memchr::memmem::find_iter(&start, &self.header).any(is_header) {
            return Err(io::Error::other(format!("rows can be appended only under the header {}", self.header)));
        }
        let mut end = start;
        while (&mut old).take(1 << 20).read_to_end(&mut end)? > 0 {
            end.drain(..end.len().saturating_sub(64));
        }
        let is_ended = end.is_empty()
            || end.ends_with(style.line_end.as_bytes())
            || style.syntax.line_end.is_none() && end.ends_with(b"\n");
        Ok(if is_ended { "" } else { &style.line_end })
    }

    fn append(&mut self, mut rows: File) -> io::Result<()> {
        let before = match (self.landing.keep_old()?, &self.store) {
            (1.., Store::File(path)) => self.joint(path)?.to_owned(),
            _ => self.style.head(&self.header),
        };
        if !before.is_empty() {
            let mut packer = self.style.packing.start(self.landing.writer().get_ref())?;
            self.style.write(&before, &mut packer).and_then(|()| packer.finish())?;
        }
        rows.rewind().and_then(|()| io::copy(&mut rows, self.landing.writer())).map(drop)
    }
}

impl Target for Lines {
    fn write(&mut self, lines: &Block) -> Result<Option<Fate>> {
        let cells = lines.cells(0);
        self.text.clear();
        (0..lines.len()).for_each(|row| self.text.extend([&*cells.get(row).into_text(), &self.style.line_end]));
        let written = self.style.write(&self.text, &mut self.packer);
        written.map(|()| Some(Fate::default())).map_err(|error| Error::io(&self.label, &error))
    }

    fn prepare(&mut self) -> Result<Option<Rename>> {
        let appended = self.packer.finish().and_then(|()| self.waiting.take().map_or(Ok(()), |rows| self.append(rows)));
        appended.and_then(|()| self.landing.prepare()).map_err(|error| Error::io(&self.label, &error))
    }

    fn commit(self: Box<Self>) -> Result<()> {
        self.landing.commit().map_err(|error| Error::io(&self.label, &error))
    }
}

/// A block's rows as lines with commas.
pub fn as_csv(block: &Block, has_header: bool) -> String {
    let header = has_header.then(|| block.columns().names().map(Value::text).collect());
    let rows = header.into_iter().chain((0..block.len()).map(|row| block.row(row)));
    rows.map(|row| crate::flow::Reject::record(&row) + "\n").collect()
}
