//! What a move may launch under the limits, where the nodes that it removes do not count.

use std::collections::{BTreeMap, BTreeSet};

use tenon_model::{Goal, Plan};

use super::Search;
use super::accounts::Candidate;
use super::hitch::Hitch;
use super::shop::{Purchase, Shop};
use crate::market::{Ledger, Market};

/// How many shops are kept for later groups.
const MAX_SPARE_SHOPS: usize = 16;
/// Making a shop takes about as long as this many steps.
const SHOP_STEPS: u64 = 100_000;

/// A shop offers only what the limits allow, and that differs from one group to the next.
pub struct Shops<'a> {
    /// What earlier moves have taken of the limits.
    spent: Ledger,
    /// By limit: the distinct amounts that a new node can take of it, in order.
    charges: Vec<Vec<i64>>,
    /// That of the shop in use. By limit, how many of `charges` there is room for.
    key: Vec<usize>,
    spare: BTreeMap<Vec<usize>, Shop<'a>>,
}

impl Shops<'_> {
    pub fn new(market: &Market) -> Self {
        let mut charges = vec![BTreeSet::new(); market.limits.len()];
        for (_, template) in market.dynamic() {
            for &limit in &template.limits {
                charges[limit].extend(template.usable.ones().map(|offer| market.limits[limit].charge(template, offer)));
            }
        }
        let charges = charges.into_iter().map(Vec::from_iter).collect();
        let mut shops = Self { spent: Ledger::default(), charges, key: Vec::new(), spare: BTreeMap::new() };
        shops.key = shops.key_of(market, &shops.spent);
        shops
    }

    fn key_of(&self, market: &Market, ledger: &Ledger) -> Vec<usize> {
        let affordable = |(limit, all): (usize, &Vec<i64>)| all.partition_point(|it| *it <= ledger.left(market, limit));
        self.charges.iter().enumerate().map(affordable).collect()
    }
}

impl<'a> Search<'a> {
    /// Makes `self.shop` the one for a move of this group.
    pub(super) fn shop_for(&mut self, group: &[&Candidate<'a>]) {
        if self.market.limits.is_empty() || self.shop.ledger.is_none() {
            return;
        }
        let (mut ledger, mut on_offer) = (self.shops.spent.clone(), self.shops.spent.clone());
        for (index, limit) in self.market.limits.iter().enumerate().filter(|_| self.request.goal != Goal::Shrink) {
            for (rule, host) in group.iter().filter_map(|it| Some((limit.rule.as_ref()?, it.host))) {
                ledger.spend(index, -rule.credit(host));
                // A node's own share of a maximum is no reason to save by moving its pods to a lighter pool.
                on_offer.spend(index, if self.saves() { -rule.share(host) } else { -rule.credit(host) });
            }
        }
        let key = self.shops.key_of(self.market, &on_offer);
        if key != self.shops.key {
            let shop = self.shops.spare.remove(&key).unwrap_or_else(|| {
                self.stage.steps += SHOP_STEPS;
                Shop::new(&self.stage, self.market, Some(on_offer))
            });
            if self.shops.spare.len() >= MAX_SPARE_SHOPS {
                self.shops.spare.pop_first();
            }
            let last = (std::mem::replace(&mut self.shops.key, key), std::mem::replace(&mut self.shop, shop));
            self.shops.spare.insert(last.0, last.1);
        }
        self.shop.ledger = Some(ledger);
    }

    /// Counts a move against the limits, as far as its new nodes take more than its old ones.
    pub(super) fn charge(&mut self, group: &[&Candidate<'a>], fleet: &[Purchase<'a>]) {
        for (index, limit) in self.market.limits.iter().enumerate() {
            let covered = fleet.iter().filter(|it| it.template.limits.contains(&index));
            let new = covered.map(|it| limit.charge(it.template, it.offer)).fold(0, i64::saturating_add);
            let old = group.iter().filter_map(|it| Some(limit.rule.as_ref()?.credit(it.host)));
            self.shops.spent.spend(index, new.saturating_sub(old.fold(0, i64::saturating_add)).max(0));
        }
    }

    /// The `maxReplicas` that the plan would pass. Unlike a limit, that counts the old nodes beside the new.
    pub(super) fn passed_maximum(&self, plan: &Plan) -> Option<Hitch> {
        let mut pools = plan.nodes.iter().filter_map(|node| self.after.pools.get(&node.pool));
        pools.find_map(|pool| {
            let (name, most) = (&pool.meta.name, self.after.max_replicas(pool)?);
            let running = self.after.pool_usage().get(name).map_or(0, |usage| usage.nodes as usize);
            (running + plan.nodes.iter().filter(|node| node.pool == *name).count() > most as usize)
                .then(|| Hitch::Limit(format!("pool {name} would pass its maxReplicas of {most}")))
        })
    }

    /// A replacement that pending pods fill would leave its pool over a limit, and the old nodes still needed.
    pub(super) fn lost_to_pending_pods(&mut self, fleet: &[Purchase<'a>]) -> Option<Hitch> {
        let mut ledger = self.shops.spent.clone();
        fleet.iter().for_each(|it| ledger.charge(self.market, it.template, it.offer, 1));
        let limit = ledger.overdrawn(self.market).filter(|_| !self.pending.is_empty())?;
        let fresh: Vec<_> = fleet.iter().map(|it| self.stage.launch(it.template, it.offer)).collect();
        let takes_room = |(class, pods): &&(usize, Vec<_>)| {
            self.stage.refresh(*class);
            fresh.iter().any(|berth| self.stage.room(*berth, *class, pods.first().copied(), false) > 0)
        };
        let pod = self.pending.iter().find(takes_room).and_then(|(_, pods)| pods.first());
        self.stage.truncate(self.stage.berths.len() - fresh.len());
        pod.map(|pod| Hitch::Limit(format!("{limit}, and pending pod {} would take the new node's room", pod.name)))
    }
}
