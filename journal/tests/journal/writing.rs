use crate::*;

#[test]
fn spans_snapshots_and_records_come_back_from_a_directory_and_an_export() {
    let dir = journal(&[300, 0, 5]);
    let before = files(dir.path());
    let (_first, export) = exported(dir.path());
    let (_second, again) = exported(&export);
    assert_eq!(fs::read(&export).unwrap(), fs::read(again).unwrap());
    for path in [dir.path(), &export] {
        assert_eq!(positions(path).unwrap(), up_to(305));
        let reader = Reader::open(path, FORMAT).unwrap();
        assert_eq!((reader.span_count(), reader.flushed_position()), (3, 305));
        for (span, first) in reader.spans().map(Result::unwrap).zip([1, 301, 301]) {
            assert_eq!((span.first_position(), span.snapshot::<Plain<u64>>().unwrap().0), (first, first));
            assert_eq!(span.identity(), &identity());
        }
    }
    assert!(files(dir.path()) == before, "reading changed the journal");
}

#[test]
fn the_same_process_can_reopen_at_once() {
    let dir = TempDir::new().unwrap();
    for round in 0..10 {
        let mut writer = Writer::open(dir.path(), identity()).unwrap();
        assert_eq!(writer.next_position(), 1 + round * 2);
        let last = writer.last_span().unwrap().map(|span| span.snapshot::<Plain<u64>>().unwrap().0);
        assert_eq!(last, round.checked_sub(1));
        writer.begin_span(&round).unwrap();
        append(&mut writer, 2).unwrap();
    }
    assert_eq!(positions(dir.path()).unwrap(), up_to(20));
}

#[test]
fn large_snapshots_and_records_are_split_and_joined() {
    let dir = TempDir::new().unwrap();
    let large: String = (0..300_000).map(|number| format!("{number},")).collect();
    let mut writer = Writer::open(dir.path(), identity()).unwrap();
    writer.begin_span(&large).unwrap();
    assert_eq!(writer.span_bytes(), 0);
    writer.append(&[&large[..200_000]]).unwrap();
    writer.flush().unwrap();
    assert!((200_000..200_100).contains(&writer.span_bytes()));
    let span = writer.last_span().unwrap().unwrap();
    assert!(span.snapshot::<Plain<String>>().unwrap().0 == large);
    assert!(span.records::<Plain<String>>().map(|record| record.unwrap().0).eq([&large[..200_000]]));
}

#[test]
fn positions_skip_forward_and_never_back() {
    let dir = journal(&[2]);
    let mut writer = Writer::open(dir.path(), identity()).unwrap();
    assert!(append(&mut writer, 1).is_err(), "no span has begun");
    assert!(writer.begin_span_at(2, &()).is_err());
    writer.begin_span_at(10, &()).unwrap();
    append(&mut writer, 2).unwrap();
    drop(writer);
    assert_eq!(positions(dir.path()).unwrap(), [1, 2, 10, 11]);
}

#[test]
fn a_reader_from_the_writer_sees_the_journal_as_it_was() {
    let dir = journal(&[2]);
    let mut writer = Writer::open(dir.path(), identity()).unwrap();
    writer.begin_span(&()).unwrap();
    append(&mut writer, 3).unwrap();
    let reader = writer.reader().unwrap();
    append(&mut writer, 500).unwrap();
    let out = TempDir::new().unwrap();
    let (early, late) = (out.path().join("early"), out.path().join("late"));
    writer.reader().unwrap().export(&late).unwrap();
    std::thread::scope(|scope| scope.spawn(|| reader.export(&early)).join()).unwrap().unwrap();
    assert_eq!(positions(&early).unwrap(), up_to(5));
    assert_eq!(positions(&late).unwrap(), up_to(505));
}
