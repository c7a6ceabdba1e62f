//! `rowstep copy`.

use super::{Db, servers::ENCODED_PASSWORD};
use crate::place::{Place, files_in, in_checkout};

fn a_file_goes_in_and_comes_out_as_it_was(db: &Db) {
    let rows = "zip,n,Note [1]\n00501,1,\"\"\n10001,,\"a,b\"\n";
    db.place.write("Zips.csv", rows);
    let copy = |arguments: &[&str]| db.place.rowstep(&[&["copy"], arguments].concat());
    copy(&["Zips.csv", &db.url]).is(0, "Wrote table Zips");
    assert_eq!(copy(&[&db.url, "-", "--table", "zips"]).out, rows);
    copy(&["Zips.csv", &db.url]).is(2, "--mode");
    copy(&["Zips.csv", &db.url, "--mode", "upsert", "--key", "zip"]).is(0, "Wrote");
    copy(&["Zips.csv", &db.url, "--table", "typed", "--types", "--save", "again.toml"]).is(0, "Saved again.toml");
    assert!(
        db.place.read("again.toml").contains("n = \"integer\"")
            && !db.place.read("again.toml").contains(ENCODED_PASSWORD)
    );
    db.place.rowstep(&["run", "again.toml"]).is(0, "Wrote");
    assert_eq!(
        [db.ask("SELECT count(*) FROM \"Zips\""), db.ask("SELECT sum(n), min(zip) FROM typed")],
        ["2", "2|00501"]
    );
    copy(&[&db.url, "all.csv"]).is(2, "there are 2 tables");
    copy(&[&db.url, "-", "--table", "zip"]).is(1, "did you mean `Zips`");
    copy(&[&db.url, "all.parquet"]).is(2, "delimited text and SQLite");
}

#[test]
fn a_whole_database_goes_round_the_servers_and_comes_back_equal() {
    let (Some(postgres), Some(mariadb)) = (Db::open("postgres"), Db::open("mariadb")) else { return };
    let place = Place::copy_of(&in_checkout("samples"));
    let more = "CREATE TABLE \"Order Lines\" (shop NVARCHAR(9), line INTEGER, at DATETIME, note TEXT, PRIMARY KEY (shop, line)); CREATE TABLE none (n INTEGER);
                INSERT INTO \"Order Lines\" VALUES ('A', 1, '2026-03-29 02:30:00', 'Straße 😀'), ('a', 1, NULL, ''), ('a ', 1, NULL, NULL)";
    place.database("shop.db").execute_batch(more).unwrap();
    for pair in
        ["shop.db", &postgres.url, &mariadb.url, "back.db", "after/"].windows(2).chain([&["shop.db", "before/"][..]])
    {
        place.rowstep(&["copy", pair[0], pair[1]]).is(0, "Wrote");
    }
    let before = files_in(&place.path("before"));
    assert!(before.len() > 1 && before == files_in(&place.path("after")));
    let keys = "SELECT group_concat(c.name) FROM (SELECT name FROM sqlite_schema ORDER BY 1) t, pragma_table_info(t.name) c WHERE pk";
    assert_eq!(place.ask("back.db", keys), place.ask("shop.db", keys));
}

on_each!(a_file_goes_in_and_comes_out_as_it_was);
