//! Which nodes of each pool should empty: those with the least load for their price, as far as the unused room goes.

use std::collections::{BTreeMap, BTreeSet};

use tenon_model::{
    BudgetReason, ClusterView, Host, Name, NodePool, Pod, PreferencePolicy, Taint, TaintEffect, Timestamp, keys,
};
use tenon_records::DisruptionReason;

use crate::disruptor::keep_rules::settings_allow_removal;
use crate::disruptor::load::{load_of, per_dollar};
use crate::pods::pods_to_move;

/// New replicas are still spread over this many nodes, and over every zone.
const MIN_OPEN_NODES: usize = 3;
/// The load of a node that has the taint counts for less, so that two similar nodes do not keep swapping it.
const CHOSEN_LOAD_PERCENT: i64 = 95;
/// The tainted nodes have the pool's unused room and as much again, for when demand falls further. That second part is
/// at most the pool's room divided by this, since the pods that overflow are spread over all tainted nodes.
const MAX_MARGIN_DIVISOR: i128 = 8;

/// kube-scheduler only counts such taints, so Tenon's would send pods to the nodes that users keep them from.
pub(super) fn has_other_soft_taint(view: &ClusterView) -> bool {
    let is_other = |taint: &Taint| taint.effect == TaintEffect::PreferNoSchedule && !taint.is_fill_last();
    view.nodes.values().flat_map(|node| &node.taints).any(is_other)
}

/// Their NodeClaims. `chosen` are the last ones.
pub(super) fn nodes_to_empty(
    view: &ClusterView,
    pools: &[&Name],
    chosen: &BTreeSet<Name>,
    now: Timestamp,
) -> BTreeSet<Name> {
    if pools.is_empty() || has_other_soft_taint(view) {
        return BTreeSet::new();
    }
    let mut by_pool = BTreeMap::<_, Vec<&Host>>::new();
    for host in view.hosts.values().filter(|it| it.is_initialized() && !it.is_leaving() && !it.is_out_of_service()) {
        host.pool().into_iter().for_each(|pool| by_pool.entry(pool).or_default().push(host));
    }
    by_pool.retain(|name, hosts| {
        let may_shrink = |pool: &NodePool| pool.budget(BudgetReason::Empty, hosts.len() as u32, now) > 0;
        pools.contains(name) && view.pools.get(*name).is_some_and(|pool| may_shrink(pool))
    });
    let price_of = tenon_planner::host_prices(view);
    let mut wanted = BTreeSet::new();
    for mut hosts in by_pool.into_values() {
        hosts.sort_by_cached_key(|host| {
            let load = per_dollar(load_of(&host.workload_requests()), price_of(host).unwrap_or_default());
            if chosen.contains(host.id.name()) { load / 100 * CHOSEN_LOAD_PERCENT } else { load }
        });
        wanted.extend(first_to_empty(view, &hosts, chosen).into_iter().map(|host| host.id.name().clone()));
    }
    wanted
}

/// `hosts` are those of one pool, the best to empty first.
fn first_to_empty<'a>(view: &ClusterView, hosts: &[&'a Host], chosen: &BTreeSet<Name>) -> Vec<&'a Host> {
    let mut open_in_zone = BTreeMap::<_, usize>::new();
    hosts.iter().for_each(|host| *open_in_zone.entry(host.label(keys::ZONE)).or_default() += 1);
    let unused: i128 = hosts.iter().map(|host| load_of(&host.free)).sum();
    let all: i128 = hosts.iter().map(|host| load_of(&host.allocatable())).sum();
    let mut room_left = unused + unused.min(all / MAX_MARGIN_DIVISOR);
    let mut first = Vec::new();
    for &host in hosts {
        let room = load_of(&host.allocatable());
        // The last node is rounded in, and stays in a little longer.
        let needed = room / if chosen.contains(host.id.name()) { 3 } else { 2 };
        if room_left < needed || hosts.len() - first.len() <= MIN_OPEN_NODES {
            break;
        }
        let open = open_in_zone.entry(host.label(keys::ZONE)).or_default();
        if *open > 1
            && settings_allow_removal(view, host, DisruptionReason::Empty)
            && !pods_to_move(host).any(|pod| has_preferences(view, pod))
        {
            *open -= 1;
            room_left -= room;
            first.push(host);
        }
    }
    first
}

/// The taint outweighs them in kube-scheduler's scores, so it could keep the pod's workload from where it wants to be.
fn has_preferences(view: &ClusterView, pod: &Pod) -> bool {
    let shape = &pod.shape;
    let spreads = if shape.spreads.is_empty() { &view.settings.default_spreads } else { &shape.spreads };
    let has_any = spreads.iter().any(|spread| !spread.required)
        || !shape.preferred_node_affinity.is_empty()
        || !shape.preferred_affinity.is_empty()
        || !shape.preferred_anti_affinity.is_empty();
    has_any && view.settings.preference_policy == PreferencePolicy::Respect && !shape.tolerates(&Taint::fill_last())
}
