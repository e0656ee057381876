//! Makes the claim for a planned node.

use std::collections::BTreeSet;
use std::sync::Arc;

use tenon_model::{Claim, ClaimSpec, ClusterView, Meta, Name, Placement, PlannedNode, Pool, Timestamp, keys};

use super::Seed;
use crate::message::NewClaim;

pub(super) fn claim_name(pool: &Pool, view: &ClusterView, seed: &mut Seed, taken: &mut BTreeSet<Name>) -> Name {
    loop {
        let name = Name::from(format!("{}-{}", pool.meta.name, seed.suffix()));
        if !view.claims.contains_key(&name) && taken.insert(name.clone()) {
            return name;
        }
    }
}

pub(super) fn new_claim(name: Name, pool: &Pool, node: &PlannedNode, now: Timestamp) -> NewClaim {
    let mut annotations = pool.template_annotations.clone();
    annotations.extend(node.annotations.clone());
    annotations.extend([
        (keys::POOL_HASH.into(), pool.template_hash.clone()),
        (keys::POOL_HASH_VERSION.into(), keys::HASH_VERSION.into()),
        (keys::LAUNCH_ATTEMPT.into(), "1".into()),
    ]);
    if node.placement == Placement::Bind && !node.pods.is_empty() {
        annotations.insert(keys::PLACEMENT.into(), "bind".into());
    }
    let claim = Claim {
        meta: Meta { created: now, labels: node.labels.clone(), annotations, finalizer: true, ..Meta::named(name) },
        spec: ClaimSpec { requirements: node.requirements.clone(), ..pool.template.clone() },
        requests: node.requests.clone(),
        status: Default::default(),
    };
    NewClaim {
        claim: Arc::new(claim),
        machine: Arc::new(node.machine.clone()),
        offering: node.offering.clone(),
        price: node.price,
    }
}
