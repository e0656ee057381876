//! Turns the API server's watches into facts.

mod details;
mod follow;
mod mirror;
mod sharing;
#[cfg(test)]
mod tests;

use futures::future::join_all;
use kube::api::ListParams;
use tenon_actors::message::Fact;
use tenon_model::{Kind, Name, Settings};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use super::api::Api;
use super::error::ApiError;
use super::raw::Resource;
pub use details::PodDetails;
use follow::Follower;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum AccessError {
    #[error("the cluster has no CRD for {0}; install it with `tenon crds | kubectl apply --server-side -f -`")]
    MissingCrd(Kind),
    #[error("cannot list {0} objects: {1}")]
    Unlisted(Kind, ApiError),
    #[error("Node {0} of a NodePool is a real machine, which the simulated cloud would drain; use a test cluster")]
    RealMachine(Name),
}

fn watched_kinds(settings: &Settings) -> Vec<Kind> {
    use Kind::*;
    let (spreads, buffers) = (!settings.default_spreads.is_empty(), settings.gates.capacity_buffer);
    let groups: [(bool, &[Kind]); 6] = [
        (true, &[NodePool, NodeClaim, EC2NodeClass, NodePolicy, Node, Pod, DaemonSet, PodDisruptionBudget, Namespace]),
        (true, &[PersistentVolumeClaim, PersistentVolume, StorageClass, CSINode, VolumeAttachment, Deployment]),
        (settings.gates.node_overlay, &[NodeOverlay]),
        (buffers, &[CapacityBuffer, PodTemplate]),
        (spreads, &[Service, ReplicationController]),
        (spreads || buffers, &[ReplicaSet, StatefulSet]),
    ];
    groups.into_iter().filter(|(wanted, _)| *wanted).flat_map(|(_, kinds)| kinds).copied().collect()
}

fn is_optional(kind: Kind) -> bool {
    kind == Kind::NodePolicy
}

/// Without Deployments no single replica is surged, and all else works.
fn may_be_forbidden(kind: Kind, settings: &Settings) -> bool {
    kind == Kind::Deployment && !settings.gates.capacity_buffer
}

/// Fails on the first kind that [`watch`] would wait for in vain.
pub async fn check_access(api: &Api, settings: &Settings) -> Result<(), AccessError> {
    for kind in watched_kinds(settings) {
        match api.list(Resource::Of(kind), "", &ListParams::default().limit(1)).await {
            Ok(_) => {}
            Err(ApiError::NotServed) if is_optional(kind) => {}
            Err(ApiError::Status(status)) if status.code == 403 && may_be_forbidden(kind, settings) => {}
            Err(ApiError::NotServed) => return Err(AccessError::MissingCrd(kind)),
            Err(error) => return Err(AccessError::Unlisted(kind, error)),
        }
    }
    Ok(())
}

/// Reports the cluster, and calls `synced` after [`Fact::Synced`]. It ends as soon as the watch of any kind does,
/// since a view that is partly frozen is not safe to act on.
pub async fn watch(
    api: &Api,
    settings: &Settings,
    facts: mpsc::Sender<Fact>,
    details: Option<PodDetails>,
    synced: impl FnOnce(),
) {
    let mut watches = JoinSet::new();
    let mut first_lists = Vec::new();
    for kind in watched_kinds(settings) {
        let (listed, first_list) = oneshot::channel();
        first_lists.push(first_list);
        let details = details.clone().filter(|_| kind == Kind::Pod);
        let follower = Follower::new(kind, facts.clone(), details, listed);
        watches.spawn(follower.run(api.clone(), may_be_forbidden(kind, settings)));
    }
    if join_all(first_lists).await.iter().all(Result::is_ok) && facts.send(Fact::Synced).await.is_ok() {
        synced();
        watches.join_next().await;
    }
}
