//! A fleet that strands nothing in any of many scenarios, harsh ones included.

use std::collections::BTreeSet;

use crate::catalog::{Amounts, Class, DIMS, fits};
use crate::construct::complete;
use crate::drafts::{drafts_and_mix, roomy};
use crate::fleet::Market;
use crate::layout::Layout;
use crate::needs::Fluid;
use crate::part::Part;
use crate::random::Random;
use crate::repair::repair;
use crate::scenario::Scenario;
use crate::scheduler::{Scheduler, Stranded};
use crate::spares::joined;

/// A search for savings finds the gaps between scenarios, so it needs at least this many.
const LEAST_SCENARIOS_TO_TRIM: usize = 30;
/// A fleet is done once it passes a fresh batch of scenarios, or after this many batches.
const MOST_ROUNDS: usize = 4;
const STEPS_TO_HARDEN: usize = 8_000_000;
const STEPS_PER_GROWTH: usize = 4_000;
const STEPS_PER_DRAW: usize = 150;

struct Trials<'a> {
    scheduler: Scheduler<'a>,
    /// The latest to strand something comes first.
    scenarios: Vec<Scenario>,
}

impl Trials<'_> {
    /// What the first scenario to fail strands.
    fn failure(&mut self, fleet: &[usize]) -> Option<Vec<Stranded>> {
        let runs = self.scenarios.iter().map(|scenario| self.scheduler.run(fleet, scenario));
        let (index, stranded) = runs.enumerate().find(|(_, stranded)| !stranded.is_empty())?;
        self.scenarios[..=index].rotate_right(1);
        // Room is only needed in the zones that hold the others back.
        let mut short_of_room = stranded.clone();
        self.scheduler.absorb(&mut short_of_room);
        Some(if short_of_room.is_empty() { stranded } else { short_of_room })
    }

    /// Grows the fleet until no scenario fails. Returns false if it cannot, or not below the price `limit`, or not
    /// within its steps.
    fn harden(&mut self, layout: &mut Layout, limit: f64) -> bool {
        let deadline = self.scheduler.steps + STEPS_TO_HARDEN / layout.part.haste;
        while layout.price() < limit && self.scheduler.steps < deadline {
            let Some(stranded) = self.failure(&layout.fleet()) else { return true };
            let mut options = [with_larger_bin(layout, &stranded), with_more_bins(layout, &stranded)];
            self.scheduler.steps += STEPS_PER_GROWTH * (1 + stranded.len() / 4) + 20 * layout.bins.len();
            // In a large fleet one larger bin is too slow a remedy.
            let urgency = 3.0 + layout.bins.len() as f64 / 20.0;
            let judged = options.iter_mut().flatten().map(|grown| (self.outlook(grown, urgency), grown));
            let Some((_, grown)) = judged.min_by(|a, b| a.0.total_cmp(&b.0)) else { return false };
            std::mem::swap(layout, grown);
        }
        false
    }

    /// The price, plus `urgency` times the worth of what the hardest scenario strands.
    fn outlook(&mut self, layout: &Layout, urgency: f64) -> f64 {
        let mut stranded = self.scheduler.run(&layout.fleet(), &self.scenarios[0]);
        self.scheduler.absorb(&mut stranded);
        layout.price() + urgency * worth(layout.part, &stranded)
    }
}

fn worth(part: &Part, stranded: &[Stranded]) -> f64 {
    stranded.iter().map(|group| part.classes[group.class].worth * f64::from(group.count)).sum()
}

/// Completes `base`, which has left the `rest`. It hardens each draft and keeps the cheapest.
/// If none can be hardened, the most promising is returned as far as it got.
pub fn pack<'a>(base: &Layout<'a>, rest: &Part, fluid: &Fluid, parallel: bool) -> Layout<'a> {
    let part = base.part;
    let roomy =
        [(1.0, 0.0), (1.0, 1.0), (1.25, 1.0)].into_iter().filter_map(|(margin, share)| roomy(rest, margin, share));
    let drafts = roomy.chain(drafts_and_mix(rest, fluid, parallel));
    let drafts: Vec<_> = drafts.map(|draft| joined(base, &draft)).collect();
    let items = part.items as usize;
    let count = (100_000 / items).clamp(14, 200).min(4 * items * items);
    let scenarios = |from: usize| (from..from + count).map(|index| Scenario::harsh(part, index));
    let mut trials = Trials { scheduler: Scheduler::new(part), scenarios: scenarios(0).collect() };
    let mut drafts: Vec<_> = drafts.into_iter().map(|draft| (trials.outlook(&draft, 1.5), draft)).collect();
    drafts.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (mut best, mut nearest) = (None::<Layout>, None);
    for (_, mut draft) in drafts {
        if trials.harden(&mut draft, best.as_ref().map_or(f64::INFINITY, Layout::price)) {
            best = Some(draft);
        } else {
            nearest.get_or_insert(draft);
        }
        if trials.scheduler.steps > 2 * STEPS_TO_HARDEN / part.haste {
            break;
        }
    }
    let Some(mut layout) = best else { return nearest.unwrap_or_else(|| base.clone()) };
    let mut market = Market::new(rest, fluid);
    for round in 1..=MOST_ROUNDS {
        if count >= LEAST_SCENARIOS_TO_TRIM.min(4 * items * items) {
            trim(&mut layout, &mut market, &mut trials);
        }
        trials.scenarios.extend(scenarios(round * count));
        let price = layout.price();
        let hardened = trials.harden(&mut layout, 2.0 * price);
        if !hardened || layout.price() == price || trials.scheduler.steps > 4 * STEPS_TO_HARDEN {
            break;
        }
    }
    layout
}

/// Trades bins for cheaper ones while every scenario passes.
fn trim(layout: &mut Layout, market: &mut Market, trials: &mut Trials) {
    let items = layout.part.items as usize;
    let steps = trials.scheduler.steps + (items * items * 2400).min(3_600_000);
    let (mut random, mut tried, mut spent) = (Random::new(1), BTreeSet::new(), 0);
    market.survey(layout, layout.price());
    while spent + trials.scheduler.steps < steps {
        spent += STEPS_PER_DRAW;
        let least_saving = layout.price() * [0.005, 0.03][random.below(2)];
        let Some(trade) = market.propose(layout, least_saving, &mut random) else { continue };
        let fleet = trade.fleet_after(layout);
        if tried.insert(fleet.clone()) && trials.failure(&fleet).is_none() {
            let mut trial = layout.clone();
            trade.apply(&mut trial);
            let (repaired, taken) = repair(&mut trial, &mut random, 4_000);
            spent += taken;
            if repaired && trial.occupy_empty_bins() {
                *layout = trial;
                market.survey(layout, layout.price());
            }
        }
    }
}

/// The cheapest change of one bin's kind that adds room for the dearest stranded item, or failing that, any room.
fn with_larger_bin<'a>(layout: &Layout<'a>, stranded: &[Stranded]) -> Option<Layout<'a>> {
    let part = layout.part;
    let Stranded { class, zone, .. } = *stranded.first()?;
    let size = &part.classes[class].size;
    let mut seen = BTreeSet::new();
    let in_zone =
        |&bin: &usize| zone.is_none_or(|zone| zone == layout.zone(bin)) && !part.is_spare(layout.bins[bin].kind);
    let bins = (0..layout.bins.len()).filter(in_zone).filter(|&bin| seen.insert(layout.bins[bin].kind));
    let upgrades = bins.filter_map(|bin| {
        let (load, now) = (&layout.bins[bin], &part.kinds[layout.bins[bin].kind]);
        let larger = |wanted: Amounts| {
            part.sets[part.classes[class].set].ones().find(|&k| {
                let kind = &part.kinds[k];
                kind.cost > now.cost && kind.zone == now.zone && fits(&wanted, &kind.room) && load.suits(part, k)
            })
        };
        let roomy = larger(std::array::from_fn::<_, DIMS, _>(|d| now.room[d].saturating_add(size[d])));
        let kind = roomy.or_else(|| larger(now.room))?;
        Some((roomy.is_none(), part.kinds[kind].cost - now.cost, bin, kind))
    });
    let (_, _, bin, kind) = upgrades.min()?;
    let mut grown = layout.clone();
    grown.bins[bin].change_kind(part, kind);
    Some(grown)
}

/// The fleet together with a packing of the stranded items.
fn with_more_bins<'a>(layout: &Layout<'a>, stranded: &[Stranded]) -> Option<Layout<'a>> {
    let part = layout.part;
    let class = |groups: &[Stranded]| {
        let mut class = Class { count: 0, ..part.classes[groups[0].class].clone() };
        class.quota.fill((0, 0));
        for group in groups {
            class.count += group.count;
            group.zone.into_iter().for_each(|zone| class.quota[zone] = (group.count, group.count));
        }
        class
    };
    let rest = Part::new(part, stranded.chunk_by(|a, b| a.class == b.class).map(class).collect());
    let mut extra = Layout::new(&rest);
    complete(&mut extra);
    let mut grown = layout.clone();
    for kind in extra.fleet() {
        grown.buy(kind);
    }
    grown.occupy_empty_bins();
    grown.drop_empty_bins();
    (grown.bins.len() > layout.bins.len()).then_some(grown)
}
