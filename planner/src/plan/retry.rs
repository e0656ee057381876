//! Second tries: for pods that fresh nodes have failed, and for pods that only an observation keeps from a node.

use std::collections::BTreeSet;

use tenon_model::{ClusterView, Name, OfferingKey, Plan, PlanRequest};

/// A guess at a remedy is not worth any price.
const MAX_PRICE_FACTOR: i64 = 2;

/// One that avoids the failed types and zones, or else either of them, and places as many pods as `usual` does.
pub fn plan_differently(view: &ClusterView, request: &PlanRequest, usual: &Plan) -> Option<Plan> {
    if request.failed_offerings.is_empty() || usual.nodes.is_empty() {
        return None;
    }
    let unplaced = |plan: &Plan| plan.unschedulable.iter().map(|group| group.pods.len()).sum::<usize>();
    [(true, true), (true, false), (false, true)].into_iter().find_map(|(by_type, by_zone)| {
        let has_failed = |key: &OfferingKey| {
            let mut failed = request.failed_offerings.iter();
            failed.any(|it| by_type && it.instance_type == key.instance_type || by_zone && it.zone == key.zone)
        };
        let offerings =
            view.catalog.types.iter().flat_map(|it| it.offerings.iter().map(|offering| it.key_of(offering)));
        let mut narrowed = view.clone();
        narrowed.unavailable.extend(offerings.filter(has_failed));
        let plan = super::solve(&narrowed, &request.pods, request.top_up, None).ok()?;
        let is_affordable = plan.hourly_cost().0 <= usual.hourly_cost().0.saturating_mul(MAX_PRICE_FACTOR);
        let keeps_floors = plan.unmet_floors.len() <= usual.unmet_floors.len();
        (is_affordable && keeps_floors && unplaced(&plan) <= unplaced(usual)).then_some(plan)
    })
}

/// Only a new node can correct an observation, so one that forbids every launch would otherwise stand for ever.
pub fn doubted_pools(view: &ClusterView, plan: &Plan) -> Vec<Name> {
    let pods: Vec<_> = plan.unschedulable.iter().flat_map(|group| &group.pods).cloned().collect();
    let pools_launching = |view: &ClusterView| -> BTreeSet<Name> {
        let nodes = super::solve(view, &pods, false, None).unwrap_or_default().nodes;
        nodes.into_iter().filter(|node| !node.pods.is_empty()).map(|node| node.pool).collect()
    };
    // These pods may only have lost a limit to the others of the plan.
    if pods.is_empty() || !pools_launching(view).is_empty() {
        return Vec::new();
    }
    let mut predicted = view.clone();
    view.pools.keys().for_each(|pool| predicted.forget_observations(pool));
    pools_launching(&predicted).into_iter().collect()
}
