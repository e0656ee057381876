//! A CSI driver for every StorageClass: zonal volumes, attachments and attach limits.

use std::sync::Arc;

use rand::seq::IndexedRandom;
use tenon_model::{
    BindingMode, CsiNode, Duration, Kind, Name, Node, NodeTerm, Object, ObjectName, Pod, Requirement, Volume,
    VolumeAttachment, VolumeClaim, keys,
};

use super::{Cluster, Task};
use crate::scheduler::Storage;

const EBS: &str = "ebs.csi.aws.com";
/// Most Nitro types have 28 attachments, of which the root volume and three network interfaces take four.
const EBS_ATTACH_LIMIT: u32 = 24;
const DETACH_TIME: Duration = Duration::seconds(5);

impl Cluster {
    pub(super) fn install_storage_drivers(&mut self, node: &Node) {
        let storage = self.scheduler.storage();
        let uses_ebs = storage.classes.values().any(|class| &*class.provisioner == EBS)
            || storage.volumes.values().any(|volume| volume.driver.as_deref() == Some(EBS));
        let name = node.meta.name.clone();
        if uses_ebs && self.other(Kind::CSINode, &ObjectName::cluster(name.clone())).is_none() {
            let limit = node.meta.label(keys::INSTANCE_TYPE).and_then(|it| self.quirks.attach_limit(it));
            let limits = [(EBS.into(), limit.unwrap_or(EBS_ATTACH_LIMIT))].into();
            self.put_other(Object::CsiNode(Arc::new(CsiNode { name, limits })));
        }
    }

    pub(super) fn create_volume_claim(&mut self, mut claim: VolumeClaim) {
        let storage = self.scheduler.storage();
        claim.bound |= claim.volume.as_ref().is_some_and(|volume| storage.volumes.contains_key(volume));
        let class = storage.provisioner_of(&claim).filter(|class| class.binding_mode == BindingMode::Immediate);
        let Some(class) = class else { return self.put_other(Object::VolumeClaim(Arc::new(claim))) };
        let allows = |zone: &&Name| {
            let admits = |it: &Requirement| keys::canonical(&it.key) != keys::ZONE || it.admits(Some(zone));
            class.allowed_topologies.is_empty()
                || class.allowed_topologies.iter().any(|it| it.labels.iter().all(admits))
        };
        // The driver picks among the zones that have nodes, and the first of the region if there are none.
        let in_use: Vec<_> =
            self.nodes.values().filter_map(|it| it.meta.labels.get(keys::ZONE)).filter(allows).collect();
        let zone = in_use.choose(&mut self.rng).copied().or_else(|| self.ec2.zones().find(allows)).cloned();
        self.provision(claim, zone);
    }

    /// Makes the volumes that waited for their first consumer.
    pub(super) fn provision_volumes(&mut self, pod: &Pod, node: &Name) {
        for name in Storage::claim_names(pod) {
            if let Some(claim) = self.scheduler.storage().claims.get(&name) {
                let zone = self.nodes.get(node).and_then(|node| node.meta.labels.get(keys::ZONE)).cloned();
                self.provision(VolumeClaim::clone(claim), zone);
            }
        }
    }

    fn provision(&mut self, claim: VolumeClaim, zone: Option<Name>) {
        let Some(driver) = self.scheduler.storage().provisioner_of(&claim).map(|it| it.provisioner.clone()) else {
            return;
        };
        let name = Name::from(format!("pvc-{}", self.new_uid()));
        let zone = zone.filter(|_| &*driver != "efs.csi.aws.com");
        let is_late = &*driver == EBS && self.quirks.volume_driver_delay > Duration::ZERO;
        let key = if is_late { keys::EBS_ZONE } else { keys::ZONE };
        let term = zone.map(|zone| NodeTerm { labels: vec![Requirement::equals(key, zone)], names: Vec::new() });
        let node_affinity = term.into_iter().collect();
        let volume = Volume { name: name.clone(), driver: Some(driver), node_affinity, deleting: false };
        self.put_other(Object::Volume(Arc::new(volume)));
        self.put_other(Object::VolumeClaim(Arc::new(VolumeClaim { volume: Some(name), bound: true, ..claim })));
    }

    fn volumes_of(&self, pod: &Pod) -> Vec<Name> {
        let storage = self.scheduler.storage();
        Storage::claim_names(pod).filter_map(|name| storage.claims.get(&name)?.volume.clone()).collect()
    }

    pub(super) fn attach_volumes(&mut self, pod: &Pod, node: &Name) {
        for volume in self.volumes_of(pod) {
            let name = attachment_name(node, &volume).name;
            let attachment = VolumeAttachment { name, node: node.clone(), volume: Some(volume) };
            self.put_other(Object::VolumeAttachment(Arc::new(attachment)));
        }
    }

    pub(super) fn release_volumes(&mut self, pod: &Pod, controller: Option<usize>) {
        if let Some(node) = &pod.node {
            for volume in self.volumes_of(pod) {
                self.after(DETACH_TIME, Task::Detach { node: node.clone(), volume });
            }
        }
        let Some(spec) = controller.map(|id| self.workloads.spec(id).clone()) else { return };
        for template in &spec.ephemeral_claims {
            let claim = format!("{}-{}", pod.name.name, template.name.name);
            let claim = ObjectName::new(pod.name.namespace.clone(), claim);
            if let Some(volume) = self.scheduler.storage().claims.get(&claim).and_then(|it| it.volume.clone()) {
                self.after(DETACH_TIME, Task::DeleteVolume(volume));
            }
            self.remove_other(Kind::PersistentVolumeClaim, &claim);
        }
    }

    pub(super) fn detach(&mut self, node: &Name, volume: &Name) {
        if self.pods_on(node).any(|state| self.volumes_of(&state.pod).contains(volume)) {
            return;
        }
        let is_it = |it: &&Object| matches!(it, Object::VolumeAttachment(it) if it.node == *node && it.volume.as_ref() == Some(volume));
        let own = self.other(Kind::VolumeAttachment, &attachment_name(node, volume));
        if let Some((kind, name)) = own.or_else(|| self.all_of(Kind::VolumeAttachment).find(is_it)).map(Object::key) {
            self.remove_other(kind, &name);
        }
    }
}

fn attachment_name(node: &str, volume: &str) -> ObjectName {
    ObjectName::cluster(format!("csi-{volume}-{node}"))
}
