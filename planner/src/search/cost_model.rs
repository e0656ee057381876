//! What nodes cost, what it costs to move their pods, and whether a move pays.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use tenon_model::reasons::{ConsolidationBlocker, MinimumNotKept};
use tenon_model::{
    Bill, BilledInstance, CapacityType, ClusterView, ConsolidationPolicy, Duration, Host, Money, Name, NodePool,
    ObjectName, Payback, PaybackBasis, Pod, PodShape, SearchGoal, SearchRequest, Timestamp,
};

use super::candidate::MoveCandidate;
use super::fleet::{self, EstimatedNode};
use super::node_estimator::NodeEstimator;
use super::payback::{cost_over, saturate, shortfall, surplus};
use super::payback_time::{NodePrice, PaybackTimes};
use crate::fleet_bill::{self, FleetBill, FleetChange, InstanceSavings};
use crate::lookup::LookupMap;

/// The eviction of an ordinary pod is valued at this, plus the cost of the pool's average pod for [`LOST_WORK`].
const BASE_EVICTION_COST: Money = Money(25_000);
const LOST_WORK: Duration = Duration::minutes(30);
/// An eviction is valued at no more than the cost of the average pod for this long, or small pods could never move.
const MAX_EVICTION_POD_TIME: Duration = Duration::minutes(90);
/// Nor is it valued at more than the pool's hourly bill divided by this, since in a small pool a few cents are a large
/// saving.
const MIN_EVICTIONS_PER_HOURLY_BILL: i64 = 200;
/// Pods that request nothing are not free to evict.
const MIN_EVICTION_COST: Money = Money(500);
/// How long old and new nodes are taken to run side by side: a boot, a drain and a shutdown.
const OVERLAP: Duration = Duration::minutes(3);
/// The last minutes before a commitment starts or ends save nothing: they go to making a move, and to undoing it.
const TIME_TO_MOVE_AND_RETURN: Duration = Duration::minutes(10);
/// A workload that was just moved as a whole costs this many evictions more for each pod.
const RECENT_SURCHARGE: i64 = 2;
/// The most by which the earlier steps of a move multiply the cost of its later evictions.
pub const MAX_SURCHARGE_WITHIN_MOVE: i64 = 1 + RECENT_SURCHARGE;

/// Karpenter's pod cost, in thousandths, of a pod with no priority and no deletion cost.
const DEFAULT_POD_COST: i64 = 1000;

/// The figures of one pool.
#[derive(Default)]
struct PoolCosts {
    extra_cost: Money,
    min_nodes: u32,
    /// The nodes that are not leaving.
    nodes: u32,
    bill: Money,
    /// The part of the bill that pods have requested.
    used: Money,
    pods: usize,
    /// The sum of Karpenter's disruption costs of its nodes.
    disruption_cost: OnceCell<i64>,
    payback_times: OnceCell<Rc<PaybackTimes>>,
}

impl PoolCosts {
    fn add(&mut self, host: &Host, cost: Money) {
        let share = |used: i64, free: i64| {
            saturate(i128::from(cost.0) * i128::from(used) / (i128::from(used) + i128::from(free.max(0))).max(1))
        };
        let (used, free) = (&host.bound.requests, &host.free);
        self.nodes += 1;
        self.bill = self.bill + cost;
        self.used = self.used + Money(share(used.cpu, free.cpu).max(share(used.memory, free.memory)));
        self.pods += host.bound.pods.len() - host.bound.counts.node_owned as usize;
    }

    fn cost_per_eviction(&self) -> Money {
        let of_pod = |time: Duration| Money(cost_over(self.used, time).0 / self.pods.max(1) as i64);
        let by_bill = Money(self.bill.0 / MIN_EVICTIONS_PER_HOURLY_BILL);
        (BASE_EVICTION_COST + of_pod(LOST_WORK)).min(of_pod(MAX_EVICTION_POD_TIME)).min(by_bill).max(MIN_EVICTION_COST)
    }
}

pub struct CostModel<'a> {
    view: &'a ClusterView,
    goal: SearchGoal,
    now: Timestamp,
    /// With the accepted moves.
    fleet: FleetBill<'a>,
    /// Of the fleet before any move.
    alone: InstanceSavings<'a>,
    recently_moved: LookupMap<&'a ObjectName, u32>,
    /// How many active pods each shape has, filled in on demand.
    replicas: RefCell<LookupMap<*const PodShape, i64>>,
    pools: BTreeMap<&'a Name, PoolCosts>,
}

/// Karpenter's pod cost in thousandths. It is never below zero, so no eviction counts as a gain.
fn pod_cost(view: &ClusterView, pod: &Pod) -> i64 {
    let points = i64::from(pod.annotated_eviction_cost(&view.settings.gates)) + 4 * i64::from(pod.shape.priority);
    (DEFAULT_POD_COST + DEFAULT_POD_COST * points / (1 << 27)).clamp(0, 10 * DEFAULT_POD_COST)
}

fn reschedulable_pods(host: &Host) -> impl Iterator<Item = &Pod> {
    host.bound.pods.values().map(|pod| &**pod).filter(|pod| pod.is_reschedulable())
}

impl<'a> CostModel<'a> {
    pub fn new(view: &'a ClusterView, request: &'a SearchRequest) -> Self {
        let pool_costs = |pool: &NodePool| {
            let extra_cost = fleet_bill::extra_cost(view, pool);
            PoolCosts { extra_cost, min_nodes: view.node_bounds(pool).0, ..PoolCosts::default() }
        };
        let pools = view.pools.iter().map(|(name, pool)| (name, pool_costs(pool))).collect();
        let recently_moved = request.recent.iter().map(|(workload, pods)| (workload, *pods)).collect();
        let fleet = FleetBill::remaining(view);
        let mut costs = Self {
            view,
            goal: request.goal,
            now: request.now,
            alone: fleet.savings(),
            fleet,
            recently_moved,
            replicas: RefCell::default(),
            pools,
        };
        for host in view.hosts.values().filter(|host| !host.is_leaving()) {
            // Work that an eviction loses is worth as much on a node that is prepaid.
            let price = costs.fleet.instance_of(host).map(|instance| instance.price);
            if let Some(pool) = host.pool().and_then(|pool| costs.pools.get_mut(pool)) {
                pool.add(host, price.map_or(Money(0), |price| price + pool.extra_cost));
            }
        }
        costs
    }

    /// What the bill would fall by if this host alone went. `None` if the catalogue lacks its offering.
    pub fn cost(&self, host: &Host) -> Option<Money> {
        Some(self.alone.of(&self.fleet.instance_of(host)?) + self.pools.get(host.pool()?)?.extra_cost)
    }

    /// The bill without the group, if any commitment is in force.
    pub fn bill_without(&self, group: &[&MoveCandidate<'a>]) -> Option<Bill<'a>> {
        self.fleet.has_commitments().then(|| self.fleet.bill_with(&changes(group, &[])))
    }

    /// The bill less what it would be with the fleet in place of the group.
    pub fn savings(&self, group: &[&MoveCandidate<'a>], fleet: &[EstimatedNode<'a>]) -> Money {
        self.savings_and_prepaid(group, fleet).0
    }

    /// The savings, and whether commitments add to them.
    fn savings_and_prepaid(&self, group: &[&MoveCandidate<'a>], fleet: &[EstimatedNode<'a>]) -> (Money, bool) {
        if !self.fleet.has_commitments() {
            return (group.iter().map(|it| it.cost).sum::<Money>() - fleet::cost_of(fleet), false);
        }
        let extra = |it: &&MoveCandidate| self.pools.get(&it.pool.meta.name).map(|pool| pool.extra_cost);
        let (old, new): (Money, Money) =
            (group.iter().filter_map(extra).sum(), fleet.iter().map(|it| it.template.extra_cost).sum());
        let changes = changes(group, fleet);
        let cost = self.fleet.cost_of(&changes);
        (old - new - cost, cost < changes.iter().map(at_price).sum())
    }

    /// Counts an accepted move in the bill, so that later ones do not spend the same commitment.
    pub fn count_move(&mut self, group: &[&MoveCandidate<'a>], fleet: &[EstimatedNode<'a>]) {
        changes(group, fleet).into_iter().for_each(|change| self.fleet.apply(change));
    }

    /// A Commitment that cannot be read may cover any on-demand node. Such a node's pods then stay on on-demand nodes
    /// of its family. `destinations` are the nodes that would take them.
    pub fn check_unreadable_commitment(
        &self,
        group: &[&MoveCandidate<'a>],
        destinations: impl Iterator<Item = Option<BilledInstance<'a>>>,
    ) -> Result<(), ConsolidationBlocker> {
        let Some(invalid) = self.view.commitments.first_invalid() else { return Ok(()) };
        let family = |it: Option<BilledInstance<'a>>| it.filter(|it| it.is_on_demand).map(|it| it.family());
        let mut families: BTreeSet<_> = group.iter().map(|it| family(it.instance)).filter(Option::is_some).collect();
        if !families.is_empty() {
            families.extend(destinations.map(family));
        }
        if families.len() > 1 {
            let (commitment, problem) = (invalid.meta.name.clone(), invalid.invalid.clone().unwrap_or_default());
            return Err(ConsolidationBlocker::CommitmentInvalid { commitment, problem });
        }
        Ok(())
    }

    pub fn instance_of(&self, host: &Host) -> Option<BilledInstance<'a>> {
        self.fleet.instance_of(host)
    }

    /// Whether commitments cover all of a candidate's instance.
    pub fn is_covered(&self, candidate: &MoveCandidate<'a>) -> bool {
        candidate.instance.is_some_and(|it| it.price > Money(0) && self.alone.of(&it) == Money(0))
    }

    /// What a host costs if it would be deleted for being empty, and otherwise zero. A move that sends pods there pays
    /// this.
    pub fn empty_cost(&self, host: &Host) -> Money {
        let pool = host.pool().and_then(|name| self.view.pools.get(name).zip(self.pools.get(name)));
        let would_be_deleted = host.bound.counts.reschedulable == 0
            && host.nominated.pods.is_empty()
            && pool.is_some_and(|(pool, pool_costs)| {
                pool.replicas.is_none() && pool.consolidate_after.is_some() && pool_costs.nodes > pool_costs.min_nodes
            })
            && !host.node.as_ref().is_some_and(|node| node.has_do_not_disrupt())
            && !self.view.buffer_hosts.contains(&host.id);
        would_be_deleted.then(|| self.cost(host)).flatten().unwrap_or_default()
    }

    pub fn candidate(&self, host: &'a Host, pool: &'a NodePool) -> MoveCandidate<'a> {
        let pods: Vec<_> = reschedulable_pods(host).collect();
        let cost_per_eviction =
            self.pools.get(&pool.meta.name).map_or(BASE_EVICTION_COST, PoolCosts::cost_per_eviction);
        let eviction_cost = pods
            .iter()
            .map(|pod| Money(cost_per_eviction.0.saturating_mul(self.pod_cost_with_surcharge(pod)) / DEFAULT_POD_COST))
            .sum();
        let times = |used: Money| Rc::new(PaybackTimes::of(self.view, pool, used, self.now));
        let payback_times = match self.pools.get(&pool.meta.name) {
            Some(pool_costs) => pool_costs.payback_times.get_or_init(|| times(pool_costs.used)).clone(),
            None => times(Money(0)),
        };
        MoveCandidate {
            host,
            pool,
            cost: self.cost(host).unwrap_or_default(),
            instance: self.fleet.instance_of(host),
            is_spot: host.offering().is_some_and(|it| it.capacity_type == CapacityType::Spot),
            disruption_cost: DEFAULT_POD_COST + pods.iter().map(|pod| pod_cost(self.view, pod)).sum::<i64>(),
            payback_times,
            premium: Cell::default(),
            pods,
            eviction_cost: Cell::new(eviction_cost),
        }
    }

    /// A pod's cost, raised by the share of its workload that was moved lately.
    fn pod_cost_with_surcharge(&self, pod: &Pod) -> i64 {
        let moved = (!self.recently_moved.is_empty()).then(|| self.recently_moved.get(&pod.workload())).flatten();
        let Some(moved) = moved.map(|pods| i64::from(*pods)) else { return pod_cost(self.view, pod) };
        let replicas = *self.replicas.borrow_mut().entry(Arc::as_ptr(&pod.shape)).or_insert_with(|| {
            let usage = self.view.shapes.get(&pod.shape);
            usage.map_or(1, |usage| usage.active.values().map(|pods| i64::from(*pods)).sum()).max(1)
        });
        pod_cost(self.view, pod) + pod_cost(self.view, pod) * RECENT_SURCHARGE * moved.min(3 * replicas) / replicas
    }

    /// The new nodes that each pool needs for the group to go: one for each if it is static, or else enough for its
    /// minimum.
    pub fn required_replacements(&self, group: &[&MoveCandidate<'a>]) -> Vec<(&'a NodePool, u32)> {
        let mut required = Vec::<(&NodePool, u32)>::new();
        for pool in group.iter().map(|it| it.pool) {
            let Some(pool_costs) = self.pools.get(&pool.meta.name) else { continue };
            let removed = group.iter().filter(|it| std::ptr::eq(it.pool, pool)).count() as u32;
            let above_minimum =
                if pool.replicas.is_some() { 0 } else { pool_costs.nodes.saturating_sub(pool_costs.min_nodes) };
            if removed > above_minimum && !required.iter().any(|(known, _)| std::ptr::eq(*known, pool)) {
                required.push((pool, removed - above_minimum));
            }
        }
        required
    }

    /// Counts the nodes that a move adds to a pool. `change` is negative for those that it removes.
    pub fn add_nodes(&mut self, pool: &Name, change: i32) {
        if let Some(pool_costs) = self.pools.get_mut(pool) {
            pool_costs.nodes = pool_costs.nodes.saturating_add_signed(change);
        }
    }

    /// The savings and costs of replacing the group with the fleet, and with any further nodes that pools' minimums
    /// need. `empty_cost` is the cost of the empty nodes that the move would keep alive.
    ///
    /// A consolidation fails unless its surplus is above `min_surplus`.
    pub fn evaluate(
        &self,
        estimator: &NodeEstimator,
        group: &[&MoveCandidate<'a>],
        fleet: &[EstimatedNode<'a>],
        empty_cost: Money,
        min_surplus: i64,
    ) -> Result<Payback, ConsolidationBlocker> {
        let (mut savings, is_prepaid) = self.savings_and_prepaid(group, fleet);
        // What commitments add to the saving lasts only while they stay as they are.
        let lasts = self
            .view
            .commitments
            .next_change()
            .filter(|_| is_prepaid)
            .map(|time| (time - TIME_TO_MOVE_AND_RETURN - self.now).max(Duration::ZERO));
        let premium = fleet.iter().map(|it| estimator.premium_of(it)).sum();
        let mut payback = payback_of(group, savings, premium, empty_cost, lasts);
        if self.goal != SearchGoal::Save {
            return Ok(payback);
        }
        if surplus(&payback) <= min_surplus {
            return Err(ConsolidationBlocker::SavesTooLittle { shortfall: shortfall(&payback) });
        }
        for (pool, wanted) in self.required_replacements(group) {
            let launched = fleet.iter().filter(|it| it.template.pool.meta.name == pool.meta.name).count();
            let missing = i64::from(wanted).saturating_sub(launched as i64).max(0);
            let minimum = |reason| ConsolidationBlocker::PoolMinimum { pool: pool.meta.name.clone(), reason };
            if missing > 0 {
                let each = estimator.cheapest_node_cost(pool).ok_or_else(|| minimum(MinimumNotKept::NoOtherNode))?;
                savings = savings - each.share(missing.into(), 1);
                payback = payback_of(group, savings, premium, empty_cost, lasts);
                if surplus(&payback) <= min_surplus {
                    return Err(minimum(MinimumNotKept::SmallerNodeDoesNotPay));
                }
            }
        }
        self.check_unreadable_commitment(group, fleet.iter().map(|it| Some(it.billed())))?;
        // A move that fills a commitment takes pods off spot, though some may need a smaller spot node.
        let fills_commitment = is_prepaid && fleet.iter().any(|it| it.billed().is_on_demand);
        if is_spot_to_spot(group, fleet) && !fills_commitment && !self.view.settings.gates.spot_to_spot {
            return Err(ConsolidationBlocker::SpotToSpotDisabled);
        }
        self.check_balanced(group, payback.hourly_savings).map(|()| payback)
    }

    /// Karpenter's test for `Balanced`: the share of a pool's bill saved is at least half of the share disrupted.
    fn check_balanced(&self, group: &[&MoveCandidate<'a>], savings: Money) -> Result<(), ConsolidationBlocker> {
        let balanced = group.iter().filter(|it| it.pool.consolidation_policy == ConsolidationPolicy::Balanced);
        let whole = i128::from(group.iter().map(|it| it.cost).sum::<Money>().0.max(1));
        for name in balanced.map(|it| &it.pool.meta.name).collect::<BTreeSet<_>>() {
            let own = group.iter().filter(|it| it.pool.meta.name == *name);
            let (cost, pool_disruption_cost) = self.totals(name);
            let saved = i128::from(savings.0) * i128::from(own.clone().map(|it| it.cost).sum::<Money>().0) / whole;
            let disrupted = i128::from(own.map(|it| it.disruption_cost).sum::<i64>());
            let percent = saved * i128::from(pool_disruption_cost) * 100 / (i128::from(cost.0) * disrupted).max(1);
            if percent < 50 {
                return Err(ConsolidationBlocker::Unbalanced {
                    pool: name.clone(),
                    savings,
                    percent: saturate(percent),
                });
            }
        }
        Ok(())
    }

    /// The bill and the disruption cost of a whole pool.
    fn totals(&self, pool: &Name) -> (Money, i64) {
        let sum = || {
            let hosts = self.view.hosts.values().filter(|host| host.pool() == Some(pool) && !host.is_leaving());
            hosts
                .map(|host| {
                    DEFAULT_POD_COST + reschedulable_pods(host).map(|pod| pod_cost(self.view, pod)).sum::<i64>()
                })
                .sum()
        };
        self.pools
            .get(pool)
            .map(|pool_costs| (pool_costs.bill, *pool_costs.disruption_cost.get_or_init(sum)))
            .unwrap_or_default()
    }
}

fn changes<'a>(group: &[&MoveCandidate<'a>], fleet: &[EstimatedNode<'a>]) -> Vec<FleetChange<'a>> {
    let removed = group.iter().filter_map(|it| Some((it.instance?, -1)));
    removed.chain(fleet.iter().map(|it| (it.billed(), 1))).collect()
}

/// What a change would cost without commitments.
fn at_price((instance, count): &FleetChange) -> Money {
    instance.price.share((*count).into(), 1)
}

/// `premium` is that of the new nodes.
fn payback_of(
    group: &[&MoveCandidate],
    savings: Money,
    premium: Money,
    empty_cost: Money,
    lasts: Option<Duration>,
) -> Payback {
    let lasts = lasts.map(|time| (time, PaybackBasis::CommitmentChanges));
    let old = NodePrice {
        cost: group.iter().map(|it| it.cost).sum(),
        premium: group.iter().map(|it| it.premium.get()).sum(),
    };
    let new = NodePrice { cost: old.cost - savings + empty_cost, premium };
    let shortest = group.iter().map(|it| it.payback_times.for_move(old, new)).chain(lasts).min();
    let launched_cost = (old.cost - savings).max(Money(0));
    Payback {
        hourly_savings: savings - empty_cost,
        eviction_cost: group.iter().map(|it| it.eviction_cost.get()).sum(),
        overlap_cost: cost_over(launched_cost, OVERLAP),
        within: shortest.map(|(time, _)| time).unwrap_or_default(),
        basis: shortest.map(|(_, basis)| basis),
    }
}

/// Whether the move needs the gate `SpotToSpotConsolidation`. One that merges spot nodes does not: the gate is there
/// so that nodes do not chase the cheapest market, and merges end by themselves.
fn is_spot_to_spot(group: &[&MoveCandidate], fleet: &[EstimatedNode]) -> bool {
    let is_spot = |it: &EstimatedNode| it.template.offer(it.offer).capacity_type() == CapacityType::Spot;
    // An on-demand node that is only swapped for another must not carry a spot node past the gate.
    let (old, new) = (group.iter().filter(|it| !it.is_spot).count(), fleet.iter().filter(|it| !is_spot(it)).count());
    old <= new && old < group.len() && new < fleet.len() && fleet.len() >= group.len()
}
