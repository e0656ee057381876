//! While Tenon cannot be sure what is on a node, the node stays.

use serde_json::{Value, json};

use crate::cluster::*;
use crate::manifests::*;
use crate::support::wait_until;
use crate::tenon::Tenon;

fn pod_on(name: &str, claim: &Value) -> Value {
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"app": name}}});
    with(with(pod, "spec", pod_spec("1500m")), "spec.nodeName", claim["status"]["nodeName"].clone())
}

#[tokio::test]
async fn neither_a_broken_nor_an_expired_watch_costs_a_node_that_got_a_pod() {
    let mut cluster = Cluster::start().await;
    let mut tenon = Tenon::start(&cluster, &["--disable-leader-election", "--disruption", "empty"]).await;
    let budget = |nodes: &str| with_budget(small_pool("general"), nodes);
    cluster.put(&[class(), budget("0"), deployment("web", 3, "1500m")]);
    cluster.await_running("web", 3).await;
    let claims = cluster.await_claims(3).await;
    cluster.scale("web", 0).await;
    cluster.await_running("web", 0).await;

    // The restart breaks every watch, and that of pods may not come back. The other kinds tell it to go ahead.
    let path = format!("/apis/rbac.authorization.k8s.io/v1/clusterroles/{}", tenon.account);
    let rules = cluster.get(&path).await.unwrap()["rules"].take();
    let mut blind = rules.clone();
    for rule in blind.as_array_mut().unwrap() {
        rule["resources"] =
            items(&rule["resources"]).iter().map(|it| if it == "pods" { json!("nodes") } else { it.clone() }).collect();
    }
    cluster.patch(&path, json!({"rules": blind})).await;
    cluster.plane.restart_api_server().await;
    cluster.put(&[pod_on("unseen", &claims[0]), budget("100%")]);
    let has = |tenon: &Tenon, line: &str| tenon.http("metrics", "/metrics").contains(line);
    wait_until("only pods are stale, and it keeps nodes for that", async || {
        has(&tenon, "\ntenon_stale_watches 1\n") && has(&tenon, "cause=\"unsure\"}")
    })
    .await;
    assert!(has(&tenon, "\nkarpenter_cluster_state_synced 0\n"));

    // With its rights back and its process paused, it misses a pod, and the versions that it could resume from.
    let refusals = tenon.logs("failed watching").len();
    tenon.await_logs("failed watching", refusals + 1).await;
    assert_eq!(tenon.logs("disrupting node(s)"), [] as [Value; 0]);
    tenon.process.signal("STOP");
    cluster.patch(&path, json!({"rules": rules})).await;
    cluster.put(&[pod_on("missed", &claims[1])]);
    cluster.plane.restart_api_server().await;
    let expiries = tenon.logs("watch expired").len();
    tenon.process.signal("CONT");
    tenon.await_logs("watch expired", expiries + 1).await;

    let left = cluster.await_claims(2).await;
    assert_eq!([name(&left[0]), name(&left[1])], [name(&claims[0]), name(&claims[1])]);
    let commands = tenon.logs("disrupting node(s)");
    assert!(commands.iter().all(|it| it["disrupted-node-count"] == 1 && it.to_string().contains(name(&claims[2]))));
    assert_eq!(cluster.list(PODS).await.len(), 2);
    wait_until("it is in sync again", async || has(&tenon, "\nkarpenter_cluster_state_synced 1\n")).await;
    tenon.stop().await;
    assert_eq!(crate::tenon::json(&["replay", tenon.journal.to_str().unwrap()])["diverged_at"], Value::Null);
}

#[tokio::test]
async fn a_watch_that_falls_silent_counts_as_broken() {
    let mut cluster = Cluster::start().await;
    let mut tenon = Tenon::start(&cluster, &["--disable-leader-election"]).await;
    cluster.plane.process("kube-apiserver").signal("STOP");
    tenon.await_log("failed watching").await;
    wait_until("it says so", async || tenon.http("metrics", "/metrics").contains("_state_synced 0\n")).await;
    cluster.plane.process("kube-apiserver").signal("CONT");
    wait_until("it is in sync again", async || tenon.http("metrics", "/metrics").contains("_state_synced 1\n")).await;
    tenon.stop().await;
}
