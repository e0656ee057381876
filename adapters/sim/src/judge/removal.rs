//! Which nodes may go, when, and how many.

use std::collections::BTreeSet;

use tenon_actors::message::{ClaimPatch, Command, DisruptedNode, Interruption, Reason, Target};
use tenon_model::{BudgetReason, Claim, Duration, Name, Node, Pool, Timestamp, keys};

use super::conduct::keeper;
use super::{Judge, claims_of, deleted_at, fewest_nodes, node_of, policies_of, staying};
use crate::cluster::Cluster;
use crate::ec2::{Phase, SimInstance};

/// An hour, less what Tenon's clock and the judge's may differ by about when a command began.
const RATE_PERIOD: Duration = Duration::minutes(59);

/// Tenon may not have seen yet that it initialized a node this recently.
const JUST_UP: Duration = Duration::minutes(1);

/// How long Tenon allows for EC2 to list a new instance.
const LISTING_LAG: Duration = Duration::minutes(5);

/// A node that a voluntary command has picked.
#[derive(Clone)]
pub(super) struct Verdict {
    pub pool: Name,
    pub reason: Reason,
    pub since: Timestamp,
    /// False for a claim over its pool's maximum that was not up yet, and so has nothing to disrupt.
    pub budgeted: bool,
    /// The claims that take the places of its command's nodes in its pool, if there is one for each.
    pub successors: Vec<Name>,
    /// The claims that its command launches, unless its pods go whether or not they find a place there.
    pub replacements: Vec<Name>,
}

impl Verdict {
    pub fn of(cluster: &Cluster, command: &Command, node: &DisruptedNode) -> Self {
        let new = command.provision.claims.iter().filter(|new| new.claim.pool() == Some(&node.pool));
        let mut successors: Vec<_> = new.map(|new| new.claim.meta.name.clone()).collect();
        if successors.len() < command.nodes.iter().filter(|other| other.pool == node.pool).count() {
            successors.clear();
        }
        let up_since = cluster.claims.get(&node.claim).filter(|claim| claim.is_initialized()).and_then(|claim| {
            claim.status.conditions.get(keys::condition::INITIALIZED).map(|initialized| initialized.since)
        });
        let was_up = up_since.is_some_and(|since| since + JUST_UP < cluster.now);
        let budgeted = command.reason != Reason::OverMax || node.validated_since.is_some() || was_up;
        let replacements =
            command.provision.claims.iter().filter(|_| !Judge::cannot_grow(cluster, command, &node.pool));
        let replacements = replacements.map(|new| new.claim.meta.name.clone()).collect();
        Self { pool: node.pool.clone(), reason: command.reason, since: cluster.now, budgeted, successors, replacements }
    }
}

/// What a fresh read of a node showed.
#[derive(Clone, Copy)]
pub(super) struct Look {
    occupied: bool,
    protected: bool,
    shut_out: bool,
}

/// What has `do-not-disrupt`.
fn protector(cluster: &Cluster, node: &str, overrides_pods: bool, now: Timestamp) -> Option<String> {
    if cluster.nodes.get(node)?.refuses_disruption() {
        return Some("it".to_owned());
    }
    let protected = cluster.pods_on(node).find(|state| !overrides_pods && state.pod.refuses_disruption(now));
    protected.map(|state| format!("pod {}", state.pod.name))
}

/// `None` where budgets do not apply, as when a static pool is scaled down.
fn budget_reason(reason: Reason, pool: &Pool) -> Option<BudgetReason> {
    match reason {
        Reason::Empty => Some(BudgetReason::Empty),
        Reason::Underutilized => Some(BudgetReason::Underutilized),
        Reason::Drifted => Some(BudgetReason::Drifted),
        Reason::Expired => Some(BudgetReason::Expired),
        Reason::OverMax if pool.replicas.is_none() => Some(BudgetReason::OverMax),
        _ => None,
    }
}

/// A policy whose windows keep the pool closed.
pub(super) fn closing_policy(cluster: &Cluster, pool: &Pool, reason: BudgetReason, time: Timestamp) -> Option<Name> {
    policies_of(cluster, pool).find_map(|policy| {
        let windows = || policy.disruption.windows.iter().filter(|window| reason.is_among(&window.reasons));
        (windows().count() > 0 && !windows().any(|window| window.is_open(time))).then(|| policy.meta.name.clone())
    })
}

/// When it must go for its age, unless a policy makes that voluntary.
pub(super) fn forceful_expiry(cluster: &Cluster, claim: &Claim) -> Option<Timestamp> {
    let pool = claim.pool().and_then(|pool| cluster.pool(pool));
    let voluntary = pool.is_some_and(|pool| policies_of(cluster, pool).any(|it| it.disruption.voluntary_expiry));
    claim.spec.expire_after.filter(|_| !voluntary).map(|lifetime| claim.meta.created + lifetime)
}

impl Judge {
    pub(super) fn look_at(&self, cluster: &Cluster, node: &str) -> Look {
        let now = self.latest(cluster);
        Look {
            occupied: keeper(cluster, node, now).is_some(),
            protected: protector(cluster, node, false, now).is_some(),
            shut_out: self.shut_out_pod(cluster, node).is_some(),
        }
    }

    pub(super) fn judge_command(&mut self, cluster: &Cluster, command: &Command, clock: Timestamp) {
        let now = cluster.now;
        if self.rules_are_new(now) {
            return;
        }
        let budgeted: BTreeSet<_> =
            self.condemned.iter().filter(|(_, it)| it.budgeted).map(|(it, _)| it.clone()).collect();
        let pools: BTreeSet<&Name> =
            command.nodes.iter().filter(|node| budgeted.contains(&node.claim)).map(|node| &node.pool).collect();
        for pool in pools.into_iter().filter_map(|pool| cluster.pool(pool)) {
            let (Some(reason), name) = (budget_reason(command.reason, pool), &pool.meta.name) else { continue };
            let is_running = |claim: &&Claim| {
                let instance = claim.status.provider_id.as_ref().and_then(|id| cluster.ec2.instance(id));
                instance.is_some_and(|instance| instance.phase(now) < Phase::ShuttingDown)
            };
            let going = budgeted.iter().filter_map(|claim| cluster.claims.get(claim)).map(|claim| &**claim);
            let going = going.filter(|claim| claim.pool() == Some(name)).filter(is_running).count();
            let allowed = pool.budget(reason, claims_of(cluster, pool).count() as u32, clock);
            if going > allowed as usize {
                self.object(now, format!("pool {name} loses {going} nodes at once, and its budget allows {allowed}"));
            }
            if let Some(policy) = closing_policy(cluster, pool, reason, clock) {
                self.object(now, format!("pool {name} is disrupted outside the windows of NodePolicy {policy}"));
            }
        }
    }

    pub(super) fn judge_removal(&mut self, cluster: &Cluster, target: &Target) -> Option<String> {
        let claim = cluster.claim(target).filter(|claim| claim.meta.deleted.is_none())?;
        self.last_removal = cluster.now;
        if claim.spec.expire_after.is_some_and(|lifetime| claim.meta.created + lifetime <= self.latest(cluster)) {
            self.last_expiry = Some(cluster.now);
        }
        if let Some(violation) = self.judge_expiry(cluster, claim) {
            return Some(violation);
        }
        let node = node_of(cluster, claim).filter(|_| claim.is_initialized());
        let forced = node.is_none_or(|node| self.has_cause(cluster, claim, node));
        let Some(verdict) = self.condemned.get(&claim.meta.name).cloned() else {
            // A dead controller's last calls still arrive.
            let excused = forced || self.rules_are_new(cluster.now) || self.is_recent(self.crashed, cluster.now);
            return (!excused).then(|| format!("claim {} is deleted with no command and no cause", claim.meta.name));
        };
        if forced {
            return None;
        }
        if verdict.reason == Reason::Expired {
            self.last_expiry = Some(cluster.now);
        }
        self.removed.push((verdict.clone(), claim.meta.created));
        let node = &node?.meta.name;
        let pool = cluster.pool(&verdict.pool).filter(|_| !self.rules_are_new(cluster.now));
        self.judge_contents(cluster, claim, node, verdict.reason)
            .or_else(|| self.judge_minimum(cluster, pool?, node, &verdict))
            .or_else(|| self.judge_rate(cluster, pool?, &verdict))
    }

    /// Whether it goes with no regard for budgets.
    fn has_cause(&self, cluster: &Cluster, claim: &Claim, node: &Node) -> bool {
        let instance = claim.status.provider_id.as_ref().and_then(|id| cluster.ec2.instance(id));
        node.meta.deleted.is_some()
            || instance.is_none_or(|it| it.terminated.is_some() || self.interrupted.contains_key(&it.provider_id))
            || forceful_expiry(cluster, claim).is_some_and(|expiry| expiry <= self.latest(cluster))
            || self.may_repair(cluster, claim, node)
            || instance.is_some_and(|instance| self.seems_gone(cluster, instance))
    }

    /// Only a clock that is ahead can make it look too old to be missing from a list by chance.
    pub(super) fn seems_gone(&self, cluster: &Cluster, instance: &SimInstance) -> bool {
        self.unlisted.contains(&instance.provider_id)
            && instance.launched + LISTING_LAG <= self.latest(cluster)
            && cluster.nodes.get(instance.id()).is_some_and(|node| !node.ready)
    }

    fn may_repair(&self, cluster: &Cluster, claim: &Claim, node: &Node) -> bool {
        let peers = cluster.claims.values().filter(|peer| claim.pool().is_none() || peer.pool() == claim.pool());
        // Those that fell ill just now are not known to Tenon yet.
        let is_ill =
            |peer: &&Node| peer.ailment.as_ref().is_some_and(|it| !self.is_recent(Some(it.since), cluster.now));
        self.settings.gates.node_repair
            && node.ailment.as_ref().is_some_and(|ailment| ailment.tolerated_until() <= self.latest(cluster))
            && peers.clone().filter_map(|it| node_of(cluster, it)).filter(is_ill).count() <= peers.count().div_ceil(5)
    }

    /// What arrives after the last fresh read cannot be known, and gets an ordinary drain.
    fn judge_contents(&self, cluster: &Cluster, claim: &Claim, node: &Name, reason: Reason) -> Option<String> {
        let look = self.looks.get(node);
        let is_rolled =
            reason == Reason::Drifted || (reason == Reason::Expired && forceful_expiry(cluster, claim).is_none());
        let overrides_pods = is_rolled && claim.spec.termination_grace_period.is_some();
        let guarded = || self.guarded_pod(cluster, node, cluster.now).filter(|_| !overrides_pods);
        let obstacle = match reason {
            Reason::Empty => {
                keeper(cluster, node, self.latest(cluster)).filter(|_| look.is_none_or(|look| look.occupied))
            }
            // A static pool's replicas outrank the annotation.
            Reason::OverMax => None,
            _ => protector(cluster, node, overrides_pods, self.latest(cluster))
                .filter(|_| look.is_none_or(|look| look.protected))
                .map(|what| format!("{what} has do-not-disrupt"))
                .or_else(|| {
                    guarded().map(|pod| format!("the PodDisruptionBudget of pod {} allows no disruption", pod.name))
                })
                .or_else(|| look.filter(|look| look.shut_out).and_then(|_| self.shut_out_pod(cluster, node))),
        };
        obstacle.map(|obstacle| format!("node {node} is removed as {}, but {obstacle}", reason.as_str()))
    }

    fn judge_minimum(&self, cluster: &Cluster, pool: &Pool, node: &Name, verdict: &Verdict) -> Option<String> {
        let fewest = Some(fewest_nodes(cluster, pool)).filter(|fewest| *fewest > 0)?;
        // Nodes that were lost meanwhile are not this removal's fault.
        let lost = claims_of(cluster, pool).filter(|it| !self.condemned.contains_key(&it.meta.name));
        let lost = lost.filter(|it| self.is_recent(deleted_at(cluster, it), cluster.now));
        let deletes_first = policies_of(cluster, pool).any(|policy| policy.disruption.delete_first);
        let stands = |name| cluster.claims.get(name).is_some_and(|claim| claim.is_initialized());
        let is_replaced = !verdict.successors.is_empty() && verdict.successors.iter().all(stands);
        let excused = is_replaced || deletes_first && matches!(verdict.reason, Reason::Drifted | Reason::Expired);
        (!excused && staying(cluster, pool).count() + lost.count() <= fewest)
            .then(|| format!("removing node {node} takes pool {} below its minimum of {fewest}", pool.meta.name))
    }

    fn judge_rate(&self, cluster: &Cluster, pool: &Pool, verdict: &Verdict) -> Option<String> {
        // A rate that a step brought in knows nothing of what went before.
        let from = (verdict.since - RATE_PERIOD + self.clock_range.1 - self.clock_range.0)
            .max(self.edited.map_or(Timestamp(0), |edited| edited + self.lag));
        policies_of(cluster, pool).flat_map(|policy| &policy.disruption.rates).find_map(|rate| {
            let covers = |it: &Verdict| {
                it.budgeted && budget_reason(it.reason, pool).is_some_and(|it| it.is_among(&rate.reasons))
            };
            let earlier = self.removed.iter().map(|(it, _)| it).filter(|it| it.pool == verdict.pool && covers(it));
            let (lost, most) =
                (earlier.filter(|it| (from..=verdict.since).contains(&it.since)).count(), rate.nodes_per_hour);
            (covers(verdict) && lost > most as usize).then(|| {
                format!("pool {} loses {lost} nodes in an hour, and its rate budget allows {most}", verdict.pool)
            })
        })
    }

    /// The deadline is what lets a drain override PDBs, so it needs a ground of its own.
    pub(super) fn judge_deadline(&self, cluster: &Cluster, target: &Target, patch: &ClaimPatch) -> Option<String> {
        let deadline: Timestamp = patch.meta.annotations.get(keys::TERMINATION_TIMESTAMP)?.as_ref()?.parse().ok()?;
        let claim = cluster.claim(target)?;
        let node = node_of(cluster, claim)?;
        let granted =
            claim.meta.deleted.zip(claim.spec.termination_grace_period).map(|(deleted, grace)| deleted + grace);
        let notice = claim.status.provider_id.as_ref().and_then(|id| self.interrupted.get(id));
        let due = claim.meta.annotation(keys::TERMINATION_TIMESTAMP).and_then(|time| time.parse::<Timestamp>().ok());
        let justified = granted.is_some_and(|granted| granted <= deadline)
            || due.is_some_and(|due| due <= self.latest(cluster))
            || notice == Some(&Interruption::StatusCheckFailed)
            || self.may_repair(cluster, claim, node);
        (!justified).then(|| format!("node {} is given a deadline that nothing calls for", node.meta.name))
    }
}
