//! `script`: Lua that keeps its variables from row to row, and writes as many rows as it likes.

use std::{sync::Arc, thread::JoinHandle};

use crossbeam_channel::Sender;

use crate::{
    components::{Component, Family, INPUT, Kind, Settings, prepare},
    db::{Database, TableName, read::Asker, write::Deletions},
    flow::{
        self, Block, Checked, Destination, Effect, Emit, Error, Input, Next, Parents, Run, Spool, Step, Store, Work,
    },
    model::{Columns, Declared, Problem, Problems, Property, Shape},
    rules::{Allowance, Program, Refs, Scripting},
};

pub const KIND: Kind = Kind {
    name: "script",
    classic: &["ETL Script", "Data Calculator JavaScript"],
    family: Family::Transform,
    summary: "Filters, pivots and totals rows by Lua that keeps its state.",
    own_properties: &[
        INPUT,
        Property::required(
            "script",
            Shape::Lua,
            "Lua that defines row(), and perhaps complete(). Each write() emits OUT.",
        ),
        Property::optional(
            "columns",
            Shape::Columns,
            "the input's",
            "All the columns of its output, with their types.",
        ),
        Property::optional("connection", Shape::Connection, "none", "The database that it queries and deletes from."),
        Property::optional(
            "max_steps",
            Shape::Count(1),
            "20",
            "The millions of Lua instructions after which a row counts as endless.",
        ),
        Property::optional("memory", Shape::Count(1), "512", "The most MiB that its variables may hold."),
    ],
    can_reject: true,
    prepare: prepare::<Script>,
};

struct Script {
    text: String,
    declared: Vec<Declared>,
    refs: Refs,
    database: Option<Database>,
    allowance: Allowance,
}

impl Component for Script {
    type Facts = ();

    fn read(settings: &Settings) -> Result<Script, Problems> {
        Ok(Script {
            text: settings.raw("script").unwrap_or_default().to_owned(),
            declared: settings.own_columns()?,
            refs: settings.refs.clone(),
            database: settings.has("connection").then(|| settings.database()).transpose()?,
            allowance: Allowance::stated(|key| settings.count(key)),
        })
    }

    fn describe(&self) -> Result<(), Problem> {
        self.database.iter().try_for_each(Database::require).map_err(|error| Problem::of("connection", error).outside())
    }

    fn check(self, inputs: &[Columns], (): ()) -> Result<Arc<dyn Checked>, Problems> {
        let program = Program::script(&self.text, &inputs[0], &self.declared, &self.refs)
            .map_err(|found| found.under("script"))?;
        let (database, deletions) = match (program.first_query(), self.database) {
            (Some((word, spot)), None) => {
                return Err(Problem::of("script", format!("{word} needs a `connection`")).at(spot).into());
            }
            (Some(_), Some(database)) => {
                let table = |name: &String| {
                    let found =
                        database.table(&TableName::parse(name, database.dialect)).map_err(|error| error.to_string());
                    Ok((name.clone(), found.flatten().map_err(|reason| Problem::of("script", reason).outside())?))
                };
                let deletions =
                    Deletions::new(&database, program.deleted().iter().map(table).collect::<Result<_, Problem>>()?);
                (Some(database), deletions)
            }
            (None, _) => (None, None),
        };
        Ok(Arc::new(Scripted { program, database, deletions, allowance: self.allowance }))
    }
}

struct Scripted {
    program: Program,
    database: Option<Database>,
    deletions: Option<Deletions>,
    allowance: Allowance,
}

type Job = Box<dyn FnOnce(&flow::Result<Scripting>) + Send>;

impl Checked for Scripted {
    fn outputs(&self) -> Vec<Columns> {
        vec![self.program.columns().clone()]
    }

    fn destination(&self) -> Option<&dyn Destination> {
        self.deletions.as_ref().map(|deletions| deletions as &dyn Destination)
    }

    fn consults(&self) -> Option<Store> {
        self.database.as_ref().map(|database| database.store.clone())
    }

    fn detours(&self) -> Vec<Problem> {
        self.program.detour().map(|detour| detour.under("script")).into_iter().collect()
    }

    fn deeds(&self) -> Vec<&'static str> {
        self.program.deeds()
    }

    fn derivation(&self, _: &str) -> flow::Derivation {
        flow::Derivation::Scripted
    }

    fn open(self: Arc<Self>, run: &Run) -> flow::Result<Box<dyn Step>> {
        let (asker, occasion) =
            (self.database.as_ref().map(|database| Asker::new(database, &[], run)), run.occasion.clone());
        let (jobs, waiting) = crossbeam_channel::unbounded::<Job>();
        let thread = std::thread::spawn(move || {
            let scripting = Scripting::new(&self.program, &occasion, self.allowance, asker);
            waiting.iter().for_each(|job| job(&scripting));
        });
        Ok(Box::new(Running { vm: Some((jobs, thread)), rest: None, completed: None }))
    }
}

struct Running {
    /// A Lua VM stays on its thread.
    vm: Option<(Sender<Job>, JoinHandle<()>)>,
    /// The rows of a block that are yet to be taken.
    rest: Option<Block>,
    completed: Option<Spool>,
}

fn asking(effects: Vec<Effect>) -> Option<Work> {
    (!effects.is_empty()).then(|| Work::Ready(Emit { effects, ..Emit::default() }))
}

impl Running {
    fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Scripting) -> flow::Result<T> + Send + 'static,
    ) -> flow::Result<T> {
        let (answer, answered) = crossbeam_channel::bounded(1);
        let job: Job =
            Box::new(move |scripting| _ = answer.send(scripting.as_ref().map_err(Error::clone).and_then(work)));
        let sent = self.vm.as_ref().and_then(|(jobs, _)| jobs.send(job).ok());
        sent.and_then(|()| answered.recv().ok()).ok_or_else(|| Error::at("the script", "its thread has ended"))?
    }

    fn take(&mut self, block: Block) -> flow::Result<Emit> {
        let own = block.clone();
        let (emit, taken) = self.call(move |scripting| scripting.rows(&own))?;
        self.rest = (taken < block.len()).then(|| block.slice(taken..block.len()));
        Ok(emit)
    }
}

impl Step for Running {
    fn step(&mut self, input: Input, out: &mut Vec<Work>) -> flow::Result<Next> {
        match (input, self.rest.take()) {
            (Input::Block(_, block), _) => out.push(Work::Ready(self.take(block)?)),
            (Input::None, Some(rest)) => {
                // This step has no input that its rows could stand beside.
                let mut emit = self.take(rest)?;
                emit.outputs.iter_mut().for_each(|(_, output)| output.parents = Parents::Unknown);
                emit.rejects.iter_mut().for_each(|reject| reject.parent = None);
                out.push(Work::Ready(emit));
            }
            (Input::None, None) => match self.completed.as_mut().map(Spool::pop).transpose()? {
                None => out.extend(asking(self.call(Scripting::begin)?)),
                Some(block) => out.extend(block.map(|block| Work::Ready(Emit::made(0, block)))),
            },
            (Input::End(_), _) => {
                let (rows, effects) = self.call(Scripting::complete)?;
                out.extend(asking(effects));
                self.completed = Some(rows);
            }
        }
        Ok(match &self.completed {
            Some(rows) if rows.is_empty() => Next::Done,
            None if self.rest.is_none() => Next::Read(0),
            _ => Next::Again,
        })
    }
}

/// The thread may hold the run's transaction, which is to end with the run.
impl Drop for Running {
    fn drop(&mut self) {
        if let Some((jobs, thread)) = self.vm.take() {
            drop(jobs);
            _ = thread.join();
        }
    }
}
