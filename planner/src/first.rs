//! Placement by requests, selectors and taints.

use tenon_model::*;

use crate::stock::{self, Stock};

fn admits<'l>(shape: &PodShape, taints: &[Taint], label: impl Fn(&str) -> Option<&'l str>) -> bool {
    let term = |term: &NodeTerm| term.names.is_empty() && term.labels.iter().all(|it| it.admits(label(&it.key)));
    taints.iter().all(|taint| taint.effect == TaintEffect::PreferNoSchedule || shape.tolerates(taint))
        && shape.node_selector.iter().all(|(key, value)| label(key) == Some(value))
        && (shape.node_affinity.is_empty() || shape.node_affinity.iter().any(term))
}

/// Whether the pod may run on the host now.
pub fn fits(_view: &ClusterView, pod: &Pod, host: &Host) -> Result<(), String> {
    let mut free = host.allocatable();
    free.subtract(&host.bound.requests);
    let fits = pod.shape.requests.fits_in(&free)
        && admits(&pod.shape, &host.taints(), |key| host.labels().get(key).map(|value| &**value));
    if fits { Ok(()) } else { Err("it does not fit".to_owned()) }
}

/// The pods nominated to the host that may be bound now.
pub fn bindable(view: &ClusterView, host: &Host) -> Vec<ObjectName> {
    let pods = host.nominated.pods.values().filter(|pod| pod.node.is_none() && fits(view, pod, host).is_ok());
    pods.map(|pod| pod.name.clone()).collect()
}

/// Places the pods.
pub fn plan(view: &ClusterView, request: &PlanRequest) -> Plan {
    let mut plan = Plan::default();
    let mut hosts: Vec<_> = view.hosts.values().filter(|it| !it.is_leaving()).map(|it| (it, it.free.clone())).collect();
    for pod in request.pods.iter().filter_map(|name| view.pods.get(name)) {
        let (shape, pods) = (&pod.shape, vec![pod.name.clone()]);
        if let Some((host, free)) =
            hosts.iter_mut().find(|it| shape.requests.fits_in(&it.1) && fits(view, pod, it.0).is_ok())
        {
            free.subtract(&shape.requests);
            plan.existing.push((host.id.clone(), pods));
            continue;
        }
        let node = view.pools.values().find_map(|pool| {
            let (labels, taints) = (stock::pool_labels(pool), &pool.template.taints);
            let stock = Stock::new(view, view.launchable(pool).ok()?, Some(pool), &pool.template.requirements, labels);
            let mut requests = shape.requests.clone();
            view.daemon_sets.values().for_each(|daemon| requests.add(&daemon.shape.requests));
            let offer = stock.offers.iter().find(|offer| {
                offer.available
                    && requests.fits_in(&stock.sizes[offer.size].allocatable)
                    && admits(shape, taints, |key| stock.label(offer, key))
            })?;
            let mut requirements = pool.template.requirements.clone();
            requirements.push(Requirement::equals(keys::INSTANCE_TYPE, offer.instance_type.name.clone()));
            requirements.push(Requirement::equals(keys::ZONE, offer.offering.zone.clone()));
            Some(PlannedNode {
                pool: pool.meta.name.clone(),
                offering: offer.key(),
                price: offer.price,
                machine: stock.machine(offer),
                options: vec![offer.instance_type.name.clone()],
                requirements,
                labels: stock.labels.clone(),
                requests,
                placement: view.placement_of(pool),
                pods: pods.clone(),
                ..PlannedNode::default()
            })
        });
        match node {
            Some(node) => plan.nodes.push(node),
            None => plan.unschedulable.push(Unschedulable { pods, reason: "no pool has a type for it".into() }),
        }
    }
    plan
}
