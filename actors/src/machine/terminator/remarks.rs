//! What the terminator tells people: a claim's conditions, events, and why a node stays.

use tenon_model::ConditionStatus::{False, Unknown};
use tenon_model::keys::{self, condition};
use tenon_model::{Host, KeepCause, Kind, Name};

use super::{Key, Stage, Termination, Terminator, drain_deadline};
use crate::machine::Step;
use crate::machine::patches::{ClaimEdit, holds};
use crate::message::{Decision, Event, Reason};

impl Terminator {
    pub(super) fn write_remarks(&mut self, host: &Host, termination: &Termination, step: &mut Step) {
        let Some(claim) = host.claim.as_ref().filter(|_| termination.stage < Stage::InstanceGone) else { return };
        let mut edit = ClaimEdit::new(claim, step.now);
        if let Some(command) = &termination.command {
            edit.annotation(keys::COMMAND, Some(command));
        }
        if claim.meta.annotation(keys::TERMINATION_TIMESTAMP).is_none() {
            edit.annotation(keys::TERMINATION_TIMESTAMP, drain_deadline(claim).map(|it| it.to_string()).as_deref());
        }
        if let Some(sentence) = self.sentences.get(&host.id) {
            sentence.note(claim, &mut edit);
        }
        let detached = match termination.stage {
            Stage::Draining => None,
            Stage::AwaitingVolumes => Some((Unknown, "AwaitingVolumeDetachment", "")),
            _ if termination.volumes_abandoned => Some((False, "TerminationGracePeriodElapsed", "")),
            _ => Some(holds(condition::VOLUMES_DETACHED)),
        };
        let drained = if detached.is_some() { holds(condition::DRAINED) } else { (Unknown, "Draining", "") };
        edit.condition(condition::DRAINED, Some(drained)).condition(condition::VOLUMES_DETACHED, detached);
        if termination.stage == Stage::Terminating {
            edit.condition(condition::INSTANCE_TERMINATING, Some(holds(condition::INSTANCE_TERMINATING)));
        }
        if let Some(effect) = edit.effect() {
            self.desk.call(Key::Remarks(host.id.clone()), effect, step);
        }
    }

    /// Publishes an event on both the Node and the claim.
    pub(super) fn announce(&mut self, host: &Host, warning: bool, reason: &str, message: &str, step: &mut Step) {
        let node = host.node.as_ref().map(|node| (Kind::Node, &node.meta));
        for (kind, meta) in node.into_iter().chain(host.claim.as_ref().map(|claim| (Kind::NodeClaim, &claim.meta))) {
            self.desk.publish(Event { warning, ..Event::normal(kind, meta, reason, message) }, step);
        }
    }

    /// Journals why a node stays, and says whether that is news.
    pub(super) fn keep(&mut self, host: &Host, wanted: Reason, cause: KeepCause, why: &str, step: &mut Step) -> bool {
        let reason = Name::from(why);
        let is_news = self.kept.insert((host.id.clone(), wanted), reason.clone()).as_ref() != Some(&reason);
        if is_news {
            step.decide(Decision::NodeKept { node: host.name().clone(), wanted, cause, reason });
        }
        is_news
    }
}
