//! The five actors, as plain state machines: a record in, messages out.
//!
//! They read no clock, random source or hash order, so the same records always give the same messages.

mod claims;
mod desk;
pub(crate) mod disruptor;
mod launcher;
mod patches;
mod refusals;
mod scheduler;
mod seed;
mod terminator;
mod watcher;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tenon_model::{Change, ClusterView, Timestamp};

use crate::message::{ActorId, Decision, Effect, Fact, Message, Outcome, Record};
use desk::Desk;
pub(crate) use seed::Seed;

/// A record, with the view on either side of it.
#[derive(Clone)]
pub(crate) struct Delivery {
    pub record: Arc<Record>,
    pub before: Arc<ClusterView>,
    pub view: Arc<ClusterView>,
}

/// One record being answered.
struct Step<'a> {
    now: Timestamp,
    before: &'a ClusterView,
    view: &'a ClusterView,
    out: Vec<Message>,
}

impl Step<'_> {
    fn decide(&mut self, decision: Decision) {
        self.out.push(Message::Decision(decision));
    }
}

/// An actor is told what happened, and then visits the things that may need work. A visit compares the view with
/// what should be, so it is always safe to repeat, and a new epoch needs no other recovery.
trait Actor {
    /// Names a thing to visit.
    type Key: Ord + Clone;

    fn desk(&mut self) -> &mut Desk<Self::Key>;
    /// The first lists are whole.
    fn start(&mut self, step: &mut Step);
    fn visit(&mut self, key: Self::Key, step: &mut Step);
    fn observe(&mut self, change: &Change, step: &mut Step);
    /// Any other message that it subscribes to.
    fn hear(&mut self, message: &Message, step: &mut Step);
    fn conclude(&mut self, _key: &Self::Key, _effect: &Effect, _outcome: &Outcome, _step: &mut Step) {}
}

fn drive<A: Actor>(actor: &mut A, delivery: &Delivery) -> Vec<Message> {
    let record = &delivery.record;
    let mut step = Step { now: record.time, before: &delivery.before, view: &delivery.view, out: Vec::new() };
    match &record.message {
        Message::Fact(Fact::Synced) => actor.start(&mut step),
        Message::Fact(Fact::Observed(change)) => actor.observe(change, &mut step),
        Message::Wake(_) => actor.desk().wake(step.now),
        Message::Outcome(ticket, outcome) => {
            if let Some((key, effect)) = actor.desk().close_call(ticket.serial, outcome, &mut step) {
                actor.conclude(&key, &effect, outcome, &mut step);
            }
        }
        message => actor.hear(message, &mut step),
    }
    while let Some(key) = actor.desk().next_visit() {
        actor.visit(key, &mut step);
    }
    actor.desk().set_alarm(&mut step);
    step.out
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Machine {
    Watcher(Box<watcher::Watcher>),
    Scheduler(Box<scheduler::Scheduler>),
    Launcher(Box<launcher::Launcher>),
    Disruptor(Box<disruptor::Disruptor>),
    Terminator(Box<terminator::Terminator>),
}

impl Machine {
    /// In the order of [`ActorId::ALL`].
    pub fn all(seed: u64) -> [Self; 5] {
        let seed = |actor: ActorId| Seed::new(&[seed, actor as u64]);
        [
            Self::Watcher(Box::new(watcher::Watcher::new())),
            Self::Scheduler(Box::new(scheduler::Scheduler::new(seed(ActorId::Scheduler)))),
            Self::Launcher(Box::new(launcher::Launcher::new())),
            Self::Disruptor(Box::new(disruptor::Disruptor::new(seed(ActorId::Disruptor)))),
            Self::Terminator(Box::new(terminator::Terminator::new())),
        ]
    }

    pub fn step(&mut self, delivery: &Delivery) -> Vec<Message> {
        match self {
            Self::Watcher(actor) => drive(&mut **actor, delivery),
            Self::Scheduler(actor) => drive(&mut **actor, delivery),
            Self::Launcher(actor) => drive(&mut **actor, delivery),
            Self::Disruptor(actor) => drive(&mut **actor, delivery),
            Self::Terminator(actor) => drive(&mut **actor, delivery),
        }
    }
}

/// Whether an actor is handed this message.
pub(crate) fn subscribes(actor: ActorId, message: &Message) -> bool {
    use ActorId::{Disruptor, Launcher, Scheduler, Terminator};
    use tenon_model::{Kind, Object, OwnerKind};
    match message {
        Message::Wake(addressee) => actor == *addressee,
        Message::Outcome(ticket, _) => actor == ticket.actor,
        Message::Planned(_) => actor == Scheduler,
        Message::EpochOpened { .. }
        | Message::JournalFailed
        | Message::Searched(_)
        | Message::Fact(Fact::Stale(_) | Fact::Fresh(_)) => actor == Disruptor,
        Message::Fact(Fact::Observed(Change::Put(Object::Pod(pod)))) if pod.is_owned_by(OwnerKind::DaemonSet) => true,
        Message::Fact(Fact::Observed(Change::Put(Object::Pod(_)) | Change::Removed(Kind::Pod, _))) => actor != Launcher,
        Message::Fact(Fact::CatalogChanged(_)) => matches!(actor, ActorId::Watcher | Launcher),
        Message::Fact(Fact::Interrupted { .. }) => matches!(actor, Launcher | Terminator),
        Message::Decision(Decision::Churned { .. }) => matches!(actor, Disruptor | Terminator),
        Message::Fact(Fact::Observed(_) | Fact::Synced) | Message::Decision(_) | Message::Rejected { .. } => true,
        Message::Fact(Fact::Listed(_))
        | Message::CaughtUp
        | Message::WakeAt(_)
        | Message::PlanRequested(_)
        | Message::SearchRequested(_)
        | Message::Effect(..) => false,
    }
}
