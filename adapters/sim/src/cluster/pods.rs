//! A pod's life: its record in the API server, and what its kubelet does with it.

use std::sync::Arc;

use tenon_actors::message::Target;
use tenon_model::{Change, Duration, Kind, Name, Node, Object, ObjectName, Pod, PodPhase, Resources};

use super::{Cluster, PodState, Task, target_of};
use crate::scenario::PodTimes;

impl Cluster {
    pub fn pod(&self, target: &Target) -> Option<Arc<Pod>> {
        self.pods.get(&target.name).map(|state| state.pod.clone()).filter(|pod| pod.uid == target.uid)
    }

    fn times_of(&self, pod: &Pod) -> PodTimes {
        let own = (!self.pod_times.is_empty()).then(|| self.pod_times.get(&pod.workload())).flatten();
        own.copied().unwrap_or_default()
    }

    pub(super) fn create_pod(&mut self, mut pod: Pod, controller: Option<usize>, pinned: Option<Name>) {
        pod.uid = self.new_uid();
        pod.created = self.now.whole_seconds();
        self.quirks.admit(&mut pod);
        let pod = Arc::new(pod);
        let bound = pod.node.as_ref().map(|_| self.now);
        self.pods.insert(pod.name.clone(), PodState { pod: pod.clone(), created: self.now, bound, controller, pinned });
        self.index_pod(None, &pod);
        if pod.node.is_some() && pod.phase == PodPhase::Pending {
            self.after(self.times_of(&pod).start, Task::StartPod(target_of(&pod)));
        }
        if pod.deleted.is_some() {
            self.after(self.times_of(&pod).stop, Task::RemovePod(target_of(&pod)));
        }
    }

    pub(super) fn update_pod(&mut self, name: &ObjectName, change: impl FnOnce(&mut Pod)) {
        let Some(state) = self.pods.get_mut(name) else { return };
        let mut pod = Pod::clone(&state.pod);
        change(&mut pod);
        if pod != *state.pod {
            let pod = Arc::new(pod);
            let old = std::mem::replace(&mut state.pod, pod.clone());
            self.index_pod(Some(&old), &pod);
        }
    }

    fn count_requests(&mut self, pod: &Pod, count: fn(&mut Resources, &Resources)) {
        if let Some(node) = pod.node.as_ref().filter(|_| pod.phase != PodPhase::Finished) {
            count(self.requested.entry(node.clone()).or_default(), &pod.shape.requests);
        }
    }

    fn index_pod(&mut self, old: Option<&Pod>, pod: &Arc<Pod>) {
        old.inspect(|old| self.count_requests(old, Resources::subtract));
        self.count_requests(pod, Resources::add);
        let PodState { controller, pinned, .. } = &self.pods[&pod.name];
        if let Some(node) = pod.node.as_ref().or(pinned.as_ref()) {
            self.pods_of_node.entry(node.clone()).or_default().insert(pod.name.clone());
        }
        self.workloads.pod_changed(*controller, old, Some(pod));
        self.budgets.pod_changed(old, Some(pod));
        self.scheduler.put_pod(self.now, pod, pinned.as_ref());
        self.changed(Change::Put(Object::Pod(pod.clone())));
    }

    pub(super) fn remove_pod(&mut self, name: &ObjectName) {
        let Some(PodState { pod, controller, pinned, .. }) = self.pods.remove(name) else { return };
        if let Some(node) = pod.node.as_ref().or(pinned.as_ref()) {
            self.pods_of_node.entry(node.clone()).or_default().remove(name);
            self.stale_nodes.extend(pod.belongs_to_node().then(|| node.clone()));
        }
        if pod.node.is_some() && !pod.belongs_to_node() {
            self.last_departure = self.now;
        }
        self.workloads.pod_changed(controller, Some(&pod), None);
        self.count_requests(&pod, Resources::subtract);
        self.budgets.pod_changed(Some(&pod), None);
        self.scheduler.remove_pod(name);
        self.released.remove(name);
        self.changed(Change::Removed(Kind::Pod, name.clone()));
        self.release_volumes(&pod, controller);
    }

    /// With `None`, the pod has its own grace period. A second call can only shorten it.
    pub(super) fn delete_pod(&mut self, name: &ObjectName, grace_period: Option<Duration>) {
        let Some(pod) = self.pods.get(name).map(|state| state.pod.clone()) else { return };
        let grace_period = grace_period.unwrap_or(pod.grace_period);
        if pod.node.is_none() || pod.phase == PodPhase::Finished || grace_period <= Duration::ZERO {
            return self.remove_pod(name);
        }
        let deadline = (self.now + grace_period).whole_seconds();
        if pod.deleted.is_none_or(|earlier| deadline < earlier) {
            self.update_pod(name, |pod| pod.deleted = Some(deadline));
            self.after(grace_period.min(self.times_of(&pod).stop), Task::RemovePod(target_of(&pod)));
        }
    }

    pub(super) fn bind(&mut self, pod: &Arc<Pod>, node: &Name) {
        let now = self.now;
        let admitted = self.has_room(node, pod);
        if let Some(state) = self.pods.get_mut(&pod.name) {
            state.bound = Some(now);
            if !pod.belongs_to_node() {
                self.waits.add(now - state.created);
            }
        }
        let labels = self.topology_labels(node);
        self.update_pod(&pod.name, |pod| {
            if !labels.is_empty() {
                Arc::make_mut(&mut pod.shape).labels.extend(labels);
            }
            (pod.node, pod.nominated_node, pod.unschedulable) = (Some(node.clone()), None, false);
        });
        if admitted {
            self.attach_volumes(pod, node);
            self.after(self.times_of(pod).start, Task::StartPod(target_of(pod)));
        } else {
            self.update_pod(&pod.name, |pod| pod.phase = PodPhase::Finished);
            self.stale_nodes.insert(node.clone());
            self.request_reconcile();
        }
        if !self.nodes.contains_key(node) {
            self.after(super::nodes::POD_COLLECTION, Task::CollectPods(node.clone()));
        }
    }

    /// The kubelet fails a pod that two schedulers between them have overbooked its node with.
    fn has_room(&self, node: &Name, pod: &Pod) -> bool {
        let Some(mut free) = self.nodes.get(node).map(|node| node.allocatable.clone()) else { return true };
        self.requested.get(node).inspect(|requested| free.subtract(requested));
        pod.shape.requests.fits_in(&free)
    }

    /// A node that becomes ready starts the pods that were bound to it earlier.
    pub(super) fn start_waiting_pods(&mut self, node: &str) {
        for pod in self.pods_on(node).map(|state| state.pod.clone()).collect::<Vec<_>>() {
            self.after(self.times_of(&pod).start, Task::StartPod(target_of(&pod)));
        }
    }

    pub(super) fn start_pod(&mut self, target: &Target) {
        let Some(pod) = self.pod(target).filter(|pod| pod.phase == PodPhase::Pending && pod.is_active()) else {
            return;
        };
        if self.node_of(&pod).is_some_and(|node| node.ready && self.kubelet_runs(node)) {
            let now = self.now.whole_seconds();
            self.update_pod(&pod.name, |pod| {
                (pod.phase, pod.ready, pod.started) = (PodPhase::Running, true, Some(now))
            });
        }
    }

    pub(super) fn finish_stopping(&mut self, target: &Target) {
        if self.pod(target).is_some_and(|pod| self.node_of(&pod).is_none_or(|node| self.kubelet_runs(node))) {
            self.remove_pod(&target.name);
        }
    }

    fn node_of(&self, pod: &Pod) -> Option<&Arc<Node>> {
        self.nodes.get(pod.node.as_ref()?)
    }

    /// Removes the pods of a Node that no longer exists.
    pub(super) fn collect_pods(&mut self, node: &Name) {
        if !self.nodes.contains_key(node) {
            for pod in self.pods_of_node.get(node).cloned().unwrap_or_default() {
                self.remove_pod(&pod);
            }
            self.pods_of_node.remove(node);
        }
    }
}
