//! A model of kube-scheduler 1.34 under its default profile.
//!
//! It is the planner's judge, so it shares no filter with it.

mod cache;
mod filter;
mod preempt;
mod queue;
mod relations;
mod score;
mod topology;
mod volumes;

use std::collections::BTreeMap;
use std::sync::Arc;

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use tenon_model::{Name, Node, Object, ObjectName, Pod, PodPhase, Spread, Timestamp};

use cache::{Cache, ClassId, SlotId};
pub(crate) use filter::{selects_node, tolerates_node};
use queue::Queue;
pub(crate) use volumes::{NO_PROVISIONER, Storage};

/// Whether kube-scheduler's filters let `pod` onto `node` in a cluster of these objects.
pub fn fits(objects: &[Object], pod: &Pod, node: &str) -> bool {
    let mut scheduler = Scheduler::new(0, Vec::new());
    for object in objects {
        match object {
            Object::Node(node) => scheduler.put_node(node),
            Object::Pod(other) if other.name == pod.name => {}
            Object::Pod(other) => scheduler.put_pod(Timestamp(0), other, None),
            other => scheduler.put_other(other),
        }
    }
    let cache = &mut scheduler.cache;
    let class = cache.class_of(pod);
    let Some(slot) = cache.find(node) else { return false };
    cache.prepare(class);
    !pod.gated && cache.filter(class, pod).is_some_and(|filter| filter.passes(slot))
}

/// What came of one attempt to schedule a pod.
pub(crate) enum Verdict {
    /// The room is taken in the cache, and the bind is still to be made.
    Assumed(Name),
    Unschedulable,
    Preempts {
        node: Name,
        victims: Vec<ObjectName>,
    },
}

/// A pod that this scheduler has to place.
struct Waiting {
    pod: Arc<Pod>,
    class: ClassId,
    /// The one node that a DaemonSet's pod may run on.
    pinned: Option<Name>,
}

pub(crate) struct Scheduler {
    cache: Cache,
    queue: Queue,
    waiting: BTreeMap<ObjectName, Waiting>,
    /// Where the next search starts, so that every node gets its turn in a large cluster.
    next_start: usize,
    rng: ChaCha8Rng,
}

impl Scheduler {
    pub fn new(seed: u64, default_spreads: Vec<Spread>) -> Self {
        let (queue, waiting) = Default::default();
        Self { cache: Cache::new(default_spreads), queue, waiting, next_start: 0, rng: ChaCha8Rng::seed_from_u64(seed) }
    }

    #[cfg(test)]
    pub fn slots(&self) -> usize {
        self.cache.slots.len()
    }

    pub fn storage(&self) -> &Storage {
        &self.cache.storage
    }

    pub fn put_node(&mut self, node: &Arc<Node>) {
        let (slot, old) = self.cache.put_node(node);
        let same = |old: &Arc<Node>| {
            (&old.taints, old.unschedulable, &old.allocatable, &old.meta.labels)
                == (&node.taints, node.unschedulable, &node.allocatable, &node.meta.labels)
        };
        if old.as_ref().is_some_and(same) {
            return;
        }
        // Like the real queueing hints, this asks what the node could hold, not what room it has left.
        self.wake(|cache, class| {
            let shape = &cache.classes[class].shape;
            let could_hold = shape.requests.fits_in(&node.allocatable) && (old.is_none() || cache.is_open(class, slot));
            could_hold || relations::has_rules(shape)
        });
    }

    pub fn remove_node(&mut self, name: &str) {
        self.cache.remove_node(name);
        self.wake(|cache, class| relations::has_rules(&cache.classes[class].shape));
    }

    /// Takes in volumes, namespaces and services, and passes over the rest.
    pub fn put_other(&mut self, object: &Object) {
        if self.cache.set_other(object, true) {
            self.wake(|_, _| true);
        }
    }

    pub fn remove_other(&mut self, object: &Object) {
        if self.cache.set_other(object, false) {
            self.wake(|_, _| true);
        }
    }

    pub fn put_pod(&mut self, now: Timestamp, pod: &Arc<Pod>, pinned: Option<&Name>) {
        if pod.phase == PodPhase::Finished {
            return self.remove_pod(&pod.name);
        }
        if let Some(node) = &pod.node {
            self.stop_waiting(&pod.name);
            return self.place(pod, node);
        }
        if self.cache.node_of(&pod.name).is_some() {
            return;
        }
        self.cache.nominate(&pod.name, pod.nominated_node.as_ref().map(|node| (pod, node)));
        if pod.gated || pod.shape.scheduler.is_some() {
            return;
        }
        let class = self.cache.class_of(pod);
        let waiting = Waiting { pod: pod.clone(), class, pinned: pinned.cloned() };
        if self.waiting.insert(pod.name.clone(), waiting).is_none() {
            self.queue.add(now, &pod.name, pod.shape.priority);
        }
    }

    pub fn remove_pod(&mut self, name: &ObjectName) {
        self.stop_waiting(name);
        self.vacate(name);
    }

    pub fn nominated_to(&self, node: &str) -> impl Iterator<Item = &ObjectName> {
        self.cache.find(node).into_iter().flat_map(|slot| self.cache.slots[slot].nominated.keys())
    }

    pub fn has_work(&self) -> bool {
        self.queue.has_work()
    }

    /// Tries every pod again, as kube-scheduler does with those that have waited five minutes.
    pub fn retry_all(&mut self) {
        self.wake(|_, _| true);
    }

    /// One scheduling cycle.
    pub fn attempt(&mut self, now: Timestamp) -> Option<(Arc<Pod>, Verdict)> {
        let name = self.queue.pop(now)?;
        let Waiting { pod, class, pinned } = self.waiting.get(&name)?;
        let (pod, class, pinned) = (pod.clone(), *class, pinned.clone());
        // Pods that differ in nothing but their name fail alike until the cluster changes.
        let typical = pinned.is_none() && pod.volumes.is_empty() && pod.nominated_node.is_none();
        if typical && self.cache.classes[class].failed_at == Some(self.cache.version) {
            self.queue.park(now, &name, class);
            return Some((pod, Verdict::Unschedulable));
        }

        self.cache.prepare(class);
        if let Some(slot) = self.choose(class, &pod, pinned.as_deref()) {
            let node = self.cache.slots[slot].name.clone();
            self.stop_waiting(&name);
            self.place(&pod, &node);
            return Some((pod, Verdict::Assumed(node)));
        }
        let verdict = self.cache.preempt(class, &pod, pinned.as_deref());
        if typical && matches!(verdict, Verdict::Unschedulable) {
            self.cache.classes[class].failed_at = Some(self.cache.version);
        }
        self.queue.park(now, &name, class);
        Some((pod, verdict))
    }

    fn choose(&mut self, class: ClassId, pod: &Pod, pinned: Option<&str>) -> Option<SlotId> {
        let cache = &self.cache;
        let filter = cache.filter(class, pod)?;
        let named = pinned.or(pod.nominated_node.as_deref()).and_then(|node| cache.find(node));
        let named = named.filter(|slot| filter.passes(*slot));
        if named.is_some() || pinned.is_some() {
            return named;
        }

        let nodes = cache.live.len();
        let enough = (nodes * 50_usize.saturating_sub(nodes / 125).max(5) / 100).max(100);
        let (before, after) = cache.live.split_at(self.next_start % nodes.max(1));
        let mut feasible = Vec::with_capacity(enough.min(nodes));
        let mut visited = 0;
        for slot in after.iter().chain(before) {
            visited += 1;
            if filter.passes(*slot) {
                feasible.push(*slot);
                if feasible.len() == enough {
                    break;
                }
            }
        }
        self.next_start = (self.next_start + visited) % nodes.max(1);
        score::best(cache, class, pod, &feasible, &mut self.rng)
    }

    fn place(&mut self, pod: &Arc<Pod>, node: &Name) {
        if self.cache.node_of(&pod.name).is_some_and(|assumed| assumed != node) {
            self.vacate(&pod.name);
        }
        if !self.cache.place(pod, node) {
            return;
        }
        self.wake(|cache, class| relations::is_helped_by(&cache.classes[class].shape, &pod.shape));
    }

    fn vacate(&mut self, name: &ObjectName) {
        if let Some((pod, slot)) = self.cache.unplace(name) {
            self.wake_for_room(slot, !pod.volumes.is_empty());
        }
    }

    fn stop_waiting(&mut self, name: &ObjectName) {
        if let Some(slot) = self.cache.nominate(name, None) {
            self.wake_for_room(slot, false);
        }
        if self.waiting.remove(name).is_some() {
            self.queue.remove(name);
        }
    }

    fn wake_for_room(&mut self, slot: SlotId, frees_volumes: bool) {
        self.wake(|cache, class| {
            let class_data = &cache.classes[class];
            frees_volumes || class_data.minds_other_pods() || cache.is_open(class, slot)
        });
    }

    fn wake(&mut self, may_fit_now: impl Fn(&Cache, ClassId) -> bool) {
        self.queue.wake(|class| may_fit_now(&self.cache, class));
    }
}
