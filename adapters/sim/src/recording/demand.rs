//! The pods that a journal's workloads wanted, apart from those that only replaced displaced ones.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use tenon_actors::message::{ClusterEffect, Decision, Effect, Message, Outcome, Position, Record};
use tenon_model::{ClusterView, Duration, Name, ObjectName, Owner, OwnerKind, Pod, PodShape, Timestamp};

use super::Recorded;
use crate::report::{PendingPod, Percentiles, Report};
use crate::scenario::Controller;

/// A controller replaces a pod within this time of its being gone, or was scaling down anyway.
const REPLACED_WITHIN: Duration = Duration::seconds(60);
/// Pods that come or go within this time of the first were scaled at once.
const ONE_SCALING: Duration = Duration::seconds(1);

/// One pod.
struct Life {
    /// As it was first seen.
    pod: Arc<Pod>,
    born: Timestamp,
    bound: Option<Timestamp>,
    /// When its controller stopped counting it.
    ended: Option<Timestamp>,
    gone: Option<Timestamp>,
    /// It ended because its node was going.
    displaced: bool,
    evicted: bool,
}

/// The wish for one pod, which outlasts evictions.
struct Slot {
    pod: Arc<Pod>,
    from: Timestamp,
    until: Option<Timestamp>,
}

pub(super) struct Demand {
    start: Timestamp,
    /// In order of birth.
    lives: Vec<Life>,
    current: BTreeMap<ObjectName, usize>,
    shapes: HashSet<Arc<PodShape>>,
    /// By the position of the call: the pods that are being evicted.
    evictions: HashMap<Position, usize>,
    reasons: HashMap<usize, Name>,
}

impl Demand {
    pub fn new(start: Timestamp) -> Self {
        let (lives, current, shapes, evictions, reasons) = Default::default();
        Self { start, lives, current, shapes, evictions, reasons }
    }

    pub fn put(&mut self, now: Timestamp, pod: &Arc<Pod>, view: &ClusterView) {
        let earlier = self.current.get(&pod.name).map(|index| self.lives[*index].pod.clone());
        if let Some(earlier) = earlier.filter(|earlier| earlier.uid != pod.uid) {
            self.remove(now, view.pods.get(&pod.name).filter(|it| it.uid == earlier.uid).unwrap_or(&earlier), view);
        }
        let counts = pod.is_active() && !pod.surging;
        let Some(&index) = self.current.get(&pod.name) else {
            if counts && !pod.gated {
                let shape = self.shapes.get(&pod.shape).unwrap_or(&pod.shape).clone();
                self.shapes.insert(shape.clone());
                self.current.insert(pod.name.clone(), self.lives.len());
                let (pod, bound) = (Arc::new(Pod { shape, ..Pod::clone(pod) }), pod.node.as_ref().map(|_| now));
                let (ended, gone, displaced, evicted) = Default::default();
                self.lives.push(Life { pod, born: now, bound, ended, gone, displaced, evicted });
            }
            return;
        };
        let life = &mut self.lives[index];
        life.bound = life.bound.or(pod.node.as_ref().map(|_| now));
        if counts {
            // A surge may be undone.
            (life.ended, life.displaced) = (None, false);
        } else {
            life.end(now, pod, view);
        }
    }

    pub fn remove(&mut self, now: Timestamp, pod: &Pod, view: &ClusterView) {
        if let Some(index) = self.current.remove(&pod.name) {
            self.lives[index].end(now, pod, view);
            self.lives[index].gone = Some(now);
            self.reasons.remove(&index);
        }
    }

    pub fn hear(&mut self, record: &Record, view: &ClusterView) {
        match &record.message {
            Message::Effect(_, effect) => {
                if let Effect::Cluster(ClusterEffect::Evict(pod) | ClusterEffect::DeletePod { pod, .. }) = &**effect
                    && view.pods.get(&pod.name).is_some_and(|it| it.uid == pod.uid && it.is_active())
                {
                    self.evictions.extend(self.current.get(&pod.name).map(|index| (record.position, *index)));
                }
            }
            Message::Outcome(_, outcome) => {
                if let Some(index) = record.cause.and_then(|call| self.evictions.remove(&call)) {
                    self.lives[index].evicted |= *outcome == Outcome::Done;
                }
            }
            Message::Decision(Decision::PodsWaiting { pods, reason }) => {
                let waiting = pods.iter().filter_map(|pod| self.current.get(pod));
                self.reasons.extend(waiting.map(|index| (*index, reason.clone())));
            }
            _ => {}
        }
    }

    /// In a dry run, another autoscaler evicted.
    pub fn complete(&self, report: &mut Report, dry_run: bool) {
        report.evictions = self.lives.iter().filter(|life| if dry_run { life.displaced } else { life.evicted }).count();
        let waited = self.lives.iter().filter(|life| life.born > self.start || life.pod.node.is_none());
        report.pending_seconds = Percentiles::of(waited.filter_map(|life| Some(life.bound? - life.born)).collect());
        for (name, index) in &self.current {
            if self.lives[*index].bound.is_none() && self.lives[*index].ended.is_none() {
                let reason = self.reasons.get(index).map_or("the journal gives no reason", |reason| reason);
                report.pending.push(PendingPod { pod: name.to_string(), reason: reason.to_owned() });
            }
        }
    }

    /// Also gives the number of pods that were replacements.
    pub fn into_events(self, end: Timestamp) -> (Vec<(Timestamp, Recorded)>, usize) {
        let slots = self.slots(end);
        let replacements = self.lives.len() - slots.len();
        let mut groups = Vec::<Vec<Slot>>::new();
        let mut replicated = HashMap::new();
        for slot in slots {
            // A ReplicaSet chooses which pod goes by where its pods are. Every other pod has a time of its own.
            let Pod { owner, shape, volumes, do_not_disrupt, .. } = &*slot.pod;
            let kinds = [OwnerKind::ReplicaSet, OwnerKind::ReplicationController, OwnerKind::Deployment];
            let owner = owner.clone().filter(|owner| kinds.contains(&owner.kind));
            let key = owner.map(|owner| (owner, Arc::as_ptr(shape), volumes.clone(), do_not_disrupt.is_some()));
            let index = key.map_or(groups.len(), |key| *replicated.entry(key).or_insert(groups.len()));
            match groups.get_mut(index) {
                Some(group) => group.push(slot),
                None => groups.push(vec![slot]),
            }
        }
        let mut names = HashSet::new();
        (groups.iter().flat_map(|slots| events_of(slots, self.start, &mut names)).collect(), replacements)
    }

    fn slots(&self, end: Timestamp) -> Vec<Slot> {
        let mut slots = Vec::<Slot>::new();
        // By controller: when a pod was displaced, its slot, and until when it may be replaced.
        let mut vacancies = HashMap::<(Name, Option<Owner>, Name), BTreeSet<(Timestamp, usize, Timestamp)>>::new();
        for life in &self.lives {
            let pod = &life.pod;
            let by_name = pod.owner.is_none() || pod.is_owned_by(OwnerKind::StatefulSet);
            let name = if by_name { pod.name.name.clone() } else { Name::default() };
            let open = vacancies.entry((pod.name.namespace.clone(), pod.owner.clone(), name)).or_default();
            while open.first().is_some_and(|(.., deadline)| *deadline < life.born) {
                open.pop_first();
            }
            let begun = open.iter().take_while(|(since, ..)| *since <= life.born);
            let vacancy = begun.copied().find(|(.., deadline)| life.born <= *deadline).filter(|it| open.remove(it));
            let index = vacancy.map_or(slots.len(), |(_, slot, _)| slot);
            match slots.get_mut(index) {
                Some(slot) => slot.until = life.ended,
                None => slots.push(Slot { pod: pod.clone(), from: life.born, until: life.ended }),
            }
            if let Some(ended) = life.ended.filter(|_| life.displaced) {
                open.insert((ended, index, life.gone.unwrap_or(end) + REPLACED_WITHIN));
            }
        }
        slots
    }
}

impl Life {
    fn end(&mut self, now: Timestamp, pod: &Pod, view: &ClusterView) {
        if self.ended.is_none() {
            let host = pod.node.as_ref().map(|node| view.host_of_node(node));
            let is_going = host.is_some_and(|host| host.is_none_or(|it| it.is_leaving() || it.is_out_of_service()));
            // One that has merely finished there is not replaced, though its Job may start another.
            let was_removed = pod.deleted.is_some() || pod.is_active();
            (self.ended, self.displaced) = (Some(now), pod.surging || (is_going && was_removed));
        }
    }
}

/// A controller for these slots, whose pods are alike, and how it is scaled.
fn events_of(slots: &[Slot], start: Timestamp, names: &mut HashSet<ObjectName>) -> Vec<(Timestamp, Recorded)> {
    let Some(Slot { pod, .. }) = slots.first() else { return Vec::new() };
    let mut changes: Vec<(Timestamp, i64)> =
        slots.iter().flat_map(|slot| [Some((slot.from, 1)), slot.until.map(|until| (until, -1))]).flatten().collect();
    changes.sort_by_key(|(time, _)| *time);
    let (mut counts, mut replicas) = (Vec::<(Timestamp, u32)>::new(), 0);
    for (time, change) in changes {
        replicas += change;
        let count = u32::try_from(replicas).unwrap_or(0);
        match counts.last_mut() {
            Some((since, last)) if time == *since || (*since > start && time < *since + ONE_SCALING) => *last = count,
            _ => counts.push((time, count)),
        }
    }

    let is_stateful = pod.is_owned_by(OwnerKind::StatefulSet);
    let base = pod.owner.as_ref().filter(|_| slots.len() > 1).map_or(&pod.name.name, |owner| &owner.name);
    let mut name = ObjectName::new(pod.name.namespace.clone(), base.clone());
    if !names.insert(name.clone()) {
        name.name = format!("{base}.{}", names.len()).into();
        names.insert(name.clone());
    }
    // Of this kind, it publishes no object beside the recorded one.
    let kind = if is_stateful { OwnerKind::StatefulSet } else { OwnerKind::Other };
    let mut present: Vec<_> = slots.iter().filter(|slot| slot.from <= start).map(|slot| slot.pod.clone()).collect();
    for pod in present.iter_mut().filter(|_| is_stateful) {
        Arc::make_mut(pod).name.name = format!("{}-0", name.name).into();
    }
    let mut controller = Some(Controller {
        kind,
        name: name.clone(),
        replicas: 0,
        first_ordinal: 0,
        selector: None,
        template: unplaced(pod),
        claim_templates: Vec::new(),
        ephemeral_claims: Vec::new(),
        ordered: false,
    });
    let last = counts.len().saturating_sub(1);
    let event = |(index, (time, replicas))| match controller.take() {
        Some(spec) => {
            (time, Recorded::Workload(Box::new(Controller { replicas, ..spec }), std::mem::take(&mut present)))
        }
        None if replicas == 0 && index == last => (time, Recorded::End(kind, name.clone())),
        None => (time, Recorded::Scale(name.clone(), replicas)),
    };
    counts.into_iter().enumerate().map(event).collect()
}

pub(crate) fn unplaced(pod: &Pod) -> Pod {
    let (node, nominated_node, phase, unschedulable, ready, started) = Default::default();
    Pod { node, nominated_node, phase, unschedulable, ready, started, ..pod.clone() }
}
