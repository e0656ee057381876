//! Merges small nodes that use up a limit into one that also holds the pods which wait for that limit.
//!
//! It saves nothing, and may cost more. What it gains is the room that each node keeps for itself and leaves unused.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use tenon_model::{Move, Pod};

use super::Search;
use super::devise::{OldNodes, Proposal, place_of};
use super::shop::{Lot, Purchase, Shop};
use crate::plan::Hint;

const MAX_NODES: usize = 24;
/// Groups are made from this many of the smallest nodes of a pool, and of each of its zones.
const MAX_COHORT: usize = 48;
const MAX_STEPS: u64 = 40_000_000;
/// How many groups are put to the planner.
const MAX_PLANS: usize = 8;

/// Some candidates, the node in their place, and the pending pods that it has room for.
struct Merge<'a> {
    group: Vec<usize>,
    node: Purchase<'a>,
    gained: Vec<&'a Pod>,
}

impl<'a> Search<'a> {
    /// Makes the move among these candidates that lets most pods run for the fewest evictions, if there is one.
    pub(super) fn merge(&mut self, candidates: &[usize]) {
        let starved = self.starved();
        if starved.is_empty() || !self.moves.is_empty() {
            return;
        }
        let (mut merges, limit) = (Vec::new(), self.stage.steps + MAX_STEPS);
        for group in self.runs_of_small_nodes(candidates) {
            merges.extend((self.stage.steps < limit).then(|| self.merged(group, &starved)).flatten());
        }
        merges.sort_by_cached_key(|it| (Reverse(it.gained.len()), self.cast(&it.group).movers.len()));
        for merge in merges.into_iter().take(MAX_PLANS) {
            if let Some(proposal) = self.plan_merge(&merge) {
                return self.accept(&merge.group, proposal);
            }
        }
    }

    /// The positions in `self.pending` of the pods that only limits keep from a new node.
    fn starved(&mut self) -> Vec<usize> {
        if self.market.limits.is_empty() || self.pending.is_empty() {
            return Vec::new();
        }
        self.shop_for(&[]);
        let unlimited = Shop::new(&self.stage, self.market, None);
        let is_starved = |class| unlimited.serves(class) && !self.shop.serves(class);
        (0..self.pending.len()).filter(|&it| is_starved(self.pending[it].0)).collect()
    }

    /// The shortest first.
    fn runs_of_small_nodes(&self, candidates: &[usize]) -> Vec<Vec<usize>> {
        let mut usable = candidates.to_vec();
        usable.retain(|&it| {
            self.after.is_limited(self.candidates[it].pool) && self.slots[it].refusal.is_none() && self.may_move(&[it])
        });
        usable.sort_by_cached_key(|&it| (self.candidates[it].host.capacity().cpu, self.slots[it].movers.len()));
        let mut cohorts = BTreeMap::<_, Vec<usize>>::new();
        for it in usable {
            for zone in [None, Some(self.stage.gauges[self.slots[it].berth].zone)] {
                cohorts.entry((&self.candidates[it].pool.meta.name, zone)).or_default().push(it);
            }
        }
        cohorts.values_mut().for_each(|cohort| cohort.truncate(MAX_COHORT));
        let runs = (1..=MAX_NODES).flat_map(|size| cohorts.values().flat_map(move |cohort| cohort.windows(size)));
        let mut seen = BTreeSet::new();
        runs.filter(|run| seen.insert(*run)).map(<[usize]>::to_vec).collect()
    }

    fn merged(&mut self, group: Vec<usize>, starved: &[usize]) -> Option<Merge<'a>> {
        let members = self.members(&group);
        self.shop_for(&members);
        let mut moved = BTreeMap::<usize, u32>::new();
        for &mover in group.iter().flat_map(|&it| &self.slots[it].movers) {
            *moved.entry(self.stage.movers[mover].class).or_default() += 1;
        }
        let pending = || starved.iter().map(|&it| &self.pending[it]);
        let counts = moved.iter().map(|(class, count)| (*class, *count));
        let counts = counts.chain(pending().map(|(class, pods)| (*class, pods.len() as u32)));
        let lots: Vec<_> =
            counts.map(|(class, count)| Lot { class, zone: 0, tied: false, most: count, count }).collect();
        let (node, counts) = self.shop.roomiest(&lots, moved.len(), &mut self.stage.steps)?;

        // Pending pods come first to the new node. Those beyond its room may displace only pods of their own workload.
        let (mut gained, mut rivals) = (Vec::new(), BTreeSet::new());
        for ((class, pods), &count) in pending().zip(&counts) {
            let (placed, left) = pods.split_at(count as usize);
            gained.extend(placed);
            rivals.extend(left.iter().filter(|_| self.shop.suits(*class, &node)).map(|pod| pod.workload()));
        }
        let mut evicted = members.iter().flat_map(|it| &it.pods);
        let is_fair = rivals.is_empty() || (rivals.len() == 1 && evicted.all(|pod| rivals.contains(&pod.workload())));
        is_fair.then_some(Merge { group, node, gained })
    }

    fn plan_merge(&mut self, Merge { group, node, gained }: &Merge<'a>) -> Option<Proposal<'a>> {
        let (members, cast) = (self.members(group), self.cast(group));
        let pods = members.iter().flat_map(|it| &it.pods).chain(gained).map(|pod| pod.name.clone()).collect();
        let hints = [Hint { place: place_of(node), pods }];
        let mut plan = self.plan(&members, &hints, OldNodes::Uncounted, gained).ok()?;
        if self.fault(&plan).is_some() || self.passed_maximum(&plan).is_some() || plan.nodes.len() != 1 {
            return None;
        }
        let fleet = vec![self.purchase(&plan.nodes[0], &self.classes_of(&cast))?];
        self.stage.vacate(&cast);
        let worsened = self.plan_worsens(&cast, &plan, &fleet);
        self.stage.restore(&cast);

        let at_once = (1..=group.len()).take_while(|&count| self.may_move(&group[..count])).last()?;
        let (first, later) = members.split_at(at_once);
        plan.nodes[0].pods.retain(|name| first.iter().flat_map(|it| &it.pods).any(|pod| pod.name == *name));
        let [claims, later] = [first, later].map(|part| part.iter().map(|it| it.claim().clone()).collect());
        let movement = Move { claims, later, nodes: plan.nodes, ..Move::default() };
        worsened.is_none().then_some(Proposal { movement, fleet, survives: true })
    }
}
