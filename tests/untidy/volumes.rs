//! Attach limits, the EBS driver's late label, and ephemeral volumes.

use serde_json::{Value, json};

use crate::simulation::{deployment, running_pods, with, workload};
use crate::{pool, run, still_pool, types};

fn claim() -> Value {
    json!({"accessModes": ["ReadWriteOnce"]})
}

fn database(replicas: u32, volumes: &[&str]) -> Value {
    let templates: Vec<_> = volumes.iter().map(|name| json!({"metadata": {"name": name}, "spec": claim()})).collect();
    let set = with(workload("StatefulSet", "db", "100m"), "spec.volumeClaimTemplates", templates.into());
    with(with(set, "spec.replicas", replicas.into()), "spec.podManagementPolicy", "Parallel".into())
}

#[test]
fn a_type_that_attaches_too_few_volumes_is_tried_once() {
    let steps = json!([
        {"at": "0s", "attachLimits": {"m5.large": 1}},
        {"at": "10m", "crash": {}},
        {"at": "15m", "deleteNodes": {}},
    ]);
    let report = run("1h", &[pool(), database(1, &["data", "log"])], steps, &[]).report();
    assert_eq!((types(&report), running_pods(&report), &report["launches"]), (vec!["m6.large"], 1, &json!(3)));
}

#[test]
fn pods_are_packed_by_the_limit_that_their_type_has_shown() {
    let steps = json!([
        {"at": "0s", "attachLimits": {"m5.large": 2}},
        {"at": "5m", "scale": {"db": 8}},
    ]);
    let report = run("1h", &[still_pool(), database(1, &["data"])], steps, &[]).report();
    assert_eq!((types(&report), running_pods(&report)), (vec!["m5.large", "m6.large"], 8));
    assert_eq!(report["launches"], 2);
}

#[test]
fn a_pod_waits_for_the_zone_label_of_its_node() {
    for placement in ["scheduler", "bind"] {
        let steps = json!([{"at": "0s", "lateVolumeDriver": "90s"}, {"at": "10m", "deleteNodes": {}}]);
        let report = run("1h", &[pool(), database(1, &["data"])], steps, &["--placement", placement]).report();
        assert_eq!((running_pods(&report), &report["launches"]), (1, &json!(2)), "{placement}");
    }
}

#[test]
fn a_label_that_does_not_come_is_not_awaited_for_ever() {
    let steps = json!([
        {"at": "0s", "lateVolumeDriver": "1s"},
        {"at": "9m", "lateVolumeDriver": "10h"},
        {"at": "10m", "deleteNodes": {}},
        {"at": "13m", "lateVolumeDriver": "1s"},
    ]);
    let report = run("1h", &[pool(), database(1, &["data"])], steps, &[]).report();
    assert_eq!((running_pods(&report), &report["launches"], types(&report).len()), (1, &json!(3), 1));
}

#[test]
fn an_ephemeral_volume_does_not_keep_its_pod_in_its_zone() {
    let in_zone = |pool: Value, zone: &str| {
        let requirement = json!({"key": "topology.kubernetes.io/zone", "operator": "In", "values": [zone]});
        with(pool, "spec.template.spec.requirements", json!([requirement]))
    };
    let volume = json!([{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim()}}}]);
    let web = with(deployment("web", 1, "1"), "spec.template.spec.volumes", volume);
    let steps = json!([{"at": "10m", "apply": in_zone(pool(), "us-east-1b")}]);
    let report = run("1h", &[in_zone(pool(), "us-east-1a"), web], steps, &[]).report();
    assert_eq!((&report["nodes"][0]["zone"], running_pods(&report)), (&json!("us-east-1b"), 1));
    assert_eq!(report["launches"], 2);
}

#[test]
fn a_drain_waits_for_the_zone_label_of_the_replacement() {
    let drifted = with(pool(), "spec.template.metadata", json!({"labels": {"revision": "2"}}));
    let steps = json!([
        {"at": "0s", "lateVolumeDriver": "1s"},
        {"at": "9m", "lateVolumeDriver": "4m"},
        {"at": "10m", "apply": drifted},
    ]);
    let report = run("1h", &[pool(), database(1, &["data"])], steps, &[]).report();
    assert_eq!((&report["launches"], &report["evictions"]), (&json!(2), &json!(1)));
    assert!(report["pending_seconds"]["max"].as_f64().unwrap() < 60.0, "{report}");
}

#[test]
fn two_types_with_a_low_limit_speak_for_their_siblings() {
    let steps = json!([{"at": "0s", "attachLimits": {"*.large": 1}}]);
    let report = run("1h", &[pool(), database(1, &["data", "log"])], steps, &[]).report();
    assert_eq!((types(&report), running_pods(&report), &report["launches"]), (vec!["m5.xlarge"], 1, &json!(3)));
}
