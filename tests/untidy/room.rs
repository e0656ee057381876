//! Room that is about to be free, kept for a successor, or taken by huge pages.

use serde_json::{Value, json};

use crate::simulation::objects::object;
use crate::simulation::{deployment, running_pods, with};
use crate::{pool, records, run, still_pool, types};

fn with_grace(app: Value, seconds: u32) -> Value {
    with(app, "spec.template.spec.terminationGracePeriodSeconds", seconds.into())
}

fn replace_pod(stop: &str) -> Value {
    json!([{"at": "0s", "podTimes": {"web": {"stop": stop}}}, {"at": "10m", "delete": {"kind": "Pod", "name": "web-0"}}])
}

#[test]
fn a_pod_waits_for_the_room_of_one_that_is_stopping() {
    let report = run("1h", &[pool(), with_grace(deployment("web", 1, "1500m"), 60)], replace_pod("60s"), &[]).report();
    assert_eq!((running_pods(&report), &report["launches"]), (1, &json!(1)));
}

#[test]
fn a_pod_that_takes_long_to_stop_is_not_waited_for() {
    let report = run("1h", &[pool(), with_grace(deployment("web", 1, "1500m"), 900)], replace_pod("15m"), &[]).report();
    assert_eq!(report["launches"], 2);
    assert!(report["pending_seconds"]["max"].as_f64().unwrap() < 100.0, "{report}");
}

#[test]
fn a_drifted_node_gets_no_replacement_while_room_is_about_to_be_free() {
    let other =
        with(with(still_pool(), "metadata.name", "other".into()), "spec.disruption.consolidateAfter", "Never".into());
    let pinned =
        |app: Value, pool: &str| with(app, "spec.template.spec.nodeSelector", json!({"karpenter.sh/nodepool": pool}));
    let batch = pinned(with_grace(deployment("batch", 1, "1500m"), 100), "other");
    let heavy = with(still_pool(), "spec.weight", 10.into());
    let drifted = with(heavy.clone(), "spec.template.metadata", json!({"labels": {"revision": "2"}}));
    let steps = json!([
        {"at": "0s", "podTimes": {"batch": {"stop": "100s"}}},
        {"at": "5m", "scale": {"web": 1}},
        {"at": "10m", "scale": {"batch": 0}},
        {"at": "10m", "apply": drifted},
    ]);
    let report = run("1h", &[heavy, other, batch, deployment("web", 0, "1500m")], steps, &[]).report();
    assert_eq!(
        (&report["launches"], &report["evictions"], &report["nodes"][0]["node_pool"]),
        (&json!(2), &json!(1), &json!("other"))
    );
    assert!(report["pending_seconds"]["max"].as_f64().unwrap() < 60.0, "it was evicted before the room was free");
}

#[test]
fn a_successor_inherits_its_room_although_binding_adds_labels() {
    let drifted = with(still_pool(), "spec.template.metadata", json!({"labels": {"revision": "2"}}));
    let steps = json!([{"at": "0s", "topologyLabels": true}, {"at": "10m", "apply": drifted}]);
    let run = run("1h", &[still_pool(), deployment("web", 3, "500m")], steps, &["--placement", "bind"]);
    let report = run.report();
    assert_eq!((&report["launches"], &report["evictions"], running_pods(&report)), (&json!(2), &json!(3), 3));
    assert_eq!(records(&run, &["Released", "/successor"]), Vec::<String>::new());
}

#[test]
fn huge_pages_come_out_of_memory() {
    let overlay = json!({"requirements": [], "capacity": {"hugepages-2Mi": "4Gi"}});
    let overlay = object("karpenter.sh/v1alpha1", "NodeOverlay", "huge", overlay);
    let container = json!([{"name": "app", "image": "app", "resources": {"requests": {"memory": "5Gi"}}}]);
    let web = with(deployment("web", 1, "1"), "spec.template.spec.containers", container);
    let steps = json!([{"at": "10m", "deleteNodes": {}}]);
    let report = run("1h", &[pool(), overlay, web], steps, &["--feature-gates", "NodeOverlay=true"]).report();
    assert_eq!((types(&report), running_pods(&report), &report["launches"]), (vec!["m5.xlarge"], 1, &json!(2)));
}
