//! The screens in the manual are real: each follows a comment with the keys that lead to it from the one before.

use super::{Seat, screens::steady};
use crate::{
    place::{Place, in_checkout},
    reference::hold,
};

#[test]
fn every_page_shows_the_screens_that_its_keys_give() {
    for (page, columns, rows) in [
        ("README.md", 80, 20),
        ("docs/tutorial.md", 80, 24),
        ("docs/explorer.md", 110, 16),
        ("docs/scripts.md", 80, 22),
    ] {
        let place = Place::with(&[]);
        std::fs::copy(in_checkout("samples/orders.csv"), place.path("orders.csv")).unwrap();
        let (mut seat, text) = (Seat::at(&place, None), std::fs::read_to_string(in_checkout(page)).unwrap());
        let mut parts = text.split("<!-- keys: ");
        let made = parts.next().map(str::to_owned).into_iter().chain(parts.map(|part| {
            let (script, rest) = part.split_once(" -->\n```text\n").unwrap();
            let screen = steady(&seat.press(script).app.picture(columns, rows), &place);
            format!("<!-- keys: {script} -->\n```text\n{screen}```{}", rest.split_once("```").unwrap().1)
        }));
        hold(page, &made.collect::<String>());
    }
}
