//! A checked `db-sink`. Its step only fits rows to the table; the runner gives them to the target.

use std::sync::Arc;

use crate::{
    components::fitting::Fitting,
    db::write::{Action, Load, Loads},
    flow::{self, Block, Builder, Checked, Destination, Emit, Misfit, Mode, Output, Run, Step, each_block},
    model::{Column, Columns, Type},
};

pub struct Loadable {
    pub load: Arc<Load>,
    pub destination: Loads,
    pub fitting: Fitting,
    /// The structure of the `loaded` port.
    pub loaded: Columns,
    pub notes: Vec<String>,
}

impl Loadable {
    fn fit(&self, block: &Block, now: i64) -> flow::Result<Emit> {
        let (mut fitted, mut misfits) = self.fitting.fit(block)?;
        let history = if let Action::History(history) = &self.load.action { Some(history) } else { None };
        if let Some(history) = history.filter(|history| history.effective == fitted.columns().len()) {
            let (moment, ty) = (history.moment(now), history.valid_from.ty.unwrap_or(Type::Timestamp));
            let mut builder = Builder::new(ty, block.len());
            (0..block.len()).for_each(|_| builder.push(&moment));
            let columns = fitted.columns().iter().cloned().chain([Column::new(&history.valid_from.name, ty)]).collect();
            fitted = fitted.with(columns, [fitted.arrays(), &[builder.finish()?]].concat())?;
        }
        let keys = self.load.key.iter().map(|at| (*at, "a NULL key matches no row"));
        for (at, reason) in keys.chain(history.map(|history| (history.effective, "a version needs an effective time")))
        {
            let (cells, name) = (fitted.cells(at), &fitted.columns()[at].name);
            let nulls = (0..block.len()).filter(|row| cells.get(*row).is_null());
            misfits.extend(nulls.map(|row| (row as u32, Misfit::of_cell(name, &cells.get(row), reason))));
        }
        misfits.sort_by_key(|(row, _)| *row);
        misfits.dedup_by_key(|(row, _)| *row);
        let spared = history.filter(|history| history.closes_missing && !misfits.is_empty()).map(|_| {
            let columns = self.load.key.iter().map(|at| fitted.columns()[*at].clone()).collect();
            fitted.pick(&columns, &self.load.key)?.take(&misfits.iter().map(|(row, _)| *row).collect::<Vec<_>>())
        });
        let unknown = self.loaded[block.columns().len()..].iter().map(|column| Builder::nulls(column.ty, block.len()));
        let loaded = block.with(self.loaded.clone(), block.arrays().iter().cloned().chain(unknown).collect())?;
        let mut emit = Emit::sifted(block, &loaded, misfits)?;
        let kept = emit
            .outputs
            .iter()
            .flat_map(|(_, output)| (0..output.block.len()).filter_map(|row| output.parents.of(row)));
        (emit.write, emit.spared) = (Some(Output::rows(&fitted, kept.collect())?), spared.transpose()?.map(Box::new));
        Ok(emit)
    }
}

impl Checked for Loadable {
    fn outputs(&self) -> Vec<Columns> {
        vec![self.loaded.clone()]
    }

    fn destination(&self) -> Option<&dyn Destination> {
        Some(&self.destination)
    }

    fn notes(&self, mode: Mode) -> Vec<String> {
        let manner = &self.load.manner;
        let unrun =
            [("before", &manner.before), ("after", &manner.after)].into_iter().flat_map(|(when, statements)| {
                statements.iter().map(move |statement| format!("A run would do this {when} the load: {statement}"))
            });
        let unknown = (!self.load.generated.is_empty())
            .then(|| "A simulation writes nothing, so generated values are NULL here.".to_owned());
        self.notes.iter().cloned().chain(unrun.chain(unknown).filter(|_| mode == Mode::Simulation)).collect()
    }

    fn open(self: Arc<Self>, run: &Run) -> flow::Result<Box<dyn Step>> {
        Ok(each_block(run, move |block, occasion| self.fit(block, occasion.now)))
    }
}
