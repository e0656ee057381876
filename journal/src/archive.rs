//! Retention. Every dropped span leaves an archive: its head and the records that were worth keeping.

use std::fs;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use crate::directory::{Directory, size};
use crate::entry::{Checksum, Kind};
use crate::error::IoContext;
use crate::{Error, Reader, Span, codec};

const MAX_ARCHIVE_BYTES: u64 = 256 << 20;

pub fn retain<R: DeserializeOwned>(
    directory: &Directory,
    reader: &Reader,
    max_bytes: u64,
    mut keep: impl FnMut(&R) -> bool,
) -> Result<(), Error> {
    let spans: Vec<_> = reader.span_numbers().map(|number| directory.span(number)).collect();
    let mut loaded = reader.chained_spans();
    let mut oldest = None;
    for _ in 0..excess(&spans, max_bytes)? {
        // Loading the next span is what shows that this one is whole.
        let Some(span) = oldest.take().map(Ok).or_else(|| loaded.next()).transpose()? else { break };
        oldest = loaded.next().transpose()?;
        let path = directory.archive(span.number);
        let bytes = distil(&span, reader.format(), &mut keep, &path)?;
        directory.replace(&path, &bytes).cannot("write", &path)?;
    }

    // Once its archive is there, a span no longer counts. This also finishes what a crash interrupted.
    let archives = directory.archives()?;
    for number in directory.spans()?.into_iter().filter(|number| Some(number) <= archives.last()) {
        // A span need not have an index.
        _ = fs::remove_file(directory.index(number));
        fs::remove_dir_all(directory.span(number)).cannot("remove", &directory.span(number))?;
    }
    let archives: Vec<_> = archives.into_iter().map(|number| directory.archive(number)).collect();
    let excess = excess(&archives, MAX_ARCHIVE_BYTES)?;
    archives.iter().take(excess).try_for_each(|path| fs::remove_file(path).cannot("remove", path))
}

/// How many of the first must go for the rest to fit. The last always stays.
fn excess(paths: &[PathBuf], max_bytes: u64) -> Result<usize, Error> {
    let mut total = 0u64;
    for (index, path) in paths.iter().enumerate().rev() {
        total = total.saturating_add(size(path).cannot("measure", path)?);
        if total > max_bytes {
            return Ok((index + 1).min(paths.len() - 1));
        }
    }
    Ok(0)
}

fn distil<R: DeserializeOwned>(
    span: &Span,
    format: u32,
    mut keep: impl FnMut(&R) -> bool,
    path: &Path,
) -> Result<Vec<u8>, Error> {
    let (mut checksum, mut bytes) = (Checksum::default(), Vec::new());
    checksum.write(Kind::Head, &codec::encode(&span.head).cannot("write", path)?, &mut bytes);
    let mut cursor = span.cursor();
    while cursor.next_record()? {
        // Records of another format cannot be judged, so none of them is thrown away.
        if span.identity().format != format || keep(&cursor.decode()?) {
            checksum.write(Kind::Record, cursor.bytes(), &mut bytes);
        }
    }
    checksum.write(Kind::End, &[], &mut bytes);
    Ok(bytes)
}

pub fn verify(archive: &Span, journal: &Path) -> Result<(), Error> {
    let mut cursor = archive.cursor();
    let mut last = None;
    loop {
        match cursor.advance() {
            Ok(Some(kind)) => last = Some(kind),
            Ok(None) if last == Some(Kind::End) => return Ok(()),
            Ok(None) | Err(Error::Damaged { .. }) => {
                let detail = format!("the archive of span {} was changed or cut short", archive.number);
                return Err(Error::damaged(journal, Some(archive.first_position()), detail));
            }
            Err(other) => return Err(other),
        }
    }
}
