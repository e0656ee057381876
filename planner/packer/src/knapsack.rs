//! The most valuable contents for one bin, by branch and bound.

use crate::catalog::{Amounts, DIMS, Kind, fits, how_many};

#[derive(Clone, Copy)]
pub struct Candidate {
    pub id: usize,
    pub size: Amounts,
    pub value: f64,
    pub most: u32,
}

pub struct Filling {
    /// Candidate `id` and count. Empty if nothing beat the threshold.
    pub items: Vec<(usize, u32)>,
    /// No contents are worth more.
    pub ceiling: f64,
    pub steps: usize,
}

/// A candidate with its weight in the one dimension that stands in for all.
struct Ranked {
    item: Candidate,
    weight: f64,
    density: f64,
    /// The best value per unit of each dimension, and the least size, among this candidate and the later ones.
    best_rate: [f64; DIMS],
    least_size: Amounts,
}

struct Search<'a> {
    ranked: &'a [Ranked],
    chosen: Vec<(usize, u32)>,
    best: Vec<(usize, u32)>,
    best_value: f64,
    steps_left: usize,
}

/// Looks for contents worth more than `threshold`. `blend` says how much each dimension counts; it is tuned here and
/// should be passed again with the same kind.
pub fn fill(kind: &Kind, candidates: &[Candidate], blend: &mut [f64; DIMS], threshold: f64, steps: usize) -> Filling {
    let shares: Vec<[f64; DIMS]> =
        candidates.iter().map(|item| std::array::from_fn(|d| item.size[d] as f64 * kind.per_room[d])).collect();
    let ceiling = tune(candidates, &shares, blend, threshold);
    let tuning = 4 * candidates.len() + 10;
    if ceiling <= threshold {
        return Filling { items: Vec::new(), ceiling, steps: tuning };
    }
    let rank = |(item, share): (&Candidate, _)| {
        let weight = weigh(share, blend);
        let best_rate = item.size.map(|size| if size > 0 { item.value / size as f64 } else { f64::INFINITY });
        Ranked { item: *item, weight, density: item.value / weight, best_rate, least_size: item.size }
    };
    let mut ranked: Vec<_> = candidates.iter().zip(&shares).map(rank).collect();
    ranked.sort_by(|a, b| b.density.total_cmp(&a.density));
    for later in (1..ranked.len()).rev() {
        for d in 0..DIMS {
            ranked[later - 1].best_rate[d] = ranked[later - 1].best_rate[d].max(ranked[later].best_rate[d]);
            ranked[later - 1].least_size[d] = ranked[later - 1].least_size[d].min(ranked[later].least_size[d]);
        }
    }
    let mut search =
        Search { ranked: &ranked, chosen: Vec::new(), best: Vec::new(), best_value: threshold, steps_left: steps };
    search.descend(0, kind.room, 1.0, 0.0);
    let ceiling = if search.steps_left > 0 { search.best_value } else { ceiling };
    Filling { ceiling, steps: 3 * tuning + steps - search.steps_left, items: search.best }
}

fn weigh(share: &[f64; DIMS], blend: &[f64; DIMS]) -> f64 {
    // The factor keeps rounding from making a full bin look overfull, and the floor keeps densities finite.
    ((0..DIMS).map(|d| share[d] * blend[d]).sum::<f64>() * (1.0 - 1e-12)).max(1e-30)
}

/// Shifts the blend, which sums to one, towards the dimensions that the densest candidate uses up first.
/// Returns the value of a bin full of that candidate, which nothing can beat.
fn tune(candidates: &[Candidate], shares: &[[f64; DIMS]], blend: &mut [f64; DIMS], threshold: f64) -> f64 {
    let (mut trial, mut ceiling) = (*blend, f64::INFINITY);
    for pace in [0.5, 0.35, 0.2, 0.1, 0.05] {
        let (mut densest, mut density) = (None, 0.0);
        for (item, share) in candidates.iter().zip(shares) {
            let weight = weigh(share, &trial);
            if item.value > density * weight {
                (densest, density) = (Some(share), item.value / weight);
            }
        }
        if density < ceiling {
            (*blend, ceiling) = (trial, density);
        }
        let Some(share) = densest.filter(|_| ceiling > threshold) else { break };
        let largest = share.iter().copied().fold(1e-30, f64::max);
        trial = std::array::from_fn(|d| trial[d] * (1.0 - pace + 2.0 * pace * share[d] / largest) + 0.002);
        let sum: f64 = trial.iter().sum();
        trial = trial.map(|part| part / sum);
    }
    ceiling
}

impl Search<'_> {
    fn descend(&mut self, from: usize, free: Amounts, spare: f64, value: f64) {
        if value > self.best_value {
            self.best_value = value;
            self.best.clone_from(&self.chosen);
        }
        let room = free.map(|free| free as f64 + 1e-9);
        for (index, next) in self.ranked.iter().enumerate().skip(from) {
            let hope = (0..DIMS).map(|d| room[d] * next.best_rate[d]).fold(spare * next.density, f64::min);
            if self.steps_left == 0 || value + hope <= self.best_value || !fits(&next.least_size, &free) {
                return;
            }
            self.steps_left -= 1;
            if !fits(&next.item.size, &free) {
                continue;
            }
            for count in (1..=how_many(&next.item.size, &free).min(next.item.most)).rev() {
                let (spare, value) =
                    (spare - next.weight * f64::from(count), value + next.item.value * f64::from(count));
                let hope = self.ranked.get(index + 1).map_or(0.0, |later| spare.max(0.0) * later.density);
                if self.steps_left == 0 || value + hope <= self.best_value {
                    break;
                }
                self.steps_left = self.steps_left.saturating_sub(2);
                self.chosen.push((next.item.id, count));
                let free = std::array::from_fn(|d| free[d] - next.item.size[d] * i64::from(count));
                self.descend(index + 1, free, spare, value);
                self.chosen.pop();
            }
        }
    }
}
