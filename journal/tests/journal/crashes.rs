use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use crate::*;

const CHILD_JOURNAL: &str = "TENON_TEST_CHILD_JOURNAL";

/// Long enough that a step takes several of sled's values.
const STEP: u64 = 400;

fn write_until_killed(dir: &Path) -> Result<(), Error> {
    let mut writer = Writer::open(dir, identity())?;
    for round in 0.. {
        if round % 6 == 0 {
            writer.begin_span(&"snapshot".repeat(10_000))?;
        }
        append(&mut writer, STEP)?;
        if round % 2 == 0 {
            writer.flush()?;
            println!("\nflushed {}", writer.next_position() - 1);
        }
    }
    Ok(())
}

#[test]
fn a_killed_writer_leaves_whole_steps_and_all_that_it_flushed() {
    if let Some(dir) = std::env::var_os(CHILD_JOURNAL) {
        return write_until_killed(dir.as_ref()).unwrap();
    }
    let dir = TempDir::new().unwrap();
    for flushes in 0..6 {
        let mut child = Command::new(std::env::current_exe().unwrap())
            .args(["a_killed_writer_leaves_whole_steps", "--nocapture"])
            .env(CHILD_JOURNAL, dir.path())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut reports = (BufReader::new(child.stdout.take().unwrap()).lines())
            .filter_map(|line| line.unwrap().strip_prefix("flushed ")?.parse::<u64>().ok());
        let flushed = reports.nth(flushes).unwrap();
        // Varies the instant of the kill; nothing depends on how long it takes.
        std::thread::sleep(std::time::Duration::from_millis(3 * flushes as u64));
        child.kill().unwrap();
        child.wait().unwrap();

        let read = positions(dir.path()).unwrap();
        let count = read.len() as u64;
        assert!(count >= reports.last().unwrap_or(flushed) && count.is_multiple_of(STEP), "{count} records");
        assert_eq!(read, up_to(count));
    }
}

struct FailsHalfWay;

impl serde::Serialize for FailsHalfWay {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&"x".repeat(200_000))?;
        Err(serde::ser::Error::custom("stopped"))
    }
}

#[test]
fn a_span_that_was_half_begun_does_not_count() {
    let dir = journal(&[2]);
    let mut writer = Writer::open(dir.path(), identity()).unwrap();
    assert!(writer.begin_span(&FailsHalfWay).is_err());
    drop(writer);
    assert!(span_path(dir.path(), 2).exists());
    assert_eq!(Reader::open(dir.path(), FORMAT).unwrap().span_count(), 1);

    let mut writer = Writer::open(dir.path(), identity()).unwrap();
    writer.begin_span(&()).unwrap();
    assert!(writer.append(&[None, Some(FailsHalfWay)]).is_err());
    append(&mut writer, 1).unwrap();
    drop(writer);
    assert_eq!(positions(dir.path()).unwrap(), up_to(3));
}

#[test]
fn writing_resumes_after_the_directory_was_unreachable() {
    let parent = TempDir::new().unwrap();
    let (dir, away) = (parent.path().join("journal"), parent.path().join("away"));
    let mut writer = Writer::open(&dir, identity()).unwrap();
    writer.begin_span(&()).unwrap();
    append(&mut writer, 2).unwrap();

    fs::rename(&dir, &away).unwrap();
    fs::write(&dir, "in the way").unwrap();
    assert!(matches!(writer.flush(), Err(Error::Io { .. })));
    assert!(matches!(writer.begin_span(&()), Err(Error::Io { .. })));
    assert!(matches!(append(&mut writer, 1), Err(Error::Io { .. })));
    fs::remove_file(&dir).unwrap();
    fs::rename(&away, &dir).unwrap();

    writer.begin_span_at(9, &()).unwrap();
    append(&mut writer, 1).unwrap();
    drop(writer);
    assert_eq!(positions(&dir).unwrap(), [1, 2, 9]);
}
