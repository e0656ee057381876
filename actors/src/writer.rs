//! The one writer: it puts every message in the ledger and on disk, and lets effects start only after that.

use std::path::PathBuf;
use std::sync::Arc;

use tenon_journal::Reader;
use tenon_model::{Catalog, ClusterView, Duration, Settings, Timestamp};

use crate::disk::Disk;
use crate::format::Snapshot;
use crate::index::{Chapter, Indexer};
use crate::ledger::{Entry, Ledger};
use crate::listing::Listing;
use crate::machine::{Machine, Seed};
use crate::message::{ActorId, Author, ClusterEffect, Effect, Fact, Message, Order, Outcome, Position, Record};
use crate::opening::{JournalDirectory, is_refusal};
use crate::ports::JournalState;
use crate::reasons::bounded;
use crate::retention::{Retained, Retention};
use crate::volume::Volume;

/// Records that start no effect reach the disk within this time.
pub(crate) const FLUSH_INTERVAL: Duration = Duration(250);
/// A simulated disk holds its open span in memory. A snapshot costs more the more pods there are.
const SIMULATED_SPAN_RECORDS: usize = 20_000;
const RESUME_INTERVAL: Duration = Duration::seconds(30);

pub struct Setup {
    pub settings: Settings,
    pub catalog: Arc<Catalog>,
    pub seed: u64,
    /// `None` keeps no journal.
    pub journal: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    #[error(transparent)]
    Journal(#[from] tenon_journal::Error),
    #[error("cannot start the actors' threads: {0}")]
    Threads(std::io::Error),
}

/// Why a running controller cannot give its journal.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    #[error(transparent)]
    Journal(#[from] tenon_journal::Error),
    #[error("this controller keeps no journal")]
    NoJournal,
    #[error("this controller cannot open its journal, and its log says why")]
    Unopened,
    #[error("the journal has no index while it cannot be written")]
    Unindexed,
    #[error("the controller has stopped")]
    Stopped,
}

pub(crate) struct Writer {
    ledger: Ledger,
    volume: Volume,
    /// Of the span being written.
    indexer: Option<Indexer>,
    seed: u64,
    /// Appended, and not handed out yet.
    entries: Vec<Entry>,
    /// Appended, and not flushed yet.
    orders: Vec<Order>,
    /// The instances as the launcher was last told of them.
    listing: Listing,
    next_resume: Timestamp,
    failure: Option<tenon_journal::Error>,
    /// False while the journal does not say that this controller has started.
    is_announced: bool,
    retention: Retention,
    retained: Retained,
    span_began: Timestamp,
    /// The open span has reached its age or its size on disk.
    span_is_due: bool,
}

impl Writer {
    /// Opens a new epoch, and gives the actors that start it. Pods need nodes whether or not the journal can say so, so
    /// only a directory that is not this controller's is an error.
    pub fn open(
        setup: Setup,
        disk: Option<Disk>,
        retention: Retention,
        now: Timestamp,
    ) -> Result<(Self, [Machine; 5]), StartError> {
        let mut volume = Volume { directory: setup.journal.map(JournalDirectory::new), files: None, disk };
        let (recovered, unopened) = match volume.open_files() {
            Ok(recovered) => (recovered, None),
            Err(error) if is_refusal(&error) => return Err(error.into()),
            Err(error) => (None, Some(error)),
        };
        let inheritance = recovered.or_else(|| volume.disk.as_ref().map(Disk::bequest)).unwrap_or_default();
        let position = volume.last_position();
        let ledger = Ledger::new(ClusterView::new(Arc::new(setup.settings), setup.catalog), position, inheritance);
        // The same seed must not give the same names again after a restart.
        let seed = Seed::new(&[setup.seed, now.0.cast_unsigned()]).draw();
        let machines = Machine::all(seed);
        let mut retained = Retained::default();
        let snapshot = Snapshot::new(ledger.image(), &machines);
        let failure = unopened.or_else(|| {
            let begun = volume.begin_span(position + 1, &snapshot).or_else(|error| {
                let mut files = volume.files.iter_mut();
                files.try_for_each(|files| retention.apply(files, &mut retained)).map_err(|_| error)?;
                volume.begin_span(position + 1, &snapshot)
            });
            begun.err()
        });
        let indexer = volume.files.is_some().then(|| Indexer::of_ledger(&ledger, position + 1));
        let mut writer = Self {
            ledger,
            volume,
            indexer,
            seed,
            entries: Vec::new(),
            orders: Vec::new(),
            listing: Listing::default(),
            next_resume: now,
            failure: None,
            is_announced: failure.is_none(),
            retention,
            retained,
            span_began: now,
            span_is_due: false,
        };
        match failure {
            Some(error) => writer.fail(now, error),
            None => writer.observe(now, None, Message::EpochOpened { seed, after_gap: false }),
        }
        writer.drop_old_spans();
        Ok((writer, machines))
    }

    pub fn view(&self) -> &ClusterView {
        self.ledger.view()
    }

    /// Of the last record.
    pub fn time(&self) -> Timestamp {
        self.ledger.time()
    }

    pub fn is_synced(&self) -> bool {
        self.ledger.is_synced()
    }

    pub fn observe(&mut self, now: Timestamp, cause: Option<Position>, message: Message) {
        // The actors hear nothing until the first lists are whole.
        let unheard_failure = self.ledger.journal_failed() && message == Message::Fact(Fact::Synced);
        self.append(now, Author::World, cause, vec![message]);
        if unheard_failure {
            self.observe(now, None, Message::JournalFailed);
        }
    }

    pub fn report(&mut self, now: Timestamp, order: &Order, outcome: Outcome) {
        let outcome = if order.ticket.actor == ActorId::Launcher { self.listing.condense(outcome) } else { outcome };
        self.observe(now, Some(order.position), Message::Outcome(order.ticket, outcome));
    }

    /// Appends the outputs of one step, all or none.
    pub fn append(&mut self, now: Timestamp, author: Author, cause: Option<Position>, messages: Vec<Message>) {
        let mut records = Vec::with_capacity(messages.len());
        for message in messages {
            let entry = self.ledger.accept(bounded(self.ledger.sequence(now, author, cause, message)));
            let record = entry.record.clone();
            crate::logs::log(&record);
            if let Message::Effect(ticket, effect) = &record.message {
                self.orders.push(Order { ticket: *ticket, position: record.position, effect: effect.clone() });
            }
            if let Some(indexer) = self.indexer.as_mut().filter(|_| !self.ledger.journal_failed()) {
                indexer.read(&record);
            }
            self.entries.push(entry);
            records.push(record);
        }
        if !records.is_empty() {
            self.write(now, |volume| volume.append(records));
        }
    }

    fn write(&mut self, now: Timestamp, action: impl FnOnce(&mut Volume) -> Result<(), tenon_journal::Error>) {
        if self.failure.is_none()
            && let Err(error) = action(&mut self.volume)
        {
            self.fail(now, error);
        }
    }

    fn fail(&mut self, now: Timestamp, error: tenon_journal::Error) {
        tracing::error!(%error, "the journal cannot be written; voluntary disruption stops until it can");
        self.failure = Some(error);
        self.next_resume = now + RESUME_INTERVAL;
        self.observe(now, None, Message::JournalFailed);
    }

    pub fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    pub fn take_entries(&mut self) -> Vec<Entry> {
        std::mem::take(&mut self.entries)
    }

    pub fn has_orders(&self) -> bool {
        !self.orders.is_empty()
    }

    pub fn flush(&mut self, now: Timestamp) {
        self.write(now, Volume::flush);
    }

    /// Flushes, and gives the effects that may now start.
    pub fn release_orders(&mut self, now: Timestamp) -> Vec<Order> {
        self.flush(now);
        let unrecorded = self.ledger.journal_failed();
        let (barred, orders): (Vec<_>, _) = std::mem::take(&mut self.orders).into_iter().partition(|order| {
            let deletes = matches!(*order.effect, Effect::Cluster(ClusterEffect::DeleteClaim(_)));
            unrecorded && deletes && order.ticket.actor == ActorId::Disruptor
        });
        for order in &barred {
            self.report(now, order, Outcome::Refused("the journal cannot be written".into()));
        }
        orders
    }

    pub fn next_alarm(&self) -> Option<Timestamp> {
        self.ledger.next_alarm().map(|(time, _)| time)
    }

    pub fn ring_alarms(&mut self, now: Timestamp) {
        while let Some((_, actor)) = self.ledger.next_alarm().filter(|(time, _)| *time <= now) {
            self.observe(now, None, Message::Wake(actor));
        }
    }

    pub fn wants_snapshot(&self, now: Timestamp) -> bool {
        match &self.volume.files {
            _ if self.ledger.journal_failed() => now >= self.next_resume,
            Some(journal) => self.span_is_due || journal.span_bytes() >= self.retention.span_record_bytes(),
            None => {
                let most = SIMULATED_SPAN_RECORDS.max(4 * self.view().pods.len());
                self.volume.disk.as_ref().is_some_and(|disk| disk.open_records() >= most)
            }
        }
    }

    /// Starts a span, or resumes writing after a failure. Every actor must have answered every record.
    pub fn snapshot(&mut self, now: Timestamp, machines: &[Machine]) {
        self.observe(now, None, Message::CaughtUp);
        self.seal(now);
        if self.open_late().is_err() {
            self.next_resume = now + RESUME_INTERVAL;
            return self.drop_old_spans();
        }
        let snapshot = Snapshot::new(self.ledger.image(), machines);
        let position = self.ledger.position() + 1;
        self.indexer = self
            .volume
            .files
            .is_some()
            .then(|| Indexer::of_ledger(&self.ledger, position).with_reasons(&snapshot.reasons));
        if !self.ledger.journal_failed() {
            self.write(now, |volume| volume.begin_span(position, &snapshot));
        } else if self.volume.begin_span(position, &snapshot).is_ok() {
            self.failure = None;
            let after_gap = std::mem::replace(&mut self.is_announced, true);
            self.observe(now, None, Message::EpochOpened { seed: self.seed, after_gap });
        }
        (self.next_resume, self.span_began, self.span_is_due) = (now + RESUME_INTERVAL, now, false);
        self.drop_old_spans();
    }

    /// Opens a journal that could not be opened at the start, and moves on past the positions that it has used.
    fn open_late(&mut self) -> Result<(), tenon_journal::Error> {
        if self.volume.open_files()?.is_some() {
            let position = self.ledger.position().max(self.volume.last_position());
            let (time, message) = (self.ledger.time(), Message::CaughtUp);
            self.ledger.fold(&Record { position, time, author: Author::World, cause: None, message });
        }
        Ok(())
    }

    fn seal(&mut self, now: Timestamp) {
        self.flush(now);
        let journal = self.volume.files.as_mut().filter(|_| !self.ledger.journal_failed());
        if let Some((journal, indexer)) = journal.zip(self.indexer.as_ref())
            && let Err(error) = journal.seal(indexer.chapter().encode())
        {
            tracing::warn!(%error, "could not index a span of the journal, which makes it slower to read");
        }
    }

    pub fn set_retention(&mut self, retention: Retention) {
        self.retention = retention;
        self.drop_old_spans();
    }

    /// Also while the journal cannot be written, since a lack of room may be why.
    fn drop_old_spans(&mut self) {
        match self.volume.directory.as_ref().map(|it| it.retain_set_aside(self.retention.set_aside_limit())) {
            Some(Ok(set_aside)) => self.retained.set_aside = set_aside,
            Some(Err(error)) => tracing::warn!(%error, "could not drop a journal that was set aside"),
            None => {}
        }
        if let Some(Err(error)) = self.volume.files.as_mut().map(|it| self.retention.apply(it, &mut self.retained)) {
            tracing::warn!(%error, "could not drop old spans of the journal");
        }
    }

    /// Looks at the disk, and ends the open span if it is old or large. A simulation never does, so that its spans
    /// depend on its records alone.
    pub fn measure(&mut self, now: Timestamp) -> Option<JournalState> {
        let Retained { disk, budget, damaged_spans, set_aside } = self.retained;
        self.volume.directory.as_ref()?;
        let grown =
            self.volume.files.as_ref().map_or(0, |files| files.span_disk_bytes()).saturating_sub(disk.last_span);
        let age = std::time::Duration::from_millis((now - self.span_began).0.unsigned_abs());
        self.span_is_due = grown > self.retained.growth() || age >= self.retention.span_age();
        let (writable, bytes) = (!self.ledger.journal_failed(), disk.journal.saturating_add(grown));
        Some(JournalState { writable, bytes, max_bytes: budget, damaged_spans, set_aside })
    }

    pub fn reader(&mut self) -> Result<Reader, ReadError> {
        let absence = self.absence();
        Ok(self.volume.files.as_mut().ok_or(absence)?.reader()?)
    }

    fn absence(&self) -> ReadError {
        if self.volume.directory.is_some() { ReadError::Unopened } else { ReadError::NoJournal }
    }

    /// The spans that are closed, and the chapter of the one that is not.
    pub fn chapters(&self) -> Result<(Reader, Chapter), ReadError> {
        let (journal, indexer) = self.volume.files.as_ref().zip(self.indexer.as_ref()).ok_or(self.absence())?;
        if self.ledger.journal_failed() {
            return Err(ReadError::Unindexed);
        }
        Ok((journal.closed_spans()?, indexer.chapter()))
    }

    /// Every actor must have answered every record.
    pub fn close(&mut self, now: Timestamp) -> Result<(), StartError> {
        self.observe(now, None, Message::CaughtUp);
        self.seal(now);
        self.failure.take().map_or(Ok(()), |error| Err(error.into()))
    }
}
