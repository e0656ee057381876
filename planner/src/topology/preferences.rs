//! Preferred spreads and anti-affinities: how kube-scheduler scores by them, and whether a move leaves one worse off.
//!
//! They are those of every pod in the cluster, since a pod that stays can lose by a move too.

use std::collections::{BTreeMap, BTreeSet};
use std::ptr;

use tenon_model::{ClusterView, Pod, PodShape, PreferencePolicy, Spread, keys};

use super::select::{PodSelector, SelectorIndex};
use crate::Lookup;
use crate::class::Class;
use crate::face::{Domain, Face};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Wish {
    Spread { max_skew: u32 },
    Apart { weight: i32 },
}

/// The pods of one domain that a preference selects, those that have it as an anti-affinity, and those that do both.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Tally {
    selected: i64,
    holders: i64,
    both: i64,
}

impl Tally {
    fn plus(self, other: Self, times: i64) -> Self {
        Self {
            selected: self.selected + other.selected * times,
            holders: self.holders + other.holders * times,
            both: self.both + other.both * times,
        }
    }

    /// The pairs of a holder and a pod that it wants to be away from.
    fn conflicts(self) -> i64 {
        self.holders * self.selected - self.both
    }

    /// The holders that have no such pod beside them.
    fn satisfied(self) -> i64 {
        match self.selected {
            0 => self.holders,
            1 => self.both,
            _ => 0,
        }
    }
}

/// It holds no empty tallies.
#[derive(Default)]
struct Tallies<'a>(BTreeMap<Domain<'a>, Tally>);

impl<'a> Tallies<'a> {
    fn get(&self, domain: &Domain<'a>) -> Tally {
        self.0.get(domain).copied().unwrap_or_default()
    }

    fn add(&mut self, domain: Domain<'a>, tally: Tally, times: i64) {
        let sum = self.0.entry(domain).or_default();
        *sum = sum.plus(tally, times);
        if *sum == Tally::default() {
            self.0.remove(&domain);
        }
    }
}

struct Preference<'a> {
    wish: Wish,
    key: &'a str,
    selector: PodSelector<'a>,
    before: Tallies<'a>,
    /// What the move that is being tried adds.
    change: Tallies<'a>,
}

impl<'a> Preference<'a> {
    fn after(&self, domain: &Domain<'a>) -> Tally {
        self.before.get(domain).plus(self.change.get(domain), 1)
    }

    /// Each domain that the move touches, before and after it.
    fn touched(&self) -> impl Iterator<Item = (Tally, Tally)> {
        self.change.0.keys().map(|domain| (self.before.get(domain), self.after(domain)))
    }

    fn growth(&self, of: fn(Tally) -> i64) -> i64 {
        self.touched().map(|(before, after)| of(after) - of(before)).sum()
    }

    fn is_worse(&self, zones: usize) -> bool {
        let more_domains = self.growth(|it| i64::from(it.selected > 0));
        match (self.wish, self.key == keys::HOSTNAME) {
            // Keeping a spread over nodes as it is would cost a node for each pod.
            (Wish::Spread { .. }, true) => more_domains < 0 && self.before.0.len() as i64 + more_domains == 1,
            (Wish::Apart { .. }, true) => self.growth(Tally::satisfied) < 0 || self.touched().any(is_intruded_on),
            (Wish::Apart { .. }, false) => self.growth(Tally::conflicts) > 0 || self.growth(Tally::satisfied) < 0,
            (Wish::Spread { max_skew }, false) => {
                let domains: BTreeSet<_> = self.before.0.keys().chain(self.change.0.keys()).collect();
                let before = || domains.iter().map(|it| self.before.get(it).selected);
                let after = || domains.iter().map(|it| self.after(it).selected);
                let (most, least) = ((before().max(), after().max()), (before().min(), after().min()));
                let is_more_skewed = |least: (Option<i64>, Option<i64>)| {
                    let skew = |most: Option<i64>, least: Option<i64>| most.unwrap_or(0) - least.unwrap_or(0);
                    let (before, after) = (skew(most.0, least.0), skew(most.1, least.1));
                    after > max_skew.into() && (after > before || more_domains < 0)
                };
                // Whether a zone without any of the pods counts depends on whether it has a node at the time.
                is_more_skewed(least)
                    || (self.key == keys::ZONE && domains.len() < zones && is_more_skewed((None, None)))
            }
        }
    }
}

/// Whether pods that had a node to themselves no longer have.
fn is_intruded_on((before, after): (Tally, Tally)) -> bool {
    after.holders > 0 && after.satisfied() < before.satisfied().min(after.holders)
}

/// What the pods of one shape have to do with one preference.
#[derive(Clone, Copy)]
struct Part {
    preference: usize,
    /// It is one of their own.
    own: bool,
    tally: Tally,
}

/// Only those that a move of some pods can change.
#[derive(Default)]
pub struct Preferences<'a> {
    all: Vec<Preference<'a>>,
    parts: Lookup<*const PodShape, Vec<Part>>,
    changed: BTreeSet<usize>,
    zones: usize,
}

impl<'a> Preferences<'a> {
    /// `classes` hold the pods that may move. `face_of` finds a Node by its name.
    pub fn new(view: &'a ClusterView, classes: &'a [Class<'a>], face_of: impl Fn(&str) -> Option<Face<'a>>) -> Self {
        let mut found = Self { zones: view.catalog.zones.len(), ..Self::default() };
        if view.settings.preference_policy != PreferencePolicy::Respect {
            return found;
        }
        let moving = classes.iter().flat_map(|class| class.pods.iter().map(move |(_, pod)| (&*pod.shape, class)));
        let moving: Lookup<_, _> = moving.map(|(shape, class)| (ptr::from_ref(shape), &*class.spreads)).collect();
        let shapes = || view.shapes.keys().map(|shape| &**shape);

        let (mut index, mut known, mut own) = (SelectorIndex::default(), Lookup::default(), Lookup::default());
        for shape in shapes() {
            // A class also has the cluster's default constraints.
            let spreads = moving.get(&ptr::from_ref(shape)).copied().unwrap_or(&shape.spreads);
            for (wish, key, selector, is_own) in wishes(view, shape, spreads) {
                let id = *known.entry((wish, key, selector)).or_insert_with(|| {
                    index.insert(found.all.len(), &[selector]);
                    let (before, change) = Default::default();
                    found.all.push(Preference { wish, key, selector, before, change });
                    found.all.len() - 1
                });
                own.entry(ptr::from_ref(shape)).or_insert_with(BTreeSet::new).extend(is_own.then_some(id));
            }
        }
        if found.all.is_empty() {
            return found;
        }
        let parts_of = |shape: &PodShape, all: &[Preference], wanted: Option<&BTreeSet<usize>>| -> Vec<Part> {
            let own = own.get(&ptr::from_ref(shape));
            let ids: BTreeSet<_> = index.candidates(shape).chain(own.into_iter().flatten().copied()).collect();
            let parts = ids.into_iter().filter(|id| wanted.is_none_or(|it| it.contains(id))).filter_map(|id| {
                let (own, selected) = (own.is_some_and(|it| it.contains(&id)), all[id].selector.matches(view, shape));
                let holds = own && matches!(all[id].wish, Wish::Apart { .. });
                let tally =
                    Tally { selected: selected.into(), holders: holds.into(), both: (selected && holds).into() };
                (own || selected).then_some(Part { preference: id, own, tally })
            });
            parts.collect()
        };
        let movers = shapes().filter(|shape| moving.contains_key(&ptr::from_ref(*shape)));
        let wanted = movers.flat_map(|shape| parts_of(shape, &found.all, None)).map(|it| it.preference).collect();
        for (shape, usage) in &view.shapes {
            let parts = parts_of(shape, &found.all, Some(&wanted));
            if parts.is_empty() {
                continue;
            }
            for (face, pods) in usage.active.iter().filter_map(|(node, pods)| Some((face_of(node)?, *pods))) {
                for part in &parts {
                    let Preference { key, before, .. } = &mut found.all[part.preference];
                    face.domain(key).into_iter().for_each(|domain| before.add(domain, part.tally, pods.into()));
                }
            }
            found.parts.insert(ptr::from_ref(&**shape), parts);
        }
        for host in view.hosts_awaiting_pods() {
            for pod in host.nominated.pods.values() {
                let origin = pod.node.as_ref().filter(|_| pod.is_active()).and_then(|node| face_of(node));
                origin.into_iter().for_each(|origin| found.shift(pod, origin, -1));
                found.shift(pod, Face::Host(host), 1);
            }
        }
        found.settle();
        found
    }

    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    fn parts(&self, pod: &Pod) -> &[Part] {
        self.parts.get(&ptr::from_ref(&*pod.shape)).map_or(&[], Vec::as_slice)
    }

    /// Whether some preference minds which zone the pod is in.
    pub fn minds_zone(&self, pod: &Pod) -> bool {
        self.parts(pod).iter().any(|part| self.all[part.preference].key != keys::HOSTNAME)
    }

    /// Puts a pod on a node with 1, and takes it off with -1.
    pub fn shift(&mut self, pod: &Pod, face: Face<'a>, change: i64) {
        for part in self.parts.get(&ptr::from_ref(&*pod.shape)).into_iter().flatten() {
            let preference = &mut self.all[part.preference];
            face.domain(preference.key).into_iter().for_each(|it| preference.change.add(it, part.tally, change));
            if preference.change.0.is_empty() {
                self.changed.remove(&part.preference);
            } else {
                self.changed.insert(part.preference);
            }
        }
    }

    /// Makes the pods' present places the ones that later moves are compared with.
    pub fn settle(&mut self) {
        for id in std::mem::take(&mut self.changed) {
            let Preference { before, change, .. } = &mut self.all[id];
            std::mem::take(change).0.into_iter().for_each(|(domain, tally)| before.add(domain, tally, 1));
        }
    }

    /// The key of a preference that the move leaves worse off, and the positions of those among its `landings` that
    /// should have gone elsewhere. Each is a pod, the node that it left and the node that it came to.
    pub fn worsened(
        &self,
        landings: impl Iterator<Item = (&'a Pod, Face<'a>, Face<'a>)>,
    ) -> Option<(&'a str, Vec<usize>)> {
        let id = self.changed.iter().copied().find(|&id| self.all[id].is_worse(self.zones))?;
        let it = &self.all[id];
        let involved = landings.enumerate().filter_map(|(position, (pod, from, to))| {
            self.parts(pod).iter().find(|part| part.preference == id)?;
            Some((position, from.domain(it.key), to.domain(it.key)?))
        });
        let blamed = if it.key == keys::HOSTNAME {
            let harm = |to| (is_intruded_on((it.before.get(&to), it.after(&to))), it.after(&to).conflicts() > 0);
            involved.max_by_key(|(.., to)| harm(*to)).map(|(position, ..)| position).into_iter().collect()
        } else {
            involved.filter(|(_, from, to)| *from != Some(*to)).map(|(position, ..)| position).collect()
        };
        Some((it.key, blamed))
    }

    /// What `PodTopologySpread` and `InterPodAffinity` give each of these nodes, from 0 to 200 each. It is empty for a
    /// pod that no preference concerns. `weight` is that of one pod in one of so many domains.
    pub fn scores(&self, pod: &Pod, faces: impl Iterator<Item = Face<'a>>, weight: fn(usize) -> f64) -> Vec<f64> {
        let parts = self.parts(pod);
        if parts.is_empty() {
            return Vec::new();
        }
        let faces: Vec<_> = faces.collect();
        let (mut crowding, mut push) = (vec![0.0; faces.len()], vec![0.0; faces.len()]);
        for part in parts {
            let it = &self.all[part.preference];
            let domains = || faces.iter().map(|face| face.domain(it.key));
            let tallies = domains().map(|domain| domain.map(|domain| it.after(&domain)).unwrap_or_default());
            match it.wish {
                Wish::Spread { max_skew } if part.own => {
                    let is_local = it.key == keys::HOSTNAME;
                    let each = weight(if is_local { faces.len() } else { domains().collect::<BTreeSet<_>>().len() });
                    for (sum, tally) in crowding.iter_mut().zip(tallies) {
                        *sum += tally.selected as f64 * each + f64::from(max_skew) - 1.0;
                    }
                }
                Wish::Spread { .. } => {}
                Wish::Apart { weight } => {
                    for (sum, tally) in push.iter_mut().zip(tallies) {
                        let pods = tally.selected * part.tally.holders + tally.holders * part.tally.selected;
                        *sum += pods as f64 * f64::from(weight);
                    }
                }
            }
        }
        crowding.iter_mut().for_each(|sum| *sum = (*sum + 0.5) as i64 as f64);
        let range = |all: &[f64]| all.iter().fold((f64::MAX, 0.0), |(low, high), it| (it.min(low), it.max(high)));
        let ((least, most), (weakest, strongest)) = (range(&crowding), range(&push));
        let score = |(crowding, push): (&f64, &f64)| {
            200.0 * ((most + least - crowding) / most.max(1.0) + (strongest - push) / (strongest - weakest).max(1.0))
        };
        crowding.iter().zip(&push).map(score).collect()
    }
}

/// A shape's preferences, each with whether it states it. Replicas that prefer to be apart in any way are also taken to
/// prefer more than one node.
fn wishes<'a>(
    view: &ClusterView,
    shape: &'a PodShape,
    spreads: &'a [Spread],
) -> Vec<(Wish, &'a str, PodSelector<'a>, bool)> {
    let spreads = spreads.iter().filter(|spread| !spread.required).map(|it| {
        (Wish::Spread { max_skew: it.max_skew }, &*it.topology_key, PodSelector::of_spread(it, &shape.namespace))
    });
    let terms = shape.preferred_anti_affinity.iter();
    let terms =
        terms.map(|it| (Wish::Apart { weight: it.weight }, &*it.term.topology_key, PodSelector::of_term(&it.term)));
    let mut wishes = Vec::new();
    for (wish, key, selector) in spreads.chain(terms) {
        wishes.push((wish, key, selector, true));
        if selector.matches(view, shape) {
            wishes.push((Wish::Spread { max_skew: 1 }, keys::HOSTNAME, selector, false));
        }
    }
    wishes
}
