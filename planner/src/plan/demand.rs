//! How many pods of each class to ask the packer for, and in which zones.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use tenon_model::{CapacityType, Placement, keys};

use super::Planner;
use super::commit::Slot;
use super::terms::{Terms, is_zonal};
use crate::face::Domain;
use crate::market::Reach;
use crate::site;
use crate::topology::{Check, Demand as Wants, Rule};

/// With more nodes than this to spare, their room is dealt out before the packer is asked.
const MOST_SPARES: usize = 256;

/// The part of a class that one wave tries to place.
pub struct Demand<'a> {
    pub terms: Terms<'a>,
    pub reach: Rc<Reach>,
    /// The templates whose `minValues` it cannot keep.
    pub barred: Vec<usize>,
    /// How many pods make one item: more than one for a group that must share a node.
    pub bundle: u32,
    /// Items that have no slot yet.
    pub count: u32,
    /// Nodes with room for it, each with its zone, that the packer may use as well.
    pub spares: Vec<(usize, usize)>,
    /// By zone, the fewest and the most of them.
    pub quota: Option<Vec<(u32, u32)>>,
    pub slots: Vec<Slot>,
}

impl Demand<'_> {
    pub fn give(&mut self, target: usize, zone: usize, count: u32) {
        self.slots.push((target, count * self.bundle));
        self.count = self.count.saturating_sub(count);
        if let Some((least, most)) = self.quota.as_mut().map(|quota| &mut quota[zone]) {
            (*least, *most) = (least.saturating_sub(count), most.saturating_sub(count));
        }
    }
}

/// The best that a pool offers in a zone: weight, capacity type and cost.
type Grade = (Reverse<i32>, CapacityType, u64);

/// One zonal rule, ready to be played forward.
struct Zonal<'a> {
    rule: Rule<'a>,
    /// The zones that a spread counts.
    counted: Vec<bool>,
    /// The fewest pods in a domain that is none of the catalogue's zones, or 0 if there are too few domains.
    ceiling: u32,
}

/// A class with zonal rules, while its pods are dealt out to zones.
struct Hand<'a> {
    demand: usize,
    rules: Vec<Zonal<'a>>,
    grades: Vec<Option<Grade>>,
    /// By zone, room on the nodes that there are.
    spare: Vec<Vec<Slot>>,
    /// By zone, the most that it could hold.
    room: Vec<u32>,
    dealt: Vec<u32>,
    left: u32,
}

/// By counter, its pods in each zone as they will be.
type Projection = BTreeMap<usize, Vec<u32>>;

impl Zonal<'_> {
    fn floor(&self, counts: &[u32]) -> u32 {
        counts.iter().zip(&self.counted).filter(|(_, counted)| **counted).fold(self.ceiling, |low, it| low.min(*it.0))
    }
}

impl<'a> Planner<'a> {
    /// One for each class whose rules the packer can express.
    pub(super) fn demands(&mut self, classes: &[usize]) -> Vec<Demand<'a>> {
        let mut demands = Vec::new();
        for &class in classes {
            let terms = self.terms(class);
            let expressible = |Check { rule, .. }: &Check| match rule.demand {
                Wants::Together { .. } => is_zonal(rule.key),
                _ => is_zonal(rule.key) || rule.is_local(),
            };
            let bundle =
                if terms.checks.len() == 1 && !self.classes[class].mounts.attaches { self.party(&terms) } else { 1 };
            if bundle > 1 || terms.checks.iter().all(expressible) {
                let reach = self.reach(class);
                let templates = self.market().dynamic().map(|(id, _)| id);
                let barred = templates.filter(|&id| !self.keeps_minimums(class, &reach, &terms.pins, id)).collect();
                let (count, spares, slots) = (self.remaining(class) / bundle, Vec::new(), Vec::new());
                demands.push(Demand { terms, reach, barred, bundle, count, spares, quota: None, slots });
            }
        }
        self.set_quotas(&mut demands);
        demands
    }

    /// Deals the pods out to zones one at a time, as their rules allow, and turns the outcome into quotas.
    fn set_quotas(&mut self, demands: &mut [Demand<'a>]) {
        let mut projection = Projection::new();
        let mut hands = Vec::new();
        for (index, demand) in demands.iter_mut().enumerate() {
            if demand.terms.checks.iter().any(|check| !check.rule.is_local()) {
                hands.push(self.hand(index, demand, &mut projection));
            }
        }
        let mut zone_totals = vec![0_u32; self.view.catalog.zones.len()];
        let mut playing: Vec<_> = hands.iter_mut().collect();
        loop {
            let mut moved = false;
            for hand in &mut playing {
                while let Some(zone) = self.next_zone(hand, &projection, &zone_totals) {
                    for counter in &self.topology.counted_in[demands[hand.demand].terms.class] {
                        projection.entry(*counter).and_modify(|counts| counts[zone] += 1);
                    }
                    hand.dealt[zone] += 1;
                    hand.left -= 1;
                    zone_totals[zone] += 1;
                    moved = true;
                }
            }
            playing.retain(|hand| hand.left > 0);
            if !moved {
                break;
            }
        }

        let mut readers = BTreeMap::<usize, u32>::new();
        hands.iter().flat_map(|hand| &hand.rules).for_each(|it| *readers.entry(it.rule.counter).or_default() += 1);
        // Where kube-scheduler places the pods, the packer's model of it must see the room that they compete for.
        let spares: BTreeSet<_> =
            hands.iter().flat_map(|hand| hand.spare.iter().flatten()).map(|slot| slot.0).collect();
        let modelled =
            spares.len() <= MOST_SPARES && self.market().dynamic().any(|(_, it)| it.placement == Placement::Scheduler);
        for hand in hands {
            let demand = &mut demands[hand.demand];
            demand.count = hand.dealt.iter().sum();
            demand.quota = Some(hand.dealt.iter().map(|&count| (count, count)).collect());
            for (zone, slots) in hand.spare.iter().enumerate() {
                if modelled && hand.grades[zone].is_some() {
                    demand.spares.extend(slots.iter().map(|slot| (slot.0, zone)));
                    continue;
                }
                let mut wanted = hand.dealt[zone];
                for &(target, room) in slots {
                    wanted -= self.earmark(demand, target, zone, room.min(wanted));
                }
            }
            let counted_in = &self.topology.counted_in[demand.terms.class];
            let own = |counter: &usize| hand.rules.iter().any(|zonal| zonal.rule.counter == *counter);
            let watched = counted_in.iter().any(|it| readers.get(it).is_some_and(|&count| count > u32::from(own(it))));
            if demand.slots.is_empty() && !watched {
                demand.quota = widened(&hand, &projection, demand.count).or(demand.quota.take());
            }
        }
    }

    /// Gives the demand a slot on a node that is not new to this wave, and keeps others from counting on that room.
    pub(super) fn earmark(&mut self, demand: &mut Demand<'a>, target: usize, zone: usize, most: u32) -> u32 {
        let (requests, free) = (&self.classes[demand.terms.class].shape.requests, &mut self.targets[target].site.free);
        let count = most.min(site::copies(requests, free));
        if count > 0 {
            free.add_times(requests, -i64::from(count));
            demand.give(target, zone, count);
        }
        count
    }

    fn hand(&mut self, index: usize, demand: &mut Demand<'a>, projection: &mut Projection) -> Hand<'a> {
        let (class, zones) = (demand.terms.class, &self.view.catalog.zones);
        let grades = self.grades(demand);
        self.topology.refresh(&mut demand.terms.checks);
        let mut spare = vec![Vec::new(); zones.len()];
        let mut found = vec![0_u32; zones.len()];
        for target in self.roomy(class, 0..self.targets.len()).collect::<Vec<_>>() {
            let zone = self.targets[target].site.face.label(keys::ZONE);
            let zone = zones.keys().position(|known| Some(&**known) == zone);
            if let Some(zone) = zone.filter(|zone| found[*zone] < demand.count) {
                let room = self.local_room(&demand.terms, target);
                let room = self.within_minimums(target, &demand.terms, room.min(demand.count));
                spare[zone].extend((room > 0).then_some((target, room)));
                found[zone] += room;
            }
        }
        let room = grades.iter().zip(found).map(|(grade, found)| if grade.is_some() { u32::MAX } else { found });
        let room: Vec<_> = room.collect();

        let mut rules = Vec::new();
        for Check { rule, offered, .. } in demand.terms.checks.iter().filter(|check| !check.rule.is_local()) {
            let by_id = keys::canonical(rule.key) == keys::ZONE_ID;
            let names: Vec<_> = zones.iter().map(|(zone, id)| Domain::Value(if by_id { id } else { zone })).collect();
            let count = |planner: &Self, domain: &Domain<'a>| planner.topology.count(rule.counter, *domain);
            projection.entry(rule.counter).or_insert_with(|| names.iter().map(|it| count(self, it)).collect());
            let domains = self.topology.domains(rule.counter).clone();
            let counts = |(name, room): (&Domain, &u32)| *room > 0 || domains.contains(name) || offered.contains(name);
            let counted: Vec<_> = names.iter().zip(&room).map(counts).collect();
            let foreign: Vec<_> = domains.iter().filter(|it| !names.contains(it)).map(|it| count(self, it)).collect();
            let total = foreign.len() + counted.iter().filter(|counted| **counted).count();
            let too_few = matches!(rule.demand, Wants::Spread { min_domains, .. } if total < min_domains as usize);
            let ceiling = if too_few { 0 } else { foreign.into_iter().min().unwrap_or(u32::MAX) };
            rules.push(Zonal { rule: *rule, counted, ceiling });
        }
        Hand { demand: index, rules, grades, spare, room, dealt: vec![0; zones.len()], left: demand.count }
    }

    /// By zone, the best offer that holds one pod.
    fn grades(&self, demand: &Demand<'a>) -> Vec<Option<Grade>> {
        let market = self.market();
        let mut grades = vec![None::<Grade>; self.view.catalog.zones.len()];
        for (id, template) in market.dynamic().filter(|(id, _)| !demand.barred.contains(id)) {
            let mut unseen = template.zones.clone();
            for offer in self.launchable(demand.terms.class, &demand.reach, id) {
                let zone = template.offer(offer).zone;
                if unseen.contains(zone) {
                    let capacity_type = template.offer(offer).capacity_type();
                    let grade = (Reverse(template.pool.weight), capacity_type, template.cost(offer));
                    grades[zone] = Some(grades[zone].map_or(grade, |best| best.min(grade)));
                    unseen.remove(zone);
                    if unseen.is_clear() {
                        break;
                    }
                }
            }
        }
        grades
    }

    /// Of the zones that the rules allow: the emptiest for a spread, then one with spare room, then the cheapest.
    fn next_zone(&self, hand: &Hand<'a>, projection: &Projection, totals: &[u32]) -> Option<usize> {
        let is_empty = |counter| {
            self.topology.is_empty(counter) && projection.get(&counter).is_none_or(|it| it.iter().all(|n| *n == 0))
        };
        let crowd = |zone: usize| {
            hand.rules.iter().try_fold(0, |crowd, zonal| {
                let counts = &projection[&zonal.rule.counter];
                let allowed = zonal.rule.allowance(counts[zone], zonal.floor(counts), is_empty) > 0;
                allowed.then_some(if zonal.rule.is_spread() { crowd.max(counts[zone]) } else { crowd })
            })
        };
        let open = (0..totals.len()).filter(|&zone| hand.left > 0 && hand.dealt[zone] < hand.room[zone]);
        let ranked = open.filter_map(|zone| {
            Some(((crowd(zone)?, hand.spare[zone].is_empty(), hand.grades[zone], totals[zone]), zone))
        });
        ranked.min().map(|(_, zone)| zone)
    }
}

/// Leaves the packer a choice of zones where every outcome within the quotas keeps the rules.
fn widened(hand: &Hand, projection: &Projection, count: u32) -> Option<Vec<(u32, u32)>> {
    let launchable = |zone: usize| hand.grades[zone].is_some();
    let zones = 0..hand.dealt.len();
    match &hand.rules[..] {
        [zonal @ Zonal { rule: Rule { demand: Wants::Spread { max_skew, .. }, own: true, counter, .. }, .. }] => {
            let (counts, floor) = (&projection[counter], zonal.floor(&projection[counter]));
            let quota = |zone: usize| {
                let before = counts[zone] - hand.dealt[zone];
                let most = floor.saturating_add(*max_skew).saturating_sub(before);
                if launchable(zone) { (floor.saturating_sub(before), most) } else { (0, 0) }
            };
            Some(zones.map(quota).collect())
        }
        rules if rules.iter().all(|zonal| !zonal.rule.own) => {
            let allows = |zonal: &Zonal, zone: usize| {
                let counts = &projection[&zonal.rule.counter];
                zonal.rule.allowance(counts[zone], zonal.floor(counts), |_| false) > 0
            };
            let open = |zone| launchable(zone) && (hand.dealt[zone] > 0 || rules.iter().all(|it| allows(it, zone)));
            Some(zones.map(|zone| (0, if open(zone) { count } else { 0 })).collect())
        }
        _ => None,
    }
}
