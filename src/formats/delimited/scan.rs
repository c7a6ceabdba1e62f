//! The serial part of reading: cutting a file into whole records that know their lines.

use std::{
    fs::File,
    io::{self, Read},
    ops::Range,
    path::Path,
};

use encoding_rs::Encoding;

use super::fields::{Extent, Separator, extent};
use crate::flow::{Error, Result};

const CHUNK: usize = 1 << 18;
const MAX_RECORD: usize = 64 << 20;
/// Long rows make shorter blocks.
const BLOCK_BYTES: usize = 4 << 20;

pub struct Scanner {
    /// The file as the project names it.
    pub(super) name: String,
    input: Box<dyn Read + Send>,
    buffer: Vec<u8>,
    start: usize,
    is_all: bool,
    line: u64,
    done: u64,
    size: u64,
}

#[derive(Default)]
pub struct Records {
    pub(super) bytes: Vec<u8>,
    /// Each record without its line end, and the line that it starts on.
    pub(super) spans: Vec<(Range<usize>, u64)>,
}

impl Scanner {
    pub fn open(path: &Path, name: &str, encoding: Option<&'static Encoding>) -> Result<Scanner> {
        let failed = |error: io::Error| Error::io(path.display(), &error);
        let found = path.metadata().map_err(failed)?;
        if !found.is_file() {
            return Err(Error::at(path.display(), "this is a folder, pipe or device, and a file is needed"));
        }
        let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new();
        decoder.encoding(encoding).bom_override(true).utf8_passthru(true).strip_bom(true);
        let input = Box::new(decoder.build(File::open(path).map_err(failed)?));
        let (name, size) = (name.to_owned(), found.len());
        Ok(Scanner { name, input, buffer: Vec::new(), start: 0, is_all: false, line: 1, done: 0, size })
    }

    pub fn progress(&self) -> (u64, u64) {
        (self.done.min(self.size), self.size)
    }

    pub fn is_finished(&self) -> bool {
        self.is_all && self.start == self.buffer.len()
    }

    /// Reads more. The amount grows with what waits, so that a long record is measured only a few times.
    fn fill(&mut self) -> Result<()> {
        self.buffer.drain(..std::mem::take(&mut self.start));
        let wanted = CHUNK.max(self.buffer.len());
        self.buffer.reserve(wanted);
        let read = (&mut self.input).take(wanted as u64).read_to_end(&mut self.buffer);
        self.is_all = read.map_err(|error| Error::io(&self.name, &error))? < wanted;
        Ok(())
    }

    /// At least this many of the bytes that come next, if there are so many, and whether they are all.
    pub(super) fn peek(&mut self, bytes: usize) -> Result<(&[u8], bool)> {
        while !self.is_all && self.buffer.len() - self.start < bytes {
            self.fill()?;
        }
        Ok((&self.buffer[self.start..], self.is_all))
    }

    pub(super) fn skip(&mut self, bytes: usize) {
        self.line += super::fields::line_ends(&self.buffer[self.start..self.start + bytes]);
        self.start += bytes;
        self.done += bytes as u64;
    }

    /// Up to `count` records. Blank lines are among them only if `keeps_blank`.
    pub fn records(&mut self, count: usize, separator: Separator, keeps_blank: bool) -> Result<Records> {
        let mut records = Records::default();
        let mut copied = self.start;
        while records.spans.len() < count && !self.is_finished() {
            let at = records.bytes.len() + self.start - copied;
            if at > BLOCK_BYTES {
                break;
            }
            match extent(&self.buffer[self.start..], separator, self.is_all) {
                Extent::Whole { length, taken, lines } => {
                    if length > 0 || keeps_blank {
                        records.spans.push((at..at + length, self.line));
                    }
                    self.start += taken;
                    self.line += lines;
                }
                Extent::Partial { in_quotes } if self.is_all || self.buffer.len() - self.start > MAX_RECORD => {
                    // The rows before it go first, so that a problem in them is reported first.
                    if !records.spans.is_empty() {
                        break;
                    }
                    let cause = match in_quotes {
                        true => "a quote opens in this row and is never closed".into(),
                        false => format!("a row is at most {} MiB long; is this a text file?", MAX_RECORD >> 20),
                    };
                    return Err(Error::at(format!("{} line {}", self.name, self.line), cause));
                }
                Extent::Partial { .. } => {
                    records.bytes.extend_from_slice(&self.buffer[copied..self.start]);
                    self.fill()?;
                    copied = self.start;
                }
            }
        }
        records.bytes.extend_from_slice(&self.buffer[copied..self.start]);
        self.done += records.bytes.len() as u64;
        Ok(records)
    }
}
