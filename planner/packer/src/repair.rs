//! Fits every item into a given fleet: overdraws the bins first, then moves and swaps items until none is overdrawn.

use crate::catalog::DIMS;
use crate::layout::Layout;
use crate::part::Scaled;
use crate::random::Random;

/// Classes of each bin that one look at a pair of bins considers.
const SAMPLE: usize = 10;
/// Bins that an overdrawn one looks at before its weight rises.
const PARTNERS: usize = 24;
const NOISE: f32 = 1e-4;

/// A bin as the search judges it.
#[derive(Clone, Copy)]
struct Account {
    /// Negative where there is room.
    overdraft: Scaled,
    /// Rises while the overdraft lasts, which pushes it on to other bins.
    weight: Scaled,
}

impl Account {
    fn penalty(&self, added: &Scaled) -> f32 {
        let each: Scaled = std::array::from_fn(|d| {
            let over = self.overdraft[d] + added[d];
            self.weight[d] * if over > 0.0 { over } else { 0.0 }
        });
        (each[0] + each[2]) + (each[1] + each[3])
    }
}

struct Repair<'a, 'b> {
    layout: &'a mut Layout<'b>,
    accounts: Vec<Account>,
    random: &'a mut Random,
    steps: usize,
}

/// Returns whether every item is now within its bin's room, and the steps taken. It gives up after `patience` steps
/// without progress, and the layout is then of no use.
pub fn repair(layout: &mut Layout, random: &mut Random, patience: usize) -> (bool, usize) {
    let accounts = vec![Account { overdraft: [0.0; DIMS], weight: [1.0; DIMS] }; layout.bins.len()];
    let mut repair = Repair { layout, steps: 4 * accounts.len(), accounts, random };
    (0..repair.accounts.len()).for_each(|bin| repair.refresh(bin));
    (repair.insert_left() && repair.settle(patience), repair.steps)
}

impl Repair<'_, '_> {
    fn refresh(&mut self, bin: usize) {
        self.accounts[bin].overdraft = self.layout.part.scale(&self.layout.bins[bin].free).map(|free| -free);
    }

    fn insert_left(&mut self) -> bool {
        let part = self.layout.part;
        for class in 0..part.classes.len() {
            while self.layout.left[class] > 0 {
                let Some(bin) = self.least_harmed(class) else { return false };
                self.layout.put(bin, class, 1);
                self.refresh(bin);
            }
        }
        true
    }

    /// Looks at the newest bins first, which are the empty ones.
    fn least_harmed(&mut self, class: usize) -> Option<usize> {
        let (layout, part) = (&*self.layout, self.layout.part);
        let size = &part.scaled[class];
        let mut best: Option<(f32, usize)> = None;
        for (seen, (bin, account)) in self.accounts.iter().enumerate().rev().enumerate() {
            self.steps += 1;
            let room: f32 = (0..DIMS).map(|d| -account.overdraft[d] * size[d]).sum();
            let harm = account.penalty(size) - account.penalty(&[0.0; DIMS]) - NOISE * room / (1.0 + room.abs());
            let load = &layout.bins[bin];
            if best.is_none_or(|(least, _)| harm < least)
                && layout.open(class, layout.zone(bin)) > 0
                && load.admits(part, class, None) > 0
                && load.can_count(part, class)
            {
                self.steps += 4;
                best = Some((harm, bin));
            }
            if seen >= 4 && best.is_some_and(|(harm, _)| harm <= 0.0 || seen >= 4 * PARTNERS) {
                break;
            }
        }
        best.map(|(_, bin)| bin)
    }

    fn settle(&mut self, patience: usize) -> bool {
        let bins = self.accounts.len();
        let mut overdrawn: Vec<_> = (0..bins).filter(|&bin| self.layout.bins[bin].is_overdrawn()).collect();
        let (mut least, mut deadline) = (f32::INFINITY, self.steps + patience);
        while !overdrawn.is_empty() {
            let total = overdrawn.iter().flat_map(|&bin| self.accounts[bin].overdraft).filter(|&over| over > 0.0).sum();
            if total < 0.8 * least {
                (least, deadline) = (total, self.steps + patience);
            } else if self.steps > deadline {
                return false;
            }
            self.steps += 8;
            let bin = overdrawn[self.random.below(overdrawn.len())];
            let mut relieved = false;
            for other in self.random.circle(bins).filter(|&other| other != bin).take(PARTNERS) {
                if self.exchange(bin, other) {
                    relieved = true;
                    if self.layout.bins[other].is_overdrawn() && !overdrawn.contains(&other) {
                        overdrawn.push(other);
                    }
                    if !self.layout.bins[bin].is_overdrawn() {
                        break;
                    }
                }
            }
            if !relieved {
                let Account { overdraft, weight } = &mut self.accounts[bin];
                (0..DIMS).filter(|&d| overdraft[d] > 0.0).for_each(|d| weight[d] += 0.5 + (0.3 * weight[d]).min(100.0));
            }
            overdrawn.retain(|&bin| self.layout.bins[bin].is_overdrawn());
        }
        true
    }

    /// Up to [`SAMPLE`] classes of bin `from` whose quota lets them go to bin `to`.
    fn movable(&mut self, from: usize, to: usize) -> ([usize; SAMPLE], usize) {
        let (layout, mut classes, mut found) = (&*self.layout, [0; SAMPLE], 0);
        let (items, from, to) = (&layout.bins[from].items, layout.zone(from), layout.zone(to));
        let stride = items.len().div_ceil(SAMPLE).max(1);
        for &(class, _) in items.iter().skip(self.random.below(stride)).step_by(stride) {
            classes[found] = class;
            found += usize::from(layout.may_change_zone(class, from, to));
        }
        (classes, found)
    }

    /// Makes the best move from `a` to `b` or swap between them, if one lowers the penalty.
    fn exchange(&mut self, a: usize, b: usize) -> bool {
        let (mine, theirs) = (self.accounts[a], self.accounts[b]);
        self.steps += 1;
        if (0..DIMS)
            .all(|d| mine.overdraft[d] <= 0.0 || (theirs.overdraft[d] >= 0.0 && theirs.weight[d] >= mine.weight[d]))
        {
            return false;
        }
        let ((outgoing, outs), (incoming, ins)) = (self.movable(a, b), self.movable(b, a));
        self.steps += 10 + outs * (ins + 1);
        let part = self.layout.part;
        let (from, to) = (&self.layout.bins[a], &self.layout.bins[b]);
        let mut least = (mine.penalty(&[0.0; DIMS]) + theirs.penalty(&[0.0; DIMS])) * (1.0 - NOISE);
        let mut best = None;
        for &out in &outgoing[..outs] {
            let mut consider = |back: Option<usize>, shift: Scaled| {
                let penalty = mine.penalty(&shift.map(|amount| -amount)) + theirs.penalty(&shift);
                if penalty < least
                    && to.admits(part, out, back) > 0
                    && to.can_count(part, out)
                    && back.is_none_or(|back| from.admits(part, back, Some(out)) > 0 && from.can_count(part, back))
                {
                    (least, best) = (penalty, Some((out, back)));
                }
            };
            let size = part.scaled[out];
            consider(None, size);
            for &back in &incoming[..ins] {
                consider(Some(back), std::array::from_fn(|d| size[d] - part.scaled[back][d]));
            }
        }
        let Some((out, back)) = best.filter(|&(out, back)| back != Some(out)) else { return false };
        self.layout.take(a, out);
        if let Some(back) = back {
            self.layout.take(b, back);
            self.layout.put(a, back, 1);
        }
        self.layout.put(b, out, 1);
        self.refresh(a);
        self.refresh(b);
        self.steps += 20;
        true
    }
}
