//! Keeps the room of a moved pod for the pod that its controller makes in its place.
//!
//! Between the two, a stand-in holds the nomination. It is on its host's `nominated` load, and not among the pods.

use std::sync::Arc;

use super::pods::load;
use super::{ClusterView, Nomination};
use crate::{Name, ObjectName, Pod, PodPhase};

impl ClusterView {
    /// Hands the nomination of a bound pod that is on its way out to a stand-in.
    pub(super) fn await_successor(&mut self, pod: &Pod, nomination: &Nomination) {
        if pod.owner.is_none() || pod.node.is_none() {
            return;
        }
        // No pod has a slash in its name.
        let name = ObjectName::new(pod.name.namespace.clone(), format!("{}/successor", pod.name.name));
        let stand_in = Pod { name, node: None, phase: PodPhase::Pending, ready: false, deleted: None, ..pod.clone() };
        self.seat_stand_in(Arc::new(stand_in), nomination);
    }

    pub(super) fn seat_stand_in(&mut self, stand_in: Arc<Pod>, nomination: &Nomination) {
        self.release(&stand_in.name);
        load(&mut self.nominated, &nomination.host, &stand_in);
        self.nominations.insert(stand_in.name.clone(), nomination.clone());
        self.stand_ins.insert(stand_in.name.clone(), stand_in);
        self.reload(&nomination.host);
    }

    /// Ends the nomination of a stand-in that this new pod succeeds, and gives it.
    pub(super) fn succeed(&mut self, pod: &Pod) -> Option<Nomination> {
        let namespace = &pod.name.namespace;
        let after = self.stand_ins.range(ObjectName::new(namespace.clone(), Name::default())..);
        let (name, _) = after
            .take_while(|(name, _)| name.namespace == *namespace)
            .find(|(_, stand_in)| stand_in.owner == pod.owner && stand_in.shape == pod.shape)?;
        let name = name.clone();
        self.release(&name).map(|nomination| Nomination { since: nomination.since.max(pod.created), ..nomination })
    }
}
