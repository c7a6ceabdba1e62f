//! The interface through which both the runner and the simulator drive a component.
//!
//! Checking a component gives an [`OperatorPlan`], which is immutable and can be opened many times.
//! Opening it gives an [`Operator`], which holds the state of one run.
//!
//! An operator is a coroutine. Each call of [`Operator::step`] returns a [`Demand`] that says which
//! input the operator wants next, and the engine passes that input to the next call. Steps are
//! serial and should be quick. An operator returns its heavy work as [`Work::Deferred`], which the
//! runner does on a thread pool while keeping the results in order.

use std::sync::Arc;

use crate::{
    Block, ColumnCondition, ColumnDeclaration, ColumnNames, Counters, Diagnostic, EvalContext,
    IncrementalSource, InputIndex, Mode, Result, RunContext, ScanRequest, Schema, SimulatedWrite,
    Sink, StepOutput, TableSource, TargetId, Value, WatermarkPosition,
};

/// A component whose settings have been checked against its inputs.
///
/// A plain transform needs only `outputs` and `open`. The other methods describe the component to
/// the engine and to the user.
pub trait OperatorPlan: Send + Sync {
    /// The schema of each output port, in order. The engine adds the `rejects` port itself.
    fn outputs(&self) -> Vec<Schema>;

    fn open(self: Arc<Self>, run: &RunContext) -> Result<Box<dyn Operator>>;

    /// What a source reads, in a few words.
    fn describe(&self) -> String {
        String::new()
    }

    /// Where a sink component's rows go. Only the runner opens it, so a simulation cannot write.
    fn sink(&self) -> Option<&dyn Sink> {
        None
    }

    /// Whether an input is reference data, such as a lookup's table. Its rows do not pass through
    /// the component, so they are left out of the row balance.
    fn is_reference(&self, _input: InputIndex) -> bool {
        false
    }

    fn incremental(&self) -> Option<&IncrementalSource> {
        None
    }

    /// A source that reads less than this one, and still gives all that the request needs. What it
    /// does not read, it cannot reject. `None` if the source cannot save any work.
    fn narrowed(&self, _request: &ScanRequest) -> Option<Arc<dyn OperatorPlan>> {
        None
    }

    /// For a source that a query may scan by itself: the number of its rows. Such a source can be
    /// read any number of times, and states no type that could reject a row.
    fn scannable_rows(&self) -> Option<u64> {
        None
    }

    /// Whether the operator takes tables in place of inputs. See [`Operator::scan_input`].
    fn scans_inputs(&self) -> bool {
        false
    }

    /// The columns of an input that the component needs in order to give the `wanted` columns of its
    /// outputs. In a run, the others may then be NULL. `None` stands for all columns.
    fn needed_columns(&self, _input: InputIndex, _wanted: &ColumnNames) -> Option<ColumnNames> {
        None
    }

    /// The component drops each row of its first input that fails one of these, and does nothing
    /// else with it. A source may therefore skip such rows.
    fn row_conditions(&self) -> Vec<ColumnCondition> {
        Vec::new()
    }

    /// Whether a source may read this file, or this table of a database. An empty `table` stands
    /// for any table.
    fn may_read(&self, _target: &TargetId, _table: &str) -> bool {
        false
    }

    /// A database that the operator queries while rows flow. The sinks of that database wait for
    /// the operator to finish, so that what it reads does not depend on timing.
    fn reads_from(&self) -> Option<TargetId> {
        None
    }

    /// Whether a simulation has to start the operator after the sinks that write that database
    /// before it in a run, and call [`Operator::see_writes`] first.
    fn sees_simulated_writes(&self) -> bool {
        false
    }

    /// What a user should know about how the component works in this mode.
    fn notes(&self, _mode: Mode) -> Vec<String> {
        Vec::new()
    }

    /// Where the component's rules leave the columnar fast path, and why.
    fn slow_path_warnings(&self) -> Vec<Diagnostic> {
        Vec::new()
    }

    /// What the component's rules may do besides giving rows, such as `write files`.
    fn side_effects(&self) -> Vec<&'static str> {
        Vec::new()
    }

    /// What the user should be told about a component that has ended with these counters.
    fn warning(&self, _counters: &Counters) -> Option<String> {
        None
    }

    fn row_flow(&self) -> RowFlow {
        RowFlow::Streamed
    }

    /// For an input whose rows lose their origins: how to find the output rows that they went into.
    fn key_link(&self, _input: InputIndex) -> Option<KeyLink> {
        None
    }

    /// Why the component drops rows. A trace puts this after "it is dropped, since".
    fn drop_reason(&self) -> &'static str {
        "no port takes it"
    }

    /// For a source, what its tables declare about each column of its output. This may ask a
    /// database. Empty if nothing is known.
    fn declared_columns(&self) -> Result<Vec<ColumnDeclaration>> {
        Ok(Vec::new())
    }

    /// Where the values of an output column come from.
    fn lineage(&self, _column: &str) -> ColumnLineage {
        ColumnLineage::Passed
    }
}

/// When a component gives its rows, and whether they are still the rows that it was given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowFlow {
    /// Each block is passed on as it arrives.
    Streamed,
    /// Nothing comes out until the input has ended. The rows keep their origins, as in a sort.
    Held,
    /// Nothing comes out until the inputs have ended, and the rows are new, as totals are.
    Combined,
}

/// An input row belongs to the output rows that have equal values in these columns, as a sale
/// belongs to the total of its country.
#[derive(Clone, Debug)]
pub struct KeyLink {
    pub input_columns: Vec<usize>,
    pub output_columns: Vec<usize>,
    /// Whether NULL equals NULL, as it does in a group and does not in a join.
    pub matches_null: bool,
}

/// A component during one run or simulation.
pub trait Operator: Send {
    /// Takes the input that the last call demanded, and pushes any results onto `out`. The first
    /// call gets [`Input::None`].
    fn step(&mut self, input: Input, out: &mut Vec<Work>) -> Result<Demand>;

    /// Comes before the first step in a simulation, if the plan asks for it. From then on, the
    /// operator reads its database as if these rows had been written.
    fn see_writes(&mut self, _writes: Vec<SimulatedWrite>) {}

    /// Comes before the first step in a run, if the plan [scans its inputs](OperatorPlan::scans_inputs).
    /// The input then ends without a block, and the operator reads its rows from `table`.
    fn scan_input(&mut self, _input: InputIndex, _table: Arc<dyn TableSource>) {}

    /// Says what the operator would do with one row of its first input, without changing its state.
    fn explain(&self, _row: &Block, _context: &EvalContext) -> Result<Vec<TraceEntry>> {
        Ok(Vec::new())
    }

    /// How far a source has read, if it knows its size.
    fn progress(&self) -> Option<ByteProgress> {
        None
    }

    /// How far an incremental source has read. This is valid only once the source is done.
    fn watermark_position(&self) -> Option<WatermarkPosition> {
        None
    }

    /// Called on an incremental source once its rows and its watermark are committed, so that it
    /// can archive its files. Returns notes for the report.
    fn after_commit(&mut self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct ByteProgress {
    pub read: u64,
    pub total: u64,
}

/// What the engine passes to a step.
pub enum Input {
    None,
    /// The next block of this input.
    Block(InputIndex, Block),
    /// This input has no more blocks.
    End(InputIndex),
}

/// What an operator wants next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Demand {
    /// The next block of this input.
    Read(InputIndex),
    /// Another step without input, as a source needs.
    Again,
    Done,
}

/// Work that any thread may do.
pub type Deferred<T = StepOutput> = Box<dyn FnOnce() -> Result<T> + Send>;

#[expect(
    clippy::large_enum_variant,
    reason = "there is only one for each block"
)]
pub enum Work {
    Ready(StepOutput),
    /// The runner does this on its thread pool. The simulator does it at once.
    Deferred(Deferred),
}

impl Work {
    pub fn deferred(work: impl FnOnce() -> Result<StepOutput> + Send + 'static) -> Work {
        Work::Deferred(Box::new(work))
    }

    /// Does the work on the calling thread.
    pub fn run(self) -> Result<StepOutput> {
        match self {
            Work::Ready(output) => Ok(output),
            Work::Deferred(work) => work(),
        }
    }
}

/// Where the values of an output column come from.
pub enum ColumnLineage {
    /// From the input columns of the same name, if there are any.
    Passed,
    /// From these columns.
    From(Vec<InputColumn>),
    /// From a script, which may have read any column of the first input.
    Scripted,
    /// From a query, whose rows are new and come in no certain order.
    Queried,
}

/// A column of one of a component's inputs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InputColumn {
    pub input: InputIndex,
    pub name: String,
}

impl InputColumn {
    pub fn new(input: InputIndex, name: &str) -> InputColumn {
        InputColumn {
            input,
            name: name.to_owned(),
        }
    }
}

/// What one rule, condition or lookup did with a row, for `rowstep why`.
pub struct TraceEntry {
    pub text: String,
    /// The names that it assigned to, such as `OUT.net`, with their values.
    pub values: Vec<(String, Value<'static>)>,
}

impl From<String> for TraceEntry {
    fn from(text: String) -> TraceEntry {
        TraceEntry {
            text,
            values: Vec::new(),
        }
    }
}

/// The operator of a component that has one input and keeps no state between blocks. The runner
/// calls `transform` for several blocks in parallel.
pub fn each_block(
    run: &RunContext,
    transform: impl Fn(&Block, &EvalContext) -> Result<StepOutput> + Send + Sync + 'static,
) -> Box<dyn Operator> {
    Box::new(StatelessOperator {
        transform: Arc::new(transform),
        context: run.eval_context.clone(),
    })
}

struct StatelessOperator<F> {
    transform: Arc<F>,
    context: EvalContext,
}

impl<F> Operator for StatelessOperator<F>
where
    F: Fn(&Block, &EvalContext) -> Result<StepOutput> + Send + Sync + 'static,
{
    fn step(&mut self, input: Input, out: &mut Vec<Work>) -> Result<Demand> {
        match input {
            Input::None => Ok(Demand::Read(InputIndex::MAIN)),
            Input::Block(_, block) => {
                let transform = self.transform.clone();
                let context = self.context.advance(block.len());
                out.push(Work::deferred(move || transform(&block, &context)));
                Ok(Demand::Read(InputIndex::MAIN))
            }
            Input::End(_) => Ok(Demand::Done),
        }
    }
}
