//! `lookup`: adds columns from a second input, which is loaded into memory before the first row
//! passes.

pub(crate) mod join;

use std::sync::Arc;

use rowstep_core::{
    Block, ColumnLineage, ColumnNames, Counters, Demand, Diagnostics, Duplicates, Error,
    EvalContext, Input, InputIndex, LookupSpec, LookupTable, LookupTableBuilder, Operator,
    OperatorPlan, RunContext, Schema, StepOutput, TraceEntry, Work,
};
use rowstep_project::{Key, PropertyType, marker};

use self::join::{
    DUPLICATES, LookupJoin, MissPolicy, ON_MISS, check_comparable, nothing_found_warning,
};
use crate::{
    Category, ComponentKind, Settings,
    kind::{ComponentConfig, prepare},
    shared::properties::INPUT,
};

const TABLE: Key<marker::Links> = Key::link(
    "table",
    "The component that provides the lookup table, which is held in memory.",
)
.required();

const ON: Key<Vec<(String, String)>> = Key::pairs(
    "on",
    PropertyType::ColumnPairs,
    "Each key column of the input, with its column in the table. A NULL key is never found.",
)
.required();

const TAKE: Key<Vec<String>> = Key::names(
    "take",
    PropertyType::InputColumns(TABLE_INPUT),
    "The table's columns to add.",
)
.when_unset("all but the keys");

/// Here the workbench can offer the table's columns as the names.
const DEFAULTS: Key<marker::NamedValues> = Key::column_values(
    join::DEFAULTS.name(),
    TABLE_INPUT,
    join::DEFAULTS.property.help,
);

pub(crate) const KIND: ComponentKind = ComponentKind {
    summary: "Adds columns from a second input, found by key.",
    classic_names: &["Join"],
    own_properties: &[
        INPUT.property,
        TABLE.property,
        ON.property,
        TAKE.property,
        ON_MISS.property,
        DEFAULTS.property,
        DUPLICATES.property,
    ],
    main_property: Some(ON.name()),
    can_reject: true,
    keywords: "vlookup enrich map",
    keeps_values: |_| true,
    ..ComponentKind::new("lookup", Category::Transform, prepare::<LookupConfig>)
};

const ROWS_INPUT: InputIndex = InputIndex::MAIN;
const TABLE_INPUT: InputIndex = InputIndex::SECOND;

struct LookupConfig {
    /// The names of each key column in the input and in the table.
    on: Vec<(String, String)>,
    take: Option<Vec<String>>,
    miss_policy: MissPolicy,
    duplicates: Duplicates,
}

impl LookupConfig {
    /// The names of the table's columns to add.
    fn taken_names<'a>(&'a self, table: &'a Schema) -> Vec<&'a str> {
        match &self.take {
            Some(names) => names.iter().map(String::as_str).collect(),
            None => table
                .names()
                .filter(|name| self.on.iter().all(|(_, key)| key != name))
                .collect(),
        }
    }
}

/// The indexes of one key column in the input and in the table.
fn find_key_pair(
    inputs: &[Schema],
    name: &str,
    table_name: &str,
) -> Result<(usize, usize), String> {
    let index = inputs[ROWS_INPUT].require(name, "the input")?;
    let table_index = inputs[TABLE_INPUT].require(table_name, "the table")?;
    check_comparable(
        &inputs[ROWS_INPUT][index],
        &inputs[TABLE_INPUT][table_index],
    )?;
    Ok((index, table_index))
}

impl ComponentConfig for LookupConfig {
    fn read(settings: &Settings) -> Result<Self, Diagnostics> {
        let on = settings.get(ON);
        if on.is_empty() {
            return Err(ON.error("needs at least one key").into());
        }

        Ok(LookupConfig {
            on,
            take: settings.get_if_set(TAKE),
            miss_policy: MissPolicy::read(settings)?,
            duplicates: settings.get(DUPLICATES).into(),
        })
    }

    fn plan(self, inputs: &[Schema]) -> Result<Arc<dyn OperatorPlan>, Diagnostics> {
        let table = &inputs[TABLE_INPUT];
        let mut diagnostics = Diagnostics::default();
        let mut spec = LookupSpec {
            duplicates: self.duplicates,
            ..LookupSpec::default()
        };

        let mut key_columns = Vec::new();
        for (name, table_name) in &self.on {
            match find_key_pair(inputs, name, table_name) {
                Ok((index, table_index)) => {
                    key_columns.push(index);
                    spec.key_columns.push(table_index);
                }
                Err(reason) => diagnostics.push(ON.entry_error(name, reason)),
            }
        }

        for name in self.taken_names(table) {
            match table.require(name, "the table") {
                Ok(index) => spec.value_columns.push(index),
                Err(reason) => diagnostics.push(TAKE.error(reason)),
            }
        }
        diagnostics.into_result(())?;

        let added = spec
            .value_columns
            .iter()
            .map(|&index| table[index].clone())
            .collect();
        let join = LookupJoin::new(
            &inputs[ROWS_INPUT],
            key_columns,
            added,
            &[],
            self.miss_policy,
        )?;
        if let Some(name) = join.output.duplicate_name() {
            let message = format!(
                "`{name}` would appear twice; leave it out, or rename it on the table's link"
            );
            return Err(TAKE.error(message).into());
        }

        Ok(Arc::new(LookupPlan {
            table_schema: table.clone(),
            spec,
            join,
        }))
    }
}

struct LookupPlan {
    table_schema: Schema,
    spec: LookupSpec,
    join: LookupJoin,
}

impl LookupPlan {
    fn look_up(&self, table: &LookupTable, block: &Block) -> Result<StepOutput, Error> {
        let table_rows = table.find_all(block, &self.join.key_columns, None);
        self.join.join_table(block, table, &table_rows)
    }
}

impl OperatorPlan for LookupPlan {
    fn outputs(&self) -> Vec<Schema> {
        vec![self.join.output.clone()]
    }

    fn open(self: Arc<Self>, _run: &RunContext) -> Result<Box<dyn Operator>, Error> {
        Ok(Box::new(LookupOperator {
            builder: Some(LookupTableBuilder::new(&self.table_schema, &self.spec)),
            table: None,
            plan: self,
        }))
    }

    fn needed_columns(&self, input: InputIndex, wanted: &ColumnNames) -> Option<ColumnNames> {
        // The output starts with the input's columns.
        let keys = self
            .join
            .output
            .names_at(self.join.key_columns.iter().copied());
        (input != TABLE_INPUT).then(|| wanted | &keys)
    }

    fn is_reference(&self, input: InputIndex) -> bool {
        input == TABLE_INPUT
    }

    fn warning(&self, counters: &Counters) -> Option<String> {
        nothing_found_warning(counters, "Check the columns of `on`.")
    }

    fn lineage(&self, column: &str) -> ColumnLineage {
        self.join.lineage(column, Some(TABLE_INPUT))
    }
}

/// It has the `builder` while it reads the table's input, and the `table` after that.
struct LookupOperator {
    plan: Arc<LookupPlan>,
    builder: Option<LookupTableBuilder>,
    table: Option<Arc<LookupTable>>,
}

impl LookupOperator {
    fn load_table(&mut self, input: Input) -> Result<Demand, Error> {
        match input {
            Input::None => {}
            Input::Block(_, block) => {
                if let Some(builder) = &mut self.builder {
                    builder.add(&block)?;
                }
            }
            Input::End(_) => {
                if let Some(builder) = self.builder.take() {
                    self.table = Some(Arc::new(builder.finish(&self.plan.join.miss_values)?));
                }
                return Ok(Demand::Read(ROWS_INPUT));
            }
        }
        Ok(Demand::Read(TABLE_INPUT))
    }
}

impl Operator for LookupOperator {
    fn step(&mut self, input: Input, out: &mut Vec<Work>) -> Result<Demand, Error> {
        let Some(table) = self.table.clone() else {
            return self.load_table(input);
        };
        let Input::Block(_, block) = input else {
            return Ok(Demand::Done);
        };

        let plan = self.plan.clone();
        out.push(Work::deferred(move || plan.look_up(&table, &block)));
        Ok(Demand::Read(ROWS_INPUT))
    }

    fn explain(&self, row: &Block, _context: &EvalContext) -> Result<Vec<TraceEntry>, Error> {
        let join = &self.plan.join;
        let is_found = self
            .table
            .as_ref()
            .is_some_and(|table| table.find_all(row, &join.key_columns, None) != [table.miss_row]);

        Ok(join.trace(
            row,
            if is_found {
                "is in the table"
            } else {
                "is not in the table"
            },
        ))
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{RunResult, check_error, run};

    const ROWS: &str = "id:integer\n2\n9\n1\n";
    const NAMES: &str = "key:integer,name\n1,Ada\n2,Bo\n";

    fn lookup(more: &str) -> String {
        format!("kind = 'lookup'\ninput = 'a'\ntable = 'b'\non = {{ id = 'key' }}\n{more}")
    }

    fn look_up_names(more: &str) -> RunResult {
        run(&lookup(more), &[ROWS, NAMES])
    }

    #[test]
    fn a_miss_gets_null_a_default_or_its_key() {
        assert_eq!(look_up_names("").ports, ["id,name\n2,Bo\n9,\n1,Ada\n"]);
        assert_eq!(
            look_up_names("defaults = { name = '?' }").ports,
            ["id,name\n2,Bo\n9,?\n1,Ada\n"]
        );
        assert_eq!(
            look_up_names("on_miss = 'key'").ports,
            ["id,name\n2,Bo\n9,9\n1,Ada\n"]
        );
    }

    #[test]
    fn found_and_missed_rows_are_counted_whatever_becomes_of_a_miss() {
        for policy in ["", "on_miss = 'key'", "on_miss = 'reject'"] {
            let counters = look_up_names(policy).counters;

            assert_eq!(counters, [("found", 2), ("missed", 1)].into(), "{policy}");
        }
    }

    #[test]
    fn a_miss_can_reject_its_row() {
        let result = look_up_names("on_miss = 'reject'");

        assert_eq!(result.ports, ["id,name\n2,Bo\n1,Ada\n"]);
        assert_eq!(result.rejects, ["the key 9 is not in the table"]);
    }

    #[test]
    fn a_key_with_two_values_fails_the_run_unless_one_is_chosen() {
        let inputs = ["id:integer\n1\n", "key:integer,name\n1,Ada\n1,Bo\n"];

        assert!(run(&lookup(""), &inputs).error.is_some());
        assert_eq!(
            run(&lookup("duplicates = 'last'"), &inputs).ports,
            ["id,name\n1,Bo\n"]
        );
    }

    #[test]
    fn keys_of_different_types_are_refused() {
        let error = check_error(&lookup(""), &[ROWS, "key,name\n1,Ada\n"]);

        assert_eq!(
            error,
            "on.id: `id` is integer and the table's `key` is text; give them one type"
        );
    }
}
