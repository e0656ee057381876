//! The problem as the search sees it: few kinds, few dimensions, and each class with its own rules.

use std::ops::Range;

use fixedbitset::FixedBitSet;

/// How many dimensions steer the search. Any others are `extra`: obeyed, but not priced.
pub const DIMS: usize = 4;
pub type Amounts = [i64; DIMS];

pub struct Catalog {
    /// One if no class has a zone quota.
    pub zones: usize,
    /// Undominated kinds, cheapest first, and then one for each spare.
    pub kinds: Vec<Kind>,
    pub first_spare: usize,
    /// Sets of indices into `kinds`, without spares. Only what is in a set is ever bought.
    pub sets: Vec<FixedBitSet>,
    /// The most per bin, for each limit that several classes share.
    pub limits: Vec<u32>,
}

impl Catalog {
    pub fn spares(&self) -> Range<usize> {
        self.first_spare..self.kinds.len()
    }

    pub fn is_spare(&self, kind: usize) -> bool {
        kind >= self.first_spare
    }
}

pub struct Kind {
    /// Index in the problem.
    pub id: usize,
    pub cost: u64,
    /// The cost and a trifle more, so that near-equal packings go to the one with fewer bins.
    pub price: f64,
    pub room: Amounts,
    pub extra: Vec<i64>,
    /// One over `room`, or zero.
    pub per_room: [f64; DIMS],
    pub zone: usize,
    /// The kinds that differ from this one in zone alone, itself included, in order.
    pub twins: Vec<usize>,
}

#[derive(Clone)]
pub struct Class {
    /// Index in the problem.
    pub id: usize,
    pub count: u32,
    pub size: Amounts,
    pub extra: Vec<i64>,
    /// Index into [`Catalog::sets`]: the kinds that may and can hold one item.
    pub set: usize,
    /// The spares that may and can hold one item, as sorted kinds.
    pub spares: Vec<usize>,
    /// Fewest and most per zone, or empty. It can always be met.
    pub quota: Vec<(u32, u32)>,
    /// The most in one bin.
    pub most: u32,
    /// Indices into [`Catalog::limits`].
    pub limits: Vec<usize>,
    /// Sorted `id`s of the classes that it never joins.
    pub conflicts: Vec<usize>,
    pub priority: i32,
    /// What one item costs in the best bin for its class alone, rounding aside.
    pub worth: f64,
}

impl Class {
    /// Whether anything beyond the main dimensions depends on the bin's other items.
    pub fn has_bin_rules(&self) -> bool {
        self.most < self.count || !self.limits.is_empty() || !self.conflicts.is_empty() || !self.extra.is_empty()
    }
}

pub fn fits(size: &Amounts, room: &Amounts) -> bool {
    (0..DIMS).fold(true, |all, d| all & (size[d] <= room[d]))
}

/// How many items of `size` go into `room`.
pub fn how_many(size: &[i64], room: &[i64]) -> u32 {
    let most = size.iter().zip(room).filter(|(size, _)| **size > 0).map(|(size, room)| (room / size).max(0)).min();
    most.and_then(|most| u32::try_from(most).ok()).unwrap_or(u32::MAX)
}
