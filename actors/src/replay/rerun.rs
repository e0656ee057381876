//! The actors of one span, run again from its snapshot.

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tenon_journal::{Error, Reader, Span};
use tenon_model::{ClusterView, ViewImage};

use super::{Divergence, timed_plan};
use crate::format::{Snapshot, has_own_actors};
use crate::ledger::{Ledger, LedgerImage};
use crate::machine::Machine;
use crate::message::{Author, Message, Position, Record};
use crate::reasons::bounded;

/// The snapshot that a span starts from.
pub struct SpanStart {
    snapshot: Snapshot,
    has_own_actors: bool,
    journal: PathBuf,
    position: Position,
}

impl SpanStart {
    pub fn read(reader: &Reader, span: &Span) -> Result<Self, Error> {
        let (has_own_actors, position) = (has_own_actors(span), span.first_position());
        Ok(Self { snapshot: span.snapshot()?, has_own_actors, journal: reader.path().into(), position })
    }

    /// False where another version wrote it, whose actors' state cannot be read.
    pub fn has_own_actors(&self) -> bool {
        self.has_own_actors
    }

    pub fn view(&self) -> &ViewImage {
        &self.snapshot.ledger.view
    }

    /// Only for one that [has its own actors](Self::has_own_actors).
    pub fn into_state(self) -> Result<State, Error> {
        State::unpack(self.snapshot).ok_or_else(|| Error::Damaged {
            path: self.journal,
            position: Some(self.position),
            detail: "the actors' state in its snapshot cannot be read".to_owned(),
        })
    }

    pub fn into_fold(self) -> ViewFold {
        ViewFold(self.into_ledger())
    }

    pub(super) fn into_ledger(self) -> Ledger {
        self.snapshot.ledger.into()
    }
}

/// The cluster view alone, record by record. It works under any logic version.
pub struct ViewFold(Ledger);

impl ViewFold {
    pub fn fold(&mut self, record: &Record) {
        self.0.fold(record);
    }

    pub fn view(&self) -> &ClusterView {
        self.0.view()
    }

    /// False while a controller that has just started is still listing the cluster.
    pub fn is_whole(&self) -> bool {
        self.0.is_synced()
    }
}

/// A snapshot with the actors' state unpacked, so that serde reaches all of it.
#[derive(Serialize, Deserialize)]
pub struct State {
    ledger: LedgerImage,
    machines: [Machine; 5],
}

impl State {
    pub(crate) fn unpack(snapshot: Snapshot) -> Option<Self> {
        Some(Self { machines: snapshot.machines()?, ledger: snapshot.ledger })
    }

    pub fn view(&self) -> &ViewImage {
        &self.ledger.view
    }

    /// As a journal stores it.
    pub fn stored(&self) -> impl Serialize + use<> {
        Snapshot::new(self.ledger.clone(), &self.machines)
    }
}

pub struct Rerun {
    pub(super) ledger: Ledger,
    machines: [Machine; 5],
    /// By author: cause and message of the outputs that the journal has yet to show. A crash may have cut some off.
    owed: BTreeMap<Author, VecDeque<(Position, Message)>>,
    pub(super) planning: Duration,
}

impl Rerun {
    pub fn new(state: State) -> Self {
        Self { ledger: state.ledger.into(), machines: state.machines, owed: BTreeMap::new(), planning: Duration::ZERO }
    }

    /// A span can start from it if no later record answers an earlier one.
    pub fn into_state(self) -> State {
        State { ledger: self.ledger.image(), machines: self.machines }
    }

    /// Holds the next record to what was decided again. [`Self::feed`] it afterwards.
    pub fn compare(&mut self, record: &Record) -> Option<Divergence> {
        let differs = |author, cause, recorded, replayed| {
            Some(Divergence { position: record.position, time: record.time, author, cause, recorded, replayed })
        };
        if record.message == Message::CaughtUp {
            let (author, (cause, missing)) = self.owed.iter().find_map(|(author, it)| Some((*author, it.front()?)))?;
            return differs(author, Some(*cause), None, Some(missing.clone()));
        }
        let unlike = |replayed| differs(record.author, record.cause, Some(record.message.clone()), replayed);
        if record.author == Author::World {
            let of_the_world = matches!(
                record.message,
                Message::EpochOpened { .. }
                    | Message::JournalFailed
                    | Message::Fact(_)
                    | Message::Wake(_)
                    | Message::Outcome(..)
            );
            return if of_the_world { None } else { unlike(None) };
        }
        match self.owed.get_mut(&record.author).and_then(VecDeque::pop_front) {
            Some((cause, message)) if Some(cause) < record.cause => {
                differs(record.author, Some(cause), None, Some(message))
            }
            Some((cause, message)) if Some(cause) == record.cause => {
                let replayed = bounded(self.ledger.sequence(record.time, record.author, record.cause, message)).message;
                if replayed == record.message { None } else { unlike(Some(replayed)) }
            }
            _ => unlike(None),
        }
    }

    pub fn feed(&mut self, record: Record) {
        let entry = self.ledger.accept(record);
        let Some(delivery) = entry.delivery else { return };
        let answers =
            entry.actors.iter().map(|actor| (Author::Actor(*actor), self.machines[*actor as usize].step(&delivery)));
        let planned = entry.worker.map(|worker| (worker, timed_plan(&delivery, &mut self.planning)));
        for (author, messages) in answers.chain(planned).filter(|(_, messages)| !messages.is_empty()) {
            let owed = messages.into_iter().map(|message| (entry.record.position, message));
            self.owed.entry(author).or_default().extend(owed);
        }
    }

    /// Moves the actors past a record on trust: nothing is planned or compared.
    pub fn skip(&mut self, record: Record) {
        let entry = self.ledger.accept(record);
        if let Some(delivery) = entry.delivery {
            entry.actors.iter().for_each(|actor| drop(self.machines[*actor as usize].step(&delivery)));
        }
    }
}
