//! The reduced objects that decisions use, and the cluster view.
//!
//! Nearly every type here is journaled with bincode, which is positional: changing one needs a new format version.
//! Serde attributes that skip, flatten or untag do not work with it.

#![deny(clippy::disallowed_methods, clippy::iter_over_hash_type)]

mod budget;
mod catalog;
mod catalog_change;
mod claim;
mod disruption;
mod limits;
mod meta;
mod node;
mod node_class;
mod object;
mod plan;
mod pod;
mod policy;
mod pool;
mod quantity;
mod requirement;
mod resources;
mod search;
mod settings;
mod sizing;
mod storage;
mod surge;
mod taint;
mod time;
mod view;
mod workload;

pub mod keys;

pub use budget::{Budget, BudgetReason, BudgetSchedule, BudgetSize, ScheduleError};
pub use catalog::{CapacityType, Catalog, InstanceType, Money, Offering, OfferingKey, Reservation, ReservationKind};
pub use catalog_change::{CatalogChange, ClassNotes, CloudNotes};
pub use claim::{Claim, ClaimSpec, ClaimStatus};
pub use disruption::{DisruptionRules, RateBudget, Window};
pub use limits::{Limit, LimitSource, LimitUsage};
pub use meta::{Condition, ConditionStatus, Conditions, Labels, Meta, Name, ObjectName};
pub use node::{Ailment, Machine, Node};
pub use node_class::{AmiFamily, ClassStatus, Image, Kubelet, NodeClass, NodeClassRef, Threshold, VolumeSpec};
pub use object::{Change, Kind, Object};
pub use plan::{BufferPlacement, LaunchOption, Plan, PlanRequest, PlannedNode, Unschedulable};
pub use pod::{
    AffinityTerm, DoNotDisrupt, HostPort, NodeTerm, Owner, OwnerKind, Pod, PodPhase, PodShape, PodVolume, Spread,
    Weighted,
};
pub use policy::{Block, Bound, Overlay, Placement, Policy, PolicyScope, PriceChange};
pub use pool::{ConsolidationPolicy, Pool, PoolStatus};
pub use quantity::{QuantityError, parse_units};
pub use requirement::{LabelSelector, Operator, Requirement};
pub use resources::Resources;
pub use search::{Goal, KeepCause, Kept, Move, Payback, SearchRequest, SearchResult};
pub use settings::{DisruptionMode, FeatureGates, MinValuesPolicy, PreferencePolicy, Settings};
pub use storage::{BindingMode, CsiNode, StorageClass, Volume, VolumeAttachment, VolumeClaim};
pub use surge::Surge;
pub use taint::{Taint, TaintEffect, Toleration};
pub use time::{Duration, DurationError, Timestamp};
pub use view::{
    ClusterView, Host, HostId, Load, Nomination, PodCounts, PoolUsage, SavedObservations, ShapeUse, Sizer, ViewImage,
};
pub use workload::{Buffer, BufferSource, BufferStatus, DaemonSet, Namespace, Pdb, PodCount, Service, Workload};
