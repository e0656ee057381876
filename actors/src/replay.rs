//! Decides everything in a journal again, and compares.

use std::collections::{BTreeMap, VecDeque};

use tenon_journal::{Error, Reader, Span};
use tenon_model::Timestamp;

use crate::format::{self, LOGIC_VERSION, Snapshot};
use crate::ledger::{self, Ledger};
use crate::machine::Machine;
use crate::message::{Author, Message, Position, Record};

/// The last record to replay.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Until {
    Position(Position),
    Time(Timestamp),
}

impl Until {
    fn excludes(self, record: &Record) -> bool {
        match self {
            Self::Position(position) => record.position > position,
            Self::Time(time) => record.time > time,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Divergence {
    pub position: Position,
    pub author: Author,
    /// `None` when the replay decided something that the journal lacks.
    pub recorded: Option<Message>,
    /// `None` when the journal holds something that the replay did not decide.
    pub replayed: Option<Message>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Replay {
    pub records: u64,
    /// Decisions and plans that came out the same.
    pub decisions: u64,
    pub divergence: Option<Divergence>,
    /// Written by other decision logic, so read but not decided again.
    pub skipped_spans: usize,
}

/// The state of one span's replay.
struct Rerun {
    ledger: Ledger,
    machines: [Machine; 5],
    /// By author: cause and message of the outputs that the journal has yet to show. A crash may have cut some off.
    owed: BTreeMap<Author, VecDeque<(Position, Message)>>,
}

impl Rerun {
    fn start(reader: &Reader, span: &Span) -> Result<Self, Error> {
        let snapshot: Snapshot = span.snapshot()?;
        let machines = snapshot.machines().ok_or_else(|| Error::Damaged {
            path: reader.path().into(),
            position: Some(span.first_position()),
            detail: "the actors' state in its snapshot cannot be read".to_owned(),
        })?;
        Ok(Self { ledger: snapshot.ledger.into(), machines, owed: BTreeMap::new() })
    }

    fn compare(&mut self, record: &Record) -> Option<Divergence> {
        let differs =
            |author, recorded, replayed| Some(Divergence { position: record.position, author, recorded, replayed });
        if record.message == Message::CaughtUp {
            let (author, (_, missing)) = self.owed.iter().find_map(|(author, owed)| Some((*author, owed.front()?)))?;
            return differs(author, None, Some(missing.clone()));
        }
        let recorded = || Some(record.message.clone());
        if record.author == Author::World {
            let of_the_world = matches!(
                record.message,
                Message::EpochOpened { .. }
                    | Message::JournalFailed
                    | Message::Fact(_)
                    | Message::Wake(_)
                    | Message::Outcome(..)
            );
            return if of_the_world { None } else { differs(record.author, recorded(), None) };
        }
        match self.owed.get_mut(&record.author).and_then(VecDeque::pop_front) {
            Some((cause, message)) if Some(cause) < record.cause => differs(record.author, None, Some(message)),
            Some((cause, message)) if Some(cause) == record.cause => {
                let replayed = self.ledger.sequence(record.time, record.author, record.cause, message).message;
                if replayed == record.message { None } else { differs(record.author, recorded(), Some(replayed)) }
            }
            _ => differs(record.author, recorded(), None),
        }
    }

    fn feed(&mut self, record: Record) {
        let entry = self.ledger.accept(record);
        let Some(delivery) = entry.delivery else { return };
        let answers =
            entry.actors.iter().map(|actor| (Author::Actor(*actor), self.machines[*actor as usize].step(&delivery)));
        for (author, messages) in answers.chain(entry.worker.map(|worker| (worker, ledger::plan(&delivery)))) {
            let owed = messages.into_iter().map(|message| (entry.record.position, message));
            self.owed.entry(author).or_default().extend(owed);
        }
    }
}

/// Performs no effect. `progress` is told each position.
pub fn replay(reader: &Reader, until: Option<Until>, mut progress: impl FnMut(Position)) -> Result<Replay, Error> {
    let mut replay = Replay::default();
    for span in reader.spans() {
        let span = span?;
        let records = format::records(reader, &span)?;
        let mut rerun = (span.identity().logic == LOGIC_VERSION).then(|| Rerun::start(reader, &span)).transpose()?;
        replay.skipped_spans += usize::from(rerun.is_none());
        for record in records {
            let record = record?;
            if until.is_some_and(|until| until.excludes(&record)) {
                return Ok(replay);
            }
            progress(record.position);
            replay.records += 1;
            let Some(rerun) = &mut rerun else { continue };
            replay.divergence = rerun.compare(&record);
            if replay.divergence.is_some() {
                return Ok(replay);
            }
            let decides = matches!(
                record.message,
                Message::Decision(_) | Message::Rejected { .. } | Message::Planned(_) | Message::Searched(_)
            );
            replay.decisions += u64::from(decides);
            rerun.feed(record);
        }
    }
    Ok(replay)
}
