//! From paths and bytes to documents.

use std::fs;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::{Path, PathBuf};

use tenon_model::Name;

use super::error::UNRENDERED;
use super::tree::{Sink, Tree};
use super::{ManifestError, json, yaml};

/// How much of a file is looked at to tell JSON from YAML.
const HEAD: usize = 1 << 20;
/// A dump of 150,000 pods with their managed fields takes about half of this.
const MOST_BYTES: u64 = 4 << 30;
/// For what is held whole: a line of YAML, or a text in UTF-16.
const MOST_HELD: u64 = 512 << 20;

fn too_large(what: &str, limit: u64) -> io::Error {
    io::Error::other(format!("{what} is over the limit of {} MiB", limit >> 20))
}

/// What messages call a path.
pub fn source_name(path: &Path) -> Name {
    if path == Path::new("-") { "stdin".into() } else { path.display().to_string().into() }
}

pub fn read_path(path: &Path, sink: Sink<'_>) -> Result<(), ManifestError> {
    let name = source_name(path);
    if path == Path::new("-") {
        return read(&name, io::stdin().lock(), sink);
    }
    let unreadable = |error| unreadable(&name, &error);
    if !path.is_dir() {
        if path.metadata().is_ok_and(|file| file.len() > MOST_BYTES) {
            return Err(unreadable(too_large("it", MOST_BYTES)));
        }
        return read(&name, fs::File::open(path).map_err(unreadable)?, sink);
    }
    let files = manifests_in(path).map_err(unreadable)?;
    if files.is_empty() {
        return Err(ManifestError::at(&name, 0, "the directory has no .yaml, .yml or .json file"));
    }
    files.iter().try_for_each(|file| read_path(file, sink))
}

fn unreadable(name: &Name, error: &io::Error) -> ManifestError {
    ManifestError::at(name, 0, format_args!("cannot be read: {error}"))
}

/// Like kubectl, it does not go into subdirectories.
fn manifests_in(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| {
        let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        [".yaml", ".yml", ".json"].iter().any(|end| name.ends_with(end)) && !name.starts_with('.') && !file.is_dir()
    });
    files.sort();
    Ok(files)
}

pub fn read(name: &Name, mut input: impl Read, sink: Sink<'_>) -> Result<(), ManifestError> {
    let (head, is_whole) = decoded_head(&mut input).map_err(|error| unreadable(name, &error))?;
    if head.contains(&0) {
        return Err(ManifestError::at(name, 0, "is not YAML or JSON text in UTF-8 or UTF-16"));
    }
    let is_json = json::is_json(&head, is_whole);
    let templated = lines_with_braces(&head);
    // A terminal would wait for a second end of input.
    let text = BufReader::new(Cursor::new(head).chain(input.take(if is_whole { 0 } else { u64::MAX })));
    let mut tree = Tree::new(name, sink);
    if is_json {
        return json::parse(text, &mut tree);
    }
    yaml::parse(BufReader::new(CleanLines { text, line: Cursor::default() }), &mut tree).map_err(|mut error| {
        if templated.contains(&error.location.line) && !error.message.contains(UNRENDERED) {
            error.message = format!("{}; {UNRENDERED}", error.message);
        }
        error
    })
}

/// Those that may hold a Go template's action, from 1.
fn lines_with_braces(text: &[u8]) -> Vec<usize> {
    let lines = text.split(|byte| *byte == b'\n').zip(1..);
    lines.filter(|(line, _)| line.windows(2).any(|pair| pair == b"{{")).map(|(_, number)| number).collect()
}

/// Text in which every line is UTF-8 and has its end. Bytes of another encoding can only be in comments and free
/// text, which change no plan.
struct CleanLines<R> {
    text: R,
    line: Cursor<Vec<u8>>,
}

impl<R: BufRead> Read for CleanLines<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut raw = Vec::new();
        if self.line.fill_buf()?.is_empty() && self.text.by_ref().take(MOST_HELD).read_until(b'\n', &mut raw)? > 0 {
            if raw.len() as u64 >= MOST_HELD {
                return Err(too_large("a line", MOST_HELD));
            }
            // Files that were joined with `cat` have byte order marks inside.
            let text = String::from_utf8_lossy(&raw);
            self.line = Cursor::new([text.trim_start_matches('\u{feff}').trim_end_matches('\n'), "\n"].concat().into());
        }
        self.line.read(buffer)
    }
}

/// The start of the text in UTF-8, and whether that is all of it. UTF-16, which PowerShell writes, is read whole.
fn decoded_head(input: &mut impl Read) -> io::Result<(Vec<u8>, bool)> {
    let mut head = Vec::new();
    let is_whole = input.by_ref().take(HEAD as u64).read_to_end(&mut head)? < HEAD;
    let unit: fn([u8; 2]) -> u16 = match head[..] {
        [0xff, 0xfe, ..] | [1..=127, 0, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] | [0, 1..=127, ..] => u16::from_be_bytes,
        [0xef, 0xbb, 0xbf, ..] => return Ok((head.split_off(3), is_whole)),
        _ => return Ok((head, is_whole)),
    };
    if !is_whole && input.by_ref().take(MOST_HELD).read_to_end(&mut head)? as u64 >= MOST_HELD {
        return Err(too_large("a text in UTF-16", MOST_HELD));
    }
    let units: Vec<u16> = head.as_chunks().0.iter().map(|pair| unit(*pair)).collect();
    Ok((String::from_utf16_lossy(&units).trim_start_matches('\u{feff}').into(), true))
}
