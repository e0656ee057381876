//! What nodes cost, what it costs to move their pods, and whether a move pays.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tenon_model::{
    CapacityType, ClusterView, ConsolidationPolicy, Duration, Host, Money, Name, ObjectName, Overlay, Payback, Pod,
    PodShape, Pool, SearchRequest,
};

use super::hitch::Hitch;
use crate::{Lookup, overlay};

/// The pay-back time of a pool whose policies name none.
const DEFAULT_PAYBACK: Duration = Duration::minutes(90);
/// The eviction of an ordinary pod is valued at this, and at [`LOST_WORK`] of the pool's average pod.
const EVICTION: Money = Money(25_000);
const LOST_WORK: Duration = Duration::minutes(30);
/// It is no more than this much of the average pod, or small pods could never be moved.
const EVICTION_IN_POD_TIME: Duration = Duration::minutes(90);
/// Nor is it more than the pool's hourly bill over this, since in a small pool a few cents are a large saving.
const EVICTIONS_TO_THE_BILL: i64 = 200;
/// Pods that request nothing are not free to evict.
const LEAST_EVICTION: Money = Money(500);
/// Evictions from an overpriced node count this many times less.
const OVERPRICED_DISCOUNT: i64 = 8;
/// How long old and new nodes are taken to run side by side: a boot, a drain and a shutdown.
const OVERLAP: Duration = Duration::minutes(3);
/// A workload that was just moved as a whole costs this many evictions more for each pod.
const RECENT_SURCHARGE: i64 = 2;
const HOUR: i128 = 3_600_000;
/// The weight of an ordinary pod.
const ORDINARY: i64 = 1000;

/// A node that may go.
pub struct Candidate<'a> {
    pub host: &'a Host,
    pub pool: &'a Pool,
    /// By the hour, with volumes and `perNodeHourlyCost`.
    pub cost: Money,
    pub spot: bool,
    /// Those that would need another node.
    pub pods: Vec<&'a Pod>,
    /// What evicting them is valued at.
    toll: Cell<Money>,
    /// Karpenter's node cost, in thousandths.
    weight: i64,
    payback: Duration,
}

impl Candidate<'_> {
    pub fn claim(&self) -> &Name {
        self.host.id.name()
    }

    /// Idle room comes and goes with demand, but a lower price for the same room stays, and takes only one move.
    pub fn mark_overpriced(&self) {
        self.toll.set(Money(self.toll.get().0 / OVERPRICED_DISCOUNT));
    }

    /// What would be left of the hourly saving after its evictions, if nothing took its place.
    pub fn margin(&self) -> i64 {
        self.cost.0.saturating_sub(hourly(self.toll.get(), self.payback))
    }
}

/// What every node of a pool shares.
#[derive(Default)]
struct Books {
    extra_cost: Money,
    floor: u32,
    /// Those that are not leaving.
    nodes: u32,
    bill: Money,
    /// The part of the bill that pods have requested.
    used: Money,
    pods: usize,
    /// The sum of Karpenter's node costs.
    weight: OnceCell<i64>,
}

impl Books {
    fn add(&mut self, host: &Host, cost: Money) {
        let share = |used: i64, free: i64| {
            narrow(i128::from(cost.0) * i128::from(used) / (i128::from(used) + i128::from(free.max(0))).max(1))
        };
        let (used, free) = (&host.bound.requests, &host.free);
        self.nodes += 1;
        self.bill = self.bill + cost;
        self.used = self.used + Money(share(used.cpu, free.cpu).max(share(used.memory, free.memory)));
        self.pods += host.bound.pods.len() - host.bound.counts.belonging as usize;
    }

    fn eviction(&self) -> Money {
        let of_pod = |time: Duration| Money(over(self.used, time).0 / self.pods.max(1) as i64);
        let by_bill = Money(self.bill.0 / EVICTIONS_TO_THE_BILL);
        (EVICTION + of_pod(LOST_WORK)).min(of_pod(EVICTION_IN_POD_TIME)).min(by_bill).max(LEAST_EVICTION)
    }
}

pub struct Accounts<'a> {
    view: &'a ClusterView,
    overlays: Vec<&'a Overlay>,
    recent: Lookup<&'a ObjectName, u32>,
    /// How many active pods each shape has, as far as that was asked.
    replicas: RefCell<Lookup<*const PodShape, i64>>,
    pools: BTreeMap<&'a Name, Books>,
}

/// Karpenter's pod cost in thousandths. One below zero earns nothing.
fn weight(pod: &Pod) -> i64 {
    let points = i64::from(pod.deletion_cost) + 4 * i64::from(pod.shape.priority);
    (ORDINARY + ORDINARY * points / (1 << 27)).clamp(0, 10 * ORDINARY)
}

fn movable(host: &Host) -> impl Iterator<Item = &Pod> {
    host.bound.pods.values().map(|pod| &**pod).filter(|pod| pod.is_reschedulable())
}

/// A sum, spread over a time.
fn hourly(sum: Money, time: Duration) -> i64 {
    narrow(i128::from(sum.0) * HOUR / i128::from(time.0.max(1)))
}

/// What an hourly cost comes to in a time.
fn over(cost: Money, time: Duration) -> Money {
    Money(narrow(i128::from(cost.0) * i128::from(time.0) / HOUR))
}

fn narrow(amount: i128) -> i64 {
    amount.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

/// By how much an hour the savings beat what they must cover. A move pays if this is above zero.
pub fn surplus(payback: &Payback) -> i64 {
    payback.hourly_savings.0.saturating_sub(hourly(payback.eviction_cost + payback.overlap_cost, payback.within))
}

/// How long the savings take to cover the costs.
pub fn time_to_pay(payback: &Payback) -> Duration {
    let costs = i128::from((payback.eviction_cost + payback.overlap_cost).0);
    Duration::minutes(narrow(costs * 60 / i128::from(payback.hourly_savings.0.max(1))).min(1 << 30) + 1)
}

/// `bought` is the cost of the new nodes, and `rent` that of the empty ones which the move would keep alive.
pub fn payback(group: &[&Candidate], bought: Money, rent: Money) -> Payback {
    let before: Money = group.iter().map(|it| it.cost).sum();
    Payback {
        hourly_savings: Money(before.0.saturating_sub((bought + rent).0)),
        eviction_cost: group.iter().map(|it| it.toll.get()).sum(),
        overlap_cost: over(bought, OVERLAP),
        within: group.iter().map(|it| it.payback).min().unwrap_or(DEFAULT_PAYBACK),
    }
}

impl<'a> Accounts<'a> {
    pub fn new(view: &'a ClusterView, request: &'a SearchRequest) -> Self {
        let books = |pool: &Pool| {
            let volumes = view.node_classes.get(&pool.template.node_class.name).map(|class| class.volume_cost());
            let extra_cost = view.policies_of(pool).map(|it| it.per_node_hourly_cost).chain(volumes).sum();
            Books { extra_cost, floor: view.node_bounds(pool).0, ..Books::default() }
        };
        let pools = view.pools.iter().map(|(name, pool)| (name, books(pool))).collect();
        let recent = request.recent.iter().map(|(workload, pods)| (workload, *pods)).collect();
        let mut accounts =
            Self { view, overlays: overlay::in_force(view), recent, replicas: RefCell::default(), pools };
        for host in view.hosts.values().filter(|host| !host.is_leaving()) {
            let cost = accounts.cost(host).unwrap_or_default();
            host.pool().and_then(|pool| accounts.pools.get_mut(pool)).into_iter().for_each(|it| it.add(host, cost));
        }
        accounts
    }

    /// `None` if the catalogue lacks its offering.
    pub fn cost(&self, host: &Host) -> Option<Money> {
        let listed = self.view.catalog.offering(host.offering()?)?.price;
        Some(overlay::price_of(&self.overlays, host.labels(), listed) + self.pools.get(host.pool()?)?.extra_cost)
    }

    /// What a host costs if it would be deleted for being empty, and else nothing.
    pub fn rent(&self, host: &Host) -> Money {
        let pool = host.pool().and_then(|name| self.view.pools.get(name).zip(self.pools.get(name)));
        let doomed = host.bound.counts.reschedulable == 0
            && host.nominated.pods.is_empty()
            && pool.is_some_and(|(pool, books)| {
                pool.replicas.is_none() && pool.consolidate_after.is_some() && books.nodes > books.floor
            })
            && !host.node.as_ref().is_some_and(|node| node.refuses_disruption())
            && !self.view.buffer_hosts.contains(&host.id);
        doomed.then(|| self.cost(host)).flatten().unwrap_or_default()
    }

    pub fn candidate(&self, host: &'a Host, pool: &'a Pool) -> Candidate<'a> {
        let pods: Vec<_> = movable(host).collect();
        let eviction = self.pools.get(&pool.meta.name).map_or(EVICTION, Books::eviction);
        let toll = pods.iter().map(|pod| Money(eviction.0.saturating_mul(self.with_surcharge(pod)) / ORDINARY)).sum();
        Candidate {
            host,
            pool,
            cost: self.cost(host).unwrap_or_default(),
            spot: host.offering().is_some_and(|it| it.capacity_type == CapacityType::Spot),
            weight: ORDINARY + pods.iter().map(|pod| weight(pod)).sum::<i64>(),
            payback: self.view.payback_of(pool).unwrap_or(DEFAULT_PAYBACK),
            pods,
            toll: Cell::new(toll),
        }
    }

    /// A pod's weight, raised by the share of its workload that was moved lately.
    fn with_surcharge(&self, pod: &Pod) -> i64 {
        let moved = (!self.recent.is_empty()).then(|| self.recent.get(&pod.workload())).flatten();
        let Some(moved) = moved.map(|pods| i64::from(*pods)) else { return weight(pod) };
        let replicas = *self.replicas.borrow_mut().entry(Arc::as_ptr(&pod.shape)).or_insert_with(|| {
            let usage = self.view.shapes.get(&pod.shape);
            usage.map_or(1, |usage| usage.active.values().map(|pods| i64::from(*pods)).sum()).max(1)
        });
        weight(pod) + weight(pod) * RECENT_SURCHARGE * moved.min(3 * replicas) / replicas
    }

    /// The new nodes that each pool needs for the group to go: one for one if it is static, else down to its minimum.
    pub fn floors(&self, group: &[&Candidate<'a>]) -> Vec<(&'a Pool, u32)> {
        let mut floors = Vec::<(&Pool, u32)>::new();
        for pool in group.iter().map(|it| it.pool) {
            let Some(books) = self.pools.get(&pool.meta.name) else { continue };
            let going = group.iter().filter(|it| std::ptr::eq(it.pool, pool)).count() as u32;
            let spare = if pool.replicas.is_some() { 0 } else { books.nodes.saturating_sub(books.floor) };
            if going > spare && !floors.iter().any(|(known, _)| std::ptr::eq(*known, pool)) {
                floors.push((pool, going - spare));
            }
        }
        floors
    }

    /// Counts the nodes that a move adds to a pool, or takes from it.
    pub fn resize(&mut self, pool: &Name, change: i32) {
        if let Some(books) = self.pools.get_mut(pool) {
            books.nodes = books.nodes.saturating_add_signed(change);
        }
    }

    /// Karpenter's test for `Balanced`: the share of a pool's bill saved is at least half of the share disrupted.
    pub fn balance(&self, group: &[&Candidate<'a>], savings: Money) -> Result<(), Hitch> {
        let balanced = group.iter().filter(|it| it.pool.consolidation_policy == ConsolidationPolicy::Balanced);
        let whole = i128::from(group.iter().map(|it| it.cost).sum::<Money>().0.max(1));
        for name in balanced.map(|it| &it.pool.meta.name).collect::<BTreeSet<_>>() {
            let own = group.iter().filter(|it| it.pool.meta.name == *name);
            let (cost, weight) = self.totals(name);
            let saved = i128::from(savings.0) * i128::from(own.clone().map(|it| it.cost).sum::<Money>().0) / whole;
            let disrupted = i128::from(own.map(|it| it.weight).sum::<i64>());
            let percent = saved * i128::from(weight) * 100 / (i128::from(cost.0) * disrupted).max(1);
            if percent < 50 {
                return Err(Hitch::Unbalanced { pool: name.clone(), savings, percent: narrow(percent) });
            }
        }
        Ok(())
    }

    /// The bill and the weight of a whole pool.
    fn totals(&self, pool: &Name) -> (Money, i64) {
        let sum = || {
            let hosts = self.view.hosts.values().filter(|host| host.pool() == Some(pool) && !host.is_leaving());
            hosts.map(|host| ORDINARY + movable(host).map(weight).sum::<i64>()).sum()
        };
        self.pools.get(pool).map(|books| (books.bill, *books.weight.get_or_init(sum))).unwrap_or_default()
    }
}
