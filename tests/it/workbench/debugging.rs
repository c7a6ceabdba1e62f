//! The debugger, the script wizard, stepping until a condition, and the character mapper's preview.

use super::Seat;
use crate::place::Place;

const SCRIPT: &str = "local seen = {}
local function twice(n)
  local made = n * 2
  return made
end
function row()
  local both = twice(IN.n)
  seen[IN.who] = both
  OUT.n = both
  write()
end
function complete()
  uInfo('done')
end";

fn place(it: &str) -> Place {
    let source =
        "[components.in]\nkind = 'text-source'\npath = 'in.csv'\nblock_size = 2\ncolumns = { n = 'integer' }\n";
    Place::with(&[("in.csv", "who,n\na,1\nb,2\na,3\nc,4\nb,5\n"), ("p.toml", &format!("{source}{it}"))])
}

fn scripted(lua: &str) -> Place {
    place(&format!("[components.it]\nkind = 'script'\ninput = 'in'\nmax_steps = 1\nscript = '''\n{lua}'''\n"))
}

#[test]
fn a_script_is_stepped_over_into_and_out_with_its_variables_in_sight() {
    let place = scripted(SCRIPT);
    let mut seat = Seat::at(&place, Some("p.toml"));
    seat.press("l enter").shows("it · before the first row").shows("1▶ local seen");
    seat.press("n n n n").shows("it · in.csv line 2").shows("7▶");
    seat.press("s").shows("3▶").press("n").shows("4▶").shows("made    2");
    seat.press("o").shows("8▶").shows("both    2").shows("IN.who  \"a\"");
    seat.press("w `seen[IN.who] + 0.5` enter n").shows("seen[IN.who] + 0.5 2.5").shows("{a = 2}");
    seat.press("x `twice(both) .. OUT.who` enter").shows("twice(both) .. OUT.who = \"4a\"");
    seat.press("x `bth` enter").shows("did you mean `both`?");
    seat.press("n n").shows("Wrote {who = \"a\", n = 2}").shows("in.csv line 3");
    seat.press("n").shows("8▶").press("c").shows("it · the end").shows("info: done");
}

#[test]
fn a_breakpoint_stops_where_its_condition_holds_and_earlier_rows_count() {
    let place = scripted(SCRIPT);
    let mut seat = Seat::at(&place, Some("p.toml"));
    seat.press("l o o D g j j j B `made > 6` enter c").shows("in.csv line 5").shows("●  4▶").shows("{a = 6, b = 4}");
    seat.press("b r c").shows("the end").press("g j j b r c").shows("in.csv line 4");
}

#[test]
fn rules_are_debugged_on_a_test_record_outside_a_simulation() {
    let place = place(
        "[components.it]\nkind = 'calculator'\ninput = 'in'\nrules = '''\nTMP.k = IN.n + 1\nOUT.m = 10 // TMP.k'''\n",
    );
    let mut seat = Seat::at(&place, Some("p.toml"));
    seat.press("l D").shows("Start · a test record").press("tab j enter `4` enter n").shows("TMP.k   5");
    seat.press("n").shows("Set {m = 2}").press("enter ctrl-u `-1` enter c").shows("division by zero");
    assert!(!seat.press("esc").app.picture(120, 36).contains("SIMULATING"));
}

#[test]
fn an_endless_script_leaves_the_workbench_usable() {
    let place = scripted("function row()\n  while true do pcall(error) end\nend");
    let mut seat = Seat::at(&place, Some("p.toml"));
    seat.press("s s").shows("script on line 2, for in.csv line 2");
    seat.press("l D c").shows("Stopped: script on line 2");
    seat.press("esc e ctrl-a up `--` ctrl-s s").shows("OUT it · 0 rows, 2 filtered");
}

#[test]
fn each_starter_of_the_wizard_writes_a_script_that_works() {
    for (answers, rows) in [
        ("`plain` enter", "who,n a,1 b,2 a,3 c,4 b,5"),
        ("`filter` enter enter", "who,n a,1 b,2 a,3 c,4 b,5"),
        ("`running` enter enter enter", "who,n,running a,1,1 b,2,2 a,3,4 c,4,4 b,5,7"),
        ("`remove` enter enter", "who,n a,1 b,2 c,4"),
        ("`pivot` enter down enter enter `a, b, c` enter enter", "n,a,b,c 1,1,, 2,,2, 3,3,, 4,,,4 5,,5,"),
        ("`unpivot` enter `n` enter", "who,name,value a,n,1 b,n,2 a,n,3 c,n,4 b,n,5"),
        (
            "`organ` enter down enter down enter",
            "element,depth,level_0,level_1,level_2 1,1,1,, 2,1,2,, 3,1,3,, 4,1,4,, 5,1,5,,",
        ),
    ] {
        let place = place("");
        Seat::at(&place, Some("p.toml"))
            .press("a `script` enter")
            .press(answers)
            .shows("function row()")
            .press("esc a `text-sink` enter `-` enter");
        let ran = place.rowstep(&["run", "p.toml"]);
        assert_eq!(ran.out.trim_end().replace('\n', " "), rows, "{answers}: {}", ran.err);
    }
}

#[test]
fn stepping_goes_on_until_a_row_meets_a_condition_and_effects_are_listed() {
    let place = place(
        "[components.it]\nkind = 'calculator'\ninput = 'in'\nrules = 'uFileWrite(IN.who, \"log\", true) uSleep(900000)'\n",
    );
    let mut seat = Seat::at(&place, Some("p.toml"));
    seat.press("l U `IN.n == 3` enter")
        .shows("▸ a      3")
        .press("U `IN.n == 4` enter")
        .shows("in.csv line 5 meets the condition")
        .shows("▸ c ");
    seat.press("U `IN.n == 4` enter")
        .shows("No more rows meet")
        .press("ctrl-w")
        .shows("A run would append 1 byte to log: c")
        .shows("would wait 900000 ms");
    seat.press("esc R").shows("lets it write files");
    assert!(!place.path("log").exists());
}

#[test]
fn a_mapping_shows_its_work_at_once_and_is_saved_to_a_file() {
    let place = place("");
    let mut seat = Seat::at(&place, Some("p.toml"));
    seat.press("a `mapper` enter `a` enter `<u228>,` enter")
        .shows("~ä,")
        .press("a `b` enter `bee` enter")
        .shows("~bee");
    seat.press("W enter");
    assert_eq!(place.read("mapping.csv"), "from,to\na,\"<u228>,\"\nb,bee\n");
    seat.press("d d o `mapping.csv` enter").shows("~bee");
}
