//! `select`: keeps, drops, reorders and renames columns.

use std::sync::Arc;

use rowstep_core::{
    Column, ColumnLineage, ColumnNames, Diagnostic, Diagnostics, Error, InputColumn, InputIndex,
    Operator, OperatorPlan, RunContext, Schema, StepOutput, each_block,
};
use rowstep_project::{Key, PropertyType};

use crate::{
    Category, ComponentKind, Settings,
    kind::{ComponentConfig, prepare},
    shared::properties::INPUT,
};

pub const KEEP: Key<Vec<String>> =
    Key::input_columns("keep", "The columns to keep, in their new order.").when_unset("all");

pub const DROP: Key<Vec<String>> = Key::input_columns("drop", "The columns to leave out.");

pub const RENAME: Key<Vec<(String, String)>> = Key::pairs(
    "rename",
    PropertyType::Renames,
    "Columns with their new names. `keep` and `drop` use the old names.",
);

pub const KIND: ComponentKind = ComponentKind {
    summary: "Keeps, drops, reorders and renames columns.",
    classic_names: &["Select Values", "Rename", "Drop Columns"],
    own_properties: &[
        INPUT.property,
        KEEP.property,
        DROP.property,
        RENAME.property,
    ],
    main_property: Some(KEEP.name()),
    keywords: "rename drop reorder keep columns project",
    keeps_values: |_| true,
    ..ComponentKind::new("select", Category::Transform, prepare::<SelectConfig>)
};

struct SelectConfig {
    keep: Option<Vec<String>>,
    drop: Vec<String>,
    /// The old and the new name of each renamed column.
    renames: Vec<(String, String)>,
}

impl SelectConfig {
    /// The indexes of the input's columns that are output, in order.
    fn kept_columns(&self, input: &Schema) -> Result<Vec<usize>, Diagnostic> {
        let mut kept = match &self.keep {
            Some(names) => input
                .require_all(names, "the input")
                .map_err(|reason| KEEP.error(reason))?,
            None => (0..input.len()).collect(),
        };

        let dropped = input
            .require_all(&self.drop, "the input")
            .map_err(|reason| DROP.error(reason))?;
        kept.retain(|index| !dropped.contains(index));
        Ok(kept)
    }
}

impl ComponentConfig for SelectConfig {
    fn read(settings: &Settings) -> Result<Self, Diagnostics> {
        if settings.is_set(KEEP) && settings.is_set(DROP) {
            return Err(DROP.error("cannot be used together with `keep`").into());
        }

        Ok(SelectConfig {
            keep: settings.get_if_set(KEEP),
            drop: settings.get(DROP),
            renames: settings.get(RENAME),
        })
    }

    fn plan(self, inputs: &[Schema]) -> Result<Arc<dyn OperatorPlan>, Diagnostics> {
        let input = &inputs[InputIndex::MAIN];
        let indexes = self.kept_columns(input)?;
        let selection = if self.keep.is_some() { KEEP } else { DROP };
        if indexes.is_empty() {
            return Err(selection.error("leaves no column").into());
        }

        let mut columns: Vec<Column> = indexes.iter().map(|&index| input[index].clone()).collect();
        for (old, new) in &self.renames {
            let index = input
                .require(old, "the input")
                .map_err(|reason| RENAME.entry_error(old, reason))?;
            let Some(position) = indexes.iter().position(|&kept| kept == index) else {
                let message = format!("`{}` leaves this column out", selection.name());
                return Err(RENAME.entry_error(old, message).into());
            };
            if new.is_empty() {
                return Err(RENAME.entry_error(old, "needs a name").into());
            }
            columns[position].name = new.clone();
        }

        let output = Schema::from_iter(columns);
        if let Some(name) = output.duplicate_name() {
            let property = if self.renames.is_empty() {
                KEEP.name()
            } else {
                RENAME.name()
            };
            return Err(
                Diagnostic::for_key(property, format!("`{name}` would appear twice")).into(),
            );
        }

        Ok(Arc::new(SelectPlan {
            input: input.clone(),
            output,
            indexes,
        }))
    }
}

struct SelectPlan {
    input: Schema,
    output: Schema,
    /// The input's column for each column of the output.
    indexes: Vec<usize>,
}

impl OperatorPlan for SelectPlan {
    fn outputs(&self) -> Vec<Schema> {
        vec![self.output.clone()]
    }

    fn open(self: Arc<Self>, run: &RunContext) -> Result<Box<dyn Operator>, Error> {
        Ok(each_block(run, move |block, _| {
            let selected = block.project(&self.output, &self.indexes)?;
            StepOutput::with_rejects(block, &selected, Vec::new())
        }))
    }

    fn needed_columns(&self, _input: InputIndex, wanted: &ColumnNames) -> Option<ColumnNames> {
        let kept = self.output.names().zip(&self.indexes);
        let needed = kept
            .filter(|(name, _)| wanted.contains(*name))
            .map(|(_, &index)| index);
        Some(self.input.names_at(needed))
    }

    fn lineage(&self, column: &str) -> ColumnLineage {
        let Some(position) = self.output.position(column) else {
            return ColumnLineage::Passed;
        };

        match &self.input[self.indexes[position]].name {
            same if same == column => ColumnLineage::Passed,
            old => ColumnLineage::From(vec![InputColumn::new(InputIndex::MAIN, old)]),
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{check_error, run};

    const ROWS: &[&str] = &["a,b,c\n1,2,3\n"];

    fn select(properties: &str) -> String {
        format!("kind = 'select'\ninput = 'x'\n{properties}")
    }

    #[test]
    fn keep_sets_the_order_and_uses_the_old_names() {
        let result = run(
            &select("keep = ['c', 'a']\nrename = { a = 'c', c = 'a' }"),
            ROWS,
        );

        assert_eq!(result.ports, ["a,c\n3,1\n"]);
    }

    #[test]
    fn drop_keeps_the_other_columns() {
        assert_eq!(run(&select("drop = ['b']"), ROWS).ports, ["a,c\n1,3\n"]);
    }

    #[test]
    fn a_selection_that_makes_no_sense_is_refused() {
        for (properties, message) in [
            ("rename = { a = 'B' }", "rename: `b` would appear twice"),
            ("drop = ['a', 'b', 'c']", "drop: leaves no column"),
            (
                "drop = ['a']\nrename = { a = 'z' }",
                "rename.a: `drop` leaves this column out",
            ),
        ] {
            assert_eq!(check_error(&select(properties), ROWS), message);
        }
    }
}
