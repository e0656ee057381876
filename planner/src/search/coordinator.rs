//! Owns the parts of one search, and lends each step the ones that it needs.

use std::collections::{BTreeMap, BTreeSet};

use tenon_model::reasons::ConsolidationBlocker;
use tenon_model::{Host, Move, Name, SearchGoal, SearchRequest};

use super::accepted::AcceptedMoves;
use super::candidate::MoveCandidate;
use super::candidate_table::CandidateTable;
use super::cost_model::CostModel;
use super::drain_checks::DrainChecks;
use super::estimator_cache::EstimatorCache;
use super::first_step::keep_first_step;
use super::fleet::EstimatedNode;
use super::move_builder::{MoveBuilder, ProposedMove};
use super::move_estimate::{MoveEstimate, MoveEstimator};
use super::node_estimator::NodeEstimator;
use super::pending::{PendingClass, place_waiting_pods};
use super::pod_classes::SimulatedClasses;
use super::simulation::{MovingPod, Simulation};
use crate::context::SchedulingContext;
use crate::templates::NodeTemplates;

pub struct MoveSearch<'a> {
    request: &'a SearchRequest,
    templates: &'a NodeTemplates<'a>,
    candidates: CandidateTable<'a>,
    costs: CostModel<'a>,
    simulation: Simulation<'a>,
    estimators: EstimatorCache<'a>,
    checks: DrainChecks<'a>,
    pending: Vec<PendingClass<'a>>,
    accepted: AcceptedMoves<'a>,
}

impl<'a> MoveSearch<'a> {
    pub fn new(
        request: &'a SearchRequest,
        candidates: &'a [MoveCandidate<'a>],
        costs: CostModel<'a>,
        context: &'a SchedulingContext<'a>,
        classes: &'a SimulatedClasses<'a>,
        templates: &'a NodeTemplates<'a>,
    ) -> Self {
        let closed = closed_claims(request, candidates);
        let empty_cost = |host: &Host| {
            let takes_pods = host.is_initialized() && !host.is_leaving() && !host.is_out_of_service();
            let is_closed = (host.is_drifted() && request.goal == SearchGoal::Replace)
                || (host.claim.is_some() && closed.contains(host.id.name()));
            (takes_pods && !is_closed).then(|| costs.empty_cost(host))
        };
        let mut simulation = Simulation::new(context, &classes.all, empty_cost);
        let estimators = EstimatorCache::new(&simulation, templates, request.goal);
        estimators.current().add_launchable_domains(&mut simulation);
        let candidates = CandidateTable::new(candidates, classes, &mut simulation);
        let mut accepted = AcceptedMoves::new(context.view, request);
        let pending = place_waiting_pods(classes, &mut simulation, &mut accepted);
        let checks = DrainChecks::new(request.goal, classes, &mut simulation);
        let mut search =
            Self { request, templates, candidates, costs, simulation, estimators, checks, pending, accepted };
        search.compare_prices();
        // Setting up does not count against the search's steps.
        search.simulation.steps = 0;
        search
    }

    /// Finds each candidate's premium, and whether it is overpriced.
    fn compare_prices(&mut self) {
        let spot_to_spot = self.accepted.view().settings.gates.spot_to_spot;
        for index in self.candidates.indices() {
            let candidate = self.candidates[index].candidate;
            candidate.premium.set(self.estimator().premium_of_candidate(candidate));
            let may_take_spot = spot_to_spot || !candidate.is_spot;
            if !may_take_spot && !self.has_limits() && !self.accepted.view().commitments.any_in_force() {
                continue;
            }
            self.select_estimator(&[index]);
            let classes: Vec<_> = self.moving_pods(index).map(|it| it.class).collect();
            let (estimator, zone) = (self.estimator(), self.candidates[index].zone);
            if estimator.has_cheaper_equivalent(&classes, &candidate.room(), zone, candidate.cost, may_take_spot)
                || estimator.has_spare_for(&classes, candidate)
            {
                candidate.mark_overpriced();
            }
        }
    }

    pub fn goal(&self) -> SearchGoal {
        self.request.goal
    }

    /// Whether commitments cover all of a candidate's instance.
    pub fn is_covered(&self, candidate: usize) -> bool {
        self.costs.is_covered(self.candidates[candidate].candidate)
    }

    pub fn has_limits(&self) -> bool {
        !self.templates.limits.is_empty()
    }

    pub fn candidates(&self) -> &CandidateTable<'a> {
        &self.candidates
    }

    pub fn moving_pods(&self, candidate: usize) -> impl Iterator<Item = MovingPod<'a>> {
        self.candidates[candidate].moving_pods.iter().map(|&it| self.simulation.moving_pod(it))
    }

    pub fn simulation(&self) -> &Simulation<'a> {
        &self.simulation
    }

    pub fn pending(&self) -> &[PendingClass<'a>] {
        &self.pending
    }

    pub fn accepted(&self) -> &AcceptedMoves<'a> {
        &self.accepted
    }

    pub fn into_moves(self) -> Vec<Move> {
        self.accepted.into_moves()
    }

    pub fn steps(&self) -> u64 {
        self.simulation.steps
    }

    pub fn add_steps(&mut self, steps: u64) {
        self.simulation.steps += steps;
    }

    pub fn may_move(&self, group: &[usize]) -> bool {
        self.accepted.allows(&self.candidates, group)
    }

    /// Keeps the pods of other nodes off this candidate for the rest of the search.
    pub fn close(&mut self, candidate: usize) {
        self.simulation.nodes.close(self.candidates[candidate].node);
    }

    /// The estimator for the group that was last selected.
    pub fn estimator(&self) -> &NodeEstimator<'a> {
        self.estimators.current()
    }

    pub fn select_estimator(&mut self, group: &[usize]) {
        let members = self.candidates.members(group);
        self.estimators.select(&mut self.simulation, &members);
        let returning = if self.goal() == SearchGoal::Save { &members[..] } else { &[] };
        self.estimators.current_mut().set_group(returning, self.costs.bill_without(&members));
    }

    pub fn unlimited_estimator(&self) -> NodeEstimator<'a> {
        NodeEstimator::new(&self.simulation, self.templates, None)
    }

    /// The cheapest fleet for the group that strands no pod and leaves a surplus above `min_surplus`.
    pub fn estimate(&mut self, group: &[usize], min_surplus: i64) -> Result<MoveEstimate<'a>, ConsolidationBlocker> {
        self.estimate_with(None, group, min_surplus)
    }

    /// As [`Self::estimate`], with another estimator than the one that the limits give the group.
    pub fn estimate_with(
        &mut self,
        estimator: Option<&NodeEstimator<'a>>,
        group: &[usize],
        min_surplus: i64,
    ) -> Result<MoveEstimate<'a>, ConsolidationBlocker> {
        if let Some(blocker) = group.iter().find_map(|&it| self.candidates[it].unplannable.clone()) {
            return Err(blocker);
        }
        if estimator.is_none() {
            self.select_estimator(group);
        }
        let Self { simulation, estimators, checks, costs, candidates, .. } = self;
        let estimator = estimator.unwrap_or(estimators.current());
        MoveEstimator { simulation, estimator, checks, costs }.estimate(candidates, group, min_surplus)
    }

    pub fn builder(&mut self) -> MoveBuilder<'_, 'a> {
        let Self { request, templates, candidates, costs, simulation, estimators, checks, pending, accepted } = self;
        MoveBuilder { request, templates, candidates, costs, simulation, estimators, checks, pending, accepted }
    }

    /// See [`MoveBuilder::build`].
    pub fn build_move(
        &mut self,
        group: &[usize],
        estimated: Option<&[EstimatedNode<'a>]>,
    ) -> Result<ProposedMove<'a>, ConsolidationBlocker> {
        self.select_estimator(group);
        let mut proposal = self.builder().build(group, estimated)?;
        if self.accepted.in_steps {
            let members = self.candidates.members(group);
            keep_first_step(&mut proposal.movement, &members, self.accepted.allowance(&members[0].pool.meta.name))?;
        }
        Ok(proposal)
    }

    /// Whether some pods have preferences that a move must not leave worse off.
    pub fn keeps_preferences(&self) -> bool {
        self.checks.keeps_preferences && !self.simulation.preferences().is_empty()
    }

    pub fn without_preferences<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let before = std::mem::replace(&mut self.checks.keeps_preferences, false);
        let result = work(self);
        self.checks.keeps_preferences = before;
        result
    }

    /// While this is set, a group may exceed its pool's allowance, and only becomes a merge in steps.
    pub fn set_in_steps(&mut self, in_steps: bool) {
        self.accepted.in_steps = in_steps;
    }

    /// Adds the move to the result, and carries it out in the simulation, so that later moves count with it.
    pub fn accept(&mut self, group: &[usize], ProposedMove { movement, fleet, .. }: ProposedMove<'a>) {
        let drain = self.candidates.drain(group, &self.simulation, self.estimators.current());
        drain.evict(&mut self.simulation);
        drain.schedule(&mut self.simulation, &fleet, 0);
        let simulated = self.simulation.commit_bindings().into_iter().map(|binding| binding.node);
        let planned = movement.existing.iter().filter_map(|(id, _)| self.accepted.view().hosts.get(id));
        let receiving = simulated.chain(planned.map(|host| self.simulation.nodes.index_of(host))).collect();

        self.estimators.count_move(&self.candidates.members(&group[..movement.claims.len()]), &fleet);
        self.costs.count_move(&self.candidates.members(group), &fleet);
        group.iter().for_each(|&member| self.costs.add_nodes(self.candidates[member].pool_name(), -1));
        movement.nodes.iter().for_each(|node| self.costs.add_nodes(&node.pool, 1));
        self.accepted.add(&self.candidates, group, movement, receiving);
    }
}

/// The claims that take no pods, because they are within `consolidateAfter` or about to go themselves.
fn closed_claims<'a>(request: &'a SearchRequest, candidates: &'a [MoveCandidate]) -> BTreeSet<&'a Name> {
    let mut left: BTreeMap<_, _> = request.allowances.iter().map(|(pool, nodes)| (pool, *nodes)).collect();
    let is_within_budget = |it: &&MoveCandidate| {
        left.get_mut(&it.pool.meta.name).filter(|left| **left > 0).map(|left| *left -= 1).is_some()
    };
    match request.goal {
        SearchGoal::Save => request.unsettled.iter().collect(),
        SearchGoal::Replace => request.candidates.iter().collect(),
        SearchGoal::Shrink => candidates.iter().filter(is_within_budget).map(MoveCandidate::claim).collect(),
    }
}
