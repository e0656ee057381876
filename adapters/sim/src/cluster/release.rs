//! Pods that have lost their `pod-template-hash`: their ReplicaSet lets go of them, and takes them back with it.

use std::sync::Arc;

use tenon_model::{ObjectName, Owner, OwnerKind, Pod, keys};

use super::Cluster;

/// What a released pod had.
pub(super) struct Released {
    before: Arc<Pod>,
    controller: usize,
    revision: u32,
}

impl Cluster {
    pub(super) fn release_pod(&mut self, pod: &Arc<Pod>, deployment: &ObjectName) {
        let Some(controller) = self.pods.get_mut(&pod.name).and_then(|state| state.controller.take()) else { return };
        let revision = self.workloads.disown(controller, &pod.name);
        self.released.insert(pod.name.clone(), Released { before: pod.clone(), controller, revision });
        self.update_pod(&pod.name, |pod| {
            Arc::make_mut(&mut pod.shape).labels.remove(keys::POD_TEMPLATE_HASH);
            pod.owner = Some(Owner { kind: OwnerKind::Deployment, name: deployment.name.clone() });
            pod.surging = true;
        });
    }

    pub(super) fn restore_pod(&mut self, name: &ObjectName) {
        let Some(Released { before, controller, revision }) = self.released.remove(name) else { return };
        self.workloads.adopt(controller, name, revision);
        self.pods.entry(name.clone()).and_modify(|state| state.controller = Some(controller));
        self.update_pod(name, |pod| {
            (pod.shape, pod.owner, pod.surging) = (before.shape.clone(), before.owner.clone(), false);
        });
    }

    /// The garbage collector deletes them with their Deployment.
    pub(super) fn collect_released(&mut self, controller: usize) {
        let owned = self.released.iter().filter(|(_, released)| released.controller == controller);
        for name in owned.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.delete_pod(&name, None);
        }
    }
}
