//! `tenon simulate`, through the built binary.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use serde_json::{Value, json};
use tempfile::TempDir;

const EVENING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/evening.yaml");

/// Every epoch journals the catalogue, so a small one keeps the tests quick.
const CATALOG: &str = "region: us-east-1
zones: us-east-1a us-east-1b us-east-1c
columns: type on-demand spot zones arch cpu memory pods category generation
m5.large 0.096 synthetic a,b,c amd64 2 8192 29 m 5
m5.xlarge 0.192 synthetic a,b,c amd64 4 16384 58 m 5";

fn tenon(directory: &Path, args: &[&str]) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tenon"));
    command.args(args).current_dir(directory).env_clear().env("TMPDIR", directory).output().unwrap()
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

struct Run {
    directory: TempDir,
    output: Output,
}

impl Run {
    fn of_text(input: &str, flags: &[&str]) -> Self {
        let directory = TempDir::new().unwrap();
        fs::write(directory.path().join("in.yaml"), input).unwrap();
        fs::write(directory.path().join("types"), CATALOG).unwrap();
        let args = ["simulate", "-f", "in.yaml", "--catalog", "types", "--journal", "journal", "-o", "json"];
        let args = [&args, flags].concat();
        Self { output: tenon(directory.path(), &args), directory }
    }

    fn of(manifests: &[Value], steps: Value, flags: &[&str]) -> Self {
        let spec = json!({"steps": steps});
        let scenario =
            json!({"apiVersion": "tenon.sh/v1alpha1", "kind": "Scenario", "metadata": {"name": "s"}, "spec": spec});
        Self::of_text(&manifests.iter().chain([&scenario]).map(|it| format!("---\n{it}\n")).collect::<String>(), flags)
    }

    #[track_caller]
    fn json(&self, args: &[&str]) -> Value {
        let output = tenon(self.directory.path(), &[args, &["-o", "json"]].concat());
        assert!(output.status.success(), "{args:?}: {}{}", text(&output.stdout), text(&output.stderr));
        serde_json::from_slice(&output.stdout).unwrap()
    }

    /// Of a run that broke no invariant, came to rest, and replays.
    #[track_caller]
    fn report(&self) -> Value {
        let report: Value =
            serde_json::from_slice(&self.output.stdout).unwrap_or_else(|_| panic!("{}", text(&self.output.stderr)));
        assert_eq!(report["violations"], json!([]), "seed {}", report["seed"]);
        assert!(self.output.status.success() && report["convergence_checked"] == true);
        assert_eq!(self.json(&["replay", "journal"])["diverged_at"], Value::Null);
        report
    }

    fn audit(&self) -> Vec<Value> {
        self.json(&["audit", "journal"]).as_array().unwrap().clone()
    }
}

fn pool(capacity_type: &str) -> Value {
    let requirements = json!([
        {"key": "karpenter.sh/capacity-type", "operator": "In", "values": [capacity_type]},
        {"key": "node.kubernetes.io/instance-type", "operator": "In", "values": ["m5.large", "m5.xlarge"]},
    ]);
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
    let spec = json!({"template": {"spec": {"nodeClassRef": class, "requirements": requirements}}});
    json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "general"}, "spec": spec})
}

fn pod_spec(cpu: &str) -> Value {
    json!({"containers": [{"name": "app", "image": "app", "resources": {"requests": {"cpu": cpu, "memory": "64Mi"}}}]})
}

fn workload(kind: &str, name: &str, cpu: &str) -> Value {
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": pod_spec(cpu)});
    let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn deployment(name: &str, replicas: u32, cpu: &str) -> Value {
    let mut deployment = workload("Deployment", name, cpu);
    deployment["spec"]["replicas"] = replicas.into();
    deployment
}

fn pdb(app: &str, max_unavailable: u32) -> Value {
    let spec = json!({"maxUnavailable": max_unavailable, "selector": {"matchLabels": {"app": app}}});
    json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": app}, "spec": spec})
}

fn bounds(fewest: u32, most: u32) -> Value {
    let spec = json!({"autoscaling": {"minReplicas": fewest, "maxReplicas": most}});
    json!({"apiVersion": "tenon.sh/v1alpha1", "kind": "NodePolicy", "metadata": {"name": "bounds"}, "spec": spec})
}

fn list<'a>(value: &'a Value, key: &str) -> &'a [Value] {
    value[key].as_array().unwrap()
}

fn running_pods(report: &Value) -> usize {
    list(report, "nodes").iter().map(|node| list(node, "pods").len()).sum()
}

#[test]
fn the_built_in_example_prints_commands_that_work() {
    let directory = TempDir::new().unwrap();
    let output = tenon(directory.path(), &["simulate"]);
    let summary = text(&output.stdout);
    assert!(output.status.success() && summary.contains("Tenon spares node"), "{summary}{}", text(&output.stderr));
    for verb in [" replay ", " audit "] {
        let line = summary.lines().find(|line| line.starts_with("  ") && line.contains(verb)).unwrap();
        assert!(Command::new("sh").args(["-c", line]).output().unwrap().status.success(), "{line}");
    }
}

#[test]
fn of_two_empty_nodes_the_one_that_gets_a_pod_is_spared() {
    let run = Run::of_text(&fs::read_to_string(EVENING).unwrap(), &[]);
    assert_eq!(running_pods(&run.report()), 7);
    let last = run.audit().pop().unwrap();
    assert_eq!((list(&last, "disrupted_nodes").len(), list(&last, "spared_nodes").len()), (1, 1), "{last}");
}

#[test]
fn a_seed_gives_one_run() {
    let evening = fs::read_to_string(EVENING).unwrap();
    let run = |seed| {
        let run = Run::of_text(&evening, &["--faults", "--seed", seed]);
        (run.report()["timeline"].clone(), run.json(&["journal", "show", "journal"]))
    };
    let first = run("1");
    assert!(first == run("1"));
    assert_ne!(first.0, run("2").0);
}

#[test]
fn faults_break_no_invariant_under_either_placement() {
    let manifests = [
        pool("spot"),
        bounds(1, 12),
        workload("DaemonSet", "logs", "100m"),
        deployment("web", 4, "700m"),
        deployment("batch", 0, "3"),
        pdb("web", 1),
    ];
    let steps = json!([
        {"at": "3m", "scale": {"batch": 5, "web": 9}},
        {"at": "8m", "scale": {"batch": 0}},
        {"at": "8m18s", "scale": {"batch": 2}},
        {"at": "13m", "interrupt": {"count": 2}},
        {"at": "20m", "scale": {"batch": 1, "web": 3}},
    ]);
    for seed in 0..12 {
        let placement = ["scheduler", "bind"][seed % 2];
        let run =
            Run::of(&manifests, steps.clone(), &["--faults", "--seed", &seed.to_string(), "--placement", placement]);
        let report = run.report();
        assert_eq!((running_pods(&report), &report["pending"]), (4, &json!([])), "seed {seed}");
    }
}

#[test]
fn a_pod_that_is_applied_and_deleted_is_billed_for_its_node() {
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "job"}, "spec": pod_spec("1")});
    let steps = json!([{"at": "5m", "apply": pod}, {"at": "35m", "delete": {"kind": "Pod", "name": "job"}}]);
    let report = Run::of(&[pool("on-demand")], steps, &[]).report();
    assert_eq!([&report["launches"], &report["terminations"], &report["evictions"]], [1, 1, 0]);
    assert_eq!(report["hourly_cost"], 0.0);
    // Half an hour of an m5.large, and a minute or so to remove it.
    assert!((0.048..0.052).contains(&report["billed_usd"].as_f64().unwrap()), "{report}");
    assert!((30.0..55.0).contains(&report["pending_seconds"]["max"].as_f64().unwrap()), "{report}");
}

#[test]
fn an_interrupted_node_is_drained_and_replaced() {
    let steps = json!([{"at": "10m", "interrupt": {"nodePool": "general", "count": 2}}]);
    let run = Run::of(&[pool("spot"), deployment("web", 3, "3")], steps, &[]);
    let report = run.report();
    assert_eq!([&report["launches"], &report["terminations"], &report["evictions"]], [5, 2, 2]);
    assert_eq!(run.audit().iter().filter(|entry| entry["reason"] == "interrupted").count(), 2);
}

#[test]
fn a_launch_goes_where_there_is_capacity() {
    let zones = ["us-east-1a", "us-east-1b"];
    let steps = json!([{"at": "0s", "outOfCapacity": {"zones": zones, "for": "10m"}}]);
    let report = Run::of(&[pool("on-demand"), deployment("web", 1, "1")], steps, &[]).report();
    assert_eq!((list(&report, "nodes").len(), &report["nodes"][0]["zone"]), (1, &json!("us-east-1c")));
}

#[test]
fn a_crash_during_a_launch_starts_no_second_instance() {
    for (at, lose_journal) in [("1060ms", false), ("1200ms", true), ("10s", false), ("10s", true)] {
        let steps = json!([{"at": at, "crash": {"loseJournal": lose_journal}}]);
        let run = Run::of(&[pool("on-demand"), deployment("web", 3, "3")], steps, &[]);
        assert_eq!(run.report()["launches"], 3, "{at}");
        assert_eq!(run.directory.path().join("journal/lost+found/1").exists(), lose_journal);
        if lose_journal {
            assert_eq!(run.json(&["replay", "journal/lost+found/1"])["diverged_at"], Value::Null);
        }
    }
}

#[test]
fn bind_lands_the_plan() {
    let manifests = [pool("on-demand"), deployment("small", 6, "900m"), deployment("tall", 6, "3")];
    let run = Run::of(&manifests, json!([]), &["--placement", "bind", "--disruption", "off"]);
    let (report, plan) =
        (run.report(), run.json(&["plan", "-f", "in.yaml", "--catalog", "types", "--placement", "bind"]));
    assert_eq!((running_pods(&report), &report["launches"]), (12, &json!(6)));
    assert_eq!(report["hourly_cost"], plan["hourly_cost"]);
}

#[test]
fn a_pool_stays_between_its_minimum_and_its_maximum() {
    let manifests = [pool("on-demand"), bounds(2, 3), deployment("web", 0, "3")];
    let up = json!({"at": "5m", "scale": {"web": 5}});
    let report = Run::of(&manifests, json!([up]), &[]).report();
    assert_eq!(list(&report, "nodes").len(), 3);
    assert!(list(&report, "pending")[0]["reason"].as_str().unwrap().contains("general"), "{report}");
    let report = Run::of(&manifests, json!([up, {"at": "15m", "scale": {"web": 0}}]), &[]).report();
    assert_eq!(list(&report, "nodes").len(), 2);
}

#[test]
fn a_drain_waits_for_the_pdb_and_takes_daemons_last() {
    let mut successor = pool("on-demand");
    successor["metadata"]["name"] = "successor".into();
    let manifests =
        [pool("on-demand"), workload("DaemonSet", "logs", "100m"), deployment("web", 3, "500m"), pdb("web", 0)];
    let mut steps = vec![
        json!({"at": "5m", "apply": successor}),
        json!({"at": "6m", "delete": {"kind": "NodePool", "name": "general"}}),
    ];
    let blocked = Run::of(&manifests, json!(steps), &[]).report();
    assert_eq!((&blocked["evictions"], running_pods(&blocked)), (&json!(0), 3));

    // The order of evictions is one of the invariants.
    steps.push(json!({"at": "20m", "apply": pdb("web", 1)}));
    let report = Run::of(&manifests, json!(steps), &[]).report();
    assert_eq!((&report["evictions"], running_pods(&report)), (&json!(3), 3));
    assert!(list(&report, "nodes").iter().all(|node| node["node_pool"] == "successor"), "{report}");
}

#[test]
fn a_bad_scenario_names_its_line_and_field() {
    for (step, expected) in [
        ("{at: soon, scale: {web: 1}}", "spec.steps[1].at: \"soon\" is not a duration"),
        ("{at: 2h, scale: {web: 1}}", "spec.steps[1].at: is after the end"),
        ("{at: 1m, scale: {web: -1}}", "spec.steps[1].scale.web: must be at least 0"),
        ("{at: 1m, scale: {wbe: 1}}", "spec.steps[1]: there is no workload default/wbe"),
        ("{at: 1m, sacle: {web: 1}}", "spec.steps[1].sacle: unknown field"),
        ("{at: 1m, crash: {}, interrupt: {}}", "spec.steps[1]: needs exactly one of"),
        ("{at: 1m, outOfCapacity: {capacityType: cheap}}", "spec.steps[1].outOfCapacity.capacityType: \"cheap\""),
    ] {
        let head = "apiVersion: tenon.sh/v1alpha1\nkind: Scenario\nmetadata: {name: s}\nspec:\n  steps:";
        let run = Run::of_text(&format!("{head}\n  - {{at: 0s, crash: {{}}}}\n  - {step}\n"), &[]);
        let error = text(&run.output.stderr);
        assert_eq!(run.output.status.code(), Some(2));
        assert!(error.contains(&format!("in.yaml:7: Scenario s: {expected}")), "{error}");
    }
}

#[test]
fn a_directory_that_holds_anything_is_refused_and_left_alone() {
    let run = Run::of(&[pool("on-demand")], json!([]), &[]);
    let before = run.json(&["journal", "show", "journal"]);
    for (directory, expected) in [("journal", "it holds a journal"), (".", "it holds \"in.yaml\"")] {
        let output = tenon(run.directory.path(), &["simulate", "--journal", directory]);
        assert_eq!(output.status.code(), Some(2));
        assert!(text(&output.stderr).contains(expected), "{}", text(&output.stderr));
    }
    assert!(before == run.json(&["journal", "show", "journal"]));
    assert_eq!(fs::read_dir(run.directory.path()).unwrap().count(), 3);
}
