//! Which of the nodes that fit is best, by the default plugins and their weights. Images play no part.

use rand::Rng;
use tenon_model::{Node, Pod, PodShape, TaintEffect, keys};

use super::cache::{Cache, Class, ClassId, Slot, SlotId};
use super::filter::term_admits;
use super::relations::{is_replica, preferences};
use super::topology::Tally;

const BEST: i64 = 100;
/// The keys and `maxSkew` of the constraints that a pod with an owner gets when nothing else is configured.
const SYSTEM_SPREADS: [(&str, u32); 2] = [(keys::HOSTNAME, 3), (keys::ZONE, 5)];

/// A pod that requests nothing still counts for something.
pub(super) fn scored_requests(shape: &PodShape) -> (i64, i64) {
    let or = |amount, default| if amount == 0 { default } else { amount };
    (or(shape.requests.cpu, 100), or(shape.requests.memory, 200 << 20))
}

pub(super) fn best(cache: &Cache, id: ClassId, pod: &Pod, feasible: &[SlotId], rng: &mut impl Rng) -> Option<SlotId> {
    if feasible.len() < 2 {
        return feasible.first().copied();
    }
    let class = &cache.classes[id];
    let shape = &class.shape;
    let nodes = || feasible.iter().filter_map(|slot| cache.slots[*slot].node.as_deref());
    let mut any_taints = false;
    let by_resources = feasible.iter().map(|slot| {
        let glance = cache.glance(id, *slot);
        any_taints |= glance.has_taints;
        glance.score.map_or(0, i64::from)
    });
    let mut totals: Vec<i64> = by_resources.collect();
    let mut add = |weight: i64, scores: Vec<i64>| totals.iter_mut().zip(scores).for_each(|(it, n)| *it += weight * n);

    if any_taints {
        let tainted = |slot: &SlotId| cache.glance(id, *slot).has_taints.then(|| cache.slots[*slot].node.as_deref())?;
        let count = |slot| tainted(slot).map_or(0, |node| untolerated_preferences(shape, node));
        add(-3, share_of_highest(feasible.iter().map(count).collect()));
    }
    if !shape.preferred_node_affinity.is_empty() {
        add(2, share_of_highest(nodes().map(|node| preferred_weight(shape, node)).collect()));
    }
    add(2, spread(cache, class, pod, feasible));
    add(2, affinity(cache, class, feasible));

    let highest = totals.iter().max()?;
    let tied: Vec<_> = feasible.iter().zip(&totals).filter(|(_, total)| *total == highest).collect();
    Some(*tied[rng.random_range(0..tied.len())].0)
}

/// `LeastAllocated` plus `BalancedAllocation`.
pub(super) fn by_resources(shape: &PodShape, slot: &Slot) -> i64 {
    let ((all_cpu, all_memory), (cpu, memory)) = (slot.size, scored_requests(shape));
    let used = |before: i64, added: i64, whole: i64| ((before as f64 + added as f64) / whole.max(1) as f64).min(1.0);
    let left = |before, added, whole| ((1.0 - used(before, added, whole)) * 100.0) as i64;
    let least = (left(slot.scored.0, cpu, all_cpu) + left(slot.scored.1, memory, all_memory)) / 2;
    if shape.requests.cpu == 0 && shape.requests.memory == 0 {
        return least;
    }
    let cpu = used(all_cpu.saturating_sub(slot.free.cpu), shape.requests.cpu, all_cpu);
    let memory = used(all_memory.saturating_sub(slot.free.memory), shape.requests.memory, all_memory);
    least + ((1.0 - (cpu - memory).abs() / 2.0) * 100.0) as i64
}

fn untolerated_preferences(shape: &PodShape, node: &Node) -> i64 {
    let soft = node.taints.iter().filter(|taint| taint.effect == TaintEffect::PreferNoSchedule);
    soft.filter(|taint| !shape.tolerates(taint)).count() as i64
}

fn preferred_weight(shape: &PodShape, node: &Node) -> i64 {
    shape.preferred_node_affinity.iter().filter(|it| term_admits(&it.term, node)).map(|it| i64::from(it.weight)).sum()
}

fn share_of_highest(mut scores: Vec<i64>) -> Vec<i64> {
    let highest = scores.iter().copied().max().unwrap_or(0).max(1);
    scores.iter_mut().for_each(|score| *score = BEST * *score / highest);
    scores
}

fn spread(cache: &Cache, class: &Class, pod: &Pod, feasible: &[SlotId]) -> Vec<i64> {
    let by_default = class.shape.spreads.is_empty() && is_replica(pod);
    let mut tallies = Vec::new();
    for (key, max_skew) in SYSTEM_SPREADS.into_iter().filter(|_| by_default) {
        let mut tally = Tally::new(cache, key);
        for (slot, count) in class.on_slot.iter().filter(|(slot, _)| class.selected.contains(*slot)) {
            tally.add(*slot, count.all - count.terminating);
        }
        tallies.push((tally, max_skew, key == keys::HOSTNAME));
    }
    for (spread, counted) in
        class.shape.spreads.iter().zip(&class.relations.spread_over).filter(|(spread, _)| !spread.required)
    {
        let by_host = &*spread.topology_key == keys::HOSTNAME;
        tallies.push((cache.spread_tally(class, spread, counted).0, spread.max_skew, by_host));
    }
    if tallies.is_empty() {
        return Vec::new();
    }

    let has_keys = |slot: &SlotId| tallies.iter().all(|(tally, ..)| tally.at(*slot).is_some());
    let keyed = (!by_default).then(|| feasible.iter().copied().filter(has_keys).collect::<Vec<_>>());
    let counted = keyed.as_deref().unwrap_or(feasible);
    let weight = |(tally, _, by_host): &(Tally, u32, bool)| {
        ((if *by_host { counted.len() } else { tally.domains.distinct(counted) } + 2) as f64).ln()
    };
    let weights: Vec<f64> = tallies.iter().map(weight).collect();
    // Starting at a half rounds to the nearest.
    let mut crowding = vec![0.5; counted.len()];
    for ((tally, max_skew, _), weight) in tallies.iter().zip(weights) {
        for (sum, slot) in crowding.iter_mut().zip(counted) {
            *sum += tally.at(*slot).map_or(0.0, |pods| pods as f64 * weight + f64::from(*max_skew) - 1.0);
        }
    }
    let mut scores: Vec<i64> = crowding.into_iter().map(|sum| sum as i64).collect();
    let (least, most) = extremes(&scores);
    scores.iter_mut().for_each(|own| *own = if most == 0 { BEST } else { BEST * (most + least - *own) / most });
    if scores.len() == feasible.len() {
        return scores;
    }
    let mut scores = scores.into_iter();
    feasible.iter().map(|slot| has_keys(slot).then(|| scores.next()).flatten().unwrap_or(0)).collect()
}

fn affinity(cache: &Cache, class: &Class, feasible: &[SlotId]) -> Vec<i64> {
    let relations = &class.relations;
    let own = preferences(&class.shape).zip(&relations.preferred);
    let own = own.map(|((term, weight), of)| Tally::new(cache, &term.topology_key).with_pods(cache, of, weight));
    let inverse = relations.inverse.iter();
    let inverse =
        inverse.filter_map(|it| it.weight.map(|n| Tally::new(cache, &it.key).with_pods(cache, &[it.class], n)));
    let tallies: Vec<Tally> = own.chain(inverse).collect();
    if tallies.is_empty() {
        return Vec::new();
    }
    let pull: Vec<i64> = feasible.iter().map(|slot| tallies.iter().filter_map(|it| it.at(*slot)).sum()).collect();
    let (least, most) = extremes(&pull);
    pull.iter().map(|own| BEST * (own - least) / (most - least).max(1)).collect()
}

fn extremes(values: &[i64]) -> (i64, i64) {
    let first = values.first().copied().unwrap_or(0);
    values.iter().fold((first, first), |(least, most), value| (least.min(*value), most.max(*value)))
}
