//! Holds the tainted nodes of a command until their pods have somewhere to go.

use tenon_model::{ClusterView, Duration, Host, HostId, Kind, Name, Pod};

use super::obstacle::{Examiner, doubt, movers};
use super::{Disruptor, Key};
use crate::machine::Step;
use crate::machine::scheduler::reseating::is_short_for;
use crate::message::{Command, Event, Reason};

const POLL: Duration = Duration::seconds(5);
/// Room can be missing for a moment, while the pods of another command are between two nodes.
const ROOM_PATIENCE: Duration = Duration::seconds(20);

enum Delay {
    /// This replacement is not initialized yet.
    Booting(Name),
    /// A replacement will not come.
    Failed(String),
    /// A PDB that allowed evictions when the command began is spent, as happens while another node drains.
    Pdb(String),
    NoRoom(String),
    Unsure(String),
}

impl Disruptor {
    pub(super) fn visit_commands_awaiting(&mut self, id: &HostId) {
        for (command, underway) in &self.commands {
            let provision = &underway.command.provision;
            let is_replacement = provision.claims.iter().any(|new| new.claim.meta.name == *id.name());
            if is_replacement || provision.nominations.iter().any(|(target, _)| target == id) {
                self.desk.visit(Key::Command(command.clone()));
            }
        }
    }

    pub(super) fn visit_commands_behind_pdbs(&mut self) {
        let waiting = self.commands.iter().filter(|(_, underway)| underway.behind_pdb);
        waiting.for_each(|(id, _)| self.desk.visit(Key::Command(id.clone())));
    }

    pub(super) fn review_readiness(&mut self, id: &Name, step: &mut Step) {
        let (view, now) = (step.view, step.now);
        let waiting = self.waiting_nodes(id, now);
        let Some(underway) = self.commands.get_mut(id).filter(|_| !waiting.claims.is_empty()) else { return };
        let hosts: Vec<&Host> = waiting.claims.iter().filter_map(|it| view.host_of_claim(it)).map(|it| &**it).collect();
        let delay = replacements(view, &underway.command)
            .or_else(|| doubt(view, false).map(|doubt| Delay::Unsure(doubt.reason)))
            .or_else(|| {
                let mut examiner = Examiner::new(view, now);
                let obstacle = hosts.iter().find_map(|host| examiner.obstacle(host, underway.command.reason));
                obstacle.map(|obstacle| Delay::Pdb(obstacle.to_string()))
            })
            .or_else(|| (!underway.command.pods_may_wait).then(|| room(view, &hosts)).flatten());

        underway.behind_pdb = matches!(delay, Some(Delay::Pdb(_)));
        if underway.behind_pdb {
            // The node's own visit rolls it back, unless the obstacle may pass.
            waiting.claims.iter().for_each(|claim| self.desk.visit_around(Key::Claim(claim.clone()), now));
        }
        let short_since = underway.short_of_room_since.take().unwrap_or(now);
        let overdue = now >= underway.deadline;
        let (reason, failed) = match delay {
            None if waiting.all_settled => return waiting.claims.iter().for_each(|claim| self.proceed(claim)),
            None => return,
            Some(Delay::Failed(reason)) => (reason, true),
            Some(Delay::Booting(claim)) if overdue => {
                (format!("replacement {claim} was not initialized in time"), true)
            }
            Some(Delay::Pdb(reason) | Delay::Unsure(reason)) if overdue => (reason, false),
            // Launching for the same move again and again would be paid for each time.
            Some(Delay::NoRoom(reason)) if now >= short_since + ROOM_PATIENCE => {
                (reason, !underway.command.provision.claims.is_empty())
            }
            Some(delay) => {
                underway.short_of_room_since = matches!(delay, Delay::NoRoom(_)).then_some(short_since);
                self.announce_replacements(id, step);
                return self.desk.visit_around(Key::Command(id.clone()), now + POLL);
            }
        };
        if failed {
            underway.command.nodes.iter().for_each(|node| self.history.note_failure(&node.pool, now));
        }
        self.abandon(id, &reason, step);
    }

    /// Whether the pods of a node that was let through still have somewhere to go.
    pub(super) fn is_still_ready(&self, id: &Name, host: &Host, view: &ClusterView) -> bool {
        let command = self.commands.get(id).map(|underway| &underway.command);
        command.filter(|command| command.reason != Reason::Empty).is_none_or(|command| {
            replacements(view, command).is_none() && (command.pods_may_wait || room(view, &[host]).is_none())
        })
    }

    /// An event needs the claim's UID, so it waits until the claim exists.
    fn announce_replacements(&mut self, id: &Name, step: &mut Step) {
        let Some(underway) = self.commands.get_mut(id) else { return };
        let view = step.view;
        let message = format!("replacement in command {id}, for {} nodes", underway.command.reason.as_str());
        for claim in underway.command.provision.claims.iter().filter_map(|new| view.claims.get(&new.claim.meta.name)) {
            if claim.exists() && underway.announced.insert(claim.meta.name.clone()) {
                for reason in ["DisruptionLaunching", "DisruptionWaitingReadiness"] {
                    self.desk.publish(Event::normal(Kind::NodeClaim, &claim.meta, reason, &*message), step);
                }
            }
        }
    }
}

fn replacements(view: &ClusterView, command: &Command) -> Option<Delay> {
    let mut booting = None;
    for name in command.provision.claims.iter().map(|new| &new.claim.meta.name) {
        match view.host_of_claim(name).filter(|host| !host.is_leaving()) {
            None => return Some(Delay::Failed(format!("replacement {name} did not come up"))),
            Some(host) if !host.is_initialized() => booting = Some(Delay::Booting(name.clone())),
            Some(_) => {}
        }
    }
    let mut targets = command.provision.nominations.iter().filter_map(|(id, _)| view.hosts.get(id));
    let on_its_way = |host: &Host| !host.is_initialized() && !host.is_leaving();
    booting.or_else(|| targets.find(|host| on_its_way(host)).map(|host| Delay::Booting(host.id.name().clone())))
}

/// kube-scheduler knows nothing of the plan, so other pods may have taken the room. The scheduler looks for more.
fn room(view: &ClusterView, hosts: &[&Host]) -> Option<Delay> {
    // A full static pool loses each replacement's room to its pending pods, and could never be rolled.
    let is_static = |host: &Host| host.pool().and_then(|it| view.pools.get(it)).is_some_and(|it| it.replicas.is_some());
    let lacks_room = |host: &Host, pod: &Pod| {
        let target = view.nominations.get(&pod.name).and_then(|nomination| view.hosts.get(&nomination.host));
        target.is_none_or(|target| target.is_out_of_service() || (is_short_for(&target.free, pod) && !is_static(host)))
    };
    let pod = hosts.iter().find_map(|host| movers(host).find(|pod| lacks_room(host, pod)))?;
    Some(Delay::NoRoom(format!("there is no longer room for pod {}", pod.name)))
}
