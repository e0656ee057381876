//! Holds the tainted nodes of a command until their pods have somewhere to go.

use tenon_model::{ClusterView, Duration, Host, HostId, Kind, Name, ObjectName, Pod, Timestamp};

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
            .or_else(|| just_opened(view, &underway.command, &hosts, now))
            .or_else(|| hosts.iter().find_map(|host| room(view, &underway.command, host, waiting.all_settled)));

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
        command
            .filter(|command| command.reason != Reason::Empty)
            .is_none_or(|command| replacements(view, command).is_none() && room(view, command, host, true).is_none())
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

/// A replacement that has only just come up, while a pod is pending that could shut the moved ones out of it.
fn just_opened(view: &ClusterView, command: &Command, hosts: &[&Host], now: Timestamp) -> Option<Delay> {
    let mut new = command.provision.claims.iter().filter_map(|new| view.host_of_claim(&new.claim.meta.name));
    let new =
        new.find(|host| host.initialized_since().is_some_and(|since| now < since + view.settings.taint_settle))?;
    let is_exclusive = |pod: &Pod| !pod.shape.anti_affinity.is_empty() || !pod.shape.host_ports.is_empty();
    let mut pending = view.unbound_pods().filter(|pod| !pod.belongs_to_node() && !pod.gated).peekable();
    pending.peek()?;
    let mut pods = pending.chain(hosts.iter().flat_map(|host| movers(host)));
    pods.any(|pod| is_exclusive(pod)).then(|| Delay::Booting(new.id.name().clone()))
}

/// A pool that cannot grow loses each replacement's room to its pending pods, and could never be rolled or merged.
fn goes_regardless(view: &ClusterView, command: &Command, host: &Host) -> bool {
    let is_static = host.pool().and_then(|pool| view.pools.get(pool)).is_some_and(|pool| pool.replicas.is_some());
    let is_at_limit = || {
        let over = view.pools_over_limit();
        command.provision.claims.iter().filter_map(|new| new.claim.pool()).any(|pool| over.contains(pool))
    };
    is_static || (command.payback.is_none() && is_at_limit())
}

/// kube-scheduler knows nothing of the plan, so other pods may have taken the room, or have come where a rule keeps
/// this host's pods from them. The scheduler looks for more room. Only with `every_rule` is more than room checked.
fn room(view: &ClusterView, command: &Command, host: &Host, every_rule: bool) -> Option<Delay> {
    if command.pods_may_wait {
        return None;
    }
    let goes_regardless = goes_regardless(view, command, host);
    let lacks_room = |pod: &Pod| {
        let target = view.nominations.get(&pod.name).and_then(|nomination| view.hosts.get(&nomination.host));
        target.is_none_or(|target| target.is_out_of_service() || (is_short_for(&target.free, pod) && !goes_regardless))
    };
    if let Some(pod) = movers(host).find(|pod| lacks_room(pod)) {
        return Some(Delay::NoRoom(format!("there is no longer room for pod {}", pod.name)));
    }
    let is_early = |pod: &Pod| {
        let target = view.nominations.get(&pod.name).and_then(|nomination| view.hosts.get(&nomination.host));
        target.is_some_and(|target| tenon_planner::is_early_for(view, pod, target))
    };
    if let Some(pod) = movers(host).find(|pod| is_early(pod)) {
        return Some(Delay::Unsure(format!("the next node of pod {} cannot take it yet", pod.name)));
    }
    let (pod, why) = every_rule.then(|| tenon_planner::misplaced_pod(view, host))??;
    if goes_regardless && is_displaced_by_replica(view, &pod) {
        return None;
    }
    Some(Delay::NoRoom(format!("pod {pod} can no longer run where it was planned: {why}")))
}

/// Whether a replica that was pending runs in its place, so that its workload loses nothing by the move.
fn is_displaced_by_replica(view: &ClusterView, pod: &ObjectName) -> bool {
    let target = view.nominations.get(pod).and_then(|nomination| view.hosts.get(&nomination.host));
    let found = view.pods.get(pod).map(|pod| pod.workload()).zip(target);
    found.is_some_and(|(workload, target)| target.bound.pods.values().any(|other| other.workload() == workload))
}
