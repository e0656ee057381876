//! Finds other room for the pods of a leaving node, when kube-scheduler has given theirs away.
//!
//! Their room is often taken by a pod that was planned for elsewhere. Without this, the node that it left empty would
//! be removed while they still need it.

use std::collections::BTreeMap;

use tenon_model::{ClusterView, Host, HostId, ObjectName, Pod, Resources};

/// How many nodes are tried for each pod.
const MOST_TRIES: usize = 8;

#[derive(Default)]
pub(super) struct Reseating {
    pub seats: Vec<(ObjectName, HostId)>,
    /// Pods with no room left anywhere, whose nodes are being drained all the same.
    pub homeless: Vec<ObjectName>,
}

pub(super) fn reseat(view: &ClusterView) -> Reseating {
    let mut reseating = Reseating::default();
    let mut free = BTreeMap::<&HostId, Resources>::new();
    for target in view.hosts_awaiting_pods().filter(|host| host.is_initialized() && host.nominated.counts.placed > 0) {
        let mut left = target.free.clone();
        for pod in target.nominated.pods.values() {
            let Some(origin) = pod.node.as_ref().and_then(|node| view.host_of_node(node)) else { continue };
            if !target.is_out_of_service() && !is_short_for(&left, pod) {
                continue;
            }
            match other_room(view, pod, &free).filter(|other| other.id != target.id) {
                Some(other) => {
                    free.entry(&other.id).or_insert_with(|| other.free.clone()).subtract(&pod.shape.requests);
                    reseating.seats.push((pod.name.clone(), other.id.clone()));
                }
                None if origin.is_deleting() => reseating.homeless.push(pod.name.clone()),
                None => continue,
            }
            left.add(&pod.shape.requests);
        }
    }
    reseating
}

/// Whether a host with this much left, its nominations taken off, has promised more than it has of what the pod needs.
pub(in crate::machine) fn is_short_for(free: &Resources, pod: &Pod) -> bool {
    pod.shape.requests.iter().any(|(resource, amount)| amount > 0 && free.get(resource) < 0)
}

fn other_room<'a>(view: &'a ClusterView, pod: &Pod, free: &BTreeMap<&HostId, Resources>) -> Option<&'a Host> {
    let hosts = view.hosts.values().map(|host| &**host);
    let roomy = hosts.filter(|host| pod.shape.requests.fits_in(free.get(&host.id).unwrap_or(&host.free)));
    let mut usable: Vec<_> =
        roomy.filter(|host| host.is_initialized() && !host.is_leaving() && !host.is_out_of_service()).collect();
    usable.sort_by_key(|host| host.is_drifted());
    usable.into_iter().take(MOST_TRIES).find(|host| tenon_planner::fits(view, pod, host).is_ok())
}
