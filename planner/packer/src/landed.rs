//! The fleet that costs least once kube-scheduler has filled it and the stranded items have had their top-up.

use std::collections::BTreeSet;

use crate::drafts::drafts_and_mix;
use crate::fleet::Market;
use crate::layout::Layout;
use crate::needs::Fluid;
use crate::part::Part;
use crate::random::Random;
use crate::repair::repair;
use crate::scenario::Scenario;
use crate::scheduler::{Scheduler, Stranded};

/// What a top-up costs for each unit of worth, given that it must strand nothing.
const TOP_UP_MARKUP: f64 = 1.5;
/// A fleet is given up once it is behind its rival by this share of the top-up that it could afford.
const MOST_LAG: f64 = 0.3;
const STEPS_PER_DRAW: usize = 150;

/// Estimates landed costs, always on the same scenarios.
struct Judge<'a> {
    part: &'a Part<'a>,
    scheduler: Scheduler<'a>,
    scenarios: Vec<Scenario>,
    /// Per class, the price of the cheapest bin that holds one item.
    entry_price: Vec<f64>,
}

impl<'a> Judge<'a> {
    fn new(part: &'a Part<'a>) -> Self {
        let count = (4000 / part.items).clamp(2, 12).min(2 * part.items) as usize;
        let cheapest = |set: usize| part.sets[set].minimum().map_or(0.0, |kind| part.kinds[kind].price);
        Self {
            part,
            scheduler: Scheduler::new(part),
            scenarios: (0..count).map(|index| Scenario::likely(part, index)).collect(),
            entry_price: part.classes.iter().map(|class| cheapest(class.set)).collect(),
        }
    }

    /// The landed cost in each scenario, if their sum is below the rival's. It stops once that is unlikely.
    fn challenge(&mut self, fleet: &[usize], rival: Option<&[f64]>) -> Option<Vec<f64>> {
        let price: f64 = fleet.iter().map(|&kind| self.part.kinds[kind].price).sum();
        let (mut costs, mut behind) = (Vec::new(), 0.0);
        let mean = rival.map_or(f64::INFINITY, |rival| rival.iter().sum::<f64>() / rival.len() as f64);
        for (index, scenario) in self.scenarios.iter().enumerate() {
            let mut stranded = self.scheduler.run(fleet, scenario);
            self.scheduler.absorb(&mut stranded);
            costs.push(price + self.top_up(&stranded));
            behind += rival.map_or(-1.0, |rival| costs[index] - rival[index]);
            if price >= mean || behind > (mean - price) * MOST_LAG {
                return None;
            }
        }
        (behind < 0.0).then_some(costs)
    }

    /// The items' worth, and the waste in each bin that their zones and limits call for.
    fn top_up(&self, stranded: &[Stranded]) -> f64 {
        let zones = self.part.zones;
        let (mut worth, mut entry) = (vec![0.0; zones + 1], vec![0.0f64; zones + 1]);
        for &Stranded { class, zone, count } in stranded {
            let rules = &self.part.classes[class];
            worth[zone.unwrap_or(zones)] += rules.worth * f64::from(count);
            let entry = &mut entry[zone.unwrap_or(zones)];
            *entry = entry.max(self.entry_price[class] * f64::from(count.div_ceil(rules.most)));
        }
        // Items that may go anywhere can crowd the others out of whichever zone's bin comes first.
        let (anywhere, zoned) = (worth[zones], &worth[..zones]);
        let displaced = zoned.iter().map(|&worth| worth.min(anywhere));
        let crowding = displaced.clone().sum::<f64>() - displaced.fold(0.0, f64::max);
        TOP_UP_MARKUP * worth.iter().sum::<f64>() + crowding + 0.5 * entry[zones].max(entry[..zones].iter().sum())
    }
}

/// Takes the best draft, and trades bins while the estimate falls and the items still fit on paper.
pub fn pack<'a>(part: &'a Part<'a>, fluid: &Fluid, parallel: bool) -> Layout<'a> {
    let mut judge = Judge::new(part);
    let mut best: Option<(Layout, Vec<f64>)> = None;
    for draft in drafts_and_mix(part, fluid, parallel) {
        if let Some(costs) = judge.challenge(&draft.fleet(), best.as_ref().map(|best| &best.1[..])) {
            best = Some((draft, costs));
        }
    }
    let Some((mut layout, mut costs)) = best else { return Layout::new(part) };
    let mut market = Market::new(part, fluid);
    let mut random = Random::new(1);
    let (mut trial, mut tried) = (layout.clone(), BTreeSet::from([layout.fleet()]));
    let items = part.items as usize;
    // One trade matters less in a larger fleet.
    let steps = judge.scheduler.steps + (items * items * 40).min(5_000_000 / layout.bins.len().max(20)) / part.haste;
    let mut spent = 0;
    let mean = |costs: &[f64]| costs.iter().sum::<f64>() / costs.len() as f64;
    market.survey(&layout, mean(&costs));
    while spent + judge.scheduler.steps < steps && mean(&costs) > 1.015 * fluid.relaxation.total {
        spent += STEPS_PER_DRAW;
        let top_up = mean(&costs) - layout.price();
        let outlay = top_up * [0.0, 0.1, 0.3][random.below(3)] - layout.price() * [1e-9, 0.02][random.below(2)];
        let Some(trade) = market.propose(&layout, -outlay, &mut random) else { continue };
        let fleet = trade.fleet_after(&layout);
        if !tried.insert(fleet.clone()) {
            continue;
        }
        let Some(better) = judge.challenge(&fleet, Some(&costs)) else { continue };
        trial.copy(&layout);
        trade.apply(&mut trial);
        let (repaired, taken) = repair(&mut trial, &mut random, 4_000);
        spent += taken;
        if repaired && trial.occupy_empty_bins() {
            std::mem::swap(&mut layout, &mut trial);
            costs = better;
            market.survey(&layout, mean(&costs));
        }
    }
    layout
}
