//! `kubectl apply` and `kubectl delete`.

use std::sync::Arc;

use tenon_model::{
    Claim, Kind, Meta, Name, Node, Object, ObjectName, OfferingKey, OwnerKind, Pod, PodPhase, VolumeClaim,
};

use super::Cluster;
use crate::scenario::Manifest;

impl Cluster {
    pub fn apply(&mut self, manifests: &[Manifest]) {
        // What others refer to comes first.
        let stage = |manifest: &&Manifest| match manifest {
            Manifest::Object(Object::VolumeClaim(_)) => 3,
            Manifest::Object(Object::Node(_)) => 1,
            Manifest::Object(Object::Claim(_)) => 2,
            Manifest::Object(Object::Pod(_)) => 4,
            Manifest::Object(Object::Pdb(_)) | Manifest::Controller(_) | Manifest::Recorded(_) => 5,
            Manifest::Object(_) => 0,
        };
        let mut manifests: Vec<&Manifest> = manifests.iter().collect();
        manifests.sort_by_key(stage);
        for manifest in manifests {
            match manifest {
                Manifest::Object(object) => self.apply_object(object.clone()),
                Manifest::Controller(controller) => self.apply_controller(controller),
                Manifest::Recorded(event) => self.repeat(event),
            }
        }
    }

    fn apply_object(&mut self, mut object: Object) {
        let (kind, name) = object.key();
        let old = self.other(kind, &name).cloned();
        match (&mut object, &old) {
            (Object::Pod(pod), _) => return self.apply_pod(pod),
            (Object::Node(node), _) => return self.apply_node(node),
            (Object::Claim(claim), _) => return self.apply_claim(claim),
            (Object::Pdb(pdb), _) => return self.apply_budget(pdb),
            (Object::VolumeClaim(_), Some(_)) => return,
            (Object::VolumeClaim(claim), None) => return self.create_volume_claim(VolumeClaim::clone(claim)),
            (Object::DaemonSet(_), _) => {
                self.stale_nodes.extend(self.nodes.keys().cloned());
                if old.as_ref().is_some_and(|old| *old != object) {
                    self.delete_daemons(&name);
                }
            }
            (Object::Pool(pool), Some(Object::Pool(old))) => Arc::make_mut(pool).status = old.status.clone(),
            (Object::Policy(it), Some(Object::Policy(old))) => Arc::make_mut(it).conditions = old.conditions.clone(),
            (Object::Overlay(it), Some(Object::Overlay(old))) => Arc::make_mut(it).conditions = old.conditions.clone(),
            (Object::Buffer(it), Some(Object::Buffer(old))) => Arc::make_mut(it).status = old.status.clone(),
            _ => {}
        }
        if let Some(meta) = meta_of(&mut object) {
            match old.and_then(|mut old| meta_of(&mut old).cloned()) {
                Some(old) => carry_over(&old, meta),
                None => (meta.uid, meta.created, meta.generation) = (self.new_uid(), self.now.whole_seconds(), 1),
            }
        }
        self.put_other(object);
    }

    /// A pod that exists keeps its place and its state.
    fn apply_pod(&mut self, pod: &Pod) {
        if !self.pods.contains_key(&pod.name) {
            let started = pod.started.map(|started| started.min(self.now));
            let mut pod = Pod { started, nominated_node: None, ..pod.clone() };
            // A dump of a cluster's pods without its nodes starts afresh.
            if pod.node.as_ref().is_some_and(|node| !self.nodes.contains_key(node)) {
                if pod.belongs_to_node() || !pod.is_active() {
                    return;
                }
                (pod.node, pod.started, pod.phase, pod.ready) = (None, None, PodPhase::Pending, false);
            }
            return self.create_pod(pod, None, None);
        }
        self.update_pod(&pod.name, |own| {
            (own.do_not_disrupt, own.deletion_cost) = (pod.do_not_disrupt, pod.deletion_cost);
            own.gated &= pod.gated;
            if own.shape.labels != pod.shape.labels {
                Arc::make_mut(&mut own.shape).labels = pod.shape.labels.clone();
            }
        });
    }

    /// A Node that exists gains the labels, annotations and taints, and is cordoned or not.
    fn apply_node(&mut self, node: &Node) {
        if !self.nodes.contains_key(&node.meta.name) {
            // A dump may be younger than the simulation's clock.
            let mut node = node.clone();
            let times = node.ailment.iter_mut().map(|ailment| &mut ailment.since).chain(&mut node.meta.deleted);
            times.for_each(|time| *time = self.now.min(*time));
            return self.create_node(node);
        }
        self.update_node(&node.meta.name, |own| {
            own.meta.labels.extend(node.meta.labels.clone());
            own.meta.annotations.extend(node.meta.annotations.clone());
            let added: Vec<_> = node.taints.iter().filter(|taint| !own.has_taint(taint)).cloned().collect();
            own.taints.extend(added);
            own.unschedulable = node.unschedulable;
        });
    }

    /// One that has a Node already gets an instance, so that it can be billed and terminated.
    fn apply_claim(&mut self, claim: &Claim) {
        if self.claims.contains_key(&claim.meta.name) {
            return;
        }
        let mut claim = claim.clone();
        let now = self.now.whole_seconds();
        (claim.meta.uid, claim.meta.created) = (self.new_uid(), now);
        claim.status.conditions.0.values_mut().for_each(|condition| condition.since = condition.since.min(now));
        claim.status.last_pod_event.iter_mut().chain(&mut claim.meta.deleted).for_each(|time| *time = now.min(*time));
        if let Some(id) = &claim.status.provider_id
            && let Some(node) = self.nodes.values().find(|node| node.provider_id.as_ref() == Some(id))
        {
            self.ec2.adopt(self.now, node.clone(), claim.meta.uid.clone());
            self.joined.insert(id.clone());
            self.owned_nodes.insert(claim.meta.uid.clone(), node.meta.name.clone());
        }
        self.put_claim(claim);
    }

    /// The claimed Nodes of the input that the catalogue has no price for.
    pub fn unpriced_nodes(&self) -> impl Iterator<Item = &Name> {
        let is_priced = |node: &Node| {
            OfferingKey::from_labels(&node.meta.labels).is_some_and(|key| self.ec2.catalog().offering(&key).is_some())
        };
        self.owned_nodes.values().filter(move |name| self.nodes.get(*name).is_some_and(|node| !is_priced(node)))
    }

    /// False if there is no such object. What it owns goes with it.
    pub fn delete(&mut self, kind: &str, name: &ObjectName) -> bool {
        let controller = match kind {
            "Deployment" => OwnerKind::Deployment,
            "ReplicaSet" => OwnerKind::ReplicaSet,
            "StatefulSet" => OwnerKind::StatefulSet,
            "ReplicationController" => OwnerKind::ReplicationController,
            "Job" => OwnerKind::Job,
            "CronJob" => OwnerKind::CronJob,
            _ => return self.delete_object(kind, name),
        };
        self.delete_controller(controller, name)
    }

    pub(super) fn delete_object(&mut self, kind: &str, name: &ObjectName) -> bool {
        match kind {
            "Pod" if self.pods.contains_key(name) => self.delete_pod(name, None),
            "Node" if self.nodes.contains_key(&name.name) => self.delete_node(&name.name),
            "NodeClaim" if self.claims.contains_key(&name.name) => self.delete_claim(&name.name),
            "PodDisruptionBudget" => return self.delete_budget(name),
            _ => {
                let is_meant = |own: &ObjectName| own == name || (own.namespace.is_empty() && own.name == name.name);
                let found = self.others.keys().find(|(own, it)| is_meant(it) && own.to_string() == kind).cloned();
                let Some((kind, name)) = found else { return false };
                self.remove_other(kind, &name);
                self.collect_dependents(kind, &name);
            }
        }
        true
    }

    fn collect_dependents(&mut self, kind: Kind, name: &ObjectName) {
        match kind {
            Kind::DaemonSet => self.delete_daemons(name),
            Kind::NodePool => {
                let owned = self.claims.values().filter(|claim| claim.pool() == Some(&name.name));
                for claim in owned.map(|claim| claim.meta.name.clone()).collect::<Vec<Name>>() {
                    self.delete_claim(&claim);
                }
            }
            Kind::Namespace => {
                let inside = |own: &&ObjectName| own.namespace == name.name;
                self.delete_controllers_in(&name.name);
                for pod in self.pods.keys().filter(inside).cloned().collect::<Vec<_>>() {
                    self.delete_pod(&pod, None);
                }
                for (kind, own) in self.others.keys().filter(|(_, own)| inside(&own)).cloned().collect::<Vec<_>>() {
                    self.delete_object(&kind.to_string(), &own);
                }
            }
            _ => {}
        }
    }
}

fn meta_of(object: &mut Object) -> Option<&mut Meta> {
    match object {
        Object::Pool(it) => Some(&mut Arc::make_mut(it).meta),
        Object::NodeClass(it) => Some(&mut Arc::make_mut(it).meta),
        Object::Policy(it) => Some(&mut Arc::make_mut(it).meta),
        Object::Overlay(it) => Some(&mut Arc::make_mut(it).meta),
        _ => None,
    }
}

fn carry_over(old: &Meta, new: &mut Meta) {
    let mut annotations = old.annotations.clone();
    annotations.append(&mut new.annotations);
    *new = Meta { labels: std::mem::take(&mut new.labels), annotations, generation: old.generation + 1, ..old.clone() };
}
