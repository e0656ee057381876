//! A cluster that does what no manifest says: admission changes pods, and other pods take the room that was planned.

use serde_json::{Value, json};

use crate::cluster::*;
use crate::manifests::*;
use crate::support::{Options, wait_for, wait_until};
use crate::tenon::Tenon;

/// How many of Tenon's requests so far created something at a path with this end.
fn creations(cluster: &Cluster, tenon: &Tenon, end: &str) -> usize {
    cluster.writes_by(&tenon.account).iter().filter(|it| it.starts_with("create ") && it.ends_with(end)).count()
}

fn revised(pool: Value) -> Value {
    with(pool, "spec.template.metadata.labels", json!({"revision": "2"}))
}

async fn revised_nodes(cluster: &Cluster) -> Vec<Value> {
    cluster.list(&format!("{NODES}?labelSelector=revision%3D2")).await
}

#[tokio::test]
async fn a_pod_runs_although_a_limit_range_makes_a_daemon_larger_than_its_template() {
    let cluster = Cluster::start().await;
    let mut tenon = Tenon::start(&cluster, &[]).await;
    let limits = json!({"limits": [{"type": "Container", "defaultRequest": {"cpu": "1"}}]});
    let range = json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "defaults"}, "spec": limits});
    // It asks for nothing, and is on each node before any other pod.
    let agent = json!({
        "containers": [{"name": "main", "image": "pause"}],
        "tolerations": [{"operator": "Exists"}],
        "priorityClassName": "system-node-critical",
    });
    let agent = with(daemon_set("agent", "0"), "spec.template.spec", agent);
    let pool = pool("general", &[one_of(INSTANCE_TYPE, &["m5.large", "m5.xlarge"])]);
    cluster.put(&[class(), pool, range, agent, deployment("web", 1, "1500m")]);

    wait_until("the pod runs beside the daemon, on the only node", async || {
        let claims = creations(&cluster, &tenon, "/nodeclaims");
        assert!(claims <= 3, "{claims} claims for one pod");
        let (nodes, pods) = (cluster.list(NODES).await, cluster.list(PODS).await);
        let is_large = |node: &Value| label(node, INSTANCE_TYPE) == "m5.xlarge";
        matches!(&nodes[..], [node] if is_large(node)) && pods.len() == 2 && pods.iter().all(is_running)
    })
    .await;
    tenon.stop_and_replay().await;
}

#[tokio::test]
async fn a_pod_stays_while_an_anti_affine_pod_is_on_its_replacement() {
    const STARTING: &str = "example.com/starting";
    let cluster = Cluster::start().await;
    let mut tenon = Tenon::start(&cluster, &[]).await;
    cluster.put(&[class(), small_pool("general"), deployment("web", 1, "1")]);
    let web = cluster.await_running("web", 1).await.remove(0);
    // A replacement is not ready until the test takes this taint off it.
    let taints = json!([{"key": STARTING, "effect": "NoSchedule"}]);
    cluster.put(&[with(revised(small_pool("general")), "spec.template.spec.startupTaints", taints)]);
    let next_replacement = async || {
        let is_waiting = |node: &Value| {
            label(node, "karpenter.sh/registered") == "true"
                && items(&node["spec"]["taints"]).iter().any(|taint| taint["key"] == STARTING)
        };
        revised_nodes(&cluster).await.into_iter().find(is_waiting).map(|node| name(&node).to_owned())
    };
    let open = async |node: &str| {
        let untaint = ["taint", "node", node, &format!("{STARTING}-")];
        wait_until("the taint is off", async || cluster.try_kubectl(&untaint, "").is_ok()).await;
    };

    let taken = wait_for("a replacement has registered", &next_replacement).await;
    let term = json!({"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": "web"}}});
    let spec = with(pod_spec("100m"), "nodeName", taken.as_str().into());
    let spec = with(spec, "affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution", json!([term]));
    let metadata =
        json!({"name": "rival", "labels": {"app": "rival"}, "annotations": {"karpenter.sh/do-not-disrupt": "true"}});
    cluster.put(&[json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})]);
    cluster.await_running("rival", 1).await;
    open(&taken).await;

    let suitable = wait_for("another replacement has registered", async || {
        let found = next_replacement().await;
        assert_eq!(creations(&cluster, &tenon, "/eviction"), 0, "the pod was evicted with nowhere to go");
        found
    })
    .await;
    assert_eq!(name(&cluster.await_running("web", 1).await[0]), name(&web));
    open(&suitable).await;
    wait_until("the pod has moved", async || node_of(&cluster.await_running("web", 1).await[0]) == suitable).await;
    tenon.stop_and_replay().await;
}

#[tokio::test]
async fn successors_inherit_their_room_although_binding_adds_labels_to_pods() {
    let api_server_flags = "--feature-gates=PodTopologyLabelsAdmission=true";
    let cluster = Cluster::start_with(Options { api_server_flags, ..Options::default() }).await;
    let mut tenon = Tenon::start(&cluster, &["--set=rbac.binding=true"]).await;
    // Tenon binds a successor only if it has inherited the room, and keeps any other pod off the node.
    let bind = policy("bind", json!({"placement": "bind"}));
    cluster.put(&[class(), bind, small_pool("general"), deployment("web", 2, "1500m")]);
    for pod in cluster.await_running("web", 2).await {
        assert_ne!(label(&pod, "topology.kubernetes.io/zone"), "", "{pod}");
    }

    cluster.put(&[revised(small_pool("general"))]);
    wait_until("every node is new", async || {
        let nodes = cluster.list(NODES).await;
        !nodes.is_empty() && nodes.iter().all(|node| label(node, "revision") == "2")
    })
    .await;
    cluster.await_running("web", 2).await;
    tenon.stop_and_replay().await;
    assert_eq!(["/nodeclaims", "/binding"].map(|end| creations(&cluster, &tenon, end)), [4, 4]);
}
