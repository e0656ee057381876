//! The rules in force for a class, and how its preferences are given up.

use std::rc::Rc;

use tenon_model::{ClusterView, MinValuesPolicy, NodeTerm, PreferencePolicy, TaintEffect, keys};

use super::{FRESH, Planner};
use crate::class::Class;
use crate::face::{self, Domain};
use crate::market::{Needs, Reach, Template};
use crate::min_values::Tally;
use crate::topology::{Check, Demand};

/// How far a class has come.
pub struct Progress<'a> {
    pub placed: u32,
    /// How many of its preferred topology rules it has given up.
    rules_dropped: usize,
    /// The preferred node affinity that it has not given up. The first is in force.
    node_preferences: Vec<&'a NodeTerm>,
    /// Keeps off `PreferNoSchedule` taints.
    shy: bool,
    /// Its spreads count only domains that have a node, as kube-scheduler's do.
    nodes_only: bool,
    /// By key, the domains where a node could be launched for it.
    offered: Vec<(&'a str, Vec<Domain<'a>>)>,
    pub reach: Option<Rc<Reach>>,
}

impl<'a> Progress<'a> {
    pub fn new(view: &ClusterView, class: &Class<'a>) -> Self {
        let respected = view.settings.preference_policy == PreferencePolicy::Respect;
        let node_preferences = if respected { class.node_preferences() } else { Vec::new() };
        let mut taints = view.pools.values().flat_map(|pool| &pool.template.taints);
        let shy = taints.any(|taint| taint.effect == TaintEffect::PreferNoSchedule && !class.shape.tolerates(taint));
        Self { placed: 0, rules_dropped: 0, node_preferences, shy, nodes_only: false, offered: Vec::new(), reach: None }
    }

    fn drop_node_preference(&mut self) -> bool {
        self.reach = None;
        !self.node_preferences.is_empty() && {
            self.node_preferences.remove(0);
            true
        }
    }

    fn drop_shyness(&mut self) -> bool {
        self.reach = None;
        std::mem::take(&mut self.shy)
    }
}

/// What one attempt to place a class must keep to.
pub struct Terms<'a> {
    pub class: usize,
    pub checks: Vec<Check<'a>>,
    /// The keys whose values a new node must keep once it has these pods.
    pub pins: Vec<&'a str>,
    preferred: Option<&'a NodeTerm>,
    shy: bool,
}

impl<'a> Terms<'a> {
    pub fn has_preferences(&self) -> bool {
        self.shy || self.preferred.is_some() || self.checks.iter().any(|check| check.rule.rank.is_some())
    }

    pub fn without_preferences(mut self) -> Self {
        self.checks.retain(|check| check.rule.rank.is_none());
        Self { preferred: None, shy: false, ..self }
    }

    pub fn prefers(&self, class: &Class, face: face::Face) -> bool {
        self.preferred.is_none_or(|term| face.matches_term(term))
            && !(self.shy && face::untolerated(&face.taints(), &class.shape.tolerations, true).is_some())
    }
}

impl<'a> Planner<'a> {
    pub(super) fn terms(&mut self, class: usize) -> Terms<'a> {
        let dropped = self.progress[class].rules_dropped;
        let rules = self.topology.rules[class].iter().filter(|rule| rule.rank.is_none_or(|rank| rank >= dropped));
        let mut checks: Vec<_> = rules.copied().map(Check::new).collect();
        let pins = self.topology.pins(class, &checks);
        for check in checks.iter_mut().filter(|check| check.rule.is_spread()) {
            if !self.progress[class].nodes_only {
                check.offered = self.offered(class, check.rule.key);
            }
        }
        let Progress { node_preferences, shy, .. } = &self.progress[class];
        Terms { class, checks, pins, preferred: node_preferences.first().copied(), shy: *shy }
    }

    /// How many pods must go to one node together: all that are left, when the first would found a group there.
    pub(super) fn party(&self, terms: &Terms<'a>) -> u32 {
        let founds = |Check { rule, .. }: &Check| {
            matches!(rule.demand, Demand::Together { .. })
                && rule.own
                && rule.is_local()
                && self.topology.is_empty(rule.counter)
        };
        if terms.checks.iter().any(founds) { self.remaining(terms.class) } else { 1 }
    }

    /// The offers that suit the class with the preferences that it has left.
    pub(super) fn reach(&mut self, class: usize) -> Rc<Reach> {
        if let Some(reach) = &self.progress[class].reach {
            return reach.clone();
        }
        let mut needs = Needs::of(&self.classes[class]);
        (needs.preferred, needs.shy) =
            (self.progress[class].node_preferences.first().copied(), self.progress[class].shy);
        let reach = self.reach_of(needs);
        self.progress[class].reach.insert(reach).clone()
    }

    pub(super) fn reach_of(&mut self, needs: Needs<'a>) -> Rc<Reach> {
        let market = self.market();
        self.reaches.of(self.inputs.ground, market, needs)
    }

    /// The template's usable offers within reach that hold one pod of the class, in the stock's order.
    pub(super) fn holding<'s>(
        &self,
        class: usize,
        reach: &'s Reach,
        template: usize,
    ) -> impl Iterator<Item = usize> + use<'a, 's> {
        let requests = &self.classes[class].shape.requests;
        let (set, template) = (&reach.sets[template], &self.market().templates[template]);
        let hopeless = !requests.fits_in(&template.most_room);
        let offers = set.ones().take_while(move |_| !hopeless);
        offers.filter(move |&offer| template.usable.contains(offer) && requests.fits_in(template.room(offer)))
    }

    /// Those of [`Self::holding`] that the limits have room for.
    pub(super) fn launchable(&self, class: usize, reach: &Reach, id: usize) -> impl Iterator<Item = usize> {
        let (market, template) = (self.market(), &self.market().templates[id]);
        let offers = (!self.ledger.closes(market, template)).then(|| self.holding(class, reach, id));
        offers.into_iter().flatten().filter(move |&offer| self.ledger.affords(market, template, offer))
    }

    /// Whether a node of the template with one pod of the class could keep a strict `minValues`.
    pub(super) fn keeps_minimums(&self, class: usize, reach: &Reach, pins: &[&str], id: usize) -> bool {
        let template: &Template = &self.market().templates[id];
        let pinned = |key: &str| pins.iter().any(|pin| same_dimension(pin, key));
        template.minimums.is_empty()
            || self.view.settings.min_values_policy == MinValuesPolicy::BestEffort
            || (template.minimums.iter().all(|minimum| minimum.values < 2 || !pinned(&minimum.key))
                && Tally::over(&template.stock, &template.minimums, self.holding(class, reach, id)).is_met())
    }

    /// Where a node could be launched for the class. Its volumes play no part, as in kube-scheduler's spread.
    fn offered(&mut self, class: usize, key: &'a str) -> Vec<Domain<'a>> {
        if let Some((_, domains)) = self.progress[class].offered.iter().find(|(known, _)| *known == key) {
            return domains.clone();
        }
        let mut needs = Needs::of(&self.classes[class]);
        needs.volumes = &[];
        let (reach, market) = (self.reach_of(needs), self.market());
        let mut domains = Vec::new();
        for (id, template) in market.dynamic().filter(|(id, _)| self.keeps_minimums(class, &reach, &[key], *id)) {
            let offers = self.launchable(class, &reach, id);
            let most = template.distinct_values(key);
            let mut found = Vec::new();
            for domain in offers.filter_map(|offer| template.face(offer, usize::MAX).domain(key)) {
                if !found.contains(&domain) {
                    found.push(domain);
                }
                if found.len() >= most {
                    break;
                }
            }
            domains.extend(found);
        }
        debug_assert!(key != keys::HOSTNAME || domains.iter().all(|domain| *domain == FRESH));
        domains.sort_unstable();
        domains.dedup();
        self.progress[class].offered.push((key, domains.clone()));
        domains
    }

    /// Gives up at once the node preferences that no pool can meet, so that they cost the pod no other preference.
    pub(super) fn drop_hopeless_preferences(&mut self, class: usize) {
        if self.progress[class].shy {
            let mut needs = Needs::of(&self.classes[class]);
            needs.shy = true;
            let reach = self.reach_of(needs);
            if !self.is_attainable(class, &reach) {
                self.progress[class].drop_shyness();
            }
        }
        while !self.progress[class].node_preferences.is_empty() {
            let reach = self.reach(class);
            if self.is_attainable(class, &reach) {
                return;
            }
            self.progress[class].drop_node_preference();
        }
    }

    fn is_attainable(&self, class: usize, reach: &Reach) -> bool {
        self.market().dynamic().any(|(template, _)| self.holding(class, reach, template).next().is_some())
    }

    /// Gives up one preference of each class. Once none has any, spreads stop counting domains that have no node.
    pub(super) fn relax(&mut self, classes: &[usize]) -> bool {
        let mut relaxed = false;
        for &class in classes {
            let progress = &mut self.progress[class];
            let next = self.topology.rules[class].iter().find(|rule| rule.rank == Some(progress.rules_dropped));
            let spreads_next = next.is_none_or(|rule| rule.is_spread());
            if spreads_next && progress.drop_node_preference() {
                relaxed = true;
            } else if next.is_some() {
                progress.rules_dropped += 1;
                relaxed = true;
            } else {
                relaxed |= progress.drop_shyness();
            }
        }
        if !relaxed {
            for &class in classes {
                let progress = &mut self.progress[class];
                let offered = progress.offered.iter().any(|(_, domains)| !domains.is_empty());
                relaxed |= offered && !std::mem::replace(&mut progress.nodes_only, true);
            }
        }
        relaxed
    }
}

pub fn is_zonal(key: &str) -> bool {
    matches!(keys::canonical(key), keys::ZONE | keys::ZONE_ID)
}

fn same_dimension(a: &str, b: &str) -> bool {
    keys::canonical(a) == keys::canonical(b) || (is_zonal(a) && is_zonal(b))
}
