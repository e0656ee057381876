//! What a simulation is given: manifests, and what happens to them.

use std::fmt;

use tenon_actors::message::Interruption;
use tenon_model::{
    CapacityType, Duration, LabelSelector, Labels, Name, Object, ObjectName, OwnerKind, Pod, Resources, Taint,
    Timestamp, VolumeClaim,
};

use crate::Recorded;

/// 2026-01-01T00:00:00Z, where a simulation's clock starts unless it repeats a journal.
pub const START: Timestamp = Timestamp(1_767_225_600_000);

#[derive(Clone, Debug)]
pub enum Manifest {
    Object(Object),
    Controller(Box<Controller>),
    Recorded(Recorded),
}

impl fmt::Display for Manifest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Object(object) => write!(f, "{} {}", object.key().0, object.key().1),
            Self::Controller(controller) => write!(f, "{:?} {}", controller.kind, controller.name),
            Self::Recorded(_) => f.write_str("what a journal recorded"),
        }
    }
}

/// A workload that keeps a number of pods running.
#[derive(Clone, Debug)]
pub struct Controller {
    pub kind: OwnerKind,
    pub name: ObjectName,
    pub replicas: u32,
    pub first_ordinal: u32,
    /// It adopts the pods of the input that match this and have an owner.
    pub selector: Option<LabelSelector>,
    /// Each pod is a copy, under a name of its own.
    pub template: Pod,
    /// Each pod gets a copy of each, named `<claim>-<pod>`, which outlives it.
    pub claim_templates: Vec<VolumeClaim>,
    /// Each pod gets a copy of each, named `<pod>-<claim>`, which goes with it.
    pub ephemeral_claims: Vec<VolumeClaim>,
    /// A StatefulSet's `OrderedReady`: one pod at a time.
    pub ordered: bool,
}

#[derive(Clone, Debug)]
pub struct Scenario {
    pub start: Timestamp,
    pub duration: Duration,
    pub boot_time: Duration,
    pub steps: Vec<Step>,
}

impl Default for Scenario {
    fn default() -> Self {
        Self { start: START, duration: Duration::minutes(60), boot_time: Duration::seconds(40), steps: Vec::new() }
    }
}

#[derive(Clone, Debug)]
pub struct Step {
    pub at: Duration,
    pub action: Action,
}

#[derive(Clone, Debug)]
pub enum Action {
    Scale(Vec<(ObjectName, u32)>),
    Apply(Vec<Manifest>),
    /// The kind is as Kubernetes spells it. The namespace is passed over for a cluster-scoped one.
    Delete {
        kind: Name,
        name: ObjectName,
    },
    Befall(Pick, Mishap),
    /// By workload: how long its pods take from now on.
    PodTimes(Vec<(ObjectName, PodTimes)>),
    /// By instance type: the bytes that its new nodes lack of the predicted memory.
    MissingMemory(Vec<(Name, i64)>),
    OutOfCapacity {
        zones: Vec<Name>,
        instance_types: Vec<Name>,
        capacity_type: Option<CapacityType>,
        lasts: Duration,
    },
    Quirk(Quirk),
    /// For this long, the API server refuses every patch of a claim or a Node.
    RefusePatches(Duration),
    Crash {
        lose_journal: bool,
    },
    Recorded(Recorded),
}

/// How the cluster behaves from now on.
#[derive(Clone, Debug)]
pub enum Quirk {
    /// By workload: what admission adds to the requests of its new pods.
    ExtraRequests(Vec<(ObjectName, Resources)>),
    NewNodes(NewNodes),
    /// By [instance type](Self::names_type): how many EBS volumes its new nodes attach.
    AttachLimits(Vec<(Name, u32)>),
    /// How long after a node is Ready the EBS driver gives it its zone label and its CSINode.
    LateVolumeDriver(Duration),
    /// Whether a bind copies the Node's zone and region to the pod's labels.
    TopologyLabels(bool),
}

impl Quirk {
    /// A pattern is a type's name, or its size as in `*.large`.
    pub fn names_type(pattern: &str, instance_type: &str) -> bool {
        pattern == instance_type || pattern.strip_prefix('*').is_some_and(|size| instance_type.ends_with(size))
    }
}

/// What the nodes that are launched for a while get, unknown to their pool.
#[derive(Clone, Debug)]
pub struct NewNodes {
    pub pool: Option<Name>,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    /// From being Ready. With `None` they join with them.
    pub after: Option<Duration>,
    pub lasts: Duration,
}

/// Some of Tenon's nodes, chosen by the seed.
#[derive(Clone, Debug)]
pub struct Pick {
    pub pool: Option<Name>,
    /// A workload that has a pod on them.
    pub running: Option<ObjectName>,
    pub count: u32,
}

#[derive(Clone, Debug)]
pub enum Mishap {
    Interruption(Interruption),
    /// A condition of the Node fails, for a while or for good.
    Illness {
        condition: Name,
        lasts: Option<Duration>,
    },
    Deletion,
    Taint(Taint),
}

#[derive(Clone, Copy, Debug)]
pub struct PodTimes {
    /// From its bind until it is Ready.
    pub start: Duration,
    /// From its deletion until it is gone, unless its grace period is shorter.
    pub stop: Duration,
}

impl Default for PodTimes {
    fn default() -> Self {
        Self { start: Duration::seconds(5), stop: Duration::seconds(10) }
    }
}

impl Action {
    pub(crate) fn is_crash(&self) -> bool {
        matches!(self, Self::Crash { .. })
    }
}
