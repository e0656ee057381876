//! How many effects of each kind run at once. Separate lanes keep a burst of one kind from holding up the others.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};

use crate::message::{ActorId, CloudEffect, ClusterEffect, Effect, Order};
use crate::ports::MOST_CLUSTER_EFFECTS;

/// A look that waited longer might be for a node that has been rolled back since, and would hold up those that count.
pub(super) const INSPECTION_PATIENCE: Duration = Duration::from_secs(30);
/// A delete that waited longer would rest on a stale look, so the look is taken again.
pub(super) const CONFIRMED_DELETE_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(super) struct Lane {
    turns: Arc<Semaphore>,
    patience: Duration,
}

impl Lane {
    fn new(width: usize) -> Self {
        Self { turns: Arc::new(Semaphore::new(width)), patience: Duration::MAX }
    }

    /// `None` once the lane's patience is over.
    pub async fn turn(&self) -> Option<SemaphorePermit<'_>> {
        tokio::time::timeout(self.patience, self.turns.acquire()).await.ok()?.ok()
    }
}

pub(super) struct Lanes {
    /// Pods wait for these.
    creations: Lane,
    /// Narrow, since a scale-down brings one for most claims, and they would slow the API server for every other call.
    remarks: Lane,
    nodes: Lane,
    pods: Lane,
    events: Lane,
    /// Narrow, since an API server that cannot answer the last look at a node from its cache reads every pod for it.
    inspections: Lane,
    /// The disruptor's. They rely on that look being fresh, except for a static pool's surplus, which is just retried.
    confirmed_deletes: Lane,
    /// They share the turns of those, but wait as long as it takes.
    deletes: Lane,
    /// Launches wait for the cloud's rate limit, which must not hold up its other calls.
    launches: Lane,
    /// Wide, so that the adapter can gather them into batches.
    cloud: Lane,
}

impl Lanes {
    pub fn new() -> Self {
        let mut unshared = MOST_CLUSTER_EFFECTS;
        let mut share = |width: usize| {
            unshared -= width;
            Lane::new(width)
        };
        let (creations, remarks, nodes, pods, events) = (share(24), share(4), share(32), share(32), share(4));
        let inspections = Lane { patience: INSPECTION_PATIENCE, ..share(2) };
        let deletes = Lane::new(unshared);
        Self {
            creations,
            remarks,
            nodes,
            pods,
            events,
            inspections,
            confirmed_deletes: Lane { patience: CONFIRMED_DELETE_PATIENCE, ..deletes.clone() },
            deletes,
            launches: Lane::new(32),
            cloud: Lane::new(512),
        }
    }

    pub fn of(&self, order: &Order) -> &Lane {
        use ClusterEffect::*;
        match &*order.effect {
            Effect::Cloud(CloudEffect::Launch(_)) => &self.launches,
            Effect::Cloud(_) => &self.cloud,
            Effect::Cluster(CreateClaim { .. }) => &self.creations,
            Effect::Cluster(PatchClaim(_, patch)) if patch.is_remark() => &self.remarks,
            Effect::Cluster(Publish(_)) => &self.events,
            Effect::Cluster(Evict(_) | DeletePod { .. } | Bind { .. }) => &self.pods,
            Effect::Cluster(Inspect(_)) => &self.inspections,
            Effect::Cluster(DeleteClaim(_)) if order.ticket.actor == ActorId::Disruptor => &self.confirmed_deletes,
            Effect::Cluster(DeleteClaim(_)) => &self.deletes,
            Effect::Cluster(_) => &self.nodes,
        }
    }
}
