//! Karpenter's NodePool.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Budget, ClaimSpec, Conditions, Duration, Labels, Meta, Name, Resources};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ConsolidationPolicy {
    #[default]
    WhenEmptyOrUnderutilized,
    WhenEmpty,
    Balanced,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PoolStatus {
    /// Without `nodes`, which has its own field.
    pub resources: Resources,
    pub nodes: Option<u32>,
    pub conditions: Conditions,
    /// The generation that the conditions were written for.
    pub observed_generation: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pool {
    pub meta: Meta,
    pub template_labels: Labels,
    /// Only those that [`Meta::keeps_annotation`].
    pub template_annotations: Labels,
    pub template: ClaimSpec,
    /// Karpenter's hash of the template. Adapters compute it, since decisions may not hash users' text.
    pub template_hash: Name,
    pub consolidation_policy: ConsolidationPolicy,
    /// `None` for `Never`.
    pub consolidate_after: Option<Duration>,
    pub budgets: Vec<Budget>,
    /// By resource name, in the units of [`Resources`]; `nodes` counts nodes. A zero is a limit too.
    pub limits: BTreeMap<Name, i64>,
    pub weight: i32,
    /// Makes the pool static.
    pub replicas: Option<u32>,
    /// The field that is wrong, and how. An invalid pool launches and disrupts nothing.
    pub invalid: Option<Name>,
    /// A value that may come from a newer Karpenter, and what is made of it. The pool launches as usual.
    #[serde(default)]
    pub unknown_value: Option<Name>,
    pub status: PoolStatus,
}

impl Pool {
    /// The key in `limits` that counts nodes.
    pub const NODES: &str = "nodes";
}
