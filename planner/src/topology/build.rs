//! Turns the classes' constraints into rules over shared counters.

use std::collections::HashMap;

use tenon_model::{AffinityTerm, PodShape, PreferencePolicy, Spread, Weighted};

use super::{Counter, Demand, Filter, Outlook, PodSelector, Rule, Scope, SelectorIndex, Topology, Tracks};
use crate::class::Class;
use crate::site::Ground;

struct Builder<'a> {
    topology: Topology<'a>,
    /// The first of the counters for some keys.
    known: HashMap<(Tracks, Vec<&'a str>, Vec<PodSelector<'a>>), usize>,
    scopes: HashMap<Filter<'a>, usize>,
}

impl<'a> Topology<'a> {
    /// Its counters are empty until [`Self::take_census`].
    pub fn new(ground: &Ground<'a>, classes: &'a [Class<'a>], outlook: Outlook) -> Self {
        let view = ground.view;
        let topology = Self {
            view,
            outlook,
            counters: Vec::new(),
            scopes: Vec::new(),
            index: SelectorIndex::default(),
            holders: HashMap::new(),
            rules: Vec::new(),
            counted_in: Vec::new(),
            daemons_counted_in: Vec::new(),
            surprises: Vec::new(),
        };
        let mut builder = Builder { topology, known: HashMap::new(), scopes: HashMap::new() };
        let preferences = outlook == Outlook::Plan && view.settings.preference_policy == PreferencePolicy::Respect;
        let mut rules: Vec<_> = classes.iter().map(|class| builder.rules(class, preferences)).collect();

        // Trying a few classes against a term is cheaper than filing it.
        let matters = |term: &&AffinityTerm| {
            classes.len() > 4 || classes.iter().any(|class| PodSelector::of_term(term).matches(view, class.shape))
        };
        let shapes = classes.iter().map(|class| class.shape).chain(view.repelling.iter().map(|shape| &**shape));
        let shapes = shapes.chain(ground.daemons.iter().map(|daemon| &*daemon.shape));
        for term in shapes.flat_map(|shape| &shape.anti_affinity).filter(matters) {
            if !builder.topology.holders.contains_key(term) {
                let counter = builder.counters(Tracks::Holders, &[term], true);
                builder.topology.holders.insert(term, counter);
            }
        }

        let mut topology = builder.topology;
        for (class, rules) in classes.iter().zip(&mut rules) {
            let counted_in = topology.counters_of(class.shape);
            for counter in topology.selecting(class.shape).filter(|counter| topology.tracks_holders(*counter)) {
                rules.push(topology.rule(Demand::Apart, counter, None));
            }
            rules.iter_mut().for_each(|rule| rule.own = counted_in.contains(&rule.counter));
            topology.counted_in.push(counted_in);
        }
        topology.rules = rules;
        topology.daemons_counted_in = ground.daemons.iter().map(|daemon| topology.counters_of(&daemon.shape)).collect();
        topology
    }

    fn selecting<'s>(&'s self, shape: &'s PodShape) -> impl Iterator<Item = usize> + 's {
        let selects = |counter: &usize| self.counters[*counter].selectors.iter().all(|it| it.matches(self.view, shape));
        self.index.candidates(shape).filter(selects)
    }

    /// The counters that a pod of this shape adds to.
    pub(super) fn counters_of(&self, shape: &PodShape) -> Vec<usize> {
        let held = shape.anti_affinity.iter().filter_map(|term| self.holders.get(term).copied());
        let mut counters: Vec<_> = self.selecting(shape).filter(|it| !self.tracks_holders(*it)).chain(held).collect();
        counters.sort_unstable();
        counters.dedup();
        counters
    }

    fn rule(&self, demand: Demand, counter: usize, rank: Option<usize>) -> Rule<'a> {
        Rule { demand, counter, key: self.counters[counter].key, own: false, rank }
    }
}

impl<'a> Builder<'a> {
    fn rules(&mut self, class: &'a Class<'a>, preferences: bool) -> Vec<Rule<'a>> {
        let shape = class.shape;
        let mut rules = Vec::new();
        let required = class.spreads.iter().filter(|spread| spread.required);
        for spread in required.clone() {
            rules.push(self.spread(shape, spread, required.clone().map(|it| &*it.topology_key).collect(), None));
        }
        self.together(&mut rules, &shape.affinity.iter().collect::<Vec<_>>(), None);
        rules.extend(shape.anti_affinity.iter().map(|term| self.apart(term, None)));
        if preferences {
            let first = rules.len();
            for term in lightest_first(&shape.preferred_affinity) {
                let rank = rules.len() - first;
                self.together(&mut rules, &[term], Some(rank));
            }
            for term in lightest_first(&shape.preferred_anti_affinity) {
                rules.push(self.apart(term, Some(rules.len() - first)));
            }
            for spread in class.spreads.iter().filter(|spread| !spread.required) {
                rules.push(self.spread(shape, spread, Vec::new(), Some(rules.len() - first)));
            }
        }
        rules
    }

    fn spread(
        &mut self,
        shape: &'a PodShape,
        spread: &'a Spread,
        all_keys: Vec<&'a str>,
        rank: Option<usize>,
    ) -> Rule<'a> {
        let key = &*spread.topology_key;
        let is_choosy = !shape.node_selector.is_empty() || !shape.node_affinity.is_empty();
        let filter = Filter {
            key,
            all_keys,
            affinity: (spread.honor_node_affinity && is_choosy).then_some((&shape.node_selector, &shape.node_affinity)),
            tolerations: spread.honor_taints.then_some(&shape.tolerations),
        };
        let scopes = &mut self.topology.scopes;
        let scope = *self.scopes.entry(filter).or_insert_with_key(|filter| {
            let (counters, domains) = Default::default();
            scopes.push(Scope { filter: filter.clone(), counters, domains, surveyed: false });
            scopes.len() - 1
        });
        let selectors = vec![PodSelector::of_spread(spread, &shape.namespace)];
        let counter = self.intern(Tracks::Spread(scope), vec![key], selectors, rank.is_none());
        let demand = Demand::Spread { max_skew: spread.max_skew, min_domains: spread.min_domains.unwrap_or(1) };
        self.topology.rule(demand, counter, rank)
    }

    /// kube-scheduler counts a pod for a term only if it matches all of the terms.
    fn together(&mut self, rules: &mut Vec<Rule<'a>>, terms: &[&'a AffinityTerm], rank: Option<usize>) {
        if !terms.is_empty() {
            let first = self.counters(Tracks::Affinity, terms, rank.is_none());
            let end = first + terms.len();
            rules
                .extend((first..end).map(|counter| self.topology.rule(Demand::Together { first, end }, counter, rank)));
        }
    }

    fn apart(&mut self, term: &'a AffinityTerm, rank: Option<usize>) -> Rule<'a> {
        let counter = self.counters(Tracks::AntiAffinity, &[term], rank.is_none());
        self.topology.rule(Demand::Apart, counter, rank)
    }

    fn counters(&mut self, tracks: Tracks, terms: &[&'a AffinityTerm], required: bool) -> usize {
        let (keys, selectors) = terms.iter().map(|term| (&*term.topology_key, PodSelector::of_term(term))).unzip();
        self.intern(tracks, keys, selectors, required)
    }

    /// One counter for each key, in a row. Gives the first.
    fn intern(&mut self, tracks: Tracks, keys: Vec<&'a str>, selectors: Vec<PodSelector<'a>>, required: bool) -> usize {
        let Topology { counters, index, scopes, .. } = &mut self.topology;
        let length = keys.len();
        let first = *self.known.entry((tracks, keys, selectors)).or_insert_with_key(|(_, keys, selectors)| {
            for key in keys {
                index.insert(counters.len(), selectors);
                if let Tracks::Spread(scope) = tracks {
                    scopes[scope].counters.push(counters.len());
                }
                let (selectors, counts) = (selectors.clone(), Default::default());
                counters.push(Counter { tracks, key, selectors, counts, required, relied_on: false });
            }
            counters.len() - length
        });
        counters[first..first + length].iter_mut().for_each(|counter| counter.required |= required);
        first
    }
}

fn lightest_first(terms: &[Weighted<AffinityTerm>]) -> impl Iterator<Item = &AffinityTerm> {
    let mut terms: Vec<_> = terms.iter().collect();
    terms.sort_by_key(|term| term.weight);
    terms.into_iter().map(|term| &term.term)
}
