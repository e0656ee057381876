//! The writer's check that new claims keep to their pools' limits.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use tenon_model::{ClusterView, Name, Pool, PoolUsage};

use crate::message::Provision;

/// The limit that these claims would pass. The scheduler and the disruptor may each have counted on the same room.
pub(crate) fn overrun(view: &ClusterView, provision: &Provision) -> Option<String> {
    let mut added = BTreeMap::<Name, PoolUsage>::new();
    for (pool, new) in provision.claims.iter().filter_map(|new| Some((new.claim.pool()?, new))) {
        let added = added.entry(pool.clone()).or_default();
        added.nodes += 1;
        added.capacity.add(&new.machine.capacity);
    }
    let used = LazyCell::new(|| view.pool_usage());
    let passes = |pools: &[&Name], resource: &str, limit: i64| {
        let amount = |it: &PoolUsage| if resource == Pool::NODES { it.nodes.into() } else { it.capacity.get(resource) };
        let sum = |of: &BTreeMap<Name, PoolUsage>| {
            pools.iter().filter_map(|pool| of.get(*pool)).map(amount).fold(0, i64::saturating_add)
        };
        sum(&added) > 0 && sum(&used).saturating_add(sum(&added)) > limit
    };
    for (name, pool) in view.pools.iter().filter(|(name, _)| added.contains_key(*name)) {
        let most = view.node_bounds(pool).1.map(|most| (Pool::NODES, most.into()));
        let mut limits = pool.limits.iter().map(|(resource, limit)| (&**resource, *limit)).chain(most);
        if let Some((resource, _)) = limits.find(|(resource, limit)| passes(&[name], resource, *limit)) {
            return Some(format!("pool {name} would pass its limit on {resource}"));
        }
    }
    view.policies.values().filter(|policy| !policy.limits.is_empty()).find_map(|policy| {
        let pools: Vec<_> = view.pools.iter().filter(|(_, pool)| policy.selects(pool)).map(|(name, _)| name).collect();
        let (resource, _) = policy.limits.iter().find(|(resource, limit)| passes(&pools, resource, **limit))?;
        Some(format!("the pools of NodePolicy {} would pass its limit on {resource}", policy.meta.name))
    })
}
