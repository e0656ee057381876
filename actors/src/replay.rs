//! Decides everything in a journal again, and compares.

mod preview;
mod rerun;

use std::time::{Duration, Instant};

use tenon_journal::{Error, Reader, Span};
use tenon_model::{ClusterView, Timestamp};

use crate::format::{self, LOGIC_VERSION};
use crate::ledger::{self, Ledger};
use crate::machine::Delivery;
use crate::message::{Author, Message, Position, Record};
use preview::Preview;
pub use rerun::{Rerun, SpanStart, State, ViewFold};

/// A point in a journal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Until {
    Position(Position),
    Time(Timestamp),
}

impl Until {
    pub fn is_before(self, record: &Record) -> bool {
        match self {
            Self::Position(position) => record.position > position,
            Self::Time(time) => record.time > time,
        }
    }

    pub fn is_after(self, record: &Record) -> bool {
        match self {
            Self::Position(position) => record.position < position,
            Self::Time(time) => record.time < time,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Divergence {
    pub position: Position,
    pub time: Timestamp,
    pub author: Author,
    /// The record that the author was answering.
    pub cause: Option<Position>,
    /// `None` when the replay decided something that the journal lacks.
    pub recorded: Option<Message>,
    /// `None` when the journal holds something that the replay did not decide.
    pub replayed: Option<Message>,
}

/// The cluster as the journal knew it after one record.
#[derive(Clone, Debug)]
pub struct ClusterAt {
    pub position: Position,
    pub time: Timestamp,
    pub view: ClusterView,
    /// False while a controller that has just started is still listing the cluster.
    pub whole: bool,
}

#[derive(Debug, Default)]
pub struct Replay {
    pub records: u64,
    /// Decisions and plans that came out the same.
    pub decisions: u64,
    pub divergence: Option<Divergence>,
    /// The record that caused the divergence.
    pub cause: Option<Record>,
    /// Written by other decision logic, so previewed and not held to an exact match.
    pub previewed_spans: usize,
    /// What this version would do differently in those spans, oldest first.
    pub differences: Vec<Divergence>,
    /// After the last record that was read.
    pub cluster: Option<ClusterAt>,
    /// How much of the replay's time the planner and the search took.
    pub planning: Duration,
    /// Why the journal could not be read to its end. The other fields cover what comes before.
    pub damage: Option<Error>,
}

enum Mode {
    Exact(Box<Rerun>),
    Preview(Box<Preview>),
    /// After a divergence, on the way to the moment that was asked for.
    Fold(Ledger),
}

/// Performs no effect. `progress` is told each position.
pub fn replay(reader: &Reader, until: Option<Until>, progress: impl FnMut(Position)) -> Result<Replay, Error> {
    let (mut replay, mut mode) = (Replay::default(), None);
    match replay.read(reader, until, &mut mode, progress) {
        Err(damage @ Error::Damaged { .. }) => replay.damage = Some(damage),
        other => other?,
    }
    replay.cluster = mode.map(|mode| replay.conclude(mode)).map(|ledger| ClusterAt {
        position: ledger.position(),
        time: ledger.time(),
        view: ledger.view().clone(),
        whole: ledger.is_synced(),
    });
    replay.differences.sort_by_key(|difference| difference.position);
    Ok(replay)
}

impl Replay {
    fn read(
        &mut self,
        reader: &Reader,
        until: Option<Until>,
        current: &mut Option<Mode>,
        mut progress: impl FnMut(Position),
    ) -> Result<(), Error> {
        for span in reader.spans() {
            let span = span?;
            for (index, record) in format::records(reader, &span)?.enumerate() {
                let record = record?;
                if until.is_some_and(|until| until.is_before(&record)) {
                    return Ok(());
                }
                if index == 0 {
                    self.enter(SpanStart::read(reader, &span)?, &record, current)?;
                }
                progress(record.position);
                self.records += u64::from(self.divergence.is_none());
                match current {
                    Some(Mode::Exact(rerun)) => match rerun.compare(&record) {
                        None => {
                            self.decisions += u64::from(is_decision(&record.message));
                            rerun.feed(record);
                        }
                        Some(divergence) => {
                            self.cause = find(reader, &span, divergence.cause);
                            self.divergence = Some(divergence);
                            if let Some(mode) = current.take() {
                                let mut ledger = self.conclude(mode);
                                ledger.fold(&record);
                                *current = Some(Mode::Fold(ledger));
                            }
                        }
                    },
                    Some(Mode::Preview(preview)) => preview.read(record),
                    Some(Mode::Fold(ledger)) => ledger.fold(&record),
                    None => {}
                }
                if self.divergence.is_some() && until.is_none() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    fn enter(&mut self, start: SpanStart, first: &Record, current: &mut Option<Mode>) -> Result<(), Error> {
        let seed = match first.message {
            Message::EpochOpened { seed, after_gap: false } => Some(seed),
            _ => None,
        };
        let next = if self.divergence.is_some() {
            Mode::Fold(start.into_ledger())
        } else if start.logic() == LOGIC_VERSION {
            Mode::Exact(Box::new(Rerun::new(start.into_state()?)))
        } else {
            self.previewed_spans += 1;
            if let (Some(Mode::Preview(preview)), None) = (&mut *current, seed) {
                preview.go_on_from(start.into_ledger());
                return Ok(());
            }
            Mode::Preview(Box::new(Preview::new(start.into_ledger(), seed.unwrap_or_default())))
        };
        if let Some(finished) = current.replace(next) {
            self.conclude(finished);
        }
        Ok(())
    }

    fn conclude(&mut self, mode: Mode) -> Ledger {
        match mode {
            Mode::Exact(rerun) => {
                self.planning += rerun.planning;
                rerun.ledger
            }
            Mode::Preview(preview) => {
                self.planning += preview.planning;
                self.decisions += preview.agreed;
                self.differences.extend(preview.differences);
                preview.ledger
            }
            Mode::Fold(ledger) => ledger,
        }
    }
}

fn is_decision(message: &Message) -> bool {
    matches!(message, Message::Decision(_) | Message::Rejected { .. } | Message::Planned(_) | Message::Searched(_))
}

fn find(reader: &Reader, span: &Span, position: Option<Position>) -> Option<Record> {
    let position = position?;
    format::records(reader, span).ok()?.map_while(Result::ok).find(|record| record.position == position)
}

/// A worker's answer. The clock only measures it.
fn timed_plan(delivery: &Delivery, spent: &mut Duration) -> Vec<Message> {
    let start = Instant::now();
    let answer = ledger::plan(delivery);
    *spent += start.elapsed();
    answer
}
