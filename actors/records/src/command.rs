//! A disruption decision and its evidence.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tenon_model::{Money, Name, ObjectName, OfferingKey, Payback, Timestamp};

use crate::Provision;
use crate::reasons::{DisruptionDetail, SpareReason};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum DisruptionReason {
    Empty,
    Underutilized,
    Drifted,
    Expired,
    Interrupted,
    Unhealthy,
    OverMax,
    Deleted,
}

impl DisruptionReason {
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

    /// Whether it is taken to lower the bill. The pods of any other node are likely to need a new one.
    pub fn is_consolidation(self) -> bool {
        matches!(self, Self::Empty | Self::Underutilized)
    }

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

/// A pool's budget as a node was taken from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BudgetUse {
    /// What a percentage is of.
    pub nodes: u32,
    /// `None` when no budget applied.
    pub allowed: Option<u32>,
    /// NotReady or leaving, this node included.
    pub used: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DisruptedNode {
    pub name: Name,
    pub claim: Name,
    pub pool: Name,
    pub offering: Option<OfferingKey>,
    /// With overlays applied.
    pub price: Money,
    /// Those that need another node.
    pub pods: u32,
    /// How many of those each [workload](tenon_model::Pod::workload) has.
    pub workloads: Vec<(ObjectName, u32)>,
    /// The PodDisruptionBudgets over them, and the disruptions that each allowed.
    pub pdbs: Vec<(ObjectName, i32)>,
    /// What is the matter with it, such as how it has drifted. Empty where the command's reason says all.
    pub detail: DisruptionDetail,
    /// Since when it had been watched for churn. `None` for a removal that is not voluntary.
    pub validated_since: Option<Timestamp>,
    pub budget: Option<BudgetUse>,
    /// What the bill falls by when it goes after the command's earlier nodes, if commitments make that less than `price`.
    #[serde(default)]
    pub net_price: Option<Money>,
}

impl DisruptedNode {
    pub fn saved_cost(&self) -> Money {
        self.net_price.unwrap_or(self.price)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SparedNode {
    pub name: Name,
    pub pool: Name,
    pub reason: SpareReason,
}

/// One disruption decision, about one or more nodes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Command {
    pub id: Name,
    pub reason: DisruptionReason,
    pub outcome: CommandOutcome,
    pub nodes: Vec<DisruptedNode>,
    /// Nodes that were validated alongside these, or rolled back, and stayed.
    pub spared: Vec<SparedNode>,
    /// The replacements, and where each pod is meant to go.
    pub provision: Arc<Provision>,
    /// For a consolidation.
    pub payback: Option<Payback>,
    /// Its nodes go even though some of their pods have no place yet.
    pub pods_may_wait: bool,
}

impl Command {
    /// One with no replacement.
    pub fn new(id: Name, reason: DisruptionReason, outcome: CommandOutcome, nodes: Vec<DisruptedNode>) -> Self {
        Self {
            id,
            reason,
            outcome,
            nodes,
            spared: Vec::new(),
            provision: Arc::default(),
            payback: None,
            pods_may_wait: false,
        }
    }

    /// Whether it launches the node of a merge that later commands finish.
    pub fn is_first_step(&self) -> bool {
        self.nodes.iter().any(|node| matches!(node.detail, DisruptionDetail::FirstStep { .. }))
    }

    /// Whether it is the terminator's entry for a removal that no command asked for.
    pub fn is_forced(&self) -> bool {
        match self.reason {
            DisruptionReason::Interrupted | DisruptionReason::Deleted => true,
            DisruptionReason::Expired | DisruptionReason::Unhealthy => {
                !self.nodes.is_empty() && self.nodes.iter().all(|node| node.validated_since.is_none())
            }
            DisruptionReason::Empty
            | DisruptionReason::Underutilized
            | DisruptionReason::Drifted
            | DisruptionReason::OverMax => false,
        }
    }

    /// What it lowers the hourly bill by, as planned.
    pub fn net_savings(&self) -> Money {
        let added: Money = self.provision.claims.iter().map(|new| new.added_cost()).sum();
        self.nodes.iter().map(DisruptedNode::saved_cost).sum::<Money>() - added
    }

    /// Whether commitments cover any of its old or new nodes.
    pub fn involves_commitments(&self) -> bool {
        self.nodes.iter().any(|node| node.net_price.is_some())
            || self.provision.claims.iter().any(|new| new.net_price.is_some())
    }

    /// Whether its node goes before the replacement that its pods wait for.
    pub fn terminates_first(&self) -> bool {
        self.pods_may_wait && self.reason != DisruptionReason::OverMax
    }

    pub fn decision(&self) -> &'static str {
        if self.provision.claims.is_empty() { "delete" } else { "replace" }
    }
}
