//! Tenon's NodePolicy and Karpenter's NodeOverlay.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Conditions, DisruptionRules, LabelSelector, Meta, Money, Name, Operator, Pool, Requirement, Resources};

/// Who puts pods on a new node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Placement {
    #[default]
    Scheduler,
    Bind,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum PolicyScope {
    #[default]
    EveryPool,
    Named(Vec<Name>),
    Selected(LabelSelector),
}

/// One of `gt`, `gte`, `lt` and `lte`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bound {
    pub operator: Operator,
    /// An integer in the label's unit, or a size such as `16xlarge`.
    pub value: Name,
}

/// Blocks the offerings whose label is any of `values` or passes any of `bounds`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Block {
    /// The rule as the policy spells it, such as `blockList.memory`, for reasons.
    pub field: Name,
    /// A whole label key.
    pub key: Name,
    /// In the label's unit: `512Gi` of memory is `524288`.
    pub values: Vec<Name>,
    pub bounds: Vec<Bound>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Policy {
    pub meta: Meta,
    pub scope: PolicyScope,
    pub blocks: Vec<Block>,
    pub global_blocks: Vec<Block>,
    pub min_replicas: Option<u32>,
    pub max_replicas: Option<u32>,
    pub placement: Option<Placement>,
    /// On the sum over its pools, as in [`Pool::limits`].
    pub limits: BTreeMap<Name, i64>,
    pub per_node_hourly_cost: Money,
    /// `maxSpotShare`: the percentage of a pool's spot vCPUs that one instance type in one zone may hold.
    pub max_spot_share: Option<u32>,
    pub disruption: DisruptionRules,
    /// The field that is wrong, and how. The other fields hold what could be read, and still apply.
    pub invalid: Option<Name>,
    pub conditions: Conditions,
}

impl Policy {
    pub fn selects(&self, pool: &Pool) -> bool {
        match &self.scope {
            PolicyScope::EveryPool => true,
            PolicyScope::Named(names) => names.contains(&pool.meta.name),
            PolicyScope::Selected(selector) => selector.matches(&pool.meta.labels),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PriceChange {
    Set(Money),
    /// May be negative.
    Add(Money),
    /// Millionths of the price; -10% is -100,000.
    AddMillionths(i64),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Overlay {
    pub meta: Meta,
    pub requirements: Vec<Requirement>,
    pub price: Option<PriceChange>,
    pub capacity: Resources,
    pub weight: i32,
    /// The field that is wrong, and how. An invalid overlay does not apply.
    pub invalid: Option<Name>,
    pub conditions: Conditions,
}
