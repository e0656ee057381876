//! Amounts of CPU, memory and the rest.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::quantity::parse_milli;
use crate::{Name, QuantityError, parse_units};

/// CPU is in millicores, everything else in whole units. An absent resource is zero. Arithmetic saturates.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Resources {
    pub cpu: i64,
    pub memory: i64,
    pub pods: i64,
    pub ephemeral_storage: i64,
    /// Never holds a zero, so that equal amounts compare equal.
    extended: BTreeMap<Name, i64>,
}

impl Resources {
    pub const CPU: &str = "cpu";
    pub const MEMORY: &str = "memory";
    pub const PODS: &str = "pods";
    pub const EPHEMERAL_STORAGE: &str = "ephemeral-storage";

    pub fn new(cpu: i64, memory: i64, pods: i64) -> Self {
        Self { cpu, memory, pods, ..Self::default() }
    }

    pub fn get(&self, name: &str) -> i64 {
        match name {
            Self::CPU => self.cpu,
            Self::MEMORY => self.memory,
            Self::PODS => self.pods,
            Self::EPHEMERAL_STORAGE => self.ephemeral_storage,
            _ => self.extended.get(name).copied().unwrap_or(0),
        }
    }

    pub fn set(&mut self, name: &str, amount: i64) {
        match name {
            Self::CPU => self.cpu = amount,
            Self::MEMORY => self.memory = amount,
            Self::PODS => self.pods = amount,
            Self::EPHEMERAL_STORAGE => self.ephemeral_storage = amount,
            _ if amount == 0 => drop(self.extended.remove(name)),
            _ => match self.extended.get_mut(name) {
                Some(known) => *known = amount,
                None => drop(self.extended.insert(name.into(), amount)),
            },
        }
    }

    pub fn with(mut self, name: &str, amount: i64) -> Self {
        self.set(name, amount);
        self
    }

    /// Every resource that is not zero.
    pub fn iter(&self) -> impl Iterator<Item = (&str, i64)> {
        let core = [
            (Self::CPU, self.cpu),
            (Self::MEMORY, self.memory),
            (Self::PODS, self.pods),
            (Self::EPHEMERAL_STORAGE, self.ephemeral_storage),
        ];
        core.into_iter().filter(|(_, amount)| *amount != 0).chain(self.extended())
    }

    /// Every resource but the four that all nodes have.
    pub fn extended(&self) -> impl Iterator<Item = (&str, i64)> {
        self.extended.iter().map(|(name, amount)| (&**name, *amount))
    }

    pub fn is_huge_pages(name: &str) -> bool {
        name.starts_with("hugepages-")
    }

    /// In bytes, by the size of page.
    pub fn huge_pages(&self) -> impl Iterator<Item = (&str, i64)> {
        self.extended().filter(|(name, _)| Self::is_huge_pages(name))
    }

    /// Sets the extended resources that `added` names among these allocatable ones. Huge pages come out of memory.
    pub fn allocate(&mut self, added: &Self) {
        for (name, amount) in added.huge_pages() {
            self.memory = self.memory.saturating_sub(amount.saturating_sub(self.get(name))).max(0);
        }
        added.extended().for_each(|(name, amount)| self.set(name, amount));
    }

    pub fn add(&mut self, other: &Self) {
        self.combine(other, i64::saturating_add);
    }

    /// May leave negative amounts.
    pub fn subtract(&mut self, other: &Self) {
        self.combine(other, i64::saturating_sub);
    }

    /// Adds `times` times `other`. `times` may be negative.
    pub fn add_times(&mut self, other: &Self, times: i64) {
        self.combine(other, |own, other| own.saturating_add(other.saturating_mul(times)));
    }

    pub fn raise_to(&mut self, other: &Self) {
        self.combine(other, i64::max);
    }

    /// As in kube-scheduler, a resource that is not requested fits even where it is overdrawn.
    #[inline]
    pub fn fits_in(&self, room: &Self) -> bool {
        let fits = |need: i64, room: i64| need <= room || need == 0;
        fits(self.cpu, room.cpu)
            && fits(self.memory, room.memory)
            && fits(self.pods, room.pods)
            && fits(self.ephemeral_storage, room.ephemeral_storage)
            && (self.extended.is_empty() || self.extended().all(|(name, need)| need <= room.get(name)))
    }

    fn combine(&mut self, other: &Self, operation: impl Fn(i64, i64) -> i64) {
        self.cpu = operation(self.cpu, other.cpu);
        self.memory = operation(self.memory, other.memory);
        self.pods = operation(self.pods, other.pods);
        self.ephemeral_storage = operation(self.ephemeral_storage, other.ephemeral_storage);
        for (name, amount) in other.extended() {
            self.set(name, operation(self.get(name), amount));
        }
    }

    /// Reads a quantity in the unit that the named resource is counted in.
    pub fn parse_amount(name: &str, quantity: &str) -> Result<i64, QuantityError> {
        if name == Self::CPU { parse_milli(quantity) } else { parse_units(quantity) }
    }

    /// Writes an amount of the named resource as a Kubernetes quantity, exactly.
    pub fn format_amount(name: &str, amount: i64) -> String {
        if name == Self::CPU {
            return if amount % 1000 == 0 { (amount / 1000).to_string() } else { format!("{amount}m") };
        }
        let in_bytes = matches!(name, Self::MEMORY | Self::EPHEMERAL_STORAGE) || Self::is_huge_pages(name);
        let unit = [("Ti", 40), ("Gi", 30), ("Mi", 20), ("Ki", 10)]
            .into_iter()
            .find(|(_, bits)| in_bytes && amount != 0 && amount % (1_i64 << bits) == 0);
        unit.map_or_else(|| amount.to_string(), |(unit, bits)| format!("{}{unit}", amount >> bits))
    }
}

impl fmt::Display for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts: Vec<_> = self.iter().map(|(name, n)| format!("{} {name}", Self::format_amount(name, n))).collect();
        f.write_str(&parts.join(", "))
    }
}
