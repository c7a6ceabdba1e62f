//! `splitter`: sends each row to every port whose condition it meets.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    components::{Component, Family, INPUT, Kind, Settings, prepare},
    flow::{
        self, Block, Checked, Emit, Input, Misfit, Next, Occasion, Output, Reject, Run, Step, Touch, Work, each_block,
    },
    model::{Columns, Entry, Problem, Problems, Property, Shape},
    rules::{Program, Refs},
};

pub const KIND: Kind = Kind {
    name: "splitter",
    classic: &["Data Splitter", "Filter"],
    family: Family::Transform,
    summary: "Filters rows, or sends them different ways, by conditions.",
    own_properties: &[
        INPUT,
        Property::required(
            "ports",
            Shape::Ports,
            "A Lua condition for each port. A row goes to all that it meets; an empty one takes the rest.",
        ),
    ],
    can_reject: true,
    prepare: prepare::<Splitter>,
};

struct Splitter {
    ports: Vec<(String, String)>,
    refs: Refs,
}

impl Component for Splitter {
    type Facts = ();

    fn read(settings: &Settings) -> Result<Splitter, Problems> {
        let port = |port: &Entry| (port.key.clone(), port.value.text().unwrap_or_default().to_owned());
        match settings.entries("ports") {
            [] => Err(Problem::of("ports", "needs at least one port").into()),
            ports => Ok(Splitter { ports: ports.iter().map(port).collect(), refs: settings.refs.clone() }),
        }
    }

    fn describe(&self) -> Result<(), Problem> {
        Ok(())
    }

    fn check(self, inputs: &[Columns], (): ()) -> Result<Arc<dyn Checked>, Problems> {
        let mut problems = Problems::default();
        let port = |(name, text): (String, String)| {
            let condition =
                (!text.trim().is_empty()).then(|| Program::condition(&text, &inputs[0], &self.refs.of_part(&name)));
            let condition = problems.keep(condition.transpose().map_err(|found| found.under(&name))).flatten();
            (name, condition)
        };
        let texts = self.ports.iter().map(|(_, text)| text.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
        let ports = self.ports.into_iter().map(port).collect();
        problems.under("ports").or(Arc::new(Conditions { ports, texts, columns: inputs[0].clone() }))
    }
}

struct Conditions {
    ports: Vec<(String, Option<Program>)>,
    texts: Vec<String>,
    columns: Columns,
}

impl Conditions {
    fn split(&self, block: &Block, occasion: &Occasion) -> flow::Result<Emit> {
        let (mut misfits, mut answers, mut is_met) = (BTreeMap::new(), Vec::new(), vec![false; block.len()]);
        let mut effects = Vec::new();
        for (name, condition) in &self.ports {
            let outcome = condition.as_ref().map(|condition| condition.run(block, occasion)).transpose()?;
            answers.push(outcome.map(|outcome| {
                let answer = outcome.answers();
                effects.extend(outcome.effects);
                for (row, misfit) in outcome.misfits {
                    misfits.entry(row).or_insert_with(|| Misfit::of_row(format!("port {name}: {misfit}")));
                }

                answer.set_indices().for_each(|row| is_met[row] = true);
                answer
            }));
        }
        let (mut emit, mut copies) = (Emit::default(), vec![0u32; block.len()]);
        for (port, answer) in answers.iter().enumerate() {
            let goes = |row: &u32| answer.as_ref().map_or(!is_met[*row as usize], |answer| answer.value(*row as usize));
            let rows: Vec<u32> =
                (0..block.len() as u32).filter(goes).filter(|row| !misfits.contains_key(row)).collect();
            rows.iter().for_each(|row| copies[*row as usize] += 1);
            emit.outputs.push((port, Output::rows(block, rows)?));
        }
        emit.made = copies.iter().map(|copies| u64::from(copies.saturating_sub(1))).sum();
        emit.filtered = (copies.iter().filter(|copies| **copies == 0).count() - misfits.len()) as u64;
        emit.rejects = misfits.into_iter().map(|(row, misfit)| Reject::of(block, row, misfit)).collect();
        Ok(emit.asking(effects))
    }
}

impl Checked for Conditions {
    fn outputs(&self) -> Vec<Columns> {
        vec![self.columns.clone(); self.ports.len()]
    }

    fn detours(&self) -> Vec<Problem> {
        self.ports.iter().filter_map(|(name, own)| Some(own.as_ref()?.detour()?.under(name).under("ports"))).collect()
    }

    fn deeds(&self) -> Vec<&'static str> {
        self.ports.iter().flat_map(|(_, condition)| condition).flat_map(Program::deeds).collect()
    }

    fn open(self: Arc<Self>, run: &Run) -> flow::Result<Box<dyn Step>> {
        let own = self.clone();
        Ok(Box::new(Splitting(self, each_block(run, move |block, occasion| own.split(block, occasion)))))
    }
}

struct Splitting(Arc<Conditions>, Box<dyn Step>);

impl Step for Splitting {
    fn step(&mut self, input: Input, out: &mut Vec<Work>) -> flow::Result<Next> {
        self.1.step(input, out)
    }

    fn explain(&self, row: &Block, occasion: &Occasion) -> flow::Result<Vec<Touch>> {
        let conditions = self.0.ports.iter().zip(&self.0.texts);
        let touch = |((name, condition), text): (&(String, Option<Program>), &String)| {
            Some(condition.as_ref()?.run(row, occasion).map(|outcome| match outcome.misfits.is_empty() {
                true => format!("{name}: {text} is {}", outcome.answers().value(0)).into(),
                false => format!("{name}: {text} fails").into(),
            }))
        };
        conditions.filter_map(touch).collect()
    }
}
