//! Voluntary disruption, through `tenon simulate`.

mod availability;
mod commitments;
mod fill_last;
mod limits;
mod newer_karpenter;
mod policy;
mod protection;
mod rollouts;
#[path = "../simulation/mod.rs"]
mod simulation;
mod steering;
mod stepwise;
mod validation;

use serde_json::{Value, json};
use simulation::*;
use tenon_model::Timestamp;

/// It may lose this many nodes at once.
fn pool_with_budget(nodes: &str) -> Value {
    with(pool("on-demand"), "spec.disruption", json!({"consolidateAfter": "0s", "budgets": [{"nodes": nodes}]}))
}

fn of_type(mut pool: Value, types: &[&str]) -> Value {
    pool["spec"]["template"]["spec"]["requirements"][1]["values"] = json!(types);
    pool
}

/// The same pool, with a template that all of its nodes have drifted from.
fn revised(pool: &Value) -> Value {
    with(pool.clone(), "spec.template.metadata.labels", json!({"revision": "2"}))
}

/// Each pod fills an m5.xlarge.
fn one_per_node(name: &str, replicas: u32) -> Value {
    deployment(name, replicas, "3")
}

fn run_for(duration: &str, manifests: &[Value], steps: Value, flags: &[&str]) -> Run {
    let spec = json!({"duration": duration, "steps": steps});
    let scenario =
        json!({"apiVersion": "tenon.sh/v1alpha1", "kind": "Scenario", "metadata": {"name": "s"}, "spec": spec});
    Run::of_text(&manifests.iter().chain([&scenario]).map(|it| format!("---\n{it}\n")).collect::<String>(), flags)
}

/// Seconds into the simulation.
fn seconds(record: &Value) -> i64 {
    let time = |text: &str| text.parse::<Timestamp>().unwrap();
    (time(record["time"].as_str().unwrap()) - time("2026-01-01T00:00:00Z")).0 / 1000
}

impl Run {
    fn commands(&self, reason: &str, outcome: &str) -> Vec<Value> {
        self.audit().into_iter().filter(|it| it["reason"] == reason && it["outcome"] == outcome).collect()
    }

    /// The report of a run whose journal also passes `audit --check`.
    #[track_caller]
    fn checked_report(&self) -> Value {
        assert_eq!(self.json(&["audit", "journal", "--check"])["violations"], json!([]));
        self.report()
    }

    /// When each node's command began.
    fn removals(&self, reason: &str) -> Vec<i64> {
        let commands = self.commands(reason, "succeeded");
        commands.iter().flat_map(|it| vec![seconds(it); list(it, "disrupted_nodes").len()]).collect()
    }

    /// The time and fields of each decision of this kind.
    fn decisions(&self, kind: &str) -> Vec<(i64, Value)> {
        let author = match kind {
            "Initialized" => "launcher",
            "NodeGone" => "terminator",
            _ => "disruptor",
        };
        let records = self.json(&["journal", "show", "journal", "--author", author]);
        let fields = |record: &Value| Some((seconds(record), record["message"]["Decision"].get(kind)?.clone()));
        records.as_array().unwrap().iter().filter_map(fields).collect()
    }

    /// How often a node was kept for a reason with these words.
    fn kept(&self, words: &str) -> usize {
        self.decisions("NodeKept").iter().filter(|(_, it)| it["reason"].as_str().unwrap().contains(words)).count()
    }
}

fn types(report: &Value) -> Vec<&str> {
    let mut types: Vec<_> = list(report, "nodes").iter().map(|it| it["instance_type"].as_str().unwrap()).collect();
    types.sort_unstable();
    types
}
