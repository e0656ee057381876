//! A plan for the pods of nodes that are to go, which follows the search's hints as far as the rules allow.

use std::collections::{BTreeMap, HashMap};

use tenon_model::{CapacityType, ClusterView, HostId, Labels, Money, Name, ObjectName, OfferingKey, Plan, keys};

use super::Planner;
use super::node::Cap;
use crate::face::Face;

/// A spot node gives way to another only if the launch has this many cheaper types to choose from. With fewer, the
/// cluster would slide to whichever market is cheapest, which is also the likeliest to be interrupted.
const SPOT_TYPES: usize = 15;

#[derive(Clone)]
pub enum Place {
    Host(HostId),
    New { labels: Labels, offering: OfferingKey, reservation: Option<Name> },
}

#[derive(Clone)]
pub struct Hint {
    pub place: Place,
    pub pods: Vec<ObjectName>,
}

#[derive(Default)]
pub struct Brief {
    /// No other host takes pods.
    pub hints: Vec<Hint>,
    /// By pool, the fewest nodes to launch. These stand in for the pools' minimums.
    pub floors: BTreeMap<Name, u32>,
    /// Whatever the claims launch must cost less than this in sum.
    pub below: Option<Money>,
    /// How many nodes go, if all of them are spot.
    pub spot_nodes: usize,
}

/// Fails if too few instance types are cheap enough.
pub fn relocate(view: &ClusterView, pods: &[ObjectName], brief: &Brief) -> Result<Plan, String> {
    super::solve(view, pods, true, Some(brief))
}

impl Planner<'_> {
    pub(super) fn follow_hints(&mut self, brief: &Brief) {
        let classes = self.classes.iter().enumerate();
        let class_of: HashMap<_, _> =
            classes.flat_map(|(id, class)| class.pods.iter().map(move |(_, pod)| (&pod.name, id))).collect();
        let (first, mut slots) = (self.targets.len(), BTreeMap::<usize, BTreeMap<usize, u32>>::new());
        for Hint { place, pods } in &brief.hints {
            let Some(target) = self.target_for(place) else { continue };
            for class in pods.iter().filter_map(|pod| class_of.get(pod)) {
                *slots.entry(*class).or_default().entry(target).or_default() += 1;
            }
        }
        let mut batches = Vec::new();
        for (class, slots) in slots {
            if slots.keys().any(|target| *target >= first) {
                self.drop_hopeless_preferences(class);
            }
            let terms = self.terms(class).without_preferences();
            batches.push(self.batch(terms, slots.into_iter().collect()));
        }
        self.commit(batches);
        self.withdraw_unopened(first);
    }

    fn target_for(&mut self, place: &Place) -> Option<usize> {
        match place {
            Place::Host(id) => {
                self.targets.iter().position(|it| matches!(it.site.face, Face::Host(host) if host.id == *id))
            }
            Place::New { labels, offering, reservation } => {
                let market = self.market();
                let (template, offer) = market.find(labels, offering, reservation.as_ref())?;
                self.ledger.affords(market, &market.templates[template], offer).then(|| self.propose(template, offer))
            }
        }
    }

    /// Shares the saving out among the new nodes by price, as what each may cost more if its launch falls back.
    pub(super) fn cap_prices(&mut self, brief: &Brief) -> Result<(), String> {
        let Some(below) = brief.below else { return Ok(()) };
        let nodes: Vec<_> = self.targets.iter_mut().flat_map(|target| &mut target.new).collect();
        let cost: i128 = nodes.iter().map(|node| i128::from(node.template.cost(node.offer))).sum();
        let (slack, is_merge) = (i128::from(below.0) - cost - 1, nodes.len() < brief.spot_nodes);
        let count = nodes.len() as i128;
        // A plan that saves nothing is turned down for that.
        for node in nodes.into_iter().filter(|_| slack >= 0) {
            let own = node.template.offer(node.offer);
            let share = slack * (i128::from(node.template.cost(node.offer)) + 1) / (cost + count);
            let to_spot = brief.spot_nodes > 0 && !is_merge && own.capacity_type() == CapacityType::Spot;
            let may_vary = node.minimums.iter().any(|it| &*it.key == keys::CAPACITY_TYPE && it.values > 1);
            node.cap = Some(Cap {
                price: own.price + Money(share as i64),
                capacity_type: (!may_vary).then_some(own.capacity_type()),
                types: if to_spot { SPOT_TYPES } else { 0 },
            });
            if let Some(shortfall) = node.shortfall() {
                return Err(shortfall.to_string());
            }
            if let Some(shortfall) = node.with_spot_types().and_then(|node| node.shortfall()) {
                return Err(format!(
                    "one spot node replaces another only with {SPOT_TYPES}, and {} are",
                    shortfall.available
                ));
            }
        }
        Ok(())
    }
}
