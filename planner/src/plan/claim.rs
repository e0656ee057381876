//! Writes a planned node down as a claim: its options, and the requirements that hold the launch to them.

use std::collections::BTreeSet;

use tenon_model::{Labels, Name, ObjectName, Operator, PlannedNode, Requirement, Resources, keys};

use super::Planner;
use super::leeway::Leeway;
use super::node::NewNode;
use crate::launch::{self, PLANNED_OFFERING};
use crate::min_values::Minimum;

impl<'a> Planner<'a> {
    pub(super) fn write_claim(&mut self, node: &NewNode<'a>, pods: Vec<ObjectName>) -> PlannedNode {
        let (market, template, own) = (self.market(), node.template, node.template.offer(node.offer));
        let leeway = self.leeway(node);
        // The launch may take the largest option, so that is what the limits must have room for.
        for &limit in template.limits.iter().filter(|limit| !market.limits[**limit].is_reservation()) {
            let charge = |offer| market.limits[limit].charge(template, offer);
            self.ledger.spend(limit, leeway.offers(node).map(charge).max().map_or(0, |most| most - charge(node.offer)));
        }

        let attained = leeway.attained(node);
        let mut annotations = Labels::from([(PLANNED_OFFERING.into(), launch::annotation_for(own).into())]);
        annotations.extend(template.stock.class.stamp());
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

    fn requirements(&self, node: &NewNode, leeway: &Leeway, types: &[Name], attained: &[Minimum]) -> Vec<Requirement> {
        let pool = node.template.pool;
        let zones = self.view.catalog.zones.keys().enumerate().filter(|(zone, _)| leeway.zones.contains(zone));
        let mut narrowed = vec![
            Requirement::new(keys::INSTANCE_TYPE, Operator::In, types.iter().cloned()),
            Requirement::new(keys::ZONE, Operator::In, zones.map(|(_, name)| name.clone())),
            Requirement::new(keys::CAPACITY_TYPE, Operator::In, leeway.capacity_types.iter().map(|it| it.as_str())),
            Requirement::equals(keys::NODE_POOL, pool.meta.name.clone()),
        ];
        // The launch chooses among the reservations of a type and zone, which pods can tell apart.
        let reservation = |offer: usize| node.template.offer(offer).reservation_id().cloned();
        if leeway.offers(node).any(|offer| reservation(offer).is_some() && !node.suits(offer)) {
            let suiting = leeway.offers(node).filter(|offer| node.suits(*offer)).filter_map(reservation);
            narrowed.push(Requirement::new(keys::RESERVATION_ID, Operator::In, suiting));
        }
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
