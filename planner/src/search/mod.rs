//! The search for nodes to remove or replace. `docs/internals/packing.md` describes the method.
//!
//! A *move* replaces a *group* of candidate nodes with a *fleet* of new ones, which may be empty. A pod is *stranded*
//! if it fits on paper, but kube-scheduler leaves it without a node. A move is made in four steps:
//!
//! 1. [`consolidate`], [`replace`] or [`merge`] chooses a group.
//! 2. [`move_estimate`] quickly finds a fleet that strands none of its pods in the [`simulation`].
//! 3. [`move_builder`] has the planner place every pod under every rule, and simulates and prices the result again.
//! 4. [`accepted`] records the move, so that later ones count with it.
//!
//! [`coordinator`] owns the parts that these steps use. A node that is in no move gets a [`ConsolidationBlocker`].

mod accepted;

mod candidate;
mod candidate_table;
mod consolidate;
mod coordinator;
mod cost_model;
mod drain_checks;
mod estimator_cache;
mod first_step;
mod fleet;
mod merge;
mod move_builder;
mod move_estimate;
mod node_estimator;
mod payback;
mod payback_time;
mod pending;
mod pod_classes;
mod replace;
mod selection;
mod simulation;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tenon_model::reasons::{ConsolidationBlocker, NoNodeForPod};
use tenon_model::{ClusterView, KeptNode, Name, NodePool, Object, SearchGoal, SearchRequest, SearchResult};

use self::coordinator::MoveSearch;
use self::cost_model::CostModel;
use self::pod_classes::SimulatedClasses;
use self::selection::CandidateSelection;
use crate::context::SchedulingContext;
use crate::devices::CountedView;
use crate::templates::NodeTemplates;

/// The planner is asked for at most this many classes why their pods fit nowhere.
const MAX_EXPLANATIONS: usize = 32;

/// Finds moves that reach the request's goal, and says why the other nodes that it looked at stay.
pub fn search(view: &ClusterView, request: &SearchRequest) -> SearchResult {
    let counted = CountedView::for_search(view, request);
    counted.finish_search(search_counted(&counted.view, request))
}

fn search_counted(view: &ClusterView, request: &SearchRequest) -> SearchResult {
    let mut view =
        if request.goal == SearchGoal::Shrink { without_growth(view, &request.candidates) } else { view.clone() };
    if request.goal == SearchGoal::Save {
        // A saving is no reason to move pods to where they are likely to be interrupted.
        view.unavailable.extend(view.often_interrupted.clone());
    }
    let view = &view;
    let costs = CostModel::new(view, request);
    let selection = CandidateSelection::new(view, request, &costs);
    let mut result = SearchResult {
        moves: Vec::new(),
        kept: selection.ineligible.iter().map(|(claim, blocker)| kept(claim, blocker)).collect(),
        cursor: selection.next.clone(),
    };
    if selection.candidates.is_empty() {
        return result;
    }
    let context = SchedulingContext::new(view);
    let classes = SimulatedClasses::new(&context, &selection.candidates);
    let templates = NodeTemplates::new(&context, &classes.all);
    let mut search = MoveSearch::new(request, &selection.candidates, costs, &context, &classes, &templates);

    let (unreached, mut blockers) = match request.goal {
        SearchGoal::Save => consolidate::run(&mut search, &selection),
        SearchGoal::Replace | SearchGoal::Shrink => replace::run(&mut search, request.terminate_first),
    };
    explain_unplaced_pods(&mut search, &mut blockers);
    result.cursor = unreached.map(|it| selection.candidates[it].claim().clone()).or(result.cursor);
    result.kept.extend(blockers.iter().map(|(it, blocker)| kept(selection.candidates[*it].claim(), blocker)));
    result.moves = search.into_moves();
    result
}

fn kept(claim: &Name, blocker: &ConsolidationBlocker) -> KeptNode {
    KeptNode { claim: claim.clone(), cause: blocker.cause(), reason: blocker.clone() }
}

/// The view in which the pools of these claims can launch nothing.
fn without_growth(view: &ClusterView, claims: &[Name]) -> ClusterView {
    let pools: BTreeSet<_> = claims.iter().filter_map(|claim| view.host_of_claim(claim)?.pool()).collect();
    let mut capped = view.clone();
    for mut pool in pools.into_iter().filter_map(|name| view.pools.get(name)).map(|pool| NodePool::clone(pool)) {
        pool.limits.insert(NodePool::NODES.into(), 0);
        capped.put(Object::Pool(Arc::new(pool)));
    }
    capped
}

/// Fills in why pods fit nowhere. That takes a plan, so it is put off until a blocker is known to be reported.
fn explain_unplaced_pods(search: &mut MoveSearch, blockers: &mut [(usize, ConsolidationBlocker)]) {
    let mut by_class = BTreeMap::<_, NoNodeForPod>::new();
    for (candidate, blocker) in blockers {
        if let ConsolidationBlocker::PodFitsNowhere { pod, reason: reason @ NoNodeForPod::Unexplained } = blocker {
            let class = search.moving_pods(*candidate).find(|it| it.pod.name == *pod).map(|it| it.class);
            if by_class.len() < MAX_EXPLANATIONS || by_class.contains_key(&class) {
                *reason = by_class.entry(class).or_insert_with(|| search.builder().why_unplaced(pod)).clone();
            }
        }
    }
}
