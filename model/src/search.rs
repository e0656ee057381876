//! What the search for nodes to replace is asked, and what it answers.

use serde::{Deserialize, Serialize};

use crate::{Duration, HostId, Money, Name, ObjectName, PlannedNode, Timestamp};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Goal {
    /// A lower bill. Each move must pay for itself.
    #[default]
    Save,
    /// The candidates must go, whatever their successors cost.
    Replace,
    /// As `Replace`, but their pools get no new node, and pods that fit nowhere else do not keep them.
    Shrink,
}

/// All nodes are named by their claims. No PDB, annotation or window protects any that may move.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SearchRequest {
    pub goal: Goal,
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
}

/// Why a move is worth its while.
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

/// What kind of thing keeps a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum KeepCause {
    /// `do-not-disrupt`, on the node or a pod.
    Annotation,
    Pdb,
    Budget,
    Window,
    Rate,
    Minimum,
    /// A limit or maximum leaves no room for a replacement.
    Limit,
    /// Nothing cheaper holds its pods, or the saving is too small.
    Saving,
    /// One of its pods fits nowhere else.
    Unplaceable,
    /// A setting of the pool, a policy or the controller, or one that cannot be read.
    Setting,
    /// It keeps room for a CapacityBuffer.
    Buffer,
    /// Its pool's replacements have failed to launch.
    Backoff,
    /// Too much of its pool is unhealthy for a repair.
    Unhealthy,
    /// The view is stale, or the journal cannot be written.
    Unsure,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Kept {
    pub claim: Name,
    pub cause: KeepCause,
    pub reason: Name,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SearchResult {
    /// They share no node, and all fit the cluster together.
    pub moves: Vec<Move>,
    /// The nodes that were looked at and are in no move.
    pub kept: Vec<Kept>,
    /// Where to go on. `None` once the round has reached every candidate.
    pub cursor: Option<Name>,
}
