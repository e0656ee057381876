//! Buys a fleet first and deals the items out over it, round after round until none is left.

use std::ops::Range;

use crate::catalog::{DIMS, fits};
use crate::layout::Layout;
use crate::needs::Needs;

/// An item goes to the best of this many bins that can take it.
const WINDOW: usize = 32;

/// Places every item that is left, in new bins, and gives each bin the cheapest kind that will do.
pub fn dealt(mut layout: Layout) -> Layout {
    complete(&mut layout);
    layout.shrink();
    layout
}

/// Places every item that is left, in new bins.
pub fn complete(layout: &mut Layout) {
    let part = layout.part;
    while let Some(class) = layout.left.iter().position(|&left| left > 0) {
        let needs = Needs::of(layout);
        let mut shapes: Vec<(usize, f64)> = Vec::new();
        let mix = needs.relax(part).mix;
        for &(kind, bins) in &mix {
            let shape = part.kinds[kind].twins[0];
            match shapes.iter_mut().find(|known| known.0 == shape) {
                Some(known) => known.1 += bins,
                None => shapes.push((shape, bins)),
            }
        }
        // Rounding down leaves the smallest items over, and those are easy to pack in the next round.
        let mut order: Vec<_> = shapes.iter().rev().map(|&(shape, bins)| (shape, (bins + 1e-6) as usize)).collect();
        if order.iter().all(|&(_, bins)| bins == 0) {
            order.extend(shapes.iter().max_by(|a, b| a.1.total_cmp(&b.1)).map(|&(shape, _)| (shape, 1)));
        }
        if !buy_and_deal(layout, &needs, order) {
            let mut kinds = part.sets[part.classes[class].set].ones();
            let Some(kind) = kinds.find(|&kind| layout.open(class, part.kinds[kind].zone) > 0) else { return };
            let bin = layout.buy(kind);
            layout.put(bin, class, 1);
            deal(layout, bin..bin + 1);
        }
    }
}

/// Shares the bins among the zones in proportion to what is owed to each. Returns whether any item was placed.
pub fn buy_and_deal(layout: &mut Layout, needs: &Needs, mut order: Vec<(usize, usize)>) -> bool {
    let part = layout.part;
    let first = layout.bins.len();
    let items: usize = layout.left.iter().map(|&left| left as usize).sum();
    let mut bought = vec![0.0; part.zones];
    let trifle = needs.zone_worth.iter().sum::<f64>() * 1e-3 + 1e-3;
    order.sort_by_key(|&(shape, _)| std::cmp::Reverse(shape));
    for (shape, bins) in order {
        let price = part.kinds[shape].price;
        for _ in 0..bins.min(items) {
            let served = |kind: usize| {
                let zone = part.kinds[kind].zone;
                (bought[zone] + price / 2.0) / (needs.zone_worth[zone] + trifle)
            };
            let twins = part.kinds[shape].twins.iter().copied().filter(|&kind| needs.regions[0].kinds.contains(kind));
            if let Some(kind) = twins.min_by(|&a, &b| served(a).total_cmp(&served(b))) {
                bought[part.kinds[kind].zone] += price;
                layout.buy(kind);
            }
        }
    }
    deal(layout, first..layout.bins.len());
    layout.drop_empty_bins();
    layout.bins.len() > first
}

/// Gives each item, choosy and large ones first, to the bin where it raises the squared utilisation least.
/// That keeps every bin evenly full in every dimension, so that the small items can close the gaps.
pub fn deal(layout: &mut Layout, bins: Range<usize>) {
    if bins.is_empty() {
        return;
    }
    let part = layout.part;
    let mut kinds: Vec<_> = layout.bins[bins.clone()].iter().map(|bin| bin.kind).collect();
    kinds.dedup();
    kinds.sort_unstable();
    kinds.dedup();
    let weight = weights(layout, bins.clone());
    let mut order: Vec<_> = (0..part.classes.len()).filter(|&class| layout.left[class] > 0).collect();
    order.sort_by_cached_key(|&class| kinds.iter().filter(|&&kind| part.allows(class, kind)).count());
    let (mut takers, mut turn) = (Vec::new(), 0);
    for class in order {
        let size = &part.classes[class].size;
        let pull: [f64; DIMS] = std::array::from_fn(|d| weight[d] * size[d] as f64);
        let strain = |layout: &Layout, bin: usize| -> f64 {
            let (load, kind) = (&layout.bins[bin], &part.kinds[layout.bins[bin].kind]);
            (0..DIMS).map(|d| pull[d] * (1.0 - (load.free[d] - size[d] / 2) as f64 * kind.per_room[d])).sum()
        };
        let takes = |layout: &Layout, bin: usize| {
            fits(size, &layout.bins[bin].free)
                && layout.open(class, layout.zone(bin)) > 0
                && layout.bins[bin].admits(part, class, None) > 0
        };
        // Bins take turns, a window at a time, so that the work per item does not grow with the fleet.
        while layout.left[class] > 0 {
            takers.clear();
            for _ in 0..bins.len() {
                turn = if turn + 1 < bins.len() { turn + 1 } else { 0 };
                let bin = bins.start + turn;
                if takes(layout, bin) {
                    takers.push((strain(layout, bin), bin));
                    if takers.len() == WINDOW {
                        break;
                    }
                }
            }
            if takers.is_empty() {
                break;
            }
            let share =
                if takers.len() < WINDOW { usize::MAX } else { layout.left[class] as usize * WINDOW / bins.len() };
            for _ in 0..share.max(1) {
                let Some(best) = (0..takers.len()).min_by(|&a, &b| takers[a].0.total_cmp(&takers[b].0)) else { break };
                let bin = takers[best].1;
                if takes(layout, bin) {
                    let handful = layout.left[class] / (4 * bins.len()) as u32;
                    layout.put(bin, class, if handful > 1 { handful.min(layout.capacity(bin, class)) } else { 1 });
                    takers[best].0 = strain(layout, bin);
                } else if layout.left[class] == 0 {
                    break;
                } else {
                    takers.swap_remove(best);
                }
            }
        }
    }
}

/// Per unit of each dimension: the scarcer in these bins, the heavier.
fn weights(layout: &Layout, bins: Range<usize>) -> [f64; DIMS] {
    let part = layout.part;
    std::array::from_fn(|d| {
        let room: f64 = layout.bins[bins.clone()].iter().map(|bin| bin.free[d] as f64).sum();
        let demand: f64 =
            part.classes.iter().zip(&layout.left).map(|(c, &left)| c.size[d] as f64 * f64::from(left)).sum();
        if room > 0.0 { demand / room * demand / room / room } else { 0.0 }
    })
}
