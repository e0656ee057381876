//! The offerings that one node template may launch, with the labels and the size that each would have.

use std::collections::BTreeSet;
use std::rc::Rc;

use fixedbitset::FixedBitSet;
use tenon_model::{
    CapacityType, ClusterView, InstanceType, Labels, Machine, Money, Name, NodeClass, Offering, OfferingKey, Pool,
    Requirement, Resources, keys,
};

use crate::blocks;
use crate::labels::{is_provided, placement_labels, varies_by_offering};
use crate::volumes::{ASSUMED_EBS_LIMIT, EBS_DRIVER};

/// Stands for the name of a node that has none yet. No selector can spell it.
pub const UNNAMED: &str = "(new node)";

#[derive(Clone)]
pub struct Offer<'a> {
    pub instance_type: &'a InstanceType,
    pub offering: &'a Offering,
    /// Numbers the stock's instance types from 0.
    pub type_index: usize,
    /// The position among the catalogue's zones.
    pub zone: usize,
    /// Index into [`Stock::sizes`].
    pub size: usize,
    /// With overlays applied.
    pub price: Money,
    /// The cloud has not lately run out of it.
    pub available: bool,
}

impl<'a> Offer<'a> {
    fn reservation_labels(&self) -> impl Iterator<Item = (&'static str, &'a str)> + use<'a> {
        self.offering.reservation.iter().flat_map(|it| it.kind.labels(&it.id))
    }

    pub fn capacity_type(&self) -> CapacityType {
        self.offering.capacity_type
    }

    pub fn reservation_id(&self) -> Option<&Name> {
        self.offering.reservation.as_ref().map(|reservation| &reservation.id)
    }

    pub fn key(&self) -> OfferingKey {
        OfferingKey {
            instance_type: self.instance_type.name.clone(),
            zone: self.offering.zone.clone(),
            capacity_type: self.capacity_type(),
        }
    }
}

#[derive(Clone)]
pub struct Size {
    pub capacity: Resources,
    pub allocatable: Resources,
    /// The part of both that overlays promise.
    pub added: Resources,
    /// How many EBS volumes it attaches.
    pub ebs_limit: u32,
}

/// A clone shares the offers.
#[derive(Clone)]
pub struct Stock<'a> {
    pub view: &'a ClusterView,
    pub class: &'a NodeClass,
    /// The claim's own labels.
    pub labels: Labels,
    class_labels: Labels,
    /// Best capacity type first, then cheapest first.
    pub offers: Rc<Vec<Offer<'a>>>,
    pub sizes: Rc<Vec<Size>>,
    pub types: usize,
    /// What a block list took out, for reasons.
    pub blocked: Rc<Vec<Offer<'a>>>,
    /// What removed the last offering, when there is none.
    pub emptied_by: Option<String>,
}

impl<'a> Stock<'a> {
    /// Overlays are not applied.
    pub fn new(
        view: &'a ClusterView,
        class: &'a NodeClass,
        pool: Option<&'a Pool>,
        requirements: &[Requirement],
        labels: Labels,
    ) -> Self {
        let (offers, sizes, blocked) = Default::default();
        let mut class_labels = class.labels();
        class_labels.extend(placement_labels(view, &class.meta.name, requirements, &labels));
        let mut stock = Self { view, class, labels, class_labels, offers, sizes, types: 0, blocked, emptied_by: None };
        let provided = stock.labels.iter().filter(|(key, _)| is_provided(view, key));
        let from_labels: Vec<_> =
            provided.map(|(key, value)| Requirement::equals(key.clone(), value.clone())).collect();
        // Labels that the cloud decides are requirements, so they must not answer for the cloud here.
        let hidden: Vec<_> = from_labels.iter().filter_map(|it| stock.labels.remove_entry(&it.key)).collect();
        let matching = stock.matching(&requirements.iter().chain(&from_labels).collect::<Vec<_>>());
        match matching.and_then(|offers| stock.unblocked(pool, offers)) {
            Ok(offers) => stock.shelve(offers),
            Err(cause) => stock.emptied_by = Some(cause),
        }
        stock.labels.extend(hidden);
        stock
    }

    fn matching(&self, requirements: &[&Requirement]) -> Result<Vec<Offer<'a>>, String> {
        let unmet = |requirement: &Requirement| format!("its requirement {requirement} leaves no instance type");
        let class_name = &self.class.meta.name;
        let mut types: Vec<_> = self.view.catalog.types.iter().collect();
        let (late, early): (Vec<&Requirement>, _) =
            requirements.iter().partition(|it| varies_by_offering(keys::canonical(&it.key)));
        for requirement in early {
            let key = keys::canonical(&requirement.key);
            let fixed = self.fixed_label(key);
            narrow(&mut types, |it| requirement.admits(fixed.or_else(|| type_label(it, key))), || unmet(requirement))?;
        }
        let notes = self.view.catalog.notes_on(class_name);
        narrow(
            &mut types,
            |it| self.class.supports(it) && notes.is_none_or(|notes| !notes.unsuited.contains(&it.name)),
            || format!("EC2NodeClass {class_name} supports no type left"),
        )?;

        let zones = self.view.catalog.zones.keys();
        let zones: Vec<_> = zones.enumerate().filter(|(_, zone)| self.class.serves_zone(zone)).collect();
        let reserves = |offering: &Offering| {
            self.view.settings.gates.reserved_capacity
                && offering.reservation.as_ref().is_some_and(|it| self.class.may_use_reservation(&it.id))
        };
        let mut offers = Vec::new();
        for (type_index, instance_type) in types.into_iter().enumerate() {
            for offering in &instance_type.offerings {
                let zone = zones.iter().find(|(_, zone)| **zone == offering.zone);
                if let Some(&(zone, _)) =
                    zone.filter(|_| offering.capacity_type != CapacityType::Reserved || reserves(offering))
                {
                    let price = offering.price;
                    offers.push(Offer { instance_type, offering, type_index, zone, size: 0, price, available: true });
                }
            }
        }
        narrow(&mut offers, |_| true, || format!("no type left is offered in the zones of EC2NodeClass {class_name}"))?;
        for requirement in late {
            narrow(&mut offers, self.test(requirement), || unmet(requirement))?;
        }
        Ok(offers)
    }

    fn unblocked(&mut self, pool: Option<&'a Pool>, mut offers: Vec<Offer<'a>>) -> Result<Vec<Offer<'a>>, String> {
        for rule in blocks::rules(self.view, pool) {
            let mut verdicts = Verdicts::new(rule.key());
            let blocks = |offer: &mut Offer<'a>| verdicts.of(offer, || rule.blocks(|key| self.label(offer, key)));
            let blocked: Vec<_> = offers.extract_if(.., blocks).collect();
            Rc::make_mut(&mut self.blocked).extend(blocked);
            narrow(&mut offers, |_| true, || format!("{rule} blocks every type left"))?;
        }
        Ok(offers)
    }

    fn shelve(&mut self, mut offers: Vec<Offer<'a>>) {
        let sizer = self.view.sizer(self.class);
        let (mut previous, mut sizes) = (None, Vec::new());
        let (full_zones, out_for_class) = (self.full_zones(), self.out_for_class());
        for offer in &mut offers {
            if previous.replace(offer.type_index) != Some(offer.type_index) {
                let (capacity, allocatable) = sizer.size(offer.instance_type);
                let ebs_limit = sizer.attach_limit(offer.instance_type, EBS_DRIVER, ASSUMED_EBS_LIMIT);
                sizes.push(Size { capacity, allocatable, added: Resources::default(), ebs_limit });
            }
            offer.size = sizes.len() - 1;
            offer.type_index = offer.size;
            offer.available = self.view.unavailable.is_empty() || !self.view.unavailable.contains(&offer.key());
            offer.available &= out_for_class.is_none_or(|out| !out.contains(&offer.key()));
            offer.available &= !full_zones.contains(&&offer.offering.zone);
        }
        (self.types, self.offers, self.sizes) = (sizes.len(), offers.into(), sizes.into());
        self.sort();
    }

    /// The offerings that only this class cannot launch for now, if there are any.
    pub fn out_for_class(&self) -> Option<&'a BTreeSet<OfferingKey>> {
        self.view.catalog.notes_on(&self.class.meta.name).map(|notes| &notes.unavailable).filter(|it| !it.is_empty())
    }

    /// Those in which none of the class's subnets has addresses left, or its placement group has no room.
    fn full_zones(&self) -> Vec<&'a Name> {
        let Some(notes) = &self.view.catalog.cloud else { return Vec::new() };
        let subnets = &self.class.status.subnets;
        let is_full = |zone: &&Name| subnets.iter().all(|(id, its)| its != *zone || notes.full_subnets.contains(id));
        let of_group = notes.classes.get(&self.class.meta.name).into_iter().flat_map(|it| &it.full_zones);
        subnets.values().filter(is_full).chain(of_group).collect()
    }

    pub fn sort(&mut self) {
        let rank = |offer: &Offer| (offer.capacity_type(), offer.price, offer.type_index, offer.zone);
        let order =
            |a: &Offer, b: &Offer| rank(a).cmp(&rank(b)).then_with(|| a.reservation_id().cmp(&b.reservation_id()));
        Rc::make_mut(&mut self.offers).sort_unstable_by(order);
    }

    fn fixed_label(&self, key: &str) -> Option<&str> {
        match key {
            keys::HOSTNAME => Some(UNNAMED),
            keys::REGISTERED | keys::INITIALIZED => Some("true"),
            keys::REGION => Some(&self.view.catalog.region),
            _ => self.labels.get(key).or_else(|| self.class_labels.get(key)).map(|value| &**value),
        }
    }

    /// The label of the initialized node.
    pub fn label<'s>(&'s self, offer: &Offer<'a>, key: &str) -> Option<&'s str> {
        match keys::canonical(key) {
            keys::ZONE => Some(&offer.offering.zone),
            keys::ZONE_ID => self.view.catalog.zones.get(&offer.offering.zone).map(|id| &**id),
            keys::CAPACITY_TYPE => Some(offer.capacity_type().as_str()),
            key @ (keys::RESERVATION_ID | keys::RESERVATION_TYPE | keys::RESERVATION_INTERRUPTIBLE) => {
                offer.reservation_labels().find(|(own, _)| *own == key).map(|(_, value)| value)
            }
            key => self.fixed_label(key).or_else(|| type_label(offer.instance_type, key)),
        }
    }

    fn test<'s>(&'s self, requirement: &'s Requirement) -> impl FnMut(&Offer<'a>) -> bool + 's {
        let mut verdicts = Verdicts::new(keys::canonical(&requirement.key));
        move |offer| verdicts.of(offer, || requirement.admits(self.label(offer, &requirement.key)))
    }

    /// Takes the offers that fail the requirement out of `set`.
    pub fn keep_matching(&self, set: &mut FixedBitSet, requirement: &Requirement) {
        match self.fixed_label(keys::canonical(&requirement.key)) {
            Some(value) if requirement.admits(Some(value)) => {}
            Some(_) => set.clear(),
            None => {
                let mut test = self.test(requirement);
                retain(set, |index| test(&self.offers[index]));
            }
        }
    }

    pub fn everything(&self) -> FixedBitSet {
        let mut set = FixedBitSet::with_capacity(self.offers.len());
        set.insert_range(..);
        set
    }

    pub fn machine(&self, offer: &Offer<'a>) -> Machine {
        let mut labels = self.view.catalog.machine(self.class, &offer.key()).unwrap_or_default().labels;
        labels.extend(self.class_labels.clone());
        labels.extend(offer.reservation_labels().map(|(key, value)| (key.into(), value.into())));
        labels.extend(self.labels.clone());
        let size = &self.sizes[offer.size];
        Machine { labels, capacity: size.capacity.clone(), allocatable: size.allocatable.clone() }
    }
}

fn type_label<'t>(instance_type: &'t InstanceType, key: &str) -> Option<&'t str> {
    instance_type.labels.get(key).map(|value| &**value)
}

pub fn retain(set: &mut FixedBitSet, mut keep: impl FnMut(usize) -> bool) {
    for index in 0..set.len() {
        if set.contains(index) && !keep(index) {
            set.remove(index);
        }
    }
}

fn narrow<T>(items: &mut Vec<T>, keep: impl FnMut(&T) -> bool, cause: impl FnOnce() -> String) -> Result<(), String> {
    items.retain(keep);
    if items.is_empty() { Err(cause()) } else { Ok(()) }
}

/// Remembers a test of one label, which thousands of offers share with their type, zone or capacity type.
struct Verdicts {
    slot: fn(&Offer) -> Option<usize>,
    known: Vec<Option<bool>>,
}

impl Verdicts {
    fn new(key: &str) -> Self {
        let slot: fn(&Offer) -> Option<usize> = match key {
            keys::ZONE | keys::ZONE_ID => |offer| Some(offer.zone),
            keys::CAPACITY_TYPE => |offer| Some(offer.capacity_type() as usize),
            key if keys::OF_RESERVATION.contains(&key) => |_| None,
            _ => |offer| Some(offer.type_index),
        };
        Self { slot, known: Vec::new() }
    }

    fn of(&mut self, offer: &Offer, test: impl FnOnce() -> bool) -> bool {
        let Some(slot) = (self.slot)(offer) else { return test() };
        if self.known.len() <= slot {
            self.known.resize(slot + 1, None);
        }
        *self.known[slot].get_or_insert_with(test)
    }
}
