//! Nodes and claims: their records, their finalizers and owners, and the instances behind them.

use std::sync::Arc;

use tenon_actors::message::{CloudEffect, Outcome};
use tenon_model::{Change, Claim, Duration, Kind, Name, Node, Object, ObjectName, Taint, TaintEffect, keys};

use super::{Cluster, Task};
use crate::ec2::Phase;

/// How long the pod garbage collector waits for a missing Node to come back.
pub(super) const POD_COLLECTION: Duration = Duration::seconds(40);
/// How long the cloud controller manager takes to delete the Node of an instance that is gone.
const NODE_COLLECTION: Duration = Duration::seconds(5);
/// How long the agents behind startup taints need once the node is ready.
const STARTUP_TIME: Duration = Duration::seconds(5);

impl Cluster {
    pub fn call_cloud(&mut self, effect: &CloudEffect) -> Outcome {
        let outcome = self.ec2.perform(self.now, effect);
        match (effect, &outcome) {
            (_, Outcome::Launched { instance, .. }) => self.follow_later(&instance.provider_id),
            (CloudEffect::Terminate { provider_id }, Outcome::Done) => self.follow_later(provider_id),
            _ => {}
        }
        outcome
    }

    pub fn interrupt(&mut self, provider_id: &Name) {
        self.ec2.interrupt(self.now, provider_id);
        self.follow_later(provider_id);
    }

    fn follow_later(&mut self, provider_id: &Name) {
        self.after(Duration::ZERO, Task::FollowInstance(provider_id.clone()));
    }

    pub(super) fn follow_instance(&mut self, provider_id: &Name) {
        let Some(instance) = self.ec2.instance(provider_id) else { return };
        let (phase, name) = (instance.phase(self.now), instance.id().clone());
        if let Some(time) = instance.next_change(self.now) {
            self.agenda.add(time, Task::FollowInstance(provider_id.clone()));
        }
        if self.broken_instances.contains(provider_id) {
            return;
        }
        if matches!(phase, Phase::NotReady | Phase::Ready) && self.joined.insert(provider_id.clone()) {
            self.create_node(self.joining_node(instance));
        }
        let is_ready = self.nodes.get(&name).map(|node| node.ready);
        if phase == Phase::Ready && is_ready == Some(false) && !self.silent_nodes.contains(&name) {
            self.update_node(&name, |node| node.ready = true);
            self.start_waiting_pods(&name);
            self.start_agents(provider_id);
        }
        if phase == Phase::Gone && is_ready.is_some() {
            self.update_node(&name, |node| node.ready = false);
            for pod in self.pods_on(&name).map(|state| state.pod.name.clone()).collect::<Vec<_>>() {
                self.update_pod(&pod, |pod| pod.ready = false);
            }
            self.after(NODE_COLLECTION, Task::DeleteNode(name));
        }
    }

    pub(super) fn kubelet_runs(&self, node: &Node) -> bool {
        let instance = node.provider_id.as_ref().and_then(|id| self.ec2.instance(id));
        !self.silent_nodes.contains(&node.meta.name)
            && instance.map_or(node.ready, |instance| instance.phase(self.now) < Phase::ShuttingDown)
    }

    pub(super) fn create_node(&mut self, mut node: Node) {
        node.meta.uid = self.new_uid();
        node.meta.created = self.now.whole_seconds();
        if node.ready || self.quirks.volume_driver_delay == Duration::ZERO {
            self.install_storage_drivers(&node);
        }
        self.put_node(node);
    }

    pub fn update_node(&mut self, name: &str, change: impl FnOnce(&mut Node)) {
        let Some(old) = self.nodes.get(name) else { return };
        let mut node = Node::clone(old);
        change(&mut node);
        if node.meta.deleted.is_some() && !node.meta.finalizer {
            self.remove_node(&node.meta.name);
        } else if node != **old {
            self.put_node(node);
        }
    }

    pub(super) fn put_node(&mut self, node: Node) {
        let node = Arc::new(node);
        self.nodes.insert(node.meta.name.clone(), node.clone());
        self.stale_nodes.insert(node.meta.name.clone());
        self.scheduler.put_node(&node);
        self.changed(Change::Put(Object::Node(node)));
    }

    pub(super) fn delete_node(&mut self, name: &str) {
        let now = self.now.whole_seconds();
        self.update_node(name, |node| _ = node.meta.deleted.get_or_insert(now));
    }

    fn remove_node(&mut self, name: &Name) {
        self.nodes.remove(name);
        self.silent_nodes.remove(name);
        self.scheduler.remove_node(name);
        self.changed(Change::Removed(Kind::Node, ObjectName::cluster(name.clone())));
        self.remove_other(Kind::CSINode, &ObjectName::cluster(name.clone()));
        self.after(POD_COLLECTION, Task::CollectPods(name.clone()));
    }

    /// The node lifecycle controller: taints follow conditions, and `NoExecute` drives pods off.
    pub(super) fn reconcile_taints(&mut self, name: &Name) {
        self.update_node(name, |node| {
            for (key, wanted) in [(keys::NOT_READY_TAINT, !node.ready), (keys::UNSCHEDULABLE_TAINT, node.unschedulable)]
            {
                let taint = Taint::new(key, TaintEffect::NoSchedule);
                if wanted != node.has_taint(&taint) {
                    node.taints.retain(|own| !own.same_as(&taint));
                    node.taints.extend(wanted.then_some(taint));
                }
            }
        });
        let Some(node) = self.nodes.get(name).cloned() else { return };
        for taint in node.taints.iter().filter(|taint| taint.effect == TaintEffect::NoExecute) {
            let intolerant = self.pods_on(name).filter(|state| !state.pod.shape.tolerates(taint));
            for pod in intolerant.map(|state| state.pod.name.clone()).collect::<Vec<_>>() {
                self.delete_pod(&pod, None);
            }
        }
        if node.ready && self.startup_taints_of(&node).iter().any(|taint| node.has_taint(taint)) {
            self.after(STARTUP_TIME, Task::RemoveStartupTaints(name.clone()));
        }
    }

    fn startup_taints_of(&self, node: &Node) -> Vec<Taint> {
        node.provider_id.as_ref().and_then(|id| self.startup_taints.get(id)).cloned().unwrap_or_default()
    }

    pub(super) fn remove_startup_taints(&mut self, name: &Name) {
        let startup = self.nodes.get(name).map(|node| self.startup_taints_of(node)).unwrap_or_default();
        self.update_node(name, |node| node.taints.retain(|own| !startup.iter().any(|taint| taint.same_as(own))));
    }

    pub(super) fn put_claim(&mut self, claim: Claim) {
        let name = claim.meta.name.clone();
        if claim.meta.deleted.is_some() && !claim.meta.finalizer {
            self.claims.remove(&name);
            self.changed(Change::Removed(Kind::NodeClaim, ObjectName::cluster(name)));
            if let Some(node) = self.owned_nodes.remove(&claim.meta.uid) {
                self.after(super::REACTION, Task::DeleteNode(node));
            }
        } else if self.claims.get(&name).is_none_or(|old| **old != claim) {
            if let Some(id) = claim.status.provider_id.as_ref().filter(|_| !claim.spec.startup_taints.is_empty()) {
                self.startup_taints.insert(id.clone(), claim.spec.startup_taints.clone());
            }
            let claim = Arc::new(claim);
            self.claims.insert(name, claim.clone());
            self.changed(Change::Put(Object::Claim(claim)));
        }
    }

    pub(super) fn delete_claim(&mut self, name: &str) {
        if let Some(mut claim) = self.claims.get(name).map(|claim| Claim::clone(claim)) {
            claim.meta.deleted.get_or_insert(self.now.whole_seconds());
            self.put_claim(claim);
        }
    }
}
