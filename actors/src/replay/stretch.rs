//! The replay of spans that depend on no others: one span of this logic version, or a row of spans of another.

use tenon_journal::{Error, Reader, Span};

use super::preview::Preview;
use super::{ClusterAt, Replay, Rerun, SpanStart, Until};
use crate::ledger::Ledger;
use crate::message::{Message, Position, Record};

enum Mode {
    Exact(Box<Rerun>),
    Preview(Box<Preview>),
    /// After a divergence, on the way to the moment that was asked for.
    Fold(Box<Ledger>),
}

pub(super) struct Stretch {
    pub replay: Replay,
    /// Nothing after it is wanted.
    pub is_last: bool,
    mode: Option<Mode>,
}

impl Stretch {
    /// `go_on` is told each position, and may call the work off.
    pub fn replay(reader: &Reader, spans: &[Span], until: Option<Until>, go_on: &dyn Fn(Position) -> bool) -> Self {
        let mut stretch = Self { replay: Replay::default(), is_last: false, mode: None };
        for span in spans {
            stretch.replay.damage = stretch.read(reader, span, until, go_on).err();
            stretch.is_last |= stretch.replay.damage.is_some();
            if stretch.is_last {
                break;
            }
        }
        stretch.replay.cluster = stretch.conclude().map(|ledger| ClusterAt {
            position: ledger.position(),
            time: ledger.time(),
            view: ledger.view().clone(),
            whole: ledger.is_synced(),
        });
        stretch
    }

    fn read(
        &mut self,
        reader: &Reader,
        span: &Span,
        until: Option<Until>,
        go_on: &dyn Fn(Position) -> bool,
    ) -> Result<(), Error> {
        for (index, record) in span.records::<Record>().enumerate() {
            let record = record?;
            if until.is_some_and(|until| until.is_before(&record)) || !go_on(record.position) {
                self.is_last = true;
                break;
            }
            if index == 0 {
                self.enter(SpanStart::read(reader, span)?, &record)?;
            }
            self.replay.records += u64::from(self.replay.divergence.is_none());
            match &mut self.mode {
                Some(Mode::Exact(rerun)) => match rerun.compare(&record) {
                    None => {
                        self.replay.decisions += u64::from(is_decision(&record.message));
                        rerun.feed(record);
                    }
                    Some(divergence) => {
                        self.replay.cause = find(span, divergence.cause);
                        self.replay.divergence = Some(divergence);
                        let mut ledger = self.conclude();
                        ledger.iter_mut().for_each(|ledger| ledger.fold(&record));
                        self.mode = ledger.map(Box::new).map(Mode::Fold);
                        if until.is_none() {
                            self.is_last = true;
                            break;
                        }
                    }
                },
                Some(Mode::Preview(preview)) => preview.read(record),
                Some(Mode::Fold(ledger)) => ledger.fold(&record),
                None => {}
            }
        }
        Ok(())
    }

    fn enter(&mut self, start: SpanStart, first: &Record) -> Result<(), Error> {
        if start.has_own_actors() {
            self.mode = Some(Mode::Exact(Box::new(Rerun::new(start.into_state()?))));
            return Ok(());
        }
        self.replay.previewed_spans += 1;
        let seed = match first.message {
            Message::EpochOpened { seed, after_gap: false } => Some(seed),
            _ => None,
        };
        if let (Some(Mode::Preview(preview)), None) = (&mut self.mode, seed) {
            preview.go_on_from(start.into_ledger());
            return Ok(());
        }
        self.conclude();
        self.mode = Some(Mode::Preview(Box::new(Preview::new(start.into_ledger(), seed.unwrap_or_default()))));
        Ok(())
    }

    fn conclude(&mut self) -> Option<Ledger> {
        Some(match self.mode.take()? {
            Mode::Exact(rerun) => {
                self.replay.planning += rerun.planning;
                rerun.ledger
            }
            Mode::Preview(preview) => {
                self.replay.planning += preview.planning;
                self.replay.decisions += preview.agreed;
                self.replay.differences.extend(preview.differences);
                preview.ledger
            }
            Mode::Fold(ledger) => *ledger,
        })
    }
}

fn is_decision(message: &Message) -> bool {
    matches!(message, Message::Decision(_) | Message::Rejected { .. } | Message::Planned(_) | Message::Searched(_))
}

fn find(span: &Span, position: Option<Position>) -> Option<Record> {
    let position = position?;
    span.records::<Record>().map_while(Result::ok).find(|record| record.position == position)
}
