//! Two replicas, and a leader that dies or hangs in the middle of its work. `--nocapture` shows each takeover's time.

use std::collections::BTreeSet;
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

/// Counts what is created from now on, also what is gone again.
struct Creations {
    collection: &'static str,
    version: String,
    uids: BTreeSet<String>,
}

impl Creations {
    async fn of(cluster: &Cluster, collection: &'static str) -> Self {
        Self { collection, version: cluster.version(collection).await, uids: BTreeSet::new() }
    }

    /// To be asked often, since the API server forgets its older history.
    async fn count(&mut self, cluster: &Cluster) -> usize {
        let since = std::mem::replace(&mut self.version, cluster.version(self.collection).await);
        let history = cluster.history(self.collection, &since).await;
        let added = history.iter().filter(|event| event["type"] == "ADDED").map(|event| &event["object"]);
        let own = added.filter(|it| self.collection != INSTANCE_MAPS || label(it, "tenon.sh/sim-instance") == "true");
        self.uids.extend(own.map(|object| text(&object["metadata"]["uid"]).to_owned()));
        self.uids.len()
    }
}

#[tokio::test]
async fn a_scale_up_outlives_a_killed_a_stopped_and_a_paused_leader() {
    let cluster = Cluster::start().await;
    let _kubelets = tenon::sim_kubelet(&cluster);
    // The slow pace leaves some claims uncreated, some unlaunched and some booting.
    let flags = ["--sim-no-kubelet", "--kube-client-qps=20", "--kube-client-burst=1"];
    let mut first = Tenon::start(&cluster, &flags).await;
    let mut second = standby(&cluster, "second", &flags[..1]).await;
    let mut claims = Creations::of(&cluster, CLAIMS).await;
    let mut instances = Creations::of(&cluster, INSTANCE_MAPS).await;
    cluster.put(&[class(), small_pool("general"), deployment("web", 6, "1500m")]);
    wait_until("an instance is launched", async || !cluster.list(INSTANCES).await.is_empty()).await;
    take_over(&mut first, "KILL", &mut second).await;
    cluster.await_running("web", 6).await;
    cluster.await_claims(6).await;
    assert_eq!([claims.count(&cluster).await, instances.count(&cluster).await], [6, 6]);

    // A value of its own gives it an account of its own.
    let mut third = standby(&cluster, "third", &["--sim-no-kubelet", "--set=podLabels.replica=third"]).await;
    cluster.scale("web", 8).await;
    wait_until("more are launched", async || cluster.list(INSTANCES).await.len() > 6).await;
    take_over(&mut second, "TERM", &mut third).await;
    assert_eq!(second.await_exit().await.code(), Some(0));
    cluster.await_running("web", 8).await;
    cluster.await_claims(8).await;
    assert_eq!([claims.count(&cluster).await, instances.count(&cluster).await], [8, 8]);

    // It wakes with pods in a batch that is long overdue.
    let mut fourth = standby(&cluster, "fourth", &flags[..1]).await;
    cluster.scale("web", 10).await;
    cluster.await_pending(2).await;
    take_over(&mut third, "STOP", &mut fourth).await;
    // A renewal may have been half sent, and its version makes it fail.
    let account = third.account.clone();
    let writes_beyond_lease =
        || Vec::from_iter(cluster.writes_by(&account).into_iter().filter(|it| !it.contains("/leases")));
    let writes = writes_beyond_lease();
    assert!(!writes.is_empty());
    third.process.signal("CONT");
    assert_eq!(third.await_exit().await.code(), Some(1));
    third.await_log("leader election lost").await;
    cluster.await_running("web", 10).await;
    cluster.await_claims(10).await;
    assert_eq!(writes_beyond_lease(), writes);

    assert_eq!([claims.count(&cluster).await, instances.count(&cluster).await], [10, 10]);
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

    let (pods, mut instances) = (cluster.version(PODS).await, Creations::of(&cluster, INSTANCE_MAPS).await);
    cluster.put(&[of_types(&["m5.4xlarge", "m5.large"])]);
    assert_eq!(leader.await_log("disrupting node(s)").await["decision"], "replace");
    wait_until("the replacement is launched", async || cluster.list(INSTANCES).await.len() == 2).await;
    take_over(&mut leader, "KILL", &mut next).await;

    wait_until("the old claim is gone", async || cluster.get(&format!("{CLAIMS}/{}", name(&old))).await.is_none())
        .await;
    let new = cluster.await_claims(1).await.remove(0);
    assert_eq!(label(&new, INSTANCE_TYPE), "m5.large");
    assert!(cluster.await_running("web", 2).await.iter().all(|pod| new["status"]["nodeName"] == node_of(pod)));
    assert_eq!(instances.count(&cluster).await, 1);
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
