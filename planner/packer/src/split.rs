//! Cuts a problem into pieces of bounded size that are packed independently.

use fixedbitset::FixedBitSet;

use crate::catalog::{Catalog, Class};
use crate::part::Part;

const MOST_CLASSES: usize = 2_000;
const MOST_ITEMS: u64 = 12_000;
/// Where a shared limit calls for many bins, the work grows with classes times bins.
const MOST_PAIRS: u64 = 200_000;

/// Classes whose packing is bought `copies` times.
pub struct Piece {
    pub classes: Vec<Class>,
    pub copies: u32,
}

/// Groups of classes that share no kind and no spare, so nothing is lost by packing them apart and their bounds add up.
pub fn components(catalog: &Catalog, classes: Vec<Class>) -> Vec<Vec<Class>> {
    let mut reach = catalog.sets.clone();
    reach.iter_mut().for_each(|set| set.grow(catalog.kinds.len()));
    classes.iter().for_each(|class| reach[class.set].extend(class.spares.iter().copied()));
    let mut unions: Vec<FixedBitSet> = Vec::new();
    for set in reach.iter().filter(|set| !set.is_clear()) {
        let mut merged = set.clone();
        unions.extract_if(.., |union| !union.is_disjoint(set)).for_each(|union| merged.union_with(&union));
        unions.push(merged);
    }
    let home = |set| unions.iter().position(|union| !union.is_disjoint(set)).unwrap_or(0);
    let homes: Vec<_> = reach.iter().map(home).collect();
    let mut components = vec![Vec::new(); unions.len()];
    classes.into_iter().for_each(|class| components[homes[class.set]].push(class));
    components.retain(|classes| !classes.is_empty());
    components
}

pub fn is_one_piece(part: &Part) -> bool {
    shards(part) == 1 && part.items <= MOST_ITEMS
}

fn shards(part: &Part) -> usize {
    let mut limited = vec![0; part.limits.len()];
    for class in &part.classes {
        class.limits.iter().for_each(|&limit| limited[limit] += u64::from(class.count));
    }
    let bins = limited.iter().zip(&part.limits).map(|(items, &most)| items / u64::from(most.max(1))).max();
    let pairs = part.classes.len() as u64 * bins.unwrap_or(0).min(MOST_ITEMS);
    part.classes.len().div_ceil(MOST_CLASSES).max((pairs / MOST_PAIRS).isqrt() as usize)
}

/// Each piece is a fair sample of the whole, so it packs about as well.
pub fn pieces(part: &Part) -> Vec<Piece> {
    let shards = shards(part);
    let mut pieces = Vec::new();
    for shard in 0..shards {
        let mut rest: Vec<_> = part.classes.iter().skip(shard).step_by(shards).cloned().collect();
        while !rest.is_empty() {
            let items: u64 = rest.iter().map(|class| u64::from(class.count)).sum();
            let copies = u32::try_from(items.div_ceil(MOST_ITEMS)).unwrap_or(u32::MAX);
            let classes: Vec<_> = rest.iter_mut().map(|class| divide(class, copies)).filter(|c| c.count > 0).collect();
            rest.retain(|class| class.count > 0);
            if classes.is_empty() {
                // Only quotas over very many zones leave nothing to divide.
                pieces.push(Piece { classes: std::mem::take(&mut rest), copies: 1 });
            } else {
                pieces.push(Piece { classes, copies });
            }
        }
    }
    pieces
}

/// Takes `copies` equal shares out of the class and returns one.
fn divide(class: &mut Class, copies: u32) -> Class {
    let mut share = class.clone();
    if copies == 1 || class.quota.is_empty() {
        share.count /= copies;
    } else {
        // Shares get exact quotas. The items that no zone is owed go wherever the most allows.
        let mut unowed = class.count - class.quota.iter().map(|range| range.0).sum::<u32>();
        let mut open_zones = class.quota.len() as u32;
        for (range, exact) in class.quota.iter_mut().zip(&mut share.quota) {
            let extra = (range.1 - range.0).min(unowed.div_ceil(open_zones));
            let each = (range.0 + extra) / copies;
            (unowed, open_zones) = (unowed - extra, open_zones - 1);
            *exact = (each, each);
            *range = (range.0.saturating_sub(each * copies), range.1 - each * copies);
        }
        share.count = share.quota.iter().map(|range| range.0).sum();
    }
    class.count -= share.count * copies;
    share
}
