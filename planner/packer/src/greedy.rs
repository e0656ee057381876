//! Buys the bin with the most worth per dollar, again and again.

use crate::{Bin, ItemClass, Packing, Problem};

fn fit(size: &[i64], room: &[i64]) -> u32 {
    let most = size.iter().zip(room).filter(|(s, _)| **s > 0).map(|(s, r)| r / s).min();
    most.map_or(u32::MAX, |n| u32::try_from(n).unwrap_or(u32::MAX))
}

/// Per dimension, the least that the item's share of any bin costs.
fn shares(problem: &Problem, class: &ItemClass) -> Vec<f64> {
    let mut least = vec![f64::INFINITY; class.size.len()];
    for kind in problem.masks[class.mask].ones().filter_map(|k| problem.kinds.get(k)) {
        if fit(&class.size, &kind.room) > 0 {
            for (d, least) in least.iter_mut().enumerate() {
                *least = least.min(kind.cost as f64 * class.size[d] as f64 / kind.room[d].max(1) as f64);
            }
        }
    }
    least.into_iter().map(|v| if v.is_finite() { v } else { 0.0 }).collect()
}

/// No packing of the items that fit some kind costs less.
pub fn lower_bound(problem: &Problem) -> u64 {
    let mut total = vec![0.0; problem.classes.first().map_or(0, |c| c.size.len())];
    for class in &problem.classes {
        total.iter_mut().zip(shares(problem, class)).for_each(|(t, s)| *t += s * f64::from(class.count));
    }
    (total.into_iter().fold(0.0, f64::max) * (1.0 - 1e-9)) as u64
}

/// Puts the items into bins at a low cost.
pub fn pack(problem: &Problem) -> Packing {
    let classes = &problem.classes;
    let worth: Vec<f64> = classes.iter().map(|c| shares(problem, c).into_iter().fold(1e-6, f64::max)).collect();
    let mut order: Vec<usize> = (0..classes.len()).collect();
    order.sort_by(|&a, &b| worth[b].total_cmp(&worth[a]));
    let mut left: Vec<u32> = classes.iter().map(|c| c.count).collect();
    let mut quota: Vec<_> = classes.iter().map(|c| c.zone_quota.clone()).collect();
    let mut bins = Vec::new();
    loop {
        order.retain(|&c| left[c] > 0);
        let open = |c: usize, zone: usize| match &quota[c] {
            None => left[c],
            Some(q) => {
                let owed =
                    q.iter().enumerate().filter(|(z, _)| *z != zone).fold(0u32, |s, (_, q)| s.saturating_add(q.0));
                left[c].saturating_sub(owed).max(q[zone].0.min(left[c])).min(q[zone].1)
            }
        };
        let mut best: Option<(f64, Bin)> = None;
        for (k, kind) in problem.kinds.iter().enumerate() {
            let (mut room, mut items, mut value) = (kind.room.clone(), Vec::<(usize, u32)>::new(), 0.0);
            for &c in order.iter().filter(|&&c| problem.masks[classes[c].mask].contains(k)) {
                let mut n = fit(&classes[c].size, &room).min(open(c, kind.zone));
                if n == 0 {
                    continue;
                }
                for limit in problem.limits.iter().filter(|l| l.classes.contains(&c)) {
                    let held: u32 = items.iter().filter(|i| limit.classes.contains(&i.0)).map(|i| i.1).sum();
                    n = n.min(limit.most - held);
                }
                let clash = |&(a, b): &(usize, usize)| items.iter().any(|i| (a, b) == (c, i.0) || (b, a) == (c, i.0));
                if n > 0 && !problem.conflicts.iter().any(clash) {
                    room.iter_mut().zip(&classes[c].size).for_each(|(r, s)| *r -= s * i64::from(n));
                    value += worth[c] * f64::from(n);
                    items.push((c, n));
                }
            }
            let score = value / kind.cost.max(1) as f64;
            if !items.is_empty() && best.as_ref().is_none_or(|b| score > b.0) {
                best = Some((score, Bin { kind: k, copies: 1, items }));
            }
        }
        let Some((_, mut bin)) = best else { break };
        let zone = problem.kinds[bin.kind].zone;
        bin.copies = bin.items.iter().map(|&(c, n)| open(c, zone) / n).min().unwrap_or(1);
        for &(c, n) in &bin.items {
            left[c] -= n * bin.copies;
            if let Some(q) = &mut quota[c] {
                q[zone] = (q[zone].0.saturating_sub(n * bin.copies), q[zone].1 - n * bin.copies);
            }
        }
        bins.push(bin);
    }
    let left: Vec<_> = left.into_iter().enumerate().filter(|l| l.1 > 0).collect();
    let cost =
        bins.iter().fold(0u64, |s, b| s.saturating_add(problem.kinds[b.kind].cost.saturating_mul(b.copies.into())));
    Packing { bins, left, lower_bound: lower_bound(problem).min(cost) }
}
