//! Compares the file that a dry run has written with the file that it would replace.
//!
//! Both files are read back as text, by the source that matches the sink's format.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    path::Path,
};

use rowstep_components::{find_kind, keys, property_names};
use rowstep_core::{Error, ErrorKind, Pairing, Result, RowDiff, RowSet, ScanPurpose, ScanRequest};
use rowstep_project::{ComponentBuilder, ConfigValue};

use super::{AdHocQuery, QueryFile, SampleSize};

/// `sink` is the name of the component that writes both files.
pub(super) fn diff_files(
    reader: &AdHocQuery,
    sink: &str,
    existing: &Path,
    replacement: &Path,
    replacement_has_rows: bool,
) -> Result<RowDiff> {
    let mut new_rows = RowSet::default();
    if replacement_has_rows {
        new_rows = read_back(reader, sink, replacement)?;
    }

    let mut old_rows = RowSet::default();
    if !existing.metadata().is_ok_and(|file| file.len() == 0) {
        old_rows = read_back(reader, sink, existing)?;
    }

    let mut diff = RowDiff::between(
        &old_rows,
        &new_rows,
        Pairing::Key(&[]),
        &reader.options.cancel,
    )?;
    if diff.is_empty() && !have_same_bytes(existing, replacement)? {
        let note =
            "the rows are the same, but the file's bytes differ, as by their order or spelling";
        diff.columns.push(note.into());
    }
    Ok(diff)
}

fn read_back(reader: &AdHocQuery, sink: &str, path: &Path) -> Result<RowSet> {
    let Some(settings) = reader
        .project
        .root
        .node(sink)
        .and_then(matching_source_settings)
    else {
        return Err(Error::new(
            ErrorKind::Internal,
            sink,
            "no source reads its format",
        ));
    };
    let file = QueryFile {
        path: path.to_string_lossy().into_owned(),
        extra_settings: settings,
        is_text: true,
        ..QueryFile::default()
    };
    let opened = reader
        .open_file(&file, SampleSize::FirstRows)
        .map_err(|diagnostic| Error::at(sink, diagnostic.message))?;

    let mut rows = RowSet::new(opened.schema.clone());
    let everything = ScanRequest {
        columns: opened.schema.names().map(str::to_owned).collect(),
        conditions: Vec::new(),
        purpose: ScanPurpose::Query,
    };
    for task in opened.table.scan(&everything)? {
        reader.options.cancel.check()?;
        for block in task()? {
            rows.add(block)?;
        }
    }
    Ok(rows)
}

/// The settings of a source that reads what a sink writes, without its path.
fn matching_source_settings(sink: &ConfigValue) -> Option<ConfigValue> {
    let kind = find_kind(sink)?.matching_source()?;

    // Only a fixed-width file needs the sink's `columns` to be read.
    let mut sink_only = vec![
        keys::PATH.name(),
        keys::LITERAL.name(),
        keys::MAX_REJECTS.name(),
    ];
    if sink.get_text(property_names::LAYOUT) != Some("fixed") {
        sink_only.push(property_names::COLUMNS);
    }

    let mut source = ComponentBuilder::new(kind.name);
    for entry in sink.entries() {
        if kind.property(&entry.key).is_some() && !sink_only.contains(&entry.key.as_str()) {
            source = source.set(&entry.key, entry.value.clone());
        }
    }
    Some(source.into())
}

fn have_same_bytes(old_path: &Path, new_path: &Path) -> Result<bool> {
    let mut old = open(old_path)?;
    let mut new = open(new_path)?;

    loop {
        let old_bytes = old
            .fill_buf()
            .map_err(|error| Error::io(old_path.display(), &error))?;
        let new_bytes = new
            .fill_buf()
            .map_err(|error| Error::io(new_path.display(), &error))?;

        let length = old_bytes.len().min(new_bytes.len());
        if length == 0 {
            return Ok(old_bytes.is_empty() && new_bytes.is_empty());
        }
        if old_bytes[..length] != new_bytes[..length] {
            return Ok(false);
        }

        old.consume(length);
        new.consume(length);
    }
}

fn open(path: &Path) -> Result<BufReader<File>> {
    let file = File::open(path).map_err(|error| Error::io(path.display(), &error))?;
    Ok(BufReader::new(file))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_file_that_cannot_be_read_is_an_error_and_not_an_empty_file() {
        let folder = tempfile::tempdir().unwrap();
        let empty = folder.path().join("empty");
        let full = folder.path().join("full");
        fs::write(&empty, "").unwrap();
        fs::write(&full, "n\n").unwrap();

        assert_eq!(have_same_bytes(&full, &full), Ok(true));
        assert_eq!(have_same_bytes(&full, &empty), Ok(false));
        assert!(have_same_bytes(&folder.path().join("missing"), &empty).is_err());
        assert!(have_same_bytes(&empty, folder.path()).is_err());
    }
}
