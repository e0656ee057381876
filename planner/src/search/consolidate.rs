//! Consolidation: which groups of nodes are tried, and in which order.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use tenon_model::reasons::ConsolidationBlocker;
use tenon_model::{KeepCause, Name};

use super::coordinator::MoveSearch;
use super::fleet::EstimatedNode;
use super::merge;
use super::move_estimate::MoveEstimate;
use super::node_estimator::NodeEstimator;
use super::payback::surplus;
use super::selection::CandidateSelection;

/// The steps after which a search starts no other move: once for the best moves, and once more for the rest in turn.
const MAX_STEPS: u64 = 40_000_000;
const MAX_GROUP_NODES: usize = 24;
const MAX_GROUP_PODS: usize = 600;
/// A move of several nodes launches no more, since one that is rolled back has launched them all in vain.
const MAX_LAUNCHES: usize = 6;
/// How many of the most wasteful nodes are tried as additions to a group.
const MAX_ADDITIONS: usize = 32;
/// How many of the most wasteful nodes are tried in every pair.
const MAX_PAIRED: usize = 10;
/// The most wasteful nodes are tried together in groups of these sizes.
const GROUP_SIZES: [usize; 7] = [2, 3, 4, 6, 9, 14, MAX_GROUP_NODES];

/// Returns the first candidate that the steps did not reach, and why each of the others stays.
pub fn run(
    search: &mut MoveSearch,
    selection: &CandidateSelection,
) -> (Option<usize>, Vec<(usize, ConsolidationBlocker)>) {
    let mut consolidation = Consolidation { blockers: vec![None; selection.candidates.len()], search };
    consolidation.replan(&selection.groups);
    let rest = consolidation.explore(&(selection.due.start..selection.candidates.len()).collect::<Vec<_>>());
    let unreached = rest.into_iter().find(|candidate| selection.due.contains(candidate));

    let skipped = unreached.map_or(0..0, |first| first..selection.due.end);
    let (mut blockers, mut unlimited) = (Vec::new(), None);
    for candidate in (0..selection.candidates.len()).filter(|it| !skipped.contains(it)) {
        if !consolidation.search.accepted().is_moved(candidate) {
            blockers.push((candidate, consolidation.why_kept(candidate, &mut unlimited)));
        }
    }
    (unreached, blockers)
}

/// Some candidates, and an estimate of a move for them that pays.
#[derive(Clone)]
struct PayingGroup<'a> {
    group: Vec<usize>,
    estimate: MoveEstimate<'a>,
}

impl PayingGroup<'_> {
    fn surplus(&self) -> i64 {
        surplus(&self.estimate.payback)
    }
}

struct Consolidation<'s, 'a> {
    search: &'s mut MoveSearch<'a>,
    /// By candidate: why it could not move alone when that was last tried.
    blockers: Vec<Option<ConsolidationBlocker>>,
}

impl<'a> Consolidation<'_, 'a> {
    /// Plans validated groups afresh. A member that no longer adds to the saving is left out.
    fn replan(&mut self, groups: &[Vec<usize>]) {
        groups.iter().flatten().for_each(|&it| self.search.close(it));
        for group in groups {
            let mut members = Vec::new();
            for &member in group {
                members.push(member);
                members.pop_if(|_| self.search.candidates()[member].unplannable.is_some());
                if !self.search.may_move(&members) {
                    members.pop();
                }
            }
            let parts = (0..members.len()).rev().map(|left_out| without(&members, left_out));
            let singles = members.iter().filter(|_| members.len() > 2).map(|&member| vec![member]);
            for part in [members.clone()].into_iter().chain(parts).chain(singles) {
                if let Some(paying) = self.estimate(part.clone(), 0) {
                    let paying = self.pruned(paying);
                    self.try_move(&paying.group, Some(&paying.estimate.fleet));
                } else if let [single] = part[..] {
                    self.try_without_estimate(single);
                }
            }
            merge::run(self.search, group);
            self.merge_in_steps(|_| vec![group.clone()], &[]);
        }
    }

    /// Looks for moves among these candidates. Returns those that would pay alone, and that the steps did not reach.
    fn explore(&mut self, candidates: &[usize]) -> Vec<usize> {
        let ranked = self.by_waste(candidates);
        let mut singles = ranked.clone();
        singles.retain(|&it| self.estimate(vec![it], 0).is_some() || self.needs_planner(it));
        let step_limit = self.search.steps() + MAX_STEPS;
        self.improve_and_move_each(&mut singles, &ranked, step_limit);

        for paying in self.best_first(self.combinations(&ranked), step_limit) {
            if self.search.steps() < step_limit + MAX_STEPS / 2 {
                self.improve_and_move(paying.group, &ranked, step_limit);
            }
        }

        // Nodes that promise much and always fail must not keep the others from their turn.
        singles.sort_unstable();
        self.improve_and_move_each(&mut singles, &[], self.search.steps() + MAX_STEPS / 2);
        merge::run(self.search, candidates);
        self.merge_in_steps(|it| it.combinations(&ranked), &ranked);
        singles.retain(|&it| self.search.may_move(&[it]));
        singles
    }

    /// The groups that pay, of those that the steps reach.
    fn best_first(&mut self, groups: Vec<Vec<usize>>, step_limit: u64) -> Vec<PayingGroup<'a>> {
        let estimate = |group| (self.search.steps() < step_limit).then(|| self.estimate(group, 0)).flatten();
        let mut paying: Vec<_> = groups.into_iter().filter_map(estimate).collect();
        paying.sort_by_key(|it| Reverse(it.surplus()));
        paying
    }

    /// Where no other move pays, tries one that takes more nodes than the budgets let go at once.
    fn merge_in_steps(&mut self, groups: impl FnOnce(&Self) -> Vec<Vec<usize>>, ranked: &[usize]) {
        if !self.search.accepted().is_empty() {
            return;
        }
        self.search.set_in_steps(true);
        let step_limit = self.search.steps() + MAX_STEPS / 2;
        for paying in self.best_first(groups(self), step_limit) {
            if self.search.accepted().is_empty() && self.search.steps() < step_limit + MAX_STEPS / 2 {
                self.improve_and_move(paying.group, ranked, step_limit);
            }
        }
        self.search.set_in_steps(false);
    }

    /// Those that cost most for what their pods need come first. Those that could never pay are left out.
    fn by_waste(&self, candidates: &[usize]) -> Vec<usize> {
        let (search, table) = (&*self.search, self.search.candidates());
        let waste = |it: usize| {
            let needed: f64 = search.moving_pods(it).map(|pod| search.estimator().cost_per_pod(pod.class)).sum();
            table[it].candidate.max_surplus() as f64 / needed.max(1.0)
        };
        let may_pay = |it: &&usize| table[**it].candidate.max_surplus() > 0 && table[**it].unplannable.is_none();
        let mut ranked: Vec<_> = candidates.iter().filter(may_pay).map(|&it| (waste(it), it)).collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        ranked.into_iter().map(|(_, it)| it).collect()
    }

    /// Whether the estimate failed on rules that only the planner can pack by, such as pods that must share a node.
    fn needs_planner(&self, candidate: usize) -> bool {
        let rules = self.search.simulation().class_rules();
        let mut checks = self.search.moving_pods(candidate).flat_map(|pod| &rules[pod.class].checks);
        matches!(
            self.blockers[candidate],
            Some(
                ConsolidationBlocker::PodStranded { .. }
                    | ConsolidationBlocker::PodFitsNowhere { .. }
                    | ConsolidationBlocker::HeadroomCostsTooMuch { .. }
            )
        ) && checks.any(|check| !check.rule.only_separates_replicas())
    }

    fn try_without_estimate(&mut self, candidate: usize) {
        if self.search.may_move(&[candidate]) && self.needs_planner(candidate) {
            self.try_move(&[candidate], None);
        }
    }

    /// Groups that may pay though none of their nodes does alone: pairs and runs of wasteful nodes, by zone and
    /// overall.
    fn combinations(&self, ranked: &[usize]) -> Vec<Vec<usize>> {
        let table = self.search.candidates();
        let is_movable = |it: &usize| {
            !matches!(self.blockers[*it], Some(ConsolidationBlocker::PodFitsNowhere { .. }))
                && self.search.may_move(&[*it])
        };
        let all: Vec<_> = ranked.iter().copied().filter(is_movable).collect();
        let mut by_pool_and_zone = BTreeMap::<(&Name, usize), Vec<usize>>::new();
        for &it in &all {
            by_pool_and_zone.entry((table[it].pool_name(), table[it].zone)).or_default().push(it);
        }
        let mut groups = Vec::new();
        for list in [&all].into_iter().chain(by_pool_and_zone.values()) {
            groups.extend(GROUP_SIZES.map(|size| list[..size.min(list.len())].to_vec()));
        }
        for (position, &first) in all.iter().enumerate().take(MAX_PAIRED) {
            groups.extend(all[..position].iter().map(|&second| vec![second, first]));
        }
        for size in [2, 3] {
            groups.extend(by_pool_and_zone.values().flat_map(|list| list.windows(size)).map(<[usize]>::to_vec));
        }
        if self.search.accepted().in_steps {
            // These must fit one node, which runs of like nodes often do where a run from the start does not.
            let most_wasteful = &all[..all.len().min(MAX_GROUP_NODES)];
            groups
                .extend((3..=most_wasteful.len()).flat_map(|size| most_wasteful.windows(size)).map(<[usize]>::to_vec));
        }
        let mut seen = BTreeSet::new();
        groups.retain(|group| group.len() > 1 && seen.insert(group.clone()));
        groups
    }

    /// Takes candidates off the front of the list while there are steps left.
    fn improve_and_move_each(&mut self, singles: &mut Vec<usize>, ranked: &[usize], step_limit: u64) {
        while !singles.is_empty() && self.search.steps() < step_limit {
            self.improve_and_move(vec![singles.remove(0)], ranked, step_limit);
        }
    }

    /// Adds and drops nodes while that raises the group's surplus, and makes the result a move.
    fn improve_and_move(&mut self, group: Vec<usize>, ranked: &[usize], step_limit: u64) {
        let Some(original) = self.estimate(group.clone(), 0) else {
            if let [single] = group[..] {
                self.try_without_estimate(single);
            }
            return;
        };
        let mut best = self.pruned(original.clone());
        let movable = ranked.iter().copied().filter(|it| self.search.may_move(&[*it]));
        for addition in movable.take(MAX_ADDITIONS).collect::<Vec<_>>() {
            if !best.group.contains(&addition) && self.search.steps() < step_limit {
                best = self.estimate([&best.group[..], &[addition]].concat(), best.surplus()).unwrap_or(best);
            }
        }
        let best = self.pruned(best);
        if !self.try_move(&best.group, Some(&best.estimate.fleet)) && best.group != original.group {
            self.try_move(&original.group, Some(&original.estimate.fleet));
        }
    }

    /// Leaves out each member that the others are better off without.
    fn pruned(&mut self, mut paying: PayingGroup<'a>) -> PayingGroup<'a> {
        for position in (0..paying.group.len()).rev() {
            if paying.group.len() > 1 {
                paying = self.estimate(without(&paying.group, position), paying.surplus() - 1).unwrap_or(paying);
            }
        }
        paying
    }

    fn estimate(&mut self, group: Vec<usize>, min_surplus: i64) -> Option<PayingGroup<'a>> {
        let table = self.search.candidates();
        let max_surplus = group.iter().map(|&it| table[it].candidate.max_surplus()).fold(0, i64::saturating_add);
        let too_large = group.len() > MAX_GROUP_NODES || (group.len() > 1 && table.pod_count(&group) > MAX_GROUP_PODS);
        if group.is_empty() || too_large || max_surplus <= min_surplus || !self.search.may_move(&group) {
            return None;
        }
        let accepted = self.search.accepted();
        let in_steps = accepted.in_steps;
        if in_steps && group.len() <= accepted.allowance(table[group[0]].pool_name()) {
            return None;
        }
        let estimate = self.search.estimate(&group, min_surplus);
        if let (&[single], 0) = (&group[..], min_surplus) {
            self.blockers[single] = estimate.as_ref().err().cloned();
        }
        let launches = if in_steps { 1..=1 } else { 0..=MAX_LAUNCHES };
        let estimate = estimate.ok().filter(|it| group.len() == 1 || launches.contains(&it.fleet.len()))?;
        Some(PayingGroup { group, estimate })
    }

    /// Returns whether a move was accepted.
    fn try_move(&mut self, group: &[usize], estimated: Option<&[EstimatedNode<'a>]>) -> bool {
        match self.search.build_move(group, estimated) {
            Ok(proposal) => {
                self.search.accept(group, proposal);
                true
            }
            Err(blocker) => {
                if let [single] = *group {
                    self.blockers[single] = Some(blocker);
                }
                false
            }
        }
    }

    /// Why a candidate stays. It is judged alone, and also without limits where those may be the cause.
    fn why_kept(&mut self, candidate: usize, unlimited: &mut Option<NodeEstimator<'a>>) -> ConsolidationBlocker {
        let search = &mut *self.search;
        let blocker = match self.blockers[candidate].take().or_else(|| search.estimate(&[candidate], 0).err()) {
            Some(blocker) => blocker,
            None if search.accepted().receives_pods(search.candidates()[candidate].node) => {
                return ConsolidationBlocker::ReceivesPods;
            }
            None if search.may_move(&[candidate]) => return ConsolidationBlocker::Deferred,
            None => return ConsolidationBlocker::Budget { pool: search.candidates()[candidate].pool_name().clone() },
        };
        if search.is_covered(candidate) && blocker.cause() == KeepCause::Saving {
            return ConsolidationBlocker::Covered;
        }
        if !search.has_limits() {
            return blocker;
        }
        let unlimited = unlimited.get_or_insert_with(|| search.unlimited_estimator());
        let without_limits = search.estimate_with(Some(unlimited), &[candidate], 0);
        search.select_estimator(&[candidate]);
        match (without_limits, blocker) {
            (Ok(estimate), blocker) => search
                .estimator()
                .exceeded_limit(&estimate.fleet)
                .map_or(blocker, |reason| ConsolidationBlocker::Limit { reason }),
            (
                Err(saving @ ConsolidationBlocker::SavesTooLittle { .. }),
                ConsolidationBlocker::PodStranded { .. } | ConsolidationBlocker::PodFitsNowhere { .. },
            ) => saving,
            (Err(_), blocker) => blocker,
        }
    }
}

fn without(group: &[usize], position: usize) -> Vec<usize> {
    [&group[..position], &group[position + 1..]].concat()
}
