//! The controller runs with only the permissions that docs/run.md lists. The simulator runs as the administrator.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::{ControlPlane, wait_until};

const USER: &str = "tenon";
const RULES: [(&str, &str); 7] = [
    (
        "list watch",
        "nodepools nodeclaims ec2nodeclasses nodepolicies nodes pods daemonsets poddisruptionbudgets namespaces \
         persistentvolumes persistentvolumeclaims storageclasses csinodes volumeattachments nodeoverlays \
         capacitybuffers podtemplates deployments replicasets statefulsets services replicationcontrollers",
    ),
    ("get", "nodeclaims nodepools nodepolicies nodeoverlays capacitybuffers nodes pods leases"),
    ("create", "nodeclaims pods/eviction pods/binding events leases"),
    ("patch", "nodeclaims nodepools nodes leases"),
    ("patch", "nodeclaims/status nodepools/status nodepolicies/status"),
    ("patch", "nodeoverlays/status capacitybuffers/status"),
    ("delete", "nodeclaims nodes pods"),
];

/// Gives the controller's kubeconfig.
pub async fn grant(plane: &ControlPlane) -> PathBuf {
    let words = |text: &'static str| text.split_whitespace().collect::<Vec<_>>();
    let rules =
        RULES.map(|(verbs, kinds)| json!({"apiGroups": ["*"], "verbs": words(verbs), "resources": words(kinds)}));
    let (api, metadata) = ("/apis/rbac.authorization.k8s.io/v1", json!({"name": USER}));
    plane.create(&format!("{api}/clusterroles"), &json!({"metadata": metadata, "rules": rules})).await;
    let (role, user) = (json!({"kind": "ClusterRole", "name": USER}), json!({"kind": "User", "name": USER}));
    let binding = json!({"metadata": metadata, "roleRef": role, "subjects": [user]});
    plane.create(&format!("{api}/clusterrolebindings"), &binding).await;
    let review = json!({"spec": {"user": USER, "resourceAttributes": {"verb": "list", "resource": "pods"}}});
    wait_until("the role is in force", async || {
        plane.create("/apis/authorization.k8s.io/v1/subjectaccessreviews", &review).await["status"]["allowed"] == true
    })
    .await;

    let mut kubeconfig: Value = serde_json::from_slice(&fs::read(&plane.kubeconfig).unwrap()).unwrap();
    kubeconfig["users"][0]["user"]["as"] = USER.into();
    let path = plane.dir().join("controller-kubeconfig");
    fs::write(&path, kubeconfig.to_string()).unwrap();
    path
}
