//! DaemonSet pods with no room on their node: each gets a reason, and a full node drifts so that it is replaced.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tenon_model::keys::{self, condition};
use tenon_model::{Duration, Kind, Name, ObjectName, Timestamp};
use tenon_planner::WaitingDaemon;

use super::{Key, Launcher};
use crate::machine::Step;
use crate::message::{Decision, Event};

/// The reason of the claim's `Drifted` condition.
const DRIFT: &str = "DaemonSetDoesNotFit";
/// Time for kube-scheduler to preempt, and for a rollout to move on.
const PATIENCE: Duration = Duration::minutes(1);
/// Lets the pods of one DaemonSet gather into one review.
const GATHERING: Duration = Duration::seconds(5);
const RECHECK: Duration = Duration::minutes(1);
const MAX_EVENTS: usize = 500;
/// A pod made this soon after its node was initialized came with the node.
const FIRST_MINUTES: Duration = Duration::minutes(10);
/// Of the replacements that lacked room for a DaemonSet from the start, a pool replaces this many in a period.
const MAX_RETRIES: usize = 2;
const RETRY_PERIOD: Duration = Duration::minutes(6 * 60);

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Daemons {
    /// By pod: the last reason that it was given.
    reasons: BTreeMap<ObjectName, Name>,
    /// By claim: the message of its drift.
    drifted: BTreeMap<Name, Name>,
    /// By pool and DaemonSet: the replacements that were replaced in turn, and when each drifted.
    retries: BTreeMap<(Name, ObjectName), BTreeMap<Name, Timestamp>>,
}

impl Daemons {
    /// The reason and the message.
    pub fn drift_of(&self, claim: &Name) -> Option<(&'static str, String)> {
        self.drifted.get(claim).map(|message| (DRIFT, message.to_string()))
    }

    /// If replacing this node would only repeat what has failed: the time from which it may be tried again.
    fn backoff(&mut self, waiting: &WaitingDaemon, now: Timestamp) -> Option<Timestamp> {
        let (claim, pool) = waiting.host.claim.as_ref().zip(waiting.host.pool())?;
        claim.meta.annotation(keys::REPLACES)?;
        let has_drifted = claim.status.conditions.get(condition::DRIFTED).is_some_and(|it| &*it.reason == DRIFT);
        if has_drifted || waiting.pod.created > waiting.host.initialized_since()? + FIRST_MINUTES {
            return None;
        }
        let retries = self.retries.entry((pool.clone(), waiting.pod.workload())).or_default();
        if retries.len() < MAX_RETRIES || retries.contains_key(&claim.meta.name) {
            retries.entry(claim.meta.name.clone()).or_insert(now);
            return None;
        }
        retries.values().min().map(|first| (*first + RETRY_PERIOD).whole_seconds())
    }
}

impl Launcher {
    pub(super) fn watch_daemons(&mut self, step: &Step) {
        if !step.view.waiting_daemons.is_empty() || !self.daemons.drifted.is_empty() {
            self.desk.visit_at(Key::Daemons, step.now + GATHERING);
        }
    }

    pub(super) fn review_daemons(&mut self, step: &mut Step) {
        let (view, now) = (step.view, step.now);
        self.daemons.retries.values_mut().for_each(|claims| claims.retain(|_, time| now < *time + RETRY_PERIOD));
        self.daemons.retries.retain(|_, claims| !claims.is_empty());
        let (told, mut drifted, mut events) = (std::mem::take(&mut self.daemons.reasons), BTreeMap::new(), 0);
        for waiting in tenon_planner::waiting_daemons(view) {
            let (pod, mut reason) = (waiting.pod, waiting.reason.clone());
            let is_due = now >= pod.created + PATIENCE;
            match (waiting.needs_replacement && is_due).then(|| self.daemons.backoff(&waiting, now)) {
                Some(Some(until)) => {
                    reason += &format!("; other replacements had none either, so the node stays until {until}");
                }
                Some(None) => {
                    reason += "; the node has drifted for that, and is replaced as its pool's budgets allow";
                    let message = || format!("it has no room for DaemonSet {}", pod.workload()).into();
                    drifted.entry(waiting.host.id.name().clone()).or_insert_with(message);
                }
                None if !is_due => self.desk.visit_around(Key::Daemons, pod.created + PATIENCE),
                None => {}
            }
            let reason = Name::from(reason);
            if told.get(&pod.name) != Some(&reason) {
                step.decide(Decision::PodsWaiting { pods: vec![pod.name.clone()], reason: reason.clone() });
                events += 1;
                if events <= MAX_EVENTS {
                    self.desk.publish(Event::warning(Kind::Pod, pod, "FailedScheduling", reason.clone()), step);
                }
            }
            self.daemons.reasons.insert(pod.name.clone(), reason);
        }
        let before = std::mem::replace(&mut self.daemons.drifted, drifted);
        let after = &self.daemons.drifted;
        for claim in before.keys().chain(after.keys()).filter(|claim| before.get(*claim) != after.get(*claim)) {
            self.desk.visit(Key::Remarks(claim.clone()));
        }
        if !view.waiting_daemons.is_empty() {
            self.desk.visit_around(Key::Daemons, now + RECHECK);
        }
    }
}
