//! Which pods get their successor before they are evicted.

use serde::{Deserialize, Serialize};

use crate::{ClusterView, Duration, Kind, LabelSelector, Name, ObjectName, OwnerKind, Pod, Workload, keys};

/// Of a Deployment whose strategy lets it run more pods than it has replicas.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Surge {
    /// The Deployment's.
    pub uid: Name,
    /// `minReadySeconds`.
    pub min_ready: Duration,
    /// It has pods of an older template, or its controller has not seen its spec yet.
    pub rolling_out: bool,
}

impl ClusterView {
    /// Whether a drain would have this pod's successor Ready before it evicts the pod.
    pub fn can_surge(&self, pod: &Pod) -> bool {
        self.surge_of(pod).is_some_and(|surge| !surge.rolling_out)
    }

    pub fn deployment_of(&self, pod: &Pod) -> Option<&Workload> {
        self.workloads.get(&(Kind::Deployment, pod.workload())).map(|deployment| &**deployment)
    }

    /// Whether it is a serving pod of some Deployment, in a pool that opts in.
    pub fn surge_covers(&self, pod: &Pod) -> bool {
        let pool = pod.node.as_ref().and_then(|node| self.pools.get(self.host_of_node(node)?.pool()?));
        pool.is_some_and(|pool| self.opts_in(pool, |rules| rules.surge))
            && pod.ready
            && pod.is_active()
            && pod.is_owned_by(OwnerKind::ReplicaSet)
            && pod.shape.labels.contains_key(keys::POD_TEMPLATE_HASH)
    }

    /// `None` unless this is the one serving pod of a Deployment, its pool opts in, and a second can run beside it.
    pub fn surge_of(&self, pod: &Pod) -> Option<&Surge> {
        if !self.surge_covers(pod) {
            return None;
        }
        let deployment = self.deployment_of(pod).filter(|it| it.replicas == 1 && selects(&it.selector, pod))?;
        deployment.surge.as_ref().filter(|_| self.admits_twin(pod) && self.stays_guarded(pod))
    }

    /// Whether a copy of the pod could run on another node at the same time.
    fn admits_twin(&self, pod: &Pod) -> bool {
        let claim = |name: &Name| self.volume_claims.get(&ObjectName::new(pod.name.namespace.clone(), name.clone()));
        let mut repelled_from = pod.shape.anti_affinity.iter().filter(|term| selects(&term.selector, pod));
        !pod.shape.resource_claims
            && repelled_from.all(|term| &*term.topology_key == keys::HOSTNAME)
            && pod.volumes.iter().all(|volume| claim(&volume.claim).is_some_and(|claim| claim.admits_twin))
    }

    /// A surge must not get round a PDB that asks for no evictions at all, or take the pod out from under its PDB.
    /// Under two PDBs it could never end.
    fn stays_guarded(&self, pod: &Pod) -> bool {
        let reads_hash = |selector: &LabelSelector| selector.0.iter().any(|it| &*it.key == keys::POD_TEMPLATE_HASH);
        self.pdbs_of(pod)
            .enumerate()
            .all(|(index, pdb)| index == 0 && !pdb.never_allows && !pdb.selector.as_ref().is_some_and(reads_hash))
    }
}

fn selects(selector: &Option<LabelSelector>, pod: &Pod) -> bool {
    selector.as_ref().is_some_and(|selector| selector.matches(&pod.shape.labels))
}
