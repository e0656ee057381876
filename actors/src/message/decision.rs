//! What the actors decide and tell each other.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tenon_model::{Claim, HostId, Machine, Money, Name, ObjectName, OfferingKey, Resources};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Decision {
    /// Demand has stopped changing for long enough to plan for it.
    BatchClosed,
    Churned {
        claim: Name,
        churn: Churn,
    },

    Provisioned(Arc<Provision>),
    /// A claim that was decided could not be created.
    ClaimWithdrawn {
        claim: Name,
        reason: Name,
    },
    /// These pods did not land where they were planned, and are planned again.
    Released {
        pods: Vec<ObjectName>,
    },
    PodsWaiting {
        pods: Vec<ObjectName>,
        reason: Name,
    },
    FloorUnmet {
        pool: Name,
        reason: Name,
    },

    Launched {
        claim: Name,
        provider_id: Name,
        offering: OfferingKey,
        allocatable: Resources,
    },
    Registered {
        claim: Name,
        node: Name,
        provider_id: Name,
    },
    Initialized {
        claim: Name,
        node: Name,
        provider_id: Name,
        allocatable: Resources,
    },
    GaveUp {
        claim: Name,
        reason: Name,
    },
    OfferingsOut(Vec<OfferingKey>),
    OfferingsBack(Vec<OfferingKey>),
    /// An instance that no claim owns.
    LeakFound {
        provider_id: Name,
    },

    ValidationStarted {
        node: Name,
    },
    /// An empty node stays for now.
    NodeKept {
        node: Name,
        reason: Name,
    },
    /// A node's validation ended early.
    NodeSpared(Spared),
    /// Voluntary disruption of validated nodes. The writer arbitrates it.
    CommandStarted(Arc<Command>),
    /// The last look at a tainted node found nothing, so its claim is deleted. The writer arbitrates it.
    NodeConfirmed {
        command: Name,
        claim: Name,
    },
    NodeRolledBack {
        command: Name,
        claim: Name,
        spared: Spared,
    },
    /// A command as it ended. One that had no part to arbitrate, such as an interruption, has only this record.
    CommandEnded(Arc<Command>),

    /// A pod bound to a node after the last look, and is drained like any other.
    LatePod {
        command: Name,
        node: Name,
        pod: ObjectName,
    },
    NodeGone {
        claim: Name,
        node: Option<Name>,
    },
}

/// Something that happened on a node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Churn {
    PodBound(ObjectName),
    PodNominated(ObjectName),
    /// It finished, began to terminate, or vanished.
    PodLeft(ObjectName),
    /// The annotation appeared on this pod, or on the Node.
    DoNotDisrupt(Option<ObjectName>),
}

impl fmt::Display for Churn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::PodBound(pod) => write!(f, "pod {pod} bound"),
            Self::PodNominated(pod) => write!(f, "pod {pod} was nominated"),
            Self::PodLeft(pod) => write!(f, "pod {pod} left"),
            Self::DoNotDisrupt(Some(pod)) => write!(f, "pod {pod} has do-not-disrupt"),
            Self::DoNotDisrupt(None) => f.write_str("the node has do-not-disrupt"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NewClaim {
    pub claim: Arc<Claim>,
    pub machine: Arc<Machine>,
    pub offering: OfferingKey,
    pub price: Money,
}

/// The part of a plan that still held when it came back from the planner.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Provision {
    pub claims: Vec<NewClaim>,
    pub nominations: Vec<(HostId, Vec<ObjectName>)>,
    /// Replaces the set of hosts that keep room for buffers.
    pub buffer_hosts: Vec<HostId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Reason {
    Empty,
    Underutilized,
    Drifted,
    Expired,
    Interrupted,
    Unhealthy,
    OverMax,
    Deleted,
}

impl Reason {
    pub const ALL: [Self; 8] = [
        Self::Empty,
        Self::Underutilized,
        Self::Drifted,
        Self::Expired,
        Self::Interrupted,
        Self::Unhealthy,
        Self::OverMax,
        Self::Deleted,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Empty => "empty",
            Self::Underutilized => "underutilized",
            Self::Drifted => "drifted",
            Self::Expired => "expired",
            Self::Interrupted => "interrupted",
            Self::Unhealthy => "unhealthy",
            Self::OverMax => "over-max",
            Self::Deleted => "deleted",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CommandOutcome {
    InProgress,
    Succeeded,
    RolledBack,
    Abandoned,
}

impl CommandOutcome {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::InProgress => "in-progress",
            Self::Succeeded => "succeeded",
            Self::RolledBack => "rolled-back",
            Self::Abandoned => "abandoned",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DisruptedNode {
    pub name: Name,
    pub claim: Name,
    pub pool: Name,
    pub offering: Option<OfferingKey>,
    pub price: Money,
    /// Those that need another node.
    pub pods: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spared {
    pub name: Name,
    pub pool: Name,
    pub reason: Name,
}

/// One disruption decision, about one or more nodes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Command {
    pub id: Name,
    pub reason: Reason,
    pub outcome: CommandOutcome,
    pub nodes: Vec<DisruptedNode>,
    /// Nodes that were validated alongside these, or rolled back, and stayed.
    pub spared: Vec<Spared>,
}
