//! NodeOverlays: other prices and more resources for some offerings.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use fixedbitset::FixedBitSet;
use tenon_model::{ClusterView, Labels, Money, Name, Overlay, PriceChange, Resources, keys};

use crate::labels::{pool_labels, with_custom_values};
use crate::stock::Stock;

/// The overlays that do not apply, each with a condition's reason and message.
pub fn overlay_faults(view: &ClusterView) -> BTreeMap<Name, (&'static str, String)> {
    sift(view).1
}

/// The overlays that apply, strongest first.
pub fn in_force(view: &ClusterView) -> Vec<&Overlay> {
    if view.settings.gates.node_overlay { sift(view).0 } else { Vec::new() }
}

fn sift(view: &ClusterView) -> (Vec<&Overlay>, BTreeMap<Name, (&'static str, String)>) {
    let mut overlays: Vec<&Overlay> = view.overlays.values().map(|overlay| &**overlay).collect();
    overlays.sort_by_key(|overlay| Reverse((overlay.weight, &overlay.meta.name)));
    let (mut sound, mut faults) = (Vec::<&Overlay>::new(), BTreeMap::new());
    let mut stocks = None;
    for overlay in overlays {
        let mut overlaps = |other: &Overlay| {
            let mut stocks = stocks.get_or_insert_with(|| stocks_of_pools(view)).iter();
            stocks.any(|stock| !covered(stock, overlay).is_disjoint(&covered(stock, other)))
        };
        let fault = overlay.invalid.as_ref().map(|problem| ("RuntimeValidation", problem.to_string())).or_else(|| {
            sound.iter().filter(|other| other.weight == overlay.weight).find_map(|other| {
                let shared = overlay.capacity.extended().map(|(name, _)| name).find(|it| other.capacity.get(it) != 0);
                let what =
                    overlay.price.and(other.price).map(|_| "the price").or(shared).filter(|_| overlaps(other))?;
                let other = &other.meta.name;
                Some(("Conflict", format!("NodeOverlay {other} has the same weight and sets {what} of the same types")))
            })
        });
        match fault {
            Some(fault) => drop(faults.insert(overlay.meta.name.clone(), fault)),
            None => sound.push(overlay),
        }
    }
    (sound, faults)
}

fn stocks_of_pools(view: &ClusterView) -> Vec<Stock<'_>> {
    let stocks = view.pools.values().filter_map(|pool| {
        let requirements = &pool.template.requirements;
        let labels = with_custom_values(view, requirements, pool_labels(pool));
        Some(Stock::new(view, view.launchable(pool).ok()?, Some(pool), requirements, labels))
    });
    stocks.collect()
}

fn covered(stock: &Stock, overlay: &Overlay) -> FixedBitSet {
    let mut set = stock.everything();
    overlay.requirements.iter().for_each(|requirement| stock.keep_matching(&mut set, requirement));
    set
}

/// The extended resources that these overlays promise. The first to name a resource sets it.
pub fn added_capacity<'o>(overlays: impl Iterator<Item = &'o Overlay>) -> Resources {
    let mut added = Resources::default();
    for (name, amount) in overlays.flat_map(|overlay| overlay.capacity.extended()) {
        if added.get(name) == 0 {
            added.set(name, amount);
        }
    }
    added
}

pub fn apply(stock: &mut Stock, overlays: &[&Overlay]) {
    if overlays.is_empty() {
        return;
    }
    let sets: Vec<_> = overlays.iter().map(|overlay| covered(stock, overlay)).collect();
    let mut resized = BTreeMap::new();
    for (index, offer) in stock.offers.iter_mut().enumerate() {
        let matching = || overlays.iter().zip(&sets).filter(|(_, set)| set.contains(index)).map(|(it, _)| *it);
        if let Some(change) = matching().find_map(|overlay| overlay.price) {
            offer.price = changed(offer.price, change);
        }
        let added = added_capacity(matching());
        if added != Resources::default() {
            offer.size = *resized.entry((offer.size, added)).or_insert_with_key(|(size, added)| {
                let mut size = stock.sizes[*size].clone();
                for (name, amount) in added.extended() {
                    size.capacity.set(name, amount);
                    size.allocatable.set(name, amount);
                }
                size.added = added.clone();
                stock.sizes.push(size);
                stock.sizes.len() - 1
            });
        }
    }
    stock.sort();
}

/// The price of a node with these labels.
pub fn price_of(overlays: &[&Overlay], labels: &Labels, listed: Money) -> Money {
    let label = |key: &str| labels.get(keys::canonical(key)).map(|value| &**value);
    let mut matching = overlays.iter().filter(|it| it.requirements.iter().all(|it| it.admits(label(&it.key))));
    matching.find_map(|overlay| overlay.price).map_or(listed, |change| changed(listed, change))
}

fn changed(price: Money, change: PriceChange) -> Money {
    let new = match change {
        PriceChange::Set(new) => new,
        PriceChange::Add(amount) => price + amount,
        PriceChange::AddMillionths(share) => price + Money(price.0.saturating_mul(share) / 1_000_000),
    };
    new.max(Money(0))
}
