//! Notices the pods that did not land where they were planned.
//!
//! kube-scheduler fills new nodes in its own order, so a pod whose node filled up may still fit the next one.
//! Stranded pods are therefore planned again together, once the nodes of their plan are up and binding has stopped.

use tenon_model::{ClusterView, Duration, Host, ObjectName, Pod, Timestamp};

use super::binding::is_held;
use super::reseating::{Reseating, reseat};
use super::{Key, Scheduler};
use crate::machine::Step;
use crate::message::Decision;

const POLL: Duration = Duration(500);
/// Binding has stopped when no planned pod has bound for this long.
const QUIET: Duration = Duration::seconds(2);
/// How long a pod gets to reach a running node that still has room for it. It is kube-scheduler's longest backoff.
const SCHEDULER_BACKOFF: Duration = Duration::seconds(10);
/// How long room is kept for a successor that its controller has not made yet.
const SUCCESSOR_WAIT: Duration = Duration::seconds(15);
/// Claims created this soon after a decision may belong to it.
const CREATION_LAG: Duration = Duration::seconds(10);

/// Whether kube-scheduler can use it.
pub(super) fn is_open(host: &Host) -> bool {
    host.is_initialized() && !is_held(host)
}

/// Whether a nominated pod is one that could bind now, and not one that has yet to be moved or made.
pub(super) fn is_unbound(view: &ClusterView, pod: &Pod) -> bool {
    pod.node.is_none() && !view.stand_ins.contains_key(&pod.name)
}

/// When a host was decided, and when it was initialized.
fn boot(host: &Host) -> (Timestamp, Timestamp) {
    let created = host.claim.as_ref().map(|claim| claim.meta.created).unwrap_or_default();
    (created, host.initialized_since().unwrap_or(created))
}

/// The oldest of the hosts that are not ready for pods yet.
#[derive(Clone, Copy)]
pub(super) struct Stragglers(Option<Timestamp>);

impl Stragglers {
    fn of<'a>(hosts: impl Iterator<Item = &'a Host>) -> Self {
        Self(hosts.map(|host| boot(host).0).min())
    }

    /// Whether an initialized host should still wait for those that were decided with it or before it.
    /// It waits about as long again as it took to boot, so that one that never joins holds up nothing for long.
    pub fn hold_up(self, host: &Host, now: Timestamp) -> bool {
        let (created, _) = boot(host);
        self.0.is_some_and(|oldest| oldest <= created + CREATION_LAG) && now < patience_ends(host)
    }
}

fn patience_ends(host: &Host) -> Timestamp {
    let (created, initialized) = boot(host);
    initialized + (initialized - created).min(Duration::minutes(2)) + Duration::seconds(5)
}

impl Scheduler {
    pub(super) fn watch_landings(&mut self, step: &Step) {
        self.desk.visit_at(Key::Landing, step.now + POLL);
    }

    pub(super) fn follow_pod(&mut self, name: &ObjectName, step: &Step) {
        let (before, view) = (step.before, step.view);
        match (before.nominations.get(name), view.nominations.get(name)) {
            (Some(ended), None) if before.pods.get(name).is_some_and(|pod| pod.node.is_none()) => {
                self.note_landing(ended.since, step.now);
            }
            // A successor, which has inherited the room of a pod that was moved.
            (None, Some(inherited)) => self.desk.visit(Key::Hold(inherited.host.name().clone())),
            _ => {}
        }
        let host = view.pods.get(name).and_then(|pod| view.host_of_node(pod.node.as_ref()?));
        if before.stand_ins.len() != view.stand_ins.len()
            || before.nominations.len() != view.nominations.len()
            || host.is_some_and(|host| !host.nominated.pods.is_empty())
        {
            self.watch_landings(step);
        }
    }

    /// The stand-ins whose successors have not come, as when a workload was scaled down meanwhile.
    fn forsaken_stand_ins(&mut self, step: &Step) -> Vec<ObjectName> {
        let since = |name: &ObjectName| self.stand_ins.get(name).copied().unwrap_or(step.now);
        self.stand_ins = step.view.stand_ins.keys().map(|name| (name.clone(), since(name))).collect();
        let forsaken = self.stand_ins.iter().filter(|(_, since)| step.now >= **since + SUCCESSOR_WAIT);
        forsaken.map(|(name, _)| name.clone()).collect()
    }

    fn note_landing(&mut self, planned: Timestamp, now: Timestamp) {
        self.last_landing = now;
        self.landings.retain(|_, last| now < *last + QUIET);
        self.landings.insert(planned, now);
    }

    /// A plan leaves out the nodes that are leaving, and kube-scheduler counts them until they have gone.
    fn tell_if_held_up(&mut self, pod: &Pod, host: &Host, step: &mut Step) {
        let (view, shape) = (step.view, &pod.shape);
        let minds_others = !shape.spreads.is_empty() || !shape.anti_affinity.is_empty();
        if !minds_others
            || self.held_up.get(&pod.name) == Some(&host.id)
            || !view.hosts.values().any(|it| it.is_deleting())
        {
            return;
        }
        if let Err(why) = tenon_planner::fits(view, pod, host) {
            self.held_up.insert(pod.name.clone(), host.id.clone());
            let reason = format!("it is planned for node {} while other nodes drain, and for now {why}", host.name());
            step.decide(Decision::PodsWaiting { pods: vec![pod.name.clone()], reason: reason.into() });
        }
    }

    pub(super) fn review_landings(&mut self, step: &mut Step) {
        let (view, now) = (step.view, step.now);
        let staying = || view.hosts.values().map(|host| &**host).filter(|host| !host.is_leaving());
        let booting = Stragglers::of(staying().filter(|host| !host.is_initialized()));
        let closed = Stragglers::of(staying().filter(|host| !is_open(host)));
        let quiet = now >= self.last_landing + QUIET;
        let oldest_landing = self.landings.iter().find(|(_, last)| now < **last + QUIET).map(|(planned, _)| *planned);
        self.held_up.retain(|pod, _| view.provisionable.contains(pod));
        self.binds.retain(|claim, _| view.host_of_claim(claim).is_some_and(|host| is_held(host)));

        let mut unsettled = !view.stand_ins.is_empty();
        let mut stranded = self.forsaken_stand_ins(step);
        let Reseating { seats, homeless } = reseat(view);
        stranded.extend(homeless);
        if !seats.is_empty() {
            step.decide(Decision::Reseated(seats));
        }
        for host in staying() {
            if is_held(host) {
                unsettled |= self.review_hold(host, booting, step);
            }
            if !is_open(host) || host.nominated.pods.is_empty() {
                continue;
            }
            let (created, initialized) = boot(host);
            let mut unbound = host.nominated.pods.values().filter(|pod| is_unbound(view, pod));
            let patience = patience_ends(host);
            // kube-scheduler needs minutes for a large plan, and its pods are not stranded while it works on them.
            let is_landing = |planned| oldest_landing.is_some_and(|oldest| oldest <= planned);
            if closed.hold_up(host, now)
                || host.awaits_terminating_pods()
                || (!quiet && (now < patience + SCHEDULER_BACKOFF || is_landing(created + CREATION_LAG)))
            {
                unsettled = unsettled || unbound.next().is_some();
                continue;
            }
            for pod in unbound {
                let Some(nomination) = view.nominations.get(&pod.name) else { continue };
                let had_its_turn = nomination.since < initialized || host.free.iter().any(|(_, amount)| amount < 0);
                let earliest = nomination.since + if had_its_turn { QUIET } else { SCHEDULER_BACKOFF };
                // In a busy cluster some pod of a later plan is always binding.
                let overdue = now >= earliest + SCHEDULER_BACKOFF && !is_landing(nomination.since);
                if now >= earliest && (quiet || overdue) {
                    stranded.push(pod.name.clone());
                    if !had_its_turn {
                        self.tell_if_held_up(pod, host, step);
                    }
                } else {
                    unsettled = true;
                }
            }
        }
        if !stranded.is_empty() {
            step.decide(Decision::Released { pods: stranded });
        }
        if unsettled {
            self.watch_landings(step);
        }
    }
}
