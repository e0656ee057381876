//! What every actor keeps track of: when to visit what, and which calls are out.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tenon_model::{Duration, Timestamp};

use super::Step;
use super::refusals::{self, REPORT_INTERVAL};
use crate::message::{ActorId, CloudEffect, ClusterEffect, Effect, Event, Message, Outcome, Ticket};

const FIRST_RETRY: Duration = Duration::seconds(1);
const LONGEST_RETRY: Duration = Duration::seconds(10);
/// A patch that fails this often in a row counts as refused, as one does whose admission webhook is down.
const MAX_QUIET_FAILURES: u32 = 3;
/// After a call that worked, its watch event prompts the next visit. This covers one that never comes.
const RECHECK: Duration = Duration::seconds(10);
/// In a dry run no call has an effect, and each recheck would only journal it again.
const DRY_RUN_RECHECK: Duration = Duration::minutes(10);
/// Bounds how long the visit that is booked for a claim outlives it.
pub(super) const LONGEST_SLEEP: Duration = Duration::minutes(24 * 60);

/// A wait that has doubled this many times, up to `longest`.
pub(super) fn doubled(first: Duration, times: u32, longest: Duration) -> Duration {
    Duration(first.0 << times.min(16)).min(longest)
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Line {
    busy: bool,
    /// A visit wanted to call while it was busy.
    wanted: bool,
    failures: u32,
    not_before: Timestamp,
    /// When a refused patch was last reported.
    #[serde(default)]
    reported: Option<Timestamp>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Desk<K: Ord> {
    actor: ActorId,
    now: BTreeSet<K>,
    agenda: BTreeSet<(Timestamp, K)>,
    due: BTreeMap<K, Timestamp>,
    alarm: Option<Timestamp>,
    serial: u64,
    calls: BTreeMap<u64, (K, Arc<Effect>)>,
    lines: BTreeMap<K, Line>,
}

impl From<ClusterEffect> for Effect {
    fn from(effect: ClusterEffect) -> Self {
        Self::Cluster(effect)
    }
}

impl From<CloudEffect> for Effect {
    fn from(effect: CloudEffect) -> Self {
        Self::Cloud(effect)
    }
}

impl<K: Ord + Clone> Desk<K> {
    pub fn new(actor: ActorId) -> Self {
        Self {
            actor,
            now: BTreeSet::new(),
            agenda: BTreeSet::new(),
            due: BTreeMap::new(),
            alarm: None,
            serial: 0,
            calls: BTreeMap::new(),
            lines: BTreeMap::new(),
        }
    }

    /// Visits before this step ends. Keys are visited in their order.
    pub fn visit(&mut self, key: K) {
        self.now.insert(key);
    }

    /// Visits at this time, unless an earlier visit is booked. That one books the next itself.
    pub fn visit_at(&mut self, key: K, time: Timestamp) {
        if self.due.get(&key).is_some_and(|booked| *booked <= time) {
            return;
        }
        if let Some(later) = self.due.insert(key.clone(), time) {
            self.agenda.remove(&(later, key.clone()));
        }
        self.agenda.insert((time, key));
    }

    /// As [`Self::visit_at`], rounded up so that visits that are in no hurry share one wake-up.
    pub fn visit_around(&mut self, key: K, time: Timestamp) {
        const GRID: i64 = 5000;
        self.visit_at(key, time + Duration(GRID - time.0.rem_euclid(GRID)));
    }

    pub fn is_busy(&self, key: &K) -> bool {
        self.lines.get(key).is_some_and(|line| line.busy)
    }

    /// Makes a call, unless this key has one out or is backing off. Then it is visited again when it may call.
    pub fn call(&mut self, key: K, effect: impl Into<Effect>, step: &mut Step) -> bool {
        let line = self.lines.entry(key.clone()).or_default();
        if line.busy {
            line.wanted = true;
            return false;
        }
        if step.now < line.not_before {
            let time = line.not_before;
            self.visit_at(key, time);
            return false;
        }
        line.busy = true;
        let effect = Arc::new(effect.into());
        let serial = self.send(effect.clone(), step);
        self.calls.insert(serial, (key, effect));
        true
    }

    /// Events are a courtesy, so one that fails is not sent again.
    pub fn publish(&mut self, event: Event, step: &mut Step) {
        self.send(Arc::new(ClusterEffect::Publish(event).into()), step);
    }

    fn send(&mut self, effect: Arc<Effect>, step: &mut Step) -> u64 {
        self.serial += 1;
        step.out.push(Message::Effect(Ticket { actor: self.actor, serial: self.serial }, effect));
        self.serial
    }

    pub fn close_call(&mut self, serial: u64, outcome: &Outcome, step: &mut Step) -> Option<(K, Arc<Effect>)> {
        let (key, effect) = self.calls.remove(&serial)?;
        let mut line = self.lines.remove(&key).unwrap_or_default();
        self.report_refusal(&mut line, &effect, outcome, step);
        if matches!(outcome, Outcome::Failed(_) | Outcome::Refused(_)) {
            let not_before = step.now + doubled(FIRST_RETRY, line.failures, LONGEST_RETRY);
            let failures = line.failures.saturating_add(1);
            self.lines.insert(key.clone(), Line { failures, not_before, reported: line.reported, ..Line::default() });
            self.visit_at(key.clone(), not_before);
        } else if line.wanted {
            self.visit(key.clone());
        } else {
            let wait = if step.view.settings.dry_run { DRY_RUN_RECHECK } else { RECHECK };
            self.visit_around(key.clone(), step.now + wait);
        }
        Some((key, effect))
    }

    /// Says that a patch of a claim or a Node is refused, again now and then while that lasts, and when it ends.
    fn report_refusal(&mut self, line: &mut Line, effect: &Effect, outcome: &Outcome, step: &mut Step) {
        let reason = match outcome {
            Outcome::Refused(reason) => reason,
            Outcome::Failed(reason) if line.failures >= MAX_QUIET_FAILURES - 1 => reason,
            Outcome::Done if line.reported.is_some() => return refusals::accepted(effect, step),
            _ => return,
        };
        if line.reported.is_none_or(|time| step.now >= time + REPORT_INTERVAL)
            && let Some(event) = refusals::refused(effect, reason, step)
        {
            line.reported = Some(step.now);
            self.publish(event, step);
        }
    }

    pub fn wake(&mut self, now: Timestamp) {
        self.alarm = None;
        while self.agenda.first().is_some_and(|(time, _)| *time <= now) {
            if let Some((_, key)) = self.agenda.pop_first() {
                self.due.remove(&key);
                self.now.insert(key);
            }
        }
        // A key that stopped calling after a failure has nothing more to back off from.
        self.lines.retain(|_, line| line.busy || now < line.not_before + Duration::minutes(1));
    }

    pub fn next_visit(&mut self) -> Option<K> {
        self.now.pop_first()
    }

    pub fn set_alarm(&mut self, step: &mut Step) {
        if let Some((time, _)) = self.agenda.first()
            && self.alarm.is_none_or(|alarm| *time < alarm)
        {
            self.alarm = Some(*time);
            step.out.push(Message::WakeAt(*time));
        }
    }
}
