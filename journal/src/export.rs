//! A journal as one file: the header line, the tip, then the archives and the spans, each span after its index.
//!
//! Each of those parts is a tag (1 byte), its span's number and its length (8 each, little-endian), and its entries.

mod compose;

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use tempfile::NamedTempFile;

use crate::directory::{Directory, TIP_BYTES, decode_tip, encode_tip};
use crate::entry::Region;
use crate::error::IoContext;
use crate::header::Header;
use crate::index::{Index, fingerprint};
use crate::reader::{Contents, Part, Source};
use crate::span::Mark;
use crate::{Error, Reader, Span, scratch};
pub use compose::Composer;

const ARCHIVE: u8 = b'A';
const INDEX: u8 = b'I';
const SPAN: u8 = b'S';
const DRAFT_PREFIX: &str = ".tenon-export-";

/// A file beside `to`, to take its place once it is whole, and its lock.
fn draft(to: &Path) -> Result<(NamedTempFile, File), Error> {
    let folder = to.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    if to.symlink_metadata().is_ok_and(|existing| !existing.is_file()) {
        return Err(io::Error::other("it exists, and is not a regular file")).cannot("write", to);
    }
    if Directory(folder.into()).has_header() {
        return Err(io::Error::other("it is inside a journal directory")).cannot("write", to);
    }
    scratch::remove_abandoned(folder, DRAFT_PREFIX);
    scratch::create_locked(|| tempfile::Builder::new().prefix(DRAFT_PREFIX).tempfile_in(folder)).cannot("write", to)
}

pub fn write(
    reader: &Reader,
    contents: &Contents,
    to: &Path,
    make_index: impl Fn(&Span) -> Option<Vec<u8>>,
) -> Result<(), Error> {
    let (mut file, _lock) = draft(to)?;
    let mut out = BufWriter::with_capacity(64 << 10, file.as_file_mut());
    out.write_all(contents.header.line().as_bytes()).cannot("write", to)?;
    // Without a tip, the spans end in an error below.
    encode_tip(contents.tip.unwrap_or_else(Mark::origin)).and_then(|tip| out.write_all(&tip)).cannot("write", to)?;
    for archive in reader.archives() {
        write_part(ARCHIVE, archive?, &mut out).cannot("write", to)?;
    }
    for (place, span) in reader.chained_spans().enumerate() {
        let span = span?;
        if let Some(index) = reader.parts().get(place).and_then(|part| reader.fitting_index(part)) {
            write_index(index, &span, &mut out).cannot("write", to)?;
        } else if let Some(contents) = make_index(&span) {
            let index = Index { extent: span.extent()?, fingerprint: 0, contents };
            write_index(index, &span, &mut out).cannot("write", to)?;
        }
        write_part(SPAN, span, &mut out).cannot("write", to)?;
    }
    out.into_inner().map_err(io::Error::from).and_then(|file| file.sync_all()).cannot("write", to)?;
    file.persist(to).map(drop).map_err(io::Error::from).cannot("write", to)
}

fn write_part(tag: u8, mut span: Span, out: &mut impl Write) -> io::Result<()> {
    write_label(tag, span.number, span.region.length, out)?;
    io::copy(&mut span.region, out).map(drop)
}

fn write_index(index: Index, span: &Span, out: &mut impl Write) -> io::Result<()> {
    let bytes = Index { fingerprint: fingerprint(&Source::Region(span.region.clone()))?, ..index }.encode()?;
    write_label(INDEX, span.number, bytes.len() as u64, out)?;
    out.write_all(&bytes)
}

fn write_label(tag: u8, number: u64, length: u64, out: &mut impl Write) -> io::Result<()> {
    out.write_all(&[tag])?;
    out.write_all(&number.to_le_bytes())?;
    out.write_all(&length.to_le_bytes())
}

pub fn read(file: File, path: &Path, newest_format: u32) -> Result<Contents, Error> {
    let mut rest = Region::whole(file).cannot("read", path)?;
    let header = Header::read(rest.clone(), path, newest_format)?;
    split_off(&mut rest, header.line().len() as u64);
    let tip = take::<TIP_BYTES>(&mut rest).cannot("read", path)?;
    let tip = decode_tip(&tip.ok_or_else(|| Error::damaged(path, None, "its start was cut short"))?);

    // What comes before any damage stays readable, so the damage is only noted here.
    let mut contents = Contents { header, tip, archives: Vec::new(), spans: Vec::new(), ragged: false };
    let (mut last, mut index) = (0, None);
    while rest.length > 0 && !contents.ragged {
        let tag = take::<1>(&mut rest).cannot("read", path)?;
        let number = take(&mut rest).cannot("read", path)?.map(u64::from_le_bytes).filter(|number| *number > last);
        let length = take(&mut rest).cannot("read", path)?.map(u64::from_le_bytes).filter(|length| *length > 0);
        let (Some([tag @ (ARCHIVE | INDEX | SPAN)]), Some(number), Some(length)) = (tag, number, length) else {
            contents.ragged = true;
            break;
        };
        contents.ragged = length > rest.length || (last > 0 && number - 1 != last);
        let source = Source::Region(split_off(&mut rest, length));
        let before: Option<(u64, Source)> = index.take();
        contents.ragged |= before.as_ref().is_some_and(|(of, _)| (tag, *of) != (SPAN, number));
        if tag == INDEX {
            index = Some((number, source));
            continue;
        }
        last = number;
        let parts = if tag == ARCHIVE { &mut contents.archives } else { &mut contents.spans };
        parts.push(Part { number, source, index: before.map(|(_, index)| index) });
    }
    contents.ragged |= index.is_some();
    Ok(contents)
}

fn split_off(rest: &mut Region, length: u64) -> Region {
    let front = Region { length: length.min(rest.length), ..rest.clone() };
    rest.offset += front.length;
    rest.length -= front.length;
    front
}

fn take<const N: usize>(rest: &mut Region) -> io::Result<Option<[u8; N]>> {
    let mut bytes = [0; N];
    if rest.length < N as u64 { Ok(None) } else { rest.read_exact(&mut bytes).map(|()| Some(bytes)) }
}
