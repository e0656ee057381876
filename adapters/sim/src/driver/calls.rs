//! Carries Tenon's effects to the cluster and the cloud, and their outcomes back.

use std::collections::BTreeMap;

use rand::Rng;
use tenon_actors::message::{CloudEffect, ClusterEffect, Effect, Launch, Order, Outcome};
use tenon_model::{Duration, Name, Timestamp};

use super::{Driver, Event, SimulationError};
use crate::ec2::Shortage;
use crate::faults::Fault;
use crate::scenario::PodTimes;

/// EC2 answers more slowly than the API server.
const CLOUD_LATENCY: Duration = Duration(200);
pub(super) const SLOWEST_CALL: Duration = Duration::seconds(3);
const CALL_TIMEOUT: Duration = Duration::seconds(10);
/// Karpenter's registration time-out, which Tenon shares.
const NEVER_JOINS_FOR: Duration = Duration::minutes(15);
/// How long a node that cannot run its pods upsets them: until it is given up, and then for the longest backoff.
const FAULTY_NODE_FOR: Duration = Duration::minutes(45);
const LONGEST_HIDDEN: Duration = Duration::minutes(3);

#[derive(Default)]
pub(super) struct Calls {
    /// When the last call on each object arrives.
    lanes: BTreeMap<Name, Timestamp>,
    pub api_throttled_until: Timestamp,
    pub cloud_throttled_until: Timestamp,
    pub patches_refused_until: Timestamp,
    /// By provider id: until when EC2 denies knowing a new instance, except to its own client token.
    hidden: BTreeMap<Name, Timestamp>,
}

impl Driver<'_> {
    pub(super) fn send(&mut self, order: Order) {
        let now = self.cluster.now;
        let mut arrives = now + self.latency() + self.weather.delay(Fault::SlowCall, now, 20, SLOWEST_CALL);
        if let Some(subject) = subject(&order.effect) {
            let last = self.calls.lanes.entry(subject.clone()).or_default();
            arrives = arrives.max(*last);
            *last = arrives;
        }
        self.agenda.add(arrives, Event::Call { order, epoch: self.epoch });
    }

    pub(super) fn answer(&mut self, order: Order, epoch: u32) -> Result<(), SimulationError> {
        let (now, effect) = (self.cluster.now, order.effect.clone());
        if let Some(subject) = subject(&effect).filter(|it| self.calls.lanes.get(*it) == Some(&now)) {
            self.calls.lanes.remove(subject);
        }
        let (mut delay, throttled_until) = match *effect {
            Effect::Cloud(_) => (CLOUD_LATENCY, self.calls.cloud_throttled_until),
            Effect::Cluster(_) => (self.latency(), self.calls.api_throttled_until),
        };
        let refusal = if now < throttled_until && self.weather.rng.random_ratio(4, 5) {
            Some("simulated throttling")
        } else {
            self.weather.strikes(Fault::Conflict, now, 15).then_some("simulated conflict")
        };
        let mut outcome = refusal.map_or_else(|| self.perform(&effect), |refusal| Outcome::Failed(refusal.into()));
        // A clear no spends the client token. The adapter gives one only where that token has launched nothing.
        if let (Effect::Cloud(CloudEffect::Launch(launch)), Some(refusal)) = (&*effect, refusal)
            && !self.cluster.ec2.knows_token(&launch.client_token())
            && self.weather.rng.random()
        {
            outcome = Outcome::Refused(refusal.into());
        }
        if refusal.is_none() && self.weather.strikes(Fault::LostReply, now, 20) {
            (outcome, delay) = (Outcome::Failed("simulated time-out".into()), CALL_TIMEOUT);
        }
        self.agenda.add(now + delay, Event::Reply { order, outcome, epoch });
        if refusal.is_none() && epoch == self.epoch && self.crashes_at(Fault::CrashAfter, &effect) {
            self.crash_by_chance()?;
        }
        Ok(())
    }

    fn perform(&mut self, effect: &Effect) -> Outcome {
        let now = self.cluster.now;
        let is_patch = matches!(effect, Effect::Cluster(ClusterEffect::PatchClaim(..) | ClusterEffect::PatchNode(..)));
        if is_patch && now < self.calls.patches_refused_until {
            return Outcome::Refused("a simulated admission webhook denied the request".into());
        }
        // Stalled nodes that run pods go one by one, long after their cause.
        if let Effect::Cluster(ClusterEffect::DeleteClaim(claim)) = effect
            && let Some(claim) = self.cluster.claim(claim).filter(|claim| !claim.is_initialized())
            && let Some(node) = &claim.status.node_name
            && self.cluster.pods_on(node).any(|state| state.pod.is_reschedulable())
        {
            self.disturb_until(now);
        }
        self.judge.watch(&self.cluster, effect);
        self.calls.hidden.retain(|_, until| now < *until);
        if matches!(effect, Effect::Cloud(CloudEffect::Terminate { provider_id: id }) if self.calls.hidden.contains_key(id))
        {
            return Outcome::Gone;
        }
        match effect {
            Effect::Cloud(cloud @ CloudEffect::Launch(launch)) => self.launch(cloud, launch),
            Effect::Cloud(cloud) => {
                let mut outcome = self.cluster.call_cloud(cloud);
                if let Outcome::Instances(instances) = &mut outcome {
                    instances.retain(|instance| !self.calls.hidden.contains_key(&instance.provider_id));
                    self.judge.unlisted = self.calls.hidden.keys().cloned().collect();
                }
                outcome
            }
            Effect::Cluster(call @ (ClusterEffect::Evict(pod) | ClusterEffect::DeletePod { pod, .. })) => {
                let counts = self.cluster.pod(pod).is_some_and(|pod| pod.is_active() && !pod.belongs_to_node());
                let outcome = self.cluster.call(call);
                if counts && outcome == Outcome::Done {
                    self.evictions += 1;
                    self.judge.note_eviction(now);
                }
                outcome
            }
            Effect::Cluster(call) => self.cluster.call(call),
        }
    }

    fn launch(&mut self, effect: &CloudEffect, launch: &Launch) -> Outcome {
        let now = self.cluster.now;
        if let Some(first) = launch.options.first().filter(|_| self.weather.strikes(Fault::CapacityError, now, 8)) {
            // It takes away the launch's first choice, or the whole of its zone.
            let (first, narrow) = (&first.offering, self.weather.rng.random_ratio(3, 4));
            self.run_short(Shortage {
                zones: vec![first.zone.clone()],
                instance_types: narrow.then(|| first.instance_type.clone()).into_iter().collect(),
                capacity_type: Some(first.capacity_type),
                until: now + Duration::minutes(2),
            });
        }
        let is_repeat = self.cluster.ec2.knows_token(&launch.client_token());
        let outcome = self.cluster.call_cloud(effect);
        if let Outcome::Launched { instance, .. } = &outcome
            && !is_repeat
        {
            self.launches += 1;
            self.judge.watch_launch(&self.cluster, &launch.claim, instance);
            self.judge.count_launch(&self.cluster, &launch.claim.name.name);
            if self.is_faulty(launch, &instance.provider_id) {
                self.disturb_until(now + self.input.scenario.boot_time + FAULTY_NODE_FOR);
            }
            if self.weather.strikes(Fault::NeverJoins, now, 15) {
                self.disturb_until(now + NEVER_JOINS_FOR);
                self.cluster.broken_instances.insert(instance.provider_id.clone());
            }
            let hidden_until = now + self.weather.delay(Fault::LateVisibility, now, 2, LONGEST_HIDDEN);
            if hidden_until > now {
                self.disturb_until(hidden_until);
                self.calls.hidden.insert(instance.provider_id.clone(), hidden_until);
            }
        }
        outcome
    }

    /// Whether the input dooms it to run no pod: it gets a taint that no plan knows of, or expires as it boots.
    fn is_faulty(&self, launch: &Launch, provider_id: &Name) -> bool {
        let Some(instance) = self.cluster.ec2.instance(provider_id) else { return false };
        let expiry = self.cluster.claim(&launch.claim).and_then(|it| Some(it.meta.created + it.spec.expire_after?));
        self.cluster.quirks.rules_for(instance).any(|(_, rule)| !rule.taints.is_empty())
            || expiry.is_some_and(|expiry| expiry < instance.ready + PodTimes::default().start)
    }

    pub(super) fn run_short(&mut self, shortage: Shortage) {
        self.disturb_until(shortage.until);
        self.cluster.ec2.add_shortage(shortage);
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
