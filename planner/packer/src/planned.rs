//! The cheapest packing when every item goes where it is told.

use std::collections::BTreeSet;

use crate::construct::dealt;
use crate::drafts::drafts;
use crate::fleet::Market;
use crate::layout::Layout;
use crate::needs::{BINS, Fluid};
use crate::part::Part;
use crate::patterns;
use crate::random::Random;
use crate::repair::repair;

/// Trades drawn for each one that is tried.
const DRAWS: usize = 12;
const STEPS_PER_DRAW: usize = 80;
const FEW_BINS: usize = 40;
/// The search ends this close to the relaxation.
const GOOD_ENOUGH: f64 = 1.002;

/// A packing, and a bound on the cost of any.
pub fn pack<'a>(part: &'a Part<'a>, fluid: &Fluid) -> (Layout<'a>, u64) {
    let mut layout = dealt(Layout::new(part));
    let mut bound = fluid.relaxation.bound(part);
    let mut floor = fluid.relaxation.total;
    if layout.price() > floor * GOOD_ENOUGH && calls_for_patterns(&layout, fluid) {
        let mut patterned = Layout::new(part);
        let relaxed = patterns::place(&mut patterned);
        (bound, floor) = (bound.max(relaxed.bound), floor.max(relaxed.price));
        let patterned = dealt(patterned);
        if patterned.price() < layout.price() {
            layout = patterned;
        }
    }
    let items = part.items as usize;
    let mut steps = (items * items * 300).min(350_000 + 100 * items) / part.haste;
    let few_bins = (2..=FEW_BINS).contains(&layout.bins.len());
    let first = if few_bins { steps / 2 } else { steps };
    steps = steps.saturating_sub(improve(&mut layout, Market::new(part, fluid), floor, first));
    // A small fleet cannot be reshaped by a few trades, so it matters where the search starts.
    if few_bins && layout.price() > floor * 1.01 {
        let starts = drafts(part, fluid, false).into_iter();
        if let Some(mut other) = starts.min_by(|a, b| a.price().total_cmp(&b.price())) {
            other.shrink();
            improve(&mut other, Market::new(part, fluid), floor, steps);
            if other.price() < layout.price() {
                layout = other;
            }
        }
    }
    (layout, bound)
}

/// Patterns pay when items are large next to their bins. They see little of the rules, so they do not pay when
/// rules shape the fleet.
fn calls_for_patterns(layout: &Layout, fluid: &Fluid) -> bool {
    let part = layout.part;
    let (mut worth, mut weighted_share) = (0.0, 0.0);
    for load in &layout.bins {
        for &(class, count) in &load.items {
            let each = part.classes[class].worth;
            worth += each * f64::from(count);
            weighted_share += each * f64::from(count) * each / part.kinds[load.kind].price;
        }
    }
    let bins = layout.bins.len();
    let has_rules = part.classes.iter().any(|class| class.most < class.count || !class.quota.is_empty());
    let shared_limits = part.classes.iter().any(|class| !class.limits.is_empty());
    weighted_share > worth * 0.08
        && bins > 1
        && (!has_rules || (bins > 30 && layout.price() > 1.04 * fluid.relaxation.total))
        && !(shared_limits && 2.0 * fluid.needs.regions[0].need[BINS] > bins as f64)
}

/// Trades bins for cheaper ones whenever the items can be made to fit, until the price is near `floor`, `steps`
/// are spent, or a good part of them has brought nothing. Returns the steps spent.
pub fn improve(layout: &mut Layout, mut market: Market, floor: f64, steps: usize) -> usize {
    let patience = (100 * layout.part.items as usize).min(1_500).min(steps / 16);
    let mut random = Random::new(1);
    let mut trial = layout.clone();
    let mut failed = BTreeSet::new();
    let (mut spent, mut last_gain, mut price) = (0, 0, layout.price());
    // The share of the gap that a trade must close. It rises with success and falls with failure.
    let mut ambition = 0.1;
    market.survey(layout, price);
    while spent < steps.min(last_gain + (steps / 3).max(20_000)) && price > floor * GOOD_ENOUGH {
        spent += DRAWS * STEPS_PER_DRAW;
        let least_saving = (price - floor) * ambition + price * 1e-12;
        let drawn = (0..DRAWS).filter_map(|_| market.propose(layout, least_saving, &mut random));
        let fresh = drawn.filter(|trade| !failed.contains(&trade.key(layout)));
        let Some(trade) = fresh.max_by(|a, b| a.slack.total_cmp(&b.slack)) else {
            ambition *= 0.5;
            continue;
        };
        trial.copy(layout);
        trade.apply(&mut trial);
        let (repaired, taken) = repair(&mut trial, &mut random, patience);
        spent += taken + layout.left.len();
        if repaired {
            std::mem::swap(layout, &mut trial);
            layout.shrink();
            spent += 30 * layout.bins.len();
            (price, last_gain) = (layout.price(), spent);
            market.survey(layout, price);
            failed.clear();
            ambition = (ambition * 2.0).clamp(0.03, 0.25);
        } else {
            failed.insert(trade.key(layout));
            ambition *= 0.5;
        }
    }
    spent
}
