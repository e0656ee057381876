//! The least that any fleet for the pods on the new nodes could cost in instance prices.

use std::collections::BTreeMap;

use tenon_model::Money;
use tenon_packer::{ItemClass, Objective, Problem};

use super::Planner;
use super::menu::{self, Dimensions, Menu, Order, Shelf};
use crate::market::{Needs, Template};

impl Planner<'_> {
    /// It ignores weights, limits, preferences and topology, which can only raise the price.
    pub(super) fn lower_bound(&mut self) -> Money {
        let mut counts = BTreeMap::<usize, u32>::new();
        let placed = self.targets[self.hosts..].iter().flat_map(|target| &target.placed);
        for (class, pods) in placed.filter(|(class, _)| self.real_classes().contains(class)) {
            *counts.entry(*class).or_default() += pods.end - pods.start;
        }
        if counts.is_empty() {
            return Money(0);
        }
        let (market, all) = (self.market(), self.classes);
        let reaches: Vec<_> = counts.keys().map(|class| self.reach_of(Needs::of(&all[*class]))).collect();
        let (accesses, masks) = menu::distinct(reaches.iter().map(|reach| (&**reach, &[][..])));
        let dimensions = Dimensions::of(counts.keys().map(|class| &all[*class])).without_volumes();
        let shelves =
            market.templates.iter().enumerate().map(|(id, it)| Shelf { id, offers: 0..it.stock.offers.len() });
        let order =
            Order { shelves: &shelves.collect::<Vec<_>>(), accesses: &accesses, dimensions: &dimensions, zoned: false };
        let price = |template: &Template, offer| u64::try_from(template.offer(offer).price.0).ok();
        let Menu { kinds, masks: sets, .. } = Menu::new(market, &order, price, |_, _, _| true);

        let mut items = BTreeMap::<_, u32>::new();
        for ((class, count), mask) in counts.into_iter().zip(masks) {
            *items.entry((dimensions.size(&all[class]), mask)).or_default() += count;
        }
        let item = |((size, mask), count)| ItemClass { count, size, mask, zone_quota: None, priority: 0 };
        let (classes, limits, conflicts) = (items.into_iter().map(item).collect(), Vec::new(), Vec::new());
        let problem = Problem {
            zones: 1,
            kinds,
            masks: sets,
            classes,
            limits,
            conflicts,
            spares: Vec::new(),
            objective: Objective::Planned,
        };
        Money(i64::try_from(tenon_packer::lower_bound(&problem)).unwrap_or(i64::MAX))
    }
}
