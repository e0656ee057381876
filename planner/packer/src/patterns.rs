//! Column generation, for items so large that how they combine decides the cost.

use std::collections::BTreeMap;

use crate::catalog::{Amounts, DIMS, how_many};
use crate::knapsack::{Candidate, fill};
use crate::layout::Layout;
use crate::needs::cost_bound;
use crate::part::Part;
use crate::simplex::{Column, Cover};

/// The rows of the programme. Groups beyond the dearest ones are left to the other construction.
const MOST_GROUPS: usize = 128;
/// A pattern must earn this much more than its price.
const LEAST_GAIN: f64 = 1.0005;

/// Classes of one size that suit the same kinds. The programme knows no other rule but `most`.
struct Group {
    size: Amounts,
    set: usize,
    classes: Vec<usize>,
    most: u32,
    worth: f64,
}

#[derive(Clone)]
struct Pattern {
    shape: usize,
    /// Group and count.
    items: Vec<(usize, u32)>,
}

struct Shape {
    kind: usize,
    /// The groups that it can hold.
    groups: Vec<usize>,
    blend: [f64; DIMS],
    /// Whether it gave a pattern when last asked.
    promising: bool,
}

struct Generator<'a> {
    part: &'a Part<'a>,
    groups: Vec<Group>,
    shapes: Vec<Shape>,
    pool: Vec<Pattern>,
    /// Holds for the demand of the latest `solve`.
    bound: u64,
    steps: usize,
}

#[derive(Default)]
pub struct Relaxed {
    /// No packing costs less.
    pub bound: u64,
    /// The price of the best fractional mix, which a search can hardly beat. Zero if the steps ran out first.
    pub price: f64,
}

/// Places most items of an empty layout by rounding the programme again and again.
pub fn place(layout: &mut Layout) -> Relaxed {
    let part = layout.part;
    let groups = groups(part);
    let whole: f64 = part.classes.iter().map(|class| class.worth * f64::from(class.count)).sum();
    if groups.iter().map(|group| group.worth).sum::<f64>() < whole / 2.0 {
        return Relaxed::default();
    }
    let shape = |kind: usize| {
        let holds = |group: &Group| part.kinds[kind].twins.iter().any(|&twin| part.sets[group.set].contains(twin));
        let groups = (0..groups.len()).filter(|&group| holds(&groups[group])).collect();
        Shape { kind, groups, blend: [1.0 / DIMS as f64; DIMS], promising: true }
    };
    let shapes = part.shapes().map(shape).collect();
    let allowance = (part.items as usize * 600).min(60_000 * groups.len()) / part.haste;
    let mut generator = Generator { part, groups, shapes, pool: Vec::new(), bound: 0, steps: 0 };
    let mut mix = generator.solve(layout, allowance);
    let price = mix.iter().map(|(pattern, bins)| part.kinds[generator.shapes[pattern.shape].kind].price * bins).sum();
    let settled = generator.steps <= allowance;
    let relaxed = Relaxed { bound: generator.bound, price: if settled { price } else { 0.0 } };
    while !mix.is_empty() {
        mix.sort_by(|a, b| b.1.total_cmp(&a.1));
        let before = layout.bins.len();
        for (rank, (pattern, bins)) in mix.iter().enumerate() {
            let copies = ((bins + 1e-6) as usize).max(usize::from(rank == 0));
            (0..copies).take_while(|_| generator.buy(layout, pattern)).count();
        }
        if layout.bins.len() == before || generator.steps > 3 * allowance {
            break;
        }
        mix = generator.solve(layout, generator.steps + allowance / 32);
    }
    relaxed
}

fn groups(part: &Part) -> Vec<Group> {
    let mut groups = BTreeMap::new();
    for (index, class) in part.classes.iter().enumerate() {
        // In a group with free classes, a tight limit would be lost from sight.
        let limited = (class.most < class.count / 2).then_some(index);
        let (size, set) = (class.size, class.set);
        let group =
            groups.entry((size, set, limited)).or_insert(Group { size, set, classes: Vec::new(), most: 0, worth: 0.0 });
        group.classes.push(index);
        group.most = group.most.saturating_add(class.most);
        group.worth += class.worth * f64::from(class.count);
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by(|a, b| b.worth.total_cmp(&a.worth));
    groups.truncate(MOST_GROUPS);
    for group in &mut groups {
        group.classes.sort_by_key(|&c| (!part.classes[c].has_bin_rules(), part.classes[c].quota.is_empty()));
    }
    groups
}

impl Generator<'_> {
    /// The cheapest fractional mix of patterns for the items left that it finds by step `deadline`.
    fn solve(&mut self, layout: &Layout, deadline: usize) -> Vec<(Pattern, f64)> {
        let left = |group: &Group| group.classes.iter().map(|&class| layout.left[class]).sum();
        let demand: Vec<u32> = self.groups.iter().map(left).collect();
        let wanted: Vec<_> = (0..demand.len()).filter(|&group| demand[group] > 0).collect();
        let mut row_of = vec![0; demand.len()];
        wanted.iter().enumerate().for_each(|(row, &group)| row_of[group] = row);
        let mut patterns: Vec<_> = wanted.iter().filter_map(|&group| self.alone(group, demand[group])).collect();
        if wanted.is_empty() || patterns.len() < wanted.len() {
            return Vec::new();
        }
        let prices: Vec<_> = self.shapes.iter().map(|shape| self.part.kinds[shape.kind].price).collect();
        let row = |p: &Pattern| (demand[p.items[0].0].into(), prices[p.shape], p.items[0].1.into());
        let mut cover = Cover::new(&patterns.iter().map(row).collect::<Vec<_>>());
        let mut fresh = std::mem::take(&mut self.pool);
        for pattern in &mut fresh {
            pattern.items.iter_mut().for_each(|(group, count)| *count = demand[*group].min(*count));
            pattern.items.retain(|&(_, count)| count > 0);
        }
        fresh.retain(|pattern| !pattern.items.is_empty());
        self.bound = 0;
        let mut everything = false;
        loop {
            for pattern in &fresh {
                let entries = pattern.items.iter().map(|&(group, count)| (row_of[group], count.into())).collect();
                cover.add(Column { cost: prices[pattern.shape], entries });
            }
            patterns.append(&mut fresh);
            self.steps += cover.optimise();
            if self.steps > deadline || cover.cost() < self.bound as f64 * 1.002 {
                break;
            }
            let value = |group: usize| if demand[group] > 0 { cover.duals[row_of[group]].max(0.0) } else { 0.0 };
            let values: Vec<_> = (0..demand.len()).map(value).collect();
            fresh = self.generate(&demand, &values, everything);
            if fresh.is_empty() && everything {
                break;
            }
            everything = fresh.len() < 2;
        }
        let mix = cover.mix().map(|(column, bins)| (patterns[column].clone(), bins)).collect();
        let earns = |p: &Pattern| p.items.iter().map(|&(g, n)| cover.duals[row_of[g]] * f64::from(n)).sum::<f64>();
        self.pool = patterns.split_off(wanted.len());
        self.pool.retain(|pattern| earns(pattern) > 0.95 * prices[pattern.shape]);
        mix
    }

    /// The cheapest pattern per item that holds this group only.
    fn alone(&self, group: usize, demand: u32) -> Option<Pattern> {
        let Group { size, most, .. } = &self.groups[group];
        let holding = self.shapes.iter().enumerate().filter(|(_, shape)| shape.groups.binary_search(&group).is_ok());
        let options = holding.map(|(index, shape)| {
            let kind = &self.part.kinds[shape.kind];
            let count = how_many(size, &kind.room).min(demand).min(*most);
            (kind.price / f64::from(count), index, count)
        });
        let (_, shape, count) = options.min_by(|a, b| a.0.total_cmp(&b.0))?;
        Some(Pattern { shape, items: vec![(group, count)] })
    }

    /// Patterns that earn more than their price at these values, from all shapes or the promising ones.
    fn generate(&mut self, demand: &[u32], values: &[f64], everything: bool) -> Vec<Pattern> {
        let (mut patterns, mut ceilings, mut candidates) = (Vec::new(), Vec::new(), Vec::new());
        let effort = 300 * if everything { 4 } else { 1 };
        for (index, shape) in self.shapes.iter_mut().enumerate().filter(|(_, shape)| everything || shape.promising) {
            candidates.clear();
            candidates.extend(shape.groups.iter().filter(|&&id| values[id] > 0.0).map(|&id| {
                let group = &self.groups[id];
                Candidate { id, size: group.size, value: values[id], most: group.most.min(demand[id]) }
            }));
            let kind = &self.part.kinds[shape.kind];
            let filling = fill(kind, &candidates, &mut shape.blend, kind.price * LEAST_GAIN, effort);
            self.steps += filling.steps;
            ceilings.push((filling.ceiling, kind.cost));
            shape.promising = !filling.items.is_empty();
            patterns.extend(shape.promising.then_some(Pattern { shape: index, items: filling.items }));
        }
        if ceilings.len() == self.shapes.len() {
            let total = values.iter().zip(demand).map(|(value, &count)| value * f64::from(count)).sum();
            self.bound = self.bound.max(cost_bound(total, ceilings.into_iter()));
        }
        patterns
    }

    /// Buys one bin and fills it as far as the rules allow. Returns false if it would stay empty.
    fn buy(&self, layout: &mut Layout, pattern: &Pattern) -> bool {
        let part = self.part;
        let classes = || pattern.items.iter().flat_map(|&(group, _)| &self.groups[group].classes);
        let demand = |&kind: &usize| {
            let zone = part.kinds[kind].zone;
            classes().map(|&c| u64::from(layout.owed(c, zone)) + u64::from(layout.open(c, zone))).sum::<u64>()
        };
        let twins = &part.kinds[self.shapes[pattern.shape].kind].twins;
        let Some(kind) = twins.iter().copied().max_by_key(demand) else { return false };
        let bin = layout.buy(kind);
        for &(group, mut wanted) in &pattern.items {
            for &class in &self.groups[group].classes {
                let count =
                    if wanted > 0 && layout.left[class] > 0 { layout.capacity(bin, class).min(wanted) } else { 0 };
                if count > 0 {
                    layout.put(bin, class, count);
                    wanted -= count;
                }
            }
        }
        layout.bins.pop_if(|bin| bin.items.is_empty()).is_none()
    }
}
