//! Whether a node may be removed as empty. The disruptor and the writer judge by these same functions.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use tenon_model::keys::condition;
use tenon_model::{BudgetReason, ClusterView, Host, Name, Node, Pdb, Pod, Timestamp};

use crate::machine::patches::managed_claim;
use crate::machine::terminator::drain::is_drainable;
use crate::message::{Churn, Command, Inspection, Reason};

pub(crate) enum Obstacle {
    /// It is not a running node of a pool.
    NoCandidate,
    /// A pod is on it or on its way, which needs no explaining.
    InUse(Churn),
    /// It is empty, and stays all the same.
    Blocked(String),
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoCandidate => f.write_str("the node stopped being a candidate"),
            Self::InUse(churn) => churn.fmt(f),
            Self::Blocked(reason) => f.write_str(reason),
        }
    }
}

/// What keeps a host, apart from budgets, the pool's minimum and `consolidateAfter`.
pub(crate) fn obstacle(view: &ClusterView, host: &Host, now: Timestamp) -> Option<Obstacle> {
    let running = managed_claim(host).is_some() && host.is_initialized() && !host.is_deleting();
    let pool = host.pool().and_then(|pool| view.pools.get(pool)).filter(|pool| pool.meta.deleted.is_none());
    let Some((node, pool)) = host.node.as_ref().zip(pool).filter(|(node, _)| running && !node.is_held()) else {
        return Some(Obstacle::NoCandidate);
    };
    if let Some(pod) = host.nominated.pods.keys().next() {
        return Some(Obstacle::InUse(Churn::PodNominated(pod.clone())));
    }
    let pods: Vec<_> = host.bound.pods.values().chain(host.preempting.pods.values()).collect();
    if let Some(obstacle) = in_the_way(node, &pods, |pod| view.pdbs_of(pod).collect(), now) {
        return Some(obstacle);
    }
    let name = &pool.meta.name;
    let reason = if view.pool_fault(pool).is_some() {
        format!("pool {name} is invalid")
    } else if pool.replicas.is_some() {
        return Some(Obstacle::NoCandidate);
    } else if pool.consolidate_after.is_none() {
        format!("pool {name} has consolidateAfter: Never")
    } else if view.buffer_hosts.contains(&host.id) {
        "it keeps room for a CapacityBuffer".to_owned()
    } else {
        return None;
    };
    Some(Obstacle::Blocked(reason))
}

/// What a fresh read found in the way.
pub(super) fn obstacle_in(inspection: &Inspection, now: Timestamp) -> Option<Obstacle> {
    let pods: Vec<_> = inspection.pods.iter().collect();
    in_the_way(&inspection.node, &pods, |pod| inspection.pdbs.iter().filter(|pdb| pdb.covers(pod)).collect(), now)
}

fn in_the_way<'a>(
    node: &Node,
    pods: &[&'a Arc<Pod>],
    pdbs_of: impl Fn(&'a Pod) -> Vec<&'a Arc<Pdb>>,
    now: Timestamp,
) -> Option<Obstacle> {
    if let Some(pod) = pods.iter().find(|pod| pod.is_reschedulable()) {
        let churn = if pod.node.is_some() { Churn::PodBound } else { Churn::PodNominated };
        return Some(Obstacle::InUse(churn(pod.name.clone())));
    }
    if node.refuses_disruption() {
        return Some(Obstacle::Blocked(Churn::DoNotDisrupt(None).to_string()));
    }
    pods.iter().filter(|pod| pod.is_active()).find_map(|&pod| {
        if pod.refuses_disruption(now) {
            return Some(Obstacle::Blocked(Churn::DoNotDisrupt(Some(pod.name.clone())).to_string()));
        }
        let reason = match pdbs_of(pod).as_slice() {
            _ if !is_drainable(pod) => return None,
            [pdb] if pdb.disruptions_allowed <= 0 && (pod.ready || !pdb.always_allow_unhealthy) => {
                format!("PodDisruptionBudget {} allows no eviction of pod {}", pdb.name, pod.name)
            }
            [_, _, ..] => format!("pod {} is under several PodDisruptionBudgets", pod.name),
            _ => return None,
        };
        Some(Obstacle::Blocked(reason))
    })
}

#[derive(Default)]
struct Tally {
    /// Neither being deleted nor picked by a command. Launching ones count.
    staying: u32,
    /// Initialized, with an instance that is not terminating.
    running: u32,
    /// Those of `running` that are NotReady or leaving.
    unavailable: u32,
}

/// How many more nodes each pool can lose.
pub(super) struct Allowances<'a> {
    view: &'a ClusterView,
    now: Timestamp,
    pools: BTreeMap<&'a Name, Tally>,
}

impl<'a> Allowances<'a> {
    pub fn new(view: &'a ClusterView, now: Timestamp) -> Self {
        let mut pools = BTreeMap::<_, Tally>::new();
        for host in view.hosts.values() {
            let Some((claim, pool)) = host.claim.as_ref().zip(host.pool()) else { continue };
            let tally = pools.entry(pool).or_default();
            tally.staying += u32::from(!host.is_leaving());
            if host.is_initialized() && !claim.status.conditions.is_true(condition::INSTANCE_TERMINATING) {
                tally.running += 1;
                tally.unavailable += u32::from(host.is_leaving() || host.node.as_ref().is_some_and(|node| !node.ready));
            }
        }
        Self { view, now, pools }
    }

    /// Takes one node from a pool's allowance, or says why there is none left.
    pub fn take(&mut self, name: &Name, reason: Reason) -> Result<(), String> {
        let Some((pool, tally)) = self.view.pools.get(name).zip(self.pools.get_mut(name)) else {
            return Err(format!("pool {name} is gone"));
        };
        let floor = pool.replicas.unwrap_or_else(|| self.view.node_bounds(pool).0);
        if tally.staying <= floor {
            return Err(format!("pool {name} is at its minimum of {floor}"));
        }
        // Scaling a static pool down is what its owner asked for, so budgets do not hold it back.
        if reason == Reason::Empty && tally.unavailable >= pool.budget(BudgetReason::Empty, tally.running, self.now) {
            return Err(format!("the disruption budgets of pool {name} allow no more nodes now"));
        }
        tally.staying -= 1;
        tally.unavailable += 1;
        Ok(())
    }
}

/// Why a command cannot start in this view.
pub(crate) fn conflict(view: &ClusterView, command: &Command, now: Timestamp) -> Option<String> {
    let mut allowances = Allowances::new(view, now);
    command.nodes.iter().find_map(|node| {
        let Some(host) = view.host_of_claim(&node.claim).filter(|host| !host.is_leaving()) else {
            return Some(format!("node {} is already going", node.name));
        };
        let obstacle = obstacle(view, host, now).filter(|_| command.reason == Reason::Empty);
        let obstacle = obstacle.map(|obstacle| format!("node {}: {obstacle}", node.name));
        obstacle.or_else(|| allowances.take(&node.pool, command.reason).err())
    })
}

/// Why a tainted node's claim cannot be deleted in this view.
pub(crate) fn last_objection(view: &ClusterView, claim: &Name, now: Timestamp) -> Option<String> {
    let Some(host) = view.host_of_claim(claim) else { return Some(Obstacle::NoCandidate.to_string()) };
    obstacle(view, host, now).map(|obstacle| obstacle.to_string()).or_else(|| {
        // The minimum may have been raised, or the budget closed, while the taint settled.
        let name = host.pool()?;
        let pool = view.pools.get(name)?;
        let tally = Allowances::new(view, now).pools.remove(name)?;
        let floor = view.node_bounds(pool).0;
        if tally.staying < floor {
            return Some(format!("pool {name} needs it for its minimum of {floor}"));
        }
        let closed = pool.budget(BudgetReason::Empty, tally.running, now) == 0;
        closed.then(|| format!("the disruption budgets of pool {name} allow no nodes now"))
    })
}
