//! Scenarios with a field replaced, renamed or left out.

use std::fs;

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::simulation::{Run, deployment, pool};
use crate::{run_confined, seeds};

fn steps() -> Value {
    json!([
        {"scale": {"default/web": 2}},
        {"apply": deployment("other", 1, "1")},
        {"delete": {"kind": "Deployment", "name": "web", "namespace": "default"}},
        {"deleteNodes": {"nodePool": "general", "count": 1}},
        {"interrupt": {"running": "web", "kind": "Stopping"}},
        {"unhealthy": {"condition": "KernelReady", "for": "1m"}},
        {"podTimes": {"web": {"start": "1s", "stop": "1s"}}},
        {"missingMemory": {"m5.large": "300Mi"}},
        {"outOfCapacity": {"zones": ["us-east-1a"], "instanceTypes": ["m5.large"], "capacityType": "spot", "for": "1m"}},
        {"crash": {"loseJournal": true}},
    ])
}

fn mutate(value: &mut Value, dice: &mut ChaCha8Rng) {
    let odd = json!([
        null,
        [],
        {},
        [null],
        true,
        -1,
        0,
        1.5,
        1e99,
        2147483647,
        i64::MAX,
        "",
        "/",
        "é",
        "0s",
        "1ms",
        "-1s",
        "9999999999h",
        "8Ei",
        "web",
        "general",
        "Node"
    ]);
    match value {
        Value::Object(map) if !map.is_empty() && dice.random_ratio(9, 10) => {
            let key = map.keys().nth(dice.random_range(0..map.len())).unwrap().clone();
            match dice.random_range(0..10) {
                0 => drop(map.remove(&key)),
                1 => drop(map.remove(&key).map(|child| map.insert(key[1..].to_owned(), child))),
                _ => mutate(&mut map[&key], dice),
            }
        }
        Value::Array(items) if !items.is_empty() && dice.random_ratio(9, 10) => mutate(&mut items[0], dice),
        _ => *value = odd.as_array().unwrap().choose(dice).unwrap().clone(),
    }
}

#[test]
fn a_mutated_scenario_runs_or_is_refused_by_its_file() {
    let run = Run::of_text(&format!("{}{}", pool("spot"), deployment("web", 1, "1")), &[]);
    let directory = run.directory.path();
    let (mut ran, mut failures) = (0, Vec::new());
    for seed in seeds(200) {
        let mut dice = ChaCha8Rng::seed_from_u64(seed);
        let mut step = steps().as_array().unwrap().choose(&mut dice).unwrap().clone();
        step["at"] = "1m".into();
        let mut spec = json!({"duration": "2m", "bootTime": "10s", "steps": [step]});
        mutate(if dice.random_ratio(1, 5) { &mut spec } else { &mut spec["steps"][0] }, &mut dice);
        let scenario = json!({"apiVersion": "tenon.sh/v1alpha1", "kind": "Scenario", "spec": spec});
        fs::write(directory.join("odd"), scenario.to_string()).unwrap();
        match run_confined(directory, "simulate -f in.yaml -f odd --catalog types") {
            (Some(0 | 1), _) => ran += 1,
            (Some(2), messages) if messages.contains("error: odd:1: ") => {}
            other => failures.push(format!("seed {seed}: {spec}: {other:?}")),
        }
    }
    let rounds = seeds(200).end;
    println!("{rounds} scenarios, of which {ran} ran");
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(ran > rounds / 20 && ran < rounds);
}
