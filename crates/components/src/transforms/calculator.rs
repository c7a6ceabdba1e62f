//! `calculator`: changes columns and adds new ones by Lua rules, row by row.
//!
//! The rules are compiled twice. The plan compiles them against the schemas of the lookup tables,
//! to learn the output columns. The operator loads those tables, and compiles the rules again with
//! their rows.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use rowstep_core::{
    Block, ColumnLineage, ColumnNames, ColumnSpec, Demand, Diagnostic, Diagnostics, Error,
    ErrorKind, EvalContext, Input, InputColumn, InputIndex, LookupTableBuilder, Operator,
    OperatorPlan, RunContext, Schema, StepOutput, TraceEntry, Work,
};
use rowstep_project::{Key, marker};
use rowstep_rules::{LookupInput, Params, Program, rule_spans};

use crate::{
    Category, ColumnUse, ComponentKind, Editor, Settings,
    kind::{ComponentConfig, prepare},
    shared::{columns, properties::INPUT},
};

pub const RULES: Key<String> = Key::lua(
    "rules",
    "Lua statements such as OUT.net = IN.qty * IN.price. OUT starts as a copy of IN.",
)
.required();

pub const COLUMNS: Key<marker::ColumnSpecs> = columns::COLUMNS
    .with_help("Types for the columns of OUT whose type cannot be inferred from the rules.")
    .when_unset("inferred");

const LOOKUPS: Key<marker::Links> = Key::links(
    "lookups",
    "The tables for uLookup. Each is held in memory, and its first column is its key.",
);

pub const KIND: ComponentKind = ComponentKind {
    summary: "Changes columns and adds new ones, by Lua rules.",
    classic_names: &["Data Calculator"],
    own_properties: &[
        INPUT.property,
        RULES.property,
        COLUMNS.property,
        LOOKUPS.property,
    ],
    main_property: Some(RULES.name()),
    editor: Editor::Calculator,
    can_reject: true,
    column_use: ColumnUse::Computed,
    keywords: "formula compute derive expression map mutate convert",
    keeps_values: |_| true,
    ..ComponentKind::new(
        "calculator",
        Category::Transform,
        prepare::<CalculatorConfig>,
    )
};

/// The rows come from input 0, and the lookup tables are the inputs from this one on.
const FIRST_LOOKUP: usize = 1;

struct CalculatorConfig {
    rules: String,
    declared_columns: Vec<ColumnSpec>,
    lookup_names: Vec<String>,
    params: Params,
}

impl CalculatorConfig {
    fn compile(&self, input: &Schema, lookups: &[LookupInput]) -> Result<Program, Diagnostics> {
        Program::rules(
            &self.rules,
            input,
            &self.declared_columns,
            &self.params,
            lookups,
        )
    }
}

impl ComponentConfig for CalculatorConfig {
    fn read(settings: &Settings) -> Result<Self, Diagnostics> {
        Ok(CalculatorConfig {
            rules: settings.get(RULES),
            declared_columns: settings.computed_columns()?,
            lookup_names: settings.link_names(LOOKUPS)?,
            params: settings.refs.clone(),
        })
    }

    fn plan(self, inputs: &[Schema]) -> Result<Arc<dyn OperatorPlan>, Diagnostics> {
        let input = &inputs[0];
        let lookups: Vec<LookupInput> = self
            .lookup_names
            .iter()
            .zip(&inputs[FIRST_LOOKUP..])
            .map(|(name, schema)| LookupInput::new(name, schema))
            .collect();
        let program = self
            .compile(input, &lookups)
            .map_err(|error| error.under(RULES.name()))?;

        let mut output = input.to_vec();
        let mut replaced_columns = Vec::new();
        for column in program.columns().iter() {
            let replaced = input.position(&column.name);
            match replaced {
                Some(index) => output[index] = column.clone(),
                None => output.push(column.clone()),
            }
            replaced_columns.push(replaced);
        }

        let assigned_names = program.columns().names().map(str::to_owned);
        Ok(Arc::new(CalculatorPlan {
            config: self,
            input: input.clone(),
            output: output.into_iter().collect(),
            lookups,
            replaced_columns,
            dependencies: assigned_names.zip(program.input_dependencies()).collect(),
            side_effects: program.side_effects(),
            columns_read: program.columns_read(),
            has_plain_data_flow: program.has_plain_data_flow(),
            slow_path_warning: program
                .slow_path_warning()
                .map(|warning| warning.under(RULES.name())),
        }))
    }
}

struct CalculatorPlan {
    config: CalculatorConfig,
    input: Schema,
    output: Schema,
    /// The lookup tables, without their rows.
    lookups: Vec<LookupInput>,
    /// For each column that the rules assign, the input column that it replaces. A column that
    /// replaces none is appended.
    replaced_columns: Vec<Option<usize>>,
    /// For each column that the rules assign, the input columns that its value depends on.
    dependencies: BTreeMap<String, BTreeSet<usize>>,
    side_effects: Vec<&'static str>,
    columns_read: ColumnNames,
    has_plain_data_flow: bool,
    slow_path_warning: Option<Diagnostic>,
}

impl CalculatorPlan {
    fn calculate(
        &self,
        program: &Program,
        block: &Block,
        context: &EvalContext,
    ) -> Result<StepOutput, Error> {
        let computed = program.run(block, context)?;

        let mut arrays = block.arrays().to_vec();
        for (replaced, array) in self.replaced_columns.iter().zip(computed.arrays) {
            match replaced {
                Some(index) => arrays[*index] = array,
                None => arrays.push(array),
            }
        }

        let result = block.with_columns(self.output.clone(), arrays)?;
        let output = StepOutput::with_rejects(block, &result, computed.errors)?;
        Ok(output.with_effects(computed.effects))
    }
}

impl OperatorPlan for CalculatorPlan {
    fn outputs(&self) -> Vec<Schema> {
        vec![self.output.clone()]
    }

    fn open(self: Arc<Self>, run: &RunContext) -> Result<Box<dyn Operator>, Error> {
        Ok(Box::new(CalculatorOperator {
            plan: self,
            loaded_lookups: Vec::new(),
            current_lookup: None,
            program: None,
            context: run.eval_context.clone(),
        }))
    }

    fn needed_columns(&self, input: InputIndex, wanted: &ColumnNames) -> Option<ColumnNames> {
        (input == InputIndex::MAIN).then(|| wanted | &self.columns_read)
    }

    fn is_reference(&self, input: InputIndex) -> bool {
        input != InputIndex::MAIN
    }

    fn slow_path_warnings(&self) -> Vec<Diagnostic> {
        self.slow_path_warning.iter().cloned().collect()
    }

    fn side_effects(&self) -> Vec<&'static str> {
        self.side_effects.clone()
    }

    fn lineage(&self, column: &str) -> ColumnLineage {
        let Some(dependencies) = self.dependencies.get(column) else {
            return ColumnLineage::Passed;
        };

        if !self.has_plain_data_flow {
            return ColumnLineage::Scripted;
        }

        let sources = dependencies
            .iter()
            .map(|&index| InputColumn::new(InputIndex::MAIN, &self.input[index].name));
        ColumnLineage::From(sources.collect())
    }
}

struct CalculatorOperator {
    plan: Arc<CalculatorPlan>,
    loaded_lookups: Vec<LookupInput>,
    /// The lookup table that is being read.
    current_lookup: Option<LookupTableBuilder>,
    /// Compiled once all lookup tables are loaded.
    program: Option<Arc<Program>>,
    context: EvalContext,
}

impl CalculatorOperator {
    /// Reads the lookup tables one after the other, and then compiles the rules.
    fn load_lookups(&mut self, input: Input) -> Result<Demand, Error> {
        match input {
            Input::None => {}
            Input::Block(_, block) => {
                if let Some(builder) = &mut self.current_lookup {
                    builder.add(&block)?;
                }
            }
            Input::End(_) => {
                if let Some(builder) = self.current_lookup.take() {
                    let lookup = &self.plan.lookups[self.loaded_lookups.len()];
                    self.loaded_lookups.push(lookup.with_builder(builder)?);
                }
            }
        }

        let loaded_count = self.loaded_lookups.len();
        if let Some(lookup) = self.plan.lookups.get(loaded_count) {
            self.current_lookup.get_or_insert_with(|| lookup.builder());
            return Ok(Demand::Read((FIRST_LOOKUP + loaded_count).into()));
        }

        let program = self
            .plan
            .config
            .compile(&self.plan.input, &self.loaded_lookups)
            .map_err(|error| Error::new(ErrorKind::Config, RULES.name(), error))?;
        self.program = Some(Arc::new(program));
        Ok(Demand::Read(InputIndex::MAIN))
    }
}

impl Operator for CalculatorOperator {
    fn step(&mut self, input: Input, out: &mut Vec<Work>) -> Result<Demand, Error> {
        let Some(program) = self.program.clone() else {
            return self.load_lookups(input);
        };
        let Input::Block(_, block) = input else {
            return Ok(Demand::Done);
        };

        let plan = self.plan.clone();
        let context = self.context.advance(block.len());
        out.push(Work::deferred(move || {
            plan.calculate(&program, &block, &context)
        }));
        Ok(Demand::Read(InputIndex::MAIN))
    }

    fn explain(&self, row: &Block, context: &EvalContext) -> Result<Vec<TraceEntry>, Error> {
        let Some(program) = &self.program else {
            return Ok(Vec::new());
        };
        let rules = &self.plan.config.rules;
        let spans = rule_spans(rules).unwrap_or_default();

        let mut entries = Vec::new();
        for (span, result) in spans.into_iter().zip(program.trace(row, context)?) {
            let text = on_one_line(&rules[span]);
            entries.push(match result {
                Ok(values) => TraceEntry { text, values },
                Err(_) => format!("{text} fails").into(),
            });
        }
        Ok(entries)
    }
}

/// Joins the lines of a rule, without those that are blank or only a comment.
fn on_one_line(rule: &str) -> String {
    let lines = rule.lines().map(str::trim);
    let code: Vec<&str> = lines
        .filter(|line| !line.is_empty() && !line.starts_with("--"))
        .collect();
    code.join(" ")
}

#[cfg(test)]
mod tests {
    use crate::testing::run;

    #[test]
    fn an_assigned_column_keeps_its_place_and_a_new_one_comes_last() {
        let calculator = "kind = 'calculator'
            input = 'a'
            rules = 'OUT.double = IN.n * 2; OUT.n = IN.n + 1'";

        let result = run(calculator, &["n:integer,t\n5,x\n"]);

        assert_eq!(result.ports, ["n,t,double\n6,x,10\n"]);
    }

    #[test]
    fn a_rule_that_fails_rejects_only_its_row() {
        let calculator = "kind = 'calculator'
            input = 'a'
            rules = 'OUT.n = 6 // IN.n'";

        let result = run(calculator, &["n:integer\n2\n0\n3\n"]);

        assert_eq!(result.ports, ["n\n3\n2\n"]);
        assert_eq!(result.rejects.len(), 1);
    }

    #[test]
    fn every_lookup_table_is_loaded_before_the_first_row() {
        let calculator = r#"kind = 'calculator'
            input = 'a'
            lookups = ['names', 'towns']
            rules = 'OUT.t = uLookup("names", IN.id) .. uLookup("towns", IN.id)'"#;
        let names = "id:integer,name\n1,Ada\n2,Bo\n";
        let towns = "id:integer,town\n2,Oslo\n";

        let result = run(calculator, &["id:integer\n2\n", names, towns]);

        assert_eq!(result.ports, ["id,t\n2,BoOslo\n"]);
    }
}
