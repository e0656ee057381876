//! A journal that a release wrote opens, whole, in every later one. `tests/journals` keeps one of each format.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tenon_actors::{FORMAT_VERSION, LOGIC_VERSION};
use tenon_journal::Reader;

fn kept(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/journals").join(name)
}

fn json(command: &[&str], journal: &Path) -> Value {
    let output =
        Command::new(env!("CARGO_BIN_EXE_tenon")).args(command).arg(journal).args(["-o", "json"]).output().unwrap();
    assert!(output.status.success(), "tenon {command:?} {journal:?}: {}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

/// Later releases may add fields, but keep every one that was there.
fn contains(actual: &Value, released: &Value) -> bool {
    match (actual, released) {
        (Value::Object(actual), Value::Object(released)) => {
            released.iter().all(|(key, value)| actual.get(key).is_some_and(|actual| contains(actual, value)))
        }
        (Value::Array(actual), Value::Array(released)) => {
            actual.len() == released.len() && actual.iter().zip(released).all(|(actual, value)| contains(actual, value))
        }
        _ => actual == released,
    }
}

#[test]
fn the_journal_of_every_format_verifies_and_gives_the_audit_it_gave_then() {
    for format in 1..=FORMAT_VERSION {
        let journal = kept(&format!("format-{format}.journal"));
        json(&["journal", "verify"], &journal);
        let released = std::fs::read(kept(&format!("format-{format}.audit.json"))).unwrap();
        let audit = json(&["audit"], &journal);
        assert!(contains(&audit, &serde_json::from_slice(&released).unwrap()), "format {format}: {audit:#}");
    }
}

/// When this fails, decisions have changed: raise `LOGIC_VERSION`, and add a journal as `tests/journals/README.md` says.
#[test]
fn a_journal_of_this_logic_version_replays() {
    let files = std::fs::read_dir(kept("")).unwrap().map(|entry| entry.unwrap().path());
    let journals = files.filter(|path| path.extension().is_some_and(|extension| extension == "journal"));
    let logic =
        |path: &Path| Reader::open(path, FORMAT_VERSION).unwrap().spans().next().unwrap().unwrap().identity().logic;
    let current: Vec<_> = journals.filter(|path| logic(path) == LOGIC_VERSION).collect();
    assert!(!current.is_empty(), "no journal was written by logic version {LOGIC_VERSION}");
    for journal in current {
        let replay = json(&["replay"], &journal);
        assert!(replay["diverged_at"].is_null() && replay["decisions"].as_u64() > Some(0), "{replay:#}");
    }
}
