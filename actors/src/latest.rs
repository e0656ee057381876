//! What a journal knew last. Of a damaged one, that is what it knew before the damage, which is given beside it.

use std::sync::Arc;

use tenon_journal::{Error, Reader};
use tenon_model::Catalog;

use crate::format::Snapshot;
use crate::ledger::Ledger;
use crate::message::Record;
use crate::replay::ClusterAt;

/// Each span that is held takes a temporary file.
const LOOK_BACK: usize = 16;

/// The catalogue that the journal's latest decisions were made with.
pub fn recorded_catalog(reader: &Reader) -> Result<(Arc<Catalog>, Option<Error>), Error> {
    let (ledger, damage) = latest(reader, |_| true)?.ok_or_else(|| Error::Missing { path: reader.path().into() })?;
    Ok((ledger.view().catalog.clone(), damage))
}

/// The cluster as the journal last knew it whole. `None` if its latest spans hold no finished list.
pub fn recorded_view(reader: &Reader) -> Result<Option<(ClusterAt, Option<Error>)>, Error> {
    Ok(latest(reader, Ledger::is_synced)?.map(|(ledger, damage)| {
        let (position, time, view) = (ledger.position(), ledger.time(), ledger.view().clone());
        (ClusterAt { position, time, view, whole: true }, damage)
    }))
}

/// The end of the last span whose end is `wanted`.
fn latest(reader: &Reader, wanted: impl Fn(&Ledger) -> bool) -> Result<Option<(Ledger, Option<Error>)>, Error> {
    let mut damage = None;
    let mut note = |outcome: Result<(), Error>| match outcome {
        Err(error @ Error::Damaged { .. }) => {
            damage = Some(error);
            Ok(())
        }
        other => other,
    };
    let mut spans = Vec::new();
    for span in reader.spans() {
        spans.drain(..spans.len().saturating_sub(LOOK_BACK));
        note(span.map(|span| spans.push(span)))?;
    }
    for span in spans.iter().rev() {
        let (mut records, mut ledger) = (span.records::<Record>(), None);
        note(span.snapshot::<Snapshot>().and_then(|snapshot| {
            let ledger = ledger.insert(Ledger::from(snapshot.ledger));
            records.try_for_each(|record| record.map(|record| ledger.fold(&record)))
        }))?;
        if let Some(ledger) = ledger.filter(&wanted) {
            return Ok(Some((ledger, damage)));
        }
    }
    damage.map_or(Ok(None), Err)
}
