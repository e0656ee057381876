//! Sums over all hosts, kept up to date so that asking for one visits none.

use std::collections::BTreeMap;

use imbl::OrdMap;

use super::{ClusterView, Host, HostId};
use crate::{Name, Resources};

/// What a pool's claims add up to. Launching ones count, and deleting ones do not.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PoolUsage {
    pub nodes: u32,
    pub capacity: Resources,
    /// What limits count: a claim that has not launched may still become its largest option.
    pub committed: Resources,
}

impl PoolUsage {
    fn add(&mut self, nodes: u32, capacity: &Resources, committed: &Resources) {
        self.nodes += nodes;
        self.capacity.add_times(capacity, nodes.into());
        self.committed.add_times(committed, nodes.into());
    }
}

fn place(host: &Host) -> Option<(Option<Name>, Name)> {
    Some((host.pool().cloned(), host.gist.zone.clone().filter(|_| !host.is_leaving())?))
}

fn is_launched(host: &Host) -> bool {
    host.claim.as_ref().is_none_or(|claim| claim.is_launched())
}

fn launched_size(host: &Host) -> Option<(&Name, &Resources)> {
    Some((host.pool().filter(|_| !host.is_deleting() && is_launched(host))?, &host.gist.hardware.capacity))
}

fn is_launching(host: &Host) -> bool {
    !host.is_deleting() && !is_launched(host)
}

fn shift<K: Ord + Clone>(counts: &mut OrdMap<K, u32>, from: Option<K>, to: Option<K>) {
    if let Some(from) = from
        && let Some(count) = counts.remove(&from).filter(|count| *count > 1)
    {
        counts.insert(from, count - 1);
    }
    if let Some(to) = to {
        *counts.entry(to).or_default() += 1;
    }
}

impl ClusterView {
    /// Call it before `new` takes the host's place.
    pub(super) fn recount(&mut self, id: &HostId, new: Option<&Host>) {
        let old = self.hosts.get(id).map(|old| &**old);
        let (from, to) = (old.and_then(place), new.and_then(place));
        if from != to {
            shift(&mut self.zone_hosts, from, to);
        }
        let (from, to) = (old.and_then(launched_size), new.and_then(launched_size));
        if from != to {
            let owned = |(pool, size): (&Name, &Resources)| (pool.clone(), size.clone());
            shift(&mut self.launched_sizes, from.map(owned), to.map(owned));
        }
        match (old.is_some_and(is_launching), new.is_some_and(is_launching)) {
            (false, true) => _ = self.launching.insert(id.clone()),
            (true, false) => _ = self.launching.remove(id),
            _ => {}
        }
    }

    /// A pool with no claim that counts has no entry.
    pub fn pool_usage(&self) -> BTreeMap<Name, PoolUsage> {
        let mut usage = BTreeMap::<Name, PoolUsage>::new();
        for ((pool, size), nodes) in &self.launched_sizes {
            usage.entry(pool.clone()).or_default().add(*nodes, size, size);
        }
        for host in self.launching.iter().filter_map(|id| self.hosts.get(id)) {
            let Some((pool, claim)) = host.pool().zip(host.claim.as_ref()) else { continue };
            let planned = &host.gist.hardware.capacity;
            usage.entry(pool.clone()).or_default().add(1, planned, &self.largest_launch(claim, planned));
        }
        usage
    }
}
