//! Kubernetes objects, reduced to the fields that decisions use.
//!
//! The same code reads files and the live cluster, so it applies the API server's defaults itself.

mod buffer;
mod claim;
mod disruption;
pub mod field;
mod hash;
mod kinds;
pub(crate) mod meta;
mod node;
mod node_class;
mod overlay;
pub(crate) mod pod;
mod policy;
mod pool;
mod requests;
pub mod selector;
pub(crate) mod shape;
pub(crate) mod spelling;
pub(crate) mod storage;
mod syntax;
#[cfg(test)]
mod tests;
pub(crate) mod workload;

use std::sync::Arc;

use serde_json::Value;
use tenon_model::{Kind, Object};

pub use field::FieldError;
use field::{Field, Reader};
pub(crate) use kinds::KINDS;
pub use kinds::KindInfo;

/// Fails only for an object with no name.
///
/// A wrong pool, class, policy, overlay or buffer comes back with `invalid` set, and a pod that cannot be understood
/// with `unsupported`. An odd Node, claim or PDB comes back in the form that keeps nodes.
pub fn reduce(kind: Kind, object: &Value) -> Result<Object, FieldError> {
    read(kind, Reader::new(object).root())
}

/// Like [`reduce`], but fails for anything that is wrong.
pub fn reduce_strictly(kind: Kind, object: &Value) -> Result<Object, FieldError> {
    let reader = Reader::new(object);
    let object = read(kind, reader.root())?;
    reader.fault().map_or(Ok(object), Err)
}

pub(crate) fn read(kind: Kind, object: Field<'_>) -> Result<Object, FieldError> {
    let name = meta::object_name(object, KindInfo::of(kind).namespaced)?;
    Ok(match kind {
        Kind::Pod => Object::Pod(Arc::new(pod::pod(name, object))),
        Kind::Node => Object::Node(Arc::new(node::node(object))),
        Kind::NodeClaim => Object::Claim(Arc::new(claim::claim(object))),
        Kind::NodePool => Object::Pool(Arc::new(pool::pool(object))),
        Kind::EC2NodeClass => Object::NodeClass(Arc::new(node_class::node_class(object))),
        Kind::NodePolicy => Object::Policy(Arc::new(policy::policy(object))),
        Kind::NodeOverlay => Object::Overlay(Arc::new(overlay::overlay(object))),
        Kind::CapacityBuffer => Object::Buffer(Arc::new(buffer::buffer(name, object))),
        Kind::DaemonSet => Object::DaemonSet(Arc::new(workload::daemon_set(name, object))),
        Kind::PodDisruptionBudget => Object::Pdb(Arc::new(workload::pdb(name, object))),
        Kind::PersistentVolumeClaim => Object::VolumeClaim(Arc::new(storage::volume_claim(name, object))),
        Kind::PersistentVolume => Object::Volume(Arc::new(storage::volume(name.name, object))),
        Kind::StorageClass => Object::StorageClass(Arc::new(storage::storage_class(name.name, object))),
        Kind::CSINode => Object::CsiNode(Arc::new(storage::csi_node(name.name, object))),
        Kind::VolumeAttachment => Object::VolumeAttachment(Arc::new(storage::attachment(name.name, object))),
        Kind::Namespace => {
            Object::Namespace(Arc::new(workload::namespace(name.name, object.get("metadata").get("labels").labels())))
        }
        Kind::Service => Object::Service(Arc::new(workload::service(name, object))),
        Kind::Deployment | Kind::ReplicaSet | Kind::StatefulSet | Kind::ReplicationController | Kind::PodTemplate => {
            Object::Workload(kind, Arc::new(workload::workload(kind, name, object)))
        }
    })
}
