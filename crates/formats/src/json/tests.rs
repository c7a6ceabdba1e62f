use std::sync::Arc;

use fastrand::Rng;
use rowstep_core::{CancellationToken, Error, ErrorKind, Result, Value, parse::ParseOptions};
use serde_json::json;

use super::*;
use crate::{
    flatten::{FieldMapping, PathSyntax, SchemaInference, field_path},
    testing::{ReadResult, TestFile, read_all, specs},
};

fn options(record_path: &[&str]) -> JsonOptions {
    JsonOptions {
        record_path: record_path.iter().map(|key| key.to_string()).collect(),
        ..JsonOptions::default()
    }
}

fn infer(json: &str, options: &JsonOptions) -> Result<SchemaInference> {
    let file = TestFile::new("f.json", json);
    let mut reader = JsonReader::open(&file.input, options)?;

    let mut inference = SchemaInference::default();
    inference.scan_file(
        "f.json",
        &mut reader,
        usize::MAX,
        &CancellationToken::default(),
    )?;
    Ok(inference)
}

fn read_listed(json: &str, record_path: &[&str], listed: &[(&str, &str)]) -> ReadResult {
    let file = TestFile::new("f.json", json);
    let listed = specs(listed);
    let options = JsonOptions {
        flattener: Arc::new(JsonFlattener::new(listed.iter().map(field_path))),
        ..options(record_path)
    };

    let mapping = FieldMapping::from_listed(&listed, PathSyntax::Json, &ParseOptions::default());
    let records = Box::new(JsonReader::open(&file.input, &options).unwrap());
    read_all(&mut *Arc::new(mapping).into_reader("f.json", records), 7).unwrap()
}

#[test]
fn each_field_gets_the_narrowest_type_that_holds_all_its_values() {
    let json = r#"[{"i": 1, "n": 1, "b": true, "t": 1, "o": null, "l": []},
                   {"i": null, "n": 2.5, "b": false, "t": "x", "o": {"k": 1}, "l": [1]}]"#;

    let inference = infer(json, &options(&[])).unwrap();
    let mapping =
        FieldMapping::from_inferred(&inference, &[], PathSyntax::Json, &ParseOptions::default());

    let schema = mapping.unwrap().parser.schema;
    let columns: Vec<String> = schema
        .iter()
        .map(|column| format!("{} {}", column.name, column.ty))
        .collect();
    assert_eq!(
        columns,
        [
            "i integer",
            "n numeric",
            "b boolean",
            "t text",
            "l text",
            "o.k integer"
        ]
    );
    assert_eq!(schema[4].native_type.as_deref(), Some("json"));
}

#[test]
fn an_exact_path_takes_precedence_over_one_in_another_case() {
    let result = read_listed(
        r#"[{"ID": 1, "id": 2}, {"Id": 3}]"#,
        &[],
        &[("id", "integer")],
    );

    assert_eq!(result.rows_as_csv(), ["2", "3"]);
}

#[test]
fn malformed_input_and_input_beyond_a_limit_have_different_kinds() {
    let error_for = |json: &str| -> Error { infer(json, &options(&[])).err().unwrap() };

    assert_eq!(error_for("[{}\n{}]").kind(), ErrorKind::Data);
    assert_eq!(error_for("[{}\n{}]").location(), "f.json line 2");
    assert_eq!(error_for(&"[".repeat(300)).kind(), ErrorKind::Limit);
}

#[test]
fn a_syntax_error_has_the_line_of_the_file_and_quotes_the_word() {
    let cases = [
        ("NaN", "which has no `NaN`"),
        ("[1, -Infinity]", "which has no `-Infinity`"),
        ("nan", "which has no `nan`"),
        ("None", "expected value at `None}`"),
        ("1,", "at `}`"),
        ("é", "at `é}`"),
    ];

    for (value, expected) in cases {
        let json = format!("[{{}},\n{{\"a\": 1,\n\"b\": {value}}}]");

        let reject = &read_listed(&json, &[], &[("a", "integer")]).rejects[0];

        assert_eq!(reject.origin.number, 3, "{value}");
        assert!(reject.error.reason.contains(expected), "{reject}");
        assert!(!reject.error.reason.contains("line"), "{reject}");
    }
}

fn random_string(random: &mut Rng) -> String {
    const PIECES: [&str; 11] = ["a", "é", "\"", "\\", "\n", " ", ",", "[", "]", "{", "}"];
    (0..random.usize(..5))
        .map(|_| PIECES[random.usize(..PIECES.len())])
        .collect()
}

fn random_value(random: &mut Rng, depth: usize) -> serde_json::Value {
    match random.usize(..if depth == 0 { 4 } else { 6 }) {
        0 => json!(null),
        1 => json!(random.bool()),
        2 => json!(random.i64(..)),
        3 => json!(random_string(random)),
        4 => (0..random.usize(..4))
            .map(|_| random_value(random, depth - 1))
            .collect(),
        _ => (0..random.usize(..4))
            .map(|_| (random_string(random), random_value(random, depth - 1)))
            .collect(),
    }
}

#[test]
fn the_reader_finds_the_records_that_serde_json_has_written() {
    let mut random = Rng::with_seed(20_270_110);

    for round in 0..200 {
        // A few documents are larger than the scanner's buffer.
        let max_records = if round % 50 == 0 { 3000 } else { 10 };
        let mut expected = Vec::new();
        let mut pages = Vec::new();

        for _ in 0..random.usize(1..4) {
            let mut records = Vec::new();
            for _ in 0..random.usize(..max_records) {
                let list = json!([random_value(&mut random, 3)]);
                let text = random_string(&mut random);
                expected.push(vec![
                    Value::text(list.to_string()),
                    Value::text(text.clone()),
                ]);
                records.push(json!({ "list": list, "text": text }));
            }
            pages.push(json!({ "before": random_value(&mut random, 3), "rows": records }));
        }
        let document = json!({ "pages": pages, "rows": random_value(&mut random, 3) });
        let text = if random.bool() {
            format!("{document:#}")
        } else {
            document.to_string()
        };

        let result = read_listed(
            &text,
            &["pages", "rows"],
            &[("list", "text"), ("text", "text")],
        );

        assert!(
            result.rejects.is_empty(),
            "round {round}: {}",
            result.rejects[0]
        );
        assert!(result.rows == expected, "round {round}");
    }
}
