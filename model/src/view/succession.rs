//! Keeps the room of a moved pod for the pod that its controller makes in its place.
//!
//! Between the two, a stand-in holds the nomination. It is on its host's `nominated` load, and not among the pods.

use std::sync::Arc;

use super::pods::load;
use super::{ClusterView, Nomination};
use crate::{Labels, Name, ObjectName, OwnerKind, Pod, PodPhase, PodShape};

/// No pod has a slash in its name.
const SUFFIX: &str = "/successor";

impl ClusterView {
    /// Hands the nomination of a bound pod that is on its way out to a stand-in.
    pub(super) fn await_successor(&mut self, pod: &Pod, nomination: &Nomination) {
        if pod.owner.is_none() || pod.node.is_none() {
            return;
        }
        let name = ObjectName::new(pod.name.namespace.clone(), format!("{}{SUFFIX}", pod.name.name));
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
            .find(|(_, stand_in)| is_successor(pod, stand_in))?;
        let name = name.clone();
        self.release(&name).map(|nomination| Nomination { since: nomination.since.max(pod.created), ..nomination })
    }
}

/// Labels play no part, since binding and other controllers add to them.
fn is_successor(pod: &Pod, stand_in: &Pod) -> bool {
    let unlabelled = |pod: &Pod| PodShape { labels: Labels::new(), ..PodShape::clone(&pod.shape) };
    let lasting_volumes = |pod: &Pod| pod.volumes.iter().filter(|it| !it.ephemeral).cloned().collect::<Vec<_>>();
    stand_in.owner == pod.owner
        && (!pod.is_owned_by(OwnerKind::StatefulSet) || stand_in.name.name.strip_suffix(SUFFIX) == Some(&pod.name.name))
        && (stand_in.shape == pod.shape || unlabelled(stand_in) == unlabelled(pod))
        && lasting_volumes(stand_in) == lasting_volumes(pod)
}
