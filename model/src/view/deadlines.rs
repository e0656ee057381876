//! The two things that the view hopes for, and the times at which it stops hoping: that a young node gets the rest of
//! its labels, and that a terminating pod leaves its room.

use std::sync::Arc;

use super::pods::{load, unload};
use super::{ClusterView, Host, HostId};
use crate::{Duration, Name, ObjectName, OwnerKind, Pod, PodPhase, Timestamp};

/// From a node's initialization until its agents, such as the EBS driver, have had time to label it.
const SETTLING_TIME: Duration = Duration::minutes(5);
/// A pod with a longer grace period may keep its room for longer than a new node takes to boot.
const MAX_AWAITED_GRACE: Duration = Duration::minutes(2);
/// Most pods stop long before a long grace period ends, so such a pod gets this long.
const USUAL_STOP: Duration = Duration::seconds(30);
/// From the end of a grace period until the kubelet has reported the pod gone.
const KUBELET_LAG: Duration = Duration::seconds(10);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Deadline {
    Settling(HostId),
    Termination(ObjectName),
}

fn settles(host: &Host) -> Option<Timestamp> {
    Some(host.initialized_since().filter(|_| host.is_initialized())? + SETTLING_TIME)
}

/// The Node of a terminating pod, and until when its room there counts as free.
fn frees_room(pod: &Pod) -> Option<(&Name, Timestamp)> {
    let (node, end) = pod.node.as_ref().zip(pod.deleted)?;
    // These come back, and want their room again.
    if pod.phase == PodPhase::Finished || pod.belongs_to_node() || pod.is_owned_by(OwnerKind::StatefulSet) {
        return None;
    }
    let is_short = pod.grace_period <= MAX_AWAITED_GRACE;
    Some((node, if is_short { end + KUBELET_LAG } else { end - pod.grace_period + USUAL_STOP }))
}

impl ClusterView {
    /// Whether [`Self::advance`] would change anything.
    pub fn has_deadline_by(&self, now: Timestamp) -> bool {
        self.deadlines.get_min().is_some_and(|(time, _)| *time <= now)
    }

    /// Ends every hope whose time has passed. A view that is never told the time keeps them all.
    pub fn advance(&mut self, now: Timestamp) {
        while self.has_deadline_by(now)
            && let Some((_, deadline)) = self.deadlines.remove_min()
        {
            self.advanced_to = now;
            match deadline {
                Deadline::Settling(id) => self.rebuild(&id),
                Deadline::Termination(name) => {
                    if let Some(node) = self.pods.get(&name).and_then(|pod| pod.node.clone()) {
                        unload(&mut self.terminating, &node, &name);
                        self.reload_node(&node);
                    }
                }
            }
        }
    }

    /// Call it before `new` takes the host's place.
    pub(super) fn follow_settling(&mut self, id: &HostId, new: Option<&mut Host>) {
        let old = self.hosts.get(id).filter(|old| old.settling).and_then(|old| settles(old));
        let time = new.as_deref().and_then(settles).filter(|time| *time > self.advanced_to);
        if old != time {
            old.inspect(|old| _ = self.deadlines.remove(&(*old, Deadline::Settling(id.clone()))));
            self.deadlines.extend(time.map(|time| (time, Deadline::Settling(id.clone()))));
        }
        if let Some(new) = new {
            new.settling = time.is_some();
        }
    }

    /// Both have the same name.
    pub(super) fn follow_termination(&mut self, old: Option<&Pod>, new: Option<&Arc<Pod>>) {
        if let Some((old, (node, time))) = old.zip(old.and_then(frees_room))
            && self.deadlines.remove(&(time, Deadline::Termination(old.name.clone()))).is_some()
        {
            unload(&mut self.terminating, node, &old.name);
            self.reload_node(node);
        }
        if let Some((new, (node, time))) = new.zip(new.and_then(|new| frees_room(new)))
            && time > self.advanced_to
        {
            self.deadlines.insert((time, Deadline::Termination(new.name.clone())));
            load(&mut self.terminating, node, new);
            self.reload_node(node);
        }
    }
}
