//! What protects one node from a voluntary disruption. The disruptor and the writer judge by the same functions.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;

use tenon_model::{
    ClusterView, ConsolidationPolicy, DisruptionMode, Host, KeepCause, Node, ObjectName, Pdb, Pod, Pool, Timestamp,
};

use super::coverage::Coverage;
use super::expiry::Expiry;
use crate::machine::patches::managed_claim;
use crate::machine::terminator::drain::is_drainable;
use crate::message::{Churn, Inspection, Reason};

/// Why a node stays that would otherwise go.
#[derive(Clone)]
pub(super) struct Block {
    pub cause: KeepCause,
    pub reason: String,
}

impl Block {
    pub fn new(cause: KeepCause, reason: impl ToString) -> Self {
        Self { cause, reason: reason.to_string() }
    }
}

pub(super) enum Obstacle {
    /// It is not a running node of a pool, or the reason does not apply to it.
    NoCandidate,
    /// A pod is on its way to it, or on it where it should be empty. That needs no explaining.
    InUse(Churn),
    Blocked(Block),
}

impl Obstacle {
    /// A pod that is planned for the node can take long to come if its own drain is held up, so that needs saying.
    pub fn awaited_pod(&self, view: &ClusterView, now: Timestamp) -> Option<Block> {
        let Self::InUse(Churn::PodNominated(name)) = self else { return None };
        let pod = view.pods.get(name).filter(|pod| pod.deleted.is_none())?;
        let node = pod.node.as_ref()?;
        let cause = match view.pdbs_of(pod).next() {
            Some(_) => KeepCause::Pdb,
            None => pod.refuses_disruption(now).then_some(KeepCause::Annotation)?,
        };
        Some(Block::new(cause, format!("it keeps room for pod {name}, which has yet to leave node {node}")))
    }

    pub fn is_pdb(&self) -> bool {
        matches!(self, Self::Blocked(Block { cause: KeepCause::Pdb, .. }))
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoCandidate => f.write_str("the node stopped being a candidate"),
            Self::InUse(churn) => churn.fmt(f),
            Self::Blocked(block) => f.write_str(&block.reason),
        }
    }
}

pub(super) fn is_empty(host: &Host) -> bool {
    host.bound.counts.reschedulable == 0 || (host.is_out_of_service() && movers(host).next().is_none())
}

/// Without a kubelet, a StatefulSet's pod stays terminating until its node has gone, so it cannot be what keeps it.
fn must_move(pod: &Pod, node: Option<&Node>) -> bool {
    pod.is_reschedulable() && (pod.deleted.is_none() || node.is_none_or(|node| node.ready))
}

/// The pods that need another node if this one goes.
pub(super) fn movers(host: &Host) -> impl Iterator<Item = &Arc<Pod>> {
    host.bound.pods.values().filter(|pod| must_move(pod, host.node.as_deref()))
}

/// Why no view can be trusted with a disruption now.
pub(super) fn doubt(view: &ClusterView, journal_failed: bool) -> Option<Block> {
    let stale = view.stale.iter().next().map(|kind| format!("the watch of {kind} is broken, so the view may be stale"));
    let reason = journal_failed.then(|| "the journal cannot be written".to_owned()).or(stale)?;
    Some(Block::new(KeepCause::Unsure, reason))
}

/// Judges the hosts of one view.
pub(super) struct Examiner<'a> {
    view: &'a ClusterView,
    now: Timestamp,
    coverage: Coverage<'a>,
    /// [`stopping_beside`] any host that is not leaving itself.
    stopping: OnceCell<Stopping<'a>>,
}

impl<'a> Examiner<'a> {
    pub fn new(view: &'a ClusterView, now: Timestamp) -> Self {
        Self { view, now, coverage: Coverage::new(view), stopping: OnceCell::new() }
    }

    /// It judges alike. It is slower to make, and much faster for each host.
    pub fn of_every_host(view: &'a ClusterView, now: Timestamp) -> Self {
        Self { view, now, coverage: Coverage::indexed(view), stopping: OnceCell::new() }
    }

    /// What keeps a host, apart from its pool's allowance and `consolidateAfter`.
    pub fn obstacle(&mut self, host: &'a Host, reason: Reason) -> Option<Obstacle> {
        let view = self.view;
        let running = managed_claim(host).is_some() && host.is_initialized() && !host.is_deleting();
        let pool = host.pool().and_then(|pool| view.pools.get(pool)).filter(|pool| pool.meta.deleted.is_none());
        let Some((node, pool)) = host.node.as_ref().zip(pool).filter(|_| running && !host.is_held()) else {
            return Some(Obstacle::NoCandidate);
        };
        if !self.applies(host, pool, reason) {
            return Some(Obstacle::NoCandidate);
        }
        let mut arriving = host.nominated.pods.values().chain(host.preempting.pods.values());
        if let Some(pod) = arriving.find(|pod| !pod.belongs_to_node()) {
            return Some(Obstacle::InUse(Churn::PodNominated(pod.name.clone())));
        }
        if reason == Reason::Empty
            && let Some(pod) = movers(host).next()
        {
            return Some(Obstacle::InUse(Churn::PodBound(pod.name.clone())));
        }
        if let Some(setting) = forbidding_setting(view, pool, reason) {
            return Some(Obstacle::Blocked(Block::new(KeepCause::Setting, setting)));
        }
        if reason.is_consolidation() && view.buffer_hosts.contains(&host.id) && is_empty(host) {
            return Some(Obstacle::Blocked(Block::new(KeepCause::Buffer, "it keeps room for a CapacityBuffer")));
        }
        let may_protect = host.bound.counts.annotated > 0 || self.coverage.may_hold(node);
        let pods = (may_protect && !outranks_pods(view, host, reason)).then(|| host.bound.pods.values());
        let stopping = || {
            let count = || stopping_beside(view, node);
            if host.is_leaving() { count() } else { self.stopping.get_or_init(count).clone() }
        };
        let pods = pods.into_iter().flatten();
        protection(view, node, pods, |pod| self.coverage.of(pod), stopping, self.now).map(Obstacle::Blocked)
    }

    fn applies(&self, host: &Host, pool: &Pool, reason: Reason) -> bool {
        match reason {
            Reason::Empty | Reason::Underutilized => pool.replicas.is_none(),
            Reason::Drifted => host.is_drifted(),
            Reason::Expired => Expiry::of(self.view, host).is_some_and(|expiry| expiry.is_due(self.now)),
            Reason::OverMax => true,
            Reason::Interrupted | Reason::Unhealthy | Reason::Deleted => false,
        }
    }
}

/// A `terminationGracePeriod` says that pods may delay a rollout, and not stop it. Ahead of a forceful expiry it
/// does not, or pods would have less time than `expireAfter` and the grace period promise them.
pub(super) fn outranks_pods(view: &ClusterView, host: &Host, reason: Reason) -> bool {
    let has_expired = || Expiry::of(view, host).is_some_and(|expiry| expiry.deadline.is_none());
    (reason == Reason::Drifted || (reason == Reason::Expired && has_expired()))
        && host.claim.as_ref().is_some_and(|claim| claim.spec.termination_grace_period.is_some())
}

fn forbidding_setting(view: &ClusterView, pool: &Pool, reason: Reason) -> Option<String> {
    let name = &pool.meta.name;
    if let Some(fault) = view.pool_fault(pool) {
        return Some(format!("pool {name} is invalid: {fault}"));
    }
    // What could not be read may have been a window or a rate.
    if let Some((policy, fault)) = view.policies_of(pool).find_map(|it| Some((&it.meta.name, it.invalid.as_ref()?))) {
        return Some(format!("NodePolicy {policy} is invalid: {fault}"));
    }
    match view.settings.disruption {
        DisruptionMode::Off => Some("the controller runs with --disruption off".to_owned()),
        DisruptionMode::Empty if reason != Reason::Empty => {
            Some("the controller runs with --disruption empty".to_owned())
        }
        _ if reason.is_consolidation() && pool.consolidate_after.is_none() => {
            Some(format!("pool {name} has consolidateAfter: Never"))
        }
        _ if reason == Reason::Underutilized && pool.consolidation_policy == ConsolidationPolicy::WhenEmpty => {
            Some(format!("pool {name} has consolidationPolicy: WhenEmpty"))
        }
        _ => None,
    }
}

/// What a fresh read found in the way. `expected` tells the pods that the command knows of.
pub(super) fn obstacle_in(
    view: &ClusterView,
    inspection: &Inspection,
    expected: impl Fn(&Pod) -> bool,
    outranks_pods: bool,
    now: Timestamp,
) -> Option<Obstacle> {
    if let Some(pod) = inspection.pods.iter().find(|pod| must_move(pod, Some(&inspection.node)) && !expected(pod)) {
        let churn = if pod.node.is_some() { Churn::PodBound } else { Churn::PodNominated };
        return Some(Obstacle::InUse(churn(pod.name.clone())));
    }
    let pdbs_of = |pod| inspection.pdbs.iter().map(|pdb| &**pdb).filter(|pdb| pdb.covers(pod)).collect();
    let pods = inspection.pods.iter().filter(|_| !outranks_pods);
    protection(view, &inspection.node, pods, pdbs_of, || stopping_beside(view, &inspection.node), now)
        .map(Obstacle::Blocked)
}

fn protection<'a, 'v>(
    view: &ClusterView,
    node: &Node,
    pods: impl Iterator<Item = &'a Arc<Pod>>,
    mut pdbs_of: impl FnMut(&'a Pod) -> Rc<[&'a Pdb]>,
    stopping: impl FnOnce() -> Stopping<'v>,
    now: Timestamp,
) -> Option<Block> {
    if node.refuses_disruption() {
        return Some(Block::new(KeepCause::Annotation, Churn::DoNotDisrupt(None)));
    }
    let mut exhausted = BTreeSet::new();
    let mut overlapping = None;
    let mut tolerating = BTreeMap::<_, (i32, &Pdb)>::new();
    for pod in pods.filter(|pod| pod.is_active()) {
        if pod.refuses_disruption(now) {
            return Some(Block::new(KeepCause::Annotation, Churn::DoNotDisrupt(Some(pod.name.clone()))));
        }
        match &*pdbs_of(pod) {
            [] => {}
            [pdb] if pdb.disruptions_allowed > 0 && pod.ready && pod.tolerates_drain() => {
                tolerating.entry(&pdb.name).or_insert((0, *pdb)).0 += 1;
            }
            [pdb] if pdb.disruptions_allowed > 0 || (!pod.ready && pdb.always_allow_unhealthy) => {}
            _ if !is_drainable(pod) && !pod.tolerates_drain() => {}
            [pdb] if !pdb.never_allows && is_drainable(pod) && view.can_surge(pod) => {}
            [pdb] => _ = exhausted.insert(&pdb.name),
            pdbs => {
                let names = list(pdbs.iter().map(|pdb| &pdb.name));
                overlapping.get_or_insert(format!("pod {} is under several PodDisruptionBudgets: {names}", pod.name));
            }
        }
    }
    let exhausted = match (exhausted.len(), list(exhausted.into_iter())) {
        (0, _) => None,
        (1, name) => Some(format!("PodDisruptionBudget {name} allows no eviction")),
        (_, names) => Some(format!("PodDisruptionBudgets {names} allow no eviction")),
    };
    let reason = overlapping.or(exhausted).or_else(|| too_many_at_once(tolerating.into_values().collect(), stopping));
    reason.map(|reason| Block::new(KeepCause::Pdb, reason))
}

/// By PDB: the pods that tolerate the taint on leaving nodes.
type Stopping<'a> = BTreeMap<&'a ObjectName, i32>;

fn stopping_beside<'a>(view: &'a ClusterView, node: &Node) -> Stopping<'a> {
    let hosts = view.hosts.values().map(|host| &**host);
    view.tolerating_pods(hosts.filter(|host| host.is_leaving() && *host.name() != node.meta.name))
}

/// Pods that tolerate the taint stop together, so a PDB must allow for all of them, and for those of other leaving nodes.
fn too_many_at_once<'v>(own: Vec<(i32, &Pdb)>, stopping: impl FnOnce() -> Stopping<'v>) -> Option<String> {
    let others = (!own.is_empty()).then(stopping)?;
    let stopped = |pods: i32, pdb: &Pdb| pods + others.get(&pdb.name).copied().unwrap_or(0);
    let (_, pdb) = own.iter().find(|(pods, pdb)| stopped(*pods, pdb) > pdb.disruptions_allowed)?;
    let name = &pdb.name;
    Some(format!(
        "pods that tolerate the disruption taint would stop together, more than PodDisruptionBudget {name} allows"
    ))
}

fn list<'a>(names: impl Iterator<Item = &'a ObjectName>) -> String {
    names.map(ToString::to_string).collect::<Vec<_>>().join(", ")
}
