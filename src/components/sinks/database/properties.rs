//! The properties of a `db-sink`, and which modes they belong to.

use super::{DbSink, Mode};
use crate::{
    components::{CONNECTION, Family, INPUT, Kind, Settings, prepare},
    model::{Problem, Problems, Property, Shape},
};

const LENIENCE: Shape = Shape::Choice(&["error", "log", "ignore"]);
const OF_INPUT: Shape = Shape::ColumnsOf(0);

pub const KIND: Kind = Kind {
    name: "db-sink",
    classic: &["DB Data Sink Insert", "DB Data Sink Update", "DB Data Sink Delete", "DB Bulk Load", "DB Store"],
    family: Family::Sink,
    summary: "Loads a table, in the run's one transaction.",
    own_properties: &[
        INPUT,
        CONNECTION,
        Property::required("table", Shape::Table, "The table. Columns are matched by name, in any letter case."),
        Property::optional("mode", Shape::Choice(&Mode::NAMES), "insert", "What the rows do to the table."),
        Property::optional(
            "key",
            OF_INPUT,
            "none",
            "The columns that rows are matched by. A created table has them as its key.",
        ),
        Property::optional(
            "create",
            Shape::Flag,
            "false",
            "Whether a missing table is made, and with SQLite its file.",
        ),
        Property::optional(
            "where",
            Shape::Sql,
            "the whole table",
            "For a replace: the condition that its slice of the table meets.",
        ),
        Property::optional(
            "allow_empty",
            Shape::Flag,
            "false",
            "Whether a replace or `close_missing` goes ahead when no rows arrive.",
        ),
        Property::optional("exclude", OF_INPUT, "none", "The input's columns that are not stored."),
        Property::optional("insert_only", Shape::Names, "none", "For an upsert: the columns that only a new row gets."),
        Property::optional(
            "values",
            Shape::Clauses,
            "none",
            "Columns of the table, each with SQL for its value, in which [IN.name] is the input's.",
        ),
        Property::optional(
            "generated",
            Shape::Names,
            "none",
            "The table's columns, such as its key, that the `loaded` port adds to each row.",
        ),
        Property::optional(
            "pre_sql",
            Shape::Sql,
            "none",
            "Statements that run before the first row is written to this database.",
        ),
        Property::optional(
            "post_sql",
            Shape::Sql,
            "none",
            "Statements that run after the last, just before the commit.",
        ),
        Property::optional(
            "effective",
            Shape::Column,
            "the time of the run",
            "For a history: the input's column for when a change takes effect.",
        ),
        Property::optional("track", OF_INPUT, "all others", "For a history: the columns whose change makes a version."),
        Property::optional(
            "overwrite",
            OF_INPUT,
            "none",
            "For a history: the columns that are changed in all versions instead.",
        ),
        Property::optional(
            "close_missing",
            Shape::Flag,
            "false",
            "For a history: whether keys that do not arrive are closed.",
        ),
        Property::optional(
            "valid_from",
            Shape::Text,
            "valid_from",
            "For a history: the column for when a version starts.",
        ),
        Property::optional(
            "valid_to",
            Shape::Text,
            "valid_to",
            "For a history: the column for when it no longer holds.",
        ),
        Property::optional(
            "current",
            Shape::Text,
            "is_current, if there",
            "For a history: the column that flags the current version.",
        ),
        Property::optional(
            "open_end",
            Shape::Value,
            "NULL",
            "For a history: the `valid_to` of a current version, such as 9999-12-31.",
        ),
        Property::optional(
            "extra_fields",
            LENIENCE,
            "error",
            "What is done when the input has a column that the table lacks.",
        ),
        Property::optional(
            "missing_columns",
            LENIENCE,
            "log",
            "What is done when the table has a column with no default that the input lacks.",
        ),
        Property::optional(
            "spaces",
            Shape::Choice(&["match", "keep", "underscore"]),
            "match",
            "Whether a space in a name also matches `_`, stays a space, or always becomes `_`.",
        ),
        Property::optional(
            "default_date",
            Shape::Value,
            "none",
            "The day of a time that goes into a timestamp: \"epoch\", \"today\" or a date.",
        ),
        Property::optional(
            "commit_every",
            Shape::Count(1),
            "once, at the end",
            "Rows per commit. A failed run then keeps what it has committed.",
        ),
        Property::optional(
            "parallel",
            Shape::Flag,
            "false",
            "Whether other runs may load the table at the same time. Otherwise they take turns.",
        ),
        Property::optional(
            "defer_indexes",
            Shape::Flag,
            "false",
            "Whether plain indexes are rebuilt after the load. Readers wait for it then.",
        ),
        Property::optional(
            "allow_no_rollback",
            Shape::Flag,
            "false",
            "Whether a table that cannot roll back, such as MyISAM, is loaded.",
        ),
        Property::optional(
            "marks_schema",
            Shape::Text,
            "the table's",
            "The schema of `rowstep_marks` and `rowstep_receipts`, for incremental sources and for jobs.",
        ),
        Property::optional(
            "idle_limit",
            Shape::Count(1),
            "300",
            "The seconds after which the server ends the transaction of a run that has frozen.",
        ),
    ],
    can_reject: true,
    prepare: prepare::<DbSink>,
};

const OF_MODES: [(&[&str], &[Mode]); 6] = [
    (&["where"], &[Mode::Replace]),
    (&["insert_only"], &[Mode::Upsert]),
    (
        &["effective", "track", "overwrite", "close_missing", "valid_from", "valid_to", "current", "open_end"],
        &[Mode::History],
    ),
    (&["values", "generated"], &[Mode::Insert, Mode::Replace, Mode::Update, Mode::Upsert, Mode::History]),
    (&["parallel"], &[Mode::Insert, Mode::Replace, Mode::Update, Mode::Upsert, Mode::Delete]),
    (&["defer_indexes"], &[Mode::Insert, Mode::Replace]),
];

/// Finds the properties that would have no effect in this mode, or would undo each other.
pub(super) fn check_against(mode: Mode, settings: &Settings) -> Result<(), Problems> {
    let mut problems = Problems::default();
    for (keys, modes) in OF_MODES.iter().filter(|(_, modes)| !modes.contains(&mode)) {
        let modes = modes.iter().map(|mode| Mode::NAMES[*mode as usize]).collect::<Vec<_>>().join(", ");
        keys.iter()
            .filter(|key| settings.has(key))
            .for_each(|key| problems.push(Problem::of(key, format!("is only for `mode` {modes}"))));
    }
    if mode.matches_rows() && settings.names("key").is_none_or(|key| key.is_empty()) {
        problems.push(Problem::of(
            "key",
            format!("is missing, and `mode = \"{}\"` matches rows by it", Mode::NAMES[mode as usize]),
        ));
    }
    let is_on = |key| settings.is_on(key);
    if is_on("defer_indexes") && settings.has("commit_every") {
        problems.push(Problem::of(
            "defer_indexes",
            "with `commit_every`, a failed run would leave the table without its indexes",
        ));
    } else if is_on("parallel") && mode == Mode::Replace && !settings.has("where") {
        problems.push(Problem::of("parallel", "two runs that replace one table at once would leave the rows of both"));
    }
    problems.or(())
}
