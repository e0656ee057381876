//! Consolidation over simulated hours: what it saves, what it evicts, and that it stops.

mod simulation;

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use simulation::objects::{documents, scenario};
use simulation::{Run, deployment, list, policy, pool, running_pods, tenon, text, with};
use tempfile::TempDir;

const PLACEMENTS: [&str; 2] = ["scheduler", "bind"];

/// The report of a run on the built-in catalogue that broke no invariant.
#[track_caller]
fn simulate(input: &str, flags: &[&str]) -> Value {
    let directory = TempDir::new().unwrap();
    fs::write(directory.path().join("in.yaml"), input).unwrap();
    let output = tenon(directory.path(), &[&["simulate", "-f", "in.yaml", "-o", "json"], flags].concat());
    assert!(output.status.success(), "{}{}", text(&output.stdout), text(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn number(report: &Value, key: &str) -> f64 {
    report[key].as_f64().unwrap()
}

/// When Tenon last launched, drained or removed a node.
fn last_activity(report: &Value) -> f64 {
    let own = list(report, "timeline").iter().filter(|it| it["what"].as_str().unwrap().starts_with("Tenon"));
    own.map(|it| number(it, "at_seconds")).fold(0.0, f64::max)
}

#[test]
fn seventeen_pods_leave_a_large_node_once_the_pool_allows_smaller_ones() {
    let allowing = |key: &str, value: &str| {
        let on_demand = json!({"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]});
        let requirements = json!([on_demand, {"key": key, "operator": "In", "values": [value]}]);
        with(pool("on-demand"), "spec.template.spec.requirements", requirements)
    };
    let containers = json!([{"name": "app", "image": "app", "resources": {"requests": {"cpu": 2, "memory": "7Gi"}}}]);
    let input = documents(&[
        allowing("node.kubernetes.io/instance-type", "m6a.12xlarge"),
        with(deployment("web", 17, "2"), "spec.template.spec.containers", containers),
        scenario("30m", json!([{"at": "10m", "apply": allowing("karpenter.k8s.aws/instance-family", "m6a")}])),
    ]);
    for placement in PLACEMENTS {
        let report = simulate(&input, &["--placement", placement]);
        assert_eq!((number(&report, "hourly_cost"), running_pods(&report)), (1.728, 17), "{placement}");
        assert_eq!(report["evictions"], 17, "{placement}");
    }
}

/// Four services grow for an hour and shrink for two, and then stay as they are for five.
fn wave(extra: &[Value], flags: &[&str]) -> Value {
    let spread = json!([{
        "maxSkew": 1, "topologyKey": "topology.kubernetes.io/zone", "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": "spread"}},
    }]);
    let step = |(index, size): (usize, u32)| {
        let scale = json!({"small": 4 * size, "medium": 2 * size, "large": size / 2, "spread": size});
        json!({"at": format!("{}m", 30 * (index + 1)), "scale": scale})
    };
    let manifests = [
        pool("on-demand"),
        deployment("small", 8, "150m"),
        deployment("medium", 4, "600m"),
        deployment("large", 1, "1500m"),
        with(deployment("spread", 2, "400m"), "spec.template.spec.topologySpreadConstraints", spread),
        scenario("8h", [6, 10, 8, 6, 4, 3].into_iter().enumerate().map(step).collect()),
    ];
    Run::of_text(&documents(&[&manifests, extra].concat()), flags).report()
}

#[test]
fn the_bill_follows_demand_down_and_then_nothing_moves() {
    for placement in PLACEMENTS {
        let idle = wave(&[], &["--placement", placement, "--disruption", "empty"]);
        let report = wave(&[], &["--placement", placement]);
        assert!(number(&report, "billed_usd") < 0.75 * number(&idle, "billed_usd"), "{report:#} against {idle:#}");
        assert!(number(&report, "evictions") <= 75.0, "more than the fleet's peak: {report:#}");
        assert!(last_activity(&report) < 4.5 * 3600.0 && list(&report, "pending").is_empty(), "{report:#}");
    }
}

#[test]
fn a_shorter_pay_back_time_trades_savings_for_fewer_evictions() {
    let [short, long] = ["10m", "8h"].map(|time| wave(&[policy(json!({"disruption": {"paybackTime": time}}))], &[]));
    assert!(number(&short, "evictions") < number(&long, "evictions"), "{short:#} against {long:#}");
    assert!(number(&short, "billed_usd") > number(&long, "billed_usd"), "{short:#} against {long:#}");
}

#[test]
fn under_steady_demand_the_last_ten_of_twelve_hours_are_quiet() {
    let Ok(services) =
        fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/bench/services-small.yaml"))
    else {
        return eprintln!("skipped: ../shared is absent");
    };
    for placement in PLACEMENTS {
        let report =
            simulate(&format!("{services}\n{}", documents(&[scenario("12h", json!([]))])), &["--placement", placement]);
        assert!(last_activity(&report) < 7200.0 && running_pods(&report) == 192, "{report:#}");
    }
}

#[test]
fn the_benchmark_finds_the_one_saving_among_full_nodes() {
    let args = ["bench", "--case", "one-saving", "--pods", "600", "--runs", "1", "--placement", "bind", "-o", "json"];
    let output = tenon(TempDir::new().unwrap().path(), &args);
    let rows: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}", text(&output.stderr)));
    assert_eq!((&rows[0]["nodes"], &rows[0]["moves"]), (&json!(20), &json!(1)));
}
