//! Random keys and resizes never panic, and undoing everything restores the first text.

use proptest::{
    prelude::RngExt,
    test_runner::{RngAlgorithm, TestRng},
};
use rowstep::ui::{Key, commands::COMMANDS};

use super::{Seat, keys};
use crate::place::{Place, in_checkout};

#[test]
fn ten_thousand_random_keys_and_resizes_leave_all_undoable() {
    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap());
    let (place, mut random) =
        (Place::copy_of(&in_checkout("samples")), TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]));
    let first = place.read("lookups.toml");
    let mut seat = Seat::at(&place, Some("lookups.toml"));
    // No path can be typed that leads out of the test's folder, and no key can be rebound. Nor is anything
    // encrypted, which takes the plain value out of what undo has too.
    let mut alphabet: Vec<Key> = COMMANDS
        .iter()
        .flat_map(|command| keys(command.keys))
        .filter(|key| !matches!(key.character(), Some('/' | '.' | ',' | '*')))
        .collect();
    alphabet.extend(keys(&"enter enter enter esc esc down down tab backspace ctrl-s space é 漢 ' ( = 1 ".repeat(5)));
    let (mut size, mut texts) = ((80, 24), std::collections::HashSet::new());
    for count in 1..=10_000 {
        match random.random_range(0..100) {
            0..3 => size = (random.random_range(0..160), random.random_range(0..50)),
            3 => seat.app.paste("OUT\tx = \"\u{1b}[0m\r\n漢"),
            _ => seat.app.press(alphabet[random.random_range(0..alphabet.len())]),
        }
        // Most keys come after the worker has answered, and some before.
        if random.random_range(0..5) > 0 {
            seat.app.settle();
        }
        assert!(!seat.app.picture(size.0, size.1).contains(|c: char| c.is_control() && c != '\n'));
        if count % 100 == 0 {
            seat.app.settle();
            seat.press("esc esc esc esc esc esc esc esc esc esc : `open-file` enter `lookups.toml` enter")
                .shows("lookups.toml");
            texts.insert(place.read("lookups.toml"));
        }
    }
    assert!(texts.len() > 20, "the keys made only {} different texts", texts.len());
    seat.press("esc esc esc esc");
    while !seat.press("u").app.picture(120, 36).contains("There is nothing to undo") {
        seat.shows("Undone");
    }
    assert_eq!(place.read("lookups.toml"), first);
}
