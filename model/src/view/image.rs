//! The view without its indexes, for snapshots.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::observed::{Observations, RealDaemon, RealSize};
use super::{ClusterView, HostId, Nomination};
use crate::{Catalog, Kind, Labels, Machine, Name, Object, ObjectName, OfferingKey, Pod, Settings, Timestamp};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ViewImage {
    pub settings: Arc<Settings>,
    pub catalog: Arc<Catalog>,
    pub objects: Vec<Object>,
    pub(crate) expected: Vec<(Name, Arc<Machine>)>,
    pub(crate) nominations: Vec<(ObjectName, Nomination)>,
    pub(crate) stand_ins: Vec<Arc<Pod>>,
    pub(crate) stale: Vec<Kind>,
    pub(crate) unavailable: Vec<OfferingKey>,
    pub disrupting: Vec<Name>,
    pub(crate) buffer_hosts: Vec<HostId>,
    pub(crate) real_sizes: Arc<BTreeMap<Name, BTreeMap<Name, RealSize>>>,
    #[serde(default)]
    pub(crate) real_daemons: Arc<BTreeMap<ObjectName, RealDaemon>>,
    #[serde(default)]
    pub(crate) late_labels: Arc<BTreeMap<Name, BTreeMap<Name, Arc<Labels>>>>,
    #[serde(default)]
    pub(crate) advanced_to: Timestamp,
}

impl ClusterView {
    /// Every object, with pods last.
    pub fn objects(&self) -> impl Iterator<Item = Object> {
        (self.namespaces.values().cloned().map(Object::Namespace))
            .chain(self.node_classes.values().cloned().map(Object::NodeClass))
            .chain(self.pools.values().cloned().map(Object::Pool))
            .chain(self.policies.values().cloned().map(Object::Policy))
            .chain(self.overlays.values().cloned().map(Object::Overlay))
            .chain(self.buffers.values().cloned().map(Object::Buffer))
            .chain(self.daemon_sets.values().cloned().map(Object::DaemonSet))
            .chain(self.pdbs.values().cloned().map(Object::Pdb))
            .chain(self.storage_classes.values().cloned().map(Object::StorageClass))
            .chain(self.volumes.values().cloned().map(Object::Volume))
            .chain(self.volume_claims.values().cloned().map(Object::VolumeClaim))
            .chain(self.csi_nodes.values().cloned().map(Object::CsiNode))
            .chain(self.attachments.values().cloned().map(Object::VolumeAttachment))
            .chain(self.services.values().cloned().map(Object::Service))
            .chain(self.workloads.iter().map(|((kind, _), workload)| Object::Workload(*kind, workload.clone())))
            .chain(self.claims.values().cloned().map(Object::Claim))
            .chain(self.nodes.values().cloned().map(Object::Node))
            .chain(self.pods.values().cloned().map(Object::Pod))
    }

    pub fn image(&self) -> ViewImage {
        ViewImage {
            settings: self.settings.clone(),
            catalog: self.catalog.clone(),
            objects: self.objects().collect(),
            expected: self.expected.iter().map(|(claim, machine)| (claim.clone(), machine.clone())).collect(),
            nominations: self.nominations.iter().map(|(pod, nomination)| (pod.clone(), nomination.clone())).collect(),
            stand_ins: self.stand_ins.values().cloned().collect(),
            stale: self.stale.iter().copied().collect(),
            unavailable: self.unavailable.iter().cloned().collect(),
            disrupting: self.disrupting.iter().cloned().collect(),
            buffer_hosts: self.buffer_hosts.iter().cloned().collect(),
            real_sizes: self.observed.sizes.clone(),
            real_daemons: self.observed.daemons.clone(),
            late_labels: self.observed.late_labels.clone(),
            advanced_to: self.advanced_to,
        }
    }
}

impl From<ViewImage> for ClusterView {
    fn from(image: ViewImage) -> Self {
        let mut view = Self::new(image.settings, image.catalog);
        view.advanced_to = image.advanced_to;
        view.expected = image.expected.into_iter().collect();
        view.unavailable = image.unavailable.into_iter().collect();
        view.disrupting = image.disrupting.into_iter().collect();
        image.objects.into_iter().for_each(|object| view.put(object));
        view.stale = image.stale.into_iter().collect();
        for (pod, nomination) in &image.nominations {
            match image.stand_ins.iter().find(|stand_in| stand_in.name == *pod) {
                Some(stand_in) => view.seat_stand_in(stand_in.clone(), nomination),
                None => view.nominate(&nomination.host, [pod], nomination.since),
            }
        }
        view.observed =
            Observations { sizes: image.real_sizes, daemons: image.real_daemons, late_labels: image.late_labels };
        view.buffer_hosts = image.buffer_hosts.into_iter().collect();
        view
    }
}
