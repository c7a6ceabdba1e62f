//! gzip and zstd.

use std::{
    fs::File,
    io::{self, BufWriter, Write},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packing {
    None,
    Gzip,
    Zstd,
}

impl Packing {
    pub fn of_bytes(start: &[u8]) -> Packing {
        match start {
            [0x1f, 0x8b, ..] => Packing::Gzip,
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Packing::Zstd,
            _ => Packing::None,
        }
    }

    /// What a file's ending says, and its name without that.
    pub fn of_name(name: &str) -> (Packing, &str) {
        match name.rsplit_once('.') {
            Some((rest, ending)) if ending.eq_ignore_ascii_case("gz") => (Packing::Gzip, rest),
            Some((rest, ending)) if ending.eq_ignore_ascii_case("zst") => (Packing::Zstd, rest),
            _ => (Packing::None, name),
        }
    }

    /// Whether a name has one of these endings, in any letter case, before that of its packing.
    pub fn has_ending(name: &str, endings: &[&str]) -> bool {
        let own = Packing::of_name(name).1.rsplit_once('.');
        own.is_some_and(|(_, own)| endings.iter().any(|ending| own.eq_ignore_ascii_case(ending)))
    }

    /// One stream, from where the file stands. Both formats let another follow it.
    pub fn start(self, file: &File) -> io::Result<Packer> {
        let file = file.try_clone()?;
        Ok(match self {
            Packing::None => Packer::None(BufWriter::with_capacity(1 << 18, file)),
            Packing::Gzip => {
                Packer::Gzip(Box::new(flate2::write::GzEncoder::new(file, flate2::Compression::default())))
            }
            Packing::Zstd => Packer::Zstd(zstd::Encoder::new(file, 0)?),
        })
    }
}

pub enum Packer {
    None(BufWriter<File>),
    Gzip(Box<flate2::write::GzEncoder<File>>),
    Zstd(zstd::Encoder<'static, File>),
}

impl Write for Packer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Packer::None(file) => file.write(bytes),
            Packer::Gzip(file) => file.write(bytes),
            Packer::Zstd(file) => file.write(bytes),
        }
    }

    /// Only `finish` makes the bytes whole.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Packer {
    pub fn finish(&mut self) -> io::Result<()> {
        match self {
            Packer::None(file) => file.flush(),
            Packer::Gzip(file) => file.try_finish(),
            Packer::Zstd(file) => file.do_finish(),
        }
    }
}
