//! `maxSpotShare`: how much of a pool's spot vCPUs one instance type in one zone may hold.

use std::collections::{BTreeMap, BTreeSet};

use tenon_model::{CapacityType, keys};

use super::Planner;
use super::demand::Demand;
use super::menu::Shelf;
use crate::market::Template;

/// Millicores by instance type and zone.
type Holdings<'a> = BTreeMap<(&'a str, &'a str), i64>;

fn market_of<'a>(template: &Template<'a>, offer: usize) -> (&'a str, &'a str) {
    let offer = template.offer(offer);
    (&offer.instance_type.name, &offer.offering.zone)
}

fn share_of(total: i64, percent: u32) -> i64 {
    total.saturating_mul(percent.into()) / 100
}

impl<'a> Planner<'a> {
    fn running_spot(&self, pool: &str) -> Holdings<'a> {
        let mut held = Holdings::new();
        for host in self.view.hosts.values().filter(|it| it.pool().is_some_and(|it| &**it == pool) && !it.is_leaving())
        {
            let label = |key| host.label(key);
            if let (Some("spot"), Some(name), Some(zone)) =
                (label(keys::CAPACITY_TYPE), label(keys::INSTANCE_TYPE), label(keys::ZONE))
            {
                let held = held.entry((name, zone)).or_default();
                *held = held.saturating_add(host.capacity().cpu);
            }
        }
        held
    }

    /// By pool, the most millicores that one spot node could have and stay within its share.
    pub(super) fn spot_share_caps(&self, shelves: &[Shelf], demands: &[Demand<'a>]) -> BTreeMap<&'a str, i64> {
        let cap = |shelf: &Shelf| {
            let template = &self.market().templates[shelf.id];
            let spot = template.offer(shelf.offers.start).capacity_type() == CapacityType::Spot;
            let (pool, percent) = (&*template.pool.meta.name, template.max_spot_share.filter(|_| spot)?);
            let cpu = |it: &Demand| self.classes[it.terms.class].shape.requests.cpu.saturating_mul(it.count.into());
            let wanted = demands.iter().filter(|demand| !demand.reach.sets[shelf.id].is_clear()).map(cpu);
            let total = wanted.chain(self.running_spot(pool).into_values()).fold(0, i64::saturating_add);
            Some((pool, share_of(total, percent)))
        };
        shelves.iter().filter_map(cap).collect()
    }

    /// Moves each spot node that would pass the share to the cheapest offer that would not, or else the least used.
    pub(super) fn share_out_spot(&mut self) {
        let mut pools = BTreeMap::<(&str, u32), Vec<usize>>::new();
        for (target, node) in self.targets.iter().enumerate().filter_map(|(index, it)| Some((index, it.new.as_ref()?)))
        {
            let spot = node.template.offer(node.offer).capacity_type() == CapacityType::Spot;
            if let Some(percent) = node.template.max_spot_share.filter(|_| spot) {
                pools.entry((&node.template.pool.meta.name, percent)).or_default().push(target);
            }
        }
        for ((pool, percent), targets) in pools {
            let mut held = self.running_spot(pool);
            let planned = targets.iter().filter_map(|target| self.targets[*target].new.as_ref());
            let planned = planned.map(|node| node.template.capacity(node.offer).cpu);
            let cap = share_of(planned.chain(held.values().copied()).fold(0, i64::saturating_add), percent);
            for target in targets {
                let Some(node) = &self.targets[target].new else { continue };
                let (template, own) = (node.template, node.offer);
                let has = |offer: usize| held.get(&market_of(template, offer)).copied().unwrap_or(0);
                // A single node cannot be split, so one in a market of its own is within the share.
                let within = |offer: &usize| has(*offer) == 0 || has(*offer) + template.capacity(*offer).cpu <= cap;
                let others = template.shelf(CapacityType::Spot).filter(|&offer| self.could_move(node, offer));
                let offer = [own].into_iter().chain(others.clone()).find(within);
                let offer = offer.or_else(|| others.min_by_key(|&offer| has(offer))).unwrap_or(own);
                *held.entry(market_of(template, offer)).or_default() += template.capacity(offer).cpu;
                self.move_to(target, offer);
            }
            let full: BTreeSet<_> =
                held.into_iter().filter(|(_, held)| *held >= cap).map(|(market, _)| market).collect();
            self.full_markets.insert(pool, full);
        }
    }

    /// Whether the pool has its whole share of this offer already.
    pub(super) fn is_full_market(&self, template: &Template<'a>, offer: usize) -> bool {
        let full = self.full_markets.get(&*template.pool.meta.name);
        template.offer(offer).capacity_type() == CapacityType::Spot
            && full.is_some_and(|full| full.contains(&market_of(template, offer)))
    }
}
