//! Nodes.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{ConditionStatus, Conditions, Duration, Labels, Meta, Name, Resources, Taint, Timestamp, keys};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    pub meta: Meta,
    pub provider_id: Option<Name>,
    pub taints: Vec<Taint>,
    pub unschedulable: bool,
    pub ready: bool,
    pub ailment: Option<Ailment>,
    pub capacity: Resources,
    pub allocatable: Resources,
}

impl Node {
    pub fn has_taint(&self, taint: &Taint) -> bool {
        self.taints.iter().any(|own| own.same_as(taint))
    }

    /// Whether Tenon keeps kube-scheduler off it while it binds the planned pods.
    pub fn is_held(&self) -> bool {
        self.meta.annotations.contains_key(keys::HOLD)
    }

    pub fn refuses_disruption(&self) -> bool {
        self.meta.annotation(keys::DO_NOT_DISRUPT) == Some("true")
    }
}

/// A condition of a Node that calls for a repair if it lasts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ailment {
    pub(crate) condition: Name,
    pub(crate) status: ConditionStatus,
    pub since: Timestamp,
    pub(crate) toleration: Duration,
}

impl Ailment {
    /// The conditions that Karpenter's AWS provider repairs when they are False, with the minutes that it tolerates.
    pub const CONDITIONS: [(&str, i64); 6] = [
        (keys::condition::READY, 30),
        ("StorageReady", 30),
        ("NetworkingReady", 30),
        ("KernelReady", 30),
        ("ContainerRuntimeReady", 30),
        ("AcceleratedHardwareReady", 10),
    ];

    /// The one that is tolerated for the least time yet. `Ready` also counts when it is Unknown.
    pub fn among(conditions: &Conditions) -> Option<Self> {
        let ailments = Self::CONDITIONS.into_iter().filter_map(|(kind, minutes)| {
            let found = conditions.get(kind)?;
            let silent = kind == keys::condition::READY && found.status == ConditionStatus::Unknown;
            // One that does not say since when must not pass for decades old.
            let ails = (silent || found.status == ConditionStatus::False) && found.since != Timestamp::default();
            let toleration = Duration::minutes(minutes);
            ails.then(|| Self { condition: kind.into(), status: found.status, since: found.since, toleration })
        });
        ailments.min_by_key(Self::tolerated_until)
    }

    pub fn tolerated_until(&self) -> Timestamp {
        self.since + self.toleration
    }
}

impl fmt::Display for Ailment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "its condition {} has been {:?} since {}", self.condition, self.status, self.since)
    }
}

/// What a node is expected to look like once it has booted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Machine {
    /// Everything but the hostname and the labels of registration and initialization.
    pub labels: Labels,
    pub capacity: Resources,
    pub allocatable: Resources,
}
