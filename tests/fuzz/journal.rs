//! Heads, snapshots, records and indexes with valid checksums, so that a mutation reaches the decoders and the actors.

use std::fs;

use rand::seq::{IndexedMutRandom, IndexedRandom};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;

use crate::export::Export;
use crate::simulation::{Run, bounds, deployment, pdb, pool};
use crate::{run_confined, seeds};

const READERS: [&str; 12] = [
    "replay odd",
    "replay odd --until 1000000 --manifests -",
    "replay odd --with",
    "audit odd -o wide",
    "audit odd --totals",
    "audit odd --check",
    "explain odd default/web",
    "journal show odd",
    "journal export odd --since 50 --to copy",
    "journal export odd --anonymize --to copy",
    "shadow odd",
    "plan -f in.yaml --catalog odd",
];
/// In bincode, as a number or a length.
const INTEGERS: [&[u8]; 6] = [
    &[0],
    &[1],
    &[252, 255, 255, 255, 255],
    &[253, 0, 0, 0, 0, 0, 0, 4, 0],
    &[253, 254, 255, 255, 255, 255, 255, 255, 255],
    &[253, 255, 255, 255, 255, 255, 255, 255, 255],
];

fn mutate(export: &mut Export, dice: &mut ChaCha8Rng) {
    let entries = &mut export.parts.choose_mut(dice).unwrap().entries;
    let [one, other] = [(); 2].map(|()| dice.random_range(1..entries.len()));
    let chosen = match dice.random_range(0..10) {
        0 => return entries.swap(one, other),
        1 => return entries[one] = entries[other].clone(),
        2 => 0,
        3 | 4 => 1,
        _ => one,
    };
    let bytes = &mut entries[chosen].1;
    // Most bytes are text, where a change shows little.
    let places: Vec<_> = (0..bytes.len()).filter(|at| !bytes[*at].is_ascii_graphic()).collect();
    let Some(&at) = places.choose(dice) else { return };
    let width = [(251, 3), (252, 5), (253, 9)].iter().find(|(mark, _)| *mark == bytes[at]).map_or(1, |it| it.1);
    match dice.random_range(0..4) {
        0 => bytes[at] ^= 1 << dice.random_range(0..8),
        _ => drop(bytes.splice(at..(at + width).min(bytes.len()), INTEGERS.choose(dice).unwrap().iter().copied())),
    }
}

#[test]
fn no_reader_fails_on_a_journal_that_was_changed_under_valid_checksums() {
    let steps = json!([
        {"at": "3m", "crash": {}},
        {"at": "4m", "scale": {"web": 1}},
        {"at": "8m", "interrupt": {}},
    ]);
    let run = Run::of(&[pool("spot"), bounds(0, 5), deployment("web", 3, "1500m"), pdb("web", 1)], steps, &[]);
    run.json(&["journal", "export", "journal", "--to", "export"]);
    let directory = run.directory.path();
    // The released one is read through its own schema.
    let released = include_bytes!("../journals/format-1.journal").to_vec();
    let exports = [fs::read(directory.join("export")).unwrap(), released].map(|whole| {
        let export = Export::parse(&whole);
        assert!(export.clone().into_bytes() == whole);
        export
    });

    let (mut decoded, mut runs, mut failures) = (0, 0, Vec::new());
    for seed in seeds(80) {
        let (mut odd, mut dice) = (exports[usize::from(seed % 4 == 0)].clone(), ChaCha8Rng::seed_from_u64(seed));
        mutate(&mut odd, &mut dice);
        fs::write(directory.join("odd"), odd.into_bytes()).unwrap();
        let mut survives = |reader: &str| {
            let (status, messages) = run_confined(directory, reader);
            runs += 1;
            if !matches!(status, Some(0..=2)) || messages.contains("panicked") {
                failures.push(format!("seed {seed}: tenon {reader} ends with {status:?}: {messages}"));
            }
            status == Some(0)
        };
        let decodes = survives("journal verify odd");
        decoded += u64::from(decodes);
        READERS.choose_multiple(&mut dice, if decodes { 3 } else { 1 }).for_each(|reader| _ = survives(reader));
    }
    let rounds = seeds(80).end;
    println!("{rounds} journals, of which {decoded} still decoded, in {runs} runs");
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(decoded > rounds / 5 && decoded < rounds);
}
