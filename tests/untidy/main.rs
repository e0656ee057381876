//! Clusters that differ from their manifests: what Tenon learns from them, and where it stops trying.

mod brakes;
mod daemons;
mod room;
#[path = "../simulation/mod.rs"]
mod simulation;
mod volumes;

use serde_json::{Value, json};
use simulation::objects::{documents, node_pool, scenario};
use simulation::{Run, list, text, with};

/// The siblings of one size would each be tried in turn by a controller that learned nothing.
const CATALOG: &str = "region: us-east-1
zones: us-east-1a us-east-1b us-east-1c
columns: type on-demand zones arch cpu memory pods nvidia.com/gpu
m5.large 0.096 a,b,c amd64 2 8192 29
m6.large 0.097 a,b,c amd64 2 8192 29
m7.large 0.098 a,b,c amd64 2 8192 29
m5.xlarge 0.192 a,b,c amd64 4 16384 58
m5.2xlarge 0.384 a,b,c amd64 8 32768 58
g5.xlarge 1.006 a,b,c amd64 4 16384 58 1";

fn pool() -> Value {
    node_pool("general", "on-demand", &[])
}

/// One whose nodes are never replaced to save money.
fn still_pool() -> Value {
    with(pool(), "spec.disruption", json!({"consolidationPolicy": "WhenEmpty", "consolidateAfter": "0s"}))
}

fn run(duration: &str, manifests: &[Value], steps: Value, flags: &[&str]) -> Run {
    Run::on_catalog(CATALOG, &documents(&[manifests, &[scenario(duration, steps)]].concat()), flags)
}

/// Of a run that broke no invariant, although it may not have come to rest.
#[track_caller]
fn unfinished_report(run: &Run) -> Value {
    let report: Value =
        serde_json::from_slice(&run.output.stdout).unwrap_or_else(|_| panic!("{}", text(&run.output.stderr)));
    assert_eq!(report["violations"], json!([]));
    report
}

fn types(report: &Value) -> Vec<&str> {
    let mut types: Vec<_> = list(report, "nodes").iter().map(|it| it["instance_type"].as_str().unwrap()).collect();
    types.sort_unstable();
    types
}

fn reasons(report: &Value) -> Vec<&str> {
    list(report, "pending").iter().map(|it| it["reason"].as_str().unwrap()).collect()
}

/// The records of the journal that hold every one of these words, as JSON.
fn records(run: &Run, words: &[&str]) -> Vec<String> {
    let all = run.json(&["journal", "show", "journal"]);
    let all = all.as_array().unwrap().iter().map(|record| record["message"].to_string());
    all.filter(|record| words.iter().all(|word| record.contains(word))).collect()
}
