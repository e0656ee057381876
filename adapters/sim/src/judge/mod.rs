//! The invariants. They are judged on the simulated world as it is, not on Tenon's view of it.

mod availability;
mod conduct;
mod convergence;
mod fresh_nodes;
mod launches;
mod limits;
mod node_health;
mod removal;
mod replicas;
mod room;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use tenon_actors::message::{CommandOutcome, Decision, Interruption, Reason};
use tenon_model::{Claim, Duration, HostId, KeepCause, Name, Node, ObjectName, Pod, Policy, Pool, Settings, Timestamp};

use crate::cluster::Cluster;
use crate::scenario::START;
use removal::{Look, Verdict};

/// One fault tends to repeat, and its first cases tell all there is.
const MOST_VIOLATIONS: usize = 100;

pub(crate) struct Judge {
    pub violations: Vec<String>,
    /// Pods that tolerate the disruption taint, and that stopped when Tenon terminated their node.
    pub stopped_pods: usize,
    start: Timestamp,
    settings: Settings,
    /// How far behind the world Tenon may be.
    lag: Duration,
    /// From when until when some watch was broken.
    blind: Vec<(Timestamp, Timestamp)>,
    /// How far Tenon's clock is ahead. It cannot know, so its deadlines go by that clock.
    clock_error: Duration,
    /// The latest that it showed before its last jump.
    clock_peak: Timestamp,
    /// The least and the most that it has been ahead.
    clock_range: (Duration, Duration),
    /// When a step last changed a manifest.
    edited: Option<Timestamp>,
    /// When a step or a fault last took pods away.
    thinned: Option<Timestamp>,
    crashed: Option<Timestamp>,
    /// By provider id: the cloud's notice that calls for the instance's removal.
    interrupted: BTreeMap<Name, Interruption>,
    /// Provider ids that the last list of instances left out, though they exist.
    pub unlisted: BTreeSet<Name>,
    /// Claims that a voluntary command is removing.
    condemned: BTreeMap<Name, Verdict>,
    /// By Node: the last fresh read.
    looks: BTreeMap<Name, Look>,
    /// By claim UID: its latest instance.
    provider_ids: BTreeMap<Name, Name>,
    waiting_reasons: BTreeMap<ObjectName, Name>,
    unmet_floors: BTreeSet<Name>,
    /// The Nodes for which this epoch has said why they stay although they have drifted.
    kept_drifted: BTreeSet<Name>,
    /// The same for those that their pool has too many of.
    kept_over_max: BTreeSet<Name>,
    /// The Nodes that Tenon has set about replacing, or said why it cannot.
    heeded: BTreeSet<Name>,
    /// The Nodes whose instances Tenon has asked to terminate.
    terminated: BTreeSet<Name>,
    /// The nodes that commands have removed, each with the time of its launch.
    removed: Vec<(Verdict, Timestamp)>,
    /// When commands ended whose replacement had gone to a pod that no pool could launch a node for.
    lost_to_waiting_pods: Vec<Timestamp>,
    fresh_nodes: fresh_nodes::FreshNodes,
    last_rollback: Option<Timestamp>,
    last_removal: Timestamp,
    last_expiry: Option<Timestamp>,
    last_launch: Option<Timestamp>,
    last_eviction: Option<Timestamp>,
}

impl Judge {
    pub fn new(settings: Settings, lag: Duration) -> Self {
        Self {
            violations: Vec::new(),
            stopped_pods: 0,
            start: START,
            settings,
            lag,
            blind: Vec::new(),
            clock_error: Duration::ZERO,
            clock_peak: Timestamp::default(),
            clock_range: Default::default(),
            edited: None,
            thinned: None,
            crashed: None,
            interrupted: BTreeMap::new(),
            unlisted: BTreeSet::new(),
            condemned: BTreeMap::new(),
            looks: BTreeMap::new(),
            provider_ids: BTreeMap::new(),
            waiting_reasons: BTreeMap::new(),
            unmet_floors: BTreeSet::new(),
            kept_drifted: BTreeSet::new(),
            kept_over_max: BTreeSet::new(),
            heeded: BTreeSet::new(),
            terminated: BTreeSet::new(),
            removed: Vec::new(),
            lost_to_waiting_pods: Vec::new(),
            fresh_nodes: Default::default(),
            last_rollback: None,
            last_removal: START,
            last_expiry: None,
            last_launch: None,
            last_eviction: None,
        }
    }

    pub fn since(self, start: Timestamp) -> Self {
        Self { start, last_removal: start, ..self }
    }

    pub fn object(&mut self, now: Timestamp, violation: String) {
        if self.violations.len() < MOST_VIOLATIONS {
            self.violations.push(format!("at {}: {violation}", now.whole_seconds() - self.start.whole_seconds()));
        }
    }

    pub fn note_edit(&mut self, now: Timestamp) {
        self.edited = Some(now);
    }

    pub fn note_thinning(&mut self, now: Timestamp) {
        self.thinned = Some(now);
    }

    pub fn note_eviction(&mut self, now: Timestamp) {
        self.last_eviction = Some(now);
    }

    pub fn note_blindness(&mut self, from: Timestamp, until: Timestamp) {
        self.blind.retain(|(_, mended)| from <= *mended + self.lag);
        self.blind.push((from, until));
    }

    pub fn note_clock(&mut self, now: Timestamp, error: Duration) {
        self.clock_peak = self.clock_peak.max(now + std::mem::replace(&mut self.clock_error, error));
        self.clock_range = (self.clock_range.0.min(error), self.clock_range.1.max(error));
    }

    /// The latest that Tenon may take the time to be.
    fn latest(&self, cluster: &Cluster) -> Timestamp {
        self.clock_peak.max(cluster.now + self.clock_error).max(cluster.now)
    }

    pub fn note_interruption(&mut self, provider_id: &Name, kind: Interruption) {
        let known = self.interrupted.entry(provider_id.clone()).or_insert(kind);
        if *known == Interruption::ScheduledChange || kind == Interruption::StatusCheckFailed {
            *known = kind;
        }
    }

    /// Whether Tenon may not have heard of it yet.
    fn is_recent(&self, event: Option<Timestamp>, now: Timestamp) -> bool {
        let Some(event) = event else { return false };
        let hiding = self.blind.iter().filter(|(from, _)| *from <= event).map(|(_, mended)| *mended);
        now <= hiding.fold(event, Timestamp::max) + self.lag
    }

    fn rules_are_new(&self, now: Timestamp) -> bool {
        self.is_recent(self.edited, now)
    }

    /// Commands end with their epoch, unless they have deleted their claim.
    pub fn note_crash(&mut self, cluster: &Cluster) {
        self.crashed = Some(cluster.now);
        self.kept_drifted.clear();
        self.kept_over_max.clear();
        self.condemned.retain(|claim, _| cluster.claims.get(claim).is_some_and(|claim| claim.meta.deleted.is_some()));
    }

    /// Drops what no verdict can rest on any more. `disturbed` is as for [`Self::demand_rest`], and only moves on.
    pub fn forget_the_past(&mut self, cluster: &Cluster, disturbed: Timestamp) {
        // Longer than a command lasts, and a rate counts before that.
        let recently = cluster.now - Duration::minutes(4 * 60);
        self.removed.retain(|(verdict, launched)| verdict.since > recently || *launched > disturbed);
        self.provider_ids.retain(|_, id| cluster.ec2.instance(id).is_some());
        self.interrupted.retain(|id, _| cluster.ec2.instance(id).is_some());
        for nodes in [&mut self.kept_drifted, &mut self.kept_over_max, &mut self.heeded, &mut self.terminated] {
            nodes.retain(|node| cluster.nodes.contains_key(node));
        }
        self.lost_to_waiting_pods.retain(|time| *time > disturbed);
        self.looks.retain(|node, _| cluster.nodes.contains_key(node));
        self.waiting_reasons.retain(|pod, _| cluster.pods.contains_key(pod));
    }

    /// `clock` is the time on the decision's record.
    pub fn hear(&mut self, cluster: &Cluster, decision: &Decision, clock: Timestamp) {
        match decision {
            Decision::PodsWaiting { pods, reason } => {
                self.waiting_reasons.extend(pods.iter().map(|pod| (pod.clone(), reason.clone())));
            }
            Decision::Provisioned(provision) => {
                // A pod that is planned for a running node may still wait for its reason to pass.
                let is_new = |host: &HostId| provision.claims.iter().any(|new| new.claim.meta.name == *host.name());
                for pod in provision.nominations.iter().filter(|(host, _)| is_new(host)).flat_map(|(_, pods)| pods) {
                    self.waiting_reasons.remove(pod);
                }
            }
            Decision::FloorUnmet { pool, .. } => drop(self.unmet_floors.insert(pool.clone())),
            Decision::ValidationStarted { node, reason } => self.heed(node, *reason),
            Decision::NodeKept { node, wanted, cause, .. } => {
                self.heed(node, *wanted);
                self.kept_drifted.extend((*wanted == Reason::Drifted).then(|| node.clone()));
                self.kept_over_max.extend((*wanted == Reason::OverMax).then(|| node.clone()));
                if (*wanted, *cause) == (Reason::Drifted, KeepCause::Limit) {
                    self.judge_want_of_room(cluster, node).into_iter().for_each(|it| self.object(cluster.now, it));
                }
            }
            Decision::CommandStarted(command) => {
                for node in &command.nodes {
                    self.condemned.insert(node.claim.clone(), Verdict::of(cluster, command, node));
                    self.looks.remove(&node.name);
                    self.heeded.insert(node.name.clone());
                }
                self.judge_command(cluster, command, clock);
                let violation =
                    self.judge_preferences(cluster, command).or_else(|| self.judge_weights(cluster, command));
                violation.into_iter().for_each(|violation| self.object(cluster.now, violation));
            }
            Decision::NodeRolledBack { claim, .. } => {
                self.condemned.remove(claim);
                self.last_rollback = Some(cluster.now);
            }
            Decision::NodeGone { claim, .. } => drop(self.condemned.remove(claim)),
            Decision::CommandEnded(command) if command.outcome != CommandOutcome::Succeeded => {
                let claims = command.provision.claims.iter().filter_map(|new| cluster.claims.get(&new.claim.meta.name));
                let mut pods =
                    claims.filter_map(|it| node_of(cluster, it)).flat_map(|it| cluster.pods_on(&it.meta.name));
                if pods.any(|state| self.waiting_reasons.contains_key(&state.pod.name)) {
                    self.lost_to_waiting_pods.push(cluster.now);
                }
                for node in &command.nodes {
                    self.condemned.remove(&node.claim);
                    self.last_rollback = Some(cluster.now);
                }
            }
            _ => {}
        }
    }

    /// Why a pod has no node, if there is a standing reason.
    pub fn reason_for(&self, pod: &Pod) -> Option<String> {
        if pod.gated {
            Some("it has scheduling gates".to_owned())
        } else if let Some(scheduler) = &pod.shape.scheduler {
            Some(format!("it waits for scheduler {scheduler}, which is not simulated"))
        } else {
            self.waiting_reasons.get(&pod.name).map(ToString::to_string)
        }
    }
}

fn claims_of<'a>(cluster: &'a Cluster, pool: &'a Pool) -> impl Iterator<Item = &'a Claim> {
    cluster.claims.values().map(|claim| &**claim).filter(|claim| claim.pool() == Some(&pool.meta.name))
}

fn staying<'a>(cluster: &'a Cluster, pool: &'a Pool) -> impl Iterator<Item = &'a Claim> {
    claims_of(cluster, pool).filter(|claim| deleted_at(cluster, claim).is_none())
}

fn node_of<'a>(cluster: &'a Cluster, claim: &Claim) -> Option<&'a Node> {
    cluster.nodes.get(cluster.ec2.instance(claim.status.provider_id.as_ref()?)?.id()).map(|node| &**node)
}

/// By provider id, since a Node takes pods before its claim names it.
fn claim_of<'a>(cluster: &'a Cluster, node: &str) -> Option<&'a Claim> {
    let provider_id = cluster.nodes.get(node)?.provider_id.as_ref()?;
    cluster.claims.values().map(|claim| &**claim).find(|claim| claim.status.provider_id.as_ref() == Some(provider_id))
}

/// Deleting either of a claim and its Node removes both.
fn deleted_at(cluster: &Cluster, claim: &Claim) -> Option<Timestamp> {
    claim.meta.deleted.or_else(|| node_of(cluster, claim)?.meta.deleted)
}

fn policies_of<'a>(cluster: &'a Cluster, pool: &'a Pool) -> impl Iterator<Item = &'a Policy> {
    cluster.policies().map(|policy| &**policy).filter(|policy| policy.selects(pool))
}

fn most_nodes(cluster: &Cluster, pool: &Pool) -> Option<usize> {
    let of_policies = policies_of(cluster, pool).filter_map(|policy| policy.max_replicas);
    let limit = pool.limits.get(Pool::NODES).map(|nodes| usize::try_from(*nodes).unwrap_or(0));
    of_policies.map(|most| most as usize).chain(limit).min()
}

fn fewest_nodes(cluster: &Cluster, pool: &Pool) -> usize {
    let of_policies = policies_of(cluster, pool).filter_map(|policy| policy.min_replicas);
    let fewest = pool.replicas.or(of_policies.max()).unwrap_or(0) as usize;
    fewest.min(most_nodes(cluster, pool).unwrap_or(usize::MAX))
}
