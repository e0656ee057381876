//! Cuts a merge that exceeds its pool's allowance down to a first step.
//!
//! That step launches the new node, and so may raise the bill. Later searches drain the other nodes onto it.

use std::collections::BTreeSet;

use tenon_model::Move;
use tenon_model::reasons::ConsolidationBlocker;

use super::candidate::MoveCandidate;
use super::cost_model::MAX_SURCHARGE_WITHIN_MOVE;
use super::payback::{cost_over, surplus};

/// Leaves `allowance` nodes of the group in the move. Fails unless the whole move and each later step would pay.
pub fn keep_first_step(
    movement: &mut Move,
    group: &[&MoveCandidate],
    allowance: usize,
) -> Result<(), ConsolidationBlocker> {
    let pool = group[0].pool;
    let over_budget = || ConsolidationBlocker::Budget { pool: pool.meta.name.clone() };
    // A second new node could stay empty between two steps, and would be removed for that.
    let (Some(payback), [node], Some((first, later))) =
        (&mut movement.payback, &mut movement.nodes[..], group.split_at_checked(allowance))
    else {
        return Err(over_budget());
    };
    let waits = cost_over(group.iter().map(|it| it.cost).sum(), pool.consolidate_after.unwrap_or_default());
    payback.overlap_cost = (payback.overlap_cost + waits).share(group.len().div_ceil(allowance.max(1)) as i128, 1);
    let pays_alone = |it: &&MoveCandidate| {
        cost_over(it.cost, payback.within) > it.eviction_cost.get().share(MAX_SURCHARGE_WITHIN_MOVE.into(), 1)
    };
    let evicted: BTreeSet<_> = first.iter().flat_map(|it| &it.pods).map(|pod| &pod.name).collect();
    node.pods.retain(|pod| evicted.contains(pod));
    // Only the group's own pool waits for the later steps.
    if node.pool != pool.meta.name || node.pods.is_empty() || surplus(payback) <= 0 || !later.iter().all(pays_alone) {
        return Err(over_budget());
    }
    movement.existing.iter_mut().for_each(|(_, pods)| pods.retain(|pod| evicted.contains(pod)));
    movement.later = movement.claims.split_off(allowance);
    Ok(())
}
