//! How facts and decisions change the view.

use std::sync::Arc;

use imbl::OrdSet;

use super::pods::load_at;
use super::{ClusterView, Host, HostId, Load};
use crate::{Change, Claim, Kind, Machine, Name, Node, Object, ObjectName};

impl ClusterView {
    pub fn apply(&mut self, change: Change) {
        match change {
            Change::Put(object) => self.put(object),
            Change::Removed(kind, name) => self.remove(kind, &name),
        }
    }

    pub fn put(&mut self, object: Object) {
        match object {
            Object::Pod(pod) => self.put_pod(pod),
            Object::Node(node) => self.replace_node(&node.meta.name.clone(), Some(node)),
            Object::Claim(claim) => self.replace_claim(&claim.meta.name.clone(), Some(claim)),
            Object::Pool(it) => drop(self.pools.insert(it.meta.name.clone(), it)),
            Object::NodeClass(it) => self.put_class(it),
            Object::Policy(it) => drop(self.policies.insert(it.meta.name.clone(), it)),
            Object::Overlay(it) => drop(self.overlays.insert(it.meta.name.clone(), it)),
            Object::Buffer(it) => drop(self.buffers.insert(it.name.clone(), it)),
            Object::DaemonSet(it) => self.put_daemon_set(it),
            Object::Pdb(it) => drop(self.pdbs.insert(it.name.clone(), it)),
            Object::VolumeClaim(it) => drop(self.volume_claims.insert(it.name.clone(), it)),
            Object::Volume(it) => drop(self.volumes.insert(it.name.clone(), it)),
            Object::StorageClass(it) => drop(self.storage_classes.insert(it.name.clone(), it)),
            Object::CsiNode(it) => self.put_csi_node(it),
            Object::VolumeAttachment(it) => drop(self.attachments.insert(it.name.clone(), it)),
            Object::Namespace(it) => drop(self.namespaces.insert(it.name.clone(), it)),
            Object::Service(it) => drop(self.services.insert(it.name.clone(), it)),
            Object::Workload(kind, it) => drop(self.workloads.insert((kind, it.name.clone()), it)),
        }
    }

    pub fn remove(&mut self, kind: Kind, object: &ObjectName) {
        let name = &object.name;
        match kind {
            Kind::Pod => self.remove_pod(object),
            Kind::Node => self.replace_node(name, None),
            Kind::NodeClaim => self.replace_claim(name, None),
            Kind::NodePool => self.remove_pool(name),
            Kind::EC2NodeClass => self.remove_class(name),
            Kind::NodePolicy => drop(self.policies.remove(name)),
            Kind::NodeOverlay => drop(self.overlays.remove(name)),
            Kind::CapacityBuffer => drop(self.buffers.remove(object)),
            Kind::DaemonSet => self.remove_daemon_set(object),
            Kind::PodDisruptionBudget => drop(self.pdbs.remove(object)),
            Kind::PersistentVolumeClaim => drop(self.volume_claims.remove(object)),
            Kind::PersistentVolume => drop(self.volumes.remove(name)),
            Kind::StorageClass => drop(self.storage_classes.remove(name)),
            Kind::CSINode => drop(self.csi_nodes.remove(name)),
            Kind::VolumeAttachment => drop(self.attachments.remove(name)),
            Kind::Namespace => drop(self.namespaces.remove(name)),
            Kind::Service => drop(self.services.remove(object)),
            Kind::Deployment
            | Kind::ReplicaSet
            | Kind::StatefulSet
            | Kind::ReplicationController
            | Kind::PodTemplate => {
                self.workloads.remove(&(kind, object.clone()));
            }
        }
    }

    /// Counts a claim as capacity on its way, with the node that the plan expects it to become.
    pub fn expect(&mut self, claim: Arc<Claim>, machine: Arc<Machine>) {
        let name = claim.meta.name.clone();
        self.expected.insert(name.clone(), machine);
        self.replace_claim(&name, Some(claim));
    }

    pub fn set_disrupting(&mut self, claim: &Name, disrupting: bool) {
        if disrupting && self.claims.contains_key(claim) {
            self.disrupting.insert(claim.clone());
        } else {
            self.disrupting.remove(claim);
        }
        self.rebuild(&HostId::Claim(claim.clone()));
    }

    fn replace_node(&mut self, name: &Name, node: Option<Arc<Node>>) {
        let old = match &node {
            Some(node) => self.nodes.insert(name.clone(), node.clone()),
            None => self.nodes.remove(name),
        };
        let is_update = old.is_some() && node.is_some();
        let old_id = old.and_then(|old| old.provider_id.clone());
        let new_id = node.and_then(|node| node.provider_id.clone());
        if let Some(id) = self.host_of_node.get(name).filter(|_| is_update && old_id == new_id).cloned() {
            return self.rebuild(&id);
        }
        reindex(&mut self.nodes_of_provider, name, [&old_id, &new_id]);
        self.relink_node(name);
        self.relink_providers([old_id, new_id]);
    }

    fn replace_claim(&mut self, name: &Name, claim: Option<Arc<Claim>>) {
        let id = HostId::Claim(name.clone());
        let old = match &claim {
            Some(claim) => self.claims.insert(name.clone(), claim.clone()),
            None => self.claims.remove(name),
        };
        if claim.as_ref().is_none_or(|claim| claim.is_launched()) && self.expected.contains_key(name) {
            self.expected.remove(name);
        }
        if claim.is_none() {
            self.disrupting.remove(name);
        }
        let old_id = old.and_then(|old| old.status.provider_id.clone());
        let new_id = claim.and_then(|claim| claim.status.provider_id.clone());
        if old_id != new_id {
            reindex(&mut self.claims_of_provider, name, [&old_id, &new_id]);
            self.relink_providers([old_id, new_id]);
        }
        self.rebuild(&id);
    }

    fn relink_providers(&mut self, ids: [Option<Name>; 2]) {
        let nodes: Vec<Name> = ids.iter().flatten().flat_map(|id| self.nodes_with_provider(id)).cloned().collect();
        for node in &nodes {
            self.relink_node(node);
        }
    }

    /// Gives a Node to the claim with its provider id. Of several Nodes with one id, the first by name gets it.
    fn relink_node(&mut self, name: &Name) {
        let host = self.nodes.get(name).map(|node| {
            let id = node.provider_id.as_ref().filter(|id| self.nodes_with_provider(id).next() == Some(name));
            let claim = id.and_then(|id| self.claim_with_provider(id));
            claim.map_or_else(|| HostId::Node(name.clone()), |claim| HostId::Claim(claim.clone()))
        });
        let old = match &host {
            Some(host) => self.host_of_node.insert(name.clone(), host.clone()),
            None => self.host_of_node.remove(name),
        };
        for id in old.iter().filter(|old| Some(*old) != host.as_ref()).chain(&host) {
            self.rebuild(id);
        }
    }

    pub(super) fn rebuild(&mut self, id: &HostId) {
        let mut host = self.assemble(id);
        self.recount(id, host.as_ref());
        self.follow_settling(id, host.as_mut());
        if host.as_ref().is_none_or(|host| !host.keeps_nominations()) {
            for pod in self.nominated.remove(id).iter().flat_map(|load| load.pods.keys()) {
                self.nominations.remove(pod);
                self.stand_ins.remove(pod);
            }
            self.buffer_hosts.remove(id);
        }
        let Some(mut host) = host else {
            self.hosts.remove(id);
            return;
        };
        self.observe_host(&host);
        host.nominated = load_at(&self.nominated, Some(id));
        host.count_free();
        self.hosts.insert(id.clone(), Arc::new(host));
    }

    fn assemble(&self, id: &HostId) -> Option<Host> {
        let (claim, node) = match id {
            HostId::Claim(name) => {
                let claim = self.claims.get(name)?;
                (Some(claim), claim.status.provider_id.as_ref().and_then(|id| self.nodes_with_provider(id).next()))
            }
            HostId::Node(name) => (None, Some(name)),
        };
        let node = node.filter(|name| self.host_of_node.get(*name) == Some(id)).and_then(|name| self.nodes.get(name));
        if claim.is_none() && node.is_none() {
            return None;
        }
        let node_name = node.map(|node| &node.meta.name);
        let mut host = Host {
            id: id.clone(),
            claim: claim.cloned(),
            node: node.cloned(),
            expected: claim.and_then(|_| self.expected.get(id.name())).cloned(),
            bound: load_at(&self.bound, node_name),
            preempting: load_at(&self.preempting, node_name),
            nominated: Load::default(),
            terminating: load_at(&self.terminating, node_name),
            settling: false,
            disrupting: claim.is_some() && self.disrupting.contains(id.name()),
            free: crate::Resources::default(),
            gist: Default::default(),
        };
        host.sum_up(self.hosts.get(id).map(|before| &**before));
        Some(host)
    }
}

fn reindex(index: &mut OrdSet<(Name, Name)>, name: &Name, [old_id, new_id]: [&Option<Name>; 2]) {
    if let Some(id) = old_id {
        index.remove(&(id.clone(), name.clone()));
    }
    if let Some(id) = new_id {
        index.insert((id.clone(), name.clone()));
    }
}
