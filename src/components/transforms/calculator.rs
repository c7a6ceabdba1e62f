//! `calculator`: Lua rules that change columns and add new ones, row by row.

use std::sync::Arc;

use crate::{
    components::{Component, Family, INPUT, Kind, Settings, prepare},
    flow::{self, Checked, Emit, Run, Step, each_block},
    model::{Columns, Declared, Problem, Problems, Property, Shape},
    rules::{Program, Refs},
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
    ],
    can_reject: true,
    prepare: prepare::<Calculator>,
};

struct Calculator {
    rules: String,
    declared: Vec<Declared>,
    refs: Refs,
}

impl Component for Calculator {
    type Facts = ();

    fn read(settings: &Settings) -> Result<Calculator, Problems> {
        let declared = settings.columns();
        if let Some(formatted) = declared.iter().find(|declared| declared.format.is_some()) {
            return Err(Problem::of(&formatted.column.name, "a `format` belongs in the source")
                .under("columns")
                .into());
        }
        Ok(Calculator {
            rules: settings.raw("rules").unwrap_or_default().to_owned(),
            declared,
            refs: settings.refs.clone(),
        })
    }

    fn describe(&self) -> Result<(), Problem> {
        Ok(())
    }

    fn check(self, inputs: &[Columns], (): ()) -> Result<Arc<dyn Checked>, Problems> {
        let program = Program::rules(&self.rules, &inputs[0], &self.declared, &self.refs)
            .map_err(|found| found.under("rules"))?;
        let (mut columns, mut places) = (inputs[0].to_vec(), Vec::new());
        for column in program.columns().iter() {
            places.push(inputs[0].position(&column.name));
            match inputs[0].position(&column.name) {
                Some(at) => columns[at] = column.clone(),
                None => columns.push(column.clone()),
            }
        }
        Ok(Arc::new(Rules { program, places, columns: columns.into_iter().collect() }))
    }
}

struct Rules {
    program: Program,
    /// For each column that the rules set, the input column that it replaces.
    places: Vec<Option<usize>>,
    columns: Columns,
}

impl Checked for Rules {
    fn outputs(&self) -> Vec<Columns> {
        vec![self.columns.clone()]
    }

    fn open(self: Arc<Self>, run: &Run) -> flow::Result<Box<dyn Step>> {
        Ok(each_block(run, move |block, cancel| {
            let (outcome, mut arrays) = (self.program.run(block, cancel)?, block.arrays().to_vec());
            for (place, array) in self.places.iter().zip(outcome.arrays) {
                match place {
                    Some(at) => arrays[*at] = array,
                    None => arrays.push(array),
                }
            }
            Emit::sifted(block, &block.with(self.columns.clone(), arrays)?, outcome.misfits)
        }))
    }
}
