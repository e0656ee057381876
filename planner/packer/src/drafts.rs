//! Fleets of mostly one shape. No item can take another's place in those, so they suit kube-scheduler.

use crate::catalog::DIMS;
use crate::construct::{buy_and_deal, complete, deal, dealt};
use crate::fleet::Market;
use crate::layout::Layout;
use crate::needs::{BINS, Fluid, Needs};
use crate::part::Part;
use crate::planned::improve;
use crate::solve::each;

/// A shape that looks this much dearer than the best is not tried.
const MOST_EXCESS: f64 = 1.2;

#[derive(Clone, Copy)]
struct Outline {
    shape: usize,
    bins: usize,
    /// A guess at the cost.
    cost: f64,
}

/// The drafts, and one more on any mix of kinds.
pub fn drafts_and_mix<'a>(part: &'a Part<'a>, fluid: &Fluid, parallel: bool) -> Vec<Layout<'a>> {
    let mut mix = dealt(Layout::new(part));
    improve(&mut mix, Market::new(part, fluid), fluid.relaxation.total, tidying(part));
    let mut all = drafts(part, fluid, parallel);
    all.push(mix);
    all
}

/// The steps spent on merging the small bins that a construction ends with.
fn tidying(part: &Part) -> usize {
    (part.items * part.items * 20).min(20_000) as usize
}

/// Complete packings on the most promising shapes.
pub fn drafts<'a>(part: &'a Part<'a>, fluid: &Fluid, parallel: bool) -> Vec<Layout<'a>> {
    let (empty, needs, items) = (Layout::new(part), &fluid.needs, part.items as usize);
    let most = if items > 1_000 { 3 } else { 4 } / part.haste;
    let mut outlines: Vec<_> = part.shapes().flat_map(|shape| outlines(&empty, needs, shape)).collect();
    outlines.sort_by(|a, b| a.cost.total_cmp(&b.cost));
    // The guess knows little of order, which favours some sizes over others, so sizes get a turn each.
    let mut chosen: Vec<Outline> = Vec::new();
    for outline in outlines.iter().take_while(|outline| outline.cost <= outlines[0].cost * MOST_EXCESS) {
        let alike = |other: &Outline| 2 * other.bins.max(outline.bins) < 3 * other.bins.min(outline.bins);
        if chosen.len() < most && !chosen.iter().any(alike) {
            chosen.push(*outline);
        }
    }
    each(chosen, parallel, |Outline { shape, mut bins, .. }| {
        let mut layout = Layout::new(part);
        while bins > 0 && buy_and_deal(&mut layout, needs, vec![(shape, bins)]) {
            bins = Fit::of(&layout, shape).bins as usize;
        }
        complete(&mut layout);
        improve(&mut layout, Market::new(part, fluid).keeping(shape), fluid.relaxation.total, tidying(part));
        layout
    })
}

/// In each zone that items with a quota may go to, equal bins, as few as can hold `margin` times the most that the zone may get.
/// That includes a `share` of the items that can go anywhere.
pub fn roomy<'a>(part: &'a Part<'a>, margin: f64, share: f64) -> Option<Layout<'a>> {
    let mut layout = Layout::new(part);
    let may_get =
        |zone: &usize| part.classes.iter().any(|class| class.quota.get(*zone).is_some_and(|range| range.1 > 0));
    let mut zones: Vec<_> = (0..part.zones).filter(may_get).collect();
    zones.extend(zones.is_empty().then_some(0));
    let share = share.max(1.0 / zones.len() as f64);
    for zone in zones {
        let (mut need, mut fewest, mut kinds) = ([0.0; DIMS], 1, part.usable.clone());
        for class in &part.classes {
            let count = class.quota.get(zone).map_or(share * f64::from(class.count), |range| range.1.into());
            (0..DIMS).for_each(|d| need[d] += margin * count * class.size[d] as f64);
            fewest = fewest.max((count / f64::from(class.most)).ceil() as usize);
            if count > 0.0 {
                kinds.intersect_with(&part.sets[class.set]);
            }
        }
        let options = kinds.ones().filter(|&kind| part.kinds[kind].zone == zone).map(|kind| {
            let bins = (0..DIMS).map(|d| need[d] * part.kinds[kind].per_room[d]).fold(0.0, f64::max).ceil();
            let bins = fewest.max(bins as usize);
            // Every further bin is another gap that no item may fit.
            (part.kinds[kind].price * bins as f64 * (1.0 + 0.03 * bins as f64), kind, bins)
        });
        let (_, kind, bins) = options.min_by(|a, b| a.0.total_cmp(&b.0))?;
        for _ in 0..bins.min(part.items as usize) {
            layout.buy(kind);
        }
    }
    let all = 0..layout.bins.len();
    deal(&mut layout, all);
    layout.occupy_empty_bins();
    layout.drop_empty_bins();
    complete(&mut layout);
    Some(layout)
}

/// How the items left would fill bins of one shape.
struct Fit {
    /// If the items were fluid.
    bins: f64,
    /// The factor lost to rounding if each class had bins to itself.
    rounding: f64,
    /// The worth of the items that it cannot hold.
    refused: f64,
}

impl Fit {
    fn of(layout: &Layout, shape: usize) -> Self {
        let (part, kind) = (layout.part, &layout.part.kinds[shape]);
        let (mut demand, mut exact, mut rounded, mut refused) = ([0.0; DIMS], 1e-30, 1e-30, 0.0);
        for (index, (class, &left)) in part.classes.iter().zip(&layout.left).enumerate().filter(|(_, c)| *c.1 > 0) {
            let left = f64::from(left);
            if kind.twins.iter().any(|&twin| part.allows(index, twin)) {
                let shares: [f64; DIMS] = std::array::from_fn(|d| class.size[d] as f64 * kind.per_room[d]);
                let share = shares.into_iter().fold(1e-9, f64::max);
                (0..DIMS).for_each(|d| demand[d] += shares[d] * left);
                exact += left * share;
                rounded += left / f64::from(((1.0 + 1e-9) / share) as u32);
            } else {
                refused += class.worth * left;
            }
        }
        Self { bins: demand.into_iter().fold(0.0, f64::max) * (1.0 + 1e-9), rounding: rounded / exact, refused }
    }
}

/// The shape with a tail of other bins, and the shape alone, evenly over the zones.
fn outlines(empty: &Layout, needs: &Needs, shape: usize) -> impl Iterator<Item = Outline> + use<> {
    let fit = Fit::of(empty, shape);
    let price = empty.part.kinds[shape].price;
    let zones = needs.zone_worth.iter().filter(|&&worth| worth > 0.0).count().max(1);
    let likely = fit.bins * (1.0 + fit.rounding) / 2.0;
    let whole = (likely.max(needs.regions[0].need[BINS]) - 0.01).ceil().max(1.0) as usize;
    let whole = whole.next_multiple_of(zones);
    // Zones get out of step by about the square root of their bins, and spread items wait for the slowest.
    let spread = if zones > 1 { needs.zone_worth.iter().sum::<f64>() } else { 0.0 };
    let disorder = |bins: usize| 0.5 * spread / (bins.isqrt() + 1) as f64;
    let outline = |bins, paid: f64| Outline { shape, bins, cost: price * paid + 1.3 * fit.refused + disorder(bins) };
    let tailed = (fit.bins >= zones as f64).then(|| outline(fit.bins as usize, likely + 0.25 * zones as f64));
    tailed.into_iter().chain((whole <= 24).then(|| outline(whole, whole as f64)))
}
