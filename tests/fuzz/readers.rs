//! Runs a reader on arbitrary bytes. It may fail, but it must not panic or lose count of its rows.
//!
//! The first byte chooses the reader's settings, and the other bytes are the file.

use std::{slice, sync::Arc};

use encoding_rs::{Encoding, SHIFT_JIS, UTF_8, UTF_16LE};
use rowstep_core::{Block, CancellationToken, ColumnSpec, Result, StepOutput, parse::ParseOptions};
use rowstep_formats::{
    FormatReader,
    flatten::{FieldMapping, FlatRecords, PathSyntax, SchemaInference, field_path},
    json::{JsonFlattener, JsonOptions, JsonReader},
    text::{
        FixedWidth, Marker, RecordType, TextOptions, TextParser, TextReader, TextScanner,
        TextSyntax,
    },
    xml::{self, RecordOptions, TableReceiver, Trim, XmlModel, XmlOptions, XmlReader},
};
use rowstep_io::InputFile;
use tempfile::NamedTempFile;

/// Small, so that even short inputs have several blocks.
const BLOCK_SIZE: usize = 3;

/// Returns how many rows were read, which is 0 if the reader failed.
pub fn read(reader: &str, input: &[u8]) -> usize {
    let Some((flags, content)) = input.split_first() else {
        return 0;
    };
    let flags = Flags(*flags);
    let file = TempInput::new(if flags.bit(1) { "f.jsonl" } else { "f" }, content);

    let result = match reader {
        "delimited" => read_delimited(&file.input, flags),
        "fixed" => read_fixed_width(&file.input, flags),
        "json" => read_json(&file.input, flags),
        _ if flags.bit(3) => read_xml_tables(&file.input, flags),
        _ => read_xml_records(&file.input, flags),
    };
    result.unwrap_or(0)
}

/// An input file that is deleted when it is dropped.
pub struct TempInput {
    pub input: InputFile,
    _file: NamedTempFile,
}

impl TempInput {
    pub fn new(name: &str, content: &[u8]) -> TempInput {
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, content).unwrap();

        TempInput {
            input: InputFile::from_path(name.to_owned(), file.path().to_owned()).unwrap(),
            _file: file,
        }
    }
}

/// Each bit turns on one setting. The meaning of most bits depends on the reader.
#[derive(Clone, Copy)]
struct Flags(u8);

impl Flags {
    fn bit(self, index: u8) -> bool {
        self.0 & (1 << index) != 0
    }

    fn encoding(self) -> Option<&'static Encoding> {
        match (self.bit(7), self.bit(6)) {
            (false, _) => None,
            (true, false) => Some(SHIFT_JIS),
            (true, true) => Some(UTF_16LE),
        }
    }

    fn listed_columns(self) -> Vec<ColumnSpec> {
        if !self.bit(0) {
            return Vec::new();
        }
        specs(&[
            ("a", "decimal(9,2)"),
            ("b", "timestamptz"),
            ("c", "date from c.d[0] %d/%m/%Y"),
            ("e", "float"),
        ])
    }

    fn text_options(self) -> TextOptions {
        TextOptions {
            encoding: self.encoding(),
            footer_rows: self.bit(1).into(),
            has_header: self.bit(2).then_some(false),
            ..TextOptions::default()
        }
    }

    fn xml_options(self) -> XmlOptions {
        XmlOptions {
            encoding: self.encoding(),
            trim: if self.bit(2) { Trim::All } else { Trim::Layout },
        }
    }
}

pub fn specs(columns: &[(&str, &str)]) -> Vec<ColumnSpec> {
    columns
        .iter()
        .map(|(name, declaration)| ColumnSpec::parse(name, declaration).unwrap())
        .collect()
}

/// Reads to the end, and asserts that every record is a row, a reject or a filtered row.
pub fn read_blocks(mut reader: Box<dyn FormatReader>) -> Result<Vec<StepOutput>> {
    let mut steps = Vec::new();

    while !reader.is_finished() {
        let parse = reader.next_block(BLOCK_SIZE)?;
        let step = parse()?;
        assert_eq!(
            step.made,
            (row_count(&step) + step.rejects.len()) as u64 + step.filtered
        );
        steps.push(step);
    }
    Ok(steps)
}

fn row_count(step: &StepOutput) -> usize {
    step.outputs
        .iter()
        .map(|(_, output)| output.block.len())
        .sum()
}

fn count_rows(reader: Box<dyn FormatReader>) -> Result<usize> {
    Ok(read_blocks(reader)?.iter().map(row_count).sum())
}

pub fn open_text(
    file: &InputFile,
    options: &TextOptions,
    keeps_empty_rows: bool,
) -> Result<Box<dyn FormatReader>> {
    let mut scanner = TextScanner::open(file, options.encoding)?;
    let layout = options.read_layout(&mut scanner)?;
    let parse_options = ParseOptions::default();

    let parser = TextParser::new("f", layout, options, &parse_options, keeps_empty_rows, None);
    Ok(Box::new(TextReader::new(scanner, parser)))
}

fn read_delimited(file: &InputFile, flags: Flags) -> Result<usize> {
    let options = TextOptions {
        syntax: TextSyntax {
            escape: flags.bit(3).then_some(b'\\'),
            line_end: Marker::new("~~").filter(|_| flags.bit(4)),
            ..TextSyntax::default()
        },
        delimiter: Marker::new("§").filter(|_| flags.bit(5)),
        columns: flags.listed_columns(),
        ..flags.text_options()
    };
    count_rows(open_text(file, &options, flags.bit(6))?)
}

fn read_fixed_width(file: &InputFile, flags: Flags) -> Result<usize> {
    let mut options = flags.text_options();
    options.syntax.quote = None;
    options.syntax.fixed_width = Some(FixedWidth {
        line_length: flags.bit(3).then_some(20),
        byte_encoding: flags.bit(4).then_some(flags.encoding().unwrap_or(UTF_8)),
    });

    let columns = specs(&[
        ("a", "text at 1-3"),
        ("b", "decimal(9,2) at 4-10 implied"),
        ("c", "date at 11-20"),
    ]);
    if flags.bit(0) {
        options.record_types.push(RecordType {
            code: "é".into(),
            code_position: 2,
            columns,
        });
    } else {
        options.columns = columns;
    }

    count_rows(open_text(file, &options, flags.bit(5))?)
}

/// Infers the schema, and then reads either all fields or only the listed ones.
fn read_nested<R: FormatReader<FlatRecords> + 'static>(
    open: impl Fn() -> Result<R>,
    syntax: PathSyntax,
    flags: Flags,
) -> Result<usize> {
    let mut inference = SchemaInference::default();
    inference.scan_file("f", &mut open()?, usize::MAX, &CancellationToken::default())?;

    let listed = flags.listed_columns();
    let options = ParseOptions::default();
    let mapping = if flags.bit(4) {
        FieldMapping::from_listed(&listed, syntax, &options)
    } else {
        match FieldMapping::from_inferred(&inference, &listed, syntax, &options) {
            Ok(mapping) => mapping,
            Err(_) => return Ok(0),
        }
    };

    count_rows(Arc::new(mapping).into_reader("f", Box::new(open()?)))
}

fn read_json(file: &InputFile, flags: Flags) -> Result<usize> {
    let path_length = usize::from(flags.bit(2)) + usize::from(flags.bit(3));
    let options = JsonOptions {
        record_path: ["r", "s"].map(String::from)[..path_length].to_vec(),
        encoding: flags.encoding(),
        flattener: Arc::new(JsonFlattener::new(
            flags.listed_columns().iter().map(field_path),
        )),
        allows_missing_records: flags.bit(4),
    };
    read_nested(|| JsonReader::open(file, &options), PathSyntax::Json, flags)
}

fn read_xml_records(file: &InputFile, flags: Flags) -> Result<usize> {
    let document = flags.xml_options();
    let options = RecordOptions {
        document,
        record: xml::guess_record_element(file, document).unwrap_or("r".into()),
        listed_paths: Vec::new(),
        allows_missing_records: flags.bit(4),
    };

    let open = || XmlReader::open(file, &options, options.listed_names());
    read_nested(open, PathSyntax::Xml, flags)
}

struct RowCounter(usize);

impl TableReceiver for RowCounter {
    fn needs_table(&self, _: usize) -> bool {
        true
    }

    fn receive(&mut self, _: usize, rows: Block) -> Result<()> {
        self.0 += rows.len();
        Ok(())
    }
}

fn read_xml_tables(file: &InputFile, flags: Flags) -> Result<usize> {
    let options = flags.xml_options();
    let cancel = CancellationToken::default();

    let model = XmlModel::infer(slice::from_ref(file), options, &cancel)?;
    model.to_create_statements();
    model.suggested_query(0);

    let mut counter = RowCounter(0);
    xml::load_tables(
        file,
        options,
        &model,
        &ParseOptions::default(),
        &cancel,
        &mut counter,
    )?;
    Ok(counter.0)
}
