//! Makes room for a pod by removing pods of lower priority. PDBs play no part in the choice.

use std::cmp::Reverse;
use std::sync::Arc;

use tenon_model::Pod;

use super::Verdict;
use super::cache::{Cache, ClassId, SlotId};

const ENOUGH_CANDIDATES: usize = 100;

impl Cache {
    pub(super) fn preempt(&mut self, class: ClassId, pod: &Pod, pinned: Option<&str>) -> Verdict {
        let priority = pod.shape.priority;
        if self.priorities.keys().next().is_none_or(|lowest| *lowest >= priority) {
            return Verdict::Unschedulable;
        }
        if let Some(slot) = pod.nominated_node.as_ref().and_then(|node| self.find(node))
            && self.slots[slot].pods.values().any(|other| other.deleted.is_some() && other.shape.priority < priority)
        {
            return Verdict::Preempts { node: self.slots[slot].name.clone(), victims: Vec::new() };
        }

        let mut slots = pinned.map_or_else(|| self.live.clone(), |node| self.find(node).into_iter().collect());
        slots.retain(|slot| self.classes[class].open.contains(*slot));
        let version = self.version;
        let candidates = slots.into_iter().filter_map(|slot| Some((slot, self.victims(class, pod, slot)?)));
        let harm =
            |(_, victims): &(SlotId, Vec<Arc<Pod>>)| (victims.first().map(|it| it.shape.priority), victims.len());
        let best = candidates.take(ENOUGH_CANDIDATES).min_by_key(harm);
        // Every trial put back what it took away.
        self.version = version;
        best.map_or(Verdict::Unschedulable, |(slot, victims)| Verdict::Preempts {
            node: self.slots[slot].name.clone(),
            victims: victims.iter().map(|victim| victim.name.clone()).collect(),
        })
    }

    /// Takes every lesser pod off the node, and gives back as many as leave room, the most important first.
    fn victims(&mut self, class: ClassId, pod: &Pod, slot: SlotId) -> Option<Vec<Arc<Pod>>> {
        let node = self.slots[slot].name.clone();
        let lesser = self.slots[slot].pods.values().filter(|other| other.shape.priority < pod.shape.priority);
        let mut lesser: Vec<Arc<Pod>> = lesser.cloned().collect();
        let mut room = self.slots[slot].free.clone();
        lesser.iter().for_each(|other| room.add(&other.shape.requests));
        if lesser.is_empty() || !pod.shape.requests.fits_in(&room) {
            return None;
        }
        lesser.sort_by_key(|other| (Reverse(other.shape.priority), other.started));

        let fits = |cache: &Self| cache.filter(class, pod).is_some_and(|filter| filter.passes(slot));
        lesser.iter().for_each(|other| drop(self.unplace(&other.name)));
        let helps = fits(self);
        if helps {
            lesser.retain(|other| {
                self.place(other, &node);
                !fits(self) && self.unplace(&other.name).is_some()
            });
        }
        for other in &lesser {
            self.place(other, &node);
        }
        helps.then_some(lesser)
    }
}
