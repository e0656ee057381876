//! Everything that the pools could launch. It is compiled only when a plan needs a new node.

mod labelings;
mod limits;
mod reach;

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::ops::Range;
use std::rc::Rc;

use fixedbitset::FixedBitSet;
use tenon_model::{CapacityType, Labels, Money, Name, OfferingKey, Placement, Pool, Resources, keys};

pub use limits::{Ledger, Limit};
pub use reach::{Needs, Reach, Reaches, matching_any, selected};

use crate::class::Class;
use crate::daemons::Crews;
use crate::face::Face;
use crate::min_values::{self, Minimum};
use crate::overlay;
use crate::site::Ground;
use crate::stock::{Offer, Stock};

/// The daemons that run on some offers.
#[derive(Clone)]
pub struct Crew {
    /// Indices into [`Ground::daemons`].
    pub daemons: Vec<usize>,
    pub requests: Resources,
}

/// A pool with one value for each of its custom label keys. A clone shares the large parts.
#[derive(Clone)]
pub struct Template<'a> {
    pub pool: &'a Pool,
    pub stock: Stock<'a>,
    /// Volumes and `perNodeHourlyCost`.
    pub extra_cost: Money,
    pub placement: Placement,
    pub max_spot_share: Option<u32>,
    pub minimums: Vec<Minimum>,
    /// Indices into [`Market::limits`].
    pub limits: Vec<usize>,
    /// For each of `limits`, the least that any usable offer takes of it.
    least_charges: Vec<i64>,
    /// The offers that are available and hold their daemons.
    pub usable: FixedBitSet,
    /// The zones that have a usable offer.
    pub zones: FixedBitSet,
    /// The offers of each instance type.
    pub by_type: Rc<Vec<Vec<usize>>>,
    pub crews: Vec<Crew>,
    /// See [`Crews::too_large`].
    pub daemons_too_large: Vec<(usize, FixedBitSet)>,
    /// The most of each resource that any offer has room for.
    pub most_room: Resources,
    rooms: Rc<Vec<Resources>>,
    /// Crew and room, by offer.
    fittings: Rc<Vec<(usize, usize)>>,
}

pub struct Market<'a> {
    /// Heaviest first.
    pub templates: Vec<Template<'a>>,
    pub limits: Vec<Limit<'a>>,
}

impl<'a> Market<'a> {
    pub fn new(ground: &Ground<'a>, classes: &[Class<'a>]) -> Self {
        let view = ground.view;
        let overlays = overlay::in_force(view);
        let mut templates = Vec::new();
        for pool in view.pools.values() {
            let Ok(class) = view.launchable(pool) else { continue };
            let (first, decisive) =
                (templates.len(), LazyCell::new(|| labelings::decisive_keys(ground, pool, &overlays)));
            for labels in labelings::labelings(view, pool, classes) {
                let is_alike =
                    |it: &&Template| decisive.iter().all(|key| it.stock.labels.get(*key) == labels.get(*key));
                if let Some(mut twin) = templates[first..].iter().find(is_alike).cloned() {
                    twin.stock.labels = labels;
                    templates.push(twin);
                    continue;
                }
                let mut stock = Stock::new(view, class, Some(pool), &pool.template.requirements, labels);
                overlay::apply(&mut stock, &overlays);
                templates.push(Template::new(ground, pool, stock));
            }
        }
        templates.sort_by_key(|template| Reverse(template.pool.weight));
        let limits = limits::attach(view, &mut templates);
        Self { templates, limits }
    }

    /// The template and the usable offer of a claim with these labels.
    pub fn find(&self, labels: &Labels, key: &OfferingKey, reservation: Option<&Name>) -> Option<(usize, usize)> {
        let (id, template) = self.templates.iter().enumerate().find(|(_, it)| it.stock.labels == *labels)?;
        let is_it = |offer: &Offer| {
            offer.instance_type.name == key.instance_type
                && offer.key() == *key
                && offer.reservation_id() == reservation
        };
        let mut offers = template.shelf(key.capacity_type).filter(|offer| template.usable.contains(*offer));
        Some((id, offers.find(|offer| is_it(template.offer(*offer)))?))
    }

    /// The templates that pods may grow, with their indices.
    pub fn dynamic(&self) -> impl Iterator<Item = (usize, &Template<'a>)> {
        self.templates.iter().enumerate().filter(|(_, template)| template.pool.replicas.is_none())
    }
}

impl<'a> Template<'a> {
    fn new(ground: &Ground<'a>, pool: &'a Pool, stock: Stock<'a>) -> Self {
        let view = ground.view;
        let Crews { crews, by_offer: crew_of, too_large } = Crews::new(ground, pool, &stock);
        let mut template = Self {
            pool,
            extra_cost: stock.class.volume_cost() + view.policies_of(pool).map(|it| it.per_node_hourly_cost).sum(),
            placement: view.placement_of(pool),
            max_spot_share: view.policies_of(pool).filter_map(|policy| policy.max_spot_share).min(),
            minimums: min_values::minimums(&pool.template.requirements),
            limits: Vec::new(),
            least_charges: Vec::new(),
            usable: FixedBitSet::with_capacity(stock.offers.len()),
            zones: FixedBitSet::with_capacity(view.catalog.zones.len()),
            by_type: Rc::default(),
            crews,
            daemons_too_large: too_large,
            most_room: Resources::default(),
            rooms: Rc::default(),
            fittings: Rc::default(),
            stock,
        };
        let (mut by_type, mut rooms, mut fittings) = (vec![Vec::new(); template.stock.types], Vec::new(), Vec::new());
        // By size: each crew that it has been seen with, its room, and whether the crew fits.
        let mut known = vec![Vec::<(usize, usize, bool)>::new(); template.stock.sizes.len()];
        for (index, (offer, crew)) in template.stock.offers.iter().zip(crew_of).enumerate() {
            let (_, room, holds) = known[offer.size].iter().copied().find(|it| it.0 == crew).unwrap_or_else(|| {
                let mut room = template.stock.sizes[offer.size].allocatable.clone();
                let found = (crew, rooms.len(), template.crews[crew].requests.fits_in(&room));
                room.subtract(&template.crews[crew].requests);
                if !room.fits_in(&template.most_room) {
                    template.most_room.raise_to(&room);
                }
                rooms.push(room);
                known[offer.size].push(found);
                found
            });
            if holds && offer.available {
                template.usable.insert(index);
                template.zones.insert(offer.zone);
            }
            by_type[offer.type_index].push(index);
            fittings.push((crew, room));
        }
        Self { by_type: by_type.into(), rooms: rooms.into(), fittings: fittings.into(), ..template }
    }

    pub fn offer(&self, offer: usize) -> &Offer<'a> {
        &self.stock.offers[offer]
    }

    /// What the daemons leave.
    pub fn room(&self, offer: usize) -> &Resources {
        &self.rooms[self.fittings[offer].1]
    }

    /// Offers with the same one have the same room.
    pub fn room_index(&self, offer: usize) -> usize {
        self.fittings[offer].1
    }

    pub fn crew_index(&self, offer: usize) -> usize {
        self.fittings[offer].0
    }

    pub fn crew(&self, offer: usize) -> &Crew {
        &self.crews[self.crew_index(offer)]
    }

    pub fn capacity(&self, offer: usize) -> &Resources {
        &self.stock.sizes[self.offer(offer).size].capacity
    }

    /// How many EBS volumes a node attaches.
    pub fn ebs_limit(&self, offer: usize) -> u32 {
        self.stock.sizes[self.offer(offer).size].ebs_limit
    }

    /// The hourly bill for a node.
    pub fn cost(&self, offer: usize) -> u64 {
        u64::try_from((self.offer(offer).price + self.extra_cost).0).unwrap_or(0)
    }

    /// The offers of one capacity type.
    pub fn shelf(&self, capacity_type: CapacityType) -> Range<usize> {
        let offers = &self.stock.offers;
        let start = offers.partition_point(|offer| offer.capacity_type() < capacity_type);
        start..offers.partition_point(|offer| offer.capacity_type() <= capacity_type)
    }

    /// Its offers have no more values of this label than this.
    pub fn distinct_values(&self, key: &str) -> usize {
        match keys::canonical(key) {
            keys::ZONE | keys::ZONE_ID => self.zones.count_ones(..),
            keys::CAPACITY_TYPE => CapacityType::ALL.into_iter().filter(|it| !self.shelf(*it).is_empty()).count(),
            key if key == keys::HOSTNAME || self.stock.labels.contains_key(key) => 1,
            _ => usize::MAX,
        }
    }

    pub fn face(&'a self, offer: usize, serial: usize) -> Face<'a> {
        Face::New { template: self, offer, serial }
    }
}
