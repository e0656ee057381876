//! What a planned node's launch may choose from, and whether that keeps its `minValues`.

use std::collections::BTreeSet;

use tenon_model::{CapacityType, MinValuesPolicy, keys};

use super::Planner;
use super::node::NewNode;
use super::terms::is_zonal;
use crate::launch;
use crate::min_values::{self, Minimum, Shortfall, Tally};

/// Options cost at most this many percent more than the planned offering, unless `minValues` or a capacity error
/// needs dearer ones.
const PRICE_LEEWAY: i64 = 10;

/// A launch may take any combination of these that the pool offers, so every one must suit the pods.
pub struct Leeway {
    pub zones: BTreeSet<usize>,
    pub capacity_types: Vec<CapacityType>,
    /// One offer of each type, the planned one first and then by price.
    pub types: Vec<usize>,
}

impl Leeway {
    /// The offers of this one's type that the zones and capacity types allow.
    fn siblings<'s>(&'s self, node: &'s NewNode, offer: usize) -> impl Iterator<Item = usize> + 's {
        let template = node.template;
        template.by_type[template.offer(offer).type_index].iter().copied().filter(|&it| self.allows(node, it))
    }

    fn allows(&self, node: &NewNode, offer: usize) -> bool {
        let offer = node.template.offer(offer);
        self.zones.contains(&offer.zone) && self.capacity_types.contains(&offer.capacity_type())
    }

    pub fn offers<'s>(&'s self, node: &'s NewNode) -> impl Iterator<Item = usize> + 's {
        self.types.iter().flat_map(|&offer| self.siblings(node, offer))
    }

    pub fn attained(&self, node: &NewNode) -> Vec<Minimum> {
        let usable = self.offers(node).filter(|offer| node.template.usable.contains(*offer));
        Tally::over(&node.template.stock, &node.minimums, usable).attained()
    }
}

impl Leeway {
    /// Opens the other zones and the worse capacity types, as asked, where the planned type suits the pods there.
    fn around(node: &NewNode, other_zones: bool, other_capacity_types: bool) -> Self {
        let (template, own) = (node.template, node.template.offer(node.offer));
        let mut leeway =
            Self { zones: [own.zone].into(), capacity_types: vec![own.capacity_type()], types: vec![node.offer] };
        // The planned type alone may not be offered in as many zones or ways as `minValues` asks for.
        let by_offering = node.minimums.iter().any(|it| is_zonal(&it.key) || &*it.key == keys::CAPACITY_TYPE);
        let own_type = template.by_type[own.type_index].iter().copied().filter(|&offer| node.suits(offer));
        let needed = by_offering.then(|| node.alternatives()).into_iter().flatten();
        for other in own_type.chain(needed).map(|offer| template.offer(offer)) {
            if other_zones && leeway.zones.insert(other.zone) && !leeway.is_sound(node, node.offer) {
                leeway.zones.remove(&other.zone);
            }
            let capacity_type = other.capacity_type();
            if other_capacity_types
                && capacity_type > own.capacity_type()
                && !leeway.capacity_types.contains(&capacity_type)
            {
                leeway.capacity_types.push(capacity_type);
                if !leeway.is_sound(node, node.offer) {
                    leeway.capacity_types.pop();
                }
            }
        }
        leeway
    }

    /// Whether the offer's type suits the pods in every way that it could be launched.
    fn is_sound(&self, node: &NewNode, offer: usize) -> bool {
        self.siblings(node, offer).all(|sibling| node.suits(sibling))
    }

    fn eligible<'s>(&'s self, node: &'s NewNode) -> impl Iterator<Item = usize> + 's {
        node.alternatives().filter(|&offer| self.allows(node, offer) && self.is_sound(node, offer))
    }

    /// The widest that keeps the node's minimums, or else the widest, with what it attains of them.
    ///
    /// More zones can mean fewer types, since a type must suit the pods in all of them.
    fn widest(node: &NewNode) -> (Self, Vec<Minimum>) {
        let attempt = |(zones, capacity_types)| {
            let leeway = Self::around(node, zones, capacity_types);
            let attained = Tally::over(&node.template.stock, &node.minimums, leeway.eligible(node)).attained();
            (leeway, attained)
        };
        let widest = attempt((true, true));
        if widest.1 == node.minimums || !node.tally().is_met() {
            return widest;
        }
        let mut narrower = [(true, false), (false, true), (false, false)].into_iter().map(attempt);
        narrower.find(|(_, attained)| *attained == node.minimums).unwrap_or(widest)
    }
}

impl NewNode<'_> {
    pub fn shortfall(&self) -> Option<Shortfall> {
        if self.minimums.is_empty() {
            return None;
        }
        let (minimum, attained) =
            self.minimums.iter().zip(Leeway::widest(self).1).find(|(it, attained)| *it != attained)?;
        Some(Shortfall { minimum: minimum.clone(), available: attained.values })
    }

    /// Lowers its minimums to what it can attain, if the policy allows.
    pub fn relax_minimums(&mut self, policy: MinValuesPolicy) {
        if policy == MinValuesPolicy::BestEffort && !self.minimums.is_empty() {
            self.minimums = Leeway::widest(self).1;
        }
    }
}

impl<'a> Planner<'a> {
    /// The types that `minValues` needs, and those near the planned price.
    pub(super) fn leeway(&self, node: &NewNode<'a>) -> Leeway {
        let flexible = node.with_spot_types();
        let node = flexible.as_ref().unwrap_or(node);
        let (market, template, own) = (self.market(), node.template, node.template.offer(node.offer));
        let (mut leeway, _) = Leeway::widest(node);
        let is_full = |offer: usize| self.is_full_market(template, offer);
        if node.minimums.is_empty() && leeway.capacity_types.contains(&CapacityType::Spot) {
            let full = template.by_type[own.type_index].iter().filter(|offer| is_full(**offer));
            for zone in full.map(|offer| template.offer(*offer).zone).filter(|zone| *zone != own.zone) {
                leeway.zones.remove(&zone);
            }
        }
        let affordable = |offer: &usize| self.ledger.obstacle(market, template, *offer, Some(node.offer)).is_none();
        let needed = leeway.eligible(node).filter(affordable).chain(leeway.eligible(node));

        let shelf = template.shelf(own.capacity_type());
        let from = shelf.start + template.stock.offers[shelf.clone()].partition_point(|offer| offer.price < own.price);
        // In a shortage, a narrow claim would fail once for every price band. The launch still takes the cheapest.
        let is_out = |offer: usize| !template.offer(offer).available && node.suits(offer);
        let any_out = !self.view.unavailable.is_empty() || template.stock.out_for_class().is_some();
        let shortage = any_out && shelf.clone().any(is_out);
        let ceiling = if shortage { i64::MAX } else { own.price.0.saturating_add(own.price.0 / 100 * PRICE_LEEWAY) };
        let exotic = launch::is_exotic(own.instance_type);
        let mut seen = BTreeSet::from([own.type_index]);
        let near = (from..shelf.end)
            .take_while(|&offer| flexible.is_none() && template.offer(offer).price.0 <= ceiling)
            .filter(|&offer| node.could_take(offer) && leeway.allows(node, offer))
            .filter(|&offer| seen.insert(template.offer(offer).type_index))
            .filter(|&offer| !leeway.siblings(node, offer).any(is_full))
            .filter(|offer| leeway.is_sound(node, *offer) && affordable(offer))
            .filter(|&offer| exotic || !launch::is_exotic(template.offer(offer).instance_type));
        let chosen =
            min_values::choose_types(&template.stock, &node.minimums, needed, [node.offer].into_iter().chain(near));

        let first_offer = |index: usize| template.by_type[index].iter().copied().find(|&it| leeway.allows(node, it));
        let mut types: Vec<_> = chosen.into_iter().filter(|it| *it != own.type_index).filter_map(first_offer).collect();
        types.sort_unstable();
        types.insert(0, node.offer);
        Leeway { types, ..leeway }
    }
}
