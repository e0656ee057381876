//! One validation per node: it starts when the node is empty, and the first churn ends it.

use tenon_model::keys::{self, condition};
use tenon_model::{Claim, DisruptionMode, Duration, Host, Kind, Name, Taint, Timestamp};

use super::rules::{Obstacle, obstacle};
use super::{Bystander, Disruptor, Key, Window};
use crate::machine::Step;
use crate::machine::patches::{ClaimEdit, holds, managed_claim};
use crate::message::{ClusterEffect, Decision, Event, NodePatch, Spared};

/// `lastPodEventTime` is written at most this often.
const POD_EVENT_INTERVAL: Duration = Duration::seconds(10);
/// A spared node goes without `Consolidatable` this long, unless it is empty again sooner.
const SPARED_FOR: Duration = Duration::minutes(5);
/// Some blocks lift without churn, such as a PDB or a timed `do-not-disrupt`.
const BLOCK_RECHECK: Duration = Duration::seconds(30);

impl Disruptor {
    pub(super) fn review(&mut self, name: &Name, step: &mut Step) {
        let (view, now) = (step.view, step.now);
        let host = view.host_of_claim(name).filter(|host| !host.is_deleting());
        let Some((host, claim)) = host.and_then(|host| Some((host, managed_claim(host)?))) else {
            if self.candidates.remove(name).is_some_and(|candidate| candidate.validation.is_some()) {
                self.desk.visit(Key::Select);
            }
            return;
        };
        // Its rollback or its deletion has yet to reach the view.
        if host.disrupting {
            return;
        }
        let key = Key::Claim(name.clone());
        let quiet_from = self.quiet_from(host, claim, step);
        let obstacle = obstacle(view, host, now);
        match &obstacle {
            Some(Obstacle::NoCandidate) => self.candidates.entry(name.clone()).or_default().validation = None,
            Some(obstacle) => self.spare(name, &obstacle.to_string(), step),
            None => {}
        }
        let voluntary = view.settings.disruption != DisruptionMode::Off;
        if let Some(Obstacle::Blocked(reason)) = obstacle.as_ref().filter(|_| voluntary) {
            self.keep(host, reason, step);
            self.desk.visit_around(key.clone(), now + BLOCK_RECHECK);
        }

        let candidate = self.candidates.entry(name.clone()).or_default();
        candidate.spared_at.take_if(|spared| obstacle.is_none() || now >= *spared + SPARED_FOR);
        if matches!(obstacle, Some(Obstacle::InUse(_))) {
            candidate.kept = None;
        }
        let consolidatable_at = quiet_from.map(|from| candidate.spared_at.map_or(from, |it| from.max(it + SPARED_FOR)));
        let consolidatable = consolidatable_at.is_some_and(|time| now >= time);
        if let Some(time) = consolidatable_at.filter(|_| !consolidatable) {
            self.desk.visit_at(key.clone(), time);
        }

        if obstacle.is_none() && consolidatable && voluntary {
            let window = *candidate.validation.get_or_insert_with(|| {
                step.decide(Decision::ValidationStarted {
                    node: host.name().clone(),
                    reason: crate::message::Reason::Empty,
                });
                Window { opened: now, closes: now + view.settings.validation_period }
            });
            if now < window.closes {
                self.desk.visit_at(key, window.closes);
            } else {
                self.desk.visit(Key::Select);
            }
        } else {
            candidate.validation = None;
        }
        self.write_remarks(host, claim, consolidatable, step);
    }

    /// When the pool's `consolidateAfter` has passed for this node, if it ever does.
    fn quiet_from(&self, host: &Host, claim: &Claim, step: &Step) -> Option<Timestamp> {
        let pool = step.view.pools.get(host.pool()?).filter(|pool| pool.replicas.is_none())?;
        let initialized = claim.status.conditions.get(condition::INITIALIZED).filter(|_| host.is_initialized())?.since;
        let seen = self.candidates.get(&claim.meta.name).and_then(|candidate| candidate.last_pod_event);
        Some(seen.max(claim.status.last_pod_event).unwrap_or(initialized) + pool.consolidate_after?)
    }

    /// Ends a node's validation, if it has one. The other nodes' go on.
    pub(super) fn spare(&mut self, claim: &Name, cause: &str, step: &mut Step) {
        let Some((host, candidate)) = step.view.host_of_claim(claim).zip(self.candidates.get_mut(claim)) else {
            return;
        };
        let Some(window) = candidate.validation.take() else { return };
        candidate.spared_at = Some(step.now);
        // It passed its validation, and a budget or the pool's minimum had already kept it.
        if candidate.kept.take().is_some() && step.now > window.closes {
            return;
        }
        let is_new = candidate.last_pod_event.or(host.claim.as_ref().and_then(|it| it.status.last_pod_event)).is_none();
        let spared = spared(host, format!("{cause} during validation"));
        step.decide(Decision::NodeSpared(spared.clone()));
        self.bystanders.push(Bystander { spared, window: Window { closes: step.now, ..window }, reported: is_new });
        self.desk.visit(Key::Select);
    }

    /// Says why an empty node stays, once per reason.
    pub(super) fn keep(&mut self, host: &Host, reason: &str, step: &mut Step) {
        let kept = &mut self.candidates.entry(host.id.name().clone()).or_default().kept;
        if kept.as_deref() == Some(reason) {
            return;
        }
        let reason = kept.insert(reason.into()).clone();
        step.decide(Decision::NodeKept {
            node: host.name().clone(),
            wanted: crate::message::Reason::Empty,
            cause: tenon_model::KeepCause::Setting,
            reason: reason.clone(),
        });
        if let Some(node) = &host.node {
            self.desk.publish(Event::normal(Kind::Node, &node.meta, "DisruptionBlocked", reason), step);
        }
    }

    /// Also undoes the marks of a command that is no more, whether it was rolled back or its epoch ended.
    fn write_remarks(&mut self, host: &Host, claim: &Claim, consolidatable: bool, step: &mut Step) {
        let key = Key::Remarks(claim.meta.name.clone());
        if let Some(node) = host.node.as_ref().filter(|node| node.has_taint(&Taint::disrupted())) {
            let untaint = NodePatch { remove_taints: vec![Taint::disrupted()], ..NodePatch::default() };
            self.desk.call(key, ClusterEffect::PatchNode((&node.meta).into(), untaint), step);
            return;
        }
        let mut edit = ClaimEdit::new(claim, step.now);
        edit.condition(condition::CONSOLIDATABLE, consolidatable.then(|| holds(condition::CONSOLIDATABLE)))
            .condition(condition::DISRUPTION_REASON, None)
            .annotation(keys::COMMAND, None);
        let stored = claim.status.last_pod_event;
        let seen = self.candidates.get(&claim.meta.name).and_then(|candidate| candidate.last_pod_event);
        if let Some(seen) = seen.map(Timestamp::whole_seconds).filter(|seen| Some(*seen) > stored) {
            match stored.map(|stored| stored + POD_EVENT_INTERVAL).filter(|next| step.now < *next) {
                Some(next) => self.desk.visit_around(key.clone(), next),
                None => edit.patch.last_pod_event = Some(seen),
            }
        }
        if let Some(effect) = edit.effect() {
            self.desk.call(key, effect, step);
        }
    }
}

pub(super) fn spared(host: &Host, reason: String) -> Spared {
    Spared { name: host.name().clone(), pool: host.pool().cloned().unwrap_or_default(), reason: reason.into() }
}
