//! Delimited text in other spellings, in several files, packed, and appended to.

use std::{io::Write, process::Stdio};

use super::pass;
use crate::place::Place;

const ROWS: &str = "a,b\n\"x,\"\"y\"\"\",\n\"\",é\\|~\n\"two\nlines\",\\N\n";

#[test]
fn what_the_sink_writes_in_any_spelling_the_source_reads_back() {
    for (both, own) in [
        ("path = 'f', delimiter = '||', quote = \"'\"", "quote_all = true"),
        ("path = 'f', delimiter = 'tab', quote = 'none', escape = '\\', null = '\\N'", ""),
        ("path = 'f', delimiter = '§', line_end = '~', escape = '\\'", ""),
        ("path = 'f.gz', encoding = 'windows-1252', line_end = 'crlf'", ""),
        (
            "path = 'f.zst', columns = { a = 'text', b = 'text' }",
            "encoding = 'utf-16be', title = \"Sales\\nof [uYear()]\"",
        ),
        ("path = 'f'", "bom = true"),
    ] {
        let place = Place::with(&[("in.csv", ROWS)]);
        pass(&place, "path = 'in.csv'", &format!("{}, {own}", both.split(", columns").next().unwrap())).is(0, "Wrote");
        let ran = pass(&place, both, "path = '-'");
        assert_eq!(ran.out, ROWS, "{both}: {}", ran.err);
    }
}

#[test]
fn a_spelling_is_written_as_other_programs_expect_it() {
    let place = Place::with(&[("in.csv", "a,b\né,\n")]);
    pass(
        &place,
        "path = 'in.csv'",
        "path = 'f', encoding = 'latin1', line_end = 'crlf', quote_all = true, null = 'NULL', title = 'T'",
    )
    .is(0, "Wrote");
    assert_eq!(place.files()["f"], b"T\r\n\"a\",\"b\"\r\n\"\xe9\",NULL\r\n");
    pass(&place, "path = 'in.csv'", "path = 'f.gz'").is(0, "Wrote");
    let unpacked = std::process::Command::new("gzip").arg("-dc").arg(place.path("f.gz")).output().unwrap();
    assert_eq!(unpacked.stdout, "a,b\né,\n".as_bytes());
}

#[test]
fn a_value_that_a_spelling_cannot_hold_fails_the_run_at_its_place() {
    let place = Place::with(&[("in.csv", "a,b\n1,ok\n2,\"€😀,\"\n")]);
    pass(&place, "path = 'in.csv'", "path = 'f', encoding = 'windows-1252'")
        .is(1, "in.csv line 3, column b, value \"€😀,\": windows-1252 lacks");
    pass(&place, "path = 'in.csv'", "path = 'f', quote = 'none'").is(1, "it holds the delimiter");
    pass(&place, "path = 'in.csv'", "path = 'f', delimiter = '\"'").is(2, "cannot be told apart");
    assert!(!place.path("f").exists());
}

#[test]
fn a_pattern_reads_each_file_by_its_own_header_in_the_order_of_names() {
    let place = Place::with(&[
        ("in-2.csv", "Report\n\nB;A\nz\0;2\n"),
        ("in-1.csv", "a,b\n1,y\n"),
        ("in-15.csv", "a,b\n"),
        (".in-0.csv", "x"),
    ]);
    let source = "path = '*in-*.csv', columns = { a = 'integer', b = 'text' }, file_column = 'file', nul_byte = '?'";
    assert_eq!(pass(&place, source, "path = '-'").out, "a,b,file\n1,y,in-1.csv\n2,z?,in-2.csv\n");
    pass(&place, source, "path = 'in-1.csv'").is(1, "it matches in-1.csv, which this run writes");
    for (third, said) in [
        ("a,b,c\n1,2,3\n", "in-3.csv: it has a column `c`"),
        ("a\n1\n", "no column `b`"),
        ("a,b\nx,y\n", "in-3.csv line 2, column a"),
    ] {
        place.write("in-3.csv", third);
        pass(&place, source, "path = '-'").is(1, said);
    }
    pass(&place, "path = 'none-*.csv'", "path = '-'").is(1, "no file matches");
}

#[test]
fn a_packed_file_that_is_cut_short_is_an_error() {
    let place = Place::with(&[("in.csv", &crate::place::numbers(5000))]);
    for name in ["f.csv.gz", "f.csv.zst"] {
        place.rowstep(&["copy", "in.csv", name]).is(0, "Wrote");
        assert_eq!(place.rowstep(&["query", name, "SELECT count(*) AS n FROM data"]).out, "n\n5000\n");
        let bytes = place.files().remove(name).unwrap();
        std::fs::write(place.path(name), &bytes[..bytes.len() - 9]).unwrap();
        place.rowstep(&["copy", name, "out.csv"]).is(1, name);
    }
}

#[test]
fn standard_input_is_a_source() {
    let place = Place::with(&[]);
    let mut child = place
        .command(&["copy", "-", "t.db", "--table", "t", "--types"])
        .stdin(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(b"n\n1\n2\n").unwrap();
    assert!(child.wait().unwrap().success());
    assert_eq!(place.ask("t.db", "SELECT sum(n) || typeof(n) FROM t"), "3integer");
}

#[test]
fn rows_are_appended_under_the_same_header_whole_or_not_at_all() {
    let place = Place::with(&[("in.csv", "a,b\n1,2\n"), ("old.csv", "a,b\n0,0"), ("other.csv", "b,a\n0,0\n")]);
    for (name, settings, rows) in [
        ("old.csv", "", "a,b\n0,0\n1,2\n1,2\n"),
        ("new.gz", "", "a,b\n1,2\n1,2\n"),
        ("wide", "encoding = 'utf-16le'", "a,b\n1,2\n1,2\n"),
    ] {
        (0..2).for_each(|_| {
            pass(&place, "path = 'in.csv'", &format!("path = '{name}', append = true, {settings}")).is(0, "Wrote")
        });
        assert_eq!(place.rowstep(&["copy", name, "-"]).out, rows);
    }
    pass(&place, "path = 'in.csv'", "path = 'other.csv', append = true").is(1, "only under the header a,b");
    pass(&place, "path = 'in.csv', columns = { a = 'date' }", "path = 'old.csv', append = true")
        .is(1, "No target was changed");
    pass(&place, "path = 'in.csv'", "path = 'all.csv', append = true").is(0, "Wrote");
    std::thread::scope(|scope| {
        (0..4).for_each(|_| _ = scope.spawn(|| place.rowstep(&["run", "p.toml"]).is(0, "Wrote")))
    });
    assert_eq!(["other.csv", "old.csv", "all.csv"].map(|name| place.read(name).lines().count()), [2, 4, 6]);
}
