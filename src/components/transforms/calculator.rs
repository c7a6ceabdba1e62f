//! `calculator`: Lua rules that change columns and add new ones, row by row.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use crate::{
    components::{Component, Family, INPUT, Kind, Settings, prepare},
    flow::{self, Block, Checked, Derivation, Emit, Error, Input, Loading, Next, Occasion, Run, Step, Touch, Work},
    model::{Columns, Declared, Problem, Problems, Property, Shape},
    rules::{Program, Refs, Table, rule_spans},
};

pub const KIND: Kind = Kind {
    name: "calculator",
    classic: &["Data Calculator"],
    family: Family::Transform,
    summary: "Changes columns and adds new ones, by Lua rules.",
    own_properties: &[
        INPUT,
        Property::required("rules", Shape::Lua, "Lua such as OUT.net = IN.qty * IN.price. OUT starts as a copy of IN."),
        Property::optional(
            "columns",
            Shape::Columns,
            "inferred",
            "Types for columns of OUT, where the rules do not settle them.",
        ),
        Property::optional(
            "lookups",
            Shape::Inputs,
            "none",
            "Tables for uLookup, each held in memory with its first column as its key.",
        ),
    ],
    can_reject: true,
    prepare: prepare::<Calculator>,
};

struct Calculator {
    rules: String,
    declared: Vec<Declared>,
    refs: Refs,
    lookups: Vec<String>,
}

impl Component for Calculator {
    type Facts = ();

    fn read(settings: &Settings) -> Result<Calculator, Problems> {
        Ok(Calculator {
            rules: settings.raw("rules").unwrap_or_default().to_owned(),
            declared: settings.own_columns()?,
            refs: settings.refs.clone(),
            lookups: settings.input_names("lookups")?,
        })
    }

    fn describe(&self) -> Result<(), Problem> {
        Ok(())
    }

    fn check(self, inputs: &[Columns], (): ()) -> Result<Arc<dyn Checked>, Problems> {
        let tables: Vec<Table> =
            self.lookups.iter().zip(&inputs[1..]).map(|(name, columns)| Table::new(name, columns)).collect();
        let program = Program::rules(&self.rules, &inputs[0], &self.declared, &self.refs, &tables)
            .map_err(|found| found.under("rules"))?;
        let (mut columns, mut places) = (inputs[0].to_vec(), Vec::new());
        for column in program.columns().iter() {
            places.push(inputs[0].position(&column.name));
            match inputs[0].position(&column.name) {
                Some(at) => columns[at] = column.clone(),
                None => columns.push(column.clone()),
            }
        }
        Ok(Arc::new(Rules {
            feeders: program.columns().names().map(str::to_owned).zip(program.feeders()).collect(),
            deeds: program.deeds(),
            detour: program.detour().map(|detour| detour.under("rules")),
            calculator: self,
            input: inputs[0].clone(),
            tables,
            places,
            columns: columns.into_iter().collect(),
        }))
    }
}

struct Rules {
    calculator: Calculator,
    /// By each column that the rules set, the input columns that it depends on.
    feeders: BTreeMap<String, BTreeSet<usize>>,
    deeds: Vec<&'static str>,
    detour: Option<Problem>,
    input: Columns,
    tables: Vec<Table>,
    /// For each column that the rules set, the input column that it replaces.
    places: Vec<Option<usize>>,
    columns: Columns,
}

impl Checked for Rules {
    fn outputs(&self) -> Vec<Columns> {
        vec![self.columns.clone()]
    }

    fn is_reference(&self, input: usize) -> bool {
        input > 0
    }

    fn detours(&self) -> Vec<Problem> {
        self.detour.iter().cloned().collect()
    }

    fn deeds(&self) -> Vec<&'static str> {
        self.deeds.clone()
    }

    fn derivation(&self, column: &str) -> Derivation {
        let named = |feeders: &BTreeSet<usize>| feeders.iter().map(|at| (0, self.input[*at].name.clone())).collect();
        match self.feeders.get(column) {
            None => Derivation::Passed,
            // Tables, functions and `return` carry values in ways that only a run shows.
            Some(_) if self.detour.is_some() => Derivation::Scripted,
            Some(feeders) => Derivation::From(named(feeders)),
        }
    }

    fn open(self: Arc<Self>, run: &Run) -> flow::Result<Box<dyn Step>> {
        Ok(Box::new(Calculating {
            rules: self,
            loaded: Vec::new(),
            loading: None,
            program: None,
            occasion: run.occasion.clone(),
        }))
    }
}

impl Rules {
    fn calculate(&self, program: &Program, block: &Block, occasion: &Occasion) -> flow::Result<Emit> {
        let (outcome, mut arrays) = (program.run(block, occasion)?, block.arrays().to_vec());
        for (place, array) in self.places.iter().zip(outcome.arrays) {
            match place {
                Some(at) => arrays[*at] = array,
                None => arrays.push(array),
            }
        }
        Emit::sifted(block, &block.with(self.columns.clone(), arrays)?, outcome.misfits)
            .map(|emit| emit.asking(outcome.effects))
    }
}

struct Calculating {
    rules: Arc<Rules>,
    loaded: Vec<Table>,
    loading: Option<Loading>,
    /// Made once the tables are whole.
    program: Option<Arc<Program>>,
    occasion: Occasion,
}

impl Step for Calculating {
    fn explain(&self, row: &Block, occasion: &Occasion) -> flow::Result<Vec<Touch>> {
        let (text, Some(program)) = (&self.rules.calculator.rules, &self.program) else { return Ok(Vec::new()) };
        let touch = |(span, result): (std::ops::Range<usize>, crate::rules::RuleResult)| {
            let code = text[span].lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("--"));
            let code = code.collect::<Vec<_>>().join(" ");
            match result {
                Ok(values) => Touch { text: code, values },
                Err(_) => format!("{code} fails").into(),
            }
        };
        Ok(rule_spans(text).unwrap_or_default().into_iter().zip(program.trace(row, occasion)?).map(touch).collect())
    }

    fn step(&mut self, input: Input, out: &mut Vec<Work>) -> flow::Result<Next> {
        match (input, self.program.clone()) {
            (Input::Block(_, block), Some(program)) => {
                let (rules, occasion) = (self.rules.clone(), self.occasion.take(block.len()));
                out.push(Work::later(move || rules.calculate(&program, &block, &occasion)));
                return Ok(Next::Read(0));
            }
            (_, Some(_)) => return Ok(Next::Done),
            (Input::Block(_, block), None) => self.loading.iter_mut().try_for_each(|loading| loading.add(&block))?,
            (Input::End(at), None) => {
                self.loaded.extend(self.loading.take().map(|rows| self.rules.tables[at - 1].loaded(rows)).transpose()?)
            }
            (Input::None, None) => {}
        }
        if let Some(table) = self.rules.tables.get(self.loaded.len()) {
            self.loading.get_or_insert_with(|| table.loading());
            return Ok(Next::Read(self.loaded.len() + 1));
        }
        let Calculator { rules, declared, refs, .. } = &self.rules.calculator;
        let program = Program::rules(rules, &self.rules.input, declared, refs, &self.loaded);
        self.program = Some(Arc::new(program.map_err(|problems| Error::at("rules", problems))?));
        Ok(Next::Read(0))
    }
}
