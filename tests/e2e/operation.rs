//! Starting, stopping, probing and electing.

use std::fs;

use serde_json::{Value, json};

use crate::cluster::*;
use crate::manifests::*;
use crate::tenon::{self, Tenon};

const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/default/leases";

async fn refusal(mut tenon: Tenon) -> String {
    assert_eq!(tenon.await_exit().await.code(), Some(2));
    tenon.process.log().lines().last().unwrap().to_owned()
}

#[test]
fn bad_usage_exits_2_and_creates_no_journal() {
    let dir = tempfile::tempdir().unwrap();
    let [journal, kubeconfig] = ["journal", "absent"].map(|name| dir.path().join(name).display().to_string());
    for (flags, complaint) in [
        (["--cloud", "aws", "--dry-run"], if cfg!(feature = "aws") { "--cluster-name" } else { "no AWS provider" }),
        (["--cloud", "sim", "--dry-run"], "absent"),
        (["--cloud", "sim", "--sim-boot-time=soon"], "--sim-boot-time"),
        (["--cloud", "sim", "--journal-max-size=5"], "at least 16Mi"),
        (["--cloud", "sim", "--journal-max-age=7d"], "such as 168h"),
        (["--cloud", "sim", "--kube-client-qps=0"], "--kube-client-qps"),
        (["--cloud", "sim", "--log-output-paths=/"], "cannot open /"),
        (["--cloud", "sim", "--disable-leader-election=perhaps"], "true or false"),
    ] {
        let output =
            tenon::output(&[&["run", "--journal", &journal, "--kubeconfig", &kubeconfig], &flags[..]].concat());
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && stderr.contains(complaint), "{flags:?}: {stderr}");
    }
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0);
}

#[tokio::test]
async fn it_refuses_to_start_without_crds_or_a_journal_of_its_own() {
    let cluster = Cluster::start_bare().await;
    let complaint = refusal(Tenon::spawn(&cluster, "journal", &[])).await;
    assert!(complaint.contains("NodePool") && complaint.contains("tenon crds"), "{complaint}");

    cluster.install_crds();
    let photos = cluster.dir().join("photos");
    fs::create_dir(&photos).and_then(|()| fs::write(photos.join("cat.jpg"), "cat")).unwrap();
    let complaint = refusal(Tenon::spawn(&cluster, "photos", &[])).await;
    assert!(complaint.contains("photos") && complaint.contains("cat.jpg"), "{complaint}");
    assert_eq!(fs::read_dir(&photos).unwrap().count(), 1);
    assert_eq!(cluster.list(LEASES).await, [] as [Value; 0]);

    let karpenters =
        ["--disable-leader-election", "--kube-client-qps=50", "--memory-limit", "-1", "--enable-profiling"];
    let mut running = Tenon::start(&cluster, &karpenters).await;
    let complaint = refusal(Tenon::spawn(&cluster, "journal", &[])).await;
    assert!(complaint.contains("locked"), "{complaint}");
    assert_eq!(cluster.list(LEASES).await, [] as [Value; 0]);

    for path in ["/healthz", "/readyz"] {
        assert!(running.http("health-probe", path).starts_with("HTTP/1.1 200"));
    }
    let metrics = running.http("metrics", "/metrics");
    assert!(metrics.contains("\nkarpenter_build_info{") && metrics.contains("\nkarpenter_cluster_state_synced 1\n"));
    assert!(running.http("metrics", "/journal").starts_with("HTTP/1.1 404"));
    running.stop().await;
}

#[tokio::test]
async fn a_dry_run_decides_and_writes_nothing() {
    let cluster = Cluster::start().await;
    cluster.put(&[class(), small_pool("general"), deployment("web", 2, "1500m"), deployment("huge", 1, "900")]);
    cluster.await_pending(3).await;
    let classes = "/apis/karpenter.k8s.aws/v1/ec2nodeclasses";
    let events = "/api/v1/events?fieldSelector=reportingComponent%3Dtenon";
    let paths = [CLAIMS, POOLS, NODES, INSTANCES, LEASES, classes, events, "/api/v1/namespaces"];
    let state = async || futures::future::join_all(paths.map(|path| cluster.list(path))).await;
    let before = state().await;

    let mut tenon = Tenon::start(&cluster, &["--dry-run"]).await;
    tenon.await_logs("created nodeclaim", 2).await;
    tenon.await_log("could not schedule pod").await;
    tenon.stop_and_replay().await;
    assert_eq!(state().await, before);
}

#[tokio::test]
async fn a_standby_waits_for_the_lease_and_a_leader_without_it_exits() {
    let cluster = Cluster::start().await;
    let _kubelets = tenon::sim_kubelet(&cluster);
    let mut leader = Tenon::start(&cluster, &["--sim-no-kubelet"]).await;
    let mut standby = Tenon::spawn(&cluster, "second-journal", &["--sim-no-kubelet"]);
    standby.await_log("standing by").await;
    assert!(standby.http("health-probe", "/readyz").starts_with("HTTP/1.1 200"));
    cluster.put(&[class(), small_pool("general"), deployment("web", 1, "1500m")]);
    cluster.await_running("web", 1).await;
    let metrics = standby.http("metrics", "/metrics");
    assert!(metrics.contains("role=\"standby\"") && !metrics.contains("\nkarpenter_cluster_state_synced"));

    let before = cluster.version(LEASES).await;
    leader.stop_and_replay().await;
    standby.await_log("cluster state synced").await;
    let history = cluster.history(LEASES, &before).await;
    assert!(history.iter().any(|it| it["object"]["spec"]["holderIdentity"] == ""), "the lease was not released");
    cluster.scale("web", 2).await;
    cluster.await_running("web", 2).await;
    cluster.await_claims(2).await;

    // A holder that never renews: the leader must stop, and the next one must sit out the lease.
    let lease = format!("{LEASES}/karpenter-leader-election");
    cluster.patch(&lease, json!({"spec": {"holderIdentity": "crashed", "leaseDurationSeconds": 3}})).await;
    assert_eq!(standby.await_exit().await.code(), Some(1));
    assert!(text(&standby.await_log("leader election lost").await["error"]).contains("crashed"));
    let mut next = Tenon::start(&cluster, &["--sim-no-kubelet"]).await;
    assert_eq!(next.await_log("standing by").await["holder"], "crashed");

    cluster.refuse("coordination.k8s.io", "leases", "object.metadata.name != 'karpenter-leader-election'").await;
    assert_eq!(next.await_exit().await.code(), Some(1));
    assert!(text(&next.await_log("leader election lost").await["error"]).contains("not renewed"));
}

#[tokio::test]
async fn it_catches_up_on_what_it_missed_while_the_api_server_restarted() {
    let mut cluster = Cluster::start().await;
    let mut tenon = Tenon::start(&cluster, &["--disable-leader-election"]).await;
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "job", "labels": {"app": "job"}}});
    cluster.put(&[class(), small_pool("general"), with(pod, "spec", pod_spec("1"))]);
    cluster.await_running("job", 1).await;
    cluster.await_claims(1).await;

    // No watch will ever show this deletion, so only a new list can.
    tenon.process.signal("STOP");
    cluster.plane.restart_api_server().await;
    cluster.kubectl(&["delete", "pod", "job", "--force"]);
    cluster.plane.restart_api_server().await;
    tenon.process.signal("CONT");
    cluster.await_no_capacity().await;
    tenon.stop_and_replay().await;
}

#[tokio::test]
async fn the_simulated_cloud_refuses_a_cluster_of_real_machines() {
    let cluster = Cluster::start().await;
    let metadata = json!({"name": "real", "labels": {"karpenter.sh/nodepool": "general"}});
    cluster.put(&[json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata})]);
    cluster.patch("/api/v1/nodes/real/status", json!({"status": {"nodeInfo": {"bootID": "1"}}})).await;
    let complaint = refusal(Tenon::spawn(&cluster, "journal", &[])).await;
    assert!(complaint.contains("Node real of a NodePool is a real machine"), "{complaint}");
    let kubelet = tenon::output(&["sim-kubelet", "--kubeconfig", cluster.kubeconfig.to_str().unwrap()]);
    assert_eq!(kubelet.status.code(), Some(2));
    Tenon::start(&cluster, &["--dry-run"]).await.stop().await;
}
