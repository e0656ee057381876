//! Seeded fault simulation, through the built binary.

mod simulation;

use std::fs;

use serde_json::{Value, json};
use simulation::*;
use tempfile::TempDir;

const FAULTS: &str = "broken-watch capacity-error clock-jump conflict crash-after crash-before full-disk late-bind \
    late-visibility leader-change lost-journal lost-reply never-joins repeated-event slow-call spot-storm stale-watch \
    throttling torn-journal";

fn simulate(directory: &TempDir, args: &[&str]) -> Value {
    let output = tenon(directory.path(), &[&["simulate", "--faults", "-o", "json"], args].concat());
    let report: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}", text(&output.stderr)));
    assert!(output.status.success(), "{:#}{:#}{}", report["failures"], report["violations"], report["reproduce"]);
    report
}

#[test]
fn a_fixed_set_of_seeds_meets_every_fault_and_breaks_no_invariant() {
    let sweep = simulate(&TempDir::new().unwrap(), &["--runs", "84"]);
    assert_eq!([&sweep["runs"], &sweep["convergence_checked"]], [84, 84]);
    let struck: Vec<_> = sweep["faults"].as_object().unwrap().keys().filter(|it| !it.contains('/')).collect();
    assert_eq!(struck, FAULTS.split_whitespace().collect::<Vec<_>>());
    assert_crashed_at(
        &sweep,
        &["create-claim", "launch", "patch-node", "inspect", "delete-claim", "evict", "terminate"],
    );
}

#[test]
fn a_drifted_node_that_keeps_room_for_the_pod_of_a_blocked_drain_says_so() {
    let directory = TempDir::new().unwrap();
    simulate(&directory, &["--seed", "991", "--journal", "journal"]);
    let records = text(&tenon(directory.path(), &["journal", "show", "journal"]).stdout);
    assert!(records.contains("kept: it keeps room for pod default/app-0-0, which has yet to leave node"));
}

fn assert_crashed_at(sweep: &Value, effects: &[&str]) {
    for effect in effects {
        for side in ["before", "after"] {
            assert!(sweep["faults"][format!("crash-{side}/{effect}")].is_u64(), "no crash {side} {effect}");
        }
    }
}

#[test]
fn a_seed_runs_the_same_on_real_journals_which_replay_and_pass_the_audits_own_check() {
    for seed in ["1", "2", "3"] {
        let directory = TempDir::new().unwrap();
        let mut journaled = simulate(&directory, &["--seed", seed, "--journal", "journal"]);
        journaled["journal"] = Value::Null;
        assert!(journaled == simulate(&directory, &["--seed", seed]), "seed {seed}");

        let journal = directory.path().join("journal");
        let set_aside = fs::read_dir(journal.join("lost+found")).into_iter().flatten().map(|it| it.unwrap().path());
        let journals: Vec<_> = set_aside.chain([journal]).filter(|it| it.join("tenon-journal.json").exists()).collect();
        assert!(!journals.is_empty());
        for journal in &journals {
            for command in [&["replay"][..], &["audit", "--check"]] {
                let output = tenon(directory.path(), &[command, &[journal.to_str().unwrap()]].concat());
                assert!(output.status.success(), "seed {seed}: {}{}", text(&output.stdout), text(&output.stderr));
            }
        }
    }
}

#[test]
fn the_drawn_input_is_ordinary_manifests_and_differs_by_seed() {
    let directory = TempDir::new().unwrap();
    let input = |seed| text(&tenon(directory.path(), &["simulate", "--faults", "--show-input", "--seed", seed]).stdout);
    assert!(input("5") == input("5") && input("5") != input("6"));
    let run = Run::of_text(&input("5"), &["--feature-gates", "StaticCapacity=true"]);
    assert_eq!(run.report()["faults"], json!({}));
}

fn one_to_a_node(name: &str, replicas: u32) -> Value {
    let container = json!({"name": "app", "ports": [{"containerPort": 80, "hostPort": 80}]});
    with(deployment(name, replicas, "1"), "spec.template.spec.containers", json!([container]))
}

#[test]
fn claims_that_all_fall_back_to_a_larger_type_keep_to_the_limit() {
    let mut pool = with(pool("on-demand"), "spec.limits", json!({"cpu": 8}));
    pool["spec"]["template"]["spec"]["requirements"][1]["minValues"] = 2.into();
    let steps = json!([{"at": "1100ms", "outOfCapacity": {"instanceTypes": ["m5.large"], "for": "10m"}}]);
    let report = Run::of(&[pool, one_to_a_node("web", 4)], steps, &[]).report();
    let types: Vec<_> = list(&report, "nodes").iter().map(|node| &node["instance_type"]).collect();
    assert_eq!(types, ["m5.xlarge"; 2]);
}

#[test]
fn a_static_pool_with_pending_pods_is_rolled_once() {
    let pool = with(pool("on-demand"), "spec.replicas", 2.into());
    let drifted = with(pool.clone(), "spec.template.metadata", json!({"labels": {"revision": "2"}}));
    let steps = json!([{"at": "5m", "apply": drifted}]);
    let run = Run::of(&[pool, deployment("web", 30, "700m")], steps, &["--feature-gates", "StaticCapacity=true"]);
    assert_eq!(run.report()["launches"], 4);
    let outcomes: Vec<_> = run.audit().iter().map(|it| format!("{} {}", it["reason"], it["outcome"])).collect();
    assert_eq!(outcomes, [r#""drifted" "succeeded""#; 2]);
}

#[test]
fn a_rollout_goes_node_by_node_where_a_limit_has_room_for_the_larger_option_of_only_one() {
    let mut pool = with(pool("on-demand"), "spec.limits", json!({"cpu": 8}));
    pool["spec"]["template"]["spec"]["requirements"][1]["minValues"] = 2.into();
    pool["spec"]["disruption"] = json!({"budgets": [{"nodes": "100%"}]});
    let drifted = with(pool.clone(), "spec.template.metadata", json!({"labels": {"revision": "2"}}));
    let zonal = json!({"topology.kubernetes.io/zone": "us-east-1a"});
    let web = with(one_to_a_node("web", 2), "spec.template.spec.nodeSelector", zonal);
    let run = Run::of(&[pool, web], json!([{"at": "5m", "apply": drifted}]), &[]);
    assert_eq!(run.report()["launches"], 4);
}

#[test]
fn pods_are_spread_beside_those_that_hold_up_the_drain_of_every_node() {
    let spread = json!([{
        "topologyKey": "topology.kubernetes.io/zone", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": "web"}},
    }]);
    let web = with(deployment("web", 3, "1"), "spec.template.spec.topologySpreadConstraints", spread);
    let web = with(web, "spec.template.metadata.annotations", json!({"karpenter.sh/do-not-disrupt": "true"}));
    let steps = json!([{"at": "5m", "deleteNodes": {"count": 3}}, {"at": "6m", "scale": {"web": 5}}]);
    assert_eq!(running_pods(&Run::of(&[pool("on-demand"), web], steps, &[]).report()), 5);
}

/// Drawn inputs seldom surge, and their successors are never too slow.
#[test]
fn surges_that_succeed_and_surges_that_are_undone_outlast_every_fault() {
    let names: Vec<_> = (0..6).map(|index| format!("app-{index}")).collect();
    let start_in = |time| Value::from_iter(names.iter().map(|name| (name.clone(), json!({"start": time}))));
    let steps = json!([
        {"at": "10m", "podTimes": start_in("15m")},
        {"at": "11m", "deleteNodes": {"count": 2}},
        {"at": "50m", "podTimes": start_in("5s")},
        {"at": "80m", "deleteNodes": {"count": 1}},
    ]);
    let rules = policy(json!({"placement": "bind", "disruption": {"surgeSingleReplicas": true}}));
    let mut manifests = vec![pool("on-demand"), rules, objects::scenario("2h", steps)];
    manifests.extend(names.iter().map(|name| deployment(name, 1, "500m")));
    let directory = TempDir::new().unwrap();
    fs::write(directory.path().join("in.yaml"), objects::documents(&manifests)).unwrap();
    fs::write(directory.path().join("types"), CATALOG).unwrap();
    let sweep = simulate(&directory, &["-f", "in.yaml", "--catalog", "types", "--runs", "100"]);
    assert_crashed_at(&sweep, &["release-pod", "restore-pod"]);
}
