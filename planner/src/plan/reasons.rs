//! Why a pod fits nowhere: for each pool, the constraint that removed its last instance type, and the nearest miss.

use std::collections::BTreeSet;
use std::slice;

use fixedbitset::FixedBitSet;
use tenon_model::{NodeTerm, Requirement, Resources, keys};

use super::Planner;
use super::terms::Terms;
use crate::blocks::{self, BlockRule};
use crate::market::{self, Template};
use crate::site::ports_clash;
use crate::stock::{self, Offer, UNNAMED};
use crate::{face, launch};

/// How far a template got, and what stopped it. Of a pool's templates, the one that got furthest speaks for it.
type Miss = (u8, String);

const CHEAPEST_FEW: usize = 32;

impl<'a> Planner<'a> {
    pub(super) fn reason(&mut self, class: usize) -> String {
        let (view, market) = (self.view, self.market());
        let mut terms = self.terms(class);
        self.topology.refresh(&mut terms.checks);
        let mut reasons = Vec::new();
        for (name, pool) in view.pools.iter().filter(|(_, pool)| pool.template.node_class.is_supported()) {
            let templates = market.dynamic().filter(|(_, template)| template.pool.meta.name == *name);
            let misses: Vec<_> = templates.map(|(id, _)| self.miss(&terms, id)).collect();
            let furthest = misses.into_iter().rev().max_by_key(|(stage, _)| *stage).map(|(_, reason)| reason);
            let fixed = || "it is static, and pods do not grow it".to_owned();
            reasons.push(format!("pool {name}: {}", view.launchable(pool).err().or(furthest).unwrap_or_else(fixed)));
        }
        if reasons.is_empty() {
            "no node has room for it, and there is no NodePool".to_owned()
        } else {
            reasons.join("; ")
        }
    }

    fn miss(&mut self, terms: &Terms<'a>, id: usize) -> Miss {
        let (market, template) = (self.market(), &self.market().templates[id]);
        // A limit that has run out may leave thousands of classes, so it is not worth sifting every offer for each.
        if self.ledger.closes(market, template) {
            let mut cheapest = FixedBitSet::with_capacity(template.stock.offers.len());
            let reach = self.reach(terms.class);
            cheapest.extend(self.holding(terms.class, &reach, id).take(CHEAPEST_FEW));
            if !cheapest.is_clear() {
                return (7, self.why_no_node(template, cheapest));
            }
        }
        let mut offers = match self.matching_offers(terms.class, template) {
            Ok(offers) => offers,
            Err((stage @ 2..=3, reason)) => return (stage, reason + &self.blocked_remedy(terms.class, template)),
            Err(miss) => return miss,
        };
        let (matching, requests) = (offers.clone(), &self.classes[terms.class].shape.requests);
        stock::retain(&mut offers, |offer| requests.fits_in(template.room(offer)));
        if offers.is_clear() {
            return (5, too_large(template, &matching, requests) + &self.blocked_remedy(terms.class, template));
        }
        let holding = offers.clone();
        let blocking = |offer: usize| {
            let (face, daemons) = (template.face(offer, usize::MAX), &template.crew(offer).daemons);
            terms.checks.iter().find(|check| self.topology.allowance(check, face, daemons) == 0).map(|it| (it, face))
        };
        stock::retain(&mut offers, |offer| blocking(offer).is_none());
        if let Some((check, face)) = holding.ones().next().filter(|_| offers.is_clear()).and_then(blocking) {
            return (6, self.topology.explain(check, face));
        }
        let Some(offer) = offers.intersection(&template.usable).find(|&it| self.ledger.affords(market, template, it))
        else {
            return (7, self.why_no_node(template, offers));
        };
        let mut node = self.draft(id, offer);
        node.add(requests, 1, &self.reach(terms.class), &terms.pins);
        let shortfall = node.shortfall().map(|shortfall| shortfall.to_string());
        (8, shortfall.unwrap_or_else(|| "the other nodes of this plan leave its rules no place".to_owned()))
    }

    /// Names the rule that blocks the most of the offerings that would have suited the pod, if any does.
    fn blocked_remedy(&self, class: usize, template: &'a Template<'a>) -> String {
        let (class, stock) = (&self.classes[class], &template.stock);
        let suits = |offer: &Offer<'a>| {
            let label = |key: &str| stock.label(offer, key);
            let matches =
                |term: &NodeTerm| term.labels.iter().all(|it| it.admits(label(&it.key))) && term.names.is_empty();
            let mut rules = class.mounts.terms.iter().copied().chain([&class.shape.node_affinity[..]]);
            class.shape.requests.fits_in(&offer.instance_type.allocatable)
                && class.shape.node_selector.iter().all(|(key, value)| label(key) == Some(value))
                && rules.all(|terms| terms.is_empty() || terms.iter().any(matches))
        };
        let suitable: Vec<_> = stock.blocked.iter().filter(|offer| suits(offer)).collect();
        let hits = |rule: BlockRule<'a>| {
            let blocked = suitable.iter().filter(|offer| rule.blocks(|key| stock.label(offer, key)));
            let example = blocked.clone().min_by_key(|offer| (launch::is_exotic(offer.instance_type), offer.price))?;
            Some((blocked.count(), rule, &example.instance_type.name))
        };
        let widest = blocks::rules(self.view, Some(template.pool)).filter_map(hits).max_by_key(|(count, ..)| *count);
        widest.map(|(_, rule, example)| format!(" ({rule} blocks {example})")).unwrap_or_default()
    }

    /// Applies the rules that do not depend on the pod's size, one at a time.
    fn matching_offers(&self, class: usize, template: &'a Template<'a>) -> Result<FixedBitSet, Miss> {
        let (class, stock) = (&self.classes[class], &template.stock);
        let shape = class.shape;
        if let Some(cause) = &stock.emptied_by {
            return Err((0, cause.clone()));
        }
        if let Some(taint) = face::untolerated(&template.pool.template.taints, &shape.tolerations, false) {
            return Err((1, format!("the pod does not tolerate the taint {taint}")));
        }
        let selector = NodeTerm { labels: face::selector_requirements(&shape.node_selector).collect(), names: vec![] };
        let selector = if selector.labels.is_empty() { &[] } else { slice::from_ref(&selector) };
        let volumes = class.mounts.terms.iter().map(|terms| ("volume", *terms));
        let mut offers = stock.everything();
        for (what, terms) in
            [("node selector", selector), ("node affinity", &shape.node_affinity)].into_iter().chain(volumes)
        {
            let left = market::matching_any(stock, offers.clone(), terms);
            if left.is_clear() {
                let causes: Vec<_> = terms.iter().map(|term| self.unmet(template, offers.clone(), term)).collect();
                return Err((
                    if what == "volume" { 3 } else { 2 },
                    format!("the pod's {what} needs {}", causes.join(", or ")),
                ));
            }
            offers = left;
        }
        let (volumes, limit) = (class.mounts.ebs, offers.ones().map(|offer| template.ebs_limit(offer)).max());
        if let Some(limit) = limit.filter(|limit| volumes > *limit) {
            return Err((4, format!("the pod has {volumes} EBS volumes, and a new node takes {limit}")));
        }
        stock::retain(&mut offers, |offer| volumes <= template.ebs_limit(offer));
        let clash = |offer: usize| {
            template.crew(offer).daemons.iter().map(|daemon| self.inputs.ground.daemons[*daemon]).find_map(|daemon| {
                let taken = &daemon.shape.host_ports;
                Some((
                    &daemon.name,
                    shape.host_ports.iter().find(|it| taken.iter().any(|taken| ports_clash(it, taken)))?,
                ))
            })
        };
        let first = offers.ones().next();
        stock::retain(&mut offers, |offer| shape.host_ports.is_empty() || clash(offer).is_none());
        match first.filter(|_| offers.is_clear()).and_then(clash) {
            Some((daemon, port)) => {
                Err((4, format!("DaemonSet {daemon} takes host port {}/{}", port.port, port.protocol)))
            }
            None => Ok(offers),
        }
    }

    /// The part of the term that leaves none of the offers, and what they have instead.
    fn unmet(&self, template: &'a Template<'a>, mut offers: FixedBitSet, term: &NodeTerm) -> String {
        let named = |requirement: &Requirement, key: &str| {
            let face = |host| face::Face::Host(host);
            let value = |host| if key == keys::HOSTNAME { face(host).label(key) } else { Some(face(host).name()) };
            let exists = self.view.hosts.values().any(|host| host.node.is_some() && requirement.admits(value(host)));
            let others = if exists { "the nodes that match cannot take it" } else { "no such node exists" };
            format!("{requirement}, which no new node can match, and {others}")
        };
        if let Some(requirement) = term.names.iter().find(|requirement| !requirement.admits(Some(UNNAMED))) {
            return named(requirement, &requirement.key);
        }
        for requirement in &term.labels {
            let before = offers.clone();
            template.stock.keep_matching(&mut offers, requirement);
            if !offers.is_clear() {
                continue;
            }
            if &*requirement.key == keys::HOSTNAME {
                return named(requirement, keys::HOSTNAME);
            }
            let values: BTreeSet<_> =
                before.ones().filter_map(|it| template.face(it, 0).label(&requirement.key)).collect();
            let shown = values.iter().take(6).copied().collect::<Vec<_>>().join(", ");
            return match values.len() {
                0 => format!("{requirement}, and no type left has that label"),
                1..=6 => format!("{requirement}, and the types left have {shown}"),
                more => format!("{requirement}, and the types left have {shown} and {} more", more - 6),
            };
        }
        face::describe_terms(slice::from_ref(term))
    }

    /// Why none of these offers, which would suit, can be launched.
    pub(super) fn why_no_node(&self, template: &Template, offers: FixedBitSet) -> String {
        let market = self.market();
        if let Some(cause) = &template.stock.emptied_by {
            return cause.clone();
        }
        let limited = offers.intersection(&template.usable).filter_map(|offer| {
            let limit = self.ledger.obstacle(market, template, offer, None)?;
            Some((market.limits[limit].is_reservation(), limit, market.limits[limit].charge(template, offer)))
        });
        if let Some((_, limit, charge)) = limited.min() {
            return market.limits[limit].describe(self.ledger.left(market, limit), charge);
        }
        match offers.ones().map(|offer| template.offer(offer)).find(|offer| !offer.available) {
            Some(offer) => format!("every offering that would do is out of capacity, such as {}", offer.key()),
            None => "no type holds the DaemonSets that would run on it".to_owned(),
        }
    }
}

pub fn too_large(template: &Template, offers: &FixedBitSet, requests: &Resources) -> String {
    // The nearest miss covers the most of the resource that it is shortest of.
    let shortest = |offer: usize| {
        let covered = |(name, need)| (i128::from(template.room(offer).get(name)) * 1_000_000 / i128::from(need), name);
        requests.iter().map(covered).min()
    };
    let nearest = offers.ones().rev().filter_map(|offer| Some((shortest(offer)?, offer))).max_by_key(|it| it.0.0);
    let Some(((_, name), offer)) = nearest else { return "no type has room for the pod".to_owned() };
    let [need, room] = [requests.get(name), template.room(offer).get(name).max(0)];
    let alone = offers.ones().all(|offer| template.room(offer).get(name) < need);
    let [need, room] = [need, room].map(|amount| Resources::format_amount(name, amount));
    let with = if alone { "" } else { " along with the pod's other requests" };
    let nearest = &template.offer(offer).instance_type.name;
    match &*room {
        "0" if alone => format!("no type has {need} {name}; none that the pod may use has any to spare"),
        _ => format!("no type has {need} {name}{with}; the nearest is {nearest}, with {room} after DaemonSets"),
    }
}
