//! A snapshot from the middle of a span whose actors' state cannot be read.

use std::collections::{BTreeMap, BTreeSet};

use tenon_journal::{Error, Reader, Span};

use crate::format::Snapshot;
use crate::index::{Chapter, Note};
use crate::ledger::Ledger;
use crate::message::{Decision, Message, Record};

/// The view after these first records of the span, and why nodes stay. It has no actors, so it can only be previewed.
pub fn snapshot_after(
    reader: &Reader,
    span: &Span,
    records: impl Iterator<Item = Result<Record, Error>>,
) -> Result<Snapshot, Error> {
    let start: Snapshot = span.snapshot()?;
    let mut ledger = Ledger::from(start.ledger);
    let mut reasons = BTreeMap::new();
    for decision in if start.reasons.is_empty() { indexed_reasons(reader, span) } else { start.reasons } {
        // A snapshot names a node by its claim, and a record does not.
        if let Decision::NodeKept { node, wanted, .. } = &decision {
            let node = ledger.view().host_of_claim(node).map_or(node, |host| host.name());
            reasons.insert((node.clone(), *wanted), decision);
        }
    }
    for record in records {
        let record = record?;
        ledger.fold(&record);
        match &record.message {
            Message::Decision(kept @ Decision::NodeKept { node, wanted, .. }) => {
                reasons.insert((node.clone(), *wanted), kept.clone());
            }
            Message::Decision(Decision::ValidationStarted { node, reason }) => {
                reasons.remove(&(node.clone(), *reason));
            }
            _ => {}
        }
    }
    let nodes: BTreeSet<_> = ledger.view().hosts.values().map(|host| host.name()).collect();
    reasons.retain(|(node, _), _| nodes.contains(node));
    let mut snapshot = Snapshot::new(ledger.image(), &[]);
    snapshot.reasons = reasons.into_values().collect();
    Ok(snapshot)
}

/// Format 1 has them nowhere else.
fn indexed_reasons(reader: &Reader, span: &Span) -> Vec<Decision> {
    let Some(chapter) = reader.index_of(span).and_then(|index| Chapter::decode_all(&index)?.pop()) else {
        return Vec::new();
    };
    let baseline = chapter.baseline();
    let decisions = baseline.iter().filter_map(|(_, note)| match note {
        Note::Message(Message::Decision(decision)) => Some(decision),
        _ => None,
    });
    decisions.collect()
}
