//! From pending pods to nodes and back, also across a crash.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::cluster::*;
use crate::manifests::*;
use crate::support::{shared, wait_for, wait_until};
use crate::tenon::{self, Tenon};

/// Checks that each pod is on a Node that has what Karpenter would have given it. Nothing may disrupt them meanwhile.
async fn assert_on_launched_nodes(cluster: &Cluster, pods: &[Value]) {
    for node in pods.iter().map(node_of).collect::<BTreeSet<_>>() {
        let initialized = async || cluster.get(&format!("{NODES}/{node}")).await.filter(is_initialized);
        let node = wait_for("the node is initialized", initialized).await;
        let path = format!("{CLAIMS}/{}", text(&node["metadata"]["ownerReferences"][0]["name"]));
        cluster.await_condition(&path, "Ready", "True").await;
        let claim = cluster.get(&path).await.unwrap();
        for kind in ["Launched", "Registered", "Initialized"] {
            assert_eq!(condition(&claim, kind)["status"], "True", "{kind} of {claim}");
            assert_eq!(condition(&claim, kind)["observedGeneration"], claim["metadata"]["generation"]);
        }
        assert_eq!(claim["status"]["providerID"], node["spec"]["providerID"]);
        assert_eq!(claim["status"]["nodeName"], name(&node));
        assert_eq!(claim["metadata"]["ownerReferences"][0]["name"], label(&node, "karpenter.sh/nodepool"));
        assert_eq!(label(&claim, INSTANCE_TYPE), label(&node, INSTANCE_TYPE));
        for object in [&claim, &node] {
            assert_eq!(object["metadata"]["finalizers"], json!(["karpenter.sh/termination"]));
        }
    }
}

fn is_initialized(node: &Value) -> bool {
    label(node, "karpenter.sh/initialized") == "true"
}

#[tokio::test]
async fn an_application_comes_up_and_goes_away() {
    let cluster = Cluster::start().await;
    let mut tenon = Tenon::start(&cluster, &[]).await;
    let apps = [deployment("web", 6, "500m"), deployment("worker", 2, "1500m")];
    // kube-scheduler may strand a large pod, and consolidation would then take a node back while it is checked.
    let pool = with_budget(small_pool("general"), "0");
    cluster.put(&[&[class(), pool, daemon_set("agent", "100m")], &apps[..]].concat());
    let pods = [cluster.await_running("web", 6).await, cluster.await_running("worker", 2).await].concat();
    assert_on_launched_nodes(&cluster, &pods).await;

    let pool = format!("{POOLS}/general");
    cluster.await_condition(&pool, "Ready", "True").await;
    wait_until("the pool counts its nodes", async || {
        let (status, nodes) = (cluster.get(&pool).await.unwrap()["status"].take(), cluster.list(NODES).await.len());
        status["nodes"] == nodes && text(&status["resources"]["cpu"]).parse() == Ok(2 * nodes)
    })
    .await;

    cluster.kubectl(&["delete", "deployments", "--all"]);
    cluster.await_running("web", 0).await;
    cluster.put(&[small_pool("general")]);
    cluster.await_no_capacity().await;
    let nothing = json!({"cpu": "0", "memory": "0", "pods": "0", "ephemeral-storage": "0", "nodes": "0"});
    wait_until("the pool is empty", async || cluster.get(&pool).await.unwrap()["status"]["resources"] == nothing).await;
    assert_eq!(tenon::json(&["replay", &tenon.admin_url()])["diverged_at"], Value::Null);
    assert!(tenon.http("admin", "/journal/index?from=none").starts_with("HTTP/1.1 400"));
    let story = tenon::json(&["explain", &tenon.admin_url(), "deployment/web"]);
    assert!(story["state"] == "gone" && story["summary"].to_string().contains("for the node to boot"), "{story:#}");
    tenon.stop_and_replay().await;
}

async fn boutique_comes_up_and_goes_away(cluster: Cluster) {
    let mut tenon = Tenon::start(&cluster, &[]).await;
    let app = shared("data/apps/online-boutique.yaml").unwrap();
    cluster.apply_path(&shared("data/karpenter/nodepools/general-purpose.yaml").unwrap());
    // Pods that miss the first batch get a node of their own, which consolidation would merge while it is checked.
    let pool = format!("{POOLS}/general-purpose");
    let budgets = cluster.get(&pool).await.unwrap()["spec"]["disruption"]["budgets"].take();
    cluster.patch(&pool, with_budget(json!({}), "0")).await;
    cluster.apply_path(&app);
    let all_running = |pods: &Vec<Value>| pods.len() == 12 && pods.iter().all(is_running);
    let pods = wait_for("all 12 pods run", async || Some(cluster.list(PODS).await).filter(all_running)).await;
    assert_on_launched_nodes(&cluster, &pods).await;
    cluster.await_condition(&pool, "Ready", "True").await;

    cluster.kubectl(&["delete", "--wait=false", "-f", app.to_str().unwrap()]);
    cluster.patch(&pool, with(json!({}), "spec.disruption.budgets", budgets)).await;
    cluster.await_no_capacity().await;
    tenon.stop_and_replay().await;
}

#[tokio::test]
async fn the_boutique_comes_up_and_goes_away() {
    if shared("data/apps/online-boutique.yaml").is_some() {
        boutique_comes_up_and_goes_away(Cluster::start().await).await;
    }
}

#[tokio::test]
async fn the_boutique_does_so_with_upstreams_crds() {
    if let Some(cluster) = Cluster::start_with_upstream_crds().await {
        boutique_comes_up_and_goes_away(cluster).await;
    }
}

#[tokio::test]
async fn a_kill_in_the_middle_of_a_launch_duplicates_and_leaks_nothing() {
    let cluster = Cluster::start().await;
    // This stops a launch at its worst moment: the instance exists, and no claim says so.
    cluster.refuse("karpenter.sh", "nodeclaims/status", "!has(object.status) || !has(object.status.providerID)").await;
    cluster.put(&[class(), small_pool("general"), deployment("web", 3, "1500m")]);
    cluster.await_pending(3).await;
    let (claims_before, instances_before) = (cluster.version(CLAIMS).await, cluster.version(INSTANCES).await);
    let mut first = Tenon::start(&cluster, &["--sim-boot-time", "8s"]).await;
    wait_until("three instances exist", async || cluster.list(INSTANCES).await.len() == 3).await;
    first.process.kill();
    assert!(cluster.list(CLAIMS).await.iter().all(|claim| claim["status"]["providerID"].is_null()));
    cluster.stop_refusing();

    let mut second = Tenon::start(&cluster, &[]).await;
    assert_eq!(second.logs("standing by"), [] as [Value; 0], "it waited for its own lease");
    let pods = cluster.await_running("web", 3).await;
    assert_on_launched_nodes(&cluster, &pods).await;
    second.stop_and_replay().await;

    let created = |events: Vec<Value>| events.iter().filter(|it| it["type"] == "ADDED").count();
    assert_eq!(created(cluster.history(CLAIMS, &claims_before).await), 3);
    let instances = cluster.history("/api/v1/namespaces/tenon-sim/configmaps", &instances_before).await;
    assert_eq!(created(instances.into_iter().filter(|it| name(&it["object"]).starts_with("i-")).collect()), 3);
}

#[tokio::test]
async fn an_invalid_pool_says_why_and_the_others_carry_on() {
    let cluster = Cluster::start().await;
    let mut tenon = Tenon::start(&cluster, &[]).await;
    let taints = json!([{"key": "twice", "effect": "NoSchedule"}]);
    let broken = with(small_pool("broken"), "spec.template.spec.taints", taints.clone());
    let broken = with(with(broken, "spec.template.spec.startupTaints", taints), "spec.weight", 100.into());
    let web = with(
        deployment("web", 1, "1"),
        "spec.template.spec.tolerations",
        json!([{"key": "twice", "operator": "Exists"}]),
    );
    cluster.put(&[class(), broken, small_pool("sound"), web]);

    let path = format!("{POOLS}/broken");
    let validation = cluster.await_condition(&path, "ValidationSucceeded", "False").await;
    assert_eq!(validation["reason"], "NodePoolValidationFailed");
    assert!(text(&validation["message"]).contains("startupTaints"), "{validation}");
    cluster.await_condition(&path, "Ready", "False").await;
    cluster.await_running("web", 1).await;
    assert_eq!(label(&cluster.await_claims(1).await[0], "karpenter.sh/nodepool"), "sound");

    cluster.patch(&path, json!({"spec": {"template": {"spec": {"startupTaints": null}}}})).await;
    assert_eq!(cluster.await_condition(&path, "Ready", "True").await["observedGeneration"], 2);
    tenon.stop_and_replay().await;
}

#[tokio::test]
async fn unknown_fields_and_other_controllers_entries_survive() {
    let cluster = Cluster::start().await;
    // As a later Karpenter's CRDs would have them.
    for plural in ["nodepools", "nodeclaims"] {
        let path = format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{plural}.karpenter.sh");
        let mut versions = cluster.get(&path).await.unwrap()["spec"]["versions"].take();
        versions[0]["schema"]["openAPIV3Schema"] =
            json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        cluster.patch(&path, json!({"spec": {"versions": versions}})).await;
    }
    let pool = with(small_pool("general"), "spec.template.spec.future", json!({"setting": 1}));
    let pool = with(with(pool, "spec.template.spec.expireAfter", "90000m".into()), "spec.future", true.into());
    wait_until("the new schema is served", async || cluster.try_put(&[class(), pool.clone()]).is_ok()).await;
    let foreign = json!({
        "type": "example.com/Audited",
        "status": "True",
        "reason": "Audited",
        "message": "",
        "lastTransitionTime": "2026-01-01T00:00:00Z",
        "auditor": "nightly",
    });
    let pool_path = format!("{POOLS}/general");
    cluster.patch(&format!("{pool_path}/status"), json!({"status": {"conditions": [foreign], "future": 2}})).await;

    let mut tenon = Tenon::start(&cluster, &[]).await;
    cluster.put(&[deployment("web", 1, "1")]);
    let claim = cluster.await_claims(1).await.remove(0);
    assert_eq!(claim["spec"]["future"], json!({"setting": 1}));
    assert_eq!(claim["spec"]["expireAfter"], "90000m");

    let claim_path = format!("{CLAIMS}/{}", name(&claim));
    let finalizers = json!({"metadata": {"finalizers": ["karpenter.sh/termination", "example.com/keep"]}});
    cluster.patch(&claim_path, finalizers).await;
    let append = json!([{"op": "add", "path": "/status/conditions/-", "value": foreign}]).to_string();
    cluster.kubectl(&["patch", "nodeclaim", name(&claim), "--subresource=status", "--type=json", "-p", &append]);
    cluster.scale("web", 0).await;
    let claim = wait_for("Tenon lets the claim go", async || {
        cluster.get(&claim_path).await.filter(|claim| claim["metadata"]["finalizers"] == json!(["example.com/keep"]))
    })
    .await;
    assert_eq!(condition(&claim, "example.com/Audited"), &foreign);

    let stored = cluster.get(&pool_path).await.unwrap();
    assert_eq!(condition(&stored, "Ready")["status"], "True");
    assert_eq!(condition(&stored, "example.com/Audited"), &foreign);
    assert_eq!((&stored["spec"], &stored["status"]["future"]), (&pool["spec"], &json!(2)));
    tenon.stop_and_replay().await;
}
