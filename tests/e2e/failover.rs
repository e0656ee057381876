//! Two replicas, and a leader that dies or hangs in the middle of its work. `--nocapture` shows each takeover's time.

use std::time::Instant;

use serde_json::{Value, json};

use crate::cluster::*;
use crate::manifests::*;
use crate::support::wait_until;
use crate::tenon::{self, Tenon};

const INSTANCE_MAPS: &str = "/api/v1/configmaps";

async fn standby(cluster: &Cluster, journal: &str, flags: &[&str]) -> Tenon {
    let mut standby = Tenon::spawn(cluster, journal, flags);
    standby.await_log("standing by").await;
    standby
}

async fn take_over(leader: &mut Tenon, signal: &str, standby: &mut Tenon) {
    let start = Instant::now();
    leader.process.signal(signal);
    standby.await_log("cluster state synced").await;
    eprintln!("takeover after SIG{signal}: {:.1?}", start.elapsed());
}

/// Everything that was created since, also what is gone again.
async fn created(cluster: &Cluster, collection: &str, version: &str) -> Vec<Value> {
    let added = cluster.history(collection, version).await.into_iter().filter(|event| event["type"] == "ADDED");
    let own = |object: &Value| collection != INSTANCE_MAPS || label(object, "tenon.sh/sim-instance") == "true";
    added.map(|event| event["object"].clone()).filter(own).collect()
}

#[tokio::test]
async fn a_scale_up_outlives_a_killed_a_stopped_and_a_paused_leader() {
    let cluster = Cluster::start().await;
    let _kubelets = tenon::sim_kubelet(&cluster);
    // The slow pace leaves some claims uncreated, some unlaunched and some booting.
    let flags = ["--sim-no-kubelet", "--kube-client-qps=20", "--kube-client-burst=1"];
    let mut first = Tenon::start(&cluster, &flags).await;
    let mut second = standby(&cluster, "second", &flags[..1]).await;
    let (claims, instances) = (cluster.version(CLAIMS).await, cluster.version(INSTANCE_MAPS).await);
    cluster.put(&[class(), small_pool("general"), deployment("web", 6, "1500m")]);
    wait_until("an instance is launched", async || !cluster.list(INSTANCES).await.is_empty()).await;
    take_over(&mut first, "KILL", &mut second).await;
    cluster.await_running("web", 6).await;
    cluster.await_claims(6).await;

    // A value of its own gives it an account of its own.
    let mut third = standby(&cluster, "third", &["--sim-no-kubelet", "--set=podLabels.replica=third"]).await;
    cluster.scale("web", 8).await;
    wait_until("more are launched", async || cluster.list(INSTANCES).await.len() > 6).await;
    take_over(&mut second, "TERM", &mut third).await;
    assert_eq!(second.await_exit().await.code(), Some(0));
    cluster.await_running("web", 8).await;
    cluster.await_claims(8).await;

    // It wakes with pods in a batch that is long overdue.
    let mut fourth = standby(&cluster, "fourth", &flags[..1]).await;
    cluster.scale("web", 10).await;
    cluster.await_pending(2).await;
    take_over(&mut third, "STOP", &mut fourth).await;
    let writes = cluster.writes_by(&third.account);
    assert!(!writes.is_empty());
    third.process.signal("CONT");
    assert_eq!(third.await_exit().await.code(), Some(1));
    third.await_log("leader election lost").await;
    cluster.await_running("web", 10).await;
    cluster.await_claims(10).await;
    assert_eq!(cluster.writes_by(&third.account), writes);

    assert_eq!(created(&cluster, CLAIMS, &claims).await.len(), 10);
    assert_eq!(created(&cluster, INSTANCE_MAPS, &instances).await.len(), 10);
    fourth.stop_and_replay().await;
    for earlier in [first, second, third] {
        assert_eq!(tenon::json(&["replay", earlier.journal.to_str().unwrap()])["diverged_at"], Value::Null);
    }
}

#[tokio::test]
async fn a_consolidation_outlives_its_leader() {
    let cluster = Cluster::start().await;
    let _kubelets = tenon::sim_kubelet(&cluster);
    let flags = ["--sim-no-kubelet", "--sim-boot-time", "4s"];
    let of_types = |types: &[&str]| pool("general", &[one_of(INSTANCE_TYPE, types)]);
    let mut launcher = Tenon::start(&cluster, &["--sim-no-kubelet", "--disruption", "off"]).await;
    cluster.put(&[class(), of_types(&["m5.4xlarge"]), deployment("web", 2, "500m"), pdb("web", 1)]);
    cluster.await_running("web", 2).await;
    let old = cluster.await_claims(1).await.remove(0);
    launcher.stop().await;
    let mut leader = Tenon::start(&cluster, &flags).await;
    let mut next = standby(&cluster, "second", &flags).await;

    let (pods, instances) = (cluster.version(PODS).await, cluster.version(INSTANCE_MAPS).await);
    cluster.put(&[of_types(&["m5.4xlarge", "m5.large"])]);
    assert_eq!(leader.await_log("disrupting node(s)").await["decision"], "replace");
    wait_until("the replacement is launched", async || cluster.list(INSTANCES).await.len() == 2).await;
    take_over(&mut leader, "KILL", &mut next).await;

    wait_until("the old claim is gone", async || cluster.get(&format!("{CLAIMS}/{}", name(&old))).await.is_none())
        .await;
    let new = cluster.await_claims(1).await.remove(0);
    assert_eq!(label(&new, INSTANCE_TYPE), "m5.large");
    assert!(cluster.await_running("web", 2).await.iter().all(|pod| new["status"]["nodeName"] == node_of(pod)));
    assert_eq!(created(&cluster, INSTANCE_MAPS, &instances).await.len(), 1);
    let history = cluster.history(PODS, &pods).await;
    assert_eq!(history.iter().filter(|event| event["type"] == "ADDED").count(), 2, "each pod moves once");
    assert!(!history.iter().any(|event| is_unschedulable(&event["object"])), "a pod was evicted with nowhere to go");
    assert_eq!(cluster.list(NODES).await[0]["spec"]["taints"], json!(null));
    next.stop_and_replay().await;

    let journals = [&leader, &next].map(|replica| replica.journal.to_str().unwrap());
    let audit = tenon::json(&["audit", journals[0], journals[1], "--node", text(&old["status"]["nodeName"])]);
    assert_eq!(
        Vec::from_iter(items(&audit).iter().map(|it| text(&it["outcome"]))),
        ["abandoned", "succeeded"],
        "{audit}"
    );
}
