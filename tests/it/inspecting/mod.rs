//! Trails, comparisons, tests, checks and reopened failures, from the command line.

mod checks;
mod failures;
mod rehearsing;
mod testing;
mod trails;

use crate::place::{Place, Ran};

const IN: &str = "in = { kind = 'text-source', path = 'in.csv', columns = { id = 'integer', n = 'decimal(6,2)' } }";

/// `p.toml` reads these rows, which `;` parts, as `in`.
fn project(rows: &str, more: &str) -> Place {
    let rows = format!("id,n,t\n{}\n", rows.replace(';', "\n"));
    Place::with(&[("in.csv", &rows), ("p.toml", &format!("[components]\n{IN}\n{more}"))])
}

fn out(input: &str) -> String {
    format!("\nout = {{ kind = 'text-sink', input = '{input}', path = 'out.csv' }}\n")
}

impl Ran {
    /// Its output has these parts, in this order.
    #[track_caller]
    fn tells(&self, code: i32, parts: &[&str]) {
        let rest = parts.iter().try_fold(&*self.out, |rest, part| Some(rest.split_once(part)?.1));
        assert!(
            self.code == code && rest.is_some(),
            "wanted {code} and {parts:?}; got {}:\n{}{}",
            self.code,
            self.out,
            self.err
        );
    }
}
