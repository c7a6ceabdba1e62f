//! `join`: pairs the rows of two inputs by key.
//!
//! The right input is read first, into a hash table. The left input then streams past it, so the
//! result is in the left's order, with the matches of one row in the right's order. Rows that are
//! only on the right come last. If the right input does not fit the memory, `spilled` gets the same
//! result by sorting both.
//!
//! A row of the result has the origin of its left row, if it has one.

mod layout;
mod operator;
mod spilled;
mod table;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use rowstep_core::{
    ColumnLineage, ColumnNames, Counters, Diagnostic, Diagnostics, Error, InputIndex, KeyLink,
    Operator, OperatorPlan, RunContext, Schema,
};
use rowstep_project::{Key, PropertyType, choices, marker};

use self::{
    layout::{JoinLayout, KeyPair},
    operator::JoinOperator,
    table::{MATCHED, UNMATCHED_LEFT},
};
use crate::{
    Category, ComponentKind, Settings,
    kind::{ComponentConfig, prepare},
    shared::{
        keys::{KeyColumn, KeyEncoder},
        properties::{MEMORY, memory_bytes},
    },
};

choices! {
    pub enum JoinType {
        Inner = "inner",
        Left = "left",
        Right = "right",
        Full = "full",
        /// The left rows that have a match, each once.
        Semi = "semi",
        /// The left rows that have no match.
        Anti = "anti",
    }
}

impl JoinType {
    fn keeps_unmatched_left(self) -> bool {
        matches!(self, JoinType::Left | JoinType::Full | JoinType::Anti)
    }

    fn keeps_unmatched_right(self) -> bool {
        matches!(self, JoinType::Right | JoinType::Full)
    }

    fn has_right_columns(self) -> bool {
        !matches!(self, JoinType::Semi | JoinType::Anti)
    }
}

const LEFT_INPUT: InputIndex = InputIndex::MAIN;
const RIGHT_INPUT: InputIndex = InputIndex::SECOND;

pub const LEFT: Key<marker::Links> = Key::link(
    "left",
    "The main input. The result has its rows in their order.",
)
.required();

pub const RIGHT: Key<marker::Links> = Key::link(
    "right",
    "The other input. It is read first, so it should be the smaller.",
)
.required();

pub const ON: Key<Vec<(String, String)>> = Key::pairs(
    "on",
    PropertyType::ColumnPairs,
    "Each key column of the left, with its column on the right. A NULL key matches nothing.",
)
.required();

pub const HOW: Key<JoinType> = Key::choice(
    "how",
    "Which rows without a match are kept. `semi` and `anti` only filter the left rows.",
)
.default_choice("left");

pub const TAKE: Key<Vec<String>> = Key::names(
    "take",
    PropertyType::InputColumns(RIGHT_INPUT),
    "The right's columns to add.",
)
.when_unset("all but the keys that the left has by the same name");

pub const SUFFIX: Key<String> = Key::plain_text(
    "suffix",
    "Is added to the name of a right column that the left has too.",
)
.default("_right");

pub const KIND: ComponentKind = ComponentKind {
    summary: "Pairs the rows of two inputs by key.",
    classic_names: &["Merge Join"],
    own_properties: &[
        LEFT.property,
        RIGHT.property,
        ON.property,
        HOW.property,
        TAKE.property,
        SUFFIX.property,
        MEMORY.property,
    ],
    main_property: Some(ON.name()),
    keywords: "merge combine match",
    keeps_values: |config| !matches!(HOW.get(config), JoinType::Right | JoinType::Full),
    ..ComponentKind::new("join", Category::Transform, prepare::<JoinConfig>)
};

struct JoinConfig {
    /// The names of each key column on the left and on the right.
    on: Vec<(String, String)>,
    how: JoinType,
    take: Option<Vec<String>>,
    suffix: String,
    memory: usize,
}

fn find_key_pair(inputs: &[Schema], left_name: &str, right_name: &str) -> Result<KeyPair, String> {
    let left = inputs[LEFT_INPUT].require(left_name, "the left input")?;
    let right = inputs[RIGHT_INPUT].require(right_name, "the right input")?;

    let left_type = inputs[LEFT_INPUT][left].ty;
    let right_type = inputs[RIGHT_INPUT][right].ty;
    let ty = left_type.common_type(right_type).ok_or_else(|| {
        format!("`{left_name}` is {left_type} and the right's `{right_name}` is {right_type}; give them one type")
    })?;
    Ok(KeyPair { left, right, ty })
}

fn key_encoder(keys: &[KeyPair], schema: &Schema, index_of: fn(&KeyPair) -> usize) -> KeyEncoder {
    let columns = keys.iter().map(|key| KeyColumn {
        ty: key.ty,
        ..KeyColumn::ascending(schema, index_of(key))
    });
    KeyEncoder::new(columns.collect())
}

impl JoinConfig {
    /// The indexes of the right's columns that the result may have.
    fn taken_columns(&self, right: &Schema) -> Result<Vec<usize>, Diagnostic> {
        match &self.take {
            Some(_) if !self.how.has_right_columns() => {
                Err(TAKE.error("a semi or anti join adds no columns"))
            }
            Some(names) => right
                .require_all(names, "the right input")
                .map_err(|reason| TAKE.error(reason)),
            None if self.how.has_right_columns() => Ok((0..right.len()).collect()),
            None => Ok(Vec::new()),
        }
    }
}

impl ComponentConfig for JoinConfig {
    fn read(settings: &Settings) -> Result<Self, Diagnostics> {
        let on = settings.get(ON);
        if on.is_empty() {
            return Err(ON.error("needs at least one key").into());
        }

        Ok(JoinConfig {
            on,
            how: settings.get(HOW),
            take: settings.get_if_set(TAKE),
            suffix: settings.get(SUFFIX),
            memory: memory_bytes(settings.get(MEMORY)),
        })
    }

    fn plan(self, inputs: &[Schema]) -> Result<Arc<dyn OperatorPlan>, Diagnostics> {
        let left = &inputs[LEFT_INPUT];
        let right = &inputs[RIGHT_INPUT];

        let mut keys = Vec::new();
        for (left_name, right_name) in &self.on {
            let key = find_key_pair(inputs, left_name, right_name);
            keys.push(key.map_err(|reason| ON.entry_error(left_name, reason))?);
        }

        let taken = self.taken_columns(right)?;
        let layout = JoinLayout::new(left, right, &keys, &taken, &self);
        if let Some(name) = layout.output.duplicate_name() {
            let message =
                format!("`{name}` would appear twice; change this, or leave it out by `take`");
            return Err(SUFFIX.error(message).into());
        }

        Ok(Arc::new(JoinPlan {
            left_key: key_encoder(&keys, left, |key| key.left),
            right_key: key_encoder(&keys, right, |key| key.right),
            layout,
            config: self,
        }))
    }
}

struct JoinPlan {
    config: JoinConfig,
    layout: JoinLayout,
    left_key: KeyEncoder,
    right_key: KeyEncoder,
}

impl OperatorPlan for JoinPlan {
    fn outputs(&self) -> Vec<Schema> {
        vec![self.layout.output.clone()]
    }

    fn open(self: Arc<Self>, run: &RunContext) -> Result<Box<dyn Operator>, Error> {
        Ok(Box::new(JoinOperator::new(self, run)))
    }

    fn needed_columns(&self, input: InputIndex, wanted: &ColumnNames) -> Option<ColumnNames> {
        Some(self.layout.needed_columns(input, wanted))
    }

    fn is_reference(&self, input: InputIndex) -> bool {
        input == RIGHT_INPUT
    }

    fn warning(&self, counters: &Counters) -> Option<String> {
        let has_no_match = !counters.contains_key(MATCHED) && counters.contains_key(UNMATCHED_LEFT);
        if has_no_match && self.config.how != JoinType::Anti {
            return Some("NO ROW HAS FOUND A MATCH. Check the columns of `on`.".to_owned());
        }
        None
    }

    fn drop_reason(&self) -> &'static str {
        match self.config.how {
            JoinType::Anti => "it has a match",
            _ => "it has no match",
        }
    }

    fn key_link(&self, input: InputIndex) -> Option<KeyLink> {
        // The left's columns have the same indexes in the output.
        (input == RIGHT_INPUT).then(|| KeyLink {
            input_columns: self.right_key.column_indexes(),
            output_columns: self.left_key.column_indexes(),
            matches_null: false,
        })
    }

    fn lineage(&self, column: &str) -> ColumnLineage {
        self.layout.lineage(column)
    }
}
