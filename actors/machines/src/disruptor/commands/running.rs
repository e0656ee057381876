//! A command that is under way, and how long it waits for its pods to have somewhere to go.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use tenon_model::keys::reason;
use tenon_model::{Duration, Host, HostId, Name, ObjectKind, Timestamp};
use tenon_records::reasons::{EventMessage, SpareReason};
use tenon_records::{Command, Event, SparedNode};

use super::readiness::{NotReady, why_not_ready};
use crate::disruptor::key::{Key, Queue};
use crate::step::Step;

/// How long a command waits for its replacements, and for PDBs that other drains have used up.
const READINESS_TIMEOUT: Duration = Duration::minutes(10);
/// Room can be missing for a moment, while the pods of another command are between two nodes.
const NO_ROOM_TIMEOUT: Duration = Duration::seconds(20);
const POLL_INTERVAL: Duration = Duration::seconds(5);

/// The nodes of a command that wait for it to be ready.
pub(super) struct WaitingNodes {
    pub claims: Vec<Name>,
    /// Each has had its taint for long enough that kube-scheduler binds no more pods to it.
    pub taints_settled: bool,
}

pub(super) enum Readiness {
    Ready,
    Waiting,
    /// Other pods have taken the room, though it has launched replacements.
    LostRoom(SpareReason),
    /// The waiting nodes are rolled back. `backs_off` says that their pools wait before the next replacement.
    Abandon {
        reason: SpareReason,
        backs_off: bool,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct RunningCommand {
    command: Command,
    deadline: Timestamp,
    waits_for_pdb: bool,
    no_room_since: Option<Timestamp>,
    /// The replacements whose events have been published.
    announced: BTreeSet<Name>,
}

impl RunningCommand {
    pub fn new(command: Command, now: Timestamp) -> Self {
        let deadline = now + READINESS_TIMEOUT;
        Self { command, deadline, waits_for_pdb: false, no_room_since: None, announced: BTreeSet::new() }
    }

    pub fn command(&self) -> &Command {
        &self.command
    }

    pub fn into_command(self) -> Command {
        self.command
    }

    pub fn deadline(&self) -> Timestamp {
        self.deadline
    }

    pub fn waits_for_pdb(&self) -> bool {
        self.waits_for_pdb
    }

    /// Whether the host is one of its replacements, or an existing node that takes some of its pods.
    pub fn moves_pods_to(&self, host: &HostId) -> bool {
        let provision = &self.command.provision;
        provision.claims.iter().any(|new| new.claim.meta.name == *host.name())
            || provision.nominations.iter().any(|(target, _)| target == host)
    }

    /// Moves a node from those that the command removes to those that it has spared.
    pub fn spare(&mut self, claim: &Name, reason: SpareReason) -> Option<SparedNode> {
        let node = self.command.nodes.remove(self.command.nodes.iter().position(|node| node.claim == *claim)?);
        let spared = SparedNode { name: node.name, pool: node.pool, reason };
        self.command.spared.push(spared.clone());
        Some(spared)
    }

    pub fn check_readiness(&mut self, waiting: &WaitingNodes, queue: &mut Queue, step: &mut Step) -> Readiness {
        let (view, now) = (step.view, step.now);
        let hosts: Vec<&Host> = waiting.claims.iter().filter_map(|it| view.host_of_claim(it)).map(|it| &**it).collect();
        let not_ready = why_not_ready(view, &self.command, &hosts, waiting.taints_settled, now);

        self.waits_for_pdb = matches!(not_ready, Some(NotReady::Pdb(_)));
        if self.waits_for_pdb {
            // Reconciling the node rolls it back, unless all that keeps it is a PDB that is used up for now.
            waiting.claims.iter().for_each(|claim| queue.add_around(Key::Claim(claim.clone()), now));
        }
        let no_room_since = self.no_room_since.take().unwrap_or(now);
        let timed_out = now >= self.deadline;
        match not_ready {
            None if waiting.taints_settled => Readiness::Ready,
            None => Readiness::Waiting,
            Some(NotReady::ReplacementFailed(reason)) => Readiness::Abandon { reason, backs_off: true },
            Some(NotReady::Initializing(claim)) if timed_out => {
                let reason = SpareReason::ReplacementTimedOut { claim };
                Readiness::Abandon { reason, backs_off: true }
            }
            Some(NotReady::Pdb(reason) | NotReady::Unsure(reason)) if timed_out => {
                Readiness::Abandon { reason, backs_off: false }
            }
            Some(NotReady::NoRoom(reason)) if now >= no_room_since + NO_ROOM_TIMEOUT => {
                if self.command.provision.claims.is_empty() {
                    Readiness::Abandon { reason, backs_off: false }
                } else {
                    Readiness::LostRoom(reason)
                }
            }
            Some(not_ready) => {
                self.no_room_since = matches!(not_ready, NotReady::NoRoom(_)).then_some(no_room_since);
                self.publish_replacement_events(queue, step);
                queue.add_around(Key::Command(self.command.id.clone()), now + POLL_INTERVAL);
                Readiness::Waiting
            }
        }
    }

    /// An event needs the NodeClaim's UID, so it waits until the NodeClaim exists.
    fn publish_replacement_events(&mut self, queue: &mut Queue, step: &mut Step) {
        let (view, command) = (step.view, &self.command);
        let message = EventMessage::Replacement { command: command.id.clone(), reason: command.reason };
        for claim in command.provision.claims.iter().filter_map(|new| view.claims.get(&new.claim.meta.name)) {
            if claim.exists() && self.announced.insert(claim.meta.name.clone()) {
                for reason in [reason::DISRUPTION_LAUNCHING, reason::DISRUPTION_WAITING_READINESS] {
                    queue.publish(Event::normal(ObjectKind::NodeClaim, &claim.meta, reason, message.clone()), step);
                }
            }
        }
    }
}
