//! The index of a span: the few bytes of it that `explain`, `audit` and `ui` read.
//!
//! It is derived from the span alone. The writer stores it when it closes the span, and a reader makes up for one that
//! is missing or that it cannot read, so it can change without a new format.

mod encoding;
mod indexer;
mod note;

use std::sync::Arc;

use bincode::config::standard;
use serde::{Deserialize, Serialize};
use tenon_journal::{Error, Reader, Span};
use tenon_model::{Catalog, CatalogChange, Settings, Timestamp};

pub use indexer::Indexer;
pub use note::{Call, ClaimNote, MachineNote, NodeNote, Note, PodNote};

use crate::format::Snapshot;
use crate::message::{Position, Record};
use encoding::take;

/// No LZ4 block grows by more.
const MOST_EXPANSION: usize = 255;
/// Many times the notes on a full span and on 150,000 pods.
const MOST_UNPACKED_BYTES: usize = 1 << 30;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub position: Position,
    pub time: Timestamp,
}

/// The notes on one span, or on the archive, compressed.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Chapter {
    pub first_position: Position,
    /// The seed of the epoch that it opens, if it opens one.
    pub(crate) epoch: Option<u64>,
    /// It starts from nothing, as an epoch does and every span of a standby.
    pub blank: bool,
    /// The time of its first record.
    pub started: Option<Timestamp>,
    /// When it first had something to tell. A standby opens its epoch long before that.
    pub active_from: Option<Timestamp>,
    /// Its last record.
    pub last: Option<Stamp>,
    scene: Arc<[u8]>,
    catalog_changes: Arc<[u8]>,
    #[serde(with = "serde_bytes")]
    baseline: Vec<u8>,
    #[serde(with = "serde_bytes")]
    notes: Vec<u8>,
}

/// Notes, ready to be read.
pub struct Notes(Vec<u8>);

/// A journal's chapters up to its first damage, if it has any.
pub struct Chapters {
    pub chapters: Vec<Chapter>,
    pub verdict: Result<(), Error>,
}

impl Chapter {
    /// Whether a controller started before it. One that started on a full disk has the cluster listed already.
    pub fn follows_a_start(&self) -> bool {
        self.blank || self.epoch.is_some()
    }

    /// The settings and the catalogue as of a position in the span. The archive has none.
    pub fn scene(&self, position: Position) -> Option<(Settings, Catalog)> {
        let (settings, mut catalog): (Settings, Catalog) = take(&mut &unpack(&self.scene)[..])?;
        let changes = unpack(&self.catalog_changes);
        let changes = decode_each::<(Position, CatalogChange)>(&changes);
        changes.take_while(|(at, _)| *at <= position).for_each(|(_, change)| catalog.apply(&change));
        Some((settings, catalog))
    }

    /// Enough for [`Self::scene`].
    pub fn only_scene(&self) -> Self {
        Self { scene: self.scene.clone(), catalog_changes: self.catalog_changes.clone(), ..Self::default() }
    }

    /// What there was before its first record.
    pub fn baseline(&self) -> Notes {
        Notes(unpack(&self.baseline))
    }

    pub fn notes(&self) -> Notes {
        Notes(unpack(&self.notes))
    }

    /// For a reader that already has the start of this chapter, which [`Self::extend`] then brings up to date.
    pub fn without_start(self) -> Self {
        Self { scene: Arc::default(), baseline: Vec::new(), ..self }
    }

    /// Takes over a later state of the same chapter. Returns false if it is another chapter.
    pub fn extend(&mut self, later: Self) -> bool {
        let same = self.is_same_span(&later);
        if same {
            let (scene, baseline) = (std::mem::take(&mut self.scene), std::mem::take(&mut self.baseline));
            *self = Self { scene, baseline, ..later };
        }
        same
    }

    pub fn is_same_span(&self, other: &Self) -> bool {
        (self.first_position, self.epoch, self.started) == (other.first_position, other.epoch, other.started)
    }
}

impl Notes {
    pub fn iter(&self) -> impl Iterator<Item = (Stamp, Note<'_>)> {
        decode_each(&self.0)
    }
}

impl Chapters {
    /// Those that start at or after a position.
    pub fn read(reader: &Reader, from: Position) -> Self {
        let mut archive = Indexer::new(0, None, std::iter::empty());
        let archived = (from == 0).then(|| reader.archived::<Record>()).into_iter().flatten();
        let verdict = archived.into_iter().try_for_each(|record| record.map(|record| archive.read(&record)));
        let mut chapters: Vec<_> = Some(archive.chapter()).filter(|it| it.last.is_some()).into_iter().collect();
        if verdict.is_err() {
            return Self { chapters, verdict };
        }
        let stored = |index: &[u8]| Chapter::decode_all(index)?.pop();
        let (spans, verdict) = reader.summaries(from, stored, index_span);
        chapters.extend(spans.into_iter().filter(|chapter| chapter.first_position >= from));
        Self { chapters, verdict }
    }
}

/// The chapter of as much of a span as can be read.
pub fn index_span(span: &Span) -> (Chapter, Result<(), Error>) {
    let (reasons, view) = match span.snapshot::<Snapshot>() {
        Ok(snapshot) => (snapshot.reasons, snapshot.ledger.view),
        Err(error) => return (Chapter::default(), Err(error)),
    };
    let mut indexer =
        Indexer::new(span.first_position(), Some((&view.settings, &view.catalog)), view.objects.into_iter())
            .with_reasons(&reasons);
    let verdict = span.records::<Record>().try_for_each(|record| record.map(|record| indexer.read(&record)));
    (indexer.chapter(), verdict)
}

fn encode_into(value: &impl Serialize, out: &mut Vec<u8>) {
    // Encoding plain data into memory cannot fail.
    _ = bincode::serde::encode_into_std_write(value, out, standard());
}

fn decode_each<'a, T: Deserialize<'a>>(mut bytes: &'a [u8]) -> impl Iterator<Item = T> {
    std::iter::from_fn(move || take(&mut bytes))
}

fn pack(bytes: &[u8]) -> Vec<u8> {
    lz4_flex::compress_prepend_size(bytes)
}

fn unpack(packed: &[u8]) -> Vec<u8> {
    let claimed = lz4_flex::block::uncompressed_size(packed).ok();
    let most = |block: &[u8]| block.len().saturating_mul(MOST_EXPANSION).min(MOST_UNPACKED_BYTES);
    let plausible = claimed.filter(|(length, block)| *length <= most(block));
    plausible.and_then(|(length, block)| lz4_flex::decompress(block, length).ok()).unwrap_or_default()
}
