//! What new nodes use up: pools' limits and maximums, policies' shared limits, and reservations.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

use tenon_model::{CapacityType, ClusterView, LimitSource, LimitUsage, Name, Pool, Resources};

use super::{Market, Template};
use crate::launch;

#[derive(Clone, Copy)]
enum Measure<'a> {
    Nodes,
    Capacity(&'a str),
    Reservation(&'a str),
}

pub struct Limit<'a> {
    measure: Measure<'a>,
    /// `None` for a reservation.
    pub rule: Option<tenon_model::Limit<'a>>,
    most: i64,
    used: i64,
}

impl Limit<'_> {
    pub fn is_reservation(&self) -> bool {
        matches!(self.measure, Measure::Reservation(_))
    }

    /// How much of it one node takes.
    pub fn charge(&self, template: &Template, offer: usize) -> i64 {
        match self.measure {
            Measure::Nodes => 1,
            Measure::Capacity(resource) => template.capacity(offer).get(resource),
            Measure::Reservation(id) => {
                i64::from(template.offer(offer).offering.reservation.as_ref().is_some_and(|it| &*it.id == id))
            }
        }
    }

    pub fn describe(&self, left: i64, charge: i64) -> String {
        let most = self.most;
        let owner = match self.rule.as_ref().map(|rule| rule.source) {
            Some(LimitSource::Shared(policy)) => format!("NodePolicy {policy}'s shared limit"),
            Some(LimitSource::MaxReplicas(policy)) => format!("NodePolicy {policy}'s maxReplicas"),
            Some(LimitSource::Pool) | None => "its limit".to_owned(),
        };
        match self.measure {
            Measure::Nodes => format!("{owner} of {most} node{} is reached", if most == 1 { "" } else { "s" }),
            Measure::Reservation(id) => format!("capacity reservation {id} is used up"),
            Measure::Capacity(name) => {
                let [most, left, charge] = [most, left.max(0), charge].map(|it| Resources::format_amount(name, it));
                format!("{owner} of {most} {name} leaves {left}, and a node for it takes {charge}")
            }
        }
    }
}

/// Lists the limits, and tells each template which it is under.
pub fn attach<'a>(view: &'a ClusterView, templates: &mut [Template<'a>]) -> Vec<Limit<'a>> {
    let usage = LazyCell::new(|| LimitUsage::new(view, Vec::new()));
    let taken = LazyCell::new(|| launch::reservations_taken(view.hosts.values().map(|host| &**host)));
    let mut limits = Vec::new();
    let mut of_pool = BTreeMap::<&Name, Vec<usize>>::new();
    for rule in view.limits() {
        rule.pools.iter().for_each(|pool| of_pool.entry(&pool.meta.name).or_default().push(limits.len()));
        let measure = if rule.resource == Pool::NODES { Measure::Nodes } else { Measure::Capacity(rule.resource) };
        limits.push(Limit { measure, most: rule.most, used: usage.of(&rule), rule: Some(rule) });
    }
    let mut reservations = BTreeMap::new();
    for template in templates {
        let offerings = template.shelf(CapacityType::Reserved).map(|offer| template.offer(offer).offering);
        let reserved = offerings.filter_map(|offering| offering.reservation.as_ref()).map(|reservation| {
            let id = &*reservation.id;
            *reservations.entry(id).or_insert_with(|| {
                let (most, used) = (reservation.instances.into(), taken.get(id).copied().unwrap_or(0).into());
                limits.push(Limit { measure: Measure::Reservation(id), rule: None, most, used });
                limits.len() - 1
            })
        });
        let reserved: BTreeSet<_> = reserved.collect();
        template.limits =
            of_pool.get(&template.pool.meta.name).into_iter().flatten().copied().chain(reserved).collect();
        let least = |limit: &usize| template.usable.ones().map(|offer| limits[*limit].charge(template, offer)).min();
        template.least_charges = template.limits.iter().map(|limit| least(limit).unwrap_or(0)).collect();
    }
    limits
}

/// What the plan so far has taken of each limit.
#[derive(Clone, Default)]
pub struct Ledger(Vec<i64>);

impl Ledger {
    pub fn left(&self, market: &Market, limit: usize) -> i64 {
        let Limit { most, used, .. } = market.limits[limit];
        most.saturating_sub(used).saturating_sub(self.0.get(limit).copied().unwrap_or(0))
    }

    /// The first limit that rules out a node on this offer, in place of one on `instead_of` if there is one.
    pub fn obstacle(
        &self,
        market: &Market,
        template: &Template,
        offer: usize,
        instead_of: Option<usize>,
    ) -> Option<usize> {
        template.limits.iter().copied().find(|&limit| {
            let charge = |offer| market.limits[limit].charge(template, offer);
            let more = charge(offer).saturating_sub(instead_of.map_or(0, charge));
            more > 0 && more > self.left(market, limit)
        })
    }

    pub fn overdrawn(&self, market: &Market) -> Option<String> {
        let (limit, spent) = self.0.iter().enumerate().find(|(it, spent)| **spent > 0 && self.left(market, *it) < 0)?;
        Some(market.limits[limit].describe(self.left(market, limit).saturating_add(*spent), *spent))
    }

    /// Whether some limit rules out every offer of the template.
    pub fn closes(&self, market: &Market, template: &Template) -> bool {
        let mut charges = template.limits.iter().zip(&template.least_charges);
        charges.any(|(limit, least)| *least > 0 && *least > self.left(market, *limit))
    }

    pub fn affords(&self, market: &Market, template: &Template, offer: usize) -> bool {
        self.obstacle(market, template, offer, None).is_none()
    }

    /// Charges for a number of nodes, which may be negative.
    pub fn charge(&mut self, market: &Market, template: &Template, offer: usize, nodes: i64) {
        for &limit in &template.limits {
            self.spend(limit, market.limits[limit].charge(template, offer).saturating_mul(nodes));
        }
    }

    pub fn spend(&mut self, limit: usize, amount: i64) {
        if self.0.len() <= limit {
            self.0.resize(limit + 1, 0);
        }
        self.0[limit] = self.0[limit].saturating_add(amount);
    }
}
