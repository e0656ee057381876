//! What must hold of every node once the world is at rest: it is registered, and it has room for its DaemonSets.

use tenon_model::keys::{self, condition};
use tenon_model::{
    Claim, ConditionStatus, Duration, Kind, Labels, Machine, Name, Node, Object, Pod, Pool, Taint, Timestamp,
};

use super::conduct::keeper;
use super::room::{beside_daemons, is_plain, offerings};
use super::{Judge, claim_of, node_of};
use crate::cluster::Cluster;
use crate::scheduler::selects_node;

/// Longer than Tenon waits for any node to initialize.
const MAX_INITIALIZATION: Duration = Duration::minutes(65);

/// Whether Tenon has said that the node has stalled, and either still gives it time or keeps it for its pods.
pub(super) fn may_stay_uninitialized(cluster: &Cluster, claim: &Claim) -> bool {
    let stage = claim.status.conditions.get(condition::INITIALIZED);
    let is_kept =
        || node_of(cluster, claim).is_some_and(|node| keeper(cluster, &node.meta.name, cluster.now).is_some());
    stage.is_some_and(|it| it.status == ConditionStatus::False)
        && (cluster.now < claim.meta.created + MAX_INITIALIZATION || is_kept())
}

impl Judge {
    pub(super) fn unfit_nodes(&self, cluster: &Cluster, long_ago: Timestamp) -> Vec<String> {
        let settled = |node: &Name| {
            let claim = claim_of(cluster, node)?;
            (claim.is_initialized() && claim.meta.deleted.is_none() && claim.meta.created < long_ago).then_some(claim)
        };
        let tainted = cluster.nodes.values().filter(|it| it.has_taint(&Taint::unregistered()));
        let tainted = tainted.map(|node| &node.meta.name).filter(|node| settled(node).is_some());
        let tainted = tainted.map(|node| format!("node {node} is left with the taint {}", Taint::unregistered()));
        let waiting = cluster.pods.values().filter(|state| state.created < long_ago).filter_map(|state| {
            let (pod, node) = (&state.pod, state.pod.awaited_node()?);
            let claim = settled(node)?;
            if self.reason_for(pod).is_none() {
                return Some(format!("pod {} has no room on its node, and Tenon gives no reason", pod.name));
            }
            should_drift(cluster, claim, node, pod)
                .then(|| format!("node {node} has no room for pod {}, and stays", pod.name))
        });
        tainted.chain(waiting).collect()
    }
}

/// A replacement is let off, since replacing those must have an end.
fn should_drift(cluster: &Cluster, claim: &Claim, node: &Name, pod: &Pod) -> bool {
    let Some(pool) = claim.pool().and_then(|pool| cluster.pool(pool)) else { return false };
    let size = &cluster.nodes[node].allocatable;
    let mut free = size.clone();
    cluster.pods_on(node).filter(|it| it.pod.is_active()).for_each(|it| free.subtract(&it.pod.shape.requests));
    let holds_daemons = |(_, machine): (_, Machine)| {
        pod.shape.requests.fits_in(&machine.allocatable)
            && beside_daemons(cluster, pool, machine).allocatable.iter().all(|(_, left)| left > 0)
    };
    !claim.status.conditions.is_true(condition::DRIFTED)
        && claim.meta.annotation(keys::REPLACES).is_none()
        && (cluster.quirks.new_nodes.iter().any(|(_, rule)| !rule.labels.is_empty())
            || selects_pool(cluster, pod, claim))
        && pool.status.conditions.is_true(condition::READY)
        && !pod.shape.requests.fits_in(&free)
        && pod.shape.requests.extended().all(|(name, _)| size.get(name) > 0)
        && is_plain(cluster, pool)
        && offerings(cluster, &pool.template, &claim_labels(pool)).into_iter().any(holds_daemons)
}

/// Whether the pod's DaemonSet would follow it to another node, and does not rest on a label that was set by hand.
fn selects_pool(cluster: &Cluster, pod: &Pod, claim: &Claim) -> bool {
    let node = Node { meta: claim.meta.clone(), ..Node::default() };
    matches!(cluster.other(Kind::DaemonSet, &pod.workload()), Some(Object::DaemonSet(set)) if selects_node(&set.shape, &node))
}

fn claim_labels(pool: &Pool) -> Labels {
    let mut labels = pool.template_labels.clone();
    labels.insert(keys::NODE_POOL.into(), pool.meta.name.clone());
    labels
}
