//! What must hold once the world has been left alone for long enough.

use std::collections::BTreeSet;

use tenon_actors::message::Reason;
use tenon_model::keys::condition;
use tenon_model::{BudgetReason, Claim, DisruptionMode, DoNotDisrupt, Duration, Kind, Pod, Pool, Taint, Timestamp};

use super::availability::tolerates_drain;
use super::conduct::{deadline, is_awaited, keeper};
use super::node_health::may_stay_uninitialized;
use super::removal::{closing_policy, forceful_expiry};
use super::replicas::is_draining;
use super::{Judge, fewest_nodes, node_of, policies_of, staying};
use crate::cluster::Cluster;
use crate::ec2::Phase;

/// Longer than any wait in Tenon's ordinary work, boots aside.
const PATIENCE: Duration = Duration::minutes(5);
/// How long consolidation may go on replacing its own replacements once demand stands still.
const SETTLING: Duration = Duration::minutes(120);
/// How long nothing may be launched or evicted at the end, once that time is over.
const STILLNESS: Duration = Duration::minutes(30);
/// A node that has been NotReady this long keeps no empty node from going.
const LONG_ILL: Duration = Duration::minutes(10);
/// Longer than a command waits for its replacements.
const LONGEST_COMMAND: Duration = Duration::minutes(75);

impl Judge {
    /// `disturbed` is the end of the last step or fault. False if that is too recent to demand anything.
    pub fn demand_rest(&mut self, cluster: &Cluster, disturbed: Timestamp, boot_time: Duration) -> bool {
        // Anything that began before this has had its time.
        let long_ago = cluster.now - PATIENCE - Duration(boot_time.0.saturating_mul(4));
        if disturbed + PATIENCE > long_ago {
            return false;
        }
        let mut violations = self.stuck_pods(cluster, long_ago);
        violations.extend(self.starved_pods(cluster, long_ago));
        violations.extend(self.restlessness(cluster, disturbed));
        violations.extend(self.unfit_nodes(cluster, long_ago));
        violations.extend(leaks(cluster, long_ago));
        let strays = cluster.pods.values().filter(|state| state.pod.surging && !is_draining(cluster, &state.pod));
        violations.extend(strays.map(|state| format!("pod {} is left without its ReplicaSet", state.pod.name)));
        violations.extend(cluster.claims.values().filter_map(|claim| self.stuck_claim(cluster, claim, long_ago)));
        violations.extend(cluster.pools().filter_map(|pool| self.misshapen_pool(cluster, pool, long_ago)));
        // One top-up that comes too late is waste. Round after round of them is a loop.
        let in_vain = self.removed.iter().filter(|(verdict, launched)| match verdict.reason {
            Reason::Empty => *launched > disturbed + PATIENCE,
            Reason::Underutilized => *launched > disturbed + SETTLING,
            _ => false,
        });
        let rounds = in_vain.map(|(_, launched)| launched.0 / Duration::minutes(1).0).collect::<BTreeSet<_>>().len();
        let excused = self.lost_to_waiting_pods.iter().filter(|time| **time > disturbed + PATIENCE).count();
        if rounds > 2 + excused && self.last_expiry.is_none_or(|expiry| expiry < disturbed) {
            violations.push(format!("nodes were launched and removed again {rounds} times while demand stood still"));
        }
        violations.into_iter().for_each(|violation| self.object(cluster.now, violation));
        true
    }

    /// Launches and evictions must cease, unless the passing of time is itself a change.
    fn restlessness(&self, cluster: &Cluster, disturbed: Timestamp) -> Option<String> {
        let settled = self.last_expiry.map_or(disturbed, |expiry| expiry.max(disturbed)) + SETTLING;
        let is_timed = |pod: &Pod| matches!(pod.do_not_disrupt, Some(DoNotDisrupt::For(time)) if time > STILLNESS);
        let goes_by_time = cluster.pods.values().any(|state| is_timed(&state.pod))
            || cluster.policies().any(|it| !it.disruption.windows.is_empty() || !it.disruption.rates.is_empty())
            || cluster.pools().any(|pool| {
                pool.consolidate_after.is_some_and(|after| after > PATIENCE)
                    || pool.budgets.iter().any(|budget| budget.schedule.is_some())
            });
        let since = Some(cluster.now - STILLNESS).filter(|since| settled <= *since && !goes_by_time)?;
        let acts = [(self.last_launch, "nodes are still launched"), (self.last_eviction, "pods are still evicted")];
        let (_, act) = acts.into_iter().find(|(last, _)| last.is_some_and(|last| last > since))?;
        Some(format!("{act} {SETTLING} after the last change"))
    }

    fn stuck_pods(&self, cluster: &Cluster, long_ago: Timestamp) -> Vec<String> {
        let stuck = cluster.waiting_pods().filter(|it| it.created < long_ago && self.reason_for(&it.pod).is_none());
        stuck.map(|it| format!("pod {} has no node, and Tenon gives no reason", it.pod.name)).collect()
    }

    fn stuck_claim(&self, cluster: &Cluster, claim: &Claim, long_ago: Timestamp) -> Option<String> {
        let name = &claim.meta.name;
        let node = node_of(cluster, claim);
        let problem = match (claim.meta.deleted, node) {
            _ if claim.meta.created >= long_ago || !claim.spec.node_class.is_supported() => return None,
            (Some(deleted), _) => {
                let mut pods = node.into_iter().flat_map(|node| cluster.pods_on(&node.meta.name));
                let is_overdue = node.and_then(|it| deadline(cluster, &it.meta.name)).is_some_and(|it| it < long_ago);
                let waits = !is_overdue && pods.any(|state| self.holds_up_drain(cluster, &state.pod));
                (deleted < long_ago && !waits && cluster.last_departure < long_ago).then_some("never goes")
            }
            (None, None) => Some("has no node"),
            _ if !claim.is_initialized() => (!may_stay_uninitialized(cluster, claim)).then_some("is not initialized"),
            _ if self.condemned.contains_key(name) => (self.condemned[name].since + LONGEST_COMMAND < cluster.now)
                .then_some("is in a command that never ends"),
            _ if self.last_rollback.is_some_and(|time| time >= long_ago) => None,
            _ if forceful_expiry(cluster, claim).is_some_and(|expiry| expiry < long_ago) => Some("outlives its expiry"),
            // A replacement is held for as long as the drain that it serves.
            (None, Some(node)) if node.is_held() => (!self.is_moving(cluster, long_ago)).then_some("is still held"),
            (None, Some(node)) if node.has_taint(&Taint::disrupted()) => Some("is left with the disruption taint"),
            (None, Some(node)) => {
                let drifted = claim.status.conditions.get(condition::DRIFTED).is_some_and(|it| it.since < long_ago);
                (drifted && !self.kept_drifted.contains(&node.meta.name) && !self.is_moving(cluster, long_ago))
                    .then_some("stays drifted, and Tenon gives no reason")
            }
        };
        Some(format!("claim {name} {}", problem?))
    }

    fn holds_up_drain(&self, cluster: &Cluster, pod: &Pod) -> bool {
        let may_surge = || cluster.policies().any(|policy| policy.disruption.surge) && !pod.belongs_to_node();
        (is_awaited(pod, cluster.now) || tolerates_drain(pod))
            && (pod.deleted.is_some()
                || pod.refuses_disruption(cluster.now - PATIENCE)
                || cluster.eviction_obstacle(pod).is_some()
                || may_surge())
    }

    /// Whether pods are being moved, or were until lately.
    fn is_moving(&self, cluster: &Cluster, long_ago: Timestamp) -> bool {
        !self.condemned.is_empty()
            || self.last_removal.max(self.last_rollback.unwrap_or_default()) >= long_ago
            || cluster.claims.values().any(|claim| claim.meta.deleted.is_some())
    }

    fn misshapen_pool(&self, cluster: &Cluster, pool: &Pool, long_ago: Timestamp) -> Option<String> {
        let name = &pool.meta.name;
        let (nodes, fewest) = (staying(cluster, pool).count(), fewest_nodes(cluster, pool));
        // Only a pool that Tenon calls ready has promises to keep.
        if !pool.status.conditions.is_true(condition::READY) || self.last_removal >= long_ago {
            return None;
        }
        if nodes < fewest && !self.unmet_floors.contains(name) {
            return Some(format!("pool {name} has {nodes} nodes, below its minimum of {fewest}"));
        }

        if let Some(violation) =
            (!self.is_moving(cluster, long_ago)).then(|| self.judge_limits_at_rest(cluster, pool, long_ago)).flatten()
        {
            return Some(violation);
        }

        let is_open = |time| {
            pool.budget(BudgetReason::Empty, nodes as u32, time) > 0
                && closing_policy(cluster, pool, BudgetReason::Empty, time).is_none()
        };
        let may_shrink = nodes > fewest
            && self.settings.disruption != DisruptionMode::Off
            && is_open(long_ago)
            && is_open(cluster.now)
            && !self.is_moving(cluster, long_ago)
            && policies_of(cluster, pool).all(|policy| policy.disruption.rates.is_empty())
            && cluster.nodes.values().filter_map(|node| node.ailment.as_ref()).all(|it| it.since + LONG_ILL < long_ago)
            && cluster.all_of(Kind::CapacityBuffer).next().is_none()
            && cluster.last_departure + pool.consolidate_after? < long_ago;
        let idle = staying(cluster, pool).filter(|claim| may_shrink && claim.meta.created < long_ago);
        let mut idle = idle.filter(|it| pool.consolidate_after.is_some_and(|after| it.meta.created + after < long_ago));
        let node = idle.find_map(|claim| claim.status.node_name.as_ref().filter(|node| is_removable(cluster, node)))?;
        Some(format!("node {node} is empty, and nothing keeps it"))
    }
}

fn is_removable(cluster: &Cluster, node: &str) -> bool {
    keeper(cluster, node, cluster.now).is_none()
        && cluster.pods_on(node).all(|it| cluster.eviction_obstacle(&it.pod).is_none())
}

fn leaks(cluster: &Cluster, long_ago: Timestamp) -> Vec<String> {
    let claimed: BTreeSet<_> = cluster.claims.values().filter_map(|claim| claim.status.provider_id.as_ref()).collect();
    let running = cluster.ec2.instances().filter(|it| it.phase(cluster.now) < Phase::ShuttingDown);
    let leaked = running.filter(|it| it.launched < long_ago && !claimed.contains(&it.provider_id));
    let is_long_gone = |id| cluster.ec2.instance(id).and_then(|it| it.gone()).is_some_and(|gone| gone < long_ago);
    let ghosts = cluster.nodes.values().filter(|node| node.provider_id.as_deref().is_some_and(is_long_gone));
    let ghosts = ghosts.map(|node| format!("Node {} outlives its instance", node.meta.name));
    leaked.map(|instance| format!("instance {} runs without a claim", instance.id())).chain(ghosts).collect()
}
