//! Reconciles one NodeClaim, and hands it over between validation and its command.

use tenon_model::{Host, Name};
use tenon_records::reasons::{FailedCheck, SpareReason};
use tenon_records::{Churn, Command, DisruptionReason};

use super::Disruptor;
use super::commands::{RemovalEnd, Rollback};
use super::expiry::Expiry;
use super::keep_rules::CandidateChecker;
use super::key::Key;
use super::status::write_status;
use super::validation::ReasonCheck;
use crate::node_claims::managed_claim;
use crate::repair::is_repair_voluntary;
use crate::step::Step;
use crate::work_queue::MAX_REQUEUE_DELAY;

impl Disruptor {
    pub(super) fn reconcile_claim(&mut self, name: &Name, step: &mut Step) {
        if self.commands.is_removing(name) {
            let end = self.commands.reconcile_node(name, self.journal_failed, &mut self.history, &mut self.queue, step);
            self.end_removal(name, end, step);
        } else {
            self.reconcile_candidate(name, step);
        }
    }

    /// Reconciles a NodeClaim that is in no command.
    fn reconcile_candidate(&mut self, name: &Name, step: &mut Step) {
        let (view, now) = (step.view, step.now);
        let host = view.host_of_claim(name).filter(|host| !host.is_deleting());
        let Some((host, claim)) = host.and_then(|host| Some((host, managed_claim(host)?))) else {
            self.candidates.end_validation(name, &mut self.searches, &mut self.queue);
            return self.forget(name);
        };
        // Its rollback or its deletion has yet to reach the view.
        if host.disrupting {
            return;
        }
        if let Some(due) = Expiry::of(view, host).map(|expiry| expiry.due).filter(|due| now < *due) {
            self.queue.add_at(Key::Claim(name.clone()), due.min(now + MAX_REQUEUE_DELAY));
        }
        let repair = host.unhealthy_condition().filter(|_| is_repair_voluntary(view)).map(|it| it.tolerated_until());
        if let Some(due) = repair.filter(|due| now < *due) {
            self.queue.add_at(Key::Claim(name.clone()), due.min(now + MAX_REQUEUE_DELAY));
        }
        let is_consolidatable =
            self.candidates.update_consolidatable(host, claim, &mut self.searches, &mut self.queue, step);
        let checks = self.check_reasons(host, is_consolidatable, step);

        let Self { candidates, kept, searches, commands, queue, .. } = self;
        if candidates.end_validation_if_ineligible(name, &checks, kept, searches, queue, step) {
            return queue.add(Key::Claim(name.clone()));
        }
        kept.update(host, &checks, queue, step);
        candidates.advance_validation(host, &checks, searches, queue, step);
        write_status(host, claim, candidates, commands, queue, step);
    }

    /// Checks each reason for which the host might be disrupted, the simplest first.
    fn check_reasons(&self, host: &Host, is_consolidatable: bool, step: &Step) -> Vec<ReasonCheck> {
        let mut reasons = vec![DisruptionReason::Empty];
        reasons.extend(is_repair_voluntary(step.view).then_some(DisruptionReason::Unhealthy));
        reasons.extend([DisruptionReason::Expired, DisruptionReason::Drifted]);
        reasons.extend(self.excess.contains(host).then_some(DisruptionReason::OverMax));
        reasons.extend(self.searches.is_grouped(host.id.name()).then_some(DisruptionReason::Underutilized));
        let mut checker = CandidateChecker::new(step.view, step.now);
        let check = |reason: DisruptionReason| ReasonCheck {
            reason,
            is_due: is_consolidatable || !reason.is_consolidation(),
            ineligible: checker.why_ineligible(host, reason),
        };
        reasons.into_iter().map(check).collect()
    }

    fn forget(&mut self, claim: &Name) {
        self.candidates.forget(claim);
        self.kept.forget(claim);
    }

    pub(super) fn on_churn(&mut self, claim: &Name, churn: &Churn, step: &mut Step) {
        // The view may no longer show the pod, if it came and went. That was churn all the same.
        if !matches!(churn, Churn::PodLeft(_)) {
            if matches!(churn, Churn::DoNotDisrupt(_)) || !self.candidates.is_overdue(claim) {
                let check = FailedCheck::Churn { churn: churn.clone() };
                self.candidates.spare(claim, check, &self.kept, &mut self.searches, &mut self.queue, step);
            }
            let end = self.commands.on_churn(claim, churn, &self.queue, step);
            self.end_removal(claim, end, step);
        }
        if matches!(churn, Churn::PodBound(_) | Churn::PodLeft(_)) {
            self.candidates.note_pod_event(claim, step.now);
        }
        self.queue.add(Key::Claim(claim.clone()));
    }

    pub(super) fn on_command_started(&mut self, command: &Command, step: &mut Step) {
        self.commands.note_proposal_answered();
        self.queue.add(Key::Select);
        self.searches.note_change(&mut self.queue, step);
        for node in &command.nodes {
            self.kept.forget(&node.claim);
            self.searches.leave_group(&node.claim);
        }
        let validations = self.candidates.hand_over(command);
        for claim in self.commands.start(command, &validations, &mut self.history, &mut self.queue, step) {
            self.roll_back(&claim, SpareReason::ValidationEnded, step);
        }
    }

    /// Does nothing for `None`, which says that the removal goes on.
    pub(super) fn end_removal(&mut self, claim: &Name, end: Option<RemovalEnd>, step: &mut Step) {
        match end {
            Some(RemovalEnd::RollBack(reason)) => self.roll_back(claim, reason, step),
            Some(RemovalEnd::Deleted) => {
                self.forget(claim);
                self.commands.finish_removal(claim, &mut self.history, &mut self.queue, step);
            }
            None => {}
        }
    }

    /// Takes a node out of its command. Nodes that were planned together with it are planned again without it.
    fn roll_back(&mut self, claim: &Name, reason: SpareReason, step: &mut Step) {
        let Some(rollback) = self.commands.roll_back(claim, reason, &mut self.history, step) else { return };
        self.candidates.note_rollback(claim, rollback.reason, step.now);
        self.plan_again(rollback, step);
    }

    pub(super) fn plan_again(&mut self, rollback: Rollback, step: &Step) {
        self.searches.pause_after_rollback(step.now);
        for (other, validation) in &rollback.to_replan {
            self.candidates.restore_validation(other, *validation);
        }
        if rollback.reason == DisruptionReason::Underutilized && !rollback.to_replan.is_empty() {
            self.searches.group(rollback.to_replan.into_iter().map(|(other, _)| other).collect());
        }
    }
}
