//! What the search for nodes to replace is asked, and what it answers.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::reasons::ConsolidationBlocker;
use crate::{Duration, HostId, KeepCause, Money, Name, ObjectName, PlannedNode, Timestamp};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum SearchGoal {
    /// A lower bill. Each move must pay for itself.
    #[default]
    Save,
    /// The candidates must go, whatever their replacements cost.
    Replace,
    /// As `Replace`, but their pools get no new node, and pods that fit nowhere else do not keep them.
    Shrink,
}

/// All nodes are named by their claims. No PDB, annotation or window protects any that may move.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SearchRequest {
    pub goal: SearchGoal,
    pub now: Timestamp,
    /// The validated nodes of earlier moves, to be planned afresh before anything else. Only for `Save`.
    pub groups: Vec<Vec<Name>>,
    /// For `Save`, sorted by name. Otherwise the most urgent first.
    pub candidates: Vec<Name>,
    /// By pool: how many of its nodes all the moves together may remove. A pool with no entry may lose none.
    pub allowances: Vec<(Name, u32)>,
    /// Nodes within their pool's `consolidateAfter`, which take no pods of a consolidation.
    pub unsettled: Vec<Name>,
    /// By [workload](crate::Pod::workload): how many of its pods were moved lately.
    pub recent: Vec<(ObjectName, u32)>,
    /// Where the last search of this round stopped. `None` starts a round.
    pub cursor: Option<Name>,
    /// A terminate-first gate is on for the reason that the candidates must go.
    #[serde(default)]
    pub terminate_first: bool,
    /// The pools whose nodes may be merged though that takes more than their allowance. See [`Move::later`].
    #[serde(default)]
    pub in_steps: Vec<Name>,
}

/// What a move saves, and what it costs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Payback {
    /// Expected, once kube-scheduler has placed the pods.
    pub hourly_savings: Money,
    /// What the evictions are valued at.
    pub eviction_cost: Money,
    /// Of running the old nodes and the new side by side.
    pub overlap_cost: Money,
    /// The time in which the savings had to cover both.
    pub within: Duration,
    /// Where that time comes from. Format 1 does not say.
    #[serde(default)]
    pub basis: Option<PaybackBasis>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum PaybackBasis {
    Default,
    Policy,
    DemandAtRest,
    DemandReturns,
    CommitmentChanges,
    DemandSwings,
    CheaperRoom,
}

impl fmt::Display for PaybackBasis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Default => "which is the default",
            Self::Policy => "which a NodePolicy sets",
            Self::DemandAtRest => "because the pool's demand has stayed the same for an hour",
            Self::DemandReturns => "because the pool's demand has lately jumped that often",
            Self::CommitmentChanges => "because a Commitment starts or ends soon",
            Self::DemandSwings => "because the pool has lately needed that much room again so soon",
            Self::CheaperRoom => "because part of the saving is a lower price for the room that stays",
        })
    }
}

/// Some nodes that go, and where their pods go.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Move {
    pub claims: Vec<Name>,
    pub nodes: Vec<PlannedNode>,
    pub existing: Vec<(HostId, Vec<ObjectName>)>,
    /// For `Save`, unless it merges nodes to make room under a limit.
    pub payback: Option<Payback>,
    /// Limits leave no room for a replacement, so the pods wait for one that is launched once the node is going.
    pub delete_first: bool,
    /// More nodes that the new ones replace, and that the budget does not let go with `claims`.
    #[serde(default)]
    pub later: Vec<Name>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeptNode {
    pub claim: Name,
    pub cause: KeepCause,
    pub reason: ConsolidationBlocker,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SearchResult {
    /// They share no node, and all fit the cluster together.
    pub moves: Vec<Move>,
    /// The nodes that were looked at and are in no move.
    pub kept: Vec<KeptNode>,
    /// Where to go on. `None` once the round has reached every candidate.
    pub cursor: Option<Name>,
}
