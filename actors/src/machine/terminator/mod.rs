//! The terminator: takes a deleted node through taint, drain, volumes and instance, then releases its finalizers.

pub(super) mod drain;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tenon_model::ConditionStatus::{False, Unknown};
use tenon_model::keys::{self, condition};
use tenon_model::{Change, Claim, Duration, Host, HostId, Kind, Name, Node, ObjectName, Taint, Timestamp};

use super::patches::{ClaimEdit, changed_host, describe, holds, managed_claim};
use super::{Actor, Desk, Seed, Step};
use crate::message::{
    ActorId, Churn, ClaimPatch, CloudEffect, ClusterEffect, Command, CommandOutcome, Decision, Effect, Fact, Message,
    NodePatch, Outcome, Reason,
};

const TERMINATE_POLL: Duration = Duration::seconds(5);
/// How often to ask whether the instance behind a NotReady, draining node still exists.
const LIVENESS_POLL: Duration = Duration::seconds(30);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Key {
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
    /// UIDs, until the watch shows them terminating.
    evicted: BTreeSet<Name>,
    deleted: BTreeSet<Name>,
    complained: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Terminator {
    desk: Desk<Key>,
    seed: Seed,
    terminations: BTreeMap<HostId, Termination>,
    interrupted: BTreeSet<HostId>,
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

impl Terminator {
    pub fn new(seed: Seed) -> Self {
        Self {
            desk: Desk::new(ActorId::Terminator),
            seed,
            terminations: BTreeMap::new(),
            interrupted: BTreeSet::new(),
            next_listing: Timestamp::default(),
        }
    }

    fn visit_host(&mut self, id: &HostId, step: &mut Step) {
        let Some(host) = step.view.hosts.get(id).filter(|host| is_ours(host)) else {
            self.terminations.remove(id);
            self.interrupted.remove(id);
            return;
        };
        if !host.is_deleting() && !self.interrupted.contains(id) {
            return;
        }
        let mut termination = self.terminations.remove(id).unwrap_or_else(|| self.begin(host, step));
        let node = host.node.as_deref().filter(|node| node.meta.finalizer);
        if let Some(claim) = host.claim.as_ref().filter(|claim| claim.meta.deleted.is_none()) {
            self.desk.call(Key::Counterpart(id.clone()), ClusterEffect::DeleteClaim((&claim.meta).into()), step);
        } else if let Some(node) = node.filter(|node| node.meta.deleted.is_none()) {
            self.desk.call(Key::Counterpart(id.clone()), ClusterEffect::DeleteNode((&node.meta).into()), step);
        }
        if host.is_deleting() {
            self.advance(host, node, &mut termination, step);
            self.write_remarks(host, &termination, step);
        }
        self.terminations.insert(id.clone(), termination);
    }

    /// Files a removal that no command asked for, so that the audit misses none.
    fn begin(&mut self, host: &Host, step: &mut Step) -> Termination {
        let mut command = host.claim.as_ref().and_then(|claim| claim.meta.annotations.get(keys::COMMAND)).cloned();
        let interrupted = self.interrupted.contains(&host.id);
        let ran_pods = host.node.as_ref().is_some_and(|node| node.meta.labels.contains_key(keys::REGISTERED));
        if command.is_none() && !host.disrupting && (ran_pods || interrupted) {
            let id = command.insert(self.seed.uuid()).clone();
            let reason = if interrupted { Reason::Interrupted } else { Reason::Deleted };
            let nodes = vec![describe(step.view, host)];
            let ended = Command::new(id, reason, CommandOutcome::Succeeded, nodes);
            step.decide(Decision::CommandEnded(Arc::new(ended)));
        }
        let tainted = host.disrupting && host.node.as_ref().is_some_and(|node| node.has_taint(&Taint::disrupted()));
        Termination { command, settled: tainted.then_some(step.now), ..Termination::default() }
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

    fn write_remarks(&mut self, host: &Host, termination: &Termination, step: &mut Step) {
        let Some(claim) = host.claim.as_ref().filter(|_| termination.stage < Stage::InstanceGone) else { return };
        let mut edit = ClaimEdit::new(claim, step.now);
        if let Some(command) = &termination.command {
            edit.annotation(keys::COMMAND, Some(command));
        }
        if claim.meta.annotation(keys::TERMINATION_TIMESTAMP).is_none() {
            edit.annotation(keys::TERMINATION_TIMESTAMP, drain_deadline(claim).map(|it| it.to_string()).as_deref());
        }
        let detached = match termination.stage {
            Stage::Draining => None,
            Stage::AwaitingVolumes => Some((Unknown, "AwaitingVolumeDetachment", "")),
            _ if termination.volumes_abandoned => Some((False, "TerminationGracePeriodElapsed", "")),
            _ => Some(holds(condition::VOLUMES_DETACHED)),
        };
        let drained = if detached.is_some() { holds(condition::DRAINED) } else { (Unknown, "Draining", "") };
        edit.condition(condition::DRAINED, Some(drained)).condition(condition::VOLUMES_DETACHED, detached);
        if termination.stage == Stage::Terminating {
            edit.condition(condition::INSTANCE_TERMINATING, Some(holds(condition::INSTANCE_TERMINATING)));
        }
        if let Some(effect) = edit.effect() {
            self.desk.call(Key::Remarks(host.id.clone()), effect, step);
        }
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
        let deleting = step.view.hosts.values().filter(|host| host.is_deleting());
        deleting.for_each(|host| self.desk.visit(Key::Host(host.id.clone())));
    }

    fn visit(&mut self, key: Key, step: &mut Step) {
        match key {
            Key::Pod(pod) => self.visit_node(step.view.pods.get(&pod).and_then(|pod| pod.node.as_ref()), step),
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
                }
            }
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
            Message::Fact(Fact::Interrupted { provider_id, .. }) => {
                if let Some(claim) = step.view.claim_with_provider(provider_id) {
                    self.interrupted.insert(HostId::Claim(claim.clone()));
                    self.desk.visit(Key::Host(HostId::Claim(claim.clone())));
                }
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
            (Key::Pod(_), Effect::Cluster(effect), _) => self.conclude_removal(effect, outcome, step),
            (Key::Instances, _, Outcome::Instances(instances)) => {
                for host in self.silent_hosts(step) {
                    // Terminating it is harmless if it is gone, and a list that merely missed it leaks nothing.
                    if !instances.iter().any(|instance| Some(&instance.provider_id) == provider_id(host)) {
                        self.set_stage(&host.id, Stage::Terminating, step);
                    }
                }
            }
            _ => {}
        }
    }
}
