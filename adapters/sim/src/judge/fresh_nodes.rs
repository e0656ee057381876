//! Launches must be of use: few for any one pod, and none for a pod that a running node is about to take.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_actors::message::Provision;
use tenon_model::{Duration, Name, Node, Object, ObjectName, OwnerKind, Pod, Timestamp, keys};

use super::{Judge, claim_of};
use crate::cluster::{Cluster, label_for_volumes};
use crate::scheduler::fits;

/// More than a backoff allows in the period, even if other pods take each node.
const MAX_LAUNCHES: usize = 14;
const PERIOD: Duration = Duration::minutes(10);
/// How long a pod may be asked to wait for another to stop, or for the EBS driver.
const SHORT_WAIT: Duration = Duration::minutes(2);

#[derive(Default)]
pub(super) struct FreshNodes {
    /// By claim that has not launched yet: the pods that it is for.
    planned: BTreeMap<Name, Vec<ObjectName>>,
    /// By waiting pod: its recent launches.
    launches: BTreeMap<ObjectName, Vec<Timestamp>>,
}

impl Judge {
    pub fn hear_provision(&mut self, cluster: &Cluster, provision: &Provision) {
        for new in &provision.claims {
            let name = &new.claim.meta.name;
            let pods = provision.nominations.iter().filter(|(host, _)| host.name() == name).flat_map(|(_, pods)| pods);
            self.fresh_nodes.planned.insert(name.clone(), pods.cloned().collect());
        }
        if let ([_], [(_, pods)]) = (&provision.claims[..], &provision.nominations[..])
            && let [pod] = &pods[..]
            && let Some(node) = self.node_about_to_take(cluster, pod)
        {
            self.object(cluster.now, format!("a node is launched for pod {pod}, which node {node} is about to take"));
        }
    }

    /// An instance has started for this claim. A new epoch or an edit may try again at once.
    pub fn count_launch(&mut self, cluster: &Cluster, claim: &Name) {
        let now = cluster.now;
        let since = self.crashed.max(self.edited).unwrap_or_default().max(now - PERIOD);
        let mut worst = None;
        for pod in self.fresh_nodes.planned.remove(claim).unwrap_or_default() {
            let times = self.fresh_nodes.launches.entry(pod.clone()).or_default();
            times.retain(|time| *time > since);
            times.push(now);
            worst = worst.or((times.len() == MAX_LAUNCHES + 1).then_some(pod));
        }
        if let Some(pod) = worst {
            self.object(now, format!("more than {MAX_LAUNCHES} nodes are launched for pod {pod} in {PERIOD}"));
        }
    }

    pub fn forget_launches(&mut self, cluster: &Cluster) {
        self.fresh_nodes.planned.retain(|claim, _| cluster.claims.contains_key(claim));
        self.fresh_nodes.launches.retain(|_, times| times.last().is_some_and(|last| *last + PERIOD > cluster.now));
    }

    /// It judges only the plainest case, in which nothing else may have a claim on the room: one pod with no rules
    /// waits, no node is leaving, and Tenon sees the cluster as it is.
    fn node_about_to_take<'a>(&self, cluster: &'a Cluster, pod: &ObjectName) -> Option<&'a Name> {
        let (now, pod) = (cluster.now, &cluster.pods.get(pod)?.pod);
        let is_calm = self.condemned.is_empty()
            && self.blind.is_empty()
            && self.clock_range == Default::default()
            && self.last_removal + SHORT_WAIT < now
            && cluster.quirks.new_nodes.is_empty()
            && cluster.claims.values().all(|claim| claim.meta.deleted.is_none());
        if !is_calm || pod.node.is_some() || has_rules(pod) {
            return None;
        }
        let is_stopping = |other: &Pod| {
            let is_known =
                |end: Timestamp| end - other.grace_period + self.lag + Duration::seconds(1) < now && now < end;
            other.deleted.is_some_and(is_known)
                && other.grace_period <= SHORT_WAIT
                && !other.belongs_to_node()
                && !other.is_owned_by(OwnerKind::StatefulSet)
        };
        let awaits_driver =
            |node: &Node| !node.meta.labels.contains_key(keys::EBS_ZONE) && now < node.meta.created + SHORT_WAIT;
        let candidates = cluster.nodes.values().filter(|node| {
            let mut free = node.allocatable.clone();
            let staying = cluster.pods_on(&node.meta.name).filter(|it| !is_stopping(&it.pod));
            staying.for_each(|it| free.subtract(&it.pod.shape.requests));
            // The driver will report this limit, which Tenon may know from an earlier node of the type.
            let limit = node.meta.label(keys::INSTANCE_TYPE).and_then(|it| cluster.quirks.attach_limit(it));
            let volumes = cluster.pods_on(&node.meta.name).map(|it| it.pod.volumes.len()).sum::<usize>();
            pod.shape.requests.fits_in(&free)
                && (pod.volumes.is_empty() || limit.is_none_or(|it| volumes + pod.volumes.len() <= it as usize))
                && (awaits_driver(node) || cluster.pods_on(&node.meta.name).any(|it| is_stopping(&it.pod)))
                && claim_of(cluster, &node.meta.name).is_some_and(|claim| claim.is_initialized())
        });
        let candidates: Vec<_> = candidates.collect();
        let is_rival = |other: &Pod| other.name != pod.name && other.node.is_none();
        if candidates.is_empty() || cluster.pods.values().any(|it| is_rival(&it.pod)) {
            return None;
        }
        let present: Vec<_> = cluster.objects().collect();
        let soon = present.iter().filter_map(|object| match object {
            Object::Pod(other) if is_stopping(other) => None,
            Object::Node(node) if awaits_driver(node) => {
                let mut node = Node::clone(node);
                label_for_volumes(&mut node);
                Some(Object::Node(Arc::new(node)))
            }
            other => Some(other.clone()),
        });
        let soon: Vec<_> = soon.collect();
        let mut names = candidates.into_iter().map(|node| &node.meta.name);
        names.find(|node| fits(&soon, pod, node) && !fits(&present, pod, node))
    }
}

fn has_rules(pod: &Pod) -> bool {
    let shape = &pod.shape;
    !(shape.spreads.is_empty() && shape.affinity.is_empty() && shape.anti_affinity.is_empty())
}
