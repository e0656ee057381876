//! The cheapest packing when every item goes where it is told.

use std::collections::BTreeSet;

use crate::construct::complete;
use crate::fleet::Market;
use crate::layout::Layout;
use crate::needs::{Needs, Relaxation};
use crate::part::Part;
use crate::patterns;
use crate::random::Random;
use crate::repair::repair;

/// With more items per bin than this they are as good as fluid, and patterns gain nothing.
const MOST_ITEMS_FOR_PATTERNS: u64 = 16;
/// Trades drawn for each one that is tried.
const DRAWS: usize = 12;
const STEPS_PER_DRAW: usize = 100;
/// The search ends this close to the relaxation.
const GOOD_ENOUGH: f64 = 1.002;

/// The better of the two constructions, and a bound on the cost.
pub fn start<'a>(part: &'a Part<'a>, relaxation: &Relaxation) -> (Layout<'a>, u64) {
    let mut layout = Layout::new(part);
    complete(&mut layout);
    layout.shrink();
    let mut bound = relaxation.bound(part);
    let chunky = part.items <= MOST_ITEMS_FOR_PATTERNS * layout.bins.len() as u64;
    if chunky && layout.bins.len() > 1 && layout.price() > relaxation.total * GOOD_ENOUGH {
        let mut patterned = Layout::new(part);
        bound = bound.max(patterns::place(&mut patterned));
        complete(&mut patterned);
        patterned.shrink();
        if patterned.price() < layout.price() {
            layout = patterned;
        }
    }
    (layout, bound)
}

/// Trades bins for cheaper ones whenever the items can be made to fit, for about `steps` steps.
pub fn improve(layout: &mut Layout, needs: &Needs, relaxation: &Relaxation, bound: u64, steps: usize) {
    let floor = relaxation.total.max(bound as f64);
    let patience = (4000).min(100 * layout.part.items as usize);
    let mut market = Market::new(layout.part, needs, relaxation);
    let mut random = Random::new(1);
    let mut trial = layout.clone();
    let mut failed = BTreeSet::new();
    let (mut spent, mut price) = (0, layout.price());
    // The share of the gap that a trade must close. It rises with success and falls with failure.
    let mut ambition = 0.1;
    market.survey(layout, price - relaxation.total);
    while spent < steps && price > floor * GOOD_ENOUGH {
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
            price = layout.price();
            market.survey(layout, price - relaxation.total);
            failed.clear();
            ambition = (ambition * 2.0).clamp(0.01, 0.25);
        } else {
            failed.insert(trade.key(layout));
            ambition *= 0.5;
        }
    }
}

/// The steps that a part's size justifies.
pub fn effort(part: &Part) -> usize {
    let items = part.items as usize;
    ((items * items * 40).min(600_000 + 300 * items) as f64 * 1.0) as usize
}
