//! The invariants. They are judged on the simulated world as it is, not on Tenon's view of it.

mod conduct;
mod convergence;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use tenon_actors::message::{Command, CommandOutcome, Decision, Reason};
use tenon_model::{BudgetReason, Claim, Duration, Name, ObjectName, Pod, Pool, Settings, Timestamp};

use crate::cluster::Cluster;
use crate::ec2::Phase;
use crate::scenario::START;

/// One fault tends to repeat, and its first cases tell all there is.
const MOST_VIOLATIONS: usize = 100;

pub(crate) struct Judge {
    pub violations: Vec<String>,
    settings: Settings,
    /// How far behind the world Tenon may be.
    lag: Duration,
    /// When a step last changed a manifest.
    edited: Option<Timestamp>,
    /// Claims that a voluntary command is removing.
    condemned: BTreeMap<Name, Reason>,
    /// By Node: whether the last fresh read showed something that keeps it.
    inspections: BTreeMap<Name, bool>,
    /// By claim UID.
    provider_ids: BTreeMap<Name, Name>,
    waiting_reasons: BTreeMap<ObjectName, Name>,
    unmet_floors: BTreeSet<Name>,
    /// When each node that was removed as empty had been launched.
    emptied: Vec<Timestamp>,
    last_removal: Timestamp,
}

impl Judge {
    pub fn new(settings: Settings, lag: Duration) -> Self {
        Self {
            violations: Vec::new(),
            settings,
            lag,
            edited: None,
            condemned: BTreeMap::new(),
            inspections: BTreeMap::new(),
            provider_ids: BTreeMap::new(),
            waiting_reasons: BTreeMap::new(),
            unmet_floors: BTreeSet::new(),
            emptied: Vec::new(),
            last_removal: START,
        }
    }

    pub fn object(&mut self, now: Timestamp, violation: String) {
        if self.violations.len() < MOST_VIOLATIONS {
            self.violations.push(format!("at {}: {violation}", now.whole_seconds() - START));
        }
    }

    pub fn note_edit(&mut self, now: Timestamp) {
        self.edited = Some(now);
    }

    /// Whether Tenon may not have seen the last edit yet.
    fn rules_are_new(&self, now: Timestamp) -> bool {
        self.edited.is_some_and(|edited| now <= edited + self.lag)
    }

    /// Commands end with their epoch, unless they have deleted their claim.
    pub fn note_crash(&mut self, cluster: &Cluster) {
        self.condemned.retain(|claim, _| cluster.claims.get(claim).is_some_and(|claim| claim.meta.deleted.is_some()));
    }

    pub fn hear(&mut self, cluster: &Cluster, decision: &Decision) {
        match decision {
            Decision::PodsWaiting { pods, reason } => {
                self.waiting_reasons.extend(pods.iter().map(|pod| (pod.clone(), reason.clone())));
            }
            Decision::Provisioned(provision) => {
                for pod in provision.nominations.iter().flat_map(|(_, pods)| pods) {
                    self.waiting_reasons.remove(pod);
                }
            }
            Decision::FloorUnmet { pool, .. } => drop(self.unmet_floors.insert(pool.clone())),
            Decision::CommandStarted(command) => {
                self.condemned.extend(command.nodes.iter().map(|node| (node.claim.clone(), command.reason)));
                self.check_budgets(cluster, command);
            }
            Decision::NodeRolledBack { claim, .. } | Decision::NodeGone { claim, .. } => {
                self.condemned.remove(claim);
            }
            Decision::CommandEnded(command) if command.outcome != CommandOutcome::Succeeded => {
                for node in &command.nodes {
                    self.condemned.remove(&node.claim);
                }
            }
            _ => {}
        }
    }

    fn check_budgets(&mut self, cluster: &Cluster, command: &Command) {
        let now = cluster.now;
        let reason = match command.reason {
            _ if self.rules_are_new(now) => return,
            Reason::Empty => BudgetReason::Empty,
            Reason::Underutilized => BudgetReason::Underutilized,
            Reason::Drifted => BudgetReason::Drifted,
            _ => return,
        };
        let pools: BTreeSet<&Name> = command.nodes.iter().map(|node| &node.pool).collect();
        for pool in pools.into_iter().filter_map(|pool| cluster.pool(pool)) {
            let is_running = |claim: &&Claim| {
                let instance = claim.status.provider_id.as_ref().and_then(|id| cluster.ec2.instance(id));
                instance.is_some_and(|instance| instance.phase(now) < Phase::ShuttingDown)
            };
            let going = claims_of(cluster, pool).filter(is_running);
            let going = going.filter(|claim| self.condemned.contains_key(&claim.meta.name)).count();
            let allowed = pool.budget(reason, claims_of(cluster, pool).count() as u32, now);
            if going > allowed as usize {
                let pool = &pool.meta.name;
                self.object(now, format!("pool {pool} loses {going} nodes at once, and its budget allows {allowed}"));
            }
        }
    }

    /// Why a pod has no node, if there is a standing reason.
    pub fn reason_for(&self, pod: &Pod) -> Option<String> {
        if pod.gated {
            Some("it has scheduling gates".to_owned())
        } else if let Some(scheduler) = &pod.shape.scheduler {
            Some(format!("it waits for scheduler {scheduler}, which is not simulated"))
        } else {
            self.waiting_reasons.get(&pod.name).map(ToString::to_string)
        }
    }
}

fn claims_of<'a>(cluster: &'a Cluster, pool: &'a Pool) -> impl Iterator<Item = &'a Claim> {
    cluster.claims.values().map(|claim| &**claim).filter(|claim| claim.pool() == Some(&pool.meta.name))
}

fn staying<'a>(cluster: &'a Cluster, pool: &'a Pool) -> impl Iterator<Item = &'a Claim> {
    claims_of(cluster, pool).filter(|claim| claim.meta.deleted.is_none())
}

fn most_nodes(cluster: &Cluster, pool: &Pool) -> Option<usize> {
    let of_policies = cluster.policies().filter(|policy| policy.selects(pool)).filter_map(|policy| policy.max_replicas);
    let limit = pool.limits.get(Pool::NODES).map(|nodes| usize::try_from(*nodes).unwrap_or(0));
    of_policies.map(|most| most as usize).chain(limit).min()
}

fn fewest_nodes(cluster: &Cluster, pool: &Pool) -> usize {
    let of_policies = cluster.policies().filter(|policy| policy.selects(pool)).filter_map(|policy| policy.min_replicas);
    let fewest = pool.replicas.or(of_policies.max()).unwrap_or(0) as usize;
    fewest.min(most_nodes(cluster, pool).unwrap_or(usize::MAX))
}
