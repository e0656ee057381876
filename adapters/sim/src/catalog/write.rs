//! Writes a catalogue in the compact format.

use std::collections::BTreeMap;

use tenon_model::{CapacityType, Catalog, InstanceType, Resources, keys};

const FIRST_COLUMNS: [&str; 10] =
    ["type", "on-demand", "spot", "zones", "arch", "cpu", "memory", "pods", "allocatable-cpu", "allocatable-memory"];

/// The format has no place for a type without an on-demand price, so those are left out, as are reservations.
pub fn write(catalog: &Catalog) -> String {
    let rows: Vec<_> = catalog.types.iter().filter_map(|instance_type| cells(catalog, instance_type)).collect();
    let mut columns = FIRST_COLUMNS.to_vec();
    for column in rows.iter().flat_map(BTreeMap::keys) {
        if !columns.contains(column) {
            columns.push(column);
        }
    }
    let zone =
        |(zone, id): (&_, &tenon_model::Name)| if id.is_empty() { format!(" {zone}") } else { format!(" {zone}={id}") };
    let zones: String = catalog.zones.iter().map(zone).collect();
    let (region, source) = (&catalog.region, &catalog.source);
    let mut text = format!("region: {region}\nsource: {source}\nzones:{zones}\ncolumns: {}\n", columns.join(" "));
    for row in &rows {
        let cell = |column| row.get(column).map_or("-", |cell| if cell.is_empty() { "\"\"" } else { cell });
        text += columns.iter().map(cell).collect::<Vec<_>>().join(" ").trim_end_matches(" -");
        text.push('\n');
    }
    text
}

fn cells<'a>(catalog: &Catalog, listed: &'a InstanceType) -> Option<BTreeMap<&'a str, String>> {
    let sold = |capacity_type| listed.offerings.iter().filter(move |it| it.capacity_type == capacity_type);
    let short = |zone: &str| zone.strip_prefix(&*catalog.region).filter(|it| it.len() == 1).unwrap_or(zone).to_owned();
    let zones: Vec<_> = sold(CapacityType::OnDemand).map(|it| short(&it.zone)).collect();
    let spot: Vec<_> =
        sold(CapacityType::Spot).map(|it| format!("{}={}", short(&it.zone), it.price.dollars())).collect();
    let allocatable = |resource| Resources::format_amount(resource, listed.allocatable.get(resource));
    let mut cells = BTreeMap::from([
        ("type", listed.name.to_string()),
        ("on-demand", sold(CapacityType::OnDemand).next()?.price.dollars().to_string()),
        ("zones", zones.join(",")),
        ("arch", listed.labels.get(keys::ARCH)?.to_string()),
        ("pods", listed.capacity.pods.to_string()),
        ("allocatable-cpu", allocatable(Resources::CPU)),
        ("allocatable-memory", allocatable(Resources::MEMORY)),
        ("addresses", listed.addresses_per_interface.to_string()),
    ]);
    cells.extend((!spot.is_empty()).then(|| ("spot", spot.join(","))));
    let details =
        listed.labels.iter().filter_map(|(key, value)| Some((key.strip_prefix(keys::INSTANCE_PREFIX)?, value)));
    // These two follow from the name.
    cells.extend(
        details.filter(|(key, _)| !matches!(*key, "family" | "size")).map(|(key, value)| (key, value.to_string())),
    );
    cells.extend(
        listed.capacity.iter().filter(|(name, _)| name.contains('/')).map(|(name, amount)| (name, amount.to_string())),
    );
    Some(cells)
}

#[cfg(test)]
mod tests {
    use crate::catalog::{builtin, parse, write};

    #[test]
    fn what_is_written_reads_back_the_same() {
        let (original, copy) = (builtin(), parse(&write(&builtin())).unwrap());
        assert_eq!(
            (&copy.region, &copy.zones, copy.types.len()),
            (&original.region, &original.zones, original.types.len())
        );
        original.types.iter().zip(&copy.types).for_each(|(original, copy)| assert_eq!(original, copy));
    }
}
