//! Keeps a one-replica Deployment up through a drain, without touching the Deployment.
//!
//! The pod is released from its ReplicaSet, which makes a successor while the pod still serves. The undo is on the
//! pod, so any epoch can finish the move or take it back.

use serde::{Deserialize, Serialize};
use tenon_model::{ClusterView, Duration, Host, Kind, ObjectName, Pod, Timestamp};

use super::cause::Urgency;
use super::{Key, Termination, Terminator};
use crate::machine::Step;
use crate::message::{ClusterEffect, Event, Outcome, Target};

/// How long a successor or a rollout is waited for, and how long after a failure the next attempt comes. It is a
/// Deployment's default progress deadline.
const PATIENCE: Duration = Duration::minutes(10);
const WATCH_LAG: Duration = Duration::seconds(10);

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Attempt {
    /// The start of the wait for a rollout to end.
    wanted: Option<Timestamp>,
    released: Option<Timestamp>,
    successor_ready: Option<Timestamp>,
    not_before: Timestamp,
    /// It is on its way back to its ReplicaSet, which would delete the successor.
    restoring: bool,
    complained: bool,
}

fn has_successor(view: &ClusterView, pod: &Pod) -> bool {
    let (workload, namespace) = (pod.workload(), &pod.name.namespace);
    let selector = view.deployment_of(pod).and_then(|deployment| deployment.selector.as_ref());
    let after = view.pods.range(ObjectName::new(namespace.clone(), "")..).map(|(_, other)| other);
    after.take_while(|other| other.name.namespace == *namespace).any(|other| {
        other.ready
            && other.is_active()
            && !other.surging
            && other.node.as_ref().and_then(|node| view.host_of_node(node)).is_none_or(|host| !host.is_deleting())
            && selector.is_none_or(|selector| selector.matches(&other.shape.labels))
            && other.workload() == workload
    })
}

impl Terminator {
    /// Takes a surge one step further, and says whether the pod may be evicted now.
    pub(super) fn make_way(&mut self, host: &Host, pod: &Pod, termination: &mut Termination, step: &mut Step) -> bool {
        let (view, now) = (step.view, step.now);
        let doomed = self.sentences.get(&host.id).is_some_and(|it| it.cause.urgency() >= Urgency::Doomed);
        if view.surge_covers(pod) && view.deployment_of(pod).is_none() && termination.is_news("SurgeSkipped", Some(pod))
        {
            let message = "it gets no successor first, because Tenon cannot see its Deployment";
            self.desk.publish(Event::warning(Kind::Pod, pod, "SurgeSkipped", message), step);
        }
        let surge = view.surge_of(pod);
        if doomed || !pod.ready || !(pod.surging || surge.is_some()) {
            return true;
        }
        self.surges.entry(pod.workload()).or_default().insert(host.id.clone());
        let attempt = termination.surges.entry(pod.uid.clone()).or_default();
        let key = Key::Pod(pod.name.clone());

        if let Some(surge) = surge {
            (attempt.released, attempt.successor_ready, attempt.restoring) = (None, None, false);
            // The watch of Deployments may show the end of a rollout before that of pods does.
            if !surge.rolling_out && attempt.wanted.take().is_some() {
                attempt.not_before = now + WATCH_LAG;
            }
            // A rollout moves the pod by itself, unless it is stuck.
            let rollout_may_end = surge.rolling_out && now < *attempt.wanted.get_or_insert(now) + PATIENCE;
            if now >= attempt.not_before && !rollout_may_end {
                let deployment = Target { name: pod.workload(), uid: surge.uid.clone() };
                self.desk.call(key, ClusterEffect::ReleasePod { pod: pod.into(), deployment }, step);
            }
            return false;
        }

        let deployment = view.deployment_of(pod);
        let released = *attempt.released.get_or_insert(now);
        if !attempt.restoring && has_successor(view, pod) {
            let min_ready = deployment.and_then(|it| it.surge.as_ref()).map(|it| it.min_ready).unwrap_or_default();
            let available = *attempt.successor_ready.get_or_insert(now) + min_ready;
            if now < available {
                self.desk.visit_at(Key::Host(host.id.clone()), available);
            }
            return now >= available;
        }
        attempt.successor_ready = None;
        // A ReplicaSet that is scaled to zero deletes the pod as soon as it has it back.
        attempt.restoring |= now >= released + PATIENCE || deployment.is_some_and(|it| it.replicas == 0);
        if attempt.restoring {
            attempt.not_before = now + PATIENCE;
            self.desk.call(key, ClusterEffect::RestorePod(pod.into()), step);
        }
        false
    }

    /// Gives a released pod back if no drain is going to evict it.
    pub(super) fn restore_stray(&mut self, pod: &Pod, step: &mut Step) {
        let host = pod.node.as_ref().and_then(|node| step.view.host_of_node(node));
        if pod.surging && pod.is_active() && !host.is_some_and(|host| host.is_deleting() && super::is_ours(host)) {
            self.desk.call(Key::Pod(pod.name.clone()), ClusterEffect::RestorePod(pod.into()), step);
        }
    }

    /// Visits the drains that wait for this Deployment.
    pub(super) fn revisit_surges(&mut self, workload: &ObjectName) {
        for host in self.surges.remove(workload).into_iter().flatten() {
            self.desk.visit(Key::Host(host));
        }
    }

    pub(super) fn conclude_surge(&mut self, effect: &ClusterEffect, outcome: &Outcome, step: &mut Step) {
        let (ClusterEffect::ReleasePod { pod, .. } | ClusterEffect::RestorePod(pod)) = effect else { return };
        let warning = |message: String| Event::warning(Kind::Pod, pod.clone(), "SurgeFailed", message);
        let attempt = self.termination_of(&pod.name, step).and_then(|(_, it)| it.surges.get_mut(&pod.uid));
        let event = match (effect, outcome, attempt) {
            (ClusterEffect::ReleasePod { .. }, Outcome::Done, Some(attempt)) => {
                // The watch shows the release soon, and until then it is not asked for again.
                attempt.not_before = step.now + WATCH_LAG;
                Event::normal(Kind::Pod, pod.clone(), "Surging", "it is evicted once its successor is Ready")
            }
            (_, Outcome::Done, _) => {
                warning("it stays, and is back with its ReplicaSet: no successor took over".into())
            }
            (_, Outcome::Refused(why), Some(attempt)) if !attempt.complained => {
                attempt.complained = true;
                warning(format!("it stays, because it cannot be patched: {why}"))
            }
            _ => return,
        };
        self.desk.publish(event, step);
    }
}
