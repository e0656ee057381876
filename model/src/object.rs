//! Any watched object, and a change to one.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    Buffer, Claim, CsiNode, DaemonSet, Name, Namespace, Node, NodeClass, ObjectName, Overlay, Pdb, Pod, Policy, Pool,
    Service, StorageClass, Volume, VolumeAttachment, VolumeClaim, Workload,
};

/// Prints as Kubernetes spells it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Kind {
    Pod,
    Node,
    NodeClaim,
    NodePool,
    EC2NodeClass,
    NodePolicy,
    NodeOverlay,
    CapacityBuffer,
    DaemonSet,
    PodDisruptionBudget,
    PersistentVolumeClaim,
    PersistentVolume,
    StorageClass,
    CSINode,
    VolumeAttachment,
    Namespace,
    Service,
    Deployment,
    ReplicaSet,
    StatefulSet,
    ReplicationController,
    PodTemplate,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Object {
    Pod(Arc<Pod>),
    Node(Arc<Node>),
    Claim(Arc<Claim>),
    Pool(Arc<Pool>),
    NodeClass(Arc<NodeClass>),
    Policy(Arc<Policy>),
    Overlay(Arc<Overlay>),
    Buffer(Arc<Buffer>),
    DaemonSet(Arc<DaemonSet>),
    Pdb(Arc<Pdb>),
    VolumeClaim(Arc<VolumeClaim>),
    Volume(Arc<Volume>),
    StorageClass(Arc<StorageClass>),
    CsiNode(Arc<CsiNode>),
    VolumeAttachment(Arc<VolumeAttachment>),
    Namespace(Arc<Namespace>),
    Service(Arc<Service>),
    Workload(Kind, Arc<Workload>),
}

impl Object {
    pub fn key(&self) -> (Kind, ObjectName) {
        let cluster = |name: &Name| ObjectName::cluster(name.clone());
        match self {
            Self::Pod(it) => (Kind::Pod, it.name.clone()),
            Self::Node(it) => (Kind::Node, cluster(&it.meta.name)),
            Self::Claim(it) => (Kind::NodeClaim, cluster(&it.meta.name)),
            Self::Pool(it) => (Kind::NodePool, cluster(&it.meta.name)),
            Self::NodeClass(it) => (Kind::EC2NodeClass, cluster(&it.meta.name)),
            Self::Policy(it) => (Kind::NodePolicy, cluster(&it.meta.name)),
            Self::Overlay(it) => (Kind::NodeOverlay, cluster(&it.meta.name)),
            Self::Buffer(it) => (Kind::CapacityBuffer, it.name.clone()),
            Self::DaemonSet(it) => (Kind::DaemonSet, it.name.clone()),
            Self::Pdb(it) => (Kind::PodDisruptionBudget, it.name.clone()),
            Self::VolumeClaim(it) => (Kind::PersistentVolumeClaim, it.name.clone()),
            Self::Volume(it) => (Kind::PersistentVolume, cluster(&it.name)),
            Self::StorageClass(it) => (Kind::StorageClass, cluster(&it.name)),
            Self::CsiNode(it) => (Kind::CSINode, cluster(&it.name)),
            Self::VolumeAttachment(it) => (Kind::VolumeAttachment, cluster(&it.name)),
            Self::Namespace(it) => (Kind::Namespace, cluster(&it.name)),
            Self::Service(it) => (Kind::Service, it.name.clone()),
            Self::Workload(kind, it) => (*kind, it.name.clone()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change {
    Put(Object),
    Removed(Kind, ObjectName),
}

impl Change {
    pub fn key(&self) -> (Kind, ObjectName) {
        match self {
            Self::Put(object) => object.key(),
            Self::Removed(kind, name) => (*kind, name.clone()),
        }
    }
}
