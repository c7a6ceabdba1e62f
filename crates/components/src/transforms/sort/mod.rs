//! `sort`: orders rows, and can add ranks, running totals and the previous row's values.

mod window;

use std::sync::Arc;

use rowstep_core::{
    ColumnLineage, ColumnNames, Demand, Diagnostics, Error, Input, InputColumn, InputIndex,
    Operator, OperatorPlan, RowFlow, RunContext, Schema, StepOutput, Work,
};
use rowstep_project::{Key, PropertyType};

pub use self::window::WindowFunction;
use self::window::{Window, WindowSpec, WindowValue};
use crate::{
    Category, ComponentKind, Settings,
    kind::{ComponentConfig, prepare},
    shared::{
        keys::{KeyColumn, KeyEncoder},
        properties::{INPUT, MEMORY, memory_bytes},
        sort_keys,
        sorter::{Budget, SortedRows, Sorter},
    },
};

pub const BY: Key<Vec<String>> = Key::names(
    "by",
    PropertyType::SortKeys,
    "The columns to sort by, each perhaps with `desc` or `nulls first`. Equal rows keep their order.",
)
.required();

pub const WITHIN: Key<Vec<String>> = Key::input_columns(
    "within",
    "Sorts by these columns first. `values` and `limit` start afresh in each of their groups.",
);

pub const VALUES: Key<Vec<(String, String)>> = Key::pairs(
    "values",
    PropertyType::WindowValues,
    "Columns to add: row_number(), rank(), dense_rank(), running_sum(column) or previous(column).",
);

pub const LIMIT: Key<Option<usize>> = Key::count(
    "limit",
    1,
    "The number of rows to keep, counted from the first. With groups, it holds for each group.",
)
.when_unset("all rows");

pub const KIND: ComponentKind = ComponentKind {
    summary: "Sorts rows, and adds ranks, running totals or previous values.",
    classic_names: &["Order By", "Rank", "Top N", "Window"],
    own_properties: &[
        INPUT.property,
        BY.property,
        WITHIN.property,
        VALUES.property,
        LIMIT.property,
        MEMORY.property,
    ],
    main_property: Some(BY.name()),
    keywords: "order rank window running total",
    keeps_values: |_| true,
    ..ComponentKind::new("sort", Category::Transform, prepare::<SortConfig>)
};

struct SortConfig {
    by: Vec<String>,
    within: Vec<String>,
    /// The name and the function call of each added column.
    values: Vec<(String, String)>,
    limit: Option<usize>,
    memory: usize,
}

impl ComponentConfig for SortConfig {
    fn read(settings: &Settings) -> Result<Self, Diagnostics> {
        let config = SortConfig {
            by: settings.get(BY),
            within: settings.get(WITHIN),
            values: settings.get(VALUES),
            limit: settings.get(LIMIT),
            memory: memory_bytes(settings.get(MEMORY)),
        };

        // With nothing to sort by, the rows are numbered or limited in the order that they have.
        if config.by.is_empty() && config.values.is_empty() && config.limit.is_none() {
            return Err(BY.error("needs at least one column").into());
        }
        Ok(config)
    }

    fn plan(self, inputs: &[Schema]) -> Result<Arc<dyn OperatorPlan>, Diagnostics> {
        let input = &inputs[InputIndex::MAIN];
        let by = sort_keys::resolve(&self.by, input).map_err(|reason| BY.error(reason))?;
        let within = input
            .require_all(&self.within, "the input")
            .map_err(|reason| WITHIN.error(reason))?;
        let within = KeyColumn::all_ascending(input, &within);

        let mut values = Vec::new();
        for (name, call) in &self.values {
            let value = WindowValue::parse(name, call, input);
            values.push(value.map_err(|reason| VALUES.entry_error(name, reason))?);
        }

        let added = values.iter().map(|value| value.column.clone());
        let output: Schema = input.iter().cloned().chain(added).collect();
        if let Some(name) = output.duplicate_name() {
            return Err(VALUES.error(format!("`{name}` would appear twice")).into());
        }

        Ok(Arc::new(SortPlan {
            input: input.clone(),
            memory: self.memory,
            window: Arc::new(WindowSpec {
                output,
                order: KeyEncoder::new([within.as_slice(), &by].concat()),
                group: KeyEncoder::new(within),
                values,
                limit: self.limit,
            }),
        }))
    }
}

struct SortPlan {
    input: Schema,
    memory: usize,
    window: Arc<WindowSpec>,
}

impl OperatorPlan for SortPlan {
    fn outputs(&self) -> Vec<Schema> {
        vec![self.window.output.clone()]
    }

    fn open(self: Arc<Self>, run: &RunContext) -> Result<Box<dyn Operator>, Error> {
        let budget = Budget::new(self.memory, run);
        let needs_window = !self.window.values.is_empty() || self.window.limit.is_some();

        Ok(Box::new(SortOperator {
            sorter: Sorter::new(&self.input, self.window.order.clone(), &budget),
            sorted: None,
            window: needs_window.then(|| Window::new(self.window.clone())),
            block_size: run.rows_per_block(None),
        }))
    }

    fn needed_columns(&self, _input: InputIndex, wanted: &ColumnNames) -> Option<ColumnNames> {
        let arguments = self.window.values.iter().filter_map(|value| value.argument);
        Some(
            wanted
                | &self
                    .input
                    .names_at(arguments.chain(self.window.order.column_indexes())),
        )
    }

    fn row_flow(&self) -> RowFlow {
        RowFlow::Held
    }

    fn drop_reason(&self) -> &'static str {
        "it is beyond the `limit`"
    }

    fn lineage(&self, column: &str) -> ColumnLineage {
        let Some(value) = self
            .window
            .values
            .iter()
            .find(|value| value.column.name == column)
        else {
            return ColumnLineage::Passed;
        };

        let indexes = value
            .argument
            .into_iter()
            .chain(self.window.order.column_indexes());
        let sources =
            indexes.map(|index| InputColumn::new(InputIndex::MAIN, &self.input[index].name));
        ColumnLineage::From(sources.collect())
    }
}

struct SortOperator {
    sorter: Sorter,
    /// The rows that have not been output yet, once the input has ended.
    sorted: Option<SortedRows>,
    window: Option<Window>,
    block_size: usize,
}

impl Operator for SortOperator {
    fn step(&mut self, input: Input, out: &mut Vec<Work>) -> Result<Demand, Error> {
        let Some(sorted) = &mut self.sorted else {
            match input {
                Input::None => {}
                Input::Block(_, block) => {
                    self.sorter.push(block)?;
                    out.push(Work::Ready(StepOutput::default()));
                }
                Input::End(_) => {
                    self.sorted = Some(self.sorter.finish()?);
                    return Ok(Demand::Again);
                }
            }
            return Ok(Demand::Read(InputIndex::MAIN));
        };

        if let Some(task) = sorted.next_task(self.block_size)? {
            out.push(match &mut self.window {
                Some(window) => Work::Ready(window.apply(&task()?)?),
                None => Work::deferred(|| task().map(StepOutput::released)),
            });
        }
        Ok(if sorted.is_finished() {
            Demand::Done
        } else {
            Demand::Again
        })
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{check_error, run};

    const SALES: &[&str] =
        &["shop,day:integer,amount:numeric\nb,2,5\na,2,1.50\na,1,\nb,2,-7\na,3,10\nb,1,-0.25\n"];

    fn sort(properties: &str) -> String {
        format!("kind = 'sort'\ninput = 'x'\n{properties}")
    }

    fn column(csv: &str, index: usize) -> String {
        let cells: Vec<&str> = csv
            .lines()
            .skip(1)
            .map(|line| line.split(',').nth(index).unwrap())
            .collect();
        cells.join(" ")
    }

    #[test]
    fn numbers_of_any_scale_sort_by_value_with_nulls_last_unless_stated() {
        for (key, expected) in [
            ("amount", "-7 -0.25 1.50 5 10 "),
            ("amount desc", "10 5 1.50 -0.25 -7 "),
            ("amount nulls first", " -7 -0.25 1.50 5 10"),
        ] {
            let result = run(&sort(&format!("by = ['{key}']")), SALES);

            assert_eq!(column(&result.ports[0], 2), expected);
        }
    }

    #[test]
    fn window_values_start_afresh_in_each_group() {
        let properties = "by = ['day desc']\nwithin = ['shop']\n[values]\nn = 'row_number()'\n\
            r = 'rank()'\nd = 'dense_rank()'\ns = 'running_sum(amount)'\np = 'previous(amount)'";

        let result = run(&sort(properties), SALES);

        let expected = "shop,day,amount,n,r,d,s,p\n\
            a,3,10,1,1,1,10,\na,2,1.50,2,2,2,11.50,10\na,1,,3,3,3,11.50,1.50\n\
            b,2,5,1,1,1,5,\nb,2,-7,2,1,1,-2,5\nb,1,-0.25,3,3,2,-2.25,-7\n";
        assert_eq!(result.ports, [expected]);
    }

    #[test]
    fn a_limit_keeps_the_first_rows_of_each_group() {
        let result = run(
            &sort("by = ['amount desc']\nwithin = ['shop']\nlimit = 1"),
            SALES,
        );

        assert_eq!(result.ports, ["shop,day,amount\na,3,10\nb,2,5\n"]);
        assert_eq!(result.filtered, 4);
    }

    #[test]
    fn a_sort_that_spills_and_merges_twice_is_stable() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut rows: Vec<(u8, usize)> =
            (0..18_000).map(|number| (random.u8(..), number)).collect();
        let to_csv = |rows: &[(u8, usize)]| -> String {
            rows.iter()
                .map(|(key, number)| format!("{key},{number}\n"))
                .collect()
        };
        let input = format!("key:integer,n\n{}", to_csv(&rows));

        let result = run(&sort("by = ['key']\nmemory = 1"), &[&input]);

        rows.sort();
        assert!(result.ports[0] == format!("key,n\n{}", to_csv(&rows)));
    }

    #[test]
    fn a_wrong_window_value_is_explained() {
        for (call, message) in [
            ("rnak()", "did you mean `rank`"),
            ("running_sum(shop)", "`shop` is text"),
            ("previous()", "as in previous(amount)"),
        ] {
            let error = check_error(&sort(&format!("by = ['day']\nvalues.v = '{call}'")), SALES);

            assert!(error.contains(message), "{error}");
        }
    }
}
