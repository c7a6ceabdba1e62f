//! `splitter`: sends each row to every port whose condition it meets.

use std::sync::Arc;

use rowstep_core::{
    Block, ColumnNames, Demand, Diagnostic, Diagnostics, Error, EvalContext, Input, InputIndex,
    Operator, OperatorPlan, Output, Reject, RowError, RunContext, Schema, StepOutput, TraceEntry,
    Work,
};
use rowstep_project::{Key, PropertyType};
use rowstep_rules::{Params, Program};

use crate::{
    Category, ComponentKind, Editor, Settings,
    kind::{ComponentConfig, prepare},
    shared::{properties::INPUT, row_errors::RowErrors},
};

const PORTS: Key<Vec<(String, String)>> = Key::pairs(
    "ports",
    PropertyType::PortConditions,
    "A Lua condition for each port. A row goes to every port whose condition it meets. A port with \
     an empty condition takes the rows that meet none.",
)
.required();

pub(crate) const KIND: ComponentKind = ComponentKind {
    summary: "Sends rows different ways, by conditions.",
    classic_names: &["Data Splitter"],
    own_properties: &[INPUT.property, PORTS.property],
    main_property: Some(PORTS.name()),
    editor: Editor::Splitter,
    can_reject: true,
    keywords: "route switch case branch if",
    keeps_values: |_| true,
    ..ComponentKind::new("splitter", Category::Transform, prepare::<SplitterConfig>)
};

struct SplitterConfig {
    /// The name and the condition of each port.
    ports: Vec<(String, String)>,
    params: Params,
}

impl ComponentConfig for SplitterConfig {
    fn read(settings: &Settings) -> Result<Self, Diagnostics> {
        let ports = settings.get(PORTS);
        if ports.is_empty() {
            return Err(PORTS.error("needs at least one port").into());
        }
        Ok(SplitterConfig {
            ports,
            params: settings.refs.clone(),
        })
    }

    fn plan(self, inputs: &[Schema]) -> Result<Arc<dyn OperatorPlan>, Diagnostics> {
        let schema = inputs[0].clone();
        let mut diagnostics = Diagnostics::default();
        let mut ports = Vec::new();

        for (name, source) in self.ports {
            let mut condition = None;
            if !source.trim().is_empty() {
                let compiled = Program::condition(&source, &schema, &self.params.for_part(&name));
                condition = diagnostics.collect(compiled.map_err(|error| error.under(&name)));
            }

            let text = source.split_whitespace().collect::<Vec<_>>().join(" ");
            ports.push(Port {
                name,
                text,
                condition,
            });
        }

        diagnostics
            .under(PORTS.name())
            .into_result(Arc::new(SplitterPlan { ports, schema }))
    }
}

struct Port {
    name: String,
    /// The condition's source on one line, for traces.
    text: String,
    /// A port without a condition takes the rows that meet no other port's.
    condition: Option<Program>,
}

struct SplitterPlan {
    ports: Vec<Port>,
    schema: Schema,
}

impl SplitterPlan {
    fn split(&self, block: &Block, context: &EvalContext) -> Result<StepOutput, Error> {
        let mut errors = RowErrors::default();
        let mut effects = Vec::new();
        let mut meets_any = vec![false; block.len()];
        let mut matches_by_port = Vec::new();

        for port in &self.ports {
            let Some(condition) = &port.condition else {
                matches_by_port.push(None);
                continue;
            };

            let evaluated = condition.run(block, context)?;
            let matches = evaluated.matches();
            for row in matches.set_indices() {
                meets_any[row] = true;
            }
            matches_by_port.push(Some(matches));

            effects.extend(evaluated.effects);
            for (row, error) in evaluated.errors {
                errors.add(
                    row as usize,
                    RowError::for_row(format!("port {}: {error}", port.name)),
                );
            }
        }

        let mut output = StepOutput::default();
        // A row can go to several ports, so count its copies for the row balance.
        let mut copies = vec![0u32; block.len()];

        for (port_index, matches) in matches_by_port.iter().enumerate() {
            let mut rows = Vec::new();
            for row in 0..block.len() {
                let belongs = match matches {
                    Some(matches) => matches.value(row),
                    None => !meets_any[row],
                };
                if belongs && !errors.contains(row) {
                    rows.push(row as u32);
                    copies[row] += 1;
                }
            }
            output
                .outputs
                .push((port_index.into(), Output::rows(block, rows)?));
        }

        for (row, error) in errors.into_sorted() {
            output.rejects.push(Reject::from_row(block, row, error));
        }
        let unrouted = copies.iter().filter(|&&count| count == 0).count();
        output.filtered = (unrouted - output.rejects.len()) as u64;
        output.made = copies
            .iter()
            .map(|count| u64::from(count.saturating_sub(1)))
            .sum();

        Ok(output.with_effects(effects))
    }
}

impl OperatorPlan for SplitterPlan {
    fn outputs(&self) -> Vec<Schema> {
        vec![self.schema.clone(); self.ports.len()]
    }

    fn open(self: Arc<Self>, run: &RunContext) -> Result<Box<dyn Operator>, Error> {
        Ok(Box::new(SplitterOperator {
            plan: self,
            context: run.eval_context.clone(),
        }))
    }

    fn needed_columns(&self, _input: InputIndex, wanted: &ColumnNames) -> Option<ColumnNames> {
        let mut needed = wanted.clone();
        for condition in self.ports.iter().filter_map(|port| port.condition.as_ref()) {
            needed.extend(condition.columns_read());
        }
        Some(needed)
    }

    fn slow_path_warnings(&self) -> Vec<Diagnostic> {
        let mut warnings = Vec::new();
        for port in &self.ports {
            if let Some(warning) = port.condition.as_ref().and_then(Program::slow_path_warning) {
                warnings.push(warning.under(&port.name).under(PORTS.name()));
            }
        }
        warnings
    }

    fn side_effects(&self) -> Vec<&'static str> {
        let conditions = self.ports.iter().filter_map(|port| port.condition.as_ref());
        conditions.flat_map(Program::side_effects).collect()
    }
}

struct SplitterOperator {
    plan: Arc<SplitterPlan>,
    context: EvalContext,
}

impl Operator for SplitterOperator {
    fn step(&mut self, input: Input, out: &mut Vec<Work>) -> Result<Demand, Error> {
        match input {
            Input::None => {}
            Input::Block(_, block) => {
                let plan = self.plan.clone();
                let context = self.context.advance(block.len());
                out.push(Work::deferred(move || plan.split(&block, &context)));
            }
            Input::End(_) => return Ok(Demand::Done),
        }
        Ok(Demand::Read(InputIndex::MAIN))
    }

    fn explain(&self, row: &Block, context: &EvalContext) -> Result<Vec<TraceEntry>, Error> {
        let mut entries = Vec::new();
        for Port {
            name,
            text,
            condition,
        } in &self.plan.ports
        {
            let Some(condition) = condition else {
                continue;
            };

            let evaluated = condition.run(row, context)?;
            let entry = if evaluated.errors.is_empty() {
                format!("{name}: {text} is {}", evaluated.matches().value(0))
            } else {
                format!("{name}: {text} fails")
            };
            entries.push(entry.into());
        }
        Ok(entries)
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{RunResult, run};

    fn split(ports: &str) -> RunResult {
        let splitter = format!("kind = 'splitter'\ninput = 'a'\nports = {{ {ports} }}");
        run(&splitter, &["n:integer\n0\n1\n2\n3\n"])
    }

    #[test]
    fn a_row_goes_to_every_port_that_it_meets_and_an_empty_condition_takes_the_rest() {
        let result = split("large = 'IN.n >= 2', odd = 'IN.n % 2 == 1', rest = ''");

        assert_eq!(result.ports, ["n\n2\n3\n", "n\n1\n3\n", "n\n0\n"]);
        assert_eq!((result.made, result.filtered), (1, 0));
    }

    #[test]
    fn a_row_whose_condition_fails_is_rejected_and_goes_to_no_port() {
        let result = split("small = 'IN.n < 2', divisor = '6 // IN.n == 3'");

        assert_eq!(result.ports, ["n\n1\n", "n\n2\n"]);
        assert_eq!((result.rejects.len(), result.filtered), (1, 1));
    }
}
