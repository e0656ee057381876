//! The life of each simulated instance's Node.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use kube::api::Patch;
use serde_json::{Value, json};
use tenon_model::{Kind, Name, ObjectName, Timestamp, keys};
use tenon_sim::ec2::{Phase, SimInstance};
use tokio::sync::watch;
use tokio::time::sleep;

use super::store;
use super::supervise::{persist, supervise};
use crate::live::api::{Api, Part};
use crate::live::edit::{edit_list, field};
use crate::live::error::ApiError;
use crate::live::list_watch::Selection;
use crate::live::raw::{Resource, text, uid_of};
use crate::live::{now, render};

const HEARTBEAT: Duration = Duration::from_secs(10);
/// Now and then the Node is read too, in case missed heartbeats have marked it unknown.
const HEARTBEATS_PER_STATUS: u32 = 6;
/// As a kubelet does, it writes a status that has not changed this often.
const STATUS_REFRESH: tenon_model::Duration = tenon_model::Duration::minutes(5);
const LEASE_NAMESPACE: &str = "kube-node-lease";
const ATTACHABLE_VOLUMES: u32 = 26;

/// The Nodes whose kubelets run pods.
#[derive(Clone, Default)]
pub(super) struct Running(watch::Sender<HashSet<Name>>);

impl Running {
    pub async fn wait_for(&self, node: &str) {
        _ = self.0.subscribe().wait_for(|nodes| nodes.contains(node)).await;
    }
}

/// Keeps a Node in [`Running`].
struct Membership(Running, Name);

impl Drop for Membership {
    fn drop(&mut self) {
        self.0.0.send_modify(|nodes| _ = nodes.remove(&self.1));
    }
}

pub(super) async fn run_all(api: &Api, running: &Running) {
    let instances = Selection { namespace: store::NAMESPACE, labels: store::SELECTOR, ..Selection::default() };
    let events = api.watch(Resource::ConfigMap, instances);
    let api = api.lane(16);
    let live = |instance: Arc<SimInstance>| {
        let name = ObjectName::cluster(instance.id().clone());
        Kubelet { api: api.clone(), instance, name }.live(running.clone())
    };
    supervise(events, |map| store::decode(map).map(Arc::new), live).await;
}

struct Kubelet {
    api: Api,
    instance: Arc<SimInstance>,
    name: ObjectName,
}

impl Kubelet {
    async fn live(self, running: Running) {
        let Some(gone) = self.instance.gone() else { return self.run(running).await };
        if let Some(terminated) = self.instance.terminated.filter(|time| *time > now()) {
            _ = tokio::time::timeout(time_until(terminated), self.run(running)).await;
        }
        persist("stopping a node", || self.report(false)).await;
        sleep(time_until(gone)).await;
        // As the cloud controller manager does.
        persist("deleting a node", || self.delete_node()).await;
        persist("removing an instance", || store::remove(&self.api, self.instance.id())).await;
    }

    /// Returns if the Node is deleted, since a kubelet registers only once.
    async fn run(&self, running: Running) {
        sleep(time_until(self.instance.joins)).await;
        let Some(node) = persist("registering a node", || self.register()).await else { return };
        sleep(time_until(self.instance.ready)).await;
        persist("starting a node", || self.report(true)).await;
        running.0.send_modify(|nodes| _ = nodes.insert(self.name.name.clone()));
        let _membership = Membership(running, self.name.name.clone());
        loop {
            for _ in 0..HEARTBEATS_PER_STATUS {
                persist("renewing a node's lease", || self.renew_lease(&node)).await;
                sleep(HEARTBEAT).await;
            }
            if persist("reporting a node's status", || self.report(true)).await.is_none() {
                return;
            }
        }
    }

    /// Gives an owner reference to the Node.
    async fn register(&self) -> Result<Value, ApiError> {
        let (nodes, node) = (Resource::Of(Kind::Node), self.instance.node());
        let taints: Value = node.taints.iter().map(render::taint).collect();
        let mut object = json!({
            "metadata": {"name": node.meta.name, "labels": node.meta.labels},
            "spec": {"providerID": node.provider_id, "taints": taints},
            "status": {
                "capacity": render::resources(&node.capacity),
                "allocatable": render::resources(&node.allocatable),
                "nodeInfo": {
                    "kubeletVersion": "v0.0.0-tenon-sim",
                    "architecture": node.meta.label(keys::ARCH),
                    "operatingSystem": node.meta.label(keys::OS),
                },
            },
        });
        set_ready(&mut object, false);
        let created = match self.api.create(nodes, object).await {
            Err(error) if error.is_conflict() => self.api.get(nodes, &self.name).await?,
            other => other?,
        };
        let owner = json!({"apiVersion": "v1", "kind": "Node", "name": node.meta.name, "uid": uid_of(&created)});
        let driver = json!({
            "name": "ebs.csi.aws.com",
            "nodeID": node.meta.name,
            "topologyKeys": [keys::EBS_ZONE],
            "allocatable": {"count": ATTACHABLE_VOLUMES},
        });
        let metadata = json!({"name": node.meta.name, "ownerReferences": [owner]});
        let csi_node = json!({"metadata": metadata, "spec": {"drivers": [driver]}});
        self.api.ensure(Resource::Of(Kind::CSINode), csi_node).await?;
        Ok(owner)
    }

    async fn report(&self, ready: bool) -> Result<Value, ApiError> {
        let nodes = Resource::Of(Kind::Node);
        let node = self.api.get(nodes, &self.name).await?;
        let ready = ready && self.instance.phase(now()) < Phase::ShuttingDown;
        self.api.edit(nodes, node, Part::Status, |node| set_ready(node, ready)).await
    }

    async fn renew_lease(&self, owner: &Value) -> Result<(), ApiError> {
        let name = ObjectName::new(LEASE_NAMESPACE, self.name.name.clone());
        let spec =
            json!({"holderIdentity": name.name, "leaseDurationSeconds": 40, "renewTime": render::micro_time(now())});
        match self.api.patch(Resource::Lease, &name, Part::Main, &Patch::Merge(json!({"spec": spec}))).await {
            Err(ApiError::NotFound) => {
                let metadata = json!({"namespace": name.namespace, "name": name.name, "ownerReferences": [owner]});
                self.api.ensure(Resource::Lease, json!({"metadata": metadata, "spec": spec})).await
            }
            other => other.map(drop),
        }
    }

    async fn delete_node(&self) -> Result<(), ApiError> {
        let nodes = Resource::Of(Kind::Node);
        let node = self.api.get(nodes, &self.name).await?;
        self.api.delete(nodes, &self.name, uid_of(&node), None).await
    }
}

pub(super) fn time_until(time: Timestamp) -> Duration {
    Duration::from_millis(u64::try_from((time - now()).0).unwrap_or(0))
}

fn set_ready(node: &mut Value, ready: bool) {
    let readiness = if ready { ("Ready", "True", "KubeletReady") } else { ("Ready", "False", "KubeletNotReady") };
    let wanted = [
        readiness,
        ("MemoryPressure", "False", "KubeletHasSufficientMemory"),
        ("DiskPressure", "False", "KubeletHasNoDiskPressure"),
        ("PIDPressure", "False", "KubeletHasSufficientPID"),
    ];
    edit_list(node, &["status", "conditions"], |conditions| {
        for (kind, status, reason) in wanted {
            if !conditions.iter().any(|it| it["type"] == kind && it["status"] == status) {
                conditions.retain(|it| it["type"] != kind);
                let mut condition = json!({"type": kind, "status": status, "reason": reason});
                *field(&mut condition, &["lastHeartbeatTime"]) = render::time(now());
                *field(&mut condition, &["lastTransitionTime"]) = render::time(now());
                conditions.push(condition);
            }
        }
        let is_old = |time: Timestamp| now() >= time + STATUS_REFRESH;
        for condition in conditions.iter_mut().filter(|it| wanted.iter().any(|(kind, ..)| it["type"] == *kind)) {
            if text(&condition["lastHeartbeatTime"]).parse().is_ok_and(is_old) {
                *field(condition, &["lastHeartbeatTime"]) = render::time(now());
            }
        }
    });
}
