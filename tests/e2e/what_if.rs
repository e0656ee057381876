//! What-if, the check and an anonymized export, on a journal of the real control plane.

use serde_json::{Value, json};

use crate::cluster::*;
use crate::manifests::*;
use crate::support::wait_until;
use crate::tenon::{self, Tenon};

#[tokio::test]
async fn a_what_if_with_nothing_changed_gives_the_recorded_bill() {
    let cluster = Cluster::start().await;
    let mut tenon = Tenon::start(&cluster, &[]).await;
    let pool = with(small_pool("quokka"), "spec.disruption.consolidateAfter", "45s".into());
    cluster.put(&[class(), pool, deployment("wombat", 3, "1500m"), pdb("wombat", 1), daemon_set("numbat", "50m")]);
    cluster.await_running("wombat", 3).await;
    // The rounds take long enough for the first instances to be billed by the second, and not the shortest minute.
    // They also make a busy machine's few seconds of delay a small part of the bill.
    for replicas in [2, 5, 4] {
        cluster.scale("wombat", replicas).await;
        cluster.await_running("wombat", replicas).await;
        cluster.await_claims(replicas).await;
    }
    let pod = cluster.await_running("wombat", 4).await.remove(0);
    wait_until("four instances are left", async || cluster.list(INSTANCES).await.len() == 4).await;
    tenon.stop_and_replay().await;

    let journal = tenon.journal.to_str().unwrap();
    let both = tenon::json(&["replay", journal, "--with"]);
    let (recorded, what_if) = (&both["recorded"], &both["what_if"]);
    let bill = |report: &Value| report["billed_usd"].as_f64().unwrap();
    println!("recorded ${}, what-if ${}, over {} s", bill(recorded), bill(what_if), recorded["duration_seconds"]);
    assert!((bill(what_if) / bill(recorded) - 1.0).abs() <= 0.03, "{both:#}");
    assert_eq!([&recorded["launches"], &recorded["terminations"]], [6, 2]);
    assert_eq!([&what_if["launches"], &what_if["terminations"]], [6, 2]);
    let patient = tenon::json(&["replay", journal, "--set", "consolidateAfter=10m"]);
    assert_eq!([&patient["what_if"]["launches"], &patient["what_if"]["terminations"]], [5, 0]);

    let check = tenon::json(&["audit", journal, "--check"]);
    assert_eq!((&check["passed"], &check["commands"]), (&json!(true), &json!(2)));

    let export = cluster.dir().join("bug.journal");
    tenon::stdout(&["journal", "export", journal, "--anonymize", "--to", export.to_str().unwrap()]);
    assert_eq!(tenon::json(&["replay", export.to_str().unwrap()]), tenon::json(&["replay", journal]));
    let bytes = String::from_utf8_lossy(&std::fs::read(export).unwrap()).into_owned();
    for secret in ["quokka", "wombat", "numbat", node_of(&pod), text(&pod["metadata"]["uid"])] {
        assert!(!bytes.contains(secret), "{secret}");
    }
}
