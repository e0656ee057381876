//! The control plane that the other tests rely on.

use crate::support::{ControlPlane, Options, wait_until};

#[tokio::test]
async fn the_scheduler_binds_pods_without_a_controller_manager() {
    let plane = ControlPlane::start_with(Options { controller_manager: false, ..Options::default() }).await;
    let node = serde_json::json!({"metadata": {"name": "a"}, "status": {"capacity": {"cpu": "1", "pods": "9"}}});
    plane.create("/api/v1/nodes", &node).await;
    plane.apply("apiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec: {containers: [{name: c, image: pause}]}");
    let pod = "/api/v1/namespaces/default/pods/p";
    wait_until("the pod is bound", async || plane.get(pod).await.unwrap()["spec"]["nodeName"] == "a").await;
}
