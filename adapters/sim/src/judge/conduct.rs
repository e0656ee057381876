//! What Tenon must never do.

use tenon_actors::message::{ActorId, CloudEffect, ClusterEffect, Effect, Order, Target};
use tenon_model::{Duration, Name, OwnerKind, Pod, PodPhase, Taint, Timestamp, keys};

use super::availability::tolerates_drain;
use super::replicas::judge_release;
use super::{Judge, claim_of, deleted_at};
use crate::cluster::{Cluster, PodState};
use crate::ec2::SimInstance;
use crate::scheduler::selects_node;

/// A pod this far past its deletion time has lost its kubelet.
const STUCK_AFTER: Duration = Duration::minutes(1);

impl Judge {
    /// Judges an effect just before it happens.
    pub fn watch(&mut self, cluster: &Cluster, effect: &Effect) {
        let violation = match effect {
            Effect::Cluster(ClusterEffect::Inspect(node)) => {
                self.looks.insert(node.name.name.clone(), self.look_at(cluster, &node.name.name));
                None
            }
            Effect::Cluster(ClusterEffect::CreateClaim { claim, .. }) => self.judge_creation(cluster, claim),
            Effect::Cluster(ClusterEffect::DeleteClaim(claim)) => self.judge_removal(cluster, claim),
            Effect::Cluster(ClusterEffect::PatchClaim(claim, patch)) => self.judge_deadline(cluster, claim, patch),
            Effect::Cluster(ClusterEffect::ReleasePod { pod, .. }) => judge_release(cluster, pod),
            Effect::Cluster(ClusterEffect::Evict(pod)) => self.judge_eviction(cluster, pod),
            Effect::Cluster(ClusterEffect::DeletePod { pod, .. }) => judge_deletion(cluster, pod, self.latest(cluster)),
            Effect::Cluster(ClusterEffect::Bind { pod, node }) => judge_bind(cluster, pod, node),
            Effect::Cloud(CloudEffect::Launch(launch)) => self.judge_options(cluster, launch),
            Effect::Cloud(CloudEffect::Terminate { provider_id }) => {
                // It has been drained, so it leaves its budget even if EC2 denies knowing it.
                let claim = cluster.ec2.instance(provider_id).and_then(|instance| claim_of(cluster, instance.id()));
                if let Some(verdict) = claim.and_then(|claim| self.condemned.get_mut(&claim.meta.name)) {
                    verdict.budgeted = false;
                }
                self.count_stopped_pods(cluster, provider_id);
                self.judge_termination(cluster, provider_id)
            }
            _ => None,
        };
        if let Some(violation) = violation {
            self.object(cluster.now, violation);
        }
    }

    /// Judges an effect that starts before its record is on disk.
    pub fn watch_unrecorded(&mut self, now: Timestamp, order: &Order, journal_failed: bool) {
        let deletes = matches!(*order.effect, Effect::Cluster(ClusterEffect::DeleteClaim(_)));
        if !journal_failed {
            self.object(now, format!("the effect at position {} starts before it is on disk", order.position));
        } else if deletes && order.ticket.actor == ActorId::Disruptor {
            self.object(now, "a node is disrupted while the journal cannot be written".to_owned());
        }
    }

    fn judge_eviction(&self, cluster: &Cluster, target: &Target) -> Option<String> {
        let pod = cluster.pod(target).filter(|pod| pod.is_active())?;
        let (name, node) = (&pod.name, cluster.nodes.get(pod.node.as_ref()?)?);
        if !node.has_taint(&Taint::disrupted()) {
            return Some(format!("pod {name} is evicted from node {}, which is not tainted", node.meta.name));
        }
        if pod.refuses_disruption(self.latest(cluster)) && !self.rules_are_new(cluster.now) {
            return Some(format!("pod {name} is evicted despite do-not-disrupt"));
        }
        if let Some(outage) = self.judge_outage(cluster, &pod) {
            return Some(outage);
        }
        let turn = |pod: &Pod| (pod.shape.critical, pod.is_owned_by(OwnerKind::DaemonSet));
        let earlier = self.undrained(cluster, &node.meta.name).find(|other| turn(other) < turn(&pod))?;
        Some(format!("pod {name} is evicted before pod {} has gone", earlier.name))
    }

    fn count_stopped_pods(&mut self, cluster: &Cluster, provider_id: &Name) {
        let node = cluster.ec2.instance(provider_id).filter(|it| it.terminated.is_none()).map(SimInstance::id);
        if let Some(node) = node.filter(|node| self.terminated.insert((*node).clone())) {
            self.stopped_pods += cluster.pods_on(node).filter(|state| tolerates_drain(&state.pod)).count();
        }
    }

    fn judge_termination(&self, cluster: &Cluster, provider_id: &Name) -> Option<String> {
        let runs = |instance: &&SimInstance| instance.terminated.is_none() && !self.seems_gone(cluster, instance);
        let node = cluster.ec2.instance(provider_id).filter(runs)?.id();
        if !cluster.nodes.contains_key(node) || deadline(cluster, node).is_some_and(|it| it <= self.latest(cluster)) {
            return None;
        }
        let guarded = || self.guarded_pod(cluster, node, deleted_at(cluster, claim_of(cluster, node)?)?);
        let pod = self.undrained(cluster, node).next().or_else(guarded)?;
        Some(format!("node {node} is terminated under pod {}", pod.name))
    }

    /// The pods that a drain must wait for, and that Tenon must have seen.
    fn undrained<'a>(&self, cluster: &'a Cluster, node: &str) -> impl Iterator<Item = &'a Pod> + use<'a> {
        let (now, lag, latest) = (cluster.now, self.lag, self.latest(cluster));
        let is_known = move |state: &&PodState| state.bound.is_some_and(|bound| bound + lag < now);
        cluster.pods_on(node).filter(is_known).map(|state| &*state.pod).filter(move |pod| is_awaited(pod, latest))
    }
}

pub(super) fn is_awaited(pod: &Pod, now: Timestamp) -> bool {
    pod.phase != PodPhase::Finished
        && !pod.shape.tolerates(&Taint::disrupted())
        && !pod.is_owned_by(OwnerKind::Node)
        && pod.deleted.is_none_or(|deleted| now < deleted + STUCK_AFTER)
}

/// What forbids removing a node as empty.
pub(super) fn keeper(cluster: &Cluster, node: &str, now: Timestamp) -> Option<String> {
    if cluster.nodes.get(node)?.refuses_disruption() {
        return Some("it has do-not-disrupt".to_owned());
    }
    let mut pods = cluster.pods_on(node).map(|state| &state.pod).filter(|pod| pod.is_active());
    let pod = pods.find(|pod| !pod.belongs_to_node() || pod.refuses_disruption(now))?;
    Some(format!("it runs pod {}", pod.name))
}

/// When the drain of a node may stop waiting.
pub(super) fn deadline(cluster: &Cluster, node: &str) -> Option<Timestamp> {
    let claim = claim_of(cluster, node)?;
    let annotated = claim.meta.annotation(keys::TERMINATION_TIMESTAMP).and_then(|time| time.parse().ok());
    annotated.or_else(|| Some(claim.meta.deleted? + claim.spec.termination_grace_period?))
}

fn judge_deletion(cluster: &Cluster, target: &Target, now: Timestamp) -> Option<String> {
    let pod = cluster.pod(target).filter(|pod| pod.is_active())?;
    let is_due = deadline(cluster, pod.node.as_ref()?).is_some_and(|it| it - pod.grace_period <= now);
    (!is_due).then(|| format!("pod {} is deleted past its PodDisruptionBudget, with no deadline near", pod.name))
}

fn judge_bind(cluster: &Cluster, target: &Target, node: &Name) -> Option<String> {
    let pod = cluster.pod(target).filter(|pod| pod.node.is_none())?;
    (!selects_node(&pod.shape, cluster.nodes.get(node)?))
        .then(|| format!("pod {} is bound to node {node}, which it does not select", pod.name))
}
