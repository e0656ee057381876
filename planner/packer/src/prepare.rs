//! Turns a [`Problem`] into a [`Catalog`] and its classes.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use fixedbitset::FixedBitSet;

use crate::catalog::{Amounts, Catalog, Class, DIMS, Kind, fits};
use crate::problem::{ItemClass, Problem};

/// One more bin weighs as much as this share of the cheapest kind's cost.
const BIN_SURCHARGE: f64 = 0.005;

/// The classes hold only those items that can be placed.
pub fn prepare(problem: &Problem) -> (Catalog, Vec<Class>) {
    let dims = Dimensions::rank(problem);
    let zoned = problem.classes.iter().any(|class| class.zone_quota.is_some());
    let zones = if zoned { problem.zones.max(1) } else { 1 };
    let kinds = prune(problem, &dims, zoned);
    let mut catalog = Catalog { zones, first_spare: kinds.len(), kinds, sets: Vec::new(), limits: Vec::new() };
    let mut classes: Vec<Class> = problem.classes.iter().enumerate().map(|(id, c)| dims.class(id, c)).collect();
    attach_rules(problem, &mut catalog, &mut classes);
    let mut known = BTreeMap::new();
    for (class, given) in classes.iter_mut().zip(&problem.classes) {
        let set = admit(problem, &catalog, given, class);
        class.set = *known.entry(set).or_insert_with_key(|set| {
            catalog.sets.push(set.clone());
            catalog.sets.len() - 1
        });
    }
    attach_spares(problem, &dims, &mut catalog, &mut classes);
    classes.retain(|class| class.count > 0);
    (catalog, classes)
}

/// The dimensions that anything asks for, dearest first, each with its total demand.
struct Dimensions(Vec<(usize, i64)>);

fn amount(amounts: &[i64], dim: usize) -> i64 {
    amounts.get(dim).map_or(0, |&amount| amount.max(0))
}

impl Dimensions {
    fn rank(problem: &Problem) -> Self {
        let count = problem.classes.iter().map(|class| class.size.len()).max().unwrap_or(0);
        let demand = |dim| {
            let each = problem.classes.iter().map(|class| amount(&class.size, dim).saturating_mul(class.count.into()));
            each.fold(0, i64::saturating_add)
        };
        let mut dims: Vec<_> = (0..count).map(|dim| (dim, demand(dim))).filter(|&(_, demand)| demand > 0).collect();
        if dims.len() > DIMS {
            dims.sort_by_cached_key(|&(dim, demand)| {
                let offered = problem.kinds.iter().filter(|kind| amount(&kind.room, dim) > 0);
                let bill = offered.map(|k| (u128::from(k.cost) + 1) * demand as u128 / amount(&k.room, dim) as u128);
                Reverse(bill.min())
            });
        }
        Self(dims)
    }

    /// Room beyond the total demand is of no use, and cutting it off lets small kinds dominate large ones.
    fn project(&self, amounts: &[i64]) -> (Amounts, Vec<i64>) {
        let cut = |&(dim, demand): &(usize, i64)| amount(amounts, dim).min(demand);
        (std::array::from_fn(|d| self.0.get(d).map_or(0, cut)), self.0.iter().skip(DIMS).map(cut).collect())
    }

    fn class(&self, id: usize, given: &ItemClass) -> Class {
        let (size, mut extra) = self.project(&given.size);
        if extra.iter().all(|&amount| amount == 0) {
            extra.clear();
        }
        Class {
            id,
            count: given.count,
            size,
            extra,
            set: 0,
            spares: Vec::new(),
            quota: Vec::new(),
            most: u32::MAX,
            limits: Vec::new(),
            conflicts: Vec::new(),
            priority: given.priority,
            worth: f64::INFINITY,
        }
    }
}

/// Numbers the kinds by which masks hold them, and returns the masks of each number.
fn audiences(problem: &Problem) -> (Vec<usize>, Vec<FixedBitSet>) {
    let mut masks: Vec<_> = problem.classes.iter().map(|class| class.mask).collect();
    masks.sort_unstable();
    masks.dedup();
    let mut audience_of = vec![0; problem.kinds.len()];
    let mut audiences = vec![FixedBitSet::with_capacity(masks.len())];
    for (bit, mask) in masks.iter().filter_map(|&mask| problem.masks.get(mask)).enumerate() {
        let mut widened = vec![None; audiences.len()];
        let mut next = vec![FixedBitSet::with_capacity(masks.len())];
        let mut kept = vec![None; audiences.len()];
        kept[0] = Some(0);
        for (kind, audience) in audience_of.iter_mut().enumerate() {
            let held = mask.contains(kind);
            let renumbered = if held { &mut widened } else { &mut kept };
            *audience = *renumbered[*audience].get_or_insert_with(|| {
                let mut members = audiences[*audience].clone();
                members.set(bit, held);
                next.push(members);
                next.len() - 1
            });
        }
        audiences = next;
    }
    (audience_of, audiences)
}

/// Drops each kind for which another costs no more, has as much room and suits the same classes.
fn prune(problem: &Problem, dims: &Dimensions, zoned: bool) -> Vec<Kind> {
    let (audience_of, audiences) = audiences(problem);
    let wanted = |&(id, _): &(usize, _)| audience_of[id] != 0 && (!zoned || problem.kinds[id].zone < problem.zones);
    let mut order: Vec<_> = problem.kinds.iter().enumerate().filter(wanted).map(|(id, k)| (k.cost, id)).collect();
    order.sort_unstable();
    let surcharge = order.first().map_or(0.0, |&(cost, _)| cost as f64 * BIN_SURCHARGE).max(0.01);
    let covers = |a: &Kind, b: &Kind| {
        fits(&b.room, &a.room)
            && a.zone == b.zone
            && a.extra.iter().zip(&b.extra).all(|(a, b)| a >= b)
            && audiences[audience_of[a.id]].is_superset(&audiences[audience_of[b.id]])
    };
    let mut kinds: Vec<Kind> = Vec::new();
    for (cost, id) in order {
        let (room, extra) = dims.project(&problem.kinds[id].room);
        let zone = if zoned { problem.kinds[id].zone } else { 0 };
        let price = cost as f64 + surcharge;
        let mut kind = Kind { id, cost, price, room, extra, per_room: [0.0; DIMS], zone, twins: Vec::new() };
        if !kinds.iter().rev().any(|kept| covers(kept, &kind)) {
            let same_cost = kinds.split_off(kinds.partition_point(|kept| kept.cost < cost));
            kinds.extend(same_cost.into_iter().filter(|kept| !covers(&kind, kept)));
            kind.per_room = per_room(room);
            kinds.push(kind);
        }
    }
    let mut families: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for (k, kind) in kinds.iter().enumerate() {
        families.entry((kind.cost, kind.room, kind.extra.clone(), audience_of[kind.id])).or_default().push(k);
    }
    for family in families.values() {
        family.iter().for_each(|&k| kinds[k].twins = family.clone());
    }
    kinds
}

fn per_room(room: Amounts) -> [f64; DIMS] {
    room.map(|room| if room > 0 { 1.0 / room as f64 } else { 0.0 })
}

fn attach_spares(problem: &Problem, dims: &Dimensions, catalog: &mut Catalog, classes: &mut [Class]) {
    for (id, spare) in problem.spares.iter().enumerate() {
        let (room, extra) = dims.project(&spare.room);
        let (kind, zone) = (catalog.kinds.len(), if catalog.zones > 1 { spare.zone } else { 0 });
        let mut wanted = false;
        for &class in spare.classes.iter().filter(|_| zone < catalog.zones) {
            if let Some(class) = classes.get_mut(class).filter(|class| class.count > 0 && fits(&class.size, &room)) {
                class.spares.push(kind);
                wanted = true;
            }
        }
        let (per_room, twins) = (per_room(room), vec![kind]);
        catalog.kinds.extend(wanted.then_some(Kind { id, cost: 0, price: 0.0, room, extra, per_room, zone, twins }));
    }
}

fn attach_rules(problem: &Problem, catalog: &mut Catalog, classes: &mut [Class]) {
    for limit in &problem.limits {
        let mut members: Vec<_> = limit.classes.iter().copied().filter(|&c| c < classes.len()).collect();
        members.sort_unstable();
        members.dedup();
        let shared = members.len() > 1;
        for &c in &members {
            classes[c].most = classes[c].most.min(limit.most);
            classes[c].limits.extend(shared.then_some(catalog.limits.len()));
        }
        catalog.limits.extend(shared.then_some(limit.most));
    }
    for &(a, b) in &problem.conflicts {
        if a != b && a.max(b) < classes.len() {
            classes[a].conflicts.push(b);
            classes[b].conflicts.push(a);
        }
    }
    classes.iter_mut().for_each(|class| class.conflicts.sort_unstable());
}

/// Finds the kinds that can hold the class, and settles its worth, quota and count.
fn admit(problem: &Problem, catalog: &Catalog, given: &ItemClass, class: &mut Class) -> FixedBitSet {
    let mut set = FixedBitSet::with_capacity(catalog.kinds.len());
    let quota_of = |zone: usize| given.zone_quota.as_ref().map(|quota| quota.get(zone).copied().unwrap_or((0, 0)));
    let mask = problem.masks.get(given.mask).filter(|_| class.most > 0);
    let size = class.size.map(|amount| amount as f64);
    let least_share = 1.0 / f64::from(class.most.max(1));
    for (k, kind) in catalog.kinds.iter().enumerate() {
        if fits(&class.size, &kind.room)
            && mask.is_some_and(|mask| mask.contains(kind.id))
            && class.extra.iter().zip(&kind.extra).all(|(size, room)| size <= room)
            && quota_of(kind.zone).is_none_or(|(_, most)| most > 0)
        {
            set.insert(k);
            let share = (0..DIMS).map(|d| size[d] * kind.per_room[d]).fold(least_share, f64::max);
            class.worth = class.worth.min(kind.price * share);
        }
    }
    if set.is_clear() {
        class.count = 0;
    } else if given.zone_quota.is_some() {
        let mut served = vec![false; catalog.zones];
        set.ones().for_each(|k| served[catalog.kinds[k].zone] = true);
        let asked = (0..catalog.zones).filter_map(quota_of).map(|(fewest, most)| (fewest.min(most), most));
        settle_quota(class, asked.collect(), &served);
    }
    set
}

/// Items owed to a zone that has no bin for them stay out, as do those beyond every zone's most.
fn settle_quota(class: &mut Class, mut quota: Vec<(u32, u32)>, served: &[bool]) {
    if quota.iter().map(|&(fewest, _)| u64::from(fewest)).sum::<u64>() > class.count.into() {
        quota.iter_mut().for_each(|range| *range = (0, range.0));
    }
    for (range, _) in quota.iter_mut().zip(served).filter(|(_, served)| !**served) {
        class.count -= range.0;
        *range = (0, 0);
    }
    class.count = class.count.min(quota.iter().fold(0, |sum: u32, &(_, most)| sum.saturating_add(most)));
    class.quota = quota;
}
