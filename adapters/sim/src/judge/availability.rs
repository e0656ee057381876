//! What a voluntary disruption owes the pods: a place to go, their preferences, their PDBs, and a start before expiry.

use std::collections::{BTreeMap, BTreeSet};

use tenon_actors::message::{Command, Reason};
use tenon_model::{
    AffinityTerm, Claim, DisruptionMode, Duration, Kind, LabelSelector, Name, Object, Pod, PreferencePolicy, Taint,
    Timestamp, keys,
};

use super::removal::forceful_expiry;
use super::{Judge, claim_of, deleted_at, node_of};
use crate::cluster::{Cluster, PodState};

/// A node that has been up this long has had time to be replaced before it expires.
const MIN_SERVICE: Duration = Duration::minutes(15);

/// Whether it would be left to stop with its node, and is missed if it does.
pub(super) fn tolerates_drain(pod: &Pod) -> bool {
    pod.is_active() && !pod.belongs_to_node() && pod.shape.tolerates(&Taint::disrupted())
}

fn repels(term: &AffinityTerm, pod: &Pod) -> bool {
    term.namespaces.contains(&pod.name.namespace)
        && term.selector.as_ref().is_some_and(|it| it.matches(&pod.shape.labels))
}

fn are_rivals(a: &Pod, b: &Pod) -> bool {
    let shuns =
        |a: &Pod, b| a.shape.anti_affinity.iter().any(|it| &*it.topology_key == keys::HOSTNAME && repels(it, b));
    shuns(a, b) || shuns(b, a) || a.shape.host_ports.iter().any(|port| b.shape.host_ports.contains(port))
}

/// The most pods in one of these domains, less the fewest.
fn skew(places: &[&Name], domains: &BTreeSet<&Name>) -> usize {
    let counts = || domains.iter().map(|domain| places.iter().filter(|place| *place == domain).count());
    counts().max().unwrap_or(0) - counts().min().unwrap_or(0)
}

impl Judge {
    fn is_known(&self, cluster: &Cluster, state: &PodState) -> bool {
        state.pod.is_active() && state.bound.is_some() && !self.is_recent(state.bound, cluster.now)
    }

    /// A Ready pod that would stop with the node, though its PDB asks for no disruption at all.
    pub(super) fn guarded_pod<'a>(&self, cluster: &'a Cluster, node: &str, since: Timestamp) -> Option<&'a Pod> {
        let is_guarded = |pod: &Pod| {
            let mut pdbs = cluster.all_of(Kind::PodDisruptionBudget);
            pdbs.any(|it| matches!(it, Object::Pdb(pdb) if pdb.never_allows && pdb.covers(pod)))
        };
        let mut pods = cluster.pods_on(node).map(|state| &*state.pod).filter(|_| !self.rules_are_new(cluster.now));
        let serves =
            |pod: &Pod| pod.ready && pod.started.is_some_and(|it| it < since && !self.is_recent(Some(it), since));
        pods.find(|pod| tolerates_drain(pod) && serves(pod) && is_guarded(pod))
    }

    /// A pod of the node whose rival has landed on a replacement, and that no other running node would take either.
    pub(super) fn shut_out_pod(&self, cluster: &Cluster, node: &str) -> Option<String> {
        let replacements = &self.condemned.get(&claim_of(cluster, node)?.meta.name)?.replacements;
        let has_rival = |pod: &Pod, other: &str| {
            cluster.pods_on(other).any(|state| self.is_known(cluster, state) && are_rivals(pod, &state.pod))
        };
        let new = replacements.iter().filter_map(|claim| node_of(cluster, cluster.claims.get(claim)?));
        let is_up = |other: &&Name| claim_of(cluster, other).is_none_or(Claim::is_initialized);
        let others = cluster.nodes.keys().filter(|other| &***other != node).filter(is_up);
        let mut pods = cluster.pods_on(node).filter(|it| self.is_known(cluster, it) && !it.pod.belongs_to_node());
        let state = pods.find(|it| {
            new.clone().any(|new| has_rival(&it.pod, &new.meta.name))
                && others.clone().all(|other| has_rival(&it.pod, other))
        })?;
        Some(format!("pod {} has a rival on every other node", state.pod.name))
    }

    /// A consolidation is held to its plan, since kube-scheduler may not keep to that.
    pub(super) fn judge_preferences(&self, cluster: &Cluster, command: &Command) -> Option<String> {
        let is_calm = !self.rules_are_new(cluster.now) && !self.is_recent(self.thinned, cluster.now);
        if command.payback.is_none() || !is_calm || self.settings.preference_policy != PreferencePolicy::Respect {
            return None;
        }
        let mut planned = BTreeMap::new();
        for (host, pods) in &command.provision.nominations {
            let new = command.provision.claims.iter().find(|new| new.claim.meta.name == *host.name());
            let node = cluster.claims.get(host.name()).and_then(|it| node_of(cluster, it));
            let node = node.or_else(|| cluster.nodes.get(host.name()).map(|node| &**node));
            let place = match new {
                Some(new) => (host.name(), new.machine.labels.get(keys::ZONE)?),
                None => (&node?.meta.name, node?.meta.labels.get(keys::ZONE)?),
            };
            planned.extend(pods.iter().map(|pod| (pod, place)));
        }
        let moved = planned.keys().filter_map(|pod| cluster.pods.get(*pod)).map(|state| &state.pod);
        let shapes: BTreeMap<_, _> = moved.map(|pod| (&pod.shape, pod)).collect();
        shapes.into_iter().find_map(|(shape, pod)| {
            let spreads = shape.spreads.iter().filter(|it| !it.required);
            let spreads = spreads.map(|it| (&it.selector, (&*it.topology_key == keys::ZONE).then_some(it.max_skew)));
            let terms = shape.preferred_anti_affinity.iter().map(|it| (&it.term.selector, None));
            spreads.chain(terms).find_map(|(selector, max_skew)| {
                let selector = selector.as_ref().filter(|it| !it.0.is_empty() && it.matches(&shape.labels))?;
                let before = self.resting_places(cluster, command, &shape.namespace, selector)?;
                let after: Vec<_> =
                    before.iter().map(|(pod, place)| *planned.get(&pod.name).unwrap_or(place)).collect();
                let (nodes, zones): (BTreeSet<_>, Vec<_>) = before.iter().map(|(_, place)| *place).unzip();
                let (new_nodes, new_zones): (BTreeSet<_>, Vec<_>) = after.into_iter().unzip();
                let (workload, domains) = (pod.workload(), zones.iter().chain(&new_zones).copied().collect());
                let (was, is) = (skew(&zones, &domains), skew(&new_zones, &domains));
                if max_skew.is_some_and(|most| is > was.max(most as usize)) {
                    return Some(format!("a move raises the preferred zonal skew of {workload} from {was} to {is}"));
                }
                (nodes.len() > 1 && new_nodes.len() == 1)
                    .then(|| format!("a move puts all pods of {workload}, which prefer to be apart, on one node"))
            })
        })
    }

    /// The selected pods with their nodes and zones, unless one of them is on the move for another reason.
    fn resting_places<'a>(
        &self,
        cluster: &'a Cluster,
        command: &Command,
        namespace: &Name,
        selector: &LabelSelector,
    ) -> Option<Vec<(&'a Pod, Place<'a>)>> {
        let selected = |it: &&PodState| it.pod.name.namespace == *namespace && selector.matches(&it.pod.shape.labels);
        let place = |state: &'a PodState| {
            let node = cluster.nodes.get(state.pod.node.as_ref()?)?;
            let leaves = claim_of(cluster, &node.meta.name).is_some_and(|claim| {
                let is_own = command.nodes.iter().any(|it| it.claim == claim.meta.name);
                deleted_at(cluster, claim).is_some() || (self.condemned.contains_key(&claim.meta.name) && !is_own)
            });
            let place = (&node.meta.name, node.meta.labels.get(keys::ZONE)?);
            (self.is_known(cluster, state) && !leaves).then_some((&*state.pod, place))
        };
        cluster.pods.values().filter(selected).map(place).collect()
    }

    /// Before its deadline, Tenon must have set about replacing a node, or have said what keeps it from that.
    pub(super) fn judge_expiry(&self, cluster: &Cluster, claim: &Claim) -> Option<String> {
        let (now, node) = (cluster.now, node_of(cluster, claim)?);
        let up = claim.status.conditions.get(keys::condition::INITIALIZED).filter(|_| claim.is_initialized())?.since;
        let since = now - MIN_SERVICE;
        let had_time = up.max(self.start) < since
            && forceful_expiry(cluster, claim)? <= now
            && claim.spec.expire_after? >= MIN_SERVICE
            && self.clock_range == Default::default()
            && self.crashed.is_none_or(|crashed| crashed < since)
            && self.settings.disruption == DisruptionMode::All
            && cluster.pool(claim.pool()?).is_some()
            && cluster.waiting_pods().next().is_none()
            && !node.is_held();
        (had_time && !self.heeded.contains(&node.meta.name))
            .then(|| format!("node {} expires, and no replacement was tried", node.meta.name))
    }

    pub(super) fn heed(&mut self, node: &Name, reason: Reason) {
        if !reason.is_consolidation() {
            self.heeded.insert(node.clone());
        }
    }
}

/// A node and its zone.
type Place<'a> = (&'a Name, &'a Name);
