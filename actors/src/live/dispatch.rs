//! Starts effects: many at once, but those on one object in their order.

use std::collections::HashMap;
use std::sync::Arc;

use futures::FutureExt;
use tenon_model::{Kind, ObjectName};
use tokio::runtime::Handle;
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::{Semaphore, oneshot};

use super::Inbound;
use crate::message::{ActorId, CloudEffect, ClusterEffect, Effect, Order, Outcome, Position};
use crate::ports::{Cloud, Cluster};

type Subject = (Kind, ObjectName);

/// Separate lanes keep a burst of one kind from holding up the others.
struct Lanes {
    nodes: Arc<Semaphore>,
    pods: Arc<Semaphore>,
    events: Arc<Semaphore>,
    /// Launches wait for the cloud's rate limit, which must not hold up its other calls.
    launches: Arc<Semaphore>,
    /// Wide, so that the adapter can gather them into batches.
    cloud: Arc<Semaphore>,
    /// The last look at a node, and the delete that relies on it being fresh.
    urgent: Arc<Semaphore>,
}

pub(super) struct Dispatcher {
    runtime: Handle,
    cluster: Arc<dyn Cluster>,
    cloud: Arc<dyn Cloud>,
    writer: UnboundedSender<Inbound>,
    dry_run: bool,
    lanes: Lanes,
    /// The latest effect on each object, and a signal that closes when it is over.
    latest: HashMap<Subject, (Position, oneshot::Receiver<()>)>,
}

fn subject(order: &Order) -> Option<Subject> {
    use ClusterEffect::*;
    let Effect::Cluster(effect) = &*order.effect else { return None };
    Some(match effect {
        // Its own writes are done, and behind another actor's the last look at the node would go stale.
        DeleteClaim(_) if order.ticket.actor == ActorId::Disruptor => return None,
        CreateClaim { claim, .. } => (Kind::NodeClaim, ObjectName::cluster(claim.meta.name.clone())),
        PatchClaim(claim, _) | DeleteClaim(claim) => (Kind::NodeClaim, claim.name.clone()),
        PatchNode(node, _) | DeleteNode(node) | Inspect(node) => (Kind::Node, node.name.clone()),
        PatchPool { pool, .. } => (Kind::NodePool, pool.name.clone()),
        SetStatus { kind, name, .. } => (*kind, name.clone()),
        Evict(pod) | DeletePod { pod, .. } | ReleasePod { pod, .. } | RestorePod(pod) | Bind { pod, .. } => {
            (Kind::Pod, pod.name.clone())
        }
        Publish(_) => return None,
    })
}

impl Dispatcher {
    pub fn new(
        runtime: Handle,
        cluster: Arc<dyn Cluster>,
        cloud: Arc<dyn Cloud>,
        writer: UnboundedSender<Inbound>,
        dry_run: bool,
    ) -> Self {
        let lane = |width| Arc::new(Semaphore::new(width));
        let lanes = Lanes {
            nodes: lane(32),
            pods: lane(32),
            events: lane(4),
            launches: lane(32),
            cloud: lane(512),
            urgent: lane(32),
        };
        Self { runtime, cluster, cloud, writer, dry_run, lanes, latest: HashMap::new() }
    }

    pub fn start(&mut self, order: Order) {
        let reads = matches!(
            *order.effect,
            Effect::Cluster(ClusterEffect::Inspect(_)) | Effect::Cloud(CloudEffect::ListInstances)
        );
        if self.dry_run && !reads {
            _ = self.writer.send(Inbound::Outcome(order, Outcome::Done));
            return;
        }
        let lane = self.lane(&order.effect).clone();
        let (over, signal) = oneshot::channel();
        let predecessor = subject(&order).and_then(|subject| self.latest.insert(subject, (order.position, signal)));
        let (cluster, cloud, writer) = (self.cluster.clone(), self.cloud.clone(), self.writer.clone());
        self.runtime.spawn(async move {
            if let Some((_, signal)) = predecessor {
                _ = signal.await;
            }
            let _turn = lane.acquire().await;
            // A controller that has stopped, or lost its lease, starts nothing more.
            if writer.is_closed() {
                return;
            }
            let call = async {
                match &*order.effect {
                    Effect::Cluster(effect) => cluster.perform(effect).await,
                    Effect::Cloud(effect) => cloud.perform(effect).await,
                }
            };
            let outcome = std::panic::AssertUnwindSafe(call).catch_unwind().await;
            drop(over);
            _ = writer.send(Inbound::Outcome(
                order,
                outcome.unwrap_or_else(|_| Outcome::Failed("the adapter panicked".into())),
            ));
        });
    }

    pub fn finish(&mut self, order: &Order) {
        if let Some(subject) = subject(order)
            && self.latest.get(&subject).is_some_and(|(position, _)| *position == order.position)
        {
            self.latest.remove(&subject);
        }
    }

    fn lane(&self, effect: &Effect) -> &Arc<Semaphore> {
        use ClusterEffect::{Bind, DeleteClaim, DeletePod, Evict, Inspect, Publish};
        match effect {
            Effect::Cloud(CloudEffect::Launch(_)) => &self.lanes.launches,
            Effect::Cloud(_) => &self.lanes.cloud,
            Effect::Cluster(Publish(_)) => &self.lanes.events,
            Effect::Cluster(Evict(_) | DeletePod { .. } | Bind { .. }) => &self.lanes.pods,
            Effect::Cluster(Inspect(_) | DeleteClaim(_)) => &self.lanes.urgent,
            Effect::Cluster(_) => &self.lanes.nodes,
        }
    }
}
