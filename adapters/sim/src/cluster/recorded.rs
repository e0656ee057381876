//! Repeats what a journal recorded.

use std::sync::Arc;

use tenon_model::{Claim, Node, Object, Pod, Timestamp};

use super::{Cluster, Task, scheduling};
use crate::agenda::Agenda;
use crate::recording::{Recorded, unplaced};
use crate::scenario::Manifest;

impl Cluster {
    /// Sets the clock of a cluster in which nothing has happened yet.
    pub fn begin_at(&mut self, start: Timestamp) {
        (self.start, self.now, self.last_departure, self.agenda) = (start, start, start, Agenda::default());
        self.after(scheduling::RETRY_PERIOD, Task::RetryUnschedulable);
    }

    pub fn repeat(&mut self, event: &Recorded) {
        match event {
            Recorded::Put(Object::Pod(daemon)) if self.has_node_of(daemon) => self.put_back_pod(daemon, None),
            Recorded::Put(Object::Pod(_)) => {}
            Recorded::Put(Object::Node(node)) => self.put_node(Node::clone(node)),
            Recorded::Put(claim @ Object::VolumeClaim(_)) => self.put_other(claim.clone()),
            Recorded::Put(object) => self.apply(&[Manifest::Object(object.clone())]),
            Recorded::Remove(kind, name) => _ = self.delete_object(&kind.to_string(), name),
            Recorded::Host(claim, node) => self.put_back_host(claim, node),
            Recorded::Workload(controller, pods) => {
                let id = self.put_controller(controller);
                pods.iter().for_each(|pod| self.put_back_pod(pod, Some(id)));
            }
            Recorded::Scale(name, replicas) => _ = self.scale(name, *replicas),
            Recorded::End(kind, name) => _ = self.delete_controller(*kind, name),
            Recorded::Times(workload, times) => _ = self.pod_times.insert(workload.clone(), *times),
            Recorded::Shutdown(time) => self.ec2.shutdown = *time,
            Recorded::Shortage(shortage) => self.ec2.add_shortage(shortage.clone()),
            Recorded::Interruption(..) => {}
        }
    }

    fn has_node_of(&self, pod: &Pod) -> bool {
        pod.node.as_ref().is_some_and(|node| self.nodes.contains_key(node))
    }

    fn put_back_host(&mut self, claim: &Claim, node: &Arc<Node>) {
        self.install_storage_drivers(node);
        self.put_node(Node::clone(node));
        self.ec2.adopt(self.now, node.clone(), claim.meta.uid.clone());
        self.joined.extend(node.provider_id.clone());
        self.owned_nodes.insert(claim.meta.uid.clone(), node.meta.name.clone());
        self.put_claim(claim.clone());
    }

    fn put_back_pod(&mut self, pod: &Pod, controller: Option<usize>) {
        if self.pods.contains_key(&pod.name) {
            return;
        }
        let Some(node) = pod.node.as_ref().filter(|_| self.has_node_of(pod)) else {
            return self.create_pod(unplaced(pod), controller, None);
        };
        self.create_pod(pod.clone(), controller, None);
        self.attach_volumes(pod, node);
        // A scale-down takes the newest first.
        if let Some(state) = self.pods.get_mut(&pod.name) {
            state.created = pod.created.min(self.now);
        }
    }
}
