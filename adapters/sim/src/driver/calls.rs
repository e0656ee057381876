//! Carries Tenon's effects to the cluster and the cloud, and their outcomes back.

use tenon_actors::message::{CloudEffect, ClusterEffect, Effect, Launch, Order, Outcome};
use tenon_model::{Duration, Name};

use super::faults::{CALL_TIMEOUT, Mishap, NEVER_JOINS_FOR};
use super::{Driver, Event, SimulationError};

/// EC2 answers more slowly than the API server.
const CLOUD_LATENCY: Duration = Duration(200);

impl Driver<'_> {
    pub(super) fn send(&mut self, order: Order) {
        let now = self.cluster.now;
        let mut arrives = now + self.latency() + self.faults.call_delay(now);
        if let Some(subject) = subject(&order.effect) {
            let last = self.lanes.entry(subject.clone()).or_default();
            arrives = arrives.max(*last);
            *last = arrives;
        }
        self.agenda.add(arrives, Event::Call { order, epoch: self.epoch });
    }

    pub(super) fn answer(&mut self, order: Order, epoch: u32) -> Result<(), SimulationError> {
        let now = self.cluster.now;
        if let Some(subject) = subject(&order.effect).filter(|it| self.lanes.get(*it) == Some(&now)) {
            self.lanes.remove(subject);
        }
        let mishap = self.faults.mishap(now, &order.effect);
        let mut delay = if matches!(*order.effect, Effect::Cloud(_)) { CLOUD_LATENCY } else { self.latency() };
        let outcome = match mishap {
            Some(Mishap::Error) => Outcome::Failed("simulated server error".into()),
            Some(Mishap::LostReply) => {
                self.perform(&order.effect);
                delay = CALL_TIMEOUT;
                Outcome::Failed("simulated time-out".into())
            }
            _ => self.perform(&order.effect),
        };
        self.agenda.add(now + delay, Event::Reply { order, outcome, epoch });
        match mishap {
            Some(Mishap::Crash { lose_journal }) if self.engine.is_some() => self.crash(lose_journal),
            _ => Ok(()),
        }
    }

    fn perform(&mut self, effect: &Effect) -> Outcome {
        self.judge.watch(&self.cluster, effect);
        match effect {
            Effect::Cloud(cloud @ CloudEffect::Launch(launch)) => self.launch(cloud, launch),
            Effect::Cloud(cloud) => self.cluster.call_cloud(cloud),
            Effect::Cluster(call @ (ClusterEffect::Evict(pod) | ClusterEffect::DeletePod { pod, .. })) => {
                let counts = self.cluster.pod(pod).is_some_and(|pod| pod.is_active() && !pod.belongs_to_node());
                let outcome = self.cluster.call(call);
                self.evictions += usize::from(counts && outcome == Outcome::Done);
                outcome
            }
            Effect::Cluster(call) => self.cluster.call(call),
        }
    }

    fn launch(&mut self, effect: &CloudEffect, launch: &Launch) -> Outcome {
        let now = self.cluster.now;
        if let Some(shortage) = self.faults.shortage(now, launch) {
            self.disturbed = self.disturbed.max(shortage.until);
            self.cluster.ec2.add_shortage(shortage);
        }
        let is_repeat = self.cluster.ec2.knows_token(&launch.client_token());
        let outcome = self.cluster.call_cloud(effect);
        if let Outcome::Launched { instance, .. } = &outcome
            && !is_repeat
        {
            self.launches += 1;
            self.judge.watch_launch(&self.cluster, &launch.claim, instance);
            if self.faults.never_joins(now) {
                self.disturbed = self.disturbed.max(now + NEVER_JOINS_FOR);
                self.cluster.broken_instances.insert(instance.provider_id.clone());
            }
        }
        outcome
    }
}

/// The name of what an effect changes. Calls on one object keep their order.
fn subject(effect: &Effect) -> Option<&Name> {
    use ClusterEffect::*;
    match effect {
        Effect::Cluster(CreateClaim { claim, .. }) => Some(&claim.meta.name),
        Effect::Cluster(PatchClaim(it, _) | DeleteClaim(it) | PatchNode(it, _) | DeleteNode(it) | Inspect(it))
        | Effect::Cluster(PatchPool { pool: it, .. } | Evict(it) | DeletePod { pod: it, .. } | Bind { pod: it, .. })
        | Effect::Cloud(CloudEffect::Launch(Launch { claim: it, .. })) => Some(&it.name.name),
        Effect::Cluster(ReleasePod { pod, .. } | RestorePod(pod)) => Some(&pod.name.name),
        Effect::Cluster(SetStatus { name, .. }) => Some(&name.name),
        Effect::Cloud(CloudEffect::Terminate { provider_id }) => Some(provider_id),
        Effect::Cluster(Publish(_)) | Effect::Cloud(CloudEffect::ListInstances) => None,
    }
}
