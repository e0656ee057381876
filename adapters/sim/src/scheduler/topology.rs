//! Topology spread, pod affinity and pod anti-affinity.

use std::collections::HashMap;

use fixedbitset::FixedBitSet;
use tenon_model::{Name, PodShape, Spread};

use super::cache::{Cache, Class, ClassId, SlotId};
use super::relations::{selects, spread_counts};

/// The values of one topology key, numbered.
#[derive(Default)]
pub(super) struct Domains {
    ids: HashMap<Name, usize>,
    /// By number: the value, and how many slots have it.
    values: Vec<(Name, usize)>,
    /// The numbers of values that no slot has any more, for new values to take.
    vacant: Vec<usize>,
    of_slot: Vec<Option<u32>>,
}

impl Domains {
    pub fn set(&mut self, slot: SlotId, value: Option<&Name>) {
        if self.of_slot.len() <= slot {
            self.of_slot.resize(slot + 1, None);
        }
        let new = value.map(|value| self.take(value) as u32);
        if let Some(old) = std::mem::replace(&mut self.of_slot[slot], new) {
            let (value, slots) = &mut self.values[old as usize];
            *slots -= 1;
            if *slots == 0 {
                self.vacant.extend(self.ids.remove(value));
            }
        }
    }

    fn take(&mut self, value: &Name) -> usize {
        let id = *self.ids.entry(value.clone()).or_insert_with(|| self.vacant.pop().unwrap_or(self.values.len()));
        self.values.resize(self.values.len().max(id + 1), Default::default());
        self.values[id] = (value.clone(), self.values[id].1 + 1);
        id
    }

    /// How many values these slots have between them. Having none counts as one.
    pub fn distinct(&self, slots: &[SlotId]) -> usize {
        let mut seen = FixedBitSet::with_capacity(self.values.len() + 1);
        slots.iter().filter(|slot| !seen.put(self.of(**slot).unwrap_or(self.values.len()))).count()
    }

    pub fn of(&self, slot: SlotId) -> Option<usize> {
        self.of_slot.get(slot).copied().flatten().map(|id| id as usize)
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
        Self { domains, counts: vec![0; domains.values.len()] }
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

impl Cache {
    /// Counts the active pods of some classes on the nodes that a constraint includes, and tells which those are.
    pub(super) fn spread_tally<'a>(
        &'a self,
        class: &'a Class,
        spread: &'a Spread,
        counted: &[ClassId],
    ) -> (Tally<'a>, impl Fn(SlotId) -> bool + 'a) {
        let alike = class.shape.spreads.iter().filter(|other| other.required == spread.required);
        let keys: Vec<&Domains> = alike.map(|other| &self.domains[&other.topology_key]).collect();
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
        let required = shape.spreads.iter().zip(&relations.spread_over).filter(|(spread, _)| spread.required);
        let spreads = required.map(|(spread, counted)| SpreadLimit::new(cache, class, spread, counted)).collect();

        let tally = |key: &Name, classes: &[ClassId]| Tally::new(cache, key).with_pods(cache, classes, 1);
        let affinity: Vec<_> = shape.affinity.iter().map(|it| tally(&it.topology_key, &relations.affine)).collect();
        let is_first_of_its_kind =
            affinity.iter().all(|it| it.counts.iter().all(|count| *count == 0)) && cache.is_affine(shape, shape);

        let own = shape.anti_affinity.iter().zip(&relations.repelled).map(|(it, of)| tally(&it.topology_key, of));
        let inverse = relations.inverse.iter().filter(|it| it.weight.is_none()).map(|it| tally(&it.key, &[it.class]));
        Self { cache, shape, spreads, affinity, is_first_of_its_kind, repellent: own.chain(inverse).collect() }
    }

    pub fn is_empty(&self) -> bool {
        self.spreads.is_empty() && self.affinity.is_empty() && self.repellent.is_empty()
    }

    #[inline(always)]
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
        let included = cache.live.iter().filter(|slot| includes(**slot)).filter_map(|slot| tally.domains.of(*slot));
        included
            .filter(|domain| !std::mem::replace(&mut eligible[*domain], true))
            .take(tally.domains.ids.len())
            .for_each(drop);
        let counts = tally.counts.iter().zip(&eligible).filter(|(_, eligible)| **eligible).map(|(count, _)| *count);
        let too_few = counts.clone().count() < spread.min_domains.unwrap_or(1) as usize;
        let emptiest = if too_few { 0 } else { counts.min().unwrap_or(0) };
        let counts_itself = spread.selector.as_ref().is_some_and(|it| selects(it, &class.shape.labels));
        Self { spread, most: emptiest + i64::from(spread.max_skew) - i64::from(counts_itself), tally }
    }
}
