//! Turns the API server's watches into facts.

mod mirror;

use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use kube::api::ListParams;
use kube::runtime::watcher::{self, Event};
use tenon_actors::message::Fact;
use tenon_model::{Change, Kind, Settings};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use super::api::{Api, ApiError, with_root_cause};
use super::raw::Resource;
use mirror::Mirror;

/// How often a CRD that is not installed is looked for.
const CRD_POLL: Duration = Duration::from_secs(3);

#[derive(Debug, thiserror::Error)]
pub enum AccessError {
    #[error("the cluster has no CRD for {0}; install it with `tenon crds | kubectl apply --server-side -f -`")]
    MissingCrd(Kind),
    #[error("cannot list {0} objects: {1}")]
    Unlisted(Kind, ApiError),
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
            Err(ApiError::NotFound) if is_optional(kind) => {}
            Err(ApiError::Status(status)) if status.code == 403 && may_be_forbidden(kind, settings) => {}
            Err(ApiError::NotFound) => return Err(AccessError::MissingCrd(kind)),
            Err(error) => return Err(AccessError::Unlisted(kind, error)),
        }
    }
    Ok(())
}

/// Reports the cluster, and calls `synced` after [`Fact::Synced`]. It ends as soon as the watch of any kind does,
/// since a view that is partly frozen is not safe to act on.
pub async fn watch(api: &Api, settings: &Settings, facts: mpsc::Sender<Fact>, synced: impl FnOnce()) {
    let mut watches = JoinSet::new();
    let mut first_lists = Vec::new();
    for kind in watched_kinds(settings) {
        let (listed, first_list) = oneshot::channel();
        first_lists.push(first_list);
        watches.spawn(
            Watch { kind, mirror: Mirror::new(kind), facts: facts.clone(), listed: Some(listed) }
                .run(api.clone(), may_be_forbidden(kind, settings)),
        );
    }
    if join_all(first_lists).await.iter().all(Result::is_ok) && facts.send(Fact::Synced).await.is_ok() {
        synced();
        watches.join_next().await;
    }
}

struct Watch {
    kind: Kind,
    mirror: Mirror,
    facts: mpsc::Sender<Fact>,
    listed: Option<oneshot::Sender<()>>,
}

impl Watch {
    /// Ends when nobody takes facts any more.
    async fn run(mut self, api: Api, may_be_forbidden: bool) -> Option<()> {
        let kind = self.kind;
        let (mut installed, mut forbidden) = (true, false);
        loop {
            let mut events = api.watch(Resource::Of(kind), None, watcher::Config::default());
            loop {
                match events.next().await? {
                    Ok(Event::Init) => self.mirror.begin_list(),
                    Ok(Event::InitApply(object)) => self.mirror.list(&object.json),
                    Ok(Event::InitDone) => {
                        (installed, forbidden) = (true, false);
                        self.end_list().await?;
                    }
                    Ok(Event::Apply(object)) => Self::report(&self.facts, self.mirror.put(&object.json)).await?,
                    Ok(Event::Delete(object)) => Self::report(&self.facts, self.mirror.remove(&object.json)).await?,
                    Err(error) if code(&error) == Some(404) => break,
                    Err(error) if code(&error) == Some(403) && may_be_forbidden => {
                        if !std::mem::replace(&mut forbidden, true) {
                            tracing::warn!(%kind, "may not watch this kind, so surgeSingleReplicas has no effect");
                            self.mirror.begin_list();
                            self.end_list().await?;
                        }
                    }
                    // The watch fell too far behind, and lists again by itself.
                    Err(error) if code(&error) == Some(410) => tracing::debug!(%kind, "watch expired"),
                    Err(error) => tracing::error!(%kind, error = with_root_cause(&error), "failed watching"),
                }
            }
            // An API server that is starting may not serve a CRD yet. Only a list that succeeds removes objects.
            if is_optional(kind) && self.listed.is_some() {
                self.mirror.begin_list();
                self.end_list().await?;
            } else if !is_optional(kind) && installed {
                tracing::error!(%kind, error = %AccessError::MissingCrd(kind), "failed watching");
            }
            installed = false;
            tokio::time::sleep(CRD_POLL).await;
        }
    }

    async fn end_list(&mut self) -> Option<()> {
        Self::report(&self.facts, self.mirror.end_list()).await?;
        self.facts.send(Fact::Listed(self.kind)).await.ok()?;
        self.listed.take().map(|listed| listed.send(()));
        Some(())
    }

    async fn report(facts: &mpsc::Sender<Fact>, changes: Vec<Change>) -> Option<()> {
        for change in changes {
            facts.send(Fact::Observed(change)).await.ok()?;
        }
        Some(())
    }
}

fn code(error: &watcher::Error) -> Option<u16> {
    match error {
        watcher::Error::InitialListFailed(kube::Error::Api(status))
        | watcher::Error::WatchStartFailed(kube::Error::Api(status))
        | watcher::Error::WatchError(status) => Some(status.code),
        _ => None,
    }
}
