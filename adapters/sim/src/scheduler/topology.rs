//! Topology spread, pod affinity and pod anti-affinity.

use std::collections::HashMap;

use tenon_model::{AffinityTerm, LabelSelector, Labels, Name, PodShape, Spread};

use super::cache::{Cache, Class, ClassId, SlotId};

/// The values of one topology key, numbered.
#[derive(Default)]
pub(super) struct Domains {
    ids: HashMap<Name, usize>,
    of_slot: Vec<Option<usize>>,
}

impl Domains {
    pub fn set(&mut self, slot: SlotId, value: Option<&Name>) {
        if self.of_slot.len() <= slot {
            self.of_slot.resize(slot + 1, None);
        }
        let next = self.ids.len();
        self.of_slot[slot] = value.map(|value| *self.ids.entry(value.clone()).or_insert(next));
    }

    pub fn of(&self, slot: SlotId) -> Option<usize> {
        self.of_slot.get(slot).copied().flatten()
    }
}

/// A number for each value of a topology key.
pub(super) struct Tally<'a> {
    pub domains: &'a Domains,
    counts: Vec<i64>,
}

impl<'a> Tally<'a> {
    pub fn new(cache: &'a Cache, key: &str) -> Self {
        let domains = &cache.domains[key];
        Self { domains, counts: vec![0; domains.ids.len()] }
    }

    pub fn add(&mut self, slot: SlotId, amount: i64) {
        if let Some(domain) = self.domains.of(slot) {
            self.counts[domain] += amount;
        }
    }

    /// Counts every pod of these classes, `weight` times.
    pub fn with_pods(mut self, cache: &Cache, classes: &[ClassId], weight: i64) -> Self {
        for (slot, count) in classes.iter().flat_map(|class| &cache.classes[*class].on_slot) {
            self.add(*slot, count.all * weight);
        }
        self
    }

    /// `None` on a node without the key.
    pub fn at(&self, slot: SlotId) -> Option<i64> {
        self.domains.of(slot).map(|domain| self.counts[domain])
    }
}

/// Another class's term that selects this class.
pub(super) struct Inverse {
    pub class: ClassId,
    pub key: Name,
    /// For the score. `None` for a required anti-affinity.
    pub weight: Option<i64>,
}

/// Which classes each of a class's rules selects. It grows as classes appear.
#[derive(Default)]
pub(super) struct Relations {
    classes_seen: usize,
    opinionated_seen: usize,
    /// Its own constraints, or else the configured defaults.
    pub spreads: Vec<(Spread, Vec<ClassId>)>,
    /// Those that match all of its required affinity terms.
    pub affine: Vec<ClassId>,
    pub repelled: Vec<Vec<ClassId>>,
    /// In the order of [`preferences`].
    pub preferred: Vec<Vec<ClassId>>,
    pub inverse: Vec<Inverse>,
}

pub(super) fn has_rules(shape: &PodShape) -> bool {
    !shape.affinity.is_empty() || !shape.anti_affinity.is_empty() || shape.spreads.iter().any(|spread| spread.required)
}

/// Whether a pod that binds or starts to terminate may let a waiting one fit.
pub(super) fn is_helped_by(waiting: &PodShape, other: &PodShape) -> bool {
    waiting.spreads.iter().any(|spread| spread.required && spread_counts(spread, waiting, other))
        || waiting.affinity.iter().any(|term| term.selector.as_ref().is_some_and(|it| selects(it, &other.labels)))
}

/// Preferred terms with their weights, which are negative for anti-affinity.
pub(super) fn preferences(shape: &PodShape) -> impl Iterator<Item = (&AffinityTerm, i64)> {
    let near = shape.preferred_affinity.iter().map(|it| (&it.term, i64::from(it.weight)));
    near.chain(shape.preferred_anti_affinity.iter().map(|it| (&it.term, -i64::from(it.weight))))
}

fn selects(selector: &LabelSelector, labels: &Labels) -> bool {
    selector.0.iter().all(|it| it.admits(labels.get(&it.key).map(|value| &**value)))
}

/// kube-scheduler counts no pod for an empty selector, though the incoming pod matches it.
fn spread_counts(spread: &Spread, own: &PodShape, other: &PodShape) -> bool {
    own.namespace == other.namespace
        && spread.selector.as_ref().is_some_and(|it| !it.0.is_empty() && selects(it, &other.labels))
}

impl Cache {
    pub(super) fn track_key(&mut self, key: &Name) {
        if !self.domains.contains_key(key) {
            let mut domains = Domains::default();
            for (id, slot) in self.slots.iter().enumerate() {
                domains.set(id, slot.node.as_ref().and_then(|node| node.meta.labels.get(key)));
            }
            self.domains.insert(key.clone(), domains);
        }
    }

    pub(super) fn introduce(&mut self, class: ClassId) {
        let shape = self.classes[class].shape.clone();
        let terms = || shape.affinity.iter().chain(&shape.anti_affinity).chain(preferences(&shape).map(|it| it.0));
        for key in terms().map(|term| &term.topology_key).chain(shape.spreads.iter().map(|it| &it.topology_key)) {
            self.track_key(key);
        }
        if terms().next().is_some() {
            self.opinionated.push(class);
        }
    }

    fn term_selects(&self, term: &AffinityTerm, other: &PodShape) -> bool {
        let by_label = |selector: &LabelSelector| {
            // The API server puts this label on every namespace.
            let mut labels = self.namespaces.get(&other.namespace).cloned().unwrap_or_default();
            labels.insert("kubernetes.io/metadata.name".into(), other.namespace.clone());
            selects(selector, &labels)
        };
        term.selector.as_ref().is_some_and(|selector| selects(selector, &other.labels))
            && (term.namespaces.contains(&other.namespace) || term.namespace_selector.as_ref().is_some_and(by_label))
    }

    fn spreads_of(&self, shape: &PodShape) -> Vec<Spread> {
        if !shape.spreads.is_empty() || self.default_spreads.is_empty() {
            return shape.spreads.clone();
        }
        // A workload's pods are told apart by all of their labels, as its own selector would.
        let selector = Some(LabelSelector::from_labels(&shape.labels));
        self.default_spreads.iter().map(|spread| Spread { selector: selector.clone(), ..spread.clone() }).collect()
    }

    pub(super) fn relate(&mut self, id: ClassId) {
        let mut relations = std::mem::take(&mut self.classes[id].relations);
        let shape = &self.classes[id].shape;
        if relations.classes_seen == 0 {
            relations.spreads = self.spreads_of(shape).into_iter().map(|spread| (spread, Vec::new())).collect();
            relations.repelled = vec![Vec::new(); shape.anti_affinity.len()];
            relations.preferred = vec![Vec::new(); preferences(shape).count()];
        }
        let selects_any = !relations.spreads.is_empty() || self.opinionated.binary_search(&id).is_ok();
        for other_id in (relations.classes_seen..self.classes.len()).take_while(|_| selects_any) {
            let other = &self.classes[other_id].shape;
            for (spread, classes) in &mut relations.spreads {
                classes.extend(spread_counts(spread, shape, other).then_some(other_id));
            }
            relations.affine.extend(self.is_affine(shape, other).then_some(other_id));
            let terms = shape.anti_affinity.iter().chain(preferences(shape).map(|it| it.0));
            for (term, classes) in terms.zip(relations.repelled.iter_mut().chain(&mut relations.preferred)) {
                classes.extend(self.term_selects(term, other).then_some(other_id));
            }
        }
        for &class in &self.opinionated[relations.opinionated_seen..] {
            let other = &self.classes[class].shape;
            let terms = (other.anti_affinity.iter().map(|term| (term, None)))
                .chain(other.affinity.iter().map(|term| (term, Some(1))))
                .chain(preferences(other).map(|(term, weight)| (term, Some(weight))));
            let selecting = terms.filter(|(term, _)| self.term_selects(term, shape));
            relations.inverse.extend(selecting.map(|(it, weight)| Inverse {
                class,
                key: it.topology_key.clone(),
                weight,
            }));
        }
        (relations.classes_seen, relations.opinionated_seen) = (self.classes.len(), self.opinionated.len());
        self.classes[id].relations = relations;
    }

    fn is_affine(&self, shape: &PodShape, other: &PodShape) -> bool {
        !shape.affinity.is_empty() && shape.affinity.iter().all(|term| self.term_selects(term, other))
    }

    /// Counts the active pods of some classes on the nodes that a constraint includes, and tells which those are.
    pub(super) fn spread_tally<'a>(
        &'a self,
        class: &'a Class,
        spread: &'a Spread,
        counted: &[ClassId],
    ) -> (Tally<'a>, impl Fn(SlotId) -> bool + 'a) {
        let alike = class.relations.spreads.iter().filter(|(other, _)| other.required == spread.required);
        let keys: Vec<&Domains> = alike.map(|(other, _)| &self.domains[&other.topology_key]).collect();
        let includes = move |slot: SlotId| {
            keys.iter().all(|domains| domains.of(slot).is_some())
                && (!spread.honor_node_affinity || class.selected.contains(slot))
                && (!spread.honor_taints || class.tolerated.contains(slot))
        };
        let mut tally = Tally::new(self, &spread.topology_key);
        for (slot, count) in counted.iter().flat_map(|class| &self.classes[*class].on_slot) {
            if includes(*slot) {
                tally.add(*slot, count.all - count.terminating);
            }
        }
        (tally, includes)
    }
}

struct SpreadLimit<'a> {
    spread: &'a Spread,
    tally: Tally<'a>,
    /// The most matching pods that a domain may already hold.
    most: i64,
}

pub(super) struct TopologyFilter<'a> {
    cache: &'a Cache,
    shape: &'a PodShape,
    spreads: Vec<SpreadLimit<'a>>,
    affinity: Vec<Tally<'a>>,
    /// No pod matches its affinity yet, and it matches itself.
    is_first_of_its_kind: bool,
    repellent: Vec<Tally<'a>>,
}

impl<'a> TopologyFilter<'a> {
    pub fn new(cache: &'a Cache, class: &'a Class) -> Self {
        let (shape, relations) = (&*class.shape, &class.relations);
        let required = relations.spreads.iter().filter(|(spread, _)| spread.required);
        let spreads = required.map(|(spread, counted)| SpreadLimit::new(cache, class, spread, counted)).collect();

        let tally = |key: &Name, classes: &[ClassId]| Tally::new(cache, key).with_pods(cache, classes, 1);
        let affinity: Vec<_> = shape.affinity.iter().map(|it| tally(&it.topology_key, &relations.affine)).collect();
        let is_first_of_its_kind =
            affinity.iter().all(|it| it.counts.iter().all(|count| *count == 0)) && cache.is_affine(shape, shape);

        let own = shape.anti_affinity.iter().zip(&relations.repelled).map(|(it, of)| tally(&it.topology_key, of));
        let inverse = relations.inverse.iter().filter(|it| it.weight.is_none()).map(|it| tally(&it.key, &[it.class]));
        Self { cache, shape, spreads, affinity, is_first_of_its_kind, repellent: own.chain(inverse).collect() }
    }

    pub fn passes(&self, slot: SlotId) -> bool {
        self.spreads.iter().all(|limit| limit.tally.at(slot).is_some_and(|count| count <= limit.most))
            && self.affinity.iter().all(|it| it.at(slot).is_some_and(|count| count > 0 || self.is_first_of_its_kind))
            && self.repellent.iter().all(|tally| tally.at(slot).is_none_or(|count| count == 0))
    }

    /// Whether it would still pass with these pods on the same node.
    pub fn passes_beside<'b>(&self, slot: SlotId, others: impl Iterator<Item = &'b PodShape> + Clone) -> bool {
        let Some(node) = &self.cache.slots[slot].node else { return false };
        let repels = |one: &PodShape, other: &PodShape| {
            let mut terms = one.anti_affinity.iter().filter(|term| node.meta.labels.contains_key(&term.topology_key));
            terms.any(|term| self.cache.term_selects(term, other))
        };
        let stays_even = |limit: &SpreadLimit| {
            let added = others.clone().filter(|other| spread_counts(limit.spread, self.shape, other)).count();
            limit.tally.at(slot).is_some_and(|count| count + added as i64 <= limit.most)
        };
        self.spreads.iter().all(stays_even)
            && !others.clone().any(|other| repels(self.shape, other) || repels(other, self.shape))
    }
}

impl<'a> SpreadLimit<'a> {
    fn new(cache: &'a Cache, class: &'a Class, spread: &'a Spread, counted: &[ClassId]) -> Self {
        let (tally, includes) = cache.spread_tally(class, spread, counted);
        let mut eligible = vec![false; tally.counts.len()];
        for domain in cache.live.iter().filter(|slot| includes(**slot)).filter_map(|slot| tally.domains.of(*slot)) {
            eligible[domain] = true;
        }
        let counts = tally.counts.iter().zip(&eligible).filter(|(_, eligible)| **eligible).map(|(count, _)| *count);
        let too_few = counts.clone().count() < spread.min_domains.unwrap_or(1) as usize;
        let emptiest = if too_few { 0 } else { counts.min().unwrap_or(0) };
        let counts_itself = spread.selector.as_ref().is_some_and(|it| selects(it, &class.shape.labels));
        Self { spread, most: emptiest + i64::from(spread.max_skew) - i64::from(counts_itself), tally }
    }
}
