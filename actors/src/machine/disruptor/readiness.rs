//! Holds the tainted nodes of a command until their pods have somewhere to go.

use std::collections::BTreeMap;

use tenon_model::{ClusterView, Duration, Host, HostId, Kind, Name, Pod, Resources};

use super::obstacle::{Examiner, doubt, movers};
use super::{Disruptor, Key};
use crate::machine::Step;
use crate::message::{Command, Event};

const POLL: Duration = Duration::seconds(5);
/// Room can be missing for a moment, while the pods of another command are between two nodes.
const ROOM_PATIENCE: Duration = Duration::seconds(20);
/// How many nodes are tried for a pod whose planned room has been taken.
const MOST_TRIES: usize = 8;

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
            Some(Delay::NoRoom(reason)) if now >= short_since + ROOM_PATIENCE => (reason, false),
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

/// kube-scheduler knows nothing of the plan, so other pods may have taken the room. Then any other room will do.
fn room(view: &ClusterView, hosts: &[&Host]) -> Option<Delay> {
    let mut free = BTreeMap::<&HostId, Resources>::new();
    for pod in hosts.iter().flat_map(|host| movers(host)) {
        let target = view.nominations.get(&pod.name).and_then(|nomination| view.hosts.get(&nomination.host));
        let Some(target) = target.filter(|target| !target.is_out_of_service()) else {
            return Some(Delay::NoRoom(format!("the node planned for pod {} can no longer take it", pod.name)));
        };
        let left = free.entry(&target.id).or_insert_with(|| target.free.clone());
        if pod.shape.requests.iter().all(|(resource, amount)| amount == 0 || left.get(resource) >= 0) {
            continue;
        }
        left.add(&pod.shape.requests);
        if !find_other_room(view, pod, &mut free) {
            return Some(Delay::NoRoom(format!("node {} no longer has room for pod {}", target.name(), pod.name)));
        }
    }
    None
}

fn find_other_room<'a>(view: &'a ClusterView, pod: &Pod, free: &mut BTreeMap<&'a HostId, Resources>) -> bool {
    let is_open = |host: &Host| host.node.as_ref().is_some_and(|node| node.ready && !node.unschedulable);
    let open = view.hosts.values().filter(|host| host.is_initialized() && !host.is_leaving() && is_open(host));
    let roomy = open.filter(|host| pod.shape.requests.fits_in(free.get(&host.id).unwrap_or(&host.free)));
    let found = roomy.take(MOST_TRIES).find(|host| tenon_planner::fits(view, pod, host).is_ok());
    found.map(|host| free.entry(&host.id).or_insert_with(|| host.free.clone()).subtract(&pod.shape.requests)).is_some()
}
