//! From paths and bytes to documents.

use std::fs;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::{Path, PathBuf};

use tenon_model::Name;

use super::tree::{Sink, Tree};
use super::{ManifestError, json, yaml};

/// How much of a file is looked at to tell JSON from YAML.
const HEAD: usize = 1 << 20;

pub fn read_path(path: &Path, sink: Sink<'_>) -> Result<(), ManifestError> {
    if path == Path::new("-") {
        return read(&"stdin".into(), io::stdin().lock(), sink);
    }
    let name: Name = path.display().to_string().into();
    let unreadable = |error| unreadable(&name, &error);
    if !path.is_dir() {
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
    // A terminal would wait for a second end of input.
    let mut text = BufReader::new(Cursor::new(head).chain(input.take(if is_whole { 0 } else { u64::MAX })));
    let mut tree = Tree::new(name, sink);
    if is_json {
        return json::parse(text, &mut tree);
    }
    let mut failure = None;
    let lines = std::iter::from_fn(|| next_line(&mut text).unwrap_or_else(|error| failure.replace(error).and(None)));
    let parsed = yaml::parse(lines.fuse().flatten(), &mut tree);
    failure.map_or(parsed, |error| Err(unreadable(name, &error)))
}

/// Bytes that are not UTF-8 can only be in comments and free text, which change no plan.
fn next_line(text: &mut impl BufRead) -> io::Result<Option<Vec<char>>> {
    let mut line = Vec::new();
    let length = text.read_until(b'\n', &mut line)?;
    // Files that were joined with `cat` have byte order marks inside.
    Ok((length > 0).then(|| String::from_utf8_lossy(&line).trim_start_matches('\u{feff}').chars().collect()))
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
    if !is_whole {
        input.read_to_end(&mut head)?;
    }
    let units: Vec<u16> = head.as_chunks().0.iter().map(|pair| unit(*pair)).collect();
    Ok((String::from_utf16_lossy(&units).trim_start_matches('\u{feff}').into(), true))
}
