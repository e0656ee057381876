//! Karpenter's EC2NodeClass, reduced to what changes a node's size, labels and price.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Conditions, Meta, Name};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeClassRef {
    pub group: Name,
    pub kind: Name,
    pub name: Name,
}

impl NodeClassRef {
    pub const GROUP: &str = "karpenter.k8s.aws";
    pub const KIND: &str = "EC2NodeClass";

    pub fn ec2(name: &str) -> Self {
        Self { group: Self::GROUP.into(), kind: Self::KIND.into(), name: name.into() }
    }

    /// Pools and claims of any other class belong to another controller.
    pub fn is_supported(&self) -> bool {
        &*self.group == Self::GROUP && &*self.kind == Self::KIND
    }
}

impl Default for NodeClassRef {
    fn default() -> Self {
        Self::ec2("default")
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum AmiFamily {
    #[default]
    Al2023,
    Al2,
    Bottlerocket,
    Custom,
    Windows2019,
    Windows2022,
    Windows2025,
}

/// A hard eviction threshold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Threshold {
    Bytes(i64),
    /// Of capacity; 10% is 100,000.
    Millionths(i64),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Kubelet {
    pub max_pods: Option<i64>,
    pub pods_per_core: Option<i64>,
    /// By resource name, in the units of [`crate::Resources`]. Each key overrides that default, even with a zero.
    pub kube_reserved: BTreeMap<Name, i64>,
    pub system_reserved: BTreeMap<Name, i64>,
    pub memory_eviction: Option<Threshold>,
    pub storage_eviction: Option<Threshold>,
}

/// One of `blockDeviceMappings`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct VolumeSpec {
    pub device: Name,
    pub root: bool,
    pub bytes: Option<i64>,
    pub volume_type: Option<Name>,
    pub iops: Option<i64>,
    /// MiB a second.
    pub throughput: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeClass {
    pub meta: Meta,
    pub family: AmiFamily,
    pub kubelet: Kubelet,
    /// Empty for the family's defaults.
    pub volumes: Vec<VolumeSpec>,
    pub instance_store_raid0: bool,
    /// Whether it has `capacityReservationSelectorTerms`, without which it uses no reservation.
    pub uses_reservations: bool,
    /// The zones of `status.subnets`. Empty, when there is no status, for every zone of the catalogue.
    pub zones: Vec<Name>,
    /// The field that is wrong, and how.
    pub invalid: Option<Name>,
    pub conditions: Conditions,
}
