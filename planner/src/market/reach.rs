//! The offers that a class may use, whatever its size.

use std::collections::HashMap;
use std::rc::Rc;
use std::slice;

use fixedbitset::FixedBitSet;
use tenon_model::{HostPort, Labels, NodeTerm, Toleration};

use super::{Market, Template};
use crate::class::Class;
use crate::face;
use crate::site::{Ground, ports_clash};
use crate::stock::{self, Stock, UNNAMED};

/// What a pod asks of a new node's labels, taints and daemons.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Needs<'a> {
    selector: &'a Labels,
    affinity: &'a [NodeTerm],
    tolerations: &'a [Toleration],
    ports: &'a [HostPort],
    pub volumes: &'a [&'a [NodeTerm]],
    ebs_volumes: u32,
    pub preferred: Option<&'a NodeTerm>,
    /// Keeps off `PreferNoSchedule` taints.
    pub shy: bool,
}

impl<'a> Needs<'a> {
    /// Its required rules.
    pub fn of(class: &'a Class<'a>) -> Self {
        Self {
            selector: &class.shape.node_selector,
            affinity: &class.shape.node_affinity,
            tolerations: &class.shape.tolerations,
            ports: &class.shape.host_ports,
            volumes: &class.mounts.terms,
            ebs_volumes: class.mounts.ebs,
            preferred: None,
            shy: false,
        }
    }

    fn offers(&self, ground: &Ground, template: &Template) -> FixedBitSet {
        let stock = &template.stock;
        let taints = &template.pool.template.taints;
        if face::untolerated(taints, self.tolerations, self.shy).is_some() {
            return FixedBitSet::with_capacity(stock.offers.len());
        }
        let mut set = selected(stock, self.selector, self.affinity);
        for terms in self.volumes.iter().copied().chain(self.preferred.map(slice::from_ref)) {
            set = matching_any(stock, set, terms);
        }
        if self.ebs_volumes > 0 {
            stock::retain(&mut set, |offer| self.ebs_volumes <= template.ebs_limit(offer));
        }
        if !self.ports.is_empty() {
            let clashes = |daemon: &usize| {
                let taken = &ground.daemons[*daemon].shape.host_ports;
                taken.iter().any(|taken| self.ports.iter().any(|port| ports_clash(port, taken)))
            };
            let clashing: Vec<_> = template.crews.iter().map(|crew| crew.daemons.iter().any(clashes)).collect();
            stock::retain(&mut set, |offer| !clashing[template.crew_index(offer)]);
        }
        set
    }
}

pub fn selected(stock: &Stock, selector: &Labels, affinity: &[NodeTerm]) -> FixedBitSet {
    let mut set = stock.everything();
    face::selector_requirements(selector).for_each(|requirement| stock.keep_matching(&mut set, &requirement));
    matching_any(stock, set, affinity)
}

/// Those of `among` that match one of the alternatives, or all of them if there are none.
pub fn matching_any(stock: &Stock, among: FixedBitSet, terms: &[NodeTerm]) -> FixedBitSet {
    if terms.is_empty() || among.is_clear() {
        return among;
    }
    let mut any = FixedBitSet::with_capacity(among.len());
    for term in terms.iter().filter(|term| !(term.labels.is_empty() && term.names.is_empty())) {
        if term.names.iter().all(|requirement| requirement.admits(Some(UNNAMED))) {
            let mut set = among.clone();
            term.labels.iter().for_each(|requirement| stock.keep_matching(&mut set, requirement));
            any.union_with(&set);
        }
    }
    any
}

/// Offers by template. They need not be usable, and an empty set has no length.
pub struct Reach {
    /// The same for equal sets.
    pub id: usize,
    pub sets: Vec<FixedBitSet>,
}

#[derive(Default)]
pub struct Reaches<'a> {
    by_needs: HashMap<Needs<'a>, Rc<Reach>>,
    by_sets: HashMap<Vec<FixedBitSet>, Rc<Reach>>,
}

impl<'a> Reaches<'a> {
    pub fn of(&mut self, ground: &Ground, market: &Market, needs: Needs<'a>) -> Rc<Reach> {
        let compute = |needs: &Needs| {
            // With a template for each value of a custom label, nearly all of them are empty.
            let compact = |set: FixedBitSet| if set.is_clear() { FixedBitSet::new() } else { set };
            let sets = market.templates.iter().map(|template| compact(needs.offers(ground, template))).collect();
            let id = self.by_sets.len();
            self.by_sets.entry(sets).or_insert_with_key(|sets| Rc::new(Reach { id, sets: sets.clone() })).clone()
        };
        self.by_needs.entry(needs).or_insert_with_key(compute).clone()
    }
}
