//! `filter`: keeps the rows that meet a condition.

use std::sync::Arc;

use rowstep_core::{
    Block, ColumnCondition, ColumnNames, Demand, Diagnostic, Diagnostics, Error, EvalContext,
    Input, InputIndex, Operator, OperatorPlan, Output, PortIndex, Reject, RowError, RunContext,
    Schema, StepOutput, TraceEntry, Work, each_block,
};
use rowstep_project::Key;
use rowstep_rules::{Params, Program};

use crate::{
    Category, ComponentKind, Settings,
    kind::{ComponentConfig, prepare},
    shared::properties::INPUT,
};

pub const WHERE: Key<String> = Key::lua(
    "where",
    "The Lua condition that a row has to meet, such as IN.total >= 5.",
)
.required();

pub const KIND: ComponentKind = ComponentKind {
    summary: "Keeps the rows that meet a condition.",
    classic_names: &["Filter Rows", "Where"],
    own_properties: &[INPUT.property, WHERE.property],
    main_property: Some(WHERE.name()),
    can_reject: true,
    keywords: "where keep drop rows condition",
    keeps_values: |_| true,
    ..ComponentKind::new("filter", Category::Transform, prepare::<FilterConfig>)
};

struct FilterConfig {
    condition: String,
    params: Params,
}

impl ComponentConfig for FilterConfig {
    fn read(settings: &Settings) -> Result<Self, Diagnostics> {
        Ok(FilterConfig {
            condition: settings.get(WHERE),
            params: settings.refs.clone(),
        })
    }

    fn plan(self, inputs: &[Schema]) -> Result<Arc<dyn OperatorPlan>, Diagnostics> {
        let schema = inputs[InputIndex::MAIN].clone();
        let condition = Program::condition(&self.condition, &schema, &self.params)
            .map_err(|error| error.under(WHERE.name()))?;

        Ok(Arc::new(FilterPlan {
            schema,
            text: self
                .condition
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" "),
            condition,
        }))
    }
}

struct FilterPlan {
    schema: Schema,
    /// The condition's source on one line, for traces.
    text: String,
    condition: Program,
}

impl FilterPlan {
    fn filter(&self, block: &Block, context: &EvalContext) -> Result<StepOutput, Error> {
        let evaluated = self.condition.run(block, context)?;
        let mut kept: Vec<u32> = evaluated.matches().set_indices_u32().collect();

        let mut output = StepOutput::default();
        for (row, error) in evaluated.errors {
            output
                .rejects
                .push(Reject::from_row(block, row, RowError::for_row(error)));
        }
        output.rejects.sort_by_key(|reject| reject.input_row);
        kept.retain(|&row| !output.is_rejected(row));

        output.filtered = (block.len() - kept.len() - output.rejects.len()) as u64;
        output
            .outputs
            .push((PortIndex::MAIN, Output::rows(block, kept)?));
        Ok(output.with_effects(evaluated.effects))
    }
}

impl OperatorPlan for FilterPlan {
    fn outputs(&self) -> Vec<Schema> {
        vec![self.schema.clone()]
    }

    fn open(self: Arc<Self>, run: &RunContext) -> Result<Box<dyn Operator>, Error> {
        let plan = self.clone();
        Ok(Box::new(FilterOperator {
            blocks: each_block(run, move |block, context| plan.filter(block, context)),
            plan: self,
        }))
    }

    fn needed_columns(&self, _input: InputIndex, wanted: &ColumnNames) -> Option<ColumnNames> {
        Some(wanted | &self.condition.columns_read())
    }

    fn row_conditions(&self) -> Vec<ColumnCondition> {
        self.condition.row_conditions()
    }

    fn drop_reason(&self) -> &'static str {
        "it does not meet the condition"
    }

    fn slow_path_warnings(&self) -> Vec<Diagnostic> {
        let warning = self.condition.slow_path_warning();
        Vec::from_iter(warning.map(|warning| warning.under(WHERE.name())))
    }

    fn side_effects(&self) -> Vec<&'static str> {
        self.condition.side_effects()
    }
}

struct FilterOperator {
    plan: Arc<FilterPlan>,
    blocks: Box<dyn Operator>,
}

impl Operator for FilterOperator {
    fn step(&mut self, input: Input, out: &mut Vec<Work>) -> Result<Demand, Error> {
        self.blocks.step(input, out)
    }

    fn explain(&self, row: &Block, context: &EvalContext) -> Result<Vec<TraceEntry>, Error> {
        let text = &self.plan.text;
        let evaluated = self.plan.condition.run(row, context)?;

        let entry = if evaluated.errors.is_empty() {
            format!("{text} is {}", evaluated.matches().value(0))
        } else {
            format!("{text} fails")
        };
        Ok(vec![entry.into()])
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{check_error, run};

    #[test]
    fn a_row_is_kept_dropped_or_rejected() {
        let filter = "kind = 'filter'\ninput = 'a'\nwhere = '12 // IN.n >= 4'";

        let result = run(filter, &["n:integer,t\n3,a\n4,b\n0,c\n,d\n"]);

        assert_eq!(result.ports, ["n,t\n3,a\n"]);
        assert_eq!(result.filtered, 2);
        assert_eq!(result.rejects.len(), 1);
    }

    #[test]
    fn a_misspelt_column_is_found_by_the_check() {
        let filter = "kind = 'filter'\ninput = 'a'\nwhere = 'IN.totl > 1'";

        let error = check_error(filter, &["total:integer\n1\n"]);

        assert!(
            error.starts_with("where") && error.contains("`total`"),
            "{error}"
        );
    }
}
