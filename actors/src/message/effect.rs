//! The calls that actors ask adapters to make, and what comes of them. Every one is safe to repeat.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tenon_model::{
    Claim, Conditions, Duration, Kind, Labels, LaunchOption, Name, Node, NodeClass, ObjectName, OfferingKey, Pdb, Pod,
    PoolStatus, Requirement, Taint, Timestamp,
};

use super::{ClaimPatch, NodePatch};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Effect {
    Cluster(ClusterEffect),
    Cloud(CloudEffect),
}

/// An object by name and UID. Where the name is free or has another UID, the outcome is [`Outcome::Gone`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Target {
    pub name: ObjectName,
    pub uid: Name,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ClusterEffect {
    /// Creates a claim, owned by the pool, with the annotations and fields of the pool's template that the model
    /// does not keep, and its durations as they are spelled there. One that already exists is [`Outcome::Done`].
    CreateClaim {
        claim: Arc<Claim>,
        pool: Target,
    },
    PatchClaim(Target, ClaimPatch),
    DeleteClaim(Target),
    PatchNode(Target, NodePatch),
    DeleteNode(Target),
    /// Sets these annotations, and replaces the status if one is given.
    PatchPool {
        pool: Target,
        annotations: Labels,
        status: Option<PoolStatus>,
    },
    /// Replaces the conditions of a NodePolicy, NodeOverlay or CapacityBuffer, and a buffer's `status.replicas`.
    SetStatus {
        kind: Kind,
        name: ObjectName,
        conditions: Conditions,
        replicas: Option<u32>,
    },
    /// Goes through the Eviction API. A PDB that forbids it gives [`Outcome::Refused`].
    Evict(Target),
    DeletePod {
        pod: Target,
        grace_period: Duration,
    },
    /// Makes a pod's ReplicaSet let go of it, by removing its `pod-template-hash`. It then belongs to the Deployment,
    /// and is [surging](Pod::surging).
    ReleasePod {
        pod: Target,
        deployment: Target,
    },
    /// Undoes [`Self::ReleasePod`].
    RestorePod(Target),
    /// A pod that is already bound gives [`Outcome::Refused`].
    Bind {
        pod: Target,
        node: Name,
    },
    /// Reads a Node and what is on it from the API server, past every cache. Gives [`Outcome::Inspected`].
    Inspect(Target),
    Publish(Event),
}

/// A Kubernetes event.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    pub kind: Kind,
    pub about: Target,
    pub warning: bool,
    pub reason: Name,
    pub message: Name,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CloudEffect {
    /// Gives [`Outcome::Launched`] or [`Outcome::NoCapacity`].
    Launch(Launch),
    /// Gives [`Outcome::Done`] while the instance shuts down, and [`Outcome::Gone`] after.
    Terminate { provider_id: Name },
    /// Gives [`Outcome::Instances`].
    ListInstances,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Launch {
    pub claim: Target,
    pub attempt: u32,
    pub class: Arc<NodeClass>,
    /// In order of preference. The first with capacity is launched.
    pub options: Vec<LaunchOption>,
    /// What the Node boots with, besides the labels of its offering.
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub terms: LaunchTerms,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LaunchTerms {
    /// Those that the options do not settle: `minValues`, without their values, and any on the reservation.
    pub requirements: Vec<Requirement>,
    /// The claim's `minValues` were lowered to what could be had.
    pub relaxed: bool,
    /// An overlay has changed the price of an option.
    pub repriced: bool,
    /// Its pods ask for Elastic Fabric Adapters.
    pub efa: bool,
    /// An earlier call with this token may have gone through.
    pub in_doubt: bool,
}

impl Launch {
    /// A launch with a token that was used before gives that launch's instance, and starts no other.
    pub fn client_token(&self) -> String {
        format!("{}-{}", self.claim.uid, self.attempt)
    }
}

/// An instance of this cluster that is not terminated yet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Instance {
    /// `aws:///<zone>/<instance id>`.
    pub provider_id: Name,
    pub offering: OfferingKey,
    pub image_id: Name,
    /// From its tags.
    pub claim_uid: Name,
    pub launched: Timestamp,
    pub shutting_down: bool,
    pub site: Site,
}

/// Where an instance runs. An empty part is not known.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Site {
    pub subnet: Name,
    /// Their ids in order, with commas between.
    pub security_groups: Name,
    /// Those that only the cloud can tell, of its reservation and its partition.
    pub labels: Labels,
    /// For its claim: its instance profile, and what it was given of the cluster.
    #[serde(default)]
    pub annotations: Labels,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inspection {
    pub node: Arc<Node>,
    /// Bound to the node, or unbound with it as `status.nominatedNodeName`.
    pub pods: Vec<Arc<Pod>>,
    /// Those of the pods' namespaces.
    pub pdbs: Vec<Arc<Pdb>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Done,
    /// The object or instance does not exist.
    Gone,
    /// The other side answered no, so nothing changed.
    Refused(Name),
    /// There was no clear answer: a time-out, throttling, a server error. It may have happened.
    Failed(Name),
    Inspected(Inspection),
    /// `unavailable` lists the options that were tried first and had no capacity.
    Launched {
        instance: Instance,
        unavailable: Vec<OfferingKey>,
    },
    NoCapacity {
        unavailable: Vec<OfferingKey>,
    },
    Instances(Vec<Instance>),
    /// How the journal holds each of the launcher's lists after an epoch's first: what differs from the one before.
    InstancesChanged {
        changed: Vec<Instance>,
        /// Provider ids.
        gone: Vec<Name>,
    },
}
