//! Tenon as `deploy/release` packs it, installed from its chart on two nodes that no pool owns.

use std::fs;

use serde_json::{Value, json};

use crate::cluster::{Cluster, HARNESS, ZONE, text};
use crate::moto::QUEUE;
use crate::objects::object;
use crate::support::binaries::architecture;
use crate::support::setting;
use crate::wire;

pub const REPLICAS: &str = "/api/v1/namespaces/kube-system/pods?labelSelector=app.kubernetes.io/name%3Dtenon";

/// Gives the notes that Helm prints. The folder `archive` gets the content of the binary's archive.
pub fn install(cluster: &Cluster, aws_endpoint: &str) -> String {
    let arch = architecture().unwrap();
    cluster.run(HARNESS, &["release", &setting("TENON_BINARY", env!("CARGO_BIN_EXE_tenon").to_owned())]);
    cluster.run("tar", &["-xzf", &format!("release/tenon-linux-{arch}.tar.gz"), "-C", &cluster.folder("archive")]);

    cluster.apply(&[json!({
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": "local", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
        "provisioner": "kubernetes.io/no-provisioner",
        "volumeBindingMode": "WaitForFirstConsumer",
    })]);
    for (node, zone) in [("system-a", "us-east-1a"), ("system-b", "us-east-1b")] {
        cluster.run(HARNESS, &["add", node, &format!("--node-labels={ZONE}={zone}")]);
        cluster.run(HARNESS, &["ctr", node, "images", "import", &format!("release/tenon-image-{arch}.tar")]);
        cluster.apply(&[volume(cluster, node)]);
    }

    let variables = wire::environment(aws_endpoint, true).into_iter();
    let variables: Vec<_> = variables.map(|(name, value)| json!({"name": name, "value": value})).collect();
    let values = json!({
        "cloud": "aws",
        "placement": "bind",
        "settings": {"clusterName": "test", "interruptionQueue": QUEUE},
        "controller": {"env": variables},
    });
    fs::write(cluster.dir.join("values.yaml"), values.to_string()).unwrap();
    let chart = concat!("release/tenon-", env!("CARGO_PKG_VERSION"), ".tgz");
    cluster.run("helm", &["install", "tenon", chart, "-n", "kube-system", "-f", "values.yaml"])
}

/// It starts as root's, like a new EBS volume, so Tenon can write there only through the chart's `fsGroup`.
fn volume(cluster: &Cluster, node: &str) -> Value {
    let here = json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]});
    let spec = json!({
        "storageClassName": "local",
        "capacity": {"storage": "100Gi"},
        "accessModes": ["ReadWriteOnce"],
        "local": {"path": cluster.folder(&format!("volumes/{node}"))},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [here]}},
    });
    object("v1", "PersistentVolume", node, spec)
}

/// Ends a replica's pod with SIGKILL. It is frozen first, so that it cannot act on the SIGTERM that comes before.
pub fn kill(cluster: &Cluster, pod: &Value) {
    let container = text(&pod["status"]["containerStatuses"][0]["containerID"]).trim_start_matches("containerd://");
    cluster.run(HARNESS, &["ctr", text(&pod["spec"]["nodeName"]), "tasks", "kill", "--signal=SIGSTOP", container]);
    cluster.run("kubectl", &["delete", "pod", "-n", "kube-system", text(&pod["metadata"]["name"]), "--grace-period=1"]);
}

/// Runs the binary of the archive.
pub fn tenon(cluster: &Cluster, args: &[&str]) -> Value {
    let binary = format!("{}/tenon", cluster.folder("archive"));
    serde_json::from_str(&cluster.run(&binary, &[args, &["-o", "json"]].concat())).unwrap()
}
