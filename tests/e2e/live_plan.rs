//! `tenon plan --kubeconfig`.

use serde_json::{Value, json};

use crate::manifests::{class, deployment, pool};
use crate::support::{ControlPlane, wait_until};
use crate::tenon;

#[tokio::test]
async fn plan_reads_a_cluster_without_crds_and_counts_no_pod_twice() {
    let cluster = ControlPlane::start().await;
    cluster.apply(&deployment("web", 2, "1").to_string());
    let pods = async || cluster.list("/api/v1/namespaces/default/pods").await;
    wait_until("the pods exist", async || pods().await.len() == 2).await;
    let file = cluster.dir().join("input.json");
    let planned = |objects: Value| {
        std::fs::write(&file, objects.to_string()).unwrap();
        let [kubeconfig, file] = [&cluster.kubeconfig, &file].map(|path| path.to_str().unwrap());
        let plan = tenon::json(&["plan", "--kubeconfig", kubeconfig, "-f", file]);
        let nodes = plan["nodes"].as_array().unwrap().iter();
        nodes.flat_map(|node| node["pods"].as_array().unwrap().clone()).collect::<Vec<_>>()
    };

    let live = planned(json!([class(), pool("general", &[])]));
    assert_eq!(live.len(), 2);
    let scaled = planned(json!([class(), pool("general", &[]), deployment("web", 3, "1")]));
    assert_eq!(scaled.iter().filter(|pod| !live.contains(pod)).collect::<Vec<_>>(), ["default/web-0"]);
    assert_eq!(pods().await.len(), 2);
}
