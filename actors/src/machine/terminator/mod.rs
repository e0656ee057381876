//! The terminator: takes a deleted node through taint, drain, volumes and instance, then releases its finalizers.
//! It also deletes the nodes that expire, stay unhealthy or are interrupted.

mod cause;
pub(super) mod drain;
mod expiry;
mod remarks;
mod repair;
mod surge;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tenon_model::{
    Change, Claim, Duration, Host, HostId, KeepCause, Kind, Name, Node, ObjectName, Taint, Timestamp, keys,
};

use super::launcher::should_be_listed;
use super::patches::{changed_host, managed_claim};
use super::{Actor, Desk, Step};
use crate::message::{
    ActorId, Churn, ClaimPatch, CloudEffect, ClusterEffect, CommandOutcome, Decision, Effect, Fact, Message, NodePatch,
    Outcome, Reason,
};
pub(super) use cause::is_doomed;
use cause::{Cause, Sentence, own_command};

const TERMINATE_POLL: Duration = Duration::seconds(5);
/// How often to ask whether the instance behind a NotReady, draining node still exists.
const LIVENESS_POLL: Duration = Duration::seconds(30);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Key {
    /// First, so that a new epoch knows which nodes are still due for a repair before it visits them.
    Repairs,
    Pod(ObjectName),
    /// Conditions and annotations, written beside the host's other calls.
    Remarks(HostId),
    /// Deleting the one of claim and Node that is not being deleted yet.
    Counterpart(HostId),
    Host(HostId),
    Instances,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Stage {
    #[default]
    Draining,
    AwaitingVolumes,
    Drained,
    Terminating,
    InstanceGone,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Termination {
    stage: Stage,
    /// The command that the audit files it under.
    command: Option<Name>,
    /// kube-scheduler may still bind to a freshly tainted node, so the drain lasts at least until then.
    settled: Option<Timestamp>,
    next_poll: Timestamp,
    volumes_abandoned: bool,
    /// The last list of instances lacked its own.
    unlisted: bool,
    /// UIDs, until the watch shows them terminating.
    evicted: BTreeSet<Name>,
    deleted: BTreeSet<Name>,
    /// The events that have been published: by reason, and by the UID of the pod if they are about one.
    told: BTreeSet<(Name, Name)>,
    /// By UID.
    surges: BTreeMap<Name, surge::Attempt>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Terminator {
    desk: Desk<Key>,
    terminations: BTreeMap<HostId, Termination>,
    sentences: BTreeMap<HostId, Sentence>,
    /// The last reason that was journaled for keeping a host.
    kept: BTreeMap<(HostId, Reason), Name>,
    /// By Deployment: the hosts whose drain waits for it.
    surges: BTreeMap<ObjectName, BTreeSet<HostId>>,
    /// The claims that a command is about to delete, after their taint has settled.
    confirmed: BTreeSet<HostId>,
    next_listing: Timestamp,
}

/// A Node that Tenon registered is Tenon's to finish, even when its claim was removed by force.
fn is_ours(host: &Host) -> bool {
    let registered = |node: &Arc<Node>| node.meta.finalizer && node.meta.labels.contains_key(keys::NODE_CLASS);
    managed_claim(host).is_some() || host.claim.is_none() && host.node.as_ref().is_some_and(registered)
}

fn provider_id(host: &Host) -> Option<&Name> {
    let of_claim = host.claim.as_ref().and_then(|claim| claim.status.provider_id.as_ref());
    of_claim.or(host.node.as_ref().and_then(|node| node.provider_id.as_ref()))
}

/// When the drain stops waiting for anything.
fn drain_deadline(claim: &Claim) -> Option<Timestamp> {
    let annotated = claim.meta.annotation(keys::TERMINATION_TIMESTAMP).and_then(|time| time.parse().ok());
    annotated.or_else(|| Some(claim.meta.deleted? + claim.spec.termination_grace_period?))
}

/// Why the view is no ground to remove a node on.
fn doubt(step: &Step) -> Option<(KeepCause, String)> {
    step.view.stale.iter().next().map(|kind| (KeepCause::Unsure, format!("the watch of {kind} objects is broken")))
}

impl Terminator {
    pub fn new() -> Self {
        Self {
            desk: Desk::new(ActorId::Terminator),
            terminations: BTreeMap::new(),
            sentences: BTreeMap::new(),
            kept: BTreeMap::new(),
            surges: BTreeMap::new(),
            confirmed: BTreeSet::new(),
            next_listing: Timestamp::default(),
        }
    }

    fn visit_host(&mut self, id: &HostId, step: &mut Step) {
        let Some(host) = step.view.hosts.get(id).filter(|host| is_ours(host)) else { return self.forget(id) };
        self.watch_health(host, step);
        if !host.is_deleting() {
            return host.claim.iter().for_each(|claim| self.review(host, claim, step));
        }
        let mut termination = self.terminations.remove(id).unwrap_or_else(|| self.begin(host, step));
        // A registered Node whose finalizer was stripped is drained all the same, and deleted only after that.
        let node = host.node.as_deref().filter(|it| it.meta.finalizer || it.meta.labels.contains_key(keys::REGISTERED));
        if let Some(claim) = host.claim.as_ref().filter(|claim| claim.meta.deleted.is_none()) {
            self.desk.call(Key::Counterpart(id.clone()), ClusterEffect::DeleteClaim((&claim.meta).into()), step);
        } else if let Some(node) = node.filter(|node| node.meta.finalizer && node.meta.deleted.is_none()) {
            self.desk.call(Key::Counterpart(id.clone()), ClusterEffect::DeleteNode((&node.meta).into()), step);
        }
        self.advance(host, node, &mut termination, step);
        self.write_remarks(host, &termination, step);
        self.terminations.insert(id.clone(), termination);
    }

    fn forget(&mut self, id: &HostId) {
        self.sentences.remove(id);
        self.confirmed.remove(id);
        for reason in [Reason::Expired, Reason::Unhealthy] {
            self.kept.remove(&(id.clone(), reason));
        }
        if self.terminations.remove(id).is_some() {
            self.surges.values_mut().for_each(|hosts| _ = hosts.remove(id));
            self.surges.retain(|_, hosts| !hosts.is_empty());
        }
    }

    /// Files a removal that no command asked for, so that the audit misses none.
    fn begin(&mut self, host: &Host, step: &mut Step) -> Termination {
        if let Some(cause) = host.claim.as_deref().and_then(Cause::noted_on) {
            self.sentence(host, cause, step);
        }
        let (cause, filed) = self.sentences.get(&host.id).map(|it| (it.cause, it.filed)).unzip();
        let noted = host.claim.as_ref().and_then(|claim| claim.meta.annotations.get(keys::COMMAND)).cloned();
        let mut command = if filed == Some(true) { Some(own_command(host)) } else { noted };
        let ran_pods = host.node.as_ref().is_some_and(|node| node.meta.labels.contains_key(keys::REGISTERED));
        if command.is_none() && !host.disrupting && (ran_pods || cause.is_some()) {
            command = Some(own_command(host));
            cause::file(host, cause, CommandOutcome::Succeeded, step);
        }
        // A command deletes its claims once their taint has settled, which no other removal waits for.
        let confirmed = self.confirmed.remove(&host.id) && host.disrupting && cause.is_none();
        let settled = confirmed && host.node.as_ref().is_some_and(|node| node.has_taint(&Taint::disrupted()));
        Termination { command, settled: settled.then_some(step.now), ..Termination::default() }
    }

    fn advance(&mut self, host: &Host, node: Option<&Node>, termination: &mut Termination, step: &mut Step) {
        let key = Key::Host(host.id.clone());
        if termination.stage < Stage::Terminating {
            termination.stage = node.map_or(Stage::Drained, |node| self.drain(host, node, termination, step));
        }
        if termination.stage < Stage::Drained {
            if node.is_some_and(|node| !node.ready) {
                self.desk.visit(Key::Instances);
            }
            return;
        }
        match provider_id(host).filter(|_| termination.stage < Stage::InstanceGone) {
            Some(_) if step.now < termination.next_poll => self.desk.visit_at(key, termination.next_poll),
            Some(id) => _ = self.desk.call(key, CloudEffect::Terminate { provider_id: id.clone() }, step),
            None => {
                termination.stage = Stage::InstanceGone;
                self.release(host, step);
            }
        }
    }

    /// The Node goes before the claim, so that no Node is ever left without one.
    fn release(&mut self, host: &Host, step: &mut Step) {
        let effect = match (&host.node, &host.claim) {
            // Its delete is being retried. Without the deleted Node, the claim would pass for a running one again.
            (_, Some(claim)) if claim.meta.deleted.is_none() => return,
            (Some(node), _) if node.meta.deleted.is_none() => ClusterEffect::DeleteNode((&node.meta).into()),
            (Some(node), _) if node.meta.finalizer => {
                let mut patch = NodePatch::default();
                patch.meta.finalizer = Some(false);
                ClusterEffect::PatchNode((&node.meta).into(), patch)
            }
            (_, Some(claim)) if claim.meta.finalizer && claim.meta.deleted.is_some() => {
                let mut patch = ClaimPatch::default();
                patch.meta.finalizer = Some(false);
                ClusterEffect::PatchClaim((&claim.meta).into(), patch)
            }
            _ => return,
        };
        self.desk.call(Key::Host(host.id.clone()), effect, step);
    }

    /// Draining hosts whose Node is not Ready. If the instance is gone, there is nothing left to drain.
    fn silent_hosts<'a>(&self, step: &Step<'a>) -> Vec<&'a Arc<Host>> {
        let draining = self.terminations.iter().filter(|(_, termination)| termination.stage < Stage::Drained);
        let hosts = draining.filter_map(|(id, _)| step.view.hosts.get(id));
        hosts.filter(|host| host.node.as_ref().is_some_and(|node| !node.ready)).collect()
    }

    fn visit_node(&mut self, node: Option<&Name>, step: &Step) {
        if let Some(host) = node.and_then(|node| step.view.host_of_node(node)).filter(|host| host.is_deleting()) {
            self.desk.visit(Key::Host(host.id.clone()));
        }
    }

    /// The drain that a pod is part of.
    fn termination_of<'a>(&mut self, pod: &ObjectName, step: &Step<'a>) -> Option<(&'a Host, &mut Termination)> {
        let host = step.view.host_of_node(step.view.pods.get(pod)?.node.as_ref()?)?;
        Some((host, self.terminations.get_mut(&host.id)?))
    }

    fn set_stage(&mut self, id: &HostId, stage: Stage, step: &Step) {
        if let Some(termination) = self.terminations.get_mut(id) {
            termination.stage = stage;
            termination.next_poll = step.now + TERMINATE_POLL;
            self.desk.visit(Key::Host(id.clone()));
        }
    }
}

impl Actor for Terminator {
    type Key = Key;

    fn desk(&mut self) -> &mut Desk<Key> {
        &mut self.desk
    }

    fn start(&mut self, step: &mut Step) {
        let view = step.view;
        view.hosts.keys().for_each(|id| self.desk.visit(Key::Host(id.clone())));
        view.pods.values().filter(|pod| pod.surging).for_each(|pod| self.desk.visit(Key::Pod(pod.name.clone())));
        if view.settings.gates.node_repair {
            self.desk.visit(Key::Repairs);
        }
    }

    fn visit(&mut self, key: Key, step: &mut Step) {
        match key {
            Key::Repairs => self.repair(step),
            Key::Pod(name) => {
                let Some(pod) = step.view.pods.get(&name) else { return };
                self.restore_stray(pod, step);
                self.visit_node(pod.node.as_ref(), step);
            }
            Key::Remarks(id) | Key::Counterpart(id) => self.desk.visit(Key::Host(id)),
            Key::Host(id) => self.visit_host(&id, step),
            Key::Instances if step.now < self.next_listing => self.desk.visit_at(Key::Instances, self.next_listing),
            Key::Instances if self.silent_hosts(step).is_empty() => {}
            Key::Instances => {
                self.next_listing = step.now + LIVENESS_POLL;
                self.desk.call(Key::Instances, CloudEffect::ListInstances, step);
            }
        }
    }

    fn observe(&mut self, change: &Change, step: &mut Step) {
        let (before, view) = (step.before, step.view);
        match change.key() {
            (Kind::Pod, name) => {
                for pod in [before, view].into_iter().filter_map(|view| view.pods.get(&name)) {
                    self.visit_node(pod.node.as_ref(), step);
                    if pod.surging {
                        self.desk.visit(Key::Pod(name.clone()));
                    } else if pod.ready && !self.surges.is_empty() {
                        self.revisit_surges(&pod.workload());
                    }
                }
            }
            (Kind::Deployment, name) => self.revisit_surges(&name),
            (Kind::VolumeAttachment, it) => self.visit_node(before.attachments.get(&it.name).map(|it| &it.node), step),
            (Kind::NodeClaim, claim) => {
                let (old, gone) = (before.claims.get(&claim.name), !view.claims.contains_key(&claim.name));
                if let Some(old) = old.filter(|old| gone && old.is_launched()) {
                    step.decide(Decision::NodeGone { claim: claim.name.clone(), node: old.status.node_name.clone() });
                    self.visit_node(old.status.node_name.as_ref(), step);
                }
                self.desk.visit(Key::Host(HostId::Claim(claim.name)));
            }
            _ => changed_host(change, step).into_iter().for_each(|id| self.desk.visit(Key::Host(id))),
        }
    }

    fn hear(&mut self, message: &Message, step: &mut Step) {
        match message {
            Message::Fact(Fact::Interrupted { provider_id, kind }) => self.interrupt(provider_id, *kind, step),
            Message::Decision(Decision::NodeConfirmed { claim, .. }) => {
                self.confirmed.insert(HostId::Claim(claim.clone()));
            }
            Message::Decision(Decision::NodeRolledBack { claim, .. }) => {
                self.confirmed.remove(&HostId::Claim(claim.clone()));
            }
            Message::Decision(Decision::Churned { claim, churn: Churn::PodBound(pod) }) => {
                let Some(host) = step.view.host_of_claim(claim) else { return };
                if let Some(command) = self.terminations.get(&host.id).and_then(|it| it.command.clone()) {
                    step.decide(Decision::LatePod { command, node: host.name().clone(), pod: pod.clone() });
                }
            }
            _ => {}
        }
    }

    fn conclude(&mut self, key: &Key, effect: &Effect, outcome: &Outcome, step: &mut Step) {
        match (key, effect, outcome) {
            (Key::Host(id), Effect::Cloud(_), Outcome::Done) => self.set_stage(id, Stage::Terminating, step),
            (Key::Host(id), Effect::Cloud(_), Outcome::Gone) => self.set_stage(id, Stage::InstanceGone, step),
            (Key::Pod(_), Effect::Cluster(effect), _) => {
                self.conclude_removal(effect, outcome, step);
                self.conclude_surge(effect, outcome, step);
            }
            (Key::Counterpart(id), Effect::Cluster(ClusterEffect::PatchClaim(..)), _) => {
                if let Some(sentence) = self.sentences.get_mut(id) {
                    sentence.noted = true;
                    self.desk.visit(key.clone());
                }
            }
            (Key::Instances, _, Outcome::Instances(instances)) => {
                for host in self.silent_hosts(step) {
                    // One list may merely have missed it, and its pods would then die undrained.
                    let is_old = host.claim.as_ref().is_none_or(|claim| should_be_listed(claim, step.now));
                    let unlisted =
                        is_old && !instances.iter().any(|instance| Some(&instance.provider_id) == provider_id(host));
                    let termination = self.terminations.get_mut(&host.id);
                    if termination.is_some_and(|it| std::mem::replace(&mut it.unlisted, unlisted)) && unlisted {
                        self.set_stage(&host.id, Stage::Terminating, step);
                    }
                }
            }
            _ => {}
        }
    }
}
