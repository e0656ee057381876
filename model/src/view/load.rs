//! The pods that take room on one host.

use std::sync::Arc;

use imbl::OrdMap;

use crate::{ObjectName, Pod, Resources};

/// Some pods and the sum of their requests.
#[derive(Clone, Debug, Default)]
pub struct Load {
    pub pods: OrdMap<ObjectName, Arc<Pod>>,
    pub requests: Resources,
    /// Those of `pods` that belong to the node or have host ports or volumes, which few do.
    pub notable: OrdMap<ObjectName, Arc<Pod>>,
    pub counts: PodCounts,
}

/// How many pods of a load are of each sort, so that a scan of every host need not visit every pod.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PodCounts {
    /// See [`Pod::is_reschedulable`].
    pub reschedulable: u32,
    /// See [`Pod::belongs_to_node`].
    pub belonging: u32,
    /// With a node. Among nominated pods, those are the ones being moved.
    pub placed: u32,
    /// With `do-not-disrupt`, in force or not.
    pub annotated: u32,
}

fn is_notable(pod: &Pod) -> bool {
    pod.belongs_to_node() || !pod.volumes.is_empty() || !pod.shape.host_ports.is_empty()
}

impl Load {
    /// In place of any pod of the same name.
    pub(super) fn insert(&mut self, pod: &Arc<Pod>) {
        self.requests.add(&pod.shape.requests);
        self.count(pod, 1);
        if let Some(old) = self.pods.insert(pod.name.clone(), pod.clone()) {
            self.deduct(&old);
        }
        if is_notable(pod) {
            self.notable.insert(pod.name.clone(), pod.clone());
        }
    }

    pub(super) fn remove(&mut self, name: &ObjectName) {
        if let Some(pod) = self.pods.remove(name) {
            self.deduct(&pod);
        }
    }

    fn deduct(&mut self, pod: &Pod) {
        // A sum that has saturated cannot be undone.
        if self.requests.iter().any(|(_, amount)| amount == i64::MAX) {
            self.requests = Resources::default();
            self.pods.values().for_each(|other| self.requests.add(&other.shape.requests));
        } else {
            self.requests.subtract(&pod.shape.requests);
        }
        self.count(pod, -1);
        if is_notable(pod) {
            self.notable.remove(&pod.name);
        }
    }

    fn count(&mut self, pod: &Pod, change: i32) {
        let PodCounts { reschedulable, belonging, placed, annotated } = &mut self.counts;
        for (count, applies) in [
            (reschedulable, pod.is_reschedulable()),
            (belonging, pod.belongs_to_node()),
            (placed, pod.node.is_some()),
            (annotated, pod.do_not_disrupt.is_some()),
        ] {
            *count = count.saturating_add_signed(if applies { change } else { 0 });
        }
    }
}
