//! Turns offers into the packer's bin kinds, leaving out those that another beats in every way.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use fixedbitset::FixedBitSet;
use tenon_model::Resources;
use tenon_packer::BinKind;

use crate::class::Class;
use crate::market::{Market, Reach, Template};
use crate::volumes::ASSUMED_EBS_LIMIT;

/// Some offers of one template.
pub struct Shelf {
    pub id: usize,
    pub offers: Range<usize>,
}

/// The resources that some classes ask for.
pub struct Dimensions<'a> {
    resources: Vec<&'a str>,
    volumes: bool,
}

impl<'a> Dimensions<'a> {
    pub fn of(classes: impl Iterator<Item = &'a Class<'a>>) -> Self {
        let (mut others, mut volumes) = (BTreeSet::new(), false);
        for class in classes {
            let requests = &class.shape.requests;
            others.extend((requests.ephemeral_storage > 0).then_some(Resources::EPHEMERAL_STORAGE));
            others.extend(requests.extended().map(|(name, _)| name));
            volumes |= class.mounts.ebs > 0;
        }
        Self {
            resources: [Resources::CPU, Resources::MEMORY, Resources::PODS].into_iter().chain(others).collect(),
            volumes,
        }
    }

    pub fn without_volumes(self) -> Self {
        Self { volumes: false, ..self }
    }

    fn measure<'s>(&'s self, resources: &'s Resources, volumes: u32) -> impl Iterator<Item = i64> + 's {
        let amounts = self.resources.iter().map(|name| resources.get(name).max(0));
        amounts.chain(self.volumes.then_some(volumes.into()))
    }

    pub fn room(&self, free: &Resources) -> Vec<i64> {
        self.measure(free, ASSUMED_EBS_LIMIT).collect()
    }

    pub fn size(&self, class: &Class) -> Vec<i64> {
        let mut size: Vec<_> = self.measure(&class.shape.requests, class.mounts.ebs).collect();
        // The packer needs every item to take something.
        size[2] = size[2].max(1);
        size
    }
}

pub fn covers(room: &[i64], size: &[i64]) -> bool {
    room.iter().zip(size).all(|(room, size)| room >= size)
}

/// The offers that some classes may use: those within reach, but for the barred templates.
pub type Access<'r> = (&'r Reach, &'r [usize]);

#[derive(Default)]
pub struct Menu {
    pub kinds: Vec<BinKind>,
    /// Template and offer, by kind.
    pub offers: Vec<(usize, usize)>,
    /// By access.
    pub masks: Vec<FixedBitSet>,
}

pub struct Order<'o> {
    pub shelves: &'o [Shelf],
    pub accesses: &'o [Access<'o>],
    pub dimensions: &'o Dimensions<'o>,
    /// Whether zones are told apart. If not, every kind is in zone 0.
    pub zoned: bool,
}

impl Menu {
    /// `cost` may rule an offer out. So may `vet`, which is dearer and is asked only of offers that would stay.
    pub fn new(
        market: &Market,
        order: &Order,
        cost: impl Fn(&Template, usize) -> Option<u64>,
        vet: impl Fn(usize, usize, &[i64]) -> bool,
    ) -> Self {
        let mut menu = Self::default();
        let allows =
            |(reach, barred): &Access, id: usize, offer: usize| reach.sets[id].contains(offer) && !barred.contains(&id);
        for &Shelf { id, ref offers } in order.shelves {
            let template = &market.templates[id];
            let zone = |offer: usize| if order.zoned { template.offer(offer).zone } else { 0 };
            let reachable =
                order.accesses.iter().filter(|(reach, barred)| !barred.contains(&id) && !reach.sets[id].is_clear());
            let reachable: Vec<_> = reachable.map(|(reach, _)| &reach.sets[id]).collect();
            let offers = offers
                .clone()
                .filter(|&it| template.usable.contains(it) && reachable.iter().any(|set| set.contains(it)));
            let mut priced: Vec<_> = offers.filter_map(|offer| Some((cost(template, offer)?, offer))).collect();
            priced.sort_unstable();

            // Only offers that the same classes may use, in the same zone, can stand in for each other.
            let mut groups: Vec<usize> = priced.iter().map(|(_, offer)| zone(*offer)).collect();
            for set in reachable.iter().filter(|set| !set.is_full()) {
                let mut split = BTreeMap::new();
                for (group, (_, offer)) in groups.iter_mut().zip(&priced) {
                    let next = split.len();
                    *group = *split.entry((*group, set.contains(*offer))).or_insert(next);
                }
            }
            let mut kept = vec![Vec::<usize>::new(); groups.iter().max().map_or(0, |last| last + 1)];
            let mut room = Vec::new();
            for (&(cost, offer), group) in priced.iter().zip(groups) {
                room.clear();
                room.extend(order.dimensions.measure(template.room(offer), template.ebs_limit(offer)));
                let beaten = kept[group].iter().rev().any(|&kind| covers(&menu.kinds[kind].room, &room));
                if !beaten && vet(id, offer, &room) {
                    kept[group].push(menu.kinds.len());
                    menu.kinds.push(BinKind { cost, room: room.clone(), zone: zone(offer) });
                    menu.offers.push((id, offer));
                }
            }
        }
        for access in order.accesses {
            let mut mask = FixedBitSet::with_capacity(menu.kinds.len());
            mask.extend((0..menu.kinds.len()).filter(|&kind| allows(access, menu.offers[kind].0, menu.offers[kind].1)));
            menu.masks.push(mask);
        }
        menu
    }
}

/// Whether an offer has at least this room.
pub fn has_room(dimensions: &Dimensions, template: &Template, offer: usize, room: &[i64]) -> bool {
    dimensions.measure(template.room(offer), template.ebs_limit(offer)).zip(room).all(|(own, wanted)| own >= *wanted)
}

/// The distinct accesses, and the position of each given one among them.
pub fn distinct<'r>(accesses: impl Iterator<Item = Access<'r>>) -> (Vec<Access<'r>>, Vec<usize>) {
    let (mut distinct, mut known) = (Vec::new(), BTreeMap::new());
    let positions = accesses.map(|access| {
        *known.entry((access.0.id, access.1)).or_insert_with(|| {
            distinct.push(access);
            distinct.len() - 1
        })
    });
    let positions = positions.collect();
    (distinct, positions)
}
