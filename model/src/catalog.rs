//! Instance types and their prices.

use std::collections::BTreeMap;
use std::fmt;
use std::iter::Sum;
use std::ops::Add;

use serde::{Deserialize, Serialize};

use crate::{CloudNotes, Labels, Name, Resources, keys};

/// Millionths of a dollar. Prices are per hour.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Money(pub i64);

impl Money {
    /// For output only; decisions stay in integers.
    pub fn dollars(self) -> f64 {
        self.0 as f64 / 1e6
    }

    /// Reads an unsigned decimal number of dollars, rounding up to a millionth.
    pub fn parse(text: &str) -> Option<Self> {
        let plain = text.chars().all(|c| c.is_ascii_digit() || c == '.');
        crate::parse_units(&format!("{text}M")).ok().filter(|_| plain).map(Self)
    }
}

impl Add for Money {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sum for Money {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self(0), Add::add)
    }
}

/// In the order of preference.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum CapacityType {
    Reserved,
    Spot,
    #[default]
    OnDemand,
}

impl CapacityType {
    pub const ALL: [Self; 3] = [Self::Reserved, Self::Spot, Self::OnDemand];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Reserved => "reserved",
            Self::Spot => "spot",
            Self::OnDemand => "on-demand",
        }
    }

    pub fn parse(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.as_str() == text)
    }
}

impl fmt::Display for CapacityType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// Names one way to buy an instance.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct OfferingKey {
    pub instance_type: Name,
    pub zone: Name,
    pub capacity_type: CapacityType,
}

impl OfferingKey {
    /// The offering that a node or a launched claim with these labels runs on.
    pub fn from_labels(labels: &Labels) -> Option<Self> {
        Some(Self {
            instance_type: labels.get(keys::INSTANCE_TYPE)?.clone(),
            zone: labels.get(keys::ZONE)?.clone(),
            capacity_type: CapacityType::parse(labels.get(keys::CAPACITY_TYPE)?)?,
        })
    }
}

impl fmt::Display for OfferingKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} in {}", self.capacity_type, self.instance_type, self.zone)
    }
}

/// In the order of preference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ReservationKind {
    Default,
    CapacityBlock,
    Interruptible,
}

impl ReservationKind {
    /// Those of a node in the reservation `id` of this kind.
    pub fn labels(self, id: &str) -> [(&'static str, &str); 3] {
        [
            (keys::RESERVATION_ID, id),
            (keys::RESERVATION_TYPE, if self == Self::CapacityBlock { "capacity-block" } else { "default" }),
            (keys::RESERVATION_INTERRUPTIBLE, if self == Self::Interruptible { "true" } else { "false" }),
        ]
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reservation {
    pub id: Name,
    pub kind: ReservationKind,
    /// All of its instances, those that this cluster already runs included.
    pub instances: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Offering {
    pub zone: Name,
    pub capacity_type: CapacityType,
    pub price: Money,
    /// Set exactly when the capacity type is reserved.
    pub reservation: Option<Reservation>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct InstanceType {
    pub name: Name,
    /// The labels that depend on the type alone. The operating system is the node class's.
    pub labels: Labels,
    /// Under a default AL2023 class. [`InstanceType::size`] gives it for any other.
    pub capacity: Resources,
    pub allocatable: Resources,
    /// IPv4 addresses, which limit the pods of a Windows node.
    pub addresses_per_interface: i64,
    pub offerings: Vec<Offering>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Catalog {
    pub region: Name,
    /// Where the figures come from, and their date.
    pub source: Name,
    /// The spot prices are made up.
    pub synthetic_spot: bool,
    /// Every zone, with its id.
    pub zones: BTreeMap<Name, Name>,
    /// Sorted by name.
    pub types: Vec<InstanceType>,
    /// `None` for a file.
    pub cloud: Option<CloudNotes>,
}

impl InstanceType {
    pub fn key_of(&self, offering: &Offering) -> OfferingKey {
        OfferingKey {
            instance_type: self.name.clone(),
            zone: offering.zone.clone(),
            capacity_type: offering.capacity_type,
        }
    }
}

impl Catalog {
    pub fn instance_type(&self, name: &str) -> Option<&InstanceType> {
        self.types.binary_search_by(|candidate| (*candidate.name).cmp(name)).ok().map(|index| &self.types[index])
    }

    pub fn offering(&self, key: &OfferingKey) -> Option<&Offering> {
        let offerings = &self.instance_type(&key.instance_type)?.offerings;
        offerings.iter().find(|offering| offering.zone == key.zone && offering.capacity_type == key.capacity_type)
    }
}
