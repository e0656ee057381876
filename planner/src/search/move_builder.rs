//! Turns an estimate into a move: the planner places every pod and writes the claims, and the result is simulated
//! again.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use tenon_model::reasons::{ConsolidationBlocker, MinimumNotKept, NoNodeForPod, NoRoomForReplacement};
use tenon_model::{
    CapacityType, ClusterView, Host, Meta, Money, Move, Name, NodeClaim, Object, ObjectName, Plan, PlannedNode, Pod,
    SearchGoal, SearchRequest, keys,
};

use super::accepted::AcceptedMoves;
use super::candidate::MoveCandidate;
use super::candidate_table::CandidateTable;
use super::cost_model::CostModel;
use super::drain_checks::{DrainChecks, FleetFailure};
use super::estimator_cache::EstimatorCache;
use super::fleet::{self, EstimatedNode};
use super::payback::surplus;
use super::pending::PendingClass;
use super::simulation::{ORDERS, SimulatedDrain, Simulation};
use crate::plan::{self, Destination, PlacementHint, Relocation};
use crate::templates::NodeTemplates;

/// A plan takes about as long as this many steps, and as many again for each thousand hosts.
const PLAN_STEPS: u64 = 500_000;

/// A move that keeps every rule.
pub struct ProposedMove<'a> {
    pub movement: Move,
    pub fleet: Vec<EstimatedNode<'a>>,
    /// Whether it passed in the simulation too. A node that must go is replaced even if it did not.
    pub passes_simulation: bool,
}

/// How the nodes that a move removes count against limits and maximums.
#[derive(Clone, Copy, PartialEq, Eq)]
enum OldNodes {
    Counted,
    /// Only those of static pools count.
    Uncounted,
    /// Their claims are deleted before anything is launched.
    DeletedFirst,
}

/// What building a move reads. It leaves the simulation as it found it.
pub struct MoveBuilder<'s, 'a> {
    pub simulation: &'s mut Simulation<'a>,
    pub request: &'a SearchRequest,
    pub templates: &'a NodeTemplates<'a>,
    pub candidates: &'s CandidateTable<'a>,
    pub estimators: &'s EstimatorCache<'a>,
    pub checks: &'s DrainChecks<'a>,
    pub costs: &'s CostModel<'a>,
    pub accepted: &'s AcceptedMoves<'a>,
    pub pending: &'s [PendingClass<'a>],
}

impl<'a> MoveBuilder<'_, 'a> {
    /// The best of three moves: with the estimated fleet, with the planner's fleet for the pods that no host takes, and
    /// with its fleet for all of the pods.
    pub fn build(
        &mut self,
        group: &[usize],
        estimated: Option<&[EstimatedNode<'a>]>,
    ) -> Result<ProposedMove<'a>, ConsolidationBlocker> {
        let (members, drain) = (self.candidates.members(group), self.drain(group));
        drain.evict(self.simulation);
        let mut outcomes = Vec::new();
        if let Some(fleet) = estimated {
            let hints = self.hints(&drain, fleet);
            outcomes.push(self.propose(&members, &drain, &hints));
        }
        if !outcomes.iter().flatten().any(|it| it.passes_simulation && it.fleet.is_empty()) {
            let hints = self.hints(&drain, &[]);
            outcomes.push(self.propose(&members, &drain, &hints));
            outcomes.extend((!hints.is_empty()).then(|| self.propose(&members, &drain, &[])));
        }
        drain.undo(self.simulation);
        let rank = |outcome: &Result<ProposedMove<'a>, ConsolidationBlocker>| {
            let Ok(ProposedMove { movement, fleet, passes_simulation }) = outcome else { return (2, 0, 0) };
            let placed = movement.nodes.iter().map(|it| &it.pods).chain(movement.existing.iter().map(|it| &it.1));
            let net = self.costs.savings(&members, &[]) - self.costs.savings(&members, fleet);
            let cost =
                movement.payback.as_ref().map_or(net, |it| Money(-surplus(it))) + fleet::prepaid_cost(fleet, net);
            (i32::from(!passes_simulation), -(placed.flatten().count() as i64), cost.0)
        };
        outcomes.into_iter().min_by_key(rank).unwrap_or(Err(ConsolidationBlocker::ReceivesPods))
    }

    /// The move that would be possible if the node were deleted before its replacement is launched.
    pub fn build_delete_first(&mut self, candidate: usize) -> Option<ProposedMove<'a>> {
        let (members, drain) = (self.candidates.members(&[candidate]), self.drain(&[candidate]));
        drain.evict(self.simulation);
        let hints = self.hints(&drain, &[]);
        drain.undo(self.simulation);
        let plan = self.plan(&members, &hints, OldNodes::DeletedFirst, &[]).ok()?;
        self.check_complete(&plan).ok()?;
        let movement =
            Move { claims: claims(&members), existing: plan.existing, delete_first: true, ..Move::default() };
        Some(ProposedMove { movement, fleet: Vec::new(), passes_simulation: false })
    }

    /// The move that replaces the group with one node, which also has room for the `pending` pods.
    pub fn build_merge(
        &mut self,
        group: &[usize],
        node: &EstimatedNode<'a>,
        pending: &[&'a Pod],
    ) -> Option<ProposedMove<'a>> {
        let (members, drain) = (self.candidates.members(group), self.drain(group));
        let hints = [PlacementHint { place: node.destination(), pods: pod_names(&members, pending) }];
        let mut plan = self.plan(&members, &hints, OldNodes::Uncounted, pending).ok()?;
        if self.check_complete(&plan).is_err() || self.exceeded_maximum(&plan).is_some() || plan.nodes.len() != 1 {
            return None;
        }
        let fleet = self.fleet_of(&plan, &drain)?;
        drain.evict(self.simulation);
        let worsened = self.worsened_preference(&drain, &plan, &fleet);
        drain.undo(self.simulation);

        let is_allowed = |count: &usize| self.accepted.allows(self.candidates, &group[..*count]);
        let (first, later) = members.split_at((1..=group.len()).take_while(is_allowed).last()?);
        plan.nodes[0].pods.retain(|name| first.iter().flat_map(|it| &it.pods).any(|pod| pod.name == *name));
        let movement = Move { claims: claims(first), later: claims(later), nodes: plan.nodes, ..Move::default() };
        worsened.is_none().then_some(ProposedMove { movement, fleet, passes_simulation: true })
    }

    /// Why no pool would launch a node for this pod.
    pub fn why_unplaced(&mut self, pod: &ObjectName) -> NoNodeForPod {
        self.simulation.steps += PLAN_STEPS;
        let plan = plan::relocate(self.accepted.view(), std::slice::from_ref(pod), &Relocation::default());
        let left = plan.unwrap_or_default().unschedulable.into_iter().next();
        left.map_or(NoNodeForPod::BesideOtherPods, |it| NoNodeForPod::Unschedulable { reason: it.reason })
    }

    fn consolidates(&self) -> bool {
        self.request.goal == SearchGoal::Save
    }

    fn drain(&self, group: &[usize]) -> SimulatedDrain {
        self.candidates.drain(group, self.simulation, self.estimators.current())
    }

    /// Where the evicted pods go with this fleet, in the order that makes most use of it.
    fn hints(&mut self, drain: &SimulatedDrain, fleet: &[EstimatedNode<'a>]) -> Vec<PlacementHint> {
        let first_new = self.simulation.nodes.count();
        let pods_by_node = |order| {
            drain.schedule(self.simulation, fleet, order);
            let mut pods = BTreeMap::<usize, Vec<ObjectName>>::new();
            for binding in self.simulation.bindings() {
                let name = binding.moving_pod.map(|it| self.simulation.moving_pod(it).pod.name.clone());
                pods.entry(binding.node).or_default().extend(name);
            }
            self.simulation.roll_back(fleet.len());
            pods
        };
        let outcomes = (0..if fleet.is_empty() { 1 } else { ORDERS }).rev().map(pods_by_node);
        let best = outcomes.max_by_key(|pods| (pods.values().flatten().count(), pods.range(first_new..).count()));
        let destination = |node: usize| match node.checked_sub(first_new) {
            Some(new) => Some(fleet[new].destination()),
            None => self.simulation.nodes.host_at(node).cloned().map(Destination::Host),
        };
        best.into_iter()
            .flatten()
            .filter_map(|(node, pods)| Some(PlacementHint { place: destination(node)?, pods }))
            .collect()
    }

    /// Plans the move, and then simulates and prices the plan.
    fn propose(
        &mut self,
        group: &[&MoveCandidate<'a>],
        drain: &SimulatedDrain,
        hints: &[PlacementHint],
    ) -> Result<ProposedMove<'a>, ConsolidationBlocker> {
        let plan = self.plan_within_limits(group, hints)?;
        self.check_complete(&plan)?;
        let fleet = self.fleet_of(&plan, drain);
        let simulated = match &fleet {
            Some(fleet) => self.simulate(drain, &plan, fleet),
            None => Err(ConsolidationBlocker::ReplacementNotSimulated),
        };
        let mut movement =
            Move { claims: claims(group), nodes: plan.nodes, existing: plan.existing, ..Move::default() };
        let (fleet, passes_simulation) = (fleet.unwrap_or_default(), simulated.is_ok());
        if self.consolidates() {
            let evaluate = |empty_cost| self.costs.evaluate(self.estimators.current(), group, &fleet, empty_cost, 0);
            // Too small a saving is the more useful reason, so it is tested first.
            evaluate(Money(0))?;
            let nodes = &self.simulation.nodes;
            let planned: Vec<_> =
                movement.existing.iter().filter_map(|(id, _)| self.accepted.view().hosts.get(id)).collect();
            self.costs.check_unreadable_commitment(group, planned.iter().map(|it| self.costs.instance_of(it)))?;
            let empty_cost = simulated?.max(planned.iter().map(|host| nodes[nodes.index_of(host)].empty_cost).sum());
            movement.payback = Some(evaluate(empty_cost)?);
        }
        Ok(ProposedMove { movement, fleet, passes_simulation })
    }

    /// A plan that keeps the limits without the group, and the maximums with it.
    fn plan_within_limits(
        &mut self,
        group: &[&MoveCandidate<'a>],
        hints: &[PlacementHint],
    ) -> Result<Plan, ConsolidationBlocker> {
        // The nodes of later steps stay for a while, so a merge in steps must fit beside them.
        if !self.templates.limits.is_empty() && self.request.goal != SearchGoal::Shrink && !self.accepted.in_steps {
            let plan = self.plan(group, hints, OldNodes::Uncounted, &[])?;
            match self.exceeded_maximum(&plan) {
                None => return Ok(plan),
                Some(blocker) if self.consolidates() => return Err(blocker),
                // A node that must go may have its replacement in another pool.
                Some(_) => {}
            }
        }
        self.plan(group, hints, OldNodes::Counted, &[])
    }

    /// The planner's answer for the group's pods. With `pending` pods as well, the price is not capped.
    fn plan(
        &mut self,
        group: &[&MoveCandidate<'a>],
        hints: &[PlacementHint],
        old: OldNodes,
        pending: &[&'a Pod],
    ) -> Result<Plan, ConsolidationBlocker> {
        let mut view = self.accepted.view().clone();
        for candidate in group {
            view.set_disrupting(candidate.claim(), true);
            let counts = old == OldNodes::Counted || (old == OldNodes::Uncounted && candidate.pool.replicas.is_some());
            if let Some(claim) = candidate.host.claim.as_deref().filter(|_| !counts) {
                let mut meta = Meta { deleted: Some(self.request.now), ..claim.meta.clone() };
                meta.labels.remove(keys::NODE_POOL);
                if old == OldNodes::DeletedFirst {
                    meta.labels.remove(keys::RESERVATION_ID);
                    leave_reservation(&mut view, candidate.host);
                }
                view.put(Object::Claim(Arc::new(NodeClaim { meta, ..claim.clone() })));
            }
        }
        let required =
            self.costs.required_replacements(group).into_iter().filter(|_| self.request.goal != SearchGoal::Shrink);
        let relocation = Relocation {
            hints: hints.to_vec(),
            floors: required.map(|(pool, nodes)| (pool.meta.name.clone(), nodes)).collect(),
            below: (self.consolidates() && pending.is_empty()).then(|| self.costs.savings(group, &[])),
            spot_nodes: if group.iter().all(|it| it.is_spot) { group.len() } else { 0 },
        };
        self.simulation.steps += PLAN_STEPS + PLAN_STEPS * view.hosts.len() as u64 / 1000;
        plan::relocate(&view, &pod_names(group, pending), &relocation)
            .map_err(|failure| ConsolidationBlocker::TooFewInstanceTypes { failure })
    }

    /// Fails if the plan leaves something undone that the goal needs.
    fn check_complete(&self, plan: &Plan) -> Result<(), ConsolidationBlocker> {
        // This comes first, because a minimum that cannot be met is also why pods have no node.
        if let Some((pool, reason)) = plan.unmet_floors.first() {
            let reason = MinimumNotKept::Unschedulable { reason: reason.clone() };
            return Err(ConsolidationBlocker::PoolMinimum { pool: pool.clone(), reason });
        }
        let left = plan.unschedulable.first().filter(|_| self.request.goal != SearchGoal::Shrink);
        let blocker = left.and_then(|it| {
            let reason = NoNodeForPod::Unschedulable { reason: it.reason.clone() };
            Some(ConsolidationBlocker::PodFitsNowhere { pod: it.pods.first()?.clone(), reason })
        });
        blocker.map_or(Ok(()), Err)
    }

    /// The `maxReplicas` that the plan would exceed. Unlike a limit, that counts the old nodes beside the new.
    fn exceeded_maximum(&self, plan: &Plan) -> Option<ConsolidationBlocker> {
        let view = self.accepted.view();
        plan.nodes.iter().filter_map(|node| view.pools.get(&node.pool)).find_map(|pool| {
            let (name, max) = (&pool.meta.name, view.max_replicas(pool)?);
            let running = view.pool_usage().get(name).map_or(0, |usage| usage.nodes as usize);
            (running + plan.nodes.iter().filter(|node| node.pool == *name).count() > max as usize).then(|| {
                ConsolidationBlocker::Limit { reason: NoRoomForReplacement::MaxReplicas { pool: name.clone(), max } }
            })
        })
    }

    /// The plan's new nodes, as the simulation takes them.
    fn fleet_of(&self, plan: &Plan, drain: &SimulatedDrain) -> Option<Vec<EstimatedNode<'a>>> {
        let pods = drain.pods.iter().map(|&it| self.simulation.moving_pod(it));
        let class_of: HashMap<_, _> = pods.map(|it| (&it.pod.name, it.class)).collect();
        let estimated = |node: &PlannedNode| {
            let is_reserved = node.offering.capacity_type == CapacityType::Reserved;
            let reservation = node.machine.labels.get(keys::RESERVATION_ID).filter(|_| is_reserved);
            let (template, offer) = self.templates.find(&node.labels, &node.offering, reservation)?;
            let pod_counts = node.pods.iter().filter_map(|pod| Some((*class_of.get(pod)?, 1))).collect();
            Some(EstimatedNode { template: &self.templates[template], offer, pod_counts })
        };
        plan.nodes.iter().map(estimated).collect()
    }

    /// Returns the cost of the empty hosts that the evicted pods may keep alive.
    fn simulate(
        &mut self,
        drain: &SimulatedDrain,
        plan: &Plan,
        fleet: &[EstimatedNode<'a>],
    ) -> Result<Money, ConsolidationBlocker> {
        let checked = self.checks.check_fleet(self.simulation, self.estimators.current(), drain, fleet, 0..ORDERS);
        let empty_cost = checked.map_err(FleetFailure::into_blocker)?;
        let blocker = self.consolidates().then(|| self.taken_by_pending_pods(fleet)).flatten();
        blocker.or_else(|| self.worsened_preference(drain, plan, fleet)).map_or(Ok(empty_cost), Err)
    }

    /// A replacement that pending pods fill would leave its pool over a limit, with the old nodes still needed.
    fn taken_by_pending_pods(&mut self, fleet: &[EstimatedNode<'a>]) -> Option<ConsolidationBlocker> {
        let mut planned_usage = self.estimators.used().clone();
        fleet.iter().for_each(|it| planned_usage.charge(self.templates, it.template, it.offer, 1));
        let limit = planned_usage.overdrawn(self.templates).filter(|_| !self.pending.is_empty())?;
        let simulation = &mut *self.simulation;
        let new_nodes: Vec<_> = fleet.iter().map(|it| simulation.nodes.launch(it.template, it.offer)).collect();
        let takes_room = |PendingClass { class, pods }: &&PendingClass| {
            simulation.refresh(*class);
            new_nodes.iter().any(|node| simulation.pods_fitting(*node, *class, pods.first().copied(), false) > 0)
        };
        let pod = self.pending.iter().find(takes_room).and_then(|it| it.pods.first());
        simulation.nodes.remove_last(fleet.len());
        let reason = NoRoomForReplacement::TakenByPendingPod { limit: Box::new(limit), pod: pod?.name.clone() };
        Some(ConsolidationBlocker::Limit { reason })
    }

    /// The preference that would be worse off if the evicted pods went where the plan puts them.
    fn worsened_preference(
        &mut self,
        drain: &SimulatedDrain,
        plan: &Plan,
        fleet: &[EstimatedNode<'a>],
    ) -> Option<ConsolidationBlocker> {
        let nodes = &mut self.simulation.nodes;
        let hosts = plan.existing.iter().filter_map(|(id, pods)| Some((self.accepted.view().hosts.get(id)?, pods)));
        let mut planned: Vec<_> = hosts.map(|(host, pods)| (nodes.index_of(host), pods)).collect();
        planned
            .extend(fleet.iter().zip(&plan.nodes).map(|(it, node)| (nodes.launch(it.template, it.offer), &node.pods)));
        let node_of: HashMap<_, _> =
            planned.iter().flat_map(|(node, pods)| pods.iter().map(move |pod| (pod, *node))).collect();
        for &pod in &drain.pods {
            if let Some(&node) = node_of.get(&self.simulation.moving_pod(pod).pod.name) {
                self.simulation.bind_moving_pod(pod, node);
            }
        }
        let worsened = self.checks.worsened_preference(self.simulation);
        self.simulation.roll_back(fleet.len());
        worsened.map(|(blocker, _)| blocker)
    }
}

/// A reservation's slots are counted by the labels of Nodes.
fn leave_reservation(view: &mut ClusterView, host: &Host) {
    if let Some(mut node) = host.node.clone().filter(|node| node.meta.labels.contains_key(keys::RESERVATION_ID)) {
        Arc::make_mut(&mut node).meta.labels.remove(keys::RESERVATION_ID);
        view.put(Object::Node(node));
    }
}

fn claims(group: &[&MoveCandidate]) -> Vec<Name> {
    group.iter().map(|it| it.claim().clone()).collect()
}

fn pod_names<'a>(group: &[&MoveCandidate<'a>], pending: &[&'a Pod]) -> Vec<ObjectName> {
    group.iter().flat_map(|it| &it.pods).chain(pending).map(|pod| pod.name.clone()).collect()
}
