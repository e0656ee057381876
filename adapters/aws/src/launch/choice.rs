//! Which of a launch's options go into its one fleet request.

use std::collections::BTreeSet;

use tenon_actors::message::Launch;
use tenon_model::{CapacityType, Catalog, InstanceType, LaunchOption, Requirement, ReservationKind, keys};

use super::exclusions::{Excluded, Quota};
use super::room::Room;
use super::template::Variant;
use crate::class::{Reservation, Resolved, Subnet};

/// EC2 picks among spot pools by itself, so it is offered none that costs this many percent more than the first.
const SPOT_LEEWAY: i64 = 25;
/// The most launch templates that one fleet may name.
const MOST_TEMPLATES: usize = 50;

#[derive(Clone)]
pub(super) struct Candidate<'a> {
    pub option: &'a LaunchOption,
    pub instance_type: &'a InstanceType,
    pub subnet: &'a Subnet,
    pub reservation: Option<&'a Reservation>,
    pub variant: Variant,
    /// What it may come to take of its subnet.
    pub addresses: i64,
}

/// Candidates of one capacity type, in the launch's order, that meet its `minValues`.
pub(super) fn choose<'a>(
    launch: &'a Launch,
    class: &'a Resolved,
    catalog: &'a Catalog,
    room: &Room,
    excluded: &Excluded,
) -> Result<Vec<Candidate<'a>>, Dearth> {
    let on_demand_only = falls_back(launch, excluded);
    let options = launch.options.iter().filter(|option| {
        let offering = &option.offering;
        let is_skipped = on_demand_only && offering.capacity_type != CapacityType::OnDemand;
        !is_skipped && !excluded.contains(offering) && !excluded.is_over_quota(offering)
    });
    let mut rest: Vec<_> = options.filter_map(|option| candidate(launch, option, class, catalog, room)).collect();
    // Each reservation of a type and zone is an option, and EC2 refuses a fleet that names a pool twice.
    let mut seen = BTreeSet::new();
    rest.retain(|it| seen.insert(it.option.offering.clone()));
    let mut dearth = Dearth::Capacity;
    while let Some(capacity_type) = rest.first().map(|first| first.option.offering.capacity_type) {
        let mut shelf: Vec<_> = rest.extract_if(.., |it| it.option.offering.capacity_type == capacity_type).collect();
        keep_one_kind_of_reservation(&mut shelf);
        keep_few_templates(&mut shelf);
        if let Some(unmet) = unmet_minimum(launch, &shelf) {
            dearth = Dearth::MinValues(unmet.key.to_string());
            continue;
        }
        let roomy: Vec<_> = shelf.iter().filter(|it| room.spare(&it.subnet.id) >= it.addresses).cloned().collect();
        // A reservation is paid for, so its zone is worth the risk.
        if capacity_type != CapacityType::Reserved && !roomy.is_empty() && unmet_minimum(launch, &roomy).is_none() {
            shelf = roomy;
        }
        if capacity_type == CapacityType::Spot {
            keep_near_the_price(launch, &mut shelf);
        }
        return Ok(shelf);
    }
    Err(dearth)
}

/// Whether a claim that was planned on spot takes on-demand, because the spot quota is exhausted.
///
/// Not so if it may have been planned on a special family only because the standard ones were out.
pub(super) fn falls_back(launch: &Launch, excluded: &Excluded) -> bool {
    let Some(planned) = launch.options.first().map(|option| &option.offering) else { return false };
    let standard = Quota::standard(CapacityType::Spot);
    let mut on_demand =
        launch.options.iter().map(|it| &it.offering).filter(|it| it.capacity_type == CapacityType::OnDemand);
    planned.capacity_type == CapacityType::Spot
        && excluded.is_over_quota(planned)
        && (Quota::of(planned) == standard || !excluded.quotas.contains(&standard))
        && on_demand.any(|it| !excluded.contains(it) && !excluded.is_over_quota(it))
}

/// Why there is nothing to ask for.
pub(super) enum Dearth {
    Capacity,
    MinValues(String),
}

fn candidate<'a>(
    launch: &Launch,
    option: &'a LaunchOption,
    class: &'a Resolved,
    catalog: &'a Catalog,
    room: &Room,
) -> Option<Candidate<'a>> {
    let offering = &option.offering;
    let instance_type = catalog.instance_type(&offering.instance_type)?;
    let subnets = class.subnets.iter().filter(|it| it.zone == *offering.zone && !room.is_out_of_addresses(&it.id));
    let subnet = subnets.rev().max_by_key(|subnet| room.spare(&subnet.id))?;
    let reservation = match offering.capacity_type {
        CapacityType::Reserved => {
            let is_allowed = |(key, value): (&str, &str)| {
                launch.terms.requirements.iter().filter(|it| *it.key == *key).all(|it| it.admits(Some(value)))
            };
            let fitting = class.reservations.iter().filter(|it| {
                (&*it.instance_type, &*it.availability_zone) == (&*offering.instance_type, &*offering.zone)
                    && !it.is_expiring()
                    && room.left(&it.id) > 0
                    && it.kind().labels(&it.id).into_iter().all(is_allowed)
            });
            Some(fitting.min_by_key(|it| (room.spare(&it.id) <= 0, it.kind(), -room.spare(&it.id)))?)
        }
        _ => None,
    };
    let max_pods = class.max_pods(instance_type);
    let variant = Variant {
        image: class.image_for(instance_type)?.id.clone(),
        capacity_type: offering.capacity_type,
        max_pods,
        efa_interfaces: if launch.terms.efa { instance_type.capacity.get(keys::EFA) } else { 0 },
        reservation: reservation.map(|it| (it.id.clone(), it.kind())),
    };
    let addresses = if class.cluster.is_ipv6() || !room.pods_use_node_subnets() { 1 } else { max_pods.max(1) };
    Some(Candidate { option, instance_type, subnet, reservation, variant, addresses })
}

/// Each kind needs a different request, and one for a capacity block can name only one.
fn keep_one_kind_of_reservation(shelf: &mut Vec<Candidate>) {
    let kind = |candidate: &Candidate| candidate.reservation.map(Reservation::kind);
    let best = shelf.iter().map(kind).min().flatten();
    shelf.retain(|candidate| kind(candidate) == best);
    if best == Some(ReservationKind::CapacityBlock) {
        shelf.truncate(1);
    }
}

fn keep_few_templates(shelf: &mut Vec<Candidate>) {
    let mut variants = BTreeSet::new();
    shelf.retain(|it| {
        variants.contains(&it.variant) || variants.len() < MOST_TEMPLATES && variants.insert(it.variant.clone())
    });
}

/// Dearer ones come back, cheapest first, only as far as `minValues` needs them.
fn keep_near_the_price(launch: &Launch, shelf: &mut Vec<Candidate>) {
    let Some(first) = shelf.first().map(|it| it.option.price.0) else { return };
    let ceiling = first.saturating_add(first.saturating_mul(SPOT_LEEWAY) / 100);
    let mut dear: Vec<_> = shelf.extract_if(.., |it| it.option.price.0 > ceiling).collect();
    dear.sort_by_key(|it| it.option.price);
    for candidate in dear {
        let adds = |it: &Requirement| {
            value(&candidate, &it.key).is_some_and(|new| shelf.iter().all(|old| value(old, &it.key) != Some(new)))
        };
        if unmet_minimums(launch, shelf).any(adds) {
            shelf.push(candidate);
        }
    }
}

fn value<'a>(candidate: &Candidate<'a>, key: &str) -> Option<&'a str> {
    match keys::canonical(key) {
        keys::ZONE | keys::ZONE_ID => Some(&candidate.option.offering.zone),
        key => candidate.instance_type.labels.get(key).map(|value| &**value),
    }
}

fn unmet_minimum<'l>(launch: &'l Launch, shelf: &[Candidate]) -> Option<&'l Requirement> {
    unmet_minimums(launch, shelf).next()
}

/// Keys that one request cannot vary, such as the capacity type, are the planner's to check.
fn unmet_minimums<'l>(launch: &'l Launch, shelf: &[Candidate]) -> impl Iterator<Item = &'l Requirement> {
    launch.terms.requirements.iter().filter(move |requirement| {
        let values: BTreeSet<_> = shelf.iter().filter_map(|candidate| value(candidate, &requirement.key)).collect();
        !values.is_empty() && values.len() < requirement.min_values.unwrap_or(0) as usize
    })
}
