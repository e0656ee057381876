//! What the disruptor tells people about a node: why it stays, its events, and its claim's conditions.

use tenon_model::keys::{self, condition};
use tenon_model::{Claim, Duration, Host, KeepCause, Kind, Name, Taint, Timestamp};

use super::obstacle::Block;
use super::{Disruptor, Key};
use crate::machine::Step;
use crate::machine::patches::{ClaimEdit, holds};
use crate::message::{ClusterEffect, Decision, Event, NodePatch, Reason};

/// How often a replacement is asked whether it still uses the share of other nodes in a limit.
const LIMIT_RECHECK: Duration = Duration::minutes(1);
/// `lastPodEventTime` is written at most this often.
const POD_EVENT_INTERVAL: Duration = Duration::seconds(10);

impl Disruptor {
    /// Says why a node stays, once per reason. Another amount or another pod that does not fit is no new reason.
    pub(super) fn keep(&mut self, host: &Host, wanted: Reason, block: &Block, step: &mut Step) {
        let (kept, cause) = (&mut self.candidates.entry(host.id.name().clone()).or_default().kept, block.cause);
        let no_gain = matches!(cause, KeepCause::Saving | KeepCause::Unplaceable);
        if kept.get(&wanted).is_some_and(|(known, text)| *known == cause && (no_gain || **text == block.reason)) {
            return;
        }
        // Each drain of a rollout spends and restores budgets and PDBs, which is no news for the nodes in line.
        let is_turn = |cause| matches!(cause, KeepCause::Budget | KeepCause::Pdb);
        let mut leaving = step.view.disrupting.iter().filter_map(|claim| step.view.host_of_claim(claim));
        if is_turn(cause)
            && kept.get(&wanted).is_some_and(|(known, _)| is_turn(*known))
            && leaving.any(|other| other.pool() == host.pool())
        {
            return;
        }
        let reason = Name::from(&*block.reason);
        kept.insert(wanted, (cause, reason.clone()));
        step.decide(Decision::NodeKept { node: host.name().clone(), wanted, cause, reason });
        let unconsolidatable = wanted == Reason::Underutilized && (no_gain || cause == KeepCause::Setting);
        self.announce(
            host,
            if unconsolidatable { "Unconsolidatable" } else { "DisruptionBlocked" },
            &block.reason,
            step,
        );
    }

    /// What it has last said of each node, which it will not say again.
    pub fn standing_reasons(&self) -> impl Iterator<Item = Decision> {
        self.candidates.iter().flat_map(|(claim, candidate)| {
            candidate.kept.iter().map(move |(wanted, (cause, reason))| Decision::NodeKept {
                node: claim.clone(),
                wanted: *wanted,
                cause: *cause,
                reason: reason.clone(),
            })
        })
    }

    /// Publishes an event on the Node and on the claim.
    pub(super) fn announce(&mut self, host: &Host, reason: &str, message: &str, step: &mut Step) {
        let node = host.node.as_ref().map(|node| (Kind::Node, &node.meta));
        for (kind, meta) in node.into_iter().chain(host.claim.as_ref().map(|claim| (Kind::NodeClaim, &claim.meta))) {
            self.desk.publish(Event::normal(kind, meta, reason, message), step);
        }
    }

    /// Also undoes the marks of a command that is no more, whether it was rolled back or its epoch ended.
    pub(super) fn write_remarks(&mut self, host: &Host, claim: &Claim, consolidatable: bool, step: &mut Step) {
        if let Some(node) = host.node.as_ref().filter(|node| node.has_taint(&Taint::disrupted())) {
            let untaint = NodePatch { remove_taints: vec![Taint::disrupted()], ..NodePatch::default() };
            let key = Key::Untaint(claim.meta.name.clone());
            self.desk.call(key, ClusterEffect::PatchNode((&node.meta).into(), untaint), step);
            return;
        }
        let key = Key::Remarks(claim.meta.name.clone());
        let mut edit = ClaimEdit::new(claim, step.now);
        edit.condition(condition::CONSOLIDATABLE, consolidatable.then(|| holds(condition::CONSOLIDATABLE)))
            .condition(condition::DISRUPTION_REASON, None)
            .annotation(keys::COMMAND, None)
            .annotation(keys::REPLACEMENTS, None);
        if claim.in_place_of().next().is_some() {
            // Left there, it would let a limit that is lowered later drain nodes.
            let is_moving = claim.meta.annotation(keys::REPLACES).is_some_and(|id| self.commands.contains_key(id));
            if is_moving || claim.pool().is_some_and(|pool| step.view.pools_over_limit().contains(pool)) {
                self.desk.visit_around(key.clone(), step.now + LIMIT_RECHECK);
            } else {
                edit.annotation(Claim::IN_PLACE_OF, None);
            }
        }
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
