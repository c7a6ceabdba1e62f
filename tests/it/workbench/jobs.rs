//! Building a job, and the windows for what runs unattended.

use rustix::process::Signal;

use super::{Seat, pty::Terminal, stored};
use crate::{
    jobs::{HOLD, add, added, history, job},
    stopping::wait_for,
};

#[test]
fn a_job_is_built_run_and_resumed_in_the_design_pane() {
    let place = job("", "");
    let mut seat = Seat::at(&place, None);
    seat.press("J `night` enter").shows("A job starts with a step");
    seat.press("a `project` enter `add.toml` enter a `command` enter `test -e 'go on'` enter");
    seat.press("a `error` enter e `No: [REF.command_error]` enter / `command` enter n ctrl-u `gate` enter");
    let text = stored(&place, "night");
    for part in
        ["command = [\"test\", \"-e\", \"go on\"]", "after = \"gate.error\"", "[REF.gate_error]", "after = \"project\""]
    {
        assert!(text.contains(part), "{text}");
    }
    seat.press("s").shows("A job has no rows to step");
    seat.press("R").shows("runs the command test").press("enter").shows("No: test: it exited with 1");
    place.write("go on", "");
    seat.press("esc R").shows("Resume").press("enter").shows("Done in");
    assert_eq!(added(&place), "0");
    seat.press("esc B").shows("Duration of night").press("h").shows("Run 1 · failed");
    seat.press("esc X v v")
        .shows("error and above")
        .shows("it exited with 1")
        .press("/ `zebra` enter")
        .shows("no such entries");
    seat.press("esc / `project` enter enter").shows("calc").press("B").shows("slowest: ");
}

#[test]
fn the_monitor_follows_and_cancels_a_run_of_another_process() {
    let place = job("", &format!("first = {{ {} }}\nheld = {{ {HOLD}, after = 'first' }}", add("1")));
    let mut seat = Seat::at(&place, None);
    seat.press("O").shows("Nothing has run yet");
    let mut child = place.command(&["run", "j.toml"]).stderr(std::process::Stdio::null()).spawn().unwrap();
    wait_for("the step", || place.path("held").exists());
    seat.app.tick();
    seat.shows("held      running").shows("1 written").press("d enter");
    assert_eq!(child.wait().unwrap().code(), Some(130));
    seat.app.tick();
    seat.shows("held      cancelled");
}

#[test]
fn a_run_outlives_its_terminal() {
    let place = job("", &format!("held = {{ {HOLD} }}\nlast = {{ {}, after = 'held' }}", add("1")));
    let mut terminal = Terminal::start(&place.command(&["j.toml"]), 80, 24);
    terminal.sees("not run yet").send("R").sees("Run for real").send("\r").sees("RUNNING");
    wait_for("the step", || place.path("held").exists());
    terminal.signal(Signal::HUP);
    drop(terminal);
    place.write("go", "");
    wait_for("the end", || history(&place, "SELECT status FROM job_history") == "done");
    assert_eq!(added(&place), "1");
}

#[test]
fn the_runtime_manager_adds_runs_and_removes_a_schedule() {
    let place = job("", &format!("a = {{ {} }}", add("1")));
    place.rowstep(&["import", "j.toml"]).is(0, "");
    let mut seat = Seat::at(&place, None);
    seat.press("K a `j` enter `often` enter").shows("`often` is none of");
    seat.press("ctrl-u `weekly mon 06:00` enter enter `Europe/Lisbon` enter esc")
        .shows("weekly mon 06:00, Europe/Lisbon");
    seat.press("R enter");
    wait_for("the result", || {
        seat.app.tick();
        seat.app.picture(120, 36).contains("done")
    });
    seat.press("p").shows("paused").press("O").shows("1 written").press("esc d enter").shows("There are no schedules");
}

#[test]
fn two_repositories_are_open_at_once_and_one_gets_accounts() {
    let place = job("", "");
    let mut seat = Seat::at(&place, None);
    seat.press("@ `open` enter `prod.db` enter enter").shows("prod.db: Rowstep");
    seat.press("@ `go to` enter @ `transfer` enter enter").shows("Transferred and published first-steps");
    seat.press("esc / `prod` enter").shows("prod.db: ").shows("first-steps");
    seat.press("@ `accounts` enter enter `north` enter `ann` enter `long enough` enter `long enough` enter")
        .shows("ann.north in prod.db");
    seat.press("@ `accounts` enter `a user` enter `cy` enter `also long` enter `also long` enter @ `accounts` enter")
        .shows("cy (own)");
    seat.press("esc @ `back up` enter `copy.db` enter").shows("Wrote");
    let mut other = Seat::at(&place, None);
    other.press("@ `open` enter `copy.db` enter `cy` enter `not this` enter").shows("is wrong");
    other.press("ctrl-u `also long` enter").shows("cy.north in copy.db");
    assert!(!other.app.picture(120, 36).contains("first-steps"));
}
