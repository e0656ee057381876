//! The cluster as the journal knows it at one position.
//!
//! It is built from persistent collections, so a clone costs next to nothing and never changes afterwards.

mod deadlines;
mod fold;
mod host;
mod image;
mod load;
mod observed;
mod pods;
mod query;
mod succession;
mod tallies;

use std::sync::Arc;

use imbl::{OrdMap, OrdSet};
use serde::{Deserialize, Serialize};

use deadlines::Deadline;
pub use host::{Host, HostId};
pub use image::ViewImage;
pub use load::{Load, PodCounts};
use observed::Observations;
pub use observed::{SavedObservations, Sizer};
pub use tallies::PoolUsage;

use crate::{
    Buffer, Catalog, Claim, CsiNode, DaemonSet, Kind, Machine, Name, Namespace, Node, NodeClass, ObjectName,
    OfferingKey, Overlay, Pdb, Pod, PodShape, Policy, Pool, Resources, Service, Settings, StorageClass, Timestamp,
    Volume, VolumeAttachment, VolumeClaim, Workload,
};

/// Room that Tenon keeps for a pod. It ends when the pod binds or goes, or the host starts to leave.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Nomination {
    pub host: HostId,
    pub since: Timestamp,
}

/// Where the pods of one shape are.
#[derive(Clone, Debug, Default)]
pub struct ShapeUse {
    /// Active bound pods by Node name: the ones that spread constraints count.
    pub active: OrdMap<Name, u32>,
    /// Terminating bound pods by Node name. Affinity and anti-affinity count these as well.
    pub terminating: OrdMap<Name, u32>,
    pods: usize,
}

/// The fields are for reading. Change it through its methods, which keep the indexes true.
#[derive(Clone, Debug, Default)]
pub struct ClusterView {
    pub settings: Arc<Settings>,
    pub catalog: Arc<Catalog>,

    pub pods: OrdMap<ObjectName, Arc<Pod>>,
    pub nodes: OrdMap<Name, Arc<Node>>,
    /// Includes the claims that are decided but do not [exist](Claim::exists) yet.
    pub claims: OrdMap<Name, Arc<Claim>>,
    pub pools: OrdMap<Name, Arc<Pool>>,
    pub node_classes: OrdMap<Name, Arc<NodeClass>>,
    pub policies: OrdMap<Name, Arc<Policy>>,
    pub overlays: OrdMap<Name, Arc<Overlay>>,
    pub buffers: OrdMap<ObjectName, Arc<Buffer>>,
    pub daemon_sets: OrdMap<ObjectName, Arc<DaemonSet>>,
    pub pdbs: OrdMap<ObjectName, Arc<Pdb>>,
    pub volume_claims: OrdMap<ObjectName, Arc<VolumeClaim>>,
    pub volumes: OrdMap<Name, Arc<Volume>>,
    pub storage_classes: OrdMap<Name, Arc<StorageClass>>,
    pub csi_nodes: OrdMap<Name, Arc<CsiNode>>,
    pub attachments: OrdMap<Name, Arc<VolumeAttachment>>,
    pub namespaces: OrdMap<Name, Arc<Namespace>>,
    /// Watched only when there are default spread constraints.
    pub services: OrdMap<ObjectName, Arc<Service>>,
    /// Deployments wherever Tenon may list them. The rest only with default spread constraints or buffers.
    pub workloads: OrdMap<(Kind, ObjectName), Arc<Workload>>,

    pub nominations: OrdMap<ObjectName, Nomination>,
    /// Each holds a nomination for the successor of a pod that has been moved.
    pub stand_ins: OrdMap<ObjectName, Arc<Pod>>,
    /// The kinds whose watch is broken, so that the view may lack their latest changes.
    pub stale: OrdSet<Kind>,
    /// Offerings that the cloud recently had no capacity for.
    pub unavailable: OrdSet<OfferingKey>,
    /// Claims that a command has picked.
    pub disrupting: OrdSet<Name>,
    /// Hosts that keep room for a CapacityBuffer.
    pub buffer_hosts: OrdSet<HostId>,
    observed: Observations,
    /// The last time at which a deadline passed.
    advanced_to: Timestamp,
    expected: OrdMap<Name, Arc<Machine>>,

    pub hosts: OrdMap<HostId, Arc<Host>>,
    /// Pods for which [`Pod::is_provisionable`] holds.
    pub provisionable: OrdSet<ObjectName>,
    /// Node and pod, for each pod that has a [`Pod::awaited_node`].
    pub waiting_daemons: OrdSet<(Name, ObjectName)>,
    /// Every shape in use. Pods with equal shapes share one allocation, so pointers tell shapes apart.
    pub shapes: OrdMap<Arc<PodShape>, ShapeUse>,
    /// Those of `shapes` that have required anti-affinity, which binds other pods too.
    pub repelling: OrdSet<Arc<PodShape>>,
    /// How many hosts that are not leaving there are, by pool and zone.
    pub zone_hosts: OrdMap<(Option<Name>, Name), u32>,
    /// How many launched hosts that are not deleting there are, by pool and capacity. A running sum could saturate.
    launched_sizes: OrdMap<(Name, Resources), u32>,
    /// The hosts that are neither launched nor deleting.
    launching: OrdSet<HostId>,
    host_of_node: OrdMap<Name, HostId>,
    /// Provider id and name. Several claims or Nodes with one id are a fault, but one that happens.
    claims_of_provider: OrdSet<(Name, Name)>,
    nodes_of_provider: OrdSet<(Name, Name)>,
    /// Active pods without a node.
    unbound: OrdSet<ObjectName>,
    /// A write copies the neighbours of the entry that it changes, so loads are shared.
    bound: OrdMap<Name, Arc<Load>>,
    preempting: OrdMap<Name, Arc<Load>>,
    nominated: OrdMap<HostId, Arc<Load>>,
    /// See [`Host::terminating`].
    terminating: OrdMap<Name, Arc<Load>>,
    deadlines: OrdSet<(Timestamp, Deadline)>,
}

impl ClusterView {
    pub fn new(settings: Arc<Settings>, catalog: Arc<Catalog>) -> Self {
        Self { settings, catalog, ..Self::default() }
    }
}
