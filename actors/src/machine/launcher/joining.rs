//! From an instance to a registered, then initialized, node.

use tenon_model::ConditionStatus::False;
use tenon_model::keys::{self, condition};
use tenon_model::{Claim, Duration, Host, Kind, Name, Node, Taint};

use super::{Key, Launcher};
use crate::machine::Step;
use crate::machine::patches::{ClaimEdit, holds, launched_at};
use crate::message::{ClusterEffect, Decision, Event, NodePatch};

const REGISTRATION_TIMEOUT: Duration = Duration::minutes(15);
/// A registered Node may be out of sight this long before its claim counts as dead.
const MISSING_NODE_TIMEOUT: Duration = Duration::minutes(1);

impl Launcher {
    pub(super) fn join(&mut self, host: &Host, claim: &Claim, step: &mut Step) {
        let Some(node) = &host.node else { return self.await_node(claim, step) };
        self.progress(claim).node_missing_since = None;
        let awaits_patch =
            !claim.is_registered() || node.has_taint(&Taint::unregistered()) || still_booting(claim, node).is_none();
        if !claim.is_initialized() && awaits_patch && self.gives_up_patching(host, claim, step) {
            return;
        }
        if !claim.is_registered() {
            self.register(host, claim, node, step);
        } else if node.has_taint(&Taint::unregistered()) {
            self.register_again(claim, node, step);
        } else if !claim.is_initialized() {
            self.initialize(host, claim, node, step);
        }
    }

    /// The API server may refuse a patch for ever. A node with pods stays, since the drain needs patches too.
    pub(super) fn gives_up_patching(&mut self, host: &Host, claim: &Claim, step: &mut Step) -> bool {
        let deadline = *self.progress(claim).patching_since.get_or_insert(step.now) + REGISTRATION_TIMEOUT;
        let gives_up = step.now >= deadline && host.bound.counts.reschedulable == 0 && step.view.stale.is_empty();
        if gives_up {
            self.give_up(claim, format!("it could not be registered and initialized in {REGISTRATION_TIMEOUT}"), step);
        }
        gives_up
    }

    /// The taint comes back when a kubelet registers anew, or an agent writes an old copy of the Node.
    fn register_again(&mut self, claim: &Claim, node: &Node, step: &mut Step) {
        let mut patch = NodePatch { remove_taints: vec![Taint::unregistered()], ..NodePatch::default() };
        if !node.meta.labels.contains_key(keys::REGISTERED) {
            patch = registration(claim, node, false);
            // Their agents would not remove them a second time.
            patch.add_taints.retain(|taint| !claim.spec.startup_taints.contains(taint));
            patch.meta.labels.extend(claim.is_initialized().then(|| (keys::INITIALIZED.into(), "true".into())));
        }
        self.call_for(claim, ClusterEffect::PatchNode((&node.meta).into(), patch), step);
    }

    fn await_node(&mut self, claim: &Claim, step: &mut Step) {
        let (deadline, reason) = if claim.is_registered() {
            let since = *self.progress(claim).node_missing_since.get_or_insert(step.now);
            (since + MISSING_NODE_TIMEOUT, "its Node no longer exists".to_owned())
        } else {
            (launched_at(claim) + REGISTRATION_TIMEOUT, format!("not registered in {REGISTRATION_TIMEOUT}"))
        };
        if step.now >= deadline {
            self.give_up(claim, reason, step);
        } else {
            self.desk.visit_at(Key::Claim(claim.meta.name.clone()), deadline);
        }
    }

    fn register(&mut self, host: &Host, claim: &Claim, node: &Node, step: &mut Step) {
        let mut edit = ClaimEdit::new(claim, step.now);
        let twins = claim.status.provider_id.as_ref().and_then(|id| step.view.nodes_with_provider(id).nth(1));
        if let Some(twin) = twins {
            let message = format!("Nodes {} and {twin} have the same provider id", node.meta.name);
            edit.condition(condition::REGISTERED, Some((False, "MultipleNodesFound", &message)));
            self.await_node(claim, step);
        } else if node.meta.labels.contains_key(keys::REGISTERED) {
            edit.condition(condition::REGISTERED, Some(holds(condition::REGISTERED)));
            edit.patch.node_name = Some(node.meta.name.clone());
        } else if self.progress(claim).node_patched.as_ref() != Some(&node.meta.uid) {
            let hold = claim.binds_pods() && !host.nominated.pods.is_empty() && !node.unschedulable;
            let patch = ClusterEffect::PatchNode((&node.meta).into(), registration(claim, node, hold));
            if self.call_for(claim, patch, step) && !node.has_taint(&Taint::unregistered()) {
                let message = format!("node {} joined without the taint {}", node.meta.name, Taint::unregistered());
                self.desk
                    .publish(Event::warning(Kind::NodeClaim, &claim.meta, "UnregisteredTaintMissing", message), step);
            }
        }
        if let Some(effect) = edit.effect() {
            self.call_for(claim, effect, step);
        }
    }

    fn initialize(&mut self, host: &Host, claim: &Claim, node: &Node, step: &mut Step) {
        let mut edit = ClaimEdit::new(claim, step.now);
        if node.meta.labels.contains_key(keys::INITIALIZED) {
            edit.condition(condition::INITIALIZED, Some(holds(condition::INITIALIZED)))
                .condition(condition::READY, Some(holds(condition::READY)));
        } else if let Some((reason, message)) = still_booting(claim, node) {
            self.await_initialization((host, claim), (reason, &message), &mut edit, step);
        } else {
            let mut patch = NodePatch::default();
            patch.meta.labels.insert(keys::INITIALIZED.into(), "true".into());
            self.call_for(claim, ClusterEffect::PatchNode((&node.meta).into(), patch), step);
        }
        if let Some(effect) = edit.effect() {
            self.call_for(claim, effect, step);
        }
    }

    /// Announces a stage once the write that completes it has gone through.
    pub(super) fn conclude_joining(&mut self, name: &Name, effect: &ClusterEffect, step: &mut Step) {
        let ClusterEffect::PatchNode(target, patch) = effect else { return };
        let Some((claim, node)) = step.view.claims.get(name).zip(step.view.nodes.get(&target.name.name)) else {
            return;
        };
        let provider_id = node.provider_id.clone().unwrap_or_default();
        let initializes = patch.meta.labels.contains_key(keys::INITIALIZED);
        claim.pool().filter(|_| initializes).inspect(|pool| self.stalled_drains.note_initialized(pool));
        let (progress, claim, allocatable) = (self.progress(claim), name.clone(), node.allocatable.clone());
        let node = node.meta.name.clone();
        if patch.owner.is_some() {
            progress.node_patched = Some(target.uid.clone());
            step.decide(Decision::Registered { claim, node, provider_id });
        } else if initializes && !std::mem::replace(&mut progress.announced, true) {
            step.decide(Decision::Initialized { claim, node, provider_id, allocatable });
        }
    }
}

fn registration(claim: &Claim, node: &Node, hold: bool) -> NodePatch {
    let mut patch = NodePatch {
        owner: Some((&claim.meta).into()),
        remove_taints: vec![Taint::unregistered()],
        unschedulable: hold.then_some(true),
        ..NodePatch::default()
    };
    if node.meta.label(keys::DO_NOT_SYNC_TAINTS) != Some("true") {
        patch.add_taints = claim.spec.taints.iter().chain(&claim.spec.startup_taints).cloned().collect();
    }
    let meta = &mut patch.meta;
    meta.finalizer = Some(true);
    meta.labels = claim.meta.labels.clone();
    meta.labels.insert(keys::REGISTERED.into(), "true".into());
    let inherited = claim.meta.annotations.iter().filter(|(key, _)| !key.starts_with("tenon.sh/"));
    meta.annotations = inherited.map(|(key, value)| (key.clone(), Some(value.clone()))).collect();
    if hold {
        meta.annotations.insert(keys::HOLD.into(), Some("true".into()));
    }
    patch
}

/// The reason and message for a node that is not initialized yet.
fn still_booting(claim: &Claim, node: &Node) -> Option<(&'static str, String)> {
    if !node.ready {
        return Some(("NodeNotReady", "the node is not Ready".to_owned()));
    }
    if let Some(taint) = claim.spec.startup_taints.iter().find(|taint| node.has_taint(taint)) {
        return Some(("StartupTaintsExist", format!("the node still has the startup taint {taint}")));
    }
    if let Some(taint) = node.taints.iter().find(|taint| taint.is_ephemeral()) {
        return Some(("KnownEphemeralTaintsExist", format!("the node still has the taint {taint}")));
    }
    let missing = claim.requests.iter().find(|(resource, _)| node.allocatable.get(resource) == 0);
    missing.map(|(resource, _)| ("ResourceNotRegistered", format!("the node does not offer {resource} yet")))
}
