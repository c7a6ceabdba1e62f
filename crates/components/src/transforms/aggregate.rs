//! `aggregate`: gives one row for each group, with totals and other aggregates.

use std::sync::Arc;

use rowstep_core::{
    Column, ColumnLineage, ColumnNames, Demand, Diagnostic, Diagnostics, Error, Input, InputColumn,
    InputIndex, Interpolated, KeyLink, Operator, OperatorPlan, PortIndex, RowFlow, RunContext,
    Schema, Spool, StepOutput, Work,
};
use rowstep_project::{Key, PropertyType, marker};

pub use crate::shared::grouping::BY;
use crate::{
    Category, ColumnUse, ComponentKind, Settings,
    kind::{ComponentConfig, prepare},
    shared::{
        grouping::{self, Grouping, GroupingSpec, Groups},
        properties::{INPUT, QUERY_MEMORY, memory_bytes},
    },
};

pub const VALUES: Key<marker::NamedSql> = Key::named_sql(
    "values",
    PropertyType::Aggregates,
    "The columns to compute, each with an aggregate of SQL such as count() or sum(amount).",
);

pub const KIND: ComponentKind = ComponentKind {
    summary: "Groups rows, and computes totals, counts and averages.",
    classic_names: &["Group By", "Summarize"],
    own_properties: &[
        INPUT.property,
        BY.property,
        VALUES.property,
        QUERY_MEMORY.property,
    ],
    main_property: Some(VALUES.name()),
    column_use: ColumnUse::AsTable,
    keywords: "group by sum total count summarize",
    ..ComponentKind::new("aggregate", Category::Transform, prepare::<AggregateConfig>)
};

struct AggregateConfig {
    component: String,
    by: Vec<String>,
    /// The name and the aggregate of each computed column.
    values: Vec<(String, Interpolated)>,
    memory: usize,
}

impl AggregateConfig {
    fn prepare_grouping(&self, spec: &GroupingSpec) -> Result<Grouping, Diagnostic> {
        let aggregates: Vec<_> = self.values.iter().map(|(_, aggregate)| aggregate).collect();
        let error = match spec.prepare(&aggregates) {
            Ok(grouping) => return Ok(grouping),
            Err(error) => error,
        };

        // Each aggregate is tried alone, to find the one that is wrong.
        for (name, aggregate) in &self.values {
            spec.prepare(&[aggregate])
                .map_err(|error| error.under(name).under(VALUES.name()))?;
        }
        Err(error.under(BY.name()))
    }
}

impl ComponentConfig for AggregateConfig {
    fn read(settings: &Settings) -> Result<Self, Diagnostics> {
        let config = AggregateConfig {
            component: settings.name.to_owned(),
            by: settings.get(BY),
            values: settings.eval_named_sql(VALUES, &[])?,
            memory: memory_bytes(settings.get(QUERY_MEMORY)),
        };

        if config.by.is_empty() && config.values.is_empty() {
            return Err(VALUES
                .error("needs at least one, as in rows = \"count()\"")
                .into());
        }
        Ok(config)
    }

    fn plan(self, inputs: &[Schema]) -> Result<Arc<dyn OperatorPlan>, Diagnostics> {
        let input = &inputs[InputIndex::MAIN];
        let keys = input
            .require_all(&self.by, "the input")
            .map_err(|reason| BY.error(reason))?;
        let grouping = self.prepare_grouping(&GroupingSpec {
            component: &self.component,
            input,
            keys: &keys,
            part: None,
            memory: self.memory,
        })?;

        let mut names = self.by.clone();
        let mut sources = Vec::new();
        for (name, aggregate) in &self.values {
            names.push(name.clone());
            sources.push(grouping::columns_read(aggregate, input));
        }

        let columns = names.into_iter().zip(grouping.result_schema().iter());
        let output: Schema = columns
            .map(|(name, column)| Column::new(name, column.ty))
            .collect();
        if let Some(name) = output.duplicate_name() {
            return Err(VALUES.error(format!("`{name}` would appear twice")).into());
        }

        Ok(Arc::new(AggregatePlan {
            grouping: Arc::new(grouping),
            keys,
            output,
            sources,
        }))
    }
}

struct AggregatePlan {
    grouping: Arc<Grouping>,
    keys: Vec<usize>,
    output: Schema,
    /// For each aggregate, the input columns that it reads.
    sources: Vec<Vec<InputColumn>>,
}

impl OperatorPlan for AggregatePlan {
    fn outputs(&self) -> Vec<Schema> {
        vec![self.output.clone()]
    }

    fn open(self: Arc<Self>, run: &RunContext) -> Result<Box<dyn Operator>, Error> {
        Ok(Box::new(AggregateOperator {
            groups: self.grouping.start(run),
            output: self.output.clone(),
            result: None,
        }))
    }

    fn needed_columns(&self, _input: InputIndex, _wanted: &ColumnNames) -> Option<ColumnNames> {
        Some(self.grouping.columns_read())
    }

    fn row_flow(&self) -> RowFlow {
        RowFlow::Combined
    }

    fn key_link(&self, _input: InputIndex) -> Option<KeyLink> {
        Some(grouping::key_link(&self.keys))
    }

    fn lineage(&self, column: &str) -> ColumnLineage {
        match self.output.position(column) {
            Some(index) if index >= self.keys.len() => {
                ColumnLineage::From(self.sources[index - self.keys.len()].clone())
            }
            _ => ColumnLineage::Passed,
        }
    }
}

struct AggregateOperator {
    groups: Groups,
    output: Schema,
    /// The groups that have not been output yet, once the input has ended.
    result: Option<Spool>,
}

impl Operator for AggregateOperator {
    fn step(&mut self, input: Input, out: &mut Vec<Work>) -> Result<Demand, Error> {
        match input {
            Input::None => {}
            Input::Block(_, block) => {
                self.groups.add(&block)?;
                out.push(Work::Ready(StepOutput::consumed(&block)));
            }
            Input::End(_) => self.result = Some(self.groups.finish()?),
        }

        let Some(result) = &mut self.result else {
            return Ok(Demand::Read(InputIndex::MAIN));
        };
        if let Some(block) = result.pop()? {
            let arrays = block.arrays()[..self.output.len()].to_vec();
            let block = block.with_columns(self.output.clone(), arrays)?;
            out.push(Work::Ready(StepOutput::created(PortIndex::MAIN, block)));
        }
        Ok(if result.is_empty() {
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
        &["Shop,item,\"net price:decimal(6,2)\"\nb,x,1.10\n,y,5.00\na,z,\nb,w,2.25\n,x,0.01\n"];

    fn aggregate(properties: &str) -> String {
        format!("kind = 'aggregate'\ninput = 'x'\n{properties}")
    }

    #[test]
    fn groups_come_in_order_of_first_appearance_and_null_is_a_group() {
        let properties = r#"by = ['Shop']
            values = { Rows = 'count()', total = 'sum("net price")', items = "string_agg(item, '+')" }"#;

        let result = run(&aggregate(properties), SALES);

        assert_eq!(
            result.ports,
            ["Shop,Rows,total,items\nb,2,3.35,x+w\n,2,5.01,y+x\na,1,,z\n"]
        );
        assert_eq!((result.consumed, result.filtered, result.made), (5, 0, 3));
    }

    #[test]
    fn without_keys_there_is_one_row_even_for_no_input() {
        let result = run(
            &aggregate("values = { n = 'count()', s = 'sum(a)' }"),
            &["a:integer\n"],
        );

        assert_eq!(result.ports, ["n,s\n0,\n"]);
    }

    #[test]
    fn an_error_names_the_value_that_is_wrong() {
        for (aggregate_text, message) in [
            ("max(itme)", "did you mean `item`"),
            ("item", "must be an aggregate, such as sum(item)"),
        ] {
            let values = format!("values = {{ n = 'count()', bad = '{aggregate_text}' }}");

            let error = check_error(&aggregate(&values), SALES);

            assert!(
                error.starts_with("values.bad: ") && error.contains(message),
                "{error}"
            );
        }
    }
}
