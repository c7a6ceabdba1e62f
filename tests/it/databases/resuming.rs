//! A job that is killed at random moments, and resumed.

use std::time::Instant;

use super::{Db, sink, succeeds};
use crate::place::numbers;

/// Twenty steps in two branches. Each inserts, with no key that would refuse a row twice, and a project also appends to a file.
fn a_job_that_is_killed_and_resumed_ends_with_the_tables_of_an_undisturbed_run(db: &Db) {
    db.ask("CREATE TABLE t (n int, t text, step int); CREATE TABLE totals (step int, total int)");
    db.place.write("in.csv", &numbers(20));
    db.project(&format!(
        "in = {{ kind = 'text-source', path = 'in.csv' }}
         mark = {{ kind = 'calculator', input = 'in', rules = 'OUT.step = REF.step' }}
         file = {{ kind = 'text-sink', input = 'mark', path = 'out[REF.step % 2].csv', append = true }}\n{}",
        sink("load", "mark", "t", "")
    ));
    let step = |at: u32| {
        let after = at.checked_sub(2).map(|before| format!("after = 's{before}'")).unwrap_or_default();
        let own = match at % 10 {
            4 | 5 => format!(
                "kind = 'script', connection = 'db', sql = 'INSERT INTO totals SELECT {at}, count(*) FROM t WHERE step % 2 = {at} % 2; SELECT count(*) AS seen{at} FROM totals WHERE step % 2 = {at} % 2'"
            ),
            6 | 7 => format!("kind = 'project', project = 'p.toml', params.step = '[REF.seen{} * 100 + {at}]'", at - 2),
            _ => format!("kind = 'project', project = 'p.toml', params.step = {at}"),
        };
        format!("s{at} = {{ {own}, {after} }}\n")
    };
    db.place
        .write("j.toml", &format!("connections.db = '{}'\n[steps]\n{}", db.url, (0..20).map(step).collect::<String>()));
    let take = || {
        let tables =
            ["SELECT step, count(*), sum(n) FROM t GROUP BY step ORDER BY 1", "SELECT * FROM totals ORDER BY 1"]
                .map(|query| db.ask(query));
        let files = ["out0.csv", "out1.csv"]
            .map(|name| (db.place.read(name), std::fs::remove_file(db.place.path(name)).unwrap()).0);
        db.ask("DELETE FROM t; DELETE FROM totals");
        (tables, files)
    };
    let began = Instant::now();
    succeeds(db.spawn("j.toml"));
    let (span, undisturbed, mut random) = (began.elapsed(), take(), fastrand::Rng::with_seed(7));
    let mut kills = 0;
    while kills < db.pick([50, 10, 10]) {
        // The resumes are killed too, so that one pass through the job meets several kills.
        let last = || db.place.rowstep(&["runs", "j", "--json"]).json()[0].clone();
        let before = last()["id"].clone();
        while Some(last()).is_some_and(|last| last["id"] == before || last["status"] != "done") {
            let mut child = db
                .place
                .command(&["run", "j.toml", "--resume-if-needed"])
                .stderr(std::process::Stdio::piped())
                .spawn()
                .unwrap();
            std::thread::sleep(span.mul_f64(random.f64() * 0.5));
            child.kill().unwrap();
            let ended = child.wait_with_output().unwrap();
            assert!(ended.status.code().is_none_or(|code| code == 0), "{}", String::from_utf8_lossy(&ended.stderr));
            kills += u32::from(ended.status.code().is_none());
        }
        assert_eq!(take(), undisturbed, "after {kills} kills");
    }
}

on_native!(a_job_that_is_killed_and_resumed_ends_with_the_tables_of_an_undisturbed_run);
