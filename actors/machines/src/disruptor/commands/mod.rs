//! Carries out the commands that the writer has accepted, and rolls their nodes back where they cannot go after all.

mod readiness;
mod removal;
mod running;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tenon_model::keys::reason;
use tenon_model::{HostId, Name, ObjectKind, Timestamp};
use tenon_records::reasons::{DecisionConflict, EventMessage, SpareReason};
use tenon_records::{Churn, ClusterEffect, Command, CommandOutcome, Decision, DisruptionReason, Event, Outcome};

use super::history::DisruptionHistory;
use super::key::{Key, Queue};
use super::validation::Validation;
use crate::step::Step;
use removal::NodeRemoval;
pub(super) use removal::RemovalEnd;
use running::{Readiness, RunningCommand, WaitingNodes};

/// What came of a rollback.
pub(super) struct Rollback {
    /// The command's.
    pub reason: DisruptionReason,
    /// The NodeClaims that were rolled back through no fault of their own, and their validations.
    pub to_replan: Vec<(Name, Validation)>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Commands {
    /// How many are with the writer. The next wait for them, since they may share a budget.
    proposals: u32,
    /// By id. A command runs until none of its nodes has a removal.
    running: BTreeMap<Name, RunningCommand>,
    /// By NodeClaim.
    removals: BTreeMap<Name, NodeRemoval>,
}

impl Commands {
    pub fn has_proposals(&self) -> bool {
        self.proposals > 0
    }

    pub fn note_proposal(&mut self) {
        self.proposals += 1;
    }

    /// The writer has accepted or rejected one.
    pub fn note_proposal_answered(&mut self) {
        self.proposals = self.proposals.saturating_sub(1);
    }

    pub fn is_running(&self, id: &str) -> bool {
        self.running.contains_key(id)
    }

    /// Whether the command is one that saves money, and its nodes still wait for their pods to have somewhere to go.
    pub fn is_waiting_consolidation(&self, id: &str) -> bool {
        self.running.get_key_value(id).is_some_and(|(id, running)| {
            running.command().payback.is_some() && self.removals_of(id).any(|(_, removal)| removal.waits_for_command())
        })
    }

    pub fn is_removing(&self, claim: &Name) -> bool {
        self.removals.contains_key(claim)
    }

    pub fn queue_all(&self, queue: &mut Queue) {
        self.queue_if(|_| true, queue);
    }

    pub fn queue_waiting_for_host(&self, host: &HostId, queue: &mut Queue) {
        self.queue_if(|running| running.moves_pods_to(host), queue);
    }

    pub fn queue_waiting_for_pdbs(&self, queue: &mut Queue) {
        self.queue_if(RunningCommand::waits_for_pdb, queue);
    }

    fn queue_if(&self, filter: impl Fn(&RunningCommand) -> bool, queue: &mut Queue) {
        let matching = self.running.iter().filter(|(_, running)| filter(running));
        matching.for_each(|(id, _)| queue.add(Key::Command(id.clone())));
    }

    /// Returns the NodeClaims whose validation ended while the command was with the writer. They must be rolled back.
    pub fn start(
        &mut self,
        command: &Command,
        validations: &BTreeMap<Name, Validation>,
        history: &mut DisruptionHistory,
        queue: &mut Queue,
        step: &mut Step,
    ) -> Vec<Name> {
        let view = step.view;
        self.running.insert(command.id.clone(), RunningCommand::new(command.clone(), step.now));
        let mut invalidated = Vec::new();
        for node in &command.nodes {
            let validation = validations.get(&node.claim).copied();
            self.removals.insert(node.claim.clone(), NodeRemoval::new(&node.claim, command, validation, step));
            queue.add(Key::Claim(node.claim.clone()));
            if node.validated_since.is_some() {
                history.charge(&node.pool, &node.claim, command.reason, step.now);
                invalidated.extend(validation.is_none().then(|| node.claim.clone()));
            }
            if let Some(host) =
                view.host_of_claim(&node.claim).filter(|_| command.reason == DisruptionReason::Unhealthy)
            {
                let message = EventMessage::Repairing { detail: Box::new(node.detail.clone()) };
                queue.publish_warning(host, reason::NODE_REPAIR, message, step);
            }
            if let Some((host, payback)) = view.host_of_claim(&node.claim).zip(command.payback) {
                let (id, hourly_savings) = (command.id.clone(), payback.hourly_savings);
                let message = if command.is_first_step() {
                    EventMessage::MergeBegun { command: id, hourly_savings }
                } else {
                    EventMessage::ConsolidationApproved { command: id, hourly_savings }
                };
                queue.publish_normal(host, reason::CONSOLIDATION_APPROVED, message.clone(), step);
                if let Some(pool) = view.pools.get(&node.pool).filter(|_| *node == command.nodes[0]) {
                    queue.publish(
                        Event::normal(ObjectKind::NodePool, &pool.meta, reason::CONSOLIDATION_APPROVED, message),
                        step,
                    );
                }
            }
        }
        invalidated
    }

    fn removal(&mut self, claim: &Name) -> Option<(&mut NodeRemoval, &RunningCommand)> {
        let removal = self.removals.get_mut(claim)?;
        let running = self.running.get(removal.command_id())?;
        Some((removal, running))
    }

    pub fn reconcile_node(
        &mut self,
        claim: &Name,
        journal_failed: bool,
        history: &mut DisruptionHistory,
        queue: &mut Queue,
        step: &mut Step,
    ) -> Option<RemovalEnd> {
        let (removal, running) = self.removal(claim)?;
        removal.reconcile(running, journal_failed, history, queue, step)
    }

    pub fn on_outcome(
        &mut self,
        claim: &Name,
        effect: &ClusterEffect,
        outcome: &Outcome,
        queue: &mut Queue,
        step: &mut Step,
    ) -> Option<RemovalEnd> {
        let (removal, running) = self.removal(claim)?;
        removal.on_outcome(running, effect, outcome, queue, step)
    }

    pub fn on_confirmed(&mut self, claim: &Name, queue: &mut Queue) {
        if let Some(removal) = self.removals.get_mut(claim) {
            removal.on_confirmed(queue);
        }
    }

    pub fn on_confirmation_rejected(
        &mut self,
        claim: &Name,
        conflict: &DecisionConflict,
        queue: &mut Queue,
        step: &Step,
    ) -> Option<RemovalEnd> {
        let (removal, running) = self.removal(claim)?;
        removal.on_confirmation_rejected(running, conflict, queue, step)
    }

    pub fn on_churn(&self, claim: &Name, churn: &Churn, queue: &Queue, step: &Step) -> Option<RemovalEnd> {
        self.removals.get(claim)?.on_churn(churn, queue, step)
    }

    /// Lets a command's tainted nodes go on once their pods have somewhere to go, or else rolls them back.
    pub fn reconcile_command(
        &mut self,
        id: &Name,
        history: &mut DisruptionHistory,
        queue: &mut Queue,
        step: &mut Step,
    ) -> Option<Rollback> {
        let waiting = self.waiting_nodes(id, step.now);
        let running = self.running.get_mut(id).filter(|_| !waiting.claims.is_empty())?;
        let readiness = running.check_readiness(&waiting, queue, step);
        let command = running.command();
        let (why, replans) = match readiness {
            Readiness::Waiting => return None,
            Readiness::Ready => {
                queue_replacement_taints(command, queue);
                for claim in &waiting.claims {
                    self.removals.get_mut(claim).into_iter().for_each(|removal| removal.proceed(queue));
                }
                return None;
            }
            // Its replacements are up and paid for, so a new plan may still put them to use.
            Readiness::LostRoom(why) if command.payback.is_some() && history.excuse_failure(command) => (why, true),
            Readiness::LostRoom(why) | Readiness::Abandon { reason: why, backs_off: true } => {
                command.nodes.iter().for_each(|node| history.note_failure(&node.pool, step.now));
                (why, false)
            }
            Readiness::Abandon { reason: why, backs_off: false } => (why, false),
        };
        let (reason, unconfirmed) = (command.reason, self.unconfirmed(id));
        unconfirmed.iter().for_each(|(claim, _)| self.withdraw(claim, why.clone(), history, step));
        self.end_if_done(id, step);
        Some(Rollback { reason, to_replan: if replans { unconfirmed } else { Vec::new() } })
    }

    /// The NodeClaims of a command that are still being removed, in the command's order.
    fn removals_of(&self, id: &Name) -> impl Iterator<Item = (&Name, &NodeRemoval)> {
        let nodes = self.running.get(id).into_iter().flat_map(|running| &running.command().nodes);
        nodes.filter_map(|node| self.removals.get_key_value(&node.claim))
    }

    fn waiting_nodes(&self, id: &Name, now: Timestamp) -> WaitingNodes {
        let waiting = || self.removals_of(id).filter(|(_, removal)| removal.waits_for_command());
        WaitingNodes {
            claims: waiting().map(|(claim, _)| claim.clone()).collect(),
            taints_settled: waiting().all(|(_, removal)| removal.has_taint_settled(now)),
        }
    }

    /// The validated nodes of a command that can still be rolled back.
    fn unconfirmed(&self, id: &Name) -> Vec<(Name, Validation)> {
        let unconfirmed = self.removals_of(id).filter(|(_, removal)| removal.is_unconfirmed());
        unconfirmed.filter_map(|(claim, removal)| Some((claim.clone(), removal.validation()?))).collect()
    }

    /// Takes a node out of its command, and with it those that were planned together with it.
    pub fn roll_back(
        &mut self,
        claim: &Name,
        why: SpareReason,
        history: &mut DisruptionHistory,
        step: &mut Step,
    ) -> Option<Rollback> {
        let removal = self.removals.get(claim)?;
        let (id, reason) = (removal.command_id().clone(), removal.reason());
        let mut others = self.unconfirmed(&id);
        others.retain(|(other, _)| other != claim && reason != DisruptionReason::Empty);
        self.withdraw(claim, why, history, step);
        let node = step.view.host_of_claim(claim).map_or(claim, |host| host.name());
        for (other, _) in &others {
            self.withdraw(other, SpareReason::Replanned { node: node.clone() }, history, step);
        }
        self.end_if_done(&id, step);
        Some(Rollback { reason, to_replan: others })
    }

    fn withdraw(&mut self, claim: &Name, why: SpareReason, history: &mut DisruptionHistory, step: &mut Step) {
        let Some(removal) = self.removals.remove(claim) else { return };
        let id = removal.command_id();
        if let Some(spared) = self.running.get_mut(id).and_then(|running| running.spare(claim, why)) {
            history.refund(&spared.pool, claim);
            step.decide(Decision::NodeRolledBack { command: id.clone(), claim: claim.clone(), spared });
        }
    }

    /// The NodeClaim is being deleted, and is the terminator's from here.
    pub fn finish_removal(
        &mut self,
        claim: &Name,
        history: &mut DisruptionHistory,
        queue: &mut Queue,
        step: &mut Step,
    ) {
        let Some(removal) = self.removals.remove(claim) else { return };
        let id = removal.command_id();
        if let Some(running) = self.running.get(id) {
            removal.report_deleted(running.command(), history, queue, step);
        }
        queue.add(Key::Command(id.clone()));
        self.end_if_done(id, step);
    }

    fn end_if_done(&mut self, id: &Name, step: &mut Step) {
        if self.removals_of(id).next().is_none()
            && let Some(command) = self.running.remove(id).map(RunningCommand::into_command)
        {
            let outcome = if command.nodes.is_empty() { CommandOutcome::RolledBack } else { CommandOutcome::Succeeded };
            step.decide(Decision::CommandEnded(Arc::new(Command { outcome, ..command })));
        }
    }
}

pub(super) fn queue_replacement_taints(command: &Command, queue: &mut Queue) {
    command.provision.claims.iter().for_each(|new| queue.add(Key::FillLast(new.claim.meta.name.clone())));
}
