//! The paths of a job, its kinds of step, and resuming.

use std::process::Stdio;

use super::{HOLD, add, added, job, run, steps};
use crate::{
    place::{Place, finish, in_checkout},
    stopping::wait_for,
};

#[test]
fn the_sample_jobs_take_their_paths() {
    let place = Place::copy_of(&in_checkout("samples"));
    let nightly = |more: &[&str]| steps(&place.rowstep(&[&["run", "nightly.toml", "--json"], more].concat()));
    assert_eq!(nightly(&[]), "failed:skipped names:done prices:done sums:done wanted:done");
    assert_eq!(nightly(&["--param", "full=no"]), "failed:skipped names:done prices:done sums:skipped wanted:done");
    let recovery = || steps(&place.rowstep(&["run", "recovery.toml", "--json"]));
    assert!(recovery().contains("correct:skipped load:done"));
    let rows = place.ask("out-recovery.db", "SELECT count(*) FROM orders");
    place
        .database("out-recovery.db")
        .execute_batch("UPDATE job_status SET ended = NULL; DELETE FROM orders WHERE id % 2")
        .unwrap();
    assert!(recovery().contains("correct:done load:skipped"));
    assert_eq!(place.ask("out-recovery.db", "SELECT count(*) FROM orders"), rows);
}

#[test]
fn a_failure_blocks_what_follows_and_takes_its_error_path() {
    let all = |bad: &str, end: &str| {
        let own = format!(
            "bad = {{ {}, {bad} }}\nnext = {{ {}, after = 'bad' }}\nmend = {{ {}, after = 'bad.error' }}
             tidy = {{ {}, after = 'bad.always' }}\nend = {{ {end} }}",
            add("x"),
            add("1"),
            add("2"),
            add("3")
        );
        let ran = run(&job("", &own), &[]);
        (ran.code, steps(&ran), ran.json()["error"].as_str().unwrap_or_default().to_owned())
    };
    let (code, states, error) = all("", "kind = 'error', after = 'mend', message = 'Alas: [REF.bad_error]'");
    assert_eq!((code, &*states), (1, "bad:failed end:failed mend:done next:blocked tidy:done"));
    assert!(error.contains("Alas: ") && error.contains("calc"), "{error}");
    assert_eq!(all("", "kind = 'finish', after = 'mend'").0, 0);
    assert_eq!(all("", "kind = 'start'").0, 1);
    let (code, states, _) = all("critical = false", "kind = 'synchronizer', after = ['bad', 'tidy']");
    assert_eq!((code, &*states), (0, "bad:failed end:done mend:done next:done tidy:done"));
}

#[test]
fn rejects_take_the_success_path_and_the_job_exits_3() {
    let own = |more: &str| {
        format!("a = {{ {}, {more} }}\nb = {{ {}, after = 'a' }}", add("-1"), add("[REF.a_rejected * 10 + REF.a_read]"))
    };
    for (more, code, rows) in [("continue_on_write_errors = true", 3, "11"), ("", 1, "")] {
        let place = job("", &own(more));
        place.database("t.db").execute_batch("DROP TABLE t; CREATE TABLE t (x TEXT, n INTEGER CHECK (n > 0))").unwrap();
        assert_eq!((run(&place, &[]).code, &*added(&place)), (code, rows));
    }
}

#[test]
fn scripts_and_commands_set_variables_that_stay_values() {
    let place = job(
        "params.who = \"x'); DROP TABLE t; -- $(touch hit)\"\nvariables.total = 0",
        "say = { kind = 'command', command = ['printf', '%s', '[REF.who]'], output = 'said' }
         keep = { kind = 'script', after = 'say', connection = 'db', set.twice = '[REF.total * 2]', sql = \"INSERT INTO t VALUES ([REF.said], 21); SELECT sum(n) AS total FROM t\" }
         if = { kind = 'conditional', after = 'keep', condition = 'REF.twice == 42' }
         yes = { kind = 'project', after = 'if.then', project = 'add.toml', params.n = '[REF.twice]' }
         no = { kind = 'error', after = 'if.else' }",
    );
    run(&place, &[]).is(0, "");
    assert_eq!(added(&place), "21 42");
    assert_eq!(place.ask("t.db", "SELECT x FROM t WHERE n = 21"), "x'); DROP TABLE t; -- $(touch hit)");
    assert!(!place.path("hit").exists());
}

#[test]
fn a_sub_job_has_its_own_variables_and_shares_the_global_ones() {
    let place = job(
        "params.all = 1\nvariables.own = 2",
        &format!(
            "sub = {{ kind = 'job', job = 'sub.toml', params.given = 3 }}\nthen = {{ {}, after = 'sub' }}",
            add("[REF.all * 10 + REF.own]")
        ),
    );
    let sub = "params.given = 0\nvariables.own = 4\n[steps]\nset = { kind = 'script', set = { all = '[REF.all + REF.given]', own = 5 } }";
    place.write("sub.toml", &format!("{sub}\nadd = {{ {}, after = 'set' }}", add("[REF.own]")));
    let ran = run(&place, &[]);
    assert_eq!((&*steps(&ran), &*added(&place)), ("sub/add:done sub/set:done sub:done then:done", "5 42"));
}

#[test]
fn loops_go_over_files_and_rows_and_a_resume_repeats_no_round() {
    let place = job(
        "",
        "files = { kind = 'loop', run = 'add.toml', files = '*.part', params.n = '[uLeft(REF.file_name, 1)]' }
         rows = { kind = 'loop', after = 'files', run = 'add.toml', connection = 'db', query = 'SELECT n * 10 AS n FROM t ORDER BY 1' }",
    );
    ["1.part", "2.part", "x.part"].iter().for_each(|name| place.write(name, ""));
    assert_eq!((run(&place, &[]).code, &*added(&place)), (1, "1 2"));
    place.write("add.toml", &super::ADD.replace("uToInteger(REF.n)", "uIsInteger(REF.n) and uToInteger(REF.n) or 3"));
    run(&place, &["--resume"]).is(0, "");
    assert_eq!(added(&place), "1 2 3 10 20 30");
    place.rowstep(&["run", "j.toml", "--resume"]).is(0, "nothing to resume");
}

#[test]
fn a_multi_project_runs_them_all_and_bears_an_optional_one() {
    let place = job(
        "",
        "both = { kind = 'multi-project', projects = ['add.toml', 'bad.toml'], optional = ['bad.toml'], params.n = 7 }",
    );
    place.write("bad.toml", &super::ADD.replace("one.csv", "none.csv"));
    let ran = run(&place, &[]);
    assert_eq!(
        (ran.code, &*steps(&ran), &*added(&place)),
        (0, "both/add.toml:done both/bad.toml:failed both:done", "7")
    );
}

#[test]
fn a_step_is_tried_again_and_stopped_at_its_limit() {
    let place = job(
        "",
        &format!(
            "third = {{ kind = 'command', command = ['sh', '-c', 'echo >> tries; test $(wc -l < tries) = 3'], retries = 2, retry_seconds = 0 }}
             slow = {{ {HOLD}, limit_seconds = 1 }}"
        ),
    );
    let ran = run(&place, &[]);
    assert_eq!((&*steps(&ran), &*place.read("tries")), ("slow:failed third:done", "\n\n\n"));
    assert!(ran.out.contains("longer than its limit of 1 s"));
}

#[test]
fn branches_run_side_by_side_and_another_process_sees_and_cancels_them() {
    let place =
        job("", &format!("a = {{ {HOLD} }}\nb = {{ {} }}\nc = {{ {}, after = ['a', 'b'] }}", add("1"), add("2")));
    let mut child = place.command(&["run", "j.toml"]).stderr(Stdio::null()).spawn().unwrap();
    wait_for("the start", || place.path("held").exists());
    wait_for("the other branch", || {
        steps(&place.rowstep(&["runs", "--show", "1", "--json"])) == "a:running b:done c:waiting"
    });
    run(&place, &["--resume"]).is(1, "still going");
    place.rowstep(&["cancel", "1"]).is(0, "Asked");
    assert_eq!(child.wait().unwrap().code(), Some(130));
    place.write("go", "");
    assert_eq!((run(&place, &["--resume"]).code, &*added(&place)), (0, "1 2"));
}

#[test]
fn a_resume_has_the_variables_of_its_run_and_no_secret_is_on_record() {
    let place = job(
        "params = { n = 1, key = { env = 'KEY' } }",
        &format!(
            "now = {{ kind = 'script', connection = 'db', sql = 'SELECT count(*) + 40 AS seen FROM t' }}
             first = {{ {}, after = 'now' }}
             gate = {{ kind = 'command', after = 'first', command = ['sh', '-c', 'echo $0; echo $0 >&2; test -e go', '[REF.key]'], output = 'echo' }}
             last = {{ {}, after = 'gate' }}",
            add("[REF.n]"), add("[REF.seen + uToInteger(REF.n)]")
        ),
    );
    let run = |more: &[&str]| finish(place.command(&[&["run", "j.toml"], more].concat()).env("KEY", "sesame-9"));
    let failed = run(&["--param", "n=2"]);
    failed.is(1, "it exited with 1");
    place.write("go", "");
    run(&["--resume"]).is(0, "Before the resume");
    assert_eq!(added(&place), "2 42");
    let stored = crate::place::files_in(&place.home.path().join("rowstep")).into_values().flatten().collect::<Vec<_>>();
    assert!(!(String::from_utf8_lossy(&stored) + &*failed.err).contains("sesame-9"));
}

#[test]
fn the_check_names_each_mistake_with_its_place() {
    let place = job(
        "",
        "a = { kind = 'project', project = 'none.toml', after = 'b.eror' }
         b = { kind = 'conditional', condition = 'REF.ful == 1' }
         c = { kind = 'command', command = 'rm -r x', after = 'd' }
         d = { kind = 'job', job = 'j.toml', after = 'c' }",
    );
    for said in [
        "j.toml:4: a.project: ",
        "did you mean `error`",
        "b.condition",
        "no shell reads them",
        "would run itself",
        "cycle",
    ] {
        place.rowstep(&["run", "j.toml"]).is(2, said);
    }
}

#[test]
fn steps_that_append_to_one_file_at_once_lose_no_rows() {
    let place = job(
        "parallel = 12",
        &(0..24).map(|at| format!("s{at} = {{ kind = 'project', project = 'append.toml' }}\n")).collect::<String>(),
    );
    place.write("append.toml", "[components]\nin = { kind = 'text-source', path = 'one.csv' }\nout = { kind = 'text-sink', input = 'in', path = 'all.csv', append = true }");
    run(&place, &[]).is(0, "");
    assert_eq!(place.read("all.csv"), format!("x\n{}", "1\n".repeat(24)));
}
