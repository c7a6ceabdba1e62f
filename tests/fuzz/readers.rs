//! Each reader on any bytes. The first byte chooses its settings, and the rest are the file.

use std::sync::Arc;

use rowstep::{
    flow::{Block, Cancel, Result},
    formats::{
        InputFile, Reader, json,
        nested::{Plain, Records, Survey, Table},
        text::{Dialect, Fixed, Mark, Parser, RecordType, Rows, Scanner, Syntax},
        xml,
    },
    model::{Declared, spelling::Habits},
};

fn listed(columns: &[(&str, &str)]) -> Vec<Declared> {
    columns.iter().filter_map(|(name, spelt)| Declared::typed(name, spelt).ok()).collect()
}

/// Every row that a reader takes off a file must be accounted for.
fn drain(mut reader: Box<dyn Reader>) -> Result<u64> {
    let mut rows = 0;
    while !reader.is_finished() {
        let emit = reader.next(3)?()?;
        let out: usize = emit.outputs.iter().map(|(_, output)| output.block.len()).sum();
        assert_eq!(emit.made, (out + emit.rejects.len()) as u64 + emit.filtered);
        rows += out as u64;
    }
    Ok(rows)
}

fn text(file: &InputFile, dialect: Dialect, keeps_empty: bool) -> Result<u64> {
    let mut scanner = Scanner::open(file, dialect.encoding)?;
    let layout = dialect.read_layout(&mut scanner)?;
    drain(Box::new(Rows(scanner, Arc::new(Parser::new("f", layout, &dialect, &Habits::default(), keeps_empty, None)))))
}

fn nested(
    open: impl Fn() -> Result<Box<dyn Reader<Records>>>,
    listed: &[Declared],
    plain: Plain,
    surveys: bool,
) -> Result<u64> {
    let (mut survey, habits) = (Survey::default(), Habits::default());
    survey.add("f", open()?, &Cancel::default())?;
    let table = if surveys {
        Table::surveyed(&survey, listed, plain, &habits).ok()
    } else {
        Some(Table::listed(listed, plain, &habits))
    };
    table.map_or(Ok(0), |table| drain(Arc::new(table).read("f", open()?)))
}

struct Count(u64);

impl xml::Loaded for Count {
    fn wants(&self, _: usize) -> bool {
        true
    }

    fn take(&mut self, _: usize, rows: Block) -> Result<()> {
        self.0 += rows.len() as u64;
        Ok(())
    }
}

/// Gives how many rows were read.
pub fn read(reader: &str, bytes: &[u8]) -> Option<u64> {
    let ((choice, bytes), kept) = (bytes.split_first()?, tempfile::NamedTempFile::new().ok()?);
    let is_on = |bit: u8| choice & (1 << bit) != 0;
    std::fs::write(&kept, bytes).ok()?;
    let file = InputFile::at(if is_on(1) { "f.jsonl" } else { "f" }.into(), kept.path().to_owned()).ok()?;
    let encoding = is_on(7).then_some(if is_on(6) { encoding_rs::UTF_16LE } else { encoding_rs::SHIFT_JIS });
    let typed = listed(
        &[("a", "decimal(9,2)"), ("b", "timestamptz"), ("c", "date from c.d[0] %d/%m/%Y"), ("e", "float")]
            [..usize::from(is_on(0)) * 4],
    );
    let usual =
        Dialect { encoding, footer_rows: is_on(1).into(), has_header: is_on(2).then_some(false), ..Dialect::default() };
    let rows = match reader {
        "delimited" => {
            let syntax = Syntax {
                escape: is_on(3).then_some(b'\\'),
                line_end: Mark::new("~~").filter(|_| is_on(4)),
                ..Syntax::default()
            };
            text(
                &file,
                Dialect { syntax, delimiter: Mark::new("§").filter(|_| is_on(5)), listed: typed, ..usual },
                is_on(6),
            )
        }
        "fixed" => {
            let fixed = Fixed {
                line_length: is_on(3).then_some(20),
                bytes_of: is_on(4).then_some(encoding.unwrap_or(encoding_rs::UTF_8)),
            };
            let columns =
                listed(&[("a", "text at 1-3"), ("b", "decimal(9,2) at 4-10 implied"), ("c", "date at 11-20")]);
            let records = is_on(0)
                .then(|| RecordType { code: "é".into(), at: 2, columns: columns.clone() })
                .into_iter()
                .collect();
            let syntax = Syntax { quote: None, fixed: Some(fixed), ..Syntax::default() };
            text(
                &file,
                Dialect { syntax, records, listed: if is_on(0) { Vec::new() } else { columns }, ..usual },
                is_on(5),
            )
        }
        "json" => {
            let wanted = Arc::new(json::Wanted::new(typed.iter().map(rowstep::formats::nested::path_of)));
            let record = ["r", "s"].map(String::from)[..usize::from(is_on(2)) + usize::from(is_on(3))].to_vec();
            let dialect = json::Dialect { record, encoding, wanted, may_lack: is_on(4) };
            nested(|| Ok(Box::new(json::Scanner::open(&file, &dialect)?)), &typed, |path| path.into(), !is_on(4))
        }
        _ => {
            let dialect = xml::Dialect { encoding, trim: if is_on(2) { xml::Trim::All } else { xml::Trim::Layout } };
            if is_on(3) {
                let (model, mut count) =
                    (xml::Model::of(std::slice::from_ref(&file), dialect, &Cancel::default()).ok()?, Count(0));
                _ = (model.script(), model.query_for(0));
                xml::load(&file, dialect, &model, &Habits::default(), &Cancel::default(), &mut count).map(|_| count.0)
            } else {
                let record = xml::likely_record(&file, dialect).unwrap_or("r".into());
                nested(
                    || Ok(Box::new(xml::Elements::open(&file, dialect, &record, is_on(4))?)),
                    &typed,
                    xml::plain,
                    !is_on(4),
                )
            }
        }
    };
    rows.ok()
}
