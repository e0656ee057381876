//! Running beside Karpenter, taking over its fleet, and leaving it fit to be taken back.

use serde_json::{Value, json};

use crate::cluster::*;
use crate::manifests::*;
use crate::support::wait_until;
use crate::tenon::{self, Tenon};

/// Karpenter's for a template with the class `default` and nothing else.
const HASH: &str = "6821555240594823858";
const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/default/leases";
const LONG_AGO: &str = "2026-01-01T00:00:00Z";

fn hashes(hash: &str, version: &str) -> Value {
    json!({"karpenter.sh/nodepool-hash": hash, "karpenter.sh/nodepool-hash-version": version})
}

fn owner(object: &Value) -> Value {
    let (kind, uid) = (&object["kind"], &object["metadata"]["uid"]);
    json!([{"apiVersion": "karpenter.sh/v1", "kind": kind, "name": name(object), "uid": uid, "blockOwnerDeletion": true}])
}

/// A NodeClaim and its Node, with the fields that Karpenter writes.
async fn launch_as_karpenter(cluster: &Cluster, id: &str, instance_type: &str, cpu: u32, mut annotations: Value) {
    let pool = cluster.get(&format!("{POOLS}/general")).await.unwrap();
    annotations["karpenter.k8s.aws/ec2nodeclass-hash"] = "15535182697325354914".into();
    annotations["karpenter.k8s.aws/ec2nodeclass-hash-version"] = "v4".into();
    annotations["karpenter.k8s.aws/tagged"] = "true".into();
    annotations["karpenter.sh/nodeclaim-min-values-relaxed"] = "false".into();
    let mut labels = json!({
        "karpenter.sh/nodepool": "general", "karpenter.sh/capacity-type": "on-demand",
        "karpenter.k8s.aws/ec2nodeclass": "default", "karpenter.k8s.aws/instance-family": "m5",
        "karpenter.k8s.aws/instance-cpu": cpu.to_string(), INSTANCE_TYPE: instance_type,
        "kubernetes.io/arch": "amd64", "kubernetes.io/os": "linux",
        "topology.kubernetes.io/region": "us-east-1", "topology.kubernetes.io/zone": "us-east-1a",
    });
    let finalizers = json!(["karpenter.sh/termination"]);
    let spec = &pool["spec"]["template"]["spec"];
    let requirements = [one_of("karpenter.sh/nodepool", &["general"]), one_of(INSTANCE_TYPE, &[instance_type])];
    let claim = json!({
        "apiVersion": "karpenter.sh/v1", "kind": "NodeClaim",
        "metadata": {
            "name": format!("general-{id}"), "generateName": "general-", "labels": labels, "annotations": annotations,
            "finalizers": finalizers, "ownerReferences": owner(&pool),
        },
        "spec": {
            "nodeClassRef": spec["nodeClassRef"], "expireAfter": "720h", "requirements": requirements,
            "resources": {"requests": {"cpu": "1500m", "pods": "1"}},
        },
    });
    let claim = cluster.create(CLAIMS, &claim).await;

    let (node, provider_id) = (format!("ip-{id}.ec2.internal"), format!("aws:///us-east-1a/i-{id}"));
    let capacity = json!({"cpu": cpu.to_string(), "memory": format!("{}Mi", cpu * 3788), "pods": "29"});
    let allocatable = with(capacity.clone(), "cpu", format!("{}m", cpu * 1000 - 70).into());
    let holds = |kind: &str| json!({"type": kind, "status": "True", "reason": kind, "message": "", "lastTransitionTime": LONG_AGO, "observedGeneration": 1});
    let conditions = ["Launched", "Registered", "Initialized", "ConsistentStateFound", "Ready"].map(holds);
    let status = json!({
        "providerID": provider_id, "nodeName": node, "imageID": "ami-0123456789abcdef0", "capacity": capacity,
        "allocatable": allocatable, "lastPodEventTime": LONG_AGO, "conditions": conditions,
    });
    cluster.patch(&format!("{CLAIMS}/{}/status", name(&claim)), json!({"status": status})).await;

    (labels["karpenter.sh/registered"], labels["karpenter.sh/initialized"]) = ("true".into(), "true".into());
    labels[HOSTNAME] = node.clone().into();
    let metadata = json!({
        "name": node, "labels": labels, "annotations": annotations, "finalizers": finalizers,
        "ownerReferences": owner(&claim),
    });
    let status =
        json!({"capacity": capacity, "allocatable": allocatable, "conditions": [{"type": "Ready", "status": "True"}]});
    cluster.create(NODES, &json!({"metadata": metadata, "spec": {"providerID": provider_id}, "status": status})).await;
}

async fn run_pod(cluster: &Cluster, id: &str, selector: Value) {
    let spec =
        with(with(pod_spec("1500m"), "nodeName", format!("ip-{id}.ec2.internal").into()), "nodeSelector", selector);
    let set = json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "1", "controller": true}]);
    cluster.create(PODS, &json!({"metadata": {"name": id, "ownerReferences": set}, "spec": spec})).await;
    let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    cluster.patch(&format!("{PODS}/{id}/status"), json!({"status": status})).await;
}

/// With no controller manager, Nodes stay Ready without kubelets.
async fn karpenters_cluster(types: &[&str]) -> Cluster {
    let cluster = Cluster::start_bare().await;
    match crate::support::shared("data/karpenter/crds") {
        Some(crds) => (cluster.apply_path(&crds), cluster.await_crds()).0,
        None => cluster.install_crds(),
    }
    let pool = with(pool("general", &[one_of(INSTANCE_TYPE, types)]), "metadata.annotations", hashes(HASH, "v3"));
    cluster.put(&[class(), pool]);
    cluster
}

#[tokio::test]
async fn shadow_mode_reads_only_and_compares_the_fleet_with_its_plan() {
    let cluster = karpenters_cluster(&["m5.large", "m5.2xlarge"]).await;
    let only_here = json!({HOSTNAME: "ip-pinned.ec2.internal"});
    for (id, selector) in [("a", json!({})), ("b", json!({})), ("pinned", only_here)] {
        let (instance_type, cpu) = if id == "pinned" { ("m5.large", 2) } else { ("m5.2xlarge", 8) };
        launch_as_karpenter(&cluster, id, instance_type, cpu, hashes(HASH, "v3")).await;
        run_pod(&cluster, id, selector).await;
    }
    launch_as_karpenter(&cluster, "empty", "m5.large", 2, hashes(HASH, "v3")).await;
    // Its claim for this pod never comes to exist, and must not count.
    cluster.create(PODS, &json!({"metadata": {"name": "waiting"}, "spec": pod_spec("7")})).await;
    cluster.await_pending(1).await;

    let mut tenon = Tenon::start(&cluster, &["--dry-run"]).await;
    tenon.await_log("created nodeclaim").await;
    wait_until("it says what it would remove", async || tenon.process.log().contains("dry run")).await;
    let report = tenon::json(&["shadow", &tenon.admin_url()]);
    assert_eq!(report["running"], json!({"nodes": 4, "spot_nodes": 0, "hourly_cost": 0.96}), "{report}");
    assert_eq!(report["planned"], json!({"nodes": 3, "spot_nodes": 0, "hourly_cost": 0.288}), "{report}");
    assert_eq!(
        [&report["pods"], &report["pending_pods"], &report["hourly_savings"]],
        [&json!(3), &json!(1), &json!(0.672)]
    );
    assert_eq!(report["kept_nodes"][0]["name"], "ip-pinned.ec2.internal");

    let metrics = tenon.http("metrics", "/metrics");
    assert!(
        metrics.contains("capacity_type=\"on-demand\"} 0.96\n") && metrics.contains("role=\"shadow\""),
        "{metrics}"
    );
    assert!(!metrics.contains("karpenter_"), "Karpenter's dashboards would count the fleet twice");
    tenon.stop_and_replay().await;
    let table = tenon::stdout(&["shadow", tenon.journal.to_str().unwrap()]);
    assert!(table.contains("costs $0.6720 an hour less (70%)"), "{table}");
    assert_eq!(cluster.writes_by(&tenon.account), [] as [String; 0]);
}

#[tokio::test]
async fn karpenters_fleet_is_adopted_as_it_is_once_karpenter_lets_go_of_the_lease() {
    let cluster = karpenters_cluster(&["m5.large"]).await;
    let fleet = [("current", hashes(HASH, "v3")), ("newer-version", hashes("123", "v4")), ("no-hash", json!({}))];
    for (id, annotations) in fleet.clone() {
        launch_as_karpenter(&cluster, id, "m5.large", 2, annotations).await;
        run_pod(&cluster, id, json!({})).await;
    }
    let state = async || {
        let mut lists = futures::future::join_all([CLAIMS, NODES, PODS, POOLS].map(|path| cluster.list(path))).await;
        // Karpenter does not look at Tenon's own annotations.
        let annotations = lists.iter_mut().flatten().filter_map(|it| it["metadata"]["annotations"].as_object_mut());
        annotations.for_each(|all| all.retain(|key, _| !key.starts_with("tenon.sh/")));
        lists
    };
    let (before, claims) = (state().await, cluster.version(CLAIMS).await);
    // Its removal shows that Tenon has looked at every node, and would act.
    launch_as_karpenter(&cluster, "empty", "m5.large", 2, hashes(HASH, "v3")).await;

    let spec = json!({"holderIdentity": "karpenter-5d8f_1", "leaseDurationSeconds": 3600});
    cluster.create(LEASES, &json!({"metadata": {"name": "karpenter-leader-election"}, "spec": spec})).await;
    let mut tenon = Tenon::spawn(&cluster, "journal", &[]);
    assert_eq!(tenon.await_log("standing by").await["holder"], "karpenter-5d8f_1");
    assert_eq!(cluster.writes_by(&tenon.account), [] as [String; 0]);
    let lease = format!("{LEASES}/karpenter-leader-election");
    cluster.patch(&lease, json!({"spec": {"holderIdentity": "", "leaseDurationSeconds": 1}})).await;
    tenon.await_log("command succeeded").await;
    cluster.await_claims(3).await;
    wait_until("the empty Node is gone", async || cluster.list(NODES).await.len() == 3).await;

    for (old, new) in before.iter().flatten().zip(state().await.iter().flatten()) {
        for field in ["uid", "labels", "annotations", "finalizers", "ownerReferences", "deletionTimestamp"] {
            assert_eq!(old["metadata"][field], new["metadata"][field], "{field} of {}", name(old));
        }
        assert_eq!(old["spec"], new["spec"]);
        assert!(items(&old["status"]["conditions"]).iter().all(|it| items(&new["status"]["conditions"]).contains(it)));
    }
    let history = cluster.history(CLAIMS, &claims).await;
    assert!(history.iter().all(|event| condition(&event["object"], "Drifted").is_null()));
    let writes = cluster.writes_by(&tenon.account);
    assert!(!writes.iter().any(|it| it.contains("/pods") || it == &format!("create {CLAIMS}")), "{writes:?}");

    // Only a hash of the same version can show that the template has changed.
    let change = json!({"disruption": {"budgets": [{"nodes": "0"}]}, "template": {"spec": {"expireAfter": "100h"}}});
    cluster.patch(&format!("{POOLS}/general"), json!({"spec": change})).await;
    cluster.await_condition(&format!("{CLAIMS}/general-current"), "Drifted", "True").await;
    let blocked = "/api/v1/events?fieldSelector=involvedObject.kind%3DNodePool,reason%3DDisruptionBlocked";
    wait_until("the pool says that its budget holds", async || !cluster.list(blocked).await.is_empty()).await;
    tenon.stop_and_replay().await;
    assert_eq!(cluster.list(CLAIMS).await.iter().filter(|it| !condition(it, "Drifted").is_null()).count(), 1);
    assert_eq!(cluster.get(&lease).await.unwrap()["spec"]["holderIdentity"], "");

    // The guide's way to let go of the nodes when no controller is left.
    let guide = include_str!("../../docs/switching.md");
    let patches: Vec<_> = guide.lines().filter_map(|line| line.trim().strip_prefix("kubectl patch ")).collect();
    let [for_nodes, for_claims] = [0, 1].map(|place| patches[place].split('\'').nth(1).unwrap());
    cluster.kubectl(&["patch", "node", "ip-current.ec2.internal", "-p", for_nodes]);
    cluster.kubectl(&["patch", "nodeclaim", "general-current", "--type=merge", "-p", for_claims]);
    cluster.kubectl(&["delete", "nodeclaim", "general-current", "--timeout=60s"]);
    let node = cluster.get(&format!("{NODES}/ip-current.ec2.internal")).await.unwrap();
    assert_eq!([&node["metadata"]["finalizers"], &node["metadata"]["ownerReferences"]], [&Value::Null; 2]);
}
