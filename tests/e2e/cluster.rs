//! A control plane with the CRDs installed, and the questions that tests ask of it.

use std::ops::Deref;
use std::path::PathBuf;

use futures::AsyncReadExt;
use kube::api::WatchParams;
use kube::core::Request;
use serde_json::{Value, json};

use crate::release::Release;
pub use crate::support::fields::{items, name, text};
use crate::support::{ControlPlane, Options, shared, wait_for, wait_until};
use crate::tenon;

pub const CLAIMS: &str = "/apis/karpenter.sh/v1/nodeclaims";
pub const POOLS: &str = "/apis/karpenter.sh/v1/nodepools";
pub const NODES: &str = "/api/v1/nodes";
pub const PODS: &str = "/api/v1/namespaces/default/pods";
pub const INSTANCES: &str = "/api/v1/namespaces/tenon-sim/configmaps?labelSelector=tenon.sh/sim-instance";

pub struct Cluster {
    pub plane: ControlPlane,
    /// The chart's ServiceAccount with every optional right, for tests of single adapters.
    pub controller_kubeconfig: PathBuf,
}

impl Deref for Cluster {
    type Target = ControlPlane;

    fn deref(&self) -> &ControlPlane {
        &self.plane
    }
}

impl Cluster {
    pub async fn start() -> Self {
        Self::start_with(Options::default()).await
    }

    pub async fn start_with(options: Options) -> Self {
        let cluster = Self::on(ControlPlane::start_with(options).await).await;
        cluster.install_crds();
        cluster
    }

    /// `None` without the shared folder.
    pub async fn start_with_upstream_crds() -> Option<Self> {
        let crds = shared("data/karpenter/crds")?;
        let plane = ControlPlane::start().await;
        plane.apply_path(&crds);
        plane.await_crds();
        Some(Self::on(plane).await)
    }

    /// With no CRDs and no controller manager.
    pub async fn start_bare() -> Self {
        Self::on(ControlPlane::start_with(Options { controller_manager: false, ..Options::default() }).await).await
    }

    async fn on(plane: ControlPlane) -> Self {
        let values = "--set=settings.clusterName=test,rbac.binding=true,rbac.surge=true".to_owned();
        Self { controller_kubeconfig: Release::grant(&plane, &[values]).kubeconfig, plane }
    }

    pub fn install_crds(&self) {
        self.apply(&tenon::stdout(&["crds"]));
        self.await_crds();
    }

    pub async fn scale(&self, deployment: &str, replicas: usize) {
        let path = format!("/apis/apps/v1/namespaces/default/deployments/{deployment}");
        self.patch(&path, json!({"spec": {"replicas": replicas}})).await;
    }

    pub async fn await_pending(&self, count: usize) {
        let pending = async || self.list(PODS).await.iter().filter(|pod| is_unschedulable(pod)).count() == count;
        wait_until(&format!("{count} pods are unschedulable"), pending).await;
    }

    /// Waits until the app has exactly this many pods, all of them Running, and gives them.
    pub async fn await_running(&self, app: &str, count: usize) -> Vec<Value> {
        wait_for(&format!("{count} pods of {app} run"), async || {
            let pods = self.list(&format!("{PODS}?labelSelector=app%3D{app}")).await;
            (pods.len() == count && pods.iter().all(is_running)).then_some(pods)
        })
        .await
    }

    /// Waits until there are exactly this many claims, all of them Ready, and gives them.
    pub async fn await_claims(&self, count: usize) -> Vec<Value> {
        wait_for(&format!("{count} claims are ready"), async || {
            let claims = self.list(CLAIMS).await;
            let ready = |claim: &Value| condition(claim, "Ready")["status"] == "True";
            (claims.len() == count && claims.iter().all(ready)).then_some(claims)
        })
        .await
    }

    pub async fn await_no_capacity(&self) {
        for path in [CLAIMS, NODES, INSTANCES] {
            wait_until(&format!("{path} is empty"), async || self.list(path).await.is_empty()).await;
        }
    }

    pub async fn await_condition(&self, path: &str, kind: &str, status: &str) -> Value {
        wait_for(&format!("{path} has {kind}={status}"), async || {
            Some(condition(&self.get(path).await?, kind).clone()).filter(|found| found["status"] == status)
        })
        .await
    }

    /// Waits for an event of Tenon's about a pod of this app, with all these words in its message.
    pub async fn await_pod_event(&self, app: &str, reason: &str, words: &[&str]) {
        let path =
            format!("/api/v1/namespaces/default/events?fieldSelector=reportingComponent%3Dtenon,reason%3D{reason}");
        wait_until(&format!("a pod of {app} has a {reason} event with {words:?}"), async || {
            let about_app = |event: &&Value| text(&event["involvedObject"]["name"]).starts_with(&format!("{app}-"));
            let has_words = |event: &Value| words.iter().all(|word| text(&event["message"]).contains(word));
            self.list(&path).await.iter().filter(about_app).any(has_words)
        })
        .await
    }

    pub async fn version(&self, collection: &str) -> String {
        text(&self.get(collection).await.unwrap()["metadata"]["resourceVersion"]).to_owned()
    }

    /// Every watch event after a version, so that a test misses no state, however brief.
    /// The API server is only sure to keep the last 100 of a kind.
    pub async fn history(&self, collection: &str, version: &str) -> Vec<Value> {
        let number = |object: &Value| text(&object["metadata"]["resourceVersion"]).parse::<u64>().unwrap();
        let newest = self.list(collection).await.iter().map(number).max();
        // A busy server may end a watch before it has sent all that it has.
        wait_for(&format!("the history of {collection} is whole"), async || {
            let events = self.watch_for_a_second(collection, version).await;
            let reached = events.last().map_or(version.parse().unwrap(), |event| number(&event["object"]));
            (Some(reached) >= newest).then_some(events)
        })
        .await
    }

    async fn watch_for_a_second(&self, collection: &str, version: &str) -> Vec<Value> {
        let params = WatchParams::default().timeout(1).disable_bookmarks();
        let request = Request::new(collection).watch(&params, version).unwrap();
        let mut lines = String::new();
        Box::pin(self.client.request_stream(request).await.unwrap()).read_to_string(&mut lines).await.unwrap();
        let events: Vec<Value> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert!(events.iter().all(|event| event["type"] != "ERROR"), "{events:?}");
        events
    }
}

pub fn label<'a>(object: &'a Value, key: &str) -> &'a str {
    text(&object["metadata"]["labels"][key])
}

pub fn node_of(pod: &Value) -> &str {
    text(&pod["spec"]["nodeName"])
}

pub fn is_running(pod: &Value) -> bool {
    pod["status"]["phase"] == "Running" && pod["metadata"]["deletionTimestamp"].is_null()
}

pub fn is_unschedulable(pod: &Value) -> bool {
    condition(pod, "PodScheduled")["reason"] == "Unschedulable"
}

/// Null when it is absent.
pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    items(&object["status"]["conditions"]).iter().find(|it| it["type"] == kind).unwrap_or(&Value::Null)
}
