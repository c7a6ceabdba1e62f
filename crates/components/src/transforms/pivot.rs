//! `pivot`: turns the values of one column into columns, with an aggregate in each cell.
//!
//! Each row is first given the index of its name. Grouping by `by` and that index gives the cells,
//! with those of one output row next to each other. The operator then spreads them over the columns.

use std::{collections::HashMap, sync::Arc};

use arrow_array::{Int64Array, cast::AsArray, types::Int64Type};
use rowstep_core::{
    Block, Column, ColumnBuilder, ColumnLineage, ColumnNames, ColumnType, Demand, Diagnostics,
    Error, Input, InputColumn, InputIndex, Interpolated, KeyLink, Operator, OperatorPlan, Origins,
    PortIndex, Reject, RowError, RowFlow, RunContext, Schema, Spool, StepOutput, Value, Work,
};
use rowstep_project::{Key, PropertyType, marker};

pub use crate::shared::grouping::BY;
use crate::{
    Category, ColumnUse, ComponentKind, Settings,
    kind::{ComponentConfig, prepare},
    shared::{
        grouping::{self, Grouping, GroupingSpec, Groups},
        properties::{INPUT, QUERY_MEMORY, memory_bytes},
        sorter::{append_numbers, with_number_column},
    },
};

pub const MAX_NAMES: usize = 1000;

pub const NAMES_FROM: Key<Option<String>> = Key::column(
    "names_from",
    "The column whose values become the names of columns.",
)
.required();

pub const NAMES: Key<Vec<String>> = Key::names(
    "names",
    PropertyType::PivotNames,
    "The values that get a column, at most 1000. A row with another value, or NULL, is rejected.",
)
.required();

pub const VALUE: Key<marker::Sql> = Key::aggregate(
    "value",
    "The aggregate for each cell, such as sum(amount) or count().",
)
.required();

pub const KIND: ComponentKind = ComponentKind {
    summary: "Turns rows into columns, as a pivot table does.",
    classic_names: &["Row Denormaliser", "Crosstab"],
    own_properties: &[
        INPUT.property,
        NAMES_FROM.property,
        NAMES.property,
        VALUE.property,
        BY.property,
        QUERY_MEMORY.property,
    ],
    main_property: Some(NAMES.name()),
    can_reject: true,
    column_use: ColumnUse::AsTable,
    keywords: "crosstab wide spread",
    ..ComponentKind::new("pivot", Category::Transform, prepare::<PivotConfig>)
};

struct PivotConfig {
    component: String,
    by: Vec<String>,
    names_from: String,
    names: Vec<String>,
    value: Interpolated,
    memory: usize,
}

impl ComponentConfig for PivotConfig {
    fn read(settings: &Settings) -> Result<Self, Diagnostics> {
        let names = settings.get(NAMES);
        if !(1..=MAX_NAMES).contains(&names.len()) {
            return Err(NAMES
                .error(format!("must have from 1 to {MAX_NAMES} names"))
                .into());
        }

        Ok(PivotConfig {
            component: settings.name.to_owned(),
            by: settings.get(BY),
            names_from: settings.get(NAMES_FROM).unwrap_or_default(),
            names,
            value: settings.eval_sql(VALUE, &[])?,
            memory: memory_bytes(settings.get(QUERY_MEMORY)),
        })
    }

    fn plan(self, inputs: &[Schema]) -> Result<Arc<dyn OperatorPlan>, Diagnostics> {
        let input = &inputs[InputIndex::MAIN];
        let keys = input
            .require_all(&self.by, "the input")
            .map_err(|reason| BY.error(reason))?;
        let names_from = input
            .require(&self.names_from, "the input")
            .map_err(|reason| NAMES_FROM.error(reason))?;
        if keys.contains(&names_from) {
            return Err(BY
                .error(format!(
                    "cannot have `{}`, which is `names_from`",
                    self.names_from
                ))
                .into());
        }

        let indexed = with_number_column(input);
        let all_rows = GroupingSpec {
            component: &self.component,
            input,
            keys: &[],
            part: None,
            memory: self.memory,
        };
        let cells = GroupingSpec {
            input: &indexed,
            keys: &keys,
            part: Some(input.len()),
            ..all_rows
        };
        let empty_cell = all_rows
            .prepare(&[&self.value])
            .map_err(|error| error.under(VALUE.name()))?;
        let cells = cells
            .prepare(&[&self.value])
            .map_err(|error| error.under(VALUE.name()))?;

        let result = cells.result_schema();
        let mut columns = Vec::new();
        for (name, column) in self.by.iter().zip(result.iter()) {
            columns.push(Column::new(name, column.ty));
        }
        let value_type = result[keys.len() + 1].ty;
        columns.extend(self.names.iter().map(|name| Column::new(name, value_type)));

        let output: Schema = columns.into_iter().collect();
        if let Some(name) = output.duplicate_name() {
            return Err(NAMES.error(format!("`{name}` would appear twice")).into());
        }

        let mut sources = grouping::columns_read(&self.value, input);
        sources.push(InputColumn::new(InputIndex::MAIN, &self.names_from));
        Ok(Arc::new(PivotPlan {
            name_indexes: self.names.into_iter().zip(0..).collect(),
            names_from,
            indexed,
            keys,
            cells: Arc::new(cells),
            empty_cell: Arc::new(empty_cell),
            value_type,
            output,
            sources,
        }))
    }
}

struct PivotPlan {
    name_indexes: HashMap<String, i64>,
    names_from: usize,
    /// The input, with a last column for the index of each row's name.
    indexed: Schema,
    keys: Vec<usize>,
    cells: Arc<Grouping>,
    /// Over no rows, this gives the value of an empty cell: 0 for a count, and NULL for a sum.
    empty_cell: Arc<Grouping>,
    value_type: ColumnType,
    output: Schema,
    /// The input columns that the cells are computed from.
    sources: Vec<InputColumn>,
}

impl PivotPlan {
    fn name_index(&self, name: &Value) -> Option<i64> {
        match name {
            Value::Null => None,
            Value::Text(text) => self.name_indexes.get(&**text).copied(),
            other => self.name_indexes.get(&other.to_string()).copied(),
        }
    }

    /// Gives each row the index of its name. Returns those rows, and the rejects.
    fn index_rows(&self, block: &Block) -> Result<(Block, Vec<Reject>), Error> {
        let names = block.column(self.names_from);
        let mut rows = Vec::new();
        let mut indexes = Vec::new();
        let mut rejects = Vec::new();

        for row in 0..block.len() as u32 {
            let name = names.get(row as usize);
            if let Some(index) = self.name_index(&name) {
                rows.push(row);
                indexes.push(index);
            } else {
                let column = &self.indexed[self.names_from].name;
                let error =
                    RowError::for_cell(column, &name, "it is not one of the pivot's `names`");
                rejects.push(Reject::from_row(block, row, error));
            }
        }

        let named = if rejects.is_empty() {
            block.clone()
        } else {
            block.take(&rows)?
        };
        let indexed = append_numbers(&self.indexed, &named, Arc::new(Int64Array::from(indexes)))?;
        Ok((indexed, rejects))
    }

    /// Makes an output row of each group of cells. `starts` has the first cell of each group.
    fn spread(&self, cells: &Block, starts: &[u32], empty_cell: &Value) -> Result<Block, Error> {
        let key_count = self.keys.len();
        let indexes = cells.arrays()[key_count].as_primitive::<Int64Type>();
        let values = cells.column(key_count + 1);

        let mut builders = Vec::new();
        builders.resize_with(self.name_indexes.len(), || {
            ColumnBuilder::new(self.value_type, starts.len())
        });
        let mut cell_of_name = vec![None; builders.len()];

        for (group, &start) in starts.iter().enumerate() {
            let end = starts
                .get(group + 1)
                .map_or(cells.len(), |&next| next as usize);
            for cell in start as usize..end {
                cell_of_name[indexes.value(cell) as usize] = Some(cell);
            }
            for (builder, cell) in builders.iter_mut().zip(&mut cell_of_name) {
                match cell.take() {
                    Some(cell) => builder.push(&values.get(cell)),
                    None => builder.push(empty_cell),
                }
            }
        }

        let first_cells = cells.take(starts)?;
        let mut arrays = first_cells.arrays()[..key_count].to_vec();
        for builder in builders {
            arrays.push(builder.finish()?);
        }
        first_cells.with_columns(self.output.clone(), arrays)
    }
}

impl OperatorPlan for PivotPlan {
    fn outputs(&self) -> Vec<Schema> {
        vec![self.output.clone()]
    }

    fn open(self: Arc<Self>, run: &RunContext) -> Result<Box<dyn Operator>, Error> {
        let over_no_rows = self.empty_cell.start(run).finish()?.get(0)?;

        Ok(Box::new(PivotOperator {
            groups: self.cells.start(run),
            empty_cell: over_no_rows.column(0).get(0).into_owned(),
            cells: None,
            unfinished: None,
            rows_output: 0,
            plan: self,
        }))
    }

    fn needed_columns(&self, _input: InputIndex, _wanted: &ColumnNames) -> Option<ColumnNames> {
        Some(&self.cells.columns_read() | &self.indexed.names_at([self.names_from]))
    }

    fn row_flow(&self) -> RowFlow {
        RowFlow::Combined
    }

    fn key_link(&self, _input: InputIndex) -> Option<KeyLink> {
        Some(grouping::key_link(&self.keys))
    }

    fn lineage(&self, column: &str) -> ColumnLineage {
        if self.name_indexes.contains_key(column) {
            return ColumnLineage::From(self.sources.clone());
        }
        ColumnLineage::Passed
    }
}

struct PivotOperator {
    plan: Arc<PivotPlan>,
    groups: Groups,
    empty_cell: Value<'static>,
    /// The cells that have not been read yet, once the input has ended.
    cells: Option<Spool>,
    /// The cells of the last group that was read, which may have more in the next block.
    unfinished: Option<Block>,
    rows_output: u64,
}

impl PivotOperator {
    /// The output rows that are complete once this block of cells has been read.
    fn complete_rows(&mut self, block: Block, is_last: bool) -> Result<Block, Error> {
        let mut parts = Vec::from_iter(self.unfinished.take());
        parts.push(block);
        let mut cells = Block::concat(self.plan.cells.result_schema(), &parts)?;

        let groups = cells.arrays()[self.plan.keys.len() + 2]
            .as_primitive::<Int64Type>()
            .values();
        let mut starts: Vec<u32> = (0..cells.len() as u32).collect();
        starts.retain(|&cell| cell == 0 || groups[cell as usize] != groups[cell as usize - 1]);

        if !is_last && let Some(start) = starts.pop() {
            self.unfinished = Some(cells.slice(start as usize..cells.len()));
            cells = cells.slice(0..start as usize);
        }

        let rows = self.plan.spread(&cells, &starts, &self.empty_cell)?;
        let first_number = self.rows_output + 1;
        self.rows_output += rows.len() as u64;
        let origins = Origins {
            source: rows.origins().source.clone(),
            numbers: (first_number..=self.rows_output).collect(),
        };
        Block::new(rows.schema().clone(), rows.arrays().to_vec(), origins)
    }
}

impl Operator for PivotOperator {
    fn step(&mut self, input: Input, out: &mut Vec<Work>) -> Result<Demand, Error> {
        match input {
            Input::None => {}
            Input::Block(_, block) => {
                let (indexed, rejects) = self.plan.index_rows(&block)?;
                self.groups.add(&indexed)?;
                out.push(Work::Ready(StepOutput {
                    rejects,
                    ..StepOutput::consumed(&indexed)
                }));
            }
            Input::End(_) => self.cells = Some(self.groups.finish()?),
        }

        let Some(cells) = &mut self.cells else {
            return Ok(Demand::Read(InputIndex::MAIN));
        };
        let Some(block) = cells.pop()? else {
            return Ok(Demand::Done);
        };

        let is_last = cells.is_empty();
        let rows = self.complete_rows(block, is_last)?;
        if !rows.is_empty() {
            out.push(Work::Ready(StepOutput::created(PortIndex::MAIN, rows)));
        }
        Ok(if is_last { Demand::Done } else { Demand::Again })
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::run;

    const SALES: &[&str] = &[
        "month,year:integer,n:integer\nfeb,2026,1\njan,2025,2\nfeb,2025,3\nfeb,2026,4\njan,1999,5\njan,,6\n",
    ];

    fn pivot(properties: &str) -> String {
        format!(
            "kind = 'pivot'\ninput = 'x'\nnames_from = 'year'\nnames = [2025, '2026']\n{properties}"
        )
    }

    #[test]
    fn an_empty_cell_has_the_aggregate_of_no_rows() {
        for (value, rows) in [
            ("sum(n)", "feb,3,5\njan,2,\n"),
            ("count()", "feb,1,2\njan,1,0\n"),
        ] {
            let result = run(&pivot(&format!("by = ['month']\nvalue = '{value}'")), SALES);

            assert_eq!(result.ports, [format!("month,2025,2026\n{rows}")]);
        }
    }

    #[test]
    fn a_row_with_another_name_or_none_is_rejected() {
        let result = run(&pivot("value = 'sum(n)'"), SALES);

        assert_eq!(result.ports, ["2025,2026\n5,5\n"]);
        assert_eq!(result.rejects, ["it is not one of the pivot's `names`"; 2]);
        assert_eq!(result.consumed, 4);
    }
}
