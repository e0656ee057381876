//! Takes one node of a command from its taint to the deletion of its claim.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use tenon_model::keys::{self, condition};
use tenon_model::{Claim, ConditionStatus, Duration, Host, Name, Taint, Timestamp};

use super::allowance::Allowances;
use super::expiry::Expiry;
use super::obstacle::{Block, Examiner, Obstacle, doubt, movers, obstacle_in, outranks_pods};
use super::{Disruptor, Key, Validation};
use crate::machine::Step;
use crate::machine::patches::ClaimEdit;
use crate::message::{Churn, ClusterEffect, Decision, Inspection, NodePatch, Outcome, Reason};

/// A node that cannot be tainted, read and deleted within this time, waits aside, stays.
pub(super) const DEPARTURE_TIMEOUT: Duration = Duration::minutes(2);
/// How long the watch gets to catch up with a PDB that a fresh read found spent.
const PDB_RETRY: Duration = Duration::seconds(2);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Stage {
    /// The command goes on the claim first, so that a later epoch can tell whose taint it finds.
    Marking,
    Tainting,
    /// Until then, and until its pods have somewhere to go.
    Waiting(Timestamp),
    /// Its pool's rate budget is charged where the next leader will find it.
    Charging,
    Inspecting,
    /// The writer has the confirmation.
    Confirming,
    Deleting,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Departure {
    pub command: Name,
    pub reason: Reason,
    pub stage: Stage,
    pub deadline: Timestamp,
    /// `None` for the surplus of a static pool, which goes whatever is on it.
    pub validation: Option<Validation>,
    /// The UIDs of the pods that the command reckons with.
    pub pods: BTreeSet<Name>,
}

/// The nodes of a command that have not been let through yet.
pub(super) struct Waiting {
    pub claims: Vec<Name>,
    pub all_settled: bool,
}

impl Disruptor {
    pub(super) fn departure(&mut self, claim: &Name) -> Option<&mut Departure> {
        self.candidates.get_mut(claim)?.departure.as_mut()
    }

    fn set_stage(&mut self, claim: &Name, stage: Stage) {
        if let Some(departure) = self.departure(claim) {
            departure.stage = stage;
            self.desk.visit(Key::Claim(claim.clone()));
        }
    }

    pub(super) fn waiting_nodes(&self, id: &Name, now: Timestamp) -> Waiting {
        let mut waiting = Waiting { claims: Vec::new(), all_settled: true };
        let underway = self.commands.get(id).filter(|underway| underway.command.reason != Reason::Empty);
        for node in underway.into_iter().flat_map(|underway| &underway.command.nodes) {
            let departure = self.candidates.get(&node.claim).and_then(|candidate| candidate.departure.as_ref());
            match departure.filter(|departure| departure.validation.is_some()).map(|departure| departure.stage) {
                Some(Stage::Waiting(until)) => waiting.all_settled &= now >= until,
                Some(Stage::Marking | Stage::Tainting) => waiting.all_settled = false,
                _ => continue,
            }
            waiting.claims.push(node.claim.clone());
        }
        waiting
    }

    pub(super) fn proceed(&mut self, claim: &Name) {
        self.set_stage(claim, Stage::Charging);
    }

    /// Why a departure must end here.
    fn objection(&self, host: &Host, departure: &Departure, step: &Step) -> Option<String> {
        let (view, now) = (step.view, step.now);
        if now >= departure.deadline {
            return Some("the API server did not answer in time".to_owned());
        }
        if expires(host, departure, step).is_some_and(|expires| now >= expires) {
            return Some("it reached its expireAfter before it could be replaced".to_owned());
        }
        // A command with replacements has more to lose, so it sits out a stale view.
        let sits_out = !self.journal_failed && departure.reason != Reason::Empty;
        if let Some(doubt) = doubt(view, self.journal_failed).filter(|_| !sits_out) {
            return Some(doubt.reason);
        }
        if departure.validation.is_none() {
            // Its pool may have lost other nodes while the calls were retried.
            let pool = view.pools.get(host.pool()?)?;
            return Allowances::new(view, now).above_floor(pool, 0).err().map(|block| block.reason);
        }
        let obstacle = Examiner::new(view, now).obstacle(host, departure.reason)?;
        (!self.may_pass(&obstacle, host, departure, step)).then(|| format!("{obstacle} after validation"))
    }

    /// Whether the obstacle is only a PDB that the command knew of, and that other evictions have spent for now.
    fn may_pass(&self, obstacle: &Obstacle, host: &Host, departure: &Departure, step: &Step) -> bool {
        let nodes = self.commands.get(&departure.command).map_or(&[][..], |underway| &underway.command.nodes);
        let known = nodes.iter().filter(|node| node.claim == *host.id.name()).flat_map(|node| &node.pdbs);
        let known: BTreeSet<_> = known.map(|(pdb, _)| pdb).collect();
        let mut pdbs = movers(host).flat_map(|pod| step.view.pdbs_of(pod));
        obstacle.is_pdb() && !known.is_empty() && pdbs.all(|pdb| known.contains(&pdb.name) && !pdb.never_allows)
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
        if let Some(reason) = self.objection(host, &departure, step) {
            return self.roll_back(name, &reason, step);
        }

        self.desk.visit_at(key.clone(), departure.deadline);
        if let Some(expires) = expires(host, &departure, step) {
            self.desk.visit_at(key.clone(), expires);
        }
        let effect = match (departure.stage, &host.node) {
            (Stage::Marking, _) => match self.mark(claim, &departure, now) {
                Some(effect) => effect,
                None => return self.set_stage(name, after_marking(&departure)),
            },
            (Stage::Tainting, Some(node)) => {
                let taint = NodePatch { add_taints: vec![Taint::disrupted()], ..NodePatch::default() };
                ClusterEffect::PatchNode((&node.meta).into(), taint)
            }
            (Stage::Waiting(until), _) if now < until => return self.desk.visit_at(key, until),
            (Stage::Waiting(_), _) if departure.reason == Reason::Empty => return self.proceed(name),
            (Stage::Waiting(_), _) => return self.desk.visit(Key::Command(departure.command)),
            (Stage::Charging, _) => match self.charge(host, departure.reason, step) {
                Ok(Some(effect)) => effect,
                Ok(None) => return self.set_stage(name, Stage::Inspecting),
                Err(block) => return self.roll_back(name, &block.reason, step),
            },
            (Stage::Inspecting, Some(node)) => ClusterEffect::Inspect((&node.meta).into()),
            (Stage::Deleting, _) => ClusterEffect::DeleteClaim((&claim.meta).into()),
            _ => return,
        };
        self.desk.call(key, effect, step);
    }

    fn mark(&self, claim: &Claim, departure: &Departure, now: Timestamp) -> Option<ClusterEffect> {
        let replacements = &self.commands.get(&departure.command)?.command.provision.claims;
        let replacements = replacements.iter().map(|new| &*new.claim.meta.name).collect::<Vec<_>>().join(",");
        ClaimEdit::new(claim, now)
            .annotation(keys::COMMAND, Some(&departure.command))
            .annotation(keys::REPLACEMENTS, Some(&*replacements).filter(|names| !names.is_empty()))
            .condition(condition::DISRUPTION_REASON, Some((ConditionStatus::True, title(departure.reason), "")))
            .effect()
    }

    /// Fails if a rate has been lowered since the command began.
    fn charge(&mut self, host: &Host, reason: Reason, step: &Step) -> Result<Option<ClusterEffect>, Block> {
        let Some(pool) = host.pool().and_then(|pool| step.view.pools.get(pool)) else { return Ok(None) };
        self.history.refund(&pool.meta.name, host.id.name());
        self.history.rate_left(step.view, pool, reason, 0, step.now)?;
        self.history.charge(&pool.meta.name, host.id.name(), reason, step.now);
        Ok(self.history.ledger(step.view, pool, reason, step.now).map(|ledger| {
            let annotations = [(keys::RECENT_DISRUPTIONS.into(), ledger)].into();
            ClusterEffect::PatchPool { pool: (&pool.meta).into(), annotations, status: None }
        }))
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
                self.set_stage(claim, after_marking(&departure));
            }
            (Stage::Tainting, ClusterEffect::PatchNode(..), Outcome::Done) => {
                self.wait(claim, step.now + step.view.settings.taint_settle);
            }
            (Stage::Charging, ClusterEffect::PatchPool { .. }, Outcome::Done) => {
                self.set_stage(claim, Stage::Inspecting)
            }
            (Stage::Inspecting, ClusterEffect::Inspect(_), Outcome::Inspected(inspection)) => {
                self.judge(claim, &departure, inspection, step);
            }
            (Stage::Deleting, ClusterEffect::DeleteClaim(_), Outcome::Done | Outcome::Gone) => self.depart(claim, step),
            // By the time of a retry the last look is stale, so it is taken again.
            (Stage::Deleting, ClusterEffect::DeleteClaim(_), _) if departure.validation.is_some() => {
                self.set_stage(claim, Stage::Waiting(step.now));
            }
            _ => {}
        }
    }

    fn wait(&mut self, claim: &Name, until: Timestamp) {
        let Some(departure) = self.candidates.get_mut(claim).and_then(|it| it.departure.as_mut()) else { return };
        if let Some(underway) = self.commands.get(&departure.command).filter(|_| departure.reason != Reason::Empty) {
            departure.deadline = underway.deadline + DEPARTURE_TIMEOUT;
        }
        self.set_stage(claim, Stage::Waiting(until));
    }

    fn judge(&mut self, claim: &Name, departure: &Departure, inspection: &Inspection, step: &mut Step) {
        let (view, now) = (step.view, step.now);
        let Some(host) = view.host_of_claim(claim) else { return };
        if !inspection.node.has_taint(&Taint::disrupted()) {
            return self.roll_back(claim, "its disruption taint was removed", step);
        }
        let outranks_pods = outranks_pods(view, host, departure.reason);
        match obstacle_in(view, inspection, |pod| departure.pods.contains(&pod.uid), outranks_pods, now) {
            Some(obstacle) if self.may_pass(&obstacle, host, departure, step) => self.wait(claim, now + PDB_RETRY),
            Some(obstacle) => self.roll_back(claim, &format!("{obstacle} after validation"), step),
            // The look may have waited long for its turn.
            None if !self.is_still_ready(&departure.command, host, view) => self.wait(claim, now),
            None => {
                self.set_stage(claim, Stage::Confirming);
                step.decide(Decision::NodeConfirmed { command: departure.command.clone(), claim: claim.clone() });
            }
        }
    }

    pub(super) fn confirmed(&mut self, claim: &Name) {
        if self.departure(claim).is_some_and(|departure| departure.stage == Stage::Confirming) {
            self.set_stage(claim, Stage::Deleting);
        }
    }

    pub(super) fn refused_confirmation(&mut self, claim: &Name, conflict: &str, step: &mut Step) {
        let Some(departure) = self.departure(claim).filter(|it| it.stage == Stage::Confirming).cloned() else { return };
        let passing = step.view.host_of_claim(claim).is_some_and(|host| {
            let obstacle = Examiner::new(step.view, step.now).obstacle(host, departure.reason);
            obstacle.is_some_and(|obstacle| self.may_pass(&obstacle, host, &departure, step))
        });
        if passing { self.wait(claim, step.now + PDB_RETRY) } else { self.roll_back(claim, conflict, step) }
    }

    pub(super) fn interrupt_departure(&mut self, claim: &Name, churn: &Churn, step: &mut Step) {
        let (view, busy) = (step.view, self.desk.is_busy(&Key::Claim(claim.clone())));
        let Some(departure) = self.departure(claim).filter(|departure| departure.validation.is_some()) else { return };
        let harmless = match churn {
            // The watcher lags too, so it may report a pod that the command already reckons with.
            Churn::PodBound(pod) => view.pods.get(pod).is_some_and(|pod| departure.pods.contains(&pod.uid)),
            Churn::DoNotDisrupt(Some(_)) => {
                view.host_of_claim(claim).is_some_and(|it| outranks_pods(view, it, departure.reason))
            }
            _ => false,
        };
        if !harmless && (departure.stage != Stage::Deleting || !busy) {
            self.roll_back(claim, &format!("{churn} after validation"), step);
        }
    }
}

/// When a node that is being replaced ahead of its expiry must be left to the terminator.
fn expires(host: &Host, departure: &Departure, step: &Step) -> Option<Timestamp> {
    Expiry::of(step.view, host).filter(|_| departure.reason == Reason::Expired)?.deadline
}

/// As Karpenter spells it in the `DisruptionReason` condition.
fn title(reason: Reason) -> &'static str {
    match reason {
        Reason::Empty => "Empty",
        Reason::Underutilized => "Underutilized",
        Reason::Drifted => "Drifted",
        Reason::Expired => "Expired",
        Reason::Interrupted => "Interrupted",
        Reason::Unhealthy => "Unhealthy",
        Reason::OverMax => "OverMax",
        Reason::Deleted => "Deleted",
    }
}

/// The surplus of a static pool has nothing to confirm, and is tainted and drained by the terminator.
fn after_marking(departure: &Departure) -> Stage {
    if departure.validation.is_some() { Stage::Tainting } else { Stage::Deleting }
}
