//! From paths and bytes to documents.

use std::cell::Cell;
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
/// A text in UTF-16 is held whole.
const MOST_UTF16_BYTES: u64 = 512 << 20;
/// etcd takes no object above 1.5 MiB. A line of YAML is held whole, so it counts as one object.
const MOST_OBJECT_BYTES: u64 = 128 << 20;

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

/// A whole file of at most so many bytes, in any encoding and with any line ends that manifests may have.
pub fn read_text(path: &Path, most_bytes: u64) -> io::Result<String> {
    let (left, file) = (Cell::new(most_bytes), fs::File::open(path)?);
    let mut input = Limited { input: file, left: &left, what: "it", limit: most_bytes };
    let (mut text, is_whole) = decoded_head(&mut input)?;
    if text.contains(&0) {
        return Err(io::Error::other("it is not text in UTF-8 or UTF-16"));
    }
    if !is_whole {
        input.read_to_end(&mut text)?;
    }
    Ok(String::from_utf8_lossy(&text).replace("\r\n", "\n").replace('\r', "\n"))
}

/// Fails once more was read than is `left`. A pipe has no size to ask for.
struct Limited<'a, R> {
    input: R,
    left: &'a Cell<u64>,
    what: &'static str,
    limit: u64,
}

impl<R: Read> Read for Limited<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(buffer)?;
        self.left.set(self.left.get().checked_sub(length as u64).ok_or_else(|| too_large(self.what, self.limit))?);
        Ok(length)
    }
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

pub fn read(name: &Name, input: impl Read, sink: Sink<'_>) -> Result<(), ManifestError> {
    read_within(name, input, sink, [MOST_BYTES, MOST_OBJECT_BYTES])
}

fn read_within(name: &Name, input: impl Read, sink: Sink<'_>, limits: [u64; 2]) -> Result<(), ManifestError> {
    let ([in_all, in_object], [left_in_all, left_in_object]) = (limits, limits.map(Cell::new));
    let mut input = Limited { input, left: &left_in_all, what: "it", limit: in_all };
    let (head, is_whole) = decoded_head(&mut input).map_err(|error| unreadable(name, &error))?;
    if head.contains(&0) {
        return Err(ManifestError::at(name, 0, "is not YAML or JSON text in UTF-8 or UTF-16"));
    }
    let is_json = json::is_json(&head, is_whole);
    let templated = lines_with_braces(&head);
    // A terminal would wait for a second end of input.
    let input = Cursor::new(head).chain(input.take(if is_whole { 0 } else { u64::MAX }));
    let text = BufReader::new(Limited { input, left: &left_in_object, what: "one object", limit: in_object });
    let mut sink = |document| {
        left_in_object.set(in_object);
        sink(document)
    };
    let mut tree = Tree::new(name, &mut sink);
    if is_json {
        return json::parse(text, &mut tree);
    }
    let text = BufReader::new(CleanLines { text, line: Cursor::default() });
    yaml::parse(text, &mut tree, &templated).map_err(|mut error| {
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
        if self.line.fill_buf()?.is_empty() && self.text.read_until(b'\n', &mut raw)? > 0 {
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
    if !is_whole && input.by_ref().take(MOST_UTF16_BYTES).read_to_end(&mut head)? as u64 >= MOST_UTF16_BYTES {
        return Err(too_large("a text in UTF-16", MOST_UTF16_BYTES));
    }
    let units: Vec<u16> = head.as_chunks().0.iter().map(|pair| unit(*pair)).collect();
    Ok((String::from_utf16_lossy(&units).trim_start_matches('\u{feff}').into(), true))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcome(input: impl Read) -> Result<(), String> {
        read_within(&"input".into(), input, &mut |_| Ok(()), [3 << 20, 1 << 20]).map_err(|error| error.to_string())
    }

    #[test]
    fn input_without_end_is_refused_at_the_limit_of_an_object() {
        for start in ["a: ", "{\"a\": \""] {
            let error = outcome(start.as_bytes().chain(io::repeat(b'x'))).unwrap_err();
            assert!(error.contains("one object is over the limit of 1 MiB"), "{error}");
        }
    }

    #[test]
    fn the_items_of_a_list_count_one_by_one_and_together() {
        let item = format!("{{\"kind\": \"A\", \"a\": \"{}\"}},", "x".repeat(1 << 18));
        let list = |items| format!("{{\"items\": [{}{{}}]}}", item.repeat(items));
        assert_eq!(outcome(list(6).as_bytes()), Ok(()));
        assert!(outcome(list(13).as_bytes()).unwrap_err().contains("it is over the limit of 3 MiB"));
    }
}
