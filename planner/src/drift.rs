//! Whether a claim is still what its pool would launch.

use tenon_model::{Claim, ClusterView, Pool, keys};

use crate::blocks;

/// The reason and the message of the claim's `Drifted` condition, if it should have one.
pub fn drift(view: &ClusterView, claim: &Claim) -> Option<(&'static str, String)> {
    let pool = claim.pool().and_then(|pool| view.pools.get(pool)).map(|pool| &**pool);
    // An invalid pool may have been read only in part, which must not condemn its nodes.
    let sound = pool.filter(|pool| pool.invalid.is_none());
    if let Some(pool) = sound.filter(|pool| template_changed(pool, claim)) {
        return Some(("NodePoolDrifted", format!("the template of NodePool {} has changed", pool.meta.name)));
    }
    // Before its launch a claim lacks the labels that the rest looks at.
    let instance_type = claim.meta.label(keys::INSTANCE_TYPE).filter(|_| claim.is_launched())?;
    let listed = view.catalog.instance_type(instance_type);
    let label = |key: &str| {
        let key = keys::canonical(key);
        claim.meta.label(key).or_else(|| listed?.labels.get(key).map(|value| &**value))
    };
    if let Some(pool) = sound
        && let Some(unmet) = pool.template.requirements.iter().find(|it| !it.admits(label(&it.key)))
    {
        let (pool, value) = (&pool.meta.name, label(&unmet.key).unwrap_or("no such label"));
        return Some(("RequirementsDrifted", format!("NodePool {pool} requires {unmet}, and the node has {value}")));
    }
    let rule = blocks::rules(view, pool).find(|rule| rule.blocks(label))?;
    Some(("InstanceTypeBlocked", format!("{rule} blocks {instance_type}")))
}

/// Hashes of different versions say nothing about each other.
fn template_changed(pool: &Pool, claim: &Claim) -> bool {
    claim.meta.annotation(keys::POOL_HASH_VERSION) == Some(keys::HASH_VERSION)
        && !pool.template_hash.is_empty()
        && claim.meta.annotation(keys::POOL_HASH).is_some_and(|hash| hash != &*pool.template_hash)
}
