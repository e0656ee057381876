use crate::*;

/// Both ways in fail as expected, name the path and change nothing.
fn assert_refused(path: &Path, expected: fn(&Error) -> bool) {
    let before = files(path);
    for error in [Reader::open(path, FORMAT).err().unwrap(), Writer::open(path, identity()).err().unwrap()] {
        assert!(expected(&error), "{error}");
        assert!(error.to_string().contains(path.to_str().unwrap()), "{error}");
    }
    assert!(files(path) == before);
}

#[test]
fn a_missing_journal_is_not_created_by_reading() {
    let dir = TempDir::new().unwrap();
    for path in [dir.path(), &dir.path().join("absent")] {
        assert!(matches!(Reader::open(path, FORMAT), Err(Error::Missing { .. })));
    }
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0);
}

#[test]
fn a_fresh_volume_is_as_good_as_empty() {
    let dir = TempDir::new().unwrap();
    fs::create_dir(dir.path().join("lost+found")).unwrap();
    drop(Writer::open(dir.path(), identity()).unwrap());
    assert_eq!(positions(dir.path()).unwrap(), up_to(0));
    assert_eq!(positions(&exported(dir.path()).1).unwrap(), up_to(0));
}

#[test]
fn a_writer_locks_others_out_and_a_reader_does_not() {
    let dir = journal(&[1]);
    let _reader = Reader::open(dir.path(), FORMAT).unwrap();
    let _writer = Writer::open(dir.path(), identity()).unwrap();
    assert_refused(dir.path(), |error| matches!(error, Error::Locked { .. }));
}

#[test]
fn other_directories_and_files_are_foreign() {
    let dir = TempDir::new().unwrap();
    for (name, text) in [("notes.txt", "{\"format\":1}\n"), ("empty", "")] {
        fs::write(dir.path().join(name), text).unwrap();
        assert_refused(&dir.path().join(name), |error| matches!(error, Error::Foreign { .. }));
    }
    assert_refused(dir.path(), |error| matches!(error, Error::Foreign { .. }));
}

#[test]
fn one_newer_span_makes_the_journal_newer() {
    let dir = journal(&[1]);
    Writer::open(dir.path(), Identity { format: FORMAT + 1, ..identity() }).unwrap().begin_span(&()).unwrap();
    assert_refused(dir.path(), |error| matches!(error, Error::Newer { found: 4, supported: 3, .. }));

    let reader = Reader::open(dir.path(), FORMAT + 1).unwrap();
    assert!(reader.spans().map(|span| span.unwrap().identity().format).eq([3, 4]));
    let out = TempDir::new().unwrap();
    reader.export(&out.path().join("export")).unwrap();
    assert!(matches!(Reader::open(&out.path().join("export"), FORMAT), Err(Error::Newer { .. })));
}

#[test]
fn a_lost_or_emptied_header_is_damage() {
    let dir = journal(&[1]);
    let header = dir.path().join("tenon-journal.json");
    fs::write(&header, "").unwrap();
    assert_refused(dir.path(), |error| matches!(error, Error::Damaged { .. }));
    fs::remove_file(header).unwrap();
    assert_refused(dir.path(), |error| matches!(error, Error::Damaged { .. }));
}

#[test]
fn an_export_replaces_neither_a_journals_own_file_nor_a_link() {
    let (dir, other) = (journal(&[1]), TempDir::new().unwrap());
    let link = other.path().join("link");
    std::os::unix::fs::symlink("elsewhere", &link).unwrap();
    let reader = Reader::open(dir.path(), FORMAT).unwrap();
    for to in [&dir.path().join("tenon-journal.json"), &link, other.path()] {
        assert!(matches!(reader.export(to), Err(Error::Io { .. })));
    }
    assert!(link.is_symlink());
    assert_eq!(positions(dir.path()).unwrap(), [1]);
}
