//! A script at work: its chunk runs once, `row()` for each row, and `complete()` at the end.

use std::{cell::RefCell, rc::Rc, sync::Arc};

use mlua::{Function, Lua, MultiValue, Table};

use super::{
    Allowance, Extend, Script, Shared, Vm,
    bridge::{list, operand},
    from_lua,
    limits::Halt,
};
use crate::{
    db::read::Asker,
    flow::{
        Block, Builder, Deletion, Effect, Emit, Error, Misfit, Occasion, Origins, Output, Parents, Reject, Result, Run,
        Source, Spool,
    },
    model::{Columns, Value},
    rules::Program,
};

/// The steps that `complete()` may take for each row that came, and any function for each row that a query gave it.
pub const STEPS_PER_ROW: u64 = 2000;
/// With this many rows written, the rest of a block waits for the next step.
const FULL: usize = 65_536;

#[derive(Clone, Copy, Default, PartialEq)]
enum Stage {
    #[default]
    Beginning,
    Rows,
    Completing,
}

struct Written {
    stage: Stage,
    columns: Columns,
    source: Arc<Source>,
    /// The values of the rows that are in no block yet, one after the other, with their count and bytes.
    values: Vec<Value<'static>>,
    rows: usize,
    weight: usize,
    /// Why the last `write` failed.
    misfit: Option<Misfit>,
    /// What `complete()` has written, and how many rows that is.
    completed: Spool,
    count: u64,
}

impl Written {
    fn drain_into(&mut self, builders: &mut [Builder]) -> usize {
        let columns = (0..builders.len()).cycle();
        self.values.drain(..).zip(columns).for_each(|(value, at)| builders[at].push(&value));
        self.weight = 0;
        std::mem::take(&mut self.rows)
    }

    fn flush(&mut self) -> Result<()> {
        let mut builders = Block::builders(&self.columns, self.rows);
        let rows = self.drain_into(&mut builders);
        let origins = Origins { source: self.source.clone(), numbers: (self.count + 1..).take(rows).collect() };
        self.count += rows as u64;
        let block = Block::build(self.columns.clone(), builders, origins)?;
        if rows == 0 { Ok(()) } else { self.completed.push(block).map(drop) }
    }

    fn write(&mut self, shared: &Shared, cells: MultiValue) -> mlua::Result<()> {
        if self.stage == Stage::Beginning {
            return Err(mlua::Error::runtime("write() belongs in row() or complete()"));
        }
        let before = self.values.len();
        for (cell, column) in cells.iter().zip(self.columns.iter()) {
            let unfit = |value: &Value, reason| Misfit::of_cell(&column.name, value, reason);
            let value = from_lua(cell).map_err(|what| unfit(&Value::Null, format!("a column cannot hold {what}")));
            match value.and_then(|value| value.clone().convert(column.ty).map_err(|reason| unfit(&value, reason))) {
                Ok(value) => {
                    self.weight += value.weight() + size_of::<Value>();
                    self.values.push(value);
                }
                Err(misfit) => {
                    self.values.truncate(before);
                    return Err(mlua::Error::runtime(self.misfit.insert(misfit)));
                }
            }
        }
        self.rows += 1;
        if self.weight >> 20 >= shared.limits.allowance.megabytes {
            return Err(shared.limits.stop(Halt::Memory));
        } else if self.stage == Stage::Completing && (self.rows >= Run::RUN_BLOCK || self.weight > 16 << 20) {
            self.flush().map_err(|error| shared.limits.stop(Halt::Stated(error.to_string())))?;
        }
        Ok(())
    }
}

fn values(arguments: &MultiValue) -> mlua::Result<Vec<Value<'static>>> {
    arguments.iter().map(operand).collect::<std::result::Result<_, _>>().map_err(mlua::Error::runtime)
}

fn add_words(
    lua: &Lua,
    host: &Table,
    shared: &Rc<Shared>,
    written: &Rc<RefCell<Written>>,
    asker: &Rc<RefCell<Option<Asker>>>,
) -> mlua::Result<()> {
    let (own, written) = (shared.clone(), written.clone());
    host.set("write", lua.create_function(move |_, cells| written.borrow_mut().write(&own, cells))?)?;
    let own = shared.clone();
    host.set("halt", lua.create_function(move |_, message| Err::<(), _>(own.limits.stop(Halt::Stated(message))))?)?;
    let own = shared.clone();
    let delete = move |_: &Lua, (table, condition, arguments): (String, String, MultiValue)| {
        if condition.trim().is_empty() {
            return Err(mlua::Error::runtime("delete needs a condition"));
        }
        let deletion = Deletion { table, condition, values: values(&arguments)? };
        own.scratch.borrow_mut().ask(Effect::Delete(deletion)).map_err(mlua::Error::runtime)
    };
    host.set("delete", lua.create_function(delete)?)?;
    let (own, asker) = (shared.clone(), asker.clone());
    let query = move |lua: &Lua, (sql, arguments): (String, MultiValue)| {
        let (mut asker, most) = (asker.borrow_mut(), own.limits.allowance.megabytes << 20);
        let asker = asker.as_mut().ok_or_else(|| mlua::Error::runtime("the script has no `connection`"))?;
        let asked = asker.all(&sql, &values(&arguments)?, most);
        own.limits.has_waited();
        own.limits.spend(0)?;
        let asked = asked.map_err(|error| own.limits.stop(Halt::Stated(error.to_string())))?;
        let (names, rows) = asked.map_err(mlua::Error::runtime)?;
        own.limits.grant(rows.len().saturating_sub(1) as u64 * STEPS_PER_ROW);
        let all = lua.create_table()?;
        rows.into_iter().try_for_each(|row| all.raw_push(list(lua, &row)?))?;
        Ok((names, all))
    };
    host.set("query", lua.create_function(query)?)
}

/// It stays on the thread that started it.
pub struct Scripting {
    vm: Vm,
    written: Rc<RefCell<Written>>,
}

impl Scripting {
    /// `asker` answers its queries.
    pub fn new(
        program: &Program,
        occasion: &Occasion,
        allowance: Allowance,
        asker: Option<Asker>,
    ) -> Result<Scripting> {
        Scripting::of(program, &program.script, occasion, allowance, asker, &|_, _, _| Ok(()))
    }

    pub(super) fn of(
        program: &Program,
        script: &Arc<Script>,
        occasion: &Occasion,
        allowance: Allowance,
        asker: Option<Asker>,
        extend: Extend,
    ) -> Result<Scripting> {
        let (stage, values, rows, weight, misfit, completed, count) = Default::default();
        let (columns, source) =
            (program.columns().clone(), Arc::new(Source::Query(script.refs.component().to_owned())));
        let written =
            Rc::new(RefCell::new(Written { stage, columns, source, values, rows, weight, misfit, completed, count }));
        let asker = Rc::new(RefCell::new(asker));
        let extend = |lua: &Lua, host: &Table, shared: &Rc<Shared>| {
            add_words(lua, host, shared, &written, &asker).and_then(|()| extend(lua, host, shared))
        };
        Ok(Scripting { vm: Vm::new(script, occasion, allowance, &extend)?, written })
    }

    /// Calls the chunk or `complete()`, where an error has no row to reject.
    fn call(&self, entry: &str, place: &str, next: Stage) -> Result<Vec<Effect>> {
        let shared = &*self.vm.shared;
        shared.limits.renew(shared.row.get().saturating_mul(STEPS_PER_ROW));
        let called = self.vm.settle(self.vm.entries.get::<Function>(entry).and_then(|entry| entry.call(())));
        let place = |line| format!("script on line {line}, {place}");
        shared.limits.verdict(place)?;
        called.map_err(|fault| Error::at(place(fault.line), fault.reason))?;
        self.written.borrow_mut().stage = next;
        Ok(shared.scratch.borrow_mut().take_effects())
    }

    pub fn begin(&self) -> Result<Vec<Effect>> {
        self.call("begin", "before the first row", Stage::Rows)
    }

    /// Takes the rows of a block, or only its first if they make very many. Gives how many it took.
    pub fn rows(&self, block: &Block) -> Result<(Emit, usize)> {
        let (shared, columns) = (&*self.vm.shared, self.written.borrow().columns.clone());
        let (cells, mut builders) = (block.some_cells(&shared.script.passed), Block::builders(&columns, block.len()));
        let (mut emit, mut parents, mut effects, mut row) = (Emit::default(), Vec::new(), Vec::new(), 0);
        while row < block.len() as u32 && parents.len() < FULL {
            shared.row.set(shared.row.get() + 1);
            let (ran, mut written) = (self.vm.run_row(block, &cells, row as usize)?, self.written.borrow_mut());
            if let Err(fault) = ran {
                let own = written.misfit.take().filter(|misfit| misfit.to_string() == fault.reason);
                let misfit = own.unwrap_or_else(|| Misfit::of_row(&fault.reason));
                let reason = format!("script on line {}: {}", fault.line, misfit.reason);
                emit.rejects.push(Reject::of(block, row, Misfit { reason, ..misfit }));
                written.drain_into(&mut []);
            } else {
                let count = written.drain_into(&mut builders);
                parents.extend(std::iter::repeat_n(row, count));
                (emit.made, emit.filtered) =
                    (emit.made + count.saturating_sub(1) as u64, emit.filtered + u64::from(count == 0));
            }
            effects.extend(shared.scratch.borrow_mut().take_effects().into_iter().map(|effect| (row, effect)));
            row += 1;
        }
        let Origins { source, numbers } = block.origins();
        let origins =
            Origins { source: source.clone(), numbers: parents.iter().map(|row| numbers[*row as usize]).collect() };
        emit.outputs.push((
            0,
            Output { block: Block::build(columns, builders, origins)?, parents: Parents::Rows(parents.into()) },
        ));
        Ok((emit.asking(effects), row as usize))
    }

    /// Gives the rows that `complete()` wrote.
    pub fn complete(&self) -> Result<(Spool, Vec<Effect>)> {
        self.written.borrow_mut().stage = Stage::Completing;
        let effects = self.call("complete", "after the last row", Stage::Completing)?;
        let mut written = self.written.borrow_mut();
        written.flush().map(|()| (std::mem::take(&mut written.completed), effects))
    }
}
