//! Captures the rows that a run failed on, so that the simulator can step through them again.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use rowstep_core::{
    Block, CapturedBlock, CapturedReject, CapturedRows, ColumnBuilder, ColumnType, FailureSnapshot,
    NodeId, Origin, OriginSource, PortIndex, REJECTS_PORT, RandomState, Redactor, Reject, Result,
    Schema, Value,
};

use crate::{Node, Plan, RunReport};

/// The most that is kept of the block that failed, of a source's rejects, and of a node's lookup
/// tables.
pub(crate) const MAX_SNAPSHOT_BYTES: usize = 8 << 20;

/// The rows that a node held when it failed.
#[derive(Clone, Debug, Default)]
pub struct FailureState {
    pub(crate) node: NodeId,
    /// The block that failed comes first, and the node's lookup tables follow.
    pub(crate) blocks: Vec<HeldBlock>,
    /// The rejects of a source.
    pub(crate) rejects: Vec<Reject>,
    /// The failing row, if a single row caused the failure.
    pub(crate) origin: Option<Origin>,
    /// How many rows the node had received before the block that failed.
    pub(crate) rows_before: u64,
}

impl FailureState {
    pub(crate) fn has_rows(&self) -> bool {
        !self.blocks.is_empty() || !self.rejects.is_empty()
    }
}

/// A block, with the port that it came from. That is a feeder's port, or a failed source's own.
#[derive(Clone, Debug)]
pub(crate) struct HeldBlock {
    pub producer: NodeId,
    pub port: PortIndex,
    pub block: Block,
}

/// The snapshot of a failed run, without its secrets. `None` if the run has kept no rows.
pub fn capture_failure(plan: &Plan, report: &RunReport) -> Result<Option<FailureSnapshot>> {
    let Some(state) = &report.failure_state else {
        return Ok(None);
    };

    let snapshot = capture(plan, state, report.seed)?;
    Ok(Some(snapshot).filter(|snapshot| !snapshot.is_empty()))
}

fn capture(plan: &Plan, state: &FailureState, seed: [u8; 16]) -> Result<FailureSnapshot> {
    let failed = &plan.nodes[state.node];
    let mut rows = BTreeMap::<String, CapturedRows>::new();
    let mut rows_before = state.rows_before;

    for held in &state.blocks {
        let Some(trimmed) = trim_around(held.block.clone(), state.origin.as_ref())? else {
            continue;
        };
        let block = redact_block(&trimmed.block, &plan.redactor)?;
        rows_before += trimmed.rows_skipped as u64;

        let producer = &plan.nodes[held.producer];
        let captured = rows
            .entry(producer.name.clone())
            .or_insert_with(|| without_rows(producer));
        if let Some(schema) = captured.schemas.get_mut(usize::from(held.port)) {
            *schema = names_and_types(block.schema());
        }

        // A failed source's rejects are kept as rejects, and not as rows of its `rejects` port.
        if !failed.is_source() || producer.ports[held.port].name != REJECTS_PORT {
            captured.blocks.push(CapturedBlock {
                port: held.port.into(),
                source: OriginSource::clone(&block.origins().source),
                data: BASE64_STANDARD.encode(block.to_bytes()?),
            });
        }
    }

    let rejects = capture_rejects(state, &plan.redactor);
    if !rejects.is_empty() {
        rows.entry(failed.name.clone()).or_default().rejects = rejects;
    }

    let origin = state.origin.as_ref();
    Ok(FailureSnapshot {
        component: failed.name.clone(),
        row: origin.map(|origin| (OriginSource::clone(&origin.source), origin.number)),
        params: plan.params.clone(),
        now: plan.now,
        random_state: RandomState { seed, rows_before },
        rows,
    })
}

/// As many rejects as fit the limit, starting at the one that failed the run.
fn capture_rejects(state: &FailureState, redactor: &Redactor) -> Vec<CapturedReject> {
    let first_row = state.origin.as_ref().map_or(0, |origin| origin.number);
    let mut captured = Vec::new();
    let mut bytes = 0;

    for reject in &state.rejects {
        if reject.origin.number < first_row {
            continue;
        }

        // The offending value can be as long as the whole record.
        let reject = redactor.redact_reject(reject);
        bytes += 2 * reject.record.len() + reject.error.reason.len();
        if bytes > MAX_SNAPSHOT_BYTES {
            break;
        }
        captured.push(CapturedReject(reject));
    }
    captured
}

fn without_rows(node: &Node) -> CapturedRows {
    CapturedRows {
        schemas: node
            .operator
            .outputs()
            .iter()
            .map(names_and_types)
            .collect(),
        ..CapturedRows::default()
    }
}

fn names_and_types(schema: &Schema) -> Vec<(String, String)> {
    schema
        .iter()
        .map(|column| (column.name.clone(), column.ty.to_string()))
        .collect()
}

struct TrimmedBlock {
    block: Block,
    /// How many rows were cut off at the start.
    rows_skipped: usize,
}

/// Halves a block until it fits the limit, and keeps the half with the failing row each time.
/// Returns `None` if even one row is too large.
fn trim_around(mut block: Block, failing_row: Option<&Origin>) -> Result<Option<TrimmedBlock>> {
    let mut rows_skipped = 0;

    while block.to_bytes()?.len() > MAX_SNAPSHOT_BYTES {
        let half = block.len() / 2;
        if half == 0 {
            return Ok(None);
        }

        let row = failing_row.and_then(|origin| block.rows_from(origin).next());
        if row.unwrap_or(0) < half {
            block = block.slice(0..half);
        } else {
            block = block.slice(half..block.len());
            rows_skipped += half;
        }
    }
    Ok(Some(TrimmedBlock {
        block,
        rows_skipped,
    }))
}

/// A rule may have put a secret into a cell, and a snapshot is stored on disk.
fn redact_block(block: &Block, redactor: &Redactor) -> Result<Block> {
    let mut arrays = Vec::new();

    for (column, view) in block.schema().iter().zip(block.column_views()) {
        let mut builder = ColumnBuilder::new(column.ty, block.len());
        for row in 0..block.len() {
            builder.push(&redact_cell(view.get(row), column.ty, redactor));
        }
        arrays.push(builder.finish()?);
    }
    block.with_columns(block.schema().clone(), arrays)
}

/// Only text can hold a mask, so a secret of any other type becomes NULL.
fn redact_cell<'a>(value: Value<'a>, ty: ColumnType, redactor: &Redactor) -> Value<'a> {
    let text = match &value {
        Value::Binary(bytes) => String::from_utf8_lossy(bytes).into_owned(),
        other => other.to_string(),
    };
    let redacted = redactor.redact(&text);
    if redacted == text {
        return value;
    }

    match ty {
        ColumnType::Text => Value::text(redacted),
        ColumnType::Binary => Value::Null,
        // Digits that a longer number shares with a secret are there by chance.
        _ if redacted.contains(|c| c != '*') => value,
        _ => Value::Null,
    }
}
