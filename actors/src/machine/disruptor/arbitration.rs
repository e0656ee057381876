//! What the writer checks again about a disruption, since the disruptor may have decided on an older view.

use std::collections::{BTreeMap, BTreeSet};

use tenon_model::{ClusterView, Name, Pool, Resources, Timestamp};

use super::allowance::Allowances;
use super::obstacle::{Examiner, Obstacle, doubt, movers};
use crate::message::{Command, Reason};

/// By pool: how many nodes the command leaves it short of, where that could break its minimum.
fn losses(command: &Command) -> BTreeMap<&Name, u32> {
    let mut losses = BTreeMap::<_, u32>::new();
    // A node that is deleted first is replaced right after.
    if !command.pods_may_wait || command.reason == Reason::OverMax {
        command.nodes.iter().for_each(|node| *losses.entry(&node.pool).or_default() += 1);
    }
    for pool in command.provision.claims.iter().filter_map(|new| new.claim.pool()) {
        losses.entry(pool).and_modify(|lost| *lost = lost.saturating_sub(1));
    }
    losses.retain(|_, lost| *lost > 0);
    losses
}

/// Why a command cannot start in this view.
pub(crate) fn conflict(view: &ClusterView, command: &Command, now: Timestamp) -> Option<String> {
    if let Some(doubt) = doubt(view, false) {
        return Some(doubt.reason);
    }
    let mut allowances = Allowances::new(view, now);
    let pool_of = |name: &Name| view.pools.get(name).map(|pool| &**pool).ok_or(format!("pool {name} is gone"));
    let mut check = || {
        for (pool, lost) in losses(command) {
            allowances.above_floor(pool_of(pool)?, lost).map_err(|block| block.reason)?;
        }
        let planned: BTreeSet<_> = command.provision.nominations.iter().flat_map(|(_, pods)| pods).collect();
        let mut examiner = Examiner::new(view, now);
        for node in &command.nodes {
            let host = view.host_of_claim(&node.claim).filter(|host| !host.is_leaving());
            let host = host.ok_or_else(|| format!("node {} is already going", node.name))?;
            if node.validated_since.is_none() {
                continue;
            }
            if let Some(obstacle) = examiner.obstacle(host, command.reason) {
                return Err(format!("node {}: {obstacle}", node.name));
            }
            if let Some(pod) = movers(host).find(|pod| !command.pods_may_wait && !planned.contains(&pod.name)) {
                return Err(format!("node {}: pod {} has no place in the plan", node.name, pod.name));
            }
            let pool = pool_of(&node.pool)?;
            if command.reason == Reason::OverMax && allowances.excess(pool) == 0 {
                return Err(format!("pool {} is within its maximum", node.pool));
            }
            allowances.take(pool, command.reason).map_err(|block| block.reason)?;
        }
        room_for_pods(view, command)
    };
    check().err()
}

fn room_for_pods(view: &ClusterView, command: &Command) -> Result<(), String> {
    let is_new = |name: &Name| command.provision.claims.iter().any(|new| new.claim.meta.name == *name);
    for (id, pods) in command.provision.nominations.iter().filter(|(id, _)| !is_new(id.name())) {
        let mut requests = Resources::default();
        pods.iter().filter_map(|pod| view.pods.get(pod)).for_each(|pod| requests.add(&pod.shape.requests));
        let usable = view.hosts.get(id).filter(|host| !host.is_leaving() && !host.is_out_of_service());
        if !usable.is_some_and(|host| requests.fits_in(&host.free)) {
            return Err(format!("{id} has no room left for the pods"));
        }
    }
    Ok(())
}

/// Why a tainted node's claim cannot be deleted in this view.
pub(crate) fn last_objection(view: &ClusterView, command: &Command, claim: &Name, now: Timestamp) -> Option<String> {
    let host = view.host_of_claim(claim);
    let Some((host, pool)) = host.and_then(|host| Some((host, &**view.pools.get(host.pool()?)?))) else {
        return Some(Obstacle::NoCandidate.to_string());
    };
    if let Some(obstacle) = Examiner::new(view, now).obstacle(host, command.reason) {
        return Some(obstacle.to_string());
    }
    if let Some(pod) = movers(host).find(|pod| !command.pods_may_wait && !view.nominations.contains_key(&pod.name)) {
        return Some(format!("pod {} has no place to go", pod.name));
    }
    doubt(view, false).map(|doubt| doubt.reason).or_else(|| closed_since(view, command, claim, pool, now))
}

/// The minimum or maximum may have been raised, a budget lowered or a window closed, since the command began.
fn closed_since(view: &ClusterView, command: &Command, claim: &Name, pool: &Pool, now: Timestamp) -> Option<String> {
    let (allowances, name) = (Allowances::new(view, now), &pool.meta.name);
    if losses(command).contains_key(name) && allowances.above_floor(pool, 0).is_err() {
        return Some(format!("pool {name} needs it for its minimum of {}", view.node_bounds(pool).0));
    }
    let most = view.max_replicas(pool);
    let is_within =
        || most.is_none_or(|most| allowances.staying(pool) < most) && !view.pools_over_limit().contains(name);
    if command.reason == Reason::OverMax && is_within() {
        return Some(format!("pool {name} is within its maximum again"));
    }
    let granted = command.nodes.iter().find(|node| node.claim == *claim).and_then(|node| node.budget);
    let lowered = granted.is_some_and(|granted| {
        pool.budget(allowances.pool_reason(pool, command.reason), granted.nodes, now)
            < granted.allowed.unwrap_or(u32::MAX)
    });
    match allowances.opening(pool, command.reason) {
        Err(block) => Some(block.reason),
        Ok(allowed) => (lowered && allowances.unavailable(pool, command.reason) > allowed)
            .then(|| format!("the disruption budgets of pool {name} now allow only {allowed} at once")),
    }
}
