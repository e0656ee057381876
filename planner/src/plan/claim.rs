//! Writes a planned node down as a claim: its options, and the requirements that hold the launch to them.

use std::collections::BTreeSet;

use tenon_model::{CapacityType, Labels, Name, ObjectName, Operator, PlannedNode, Requirement, Resources, keys};

use super::Planner;
use super::node::NewNode;
use super::terms::is_zonal;
use crate::launch::{self, PLANNED_OFFERING};
use crate::min_values::{self, Minimum, Tally};

/// Options cost at most this many percent more than the planned offering, unless `minValues` needs dearer ones.
const PRICE_LEEWAY: i64 = 10;

/// A launch may take any combination of these that the pool offers, so every one must suit the pods.
struct Leeway {
    zones: BTreeSet<usize>,
    capacity_types: Vec<CapacityType>,
    /// One offer of each type, the planned one first and then by price.
    types: Vec<usize>,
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

    fn offers<'s>(&'s self, node: &'s NewNode) -> impl Iterator<Item = usize> + 's {
        self.types.iter().flat_map(|&offer| self.siblings(node, offer))
    }

    fn attained(&self, node: &NewNode) -> Vec<Minimum> {
        let usable = self.offers(node).filter(|offer| node.template.usable.contains(*offer));
        Tally::over(&node.template.stock, &node.minimums, usable).attained()
    }
}

impl<'a> Planner<'a> {
    pub(super) fn write_claim(&mut self, node: &NewNode<'a>, pods: Vec<ObjectName>) -> PlannedNode {
        let (market, template, own) = (self.market(), node.template, node.template.offer(node.offer));
        let mut leeway = self.leeway(node, true);
        if leeway.attained(node) != node.minimums {
            let narrow = self.leeway(node, false);
            leeway = if narrow.attained(node) == node.minimums { narrow } else { leeway };
        }
        // The launch may take the largest option, so that is what the limits must have room for.
        for &limit in template.limits.iter().filter(|limit| !market.limits[**limit].is_reservation()) {
            let charge = |offer| market.limits[limit].charge(template, offer);
            self.ledger.spend(limit, leeway.offers(node).map(charge).max().map_or(0, |most| most - charge(node.offer)));
        }

        let attained = leeway.attained(node);
        let mut annotations = Labels::from([(PLANNED_OFFERING.into(), launch::annotation_for(own).into())]);
        if !template.minimums.is_empty() {
            annotations.insert(keys::MIN_VALUES_RELAXED.into(), (attained != template.minimums).to_string().into());
        }
        let mut crews = BTreeSet::new();
        for index in leeway.offers(node) {
            let offer = template.offer(index);
            let resized = template.stock.sizes[offer.size].added != Resources::default();
            let overlaid = [
                (offer.price != offer.offering.price, keys::PRICE_OVERLAY_APPLIED),
                (resized, keys::CAPACITY_OVERLAY_APPLIED),
            ];
            annotations.extend(overlaid.into_iter().filter(|it| it.0).map(|(_, key)| (key.into(), "true".into())));
            crews.insert(template.crew_index(index));
        }
        // The least that the daemons of any option need, so that no option fails to hold the claim's requests.
        let mut requests = node.load.clone();
        for (name, amount) in template.crew(node.offer).requests.iter() {
            let least = crews.iter().map(|crew| template.crews[*crew].requests.get(name)).fold(amount, i64::min);
            requests.set(name, requests.get(name).saturating_add(least));
        }

        let options: Vec<_> = leeway.types.iter().map(|it| template.offer(*it).instance_type.name.clone()).collect();
        PlannedNode {
            pool: template.pool.meta.name.clone(),
            offering: own.key(),
            price: own.price,
            extra_cost: template.extra_cost,
            machine: template.stock.machine(own),
            requirements: self.requirements(node, &leeway, &options, &attained),
            options,
            labels: template.stock.labels.clone(),
            annotations,
            requests,
            placement: template.placement,
            pods,
        }
    }

    /// With `wide`, other zones and worse capacity types stay open where the planned type suits the pods there.
    fn leeway(&self, node: &NewNode<'a>, wide: bool) -> Leeway {
        let (market, template, own) = (self.market(), node.template, node.template.offer(node.offer));
        let mut leeway =
            Leeway { zones: [own.zone].into(), capacity_types: vec![own.capacity_type()], types: Vec::new() };
        let sound = |leeway: &Leeway, offer: usize| leeway.siblings(node, offer).all(|sibling| node.suits(sibling));
        if wide {
            let mut others = template.by_type[own.type_index].clone();
            // The planned type alone may not be offered in as many zones or ways as `minValues` asks for.
            let by_offering = |it: &&Minimum| is_zonal(&it.key) || &*it.key == keys::CAPACITY_TYPE;
            let by_offering: Vec<_> = node.minimums.iter().filter(by_offering).cloned().collect();
            if !by_offering.is_empty() {
                others.extend(node.alternatives());
            }
            for other in others.into_iter().filter(|&other| node.suits(other)).map(|other| template.offer(other)) {
                if leeway.zones.insert(other.zone) && !sound(&leeway, node.offer) {
                    leeway.zones.remove(&other.zone);
                }
                if other.capacity_type() > own.capacity_type()
                    && !leeway.capacity_types.contains(&other.capacity_type())
                {
                    leeway.capacity_types.push(other.capacity_type());
                    if !sound(&leeway, node.offer) {
                        leeway.capacity_types.pop();
                    }
                }
            }
        }

        let eligible = |offer: &usize| leeway.allows(node, *offer) && sound(&leeway, *offer);
        let affordable = |offer: &usize| self.ledger.obstacle(market, template, *offer, Some(node.offer)).is_none();
        let needed =
            node.alternatives().filter(eligible).filter(affordable).chain(node.alternatives().filter(eligible));
        let shelf = template.shelf(own.capacity_type());
        let from = shelf.start + template.stock.offers[shelf.clone()].partition_point(|offer| offer.price < own.price);
        let ceiling = own.price.0.saturating_add(own.price.0 / 100 * PRICE_LEEWAY);
        let exotic = launch::is_exotic(own.instance_type);
        let mut seen = BTreeSet::from([own.type_index]);
        let near = (from..shelf.end).take_while(|&offer| template.offer(offer).price.0 <= ceiling);
        let near = near.filter(|&offer| node.could_take(offer) && leeway.allows(node, offer));
        let near = near
            .filter(|&offer| !self.is_full_market(template, offer) && seen.insert(template.offer(offer).type_index));
        let near = near.filter(eligible).filter(affordable);
        let near = near.filter(|&offer| exotic || !launch::is_exotic(template.offer(offer).instance_type));
        let chosen =
            min_values::choose_types(&template.stock, &node.minimums, needed, [node.offer].into_iter().chain(near));

        let first_offer = |index: usize| template.by_type[index].iter().copied().find(|&it| leeway.allows(node, it));
        let mut types: Vec<_> = chosen.into_iter().filter(|it| *it != own.type_index).filter_map(first_offer).collect();
        types.sort_unstable();
        types.insert(0, node.offer);
        Leeway { types, ..leeway }
    }

    fn requirements(&self, node: &NewNode, leeway: &Leeway, types: &[Name], attained: &[Minimum]) -> Vec<Requirement> {
        let pool = node.template.pool;
        let zones = self.view.catalog.zones.keys().enumerate().filter(|(zone, _)| leeway.zones.contains(zone));
        let narrowed = [
            Requirement::new(keys::INSTANCE_TYPE, Operator::In, types.iter().cloned()),
            Requirement::new(keys::ZONE, Operator::In, zones.map(|(_, name)| name.clone())),
            Requirement::new(keys::CAPACITY_TYPE, Operator::In, leeway.capacity_types.iter().map(|it| it.as_str())),
            Requirement::equals(keys::NODE_POOL, pool.meta.name.clone()),
        ];
        let kept = pool.template.requirements.iter();
        let kept = kept.filter(|it| narrowed.iter().all(|narrowed| *narrowed.key != *keys::canonical(&it.key)));
        let mut requirements: Vec<_> = kept.cloned().collect();
        let inherited = requirements.len();
        requirements.extend(narrowed);
        for (position, requirement) in requirements.iter_mut().enumerate() {
            let minimum = attained.iter().find(|minimum| *minimum.key == *keys::canonical(&requirement.key));
            let attained = minimum.map(|minimum| minimum.values as u32).filter(|values| *values > 0);
            requirement.min_values = if position < inherited { requirement.min_values.min(attained) } else { attained };
        }
        requirements
    }
}
