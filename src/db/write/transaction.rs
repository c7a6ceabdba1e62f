//! The one transaction in which a run writes a database: its locks, the tables that it makes, and its end.

use std::sync::{Arc, Mutex, OnceLock};

use super::{
    Action, Load,
    emptying::{self, Emptied},
    indexes,
    receipts::{Found, Receipts},
    rehearsal::{Reach, Snapshots},
    stage::Stage,
};
use crate::{
    db::{
        Database, Statement, Table,
        connection::{Access, Answer, Blame, Connection, Fault},
    },
    flow::{Cancel, Difference, Result, RowSet, Run, Terms, Ticker, locked},
};

pub const IN_DOUBT: &str = "this was during the commit, so the load may have landed";

pub struct Transaction {
    /// Tells the server that the run is alive. It is the first field, so that it has stopped when the state goes.
    pulse: OnceLock<Ticker>,
    state: Arc<Mutex<State>>,
    pub(super) cancel: Cancel,
    /// When the run began, in microseconds since 1970.
    pub(super) now: i64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    Claiming,
    Begun,
    /// The SQL that comes before the loads has run.
    Writing,
    Prepared,
    Committed,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Progress {
    Untouched,
    Started,
    Finished,
}

/// One sink's part in the transaction.
pub(super) struct Claim {
    pub load: Arc<Load>,
    pub terms: Terms,
    pub progress: Progress,
    pub emptied: Emptied,
    /// Where staging needs a table that cannot be made inside a transaction: the one made for it beforehand.
    pub stage: Option<Stage>,
    /// SQL that makes the indexes which were dropped for the load.
    indexes: Vec<String>,
    pub snapshots: Snapshots,
}

pub(super) struct State {
    pub connection: Box<dyn Connection>,
    pub claims: Vec<Claim>,
    phase: Phase,
    /// Tables that were made outside the transaction, which go unless it commits, and those that go in any case.
    made: Vec<String>,
    scratch: Vec<String>,
    pub is_partial: bool,
    pub is_dry: bool,
    receipt: Option<String>,
    idle_limit: Option<std::time::Duration>,
}

impl Transaction {
    pub(super) fn open(database: &Database, run: &Run) -> Result<Transaction> {
        let connection = database.connect(Access::Write, &run.cancel)?;
        let (claims, made, scratch) = Default::default();
        let state = State {
            connection,
            claims,
            phase: Phase::Claiming,
            made,
            scratch,
            is_partial: false,
            is_dry: run.is_dry,
            receipt: run.receipt.clone(),
            idle_limit: run.idle_limit,
        };
        Ok(Transaction {
            pulse: OnceLock::new(),
            state: Arc::new(state.into()),
            cancel: run.cancel.clone(),
            now: run.occasion.now,
        })
    }

    pub(super) fn claim(&self, load: &Arc<Load>, terms: &Terms) {
        let claim = Claim {
            load: load.clone(),
            terms: terms.clone(),
            progress: Progress::Untouched,
            emptied: Emptied::default(),
            stage: None,
            indexes: Vec::new(),
            snapshots: Snapshots::default(),
        };
        self.state().claims.push(claim);
    }

    pub(super) fn state(&self) -> std::sync::MutexGuard<'_, State> {
        locked(&self.state)
    }

    pub(in crate::db) fn with<T>(&self, work: impl FnOnce(&mut dyn Connection) -> Answer<T>) -> Answer<T> {
        work(&mut *self.state().connection)
    }

    pub(super) fn begin(&self) -> Answer<()> {
        let mut state = self.state();
        if state.phase > Phase::Claiming {
            return Ok(());
        }
        state.phase = Phase::Begun;
        let (dialect, idle_limit) = (state.connection.dialect(), state.idle_limit());
        if let Some(sql) = dialect.idle_limit(idle_limit) {
            state.connection.run(&sql)?;
            let shared = self.state.clone();
            let tick = move || _ = shared.try_lock().map(|mut state| state.connection.run("SELECT 1"));
            self.pulse.get_or_init(|| Ticker::start(idle_limit / 4, tick));
        }
        if dialect.rolls_back_ddl() {
            state.connection.begin(Access::Write)?;
        }
        state.hold_names()?;
        state.make_tables()?;
        if !dialect.rolls_back_ddl() {
            state.connection.begin(Access::Write)?;
        }
        state.take_receipt()?;
        state.lock_tables()?;
        for at in 0..state.claims.len() {
            state.claims[at].snapshots.before = state.snapshot(at, &[Reach::Slice, Reach::All], None, &self.cancel)?;
        }
        Ok(())
    }

    /// For a dry run that is prepared.
    pub(super) fn difference(&self, claim: usize) -> Answer<Option<Difference>> {
        let mut state = self.state();
        let after = state.snapshot(claim, &[Reach::Slice, Reach::All], None, &self.cancel)?;
        let Claim { load, snapshots, .. } = &mut state.claims[claim];
        snapshots.after = after.or(snapshots.after.take());
        load.difference(snapshots, &self.cancel)
    }
}

impl State {
    /// Where DDL commits, so may a user's statement, which a dry run therefore leaves out.
    pub fn skips_own_sql(&self) -> bool {
        self.is_dry && !self.connection.dialect().rolls_back_ddl()
    }

    /// In a dry run, the rows that a claim can change, if it has one of these reaches.
    pub fn snapshot(
        &mut self,
        claim: usize,
        reaches: &[Reach],
        stage: Option<&Stage>,
        cancel: &Cancel,
    ) -> Answer<Option<RowSet>> {
        let has_own_sql = !self.skips_own_sql() && self.claims.iter().any(|claim| claim.load.manner.has_own_sql());
        let load = &self.claims[claim].load;
        let reach = Some(load.reach(has_own_sql)).filter(|reach| self.is_dry && reaches.contains(reach));
        reach.map(|reach| load.snapshot(&mut *self.connection, reach, stage, cancel)).transpose()
    }

    fn idle_limit(&self) -> std::time::Duration {
        self.claims.iter().map(|claim| claim.load.manner.idle_limit).chain(self.idle_limit).min().unwrap_or_default()
    }

    /// Keeps out other runs. All take their names in one order, so that no two wait for each other.
    fn hold_names(&mut self) -> Answer<()> {
        let mut names = Vec::new();
        for Claim { load, terms, .. } in &self.claims {
            let is_alone = !load.manner.is_parallel || load.creates;
            names.extend(is_alone.then(|| format!("table {}", load.table.name.to_string().to_lowercase())));
            names.extend(
                terms.marks.iter().flat_map(|key| [format!("mark {}", key.id), format!("mark {}", key.family)]),
            );
        }
        names.sort();
        names.dedup();
        let (database, idle_limit) = (self.connection.identity()?, self.idle_limit());
        self.receipt.iter().try_for_each(|id| Receipts::hold(&mut *self.connection, id, idle_limit))?;
        names.iter().try_for_each(|name| self.connection.hold(&format!("{database} {name}"), idle_limit))
    }

    fn take_receipt(&mut self) -> Answer<()> {
        let Some(id) = &self.receipt else { return Ok(()) };
        let adds = self.claims.iter().any(|claim| matches!(claim.load.action, Action::Insert));
        match self.claims[0].load.receipts().take(&mut *self.connection, id)? {
            Found::Whole(_) => Err(Fault::other("another try of this step has landed in the meantime")),
            Found::Part if adds => Err(Fault::other(
                "an earlier try has left some rows by `commit_every`, which this would add again; remove them, and run afresh",
            )),
            _ => Ok(()),
        }
    }

    /// Keeps out other programs' writes, where they would spoil the result.
    fn lock_tables(&mut self) -> Answer<()> {
        let needs_lock = |load: &&Load| {
            !load.manner.is_parallel && matches!(load.action, Action::Replace(_) | Action::Upsert | Action::History(_))
        };
        let mut tables: Vec<&str> =
            self.claims.iter().map(|claim| &*claim.load).filter(needs_lock).map(|load| &*load.table.sql).collect();
        tables.sort();
        let dialect = self.connection.dialect();
        tables
            .into_iter()
            .filter_map(|table| dialect.lock(table))
            .try_for_each(|sql| self.connection.run(&sql).map(drop))
    }

    fn make_tables(&mut self) -> Answer<()> {
        let (dialect, idle_limit) = (self.connection.dialect(), self.idle_limit());
        for Claim { load, terms, stage, .. } in &mut self.claims {
            let (connection, marks) = (&mut *self.connection, load.marks());
            if self.is_dry && load.creates && !dialect.rolls_back_ddl() {
                connection.run(&load.table.definition(dialect).replacen("TABLE", "TEMPORARY TABLE", 1))?;
            } else if load.creates && !connection.has(&load.table.name)? {
                // Whatever the marks say was delivered has gone with the old table.
                marks.forget_target(connection)?;
                self.made.extend(
                    (connection.create(&load.table)? && !dialect.rolls_back_ddl()).then(|| load.table.sql.clone()),
                );
            }
            if !terms.marks.is_empty() {
                marks.make_table(connection, &terms.marks, idle_limit)?;
            }
            if !dialect.is_native() && !load.is_direct() {
                let made = stage.insert(Stage::make(connection, load)?);
                self.scratch.push(made.table.sql.clone());
            }
        }
        self.receipt
            .iter()
            .try_for_each(|_| self.claims[0].load.receipts().make_table(&mut *self.connection, idle_limit))
    }

    /// Comes before a sink's first row. It is put off until then so that the run's sources find the tables untouched.
    pub fn start(&mut self, claim: usize) -> Answer<()> {
        if self.phase < Phase::Writing {
            self.phase = Phase::Writing;
            self.run_own_sql("pre_sql", |load| &load.manner.before)?;
        }
        if self.claims[claim].progress > Progress::Untouched {
            return Ok(());
        }
        self.claims[claim].progress = Progress::Started;
        let (load, dialect) = (self.claims[claim].load.clone(), self.connection.dialect());
        self.is_partial |= !load.table.can_roll_back;
        if let Action::Replace(slice) = &load.action {
            let is_child =
                |table: &Table| table.references(dialect).any(|key| key.parent.sql(dialect) == load.table.sql);
            for other in 0..self.claims.len() {
                let other_load = &self.claims[other].load;
                if matches!(other_load.action, Action::Replace(_))
                    && (is_child(&other_load.table) || other_load.table.sql == load.table.sql)
                {
                    self.start(other)?;
                }
            }
            self.claims[claim].emptied = emptying::empty(&mut *self.connection, &load.table, slice.as_ref())?;
        }
        if load.manner.defers_indexes && !self.is_dry {
            self.claims[claim].indexes = indexes::drop_plain(&mut *self.connection, &load.table)?;
        }
        Ok(())
    }

    /// Comes after a sink's last row.
    pub fn finish(&mut self, claim: usize) -> Answer<()> {
        self.claims[claim].progress = Progress::Finished;
        indexes::restore(&mut *self.connection, &std::mem::take(&mut self.claims[claim].indexes))
    }

    fn run_own_sql(&mut self, property: &str, of: impl Fn(&Load) -> &[Statement]) -> Answer<()> {
        if self.skips_own_sql() {
            return Ok(());
        }
        for Claim { load, .. } in &self.claims {
            for (statement, number) in of(load).iter().zip(1..) {
                let place =
                    |fault: Fault| fault.within(format!("statement {number} of `{property}` for {}", load.table.name));
                self.connection.execute(statement).map_err(place)?;
            }
        }
        Ok(())
    }

    /// Commits what there is, and goes on in a new transaction.
    pub fn commit_early(&mut self) -> Answer<()> {
        self.check()?;
        self.connection.commit()?;
        (self.is_partial, self.made) = (true, Vec::new());
        self.connection.begin(Access::Write)?;
        self.hold_names()?;
        self.lock_tables()
    }

    pub fn prepare(&mut self) -> Answer<()> {
        if self.phase < Phase::Prepared {
            self.phase = Phase::Prepared;
            self.run_own_sql("post_sql", |load| &load.manner.after)?;
            self.receipt
                .iter()
                .try_for_each(|id| self.claims[0].load.receipts().sign(&mut *self.connection, id, "landed"))?;
            self.check()?;
        }
        Ok(())
    }

    /// Checks the constraints that were put off.
    fn check(&mut self) -> Answer<()> {
        self.claims.iter().try_for_each(|claim| claim.emptied.check_children(&mut *self.connection))?;
        self.connection.prepare()
    }

    pub fn commit(&mut self) -> Answer<()> {
        if self.phase == Phase::Committed {
            return Ok(());
        } else if self.is_dry {
            return Err(Fault::other("a dry run commits nothing"));
        }
        self.connection.insist();
        self.connection.commit().map_err(|fault| match fault.blame {
            Blame::Lost => Fault::other(format!("{}; {IN_DOUBT}", fault.message)),
            _ => fault,
        })?;
        (self.phase, self.made) = (Phase::Committed, Vec::new());
        Ok(())
    }
}

impl Drop for State {
    fn drop(&mut self) {
        self.connection.insist();
        if !matches!(self.phase, Phase::Claiming | Phase::Committed) {
            _ = self.connection.rollback();
        }
        // Over ODBC nothing keeps another run from filling a table that this one has made.
        self.made.retain(|table| {
            self.connection
                .count(&Statement::plain(&format!("SELECT count(*) FROM {table}")))
                .is_ok_and(|rows| rows == 0)
        });
        for table in self.made.iter().rev().chain(&self.scratch) {
            _ = self.connection.run(&format!("DROP TABLE {table}"));
        }
    }
}
