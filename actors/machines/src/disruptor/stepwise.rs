//! Merges that take more nodes than a pool's budgets let go at once.
//!
//! The first step launches the new node and is an ordinary command. The pool's next searches get only the merge's other
//! nodes, so that they are drained onto the new one before that could be exchanged for being half empty.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tenon_model::{ClusterView, ConsolidationPolicy, Duration, Host, Move, Name, Timestamp};
use tenon_records::{Command, DisruptionReason};

use super::history::DisruptionHistory;
use super::keep_rules::PoolBudgets;
use super::key::{Key, Queue};

/// After this long without a step, the pool's other nodes are searched again.
const STALL_TIME: Duration = Duration::minutes(30);
/// Each step starts the new node's `consolidateAfter` again, and the next waits for that at the higher bill.
const MAX_CONSOLIDATE_AFTER: Duration = Duration::minutes(5);

#[derive(Clone, Serialize, Deserialize)]
struct UnfinishedMerge {
    started: Timestamp,
    stalls_at: Timestamp,
    claims: Vec<Name>,
}

/// By pool. One that stalls is kept until the demand changes, so that it is not paid for again and again.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct StepwiseMerges(BTreeMap<Name, UnfinishedMerge>);

impl StepwiseMerges {
    /// `command` is the move's first step.
    pub fn start(&mut self, found: &Move, command: &Command, now: Timestamp) {
        if let Some(node) = command.nodes.first().filter(|_| found.payback.is_some() && !found.later.is_empty()) {
            let claims = found.claims.iter().chain(&found.later).cloned().collect();
            self.0.insert(node.pool.clone(), UnfinishedMerge { started: now, stalls_at: now + STALL_TIME, claims });
        }
    }

    /// Forgets the merges that are done, and those that were planned for another demand.
    pub fn update(&mut self, view: &ClusterView, queue: &mut Queue, now: Timestamp) {
        self.0.retain(|pool, merge| {
            let is_gone = |claim: &mut Name| view.host_of_claim(claim).is_none_or(|host| host.is_deleting());
            if merge.claims.extract_if(.., is_gone).count() > 0 {
                merge.stalls_at = now + STALL_TIME;
            }
            let has_changed = view.demand.at_rest_for(pool, now).is_some_and(|rest| rest < now - merge.started);
            !merge.claims.is_empty() && !has_changed
        });
        let ends = self.0.values().map(|merge| merge.stalls_at);
        ends.filter(|end| now < *end).for_each(|end| queue.add_at(Key::Search, end));
    }

    /// Whether the host must wait for a merge of other nodes in its pool.
    pub fn holds_back(&self, host: &Host, now: Timestamp) -> bool {
        let merge = host.pool().and_then(|pool| self.0.get(pool));
        merge.is_some_and(|merge| now < merge.stalls_at && !merge.claims.contains(host.id.name()))
    }

    /// The pools in which nothing is likely to come between the steps of a new merge.
    pub fn pools_that_may_start(&self, view: &ClusterView, history: &DisruptionHistory, now: Timestamp) -> Vec<Name> {
        let reason = DisruptionReason::Underutilized;
        let mut pools: Vec<_> = view.pools.values().filter(|it| view.demand.is_steady(&it.meta.name, now)).collect();
        if !pools.is_empty() {
            let later = PoolBudgets::new(view, now + STALL_TIME);
            pools.retain(|pool| {
                !self.0.contains_key(&pool.meta.name)
                    && pool.consolidate_after.is_some_and(|wait| wait <= MAX_CONSOLIDATE_AFTER)
                    // Under `Balanced`, a later step could fail its test though the whole merge passes.
                    && pool.consolidation_policy != ConsolidationPolicy::Balanced
                    && !later.has_leaving_nodes(pool)
                    && later.remaining(pool, reason).is_ok()
                    && matches!(history.remaining_rate(view, pool, reason, 0, now), Ok(u32::MAX))
            });
        }
        pools.into_iter().map(|pool| pool.meta.name.clone()).collect()
    }
}
