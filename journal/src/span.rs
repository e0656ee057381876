//! One span, read back.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use crate::entry::{Checksum, Entries, Fault, Kind, MOST_JOINED_BYTES, Region, within};
use crate::index::Extent;
use crate::{DecodeError, Decoder, Error, Journaled, codec};

/// Says what wrote a span.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// The version of the journaled types.
    pub format: u32,
    /// The version of the code that decides.
    pub logic: u32,
    /// A description of the journaled types, by which a later format reads them.
    pub schema: String,
}

/// A point in the chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Mark {
    /// Spans are numbered from 1.
    pub span: u64,
    pub next_position: u64,
    pub checksum: Checksum,
}

impl Mark {
    pub fn origin() -> Self {
        Self { span: 0, next_position: 1, checksum: Checksum::default() }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Head {
    pub identity: Identity,
    pub first_position: u64,
    /// How much of the span before was known to be on disk. After a failed write, that span may hold more.
    pub previous: Mark,
}

/// A snapshot and the records that follow it.
#[derive(Clone)]
pub struct Span {
    journal: PathBuf,
    pub(crate) number: u64,
    pub(crate) head: Head,
    pub(crate) region: Region,
    /// Where it ends, once some cursor has verified all of it.
    end: Arc<OnceLock<Mark>>,
}

impl Span {
    pub(crate) fn open(journal: &Path, number: u64, region: Region) -> Result<Self, Error> {
        let mut entries = Entries::new(region.clone());
        let head = match entries.advance().map_err(|fault| explain(fault, journal, None))? {
            Some(Kind::Head) => codec::decode::<Head>(&entries.bytes).ok(),
            _ => None,
        };
        let head = head
            .filter(|head| head.previous.span.checked_add(1) == Some(number))
            .ok_or_else(|| Error::damaged(journal, None, format!("span {number} lacks its head")))?;
        Ok(Self { journal: journal.into(), number, head, region, end: Arc::default() })
    }

    pub fn identity(&self) -> &Identity {
        &self.head.identity
    }

    pub fn first_position(&self) -> u64 {
        self.head.first_position
    }

    pub fn snapshot<S: Journaled>(&self) -> Result<S, Error> {
        let mut cursor = self.cursor();
        let mut bytes = Vec::new();
        // Damage in the first record is no reason to withhold the snapshot, so an empty entry closes it.
        while let Some(kind) = cursor.advance()? {
            match kind {
                Kind::Head => {}
                Kind::Snapshot if !cursor.bytes().is_empty() => bytes.extend_from_slice(cursor.bytes()),
                _ => break,
            }
            within("a snapshot", bytes.len(), MOST_JOINED_BYTES)
                .map_err(|error| Error::damaged(&self.journal, Some(self.first_position()), error.to_string()))?;
        }
        self.decoder::<S>().and_then(|decoder| decoder.decode(S::NAME, &bytes)).map_err(|error| {
            Error::damaged(&self.journal, Some(self.first_position()), format!("a snapshot does not decode ({error})"))
        })
    }

    /// Ends after the first error.
    pub fn records<R: Journaled>(&self) -> impl Iterator<Item = Result<R, Error>> + use<R> {
        let (mut cursor, decoder) = (self.cursor(), self.decoder::<R>());
        until_error(move || if cursor.next_record()? { cursor.decode(&decoder).map(Some) } else { Ok(None) })
    }

    /// Whether it was written with the very types that this build has. The number alone does not tell, because a
    /// format changes until it is released.
    pub fn has_present_schema<T: Journaled>(&self) -> bool {
        self.identity().format == T::FORMAT && self.identity().schema == T::SCHEMA
    }

    pub(crate) fn decoder<T: Journaled>(&self) -> Result<Decoder, DecodeError> {
        if self.has_present_schema::<T>() { Ok(Decoder::PRESENT) } else { Decoder::for_schema(&self.identity().schema) }
    }

    /// Verifies the whole span, and that it reaches `promised`. sled takes damage for a torn write and silently drops
    /// the rest, so only a mark that is kept elsewhere shows such a loss.
    pub(crate) fn end(&self, promised: Mark) -> Result<Mark, Error> {
        if self.end.get() == Some(&promised) {
            return Ok(promised);
        }
        let mut cursor = self.cursor();
        let mut reached = false;
        while cursor.advance()?.is_some() {
            reached |= cursor.mark == promised;
        }
        let (position, detail) = match cursor.mark.next_position {
            _ if reached => return Ok(cursor.mark),
            next if next < promised.next_position => {
                (next, format!("the records from there to {} are lost", promised.next_position - 1))
            }
            _ => (self.first_position(), format!("span {} is not the one that was written", self.number)),
        };
        Err(Error::damaged(&self.journal, Some(position), detail))
    }

    pub(crate) fn next_position(&self) -> Result<u64, Error> {
        Ok(self.extent()?.end.next_position)
    }

    pub(crate) fn extent(&self) -> Result<Extent, Error> {
        let mut cursor = self.cursor();
        while self.end.get().is_none() && cursor.advance()?.is_some() {}
        let end = self.end.get().copied().unwrap_or(cursor.mark);
        Ok(Extent { previous: self.head.previous, first_position: self.first_position(), end })
    }

    pub(crate) fn cursor(&self) -> Cursor {
        Cursor {
            journal: self.journal.clone(),
            entries: Entries::new(self.region.clone()),
            mark: Mark { span: self.number, next_position: self.first_position(), checksum: Checksum::default() },
            end: self.end.clone(),
        }
    }
}

/// Walks a span's entries and counts positions.
pub(crate) struct Cursor {
    journal: PathBuf,
    entries: Entries,
    mark: Mark,
    end: Arc<OnceLock<Mark>>,
}

impl Cursor {
    pub fn advance(&mut self) -> Result<Option<Kind>, Error> {
        let position = Some(self.mark.next_position);
        let kind = self.entries.advance().map_err(|fault| explain(fault, &self.journal, position))?;
        self.mark.checksum = self.entries.checksum;
        self.mark.next_position = self.mark.next_position.saturating_add(u64::from(kind == Some(Kind::Record)));
        if kind.is_none() {
            _ = self.end.set(self.mark);
        }
        Ok(kind)
    }

    pub fn next_record(&mut self) -> Result<bool, Error> {
        while let Some(kind) = self.advance()? {
            if kind == Kind::Record {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.entries.bytes
    }

    pub fn decode<R: Journaled>(&self, decoder: &Result<Decoder, DecodeError>) -> Result<R, Error> {
        decoder.as_ref().map_err(Clone::clone).and_then(|decoder| decoder.decode(R::NAME, self.bytes())).map_err(
            |error| {
                let position = self.mark.next_position.saturating_sub(1);
                Error::damaged(&self.journal, Some(position), format!("the record does not decode ({error})"))
            },
        )
    }
}

fn explain(fault: Fault, journal: &Path, position: Option<u64>) -> Error {
    match fault {
        Fault::Damage(detail) => Error::damaged(journal, position, detail),
        Fault::Io(cause) => Error::Io { path: journal.into(), action: "read", cause },
    }
}

pub(crate) fn until_error<T>(
    mut next: impl FnMut() -> Result<Option<T>, Error>,
) -> impl Iterator<Item = Result<T, Error>> {
    let mut failed = false;
    std::iter::from_fn(move || if failed { None } else { next().inspect_err(|_| failed = true).transpose() }).fuse()
}
