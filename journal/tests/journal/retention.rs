use crate::*;

fn retain_tens(dir: &Path, max_bytes: u64) -> Result<(), Error> {
    Writer::open(dir, identity())?.retain(max_bytes, |record: &Record| record.0.is_multiple_of(10))
}

#[test]
fn the_oldest_spans_go_and_picked_records_stay() {
    let dir = journal(&[25, 25, 2, 2]);
    let size = |number| files(&span_path(dir.path(), number)).values().map(|file| file.len() as u64).sum::<u64>();
    retain_tens(dir.path(), (1..=4).map(size).sum()).unwrap();
    assert_eq!(positions(dir.path()).unwrap(), up_to(54));

    retain_tens(dir.path(), size(3) + size(4)).unwrap();
    assert_eq!(positions(dir.path()).unwrap(), [10, 20, 30, 40, 50, 51, 52, 53, 54]);
    assert!(!span_path(dir.path(), 2).exists());

    retain_tens(dir.path(), 0).unwrap();
    assert_eq!(positions(dir.path()).unwrap(), [10, 20, 30, 40, 50, 53, 54]);
    assert_eq!(positions(&exported(dir.path()).1).unwrap(), [10, 20, 30, 40, 50, 53, 54]);
}

#[test]
fn a_span_that_was_half_removed_is_not_read_twice() {
    let dir = journal(&[10, 1]);
    retain_tens(dir.path(), 0).unwrap();
    fs::create_dir(span_path(dir.path(), 1)).unwrap();
    assert_eq!(positions(dir.path()).unwrap(), [10, 11]);
    retain_tens(dir.path(), u64::MAX).unwrap();
    assert!(!span_path(dir.path(), 1).exists());
}

#[test]
fn a_damaged_span_is_not_dropped() {
    let dir = journal(&[10, 1]);
    damage::spoil(&span_path(dir.path(), 1).join("db"), 5);
    let before = files(dir.path());
    assert!(matches!(retain_tens(dir.path(), 0), Err(Error::Damaged { .. })));
    assert!(files(dir.path()) == before);
}

#[test]
fn a_lost_or_shortened_archive_shows() {
    for number in [2, 3] {
        let dir = journal(&[10, 10, 10, 1]);
        retain_tens(dir.path(), 0).unwrap();
        let archive = dir.path().join(format!("archive-{number:08}"));
        let bytes = fs::read(&archive).unwrap();
        // Exactly its closing entry.
        fs::write(&archive, &bytes[..bytes.len() - 17]).unwrap();
        assert!(matches!(positions(dir.path()), Err(Error::Damaged { .. })));
        fs::remove_file(archive).unwrap();
        assert!(matches!(positions(dir.path()), Err(Error::Damaged { .. })));
    }
}

#[test]
fn records_of_an_older_format_are_kept_and_never_misread() {
    let dir = journal(&[3]);
    let mut writer = Writer::open(dir.path(), Identity { format: FORMAT + 1, ..identity() }).unwrap();
    writer.begin_span(&()).unwrap();
    writer.retain(0, |_: &bool| false).unwrap();
    let first = writer.reader().unwrap().archived::<bool>().next();
    assert!(matches!(first, Some(Err(Error::Older { found: FORMAT, .. }))));
}
