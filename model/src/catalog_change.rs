//! What a live cloud adds to a catalogue, and the difference between two catalogues.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{Catalog, InstanceType, Money, Name, Offering, OfferingKey};

/// What the cloud's provider knows besides types and prices.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CloudNotes {
    /// Types that the cloud says do not exist. Any other that is not listed may only have been left out.
    pub retired: BTreeSet<Name>,
    /// Subnets with no addresses left.
    pub full_subnets: BTreeSet<Name>,
    /// By the name of the EC2NodeClass.
    pub classes: BTreeMap<Name, ClassNotes>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClassNotes {
    /// Types that lack hardware that the class asks for.
    pub unsuited: BTreeSet<Name>,
    /// The id of the group that it selects.
    pub placement_group: Option<Name>,
    /// Offerings that it cannot launch for now, although another class may.
    #[serde(default)]
    pub unavailable: BTreeSet<OfferingKey>,
    /// Zones in which its placement group takes no more instances.
    #[serde(default)]
    pub full_zones: BTreeSet<Name>,
    /// Of the certificate authorities that its new nodes trust.
    #[serde(default)]
    pub cluster_ca_hash: Option<Name>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CatalogChange {
    pub source: Name,
    pub synthetic_spot: bool,
    pub zones: BTreeMap<Name, Name>,
    /// Those that are new, or changed in more than their prices.
    pub types: Vec<InstanceType>,
    pub removed: Vec<Name>,
    pub prices: Vec<(OfferingKey, Money)>,
    /// Only when they changed.
    pub cloud: Option<CloudNotes>,
}

impl Catalog {
    /// `None` when there is no difference.
    pub fn change_to(&self, new: &Self) -> Option<CatalogChange> {
        if self == new {
            return None;
        }
        let removed = self.types.iter().filter(|old| new.instance_type(&old.name).is_none());
        let mut change = CatalogChange {
            source: new.source.clone(),
            synthetic_spot: new.synthetic_spot,
            zones: new.zones.clone(),
            removed: removed.map(|old| old.name.clone()).collect(),
            cloud: new.cloud.clone().filter(|_| self.cloud != new.cloud),
            ..CatalogChange::default()
        };
        for listed in &new.types {
            match self.instance_type(&listed.name).and_then(|old| new_prices(old, listed)) {
                Some(prices) => change.prices.extend(prices),
                None => change.types.push(listed.clone()),
            }
        }
        Some(change)
    }

    pub fn apply(&mut self, change: &CatalogChange) {
        let mut types: BTreeMap<_, _> = self.types.drain(..).map(|it| (it.name.clone(), it)).collect();
        types.extend(change.types.iter().map(|it| (it.name.clone(), it.clone())));
        change.removed.iter().for_each(|name| _ = types.remove(name));
        for (key, price) in &change.prices {
            let offerings = types.get_mut(&key.instance_type).into_iter().flat_map(|it| &mut it.offerings);
            let meant = offerings.filter(|it| it.zone == key.zone && it.capacity_type == key.capacity_type);
            meant.for_each(|offering| offering.price = *price);
        }
        self.types = types.into_values().collect();
        (self.source, self.synthetic_spot) = (change.source.clone(), change.synthetic_spot);
        self.zones = change.zones.clone();
        self.cloud = change.cloud.clone().or(self.cloud.take());
    }

    pub fn notes_on(&self, class: &str) -> Option<&ClassNotes> {
        self.cloud.as_ref()?.classes.get(class)
    }

    pub fn cluster_ca_hash(&self, class: &str) -> Option<&str> {
        self.notes_on(class)?.cluster_ca_hash.as_deref()
    }

    /// Whether this type is known not to exist. A file lists every type, while a reply may be cut short.
    pub fn lacks(&self, instance_type: &str) -> bool {
        match &self.cloud {
            Some(notes) => notes.retired.contains(instance_type),
            None => !self.types.is_empty() && self.instance_type(instance_type).is_none(),
        }
    }
}

/// `None` if more than prices differ.
fn new_prices(old: &InstanceType, new: &InstanceType) -> Option<Vec<(OfferingKey, Money)>> {
    let pairs = || old.offerings.iter().zip(&new.offerings);
    let repriced = pairs().map(|(old, new)| Offering { price: new.price, ..old.clone() }).collect();
    let same =
        old.offerings.len() == new.offerings.len() && InstanceType { offerings: repriced, ..old.clone() } == *new;
    same.then(|| {
        pairs().filter(|(old, new)| old.price != new.price).map(|(_, it)| (new.key_of(it), it.price)).collect()
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::CapacityType::Spot;

    fn catalog(types: &[(&str, &[i64])]) -> Catalog {
        let offering = |(zone, price): (usize, &i64)| Offering {
            zone: zone.to_string().into(),
            capacity_type: Spot,
            price: Money(*price),
            reservation: None,
        };
        let listed = |(name, prices): &(&str, &[i64])| InstanceType {
            name: (*name).into(),
            offerings: prices.iter().enumerate().map(offering).collect(),
            ..InstanceType::default()
        };
        Catalog { types: types.iter().map(listed).collect(), ..Catalog::default() }
    }

    #[test]
    fn a_change_holds_only_what_differs_and_leads_to_the_new_catalogue() {
        let mut old = catalog(&[("gone", &[1]), ("narrowed", &[1, 2]), ("repriced", &[1, 2]), ("same", &[1])]);
        let new = catalog(&[("added", &[1]), ("narrowed", &[1]), ("repriced", &[1, 3]), ("same", &[1])]);
        let change = old.change_to(&new).unwrap();
        assert_eq!((change.types.len(), change.removed.len(), change.prices.len()), (2, 1, 1));
        old.apply(&change);
        assert_eq!(old, new);
        assert_eq!(old.change_to(&new), None);
    }
}
