//! What failed launches have ruled out for a while: for one class, for one placement group, or under one quota.
//!
//! The controller keeps its own list of what is out for everybody.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use tenon_model::{CapacityType, Name, OfferingKey};

use crate::class::Resolved;
use crate::lock;

/// As long as the controller keeps an offering out.
pub(super) const CAPACITY_LIFETIME: Duration = Duration::from_secs(3 * 60);
/// A policy changes seldom, and it may forbid hundreds of types that all have to be found.
pub(super) const REFUSAL_LIFETIME: Duration = Duration::from_secs(30 * 60);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Scope {
    /// By UID and generation, since an edit may be the cure.
    Class(Name, i64),
    PlacementGroup(String),
}

impl Scope {
    pub fn of_class(class: &Resolved) -> Self {
        Self::Class(class.class.meta.uid.clone(), class.class.meta.generation)
    }

    pub fn of_group(class: &Resolved) -> Option<Self> {
        class.placement_group.as_ref().map(|group| Self::PlacementGroup(group.id.clone()))
    }
}

/// One of EC2's vCPU quotas, each of which covers some families in one capacity type.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Quota(CapacityType, &'static str);

impl Quota {
    const STANDARD: &str = "standard";

    pub fn of(offering: &OfferingKey) -> Self {
        let letters = offering.instance_type.split(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default();
        let families = match letters {
            "gr" | "vt" => "g",
            _ => {
                let with_their_own = ["dl", "f", "g", "hpc", "inf", "mac", "p", "trn", "u", "x"];
                with_their_own.into_iter().find(|it| *it == letters).unwrap_or(Self::STANDARD)
            }
        };
        Self(offering.capacity_type, families)
    }

    pub fn standard(capacity_type: CapacityType) -> Self {
        Self(capacity_type, Self::STANDARD)
    }
}

/// Each with its end.
#[derive(Default)]
struct Entries {
    offerings: BTreeMap<(Scope, OfferingKey), Instant>,
    zones: BTreeMap<(Scope, Name), Instant>,
    quotas: BTreeMap<Quota, Instant>,
    /// The quotas that the controller has not heard of.
    unreported: BTreeSet<Quota>,
}

/// What one class cannot launch now.
pub(crate) struct Excluded {
    pub offerings: BTreeSet<OfferingKey>,
    pub zones: BTreeSet<Name>,
    pub(super) quotas: BTreeSet<Quota>,
}

impl Excluded {
    /// Whether it is out for this class in particular.
    pub(super) fn contains(&self, offering: &OfferingKey) -> bool {
        self.offerings.contains(offering) || self.zones.contains(&offering.zone)
    }

    pub(super) fn is_over_quota(&self, offering: &OfferingKey) -> bool {
        self.quotas.contains(&Quota::of(offering))
    }
}

#[derive(Default)]
pub(crate) struct Exclusions(Mutex<Entries>);

impl Exclusions {
    pub(super) fn add(&self, scope: Scope, offering: OfferingKey, lifetime: Duration) {
        lock(&self.0).offerings.insert((scope, offering), Instant::now() + lifetime);
    }

    pub(super) fn add_zone(&self, scope: Scope, zone: Name) {
        lock(&self.0).zones.insert((scope, zone), Instant::now() + CAPACITY_LIFETIME);
    }

    pub(super) fn add_quota(&self, offering: &OfferingKey) {
        let (mut entries, quota, now) = (lock(&self.0), Quota::of(offering), Instant::now());
        if entries.quotas.get(&quota).is_none_or(|end| *end <= now) {
            entries.quotas.insert(quota, now + CAPACITY_LIFETIME);
            entries.unreported.insert(quota);
        }
    }

    /// The quotas that are exhausted, and that no earlier call has given.
    pub(super) fn take_unreported_quotas(&self) -> BTreeSet<Quota> {
        let entries = &mut *lock(&self.0);
        let mut quotas = std::mem::take(&mut entries.unreported);
        quotas.retain(|quota| entries.quotas.get(quota).is_some_and(|end| *end > Instant::now()));
        quotas
    }

    pub(super) fn any_for(&self, class: &Resolved) -> bool {
        let excluded = self.of(class);
        !excluded.offerings.is_empty() || !excluded.zones.is_empty()
    }

    pub fn of(&self, class: &Resolved) -> Excluded {
        let (mut entries, now) = (lock(&self.0), Instant::now());
        entries.offerings.retain(|_, end| *end > now);
        entries.zones.retain(|_, end| *end > now);
        entries.quotas.retain(|_, end| *end > now);
        let scopes: Vec<_> = Scope::of_group(class).into_iter().chain([Scope::of_class(class)]).collect();
        Excluded {
            offerings: entries.offerings.keys().filter(|it| scopes.contains(&it.0)).map(|it| it.1.clone()).collect(),
            zones: entries.zones.keys().filter(|it| scopes.contains(&it.0)).map(|it| it.1.clone()).collect(),
            quotas: entries.quotas.keys().copied().collect(),
        }
    }
}
