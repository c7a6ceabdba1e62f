//! What each sink writes, its source reads back equal.

use fastrand::Rng;
use rowstep::model::Value;

use super::through;
use crate::place::Place;

const TYPES: [&str; 12] = [
    "boolean",
    "integer",
    "decimal(10,2)",
    "decimal(38,18)",
    "decimal(76,30)",
    "float",
    "text",
    "binary",
    "date",
    "time",
    "timestamp",
    "timestamptz",
];
const PIECES: [&str; 24] = [
    "a",
    "007",
    " ",
    "\t",
    "\n",
    "\r",
    "\r\n",
    "\"",
    "'",
    ",",
    "\\",
    "<b>",
    "&amp;",
    "]]>",
    "=1+1",
    "_x000D_",
    "é",
    "😀",
    "\u{85}",
    "NULL",
    "null",
    "{}",
    "1.50",
    "2026-01-31",
];

fn digits(random: &mut Rng, most: usize) -> String {
    (0..random.usize(1..=most)).map(|_| random.digit(10)).collect()
}

/// As a text sink writes it, but for a number's zeros.
fn value(random: &mut Rng, ty: &str) -> Value<'static> {
    let day = 86_400_000_000;
    let unit = [1, 1000, 1_000_000, day][random.usize(..4)];
    let moment = random.i64(-719_162 * day..2_932_896 * day) / unit * unit;
    let mut number = |whole, scale| {
        Value::text(format!("{}{}.{}", ["", "-"][random.usize(..2)], digits(random, whole), digits(random, scale)))
    };
    match ty {
        "decimal(10,2)" => number(8, 2),
        "decimal(38,18)" => number(20, 18),
        "decimal(76,30)" => number(46, 30),
        "numeric" => Value::text(format!("{}1", number(46, 29))),
        "boolean" => Value::Boolean(random.bool()),
        "integer" => {
            Value::Integer([i64::MIN, i64::MAX, random.i64(..) >> random.u32(..64)][random.usize(..20).min(2)])
        }
        "float" => Value::Float(
            [f64::NAN, f64::NEG_INFINITY, -0.0, 0.1 + 0.2, 5e-324, f64::from_bits(random.u64(..))]
                [random.usize(..12).min(5)],
        ),
        "text" => Value::text((0..random.usize(..4)).map(|_| PIECES[random.usize(..PIECES.len())]).collect::<String>()),
        "binary" => Value::Binary((0..random.usize(..4)).map(|_| random.u8(..)).collect()),
        "date" => Value::Date((moment / day) as i32),
        "time" => Value::Time(moment.rem_euclid(day)),
        "timestamp" => Value::Timestamp(moment),
        _ => Value::Timestamptz(moment),
    }
}

/// A place with `in.csv`, that file's `columns`, and its rows as a text sink writes them.
pub fn table(
    seed: u64,
    types: &[&str],
    keeps: impl Fn(&Value) -> bool,
    more: impl Fn(usize) -> String,
) -> (Place, String, String) {
    let mut random = Rng::with_seed(seed);
    let mut text = (0..types.len()).map(|at| format!("c{at}")).collect::<Vec<_>>().join(",") + "\n";
    for row in 0..400 {
        let mut cell = |ty: &&str| {
            Some(value(&mut random, ty)).filter(|value| row % 133 > 0 && random.u32(..8) > 0 && keeps(value))
        };
        text +=
            &(rowstep::flow::Reject::record(&types.iter().map(|ty| cell(ty).unwrap_or_default()).collect::<Vec<_>>())
                + "\n");
    }
    let listed = |more: &dyn Fn(usize) -> String| {
        let columns = types.iter().enumerate().map(|(at, ty)| format!("c{at} = {{ type = '{ty}'{} }}", more(at)));
        format!("columns = {{ {} }}", columns.collect::<Vec<_>>().join(", "))
    };
    let place = Place::with(&[("in.csv", &text)]);
    place.write(
        "in.toml",
        &format!("path = 'in.csv', empty_rows = 'keep', decimal_mark = '.', {}", listed(&|_| String::new())),
    );
    let rows = write(&place, ["text", "path = '-'"]);
    (place, listed(&more), rows)
}

#[track_caller]
pub fn write(place: &Place, sink: [&str; 2]) -> String {
    let ran = through(place, ["text", &place.read("in.toml")], sink);
    ran.is(0, "Wrote");
    ran.out
}

#[track_caller]
fn reads_back(place: &Place, source: [&str; 2], rows: &str) {
    let ran = through(place, source, ["text", "path = '-'"]);
    let differing = ran.out.lines().zip(rows.lines()).find(|(read, written)| read != written);
    assert!(ran.out == rows, "{source:?}: {differing:#?}\n{}", ran.err);
}

#[test]
fn every_type_comes_back_from_every_format() {
    let (place, columns, rows) = table(20_270_101, &[&TYPES[..], &["numeric"]].concat(), |_| true, |_| String::new());
    for (format, path, sink, source) in [
        ("text", "f.csv.gz", "delimiter = ';', decimal_mark = ','", "decimal_mark = ',', empty_rows = 'keep'"),
        ("json", "f.json", "", ""),
        ("json", "f.jsonl.zst", "", "fields = 'listed'"),
        ("xml", "f.xml", "", "record = 'row', decimal_mark = '.'"),
        (
            "xml",
            "f.xml",
            "encoding = 'latin1', nulls = 'omit', attributes = ['c1', 'c6']",
            "record = 'row', decimal_mark = '.'",
        ),
        ("xml", "f.xml.gz", "encoding = 'utf-16be', namespace = 'urn:x'", "record = 'row', decimal_mark = '.'"),
        ("excel", "f.xlsx", "", "empty_rows = 'keep', decimal_mark = '.'"),
    ] {
        write(&place, [format, &format!("path = '{path}', {sink}")]);
        reads_back(&place, [format, &format!("path = '{path}', {columns}, block_size = 7, {source}")], &rows);
    }
    for packed in ["compression = 'zstd'", "compression = 'gzip'", ""] {
        write(&place, ["parquet", &format!("path = 'f.parquet', {packed}")]);
        reads_back(&place, ["parquet", "path = 'f.parquet', block_size = 7"], &rows);
    }
}

#[test]
fn every_type_comes_back_from_fixed_width() {
    let fits = |value: &Value| !matches!(value, Value::Text(text) if text.is_empty() || text.trim_matches(' ') != text || text.contains(['\n', '\r']));
    let slot = |at: usize| {
        format!(", start = {}, end = {}{}", at * 90 + 1, at * 90 + 88, if at == 2 { ", implied = true" } else { "" })
    };
    let (place, columns, rows) = table(20_270_102, &TYPES, fits, slot);
    for (both, sink, source) in [
        ("line_length = 1080, by_bytes = true", "line_end = 'none'", ""),
        ("header = true", "zero_fill = true, line_end = 'crlf'", ""),
        ("line_length = 1100", "negative = '1-'", ""),
        ("decimal_mark = ','", "negative = '1CR'", "credit = 'negative'"),
        ("null = '?'", "negative = '(1)'", ""),
    ] {
        let both = format!("path = 'f', layout = 'fixed', {columns}, {both}");
        write(&place, ["text", &format!("{both}, {sink}")]);
        let mark = if both.contains("decimal_mark") { "" } else { "decimal_mark = '.', " };
        reads_back(&place, ["text", &format!("{both}, empty_rows = 'keep', {mark}{source}")], &rows);
    }
}

#[test]
fn a_copy_and_a_query_know_each_format_by_its_ending() {
    let rows = "zip,n,note\n00501,1,\n10001,20,\"\"\n";
    let place = Place::with(&[("in.csv", rows)]);
    for name in ["f.json", "f.ndjson.gz", "F.XML", "f.parquet", "f.xlsx", "f.tsv.zst"] {
        place.rowstep(&["copy", "in.csv", name]).is(0, "Wrote");
        place.rowstep(&["copy", name, "-"]).gives(rows);
        place.rowstep(&["copy", "in.csv", name, "--types"]).is(0, "Wrote");
        place.rowstep(&["query", name, "SELECT min(zip) AS zip, sum(n) AS n FROM data"]).gives("zip,n\n00501,21\n");
    }
    let mut piped = place.command(&["copy", "-", "-", "--read", "kind=parquet-source"]);
    crate::place::finish(piped.stdin(std::fs::File::open(place.path("f.parquet")).unwrap())).gives(rows);
    place.rowstep(&["copy", "in.csv", "f.xls"]).is(2, "written as .xlsx");
}

#[test]
fn types_are_proposed_from_the_whole_column() {
    let rows = "03/04/2026;1,500;7;a\n".repeat(12_000);
    let place = Place::with(&[]);
    std::fs::write(
        place.path("f.csv"),
        [b"day;sum;n;t\n", rows.as_bytes(), b"31/01/2026;2,5;12345678901234567890123;\xe9\n"].concat(),
    )
    .unwrap();
    let ran = place.rowstep(&["copy", "f.csv", "-", "--types"]);
    assert!(ran.out.starts_with("day,sum,n,t\n2026-04-03,1.500,7,a\n"), "{}", ran.err);
    assert!(ran.out.ends_with("2026-01-31,2.500,12345678901234567890123,é\n"));
}
