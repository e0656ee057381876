//! Asks the packer for nodes from shelves of one weight and capacity type.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use tenon_model::{MinValuesPolicy, Placement};
use tenon_packer::{Bin, BinLimit, ItemClass, Objective, Packing, Problem, Spare};

use super::Planner;
use super::demand::Demand;
use super::menu::{self, Dimensions, Menu, Order, Shelf};
use crate::market::Template;
use crate::min_values::Tally;
use crate::topology::Demand as Wants;

/// Each round after the first packs what a limit or a reservation had no room for.
const MOST_ROUNDS: usize = 16;
/// Surcharges on what a node takes of a limit, in sixteenths of the mean cost of as much, that are tried in turn.
const SURCHARGES: [u64; 4] = [1, 4, 32, 1024];
/// Beyond this the packer is not told of conflicts, and the commit turns away the pods that would break them.
const MOST_CONFLICTS: usize = 200_000;

struct Question {
    problem: Problem,
    /// Template and offer, by kind.
    offers: Vec<(usize, usize)>,
    /// By item class, the demands that it stands for.
    members: Vec<Vec<usize>>,
    /// By spare, the node that it is.
    spare_targets: Vec<usize>,
}

impl<'a> Planner<'a> {
    /// Proposes nodes and gives the demands their slots.
    pub(super) fn buy(&mut self, shelves: &[Shelf], demands: &mut [Demand<'a>]) {
        let mut share_caps = self.spot_share_caps(shelves, demands);
        for _ in 0..MOST_ROUNDS {
            let mut question = self.question(shelves, demands, &share_caps);
            let (mut bought, mut refused) = (0, 0);
            if !question.problem.classes.is_empty() {
                let packing = self.pack_within_maximums(&mut question);
                for bin in &packing.in_spares {
                    let (target, zone) = (question.spare_targets[bin.kind], question.problem.spares[bin.kind].zone);
                    for &(item, count) in &bin.items {
                        self.earmark(&mut demands[question.members[item][0]], target, zone, count);
                    }
                }
                for bin in self.in_order_of_merit(&question, &packing) {
                    *(if self.take_bin(&mut question, bin, demands) { &mut bought } else { &mut refused }) += 1;
                }
            }
            let was_capped = !std::mem::take(&mut share_caps).is_empty();
            if !was_capped && (bought == 0 || refused == 0) {
                return;
            }
        }
    }

    fn question(&self, shelves: &[Shelf], demands: &[Demand<'a>], share_caps: &BTreeMap<&str, i64>) -> Question {
        let market = self.market();
        let reaches = |demand: &Demand| {
            let mut sets = shelves.iter().map(|shelf| (&demand.reach.sets[shelf.id], shelf));
            sets.any(|(set, shelf)| !set.is_empty() && set.contains_any_in_range(shelf.offers.clone()))
        };
        let active: Vec<_> = (0..demands.len()).filter(|&it| demands[it].count > 0 && reaches(&demands[it])).collect();
        let class = |demand: usize| &self.classes[demands[demand].terms.class];
        let dimensions = Dimensions::of(active.iter().map(|&demand| class(demand)));
        let (accesses, masks) = menu::distinct(active.iter().map(|&it| (&*demands[it].reach, &demands[it].barred[..])));
        let zoned = active.iter().any(|&demand| demands[demand].quota.is_some());
        let order = Order { shelves, accesses: &accesses, dimensions: &dimensions, zoned };
        let cost = |template: &Template, offer: usize| {
            let small =
                share_caps.get(&*template.pool.meta.name).is_none_or(|cap| template.capacity(offer).cpu <= *cap);
            (small && self.ledger.affords(market, template, offer)).then(|| template.cost(offer))
        };
        let menu = Menu::new(market, &order, cost, self.flexibility_test(&order));
        let zones = if zoned { self.view.catalog.zones.len() } else { 1 };

        let (mut classes, mut members) = (Vec::<ItemClass>::new(), Vec::<Vec<usize>>::new());
        let mut interchangeable = HashMap::new();
        let mut bindable = 0_i64;
        for (&index, mask) in active.iter().zip(masks) {
            let (demand, class) = (&demands[index], class(index));
            let Some(item) = item(demand, dimensions.size(class), mask, &menu, class.shape.priority) else { continue };
            bindable += if class.is_bindable() { i64::from(item.count) } else { -i64::from(item.count) };
            let plain = demand.terms.checks.is_empty()
                && class.shape.host_ports.is_empty()
                && self.topology.counted_in[demand.terms.class].is_empty();
            let key = plain.then(|| (item.size.clone(), mask, item.priority));
            let position = key.map_or(classes.len(), |key| *interchangeable.entry(key).or_insert(classes.len()));
            if let Some(same) = classes.get_mut(position) {
                same.count = same.count.saturating_add(item.count);
            } else {
                classes.push(item);
                members.push(Vec::new());
            }
            members[position].push(index);
        }
        // Slots are handed out from the back.
        members.iter_mut().for_each(|demands| demands.reverse());

        let binds = menu.offers.iter().all(|(id, _)| market.templates[*id].placement == Placement::Bind);
        let objective = match (binds && bindable >= 0, self.inputs.top_up) {
            (true, _) => Objective::Planned,
            (false, false) => Objective::Landed,
            (false, true) => Objective::LastCall,
        };
        let (limits, conflicts) = self.sharing_rules(members.iter().map(|members| &demands[members[0]]));
        let mut spares = BTreeMap::<usize, Spare>::new();
        for (item, demand) in members.iter().map(|members| &demands[members[0]]).enumerate() {
            for &(target, zone) in &demand.spares {
                let spare =
                    || Spare { room: dimensions.room(&self.targets[target].site.free), zone, classes: Vec::new() };
                spares.entry(target).or_insert_with(spare).classes.push(item);
            }
        }
        let (spare_targets, spares) = spares.into_iter().unzip();
        let problem =
            Problem { zones, kinds: menu.kinds, masks: menu.masks, classes, limits, conflicts, spares, objective };
        Question { problem, offers: menu.offers, members, spare_targets }
    }

    /// Passes a kind if enough others have all of its room for a full node of it to keep its `minValues`.
    fn flexibility_test(&self, order: &Order) -> impl Fn(usize, usize, &[i64]) -> bool {
        let market = self.market();
        let attainable = |shelf: &Shelf| {
            let Template { stock, minimums, usable, .. } = &market.templates[shelf.id];
            match self.view.settings.min_values_policy {
                MinValuesPolicy::Strict => (shelf.id, minimums.clone()),
                MinValuesPolicy::BestEffort => {
                    let within = |offer: &usize| order.accesses.iter().any(|it| it.0.sets[shelf.id].contains(*offer));
                    let offers = usable.ones().filter(|offer| *offer >= shelf.offers.start).filter(within);
                    (shelf.id, Tally::over(stock, minimums, offers).attained())
                }
            }
        };
        let minimums: BTreeMap<_, _> = order.shelves.iter().map(attainable).collect();
        move |id, offer, room| {
            let template = &market.templates[id];
            minimums[&id].is_empty() || {
                let start = template.shelf(template.offer(offer).capacity_type()).start;
                let others = (offer..template.stock.offers.len()).chain(start..offer);
                let roomy =
                    |&it: &usize| template.usable.contains(it) && menu::has_room(order.dimensions, template, it, room);
                Tally::over(&template.stock, &minimums[&id], others.filter(roomy)).is_met()
            }
        }
    }

    /// Hostname spread, hostname anti-affinity and host ports, in the packer's terms.
    fn sharing_rules<'d>(&self, items: impl Iterator<Item = &'d Demand<'a>>) -> (Vec<BinLimit>, Vec<(usize, usize)>)
    where
        'a: 'd,
    {
        let mut limits = BTreeMap::<_, BinLimit>::new();
        let mut ports = BTreeMap::<_, Vec<usize>>::new();
        let (mut counted, mut shunning) = (BTreeMap::<usize, Vec<usize>>::new(), BTreeMap::<usize, Vec<usize>>::new());
        for (item, demand) in items.enumerate() {
            let class = demand.terms.class;
            self.topology.counted_in[class].iter().for_each(|counter| counted.entry(*counter).or_default().push(item));
            for rule in demand.terms.checks.iter().map(|check| check.rule).filter(|rule| rule.is_local()) {
                // Among the pods being packed, a term's holders only mirror the term.
                let most = match rule.demand {
                    _ if self.topology.tracks_holders(rule.counter) => continue,
                    Wants::Together { .. } => continue,
                    Wants::Spread { max_skew, .. } => max_skew,
                    Wants::Apart => {
                        shunning.entry(rule.counter).or_default().push(item);
                        1
                    }
                };
                if rule.own {
                    let limit = limits.entry(rule.counter).or_insert(BinLimit { classes: Vec::new(), most });
                    limit.most = limit.most.min(most);
                    limit.classes.push(item);
                }
            }
            for port in &self.classes[class].shape.host_ports {
                ports.entry((port.port, &port.protocol)).or_default().push(item);
            }
        }
        let mut conflicts = BTreeSet::new();
        for (counter, shunning) in shunning {
            let Some(counted) = counted.get(&counter) else { continue };
            let limited = |item: &usize| limits.get(&counter).is_some_and(|it| it.classes.binary_search(item).is_ok());
            let (both, only_shunning): (Vec<usize>, Vec<usize>) = shunning.into_iter().partition(limited);
            let only_counted: Vec<_> = counted.iter().copied().filter(|item| !limited(item)).collect();
            for (left, right) in [(&only_shunning, counted), (&both, &only_counted)] {
                let pairs = left.iter().flat_map(|&a| right.iter().map(move |&b| (a.min(b), a.max(b))));
                conflicts.extend(pairs.take(MOST_CONFLICTS.saturating_sub(conflicts.len())));
            }
        }
        let limits = limits.into_values().chain(ports.into_values().map(|classes| BinLimit { classes, most: 1 }));
        let mut limits: Vec<_> = limits.collect();
        limits.iter_mut().for_each(|limit| limit.classes.dedup());
        (limits, conflicts.into_iter().collect())
    }

    /// Where a maximum or a limit would be passed, makes nodes dearer by what they take of it, until thriftier ones fit.
    fn pack_within_maximums(&self, question: &mut Question) -> Packing {
        let market = self.market();
        let Question { problem, offers, .. } = question;
        let charges = |&(id, offer): &(usize, usize)| {
            let template = &market.templates[id];
            let limits = template.limits.iter().filter(|limit| !market.limits[**limit].is_reservation());
            limits.map(move |&limit| (limit, i128::from(market.limits[limit].charge(template, offer))))
        };
        let mut packing = tenon_packer::pack(problem);
        let cost: i128 =
            packing.bins.iter().map(|bin| i128::from(problem.kinds[bin.kind].cost) * i128::from(bin.copies)).sum();
        for surcharge in SURCHARGES {
            let mut wanted = BTreeMap::<usize, i128>::new();
            for bin in &packing.bins {
                for (limit, charge) in charges(&offers[bin.kind]) {
                    *wanted.entry(limit).or_default() += charge * i128::from(bin.copies);
                }
            }
            wanted.retain(|&limit, amount| *amount > self.ledger.left(market, limit).max(0).into());
            if wanted.is_empty() {
                break;
            }
            for (kind, offer) in problem.kinds.iter_mut().zip(&*offers) {
                let shares =
                    charges(offer).filter_map(|(limit, it)| Some(cost.saturating_mul(it) / wanted.get(&limit)?));
                let unit = shares.max().map_or(0, |share| (share / 16).clamp(1, 1 << 30) as u64);
                kind.cost = kind.cost.saturating_add(unit * surcharge);
            }
            packing = tenon_packer::pack(problem);
        }
        packing
    }

    /// One for each copy. Should a limit cut the list short, it keeps high priorities, full nodes and every zone.
    fn in_order_of_merit<'p>(&self, question: &Question, packing: &'p Packing) -> Vec<&'p Bin> {
        let mut bins: Vec<_> =
            packing.bins.iter().flat_map(|bin| std::iter::repeat_n(bin, bin.copies as usize)).collect();
        if question.offers.iter().all(|(id, _)| self.market().templates[*id].limits.is_empty()) {
            return bins;
        }
        let Problem { classes, kinds, zones, .. } = &question.problem;
        let priority = |bin: &Bin| Reverse(bin.items.iter().map(|(item, _)| classes[*item].priority).max());
        bins.sort_by_cached_key(|bin| (priority(bin), Reverse(bin.items.iter().map(|(_, count)| count).sum::<u32>())));
        let mut seen = vec![0; *zones];
        let mut turn = |bin: &Bin| {
            seen[kinds[bin.kind].zone] += 1;
            seen[kinds[bin.kind].zone]
        };
        let mut ranked: Vec<_> = bins.into_iter().map(|bin| ((priority(bin), turn(bin)), bin)).collect();
        ranked.sort_by_key(|(rank, _)| *rank);
        ranked.into_iter().map(|(_, bin)| bin).collect()
    }

    /// Proposes a node for one copy of the bin, unless a limit is in the way.
    fn take_bin(&mut self, question: &mut Question, bin: &Bin, demands: &mut [Demand<'a>]) -> bool {
        let (market, (id, mut offer)) = (self.market(), question.offers[bin.kind]);
        let template = &market.templates[id];
        let inside = bin.items.iter().filter_map(|(item, _)| question.members[*item].last()).map(|it| &demands[*it]);
        if inside.clone().all(|demand| demand.quota.is_none()) {
            let allowed = |_: &Self, offer| inside.clone().all(|demand| demand.reach.sets[id].contains(offer));
            offer = self.emptiest_zone(&self.draft(id, offer), allowed);
        }
        if !self.ledger.affords(market, template, offer) {
            return false;
        }
        let target = self.propose(id, offer);
        for &(item, mut count) in &bin.items {
            while let Some(&member) = question.members[item].last().filter(|_| count > 0) {
                let share = count.min(demands[member].count);
                demands[member].give(target, template.offer(offer).zone, share);
                count -= share;
                question.members[item].pop_if(|_| demands[member].count == 0);
            }
        }
        true
    }
}

/// As much of the demand as the menu could hold, leaving to other shelves what is owed to zones that it lacks.
fn item(demand: &Demand, mut size: Vec<i64>, mask: usize, menu: &Menu, priority: i32) -> Option<ItemClass> {
    size.iter_mut().for_each(|amount| *amount = amount.saturating_mul(demand.bundle.into()));
    let holding = menu.masks[mask].ones().rev().map(|kind| &menu.kinds[kind]);
    let mut holding = holding.filter(|kind| menu::covers(&kind.room, &size));
    let Some(quota) = &demand.quota else {
        holding.next()?;
        return Some(ItemClass { count: demand.count, size, mask, zone_quota: None, priority });
    };
    let mut own = vec![(0, 0); quota.len()];
    for kind in holding {
        own[kind.zone] = quota[kind.zone];
        if own == *quota {
            break;
        }
    }
    let owed_elsewhere: u32 = quota.iter().zip(&own).map(|(whole, own)| whole.0 - own.0).sum();
    let room = own.iter().map(|(_, most)| *most).fold(0, u32::saturating_add);
    let count = demand.count.saturating_sub(owed_elsewhere).min(room);
    (count > 0).then_some(ItemClass { count, size, mask, zone_quota: Some(own), priority })
}
