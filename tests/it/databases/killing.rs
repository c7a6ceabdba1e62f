//! `kill -9` at random moments of a load, for Rowstep and for its server.

use std::time::Instant;

use proptest::{
    prelude::RngExt,
    test_runner::{RngAlgorithm, TestRng},
};

use super::{
    Db,
    servers::{Server, lacking},
    sink, source, succeeds,
};

const KILLS: u32 = 50;
const ROWS: u32 = 3000;

/// Each round adds rows, starts a load of them, and kills. The table's rows must then be those up to its mark.
fn kill_loads(db: &Db, kill_server: Option<&Server>) {
    let from = Db::on(None);
    from.ask("CREATE TABLE events (n int PRIMARY KEY, t text)");
    db.ask("CREATE TABLE t (n int, t text)");
    let events = source("in", "SELECT * FROM events", "index = 'n'").replace("'db'", &format!("'{}'", from.url));
    db.project(&format!("{events}\n{}", sink("load", "in", "t", "")));
    let add = |all: u32| {
        from.ask(&format!("WITH RECURSIVE up(n) AS (SELECT {all} + 1 UNION ALL SELECT n + 1 FROM up LIMIT {ROWS}) INSERT INTO events SELECT n, 'row' FROM up"))
    };
    let (mut random, mut all, mut landed) = (TestRng::from_seed(RngAlgorithm::ChaCha, &[7; 32]), 0, 0);
    let mut span = std::time::Duration::ZERO;
    for round in 0..=KILLS {
        if landed == all {
            add(all);
            all += ROWS;
        }
        let (began, mut child) = (Instant::now(), db.spawn("p.toml"));
        if round == 0 {
            succeeds(child);
            (span, landed) = (began.elapsed(), all);
            continue;
        }
        std::thread::sleep(span.mul_f64(random.random_range(0.2..1.2)));
        kill_server.map_or_else(|| child.kill().unwrap(), Server::kill_and_start);
        child.wait().unwrap();
        db.reconnect();
        let state = db.ask("SELECT count(*), max(n), (SELECT mark FROM rowstep_marks) FROM t");
        assert!(
            [landed, all].iter().any(|rows| state == format!("{rows}|{rows}|{rows}")),
            "{state} in round {round}, between {landed} and {all}"
        );
        landed = state.split('|').next().unwrap().parse().unwrap();
    }
    succeeds(db.spawn("p.toml"));
    assert_eq!(db.ask("SELECT count(*), count(DISTINCT n) FROM t"), format!("{all}|{all}"));
}

fn killing_rowstep_leaves_table_and_mark_both_old_or_both_new(db: &Db) {
    kill_loads(db, None);
}

fn killing_the_server_leaves_table_and_mark_both_old_or_both_new(shared: &Db) {
    let Some(server) = shared.server.and_then(|server| Server::new(server.product)).or_else(|| lacking("the server"))
    else {
        return;
    };
    kill_loads(&Db::on(Some(&server)), Some(&server));
}

on_native!(killing_rowstep_leaves_table_and_mark_both_old_or_both_new);
on!([postgres, mariadb]: killing_the_server_leaves_table_and_mark_both_old_or_both_new);
