//! A limit must not count the nodes that a move removes, and must hold again once the move is over.

use tenon_actors::message::Command;
use tenon_model::keys::condition;
use tenon_model::{
    BudgetReason, Claim, ConsolidationPolicy, DisruptionMode, Duration, Kind, Name, Object, OfferingKey, Pod, PodShape,
    Pool, Resources, Timestamp,
};

use super::launches::limits_on;
use super::room::{self, beside_daemons, offerings};
use super::{Judge, claim_of, fewest_nodes, node_of, staying};
use crate::cluster::Cluster;

/// Longer than Tenon avoids an offering that ran out, and than a pool rests after a failed move.
const MAX_BACKOFF: Duration = Duration::minutes(20);

/// Whether nothing but requirements and limits decides what the pool launches.
fn is_plain(cluster: &Cluster, pool: &Pool) -> bool {
    pool.replicas.is_none()
        && pool.status.conditions.is_true(condition::READY)
        && pool.template.taints.is_empty()
        && pool.template.requirements.iter().all(|it| it.min_values.is_none())
        && room::is_plain(cluster, pool)
        && cluster.policies().all(|it| it.max_replicas.is_none())
}

/// Whether it may run on any node with room, and nothing keeps it from being moved.
fn is_free(cluster: &Cluster, pod: &Pod) -> bool {
    let PodShape { namespace, labels, requests, tolerations, priority, .. } = (*pod.shape).clone();
    let is_shunned = |other: &Pod| {
        let terms =
            other.shape.anti_affinity.iter().chain(other.shape.preferred_anti_affinity.iter().map(|it| &it.term));
        terms.filter_map(|term| term.selector.as_ref()).any(|selector| selector.matches(&pod.shape.labels))
    };
    *pod.shape == PodShape { namespace, labels, requests, tolerations, priority, ..Default::default() }
        && pod.volumes.is_empty()
        && pod.do_not_disrupt.is_none()
        && !pod.gated
        && !cluster.all_of(Kind::PodDisruptionBudget).any(|it| matches!(it, Object::Pdb(it) if it.covers(pod)))
        && !cluster.pods.values().any(|state| is_shunned(&state.pod))
}

fn movers<'a>(cluster: &'a Cluster, node: &str) -> impl Iterator<Item = &'a Pod> + use<'a> {
    cluster.pods_on(node).map(|state| &*state.pod).filter(|pod| pod.is_reschedulable())
}

impl Judge {
    /// Whether the pool keeps its limits as it is, or after a `swap` of a claim for a node of some size.
    fn keeps_limits(&self, cluster: &Cluster, pool: &Pool, swap: Option<(&Claim, &Resources)>) -> bool {
        limits_on(cluster, pool).all(|limits| {
            let mut used = self.capacity(cluster, &limits.pools).with(Pool::NODES, limits.nodes(cluster));
            if let Some((old, new)) = swap {
                used.subtract(&old.status.capacity);
                used.add(new);
            }
            limits.most.iter().all(|(resource, most)| used.get(resource) <= *most)
        })
    }

    /// Only a maximum can leave a dynamic pool with room for a node's replacement after the node, and not beside it.
    pub(super) fn judge_want_of_room(&self, cluster: &Cluster, node: &Name) -> Option<String> {
        let pool = cluster.pool(claim_of(cluster, node)?.pool()?)?;
        (is_plain(cluster, pool) && !self.rules_are_new(cluster.now))
            .then(|| format!("node {node} counts against the limits of its own replacement"))
    }

    /// The pods of a node must not move to a lighter pool, where their own could launch the very same node again.
    pub(super) fn judge_weights(&self, cluster: &Cluster, command: &Command) -> Option<String> {
        let ([old], Some(_)) = (&command.nodes[..], command.payback) else { return None };
        let (pool, claim) = (cluster.pool(&old.pool)?, cluster.claims.get(&old.claim)?);
        let is_lighter =
            |claim: &Claim| claim.pool().and_then(|it| cluster.pool(it)).is_some_and(|it| it.weight < pool.weight);
        let new = command.provision.claims.first()?;
        let again = OfferingKey { zone: OfferingKey::from_labels(&new.machine.labels)?.zone, ..old.offering.clone()? };
        let is_calm = !self.rules_are_new(cluster.now)
            && self.last_removal + Duration::minutes(1) < cluster.now
            && self.condemned.len() == 1
            && cluster.claims.values().all(|claim| claim.is_initialized() && claim.meta.deleted.is_none());
        let could_stay = is_plain(cluster, pool)
            && self.keeps_limits(cluster, pool, None)
            && !claim.status.conditions.is_true(condition::DRIFTED)
            && movers(cluster, &old.name).all(|pod| pod.shape.preferred_node_affinity.is_empty())
            && !cluster.ec2.is_short_of(&again, cluster.now - MAX_BACKOFF)
            && offerings(cluster, &pool.template, &pool.template_labels).iter().any(|(key, _)| *key == again);
        (is_calm && could_stay && command.provision.claims.iter().all(|new| is_lighter(&new.claim)))
            .then(|| format!("the pods of node {} leave pool {} for a lighter one", old.name, old.pool))
    }

    /// At rest, with no move under way.
    pub(super) fn judge_limits_at_rest(&self, cluster: &Cluster, pool: &Pool, long_ago: Timestamp) -> Option<String> {
        if self.settings.disruption != DisruptionMode::All || limits_on(cluster, pool).next().is_none() {
            return None;
        }
        self.left_over_limit(cluster, pool).or_else(|| self.unmerged(cluster, pool, long_ago))
    }

    fn left_over_limit(&self, cluster: &Cluster, pool: &Pool) -> Option<String> {
        let claims = || staying(cluster, pool);
        let is_explained =
            |claim: &Claim| node_of(cluster, claim).is_some_and(|it| self.kept_over_max.contains(&it.meta.name));
        let replaces = |new: &&Claim| new.in_place_of().any(|old| claims().any(|claim| claim.meta.name == old));
        let new = claims().filter(|it| it.meta.created + MAX_BACKOFF < cluster.now).find(replaces)?;
        let may_shrink = claims().count() > fewest_nodes(cluster, pool) && !claims().any(is_explained);
        (may_shrink && !self.keeps_limits(cluster, pool, None))
            .then(|| format!("claim {} leaves pool {} over its limits", new.meta.name, pool.meta.name))
    }

    /// A node whose pods would fit a larger one together with all that wait.
    fn unmerged(&self, cluster: &Cluster, pool: &Pool, long_ago: Timestamp) -> Option<String> {
        let waiting: Vec<_> = cluster.waiting_pods().collect();
        let is_open = !waiting.is_empty()
            && waiting.iter().all(|it| it.created < long_ago && is_free(cluster, &it.pod))
            && cluster.pools().count() == 1
            && is_plain(cluster, pool)
            && pool.consolidation_policy != ConsolidationPolicy::WhenEmpty
            && pool.consolidate_after.is_some_and(|after| cluster.last_departure + after < long_ago)
            && pool.budgets.iter().all(|budget| budget.schedule.is_none())
            && pool.budget(BudgetReason::Underutilized, 1, cluster.now) > 0
            && cluster.policies().all(|it| it.disruption.windows.is_empty() && it.disruption.rates.is_empty())
            && cluster.nodes.values().all(|node| node.ready && !node.refuses_disruption())
            && self.last_rollback.is_none_or(|time| time + MAX_BACKOFF < cluster.now);
        if !is_open {
            return None;
        }
        let mut choice = offerings(cluster, &pool.template, &pool.template_labels);
        choice.retain(|(key, _)| !cluster.ec2.is_short_of(key, long_ago));
        let choice: Vec<_> = choice.into_iter().map(|(key, it)| (key, beside_daemons(cluster, pool, it))).collect();
        staying(cluster, pool).find_map(|claim| {
            let node = &node_of(cluster, claim)?.meta.name;
            let mut need = Resources::default();
            movers(cluster, node)
                .chain(waiting.iter().map(|it| &*it.pod))
                .for_each(|pod| need.add(&pod.shape.requests));
            let (key, _) = choice.iter().find(|(_, new)| {
                need.fits_in(&new.allocatable) && self.keeps_limits(cluster, pool, Some((claim, &new.capacity)))
            })?;
            (movers(cluster, node).next().is_some() && movers(cluster, node).all(|pod| is_free(cluster, pod))).then(
                || format!("pod {} waits, though {key} in place of node {node} would hold it", waiting[0].pod.name),
            )
        })
    }

    /// Whether the pool cannot grow for the pods that a command of it displaces.
    pub(super) fn cannot_grow(cluster: &Cluster, command: &Command, pool: &Name) -> bool {
        let is_limited = command.provision.claims.iter().any(|new| new.claim.in_place_of().next().is_some());
        command.pods_may_wait
            || cluster.pool(pool).is_none_or(|pool| pool.replicas.is_some())
            || (is_limited && command.payback.is_none())
    }
}
