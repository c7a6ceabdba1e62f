//! Lets the sources of a run leave unread what no target depends on.
//!
//! One pass from the sinks to the sources finds the columns that each node needs. A source is then
//! opened in one of three ways:
//!
//! - **Whole,** if every column is needed.
//! - **Narrowed.** It reads the needed columns, and the others are NULL, so that every column keeps
//!   its position. If a filter is its only reader, it may also skip rows that the filter would drop.
//! - **Scanned,** if only queries read it. They then read the source themselves, as often as they
//!   need to, and no row passes through the runner.
//!
//! # What must stay true
//!
//! - A run that succeeds writes what it would write without this module. So a source that may reject
//!   rows is read whole, because any of its columns can decide which rows it gives.
//! - No NULL of a narrowed source is ever shown. A node whose rejects are kept needs all columns. If
//!   a node that has seen such NULLs fails, the pass is repeated with all columns, so that the error
//!   and the failure's snapshot have the real rows.

mod sources;

use std::sync::Arc;

use rowstep_core::{
    CancellationToken, ColumnNames, ColumnSource, InputIndex, NodeId, NodeMap, Operator,
    OperatorPlan, PortIndex, Result, RunContext, ScanPurpose, ScanRequest, Schema,
};

use self::sources::{NarrowedSource, ScannedSource};
use super::open::IdleOperator;
use crate::{Node, NodeInput, Plan, PortReader, Progress};

/// How much a pass may leave unread.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum PushdownLevel {
    None,
    /// For a pass that cannot be repeated, or is being repeated.
    ScansOnly,
    Full,
}

enum Reading {
    Whole,
    Narrowed(Arc<dyn OperatorPlan>),
    Scanned { rows: u64 },
}

pub(super) struct Pushdown {
    readings: NodeMap<Reading>,
    /// Whether each node may hold rows with the NULLs of a narrowed source.
    sees_placeholders: NodeMap<bool>,
}

impl Pushdown {
    pub fn plan(plan: &Plan, level: PushdownLevel) -> Pushdown {
        let wanted = wanted_columns(plan);
        let mut readings = NodeMap::default();
        let mut sees_placeholders = NodeMap::default();
        let mut gives_placeholders: NodeMap<bool> = NodeMap::default();

        for (id, node) in plan.nodes.entries() {
            let reading = choose_reading(plan, node, wanted[id].as_ref(), level);
            let sees = matches!(reading, Reading::Narrowed(_))
                || node
                    .incoming
                    .iter()
                    .any(|input| gives_placeholders[input.feeder]);

            // A query makes new rows, of the columns that it has read.
            gives_placeholders
                .push(sees && !node.is_query() && !wants_all(node, wanted[id].as_ref()));
            sees_placeholders.push(sees);
            readings.push(reading);
        }
        Pushdown {
            readings,
            sees_placeholders,
        }
    }

    pub fn sees_placeholders(&self, node: NodeId) -> bool {
        self.sees_placeholders[node]
    }

    pub fn open(&self, id: NodeId, node: &Node, context: &RunContext) -> Result<Box<dyn Operator>> {
        match &self.readings[id] {
            Reading::Whole => node.operator.clone().open(context),
            Reading::Narrowed(source) => Ok(Box::new(NarrowedSource::open(
                source,
                &*node.operator,
                context,
            )?)),
            // Opening a source also checks its files.
            Reading::Scanned { .. } => {
                node.operator.clone().open(context)?;
                Ok(Box::new(IdleOperator))
            }
        }
    }

    /// Gives each query the sources that it scans, and counts their rows as having gone there.
    pub fn connect_scans(
        &self,
        plan: &Plan,
        operators: &mut NodeMap<Box<dyn Operator>>,
        progress: &mut Progress,
        cancel: &CancellationToken,
    ) {
        for (id, node) in plan.nodes.entries() {
            let Reading::Scanned { rows } = self.readings[id] else {
                continue;
            };
            let table = Arc::new(ScannedSource {
                name: node.name.clone(),
                source: node.operator.clone(),
                rows,
                cancel: cancel.clone(),
            });

            let counts = &mut progress.counts[id];
            counts.rows.made += rows;
            counts.rows.output += rows;
            counts.ports[PortIndex::MAIN] += rows;

            for reader in row_readers(node) {
                operators[reader.node].scan_input(reader.input, table.clone());
                let counts = &mut progress.counts[reader.node].rows;
                counts.input += rows;
                counts.consumed += rows;
            }
        }
    }
}

/// The readers of every port but `rejects`.
fn row_readers(node: &Node) -> impl Iterator<Item = PortReader> {
    let ports = node.ports.iter().filter(|port| !port.is_rejects());
    ports.flat_map(|port| port.readers.iter().copied())
}

/// For each node, the columns of its outputs that its readers need. `None` stands for all.
fn wanted_columns(plan: &Plan) -> NodeMap<Option<ColumnNames>> {
    let mut wanted = plan.nodes.map(|_| Some(ColumnNames::new()));

    for (id, node) in plan.nodes.entries().rev() {
        for (input, link) in node.incoming.entries() {
            let needed = before_mapping(link, needed_input(node, input, wanted[id].as_ref()));
            match (&mut wanted[link.feeder], needed) {
                (Some(of_feeder), Some(needed)) => of_feeder.extend(needed),
                (of_feeder, _) => *of_feeder = None,
            }
        }
    }
    wanted
}

fn wants_all(node: &Node, wanted: Option<&ColumnNames>) -> bool {
    wanted.is_none_or(|wanted| {
        let outputs = node.operator.outputs();
        outputs
            .iter()
            .flat_map(Schema::names)
            .all(|name| wanted.contains(name))
    })
}

fn needed_input(
    node: &Node,
    input: InputIndex,
    wanted: Option<&ColumnNames>,
) -> Option<ColumnNames> {
    if node.reject_limit() > 0 {
        return None;
    }

    match wanted {
        Some(wanted) => node.operator.needed_columns(input, wanted),
        None => {
            let outputs = node.operator.outputs();
            let all = outputs.iter().flat_map(Schema::names).map(str::to_owned);
            node.operator.needed_columns(input, &all.collect())
        }
    }
}

/// The columns of a port that a link makes these columns of.
fn before_mapping(input: &NodeInput, needed: Option<ColumnNames>) -> Option<ColumnNames> {
    let Some(map) = &input.link.map else {
        return needed;
    };

    let mut columns = ColumnNames::new();
    for mapped in map {
        if let ColumnSource::Column(name) = &mapped.from
            && needed
                .as_ref()
                .is_none_or(|needed| needed.contains(&mapped.name))
        {
            columns.insert(name.clone());
        }
    }
    Some(columns)
}

fn choose_reading(
    plan: &Plan,
    node: &Node,
    wanted: Option<&ColumnNames>,
    level: PushdownLevel,
) -> Reading {
    if level == PushdownLevel::None || !node.is_source() || node.reject_limit() > 0 {
        return Reading::Whole;
    }
    let [schema] = &node.operator.outputs()[..] else {
        return Reading::Whole;
    };

    let readers: Vec<PortReader> = row_readers(node).collect();
    let is_unmapped = |reader: &PortReader| {
        plan.nodes[reader.node].incoming[reader.input]
            .link
            .map
            .is_none()
    };
    let can_scan = |reader: &PortReader| {
        is_unmapped(reader) && plan.nodes[reader.node].operator.scans_inputs()
    };
    if !readers.is_empty()
        && readers.iter().all(can_scan)
        && let Some(rows) = node.operator.scannable_rows()
    {
        return Reading::Scanned { rows };
    }

    let request = ScanRequest {
        columns: wanted
            .cloned()
            .unwrap_or_else(|| schema.names_at(0..schema.len())),
        conditions: match &readers[..] {
            [only] if is_unmapped(only) => plan.nodes[only.node].operator.row_conditions(),
            _ => Vec::new(),
        },
        purpose: ScanPurpose::Run,
    };
    let needs_everything = request.conditions.is_empty() && wants_all(node, wanted);

    // A source that nothing reads is there to be checked.
    if level != PushdownLevel::Full || readers.is_empty() || needs_everything {
        return Reading::Whole;
    }
    node.operator
        .narrowed(&request)
        .map_or(Reading::Whole, Reading::Narrowed)
}
