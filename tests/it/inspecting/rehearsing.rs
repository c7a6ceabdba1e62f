//! Dry runs on files. Those on tables are among the databases' tests.

use super::project;

#[test]
fn a_dry_run_compares_a_file_of_any_format_and_leaves_none_behind() {
    let fixed = "layout = 'fixed', columns = { id = { type = 'integer', start = 1, end = 3 }, t = { type = 'text', start = 5, end = 9 } }";
    for (kind, path, more) in [
        ("text", "o.csv", ""),
        ("text", "o.txt.gz", "delimiter = ';', encoding = 'utf-16le', title = 'A list'"),
        ("text", "o.txt", "header = false"),
        ("text", "o.txt", fixed),
        ("json", "o.json", ""),
        ("xml", "o.xml", ""),
        ("parquet", "o.parquet", ""),
        ("excel", "o.xlsx", ""),
    ] {
        let place = project(
            "1,1,a;2,2,b;3,3,c",
            &format!("out = {{ kind = '{kind}-sink', input = 'in', path = '{path}', {more} }}"),
        );
        let dry = |told: &[&str]| {
            let before = place.files();
            place.rowstep(&["run", "p.toml", "--dry-run"]).tells(0, told);
            assert!(place.files() == before);
        };
        dry(&[path, "3 rows added, 0 changed, 0 removed"]);
        assert!(!place.site().repository.exists());
        place.rowstep(&["run", "p.toml"]).is(0, "");
        place.write("in.csv", "id,n,t\n1,1,a\n2,2,x\n4,4,d\n5,5,e\n");
        dry(&[path, "2 rows added, 1 changed, 1 removed", "\"b\" → \"x\""]);
    }
}

#[test]
fn a_dry_run_does_no_effect_archives_nothing_and_leaves_the_mark() {
    let flow = "drop = { kind = 'text-source', path = 'in*.csv', once = true, archive = 'done', quiet_seconds = 0 }
        calc = { kind = 'calculator', input = 'drop', rules = 'uFileWrite(IN.t, \"note.txt\")' }
        out = { kind = 'text-sink', input = 'calc', path = 'out.csv', append = true }";
    let place = project("1,1,a", flow);
    place.write("out.csv", "id,n,t\n0,0,z\n");
    let before = place.files();
    place.rowstep(&["run", "p.toml", "--dry-run"]).tells(0, &["1 row added, 0 changed, 0 removed", "note.txt"]);
    assert!(place.files() == before && !place.path("done").exists());
    place.write("out.csv", "other\n");
    place.rowstep(&["run", "p.toml", "--dry-run"]).tells(1, &["would fail", "only under the header"]);
    place.write("out.csv", "");
    place.rowstep(&["run", "p.toml"]).is(0, "");
    assert_eq!(place.read("out.csv"), "id,n,t\n1,1,a\n");
}
