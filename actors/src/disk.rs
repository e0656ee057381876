//! A simulated disk under the journal. It can fill up, and a crash can tear off what was not flushed.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tenon_journal::Error;

use crate::format::Snapshot;
use crate::ledger::{Inheritance, Ledger};
use crate::message::{Position, Record};
use crate::replay::{Rerun, State};

/// The outputs of one step, which are written all or none.
pub(crate) type Step = Vec<Arc<Record>>;

/// A clone is the same disk.
#[derive(Clone, Default)]
pub struct Disk(Arc<Mutex<Contents>>);

#[derive(Default)]
struct Contents {
    /// It keeps no spans, because nothing will crash or be replayed.
    forgetful: bool,
    full: bool,
    unflushed: Vec<Step>,
    flushed: Position,
    /// Those that have not been replayed, and always the last.
    spans: Vec<Span>,
}

struct Span {
    first_position: Position,
    snapshot: Snapshot,
    records: Vec<Arc<Record>>,
}

impl Disk {
    pub(crate) fn forgetful() -> Self {
        Self(Arc::new(Mutex::new(Contents { forgetful: true, ..Contents::default() })))
    }

    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn set_full(&self, full: bool) {
        self.contents().full = full;
    }

    /// The last position that would outlast any crash.
    pub fn flushed(&self) -> Position {
        self.contents().flushed
    }

    /// Comes before a crash. `pick` chooses how many of the steps since the last flush happen to survive it.
    pub fn tear(&self, pick: u64) {
        let unflushed = &mut self.contents().unflushed;
        unflushed.truncate((pick % (unflushed.len() as u64 + 1)) as usize);
    }

    /// Decides the spans that have ended again, and drops them. With `is_final`, the last has ended too. Gives
    /// the first position that does not replay.
    pub fn replay(&self, is_final: bool) -> Option<Position> {
        let spans = &mut self.contents().spans;
        let ended = spans.len().saturating_sub(usize::from(!is_final));
        spans.drain(..ended).find_map(|span| {
            let Some(state) = State::unpack(span.snapshot) else { return Some(span.first_position) };
            let mut rerun = Rerun::new(state);
            span.records.into_iter().find_map(|record| {
                let divergence = rerun.compare(&record);
                rerun.feed(Arc::unwrap_or_clone(record));
                divergence.map(|divergence| divergence.position)
            })
        })
    }

    pub(crate) fn open_records(&self) -> usize {
        self.contents().spans.last().map_or(0, |span| span.records.len())
    }

    pub(crate) fn append(&self, step: Step) {
        self.contents().unflushed.push(step);
    }

    /// Gives the steps that have now been written.
    pub(crate) fn flush(&self) -> Result<Vec<Step>, Error> {
        let contents = &mut *self.contents();
        let steps = std::mem::take(&mut contents.unflushed);
        let Some(last) = steps.iter().flatten().last() else { return Ok(steps) };
        contents.demand_room()?;
        contents.flushed = last.position;
        if let Some(span) = contents.spans.last_mut() {
            span.records.extend(steps.iter().flatten().cloned());
        }
        Ok(steps)
    }

    pub(crate) fn begin_span(&self, first_position: Position, snapshot: &Snapshot) -> Result<(), Error> {
        let mut contents = self.contents();
        contents.demand_room()?;
        contents.flushed = first_position - 1;
        if !contents.forgetful {
            contents.spans.push(Span { first_position, snapshot: snapshot.clone(), records: Vec::new() });
        }
        Ok(())
    }

    pub(crate) fn bequest(&self) -> Inheritance {
        let contents = self.contents();
        let Some(span) = contents.spans.last() else { return Inheritance::default() };
        let mut ledger = Ledger::from(span.snapshot.ledger.clone());
        span.records.iter().for_each(|record| ledger.fold(record));
        ledger.bequest()
    }
}

impl Contents {
    fn demand_room(&self) -> Result<(), Error> {
        if !self.full {
            return Ok(());
        }
        Err(Error::Io { path: "the simulated disk".into(), action: "write", cause: io::ErrorKind::StorageFull.into() })
    }
}
