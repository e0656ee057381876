//! Karpenter's NodeClaim.

use serde::{Deserialize, Serialize};

use crate::keys::{self, condition};
use crate::{Conditions, Duration, Meta, Name, NodeClassRef, Requirement, Resources, Taint, Timestamp};

/// The fields that a pool's template and a claim share.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClaimSpec {
    pub node_class: NodeClassRef,
    pub requirements: Vec<Requirement>,
    pub taints: Vec<Taint>,
    pub startup_taints: Vec<Taint>,
    /// `None` for `Never`.
    pub expire_after: Option<Duration>,
    pub termination_grace_period: Option<Duration>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClaimStatus {
    pub provider_id: Option<Name>,
    pub node_name: Option<Name>,
    pub image_id: Option<Name>,
    pub capacity: Resources,
    pub allocatable: Resources,
    pub last_pod_event: Option<Timestamp>,
    pub conditions: Conditions,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    pub meta: Meta,
    pub spec: ClaimSpec,
    /// Its pods and the daemons that come with them.
    pub requests: Resources,
    pub status: ClaimStatus,
}

impl Claim {
    pub fn pool(&self) -> Option<&Name> {
        self.meta.labels.get(keys::NODE_POOL)
    }

    /// False while the claim is only decided, and the API server has not shown it yet.
    pub fn exists(&self) -> bool {
        !self.meta.uid.is_empty()
    }

    pub fn is_launched(&self) -> bool {
        self.status.provider_id.is_some()
    }

    pub fn is_registered(&self) -> bool {
        self.status.conditions.is_true(condition::REGISTERED)
    }

    pub fn is_initialized(&self) -> bool {
        self.status.conditions.is_true(condition::INITIALIZED)
    }

    /// Whether Tenon binds the pods planned for it.
    pub fn binds_pods(&self) -> bool {
        self.meta.annotation(keys::PLACEMENT) == Some("bind")
    }
}
