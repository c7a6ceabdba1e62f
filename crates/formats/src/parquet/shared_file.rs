//! A file that several threads can read at once. The `parquet` crate reads a plain `File` by
//! seeking, and all handles of a file share their position.

use std::{
    fs::File,
    io::{self, BufReader, Read},
    os::unix::fs::FileExt,
    sync::Arc,
};

use bytes::Bytes;
use parquet::{
    errors::{ParquetError, Result},
    file::reader::{ChunkReader, Length},
};

/// A reader is only used for the header of a page.
const HEADER_BUFFER_BYTES: usize = 1024;

#[derive(Clone)]
pub(super) struct SharedFile {
    file: Arc<File>,
    length: u64,
}

impl SharedFile {
    pub fn new(file: File) -> SharedFile {
        SharedFile {
            length: file.len(),
            file: Arc::new(file),
        }
    }
}

impl Length for SharedFile {
    fn len(&self) -> u64 {
        self.length
    }
}

impl ChunkReader for SharedFile {
    type T = BufReader<ReaderAt>;

    fn get_read(&self, offset: u64) -> Result<BufReader<ReaderAt>> {
        let file = self.file.clone();
        Ok(BufReader::with_capacity(
            HEADER_BUFFER_BYTES,
            ReaderAt { file, offset },
        ))
    }

    fn get_bytes(&self, offset: u64, length: usize) -> Result<Bytes> {
        // A damaged file may state any length.
        if length as u64 > self.length.saturating_sub(offset) {
            return Err(ParquetError::EOF(
                "a page goes beyond the end of the file".into(),
            ));
        }

        let mut bytes = vec![0; length];
        self.file.read_exact_at(&mut bytes, offset)?;
        Ok(bytes.into())
    }
}

pub(super) struct ReaderAt {
    file: Arc<File>,
    offset: u64,
}

impl Read for ReaderAt {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read_at(buffer, self.offset)?;
        self.offset += count as u64;
        Ok(count)
    }
}
