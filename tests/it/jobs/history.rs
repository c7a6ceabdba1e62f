//! What is on record, and the repository as a whole.

use std::process::Stdio;

use super::{HOLD, add, added, history, job, run, steps};
use crate::stopping::wait_for;

#[test]
fn twenty_runs_at_once_all_finish_and_are_all_recorded() {
    let place = job("", &format!("a = {{ {} }}\nb = {{ {}, after = 'a' }}", add("1"), add("2")));
    let start =
        |at: usize| place.command(&["run", ["j.toml", "add.toml"][at % 2]]).stderr(Stdio::piped()).spawn().unwrap();
    (0..20).map(start).collect::<Vec<_>>().into_iter().for_each(crate::databases::succeeds);
    assert_eq!(
        history(&place, "SELECT kind, status, count(*) FROM run_history GROUP BY 1, 2"),
        "job,done,10 project,done,30"
    );
    assert_eq!(place.ask("t.db", "SELECT count(*) || ' ' || sum(n) FROM t"), "30 30");
}

#[test]
fn a_killed_job_is_interrupted() {
    let place = job("", &format!("a = {{ {} }}\nb = {{ {HOLD}, after = 'a' }}", add("1")));
    let mut child = place.command(&["run", "j.toml"]).spawn().unwrap();
    wait_for("the second step", || place.path("held").exists());
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_eq!(steps(&place.rowstep(&["runs", "--show", "1", "--json"])), "a:done b:interrupted");
    assert_eq!(history(&place, "SELECT status FROM job_history"), "interrupted");
}

#[test]
fn the_views_and_the_log_have_each_level_until_they_are_too_old() {
    let place = job(
        "",
        &format!(
            "a = {{ {} }}\nb = {{ kind = 'command', after = 'a', command = ['sh', '-c', 'echo careful >&2'] }}",
            add("1")
        ),
    );
    run(&place, &[]).is(0, "");
    for (query, rows) in [
        ("job, status, rows_written FROM job_history", "j,done,1"),
        ("step, project_run, seconds >= 0 FROM step_history", "a,2,1 b,,1"),
        ("project, job_run, rows_read FROM project_history", "add,1,1"),
        ("component, rows_in, rows_out, seconds > 0 FROM component_history", "in,0,1,1 calc,1,1,1 out,1,1,1"),
        ("port, rows FROM port_history WHERE component = 'calc'", "out,1 rejects,0"),
    ] {
        assert_eq!(history(&place, &format!("SELECT {query}")), rows);
    }
    let log = |more: &[&str]| place.rowstep(&[&["log"], more].concat()).out;
    assert!(log(&["--level", "warning"]).ends_with(" warning b: careful\n") && log(&["--level", "error"]).is_empty());
    assert_eq!(log(&["--run", "1", "--follow", "--level", "debug", "--search", "add.CALC"]).lines().count(), 1);
    let repository = rusqlite::Connection::open(place.site().repository).unwrap();
    repository.execute_batch("UPDATE runs SET started_at = datetime('now', '-31 days')").unwrap();
    run(&place, &[]).is(0, "");
    assert_eq!(history(&place, "SELECT run FROM run_history"), "1 2 3 4");
    place.rowstep(&["history", "--keep", "30"]).is(0, "");
    assert_eq!(history(&place, "SELECT run FROM run_history UNION SELECT run FROM step_history"), "3 4");
    assert_eq!(log(&["--search", "careful"]).lines().count(), 1);
}

#[test]
fn a_job_is_transferred_with_its_projects_and_a_backup_is_a_repository() {
    let place = job("", "a = { kind = 'project', project = 'add', params.n = 1 }");
    place.rowstep(&["import", "j.toml", "add.toml"]).is(0, "published j");
    place.rowstep(&["transfer", "j", "prod.db"]).is(0, "Transferred and published add.\nTransferred and published j.");
    place.rowstep(&["--repository", "prod.db", "run", "j"]).is(0, "Wrote 1 row");
    place.rowstep(&["--repository", "prod.db", "backup", "copy.db"]).is(0, "Wrote");
    place.rowstep(&["backup", "copy.db"]).is(1, "never replaces");
    place.rowstep(&["--repository", "copy.db", "run", "j"]).is(0, "");
    assert_eq!(place.rowstep(&["--repository", "copy.db", "runs", "--json"]).json().as_array().unwrap().len(), 2);
    assert_eq!(added(&place), "1 1");
}

#[test]
fn commands_with_one_lock_take_turns_within_their_limits() {
    let place = job("", "");
    let queue = |more: &[&str]| place.command(&[&["queue", "--folder", ".", "--lock"], more].concat());
    let turns: Vec<_> = (0..4)
        .map(|_| queue(&["a", "sh", "-c", "echo in >> log; sleep 0.05; echo out >> log"]).spawn().unwrap())
        .collect();
    turns.into_iter().for_each(|mut child| assert!(child.wait().unwrap().success()));
    assert_eq!(place.read("log"), "in\nout\n".repeat(4));
    let mut holder = queue(&["a", "sh", "-c", "touch held; read line"]).stdin(Stdio::piped()).spawn().unwrap();
    wait_for("the holder", || place.path("held").exists());
    let code = |more: &[&str]| crate::place::finish(&mut queue(more)).code;
    assert_eq!(code(&["a", "--wait", "50ms", "true"]), 75);
    assert_eq!(
        [code(&["b", "sh", "-c", "exit 9"]), code(&["b", "--limit", "50ms", "sleep", "60"]), code(&["b", "./none"])],
        [9, 124, 127]
    );
    holder.wait().unwrap();
}
