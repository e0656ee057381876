//! What a claim may launch, and the node that it becomes.

use std::collections::BTreeMap;

use tenon_model::{
    CapacityType, Claim, ClusterView, Host, InstanceType, Labels, LaunchOption, Machine, MinValuesPolicy, OfferingKey,
    keys,
};

use crate::labels::{placement_labels, with_custom_values};
use crate::min_values::{self, Tally};
use crate::overlay;
use crate::stock::{Offer, Stock};

/// On a claim: the offering that its plan was priced at, which the launch tries first.
pub const PLANNED_OFFERING: &str = "tenon.sh/planned-offering";

pub fn annotation_for(offer: &Offer) -> String {
    format!("{}/{}/{}", offer.instance_type.name, offer.offering.zone, offer.capacity_type())
}

pub fn planned_offering(claim: &Claim) -> Option<OfferingKey> {
    let (instance_type, rest) = claim.meta.annotation(PLANNED_OFFERING)?.split_once('/')?;
    let (zone, capacity_type) = rest.split_once('/')?;
    let capacity_type = CapacityType::parse(capacity_type)?;
    Some(OfferingKey { instance_type: instance_type.into(), zone: zone.into(), capacity_type })
}

/// The labels that the claim's node has on whichever offering it lands.
pub fn launch_labels(view: &ClusterView, claim: &Claim) -> Labels {
    let mut labels = with_custom_values(view, &claim.spec.requirements, claim.meta.labels.clone());
    labels.extend(placement_labels(view, &claim.spec.node_class.name, &claim.spec.requirements, &labels));
    labels
}

/// The offerings that a launch of this claim may take: the planned one, then by capacity type and price.
pub fn launch_options(view: &ClusterView, claim: &Claim) -> Result<Vec<LaunchOption>, String> {
    let class = view.ready_class(&claim.spec.node_class.name).map_err(|(_, message)| message)?;
    let pool = claim.pool().and_then(|pool| view.pools.get(pool)).map(|pool| &**pool);
    let labels = with_custom_values(view, &claim.spec.requirements, claim.meta.labels.clone());
    let mut stock = Stock::new(view, class, pool, &claim.spec.requirements, labels);
    if let Some(cause) = stock.emptied_by {
        return Err(cause);
    }
    overlay::apply(&mut stock, &overlay::in_force(view));
    let offers = &stock.offers;

    let mut usable: Vec<_> = (0..offers.len()).collect();
    usable.retain(|&offer| claim.requests.fits_in(&stock.sizes[offers[offer].size].allocatable));
    if usable.is_empty() {
        return Err(format!("no type that it allows holds its requests of {}", claim.requests));
    }
    let reserves = offers.iter().any(|offer| offer.offering.reservation.is_some());
    let others = view.hosts.values().filter(|host| host.id.name() != &claim.meta.name);
    let taken = if reserves { reservations_taken(others.map(|host| &**host)) } else { BTreeMap::new() };
    usable.retain(|&offer| {
        let reservation = offers[offer].offering.reservation.as_ref();
        offers[offer].available && reservation.is_none_or(|it| it.instances > taken.get(&*it.id).copied().unwrap_or(0))
    });
    if usable.is_empty() {
        return Err("every offering that it allows is out of capacity".to_owned());
    }

    let minimums = min_values::minimums(&claim.spec.requirements);
    let planned = claim.meta.annotation(PLANNED_OFFERING);
    if minimums.is_empty() && planned.is_none() {
        drop_poor_buys(offers, &mut usable);
    }
    if let Some(position) = planned.and_then(|it| usable.iter().position(|&offer| annotation_for(&offers[offer]) == it))
    {
        usable[..=position].rotate_right(1);
    }
    let types = min_values::choose_types(&stock, &minimums, usable.iter().copied(), usable.iter().copied());
    usable.retain(|&offer| types.contains(&offers[offer].type_index));
    if view.settings.min_values_policy == MinValuesPolicy::Strict
        && let Some(shortfall) = Tally::over(&stock, &minimums, usable.iter().copied()).shortfall()
    {
        return Err(shortfall.to_string());
    }
    let option = |offer: &Offer| LaunchOption {
        offering: offer.key(),
        price: offer.price,
        added_capacity: stock.sizes[offer.size].added.clone(),
    };
    Ok(usable.into_iter().map(|offer| option(&offers[offer])).collect())
}

/// Drops special hardware that nobody asked for, and spot that is dearer than on-demand.
fn drop_poor_buys(offers: &[Offer], usable: &mut Vec<usize>) {
    let ordinary = |&offer: &usize| !is_exotic(offers[offer].instance_type);
    if usable.iter().any(ordinary) {
        usable.retain(|offer| ordinary(offer) || offers[*offer].capacity_type() == CapacityType::Reserved);
    }
    if let Some(&on_demand) = usable.iter().find(|&&offer| offers[offer].capacity_type() == CapacityType::OnDemand) {
        let ceiling = offers[on_demand].price;
        usable.retain(|&offer| offers[offer].capacity_type() != CapacityType::Spot || offers[offer].price <= ceiling);
    }
}

/// Bare metal, or with a GPU or an accelerator.
pub fn is_exotic(instance_type: &InstanceType) -> bool {
    let counts = ["karpenter.k8s.aws/instance-gpu-count", "karpenter.k8s.aws/instance-accelerator-count"];
    let size = instance_type.labels.get("karpenter.k8s.aws/instance-size");
    size.is_some_and(|size| size.starts_with("metal")) || counts.iter().any(|it| instance_type.labels.contains_key(*it))
}

/// How many instances of each reservation these hosts hold. One that is being deleted still holds its own.
pub fn reservations_taken<'h>(hosts: impl Iterator<Item = &'h Host>) -> BTreeMap<&'h str, u32> {
    let mut taken = BTreeMap::new();
    for id in hosts.filter_map(|host| host.labels().get(keys::RESERVATION_ID)) {
        *taken.entry(&**id).or_default() += 1;
    }
    taken
}

/// The node that the claim becomes on this offering. `None` if its class or the instance type is unknown.
pub fn machine(view: &ClusterView, claim: &Claim, offering: &OfferingKey) -> Option<Machine> {
    let class = view.node_classes.get(&claim.spec.node_class.name)?;
    let mut machine = view.catalog.machine(class, offering)?;
    (machine.capacity, machine.allocatable) =
        view.sizer(class).size(view.catalog.instance_type(&offering.instance_type)?);
    machine.labels.extend(launch_labels(view, claim));
    overlay::resize(view, &mut machine);
    Some(machine)
}
