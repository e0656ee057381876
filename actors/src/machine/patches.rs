//! Builds the effects that several actors ask for.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_model::keys::condition;
use tenon_model::{
    Change, Claim, ClusterView, Condition, ConditionStatus, Conditions, Host, HostId, Kind, Meta, Name, ObjectName,
    Pod, Timestamp,
};

use super::Step;
use crate::message::{ClaimPatch, ClusterEffect, DisruptedNode, Event, Target};

impl From<&Meta> for Target {
    fn from(meta: &Meta) -> Self {
        Self { name: ObjectName::cluster(meta.name.clone()), uid: meta.uid.clone() }
    }
}

impl From<&Pod> for Target {
    fn from(pod: &Pod) -> Self {
        Self { name: pod.name.clone(), uid: pod.uid.clone() }
    }
}

impl Event {
    pub(super) fn normal(kind: Kind, about: impl Into<Target>, reason: &str, message: impl Into<Name>) -> Self {
        Self { kind, about: about.into(), warning: false, reason: reason.into(), message: message.into() }
    }

    pub(super) fn warning(kind: Kind, about: impl Into<Target>, reason: &str, message: impl Into<Name>) -> Self {
        Self { warning: true, ..Self::normal(kind, about, reason, message) }
    }
}

/// What a condition should say: its status, reason and message.
pub(super) type Verdict<'a> = (ConditionStatus, &'a str, &'a str);

/// A condition that holds, which Karpenter gives its own type as the reason.
pub(super) fn holds(kind: &str) -> Verdict<'_> {
    (ConditionStatus::True, kind, "")
}

/// The condition to store for a verdict. Its time moves only when its status does.
pub(super) fn restate(
    current: &Conditions,
    kind: &str,
    (status, reason, message): Verdict,
    now: Timestamp,
) -> Condition {
    let since = current.get(kind).filter(|old| old.status == status).map_or(now.whole_seconds(), |old| old.since);
    Condition::new(status, reason, message, since)
}

/// Collects the changes that a claim needs, leaving out what it already has.
pub(super) struct ClaimEdit<'a> {
    claim: &'a Claim,
    now: Timestamp,
    pub patch: ClaimPatch,
}

impl<'a> ClaimEdit<'a> {
    pub fn new(claim: &'a Claim, now: Timestamp) -> Self {
        Self { claim, now, patch: ClaimPatch::default() }
    }

    /// `None` removes the condition.
    pub fn condition(&mut self, kind: &str, verdict: Option<Verdict>) -> &mut Self {
        let current = &self.claim.status.conditions;
        let wanted = verdict.map(|verdict| restate(current, kind, verdict, self.now));
        if wanted.as_ref() != current.get(kind) {
            self.patch.conditions.insert(kind.into(), wanted);
        }
        self
    }

    /// `None` removes the annotation.
    pub fn annotation(&mut self, key: &str, value: Option<&str>) -> &mut Self {
        if self.claim.meta.annotation(key) != value {
            self.patch.meta.annotations.insert(key.into(), value.map(Name::from));
        }
        self
    }

    pub fn effect(&mut self) -> Option<ClusterEffect> {
        let patch = std::mem::take(&mut self.patch);
        (patch != ClaimPatch::default()).then(|| ClusterEffect::PatchClaim((&self.claim.meta).into(), patch))
    }
}

/// A host's claim, if it exists and is Tenon's to manage.
pub(super) fn managed_claim(host: &Host) -> Option<&Arc<Claim>> {
    host.claim.as_ref().filter(|claim| claim.exists() && claim.spec.node_class.is_supported())
}

pub(super) fn launched_at(claim: &Claim) -> Timestamp {
    claim.status.conditions.get(condition::LAUNCHED).map_or(claim.meta.created, |launched| launched.since)
}

/// The host that a change to a Node or a claim concerns. After a removal, it may be gone.
pub(super) fn changed_host(change: &Change, step: &Step) -> Option<HostId> {
    match change.key() {
        (Kind::NodeClaim, claim) => Some(HostId::Claim(claim.name)),
        (Kind::Node, node) => {
            step.view.host_of_node(&node.name).or(step.before.host_of_node(&node.name)).map(|host| host.id.clone())
        }
        _ => None,
    }
}

/// A host as a command records it.
pub(super) fn describe(view: &ClusterView, host: &Host) -> DisruptedNode {
    let offering = host.offering().cloned();
    let pods = || host.bound.pods.values().filter(|pod| pod.is_reschedulable());
    let mut workloads = BTreeMap::<_, u32>::new();
    pods().for_each(|pod| *workloads.entry(pod.workload()).or_default() += 1);
    let pdbs = pods().flat_map(|pod| view.pdbs_of(pod)).map(|pdb| (pdb.name.clone(), pdb.disruptions_allowed));
    DisruptedNode {
        name: host.name().clone(),
        claim: host.claim.as_ref().map(|claim| claim.meta.name.clone()).unwrap_or_default(),
        pool: host.pool().cloned().unwrap_or_default(),
        price: offering.as_ref().and_then(|key| view.catalog.offering(key)).map(|it| it.price).unwrap_or_default(),
        offering,
        pods: workloads.values().sum(),
        workloads: workloads.into_iter().collect(),
        pdbs: pdbs.collect::<BTreeMap<_, _>>().into_iter().collect(),
        ..DisruptedNode::default()
    }
}
