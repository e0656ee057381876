//! Nodes that fall ill, and what Kubernetes does about it.

use tenon_model::keys::condition;
use tenon_model::{Ailment, Condition, ConditionStatus, Conditions, Duration, Name, PodPhase};

use super::{Cluster, Task, target_of};

/// The `tolerationSeconds` that admission gives every pod for an unreachable node.
const UNREACHABLE_TOLERATION: Duration = Duration::minutes(5);

impl Cluster {
    /// With `Ready` the kubelet falls silent. Any other condition turns False on a node that keeps running.
    pub fn sicken(&mut self, node: &Name, kind: &str, lasts: Option<Duration>) {
        let silent = kind == condition::READY;
        let status = if silent { ConditionStatus::Unknown } else { ConditionStatus::False };
        let reported = Conditions([(kind.into(), Condition::new(status, "", "", self.now.whole_seconds()))].into());
        self.update_node(node, |node| {
            let ailments = node.ailment.take().into_iter().chain(Ailment::among(&reported));
            node.ailment = ailments.min_by_key(Ailment::tolerated_until);
            node.ready &= !silent;
        });
        if silent && self.silent_nodes.insert(node.clone()) {
            for pod in self.pods_on(node).map(|state| state.pod.name.clone()).collect::<Vec<_>>() {
                self.update_pod(&pod, |pod| pod.ready = false);
            }
            self.after(UNREACHABLE_TOLERATION, Task::Abandon(node.clone()));
        }
        if let Some(lasts) = lasts {
            self.after(lasts, Task::Heal(node.clone()));
        }
    }

    /// The pods are deleted, and stay terminating for want of a kubelet.
    pub(super) fn abandon(&mut self, node: &Name) {
        let leaving = self.pods_on(node).filter(|it| self.silent_nodes.contains(node) && !it.pod.belongs_to_node());
        for pod in leaving.map(|state| state.pod.name.clone()).collect::<Vec<_>>() {
            self.delete_pod(&pod, None);
        }
    }

    pub(super) fn heal(&mut self, name: &Name) {
        self.update_node(name, |node| node.ailment = None);
        if !self.silent_nodes.remove(name) || !self.nodes.get(name).is_some_and(|node| self.kubelet_runs(node)) {
            return;
        }
        self.update_node(name, |node| node.ready = true);
        for pod in self.pods_on(name).map(|state| state.pod.clone()).collect::<Vec<_>>() {
            if pod.deleted.is_some() {
                self.finish_stopping(&target_of(&pod));
            } else {
                self.update_pod(&pod.name, |pod| pod.ready = pod.phase == PodPhase::Running);
            }
        }
        self.start_waiting_pods(name);
    }
}
