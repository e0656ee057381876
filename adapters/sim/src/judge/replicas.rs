//! Where a policy asks for it, a single replica stays up through a drain.

use tenon_actors::message::{Interruption, Target};
use tenon_model::{Kind, Object, Pod};

use super::{Judge, claim_of, policies_of};
use crate::cluster::Cluster;

impl Judge {
    /// It leaves out pods with volumes or anti-affinity, which may not be able to run twice.
    pub(super) fn judge_outage(&self, cluster: &Cluster, pod: &Pod) -> Option<String> {
        let now = cluster.now;
        let is_new = self.rules_are_new(now) || self.is_recent(self.thinned, now) || self.is_recent(pod.started, now);
        let is_plain = pod.volumes.is_empty() && pod.shape.anti_affinity.is_empty() && !pod.shape.resource_claims;
        let workload = pod.workload();
        let Object::Workload(_, deployment) = cluster.other(Kind::Deployment, &workload)? else { return None };
        if is_new || !is_plain || !pod.ready || deployment.replicas != 1 || deployment.surge.is_none() {
            return None;
        }
        if cluster.eviction_obstacle(pod).is_some() {
            return None;
        }
        let claim = claim_of(cluster, pod.node.as_ref()?)?;
        let notice = self.interrupted.get(claim.status.provider_id.as_ref()?);
        let promised = policies_of(cluster, cluster.pool(claim.pool()?)?).any(|policy| policy.disruption.surge)
            && notice.is_none_or(|kind| *kind == Interruption::ScheduledChange)
            && cluster.nodes.get(pod.node.as_ref()?)?.ailment.is_none();
        let serves = |other: &Pod| other.ready && other.is_active() && other.workload() == workload;
        (promised && !cluster.pods.values().any(|other| other.pod.name != pod.name && serves(&other.pod)))
            .then(|| format!("pod {} is evicted while Deployment {workload} has no other Ready pod", pod.name))
    }
}

pub(super) fn judge_release(cluster: &Cluster, target: &Target) -> Option<String> {
    let pod = cluster.pod(target)?;
    (!is_draining(cluster, &pod)).then(|| format!("pod {} is released from its ReplicaSet, with no drain", pod.name))
}

pub(super) fn is_draining(cluster: &Cluster, pod: &Pod) -> bool {
    let node = pod.node.as_ref().and_then(|node| cluster.nodes.get(node));
    node.is_none_or(|node| node.meta.deleted.is_some())
        || node.and_then(|node| claim_of(cluster, &node.meta.name)).is_some_and(|claim| claim.meta.deleted.is_some())
}
