//! Tells Tenon what changes. Each kind has a watch of its own, which keeps its order but may overtake the others.

use std::collections::BTreeMap;

use rand::Rng;
use tenon_actors::message::Fact;
use tenon_model::{Change, Duration, Kind, Name, Object, ObjectName, Settings, Timestamp};

use super::{Driver, Event};
use crate::faults::Fault;

pub(super) const LONGEST_STALL: Duration = Duration::seconds(20);
const LONGEST_BREAK: Duration = Duration::minutes(3);
/// The kinds that change while Tenon works.
const BREAKABLE: [Kind; 7] = [
    Kind::Pod,
    Kind::Node,
    Kind::NodeClaim,
    Kind::NodePool,
    Kind::NodePolicy,
    Kind::PodDisruptionBudget,
    Kind::VolumeAttachment,
];

#[derive(Default)]
pub(super) struct Watch {
    /// When it delivers the last fact that it was given.
    busy_until: Timestamp,
    /// While it is broken: the objects as it last reported them.
    known: Option<BTreeMap<ObjectName, Object>>,
}

impl Driver<'_> {
    /// The facts with which an epoch begins.
    pub(super) fn list_everything(&mut self) -> impl Iterator<Item = Fact> {
        self.watches.clear();
        self.cluster.changes.clear();
        let settings = &self.input.settings;
        let objects = self.cluster.objects().filter(|object| is_watched(settings, object.key().0));
        objects.map(|object| Fact::Observed(Change::Put(object))).chain([Fact::Synced])
    }

    pub(super) fn send_changes(&mut self) {
        let (changes, now) = (std::mem::take(&mut self.cluster.changes), self.cluster.now);
        if self.engine.is_none() {
            return;
        }
        for change in changes {
            let kind = change.key().0;
            if !is_watched(&self.input.settings, kind) || self.watches.get(&kind).is_some_and(|it| it.known.is_some()) {
                continue;
            }
            if self.weather.strikes(Fault::RepeatedEvent, now, 20) {
                self.report(kind, Fact::Observed(change.clone()));
            }
            self.report(kind, Fact::Observed(change));
        }
    }

    fn report(&mut self, kind: Kind, fact: Fact) {
        let now = self.cluster.now;
        let due = now + self.latency() + self.weather.delay(Fault::StaleWatch, now, 40, LONGEST_STALL);
        let watch = self.watches.entry(kind).or_default();
        watch.busy_until = due.max(watch.busy_until);
        self.agenda.add(watch.busy_until, Event::Deliver { fact, epoch: self.epoch });
    }

    fn list(&self, kind: Kind) -> BTreeMap<ObjectName, Object> {
        self.cluster.objects().filter(|it| it.key().0 == kind).map(|object| (object.key().1, object)).collect()
    }

    /// Drops the events of some kinds for a while, or of all, as when the API server restarts.
    pub(super) fn break_watches(&mut self) {
        self.send_changes();
        let (now, all) = (self.cluster.now, self.weather.rng.random_ratio(1, 4));
        for kind in BREAKABLE {
            if (all || self.weather.rng.random_ratio(1, 3)) && self.watches.entry(kind).or_default().known.is_none() {
                let mended = now + self.weather.up_to(LONGEST_BREAK);
                self.watches.entry(kind).or_default().known = Some(self.list(kind));
                self.report(kind, Fact::Stale(kind));
                self.agenda.add(mended, Event::Relist { kind, epoch: self.epoch });
                self.judge.note_blindness(now, mended);
                self.disturb_until(mended);
            }
        }
    }

    /// Reports the differences, as the live adapter does. What came and went in between is never seen.
    pub(super) fn relist(&mut self, kind: Kind) {
        self.send_changes();
        let Some(mut known) = self.watches.get_mut(&kind).and_then(|watch| watch.known.take()) else { return };
        let mut changes = Vec::new();
        for (name, object) in self.list(kind) {
            let old = known.remove(&name);
            if old.as_ref().is_some_and(|old| uid(old) != uid(&object)) {
                changes.push(Change::Removed(kind, name));
            }
            changes.extend((old.as_ref() != Some(&object)).then_some(Change::Put(object)));
        }
        changes.extend(known.into_keys().map(|name| Change::Removed(kind, name)));
        for fact in changes.into_iter().map(Fact::Observed).chain([Fact::Listed(kind), Fact::Fresh(kind)]) {
            self.report(kind, fact);
        }
    }
}

fn uid(object: &Object) -> Option<&Name> {
    match object {
        Object::Pod(pod) => Some(&pod.uid),
        Object::Node(node) => Some(&node.meta.uid),
        Object::Claim(claim) => Some(&claim.meta.uid),
        Object::Pool(pool) => Some(&pool.meta.uid),
        _ => None,
    }
}

/// A live controller watches these kinds only when its decisions use them.
fn is_watched(settings: &Settings, kind: Kind) -> bool {
    match kind {
        Kind::Service => !settings.default_spreads.is_empty(),
        Kind::ReplicaSet | Kind::StatefulSet | Kind::ReplicationController | Kind::PodTemplate => {
            !settings.default_spreads.is_empty() || settings.gates.capacity_buffer
        }
        _ => true,
    }
}
