//! DaemonSets that are larger than their template, come late, or fit nowhere.

use serde_json::{Value, json};

use crate::simulation::objects::{documents, one_of, scenario};
use crate::simulation::{self, deployment, list, running_pods, with, workload};
use crate::{pool, reasons, records, run, still_pool, types};

/// It gets its room first, and preempts for it if it comes late.
fn critical(set: Value) -> Value {
    with(set, "spec.template.spec.priorityClassName", "system-node-critical".into())
}

fn tolerant(set: Value) -> Value {
    with(set, "spec.template.spec.tolerations", json!([{"operator": "Exists"}]))
}

#[test]
fn a_daemon_that_admission_enlarges_costs_one_node_even_across_a_restart() {
    let manifests = [pool(), tolerant(workload("DaemonSet", "agent", "10m")), deployment("web", 1, "1500m")];
    let steps = json!([
        {"at": "0s", "extraRequests": {"agent": {"cpu": "1"}}},
        {"at": "10m", "scale": {"web": 0}},
        {"at": "20m", "crash": {}},
        {"at": "25m", "scale": {"web": 1}},
    ]);
    let report = run("1h", &manifests, steps, &[]).report();
    assert_eq!((types(&report), running_pods(&report), &report["launches"]), (vec!["m5.xlarge"], 1, &json!(3)));
}

#[test]
fn a_daemon_that_follows_a_late_label_gets_room_on_untried_types_too() {
    let agent = with(workload("DaemonSet", "agent", "1"), "spec.template.spec.nodeSelector", json!({"feature": "yes"}));
    for agent in [agent.clone(), critical(agent)] {
        let steps = json!([{"at": "0s", "newNodes": {"labels": {"feature": "yes"}, "after": "2m"}}]);
        let report = run("2h", &[pool(), agent, deployment("web", 1, "1500m")], steps, &[]).report();
        assert_eq!((types(&report), &report["launches"], reasons(&report)), (vec!["m5.xlarge"], &json!(2), vec![]));
    }
}

#[test]
fn a_daemon_that_fits_no_family_with_its_late_label_gets_a_node_of_another() {
    let catalog = format!("{}\nc5.large 0.085 synthetic a,b,c amd64 2 4096 29 c 5", simulation::CATALOG)
        .replace("m5.xlarge", "r5.xlarge");
    let on = |set, selector| with(set, "spec.template.spec.nodeSelector", selector);
    let manifests = [
        pool(),
        on(workload("DaemonSet", "agent", "2"), json!({"feature": "yes"})),
        on(deployment("unlabelled", 1, "1800m"), json!({"node.kubernetes.io/instance-type": "m5.large"})),
        deployment("web", 0, "500m"),
    ];
    let steps = json!([
        {"at": "20m", "newNodes": {"labels": {"feature": "yes"}, "after": "1s"}},
        {"at": "21m", "scale": {"web": 1}},
    ]);
    let input = documents(&[&manifests[..], &[scenario("2h", steps)]].concat());
    let report = crate::Run::on_catalog(&catalog, &input, &[]).report();
    assert_eq!((types(&report), reasons(&report)), (vec!["m5.large", "r5.xlarge"], vec![]));
}

fn added_later(pool: Value, duration: &str) -> crate::Run {
    let small = with(
        pool,
        "spec.template.spec.requirements",
        json!([one_of("node.kubernetes.io/instance-type", &["m5.large", "m5.xlarge"])]),
    );
    let one_a_node = with(
        deployment("web", 3, "1800m"),
        "spec.template.spec.containers",
        json!([{"name": "app", "image": "app", "ports": [{"containerPort": 80, "hostPort": 80}], "resources": {"requests": {"cpu": "1800m"}}}]),
    );
    run(duration, &[small, one_a_node], json!([{"at": "10m", "apply": workload("DaemonSet", "agent", "1")}]), &[])
}

#[test]
fn full_nodes_are_replaced_for_a_new_daemon_within_the_budget() {
    let run = added_later(with(still_pool(), "spec.disruption.budgets", json!([{"nodes": "1"}])), "1h");
    let report = run.report();
    assert_eq!((types(&report), reasons(&report), &report["evictions"]), (vec!["m5.xlarge"; 3], vec![], &json!(3)));
    let audit = run.audit();
    assert_eq!(audit.len(), 3);
    assert!(audit.iter().all(|it| it["reason"] == "drifted" && it.to_string().contains("DaemonSet default/agent")));
}

#[test]
fn a_closed_budget_keeps_full_nodes_and_their_daemons_say_why_they_wait() {
    let run = added_later(with(still_pool(), "spec.disruption.budgets", json!([{"nodes": "0"}])), "1h");
    let report = run.report();
    assert_eq!((types(&report), reasons(&report).len()), (vec!["m5.large"; 3], 3));
    assert!(reasons(&report).iter().all(|it| it.contains("has no room for its 1 cpu; the node has drifted")));
    let pod = format!("pod/{}", list(&report, "pending")[0]["pod"].as_str().unwrap());
    assert!(run.json(&["explain", "journal", &pod]).to_string().contains("has no room for its 1 cpu"));
    assert!(!records(&run, &["FailedScheduling", "has no room"]).is_empty());
}

#[test]
fn a_daemon_that_fits_no_type_blocks_nothing_and_names_the_resource() {
    for (resource, amount) in [("example.com/fuse", "1"), ("cpu", "100")] {
        let container = json!([{"name": "app", "image": "app", "resources": {"limits": {resource: amount}}}]);
        let agent = with(workload("DaemonSet", "agent", "1"), "spec.template.spec.containers", container);
        let others = [pool(), agent, tolerant(workload("DaemonSet", "logs", "1")), deployment("web", 1, "1500m")];
        let report = run("1h", &others, json!([]), &[]).report();
        assert_eq!((types(&report), running_pods(&report), &report["launches"]), (vec!["m5.xlarge"], 1, &json!(1)));
        let [reason] = reasons(&report)[..] else { panic!("{report}") };
        assert!(reason.contains(&format!("fits no node of pool general: no type has {amount} {resource}")), "{reason}");
    }
}

#[test]
fn a_size_that_forbids_every_launch_is_tried_again() {
    let manifests = [pool(), tolerant(workload("DaemonSet", "agent", "10m")), deployment("web", 1, "1500m")];
    let steps = json!([
        {"at": "0s", "extraRequests": {"agent": {"cpu": "7500m"}}},
        {"at": "10m", "extraRequests": {"agent": {"cpu": "0"}}},
        {"at": "11m", "scale": {"web": 2}},
    ]);
    let run = run("2h", &manifests, steps, &[]);
    assert_eq!((running_pods(&run.report()), records(&run, &["ObservationsForgotten"]).len()), (2, 1));
}

#[test]
fn a_label_that_one_old_node_is_given_by_hand_does_not_speak_for_its_pool() {
    let agent = with(workload("DaemonSet", "agent", "1"), "spec.template.spec.nodeSelector", json!({"debug": "yes"}));
    let manifests = [pool(), agent, deployment("web", 1, "1500m")];
    let node = run("1h", &manifests, json!([]), &[]).report()["nodes"][0]["name"].clone();
    let labelled = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": node, "labels": {"debug": "yes"}}});
    let run = run("1h", &manifests, json!([{"at": "20m", "apply": labelled}]), &[]);
    let report = run.report();
    assert_eq!((&report["launches"], &report["evictions"], reasons(&report).len()), (&json!(1), &json!(0), 1));
}
