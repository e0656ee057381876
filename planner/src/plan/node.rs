//! A node of the plan, and the other offers that it could be.

use std::rc::Rc;

use tenon_model::{CapacityType, Money, Name, Resources, keys};

use super::terms::Terms;
use super::{Planner, Target};
use crate::face::Domain;
use crate::market::{Limit, Reach, Template};
use crate::min_values::{Minimum, Tally};
use crate::site::Site;

/// What keeps every launch of a replacement cheaper than the nodes that it replaces.
#[derive(Clone, Copy)]
pub struct Cap {
    pub price: Money,
    pub capacity_type: Option<CapacityType>,
    /// How many instance types it needs and gets, unless `minValues` asks for more. 0 for any number.
    pub types: usize,
}

#[derive(Clone)]
pub struct NewNode<'a> {
    /// Its position in the market.
    pub id: usize,
    pub template: &'a Template<'a>,
    pub offer: usize,
    /// Its pods' requests.
    pub load: Resources,
    /// Those that its pods attach.
    pub ebs_volumes: u32,
    reaches: Vec<Rc<Reach>>,
    /// The label keys that topology holds to their present values.
    pins: Vec<&'a str>,
    /// Topology counts daemons, so it must keep the ones that it has.
    keeps_crew: bool,
    /// The pool's, or under `BestEffort` as much of them as its first pod left.
    pub minimums: Vec<Minimum>,
    /// What each limit had left for it. A larger offer is no option, and so counts for no minimum.
    allowances: Vec<(&'a Limit<'a>, i64)>,
    /// It is part of the plan, and no longer only proposed.
    pub open: bool,
    /// Its offer was chosen for more pods than it may get.
    pub oversized: bool,
    /// How many searches for a larger offer have found none.
    pub vain_searches: u32,
    pub cap: Option<Cap>,
}

impl<'a> NewNode<'a> {
    pub fn new(id: usize, template: &'a Template<'a>, offer: usize, keeps_crew: bool) -> Self {
        let (load, reaches, pins, allowances) = Default::default();
        let minimums = template.minimums.clone();
        Self {
            id,
            template,
            offer,
            load,
            ebs_volumes: 0,
            reaches,
            pins,
            keeps_crew,
            minimums,
            allowances,
            open: false,
            oversized: false,
            vain_searches: 0,
            cap: None,
        }
    }

    /// The node with the types that its cap needs among its minimums, if it needs any.
    pub fn with_spot_types(&self) -> Option<Self> {
        let values = self.cap.map(|cap| cap.types).filter(|types| *types > 0)?;
        let mut node = self.clone();
        node.minimums.push(Minimum { key: keys::INSTANCE_TYPE.into(), values });
        Some(node)
    }

    pub fn add(&mut self, requests: &Resources, count: u32, reach: &Rc<Reach>, pins: &[&'a str]) {
        self.load.add_times(requests, count.into());
        if self.reaches.iter().all(|known| known.id != reach.id) {
            self.reaches.push(reach.clone());
        }
        for pin in pins {
            if !self.pins.contains(pin) {
                self.pins.push(pin);
            }
        }
    }

    /// Whether its pods could run on this offer instead, be it available or not.
    pub fn suits(&self, offer: usize) -> bool {
        let template = self.template;
        let same = |key: &&str| match *key {
            keys::ZONE => template.offer(offer).zone == template.offer(self.offer).zone,
            key => template.face(offer, 0).label(key) == template.face(self.offer, 0).label(key),
        };
        let within = |cap: Cap| {
            let offer = template.offer(offer);
            offer.price <= cap.price && cap.capacity_type.is_none_or(|it| it == offer.capacity_type())
        };
        self.load.fits_in(template.room(offer))
            && self.ebs_volumes <= template.ebs_limit(offer)
            && self.cap.is_none_or(within)
            && self.reaches.iter().all(|reach| reach.sets[self.id].contains(offer))
            && self.pins.iter().all(same)
            && (!self.keeps_crew || template.crew_index(offer) == template.crew_index(self.offer))
            && (template.usable.contains(offer) || !template.offer(offer).available && self.holds_daemons(offer))
    }

    fn holds_daemons(&self, offer: usize) -> bool {
        let size = &self.template.stock.sizes[self.template.offer(offer).size];
        self.template.crew(offer).requests.fits_in(&size.allocatable)
    }

    pub fn could_take(&self, offer: usize) -> bool {
        self.template.usable.contains(offer) && self.suits(offer)
    }

    /// The offers that it could take, of no better a capacity type: its own and the dearer ones, then the cheaper.
    pub fn alternatives(&self) -> impl Iterator<Item = usize> {
        let shelf = self.template.shelf(self.template.offer(self.offer).capacity_type());
        let worse = shelf.end..self.template.stock.offers.len();
        let allowed = |offer| self.allowances.iter().all(|(limit, left)| limit.charge(self.template, offer) <= *left);
        let offers = (self.offer..shelf.end).chain((shelf.start..self.offer).rev()).chain(worse);
        offers.filter(move |&offer| self.could_take(offer) && allowed(offer))
    }

    pub fn tally(&self) -> Tally<'_> {
        Tally::over(&self.template.stock, &self.minimums, self.alternatives())
    }
}

impl<'a> Planner<'a> {
    pub(super) fn draft(&self, template: usize, offer: usize) -> NewNode<'a> {
        let market = self.market();
        let mut node = NewNode::new(template, &market.templates[template], offer, self.topology.counts_daemons());
        let limits = node.template.limits.iter().filter(|limit| !market.limits[**limit].is_reservation());
        if !node.minimums.is_empty() {
            node.allowances = limits.map(|&it| (&market.limits[it], self.ledger.left(market, it).max(0))).collect();
        }
        node
    }

    /// Adds an empty node and charges for it. It is dropped again unless it is [opened](Self::open).
    pub(super) fn propose(&mut self, template: usize, offer: usize) -> usize {
        let node = self.draft(template, offer);
        let (template, serial) = (node.template, self.targets.len());
        self.account(template, offer, 1);
        let daemons = template.crew(offer).daemons.clone();
        let site = Site::empty(template.face(offer, serial), template.room(offer).clone(), daemons);
        self.targets.push(Target { site, inspected: true, placed: Vec::new(), new: Some(node) });
        serial
    }

    pub(super) fn open(&mut self, target: usize) {
        let Target { site, new, .. } = &mut self.targets[target];
        if new.as_mut().is_some_and(|node| !std::mem::replace(&mut node.open, true)) {
            self.topology.open(site.face);
        }
    }

    /// Refunds the proposals from `first` on that got no pod. They stay as full nodes, so that serials hold.
    pub(super) fn withdraw_unopened(&mut self, first: usize) {
        for target in first..self.targets.len() {
            if let Some(node) = self.targets[target].new.take_if(|node| !node.open) {
                self.account(node.template, node.offer, -1);
                self.targets[target].site.free = Resources::new(-1, -1, -1);
            }
        }
    }

    fn account(&mut self, template: &'a Template<'a>, offer: usize, nodes: i32) {
        self.ledger.charge(self.market(), template, offer, nodes.into());
        let load = &mut self.zone_loads(template)[template.offer(offer).zone];
        *load = load.saturating_add_signed(nodes);
    }

    /// The pool's nodes by zone, running and planned. A shunned zone looks crowded.
    pub(super) fn zone_loads(&mut self, template: &'a Template<'a>) -> &mut Vec<u32> {
        let (view, pool) = (self.view, &template.pool.meta.name);
        self.zone_loads.entry(pool).or_insert_with(|| {
            let zones = &view.catalog.zones;
            let shunned = |name: &'a str| self.shunned.contains(&Domain::Value(name));
            let load = |(zone, id): (&'a Name, &'a Name)| {
                let running = view.zone_hosts.get(&(Some(pool.clone()), zone.clone())).copied().unwrap_or(0);
                running + if shunned(zone) || shunned(id) { 1 << 20 } else { 0 }
            };
            zones.iter().map(load).collect()
        })
    }

    /// The node's type at no higher a price, in the zone where its pool has the fewest nodes.
    pub(super) fn emptiest_zone(&mut self, node: &NewNode<'a>, allowed: impl Fn(&Self, usize) -> bool) -> usize {
        let (market, template, own) = (self.market(), node.template, node.template.offer(node.offer));
        let loads = self.zone_loads(template).clone();
        let peers = template.by_type[own.type_index].iter().copied().filter(|&offer| {
            let other = template.offer(offer);
            (other.capacity_type() == own.capacity_type() && other.price <= own.price)
                && template.room_index(offer) == template.room_index(node.offer)
                && node.could_take(offer)
                && self.ledger.affords(market, template, offer)
                && allowed(self, offer)
        });
        peers.min_by_key(|&offer| loads[template.offer(offer).zone]).unwrap_or(node.offer)
    }

    /// Whether a planned node could move to this offer without upsetting limits, topology or `minValues`.
    pub(super) fn could_move(&self, node: &NewNode<'a>, offer: usize) -> bool {
        let template = node.template;
        node.could_take(offer)
            && self.ledger.obstacle(self.market(), template, offer, Some(node.offer)).is_none()
            && self.topology.scopes_agree(template.face(node.offer, 0), template.face(offer, 0))
            && (node.minimums.is_empty() || NewNode { offer, ..node.clone() }.shortfall().is_none())
    }

    pub(super) fn move_to(&mut self, target: usize, offer: usize) {
        let Target { site, new: Some(node), .. } = &mut self.targets[target] else { return };
        let (template, old) = (node.template, std::mem::replace(&mut node.offer, offer));
        site.face = template.face(offer, target);
        site.daemons = template.crew(offer).daemons.clone();
        site.free = template.room(offer).clone();
        site.free.subtract(&node.load);
        self.topology.open(site.face);
        self.account(template, old, -1);
        self.account(template, offer, 1);
    }

    /// The most pods, up to `count`, that the node can take and still keep its `minValues`.
    pub(super) fn within_minimums(&mut self, target: usize, terms: &Terms<'a>, count: u32) -> u32 {
        if count == 0 || self.targets[target].new.as_ref().is_none_or(|node| node.minimums.is_empty()) {
            return count;
        }
        let (reach, requests) = (self.reach(terms.class), &self.classes[terms.class].shape.requests);
        let ebs_volumes = self.classes[terms.class].mounts.ebs;
        let Some(node) = &mut self.targets[target].new else { return count };
        let with = |node: &NewNode<'a>, count| {
            let mut node = node.clone();
            node.add(requests, count, &reach, &terms.pins);
            node.ebs_volumes = node.ebs_volumes.saturating_add(ebs_volumes.saturating_mul(count));
            node
        };
        if node.load == Resources::default() {
            let mut first = with(node, 1);
            first.relax_minimums(self.view.settings.min_values_policy);
            node.minimums = first.minimums;
        }
        let (mut fits, mut fails) = (0, count.saturating_add(1));
        let mut next = count;
        while fits + 1 < fails {
            *(if with(node, next).shortfall().is_none() { &mut fits } else { &mut fails }) = next;
            next = fits.midpoint(fails);
        }
        fits
    }

    /// Moves each node that got fewer pods than it was chosen for to the cheapest offer that holds them.
    pub(super) fn trim_nodes(&mut self) {
        for target in self.hosts..self.targets.len() {
            let Some(node) = self.targets[target].new.as_ref().filter(|node| node.oversized) else { continue };
            let (template, own) = (node.template, node.template.offer(node.offer));
            let cheaper =
                (template.shelf(own.capacity_type()).start..node.offer).filter(|&it| self.could_move(node, it));
            let mut cheaper = cheaper.filter(|&offer| template.offer(offer).price < own.price).peekable();
            let Some(&cheapest) = cheaper.peek() else { continue };
            let mut ties = cheaper.take_while(|&offer| template.offer(offer).price == template.offer(cheapest).price);
            let offer = ties.find(|&offer| template.offer(offer).zone == own.zone).unwrap_or(cheapest);
            self.move_to(target, offer);
        }
    }
}
