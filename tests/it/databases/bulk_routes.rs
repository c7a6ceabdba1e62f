//! The faster routes that a large load takes must give what a small load gives.

use super::Db;

/// The lines `1,name 1` and so on, for [`Db::load`].
fn people(count: u32) -> String {
    let rows: Vec<String> = (1..=count).map(|id| format!("{id},name {id}")).collect();
    format!("id,name;{}", rows.join(";"))
}

fn a_large_new_table_gets_its_primary_key(db: &Db) {
    db.load(&people(70_000), "create = true, key = ['id']")
        .assert_exit(0, "Done");

    assert_eq!(db.sql("SELECT count(*) FROM t"), "70000");
    assert!(
        db.connect()
            .try_sql("INSERT INTO t VALUES ('7', 'again')")
            .is_err()
    );
}

fn a_late_duplicate_in_a_large_new_table_is_named_by_its_line(db: &Db) {
    let rows = people(70_000) + ";7,again";

    db.load(&rows, "create = true, key = ['id']")
        .assert_exit(1, "in.csv line 70002");

    let count = db.connect().try_sql("SELECT count(*) FROM t");
    assert!(count.is_err() || count.as_deref() == Ok("0"), "{count:?}");
}

fn a_bulk_load_keeps_tabs_backslashes_line_breaks_and_empty_texts(db: &Db) {
    db.sql("CREATE TABLE t (id int PRIMARY KEY, name varchar(20))");
    let odd_rows = ";301,a\tb;302,\\N;303,\"two\nlines\";304,\"\";305,;306,end\\;307,NULL;308,😀";

    db.load(&(people(300) + odd_rows), "")
        .assert_exit(0, "Done");

    let output = db.read("SELECT id, name FROM t WHERE id > 300 ORDER BY id", "");
    assert_eq!(
        output.stdout,
        format!("id,name{}\n", odd_rows.replace(';', "\n"))
    );
}

fn a_bulk_load_rejects_what_the_server_would_cut_or_skip(db: &Db) {
    db.sql("CREATE TABLE t (id int PRIMARY KEY, name varchar(8) NOT NULL)");
    let rows = people(300) + ";5,again;302,far too long;303,;304,fine";

    db.load(&rows, "!").assert_exit(3, "3 rejects");

    assert_eq!(db.rejected_lines(), [302, 303, 304]);
    assert_eq!(db.sql("SELECT count(*), max(id) FROM t"), "301|304");
    assert_eq!(db.sql("SELECT name FROM t WHERE id = 5"), "name 5");
}

fn an_upsert_of_existing_rows_uses_up_no_number_of_a_sequence(db: &Db) {
    db.sql("CREATE TABLE t (id int PRIMARY KEY, name text, number serial)");
    let upsert = "mode = 'upsert', key = ['id']";

    db.load(&people(3), upsert).assert_exit(0, "Done");
    db.load(&people(4), upsert).assert_exit(0, "Done");

    assert_eq!(db.sql("SELECT max(number) FROM t"), "4");
}

fn a_users_own_load_data_local_fails_and_sends_no_file(db: &Db) {
    db.sql("CREATE TABLE t (id int PRIMARY KEY, name text)");
    db.dir.write("local.tsv", "9\tsecret\n");

    db.load(
        &people(1),
        r#"pre_sql = "LOAD DATA LOCAL INFILE 'local.tsv' INTO TABLE t""#,
    )
    .assert_exit(1, "no local files");

    assert_eq!(db.sql("SELECT count(*) FROM t"), "0");
}

on_native!(
    a_large_new_table_gets_its_primary_key,
    a_late_duplicate_in_a_large_new_table_is_named_by_its_line,
    a_bulk_load_keeps_tabs_backslashes_line_breaks_and_empty_texts,
);
on!([postgres, mariadb]: a_bulk_load_rejects_what_the_server_would_cut_or_skip);
on!([postgres]:
    an_upsert_of_existing_rows_uses_up_no_number_of_a_sequence,
);
on!([mariadb]: a_users_own_load_data_local_fails_and_sends_no_file);
