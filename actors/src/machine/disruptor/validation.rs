//! One validation per node: it starts when there is a reason for the node to go, and the first churn ends it.

use tenon_model::{Claim, ClusterView, Duration, Host, Name, Timestamp, keys};

use super::expiry::Expiry;
use super::obstacle::{Examiner, Obstacle, is_empty};
use super::surplus::YOUNG_REPLACEMENT;
use super::{Bystander, Candidate, Disruptor, Key, Validation};
use crate::machine::Step;
use crate::machine::desk::LONGEST_SLEEP;
use crate::machine::patches::managed_claim;
use crate::message::{Decision, Reason, Spared};

/// A spared node goes without `Consolidatable` this long, unless it is empty again sooner.
const SPARED_FOR: Duration = Duration::minutes(5);
/// Some blocks lift without churn, such as a PDB or a timed `do-not-disrupt`.
const BLOCK_RECHECK: Duration = Duration::seconds(30);
/// Enough for a search to come round, rests included.
const SEARCH_TIME: Duration = Duration::seconds(20);
/// A node that keeps getting pods would otherwise never be rolled.
const MOST_REPRIEVES: u32 = 2;

/// When the pool's `consolidateAfter` has passed for this node, if it ever does.
pub(super) fn quiet_from(view: &ClusterView, host: &Host, candidate: Option<&Candidate>) -> Option<Timestamp> {
    let (claim, pool) = (host.claim.as_ref()?, view.pools.get(host.pool()?)?);
    let initialized = host.initialized_since().filter(|_| host.is_initialized())?;
    let seen = candidate.and_then(|candidate| candidate.last_pod_event);
    let wait = pool.consolidate_after.filter(|_| pool.replicas.is_none())?;
    Some(seen.max(claim.status.last_pod_event).unwrap_or(initialized) + wait)
}

impl Disruptor {
    pub(super) fn review(&mut self, name: &Name, step: &mut Step) {
        let (view, now) = (step.view, step.now);
        let host = view.host_of_claim(name).filter(|host| !host.is_deleting());
        let Some((host, claim)) = host.and_then(|host| Some((host, managed_claim(host)?))) else {
            self.end_validation(name);
            self.candidates.remove(name);
            return;
        };
        // Its rollback or its deletion has yet to reach the view.
        if host.disrupting {
            return;
        }
        if let Some(expiry) = Expiry::of(view, host).map(|expiry| expiry.from).filter(|expiry| now < *expiry) {
            self.desk.visit_at(Key::Claim(name.clone()), expiry.min(now + LONGEST_SLEEP));
        }
        let mut examiner = Examiner::new(view, now);
        let reasons = self.reasons_to_go(host).into_iter();
        let verdicts: Vec<_> = reasons.map(|reason| (reason, examiner.obstacle(host, reason))).collect();
        let consolidatable = self.is_consolidatable(host, claim, step);
        let is_due = |reason: Reason| consolidatable || !reason.is_consolidation();

        // A PDB is spent and restored all through a rollout, so it holds a node back without starting it over.
        let overdue = self.is_overdue(name);
        let goes_on = |(reason, obstacle): &(Reason, Option<Obstacle>)| match obstacle {
            None => is_due(*reason),
            Some(Obstacle::InUse(_)) => overdue && !reason.is_consolidation(),
            Some(obstacle) => obstacle.is_pdb() && *reason != Reason::Empty && is_due(*reason),
        };
        let running = self.candidates.get(name).and_then(|candidate| candidate.validation);
        if let Some(running) = running.filter(|_| !verdicts.iter().any(goes_on)) {
            match verdicts.iter().find(|(reason, _)| *reason == running.reason) {
                Some((_, None | Some(Obstacle::NoCandidate))) | None => self.end_validation(name),
                Some((_, Some(obstacle))) => self.spare(name, &obstacle.to_string(), step),
            }
            return self.desk.visit(Key::Claim(name.clone()));
        }

        for (reason, obstacle) in &verdicts {
            let awaited =
                obstacle.as_ref().filter(|_| !reason.is_consolidation()).and_then(|it| it.awaited_pod(view, now));
            let awaited = awaited.map(Obstacle::Blocked);
            match awaited.as_ref().or(obstacle.as_ref()) {
                Some(Obstacle::Blocked(block)) => {
                    self.keep(host, *reason, block, step);
                    self.desk.visit_around(Key::Claim(name.clone()), now + BLOCK_RECHECK);
                }
                Some(_) => _ = self.candidates.entry(name.clone()).or_default().kept.remove(reason),
                None => {}
            }
        }
        let clear = verdicts.iter().find(|(reason, obstacle)| obstacle.is_none() && is_due(*reason));
        match running.or_else(|| clear.map(|(reason, _)| self.begin_validation(host, *reason, step))) {
            Some(validation) if now < validation.closes => {
                self.desk.visit_at(Key::Claim(name.clone()), validation.closes)
            }
            Some(_) => self.pass(&verdicts, step),
            None => self.end_validation(name),
        }
        self.write_remarks(host, claim, consolidatable, step);
    }

    /// Those that may apply, the one that needs least first.
    fn reasons_to_go(&self, host: &Host) -> Vec<Reason> {
        let mut reasons = vec![Reason::Empty, Reason::Expired, Reason::Drifted];
        reasons.extend(self.is_excess(host).then_some(Reason::OverMax));
        reasons.extend(self.searches.is_grouped(host.id.name()).then_some(Reason::Underutilized));
        reasons
    }

    fn begin_validation(&mut self, host: &Host, reason: Reason, step: &mut Step) -> Validation {
        let validation =
            Validation { reason, opened: step.now, closes: step.now + step.view.settings.validation_period };
        self.candidates.entry(host.id.name().clone()).or_default().validation = Some(validation);
        step.decide(Decision::ValidationStarted { node: host.name().clone(), reason });
        if reason == Reason::Underutilized {
            self.announce(host, "ConsolidationCandidate", "its pods could run for less elsewhere", step);
        }
        validation
    }

    /// Hands a node that has passed to whatever picks nodes for its reasons.
    fn pass(&mut self, verdicts: &[(Reason, Option<Obstacle>)], step: &Step) {
        for (reason, obstacle) in verdicts {
            match (reason, obstacle) {
                (Reason::Empty, None) => self.desk.visit(Key::Select),
                (Reason::Underutilized, _) => self.desk.visit(Key::Search),
                (_, None) => self.search_soon(step),
                _ => {}
            }
        }
    }

    /// Whether only a new block can still end the validation of this node.
    pub(super) fn is_overdue(&self, claim: &Name) -> bool {
        self.candidates.get(claim).is_some_and(|candidate| {
            candidate.reprieves >= MOST_REPRIEVES
                && candidate.validation.is_some_and(|it| !it.reason.is_consolidation())
        })
    }

    /// Also books the visit at which that changes.
    fn is_consolidatable(&mut self, host: &Host, claim: &Claim, step: &Step) -> bool {
        let (name, now) = (&claim.meta.name, step.now);
        let mut quiet_from = quiet_from(step.view, host, self.candidates.get(name));
        // A replacement may have outlived its command. It waits for the move to be found and validated again.
        if claim.meta.annotations.contains_key(keys::REPLACES)
            && now < claim.meta.created + YOUNG_REPLACEMENT
            && is_empty(host)
        {
            quiet_from = quiet_from.map(|from| from + step.view.settings.validation_period + SEARCH_TIME);
        }
        let candidate = self.candidates.entry(name.clone()).or_default();
        candidate.spared_at.take_if(|spared| {
            now >= *spared + SPARED_FOR || Examiner::new(step.view, now).obstacle(host, Reason::Empty).is_none()
        });
        let from = quiet_from.map(|from| candidate.spared_at.map_or(from, |spared| from.max(spared + SPARED_FOR)));
        let consolidatable = from.is_some_and(|from| now >= from);
        let changed = std::mem::replace(&mut candidate.consolidatable, consolidatable) != consolidatable;
        if let Some(from) = from.filter(|_| !consolidatable) {
            self.desk.visit_at(Key::Claim(name.clone()), from);
        }
        if changed && !is_empty(host) {
            self.note_change(step);
        }
        consolidatable
    }

    /// The validation of a node that has passed it.
    pub(super) fn passed(&self, claim: &Name, now: Timestamp) -> Option<Validation> {
        self.candidates.get(claim)?.passed(now)
    }

    /// The rest of its group, and the nodes spared beside it, may have been waiting for it.
    fn end_validation(&mut self, claim: &Name) {
        if self.searches.is_grouped(claim) {
            self.searches.leave_group(claim);
            self.desk.visit(Key::Search);
        }
        if self.candidates.get_mut(claim).is_some_and(|candidate| candidate.validation.take().is_some()) {
            self.desk.visit(Key::Select);
        }
    }

    /// Ends a node's validation, if it has one. The other nodes' go on.
    pub(super) fn spare(&mut self, claim: &Name, cause: &str, step: &mut Step) {
        let Some((host, candidate)) = step.view.host_of_claim(claim).zip(self.candidates.get_mut(claim)) else {
            return;
        };
        let Some(validation) = candidate.validation else { return };
        candidate.reprieves += u32::from(!validation.reason.is_consolidation());
        // It had passed, and a budget or the pool's minimum had already kept it.
        let was_kept = step.now > validation.closes && candidate.kept.contains_key(&validation.reason);
        let is_new = candidate.last_pod_event.or(host.claim.as_ref().and_then(|it| it.status.last_pod_event)).is_none();
        // A new node that gets its first pod is only doing what it was launched for.
        candidate.spared_at = (!is_new || validation.reason != Reason::Empty).then_some(step.now);
        self.end_validation(claim);
        if was_kept {
            return;
        }
        let reason = Name::from(format!("{cause} during validation"));
        if validation.reason == Reason::Underutilized {
            self.announce(host, "ConsolidationRejected", &reason, step);
        }
        let spared = Spared { name: host.name().clone(), pool: host.pool().cloned().unwrap_or_default(), reason };
        step.decide(Decision::NodeSpared(spared.clone()));
        let validation = Validation { closes: step.now, ..validation };
        self.bystanders.push(Bystander { spared, validation, reported: is_new });
    }
}
