//! The DaemonSet controller.

use std::sync::Arc;

use tenon_model::{
    DaemonSet, Duration, Kind, Name, Node, NodeTerm, Object, ObjectName, Owner, OwnerKind, Pod, PodPhase, Requirement,
    TaintEffect,
};

use super::Cluster;
use crate::scheduler::selects_node;

impl Cluster {
    pub(super) fn reconcile_daemons(&mut self, name: &Name) {
        let Some(node) = self.nodes.get(name).cloned() else { return };
        let sets = self
            .all_of(Kind::DaemonSet)
            .filter_map(|it| if let Object::DaemonSet(set) = it { Some(set) } else { None });
        for set in sets.cloned().collect::<Vec<_>>() {
            let own = self.pods_for(name).map(|state| &state.pod).find(|pod| is_of(&set.name, pod)).cloned();
            match own {
                Some(pod) if pod.phase == PodPhase::Finished || !accepts(&set, &node, &[TaintEffect::NoExecute]) => {
                    self.delete_pod(&pod.name, None);
                }
                None if accepts(&set, &node, &[TaintEffect::NoExecute, TaintEffect::NoSchedule]) => {
                    self.create_daemon(&set, name);
                }
                _ => {}
            }
        }
    }

    fn create_daemon(&mut self, set: &DaemonSet, node: &Name) {
        let suffix = self.new_uid();
        let pod = Pod {
            name: ObjectName::new(set.name.namespace.clone(), format!("{}-{}", set.name.name, &suffix[24..])),
            shape: set.shape.clone(),
            owner: Some(Owner { kind: OwnerKind::DaemonSet, name: set.name.name.clone() }),
            grace_period: Duration::seconds(30),
            ..Pod::default()
        };
        self.create_pod(pod, None, Some(node.clone()));
    }

    /// The real controller gives every pod this affinity. Here only one that waits gets it, since Tenon reads it of no
    /// other, and a shape for each pod would slow large runs.
    pub(super) fn name_node_of_daemon(&mut self, pod: &ObjectName) {
        if let Some(node) = self.pods.get(pod).and_then(|state| state.pinned.clone()) {
            let term = NodeTerm { labels: Vec::new(), names: vec![Requirement::equals("metadata.name", node)] };
            self.update_pod(pod, |pod| Arc::make_mut(&mut pod.shape).node_affinity = vec![term]);
        }
    }

    /// Those of a DaemonSet that was changed come back from its new template.
    pub(super) fn delete_daemons(&mut self, set: &ObjectName) {
        let own = self.pods.values().filter(|state| is_of(set, &state.pod));
        for pod in own.map(|state| state.pod.name.clone()).collect::<Vec<_>>() {
            self.delete_pod(&pod, None);
        }
    }
}

fn is_of(set: &ObjectName, pod: &Pod) -> bool {
    pod.name.namespace == set.namespace
        && pod.owner.as_ref().is_some_and(|owner| owner.kind == OwnerKind::DaemonSet && owner.name == set.name)
}

fn accepts(set: &DaemonSet, node: &Node, effects: &[TaintEffect]) -> bool {
    selects_node(&set.shape, node)
        && node.taints.iter().all(|taint| !effects.contains(&taint.effect) || set.shape.tolerates(taint))
}
