//! The files that a path means, and their bytes once they are unpacked.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, IsTerminal, Read},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering},
    },
};

use super::Packing;
use crate::flow::{Error, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InputFile {
    /// As the project would name it.
    pub name: String,
    /// Nothing for standard input.
    pub path: Option<PathBuf>,
    pub size: u64,
}

/// A check reads the top of standard input and a run reads it all, so it is kept in a private file.
fn standard_input() -> Result<Arc<File>> {
    static KEPT: OnceLock<Result<Arc<File>>> = OnceLock::new();
    let keep = || {
        if io::stdin().is_terminal() {
            return Err(io::Error::other("nothing is piped in"));
        }
        let mut file = tempfile::tempfile()?;
        io::copy(&mut io::stdin(), &mut file).map(|_| Arc::new(file))
    };
    KEPT.get_or_init(|| keep().map_err(|error| Error::io("standard input", &error))).clone()
}

/// Reads a file from its start, whoever else has it open, and counts the bytes.
struct Counting(Arc<File>, Arc<AtomicU64>);

impl Read for Counting {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.0.read_at(buffer, self.1.load(Ordering::Relaxed))?;
        self.1.fetch_add(read as u64, Ordering::Relaxed);
        Ok(read)
    }
}

impl InputFile {
    /// Whether a name that no file has stands for several.
    pub fn is_pattern(name: &str) -> bool {
        name.contains(['*', '?', '['])
    }

    fn at(name: String, path: PathBuf) -> Result<InputFile> {
        match path.metadata().map_err(|error| Error::io(path.display(), &error))? {
            found if found.is_file() => Ok(InputFile { name, path: Some(path), size: found.len() }),
            _ => Err(Error::at(
                path.display(),
                "this is a folder, pipe or device, and a file is needed; - is standard input",
            )),
        }
    }

    /// At least one, in the order of their names. `name` is a path from `base`, a pattern, or `-`.
    pub fn all(name: &str, base: &Path) -> Result<Vec<InputFile>> {
        let path = base.join(name);
        if name == "-" || name == "/dev/stdin" {
            let size = standard_input()?.metadata().map_or(0, |found| found.len());
            return Ok(vec![InputFile { name: "standard input".into(), path: None, size }]);
        } else if path.exists() || !InputFile::is_pattern(name) {
            return Ok(vec![InputFile::at(name.to_owned(), path)?]);
        }
        let pattern = Path::new(&glob::Pattern::escape(&base.to_string_lossy())).join(name);
        let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        let found = glob::glob_with(&pattern.to_string_lossy(), options).map_err(|error| Error::at(name, error.msg))?;
        let mut paths = found
            .collect::<std::result::Result<Vec<_>, _>>()
            .map_err(|error| Error::io(error.path().display(), error.error()))?;
        paths.retain(|path| !path.is_dir());
        paths.sort();
        let file = |path: PathBuf| {
            let own = path.strip_prefix(base).ok().filter(|_| Path::new(name).is_relative());
            InputFile::at(own.unwrap_or(&path).display().to_string(), path)
        };
        if paths.is_empty() {
            Err(Error::at(path.display(), "no file matches this"))
        } else {
            paths.into_iter().map(file).collect()
        }
    }

    /// Its bytes, and the count of those that have been read from the file itself.
    pub fn open(&self) -> Result<(Box<dyn Read + Send>, Arc<AtomicU64>)> {
        let (failed, done) = (|error: io::Error| Error::io(&self.name, &error), Arc::new(AtomicU64::new(0)));
        let file =
            self.path.as_ref().map_or_else(standard_input, |path| File::open(path).map(Arc::new).map_err(failed))?;
        let mut bytes = BufReader::new(Counting(file, done.clone()));
        let unpacked: Box<dyn Read + Send> = match Packing::of_bytes(bytes.fill_buf().map_err(failed)?) {
            Packing::None => Box::new(bytes),
            Packing::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(bytes)),
            Packing::Zstd => Box::new(zstd::Decoder::with_buffer(bytes).map_err(failed)?),
        };
        Ok((unpacked, done))
    }
}
