//! What any fleet must offer, with items taken as fluid. The cheapest fractional such fleet gives a bound.

use std::collections::BTreeMap;

use fixedbitset::FixedBitSet;

use crate::catalog::DIMS;
use crate::layout::Layout;
use crate::part::Part;
use crate::simplex::{Column, Cover};

/// The number of bins is measured after the dimensions.
pub const BINS: usize = DIMS;
pub type Measures = [f64; DIMS + 1];

/// Sets of kinds beyond the dearest few are only checked as part of larger ones.
const MOST_SETS: usize = 16;
const MOST_ROUNDS: usize = 8;

/// Some kinds, and the needs of the items that can go nowhere else.
pub struct Region {
    pub kinds: FixedBitSet,
    pub need: Measures,
}

pub struct Needs {
    /// The first region is everything.
    pub regions: Vec<Region>,
    /// Per zone, the worth of the items that must go there.
    pub zone_worth: Vec<f64>,
}

/// The cheapest fractional fleet.
pub struct Relaxation {
    /// Kind and how many.
    pub mix: Vec<(usize, f64)>,
    /// Per kind, what its room is worth at the duals. A good buy earns its price.
    pub earns: Vec<f64>,
    /// What all the needs are worth at the duals.
    pub total: f64,
}

/// A whole part taken as fluid.
pub struct Fluid {
    pub needs: Needs,
    pub relaxation: Relaxation,
}

impl Fluid {
    pub fn of(part: &Part) -> Self {
        let needs = Needs::of(&Layout::new(part));
        Self { relaxation: needs.relax(part), needs }
    }
}

impl Region {
    /// What one bin contributes. It cannot serve more than the whole need.
    pub fn supply(&self, part: &Part, kind: usize, measure: usize) -> f64 {
        if !self.kinds.contains(kind) {
            return 0.0;
        }
        part.kinds[kind].room.get(measure).map_or(1.0, |&room| room as f64).min(self.need[measure])
    }
}

/// Sums the needs of classes.
#[derive(Clone, Default)]
struct Tally {
    need: Measures,
    worth: f64,
    per_limit: BTreeMap<usize, u64>,
}

impl Tally {
    fn add(&mut self, part: &Part, class: usize, count: u32) {
        let class = &part.classes[class];
        (0..DIMS).for_each(|d| self.need[d] += class.size[d] as f64 * f64::from(count));
        self.need[BINS] = self.need[BINS].max(count.div_ceil(class.most).into());
        self.worth += class.worth * f64::from(count);
        class.limits.iter().for_each(|&limit| *self.per_limit.entry(limit).or_default() += u64::from(count));
    }

    fn merge(&mut self, other: &Self) {
        (0..DIMS).for_each(|d| self.need[d] += other.need[d]);
        self.need[BINS] = self.need[BINS].max(other.need[BINS]);
        self.worth += other.worth;
        other.per_limit.iter().for_each(|(&limit, count)| *self.per_limit.entry(limit).or_default() += count);
    }

    fn into_region(mut self, part: &Part, kinds: FixedBitSet) -> Region {
        let bins = self.per_limit.iter().map(|(&limit, count)| count.div_ceil(part.limits[limit].into()) as f64);
        self.need[BINS] = bins.fold(self.need[BINS], f64::max);
        Region { kinds, need: self.need }
    }
}

impl Needs {
    /// The needs of the items that `layout` has left.
    pub fn of(layout: &Layout) -> Self {
        let part = layout.part;
        let zones = if part.zones > 1 { part.zones } else { 0 };
        let mut by_zone = vec![Tally::default(); zones];
        let mut by_set: BTreeMap<usize, (Tally, Option<usize>)> = BTreeMap::new();
        let mut everything = FixedBitSet::with_capacity(part.kinds.len());
        for (class, &left) in layout.left.iter().enumerate().filter(|(_, left)| **left > 0) {
            let (tally, only_zone) = by_set.entry(part.classes[class].set).or_insert_with_key(|&set| {
                everything.union_with(&part.sets[set]);
                let mut zones = part.sets[set].ones().map(|kind| part.kinds[kind].zone);
                (Tally::default(), zones.next().filter(|&first| zones.all(|zone| zone == first)))
            });
            tally.add(part, class, left);
            for (zone, tally) in by_zone.iter_mut().enumerate() {
                tally.add(part, class, if *only_zone == Some(zone) { left } else { layout.owed(class, zone) });
            }
        }
        let within = |kinds: &FixedBitSet| {
            let mut sum = Tally::default();
            by_set.iter().filter(|(set, _)| part.sets[**set].is_subset(kinds)).for_each(|(_, own)| sum.merge(&own.0));
            sum.into_region(part, kinds.clone())
        };
        let mut regions = vec![within(&everything)];
        let zone_worth = (0..part.zones).map(|zone| by_zone.get(zone).map_or(0.0, |tally| tally.worth)).collect();
        for (zone, tally) in by_zone.into_iter().enumerate().filter(|(_, tally)| tally.worth > 0.0) {
            let mut kinds = everything.clone();
            everything.ones().filter(|&kind| part.kinds[kind].zone != zone).for_each(|kind| kinds.remove(kind));
            regions.push(tally.into_region(part, kinds));
        }
        let mut sets: Vec<_> = by_set.iter().filter(|(set, _)| part.sets[**set] != everything).collect();
        sets.sort_by(|a, b| b.1.0.worth.total_cmp(&a.1.0.worth));
        regions.extend(sets.iter().take(MOST_SETS).map(|(set, _)| within(&part.sets[**set])));
        Self { regions, zone_worth }
    }

    /// Most needs are met in passing, so a need becomes a row only once a solution has missed it.
    pub fn relax(&self, part: &Part) -> Relaxation {
        let mut rows: Vec<_> = (0..=BINS).map(|m| (&self.regions[0], m)).filter(|(r, m)| r.need[*m] > 0.0).collect();
        let mut relaxation = solve(part, &self.regions[0].kinds, &rows);
        for _ in 0..MOST_ROUNDS {
            let met = |&(region, measure): &(&Region, usize)| {
                let each = relaxation.mix.iter().map(|&(kind, bins)| region.supply(part, kind, measure) * bins);
                each.sum::<f64>() / region.need[measure]
            };
            let known = rows.len();
            for region in &self.regions[1..] {
                let needed = (0..=BINS).filter(|&measure| region.need[measure] > 0.0).map(|measure| (region, measure));
                rows.extend(needed.min_by(|a, b| met(a).total_cmp(&met(b))).filter(|row| met(row) < 0.9999));
            }
            if rows.len() == known {
                break;
            }
            relaxation = solve(part, &self.regions[0].kinds, &rows);
        }
        relaxation
    }
}

fn solve(part: &Part, kinds: &FixedBitSet, rows: &[(&Region, usize)]) -> Relaxation {
    let share = |kind, &(region, measure): &(&Region, usize)| region.supply(part, kind, measure) / region.need[measure];
    let mut columns = Vec::new();
    let mut singles = vec![(0, f64::INFINITY, 1.0); rows.len()];
    for kind in kinds.ones() {
        let cost = part.kinds[kind].price;
        let shares = rows.iter().map(|row| share(kind, row)).enumerate();
        let entries: Vec<_> = shares.filter(|&(_, share)| share > 0.0).collect();
        for &(row, share) in &entries {
            if cost * singles[row].2 < singles[row].1 * share {
                singles[row] = (kind, cost, share);
            }
        }
        columns.push(Column { cost, entries });
    }
    let mut cover = Cover::new(&singles.iter().map(|&(_, cost, share)| (1.0, cost, share)).collect::<Vec<_>>());
    columns.into_iter().for_each(|column| cover.add(column));
    cover.optimise();
    let kind_of: Vec<_> = singles.iter().map(|single| single.0).chain(kinds.ones()).collect();
    let duals: Vec<_> = cover.duals.iter().map(|&dual| if dual > 0.0 { dual } else { 0.0 }).collect();
    let earns = |kind| rows.iter().zip(&duals).map(|(row, dual)| share(kind, row) * dual).sum();
    Relaxation {
        mix: cover.mix().map(|(column, bins)| (kind_of[column], bins)).collect(),
        earns: (0..part.kinds.len()).map(earns).collect(),
        total: duals.iter().sum(),
    }
}

impl Relaxation {
    pub fn bound(&self, part: &Part) -> u64 {
        cost_bound(self.total, self.earns.iter().zip(&part.kinds).map(|(&earns, kind)| (earns, kind.cost)))
    }
}

/// The least cost of earning `total`, given the most that each kind earns and what it costs.
pub fn cost_bound(total: f64, kinds: impl Iterator<Item = (f64, u64)>) -> u64 {
    let rate = kinds.filter(|&(earns, _)| earns > 0.0).map(|(earns, cost)| cost as f64 / earns);
    // The margin is far above any rounding error. Costs are whole, so the bound rounds up.
    let bound = total * rate.fold(f64::INFINITY, f64::min) * (1.0 - 1e-9);
    if bound.is_finite() { bound.ceil() as u64 } else { 0 }
}
