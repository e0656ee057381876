//! Indexes: what the writer noted about a closed span, so that a reader need not decode it.
//!
//! An index holds a CRC of its span as stored. That is checked at the speed of reading, and where it fails the span is
//! read entry by entry, which finds the place of the damage.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde::{Deserialize, Serialize};

use crate::entry::{Checksum, Entries, Fault, Kind, MOST_ENTRY_BYTES, Region, within};
use crate::error::IoContext;
use crate::reader::{Part, Source};
use crate::span::Mark;
use crate::{Error, Reader, Span, codec};

/// Each may hold a sled database open, so more would cost more memory than they save time.
const MOST_THREADS: usize = 3;

/// Where a span lies in the chain.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Extent {
    pub previous: Mark,
    pub first_position: u64,
    pub end: Mark,
}

pub(crate) struct Index {
    pub extent: Extent,
    pub fingerprint: u32,
    pub contents: Vec<u8>,
}

impl Index {
    pub fn encode(&self) -> io::Result<Vec<u8>> {
        within("an index", self.contents.len(), MOST_ENTRY_BYTES)?;
        let (mut checksum, mut bytes) = (Checksum::default(), Vec::new());
        checksum.write(Kind::Head, &codec::encode(&(self.extent, self.fingerprint))?, &mut bytes);
        checksum.write(Kind::Index, &self.contents, &mut bytes);
        Ok(bytes)
    }

    fn decode(region: Region) -> Result<Self, Fault> {
        let mut entries = Entries::new(region);
        let head = entries.advance()?.and_then(|_| codec::decode(&entries.bytes).ok());
        let contents = entries.advance()?.map(|_| std::mem::take(&mut entries.bytes));
        match (head, contents, entries.advance()?) {
            (Some((extent, fingerprint)), Some(contents), None) => Ok(Self { extent, fingerprint, contents }),
            _ => Err(Fault::Damage("it is not an index")),
        }
    }
}

pub(crate) fn fingerprint(source: &Source) -> io::Result<u32> {
    let mut hasher = crc32fast::Hasher::new();
    match source {
        Source::Database(path) | Source::File(path) => add_files(path, &mut hasher)?,
        Source::Region(region) => add_bytes(region.clone(), &mut hasher)?,
    }
    Ok(hasher.finalize())
}

fn add_files(path: &Path, hasher: &mut crc32fast::Hasher) -> io::Result<()> {
    if path.is_file() {
        return add_bytes(File::open(path)?, hasher);
    }
    let mut names = fs::read_dir(path)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
    names.sort();
    // An empty folder counts for nothing, since some ways of copying leave it out.
    names.into_iter().try_for_each(|name| add_files(&path.join(name), hasher))
}

fn add_bytes(mut input: impl Read, hasher: &mut crc32fast::Hasher) -> io::Result<()> {
    let mut buffer = vec![0; 128 << 10];
    loop {
        match input.read(&mut buffer)? {
            0 => return Ok(()),
            length => hasher.update(&buffer[..length]),
        }
    }
}

/// What came of one span.
struct Summary<T> {
    value: Option<T>,
    extent: Result<Extent, Error>,
}

impl Reader {
    /// One value for each span that starts at or after `from`, oldest first, up to and into the first damage.
    ///
    /// `indexed` makes it of the span's index. Where there is none that fits, `read` makes it of as much of the span
    /// as can be read.
    pub fn summaries<T: Send>(
        &self,
        from: u64,
        indexed: impl Fn(&[u8]) -> Option<T> + Sync,
        read: impl Fn(&Span) -> (T, Result<(), Error>) + Sync,
    ) -> (Vec<T>, Result<(), Error>) {
        let starts_early = |part: &&Part| {
            let index = (from > 1).then(|| self.stored_index(part).ok().flatten()).flatten();
            index.is_some_and(|index| index.extent.first_position < from)
        };
        let skipped = self.parts().iter().rposition(|part| starts_early(&part)).map_or(0, |last| last + 1);
        let parts = &self.parts()[skipped..];
        let summaries = in_parallel(parts, |part| self.summarize(part, &indexed, &read));

        let mut values = Vec::new();
        let mut before: Option<(&Part, Extent)> = None;
        let mut sound = true;
        for (part, summary) in parts.iter().zip(summaries) {
            sound = match (before, &summary.extent) {
                (None, _) => skipped > 0 || part.number == self.last_archived().saturating_add(1),
                (Some((part, before)), Ok(extent)) => {
                    self.reaches(part, before, extent.previous) && before.end.next_position <= extent.first_position
                }
                (Some((before, _)), Err(_)) => before.number.checked_add(1) == Some(part.number),
            };
            if !sound {
                break;
            }
            values.extend(summary.value);
            match summary.extent {
                Ok(extent) => before = Some((part, extent)),
                Err(Error::Damaged { position: None, path, detail }) => {
                    let position = before.map(|(_, before)| before.end.next_position);
                    let position = position.or((part.number == 1).then_some(1));
                    return (values, Err(Error::Damaged { path, position, detail }));
                }
                Err(error) => return (values, Err(error)),
            }
        }
        let whole = match before {
            Some((part, extent)) => self.tip().is_some_and(|tip| self.reaches(part, extent, tip)),
            None => skipped > 0 || self.tip().is_some_and(|tip| tip.span == self.last_archived()),
        };
        // The slow way knows how to name whatever is wrong.
        let verdict =
            if sound && whole { self.verify_indexes(parts) } else { self.spans().try_for_each(|it| it.map(drop)) };
        (values, verdict)
    }

    fn summarize<T>(
        &self,
        part: &Part,
        indexed: impl Fn(&[u8]) -> Option<T>,
        read: impl Fn(&Span) -> (T, Result<(), Error>),
    ) -> Summary<T> {
        if let Some(index) = self.fitting_index(part)
            && let Some(value) = indexed(&index.contents)
        {
            return Summary { value: Some(value), extent: Ok(index.extent) };
        }
        match self.load(part) {
            Ok(span) => {
                let (value, outcome) = read(&span);
                Summary { value: Some(value), extent: outcome.and_then(|()| span.extent()) }
            }
            Err(error) => Summary { value: None, extent: Err(error) },
        }
    }

    fn reaches(&self, part: &Part, extent: Extent, promised: Mark) -> bool {
        // After a crash or a failed write, a span holds more than was promised.
        extent.end == promised
            || (part.number == promised.span && self.load(part).and_then(|span| span.end(promised)).is_ok())
    }

    /// The contents of a span's index, if it has one that fits.
    pub fn index_of(&self, span: &Span) -> Option<Vec<u8>> {
        let part = self.parts().iter().find(|part| part.number == span.number)?;
        self.fitting_index(part).map(|index| index.contents)
    }

    /// The span's index, if the span is byte for byte as it was when that was written.
    pub(crate) fn fitting_index(&self, part: &Part) -> Option<Index> {
        let index = self.stored_index(part).ok()??;
        (index.extent.end.span == part.number && fingerprint(&part.source).ok()? == index.fingerprint).then_some(index)
    }

    pub(crate) fn verify_indexes(&self, parts: &[Part]) -> Result<(), Error> {
        parts.iter().try_for_each(|part| self.stored_index(part).map(drop))
    }

    fn stored_index(&self, part: &Part) -> Result<Option<Index>, Error> {
        let region = match &part.index {
            None | Some(Source::Database(_)) => return Ok(None),
            Some(Source::Region(region)) => region.clone(),
            Some(Source::File(path)) => match File::open(path).and_then(Region::whole) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
                other => other.cannot("read", path)?,
            },
        };
        match Index::decode(region) {
            Ok(index) => Ok(Some(index)),
            Err(Fault::Io(cause)) => Err(cause).cannot("read", self.path()),
            Err(Fault::Damage(_)) => {
                let detail = format!("the index of span {} was changed, which loses no record", part.number);
                Err(Error::damaged(self.path(), None, detail))
            }
        }
    }
}

fn in_parallel<T: Send>(parts: &[Part], work: impl Fn(&Part) -> T + Sync) -> Vec<T> {
    let taken = AtomicUsize::new(0);
    let worker = || {
        // From the end, since the last span is the likeliest to lack an index and take long.
        let next = || parts.iter().enumerate().rev().nth(taken.fetch_add(1, Ordering::Relaxed));
        std::iter::from_fn(next).map(|(place, part)| (place, work(part))).collect::<Vec<_>>()
    };
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS).min(parts.len());
    let mut results = std::thread::scope(|scope| {
        let others: Vec<_> = (1..threads).map(|_| scope.spawn(worker)).collect();
        let mut results = worker();
        for other in others {
            results.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_by_key(|(place, _)| *place);
    results.into_iter().map(|(_, result)| result).collect()
}
