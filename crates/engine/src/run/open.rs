//! Opens the targets and the operators of one pass.
//!
//! The targets are opened first, so that a run which waits for another run's lock reads its sources
//! only after it has the lock.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
};

use rowstep_core::{
    Block, Deletion, Demand, DryRunWriter, Error, ErrorKind, Input, Mode, NodeId, NodeMap,
    Operator, Receipt, ResourceLimits, Result, RunContext, SinkOptions, SinkWriter, StagedFile,
    TargetId, Work, WriteKind, WriteResult, random_id,
};

use super::{Execution, ReceiptPolicy, pushdown::Pushdown};
use crate::{Plan, Route, RoutePosition, commit::TargetProfile, watermarks::TargetContents};

const RECEIPT_ID_BYTES: usize = 16;

/// The id of the receipt that each database has been asked to commit.
pub(super) type ReceiptIds = BTreeMap<TargetId, String>;

/// The open targets of a pass. Dropping this rolls them back.
pub(super) struct OpenTargets {
    pub context: RunContext,
    pub writers: BTreeMap<NodeId, Box<dyn SinkWriter>>,
    pub receipts: ReceiptIds,
}

impl Execution<'_> {
    pub(super) fn new_context(&self) -> RunContext {
        let Execution { plan, options, .. } = self;
        let targets = plan.sinks().map(|(_, sink)| sink.target_id()).collect();

        let mut context = RunContext::new(
            Mode::Run,
            options.cancel.clone(),
            options.block_size,
            targets,
        );
        context.project.clone_from(&plan.project.arguments);
        context.eval_context.now = plan.now;
        context.eval_context.run_id = Some(options.run_id);
        context.idle_timeout = options.idle_timeout;
        context.is_dry_run = options.is_dry_run();

        // Larger blocks take more memory, so a memory limit overrules the sinks' preference.
        let preferred = plan
            .sinks()
            .map(|(_, sink)| sink.preferred_block_size())
            .max();
        if let Some(rows) = preferred
            && ResourceLimits::current().megabytes.is_none()
        {
            context.default_block_size = rows;
        }
        context
    }

    /// Opens the targets of these sinks, and takes their locks.
    pub(super) fn open_targets(&mut self, sinks: &BTreeSet<NodeId>) -> Result<OpenTargets> {
        let plan = self.plan;
        let mut open = OpenTargets {
            context: self.new_context(),
            writers: BTreeMap::new(),
            receipts: BTreeMap::new(),
        };
        self.report.seed = open.context.eval_context.seed;

        // All runs take their locks in the order of the target ids, so no two can deadlock.
        let mut in_lock_order: Vec<NodeId> = sinks.iter().copied().collect();
        in_lock_order.sort_by_key(|sink| &self.profiles[sink].target);

        for &sink in &in_lock_order {
            let sink_options = self.sink_options(sink, &mut open.receipts)?;
            let writer = self
                .open_writer(sink, &open.context, sink_options)
                .map_err(|error| error.within(&plan.nodes[sink].name))?;
            open.writers.insert(sink, writer);
        }

        for &sink in &in_lock_order {
            let name = &plan.nodes[sink].name;
            if let Some(writer) = open.writers.get_mut(&sink) {
                writer.begin().map_err(|error| error.within(name))?;
                tracing::debug!(sink = name, "opened the target");
            }
        }
        Ok(open)
    }

    fn sink_options(&self, sink: NodeId, receipts: &mut ReceiptIds) -> Result<SinkOptions> {
        let profile = &self.profiles[&sink];
        let mut options = SinkOptions {
            max_rejects: self.plan.nodes[sink].reject_limit(),
            appends: profile.appends_rejects,
            may_check_late: self.can_repeat_pass && self.routes.is_empty(),
            ..SinkOptions::default()
        };
        if self.options.is_dry_run() {
            return Ok(options);
        }

        let routes = self.routes.iter().filter(|route| route.sink == sink);
        options.watermarks = routes.map(|route| route.query.clone()).collect();

        // The sinks of one database share a transaction, and so they share its receipt.
        let is_required = self.options.receipts == ReceiptPolicy::Always;
        if profile.is_database() && (is_required || profile.needs_proof) {
            let new_id = random_id(RECEIPT_ID_BYTES)?;
            let id = receipts.entry(profile.target.clone()).or_insert(new_id);
            options.receipt = Some(Receipt {
                id: id.clone(),
                is_required,
            });
        }
        Ok(options)
    }

    fn open_writer(
        &mut self,
        id: NodeId,
        context: &RunContext,
        options: SinkOptions,
    ) -> Result<Box<dyn SinkWriter>> {
        let sink = self.plan.sink_of(id)?;
        let Some(dry_run_dir) = &self.options.dry_run_dir else {
            return sink.open(context, options);
        };

        let folder = dry_run_dir.join(usize::from(id).to_string());
        fs::create_dir_all(&folder).map_err(|error| Error::io(folder.display(), &error))?;

        let findings = self.report.dry_run_targets.entry(id).or_default();
        match sink.open_dry_run(context, options, &folder)? {
            DryRunWriter::RolledBack(writer) => Ok(writer),
            DryRunWriter::Copied(writer, replacement) => {
                findings.replacement = replacement;
                Ok(writer)
            }
            DryRunWriter::Skipped(reason) => {
                findings.skipped = Some(reason);
                Ok(Box::new(NoopWriter))
            }
        }
    }
}

impl OpenTargets {
    /// Reads what a route's target holds. If the target is an open table, no other run can change
    /// its watermarks until this pass ends.
    pub fn lock_contents(&mut self, plan: &Plan, route: &Route) -> Result<TargetContents> {
        let contents = match self.writers.get_mut(&route.sink) {
            Some(table) if route.is_table => lock_table_contents(table.as_mut(), route),
            _ => plan.read_target_contents(route),
        };
        contents.map_err(|error| error.within(&plan.nodes[route.source].name))
    }

    /// Keeps this pass from replacing a file that an earlier run has filled, as happens when the
    /// file's name holds only the day. Returns the sinks of those files.
    pub fn protect_earlier_files(
        &mut self,
        profiles: &BTreeMap<NodeId, TargetProfile>,
        positions: &[RoutePosition],
    ) -> BTreeSet<NodeId> {
        let mut protected = BTreeSet::new();

        for position in positions {
            let sink = position.route.sink;
            if would_lose_rows(&profiles[&sink], position)
                && let Some(writer) = self.writers.get_mut(&sink)
            {
                *writer = Box::new(ProtectedFile {
                    label: position.route.label.clone(),
                });
                protected.insert(sink);
            }
        }
        protected
    }

    /// Opens the operators of the active nodes.
    pub fn open_operators(
        &self,
        plan: &Plan,
        is_active: &NodeMap<bool>,
        pushdown: &Pushdown,
    ) -> Result<NodeMap<Box<dyn Operator>>> {
        let mut operators = NodeMap::default();

        for (id, node) in plan.nodes.entries() {
            let operator = if is_active[id] {
                let opened = pushdown.open(id, node, &self.context);
                opened.map_err(|error| error.within(&node.name))?
            } else {
                Box::new(IdleOperator)
            };
            operators.push(operator);
        }
        Ok(operators)
    }
}

fn lock_table_contents(table: &mut dyn SinkWriter, route: &Route) -> Result<TargetContents> {
    Ok(TargetContents {
        watermarks: table.lock_watermarks(&route.query)?,
        has_rows: table.has_rows()?,
    })
}

/// Whether a sink would replace a file whose rows the incremental source will not give again.
fn would_lose_rows(profile: &TargetProfile, position: &RoutePosition) -> bool {
    let replaces_file = profile.kind == WriteKind::Replace
        && !profile.is_database()
        && !profile.behavior.allows_empty;

    // A file that the last run wrote without rows is no loss. Neither is a file without a
    // watermark, because all of its rows come again.
    let is_only_header = position.has_same_file_name() && !position.watermark.last_commit.left_rows;
    let may_hold_older_rows = position.has_rows && position.mark().is_some() && !is_only_header;

    replaces_file && (position.holds_earlier_rows || may_hold_older_rows)
}

/// Replaces a target that has these rows already, or that a dry run leaves out.
pub(super) struct NoopWriter;

impl SinkWriter for NoopWriter {
    fn write(&mut self, _: &Block) -> Result<Option<WriteResult>> {
        Ok(Some(WriteResult::default()))
    }

    fn delete(&mut self, _: Deletion) -> Result<()> {
        Ok(())
    }

    fn prepare(&mut self) -> Result<Option<StagedFile>> {
        Ok(None)
    }

    fn commit(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}

/// Replaces the writer of a file that must keep its rows. It fails as soon as it is given a row.
struct ProtectedFile {
    label: String,
}

impl SinkWriter for ProtectedFile {
    fn write(&mut self, rows: &Block) -> Result<Option<WriteResult>> {
        if rows.is_empty() {
            return Ok(Some(WriteResult::default()));
        }

        let message = "it holds the rows of an earlier run, which the new rows would replace; \
                       set `append = true`, or give each run a name of its own";
        Err(Error::new(ErrorKind::Config, &self.label, message))
    }

    fn prepare(&mut self) -> Result<Option<StagedFile>> {
        Ok(None)
    }

    fn commit(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}

/// Replaces an operator that has nothing to do in this pass.
pub(super) struct IdleOperator;

impl Operator for IdleOperator {
    fn step(&mut self, _: Input, _: &mut Vec<Work>) -> Result<Demand> {
        Ok(Demand::Done)
    }
}
