//! The disruptor: validates each empty node by itself, and carries commands from taint to deletion.

mod command;
pub(crate) mod rules;
mod selection;
mod validation;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tenon_model::{Change, HostId, Kind, Name, Timestamp};

use super::patches::changed_host;
use super::{Actor, Desk, Seed, Step};
use crate::message::{ActorId, Churn, Command, Decision, Effect, Message, Outcome, Spared};
use command::Departure;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Key {
    /// Conditions, and the clean-up after a command that did not go through.
    Remarks(Name),
    Claim(Name),
    /// Picks the nodes for the next command. It comes after the claims, so it sees all that ripen together.
    Select,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Window {
    opened: Timestamp,
    closes: Timestamp,
}

impl Window {
    fn overlaps(self, other: Self) -> bool {
        self.opened <= other.closes && other.opened <= self.closes
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Candidate {
    last_pod_event: Option<Timestamp>,
    /// It stays open past its end while a budget holds the node back, and churn still ends it.
    validation: Option<Window>,
    spared_at: Option<Timestamp>,
    /// The last reason journaled for keeping it.
    kept: Option<Name>,
    departure: Option<Departure>,
}

/// A spared node, until every validation that ran beside its own has come to a decision.
#[derive(Clone, Serialize, Deserialize)]
struct Bystander {
    spared: Spared,
    window: Window,
    /// It needs no entry of its own: a command names it, or it was only a new node that got its first pod.
    reported: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Disruptor {
    desk: Desk<Key>,
    seed: Seed,
    candidates: BTreeMap<Name, Candidate>,
    bystanders: Vec<Bystander>,
    /// A command is with the writer. The next waits for it, since they may share a budget.
    proposing: bool,
    /// A validated node is waiting for its pool's budget or minimum.
    held_back: bool,
    commands: BTreeMap<Name, Command>,
    journal_failed: bool,
}

impl Disruptor {
    pub fn new(seed: Seed) -> Self {
        Self {
            desk: Desk::new(ActorId::Disruptor),
            seed,
            candidates: BTreeMap::new(),
            bystanders: Vec::new(),
            proposing: false,
            held_back: false,
            commands: BTreeMap::new(),
            journal_failed: false,
        }
    }

    fn visit_every_claim(&mut self, step: &Step) {
        step.view.claims.keys().for_each(|claim| self.desk.visit(Key::Claim(claim.clone())));
        self.desk.visit(Key::Select);
    }

    fn visit_host(&mut self, id: Option<&HostId>) {
        if let Some(HostId::Claim(claim)) = id {
            self.desk.visit(Key::Claim(claim.clone()));
        }
    }

    fn hear_churn(&mut self, claim: &Name, churn: &Churn, step: &mut Step) {
        // The view may no longer show the pod, if it came and went. That was churn all the same.
        if !matches!(churn, Churn::PodLeft(_)) {
            self.spare(claim, &churn.to_string(), step);
            self.interrupt_departure(claim, churn, step);
        }
        if matches!(churn, Churn::PodBound(_) | Churn::PodLeft(_)) {
            self.candidates.entry(claim.clone()).or_default().last_pod_event = Some(step.now);
        }
        self.desk.visit(Key::Claim(claim.clone()));
    }

    fn hear_decision(&mut self, decision: &Decision, step: &mut Step) {
        let before = step.before;
        match decision {
            Decision::Churned { claim, churn } => self.hear_churn(claim, churn, step),
            Decision::Released { pods } => {
                pods.iter().for_each(|pod| self.visit_host(before.nominations.get(pod).map(|it| &it.host)));
            }
            Decision::Provisioned(provision) => {
                before.buffer_hosts.iter().chain(&provision.buffer_hosts).for_each(|id| self.visit_host(Some(id)));
            }
            Decision::CommandStarted(command) => self.begin_command(command, step),
            Decision::NodeConfirmed { claim, .. } => self.confirmed(claim),
            Decision::NodeRolledBack { claim, .. } => {
                self.desk.visit(Key::Claim(claim.clone()));
                self.desk.visit(Key::Select);
            }
            _ => {}
        }
    }
}

impl Actor for Disruptor {
    type Key = Key;

    fn desk(&mut self) -> &mut Desk<Key> {
        &mut self.desk
    }

    fn start(&mut self, step: &mut Step) {
        // Nobody saw when these emptied, so their `consolidateAfter` runs from now.
        let empty = step.view.hosts.values().filter(|host| rules::obstacle(step.view, host, step.now).is_none());
        for host in empty {
            self.candidates.entry(host.id.name().clone()).or_default().last_pod_event = Some(step.now);
        }
        self.visit_every_claim(step);
    }

    fn visit(&mut self, key: Key, step: &mut Step) {
        match key {
            Key::Remarks(claim) => self.desk.visit(Key::Claim(claim)),
            Key::Claim(claim) if self.candidates.get(&claim).is_some_and(|it| it.departure.is_some()) => {
                self.advance_departure(&claim, step);
            }
            Key::Claim(claim) => self.review(&claim, step),
            Key::Select => self.select(step),
        }
    }

    fn observe(&mut self, change: &Change, step: &mut Step) {
        let before = step.before;
        match change.key() {
            // The watcher reports what pods do on their nodes. A pod that goes elsewhere frees one without churn.
            (Kind::Pod, name) => {
                self.visit_host(before.nominations.get(&name).map(|nomination| &nomination.host));
                let preempted =
                    before.pods.get(&name).and_then(|pod| before.host_of_node(pod.nominated_node.as_ref()?));
                self.visit_host(preempted.map(|host| &host.id));
            }
            (Kind::Node | Kind::NodeClaim, _) => {
                self.visit_host(changed_host(change, step).as_ref());
                self.select_soon(step);
            }
            _ if super::scheduler::changes_rules(change, step) => self.visit_every_claim(step),
            _ => {}
        }
    }

    fn hear(&mut self, message: &Message, step: &mut Step) {
        match message {
            Message::Decision(decision) => self.hear_decision(decision, step),
            Message::Rejected { decision: Decision::CommandStarted(command), .. } => {
                self.proposing = false;
                command.nodes.iter().for_each(|node| self.desk.visit(Key::Claim(node.claim.clone())));
                self.desk.visit(Key::Select);
            }
            Message::Rejected { decision: Decision::NodeConfirmed { claim, .. }, conflict } => {
                self.roll_back(claim, conflict, step);
            }
            Message::JournalFailed | Message::EpochOpened { .. } => {
                self.journal_failed = *message == Message::JournalFailed;
                self.visit_every_claim(step);
            }
            _ => {}
        }
    }

    fn conclude(&mut self, key: &Key, effect: &Effect, outcome: &Outcome, step: &mut Step) {
        if let (Key::Claim(claim), Effect::Cluster(effect)) = (key, effect) {
            self.conclude_departure(claim, effect, outcome, step);
        }
    }
}
