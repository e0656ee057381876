//! Starts effects: many at once, but those on one object in their order.

use std::collections::HashMap;
use std::sync::Arc;

use futures::FutureExt;
use tenon_model::{Kind, ObjectName};
use tokio::runtime::Handle;
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::oneshot;

use super::Inbound;
use super::lanes::Lanes;
use crate::message::{ActorId, CloudEffect, ClusterEffect, Effect, Order, Outcome, Position};
use crate::ports::{Cloud, Cluster};

type Subject = (Kind, ObjectName);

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
        // No other patch writes its fields, and a drain must not wait in its narrow lane.
        PatchClaim(_, patch) if patch.is_remark() => return None,
        CreateClaim { claim, .. } => (Kind::NodeClaim, ObjectName::cluster(claim.meta.name.clone())),
        PatchClaim(claim, _) | DeleteClaim(claim) => (Kind::NodeClaim, claim.name.clone()),
        PatchNode(node, _) | DeleteNode(node) => (Kind::Node, node.name.clone()),
        PatchPool { pool, .. } => (Kind::NodePool, pool.name.clone()),
        SetStatus { kind, name, .. } => (*kind, name.clone()),
        Evict(pod) | DeletePod { pod, .. } | ReleasePod { pod, .. } | RestorePod(pod) | Bind { pod, .. } => {
            (Kind::Pod, pod.name.clone())
        }
        // A look is asked for only once the taint is written, and no write should wait in its narrow lane.
        Publish(_) | Inspect(_) => return None,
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
        Self { runtime, cluster, cloud, writer, dry_run, lanes: Lanes::new(), latest: HashMap::new() }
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
        let lane = self.lanes.of(&order).clone();
        let (over, signal) = oneshot::channel();
        let predecessor = subject(&order).and_then(|subject| self.latest.insert(subject, (order.position, signal)));
        let (cluster, cloud, writer) = (self.cluster.clone(), self.cloud.clone(), self.writer.clone());
        self.runtime.spawn(async move {
            if let Some((_, signal)) = predecessor {
                _ = signal.await;
            }
            let Some(_turn) = lane.turn().await else {
                _ = writer
                    .send(Inbound::Outcome(order, Outcome::Failed("it waited too long behind other calls".into())));
                return;
            };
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
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures::future::BoxFuture;
    use tenon_model::Timestamp;
    use tokio::sync::Semaphore;
    use tokio::sync::mpsc::{self, UnboundedReceiver};

    use super::*;
    use crate::live::lanes::{CONFIRMED_DELETE_PATIENCE, INSPECTION_PATIENCE};
    use crate::message::{ClaimPatch, Target, Ticket};

    /// Answers a look at a node, the patch of a claim or the delete of `claim(SLOW)` only when it is given a permit.
    struct SlowCluster(Semaphore);

    const SLOW: u64 = 1000;

    impl Cluster for SlowCluster {
        fn perform<'a>(&'a self, effect: &'a ClusterEffect) -> BoxFuture<'a, Outcome> {
            Box::pin(async move {
                let is_slow_delete = *effect == ClusterEffect::DeleteClaim(claim(SLOW));
                if is_slow_delete || matches!(effect, ClusterEffect::PatchClaim(..) | ClusterEffect::Inspect(_)) {
                    self.0.acquire().await.unwrap().forget();
                }
                Outcome::Done
            })
        }
    }

    impl Cloud for SlowCluster {
        fn perform<'a>(&'a self, _: &'a CloudEffect) -> BoxFuture<'a, Outcome> {
            Box::pin(async { Outcome::Done })
        }
    }

    fn claim(number: u64) -> Target {
        Target { name: ObjectName::cluster(format!("claim-{number}")), uid: "uid".into() }
    }

    fn remark() -> ClaimPatch {
        ClaimPatch { last_pod_event: Some(Timestamp(1000)), ..ClaimPatch::default() }
    }

    fn registration() -> ClaimPatch {
        ClaimPatch { node_name: Some("node".into()), ..ClaimPatch::default() }
    }

    fn start(effects: impl IntoIterator<Item = ClusterEffect>) -> (Arc<SlowCluster>, UnboundedReceiver<Inbound>) {
        start_by(effects.into_iter().map(|effect| (ActorId::Terminator, effect)))
    }

    /// Each effect's position is its index.
    fn start_by(
        effects: impl IntoIterator<Item = (ActorId, ClusterEffect)>,
    ) -> (Arc<SlowCluster>, UnboundedReceiver<Inbound>) {
        let (world, (writer, outcomes)) = (Arc::new(SlowCluster(Semaphore::new(0))), mpsc::unbounded_channel());
        let mut dispatcher = Dispatcher::new(Handle::current(), world.clone(), world.clone(), writer, false);
        for (position, (actor, effect)) in (0..).zip(effects) {
            let ticket = Ticket { actor, serial: position };
            dispatcher.start(Order { ticket, position, effect: Arc::new(Effect::Cluster(effect)) });
        }
        (world, outcomes)
    }

    async fn next_done(outcomes: &mut UnboundedReceiver<Inbound>) -> Position {
        match tokio::time::timeout(Duration::from_secs(150), outcomes.recv()).await.unwrap() {
            Some(Inbound::Outcome(order, Outcome::Done)) => order.position,
            _ => panic!("an effect failed"),
        }
    }

    #[tokio::test]
    async fn a_new_claim_waits_for_no_patch_of_another() {
        let patch =
            |number| ClusterEffect::PatchClaim(claim(number), if number < 100 { remark() } else { registration() });
        let creation = ClusterEffect::CreateClaim { claim: Arc::default(), pool: claim(0) };
        let (_world, mut outcomes) = start((0..200).map(patch).chain([creation]));
        assert_eq!(next_done(&mut outcomes).await, 200);
    }

    #[tokio::test]
    async fn remarks_leave_room_for_the_patch_of_a_node() {
        let remarks = (0..100).map(|number| ClusterEffect::PatchClaim(claim(number), remark()));
        let (_world, mut outcomes) = start(remarks.chain([ClusterEffect::PatchNode(claim(0), Default::default())]));
        assert_eq!(next_done(&mut outcomes).await, 100);
    }

    #[tokio::test(start_paused = true)]
    async fn a_third_look_gives_up_waiting_and_holds_up_no_write_to_its_node() {
        let looks = (0..3).map(|number| ClusterEffect::Inspect(claim(number)));
        let (_world, mut outcomes) = start(looks.chain([ClusterEffect::PatchNode(claim(2), Default::default())]));
        assert_eq!(next_done(&mut outcomes).await, 3);
        let next = tokio::time::timeout(2 * INSPECTION_PATIENCE, outcomes.recv()).await.unwrap();
        assert!(matches!(next, Some(Inbound::Outcome(Order { position: 2, .. }, Outcome::Failed(_)))));
    }

    #[tokio::test(start_paused = true)]
    async fn only_the_disruptors_delete_gives_up_waiting() {
        let crowd = crate::ports::MOST_CLUSTER_EFFECTS;
        let delete = |actor, number| (actor, ClusterEffect::DeleteClaim(claim(number)));
        let slow = std::iter::repeat_n(delete(ActorId::Disruptor, SLOW), crowd);
        let (world, mut outcomes) =
            start_by(slow.chain([delete(ActorId::Disruptor, 0), delete(ActorId::Terminator, 1)]));
        tokio::time::sleep(2 * CONFIRMED_DELETE_PATIENCE).await;
        world.0.add_permits(crowd);
        let mut ends = std::collections::BTreeMap::new();
        while let Some(Inbound::Outcome(order, outcome)) = outcomes.recv().await {
            ends.insert(order.position, outcome);
        }
        let last_two: Vec<_> = ends.into_values().skip(crowd).collect();
        assert!(matches!(last_two[..], [Outcome::Failed(_), Outcome::Done]), "{last_two:?}");
    }

    #[tokio::test]
    async fn a_delete_waits_for_the_patches_of_its_claim_but_not_for_its_remarks() {
        let (world, mut outcomes) = start([
            ClusterEffect::PatchClaim(claim(0), registration()),
            ClusterEffect::DeleteClaim(claim(0)),
            ClusterEffect::PatchClaim(claim(1), remark()),
            ClusterEffect::DeleteClaim(claim(1)),
        ]);
        assert_eq!(next_done(&mut outcomes).await, 3);
        world.0.add_permits(1);
        assert_eq!([next_done(&mut outcomes).await, next_done(&mut outcomes).await], [0, 1]);
    }
}
