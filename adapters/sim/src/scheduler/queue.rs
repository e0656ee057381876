//! The order in which pods are tried: the active queue, the backoff queue, and those that wait for an event.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use tenon_model::{Duration, ObjectName, Timestamp};

use super::cache::ClassId;

const LONGEST_BACKOFF: Duration = Duration::seconds(10);

/// Priority, then the turn in which the pod last entered the queue.
type Rank = (Reverse<i32>, u64);

struct Entry {
    name: ObjectName,
    failures: u32,
    /// In whole seconds, which is all that the backoff queue looks at.
    backoff_ends: Timestamp,
    parked_in: Option<ClassId>,
}

#[derive(Default)]
pub(super) struct Queue {
    turn: u64,
    ranks: BTreeMap<ObjectName, Rank>,
    entries: BTreeMap<Rank, Entry>,
    active: BTreeSet<Rank>,
    backoff: BTreeSet<(Timestamp, Rank)>,
    parked: BTreeMap<ClassId, BTreeSet<(Timestamp, Rank)>>,
}

impl Queue {
    pub fn add(&mut self, now: Timestamp, name: &ObjectName, priority: i32) {
        let rank = self.enter(priority, Entry { name: name.clone(), failures: 0, backoff_ends: now, parked_in: None });
        self.active.insert(rank);
    }

    pub fn remove(&mut self, name: &ObjectName) {
        self.take(name);
    }

    pub fn has_work(&self) -> bool {
        !self.active.is_empty() || !self.backoff.is_empty()
    }

    /// Since 1.33 an idle scheduler takes pods from the backoff queue ahead of their time.
    pub fn pop(&mut self, now: Timestamp) -> Option<ObjectName> {
        while let Some(&(ends, rank)) = self.backoff.first()
            && ends < now.whole_seconds()
        {
            self.backoff.pop_first();
            self.active.insert(rank);
        }
        let rank = self.active.pop_first().or_else(|| self.backoff.pop_first().map(|(_, rank)| rank))?;
        self.entries.get(&rank).map(|entry| entry.name.clone())
    }

    /// Sets aside a pod that failed, until an event wakes its class.
    pub fn park(&mut self, now: Timestamp, name: &ObjectName, class: ClassId) {
        let Some(((Reverse(priority), _), entry)) = self.take(name) else { return };
        let backoff = Duration::seconds(1 << entry.failures.min(4)).min(LONGEST_BACKOFF);
        let backoff_ends = (now + backoff).whole_seconds();
        let entry = Entry { failures: entry.failures + 1, backoff_ends, parked_in: Some(class), ..entry };
        let rank = self.enter(priority, entry);
        self.parked.entry(class).or_default().insert((backoff_ends, rank));
    }

    pub fn wake(&mut self, wakes: impl Fn(ClassId) -> bool) {
        self.parked.retain(|class, pods| {
            let woken = pods.is_empty() || wakes(*class);
            if woken {
                self.backoff.extend(pods.iter());
            }
            !woken
        });
    }

    fn enter(&mut self, priority: i32, entry: Entry) -> Rank {
        self.turn += 1;
        let rank = (Reverse(priority), self.turn);
        self.ranks.insert(entry.name.clone(), rank);
        self.entries.insert(rank, entry);
        rank
    }

    fn take(&mut self, name: &ObjectName) -> Option<(Rank, Entry)> {
        let rank = self.ranks.remove(name)?;
        let entry = self.entries.remove(&rank)?;
        self.active.remove(&rank);
        self.backoff.remove(&(entry.backoff_ends, rank));
        if let Some(parked) = entry.parked_in.and_then(|class| self.parked.get_mut(&class)) {
            parked.remove(&(entry.backoff_ends, rank));
        }
        Some((rank, entry))
    }
}
