//! `union`: all rows of the first input, then of the second, and so on.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    components::{Component, Family, Kind, Settings, prepare},
    flow::{self, Block, Checked, Emit, Input, Misfit, Next, Run, Step, Work},
    model::{Columns, Problem, Problems, Property, Shape, Value},
};

pub const KIND: Kind = Kind {
    name: "union",
    classic: &["Append"],
    family: Family::Transform,
    summary: "Puts the rows of several inputs one after another.",
    own_properties: &[Property::required(
        "inputs",
        Shape::Inputs,
        "A list of links, read in order. Their columns are matched by name.",
    )],
    can_reject: false,
    prepare: prepare::<Union>,
};

struct Union;

impl Component for Union {
    type Facts = ();

    fn read(_: &Settings) -> Result<Union, Problems> {
        Ok(Union)
    }

    fn describe(&self) -> Result<(), Problem> {
        Ok(())
    }

    fn check(self, inputs: &[Columns], (): ()) -> Result<Arc<dyn Checked>, Problems> {
        let first = inputs.first().ok_or_else(|| Problem::of("inputs", "needs at least one link"))?;
        let (mut columns, mut places, mut problems) = (first.to_vec(), Vec::new(), Problems::default());
        for (input, number) in inputs.iter().zip(1..) {
            let owner = format!("input {number}");
            let place = |column: &mut crate::model::Column| {
                let at = input.require_in_any_case(&column.name, &owner)?;
                column.ty = column.ty.join(input[at].ty).ok_or_else(|| {
                    format!("`{}` is {} in {owner} and {} before it", column.name, input[at].ty, column.ty)
                })?;
                Ok(at)
            };
            let found: Vec<Result<usize, String>> = columns.iter_mut().map(place).collect();
            let extra = input.names().filter(|name| first.position_in_any_case(name).is_none());
            let found =
                found.into_iter().chain(extra.map(|name| Err(format!("`{name}` is in {owner} and not in input 1"))));
            places.push(
                found.filter_map(|at| problems.keep(at.map_err(|reason| Problem::of("inputs", reason)))).collect(),
            );
        }
        problems.or(Arc::new(Matched { columns: columns.into_iter().collect(), places }))
    }
}

struct Matched {
    columns: Columns,
    /// For each input, where each output column stands in it.
    places: Vec<Vec<usize>>,
}

impl Checked for Matched {
    fn outputs(&self) -> Vec<Columns> {
        vec![self.columns.clone()]
    }

    fn open(self: Arc<Self>, _: &Run) -> flow::Result<Box<dyn Step>> {
        Ok(Box::new(self))
    }
}

impl Matched {
    /// The block's columns at `places`, in the union's types. A row with a value that does not fit is rejected.
    fn fit(&self, block: &Block, places: &[usize]) -> flow::Result<Emit> {
        let (mut builders, mut misfits) = (Block::builders(&self.columns, block.len()), BTreeMap::new());
        for ((builder, place), column) in builders.iter_mut().zip(places).zip(self.columns.iter()) {
            let cells = block.cells(*place);
            for row in 0..block.len() {
                builder.push(&cells.get(row).convert(column.ty).unwrap_or_else(|reason| {
                    misfits.entry(row as u32).or_insert(Misfit::of_cell(&column.name, &cells.get(row), reason));
                    Value::Null
                }));
            }
        }
        Emit::sifted(
            block,
            &Block::build(self.columns.clone(), builders, block.origins().clone())?,
            misfits.into_iter().collect(),
        )
    }
}

impl Step for Arc<Matched> {
    fn step(&mut self, input: Input, out: &mut Vec<Work>) -> flow::Result<Next> {
        Ok(match input {
            Input::None => Next::Read(0),
            Input::End(input) if input + 1 < self.places.len() => Next::Read(input + 1),
            Input::End(_) => Next::Done,
            Input::Block(input, block) => {
                let matched = self.clone();
                out.push(Work::later(move || matched.fit(&block, &matched.places[input])));
                Next::Read(input)
            }
        })
    }
}
