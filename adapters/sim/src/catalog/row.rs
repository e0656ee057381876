//! One instance type, from cells that are named by their column.

use std::collections::{BTreeMap, HashMap, HashSet};

use tenon_model::{
    CapacityType, Catalog, InstanceType, Labels, Money, Name, Offering, Reservation, ReservationKind, Resources, keys,
};

use super::CatalogError;
use crate::dice;

const MIB: i64 = 1 << 20;
const GIB: i64 = 1 << 30;
/// Far above any instance, and low enough that sums of such figures cannot overflow.
const LARGEST_FIGURE: i64 = 1 << 32;

/// The columns that are neither a label nor an extended resource.
const OWN_COLUMNS: [&str; 10] = [
    "type",
    "on-demand",
    "spot",
    "reserved",
    "zones",
    "arch",
    "pods",
    "allocatable-cpu",
    "allocatable-memory",
    "addresses",
];

pub(super) struct Row<'a> {
    pub line: usize,
    /// Columns and their cells. An absent cell is left out.
    pub cells: Vec<(&'a str, &'a str)>,
}

impl Row<'_> {
    fn error(&self, column: &str, problem: impl ToString) -> CatalogError {
        CatalogError { line: self.line, column: column.to_owned(), problem: problem.to_string() }
    }

    fn get(&self, column: &str) -> Option<&str> {
        self.cells.iter().find(|(name, _)| *name == column).map(|(_, cell)| *cell)
    }

    fn need(&self, column: &str) -> Result<&str, CatalogError> {
        self.get(column).ok_or_else(|| self.error(column, "is missing"))
    }

    fn count(&self, column: &str, text: &str) -> Result<i64, CatalogError> {
        let count = text.parse().ok().filter(|count| (0..LARGEST_FIGURE).contains(count));
        count.ok_or_else(|| self.error(column, format!("{text:?} is not a whole number below {LARGEST_FIGURE}")))
    }

    fn price(&self, column: &str, text: &str) -> Result<Money, CatalogError> {
        let price = Money::parse(text).filter(|price| (1..=1_000_000_000_000).contains(&price.0));
        price.ok_or_else(|| self.error(column, format!("{text:?} is not a price in dollars an hour, such as 0.096")))
    }

    fn allocatable(&self, column: &str, resource: &str, capacity: i64, reserved: i64) -> Result<i64, CatalogError> {
        let Some(text) = self.get(column) else { return Ok((capacity - reserved).max(0)) };
        let amount = Resources::parse_amount(resource, text).map_err(|problem| self.error(column, problem))?;
        if amount > capacity {
            let capacity = Resources::format_amount(resource, capacity);
            return Err(self.error(column, format!("{text} is more than the capacity, {capacity}")));
        }
        Ok(amount)
    }
}

#[derive(Default)]
pub(super) struct Builder {
    pub catalog: Catalog,
    types: BTreeMap<Name, InstanceType>,
    texts: HashSet<Name>,
    label_keys: HashMap<String, Name>,
}

impl Builder {
    pub fn add(&mut self, row: &Row) -> Result<(), CatalogError> {
        let name = self.share(row.need("type")?);
        let (capacity, allocatable) = size(row)?;
        let instance_type = InstanceType {
            name: name.clone(),
            labels: self.labels(row, &name)?,
            capacity,
            allocatable,
            addresses_per_interface: row.count("addresses", row.get("addresses").unwrap_or("0"))?,
            offerings: self.offerings(row, &name)?,
        };
        match self.types.insert(name.clone(), instance_type) {
            Some(_) => Err(row.error("type", format!("{name} is listed twice"))),
            None => Ok(()),
        }
    }

    pub fn finish(self) -> Result<Catalog, CatalogError> {
        if self.types.is_empty() {
            return Err(CatalogError { line: 1, column: "type".into(), problem: "there is no instance type".into() });
        }
        Ok(Catalog { types: self.types.into_values().collect(), ..self.catalog })
    }

    fn share(&mut self, text: &str) -> Name {
        self.texts.get(text).cloned().unwrap_or_else(|| {
            let name = Name::from(text);
            self.texts.insert(name.clone());
            name
        })
    }

    fn label_key(&mut self, column: &str) -> Name {
        self.label_keys.get(column).cloned().unwrap_or_else(|| {
            let key = Name::from([keys::INSTANCE_PREFIX, column].concat());
            self.label_keys.insert(column.to_owned(), key.clone());
            key
        })
    }

    fn labels(&mut self, row: &Row, name: &Name) -> Result<Labels, CatalogError> {
        let parts = name.split_once('.');
        let (family, size) = parts.ok_or_else(|| row.error("type", format!("{name:?} is not such as m5.large")))?;
        let arch = row.need("arch")?;
        if !matches!(arch, "amd64" | "arm64") {
            return Err(row.error("arch", format!("{arch:?} is neither amd64 nor arm64")));
        }
        let mut labels =
            vec![(self.share(keys::INSTANCE_TYPE), name.clone()), (self.share(keys::ARCH), self.share(arch))];
        let details = row.cells.iter().copied().filter(|(it, _)| !OWN_COLUMNS.contains(it) && !it.contains('/'));
        for (column, cell) in [("family", family), ("size", size)].into_iter().chain(details) {
            labels.push((self.label_key(column), self.share(cell)));
        }
        Ok(labels.into_iter().collect())
    }

    /// A zone is written in full, or as what follows the region's name.
    fn zone(&self, row: &Row, column: &str, text: &str) -> Result<Name, CatalogError> {
        let is_meant = |zone: &&Name| &***zone == text || zone.strip_prefix(&*self.catalog.region) == Some(text);
        let zone = self.catalog.zones.keys().find(is_meant).cloned();
        zone.ok_or_else(|| row.error(column, format!("{text:?} is not among the zones of the header")))
    }

    fn offerings(&mut self, row: &Row, name: &str) -> Result<Vec<Offering>, CatalogError> {
        let offer = |zone: &Name, capacity_type, price| Offering {
            zone: zone.clone(),
            capacity_type,
            price,
            reservation: None,
        };
        let zones = row.need("zones")?.split(',').map(|zone| self.zone(row, "zones", zone));
        let zones = zones.collect::<Result<Vec<_>, _>>()?;
        let on_demand = row.price("on-demand", row.need("on-demand")?)?;
        let mut offerings: Vec<_> = zones.iter().map(|zone| offer(zone, CapacityType::OnDemand, on_demand)).collect();

        for entry in row.get("spot").into_iter().flat_map(|cell| cell.split(',')) {
            let spot = |zone, price| offer(zone, CapacityType::Spot, price);
            if entry == "synthetic" {
                self.catalog.synthetic_spot = true;
                offerings.extend(zones.iter().map(|zone| spot(zone, synthetic_spot(name, zone, on_demand))));
            } else if let Some((zone, price)) = entry.split_once('=') {
                offerings.push(spot(&self.zone(row, "spot", zone)?, row.price("spot", price)?));
            } else {
                let price = row.price("spot", entry)?;
                offerings.extend(zones.iter().map(|zone| spot(zone, price)));
            }
        }

        for entry in row.get("reserved").into_iter().flat_map(|cell| cell.split(',')) {
            let parts = entry.split_once('=').and_then(|(zone, rest)| Some((zone, rest.split_once(':')?)));
            let parts = parts.and_then(|(zone, (id, count))| Some((zone, id, count.parse().ok()?)));
            let (zone, id, instances) =
                parts.ok_or_else(|| row.error("reserved", format!("{entry:?} is not ZONE=ID:INSTANCES")))?;
            // A reservation is paid for whether it is used or not, so using it adds next to nothing.
            let offering = offer(&self.zone(row, "reserved", zone)?, CapacityType::Reserved, Money(1));
            let reservation = Reservation { id: id.into(), kind: ReservationKind::Default, instances };
            offerings.push(Offering { reservation: Some(reservation), ..offering });
        }

        for (index, offering) in offerings.iter().enumerate() {
            let same = |other: &Offering| other.capacity_type == offering.capacity_type && other.zone == offering.zone;
            if offerings[..index].iter().any(same) {
                let kind = offering.capacity_type;
                let column = if kind == CapacityType::OnDemand { "zones" } else { kind.as_str() };
                return Err(row.error(column, format!("{} is listed twice", offering.zone)));
            }
        }
        Ok(offerings)
    }
}

/// Capacity and allocatable resources under a default AL2023 class, by Karpenter's formulas.
fn size(row: &Row) -> Result<(Resources, Resources), CatalogError> {
    let figure = |column| row.count(column, row.need(column)?);
    let (cores, pods) = (figure("cpu")?, figure("pods")?);
    let mebibytes = (figure("memory")? - if row.get("arch") == Some("arm64") { 64 } else { 0 }).max(0);
    let hypervisor_share = (mebibytes * 75 + 999) / 1000;
    let mut capacity = Resources::new(cores * 1000, (mebibytes - hypervisor_share) * MIB, pods);
    capacity.ephemeral_storage = 20 * GIB;
    for (column, cell) in row.cells.iter().filter(|(column, _)| column.contains('/')) {
        capacity.set(column, row.count(column, cell)?);
    }

    let band = |from: i64, to: i64| cores.clamp(from, to) - from;
    let reserved_cpu = band(0, 1) * 60 + band(1, 2) * 10 + band(2, 4) * 5 + band(4, i64::MAX) * 5 / 2;
    let reserved_memory = (11 * pods + 255 + 100) * MIB;
    let mut allocatable = capacity.clone();
    allocatable.cpu = row.allocatable("allocatable-cpu", Resources::CPU, capacity.cpu, reserved_cpu)?;
    allocatable.memory = row.allocatable("allocatable-memory", Resources::MEMORY, capacity.memory, reserved_memory)?;
    allocatable.ephemeral_storage = 17 * GIB;
    Ok((capacity, allocatable))
}

/// 30% to 50% of the on-demand price by type, and up to 5 points more or less by zone.
fn synthetic_spot(name: &str, zone: &str, on_demand: Money) -> Money {
    let by_type = dice::between(dice::roll(0, &[name]), 300, 500);
    let by_zone = dice::between(dice::roll(0, &[name, zone]), -50, 50);
    Money((on_demand.0 * (by_type + by_zone) / 1000).max(1))
}
