//! Workbooks, beside openpyxl.

use super::{peer, through};
use crate::{
    place::{Place, Ran},
    workbench::Seat,
};

/// Debian's Python, which has Debian's modules.
fn python(place: &Place, script: &str) -> Option<String> {
    let has_module = std::path::Path::new("/usr/lib/python3/dist-packages/openpyxl").exists();
    let script =
        format!("import openpyxl\nfrom datetime import *\nbook = openpyxl.Workbook()\nsheet = book.active\n{script}");
    peer(place, if has_module { "/usr/bin/python3" } else { "python3-openpyxl" }, &["-c", &script])
}

fn read(script: &str, source: &str) -> Option<Ran> {
    let place = Place::with(&[]);
    python(&place, &format!("{script}\nbook.save('f.xlsx')"))?;
    Some(through(&place, ["excel", &format!("path = 'f.xlsx', {source}")], ["text", "path = '-'"]))
}

const TABLE: &str = "rows = [['zip', 'Sum', 'day', 'at', 'ok'], ['00501', 0.1 + 0.2, date(2026, 1, 31), time(10, 30), True], \
    [7, '1.234,50', '31 Jan 1950', None, 'no']]\n";
const COLUMNS: &str = "columns = { sum = 'decimal(8,2)', day = 'date', ok = 'boolean' }";

#[test]
fn a_table_reads_the_same_wherever_it_stands_and_in_both_date_systems() {
    let put = |top: u32, left: u32| {
        format!("[sheet.cell({top} + 2 * r, {left} + c, v) for r, row in enumerate(rows) for c, v in enumerate(row)]\n")
    };
    for (script, source) in [
        (put(1, 1), ""),
        (format!("book.epoch = openpyxl.utils.datetime.CALENDAR_MAC_1904\n{}", put(1, 1)), ""),
        (format!("sheet['A1'] = 'Sales'\nsheet['A20'] = 'Total'\n{}", put(4, 1)), ", footer_rows = 1"),
        (format!("sheet['A1'] = 'Sales'\n{}", put(4, 3)), ""),
        (format!("sheet['A5'] = sheet['H5'] = sheet['C9'] = 1\n{}", put(3, 2)), ", range = 'B3:F7'"),
        (format!("sheet['A1'] = 1\nsheet = book.create_sheet('Two')\n{}", put(1, 1)), ", sheet = 'two'"),
        (format!("sheet['A1'] = 'Notes'\nsheet = book.create_sheet('Two')\n{}", put(1, 1)), ""),
    ] {
        let Some(ran) = read(&format!("{TABLE}{script}"), &format!("{COLUMNS}{source}")) else { return };
        ran.gives("zip,sum,day,at,ok\n00501,0.30,2026-01-31,10:30:00,true\n7,1234.50,1950-01-31,,false\n");
    }
}

#[test]
fn a_cell_that_is_no_value_is_a_reject_with_its_row() {
    for (script, source, said) in [
        ("sheet.append(['#DIV/0!'])", "", "f.xlsx row 2, column a, value \"#DIV/0!\": the cell shows an error"),
        ("sheet.append(['=1+1'])", "", "row 2, column a, value \"=\": its formula has no stored result"),
        ("sheet.append([2.6])", "columns.a = 'integer'", "row 2, column a, value \"2.6\": not a whole number"),
        ("sheet.append([60])\nsheet['A2'].number_format = 'yyyy-mm-dd'", "", "it is formatted as a date, and is none"),
        (
            "[sheet.append([n]) for n in range(200)]\nsheet['C150'] = 1",
            "",
            "row 150: column C has a value and no header",
        ),
        ("sheet.append(['x', 'y', 'z'])\nsheet.append([1, 2, 3])", "", "this looks like a title"),
        ("", "sheet = 'Shet'", "it has no sheet `Shet`; did you mean `Sheet`?"),
    ] {
        let Some(ran) = read(&format!("sheet.append(['a'])\n{script}"), source) else { return };
        ran.is(1, said);
    }
}

#[test]
fn what_is_written_has_cells_of_the_right_kind_and_no_formula_of_the_users() {
    let place = Place::with(&[("in.csv", "t,n,sum,day\n=1+1,12345678901234567,12.50,2026-01-31\n007,7,,1899-12-31\n")]);
    let source = ["text", "path = 'in.csv', columns = { n = 'integer', sum = 'decimal(8,2)', day = 'date' }"];
    through(&place, source, ["excel", "path = 'f.xlsx', sheet = 'Out'"]).is(0, "Wrote");
    let script = "for row in list(openpyxl.load_workbook('f.xlsx')['Out'])[1:]: print(*[f'{c.data_type}:{c.value}' for c in row])";
    let Some(cells) = python(&place, script) else { return };
    assert_eq!(cells, "s:=1+1 s:12345678901234567 n:12.5 d:2026-01-31 00:00:00\ns:007 n:7 n:None s:1899-12-31\n");
}

#[test]
fn what_a_sheet_cannot_hold_is_never_cut() {
    let place = Place::with(&[
        ("long.csv", &format!("a\n{}\n", "😀".repeat(16_384))),
        ("many.csv", &format!("a\n{}", "1\n".repeat(1 << 20))),
    ]);
    place.rowstep(&["copy", "long.csv", "f.xlsx"]).is(1, "a cell holds at most 32,767 characters");
    place
        .rowstep(&["copy", "many.csv", "f.xlsx"])
        .is(1, "a sheet has at most 1,048,576 rows, and many.csv line 1048577 would be one more");
    assert!(!place.path("f.xlsx").exists());
}

#[test]
fn the_explorer_has_each_sheet_that_is_not_hidden() {
    let place = Place::with(&[("broken.xlsx", "PK")]);
    let script = "for row in ['n'], [1]: sheet.append(row)\nmore = book.create_sheet('Q 2')\n\
        for row in ['n'], [20]: more.append(row)\nbook.create_sheet('Notes').sheet_state = 'hidden'\nbook.save('f.xlsx')";
    let Some(_) = python(&place, script) else { return };
    let mut seat = Seat::at(&place, None);
    seat.press("x c `files` enter e `SELECT 4300 + f.n + q.n AS n FROM f, f_Q_2 q` ctrl-s")
        .shows("4321")
        .shows("files 3");
}
