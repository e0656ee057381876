//! The orders in which items may queue and bins may appear.

use crate::part::Part;
use crate::random::Random;

/// A fleet appears in at most this many waves, which bounds the work.
const MOST_WAVES: usize = 32;
/// The time over which bins appear, in no particular unit.
const SPAN: usize = 1 << 28;

#[derive(Clone, Copy)]
enum Queue {
    /// Every class makes items at the same pace.
    Interleaved,
    /// A few classes at a time.
    Staggered,
    Shuffled,
    SmallFirst,
    LargeFirst,
}

#[derive(Clone, Copy)]
enum Arrival {
    Random,
    LargeFirst,
    SmallFirst,
}

pub struct Scenario {
    /// The class of each item.
    pub queue: Vec<u32>,
    /// Whether a zone counts towards the skew before it has a bin, as it does if it has older nodes.
    pub zones_known: bool,
    /// The share of its node that a spare's room is taken to be, which decides how empty the node looks.
    pub spare_share: f64,
    arrival: Arrival,
    /// How many bins appear at once.
    wave: usize,
    seed: u64,
}

impl Scenario {
    /// The `index`th of an endless series of ordinary scenarios.
    pub fn likely(part: &Part, index: usize) -> Self {
        let queue = [Queue::Interleaved, Queue::Staggered, Queue::Shuffled][index % 3];
        Self { zones_known: index.is_multiple_of(2), ..Self::new(part, index, queue, Arrival::Random, 1) }
    }

    /// As `likely`, but with the orders that strand most, and after a first launch has reached every zone.
    pub fn harsh(part: &Part, index: usize) -> Self {
        use Queue::*;
        let queue = [SmallFirst, Staggered, Interleaved, SmallFirst, Shuffled, Staggered, LargeFirst][index % 7];
        let arrival = match index % 5 {
            0 => Arrival::LargeFirst,
            3 => Arrival::SmallFirst,
            _ => Arrival::Random,
        };
        Self::new(part, index, queue, arrival, [1, 1, 2, 1, 1, 1, 1, 3, usize::MAX][index % 9])
    }

    fn new(part: &Part, index: usize, order: Queue, arrival: Arrival, wave: usize) -> Self {
        let random = &mut Random::new(index as u64);
        let mut classes: Vec<_> = (0..part.classes.len()).collect();
        match order {
            Queue::LargeFirst => {}
            Queue::SmallFirst => classes.reverse(),
            _ => random.shuffle(&mut classes),
        }
        let at_once = match order {
            Queue::Interleaved => classes.len(),
            Queue::Staggered => 1 + random.below(5),
            _ => 1,
        };
        let mut waiting = classes.into_iter().map(|class| (class as u32, part.classes[class].count));
        let (mut queue, mut active) = (Vec::with_capacity(part.items as usize), Vec::new());
        while queue.len() < part.items as usize {
            active.extend(waiting.by_ref().take(at_once - active.len()));
            active.retain_mut(|(class, left)| {
                queue.push(*class);
                *left -= 1;
                *left > 0
            });
        }
        if matches!(order, Queue::Shuffled) {
            random.shuffle(&mut queue);
        }
        if part.classes.iter().any(|class| class.priority != part.classes[0].priority) {
            queue.sort_by_key(|&class| std::cmp::Reverse(part.classes[class as usize].priority));
        }
        Self {
            queue,
            zones_known: true,
            spare_share: [0.05, 0.3, 0.6, 1.0][random.below(4)],
            arrival,
            wave,
            seed: random.below(1 << 30) as u64,
        }
    }

    /// The kinds of a sorted fleet in the order they appear, and how many appear at once.
    /// Similar fleets get similar orders, so that they can be compared on few scenarios.
    pub fn arrivals(&self, fleet: &[usize]) -> (Vec<usize>, usize) {
        let mut order = Vec::with_capacity(fleet.len());
        // Chance can all but sort a few bins, and only tilts many.
        let tilt = 3 * SPAN / fleet.len().isqrt().max(1);
        for same in fleet.chunk_by(|a, b| a == b) {
            let cheaper = order.len() + same.len() / 2;
            let behind = match self.arrival {
                Arrival::Random => 0,
                Arrival::LargeFirst => fleet.len() - cheaper,
                Arrival::SmallFirst => cheaper,
            };
            let delay = tilt / fleet.len() * behind;
            let mut random = Random::new(self.seed << 32 | same[0] as u64);
            order.extend(same.iter().map(|&kind| (delay + random.below(SPAN), kind)));
        }
        order.sort_unstable();
        (order.into_iter().map(|(_, kind)| kind).collect(), self.wave.max(fleet.len().div_ceil(MOST_WAVES)))
    }
}
