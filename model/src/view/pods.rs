//! How pods and their nominations change the view.
//!
//! Most records are about a pod, and each map that is written is copied in part, so this writes only what differs.

use std::sync::Arc;

use imbl::{OrdMap, OrdSet};

use super::{ClusterView, HostId, Load, Nomination, ShapeUse};
use crate::{Name, ObjectName, Pod, PodPhase, Timestamp};

/// The Node on which a pod takes room.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Seat<'a> {
    Bound(&'a Name),
    Preempting(&'a Name),
}

impl<'a> Seat<'a> {
    fn of(pod: &'a Pod) -> Option<Self> {
        match (&pod.node, &pod.nominated_node) {
            (Some(node), _) if pod.phase != PodPhase::Finished => Some(Self::Bound(node)),
            (None, Some(node)) if pod.is_active() => Some(Self::Preempting(node)),
            _ => None,
        }
    }
}

/// The Node under which its shape counts it, and whether as active.
fn presence(pod: &Pod) -> Option<(&Name, bool)> {
    pod.node.as_ref().filter(|_| pod.phase != PodPhase::Finished).map(|node| (node, pod.is_active()))
}

impl ShapeUse {
    fn count(&mut self, pod: &Pod, add: bool) {
        self.pods = if add { self.pods + 1 } else { self.pods.saturating_sub(1) };
        let Some((node, active)) = presence(pod) else { return };
        let counts = if active { &mut self.active } else { &mut self.terminating };
        match counts.get(node).copied().unwrap_or(0) {
            count if add => _ = counts.insert(node.clone(), count + 1),
            0 | 1 => _ = counts.remove(node),
            count => _ = counts.insert(node.clone(), count - 1),
        }
    }
}

impl ClusterView {
    /// Keeps room on a host for pods. Unknown pods are passed over, as are all of them if the host cannot take any.
    pub fn nominate<'a>(&mut self, host: &HostId, pods: impl IntoIterator<Item = &'a ObjectName>, since: Timestamp) {
        if self.hosts.get(host).is_none_or(|host| !host.keeps_nominations()) {
            return;
        }
        for name in pods {
            self.release(name);
            if let Some(pod) = self.pods.get(name) {
                load(&mut self.nominated, host, pod);
                self.nominations.insert(name.clone(), Nomination { host: host.clone(), since });
            }
        }
        self.reload(host);
    }

    /// Ends a pod's nomination, if it has one.
    pub fn release(&mut self, pod: &ObjectName) -> Option<Nomination> {
        let nomination = self.nominations.contains_key(pod).then(|| self.nominations.remove(pod))??;
        if self.stand_ins.contains_key(pod) {
            self.stand_ins.remove(pod);
        }
        unload(&mut self.nominated, &nomination.host, pod);
        self.reload(&nomination.host);
        Some(nomination)
    }

    pub(super) fn put_pod(&mut self, mut pod: Arc<Pod>) {
        let old = self.pods.get(&pod.name).cloned();
        let own_shape = old.as_ref().map(|old| &old.shape).filter(|shape| **shape == pod.shape);
        if let Some(shape) = own_shape.or_else(|| Some(self.shapes.get_key_value(&pod.shape)?.0))
            && !Arc::ptr_eq(shape, &pod.shape)
        {
            Arc::make_mut(&mut pod).shape = shape.clone();
        }
        let nomination = self.release(&pod.name);
        self.pods.insert(pod.name.clone(), pod.clone());
        self.index_pod(old.as_deref(), Some(&pod));
        self.observe_daemon_pod(old.as_deref(), &pod);

        let is_new = old.as_ref().is_none_or(|old| old.uid != pod.uid);
        let needs_room = match pod.node {
            Some(_) => pod.is_reschedulable() && !pod.surging,
            None => pod.is_active() && !pod.gated && pod.nominated_node.is_none(),
        };
        if let Some((old, nomination)) = old.zip(nomination) {
            if is_new || !needs_room {
                self.await_successor(&old, &nomination);
            } else if old.node == pod.node {
                self.nominate(&nomination.host, [&pod.name], nomination.since);
            }
        }
        if let Some(inherited) =
            is_new.then(|| self.succeed(&pod)).flatten().filter(|_| pod.node.is_none() && needs_room)
        {
            self.nominate(&inherited.host, [&pod.name], inherited.since);
        }
    }

    pub(super) fn remove_pod(&mut self, name: &ObjectName) {
        let nomination = self.release(name);
        if let Some(pod) = self.pods.remove(name) {
            self.index_pod(Some(&pod), None);
            nomination.inspect(|nomination| self.await_successor(&pod, nomination));
        }
    }

    /// Both have the same name.
    fn index_pod(&mut self, old: Option<&Pod>, new: Option<&Arc<Pod>>) {
        match (old, new) {
            (Some(old), Some(new)) if Arc::ptr_eq(&old.shape, &new.shape) => self.move_within_shape(old, new),
            _ => {
                new.inspect(|new| self.add_to_shape(new));
                old.inspect(|old| self.take_from_shape(old));
            }
        }
        let both = [old, new.map(|new| &**new)];
        enrol(&mut self.provisionable, both, Pod::is_provisionable);
        enrol(&mut self.unbound, both, |pod| pod.node.is_none() && pod.is_active());
        let [was, is] = both.map(|pod| pod.and_then(|pod| Some((pod.awaited_node()?.clone(), pod.name.clone()))));
        if was != is {
            was.inspect(|was| _ = self.waiting_daemons.remove(was));
            self.waiting_daemons.extend(is);
        }
        self.follow_termination(old, new);
        let taken = new.and_then(|new| Seat::of(new));
        if let Some((old, left)) = old.zip(old.and_then(Seat::of)).filter(|(_, left)| Some(*left) != taken) {
            let (loads, node) = self.loads(left);
            unload(loads, node, &old.name);
            self.reload_node(node);
        }
        if let Some((new, taken)) = new.zip(taken) {
            let (loads, node) = self.loads(taken);
            load(loads, node, new);
            self.reload_node(node);
        }
    }

    fn loads<'a>(&mut self, seat: Seat<'a>) -> (&mut OrdMap<Name, Arc<Load>>, &'a Name) {
        match seat {
            Seat::Bound(node) => (&mut self.bound, node),
            Seat::Preempting(node) => (&mut self.preempting, node),
        }
    }

    fn move_within_shape(&mut self, old: &Pod, new: &Pod) {
        if presence(old) != presence(new)
            && let Some(usage) = self.shapes.get_mut(&new.shape)
        {
            usage.count(new, true);
            usage.count(old, false);
        }
    }

    fn add_to_shape(&mut self, pod: &Pod) {
        if let Some(usage) = self.shapes.get_mut(&pod.shape) {
            return usage.count(pod, true);
        }
        self.shapes.entry(pod.shape.clone()).or_default().count(pod, true);
        if !pod.shape.anti_affinity.is_empty() {
            self.repelling.insert(pod.shape.clone());
        }
    }

    fn take_from_shape(&mut self, pod: &Pod) {
        let Some(usage) = self.shapes.get_mut(&pod.shape) else { return };
        usage.count(pod, false);
        if usage.pods == 0 {
            self.shapes.remove(&pod.shape);
            self.repelling.remove(&pod.shape);
        }
    }

    pub(super) fn reload_node(&mut self, node: &Name) {
        if let Some(id) = self.host_of_node.get(node).cloned() {
            self.reload(&id);
        }
    }

    /// As [`Self::rebuild`], when only its pods have changed.
    pub(super) fn reload(&mut self, id: &HostId) {
        let Some(host) = self.hosts.get_mut(id).filter(|host| !host.is_leaving()) else { return self.rebuild(id) };
        let host = Arc::make_mut(host);
        let node = host.node.as_ref().map(|node| &node.meta.name);
        (host.bound, host.preempting) = (load_at(&self.bound, node), load_at(&self.preempting, node));
        host.terminating = load_at(&self.terminating, node);
        host.nominated = load_at(&self.nominated, Some(id));
        host.count_free();
    }
}

/// Keeps a set of the pods that pass a test, as one of them changes.
fn enrol(set: &mut OrdSet<ObjectName>, [old, new]: [Option<&Pod>; 2], passes: fn(&Pod) -> bool) {
    match (old.filter(|pod| passes(pod)), new.filter(|pod| passes(pod))) {
        (None, Some(new)) => _ = set.insert(new.name.clone()),
        (Some(old), None) => _ = set.remove(&old.name),
        _ => {}
    }
}

pub(super) fn load_at<K: Ord>(loads: &OrdMap<K, Arc<Load>>, key: Option<&K>) -> Load {
    key.and_then(|key| loads.get(key)).map(|load| Load::clone(load)).unwrap_or_default()
}

pub(super) fn load<K: Ord + Clone>(loads: &mut OrdMap<K, Arc<Load>>, key: &K, pod: &Arc<Pod>) {
    match loads.get_mut(key) {
        Some(load) => Arc::make_mut(load).insert(pod),
        None => Arc::make_mut(loads.entry(key.clone()).or_default()).insert(pod),
    }
}

pub(super) fn unload<K: Ord + Clone>(loads: &mut OrdMap<K, Arc<Load>>, key: &K, pod: &ObjectName) {
    if let Some(load) = loads.get_mut(key) {
        Arc::make_mut(load).remove(pod);
        if load.pods.is_empty() {
            loads.remove(key);
        }
    }
}
