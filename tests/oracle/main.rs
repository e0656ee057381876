//! The real kube-scheduler is the oracle: the planner and the simulator must agree with it on whether a pod fits a node.
//!
//! `TENON_ORACLE_SEEDS=17..18` runs other clusters than the usual ones, and prints the whole of those that fail.

mod cluster;
mod coverage;
mod dice;
mod fixtures;
mod judges;
mod oracle;
mod pods;
mod rules;
#[path = "../support/mod.rs"]
mod support;

use std::ops::Range;

use serde_json::{Value, json};

use cluster::Cluster;
use coverage::Coverage;
use judges::{Question, reduce};
use oracle::{Oracle, Verdict, metadata};

const SEEDS: Range<u64> = 0..200;

fn chosen_seeds() -> Option<Range<u64>> {
    let text = std::env::var("TENON_ORACLE_SEEDS").ok()?;
    let range = text.split_once("..").and_then(|(start, end)| Some(start.parse().ok()?..end.parse().ok()?));
    Some(range.filter(|range| !range.is_empty()).expect("TENON_ORACLE_SEEDS is a range such as 17..18"))
}

fn disagreements(question: &Question, verdict: &Verdict) -> Vec<String> {
    let mut found = Vec::new();
    for (node, fits) in &verdict.fits {
        let planner = question.planner(node);
        if planner.is_ok() != *fits {
            found.push(format!("on {node} the planner says {planner:?}"));
        }
        if question.simulator(node) != *fits {
            found.push(format!("on {node} the simulator says {}", !fits));
        }
    }
    let takes_it = |node: &String| verdict.fits[node] && question.is_open_to_plans(node);
    match question.planned_node() {
        _ if question.may_seek_a_terminating_pod() => {}
        Ok(node) if !takes_it(&node) => found.push(format!("the plan puts it on {node}")),
        Err(reason) if verdict.fits.keys().any(takes_it) => found.push(format!("the plan leaves it: {reason}")),
        _ => {}
    }
    found
}

fn brief(object: &Value) -> Value {
    let [name, namespace, labels, deleted] =
        ["name", "namespace", "labels", "deletionTimestamp"].map(|field| &object["metadata"][field]);
    json!({
        "name": name, "namespace": namespace, "labels": labels, "deleted": deleted,
        "spec": object["spec"], "status": object["status"],
    })
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn the_planner_and_the_simulator_agree_with_kube_scheduler() {
    let chosen = chosen_seeds();
    let oracle = Oracle::start().await;
    let fixtures: Vec<_> = oracle.fixtures.iter().filter_map(|json| Some((json, reduce(json)?))).collect();
    let mut coverage = Coverage::new();
    let (mut failures, mut counts) = (0, [0; 2]);

    for seed in chosen.clone().unwrap_or(SEEDS) {
        let answers = oracle.ask(&Cluster::new(seed)).await;
        let mut objects = fixtures.clone();
        objects.extend(answers.objects.iter().map(|json| (json, reduce(json).unwrap())));
        let reduced = objects.iter().map(|(_, object)| object.clone()).collect();
        let mut agreed = Vec::new();
        for verdict in &answers.verdicts {
            verdict.fits.values().for_each(|fits| counts[usize::from(*fits)] += 1);
            let question = Question::new(&reduced, &verdict.pod);
            let found = disagreements(&question, verdict);
            if found.is_empty() {
                agreed.push(verdict);
                continue;
            }
            failures += 1;
            let (name, message) = (metadata(&verdict.pod, "name"), &verdict.pod["status"]["conditions"][0]["message"]);
            println!("seed {seed}, {name}: kube-scheduler says {:?}, {message}", verdict.fits);
            println!("  but {}\n  {}", found.join("\n  and "), brief(&verdict.pod));
        }
        if chosen.is_some() && agreed.len() < answers.verdicts.len() {
            answers.objects.iter().for_each(|object| println!("    {}", brief(object)));
        }
        coverage.count(&objects, &reduced, &agreed);
    }

    println!("kube-scheduler refused a pod a node {} times, and admitted it {} times", counts[0], counts[1]);
    let shortfalls = if chosen.is_none() { coverage.shortfalls() } else { Vec::new() };
    assert!(
        failures == 0 && shortfalls.is_empty(),
        "Tenon disagrees about {failures} pods. Rules that were too seldom decisive: {shortfalls:#?}"
    );
}
