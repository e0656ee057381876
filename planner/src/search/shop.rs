//! A quick answer to which nodes would hold some pods. The planner has the last word on any that is acted on.

use std::cmp::Reverse;
use std::collections::HashMap;

use fixedbitset::FixedBitSet;
use tenon_model::{CapacityType, Money, Pool, Resources};

use super::stage::{Role, Stage};
use crate::face::{Domain, Face};
use crate::market::{Ledger, Market, Needs, Reaches, Template};
use crate::plan::menu::{self, Dimensions, Menu, Order, Shelf};

/// A node to launch.
#[derive(Clone)]
pub struct Purchase<'a> {
    pub template: &'a Template<'a>,
    pub offer: usize,
    /// The classes that it is meant for, and how many of each.
    pub lots: Vec<(usize, u32)>,
}

pub fn cost_of(fleet: &[Purchase]) -> Money {
    fleet.iter().map(|it| it.template.offer(it.offer).price + it.template.extra_cost).sum()
}

/// Pods of one class that need a new node.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Lot {
    pub class: usize,
    /// Where a topology rule ties them down, or else where they come from.
    pub zone: usize,
    pub tied: bool,
    /// How many one node may hold.
    pub most: u32,
    pub count: u32,
}

/// What one class may be bought.
struct Ware {
    size: Vec<i64>,
    /// Index into [`Menu::masks`].
    mask: usize,
    /// The kinds that a plan would launch for it, cheapest first: in each zone, the best pool and capacity type.
    own: Vec<usize>,
    /// What one pod costs on a node that it uses well.
    worth: f64,
}

pub struct Shop<'a> {
    market: &'a Market<'a>,
    menu: Menu,
    /// By class.
    wares: Vec<Ware>,
    /// What the move in hand may count on of the limits. `None` to ignore limits.
    pub ledger: Option<Ledger>,
}

impl<'a> Shop<'a> {
    pub fn new(stage: &Stage<'a>, market: &'a Market<'a>, ledger: Option<Ledger>) -> Self {
        let mut reaches = Reaches::default();
        let mut reach = |(class, role): (_, &Role<'a>)| {
            let mut wished = Needs::of(class);
            (wished.preferred, wished.shy) = (role.preferred, true);
            let reach = reaches.of(stage.ground, market, wished);
            let possible = market.dynamic().any(|(id, _)| !reach.sets[id].is_clear());
            if possible { reach } else { reaches.of(stage.ground, market, Needs::of(class)) }
        };
        let reached: Vec<_> = stage.classes.iter().zip(&stage.roles).map(&mut reach).collect();
        let (accesses, masks) = menu::distinct(reached.iter().map(|reach| (&**reach, &[][..])));
        let shelves =
            market.dynamic().flat_map(|(id, it)| CapacityType::ALL.map(|kind| Shelf { id, offers: it.shelf(kind) }));
        let dimensions = Dimensions::of(stage.classes.iter());
        let order =
            Order { shelves: &shelves.collect::<Vec<_>>(), accesses: &accesses, dimensions: &dimensions, zoned: true };
        let cost = |template: &Template, offer| {
            ledger.as_ref().is_none_or(|it| it.affords(market, template, offer)).then(|| template.cost(offer))
        };
        let mut shop =
            Self { market, menu: Menu::new(market, &order, cost, |_, _, _| true), wares: Vec::new(), ledger };
        let mut by_cost: Vec<_> = (0..shop.menu.kinds.len()).collect();
        by_cost.sort_by_key(|kind| shop.menu.kinds[*kind].cost);
        let zones = stage.ground.view.catalog.zones.len();
        let wares = stage
            .classes
            .iter()
            .zip(masks)
            .map(|(class, mask)| shop.ware(dimensions.size(class), mask, &by_cost, zones));
        shop.wares = wares.collect();
        shop
    }

    fn ware(&self, size: Vec<i64>, mask: usize, by_cost: &[usize], zones: usize) -> Ware {
        let Menu { kinds, masks, .. } = &self.menu;
        let tier = |kind: usize| {
            let (template, offer) = self.offer(kind);
            Some((Reverse(template.pool.weight), template.offer(offer).capacity_type()))
        };
        let holds = |kind: &usize| masks[mask].contains(*kind) && menu::covers(&kinds[*kind].room, &size);
        let mut own: Vec<_> = by_cost.iter().copied().filter(holds).collect();
        let mut best = vec![None; zones];
        own.iter().for_each(|&kind| best[kinds[kind].zone] = best[kinds[kind].zone].or(tier(kind)).min(tier(kind)));
        own.retain(|&kind| best[kinds[kind].zone] == tier(kind));
        let worth = |kind: &usize| {
            let shares = size.iter().zip(&kinds[*kind].room).map(|(size, room)| *size as f64 / (*room).max(1) as f64);
            kinds[*kind].cost as f64 * shares.fold(0.0, f64::max)
        };
        let worth = own.iter().map(worth).reduce(f64::min).unwrap_or(0.0).max(1.0);
        Ware { size, mask, own, worth }
    }

    fn offer(&self, kind: usize) -> (&'a Template<'a>, usize) {
        let (template, offer) = self.menu.offers[kind];
        (&self.market.templates[template], offer)
    }

    fn mask(&self, class: usize) -> &FixedBitSet {
        &self.menu.masks[self.wares[class].mask]
    }

    pub fn worth(&self, class: usize) -> f64 {
        self.wares[class].worth
    }

    /// A new node in this zone that would hold a pod of the class.
    pub fn sample(&self, class: usize, zone: usize, serial: usize) -> Option<Face<'a>> {
        let kind = self.wares[class].own.iter().find(|kind| self.menu.kinds[**kind].zone == zone)?;
        let (template, offer) = self.offer(*kind);
        Some(template.face(offer, serial))
    }

    /// Tells each spread where a node could be launched, since a plan counts those domains too.
    pub fn offer_domains(&self, stage: &mut Stage<'a>) {
        let mut known = HashMap::<_, Vec<Domain>>::new();
        for (ware, role) in self.wares.iter().zip(&mut stage.roles) {
            for check in role.checks.iter_mut().filter(|check| check.rule.is_spread()) {
                let domains = known.entry((ware.mask, check.rule.key)).or_insert_with(|| {
                    let faces = self.menu.masks[ware.mask].ones().map(|kind| self.offer(kind));
                    let domains =
                        faces.filter_map(|(template, offer)| template.face(offer, usize::MAX).domain(check.rule.key));
                    domains.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
                });
                check.offered.clone_from(domains);
            }
        }
    }

    /// Whether these classes could have nearly as much room in this zone for a tenth less than `cost`.
    pub fn undercuts(&self, classes: &[usize], room: &Resources, zone: usize, cost: Money) -> bool {
        let mut cheaper = classes.first().into_iter().flat_map(|class| &self.wares[*class].own);
        cheaper.any(|&kind| {
            let (template, offer) = self.offer(kind);
            let own = template.room(offer);
            self.menu.kinds[kind].zone == zone
                && self.menu.kinds[kind].cost <= cost.0.unsigned_abs() / 10 * 9
                && own.cpu >= room.cpu / 20 * 19
                && own.memory >= room.memory / 20 * 19
                && classes.iter().all(|class| self.mask(*class).contains(kind))
        })
    }

    /// What the cheapest node of a pool costs, if it can launch one.
    pub fn cheapest(&self, pool: &Pool) -> Option<Money> {
        let template = self.market.templates.iter().find(|it| it.pool.meta.name == pool.meta.name)?;
        let affords = |offer: &usize| self.ledger.as_ref().is_none_or(|it| it.affords(self.market, template, *offer));
        template.usable.ones().find(affords).map(|offer| template.offer(offer).price + template.extra_cost)
    }

    /// The first limit that the fleet would pass, in words.
    pub fn obstacle(&self, fleet: &[Purchase]) -> Option<String> {
        let mut ledger =
            self.ledger.as_ref().filter(|_| fleet.iter().any(|it| !it.template.limits.is_empty()))?.clone();
        fleet.iter().find_map(|&Purchase { template, offer, .. }| {
            let words = ledger.obstacle(self.market, template, offer, None).map(|index| {
                let limit = &self.market.limits[index];
                let words = limit.describe(ledger.left(self.market, index), limit.charge(template, offer));
                format!("pool {}: {words}", template.pool.meta.name)
            });
            ledger.charge(self.market, template, offer, 1);
            words
        })
    }

    pub fn affords(&self, fleet: &[Purchase]) -> bool {
        self.obstacle(fleet).is_none()
    }

    /// Whether it has a node for a pod of the class.
    pub fn serves(&self, class: usize) -> bool {
        !self.wares[class].own.is_empty()
    }

    /// Whether a pod of the class could run on this node of the shop, if that were empty.
    pub fn suits(&self, class: usize, node: &Purchase) -> bool {
        self.mask(class).ones().any(|kind| {
            let (template, offer) = self.offer(kind);
            std::ptr::eq(template, node.template)
                && offer == node.offer
                && menu::covers(&self.menu.kinds[kind].room, &self.wares[class].size)
        })
    }

    /// The cheapest of the nodes that hold all of the first `whole` lots and most of the rest, with how many of each of
    /// those. `None` if that is none.
    pub fn roomiest(&self, lots: &[Lot], whole: usize, steps: &mut u64) -> Option<(Purchase<'a>, Vec<u32>)> {
        let (mut room, mut counts) = (Vec::new(), Vec::new());
        let (mut most, mut best) = (0, None);
        for &kind in &self.wares[lots.first()?.class].own {
            self.fill(kind, lots, &mut room, &mut counts);
            *steps += 4 * lots.len() as u64 + u64::from(counts.iter().sum::<u32>());
            let gained = counts[whole..].iter().sum();
            if gained > most && counts.iter().zip(&lots[..whole]).all(|(count, lot)| *count == lot.count) {
                let node = self.buy(kind, &mut lots.to_vec());
                if self.affords(std::slice::from_ref(&node)) {
                    (most, best) = (gained, Some((node, counts[whole..].to_vec())));
                }
            }
        }
        best
    }

    /// Buys the best-filled node again and again, and at each turn also tries to finish with a single one.
    pub fn pack(&self, lots: &[Lot], steps: &mut u64) -> Option<Vec<Purchase<'a>>> {
        let mut lots = lots.to_vec();
        lots.sort_by(|a, b| b.tied.cmp(&a.tied).then(self.worth(b.class).total_cmp(&self.worth(a.class))));
        let (mut fleet, mut best) = (Vec::new(), None::<Vec<Purchase>>);
        let (mut room, mut counts) = (Vec::new(), Vec::new());
        while let Some(first) = lots.first().copied() {
            let mut fullest = None::<((f64, bool), usize)>;
            let mut last = None;
            for &kind in &self.wares[first.class].own {
                let bin = &self.menu.kinds[kind];
                if last.is_some_and(|last: usize| self.menu.kinds[last].cost < bin.cost) {
                    break;
                }
                if first.tied && bin.zone != first.zone {
                    continue;
                }
                *steps += 4 * lots.len() as u64;
                let merit =
                    (self.fill(kind, &lots, &mut room, &mut counts) / bin.cost.max(1) as f64, bin.zone == first.zone);
                if counts.iter().zip(&lots).all(|(count, lot)| *count == lot.count) && (last.is_none() || merit.1) {
                    last = Some(kind);
                }
                if fullest.is_none_or(|(best, _)| merit > best) {
                    fullest = Some((merit, kind));
                }
            }
            if let Some(last) = last {
                let whole = [&fleet[..], &[self.buy(last, &mut lots.clone())]].concat();
                if best.as_ref().is_none_or(|best| cost_of(&whole) < cost_of(best)) && self.affords(&whole) {
                    best = Some(whole);
                }
            }
            let Some((_, kind)) = fullest else { return best };
            fleet.push(self.buy(kind, &mut lots));
            if best.as_ref().is_some_and(|best| cost_of(best) <= cost_of(&fleet)) {
                return best;
            }
        }
        if self.affords(&fleet) { Some(fleet) } else { best }
    }

    /// Leaves in `counts` what one node takes of each lot, and gives the worth of that.
    fn fill(&self, kind: usize, lots: &[Lot], room: &mut Vec<i64>, counts: &mut Vec<u32>) -> f64 {
        let bin = &self.menu.kinds[kind];
        room.clone_from(&bin.room);
        counts.clear();
        let mut worth = 0.0;
        for lot in lots {
            let ware = &self.wares[lot.class];
            let allowed = (!lot.tied || lot.zone == bin.zone) && self.mask(lot.class).contains(kind);
            let mut count = 0;
            while allowed && count < lot.count.min(lot.most) && menu::covers(room, &ware.size) {
                room.iter_mut().zip(&ware.size).for_each(|(room, size)| *room -= size);
                count += 1;
            }
            worth += ware.worth * f64::from(count);
            counts.push(count);
        }
        worth
    }

    /// Takes what one node holds out of the lots.
    fn buy(&self, kind: usize, lots: &mut Vec<Lot>) -> Purchase<'a> {
        let mut counts = Vec::new();
        self.fill(kind, lots, &mut Vec::new(), &mut counts);
        let taken = lots.iter().zip(&counts).filter(|(_, count)| **count > 0).map(|(lot, count)| (lot.class, *count));
        let ((template, offer), taken) = (self.offer(kind), taken.collect());
        lots.iter_mut().zip(counts).for_each(|(lot, count)| lot.count -= count);
        lots.retain(|lot| lot.count > 0);
        Purchase { template, offer, lots: taken }
    }

    /// The cheapest dearer node, of the same pool and in the same zone, that holds all of `load` and the lot.
    pub fn enlarge(&self, node: &Purchase<'a>, load: &[(usize, u32)], lot: &Lot) -> Option<Purchase<'a>> {
        let own = node.template.offer(node.offer);
        let there: u32 = load.iter().filter(|(class, _)| *class == lot.class).map(|(_, count)| count).sum();
        if (lot.tied && lot.zone != own.zone) || there.saturating_add(lot.count) > lot.most {
            return None;
        }
        let mut need = vec![0_i64; self.wares[lot.class].size.len()];
        for &(class, count) in load.iter().chain(&[(lot.class, lot.count)]) {
            let sizes = need.iter_mut().zip(&self.wares[class].size);
            sizes.for_each(|(need, size)| *need = need.saturating_add(size.saturating_mul(count.into())));
        }
        let kind = self.wares[lot.class].own.iter().copied().find(|&kind| {
            let (template, offer) = self.offer(kind);
            std::ptr::eq(template, node.template)
                && template.offer(offer).zone == own.zone
                && (template.offer(offer).price > own.price || offer == node.offer)
                && menu::covers(&self.menu.kinds[kind].room, &need)
                && load.iter().all(|(class, _)| self.mask(*class).contains(kind))
        })?;
        let lots = [&node.lots[..], &[(lot.class, lot.count)]].concat();
        Some(Purchase { template: node.template, offer: self.offer(kind).1, lots })
    }
}
