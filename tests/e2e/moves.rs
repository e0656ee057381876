//! Consolidation and drift.

use serde_json::{Value, json};

use crate::cluster::*;
use crate::manifests::*;
use crate::support::wait_until;
use crate::tenon::{self, Tenon};

fn of_types(types: &[&str]) -> Value {
    pool("general", &[one_of(INSTANCE_TYPE, types)])
}

async fn await_types(cluster: &Cluster, wanted: &[&str]) {
    wait_until(&format!("the nodes are {wanted:?}"), async || {
        let nodes = cluster.list(NODES).await;
        nodes.iter().map(|node| &node["metadata"]["labels"][INSTANCE_TYPE]).eq(wanted)
    })
    .await;
}

/// The commands that succeeded for this reason, once the journal has been replayed.
async fn succeeded(mut tenon: Tenon, reason: &str) -> Vec<Value> {
    tenon.stop_and_replay().await;
    let audit = tenon::json(&["audit", tenon.journal.to_str().unwrap(), "--reason", reason]);
    items(&audit).iter().filter(|command| command["outcome"] == "succeeded").cloned().collect()
}

fn shape(command: &Value) -> (usize, usize) {
    (items(&command["disrupted_nodes"]).len(), items(&command["replacement_nodes"]).len())
}

#[tokio::test]
async fn two_nodes_merge_into_one() {
    let cluster = Cluster::start().await;
    let tenon = Tenon::start(&cluster, &[]).await;
    cluster.put(&[class(), of_types(&["m5.large"]), deployment("web", 2, "1500m")]);
    cluster.await_running("web", 2).await;
    cluster.put(&[of_types(&["m5.large", "c6a.xlarge"])]);
    await_types(&cluster, &["c6a.xlarge"]).await;
    cluster.await_running("web", 2).await;
    assert_eq!(Vec::from_iter(succeeded(tenon, "underutilized").await.iter().map(shape)), [(2, 1)]);
}

#[tokio::test]
async fn one_node_splits_into_two_and_tenon_binds_the_successors() {
    let cluster = Cluster::start().await;
    let tenon = Tenon::start(&cluster, &["--set=rbac.binding=true"]).await;
    let bind = policy("bind", json!({"placement": "bind"}));
    cluster.put(&[class(), bind, of_types(&["m5.2xlarge"]), deployment("web", 2, "1500m")]);
    cluster.await_running("web", 2).await;
    cluster.put(&[of_types(&["m5.2xlarge", "m5.large"])]);
    await_types(&cluster, &["m5.large", "m5.large"]).await;
    cluster.await_running("web", 2).await;
    wait_until("no node is held", async || {
        cluster.list(NODES).await.iter().all(|node| node["spec"]["unschedulable"] != true)
    })
    .await;
    let journal = tenon.journal.clone();
    assert_eq!(Vec::from_iter(succeeded(tenon, "underutilized").await.iter().map(shape)), [(1, 2)]);
    let records = tenon::json(&["journal", "show", journal.to_str().unwrap(), "--author", "scheduler"]);
    let binds = items(&records).iter().filter(|it| it["message"]["Effect"][1]["Cluster"].get("Bind").is_some());
    assert_eq!(binds.count(), 4);
}

#[tokio::test]
async fn a_drift_rollout_keeps_to_its_pdb() {
    let cluster = Cluster::start().await;
    let tenon = Tenon::start(&cluster, &[]).await;
    cluster.put(&[class(), small_pool("general"), deployment("web", 3, "1500m"), pdb("web", 2)]);
    let mut ready: Vec<_> = cluster.await_running("web", 3).await.iter().map(|pod| name(pod).to_owned()).collect();
    let before = cluster.version(PODS).await;
    cluster.put(&[with(small_pool("general"), "spec.template.metadata.labels", json!({"revision": "2"}))]);
    wait_until("every node is new", async || {
        let nodes = cluster.list(NODES).await;
        nodes.len() == 3 && nodes.iter().all(|node| node["metadata"]["labels"]["revision"] == "2")
    })
    .await;
    cluster.await_running("web", 3).await;

    let mut fewest = ready.len();
    for event in cluster.history(PODS, &before).await {
        let pod = &event["object"];
        ready.retain(|other| other != name(pod));
        if event["type"] != "DELETED" && is_running(pod) {
            ready.push(name(pod).to_owned());
        }
        fewest = fewest.min(ready.len());
    }
    assert_eq!(fewest, 2);
    let commands = succeeded(tenon, "drifted").await;
    assert_eq!(commands.iter().map(|command| shape(command).0).sum::<usize>(), 3);
}

/// Field report 11.
#[tokio::test]
async fn an_unready_pod_under_always_allow_does_not_block_its_node() {
    let cluster = Cluster::start().await;
    let mut tenon = Tenon::start(&cluster, &[]).await;
    let gate = json!([{"conditionType": "example.com/never"}]);
    let web = with(deployment("web", 1, "100m"), "spec.template.spec.readinessGates", gate);
    cluster.put(&[class(), of_types(&["m5.2xlarge"]), web, pdb("web", 1)]);
    wait_until("the pod is bound", async || cluster.list(PODS).await.iter().any(is_running)).await;
    cluster.put(&[of_types(&["m5.2xlarge", "m5.large"])]);
    wait_until("the PDB keeps the node", async || {
        tenon.logs("keeping node").iter().any(|log| text(&log["reason"]).contains("default/web"))
    })
    .await;
    cluster.put(&[with(pdb("web", 1), "spec.unhealthyPodEvictionPolicy", "AlwaysAllow".into())]);
    await_types(&cluster, &["m5.large"]).await;
    tenon.await_log("command succeeded").await;
    assert_eq!(succeeded(tenon, "underutilized").await.len(), 1);
}

/// Field report 13.
#[tokio::test]
async fn a_node_that_cannot_be_tainted_is_not_deleted_under_the_pods_that_come() {
    let cluster = Cluster::start().await;
    let mut tenon = Tenon::start(&cluster, &[]).await;
    cluster.put(&[class(), small_pool("general"), deployment("web", 1, "100m")]);
    let node = node_of(&cluster.await_running("web", 1).await[0]).to_owned();
    let untainted = "!has(object.spec.taints) || object.spec.taints.all(it, it.key != 'karpenter.sh/disrupted')";
    cluster.refuse("", "nodes", untainted).await;
    cluster.scale("web", 0).await;
    tenon.await_log("disrupting node(s)").await;
    let condition = cluster.await_condition(&format!("{POOLS}/general"), "PatchesAccepted", "False").await;
    assert!(text(&condition["message"]).contains(&node), "{condition}");
    wait_until("the Node has a warning", async || {
        let events = cluster.list("/api/v1/events?fieldSelector=reason%3DPatchRefused,type%3DWarning").await;
        events.iter().any(|event| event["involvedObject"]["name"] == node)
    })
    .await;
    assert_eq!(tenon.logs("tainted node"), [] as [Value; 0]);

    let annotation = json!({"karpenter.sh/do-not-disrupt": "true"});
    cluster.put(&[with(deployment("job", 1, "100m"), "spec.template.metadata.annotations", annotation)]);
    assert_eq!(node_of(&cluster.await_running("job", 1).await[0]), node);
    cluster.stop_refusing();
    tenon.await_log("command rolled back").await;
    assert!(cluster.await_claims(1).await[0]["metadata"]["deletionTimestamp"].is_null());
    assert_eq!(succeeded(tenon, "empty").await, [] as [Value; 0]);
}
