//! The built-in table of instance types, and the files that can take its place.

mod json_lines;
mod row;
mod text;
mod write;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use tenon_model::{Catalog, Name, Offering};

pub use write::write;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {column}: {problem}")]
pub struct CatalogError {
    pub(crate) line: usize,
    pub(crate) column: String,
    pub(crate) problem: String,
}

/// us-east-1, with real on-demand prices and synthetic spot prices.
pub fn builtin() -> Catalog {
    parse(include_str!("us-east-1.txt")).expect("the built-in table is valid")
}

/// Reads the text format of the built-in table, or one JSON object a line.
pub fn parse(text: &str) -> Result<Catalog, CatalogError> {
    let text = text.trim_start_matches('\u{feff}');
    if meaningful_lines(text).next().is_some_and(|(_, line)| line.starts_with('{')) {
        json_lines::parse(text)
    } else {
        text::parse(text)
    }
}

/// With their numbers, and without comments and empty lines.
fn meaningful_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
}

/// Checks how many zones or columns there are.
fn within_limit(line: usize, what: &str, count: usize) -> Result<(), CatalogError> {
    const MOST: usize = 256;
    let error = || CatalogError { line, column: what.to_owned(), problem: format!("the limit is {MOST}") };
    if count > MOST { Err(error()) } else { Ok(()) }
}

/// The same types and prices on other zones. It is unchanged if it has all of these zones already.
pub fn on_zones<Z: AsRef<str>>(mut catalog: Catalog, zones: impl IntoIterator<Item = Z>) -> Catalog {
    let wanted: BTreeSet<Name> = zones.into_iter().map(|zone| zone.as_ref().into()).collect();
    let foreign: Vec<&Name> = wanted.iter().filter(|zone| !catalog.zones.contains_key(*zone)).collect();
    let Some(first) = foreign.first() else { return catalog };

    let offerings = || catalog.types.iter().flat_map(|instance_type| &instance_type.offerings);
    let mut best_stocked: Vec<Name> = catalog.zones.keys().cloned().collect();
    best_stocked.sort_by_cached_key(|zone| Reverse(offerings().filter(|offering| offering.zone == *zone).count()));
    best_stocked.truncate(3);
    let copies: Vec<(&Name, &Name)> = foreign.iter().copied().zip(best_stocked.iter().cycle()).collect();

    // Input that names one of the table's own zones is in its region, so the rest of that region stays.
    let moves = foreign.len() == wanted.len() && region_of(first) != &*catalog.region;
    if moves {
        catalog.region = region_of(first).into();
        catalog.zones = BTreeMap::new();
    }
    catalog.zones.extend(foreign.iter().map(|zone| ((*zone).clone(), made_up_id(zone))));
    for instance_type in &mut catalog.types {
        let mut added = Vec::new();
        for (zone, model) in &copies {
            let like = instance_type.offerings.iter().filter(|it| it.zone == **model && it.reservation.is_none());
            added.extend(like.map(|offering| Offering { zone: (*zone).clone(), ..offering.clone() }));
        }
        instance_type.offerings.retain(|_| !moves);
        instance_type.offerings.extend(added);
    }
    catalog.types.retain(|instance_type| !instance_type.offerings.is_empty());
    catalog
}

fn region_of(zone: &str) -> &str {
    let region = zone.trim_end_matches(|c: char| c.is_ascii_lowercase()).trim_end_matches('-');
    if region.is_empty() { zone } else { region }
}

fn made_up_id(zone: &str) -> Name {
    format!("{zone}-id").into()
}
