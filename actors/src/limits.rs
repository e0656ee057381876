//! The check that new claims keep to their pools' limits, whichever of their options they launch.

use std::collections::BTreeMap;

use tenon_model::{Claim, ClusterView, Name, Pool, PoolUsage, Resources};

use crate::message::{NewClaim, Provision};

/// Takes in new claims one by one.
pub(crate) struct Headroom<'a> {
    view: &'a ClusterView,
    /// Added up only once a pool with a limit needs it.
    used: Option<Usage>,
}

type Usage = BTreeMap<Name, PoolUsage>;

/// A limit on the sum over some pools.
struct Limit<'a> {
    /// `None` for a pool's own.
    policy: Option<&'a Name>,
    pools: Vec<&'a Name>,
    resource: &'a str,
    most: i64,
}

fn limits_on<'a>(view: &'a ClusterView, pool: &'a Pool) -> Vec<Limit<'a>> {
    let nodes = view.node_bounds(pool).1.map(|most| (Pool::NODES, most.into()));
    let own = pool.limits.iter().map(|(resource, most)| (&**resource, *most)).chain(nodes);
    let own = own.map(|(resource, most)| Limit { policy: None, pools: vec![&pool.meta.name], resource, most });
    let shared = view.policies_of(pool).flat_map(|policy| {
        policy.limits.iter().map(|(resource, most)| {
            let pools = view.pools.iter().filter(|(_, pool)| policy.selects(pool)).map(|(name, _)| name).collect();
            Limit { policy: Some(&policy.meta.name), pools, resource, most: *most }
        })
    });
    own.chain(shared).collect()
}

impl<'a> Headroom<'a> {
    pub fn new(view: &'a ClusterView) -> Self {
        Self { view, used: None }
    }

    /// Fails with the limit that the claim would pass.
    pub fn take(&mut self, new: &NewClaim) -> Result<(), String> {
        let view = self.view;
        self.take_beside(&new.claim, &view.largest_launch(&new.claim, &new.machine.capacity), || view.pool_usage())
    }

    /// The same, where only some of the view's claims count. `largest` is the most that this one can launch with.
    pub fn take_beside(
        &mut self,
        claim: &Claim,
        largest: &Resources,
        others: impl FnOnce() -> Usage,
    ) -> Result<(), String> {
        let view = self.view;
        let Some(pool) = claim.pool().and_then(|pool| view.pools.get(pool)) else { return Ok(()) };
        let (name, limits) = (&pool.meta.name, limits_on(view, pool));
        if limits.is_empty() {
            return Ok(());
        }
        let added = PoolUsage { nodes: 1, committed: largest.clone(), ..PoolUsage::default() };
        let used = self.used.get_or_insert_with(others);
        for Limit { policy, pools, resource, most } in limits {
            let amount =
                |it: &PoolUsage| if resource == Pool::NODES { it.nodes.into() } else { it.committed.get(resource) };
            let sum = pools.iter().filter_map(|pool| used.get(*pool)).map(amount).fold(0, i64::saturating_add);
            if amount(&added) > 0 && sum.saturating_add(amount(&added)) > most {
                return Err(match policy {
                    None => format!("pool {name} would pass its limit on {resource}"),
                    Some(policy) => format!("the pools of NodePolicy {policy} would pass its limit on {resource}"),
                });
            }
        }
        let used = used.entry(name.clone()).or_default();
        used.nodes += 1;
        used.committed.add(&added.committed);
        Ok(())
    }
}

/// The limit that these claims would pass. The scheduler and the disruptor may each have counted on the same room.
pub(crate) fn overrun(view: &ClusterView, provision: &Provision) -> Option<String> {
    let mut headroom = Headroom::new(view);
    provision.claims.iter().find_map(|new| headroom.take(new).err())
}
