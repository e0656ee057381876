//! A command's beginning and end, and the rollback of its nodes.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tenon_model::{Duration, Kind, Name, Timestamp};

use super::departure::{DEPARTURE_TIMEOUT, Departure, Stage};
use super::obstacle::movers;
use super::{Disruptor, Key};
use crate::machine::Step;
use crate::message::{Command, CommandOutcome, Decision, Event, Reason, Spared};

/// How long a command waits for its replacements, and for PDBs that other drains have spent.
const READINESS_TIMEOUT: Duration = Duration::minutes(10);

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Underway {
    pub command: Command,
    pub deadline: Timestamp,
    pub behind_pdb: bool,
    pub short_of_room_since: Option<Timestamp>,
    /// The replacements whose events have been published.
    pub announced: BTreeSet<Name>,
}

impl Disruptor {
    pub(super) fn begin_command(&mut self, command: &Command, step: &mut Step) {
        let (view, now) = (step.view, step.now);
        self.proposing = self.proposing.saturating_sub(1);
        self.desk.visit(Key::Select);
        self.note_change(step);
        for bystander in &mut self.bystanders {
            bystander.reported |= command.spared.contains(&bystander.spared);
        }
        let underway = Underway {
            command: command.clone(),
            deadline: now + READINESS_TIMEOUT,
            behind_pdb: false,
            short_of_room_since: None,
            announced: BTreeSet::new(),
        };
        self.commands.insert(command.id.clone(), underway);
        let mut overtaken = Vec::new();
        for node in &command.nodes {
            let host = view.host_of_claim(&node.claim);
            let candidate = self.candidates.entry(node.claim.clone()).or_default();
            let validation = candidate.validation.take().filter(|it| Some(it.opened) == node.validated_since);
            candidate.kept.clear();
            candidate.departure = Some(Departure {
                command: command.id.clone(),
                reason: command.reason,
                stage: Stage::Marking,
                deadline: now + view.settings.taint_settle + DEPARTURE_TIMEOUT,
                validation,
                pods: host.into_iter().flat_map(|host| movers(host)).map(|pod| pod.uid.clone()).collect(),
            });
            self.searches.leave_group(&node.claim);
            self.desk.visit(Key::Claim(node.claim.clone()));
            if node.validated_since.is_some() {
                self.history.charge(&node.pool, &node.claim, command.reason, now);
                overtaken.extend(validation.is_none().then_some(&node.claim));
            }
            if let Some((host, payback)) = host.zip(command.payback) {
                let message = format!("command {} saves ${:.4} an hour", command.id, payback.hourly_savings.dollars());
                self.announce(host, "ConsolidationApproved", &message, step);
                if let Some(pool) = view.pools.get(&node.pool).filter(|_| *node == command.nodes[0]) {
                    self.desk
                        .publish(Event::normal(Kind::NodePool, &pool.meta, "ConsolidationApproved", message), step);
                }
            }
        }
        for claim in overtaken {
            self.roll_back(claim, "its validation ended as the command began", step);
        }
    }

    /// Takes a node out of its command. Nodes that were planned together with it are planned again without it.
    pub(super) fn roll_back(&mut self, claim: &Name, reason: &str, step: &mut Step) {
        let Some(departure) = self.departure(claim).cloned() else { return };
        let mut others = self.unconfirmed(&departure.command);
        others.retain(|other| other != claim && departure.reason != Reason::Empty);
        self.withdraw(claim, reason, step);
        let candidate = self.candidates.entry(claim.clone()).or_default();
        candidate.spared_at = Some(step.now);
        candidate.reprieves += u32::from(!departure.reason.is_consolidation());

        let node = step.view.host_of_claim(claim).map_or(claim, |host| host.name());
        for other in &others {
            let validation = self.departure(other).and_then(|departure| departure.validation);
            self.withdraw(other, &format!("it is planned again without node {node}"), step);
            self.candidates.entry(other.clone()).or_default().validation = validation;
        }
        if departure.reason == Reason::Underutilized && !others.is_empty() {
            self.searches.group(others);
        }
        self.end_if_done(&departure.command, step);
    }

    /// Rolls back what is left of a command, for a reason that is none of theirs.
    pub(super) fn abandon(&mut self, id: &Name, reason: &str, step: &mut Step) {
        for claim in self.unconfirmed(id) {
            self.withdraw(&claim, reason, step);
        }
        self.end_if_done(id, step);
    }

    fn unconfirmed(&self, id: &Name) -> Vec<Name> {
        let nodes = self.commands.get(id).into_iter().flat_map(|underway| &underway.command.nodes);
        let is_open = |departure: &Departure| departure.validation.is_some() && departure.stage < Stage::Confirming;
        let departure = |claim: &Name| self.candidates.get(claim)?.departure.as_ref();
        nodes.map(|node| node.claim.clone()).filter(|claim| departure(claim).is_some_and(is_open)).collect()
    }

    fn withdraw(&mut self, claim: &Name, reason: &str, step: &mut Step) {
        let Some(departure) = self.candidates.get_mut(claim).and_then(|it| it.departure.take()) else { return };
        self.searches.pause(step.now);
        let Some(Underway { command, .. }) = self.commands.get_mut(&departure.command) else { return };
        for node in command.nodes.extract_if(.., |node| node.claim == *claim) {
            self.history.refund(&node.pool, claim);
            let spared = Spared { name: node.name, pool: node.pool, reason: reason.into() };
            command.spared.push(spared.clone());
            step.decide(Decision::NodeRolledBack { command: departure.command.clone(), claim: claim.clone(), spared });
        }
    }

    /// The claim is being deleted, and is the terminator's from here.
    pub(super) fn depart(&mut self, claim: &Name, step: &mut Step) {
        let Some(departure) = self.candidates.remove(claim).and_then(|candidate| candidate.departure) else { return };
        let view = step.view;
        if let Some(host) = view.host_of_claim(claim) {
            let message = format!("removed as {} by command {}", departure.reason.as_str(), departure.command);
            self.announce(host, "DisruptionTerminating", &message, step);
            // These bound while the delete was on its way.
            for pod in movers(host).filter(|pod| departure.validation.is_some() && !departure.pods.contains(&pod.uid)) {
                let (command, node) = (departure.command.clone(), host.name().clone());
                step.decide(Decision::LatePod { command, node, pod: pod.name.clone() });
            }
        }
        if let Some(Underway { command, .. }) = self.commands.get(&departure.command) {
            for node in command.nodes.iter().filter(|node| node.claim == *claim && departure.validation.is_some()) {
                self.history.charge(&node.pool, claim, departure.reason, step.now);
                self.history.note_move(node, step.now);
                if !command.provision.claims.is_empty() && departure.stage == Stage::Deleting {
                    self.history.note_success(&node.pool);
                }
            }
        }
        self.desk.visit(Key::Command(departure.command.clone()));
        self.end_if_done(&departure.command, step);
    }

    fn end_if_done(&mut self, id: &Name, step: &mut Step) {
        let departing = |claim: &Name| self.candidates.get(claim).is_some_and(|it| it.departure.is_some());
        if self.commands.get(id).is_some_and(|it| it.command.nodes.iter().any(|node| departing(&node.claim))) {
            return;
        }
        if let Some(Underway { command, .. }) = self.commands.remove(id) {
            let outcome = if command.nodes.is_empty() { CommandOutcome::RolledBack } else { CommandOutcome::Succeeded };
            step.decide(Decision::CommandEnded(Arc::new(Command { outcome, ..command })));
        }
    }
}
