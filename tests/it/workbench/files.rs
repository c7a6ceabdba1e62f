//! The windows for files: the proposal, the ruler and the XML window.

use super::Seat;
use crate::place::Place;

fn project(kind: &str, path: &str) -> String {
    format!(
        "[components.in]\nkind = '{kind}-source'\npath = '{path}'\n\n[components.out]\nkind = 'text-sink'\ninput = 'in'\npath = '-'\n"
    )
}

#[track_caller]
fn prints(place: &Place, rows: &str) {
    let ran = place.rowstep(&["run", "p.toml"]);
    assert_eq!(ran.out, rows, "{}\n{}", ran.err, place.read("p.toml"));
}

#[test]
fn the_ruler_marks_names_and_types_columns() {
    let place = Place::with(&[("p.toml", &project("text", "f")), ("f", "Zoë   001250 x\nAl Bo 000007 y\n")]);
    let mut seat = Seat::at(&place, Some("p.toml"));
    seat.press("e enter r").shows("Ruler of in").shows("No column is here");
    seat.press("a").shows("column_1 is text at 1-6, here \"Zoë\"").press("n `who` enter w n `sum` enter");
    seat.press("t ctrl-u `decimal(6,2) at 7-12 implied` enter w d").shows("No column is here");
    prints(&place, "who,sum\nZoë,12.50\nAl Bo,0.07\n");
    seat.press("b b l l space").shows("column_3 is text at 3-6").press("space e esc");
    prints(&place, "who,sum\nZoë,12.50\nAl,0.07\n");
}

#[test]
fn the_ruler_gives_each_type_of_record_its_port() {
    let place = Place::with(&[("p.toml", &project("text", "f")), ("f", "E12\nHbank\nE34\n")]);
    let mut seat = Seat::at(&place, Some("p.toml"));
    seat.press("e enter r l space + ctrl-u esc h + enter ctrl-u `entry` enter tab").shows("This row is of no type yet");
    seat.press("+ enter enter").shows("▸type_H").press("esc s").shows("Hbank");
    prints(&place, "column_1,column_2\nE,12\nE,34\n");
}

#[test]
fn the_xml_window_makes_a_port_from_a_table_and_pins_the_model() {
    let place = Place::with(&[
        ("p.toml", &project("xml", "f.xml")),
        ("f.xml", "<zoo><pen no='4'><kind>otter</kind></pen><pen no='5'/></zoo>"),
    ]);
    let mut seat = Seat::at(&place, Some("p.toml"));
    seat.press("enter").shows("<kind>otter</kind>").shows("ATT_FK_zoo integer").shows("It gives all of V_XML_CONTENT");
    seat.press("j j enter enter")
        .shows("LEFT JOIN TAB_kind")
        .press("ctrl-s")
        .shows("It gives no, kind.")
        .press("P")
        .shows("Model, pinned");
    prints(&place, "no,kind\n4,otter\n5,\n");
    place.write("f.xml", "<zoo><pen no='6'/></zoo>");
    prints(&place, "no,kind\n6,\n");
}

#[test]
fn a_proposal_weighs_all_rows_and_finds_the_record() {
    let rows = "<r><day>03/04/2026</day></r>".repeat(10_050);
    let place = Place::with(&[
        ("p.toml", &project("xml", "f.xml")),
        ("f.xml", &format!("<all>{rows}<r><day>31/01/2026</day></r></all>")),
    ]);
    Seat::at(&place, Some("p.toml"))
        .press("e enter")
        .shows("all its 10,051 rows")
        .shows("day is date %d/%m/%Y")
        .press("enter");
    assert!(place.read("p.toml").contains("record = \"all/r\""));
    assert!(place.rowstep(&["run", "p.toml"]).out.starts_with("day\n2026-04-03\n"));
}

#[test]
fn the_explorer_has_every_format_in_the_folder() {
    let place = Place::with(&[("a.csv", "n\n1\n")]);
    let names = ["b.json", "c.jsonl.gz", "d.xml", "e.parquet", "f.xlsx", "g.csv.zst"];
    names.iter().for_each(|name| place.rowstep(&["copy", "a.csv", name, "--types"]).is(0, "Wrote"));
    let mut seat = Seat::at(&place, None);
    seat.press("x c `files` enter e `SELECT 1000 + a.n + b.n + c.n + d.n + e.n + f.n + g.n AS n FROM a, b, c, d, e, f, g` ctrl-s").shows("1007");
}
