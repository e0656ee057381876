//! Placement one node at a time, for the rules that the packer cannot express: a larger node, or one more.

use std::cmp::{Ordering, Reverse};
use std::collections::BTreeMap;

use tenon_model::CapacityType;

use super::Planner;
use super::node::NewNode;
use super::terms::Terms;
use crate::market::{Reach, Template};
use crate::site;
use crate::topology::Demand;

/// How many of the latest nodes that suit a pod are considered for enlarging.
const MOST_CANDIDATES: usize = 8;
/// After so many, a node is taken to be as large as it can get, unless a pod has a reason to want that very node.
const MOST_VAIN_SEARCHES: u32 = 32;

/// More room for a class, at a price.
#[derive(Clone, Copy)]
struct Step {
    /// The node to enlarge, if not a new one.
    target: Option<usize>,
    template: usize,
    offer: usize,
    tier: (Reverse<i32>, CapacityType),
    cost: u64,
    pods: u32,
}

impl Step {
    /// Weight, then capacity type, then cost per pod.
    fn compare(&self, other: &Self) -> Ordering {
        let cross = |a: &Self, b: &Self| u128::from(a.cost) * u128::from(b.pods);
        self.tier.cmp(&other.tier).then(cross(self, other).cmp(&cross(other, self)))
    }
}

fn tier(template: &Template, offer: usize) -> (Reverse<i32>, CapacityType) {
    (Reverse(template.pool.weight), template.offer(offer).capacity_type())
}

impl<'a> Planner<'a> {
    pub(super) fn place_one_by_one(&mut self, class: usize) {
        self.fill(class);
        while self.remaining(class) > 0 {
            let mut terms = self.terms(class);
            self.topology.refresh(&mut terms.checks);
            let fresh = self.best_new_node(&terms);
            let steps = self.enlargements(&terms, fresh).into_iter().chain(fresh);
            let Some(step) = steps.min_by(Step::compare) else { return };
            let (first, before) = (self.targets.len(), self.placed);
            if let Some(target) = step.target {
                self.move_to(target, step.offer);
            }
            let target = step.target.unwrap_or_else(|| self.propose(step.template, step.offer));
            self.targets[target].new.iter_mut().for_each(|node| node.oversized = true);
            while self.try_place(&mut terms, target, u32::MAX).is_some_and(|count| count > 0) {}
            self.withdraw_unopened(first);
            if self.placed == before {
                return;
            }
            // A pod in one domain can make room in another.
            if terms.checks.iter().any(|check| check.rule.is_spread()) {
                self.fill(class);
            }
        }
    }

    /// How many pods a node with this face may expect in the end. 0 if it may not take one now.
    fn prospect(&self, terms: &Terms<'a>, template: &'a Template<'a>, offer: usize, serial: usize) -> u32 {
        let (class, face) = (&self.classes[terms.class], template.face(offer, serial));
        let mut pods = if class.shape.host_ports.is_empty() { self.remaining(terms.class) } else { 1 };
        pods = pods.min(template.ebs_limit(offer).checked_div(class.mounts.ebs).unwrap_or(u32::MAX).max(1));
        for check in &terms.checks {
            let allowed = self.topology.allowance(check, face, &template.crew(offer).daemons);
            pods = pods.min(match check.rule.demand {
                Demand::Spread { .. } if allowed > 0 && check.rule.own && !check.rule.is_local() => {
                    self.remaining(terms.class).div_ceil(check.offered.len().max(1) as u32)
                }
                _ => allowed,
            });
        }
        pods
    }

    fn best_new_node(&mut self, terms: &Terms<'a>) -> Option<Step> {
        let (market, reach) = (self.market(), self.reach(terms.class));
        let mut best = None::<Step>;
        for (id, template) in market.dynamic() {
            if best.is_some_and(|best| best.tier.0 < Reverse(template.pool.weight)) {
                break;
            }
            if !self.keeps_minimums(terms.class, &reach, &terms.pins, id) {
                continue;
            }
            let mut steps = self.new_nodes(terms, &reach, id);
            while let Some(position) = (0..steps.len()).min_by(|&a, &b| steps[a].compare(&steps[b])) {
                let mut step = steps.remove(position);
                let mut node = self.draft(id, step.offer);
                node.add(&self.classes[terms.class].shape.requests, 1, &reach, &[]);
                let same_prospect =
                    |planner: &Self, offer| planner.prospect(terms, template, offer, usize::MAX) >= step.pods;
                step.offer = self.emptiest_zone(&node, same_prospect);
                node.offer = step.offer;
                node.add(&Default::default(), 0, &reach, &terms.pins);
                node.relax_minimums(self.view.settings.min_values_policy);
                if node.shortfall().is_none() {
                    best = best.into_iter().chain([step]).min_by(Step::compare);
                    break;
                }
                // With one pod on it, every offer in the same domains has the same alternatives.
                steps.retain(|other| tier(template, other.offer) != step.tier || !node.suits(other.offer));
            }
        }
        best
    }

    /// The template's offers that could take a pod now, but for those that are plainly a worse buy.
    fn new_nodes(&self, terms: &Terms<'a>, reach: &Reach, id: usize) -> Vec<Step> {
        let template = &self.market().templates[id];
        let requests = &self.classes[terms.class].shape.requests;
        let mut prospects = BTreeMap::new();
        let mut steps = Vec::<Step>::new();
        let mut sated = None;
        let mut domains = Vec::new();
        for offer in self.launchable(terms.class, reach, id) {
            let tier = tier(template, offer);
            let settled = sated == Some(tier) || steps.first().is_some_and(|first| first.tier < tier);
            if settled && template.minimums.is_empty() {
                break;
            }
            domains.clear();
            domains.extend(terms.pins.iter().map(|key| template.face(offer, 0).label(key)));
            let known =
                prospects.entry((template.crew_index(offer), template.ebs_limit(offer))).or_insert_with(BTreeMap::new);
            let prospect = known.get(&domains).copied().unwrap_or_else(|| {
                let prospect = self.prospect(terms, template, offer, usize::MAX);
                known.insert(domains.clone(), prospect);
                prospect
            });
            if prospect > 0 {
                let pods = prospect.min(site::copies(requests, template.room(offer)));
                steps.push(Step { target: None, template: id, offer, tier, cost: template.cost(offer), pods });
                // The dearer offers would hold no more.
                sated = sated.or((pods == prospect).then_some(tier));
            }
        }
        steps
    }

    /// For a few planned nodes, the cheapest larger offer that would take one more pod.
    fn enlargements(&mut self, terms: &Terms<'a>, fresh: Option<Step>) -> Vec<Step> {
        let (class, reach) = (&self.classes[terms.class], self.reach(terms.class));
        let (requests, next) = (&class.shape.requests, self.next_pod(terms.class));
        let mut steps = Vec::new();
        let mut candidates = 0;
        let seeks_company =
            terms.checks.iter().any(|it| it.rule.is_local() && matches!(it.rule.demand, Demand::Together { .. }));
        let at_once = self.party(terms);
        for target in (self.hosts..self.targets.len()).rev() {
            let Some(node) = &self.targets[target].new else { continue };
            let (id, template, own) = (node.id, node.template, node.offer);
            if template.pool.replicas.is_some()
                || (node.vain_searches >= MOST_VAIN_SEARCHES && !seeks_company)
                || reach.sets[id].is_clear()
                || self.prospect(terms, template, own, target) == 0
            {
                continue;
            }
            let mut grown: NewNode = node.clone();
            grown.add(requests, at_once, &reach, &terms.pins);
            grown.ebs_volumes += class.mounts.ebs;
            if self.targets[target].site.slots(self.inputs.ground, class, next).is_err() {
                continue;
            }
            if grown.load.fits_in(&template.most_room) && grown.tally().is_met() {
                let more = |offer: usize| template.cost(offer).saturating_sub(template.cost(own));
                let worthwhile =
                    |offer: &usize| fresh.is_none_or(|it| it.tier > tier(template, own) || more(*offer) <= it.cost);
                let mut offers = template.shelf(template.offer(own).capacity_type()).take_while(worthwhile);
                let found = steps.len();
                steps.extend(offers.find(|&offer| self.could_move(&grown, offer)).map(|offer| {
                    let mut free = template.room(offer).clone();
                    free.subtract(&grown.load);
                    let pods = site::copies(requests, &free).saturating_add(at_once);
                    let pods = pods.min(self.prospect(terms, template, own, target));
                    Step {
                        target: Some(target),
                        template: id,
                        offer,
                        tier: tier(template, own),
                        cost: more(offer),
                        pods,
                    }
                }));
                let vain = u32::from(fresh.is_none() && steps.len() == found);
                self.targets[target].new.iter_mut().for_each(|node| node.vain_searches += vain);
            }
            candidates += 1;
            // With no other way, the search goes further before a pod is given up on.
            if candidates >= if fresh.is_some() || !steps.is_empty() { MOST_CANDIDATES } else { 8 * MOST_CANDIDATES } {
                break;
            }
        }
        steps
    }
}
