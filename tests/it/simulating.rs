//! The simulator's commands.

use rowstep::{
    engine::{Simulator, Stride},
    flow::{Cancel, Reject},
};

use crate::place::{Place, numbers};

const FLOW: &str = "[components]
    in = { kind = 'text-source', path = 'in.csv', columns = { n = 'integer' }, block_size = 2 }
    side = { kind = 'text-sink', input = 'in', path = 'side.csv' }
    calc = { kind = 'calculator', input = 'in', rules = 'OUT.t = IN.n * 10' }
    load = { kind = 'db-sink', input = 'calc', connection = 'sqlite:test.db', table = 'kept', mode = 'replace' }";
const CALC: usize = 2;

fn start(project: &str) -> (Place, Simulator) {
    let place = Place::with(&[("p.toml", project), ("in.csv", &numbers(5))]);
    let rows = "WITH RECURSIVE up(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up LIMIT 12000) INSERT INTO kept SELECT n, n FROM up";
    place.database("test.db").execute_batch(&format!("CREATE TABLE kept (n INTEGER, t INTEGER); {rows}")).unwrap();
    let simulator = Simulator::new(place.plan("p.toml"), None, Cancel::default());
    (place, simulator)
}

fn trail(simulator: &Simulator) -> String {
    simulator
        .own_moves()
        .iter()
        .map(|made| simulator.plan().nodes[made.node].name.as_str())
        .collect::<Vec<_>>()
        .join(" ")
}

fn out(simulator: &Simulator, node: usize) -> Vec<String> {
    let block = simulator.block(simulator.last_move(node).unwrap().outputs[0].1).unwrap();
    (0..block.len()).map(|row| Reject::record(&block.row(row))).collect()
}

#[test]
fn a_block_is_followed_to_every_end_before_the_next_is_read_and_nothing_is_written() {
    let (place, mut simulator) = start(FLOW);
    let before = place.files();
    while simulator.step(Stride::One).unwrap().is_some() {}
    assert_eq!(trail(&simulator), ["in side calc load"; 3].join(" "));
    assert_eq!(simulator.current(), None);
    assert!(place.files() == before);
}

#[test]
fn a_step_on_a_component_moves_only_what_feeds_it_and_a_step_through_moves_all() {
    let (_place, mut simulator) = start(FLOW);
    simulator.step(Stride::On(CALC)).unwrap();
    assert_eq!(trail(&simulator), "in calc");
    simulator.step(Stride::Through(CALC)).unwrap();
    assert_eq!(trail(&simulator), "in calc load side in side calc");
}

#[test]
fn going_back_and_editing_show_the_same_block_and_read_no_source_again() {
    let (place, mut simulator) = start(FLOW);
    (0..3).for_each(|_| _ = simulator.step(Stride::Through(CALC)).unwrap());
    (0..4).for_each(|_| assert!(simulator.back()));
    assert_eq!(out(&simulator, CALC), ["3,30", "4,40"]);
    place.write("in.csv", "n,t\n9,changed\n");
    place.write("p.toml", &FLOW.replace("IN.n * 10", "0 for i = 1, math.huge do end"));
    assert!(simulator.replan(place.plan("p.toml"), None).is_err());
    place.write("p.toml", &FLOW.replace("* 10", "* 11"));
    simulator.replan(place.plan("p.toml"), None).unwrap();
    assert_eq!(
        (out(&simulator, CALC), simulator.last_move(CALC).unwrap().tally.output),
        (vec!["3,33".into(), "4,44".into()], 4)
    );
    simulator.replan(place.plan("p.toml"), Some("in")).unwrap();
    assert_eq!(out(&simulator, CALC), ["9,99"]);
}

#[test]
fn between_steps_no_lock_is_held_and_a_long_query_still_gives_every_row() {
    let (place, mut simulator) =
        start("components.in = { kind = 'db-source', connection = 'sqlite:test.db', query = 'SELECT * FROM kept' }");
    simulator.step(Stride::One).unwrap();
    place.database("test.db").execute_batch("PRAGMA busy_timeout = 0; BEGIN EXCLUSIVE; COMMIT").unwrap();
    simulator.step(Stride::All).unwrap();
    assert_eq!(
        (simulator.last_move(0).unwrap().tally.made, out(&simulator, 0).pop().unwrap()),
        (12_000, "12000,12000".into())
    );
}
