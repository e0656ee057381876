//! The disruptor: validates each node by itself, has moves searched for, and carries commands from taint to deletion.

mod allowance;
pub(crate) mod arbitration;
mod command;
mod coverage;
mod departure;
mod expiry;
mod history;
mod moves;
mod obstacle;
mod over_limit;
mod readiness;
mod remarks;
mod searching;
mod selection;
mod surplus;
mod survey;
mod validation;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use tenon_model::{Change, ClusterView, HostId, KeepCause, Kind, Name, ObjectName, Timestamp};

use super::patches::changed_host;
use super::{Actor, Desk, Seed, Step};
use crate::message::{ActorId, Churn, Decision, Effect, Fact, Message, Outcome, Reason, Spared};
use command::Underway;
use departure::Departure;
use history::History;
use searching::Searches;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Key {
    /// Conditions, and the clean-up after a command that did not go through.
    Remarks(Name),
    /// Apart from the remarks, whose calls may wait long for their turn.
    Untaint(Name),
    Claim(Name),
    /// Whether the pods of a command's nodes have somewhere to go.
    Command(Name),
    /// This and the next come after the claims, so they see all that ripen together.
    Search,
    /// Picks the nodes that need no search.
    Select,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Validation {
    /// What it began for. A node that has passed may go for any reason.
    reason: Reason,
    opened: Timestamp,
    closes: Timestamp,
}

impl Validation {
    fn overlaps(self, other: Self) -> bool {
        self.reason == other.reason && self.opened <= other.closes && other.opened <= self.closes
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Candidate {
    last_pod_event: Option<Timestamp>,
    consolidatable: bool,
    /// It stays open past its end while a budget holds the node back, and churn still ends it.
    validation: Option<Validation>,
    spared_at: Option<Timestamp>,
    /// How often churn has put off a removal that must come.
    reprieves: u32,
    /// By what it would have gone for: the last reason journaled for keeping it.
    kept: BTreeMap<Reason, (KeepCause, Name)>,
    departure: Option<Departure>,
}

impl Candidate {
    fn passed(&self, now: Timestamp) -> Option<Validation> {
        self.validation.filter(|validation| validation.closes <= now)
    }
}

/// A spared node, until every validation that ran beside its own has come to a decision.
#[derive(Clone, Serialize, Deserialize)]
struct Bystander {
    spared: Spared,
    validation: Validation,
    /// It needs no entry of its own: a command names it, or it was only a new node that got its first pod.
    reported: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Disruptor {
    desk: Desk<Key>,
    seed: Seed,
    candidates: BTreeMap<Name, Candidate>,
    bystanders: Vec<Bystander>,
    /// Commands that are with the writer. The next wait for them, since they may share a budget.
    proposing: u32,
    /// An empty node is waiting for its pool's budget or minimum.
    held_back: bool,
    /// Pools with more nodes than a policy allows.
    over_max: BTreeSet<Name>,
    /// Claims that may go because a move has left their pool over a limit.
    #[serde(default)]
    over_limit: BTreeSet<Name>,
    searches: Searches,
    commands: BTreeMap<Name, Underway>,
    history: History,
    journal_failed: bool,
}

impl Disruptor {
    pub fn new(seed: Seed) -> Self {
        Self {
            desk: Desk::new(ActorId::Disruptor),
            seed,
            candidates: BTreeMap::new(),
            bystanders: Vec::new(),
            proposing: 0,
            held_back: false,
            over_max: BTreeSet::new(),
            over_limit: BTreeSet::new(),
            searches: Searches::default(),
            commands: BTreeMap::new(),
            history: History::default(),
            journal_failed: false,
        }
    }

    fn visit_every_claim(&mut self, step: &Step) {
        step.view.claims.keys().for_each(|claim| self.desk.visit(Key::Claim(claim.clone())));
        self.commands.keys().for_each(|id| self.desk.visit(Key::Command(id.clone())));
        self.desk.visit(Key::Select);
        self.note_change(step);
    }

    fn visit_host(&mut self, id: Option<&HostId>) {
        if let Some(HostId::Claim(claim)) = id {
            self.desk.visit(Key::Claim(claim.clone()));
        }
    }

    fn hear_churn(&mut self, claim: &Name, churn: &Churn, step: &mut Step) {
        // The view may no longer show the pod, if it came and went. That was churn all the same.
        if !matches!(churn, Churn::PodLeft(_)) {
            if matches!(churn, Churn::DoNotDisrupt(_)) || !self.is_overdue(claim) {
                self.spare(claim, &churn.to_string(), step);
            }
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
                self.note_change(step);
            }
            Decision::Reseated(seats) => {
                seats.iter().for_each(|(pod, _)| self.visit_host(before.nominations.get(pod).map(|it| &it.host)));
                self.commands.keys().for_each(|id| self.desk.visit(Key::Command(id.clone())));
            }
            Decision::Provisioned(provision) => {
                before.buffer_hosts.iter().chain(&provision.buffer_hosts).for_each(|id| self.visit_host(Some(id)));
            }
            Decision::OfferingsBack(_) => self.note_change(step),
            Decision::ClaimWithdrawn { claim, .. } => self.visit_commands_awaiting(&HostId::Claim(claim.clone())),
            Decision::CommandStarted(command) => self.begin_command(command, step),
            Decision::NodeConfirmed { claim, .. } => self.confirmed(claim),
            Decision::NodeRolledBack { claim, .. } => {
                let pods = before.host_of_claim(claim).into_iter().flat_map(|host| host.bound.pods.keys());
                pods.for_each(|pod| self.visit_host(before.nominations.get(pod).map(|it| &it.host)));
                self.desk.visit(Key::Claim(claim.clone()));
                self.desk.visit(Key::Select);
                self.note_change(step);
            }
            _ => {}
        }
    }

    fn observe_pod(&mut self, name: &ObjectName, step: &Step) {
        // The watcher reports what pods do on their nodes. A pod that goes elsewhere frees one without churn.
        let before = step.before;
        self.visit_host(before.nominations.get(name).map(|nomination| &nomination.host));
        let preempted = before.pods.get(name).and_then(|pod| before.host_of_node(pod.nominated_node.as_ref()?));
        self.visit_host(preempted.map(|host| &host.id));
        if before.stand_ins.len() > step.view.stand_ins.len() {
            let succeeded = before.stand_ins.keys().filter(|it| !step.view.stand_ins.contains_key(*it));
            succeeded.for_each(|stand_in| self.visit_host(before.nominations.get(stand_in).map(|it| &it.host)));
        }
        let footprint = |view: &ClusterView| {
            let pod = view.pods.get(name)?;
            Some((pod.node.clone()?, pod.is_active(), pod.shape.clone(), pod.do_not_disrupt, pod.deletion_cost))
        };
        // A pod that waits for a limit may call for a merge, and one that no longer waits may allow a saving.
        let minds_limits = || step.view.pools.values().any(|pool| step.view.is_limited(pool));
        let demand_changed = before.provisionable.contains(name) != step.view.provisionable.contains(name);
        if footprint(before) != footprint(step.view) || (demand_changed && minds_limits()) {
            self.note_change(step);
        }
    }

    fn observe_host(&mut self, id: &HostId, step: &Step) {
        self.visit_host(Some(id));
        self.visit_commands_awaiting(id);
        self.select_soon(step);
        let standing = |view: &ClusterView| {
            let host = view.hosts.get(id)?;
            Some((host.node.clone(), host.is_initialized(), host.is_deleting(), host.is_terminating()))
        };
        if standing(step.before) != standing(step.view) {
            self.note_change(step);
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
        let running = step.view.hosts.values().filter(|host| host.claim.is_some() && host.is_initialized());
        for host in running.filter(|host| obstacle::is_empty(host)) {
            self.candidates.entry(host.id.name().clone()).or_default().last_pod_event = Some(step.now);
        }
        self.history.recall(step.view, step.now);
        self.visit_every_claim(step);
    }

    fn visit(&mut self, key: Key, step: &mut Step) {
        match key {
            Key::Remarks(claim) | Key::Untaint(claim) => self.desk.visit(Key::Claim(claim)),
            Key::Claim(claim) if self.candidates.get(&claim).is_some_and(|it| it.departure.is_some()) => {
                self.advance_departure(&claim, step);
            }
            Key::Claim(claim) => self.review(&claim, step),
            Key::Command(id) => self.review_readiness(&id, step),
            Key::Search => self.search(step),
            Key::Select => self.select(step),
        }
    }

    fn observe(&mut self, change: &Change, step: &mut Step) {
        match change.key() {
            (Kind::Pod, name) => self.observe_pod(&name, step),
            (Kind::Node | Kind::NodeClaim, _) => {
                if let Some(id) = changed_host(change, step) {
                    self.observe_host(&id, step);
                }
            }
            (Kind::PodDisruptionBudget, _) => {
                self.visit_commands_behind_pdbs();
                self.search_soon(step);
            }
            _ if super::scheduler::changes_rules(change, step) => {
                self.searches.outdate();
                self.history.forgive();
                self.visit_every_claim(step);
            }
            _ => {}
        }
    }

    fn hear(&mut self, message: &Message, step: &mut Step) {
        match message {
            Message::Decision(decision) => self.hear_decision(decision, step),
            Message::Searched(result) => self.adopt(result, step),
            Message::Rejected { decision: Decision::CommandStarted(command), .. } => {
                self.proposing = self.proposing.saturating_sub(1);
                self.drop_move(command.nodes.iter().map(|node| &node.claim), command.reason, step);
                // With no validation to end, the same surplus would be proposed again at once.
                if command.reason == Reason::OverMax {
                    self.select_soon(step);
                } else {
                    self.desk.visit(Key::Select);
                }
            }
            Message::Rejected { decision: Decision::NodeConfirmed { claim, .. }, conflict } => {
                self.refused_confirmation(claim, conflict, step);
            }
            Message::JournalFailed | Message::EpochOpened { .. } => {
                self.journal_failed = *message == Message::JournalFailed;
                self.visit_every_claim(step);
            }
            Message::Fact(Fact::Stale(_) | Fact::Fresh(_)) => self.visit_every_claim(step),
            _ => {}
        }
    }

    fn conclude(&mut self, key: &Key, effect: &Effect, outcome: &Outcome, step: &mut Step) {
        if let (Key::Claim(claim), Effect::Cluster(effect)) = (key, effect) {
            self.conclude_departure(claim, effect, outcome, step);
        }
    }
}
