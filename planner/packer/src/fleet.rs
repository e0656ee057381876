//! Proposes small changes to a fleet that still meet its fluid needs.

use crate::catalog::DIMS;
use crate::layout::Layout;
use crate::needs::{BINS, Fluid, Measures, Needs};
use crate::part::Part;
use crate::random::Random;

/// Some bins are given up and others bought.
#[derive(Clone, Default)]
pub struct Trade {
    /// Bins, highest index first.
    sold: Vec<usize>,
    /// Kinds.
    bought: Vec<usize>,
    /// Room over demand, in the tightest dimension, after the trade.
    pub slack: f64,
}

impl Trade {
    /// Leaves the items of the sold bins out.
    pub fn apply(&self, layout: &mut Layout) {
        self.sold.iter().for_each(|&bin| layout.sell(bin));
        for &kind in &self.bought {
            layout.buy(kind);
        }
    }

    pub fn fleet_after(&self, layout: &Layout) -> Vec<usize> {
        let mut fleet: Vec<_> = layout.bins.iter().map(|bin| bin.kind).collect();
        for &bin in &self.sold {
            fleet.swap_remove(bin);
        }
        fleet.extend(&self.bought);
        fleet.sort_unstable();
        fleet
    }

    /// The same for trades of the same kinds.
    pub fn key(&self, layout: &Layout) -> (Vec<usize>, Vec<usize>) {
        let (mut sold, mut bought): (Vec<_>, _) =
            (self.sold.iter().map(|&bin| layout.bins[bin].kind).collect(), self.bought.clone());
        sold.sort_unstable();
        bought.sort_unstable();
        (sold, bought)
    }
}

pub struct Market<'a> {
    part: &'a Part<'a>,
    needs: &'a Needs,
    /// Per kind, the part of its price that its room does not earn.
    waste: Vec<f64>,
    /// Per kind, its room as a share of the whole demand.
    share: Vec<[f64; DIMS]>,
    /// Per zone, the kinds worth buying, cheapest first.
    menus: Vec<Vec<usize>>,
    /// Per region, what the present fleet offers.
    supply: Vec<Measures>,
    /// The bins that may be sold, each with the share of its price that is wasted or idle.
    for_sale: Vec<(f64, usize)>,
    /// Bins of this shape are not for sale.
    kept: Option<usize>,
    /// The price of the relaxation.
    floor: f64,
}

impl<'a> Market<'a> {
    pub fn new(part: &'a Part<'a>, Fluid { needs, relaxation }: &'a Fluid) -> Self {
        let share = |room: &[i64; DIMS]| std::array::from_fn(|d| room[d] as f64 / part.demand[d].max(1.0));
        Self {
            part,
            needs,
            waste: part.kinds.iter().zip(&relaxation.earns).map(|(kind, earns)| kind.price - earns).collect(),
            share: part.kinds.iter().map(|kind| share(&kind.room)).collect(),
            menus: Vec::new(),
            supply: Vec::new(),
            for_sale: Vec::new(),
            kept: None,
            floor: relaxation.total,
        }
    }

    pub fn keeping(self, shape: usize) -> Self {
        Self { kept: Some(self.part.kinds[shape].twins[0]), ..self }
    }

    /// Takes `layout` as the present fleet. Only kinds that a fleet below `ceiling` could have are on offer.
    pub fn survey(&mut self, layout: &Layout, ceiling: f64) {
        let (part, most_waste) = (self.part, ceiling - self.floor);
        self.for_sale.clear();
        for (bin, load) in layout.bins.iter().enumerate().filter(|(_, load)| !part.is_spare(load.kind)) {
            let kind = &part.kinds[load.kind];
            let idle = (0..DIMS).filter(|&d| kind.room[d] > 0).map(|d| load.free[d] as f64 * kind.per_room[d]);
            let loss = self.waste[load.kind] / kind.price + idle.fold(1.0, f64::min);
            self.for_sale.extend((self.kept != Some(kind.twins[0])).then_some((loss, bin)));
        }
        self.for_sale.sort_by(|a, b| b.0.total_cmp(&a.0));
        self.menus = vec![Vec::new(); part.zones];
        for kind in part.usable.ones().filter(|&kind| self.waste[kind] <= most_waste) {
            self.menus[part.kinds[kind].zone].push(kind);
        }
        let mut counts = vec![0.0; part.kinds.len()];
        layout.bins.iter().for_each(|bin| counts[bin.kind] += 1.0);
        let held: Vec<_> = counts.into_iter().enumerate().filter(|&(_, count)| count > 0.0).collect();
        let offered = self.needs.regions.iter().map(|region| {
            std::array::from_fn(|m| held.iter().map(|&(kind, count)| region.supply(part, kind, m) * count).sum())
        });
        self.supply = offered.collect();
    }

    /// A random trade that saves at least `least_saving`, which may be negative, and keeps as much slack as it can.
    pub fn propose(&self, layout: &Layout, least_saving: f64, random: &mut Random) -> Option<Trade> {
        let part = self.part;
        let mut sold: Vec<_> = (0..[1, 2, 2, 3][random.below(4)]).filter_map(|_| self.poor_bin(random)).collect();
        // What a zone is owed cannot move, so most trades that work stay within one zone.
        let home = sold.first().map(|&bin| layout.zone(bin)).filter(|_| part.zones > 1 && random.below(2) == 0);
        for bin in sold.iter_mut().filter(|bin| home.is_some_and(|home| home != layout.zone(**bin))) {
            let mut others = (0..6).filter_map(|_| self.poor_bin(random));
            *bin = others.find(|&other| Some(layout.zone(other)) == home).unwrap_or(*bin);
        }
        sold.sort_unstable_by(|a, b| b.cmp(a));
        sold.dedup();
        let mut zones: Vec<_> = sold.iter().map(|&bin| layout.zone(bin)).collect();
        random.shuffle(&mut zones);
        let mut slack: [f64; DIMS] =
            std::array::from_fn(|d| if part.demand[d] > 0.0 { self.supply[0][d] / part.demand[d] } else { f64::MAX });
        let mut saving = 0.0;
        for kind in sold.iter().map(|&bin| layout.bins[bin].kind) {
            saving += part.kinds[kind].price;
            (0..DIMS).for_each(|d| slack[d] -= self.share[kind][d]);
        }
        let mut bought = Vec::new();
        let affordable = |zone: usize, saving: f64| {
            let menu = &self.menus[zone];
            &menu[..menu.partition_point(|&kind| saving - part.kinds[kind].price >= least_saving)]
        };
        for _ in 0..random.below(sold.len() + 1) {
            let menu = affordable(zones.pop().unwrap_or(0), saving);
            let drawn = (0..2).filter_map(|_| menu.get(random.below(menu.len())).copied());
            let rate = |kind: usize| self.waste[kind] / part.kinds[kind].price;
            if let Some(kind) = drawn.min_by(|&a, &b| rate(a).total_cmp(&rate(b))) {
                saving -= part.kinds[kind].price;
                (0..DIMS).for_each(|d| slack[d] += self.share[kind][d]);
                bought.push(kind);
            }
        }
        let tightest = |extra: &[f64; DIMS]| (0..DIMS).map(|d| slack[d] + extra[d]).fold(f64::MAX, f64::min);
        let (mut last, mut most) = (None, tightest(&[0.0; DIMS]));
        for &kind in affordable(zones.pop().or(home).unwrap_or_else(|| random.below(part.zones)), saving) {
            let slack = tightest(&self.share[kind]);
            if slack > most {
                (last, most) = (Some(kind), slack);
            }
        }
        saving -= last.map_or(0.0, |kind| part.kinds[kind].price);
        bought.extend(last);
        let trade = Trade { sold, bought, slack: most };
        (most > 1.0 - 1e-9 && saving >= least_saving && self.meets_needs(layout, &trade)).then_some(trade)
    }

    /// Leans towards bins that are a bad buy or partly empty.
    fn poor_bin(&self, random: &mut Random) -> Option<usize> {
        let mut rank = self.for_sale.len();
        for _ in 0..=random.below(if rank > 32 { 4 } else { 2 }) {
            rank = random.below(rank) + 1;
        }
        self.for_sale.get(rank - 1).map(|&(_, bin)| bin)
    }

    fn meets_needs(&self, layout: &Layout, trade: &Trade) -> bool {
        self.needs.regions.iter().zip(&self.supply).all(|(region, supply)| {
            (0..=BINS).all(|m| {
                let lost: f64 = trade.sold.iter().map(|&bin| region.supply(self.part, layout.bins[bin].kind, m)).sum();
                let won: f64 = trade.bought.iter().map(|&kind| region.supply(self.part, kind, m)).sum();
                supply[m] - lost + won >= region.need[m] * (1.0 - 1e-9)
            })
        })
    }
}
