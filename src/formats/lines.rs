//! The target of every format that writes a row as one piece of text.

use std::{
    fs::File,
    io::{self, Read, Seek, Write},
    path::Path,
};

use arrow_array::cast::AsArray;
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::{InputFile, Landing, Packing, packing::Packer};
use crate::flow::{Block, Fate, Rename, Result, Store, Target};

/// What stands around the rows.
#[derive(Clone)]
pub struct Frame {
    pub encoding: &'static Encoding,
    pub has_bom: bool,
    /// The lines above the header.
    pub title: Option<String>,
    pub header: Option<String>,
    /// What stands before the line end of every row but the last.
    pub between: &'static str,
    pub line_end: String,
    /// A line below the rows.
    pub footer: Option<String>,
    pub appends: bool,
}

impl Default for Frame {
    fn default() -> Frame {
        let line_end = "\n".into();
        Frame {
            encoding: UTF_8,
            has_bom: false,
            title: None,
            header: None,
            between: "",
            line_end,
            footer: None,
            appends: false,
        }
    }
}

impl Frame {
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

    #[inline]
    pub(super) fn check(&self, text: &str) -> std::result::Result<(), String> {
        match self.encoding != UTF_8 && !text.is_ascii() && self.encode(text).is_none() {
            true => Err(format!("{} lacks one of its characters", self.encoding.name())),
            false => Ok(()),
        }
    }

    fn write(&self, text: &str, packer: &mut Packer) -> io::Result<()> {
        match self.encoding == UTF_8 {
            true => packer.write_all(text.as_bytes()),
            false => {
                packer.write_all(&self.encode(text).ok_or_else(|| io::Error::other("the encoding lacks a character"))?)
            }
        }
    }

    /// All that stands above the first row.
    fn head(&self) -> String {
        let lines = self.title.iter().flat_map(|title| title.lines()).chain(self.header.as_deref());
        let start = String::from(if self.has_bom || self.is_wide() { "\u{feff}" } else { "" });
        lines.fold(start, |head, line| head + line + &self.line_end)
    }

    /// What must stand between an old file's bytes and new rows. Fails if its header is another.
    fn joint(&self, name: &str, path: &Path) -> io::Result<&str> {
        let old = InputFile::at(name.to_owned(), path.to_owned());
        let old = old.and_then(|old| old.open_text(Some(self.encoding).filter(|own| *own != UTF_8)));
        let (mut old, mut start) = (old.map_err(io::Error::other)?.0, Vec::new());
        let (header, line_end) = (self.header.as_deref().unwrap_or_default(), self.line_end.as_bytes());
        (&mut old).take((header.len() + (1 << 20)) as u64).read_to_end(&mut start)?;
        let is_header = |at: usize| {
            let (before, after) = (&start[..at], &start[at + header.len()..]);
            (at == 0 || self.title.is_some() && before.ends_with(line_end))
                && (after.is_empty() || [line_end, b"\n", b"\r"].iter().any(|end| after.starts_with(end)))
        };
        if self.header.is_some() && !memchr::memmem::find_iter(&start, header).any(is_header) {
            return Err(io::Error::other(format!("rows can be appended only under the header {header}")));
        }
        let mut end = start;
        while (&mut old).take(1 << 20).read_to_end(&mut end)? > 0 {
            end.drain(..end.len().saturating_sub(64));
        }
        let is_usual = matches!(line_end, b"\r\n" | b"\r");
        let is_ended = end.is_empty() || end.ends_with(line_end) || is_usual && end.ends_with(b"\n");
        Ok(if is_ended { "" } else { &self.line_end })
    }
}

pub struct Lines {
    frame: Frame,
    landing: Landing,
    packer: Packer,
    /// Rows that are to be appended wait here, since the file may grow until the run lands.
    waiting: Option<File>,
    has_rows: bool,
    text: String,
}

impl Lines {
    pub fn open(landing: Landing, frame: &Frame) -> Result<Box<dyn Target>> {
        let start = || {
            let waiting = frame.appends.then(tempfile::tempfile).transpose()?;
            let mut packer = match &waiting {
                Some(file) => Packing::of_name(&landing.name).0.start(file)?,
                None => landing.packer()?,
            };
            (!frame.appends).then(|| frame.write(&frame.head(), &mut packer)).transpose().map(|_| (waiting, packer))
        };
        let (waiting, packer) = start().map_err(|error| landing.failure(error))?;
        Ok(Box::new(Lines { frame: frame.clone(), landing, packer, waiting, has_rows: false, text: String::new() }))
    }

    fn append(&mut self, mut rows: File) -> io::Result<()> {
        let before = match (self.landing.keep_old()?, &self.landing.store) {
            (1.., Store::File(path)) => self.frame.joint(&self.landing.name, path)?.to_owned(),
            _ => self.frame.head(),
        };
        if !before.is_empty() {
            let mut packer = self.landing.packer()?;
            self.frame.write(&before, &mut packer).and_then(|()| packer.finish())?;
        }
        rows.rewind().and_then(|()| io::copy(&mut rows, self.landing.writer())).map(drop)
    }

    fn close(&mut self) -> io::Result<Option<Rename>> {
        let ends = self.has_rows.then_some("").into_iter().chain(self.frame.footer.as_deref());
        self.frame.write(&ends.flat_map(|line| [line, &self.frame.line_end]).collect::<String>(), &mut self.packer)?;
        self.packer.finish()?;
        self.waiting.take().map(|rows| self.append(rows)).transpose()?;
        self.landing.prepare()
    }
}

impl Target for Lines {
    fn write(&mut self, lines: &Block) -> Result<Option<Fate>> {
        let parting = [self.frame.between, &self.frame.line_end].concat();
        self.text.clear();
        for line in lines.arrays()[0].as_string::<i64>() {
            match &*parting {
                _ if !std::mem::replace(&mut self.has_rows, true) => {}
                "\n" => self.text.push('\n'),
                other => self.text.push_str(other),
            }
            self.text.push_str(line.unwrap_or_default());
        }
        self.frame.write(&self.text, &mut self.packer).map_err(|error| self.landing.failure(error))?;
        self.landing.hasten();
        Ok(Some(Fate::default()))
    }

    fn prepare(&mut self) -> Result<Option<Rename>> {
        self.close().map_err(|error| self.landing.failure(error))
    }

    fn commit(self: Box<Self>) -> Result<()> {
        self.landing.land()
    }
}
