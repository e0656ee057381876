//! Slows the launches for a pod that fresh nodes keep failing, whatever the cause, and likewise those of a pool whose
//! empty nodes never initialize.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tenon_model::keys::{self, condition};
use tenon_model::{
    Claim, ClusterView, Duration, Host, HostId, Name, ObjectName, OfferingKey, Plan, PodPhase, Timestamp,
};

use crate::machine::Step;
use crate::machine::desk::doubled;
use crate::machine::launcher::LAUNCH_TIMEOUT;
use crate::message::Provision;

/// Of the pool's event and of its condition.
pub(super) const REASON: &str = "LaunchBackoff";
/// What a node that served nobody counts for. One that other pods took was not in vain, and counts for 1.
const FAILURE_WEIGHT: u32 = 3;
/// From this weight on, launches wait.
const BACKOFF_WEIGHT: u32 = 2 * FAILURE_WEIGHT;
const FIRST_BACKOFF: Duration = Duration::minutes(1);
const MAX_BACKOFF: Duration = Duration::minutes(30);
/// How long the failures of a pod that has gone pass to the new pods of its workload.
const SUCCESSION: Duration = Duration::minutes(2);

#[derive(Clone, Serialize, Deserialize)]
struct Failure {
    pool: Name,
    offering: Option<OfferingKey>,
    cause: Name,
    weight: u32,
    time: Timestamp,
}

impl Failure {
    fn of(host: &Host, cause: &str, weight: u32, time: Timestamp) -> Self {
        let (pool, offering) = (host.pool().cloned().unwrap_or_default(), host.offering().cloned());
        Self { pool, offering, cause: format!("node {} {cause}", host.name()).into(), weight, time }
    }
}

/// The failures so far.
#[derive(Clone, Serialize, Deserialize)]
struct Streak {
    last: Failure,
    nodes: u32,
    weight: u32,
    offerings: BTreeSet<OfferingKey>,
    until: Timestamp,
    /// The next plan is to avoid `offerings`.
    differs: bool,
}

impl Streak {
    fn after(earlier: Option<Self>, last: Failure) -> Self {
        let (nodes, weight, mut offerings) = earlier.map(|it| (it.nodes, it.weight, it.offerings)).unwrap_or_default();
        let weight = weight.saturating_add(last.weight);
        offerings.extend(last.offering.clone());
        let doublings = weight.checked_sub(BACKOFF_WEIGHT).map(|over| over / FAILURE_WEIGHT);
        let wait = doublings.map(|doublings| doubled(FIRST_BACKOFF, doublings, MAX_BACKOFF));
        let until = last.time + wait.unwrap_or_default();
        Self { last, nodes: nodes.saturating_add(1), weight, offerings, until, differs: wait.is_some() }
    }

    fn backs_off(&self) -> bool {
        self.weight >= BACKOFF_WEIGHT
    }

    fn describe(&self, whom: &str) -> Name {
        let (nodes, cause, until) = (self.nodes, &self.last.cause, self.until.whole_seconds());
        format!("launches for {whom} back off until {until}, since {nodes} in a row have failed: {cause}").into()
    }
}

/// A pod that a node was launched for, until it runs.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Attempt {
    claim: Name,
    /// It counts only once a plan wants yet another node, since the pod may still land somewhere.
    failure: Option<Box<Failure>>,
    streak: Option<Box<Streak>>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Backoffs {
    pods: BTreeMap<ObjectName, Attempt>,
    /// By workload: the attempt of a pod that has gone without running, and when it went.
    predecessors: BTreeMap<ObjectName, (Attempt, Timestamp)>,
    /// For the nodes of minimums and buffers, which have no pod.
    pools: BTreeMap<Name, Streak>,
}

/// Pods that now wait, and why.
pub(super) struct Delayed {
    pub pods: Vec<ObjectName>,
    pub pool: Name,
    pub reason: Name,
}

fn wants_empty_nodes(view: &ClusterView, pool: &Name) -> bool {
    view.pools.get(pool).is_some_and(|pool| view.node_bounds(pool).0 > 0 || !view.buffers.is_empty())
}

fn why_it_ended(old: &Host, new: Option<&Host>) -> String {
    let claim = new.unwrap_or(old).claim.as_deref();
    let stage = |kind| claim.and_then(|claim| claim.status.conditions.get(kind));
    match (claim.and_then(|claim| claim.meta.annotation(keys::REMOVAL)), stage(condition::INITIALIZED)) {
        (Some("expired"), _) => "reached its expireAfter before a pod could run".to_owned(),
        (Some(cause), _) => format!("was removed as {cause} before a pod could run"),
        (None, Some(stage)) if !old.is_initialized() => format!("did not initialize: {}", stage.message),
        (None, _) if !old.claim.as_ref().is_some_and(|it| it.is_launched()) => "was not launched in time".to_owned(),
        (None, _) => "was deleted before a pod could run".to_owned(),
    }
}

impl Backoffs {
    pub fn note_launches(&mut self, provision: &Provision, view: &ClusterView) {
        let is_fresh = |id: &HostId| view.hosts.get(id).is_some_and(|host| !host.is_initialized());
        for (host, pods) in provision.nominations.iter().filter(|(host, _)| is_fresh(host)) {
            for pod in pods {
                self.pods.entry(pod.clone()).or_default().claim = host.name().clone();
            }
        }
    }

    /// Gives the pool and the reason if the pool's launches of empty nodes now back off.
    pub fn note_host(&mut self, id: &HostId, step: &Step) -> Option<(Name, Name)> {
        let (old, new) = (step.before.hosts.get(id)?, step.view.hosts.get(id).map(|host| &**host));
        // A lack of capacity ends a claim at once, and has a backoff of its own.
        let was_tried = |claim: &&Arc<Claim>| claim.is_launched() || step.now >= claim.meta.created + LAUNCH_TIMEOUT;
        let (claim, pool) = old.claim.as_ref().filter(was_tried).zip(old.pool())?;
        if !old.is_initialized() && new.is_some_and(Host::is_initialized) {
            self.pools.remove(pool);
        }
        let has_ended = |host: &Host| host.is_deleting() || host.is_stalled();
        if has_ended(old) || !new.is_none_or(has_ended) || old.is_initialized() && !old.is_settling() {
            return None;
        }
        let failure = Failure::of(old, &why_it_ended(old, new), FAILURE_WEIGHT, step.now);
        for pod in old.nominated.pods.keys().chain(old.bound.pods.keys()) {
            self.fail(pod, old, || failure.clone());
        }
        // Nodes that were launched together fail together, and count as one try.
        let is_new_try = self.pools.get(pool).is_none_or(|it| claim.meta.created >= it.last.time.whole_seconds());
        let is_empty = old.nominated.pods.is_empty() && old.bound.counts.reschedulable == 0;
        if old.is_initialized() || !is_empty || !is_new_try || !wants_empty_nodes(step.view, pool) {
            return None;
        }
        let streak = Streak::after(self.pools.remove(pool), failure);
        let reason = streak.backs_off().then(|| (pool.clone(), streak.describe("its minimum and its buffers")));
        self.pools.insert(pool.clone(), streak);
        reason
    }

    /// These pods did not land on the open nodes that they were planned for.
    pub fn note_stranded(&mut self, pods: &[ObjectName], step: &Step) {
        let view = step.before;
        for pod in pods.iter().filter_map(|name| view.pods.get(name)).filter(|pod| pod.node.is_none()) {
            let Some(host) = view.nominations.get(&pod.name).and_then(|it| view.hosts.get(&it.host)) else { continue };
            self.fail(&pod.name, host, || match host.bound.counts.reschedulable {
                0 => {
                    let why = tenon_planner::fits(view, pod, host).err();
                    let why = why.unwrap_or_else(|| "its scheduler did not put it there".to_owned());
                    Failure::of(host, &format!("did not take the pod: {why}"), FAILURE_WEIGHT, step.now)
                }
                _ => Failure::of(host, "was taken by other pods", 1, step.now),
            });
        }
    }

    fn fail(&mut self, pod: &ObjectName, host: &Host, failure: impl FnOnce() -> Failure) {
        if let Some(attempt) = self.pods.get_mut(pod).filter(|attempt| attempt.claim == *host.id.name()) {
            attempt.failure = Some(Box::new(failure()));
        }
    }

    /// True if a backoff has ended with it.
    pub fn note_pod(&mut self, name: &ObjectName, step: &Step) -> bool {
        if self.pods.is_empty() && self.predecessors.is_empty() {
            return false;
        }
        self.predecessors.retain(|_, (_, time)| step.now < *time + SUCCESSION);
        let (old, new) = (step.before.pods.get(name), step.view.pods.get(name));
        let same = new.filter(|new| old.is_some_and(|old| old.uid == new.uid));
        let has_run = same.is_some_and(|pod| pod.phase != PodPhase::Pending);
        let mut backed_off = false;
        if let Some(old) = old.filter(|_| has_run || !same.is_some_and(|pod| pod.is_active()))
            && let Some(attempt) = self.pods.remove(name).filter(|it| it.failure.is_some() || it.streak.is_some())
        {
            backed_off = attempt.streak.as_ref().is_some_and(|streak| streak.backs_off());
            if has_run {
                self.predecessors.remove(&old.workload());
            } else {
                self.predecessors.insert(old.workload(), (attempt, step.now));
            }
        }
        if let Some(new) = new.filter(|new| same.is_none() && new.node.is_none() && !self.predecessors.is_empty())
            && let Some((attempt, _)) = self.predecessors.get(&new.workload())
        {
            let claim = step.view.nominations.get(name).map(|it| it.host.name().clone()).unwrap_or_default();
            self.pods.insert(name.clone(), Attempt { claim, ..attempt.clone() });
        }
        backed_off
    }

    /// Somebody may have mended the cause, so each may try once more at once.
    pub fn note_rule_change(&mut self, now: Timestamp) {
        let of_pods = self.pods.values_mut().filter_map(|attempt| attempt.streak.as_deref_mut());
        of_pods.chain(self.pools.values_mut()).for_each(|streak| streak.until = streak.until.min(now));
    }

    /// Counts the failures of the pods that the plan wants new nodes for, and gives those that must wait now.
    pub fn screen(&mut self, plan: &Plan) -> Vec<Delayed> {
        let mut delayed = BTreeMap::<_, Vec<_>>::new();
        for pod in plan.nodes.iter().flat_map(|node| &node.pods) {
            let Some(attempt) = self.pods.get_mut(pod) else { continue };
            let Some(failure) = attempt.failure.take() else { continue };
            let streak = Streak::after(attempt.streak.take().map(|it| *it), *failure);
            if streak.backs_off() {
                delayed.entry((streak.last.pool.clone(), streak.describe("the pod"))).or_default().push(pod.clone());
            }
            attempt.streak = Some(Box::new(streak));
        }
        delayed.into_iter().map(|((pool, reason), pods)| Delayed { pods, pool, reason }).collect()
    }

    /// Takes out the pods that must wait, and gives the time at which the first of them, or of the pools, may go on.
    pub fn hold_back(&self, pods: &mut Vec<ObjectName>, now: Timestamp) -> Option<Timestamp> {
        let mut next = self.pools.values().map(|streak| streak.until).filter(|until| now < *until).min();
        pods.retain(|pod| {
            let until = self.pods.get(pod).and_then(|it| Some(it.streak.as_ref()?.until)).filter(|until| now < *until);
            next = next.into_iter().chain(until).min();
            until.is_none()
        });
        next
    }

    /// Those of the pods whose wait has just ended, and the offerings that have failed them.
    pub fn take_retries(&mut self, pods: &[ObjectName]) -> (Vec<ObjectName>, Vec<OfferingKey>) {
        let (mut retries, mut offerings) = (Vec::new(), BTreeSet::new());
        for pod in pods {
            if let Some(streak) = self.pods.get_mut(pod).and_then(|it| it.streak.as_mut()).filter(|it| it.differs) {
                streak.differs = false;
                retries.push(pod.clone());
                offerings.extend(streak.offerings.iter().cloned());
            }
        }
        (retries, offerings.into_iter().collect())
    }

    pub fn holds_empty_nodes(&self, pool: &Name, now: Timestamp) -> bool {
        self.pools.get(pool).is_some_and(|streak| now < streak.until)
    }

    /// By pool: why launches back off.
    pub fn by_pool(&mut self, view: &ClusterView) -> BTreeMap<Name, Name> {
        self.pools.retain(|pool, _| wants_empty_nodes(view, pool));
        let mut reasons = BTreeMap::new();
        for (pod, attempt) in &self.pods {
            if let Some(streak) = attempt.streak.as_ref().filter(|streak| streak.backs_off()) {
                reasons.entry(streak.last.pool.clone()).or_insert_with(|| streak.describe(&format!("pod {pod}")));
            }
        }
        for (pool, streak) in self.pools.iter().filter(|(_, streak)| streak.backs_off()) {
            reasons.entry(pool.clone()).or_insert_with(|| streak.describe("its minimum and its buffers"));
        }
        reasons
    }
}
