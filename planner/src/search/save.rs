//! Consolidation: which groups of nodes are worth a look, and in which order.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use tenon_model::Name;

use super::Search;
use super::accounts::surplus;
use super::hitch::Hitch;
use super::shop::Shop;
use super::sketch::Sketch;

/// The work after which a search starts no other move: once for the best moves, and once more for the rest in turn.
const MOST_STEPS: u64 = 40_000_000;
const MOST_NODES: usize = 24;
const MOST_PODS: usize = 600;
/// A move of several nodes launches no more, since one that is rolled back has launched them all in vain.
const MOST_LAUNCHES: usize = 6;
/// How many of the most wasteful nodes are tried as additions to a group.
const PARTNERS: usize = 32;
/// How many of the most wasteful nodes are tried in every pair.
const PAIRED: usize = 10;
/// The sizes of the runs of wasteful nodes that are tried together.
const RUNS: [usize; 7] = [2, 3, 4, 6, 9, 14, MOST_NODES];

/// Some candidates, and a move for them that pays.
#[derive(Clone)]
struct Lead<'a> {
    group: Vec<usize>,
    sketch: Sketch<'a>,
}

impl Lead<'_> {
    fn surplus(&self) -> i64 {
        surplus(&self.sketch.payback)
    }
}

impl<'a> Search<'a> {
    /// Plans validated groups afresh. A member that no longer adds to the saving is left out.
    pub(super) fn replan(&mut self, groups: &[Vec<usize>]) {
        groups.iter().flatten().for_each(|&it| self.stage.gauges[self.slots[it].berth].closed += 1);
        for group in groups {
            let mut members = Vec::new();
            for &member in group {
                members.push(member);
                members.pop_if(|_| self.slots[member].refusal.is_some());
                if !self.may_move(&members) {
                    members.pop();
                }
            }
            let parts = (0..members.len()).rev().map(|left_out| without(&members, left_out));
            let singles = members.iter().filter(|_| members.len() > 2).map(|&member| vec![member]);
            for part in [members.clone()].into_iter().chain(parts).chain(singles) {
                if let Some(lead) = self.lead(part.clone(), 0) {
                    let lead = self.pruned(lead);
                    self.take(lead);
                } else if let [single] = part[..] {
                    self.try_intricate(single);
                }
            }
            self.merge(group);
        }
    }

    /// Looks for moves among these candidates. Gives those that would pay alone, and that the work did not reach.
    pub(super) fn explore(&mut self, candidates: &[usize]) -> Vec<usize> {
        let ranked = self.ranked(candidates);
        let mut paying: Vec<_> = ranked.iter().copied().filter(|&it| self.is_promising(it)).collect();
        let limit = self.stage.steps + MOST_STEPS;
        self.follow_each(&mut paying, &ranked, limit);

        let mut leads = Vec::new();
        for group in self.combinations(&ranked) {
            leads.extend((self.stage.steps < limit).then(|| self.lead(group, 0)).flatten());
        }
        leads.sort_by_key(|lead| Reverse(lead.surplus()));
        for lead in leads {
            if self.stage.steps < limit + MOST_STEPS / 2 {
                self.follow(lead.group, &ranked, limit);
            }
        }

        // Nodes that promise much and always fail must not keep the others from their turn.
        paying.sort_unstable();
        self.follow_each(&mut paying, &[], self.stage.steps + MOST_STEPS / 2);
        self.merge(candidates);
        paying.retain(|&seed| self.may_move(&[seed]));
        paying
    }

    /// Those that cost most for what their pods need come first. Those that cannot pay even alone are left out.
    fn ranked(&self, candidates: &[usize]) -> Vec<usize> {
        let waste = |it: usize| {
            let worth: f64 = self.slots[it].movers.iter().map(|&it| self.shop.worth(self.stage.movers[it].class)).sum();
            self.candidates[it].margin() as f64 / worth.max(1.0)
        };
        let hopeful =
            candidates.iter().filter(|&&it| self.candidates[it].margin() > 0 && self.slots[it].refusal.is_none());
        let mut ranked: Vec<_> = hopeful.map(|&it| (waste(it), it)).collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        ranked.into_iter().map(|(_, it)| it).collect()
    }

    fn is_promising(&mut self, candidate: usize) -> bool {
        self.lead(vec![candidate], 0).is_some() || self.is_intricate(candidate)
    }

    /// Whether a sketch failed on rules that only the planner can pack by, such as pods that must share a node.
    fn is_intricate(&self, candidate: usize) -> bool {
        let slot = &self.slots[candidate];
        let checks = slot.movers.iter().flat_map(|&it| &self.stage.roles[self.stage.movers[it].class].checks);
        matches!(slot.hitch, Some(Hitch::Stranded(_) | Hitch::Homeless { .. } | Hitch::Tight(..)))
            && checks.into_iter().any(|check| !check.rule.is_plain())
    }

    fn try_intricate(&mut self, candidate: usize) {
        if self.may_move(&[candidate]) && self.is_intricate(candidate) {
            match self.devise(&[candidate], None) {
                Ok(proposal) => self.accept(&[candidate], proposal),
                Err(hitch) => self.slots[candidate].hitch = Some(hitch),
            }
        }
    }

    /// Groups that may pay though none of their nodes does alone: pairs and runs of wasteful nodes, by zone and overall.
    fn combinations(&self, ranked: &[usize]) -> Vec<Vec<usize>> {
        let hopeful =
            |it: &usize| !matches!(self.slots[*it].hitch, Some(Hitch::Homeless { .. })) && self.may_move(&[*it]);
        let all: Vec<_> = ranked.iter().copied().filter(hopeful).collect();
        let mut cohorts = BTreeMap::<(&Name, usize), Vec<usize>>::new();
        for &it in &all {
            let key = (&self.candidates[it].pool.meta.name, self.stage.gauges[self.slots[it].berth].zone);
            cohorts.entry(key).or_default().push(it);
        }
        let mut groups = Vec::new();
        for cohort in [&all].into_iter().chain(cohorts.values()) {
            groups.extend(RUNS.map(|size| cohort[..size.min(cohort.len())].to_vec()));
        }
        for (position, &first) in all.iter().enumerate().take(PAIRED) {
            groups.extend(all[..position].iter().map(|&second| vec![second, first]));
        }
        for size in [2, 3] {
            groups.extend(cohorts.values().flat_map(|cohort| cohort.windows(size)).map(<[usize]>::to_vec));
        }
        let mut seen = std::collections::BTreeSet::new();
        groups.retain(|group| group.len() > 1 && seen.insert(group.clone()));
        groups
    }

    /// Takes seeds off the list, from the front, while there is work left.
    fn follow_each(&mut self, seeds: &mut Vec<usize>, ranked: &[usize], limit: u64) {
        while !seeds.is_empty() && self.stage.steps < limit {
            self.follow(vec![seeds.remove(0)], ranked, limit);
        }
    }

    /// Improves a group and makes it a move, if it still pays.
    fn follow(&mut self, group: Vec<usize>, ranked: &[usize], limit: u64) {
        let Some(seed) = self.lead(group.clone(), 0) else {
            if let [single] = group[..] {
                self.try_intricate(single);
            }
            return;
        };
        let mut lead = self.pruned(seed.clone());
        let partners: Vec<_> = ranked.iter().copied().filter(|it| self.may_move(&[*it])).take(PARTNERS).collect();
        for partner in partners {
            if !lead.group.contains(&partner) && self.stage.steps < limit {
                lead = self.lead([&lead.group[..], &[partner]].concat(), lead.surplus()).unwrap_or(lead);
            }
        }
        let lead = self.pruned(lead);
        let differs = lead.group != seed.group;
        if !self.take(lead) && differs {
            self.take(seed);
        }
    }

    /// Leaves out each member that the others are better off without.
    fn pruned(&mut self, mut lead: Lead<'a>) -> Lead<'a> {
        for position in (0..lead.group.len()).rev() {
            if lead.group.len() > 1 {
                lead = self.lead(without(&lead.group, position), lead.surplus() - 1).unwrap_or(lead);
            }
        }
        lead
    }

    fn lead(&mut self, group: Vec<usize>, bar: i64) -> Option<Lead<'a>> {
        let pods: usize = group.iter().map(|&it| self.slots[it].movers.len()).sum();
        let margin = group.iter().map(|&it| self.candidates[it].margin()).fold(0, i64::saturating_add);
        let too_large = group.len() > MOST_NODES || (group.len() > 1 && pods > MOST_PODS);
        if group.is_empty() || too_large || margin <= bar || !self.may_move(&group) {
            return None;
        }
        let sketch = self.sketch(&group, bar);
        if let (&[single], 0) = (&group[..], bar) {
            self.slots[single].hitch = sketch.as_ref().err().cloned();
        }
        let sketch = sketch.ok().filter(|sketch| group.len() == 1 || sketch.fleet.len() <= MOST_LAUNCHES)?;
        Some(Lead { group, sketch })
    }

    fn take(&mut self, Lead { group, sketch }: Lead<'a>) -> bool {
        match self.devise(&group, Some(&sketch.fleet)) {
            Ok(proposal) => self.accept(&group, proposal),
            Err(hitch) => {
                if let [single] = group[..] {
                    self.slots[single].hitch = Some(hitch);
                }
                return false;
            }
        }
        true
    }

    /// Why a candidate stays. It is judged alone, and without limits where those may be the cause.
    pub(super) fn why_kept(&mut self, candidate: usize, unlimited: &mut Option<Shop<'a>>) -> Hitch {
        let known = self.slots[candidate].hitch.take();
        let hitch = match known.map_or_else(|| self.sketch(&[candidate], 0).err(), Some) {
            Some(hitch) => hitch,
            None if self.receiving.contains(&self.slots[candidate].berth) => return Hitch::Receiving,
            None if self.may_move(&[candidate]) => return Hitch::Deferred,
            None => return Hitch::Budget(self.candidates[candidate].pool.meta.name.clone()),
        };
        if self.market.limits.is_empty() {
            return hitch;
        }
        let shop = unlimited.get_or_insert_with(|| Shop::new(&self.stage, self.market, None));
        std::mem::swap(&mut self.shop, shop);
        let sketch = self.sketch(&[candidate], 0);
        std::mem::swap(&mut self.shop, shop);
        self.shop_for(&self.members(&[candidate]));
        match (sketch, hitch) {
            (Ok(sketch), hitch) => self.shop.obstacle(&sketch.fleet).map_or(hitch, Hitch::Limit),
            (Err(poor @ Hitch::Poor(_)), Hitch::Stranded(_) | Hitch::Homeless { .. }) => poor,
            (Err(_), hitch) => hitch,
        }
    }
}

fn without(group: &[usize], position: usize) -> Vec<usize> {
    [&group[..position], &group[position + 1..]].concat()
}
