//! Removals that no budget holds back: why they happen, and how that outlives a crash.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tenon_model::{Claim, Host, Name, Timestamp, keys};

use super::{Key, Terminator, drain_deadline};
use crate::machine::Step;
use crate::machine::patches::{ClaimEdit, describe, managed_claim};
use crate::message::{ClusterEffect, Command, CommandOutcome, Decision, DisruptedNode, Interruption, Reason};

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Cause {
    Expired,
    Unhealthy,
    Interrupted(Interruption),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Urgency {
    Unhurried,
    /// The instance goes whatever Tenon does, so nothing is gained by keeping a pod on it.
    Doomed,
    /// The drain's deadline is now.
    Forced,
}

/// As the annotation spells them.
const NAMES: [(&str, Cause); 8] = [
    ("expired", Cause::Expired),
    ("unhealthy", Cause::Unhealthy),
    ("spot-interrupted", Cause::Interrupted(Interruption::Spot)),
    ("instance-stopping", Cause::Interrupted(Interruption::Stopping)),
    ("instance-terminating", Cause::Interrupted(Interruption::Terminating)),
    ("reservation-ending", Cause::Interrupted(Interruption::ReservationEnding)),
    ("scheduled-change", Cause::Interrupted(Interruption::ScheduledChange)),
    ("status-check-failed", Cause::Interrupted(Interruption::StatusCheckFailed)),
];

/// The reason and the message of a notice's event.
fn notice(kind: Interruption) -> (&'static str, &'static str) {
    match kind {
        Interruption::Spot => ("SpotInterrupted", "the cloud takes its spot instance back in two minutes"),
        Interruption::Rebalance => ("SpotRebalanceRecommendation", "its spot instance is at risk of an interruption"),
        Interruption::Stopping => ("InstanceStopping", "its instance is stopping"),
        Interruption::Terminating => ("InstanceTerminating", "its instance is terminating"),
        Interruption::ReservationEnding => {
            ("CapacityReservationInstanceInterrupted", "the cloud takes its capacity reservation back")
        }
        Interruption::ScheduledChange => ("InstanceUnhealthy", "the cloud has scheduled maintenance of its instance"),
        Interruption::StatusCheckFailed => ("InstanceUnhealthy", "its instance fails its status checks"),
    }
}

impl Cause {
    pub fn noted_on(claim: &Claim) -> Option<Self> {
        let noted = claim.meta.annotation(keys::REMOVAL)?;
        NAMES.iter().find(|(name, _)| *name == noted).map(|(_, cause)| *cause)
    }

    fn name(self) -> Option<&'static str> {
        NAMES.iter().find(|(_, cause)| *cause == self).map(|(name, _)| *name)
    }

    pub fn urgency(self) -> Urgency {
        match self {
            Self::Expired | Self::Interrupted(Interruption::ScheduledChange | Interruption::Rebalance) => {
                Urgency::Unhurried
            }
            Self::Unhealthy | Self::Interrupted(Interruption::StatusCheckFailed) => Urgency::Forced,
            Self::Interrupted(_) => Urgency::Doomed,
        }
    }

    fn explain(self, host: &Host) -> (Reason, String) {
        match self {
            Self::Expired => {
                let lifetime = host.claim.as_ref().and_then(|claim| claim.spec.expire_after).unwrap_or_default();
                (Reason::Expired, format!("it is older than its expireAfter of {lifetime}"))
            }
            Self::Unhealthy => {
                let ailment = host.node.as_ref().and_then(|node| node.ailment.as_ref());
                (Reason::Unhealthy, ailment.map(ToString::to_string).unwrap_or_default())
            }
            Self::Interrupted(kind) => (Reason::Interrupted, notice(kind).1.to_owned()),
        }
    }
}

/// Whether its pods lose their node soon, whatever their annotations and PDBs say.
pub(in crate::machine) fn is_doomed(host: &Host) -> bool {
    host.claim.as_deref().and_then(Cause::noted_on).is_some_and(|cause| cause.urgency() >= Urgency::Doomed)
}

/// The id of a removal that no command asked for. Every epoch comes to the same one, so the audit lists it once.
pub(super) fn own_command(host: &Host) -> Name {
    let meta = host.claim.as_ref().map(|claim| &claim.meta).or(host.node.as_ref().map(|node| &node.meta));
    meta.map(|meta| meta.uid.clone()).unwrap_or_default()
}

/// Writes the audit's entry. With no cause, somebody else deleted the host.
pub(super) fn file(host: &Host, cause: Option<Cause>, outcome: CommandOutcome, step: &mut Step) {
    let (reason, detail) = cause.map_or((Reason::Deleted, String::new()), |cause| cause.explain(host));
    let node = DisruptedNode { detail: detail.into(), ..describe(step.view, host) };
    step.decide(Decision::CommandEnded(Arc::new(Command::new(own_command(host), reason, outcome, vec![node]))));
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Sentence {
    pub cause: Cause,
    since: Timestamp,
    /// It is the host's entry in the audit, because nothing had deleted the host before.
    pub filed: bool,
    /// The claim has been told. An interruption cannot wait for that to succeed.
    pub noted: bool,
}

impl Sentence {
    /// Puts the cause and the drain's deadline on the claim.
    pub fn note(&self, claim: &Claim, edit: &mut ClaimEdit) {
        edit.annotation(keys::REMOVAL, self.cause.name());
        let deadline = self.since.whole_seconds();
        if self.cause.urgency() == Urgency::Forced && drain_deadline(claim).is_none_or(|later| deadline < later) {
            edit.annotation(keys::TERMINATION_TIMESTAMP, Some(&deadline.to_string()));
        }
    }
}

impl Terminator {
    /// False if the host is already going for a cause at least as urgent.
    pub(super) fn sentence(&mut self, host: &Host, cause: Cause, step: &Step) -> bool {
        let earlier = self.sentences.get(&host.id);
        if earlier.is_some_and(|earlier| earlier.cause.urgency() >= cause.urgency()) {
            return false;
        }
        let filed = earlier.is_some_and(|earlier| earlier.filed);
        self.sentences.insert(host.id.clone(), Sentence { cause, since: step.now, filed, noted: false });
        self.desk.visit(Key::Host(host.id.clone()));
        true
    }

    pub(super) fn interrupt(&mut self, provider_id: &Name, kind: Interruption, step: &mut Step) {
        let host = step.view.claim_with_provider(provider_id).and_then(|claim| step.view.host_of_claim(claim));
        let Some(host) = host.filter(|host| managed_claim(host).is_some()) else { return };
        let (reason, message) = notice(kind);
        if kind == Interruption::Rebalance {
            return self.announce(host, false, reason, message, step);
        }
        // The cloud also reports the terminations that Tenon asked for.
        let drained = self.terminations.get(&host.id).is_some_and(|it| it.stage >= super::Stage::Drained);
        if !drained && self.sentence(host, Cause::Interrupted(kind), step) {
            self.announce(host, true, reason, message, step);
            if !host.is_deleting() {
                self.announce(host, true, "TerminatingOnInterruption", "an interruption removes it", step);
            }
        }
    }

    /// Deletes the claim of a running host, if there is cause.
    pub(super) fn review(&mut self, host: &Host, claim: &Claim, step: &mut Step) {
        let healed = host.node.as_ref().is_none_or(|node| node.ailment.is_none());
        if healed && self.sentences.get(&host.id).is_some_and(|it| it.cause == Cause::Unhealthy) {
            self.sentences.remove(&host.id);
        }
        let noted = Cause::noted_on(claim);
        // The cloud gives its notice only once. Whether a node is too old or unhealthy is decided again.
        if let Some(interrupted @ Cause::Interrupted(_)) = noted {
            self.sentence(host, interrupted, step);
        } else if !self.sentences.contains_key(&host.id) && self.has_expired(host, claim, step) {
            self.sentence(host, Cause::Expired, step);
        }

        let mut edit = ClaimEdit::new(claim, step.now);
        let key = Key::Counterpart(host.id.clone());
        let Some(sentence) = self.sentences.get_mut(&host.id) else {
            let Some(lapsed) = noted else { return };
            edit.annotation(keys::REMOVAL, None).annotation(keys::COMMAND, None);
            if lapsed.urgency() == Urgency::Forced {
                edit.annotation(keys::TERMINATION_TIMESTAMP, None);
            }
            if edit.effect().is_some_and(|effect| self.desk.call(key, effect, step)) {
                file(host, noted, CommandOutcome::Abandoned, step);
            }
            return;
        };
        if !std::mem::replace(&mut sentence.filed, true) {
            file(host, Some(sentence.cause), CommandOutcome::Succeeded, step);
        }
        sentence.note(claim, edit.annotation(keys::COMMAND, Some(&own_command(host))));
        let note = edit.effect().filter(|_| !sentence.noted);
        self.desk.call(key, note.unwrap_or_else(|| ClusterEffect::DeleteClaim((&claim.meta).into())), step);
    }
}
