//! Takes each node of a command from its taint to the deletion of its claim, or rolls it back.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tenon_model::keys::{self, condition};
use tenon_model::{Claim, ConditionStatus, Duration, Kind, Name, Taint, Timestamp};

use super::rules::{obstacle, obstacle_in};
use super::{Disruptor, Key};
use crate::machine::Step;
use crate::machine::patches::ClaimEdit;
use crate::message::{
    Churn, ClusterEffect, Command, CommandOutcome, Decision, Event, Inspection, NodePatch, Outcome, Reason, Spared,
};

/// A node that cannot be tainted, read and deleted within this time, settling aside, stays.
const DEPARTURE_TIMEOUT: Duration = Duration::minutes(2);

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum Stage {
    /// The command goes on the claim first, so that a later epoch can tell whose taint it finds.
    Marking,
    Tainting,
    /// Until then; after that, the fresh read.
    Settling(Timestamp),
    /// The writer has the confirmation.
    Confirming,
    Deleting,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Departure {
    command: Name,
    reason: Reason,
    stage: Stage,
    deadline: Timestamp,
}

impl Disruptor {
    pub(super) fn begin_command(&mut self, command: &Command, step: &mut Step) {
        self.proposing = false;
        self.desk.visit(Key::Select);
        for bystander in &mut self.bystanders {
            bystander.reported |= command.spared.contains(&bystander.spared);
        }
        self.commands.insert(command.id.clone(), command.clone());
        let deadline = step.now + step.view.settings.taint_settle + DEPARTURE_TIMEOUT;
        for node in &command.nodes {
            let candidate = self.candidates.entry(node.claim.clone()).or_default();
            let (id, reason) = (command.id.clone(), command.reason);
            candidate.departure = Some(Departure { command: id, reason, stage: Stage::Marking, deadline });
            if candidate.validation.take().is_none() && reason == Reason::Empty {
                self.roll_back(&node.claim, "its validation ended as the command began", step);
            }
            self.desk.visit(Key::Claim(node.claim.clone()));
        }
    }

    fn departure(&mut self, claim: &Name) -> Option<&mut Departure> {
        self.candidates.get_mut(claim)?.departure.as_mut()
    }

    fn set_stage(&mut self, claim: &Name, stage: Stage) {
        if let Some(departure) = self.departure(claim) {
            departure.stage = stage;
            self.desk.visit(Key::Claim(claim.clone()));
        }
    }

    pub(super) fn advance_departure(&mut self, name: &Name, step: &mut Step) {
        let Some(departure) = self.departure(name).cloned() else { return };
        let (view, now, key) = (step.view, step.now, Key::Claim(name.clone()));
        let host = view.host_of_claim(name).filter(|host| !host.is_deleting());
        let Some((host, claim)) = host.and_then(|host| Some((host, host.claim.as_ref()?))) else {
            return self.depart(name, step);
        };
        // Once the delete may be on its way, only its outcome can say what became of the node.
        if departure.stage == Stage::Confirming || departure.stage == Stage::Deleting && self.desk.is_busy(&key) {
            return;
        }
        let objection = if self.journal_failed {
            Some("the journal cannot be written".to_owned())
        } else if now >= departure.deadline {
            Some("the API server did not answer in time".to_owned())
        } else {
            let obstacle = obstacle(view, host, now).filter(|_| departure.reason == Reason::Empty);
            obstacle.map(|obstacle| format!("{obstacle} after validation"))
        };
        if let Some(reason) = objection {
            return self.roll_back(name, &reason, step);
        }

        self.desk.visit_at(key.clone(), departure.deadline);
        let effect = match (departure.stage, &host.node) {
            (Stage::Marking, _) => match mark(claim, &departure, now) {
                Some(effect) => effect,
                None => return self.set_stage(name, after_marking(departure.reason)),
            },
            (Stage::Tainting, Some(node)) => {
                let taint = NodePatch { add_taints: vec![Taint::disrupted()], ..NodePatch::default() };
                ClusterEffect::PatchNode((&node.meta).into(), taint)
            }
            (Stage::Settling(until), _) if now < until => return self.desk.visit_at(key, until),
            (Stage::Settling(_), Some(node)) => ClusterEffect::Inspect((&node.meta).into()),
            (Stage::Deleting, _) => ClusterEffect::DeleteClaim((&claim.meta).into()),
            _ => return,
        };
        self.desk.call(key, effect, step);
    }

    pub(super) fn conclude_departure(
        &mut self,
        claim: &Name,
        effect: &ClusterEffect,
        outcome: &Outcome,
        step: &mut Step,
    ) {
        let Some(departure) = self.departure(claim).cloned() else { return };
        match (departure.stage, effect, outcome) {
            (Stage::Marking, ClusterEffect::PatchClaim(_, patch), Outcome::Done)
                if patch.meta.annotations.get(keys::COMMAND) == Some(&Some(departure.command.clone())) =>
            {
                self.set_stage(claim, after_marking(departure.reason));
            }
            (Stage::Tainting, ClusterEffect::PatchNode(..), Outcome::Done) => {
                self.set_stage(claim, Stage::Settling(step.now + step.view.settings.taint_settle));
            }
            (Stage::Settling(_), ClusterEffect::Inspect(_), Outcome::Inspected(inspection)) => {
                self.judge(claim, departure.command, inspection, step);
            }
            (Stage::Deleting, ClusterEffect::DeleteClaim(_), Outcome::Done | Outcome::Gone) => self.depart(claim, step),
            // By the time of a retry the last look is stale, so it is taken again.
            (Stage::Deleting, ClusterEffect::DeleteClaim(_), _) if departure.reason == Reason::Empty => {
                self.set_stage(claim, Stage::Settling(step.now));
            }
            _ => {}
        }
    }

    fn judge(&mut self, claim: &Name, command: Name, inspection: &Inspection, step: &mut Step) {
        if !inspection.node.has_taint(&Taint::disrupted()) {
            self.roll_back(claim, "its disruption taint was removed", step);
        } else if let Some(obstacle) = obstacle_in(inspection, step.now) {
            self.roll_back(claim, &format!("{obstacle} after validation"), step);
        } else {
            self.set_stage(claim, Stage::Confirming);
            step.decide(Decision::NodeConfirmed { command, claim: claim.clone() });
        }
    }

    pub(super) fn confirmed(&mut self, claim: &Name) {
        if self.departure(claim).is_some_and(|departure| departure.stage == Stage::Confirming) {
            self.set_stage(claim, Stage::Deleting);
        }
    }

    pub(super) fn interrupt_departure(&mut self, claim: &Name, churn: &Churn, step: &mut Step) {
        let busy = self.desk.is_busy(&Key::Claim(claim.clone()));
        let Some(departure) = self.departure(claim).filter(|departure| departure.reason == Reason::Empty) else {
            return;
        };
        if departure.stage != Stage::Deleting || !busy {
            self.roll_back(claim, &format!("{churn} after validation"), step);
        }
    }

    pub(super) fn roll_back(&mut self, claim: &Name, reason: &str, step: &mut Step) {
        let Some(candidate) = self.candidates.get_mut(claim) else { return };
        let Some(departure) = candidate.departure.take() else { return };
        candidate.spared_at = Some(step.now);
        let Some(command) = self.commands.get_mut(&departure.command) else { return };
        for node in command.nodes.extract_if(.., |node| node.claim == *claim) {
            let spared = Spared { name: node.name, pool: node.pool, reason: reason.into() };
            command.spared.push(spared.clone());
            step.decide(Decision::NodeRolledBack { command: departure.command.clone(), claim: claim.clone(), spared });
        }
        self.end_if_done(&departure.command, step);
    }

    /// The claim is being deleted, and is the terminator's from here.
    fn depart(&mut self, claim: &Name, step: &mut Step) {
        let Some(departure) = self.candidates.remove(claim).and_then(|candidate| candidate.departure) else { return };
        if let Some(host) = step.view.host_of_claim(claim) {
            let message = format!("removed as {} by command {}", departure.reason.as_str(), departure.command);
            if let Some(node) = &host.node {
                self.desk.publish(Event::normal(Kind::Node, &node.meta, "DisruptionTerminating", message), step);
            }
            // These bound while the delete was on its way.
            for pod in
                host.bound.pods.values().filter(|pod| departure.reason == Reason::Empty && pod.is_reschedulable())
            {
                let (command, node) = (departure.command.clone(), host.name().clone());
                step.decide(Decision::LatePod { command, node, pod: pod.name.clone() });
            }
        }
        self.end_if_done(&departure.command, step);
    }

    fn end_if_done(&mut self, id: &Name, step: &mut Step) {
        let departing = |claim: &Name| self.candidates.get(claim).is_some_and(|it| it.departure.is_some());
        if self.commands.get(id).is_some_and(|command| command.nodes.iter().any(|node| departing(&node.claim))) {
            return;
        }
        if let Some(command) = self.commands.remove(id) {
            let outcome = if command.nodes.is_empty() { CommandOutcome::RolledBack } else { CommandOutcome::Succeeded };
            step.decide(Decision::CommandEnded(Arc::new(Command { outcome, ..command })));
        }
    }
}

fn mark(claim: &Claim, departure: &Departure, now: Timestamp) -> Option<ClusterEffect> {
    let reason = if departure.reason == Reason::Empty { "Empty" } else { "OverMax" };
    ClaimEdit::new(claim, now)
        .annotation(keys::COMMAND, Some(&departure.command))
        .condition(condition::DISRUPTION_REASON, Some((ConditionStatus::True, reason, "")))
        .effect()
}

/// Only emptiness has anything to confirm. Any other node is tainted and drained by the terminator.
fn after_marking(reason: Reason) -> Stage {
    if reason == Reason::Empty { Stage::Tainting } else { Stage::Deleting }
}
