//! Removing nodes.

use serde_json::{Value, json};

use crate::cluster::*;
use crate::manifests::*;
use crate::support::{wait_for, wait_until};
use crate::tenon::{self, Tenon};

#[tokio::test]
async fn of_two_empty_nodes_the_one_that_gets_a_pod_is_spared() {
    let cluster = Cluster::start().await;
    let mut tenon = Tenon::start(&cluster, &["--validation-period", "15s", "--taint-settle", "5s"]).await;
    let pool = with(small_pool("general"), "spec.disruption.consolidateAfter", "3s".into());
    cluster.put(&[class(), pool, deployment("web", 2, "1500m")]);
    cluster.await_running("web", 2).await;
    let claims = cluster.await_claims(2).await;

    let validations = tenon.logs("validating node").len();
    cluster.scale("web", 0).await;
    tenon.await_logs("validating node", validations + 2).await;
    for claim in &claims {
        cluster.await_condition(&format!("{CLAIMS}/{}", name(claim)), "Consolidatable", "True").await;
    }
    let (claims_before, nodes_before) = (cluster.version(CLAIMS).await, cluster.version(NODES).await);
    cluster.scale("web", 1).await;
    let pod = cluster.await_running("web", 1).await.remove(0);
    let (spared, emptied): (Vec<_>, Vec<_>) = claims.iter().partition(|it| it["status"]["nodeName"] == node_of(&pod));
    let (spared, emptied) = (spared[0], emptied[0]);

    let succeeded = tenon.await_log("command succeeded").await;
    assert_eq!(name(&cluster.await_claims(1).await[0]), name(spared));
    wait_until("one node is left", async || cluster.list(NODES).await.len() == 1).await;
    assert_eq!(cluster.await_running("web", 1).await[0]["metadata"]["uid"], pod["metadata"]["uid"]);

    let versions_of = |history: &[Value], object: &str| -> Vec<Value> {
        history.iter().map(|event| event["object"].clone()).filter(|it| name(it) == object).collect()
    };
    let history = cluster.history(CLAIMS, &claims_before).await;
    assert!(versions_of(&history, name(spared)).iter().any(|it| condition(it, "Consolidatable").is_null()));
    let history = wait_for("the history reaches the emptied node's end", async || {
        let history = cluster.history(NODES, &nodes_before).await;
        history.iter().any(|event| event["type"] == "DELETED").then_some(history)
    })
    .await;
    let was_tainted = |claim: &Value| {
        let tainted = |it: &Value| items(&it["spec"]["taints"]).iter().any(|it| it["key"] == "karpenter.sh/disrupted");
        versions_of(&history, text(&claim["status"]["nodeName"])).iter().any(tainted)
    };
    assert_eq!((was_tainted(emptied), was_tainted(spared)), (true, false));

    tenon.stop_and_replay().await;
    let audit = tenon::json(&["audit", tenon.journal.to_str().unwrap()]);
    let [command] = items(&audit) else { panic!("not one command: {audit}") };
    assert_eq!([&command["reason"], &command["decision"], &command["outcome"]], ["empty", "delete", "succeeded"]);
    let names = |nodes: &Value| Vec::from_iter(items(nodes).iter().map(|node| node["name"].clone()));
    assert_eq!(names(&command["disrupted_nodes"]), [emptied["status"]["nodeName"].clone()]);
    assert_eq!(names(&command["spared_nodes"]), [node_of(&pod)]);
    assert!(text(&command["spared_nodes"][0]["reason"]).contains(name(&pod)), "{command}");

    let started = tenon.logs("disrupting node(s)");
    assert_eq!(started.len(), 1);
    for log in [&started[0], &succeeded] {
        assert_eq!(
            [&log["level"], &log["logger"], &log["reason"], &log["decision"]],
            ["INFO", "controller", "empty", "delete"]
        );
        assert_eq!(log["command-id"], command["command_id"]);
        assert_eq!([&log["disrupted-node-count"], &log["replacement-node-count"], &log["pod-count"]], [1, 0, 0]);
        assert_eq!((items(&log["disrupted-nodes"]).len(), &log["replacement-nodes"]), (1, &json!([])));
        assert!(log["disrupted-nodes"][0].to_string().contains(name(emptied)), "{log}");
        text(&log["time"]).parse::<tenon_model::Timestamp>().unwrap();
    }
}

#[tokio::test]
async fn a_drain_waits_for_the_disruption_budget() {
    let cluster = Cluster::start().await;
    let mut tenon = Tenon::start(&cluster, &["--disruption", "off"]).await;
    let apps = [deployment("guarded", 1, "100m"), deployment("free", 1, "100m")];
    cluster.put(&[&apps[..], &[pdb("guarded", 1), class(), small_pool("general")]].concat());
    let guarded = cluster.await_running("guarded", 1).await.remove(0);
    let claim = cluster.await_claims(1).await.remove(0);
    let node = format!("{NODES}/{}", node_of(&guarded));
    cluster.await_running("free", 1).await;

    cluster.kubectl(&["delete", "--wait=false", "node", node_of(&guarded)]);
    wait_until("the free pod runs elsewhere", async || {
        node_of(&cluster.await_running("free", 1).await[0]) != node_of(&guarded)
    })
    .await;
    assert!(text(&tenon.await_log("call refused").await["error"]).contains("disruption budget guarded"));
    assert_eq!(cluster.await_running("guarded", 1).await[0]["metadata"]["uid"], guarded["metadata"]["uid"]);
    assert_eq!(condition(&cluster.get(&node).await.unwrap(), "Ready")["status"], "True");
    cluster.await_condition(&format!("{CLAIMS}/{}", name(&claim)), "Drained", "Unknown").await;

    // A second replica makes room in the budget.
    cluster.scale("guarded", 2).await;
    wait_until("the node is gone", async || cluster.get(&node).await.is_none()).await;
    assert!(cluster.await_running("guarded", 2).await.iter().all(|pod| node_of(pod) != node_of(&guarded)));
    assert_ne!(name(&cluster.await_claims(1).await[0]), name(&claim));
    wait_until("one instance is left", async || cluster.list(INSTANCES).await.len() == 1).await;
    tenon.stop_and_replay().await;
}
