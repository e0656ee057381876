//! What this version would do differently from the one that wrote a journal.
//!
//! The actors watch the recorded cluster and their decisions have no effect, so one difference does not carry over
//! into the cluster that the next is judged on. Only what launches or removes something counts, within some leeway.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use tenon_model::{ClusterView, Duration, Name, OfferingKey, PlannedNode, Timestamp};

use super::{Divergence, timed_plan};
use crate::ledger::Ledger;
use crate::machine::{Delivery, Machine};
use crate::message::{
    ActorId, Author, ClusterEffect, Decision, Effect, Fact, Message, Outcome, Position, Provision, Record, Ticket,
};

/// Two versions agree if they do the same thing within this time of each other.
const LEEWAY: Duration = Duration::seconds(60);
/// A recorded timer may ring this late before the preview rings its own.
const LATE_ALARM: Duration = Duration::seconds(5);
const NOT_RECORDED: &str = "the recorded controller did not do this";

pub(super) struct Preview {
    pub ledger: Ledger,
    machines: [Machine; 5],
    alarms: BTreeMap<ActorId, Timestamp>,
    /// The actors' calls that the journal has not shown yet, oldest first.
    calls: VecDeque<(Timestamp, Ticket, Arc<Effect>)>,
    /// By recorded ticket: the actors' own for the same call.
    tickets: BTreeMap<Ticket, Ticket>,
    /// Requests to the planner and the search that the journal has not answered yet.
    requests: BTreeMap<Position, Delivery>,
    /// By [`gist`]: what either version did lately.
    recent: BTreeMap<String, Divergence>,
    expiries: VecDeque<(Timestamp, String)>,
    /// A decision without effect is made again and again, and is listed once.
    listed: BTreeSet<String>,
    pub differences: Vec<Divergence>,
    pub agreed: u64,
    pub planning: std::time::Duration,
}

impl Preview {
    pub fn new(ledger: Ledger, seed: u64) -> Self {
        let mut preview = Self {
            ledger,
            machines: Machine::all(seed),
            alarms: BTreeMap::new(),
            calls: VecDeque::new(),
            tickets: BTreeMap::new(),
            requests: BTreeMap::new(),
            recent: BTreeMap::new(),
            expiries: VecDeque::new(),
            listed: BTreeSet::new(),
            differences: Vec::new(),
            agreed: 0,
            planning: std::time::Duration::ZERO,
        };
        // The state of another version's actors cannot be read, so these start as they would after a restart.
        if preview.ledger.is_synced() {
            let now = preview.ledger.time();
            ActorId::ALL.into_iter().for_each(|actor| preview.tell(actor, now, Message::Fact(Fact::Synced)));
        }
        preview
    }

    /// The next span of the same epoch.
    pub fn go_on_from(&mut self, ledger: Ledger) {
        self.ledger = ledger;
    }

    pub fn read(&mut self, mut record: Record) {
        self.pass_time(record.time);
        match &mut record.message {
            Message::Wake(actor) => _ = self.alarms.remove(actor),
            Message::Effect(recorded, effect) => {
                let same = self.calls.iter().position(|(_, own, it)| own.actor == recorded.actor && it == effect);
                if let Some((_, own, _)) = same.and_then(|index| self.calls.remove(index)) {
                    self.tickets.insert(*recorded, own);
                }
            }
            Message::Outcome(ticket, _) => match self.tickets.remove(ticket) {
                Some(own) => *ticket = own,
                None => return self.ledger.fold(&record),
            },
            _ => {}
        }
        self.compare(&record);
        let entry = self.ledger.accept(record);
        let Some(delivery) = entry.delivery else { return };
        entry.actors.iter().for_each(|actor| self.step(*actor, &delivery));
        if entry.worker.is_some() {
            self.requests.insert(entry.record.position, delivery);
        }
    }

    fn compare(&mut self, record: &Record) {
        let Record { position, time, author, cause, .. } = *record;
        let Some(recorded) = gist(&record.message) else { return };
        let found =
            || Divergence { position, time, author, cause, recorded: Some(record.message.clone()), replayed: None };
        if matches!(record.message, Message::Planned(_) | Message::Searched(_)) {
            let Some(request) = cause.and_then(|cause| self.requests.remove(&cause)) else { return };
            let replayed = timed_plan(&request, &mut self.planning).pop();
            if replayed.as_ref().and_then(gist).as_ref() == Some(&recorded) {
                self.agreed += 1;
            } else {
                self.differences.push(Divergence { replayed, ..found() });
            }
            return;
        }
        if let Message::Decision(_) = record.message
            && let refusal @ Message::Rejected { .. } =
                self.ledger.sequence(time, author, cause, record.message.clone()).message
        {
            self.listed.insert(recorded.clone());
            self.differences.push(Divergence { replayed: Some(refusal), ..found() });
        }
        self.note(recorded, found());
    }

    fn note(&mut self, gist: String, sighting: Divergence) {
        if let Some(earlier) = self.recent.get_mut(&gist) {
            let agreed = |it: &Divergence| it.recorded.is_some() && it.replayed.is_some();
            let before = agreed(earlier);
            earlier.recorded = earlier.recorded.take().or(sighting.recorded);
            earlier.replayed = earlier.replayed.take().or(sighting.replayed);
            self.agreed += u64::from(agreed(earlier) && !before);
        } else {
            self.expiries.push_back((sighting.time + LEEWAY, gist.clone()));
            self.recent.insert(gist, sighting);
        }
    }

    fn pass_time(&mut self, now: Timestamp) {
        for actor in ActorId::ALL {
            if let Some(due) = self.alarms.get(&actor).copied().filter(|due| *due + LATE_ALARM < now) {
                self.alarms.remove(&actor);
                self.tell(actor, due.max(self.ledger.time()), Message::Wake(actor));
            }
        }
        while let Some((_, ticket, _)) = self.calls.pop_front_if(|(made, ..)| *made + LEEWAY < now) {
            self.tell(ticket.actor, now, Message::Outcome(ticket, Outcome::Refused(NOT_RECORDED.into())));
        }
        while let Some((_, gist)) = self.expiries.pop_front_if(|(expiry, _)| *expiry < now) {
            let lone = self.recent.remove(&gist).filter(|it| it.recorded.is_none() || it.replayed.is_none());
            let Some(lone) = lone else { continue };
            // Its author waits to read the decision back.
            if let (Author::Actor(actor), Some(Message::Decision(decision))) = (lone.author, lone.replayed.clone()) {
                self.tell(actor, now, Message::Rejected { decision, conflict: NOT_RECORDED.into() });
            }
            if self.listed.insert(gist) {
                self.differences.push(lone);
            }
        }
    }

    /// Hands an actor a message that the journal does not hold.
    fn tell(&mut self, actor: ActorId, time: Timestamp, message: Message) {
        let record = Record { position: self.ledger.position(), time, author: Author::World, cause: None, message };
        let view: Arc<ClusterView> = Arc::new(self.ledger.view().clone());
        self.step(actor, &Delivery { record: Arc::new(record), before: view.clone(), view });
    }

    fn step(&mut self, actor: ActorId, delivery: &Delivery) {
        let Record { position, time, .. } = *delivery.record;
        for message in self.machines[actor as usize].step(delivery) {
            match &message {
                Message::WakeAt(due) => _ = self.alarms.insert(actor, *due),
                Message::Effect(ticket, effect) => self.calls.push_back((time, *ticket, effect.clone())),
                _ => {}
            }
            if let Some(gist) = gist(&message) {
                let (author, cause) = (Author::Actor(actor), Some(position));
                self.note(gist, Divergence { position, time, author, cause, recorded: None, replayed: Some(message) });
            }
        }
    }
}

/// What a message launches or removes, without the names that its author made up. `None` if it does neither.
fn gist(message: &Message) -> Option<String> {
    let planned = |nodes: &[PlannedNode]| sorted(nodes.iter().map(|node| (node.pool.clone(), node.offering.clone())));
    let bought =
        |provision: &Provision| -> Vec<OfferingKey> { sorted(provision.claims.iter().map(|it| it.offering.clone())) };
    Some(match message {
        Message::Planned(plan) => {
            let left = sorted(plan.unschedulable.iter().flat_map(|it| &it.pods));
            format!("plan {:?} {left:?}", planned(&plan.nodes))
        }
        Message::Searched(found) => {
            format!("search {:?}", sorted(found.moves.iter().map(|it| (sorted(&it.claims), planned(&it.nodes)))))
        }
        Message::Decision(decision) | Message::Rejected { decision, .. } => match decision {
            Decision::Provisioned(provision) if !provision.claims.is_empty() => {
                format!("launch {:?}", bought(provision))
            }
            Decision::CommandStarted(command) => {
                let claims: Vec<&Name> = sorted(command.nodes.iter().map(|node| &node.claim));
                format!("{:?} {claims:?} {:?}", command.reason, bought(&command.provision))
            }
            Decision::NodeConfirmed { claim, .. } => format!("confirm {claim}"),
            Decision::NodeRolledBack { claim, .. } => format!("roll back {claim}"),
            Decision::GaveUp { claim, .. } => format!("give up {claim}"),
            Decision::LeakFound { provider_id } => format!("leak {provider_id}"),
            _ => return None,
        },
        Message::Effect(ticket, effect) if ticket.actor == ActorId::Terminator => match &**effect {
            Effect::Cluster(ClusterEffect::Evict(pod)) => format!("evict {}", pod.uid),
            Effect::Cluster(ClusterEffect::DeletePod { pod, .. }) => format!("delete {}", pod.uid),
            Effect::Cluster(ClusterEffect::DeleteClaim(claim)) => format!("remove {}", claim.uid),
            _ => return None,
        },
        _ => return None,
    })
}

fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items: Vec<_> = items.into_iter().collect();
    items.sort_unstable();
    items
}
