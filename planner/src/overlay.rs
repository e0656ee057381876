//! NodeOverlays: other prices and more resources for some offerings.

use std::cell::{LazyCell, OnceCell};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;

use fixedbitset::FixedBitSet;
use tenon_model::{ClusterView, Labels, Machine, Money, Name, Overlay, PriceChange, Resources, keys};

use crate::labels::{pool_labels, with_custom_values};
use crate::stock::{Size, Stock};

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
    let (mut sound, mut faults) = (Vec::<usize>::new(), BTreeMap::new());
    // Only overlays of one weight need these, and each is compared with every other.
    let (stocks, known) = (LazyCell::new(|| stocks_of_pools(view)), vec![OnceCell::<Vec<_>>::new(); overlays.len()]);
    let cover = |it: usize| known[it].get_or_init(|| stocks.iter().map(|stock| covered(stock, overlays[it])).collect());
    for (index, overlay) in overlays.iter().enumerate() {
        let overlaps = |other: usize| cover(index).iter().zip(cover(other)).any(|(a, b)| !a.is_disjoint(b));
        let fault = overlay.invalid.as_ref().map(|problem| ("RuntimeValidation", problem.to_string())).or_else(|| {
            sound.iter().filter(|rival| overlays[**rival].weight == overlay.weight).find_map(|&rival| {
                let other = overlays[rival];
                let shared = overlay.capacity.extended().map(|(name, _)| name).find(|it| other.capacity.get(it) != 0);
                let what =
                    overlay.price.and(other.price).map(|_| "the price").or(shared).filter(|_| overlaps(rival))?;
                let other = &other.meta.name;
                Some(("Conflict", format!("NodeOverlay {other} has the same weight and sets {what} of the same types")))
            })
        });
        match fault {
            Some(fault) => drop(faults.insert(overlay.meta.name.clone(), fault)),
            None => sound.push(index),
        }
    }
    (sound.into_iter().map(|index| overlays[index]).collect(), faults)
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
fn added_capacity<'o>(overlays: impl Iterator<Item = &'o Overlay>) -> Resources {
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
    let sizes = Rc::make_mut(&mut stock.sizes);
    for (index, offer) in Rc::make_mut(&mut stock.offers).iter_mut().enumerate() {
        let matching = || overlays.iter().zip(&sets).filter(|(_, set)| set.contains(index)).map(|(it, _)| *it);
        if let Some(change) = matching().find_map(|overlay| overlay.price) {
            offer.price = changed(offer.price, change);
        }
        let added = added_capacity(matching());
        if added != Resources::default() {
            offer.size = *resized.entry((offer.size, added)).or_insert_with_key(|(size, added)| {
                let mut size = Size { added: added.clone(), ..sizes[*size].clone() };
                promise(added, &mut size.capacity, &mut size.allocatable);
                sizes.push(size);
                sizes.len() - 1
            });
        }
    }
    stock.sort();
}

fn promise(added: &Resources, capacity: &mut Resources, allocatable: &mut Resources) {
    added.extended().for_each(|(name, amount)| capacity.set(name, amount));
    allocatable.allocate(added);
}

fn covers(overlay: &Overlay, labels: &Labels) -> bool {
    overlay.requirements.iter().all(|it| it.admits(labels.get(keys::canonical(&it.key)).map(|value| &**value)))
}

/// Gives a node the resources that overlays promise for its labels.
pub fn resize(view: &ClusterView, machine: &mut Machine) {
    if view.overlays.values().any(|overlay| overlay.capacity.extended().next().is_some()) {
        let added = added_capacity(in_force(view).into_iter().filter(|overlay| covers(overlay, &machine.labels)));
        promise(&added, &mut machine.capacity, &mut machine.allocatable);
    }
}

/// The price of a node with these labels.
pub fn price_of(overlays: &[&Overlay], labels: &Labels, listed: Money) -> Money {
    let mut matching = overlays.iter().filter(|overlay| covers(overlay, labels));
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
